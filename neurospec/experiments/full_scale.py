"""Analytic ΔT over all 10,025 units, which the paper had for three pixels only."""

from neurospec.analysis.calibration import calibrate
from neurospec.analysis.intervals import in_bits
from neurospec.analysis.plane import Plane, delta_t_plane
from neurospec.experiments.cells import CONTRAST, LUMINANCE, Surface, population
from neurospec.experiments.claims import Claim
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.setting import Setting
from neurospec.plots.panels import Map, plot_intervals, plot_maps

BINS, LIMIT = 4, 0.9
SHALLOW = {"masked.equations": "y = csf @ luminance\nout = y"}

SHALLOW_REMOVES_MORE = Claim(
    "shallow_removes_more", "An interaction removes more in a shallow cascade than in a deep one",
    "argued, not measured",
    "ΔT in the shallow one minus that in the deep one, in bits a coefficient", above=0,
)  # fmt: skip
POSITIVE = Claim(
    "full_scale_positive", "At full scale, both interactions reduce redundancy", "not measured",
    "ΔT averaged over the cells, in bits", above=0,
)  # fmt: skip
PEAKS = Claim(
    "full_scale_peaks", "At full scale, ΔT is greatest where natural images are most frequent", "not measured",
    "ΔT in the fullest cells minus that in the others, in bits", above=0,
)  # fmt: skip


def depth(setting: Setting, out: Outcome) -> None:
    patches, nodes = setting.patches(setting.sizes.costly_patches), ("dn", setting.node)
    changes = {}
    for name, changed in (("shallow", SHALLOW), ("deep", {})):
        model = calibrate(setting.model.with_parameters(changed), patches).model
        for node in nodes:
            change = model.delta_t(node, patches, "v1", seed=setting.seed, coupled_samples=setting.sizes.coupled)
            changes[node, name] = change / change.units
            out.notes += [f"In the {name} cascade: {change.note}"] * bool(change.note)
    out.judge(SHALLOW_REMOVES_MORE, {node: in_bits(changes[node, "shallow"] - changes[node, "deep"]) for node in nodes})
    values = {f"{node}, {name}": in_bits(change) for (node, name), change in changes.items()}
    caption = "ΔT across the interaction. The shallow cascade is luminance, contrast sensitivity and the pyramid. "
    caption += "Both have their gains measured on these patches."
    out.draw("depth", plot_intervals(values, "ΔT (bits a coefficient)"), caption)
    out.tabulate("depth", caption, ["Interaction", "ΔT (bits a coefficient)"], values.items())


def _patches_a_cell(setting: Setting) -> int:
    return max(setting.sizes.costly_patches // 4, 100)


def planes_of(setting: Setting) -> dict[str, Plane]:
    """ΔT across each interaction, in cells of luminance and contrast."""
    sizes = setting.sizes
    patches, most = setting.patches(4 * sizes.patches), _patches_a_cell(setting)
    options = {"bins": BINS, "limit": LIMIT, "most": most, "least": most, "coupled_samples": sizes.coupled // 3}
    return {
        node: delta_t_plane(setting.model, node, patches, "v1", rbig=False, seed=setting.seed, **options)  # type: ignore[arg-type]
        for node in ("dn", setting.node)
    }


def plane(setting: Setting, out: Outcome) -> None:
    planes, most = planes_of(setting), _patches_a_cell(setting)
    conclude(planes, out)
    maps = [Map("Natural images", population(planes["dn"]), "% of patches")]
    maps += [Map(f"{node}: ΔT", one.bits(), "bits a patch") for node, one in planes.items()]
    caption = f"ΔT across the interaction, from {most} patches in each cell. Grey cells have fewer."
    out.draw("full_scale", plot_maps(maps, planes["dn"].centres, LUMINANCE, CONTRAST), caption)
    out.tabulate(
        "full_scale",
        "Each cell, in bits a patch. Where responses fold, ΔT is that of the pair of sign and state.",
        ["Node", "Luminance", "Contrast", "ΔT", "Jacobian term", "Marginal term", "Folded (%)"],
        (
            [node, *one.centres[list(cell)].tolist(), *terms, 100 * change.folded]
            for node, one in planes.items()
            for cell, change in one.cells.items()
            for terms in [map(in_bits, (change, change.jacobian, change.marginal))]
        ),
    )


def conclude(planes: dict[str, Plane], out: Outcome) -> None:
    out.judge(POSITIVE, {node: Surface.of(one).mean() for node, one in planes.items()})
    out.judge(PEAKS, {node: Surface.of(one).excess_where_populated() for node, one in planes.items()})


DEPTH = Experiment(("depth",), "Shallow and deep cascades", depth, (SHALLOW_REMOVES_MORE,), effort=15)
PLANE = Experiment(("full_scale",), "ΔT at full scale", plane, (POSITIVE, PEAKS), effort=25)
