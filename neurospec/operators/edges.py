"""What a filter sees beyond the edge of an image."""

from typing import Literal

import numpy as np

from neurospec.operators.algebra import Operator
from neurospec.operators.arrays import Array, Arrays, is_concrete, namespace
from neurospec.operators.separable import AxisMap
from neurospec.operators.spaces import Image, Space

Edges = Literal["mirror", "reflect", "periodic", "zero"]
Margin = tuple[int, int]  # pixels before and after
_PAD_MODES = {"mirror": "symmetric", "reflect": "reflect", "periodic": "wrap", "zero": "constant"}


def period(length: int, edges: Edges) -> int | None:
    """After how many pixels the extended axis repeats."""
    return {"mirror": 2 * length, "reflect": max(2 * length - 2, 1), "periodic": length, "zero": None}[edges]


def pixel_at(places: np.ndarray, length: int, edges: Edges) -> np.ndarray:
    """The pixel that is seen at each place along an extended axis. `length` stands for none."""
    repeat = period(length, edges)
    if repeat is None:
        return np.where((places >= 0) & (places < length), places, length)
    places = places % repeat
    return np.where(places < length, places, repeat - places - (edges == "mirror"))


def wrapped(taps: Array, length: int) -> Array:
    """Centred taps along the last axis, summed round a circle of `length` places that starts at their centre."""
    before = -(taps.shape[-1] // 2) % length
    after = -(before + taps.shape[-1]) % length
    padded = namespace(taps).pad(taps, [(0, 0)] * (taps.ndim - 1) + [(before, after)])
    return padded.reshape(*taps.shape[:-1], -1, length).sum(axis=-2)


def axis_matrix(taps: Array, length: int, edges: Edges) -> Array:
    """The matrix that weighs each pixel's neighbours along an axis by centred taps."""
    reach, repeat = len(taps) // 2, period(length, edges)
    if repeat is None:
        spare = max(reach - length, 0)
        taps, first = taps[spare : len(taps) - spare], spare - reach
    else:
        taps, first = (wrapped(taps, repeat), 0) if len(taps) > repeat else (taps, -reach)
    pixels = pixel_at(first + np.arange(length + len(taps) - 1), length, edges)
    rows = np.arange(length)[:, None]
    if is_concrete(taps):
        entries = rows * (length + 1) + pixels[rows + np.arange(len(taps))]
        weights = np.broadcast_to(taps, entries.shape)
        return np.bincount(entries.ravel(), weights.ravel(), length * (length + 1)).reshape(length, -1)[:, :length]
    tap = np.arange(len(pixels)) - rows
    extended = taps[np.clip(tap, 0, len(taps) - 1)] * ((tap >= 0) & (tap < len(taps)))
    return extended @ (pixels[:, None] == np.arange(length)).astype(float)


class Extension(Operator):
    """An image with margins. The adjoint adds each margin back onto the pixels that it copied."""

    def __init__(self, source: Space, image: Image, margins: list[Margin], edges: Edges, arrays: Arrays) -> None:
        self.image, self.margins, self.edges, self.arrays = image, margins, edges, arrays
        self.extended = image.resized(image.rows + sum(margins[0]), image.columns + sum(margins[1]))
        self.source, self.target = source, Space(self.extended, source.channels)
        self._folds: list[AxisMap] = []

    def apply(self, values: Array) -> Array:
        if self.extended == self.image:
            return values
        images = values.reshape(-1, self.image.rows, self.image.columns)
        padded = self.arrays.xp.pad(images, [(0, 0), *self.margins], _PAD_MODES[self.edges])
        return padded.reshape(*values.shape[:-1], -1)

    def adjoint(self, values: Array) -> Array:
        if self.extended == self.image:
            return values
        self._folds = self._folds or list(map(self._fold, self.image.shape, self.margins))
        images = values.reshape(-1, *self.extended.shape)
        shorter = self._folds[0].along_rows(images).reshape(-1, self.extended.columns)
        return self._folds[1].along_columns(shorter).reshape(*values.shape[:-1], -1)

    def _fold(self, length: int, margin: Margin) -> AxisMap:
        pixels = pixel_at(np.arange(-margin[0], length + margin[1]), length, self.edges)
        return AxisMap.banded((np.arange(length)[:, None] == pixels).astype(float), self.arrays)
