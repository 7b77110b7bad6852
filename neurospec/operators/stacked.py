"""A banded matrix's blocks as one batched product, for a compiler whose time grows with the number of products."""

from collections.abc import Sequence

import numpy as np

from neurospec.operators.arrays import Array, Arrays


class StackedBlocks:
    """Blocks of rows, each over a window of a matrix's `columns`, filled with zeros to one shape."""

    def __init__(self, blocks: Sequence[np.ndarray], windows: Sequence[slice], columns: int, arrays: Arrays) -> None:
        self.xp, (height, width) = arrays.xp, np.max([block.shape for block in blocks], axis=0)
        firsts = np.minimum([window.start for window in windows], columns - width)
        self.sources = (firsts[:, None] + np.arange(width)).astype(np.int32)
        self.weights = np.zeros((len(blocks), height, width), arrays.dtype)
        for weights, block, window, first in zip(self.weights, blocks, windows, firsts, strict=True):
            weights[: len(block), window.start - first : window.stop - first] = block
        heights = np.array([len(block) for block in blocks])
        self.rows = np.flatnonzero(np.arange(height) < heights[:, None]).astype(np.int32)
        self.is_tiled = np.array_equal(self.sources.ravel(), np.arange(columns))

    def along(self, axis: int, values: Array) -> Array:
        """The axis goes first, so that a window is whole rows, which are quick to gather."""
        xp, moved = self.xp, self.xp.moveaxis(values, axis, 0)
        flat = moved.reshape(len(moved), -1)
        windows = flat if self.is_tiled else xp.take(flat, self.sources, 0, mode="clip")
        result = xp.matmul(self.weights, windows.reshape(*self.sources.shape, -1)).reshape(-1, *moved.shape[1:])
        has_gaps = self.rows[-1] >= len(self.rows)
        result = xp.take(result, self.rows, 0, mode="clip") if has_gaps else result[: len(self.rows)]
        return xp.moveaxis(result, 0, axis)
