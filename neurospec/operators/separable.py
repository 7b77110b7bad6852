"""Gaussian weights along one axis of an image, and matrices that act along one axis."""

from functools import cached_property

import numpy as np

from neurospec.operators.algebra import Operator
from neurospec.operators.arrays import Array, Arrays, is_concrete, namespace
from neurospec.operators.spaces import Image, Space

LONG_AXIS = 128  # beyond this, skipping a matrix's zeros beats one dense product
BLOCK = 32
NARROWEST = 1e-9  # a width of 0 means the nearest neighbour alone


def gaussian(distance: Array, sigma: Array) -> Array:
    xp = namespace(sigma)
    return xp.exp(-0.5 * (distance / xp.maximum(sigma, NARROWEST)) ** 2)


def pooling_weights(to: np.ndarray, of: np.ndarray, sigma: Array) -> Array:
    """A Gaussian over positions, cut off at the edge, with each row summing to 1."""
    squared = (to[:, None] - of) ** 2
    # Measured from the nearest source, a narrow Gaussian cannot underflow to a row of zeros.
    weights = gaussian(np.sqrt(np.round(squared - squared.min(axis=1, keepdims=True), 9)), sigma)
    return weights / weights.sum(axis=1, keepdims=True)


class AxisMap:
    """A matrix for either of an array's last two axes. A long one is applied in blocks round its band."""

    def __init__(self, matrix: Array, arrays: Arrays) -> None:
        self.arrays, self.shape = arrays, matrix.shape
        self.blocks: list[tuple[slice, Array, Array]] = []
        windows = [(slice(None), slice(None))]
        self._matrix = matrix
        if is_concrete(matrix):
            significant = np.abs(matrix) > 0.03 * arrays.truncation * np.abs(matrix).max(axis=1, keepdims=True)
            matrix = matrix * significant  # tiny products are subnormal, and slow
            if max(matrix.shape) > LONG_AXIS:
                used = ((r, np.flatnonzero(significant[r].any(axis=0))) for r in _chunks(len(matrix)))
                windows = [(r, slice(found[0], found[-1] + 1) if len(found) else slice(1)) for r, found in used]
            self._matrix = arrays.constant(matrix)
        for rows, window in windows:
            block = matrix[rows, window]
            self.blocks.append((window, arrays.constant(block), arrays.constant(block.T)))

    @cached_property
    def T(self) -> "AxisMap":
        return AxisMap(self._matrix.T, self.arrays)

    def along_rows(self, values: Array) -> Array:
        if len(self.blocks) == 1 and self.blocks[0][0] == slice(None):
            return self.blocks[0][1] @ values
        return self.arrays.xp.concatenate([block @ values[..., window, :] for window, block, _ in self.blocks], -2)

    def along_columns(self, values: Array) -> Array:
        if len(self.blocks) == 1 and self.blocks[0][0] == slice(None):
            return values @ self.blocks[0][2]
        return self.arrays.xp.concatenate([values[..., window] @ block for window, _, block in self.blocks], -1)


def _chunks(length: int) -> list[slice]:
    return [slice(start, start + BLOCK) for start in range(0, length, BLOCK)]


class GaussianPool(Operator):
    def __init__(self, sigma_in_pixels: Array, source: Space, image: Image, arrays: Arrays) -> None:
        self.source = self.target = source
        self.image = image
        weights = [pooling_weights(np.arange(n), np.arange(n), sigma_in_pixels) for n in (image.rows, image.columns)]
        self.rows, self.columns = (AxisMap(matrix, arrays) for matrix in weights)
        self._diagonal = (weights[0].diagonal()[:, None] * weights[1].diagonal()).reshape(1, 1, -1)

    def apply(self, values: Array) -> Array:
        return self._pool(values, self.rows, self.columns)

    def adjoint(self, values: Array) -> Array:
        return self._pool(values, self.rows.T, self.columns.T)

    def diagonal(self) -> Array:
        return self._diagonal

    def _pool(self, values: Array, rows: AxisMap, columns: AxisMap) -> Array:
        across = columns.along_columns(values.reshape(-1, self.image.columns))
        return rows.along_rows(across.reshape(-1, self.image.rows, self.image.columns)).reshape(values.shape)
