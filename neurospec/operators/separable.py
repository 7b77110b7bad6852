"""Gaussian weights along one axis of an image, and matrices that act along one axis."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from neurospec.operators.algebra import Operator
from neurospec.operators.arrays import Array, Arrays, is_concrete, namespace
from neurospec.operators.large_pool import LargePool
from neurospec.operators.long_axis import NARROWEST
from neurospec.operators.spaces import Image, Level, Space
from neurospec.operators.stacked import StackedBlocks

LONG_AXIS = 128  # beyond this, skipping a matrix's zeros beats one dense product
BLOCK = 32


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
    """A matrix for either of an array's last two axes, held as blocks of rows, each over a window of columns."""

    def __init__(self, blocks: Sequence[tuple[int, Array]], columns: int, arrays: Arrays) -> None:
        """Each block comes with its first column."""
        self.arrays, self.shape = arrays, (sum(len(block) for _, block in blocks), columns)
        self.windows = [slice(first, first + block.shape[1]) for first, block in blocks]
        self.rows = [slice(*ends) for ends in pairwise([0, *accumulate(len(block) for _, block in blocks)])]
        self.blocks = [arrays.constant(block) for _, block in blocks]
        self.transposes = [arrays.constant(block.T) for _, block in blocks]

    @classmethod
    def banded(cls, matrix: Array, arrays: Arrays) -> "AxisMap":
        if not is_concrete(matrix):
            return cls([(0, matrix)], matrix.shape[1], arrays)
        step, blocks = BLOCK if max(matrix.shape) > LONG_AXIS else len(matrix), []
        for rows in np.split(matrix, range(step, len(matrix), step)):
            significant = np.abs(rows) > 0.01 * arrays.truncation * np.abs(rows).max()  # tiny products are slow too
            used = np.flatnonzero(significant.any(axis=0))
            first, last = used[[0, -1]] if len(used) and step < len(matrix) else (0, matrix.shape[1] - 1)
            blocks.append((first, (rows * significant)[:, first : last + 1]))
        return cls(blocks, matrix.shape[1], arrays)

    @classmethod
    def block_diagonal(cls, blocks: Sequence[np.ndarray], arrays: Arrays) -> "AxisMap":
        *firsts, columns = [0, *accumulate(block.shape[1] for block in blocks)]
        return cls(list(zip(firsts, blocks, strict=True)), columns, arrays)

    @cached_property
    def T(self) -> "AxisMap":
        if [*(window.start for window in self.windows), self.shape[1]] == [
            0,
            *(window.stop for window in self.windows),
        ]:
            return AxisMap(
                [(r.start, t) for r, t in zip(self.rows, self.transposes, strict=True)], self.shape[0], self.arrays
            )
        matrix = np.zeros(self.shape)
        for rows, window, block in zip(self.rows, self.windows, self.blocks, strict=True):
            matrix[rows, window] = block
        return AxisMap.banded(matrix.T, self.arrays)

    def diagonal(self) -> Array:
        pieces = []
        for rows, window, block in zip(self.rows, self.windows, self.blocks, strict=True):
            is_own = np.arange(rows.start, rows.stop)[:, None] == np.arange(window.start, window.stop)
            pieces.append((block * is_own).sum(axis=1))
        return namespace(*pieces).concatenate(pieces)

    def along_rows(self, values: Array) -> Array:
        if len(self.blocks) == 1:
            return self.blocks[0] @ values
        if self.arrays.stacks_blocks:
            return self._stacked.along(-2, values)
        factors = [(block, values[..., window, :]) for block, window in zip(self.blocks, self.windows, strict=True)]
        return self._side_by_side(factors, values, -2)

    def along_columns(self, values: Array) -> Array:
        if len(self.blocks) == 1:
            return values @ self.transposes[0]
        if self.arrays.stacks_blocks:
            return self._stacked.along(-1, values)
        factors = [(values[..., window], block) for block, window in zip(self.transposes, self.windows, strict=True)]
        return self._side_by_side(factors, values, -1)

    @cached_property
    def _stacked(self) -> StackedBlocks:
        return StackedBlocks(self.blocks, self.windows, self.shape[1], self.arrays)

    def _side_by_side(self, factors: list[tuple[Array, Array]], values: Array, axis: int) -> Array:
        if self.arrays.xp is not np or not is_concrete(values):
            return self.arrays.xp.concatenate([left @ right for left, right in factors], axis)
        shape = list(values.shape)
        shape[axis] = self.shape[0]
        result = np.empty(shape, np.result_type(*factors[0]))  # written in place: these arrays are far beyond the cache
        for rows, (left, right) in zip(self.rows, factors, strict=True):
            np.matmul(left, right, out=result[..., rows, :] if axis == -2 else result[..., rows])
        return result


class GaussianPool(Operator):
    has_no_negative_weights = True

    def __init__(self, sigma_in_pixels: Array, source: Space, image: Image, arrays: Arrays) -> None:
        """There is one sigma, or one down the rows and one across the columns."""
        self.source = self.target = source
        self.image, self.large = image, None
        sigmas, pixels = sigma_in_pixels * np.ones(2), [np.arange(n) for n in image.shape]
        if arrays.is_for_pieces(image.size) and is_concrete(sigmas):
            level = Level(image, slice(0, 1), slice(0, image.size))
            self.large = LargePool([level], [[axis] for axis in pixels], sigmas, np.ones((1, 1)), arrays)
            return
        weights = [pooling_weights(axis, axis, sigmas[k]) for k, axis in enumerate(pixels)]
        self.rows, self.columns = (AxisMap.banded(matrix, arrays) for matrix in weights)
        self._diagonal = (weights[0].diagonal()[:, None] * weights[1].diagonal()).reshape(1, 1, -1)

    def apply(self, values: Array) -> Array:
        return self.large.apply(values) if self.large else self._pool(values, self.rows, self.columns)

    def adjoint(self, values: Array) -> Array:
        return self.large.adjoint(values) if self.large else self._pool(values, self.rows.T, self.columns.T)

    def diagonal(self) -> Array:
        return self.large.diagonal() if self.large else self._diagonal

    def _pool(self, values: Array, rows: AxisMap, columns: AxisMap) -> Array:
        across = columns.along_columns(values.reshape(-1, self.image.columns))
        return rows.along_rows(across.reshape(-1, self.image.rows, self.image.columns)).reshape(values.shape)
