"""Figs. 7 to 9: the three-pixel model, where every Jacobian can be written down."""

from dataclasses import replace
from typing import Any

import numpy as np

from neurospec.analysis.intervals import in_bits
from neurospec.analysis.plane import Plane, delta_t_plane
from neurospec.analysis.shapes import four_blobs
from neurospec.experiments.cells import CONTRAST, LUMINANCE, Surface, population
from neurospec.experiments.claims import Claim
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.marginals import VISIBLE
from neurospec.experiments.setting import Setting, groups_of
from neurospec.information.change import of_one_to_one
from neurospec.model import Model, load
from neurospec.plots.panels import Map, plot_clouds, plot_maps
from neurospec.stimuli import Stimuli, cells
from neurospec.uncertainty import Measured

NODES, POINTS_SHOWN = ("dn", "wc"), 8000
AUTHORS_DURATION = 500 * 1e-5  # their Euler steps

BLOBS = Claim(
    "four_blobs", "Both interactions split the two AC responses of three pixels into four blobs", "shown in a figure",
    "Least Michelson contrast of a quadrant's peak against the axes beside it", above=VISIBLE,
)  # fmt: skip
JACOBIAN_FALLS = Claim(
    "jacobian_falls", "The Jacobian term of ΔT falls with luminance and contrast", "shown in a figure",
    "Slope over the cells, in bits", below=0,
)  # fmt: skip
JACOBIAN_RULES = Claim(
    "jacobian_rules", "The marginal term of ΔT varies less, so the Jacobian sets the trend", "shown in a figure",
    "SD over cells of the marginal term, over that of the Jacobian term", below=0.5,
)  # fmt: skip
AGREES = Claim(
    "theory_matches_rbig", "ΔT by theory and by RBIG agree", "shown in a figure",
    "Absolute difference in the average sample's cell, in bits", below=0.1, about_estimator=True,
)  # fmt: skip
POSITIVE = Claim(
    "positive_everywhere", "With three pixels, the interaction reduces redundancy almost everywhere",
    "shown in a figure", "Cells with ΔT above 0, in %", above=90,
)  # fmt: skip
PEAKS = Claim(
    "peaks_where_populated", "The interaction's ΔT is greatest where natural images are most frequent",
    "shown in a figure", "ΔT in the fullest cells minus that in the others, in bits", above=0,
)  # fmt: skip
# The text has ΔT across the interaction (eq. 3.1), and the appendix has it across the whole model (eq. A.18).
WHOLE_POSITIVE = replace(
    POSITIVE, name="whole_positive", statement="The whole three-pixel model reduces redundancy almost everywhere"
)
WHOLE_PEAKS = replace(
    PEAKS, name="whole_peaks", statement="The whole model's ΔT is greatest where natural images are most frequent"
)
SAME_TREND = Claim(
    "same_trend", "Wilson-Cowan and divisive normalisation have the same trend of ΔT", "shown in a figure",
    "Correlation over cells", above=0.8,
)  # fmt: skip


def clouds(setting: Setting, out: Outcome) -> None:
    model = load("three_pixel")
    triples = setting.patches(setting.sizes.triples // 10, model)
    found = dict(model.simulate(triples, ["luminance", "frequency", *NODES, "wc.e"], compile="long").arrays)
    found["no interaction"] = np.sign(found["frequency"]) * found["wc.e"]
    blobs = {
        name: four_blobs(found[name][:, 1:], groups_of(triples)) for name in ("frequency", "no interaction", *NODES)
    }
    out.judge(BLOBS, {node: blobs[node] for node in NODES})
    shown = np.random.default_rng(setting.seed).permutation(len(triples))[:POINTS_SHOWN]
    axes = dict.fromkeys(("frequency", *NODES), ("DC", "AC 1", "AC 2"))
    axes = {"luminance": ("pixel 1", "pixel 2", "pixel 3")} | axes
    figure = plot_clouds({name: (found[name][shown], labels) for name, labels in axes.items()})
    caption = (
        "Three neighbouring pixels through the model, without the outer 0.5% on each axis. Luminance is relative to "
        "the scene's white, and responses have no unit. The lower row shows the view along the first axis."
    )
    out.draw("fig7", figure, caption)
    caption = f"{BLOBS.quantity}. With no interaction, the response is the signed energy of wc."
    out.tabulate("fig7_blobs", caption, ["Field", "Contrast"], blobs.items())


def efficiency(setting: Setting, out: Outcome) -> None:
    model = load("three_pixel")
    options: dict[str, Any] = {"most": setting.sizes.cell, "seed": setting.seed}
    triples = setting.patches(setting.sizes.triples, model)
    planes = {node: delta_t_plane(model, node, triples, **options) for node in NODES}
    whole = {node: delta_t_plane(model, node, triples, "luminance", rbig=node == "wc", **options) for node in NODES}
    conclude(planes, whole, out)
    _draw(planes, whole, out)
    theory = {node: Surface.of(plane) for node, plane in planes.items()}
    if left_out := len(planes["wc"].cells) - len(theory["wc"].cells):
        out.notes.append(f"The verdicts leave out {left_out} cells that one scene fills, which cannot be resampled.")
    out.tabulate_variants(
        "fig9_variants",
        "Other readings of the protocol. The authors' 500 steps of 1e-5 leave the state near its start, where eq. 3.1 "
        "is not the Jacobian of the map, so that row is no true ΔT.",
        ["Variant", "Mean ΔT (bits)", "Cells above 0 (%)", "Fullest cells minus the others (bits)"],
        {f"{node}, across the interaction": lambda node=node: _trend(theory[node]) for node in NODES}
        | {f"{node}, from the pixels (eq. A.18)": lambda node=node: _trend(Surface.of(whole[node])) for node in NODES}
        | {"wc, unfinished integration": lambda: _trend(_unfinished(model, triples, theory["wc"], options))},
    )
    out.tabulate(
        "fig9_cells",
        "Each cell, in bits.",
        ["Node", "Luminance", "Contrast", "Samples", "ΔT", "Jacobian term", "Marginal term", "ΔT by RBIG"],
        (
            [node, *plane.centres[list(cell)].tolist(), change.samples]
            + [in_bits(term) for term in (change, change.jacobian, change.marginal, change.rbig)]
            for node, plane in planes.items()
            for cell, change in plane.cells.items()
        ),
    )


def conclude(planes: dict[str, Plane], whole: dict[str, Plane], out: Outcome) -> None:
    theory, jacobian, marginal, rbig = (
        {node: Surface.of(plane, term) for node, plane in planes.items()}
        for term in ("", "jacobian", "marginal", "rbig")
    )
    axes = ("luminance", "contrast")
    out.judge(JACOBIAN_FALLS, {f"{n}, {name}": jacobian[n].slope(k) for n in NODES for k, name in enumerate(axes)})
    out.judge(JACOBIAN_RULES, {node: marginal[node].spread_over(jacobian[node]) for node in NODES})
    # Across an interaction ΔT is so small that an estimate of 0 would agree with it. From the pixels it is not.
    from_pixels = Surface.of(whole["wc"]).distance_from(Surface.of(whole["wc"], "rbig"))
    out.judge(AGREES, {n: theory[n].distance_from(rbig[n]) for n in NODES} | {"wc, from the pixels": from_pixels})
    out.judge(POSITIVE, {node: theory[node].percent_positive() for node in NODES})
    out.judge(PEAKS, {node: theory[node].excess_where_populated() for node in NODES})
    out.judge(SAME_TREND, theory["wc"].correlation_with(theory["dn"]))
    out.judge(WHOLE_POSITIVE, {node: Surface.of(whole[node]).percent_positive() for node in NODES})
    out.judge(WHOLE_PEAKS, {node: Surface.of(whole[node]).excess_where_populated() for node in NODES})


def _trend(surface: Surface) -> list[Measured]:
    return [surface.mean(), surface.percent_positive(), surface.excess_where_populated()]


def _unfinished(model: Model, triples: Stimuli, settled: Surface, options: dict) -> Surface:
    """Eq. 3.1 at a state is the log-determinant for the input that would hold the network there."""
    found, groups, changes = cells(triples, **options), groups_of(triples), {}
    for cell in settled.cells:
        pixels = found.samples[cell].reshape(-1, 3)
        early = model.simulate(pixels, ["frequency", "wc", "wc.x"], time=[AUTHORS_DURATION], precision="double").arrays
        stopped = {name: early[name][:, 0] for name in ("wc", "wc.x")}
        log_dets = model.log_det("wc", {"frequency": model.inverse("wc", stopped)})
        changes[cell] = of_one_to_one(  # as the paper takes it, folds and all
            early["frequency"], stopped["wc"], log_dets, seed=options["seed"], groups=groups[found.members[cell]]
        )
    return Surface(settled.plane, changes)


def _draw(planes: dict[str, Plane], whole: dict[str, Plane], out: Outcome) -> None:
    some = planes["wc"]
    titles = {"theory": "ΔT", "jacobian": "Jacobian term", "marginal": "marginal term"}
    terms = [
        Map(f"{node}: {title}", plane.bits(term), "bits", scale=term)
        for node, plane in planes.items()
        for term, title in titles.items()
    ]
    caption = "ΔT across each interaction, and its two terms. Grey cells have 200 samples or fewer."
    out.draw("fig8", plot_maps(terms, some.centres, LUMINANCE, CONTRAST), caption)
    beside = {
        "dn": Map("Natural images", population(some), "% of samples"),
        "wc": Map("wc: standard error of theory", some.standard_error(), "bits", scale="error"),
    }
    maps = [
        panel
        for node, plane in planes.items()
        for panel in (
            beside[node],
            Map(f"{node}: ΔT by theory", plane.bits("theory"), "bits"),
            Map(f"{node}: nominal ΔT by RBIG", plane.bits("rbig"), "bits"),
        )
    ]
    caption = "Where natural images lie, and ΔT across each interaction, by theory and by RBIG on one scale."
    out.draw("fig9", plot_maps(maps, some.centres, LUMINANCE, CONTRAST), caption)
    maps = [Map(f"From the pixels to {node}", plane.bits(), "bits") for node, plane in whole.items()]
    out.draw("fig9_whole", plot_maps(maps, some.centres, LUMINANCE, CONTRAST), "ΔT of the whole model, by theory.")


CLOUDS = Experiment(("fig7",), "Fig. 7: three pixels through the model", clouds, (BLOBS,), effort=3)
EFFICIENCY = Experiment(
    ("fig8", "fig9"), "Figs. 8 and 9: ΔT of three pixels", efficiency,
    (JACOBIAN_FALLS, JACOBIAN_RULES, AGREES, POSITIVE, PEAKS, WHOLE_POSITIVE, WHOLE_PEAKS, SAME_TREND), effort=25,
)  # fmt: skip
