"""A model in front of a display: from pixels to responses, and gradients back to pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neurospec.calculus.products import Fields, Products, Tangent
from neurospec.engine.plan import locate
from neurospec.errors import InputError
from neurospec.model import Model
from neurospec.stimuli import ReadOptions, synthetic
from neurospec.stimuli.colorimetry import XYZ_TO_CONES, rgb_to_xyz
from neurospec.stimuli.light import daylight_cones
from neurospec.stimuli.sets import Shape
from neurospec.synthesis.pictures import Picture, Source, open_picture

SMOOTHING = 1.3  # pixels


class Viewer:
    """Pixels are (sample, channel, row, column) of linear light: grey, or sRGB's primaries, with white at 1.

    Args:
        nodes: those whose responses count.
        shape: rows and columns.
        settings: the precision and the solvers' settings.
    """

    def __init__(self, model: Model, nodes: str | Sequence[str], shape: Sequence[int], **settings: Any) -> None:
        self.model, self.nodes = model, list(dict.fromkeys([nodes] if isinstance(nodes, str) else nodes))
        self.shape, self.settings = shape, settings
        if not self.nodes:
            raise InputError("Name at least one node.")
        document = model.spec.document
        owners = [locate(model.graph, node)[0] for node in self.nodes]
        inputs = [document.inputs[name] for name in model.graph.upstream(owners) if name in document.inputs]
        has_own_channels = len(inputs) == 1 and bool(inputs[0].channels) and inputs[0].scene == "luminance"
        if has_own_channels:
            grid = shape if len(inputs[0].shape) == 2 else inputs[0].shape
            example: Any = np.zeros((1, len(inputs[0].channels or ()), *grid))
        else:
            example = synthetic("white_noise", shape, 1)
        self.products = Products(model, self.nodes, example, **settings)
        self.dtype, self.spaces = self.products.dtype, self.products.run.feed.spaces
        self.takes = {
            name: "pixels" if has_own_channels else (document.inputs.get(name) or document.nodes[name]).scene
            for name in self.spaces
        }
        if len(set(self.takes.values())) < len(self.takes):
            raise InputError(
                f"{self.nodes[0]!r} needs several images ({', '.join(self.takes)}), and is shown only one."
            )
        if set(self.takes.values()) == {"white"}:
            raise InputError(f"{self.nodes[0]!r} does not depend on the image.")

    @cached_property
    def in_double(self) -> "Viewer":
        if self.dtype is np.float64:
            return self
        return Viewer(self.model, self.nodes, self.shape, **self.settings | {"precision": "double", "compile": "long"})

    @property
    def channels(self) -> int:
        """How many channels of a display the model can tell apart."""
        return max(self.spaces[name].shape[0] for name in self.products.sources)

    def respond(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """Each node's response, as (sample, channel, unit), with the other fields that its slopes need."""
        white = np.broadcast_to(daylight_cones()[:, None], (len(pixels), 3, 1))
        whites = {name: white for name, quantity in self.takes.items() if quantity == "white"}
        return self.products.respond(_mixed(self._mixing(pixels.shape[1]), pixels) | whites)

    def view(self, pixels: np.ndarray, is_exact: bool = True) -> "View":
        """The responses with their derivatives. `is_exact` is that of `Products.about`."""
        return self.view_of(self.respond(pixels), pixels.shape[1], is_exact)

    def view_of(self, fields: Fields, channels: int, is_exact: bool = True) -> "View":
        """The same, from what `respond` gave for images with that many channels."""
        return View(self.products.about(fields, is_exact), self._mixing(channels), (channels, *self.shape))

    def _mixing(self, channels: int) -> dict[str, np.ndarray]:
        """From the display's channels to those of each input."""
        own = self.channels if "pixels" in self.takes.values() else 3
        if channels not in (1, own):
            raise InputError(f"An image for {self.model.name} has 1 or {own} channels, not {channels}.")
        by_quantity = {"luminance": rgb_to_xyz()[1:2], "cones": XYZ_TO_CONES @ rgb_to_xyz(), "pixels": np.eye(own)}
        matrices = {name: by_quantity[str(quantity)] for name, quantity in self.takes.items() if quantity != "white"}
        if channels == 1:
            matrices = {name: matrix.sum(axis=1, keepdims=True).round(15) for name, matrix in matrices.items()}
        return {name: matrix.astype(self.dtype) for name, matrix in matrices.items()}


def show(
    model: Model,
    nodes: str | Sequence[str],
    image: Source,
    size: Shape | None,
    options: ReadOptions | None,
    **settings: Any,
) -> tuple[Viewer, Picture]:
    """A viewer for an image, and the image in as many channels as that can tell apart."""
    picture = open_picture(model, image, size, options)
    viewer = Viewer(model, nodes, picture.light.shape[1:], **settings)
    return viewer, picture.with_channels(viewer.channels)


@dataclass(frozen=True)
class View:
    """A model's first-order view of some images. Vectors may have further axes before the sample's."""

    tangent: Tangent
    mixing: Mapping[str, np.ndarray]
    shape: tuple[int, ...]  # of one image

    @property
    def responses(self) -> dict[str, np.ndarray]:
        return {node: self.tangent.responses[node] for node in self.tangent.targets}

    def forward(self, change: np.ndarray) -> dict[str, np.ndarray]:
        """From a change of the pixels to that of each response."""
        return self.tangent.forward(_mixed(self.mixing, change))

    def backward(self, weights: Fields) -> np.ndarray:
        """From a weight on each response to the gradient by the pixels."""
        terms = [self.mixing[name].T @ gradient for name, gradient in self.tangent.backward(weights).items()]
        return sum(terms[1:], terms[0]).reshape(*terms[0].shape[:-2], *self.shape)

    def random_gradients(
        self, count: int, rng: np.random.Generator, scales: Mapping[str, float] | None = None
    ) -> np.ndarray:
        """Of random weightings of one image's responses, each over its scale. Their covariance is JᵀJ."""

        def weights(node: str, response: np.ndarray) -> np.ndarray:
            return rng.standard_normal(response.shape, response.dtype) / (scales[node] if scales else 1)

        weightings = ({node: weights(node, r) for node, r in self.responses.items()} for _ in range(count))
        return np.concatenate(list(map(self.backward, weightings))).astype(float, copy=False)


def local_power(samples: np.ndarray) -> np.ndarray:
    """The mean square of (sample, channel, row, column), smoothed so that a few samples are enough."""
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(np.square(samples).mean(axis=0), SMOOTHING, axes=(1, 2))


def _mixed(mixing: Mapping[str, np.ndarray], pixels: np.ndarray) -> dict[str, np.ndarray]:
    flat = pixels.reshape(*pixels.shape[:-2], -1)
    return {name: matrix @ flat.astype(matrix.dtype, copy=False) for name, matrix in mixing.items()}
