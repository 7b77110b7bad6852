"""A Gaussian pool over a large image or pyramid, worked through in strips of rows that stay in cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurospec.operators.arrays import Arrays
from neurospec.operators.long_axis import AxisPool, LongAxis
from neurospec.operators.spaces import Level
from neurospec.pieces import in_pieces, recycled


class LargePool:
    """A Gaussian between the grids of some levels, with `weights` between their bands. An image is one band."""

    def __init__(
        self, levels: Sequence[Level], positions: Sequence[Sequence[np.ndarray]], sigmas: Sequence[float],
        weights: np.ndarray, arrays: Arrays,
    ) -> None:  # fmt: skip
        """`positions` has each level's, and like `sigmas` is given down the rows and then across the columns."""
        self.levels, self.positions, self.sigmas, self.weights, self.arrays = levels, positions, sigmas, weights, arrays

    @property
    def band_starts(self) -> list[int]:
        return [start for level in self.levels for start in range(level.units.start, level.units.stop, level.grid.size)]

    @cached_property
    def axis_pools(self) -> list[list[list[AxisPool]]]:
        """For each axis, to each level, from each level."""
        return [
            [[AxisPool(to, of, sigma, self.arrays.truncation) for of in grids] for to in grids]
            for grids, sigma in zip(self.positions, self.sigmas, strict=True)
        ]

    @cached_property
    def apply(self) -> "Strips":
        rows, columns = (LongAxis.of(pools, self.arrays, reduces=len(self.weights) > 1) for pools in self.axis_pools)
        return Strips(self.levels, rows, columns, self.arrays.constant(self.weights))

    @cached_property
    def adjoint(self) -> "Strips":
        return Strips(self.levels, self.apply.rows.T, self.apply.columns.T, self.apply.weights.T)

    def diagonal(self) -> np.ndarray:
        own = []
        for a, level in enumerate(self.levels):
            rows, columns = (1 / pools[a][a].totals for pools in self.axis_pools)
            own.append(np.outer(self.weights.diagonal()[level.bands], np.outer(rows, columns)).ravel())
        return np.concatenate(own)[None, None]


@dataclass(frozen=True, eq=False)
class Strips:
    """One direction of a pool. First each strip is reduced, and then each is gathered from the reduced levels."""

    levels: Sequence[Level]
    rows: LongAxis
    columns: LongAxis
    weights: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        flat = np.ascontiguousarray(values, np.result_type(values, self.weights)).reshape(-1, values.shape[-1])
        result = recycled(flat.shape, flat.dtype)
        strips = [(a, index) for a, cuts in enumerate(self.rows.cuts) for index in range(len(cuts))]
        for given, made in zip(flat, result, strict=True):
            self._pool(self._by_level(given), self._by_level(made), strips)
        return result.reshape(values.shape)

    def _by_level(self, field: np.ndarray) -> list[np.ndarray]:
        return [field[level.units].reshape(level.count, *level.grid.shape) for level in self.levels]

    def _pool(self, given: list[np.ndarray], made: list[np.ndarray], strips: list[tuple[int, int]]) -> None:
        reduced = [self._room(b, bands) for b, bands in enumerate(given)]
        to_reduce = [(b, index) for b, index in strips if reduced[b] is not given[b]]
        in_pieces(lambda strip: self._reduce(*strip, given[strip[0]], reduced[strip[0]]), to_reduce)
        in_pieces(lambda strip: self._gather(*strip, reduced, made[strip[0]]), strips)

    def _room(self, b: int, bands: np.ndarray) -> np.ndarray:
        """An array for a level's reduced form, or the level itself if it has none."""
        factors = self.rows.reduce[b], self.columns.reduce[b]
        lengths = (factor.length if factor else side for factor, side in zip(factors, bands.shape[1:], strict=True))
        return recycled((len(bands), *lengths), bands.dtype) if any(factors) else bands

    def _reduce(self, b: int, index: int, bands: np.ndarray, reduced: np.ndarray) -> None:
        down, across, rows = self.rows.reduce[b], self.columns.reduce[b], self.rows.cuts[b][index]
        strip = down.along_rows(index, bands) if down else np.ascontiguousarray(bands[:, rows])
        reduced[:, down.rows[index] if down else rows] = across.along_columns(strip) if across else strip

    def _gather(self, a: int, index: int, reduced: list[np.ndarray], made: np.ndarray) -> None:
        """Every band is pooled onto this strip of level a, and there the bands are mixed."""
        downs, acrosses, rows = self.rows.core[a], self.columns.core[a], self.rows.cuts[a][index]
        shape = len(downs[0].blocks[index]), acrosses[0].length
        pooled = np.empty((len(self.weights), *shape), made.dtype)
        for level, down, across, bands in zip(self.levels, downs, acrosses, reduced, strict=True):
            across.along_columns(down.along_rows(index, bands), pooled[level.bands])
        if len(pooled) > 1:
            pooled = (self.weights[self.levels[a].bands] @ pooled.reshape(len(pooled), -1)).reshape(-1, *shape)
        if wider := self.columns.expand[a]:
            pooled = wider.along_columns(pooled)
        if taller := self.rows.expand[a]:
            np.matmul(taller.blocks[index], pooled, out=made[:, rows])
        else:
            made[:, rows] = pooled
