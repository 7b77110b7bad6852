"""The chromatic stage: Von Kries adaptation (Fig. 6), and the opponent channels."""

from dataclasses import replace

import numpy as np

from neurospec import information
from neurospec.analysis.intervals import in_bits, of_sums, percent_of
from neurospec.experiments.claims import Claim
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.setting import Setting, groups_of
from neurospec.model import load
from neurospec.plots.panels import plot_intervals
from neurospec.plots.scenes import plot_adaptation
from neurospec.stimuli import Scene

SCENES_SHOWN, FEWEST_SPECTRAL = 2, 3
SUPPLY = (
    "give --images spectral cubes, such as Foster & Nascimento's (personalpages.manchester.ac.uk/staff/d.h.foster), "
    "and their white with --assume white=."
)
STABILISES = Claim(
    "adaptation_stabilises", "Von Kries adaptation makes the colours of different scenes more alike",
    "shown in a figure", "Variance over scenes of log L/M and log S/M, after less before", below=0,
)  # fmt: skip
DECORRELATES = Claim(
    "opponency_decorrelates", "The opponent transform strongly reduces the redundancy between colour channels",
    "stated, not measured", "Total correlation of a pixel's cones that is removed, in %", above=50,
)  # fmt: skip


def qualify_von_kries(claim: Claim, setting: Setting, out: Outcome) -> None:
    """What adaptation does to luminance depends on the files' own units, and on nothing else."""
    span = (whites := setting.whites).max() / whites.min()
    if span < 1.001:
        out.leave_untested(claim, "These scenes have one white, as display images do, so Von Kries changes nothing.")
    else:
        out.notes.append(
            f"The original luminance is in each file's own units, in which the scenes' whites span {span:.3g}:1. That "
            "is the light's range only if the files share one calibration."
        )


def adaptation(setting: Setting, out: Outcome) -> None:
    spectral = [scene for scene in setting.scenes if scene.wavelengths is not None]
    for number, scene in enumerate((spectral or setting.coloured().scenes)[:SCENES_SHOWN], 1):
        options = scene.options if spectral or scene.options.white else scene.options.updated(white="estimated")
        caption = "A spectral scene." if spectral else "An RGB scene stands in for spectra, as an illustration only."
        name = "fig6" if number == 1 else f"fig6_{number}"
        out.draw(name, plot_adaptation(Scene(scene.stored, scene.image, options)), caption)
    if len(spectral) < FEWEST_SPECTRAL:
        out.missing = f"This needs {FEWEST_SPECTRAL} or more scenes of spectral radiance: {SUPPLY}"
        return
    measured = replace(setting, scenes=spectral)
    if guessed := [scene.name for scene in measured.fresh_scenes() if "estimated" in scene.assumptions["white"]]:
        # Estimating the white from the scene's own colours would make the claim true by construction.
        out.missing = f"This needs each scene's true white, and {guessed[0]} has none: give it with --assume white=."
        return
    colours = np.array([scene.white / scene.white.sum() for scene in measured.fresh_scenes()])
    if np.ptp(colours, axis=0).max() < 1e-6:
        out.missing = "This needs scenes under lights of different colours, and these have one white."
        return
    cones = _pixels(measured, "cones", "adapted")
    scenes, sums = cones.pop("scene"), []
    for values in cones.values():
        means = np.array([values[scenes == scene].mean(axis=0) for scene in np.unique(scenes)])
        chromaticity = np.log(means[:, [0, 2]] / means[:, [1]])
        sums.append(np.stack([chromaticity**power for power in range(3)], axis=1))
    out.judge(STABILISES, of_sums(lambda before, after: _variance(after) - _variance(before), *sums))


def opponency(setting: Setting, out: Outcome) -> None:
    if not (coloured := setting.coloured()).scenes:
        out.missing = f"These scenes are grey. RGB scenes will do, or {SUPPLY}"
        return
    pixels = _pixels(coloured, "adapted", "opponent")
    # A fill value, or a clipped highlight, is one colour many times over.
    distinct = np.sort(np.unique(pixels["adapted"], axis=0, return_index=True)[1])
    before, after = (
        information.total_correlation(pixels[node][distinct], seed=setting.seed, groups=pixels["scene"][distinct])
        for node in ("adapted", "opponent")
    )
    out.judge(DECORRELATES, percent_of(before - after, before), None if after.caveat else "lower")
    values = {"adapted cones: L, M, S": in_bits(before), "opponent channels: A, T, D": in_bits(after)}
    caption = f"Total correlation among the three channels of one pixel, in {len(coloured.scenes)} coloured scenes."
    out.draw("opponent", plot_intervals(values, "total correlation (bits a pixel)"), caption)
    out.tabulate("opponent", caption, ["Channels", "Bits a pixel"], values.items())


def _pixels(setting: Setting, *nodes: str) -> dict[str, np.ndarray]:
    """(sample, channel) at each node, and each sample's scene."""
    model = load("retina_v1_colour")
    pixels = setting.patches(setting.sizes.windows, model, shape=(2, 2))
    result = model.simulate(pixels, nodes, precision="double", compile=False)
    return {node: result.arrays[node][:, :, 0, 0] for node in nodes} | {"scene": groups_of(pixels)}


def _variance(moments: np.ndarray) -> float:
    count, total, squares = moments
    return float(((squares - total**2 / count) / (count - 1)).sum())


ADAPTATION = Experiment(("fig6",), "Fig. 6: Von Kries adaptation", adaptation, (STABILISES,), effort=3)
OPPONENCY = Experiment(("opponent",), "Opponent channels", opponency, (DECORRELATES,), effort=2)
