"""Metamers: different images to which a model gives the same response."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from neurospec.errors import InputError, NumericalError
from neurospec.model import Model
from neurospec.stimuli import ReadOptions
from neurospec.stimuli.sets import Shape
from neurospec.synthesis.measures import ModelDistance, SquaredError
from neurospec.synthesis.pictures import Source, as_saved, light_of, light_slope, open_picture
from neurospec.synthesis.results import REFERENCE, Synthesis
from neurospec.synthesis.resuming import Folder, Progress, Rounds, State, fraction, no_progress
from neurospec.synthesis.viewer import local_power, show

ROUND = 50  # steps of L-BFGS
PROBES = 4
NOISE_RANGE = (0.25, 0.75)  # of codes
LEVEL = 1 / 255
UNIFORM = 1e-3  # a response counts as uniform if its spread is less than this share of its distance from noise's
MARGIN = 0.95  # of the tolerance, which leaves room for rounding to 16 bits
STALLED, IDLE_ROUNDS = 0.998, 3  # the search ends once so many rounds in a row leave more than this share of the loss
METAMER = "metamer"


@dataclass(frozen=True, eq=False, repr=False)
class Metamer(Synthesis):
    """An image that gives the same response as a reference, as `metamer` returns it.

    The distances and the errors are measured on the images as they are saved, in 16 bits.

    Attributes:
        found: the metamer as sRGB pixel values from 0 to 1. `image` gives it as linear light.
        distances: for each node, the Euclidean distance between its responses to the metamer and to the reference.
        errors: each distance, divided by the norm of the reference's response about that response's own mean. For a
            uniform response, the divisor is its distance from the response to white noise.
        history: the root of the sum of the squared errors, after each step.
        has_stalled: whether the search ended short of the tolerance because it made no more progress.
    """

    found: np.ndarray
    distances: dict[str, float]
    errors: dict[str, float]
    history: np.ndarray
    has_stalled: bool

    @property
    def image(self) -> np.ndarray:
        """The metamer, as linear light."""
        return self.images[METAMER]

    @property
    def converged(self) -> bool:
        return max(self.errors.values()) <= self.options["tolerance"]

    @property
    def codes(self) -> dict[str, np.ndarray]:
        return {REFERENCE: self.picture.codes, METAMER: self.found}

    @property
    def findings(self) -> dict[str, Any]:
        search = {"steps": len(self.history), "stalled": self.has_stalled}
        pixels = SquaredError(self.picture.codes).loss(self.found) ** 0.5
        return {"distances": self.distances, "errors": self.errors, "rms_pixel_difference": pixels} | search


def metamer(
    model: Model,
    nodes: str | Sequence[str],
    image: Source,
    *,
    start: Source | None = None,
    tolerance: float = 0.01,
    steps: int = 2000,
    size: Shape | None = None,
    options: ReadOptions | None = None,
    seed: int = 0,
    checkpoints: Folder = None,
    on_step: Progress = no_progress,
) -> Metamer:
    """Find a different image to which a model gives the same response as to a reference.

    The search starts from white noise or from another image, and changes it by L-BFGS within the display's range.

    Args:
        model: any model that takes one image. A recurrent network is taken at its steady state.
        nodes: a node or `node.variable`. If there are several, the responses must match at all of them.
        image: the reference. It is an image file, a scene, a named pattern, or an array of linear light with white at
            1. An array has the shape (row, column), or (3, row, column) in colour.
        start: the image to start from, in any of the same forms. If it is larger than the reference, its centre is
            used. By default, the search starts from white noise.
        tolerance: the relative error to reach at each node.
        steps: the most times to run the model and its gradient.
        size: the number of pixels a side to take from the image's centre, or (rows, columns). By default, all are used.
        options: what to assume about an image file, such as its white or its transfer curve.
        seed: the seed for the noise.
        checkpoints: a folder in which to save the state of the search, so that an interrupted search can resume.
        on_step: a function that is called with the number of steps just done, to show progress.

    Returns:
        The metamer, with its error at each node. Check `converged` before you use it.

    Example:
        >>> import numpy as np
        >>> import neurospec
        >>> model = neurospec.loads('''
        ... inputs.luminance.shape = [2, 2]
        ... nodes.contrast.equations = "out = luminance - mean(luminance)"
        ... ''')
        >>> image = np.array([[0.2, 0.4], [0.3, 0.5]])
        >>> found = neurospec.synthesis.metamer(model, "contrast", image)
        >>> found.converged, (found.image - found.image.mean()).round(2).tolist()
        (True, [[-0.15, 0.05], [-0.05, 0.15]])
    """
    tolerance = fraction("tolerance", tolerance)
    viewer, picture = show(model, nodes, image, size, options)
    measure, first = ModelDistance(viewer, picture.codes), None
    if start is not None:
        other = open_picture(model, start, picture.light.shape[1:], options).with_channels(viewer.channels)
        first, provenance = other.codes, picture.provenance | {"start": other.provenance}
        picture = replace(picture, provenance=provenance, files=(*picture.files, *other.files))
    rounds = Rounds(steps, seed, checkpoints, on_step, METAMER, model, viewer.nodes, picture.light, first, tolerance)
    measure.scales = _scales(measure)
    goal = (MARGIN * tolerance) ** 2
    begin = partial(_beginning, measure, first, goal, rounds.seed)
    state = rounds.run(METAMER, begin, partial(_descend, measure, goal, rounds))

    found = as_saved(state["codes"])
    distances = measure.distances(found)
    errors = {node: distance / measure.scales[node] for node, distance in distances.items()}
    chosen = {"tolerance": tolerance, "steps": rounds.steps, "seed": rounds.seed}
    history, has_stalled = np.sqrt(state["losses"]), state["has_ended"] and max(errors.values()) > tolerance
    return Metamer(
        model, viewer.nodes, picture, chosen, rounds.resumed_at, found, distances, errors, history, has_stalled
    )


def _noise(shape: tuple[int, ...], seed: int) -> np.ndarray:
    return np.random.default_rng(seed).uniform(*NOISE_RANGE, shape)


def _scales(measure: ModelDistance) -> dict[str, float]:
    """A baseline says nothing of the image, so it must not make an error look small."""
    from_noise, scales = measure.distances(_noise(measure.reference.shape, 0)), {}
    for node, response in measure.target.items():
        spread = float(np.linalg.norm(response - response.mean(axis=-1, keepdims=True)))
        scales[node] = spread if spread > UNIFORM * from_noise[node] else from_noise[node]
        if not scales[node]:
            raise InputError(f"{node!r} gives this image and white noise one uniform response, so both are metamers.")
    return scales


def _beginning(measure: ModelDistance, codes: np.ndarray | None, goal: float, seed: int) -> State:
    if codes is None:
        return {"codes": _noise(measure.reference.shape, seed), "losses": []}
    if measure.loss(codes) <= goal:
        return {"codes": codes, "losses": [], "has_ended": True}
    inside = np.maximum(codes, 2 * LEVEL)
    if not np.ptp(codes, axis=(1, 2)).any() or measure.viewer.view(light_of(inside)[None]).tangent.infinite:
        # Where an image is flat, slopes may be 0 or infinite, and neither shows the way.
        inside = inside - LEVEL * np.random.default_rng(seed).random(codes.shape)
    return {"codes": inside, "losses": []}


class _RoundEnds(Exception):
    pass


def _descend(measure: ModelDistance, goal: float, rounds: Rounds, state: State) -> State:
    """One round of L-BFGS within the display's range. It keeps the best image that it has tried.

    No code may fall by more than half in a round. Otherwise whole regions land on black itself, where a power of
    luminance has no slope, and stay there.
    """
    from scipy.optimize import Bounds, minimize

    best, losses = state["codes"], list(state["losses"])
    before, last_step = len(losses), min(len(losses) + ROUND, rounds.steps)
    units = _units(measure, best, np.random.default_rng([rounds.seed, before])).ravel()
    weight = 0.01 * best.size  # gives the loss a curvature near 1, which the first step assumes

    def objective(variables: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        codes = (units * variables).reshape(best.shape)
        try:
            loss, gradient = measure.with_gradient(codes)
        except NumericalError:
            if not losses:
                raise
            loss, gradient = 2 * losses[0], np.zeros_like(codes)  # the line search backs away
        if not losses or loss < losses[-1]:
            best = codes.clip(0, 1)
        losses.append(min([*losses[-1:], loss]))
        rounds.on_step(1)
        if losses[-1] <= goal or len(losses) == last_step:
            raise _RoundEnds
        return weight * loss, weight * units * gradient.ravel()

    start = best.ravel() / units
    with suppress(_RoundEnds):
        minimize(objective, start, method="L-BFGS-B", jac=True, bounds=Bounds(start / 2, 1 / units), tol=0)
    idle = state.get("idle", 0) + 1 if losses[-1] > STALLED * losses[before] else 0
    has_ended = losses[-1] <= goal or idle == IDLE_ROUNDS
    return {"codes": best, "losses": losses, "steps": len(losses), "idle": idle, "has_ended": has_ended}


def _units(measure: ModelDistance, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each pixel, a change of code that the model sees about as well as any other's."""
    light = light_of(codes)
    gradients = measure.viewer.view(light[None], is_exact=False).random_gradients(PROBES, rng, measure.scales)
    power = local_power(gradients) * light_slope(codes, light) ** 2
    return 1 / np.sqrt(power / (power.mean() or 1) + 0.01)
