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
    """The most and the least visible distortions of an image, as `eigendistortions` returns them.

    They are eigenvectors of JᵀJ, where J is the Jacobian of the response with respect to the image's linear light.

    Attributes:
        values: the eigenvalues, largest first. Those of the most visible distortions come before those of the least.
        vectors: the distortions, in the same order. Each has the shape of the image, and a Euclidean length of 1.
        residuals: ‖JᵀJv − λv‖ for each distortion v and its eigenvalue λ. Some true eigenvalue lies within this
            distance of λ.
        is_converged: for each distortion, whether its residual is within the tolerance.
        infinite_slopes: for each node, the number of units whose slope is infinite at this image. Such slopes count
            as 0 in J.
        undefined_slopes: the same for undefined slopes, such as 0·∞. The square root of a pooled square has those on
            a flat region.
        viewer: the model as it was prepared for this size of image, which measures the saved images.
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
        """The name of each distortion in `images` and in the saved files, in the order of `values`."""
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
    """Find the distortions of an image that a model sees best and worst.

    Args:
        model: any model that takes one image. A recurrent network is taken at its steady state.
        nodes: a node or `node.variable`. If there are several, their squared distances are added.
        image: the reference. It is an image file, a scene, a named pattern, or an array of linear light with white at
            1. An array has the shape (row, column), or (3, row, column) in colour.
        most: how many of the most visible distortions to find.
        least: how many of the least visible distortions to find.
        amplitude: the root mean square of each distortion in the saved images, where white is 1.
        tolerance: the residual at which a distortion has converged, as a fraction of its own eigenvalue.
        steps: roughly the most products with JᵀJ to spend on each distortion.
        method: "dense" builds the whole matrix JᵀJ, and "krylov" iterates without it. "auto" is dense for an image of
            up to 1,600 values.
        size: the number of pixels a side to take from the image's centre, or (rows, columns). By default, all are used.
        options: what to assume about an image file, such as its white or its transfer curve.
        seed: the seed for the start of the iteration.
        checkpoints: a folder in which to save the state of the search, so that an interrupted search can resume.
        on_step: a function that is called with the number of steps just done, to show progress. They
            come to `steps` for the most visible distortions, and as many for the least.

    Returns:
        The eigenvalues and the distortions, with the distorted images.

    Example:
        >>> import numpy as np
        >>> import neurospec
        >>> model = neurospec.loads('''
        ... inputs.luminance.shape = [2, 2]
        ... nodes.contrast.equations = "out = luminance - mean(luminance)"
        ... ''')
        >>> image = np.array([[0.2, 0.4], [0.3, 0.5]])
        >>> found = neurospec.synthesis.eigendistortions(model, "contrast", image)
        >>> found.values.round(6).tolist()
        [1.0, 0.0]
        >>> found.vectors[-1].round(6).tolist()  # the model cannot see a uniform change
        [[0.5, 0.5], [0.5, 0.5]]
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
