"""Eigendistortions: the changes to an image that a model sees most and least."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.model import Model
from neurospec.stimuli import ReadOptions
from neurospec.stimuli.levels import srgb_encoded
from neurospec.stimuli.options import choice
from neurospec.stimuli.sets import Shape, whole_number
from neurospec.synthesis.measures import ModelDistance
from neurospec.synthesis.pictures import Source, as_saved, light_of, names_scene
from neurospec.synthesis.results import REFERENCE, Synthesis
from neurospec.synthesis.resuming import Folder, Progress, Rounds, fraction, no_progress
from neurospec.synthesis.spectrum import Fisher, Search, allowed_residuals
from neurospec.synthesis.viewer import Viewer, show

DENSE_PIXELS = 1600
MOST_DISTORTIONS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Eigendistortions(Synthesis):
    """Eigenvectors of JᵀJ, where J is the Jacobian of the response by the image's linear light.

    Attributes:
        values: the eigenvalues, largest first: those of the most visible distortions, then those of the least.
        vectors: the distortions, each in the image's shape and of length 1.
        residuals: ‖JᵀJv − λv‖ for each. Some true eigenvalue is within this of λ.
        is_converged: for each, whether its residual is within the tolerance.
        infinite_slopes: by node, how many units have an infinite slope at this image. They count as 0 in J.
        undefined_slopes: the same for slopes such as 0·∞, which the root of a pooled square has on a flat region.
    """

    values: np.ndarray
    vectors: np.ndarray
    residuals: np.ndarray
    is_converged: np.ndarray
    infinite_slopes: dict[str, int]
    undefined_slopes: dict[str, int]
    viewer: Viewer

    @property
    def converged(self) -> bool:
        return bool(self.is_converged.all())

    @property
    def names(self) -> list[str]:
        return distortion_names(self.options["most"], self.options["least"])

    @cached_property
    def codes(self) -> dict[str, np.ndarray]:
        reference, light = self.picture.codes, self.picture.light
        changes = self.options["amplitude"] * np.sqrt(light.size) * self.vectors.reshape(-1, *light.shape)
        return {REFERENCE: reference} | dict(zip(self.names, as_saved(srgb_encoded(light + changes)), strict=True))

    @cached_property
    def findings(self) -> dict[str, Any]:
        measure, found = ModelDistance(self.viewer, self.codes[REFERENCE]), {}
        for index, name in enumerate(self.names):
            change = light_of(self.codes[name]) - light_of(self.codes[REFERENCE])
            found[name] = {
                "eigenvalue": float(self.values[index]),
                "residual": float(self.residuals[index]),
                "converged": bool(self.is_converged[index]),
                "amplitude": float(np.sqrt(np.square(change).mean())),
                "predicted_distance": float(np.sqrt(self.values[index]) * np.linalg.norm(change)),
                "distance": measure.loss(self.codes[name]) ** 0.5,
            }
        return {
            "distortions": found,
            "infinite_slopes": self.infinite_slopes,
            "undefined_slopes": self.undefined_slopes,
        }


def distortion_names(most: int, least: int) -> list[str]:
    """From the most visible to the least.

    >>> distortion_names(2, 2)
    ['most', 'most_2', 'least_2', 'least']
    """
    if not 0 < whole_number("count", most, 0) + whole_number("count", least, 0) <= MOST_DISTORTIONS:
        raise InputError(f"Ask for between 1 and {MOST_DISTORTIONS} distortions in all.")
    ranks = [*(("most", rank) for rank in range(most)), *(("least", rank) for rank in reversed(range(least)))]
    return [f"{end}_{rank + 1}" if rank else end for end, rank in ranks]


def eigendistortions(
    model: Model,
    nodes: str | Sequence[str],
    image: Source,
    *,
    most: int = 1,
    least: int = 1,
    amplitude: float = 0.01,
    tolerance: float = 1e-4,
    steps: int = 1000,
    method: str = "auto",
    size: Shape | None = None,
    options: ReadOptions | None = None,
    seed: int = 0,
    checkpoints: Folder = None,
    on_step: Progress = no_progress,
) -> Eigendistortions:
    """The most and the least visible distortions of an image.

    Args:
        nodes: a node or `node.variable`; or several, whose squared distances add.
        image: a file, a scene or a named pattern; or linear light, as (row, column) or (3, row, column).
        most, least: how many distortions to find at each end.
        amplitude: of each distortion in the saved images: its root mean square, in units of white.
        tolerance: the residual to reach, as a share of each one's own eigenvalue.
        steps: about the most products with JᵀJ to spend on each distortion.
        method: "krylov", "dense" or "auto", which is dense for up to 1,600 values.
        size: take this many pixels from the image's centre.
        options: how to read a file.
        seed: seeds the search's start.
        checkpoints: a folder. An interrupted search resumes from it.
        on_step: called with the number of steps just done, of `steps` for each end.
    """
    names, method = distortion_names(most, least), choice("method", method, ("auto", "dense", "krylov"))
    chosen = {"most": int(most), "least": int(least), "tolerance": fraction("tolerance", tolerance)}
    # Under a power below 1, the largest slopes belong to values so near 0 that single precision has no digits of them.
    viewer, picture = show(model, nodes, image, size, options, precision="double", compile="long")
    if names_scene(image):  # the slopes can change with an image's last bit, so take them at the one that is saved
        picture = replace(picture, light=light_of(picture.codes))
    rounds = Rounds(steps, seed, checkpoints, on_step, "eigendistortions", model, viewer.nodes, picture.light, chosen)
    shown = {"amplitude": fraction("amplitude", amplitude), "steps": rounds.steps, "seed": rounds.seed}
    if len(names) > picture.light.size:
        raise InputError(f"This image has only {picture.light.size} distortions.")
    view = viewer.view(picture.light[None])
    for node, count in view.tangent.infinite.items():
        if 2 * count > picture.light.size:  # what is left of J may be mostly rounding error
            raise InputError(
                f"At this image, {node!r} has an infinite slope at {count:,} units, so it has no eigendistortions. "
                "A power below 1 has one at 0, which flat and regular patterns reach. Add a little noise."
            )
    fisher = Fisher(view, viewer.products.chunk_size)
    if method == "auto":
        method = "dense" if fisher.size <= DENSE_PIXELS else "krylov"
    if method == "dense":
        descending = np.linalg.eigh(fisher.dense())[1][:, ::-1]
        top, bottom = descending[:, : max(most, 1)], descending[:, fisher.size - least :]
    else:
        top, bottom = Search(fisher, max(most, 1), tolerance, rounds).vectors(), np.empty((fisher.size, 0))
    largest = float(fisher.measured(top)[0].max())
    if largest == 0:
        raise InputError(
            f"At this image, {', '.join(viewer.nodes)} has no slope, so no distortion is the most visible."
        )
    if least and method == "krylov":
        bottom = Search(fisher, least, tolerance, rounds, largest).vectors()

    vectors = np.hstack([top[:, :most], bottom])
    values, residuals = fisher.measured(vectors)
    order = np.argsort(-values, kind="stable")
    values, residuals, vectors = values[order], residuals[order], vectors.T[order]
    # Either sign would do. This one is the same in every run.
    vectors *= np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1, keepdims=True), axis=1))
    return Eigendistortions(
        model,
        viewer.nodes,
        picture,
        chosen | shown | {"method": method},
        rounds.resumed_at,
        values,
        picture.shaped(vectors.reshape(-1, *fisher.shape)),
        residuals,
        residuals <= allowed_residuals(values, tolerance, largest),
        view.tangent.infinite,
        view.tangent.undefined,
        viewer,
    )
