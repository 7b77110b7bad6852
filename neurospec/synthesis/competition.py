"""Maximum differentiation: images that one measure finds equally far from a reference, and another does not."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from neurospec.errors import InputError, NumericalError
from neurospec.model import Model
from neurospec.stimuli import ReadOptions
from neurospec.stimuli.sets import Shape
from neurospec.synthesis.level_sets import HELD, LevelSet
from neurospec.synthesis.measures import Dissimilarity, Measure, ModelDistance, SquaredError
from neurospec.synthesis.pictures import Source, as_saved, open_picture
from neurospec.synthesis.results import REFERENCE, Synthesis
from neurospec.synthesis.resuming import Folder, Progress, Rounds, fraction, no_progress
from neurospec.synthesis.viewer import Viewer

BASELINES = {"MSE": SquaredError, "SSIM": Dissimilarity}
START = "start"
# For each image: which of the two measures is changed, and whether it is made to find the image worse.
CONTESTS = {"first_best": (0, False), "first_worst": (0, True), "second_best": (1, False), "second_worst": (1, True)}


@dataclass(frozen=True, eq=False, repr=False)
class Mad(Synthesis):
    """The images on which two measures of distortion disagree most, as `mad` returns them.

    The first measure is the distance at the model's node, and the second is its rival. `images` holds the `reference`,
    the noisy `start`, and four more. The second measure finds `first_best` and `first_worst` as distorted as `start`,
    while the first finds them as little and as much distorted as the search could make them. In `second_best` and
    `second_worst`, the two measures exchange roles.

    Attributes:
        rival: the model of the second measure, or None for MSE and SSIM.
        labels: the names of the two measures.
        found: each image but the reference, as sRGB pixel values from 0 to 1. `images` gives them as linear light.
        measures: for each image as it is saved, the values of the two measures. Each is a distance, an MSE or an SSIM.
        is_held: for each of the four images, whether the held measure is within 0.1% of its level at the start.
        is_settled: for each of the four images, whether the search ended because it made no more progress.
    """

    rival: Model | None
    labels: tuple[str, str]
    found: dict[str, np.ndarray]
    measures: dict[str, tuple[float, float]]
    is_held: dict[str, bool]
    is_settled: dict[str, bool]

    @property
    def converged(self) -> bool:
        return all(self.is_held.values()) and all(self.is_settled.values())

    @property
    def codes(self) -> dict[str, np.ndarray]:
        return {REFERENCE: self.picture.codes} | self.found

    @property
    def models(self) -> list[Model]:
        return [self.model] if self.rival in (None, self.model) else [self.model, self.rival]

    @property
    def findings(self) -> dict[str, Any]:
        return {"labels": self.labels, "measures": self.measures, "held": self.is_held, "settled": self.is_settled}


def mad(
    model: Model,
    node: str,
    image: Source,
    against: str | tuple[Model, str] = "MSE",
    *,
    noise: float = 0.05,
    steps: int = 1000,
    size: Shape | None = None,
    options: ReadOptions | None = None,
    seed: int = 0,
    checkpoints: Folder = None,
    on_step: Progress = no_progress,
) -> Mad:
    """Find the distortions of an image on which a model and a rival disagree most (maximum differentiation).

    The search adds white noise to the image. It then holds one measure of distortion at its value for that noisy image,
    and lowers or raises the other. Doing this for each measure gives four images.

    Args:
        model: any model that takes one image. A recurrent network is taken at its steady state.
        node: a node or `node.variable`. The first measure is the Euclidean distance between its responses.
        image: the reference. It is an image file, a scene, a named pattern, or an array of linear light with white at
            1. An array has the shape (row, column), or (3, row, column) in colour.
        against: the rival measure. It is "MSE", "SSIM", another node of this model, or a pair (model, node).
        noise: the standard deviation of the white noise, in sRGB pixel values that run from 0 to 1.
        steps: the most steps to spend on each of the four images.
        size: the number of pixels a side to take from the image's centre, or (rows, columns). By default, all are used.
        options: what to assume about an image file, such as its white or its transfer curve.
        seed: the seed for the noise.
        checkpoints: a folder in which to save the state of the search, so that an interrupted search can resume.
        on_step: a function that is called with the number of steps just done, to show progress.

    Returns:
        The four images, with the value of both measures for each.

    Example:
        >>> import numpy as np
        >>> import neurospec
        >>> model = neurospec.loads('''
        ... inputs.luminance.shape = [2, 2]
        ... nodes.contrast.equations = "out = luminance - mean(luminance)"
        ... ''')
        >>> image = np.array([[0.2, 0.4], [0.3, 0.5]])
        >>> found = neurospec.synthesis.mad(model, "contrast", image, against="MSE", steps=20)
        >>> best, worst = found.measures["first_best"], found.measures["first_worst"]
        >>> best[0] < worst[0] / 2, round(best[1] / worst[1], 2)  # the model's distances differ, and the MSEs do not
        (True, 1.0)
    """
    if not isinstance(node, str):
        raise InputError("Name one node, and give its rival as `against`.")
    noise, (rival, other) = fraction("noise", noise), _rival(model, against)
    picture = open_picture(model, image, size, options)
    sides = [(model, node), *([(rival, other)] if rival else [])]
    viewers = [Viewer(each, [name], picture.light.shape[1:]) for each, name in sides]
    picture = picture.with_channels(max(viewer.channels for viewer in viewers))
    reference, labels = picture.codes, _labels(model, node, rival, other)
    pair: list[Measure] = [ModelDistance(viewer, reference) for viewer in viewers]
    pair += [] if rival else [BASELINES[other](reference)]
    rounds = Rounds(steps, seed, checkpoints, on_step, "mad", sides, other, picture.light, noise)

    start = as_saved(reference + noise * np.random.default_rng(rounds.seed).standard_normal(reference.shape))
    found, losses = {START: start}, {START: [measure.loss(start) for measure in pair]}
    for label, loss in zip(labels, losses[START], strict=True):
        if not loss > 0:
            raise NumericalError(f"{label} cannot see the noise that starts the search. Give more noise.")
    is_held, is_settled = {}, {}
    for name, (changed, worse) in CONTESTS.items():
        level = losses[START][1 - changed]
        contest = LevelSet(pair[1 - changed], level, pair[changed], worse)
        state = rounds.run(name, partial(contest.beginning, start, noise), partial(contest.advance, rounds))
        found[name] = contest.restored(state["best"])
        losses[name] = [measure.loss(found[name]) for measure in pair]
        is_held[name], is_settled[name] = abs(losses[name][1 - changed] / level - 1) <= HELD, state["has_ended"]
    measures = {name: (pair[0].reported(first), pair[1].reported(second)) for name, (first, second) in losses.items()}
    chosen = {"against": labels[1], "noise": noise, "steps": rounds.steps, "seed": rounds.seed}
    return Mad(model, [node], picture, chosen, rounds.resumed_at, rival, labels, found, measures, is_held, is_settled)


def _rival(model: Model, against: str | tuple[Model, str]) -> tuple[Model | None, str]:
    if isinstance(against, str):
        is_baseline = against.upper() in BASELINES and against not in model.graph.names
        return (None, against.upper()) if is_baseline else (model, against)
    if not (isinstance(against, tuple | list) and len(against) == 2 and isinstance(against[0], Model)):
        raise InputError("The rival is 'MSE', 'SSIM', a node's name, or (model, node).")
    return against[0], against[1]


def _labels(model: Model, node: str, rival: Model | None, other: str) -> tuple[str, str]:
    if node != other:
        return node, other
    if rival is None or rival is model:
        raise InputError(f"{node!r} cannot compete with itself.")
    return f"{model.name}:{node}", f"{rival.name}:{other}" + " (2)" * (rival.name == model.name)
