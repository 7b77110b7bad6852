"""The chromatic stage: Von Kries adaptation (Fig. 6), and the opponent channels."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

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
from neurospec.stimuli.scene import ABSOLUTE, DISPLAY

SCENES_SHOWN, FEWEST_SPECTRAL = 2, 3
SUPPLY = (
    "give --images spectral cubes that come with their illuminants, such as Foster & Nascimento's of 2004 "
    "(personalpages.manchester.ac.uk/staff/d.h.foster)."
)
SUPPLY_WHITES = "Give --assume white=, or --assume calibration= with a table of each file's white."
STABILISES = Claim(
    "adaptation_stabilises", "Von Kries adaptation makes the colours of different scenes more alike",
    "shown in a figure", "Variance over scenes of log L/M and log S/M, after minus before", below=0,
)  # fmt: skip
DECORRELATES = Claim(
    "opponency_decorrelates", "The opponent transform strongly reduces the redundancy between colour channels",
    "stated, not measured", "Total correlation of a pixel's cones that is removed, in %", above=50,
)  # fmt: skip


def qualify_von_kries(claim: Claim, setting: Setting, out: Outcome) -> None:
    """What adaptation does to luminance depends on the range of the scenes' whites, and on nothing else."""
    span, units = setting.whites.max() / setting.whites.min(), setting.scenes[0].units
    if span < 1.001:
        out.leave_untested(claim, "These scenes have one white, as display images do, so Von Kries changes nothing.")
    if units == DISPLAY:
        out.notes.append("The original luminance is that of the pictures on one display, not that of their subjects.")
    elif units == ABSOLUTE:
        out.notes.append(f"The original luminance is in cd/m², in which the scenes' whites span {span:.3g}:1.")


def adaptation(setting: Setting, out: Outcome) -> None:
    spectral = replace(setting, scenes=[scene for scene in setting.scenes if scene.wavelengths is not None])
    if not spectral.scenes:
        for number, scene in enumerate(setting.coloured().scenes[:SCENES_SHOWN], 1):
            options = scene.options.updated(white=scene.options.white or "estimated")
            caption = "An RGB scene stands in for spectra, as an illustration only."
            _draw_scene(out, number, Scene(scene.stored, scene.image, options), caption)
    if len(spectral.scenes) < FEWEST_SPECTRAL:
        out.missing = f"This needs {FEWEST_SPECTRAL} or more scenes of spectral radiance: {SUPPLY}"
    elif guessed := [scene.name for scene in spectral.scenes if scene.white_is_estimated]:
        # Estimating the white from the scene's own colours would make the claim true by construction.
        out.missing = f"This needs each scene's true white, and {Path(guessed[0]).name} has none. {SUPPLY_WHITES}"
    means, whites = [], []
    for number, scene in enumerate(islice(spectral.fresh_scenes(), SCENES_SHOWN if out.missing else None), 1):
        if number <= SCENES_SHOWN:
            _draw_scene(out, number, scene, "A spectral scene.")
        means.append(scene.cones.mean(axis=(1, 2)))
        whites.append(scene.white)
    if not out.missing:
        _judge_adaptation(np.array(means), np.array(whites), out)


def _draw_scene(out: Outcome, number: int, scene: Scene, caption: str) -> None:
    out.draw("fig6" if number == 1 else f"fig6_{number}", plot_adaptation(scene), caption)


def _judge_adaptation(means: np.ndarray, whites: np.ndarray, out: Outcome) -> None:
    """From the (scene, cone) means and whites. Only their ratios count, so the scenes' units do not."""
    if np.ptp(whites / whites.sum(axis=1, keepdims=True), axis=0).max() < 1e-6:
        out.missing = "This needs scenes under lights of different colours, and these have one white."
        return
    sums = []
    for cones in (means, means / whites):
        chromaticity = np.log(cones[:, [0, 2]] / cones[:, [1]])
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
    out.judge(DECORRELATES, percent_of(before - after, before))
    values = {"adapted cones: L, M, S": in_bits(before), "opponent channels: A, T, D": in_bits(after)}
    caption = f"Total correlation among the three channels of one pixel, in {len(coloured.scenes)} coloured scenes."
    out.draw("opponent", plot_intervals(values, "total correlation (bits a pixel)"), caption)
    out.tabulate("opponent", caption, ["Channels", "Bits a pixel"], values.items())


def _pixels(setting: Setting, *nodes: str) -> dict[str, np.ndarray]:
    """(sample, channel) at each node, and each sample's scene."""
    model = load("retina_v1_colour")
    pixels = setting.patches(setting.sizes.windows, model, shape=(2, 2))
    result = model.simulate(pixels, nodes, precision="double", compile="long")
    return {node: result.arrays[node][:, :, 0, 0] for node in nodes} | {"scene": groups_of(pixels)}


def _variance(moments: np.ndarray) -> float:
    count, total, squares = moments
    return float(((squares - total**2 / count) / (count - 1)).sum())


ADAPTATION = Experiment(("fig6",), "Fig. 6: Von Kries adaptation", adaptation, (STABILISES,), effort=3)
OPPONENCY = Experiment(("opponent",), "Opponent channels", opponency, (DECORRELATES,), effort=2)
