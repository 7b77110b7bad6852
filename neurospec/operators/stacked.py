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

    def along_rows(self, values: Array) -> Array:
        return self._product("bij,...bjc->...bic", values, values.ndim - 2)

    def along_columns(self, values: Array) -> Array:
        return self._product("bij,...bj->...bi", values, values.ndim - 1)

    def _product(self, indices: str, values: Array, axis: int) -> Array:
        xp, before, after = self.xp, values.shape[:axis], values.shape[axis + 1 :]
        if self.is_tiled:
            windows = values.reshape(*before, *self.sources.shape, *after)
        else:
            windows = xp.take(values, self.sources, axis, mode="clip")
        result = xp.einsum(indices, self.weights, windows).reshape(*before, -1, *after)
        if self.rows[-1] == len(self.rows) - 1:  # only the last block was short
            return result[(slice(None),) * axis + (slice(len(self.rows)),)]
        return xp.take(result, self.rows, axis, mode="clip")
