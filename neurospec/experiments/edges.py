"""How much of ΔT and of Table 1 comes from the pyramid's periodic edges, which join opposite sides of a patch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from neurospec.analysis.calibration import calibrate
from neurospec.analysis.intervals import in_bits, percent_of
from neurospec.analysis.redundancy import less
from neurospec.analysis.windows import Window
from neurospec.experiments.cells import Surface
from neurospec.experiments.experiment import Cell, Experiment, Outcome
from neurospec.experiments.full_scale import planes_of
from neurospec.experiments.layer_totals import (
    DENSE,
    ORIGINAL,
    SPARSE,
    Layers,
    by_window,
    estimated_floors,
    originals,
    totals,
)
from neurospec.experiments.setting import Setting
from neurospec.information import Estimate
from neurospec.plots.panels import plot_intervals
from neurospec.uncertainty import Measured

EDGES = {"periodic": "periodic", "mirrored": "mirror"}  # the report's word, and the spec's
# In the largest dense window the coefficients are linearly dependent with either kind of edge.
WINDOWS = (*DENSE[:2], *SPARSE)
FAIR = (
    "Both pyramids have the same number of coefficients and see the same patches, and differences are paired by scene. "
    "A mirror removes the step between opposite sides, but it is still an edge: it makes the image symmetric there."
)


def with_each_edge(setting: Setting, out: Outcome) -> dict[str, Setting]:
    """The setting with each kind of edge and nothing else changed. If v1 has no steerable pyramid, `out` says so."""
    operators = setting.model.spec.document.nodes["v1"].operators
    names = [name for name, operator in operators.items() if getattr(operator, "type", "") == "steerable_pyramid"]
    if not names:
        out.missing = "Node 'v1' has no steerable pyramid, so it has no periodic edges to compare with mirrored ones."
        return {}
    return {
        label: replace(setting, model=setting.model.with_parameters({f"v1.operators.{n}.edges": edges for n in names}))
        for label, edges in EDGES.items()
    }


def _with_own_gains(setting: Setting) -> Setting:
    """The seam adds to the mean energies that set the gains, so one set of gains would not suit both edges."""
    return replace(setting, model=calibrate(setting.model, setting.patches(setting.sizes.costly_patches)).model)


def delta_t(setting: Setting, out: Outcome) -> None:
    if not (given := with_each_edge(setting, out)):
        return
    own = {label: _with_own_gains(one) for label, one in given.items()}
    patches, nodes = setting.patches(setting.sizes.costly_patches), ("dn", setting.node)

    def pooled(pair: Mapping[str, Setting], node: str) -> list[Measured]:
        periodic, mirrored = (
            one.model.delta_t(node, patches, "v1", seed=setting.seed, coupled_samples=setting.sizes.coupled)
            for one in pair.values()
        )
        return compare_totals(periodic, mirrored)

    rows = {(node, "all patches", "measured for each edge"): pooled(own, node) for node in nodes}
    rows |= {(node, "all patches", "the spec's"): pooled(given, node) for node in nodes}
    periodic, mirrored = map(planes_of, own.values())
    for node in nodes:
        surfaces = Surface.of(periodic[node]), Surface.of(mirrored[node])
        rows[node, "mean of the cells", "measured for each edge"] = compare_surfaces(*surfaces)
    out.tabulate(
        "full_scale_edges",
        "ΔT across the interaction, in bits a patch. The cells are those of luminance and contrast in the experiment "
        "full_scale. The last column is the difference, in % of ΔT with periodic edges.",
        ["Node", "Over", "Gains", "Periodic", "Mirrored", "Periodic minus mirrored", "Due to the wrap-around (%)"],
        ([*key, *row] for key, row in rows.items()),
    )
    shown = {
        f"{node}, {over}, {edge}": value
        for (node, over, gains), row in rows.items()
        if gains != "the spec's"
        for edge, value in zip(EDGES, row, strict=False)
    }
    caption = "ΔT with each kind of edge, and with gains measured for each. The table has the paired differences."
    out.draw("full_scale_edges", plot_intervals(shown, "ΔT (bits a patch)"), caption)
    out.notes.append(FAIR)


def compare_totals(periodic: Estimate, mirrored: Estimate) -> list[Measured]:
    """Both, their difference, and that difference in percent of the first."""
    difference = periodic - mirrored
    return [*map(in_bits, (periodic, mirrored, difference)), percent_of(difference, periodic)]


def compare_surfaces(periodic: Surface, mirrored: Surface) -> list[Measured]:
    """The same, for the means over the cells."""
    difference = periodic.summary(lambda own, its: own.mean() - its.mean(), mirrored)
    share = periodic.summary(lambda own, its: 100 * (1 - its.mean() / own.mean()), mirrored)
    whole = periodic.mean()
    return [whole, mirrored.mean(), difference, share if whole.low > 0 else in_bits(None)]


def table_1(setting: Setting, out: Outcome) -> None:
    if setting.unit_mismatch:
        out.missing = f"This rests on the light before Von Kries. {setting.unit_mismatch}"
        return
    if not (given := with_each_edge(setting, out)):
        return
    nodes = list(dict.fromkeys(["v1", "dn", setting.node]))
    inputs = originals(totals(setting.unadapted(), ["luminance"], WINDOWS))
    # With mirrored edges the correction varies from place to place, so it is estimated over the same places.
    periodic, mirrored = (
        by_window(inputs + totals(one, nodes, WINDOWS, precision="double"), estimated_floors(one, WINDOWS))
        for one in map(_with_own_gains, given.values())
    )
    conclude(periodic, mirrored, nodes, out)
    out.notes += [
        f"{FAIR} Each has its own gains, measured on these scenes, and its own correction, estimated from white noise.",
        "The dense window of 20 pixels is left out. Its linear coefficients obey exact relations with either kind of "
        "edge, so their total correlation is infinite.",
    ]


def conclude(
    periodic: Mapping[Window, Layers], mirrored: Mapping[Window, Layers], nodes: Sequence[str], out: Outcome
) -> None:
    shares: list[list[Cell]] = []
    for window, first in periodic.items():
        second = mirrored[window]
        for node in nodes:
            row: list[Cell] = [str(window), node]
            for corrected in (False, True):
                row += [layers.removed(ORIGINAL, node, corrected) for layers in (first, second)]
                more_left = less(second.total(node, corrected), first.total(node, corrected))
                row.append(percent_of(more_left, first.total(ORIGINAL)))
            shares.append(row)
    columns = [f"{kind}, {edge}" for kind in ("Raw", "Corrected") for edge in (*EDGES, "periodic minus mirrored")]
    out.tabulate(
        "table1_edges",
        "Redundancy removed, in % of the input's. Periodic minus mirrored is what the wrap-around adds to Table 1. "
        "v1 is the null, with no interaction.",
        ["Window", "Layer", *columns],
        shares,
    )
    out.tabulate(
        "table1_edges_bits",
        "Total correlation, in bits a coefficient.",
        ["Window", "Layer", "Periodic", "Mirrored"],
        (
            [str(window), name, *(in_bits(_total(layers[window], name)) for layers in (periodic, mirrored))]
            for window in periodic
            for name in (*nodes, "white noise")
        ),
    )


def _total(layers: Layers, name: str) -> Estimate | None:
    return layers.floor if name == "white noise" else layers.total(name)


DELTA_T = Experiment(("full_scale_edges",), "ΔT at full scale: mirrored edges", delta_t, effort=65)
TABLE_1 = Experiment(("table1_edges",), "Table 1: mirrored edges", table_1, effort=50)
