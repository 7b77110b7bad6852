"""A unit-volume Gaussian over space, scale and orientation, between the coefficients of a pyramid.

Each pair of levels has its own spatial pool, since each is cut off at the edge and normalised on its own grids.
A wide pool has low rank. So each level is reduced once, the pairs meet in the reduced form, and each level is
expanded once.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurospec.operators.algebra import Operator
from neurospec.operators.arrays import Array, Arrays, is_concrete, namespace
from neurospec.operators.large_pool import LargePool
from neurospec.operators.separable import AxisMap, gaussian, pooling_weights
from neurospec.operators.spaces import Pyramid, Space

STRETCH = 64
WORTHWHILE = 0.7  # a reduction must shorten an axis to this share, to pay for itself


def band_weights(layout: Pyramid, scale_width: Array, orientation_width: Array) -> Array:
    """The weights between bands. A residual has no orientation, so it gets the mean weight of all orientations."""
    xp = namespace(scale_width, orientation_width)
    by_scale = gaussian(layout.band_scales[:, None] - layout.band_scales, scale_width)
    if not layout.orientations:
        return by_scale / by_scale.sum(axis=1, keepdims=True)
    difference = np.abs(layout.band_orientations[:, None] - layout.band_orientations)
    across = gaussian(np.nan_to_num(np.minimum(difference, 180 - difference)), orientation_width)
    across = xp.where(np.isnan(difference), across[1, 1 : layout.orientations + 1].mean(), across)
    weights = across * by_scale
    return weights / weights.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class AxisFactors:
    """Along one axis, the pool from level b to level a is expand[a] · core[a][b] · reduce[b]. None is the identity."""

    expand: list[AxisMap | None]
    core: list[list[AxisMap]]
    reduce: list[AxisMap | None]

    def summed(self, a: int, parts: list[Array]) -> Array:
        """Σ core[a][b] · parts[b]. Short axes take one product: between calls, threads wait for the interpreter."""
        if (joined := self._joined[a]) is not None:
            return joined @ self.core[a][0].arrays.xp.concatenate(parts, axis=-2)
        total = self.core[a][0].along_rows(parts[0])
        for core, part in zip(self.core[a][1:], parts[1:], strict=True):
            total += core.along_rows(part)
        return total

    @cached_property
    def _joined(self) -> list[Array]:
        rows = ([block for core in row for block in core.blocks] for row in self.core)
        return [namespace(*row).hstack(row) if len(row) == len(self.core) else None for row in rows]

    @property
    def T(self) -> "AxisFactors":
        return AxisFactors(
            [factor and factor.T for factor in self.reduce],
            [[factor.T for factor in column] for column in zip(*self.core, strict=True)],
            [factor and factor.T for factor in self.expand],
        )


def _factorise(positions: list[np.ndarray], sigma: Array, arrays: Arrays) -> AxisFactors:
    core = [[pooling_weights(to, of, sigma) for of in positions] for to in positions]
    expand: list[Array] = [None] * len(positions)
    reduce: list[Array] = [None] * len(positions)
    if is_concrete(sigma):
        expand = [_basis(row, arrays.truncation) for row in core]
        reduce = [_basis([pool.T for pool in column], arrays.truncation) for column in zip(*core, strict=True)]
        core = [[_projected(u, pool) for pool in row] for row, u in zip(core, expand, strict=True)]
        core = [[_projected(v, pool.T).T for pool, v in zip(row, reduce, strict=True)] for row in core]
    return AxisFactors(
        [basis and AxisMap.block_diagonal(basis, arrays) for basis in expand],
        [[AxisMap.banded(matrix, arrays) for matrix in row] for row in core],
        [basis and AxisMap.block_diagonal([block.T for block in basis], arrays) for basis in reduce],
    )


def _basis(matrices: list[np.ndarray], truncation: float) -> list[np.ndarray] | None:
    """Orthonormal columns that span the matrices', for each stretch of the axis, so that a long one stays banded."""
    length, blocks = len(matrices[0]), []
    for rows in np.array_split(np.arange(length), -(-length // STRETCH)):
        stretch = np.hstack([matrix[rows] for matrix in matrices])
        used = stretch[:, np.abs(stretch).max(axis=0) > 1e-3 * truncation * stretch.max()]
        vectors, strengths, _ = np.linalg.svd(used, full_matrices=False)
        blocks.append(vectors[:, strengths > truncation * strengths[0]])
    return blocks if sum(block.shape[1] for block in blocks) <= WORTHWHILE * length else None


def _projected(basis: list[np.ndarray] | None, matrix: np.ndarray) -> np.ndarray:
    if basis is None:
        return matrix
    stretches = np.split(matrix, np.cumsum([len(block) for block in basis])[:-1])
    return np.vstack([block.T @ stretch for block, stretch in zip(basis, stretches, strict=True)])


class BandInteraction(Operator):
    has_no_negative_weights = True

    def __init__(self, source: Space, layout: Pyramid, widths: tuple[Array, Array, Array], arrays: Arrays) -> None:
        """`widths` are in pixels, octaves and degrees."""
        self.source = self.target = source
        self.layout, self.arrays, self.sigma = layout, arrays, widths[0]
        self.weights = band_weights(layout, *widths[1:])
        image, firsts = layout.image, [level.bands.start for level in layout.levels]
        self.positions = [[layout.band_positions(band)[axis] for band in firsts] for axis in (0, 1)]
        self.large = None
        if arrays.is_for_pieces(layout.size) and all(map(is_concrete, widths)):
            self.large = LargePool(layout.levels, self.positions, [float(self.sigma)] * 2, self.weights, arrays)
            return
        rows = _factorise(self.positions[0], self.sigma, arrays)
        columns = rows if image.rows == image.columns else _factorise(self.positions[1], self.sigma, arrays)
        self._forward = rows, columns, self._mixers(self.weights)

    @cached_property
    def _backward(self) -> tuple[AxisFactors, AxisFactors, list[Array]]:
        return self._forward[0].T, self._forward[1].T, self._mixers(self.weights.T)

    def _mixers(self, weights: Array) -> list[Array]:
        """From each level's bands to all the bands."""
        return [self.arrays.constant(weights[:, level.bands]) for level in self.layout.levels]

    def apply(self, values: Array) -> Array:
        return self.large.apply(values) if self.large else self._interact(values, *self._forward)

    def adjoint(self, values: Array) -> Array:
        return self.large.adjoint(values) if self.large else self._interact(values, *self._backward)

    def diagonal(self) -> Array:
        if self.large:
            return self.large.diagonal()
        own = []
        for level, *axes in zip(self.layout.levels, *self.positions, strict=True):
            rows, columns = (pooling_weights(axis, axis, self.sigma).diagonal() for axis in axes)
            own.append(np.outer(self.weights.diagonal()[level.bands], np.outer(rows, columns)).ravel())
        return np.concatenate(own)[None, None]

    def _interact(self, values: Array, rows: AxisFactors, columns: AxisFactors, mixers: list[Array]) -> Array:
        flat = values.reshape(-1, self.layout.size)
        count, mixed, results = len(flat), [], []
        for level, mixer, by_row, by_column in zip(
            self.layout.levels, mixers, rows.reduce, columns.reduce, strict=True
        ):
            bands = flat[:, level.units].reshape(count, level.count, level.grid.rows, level.grid.columns)
            # As (band, row, sample, column), a product along any one axis is a few large ones.
            bands = _along_columns(by_column, (by_row.along_rows(bands) if by_row else bands).transpose(1, 2, 0, 3))
            layers = bands.reshape(level.count, -1)
            mixed.append((mixer * layers if level.count == 1 else mixer @ layers).reshape(-1, *bands.shape[1:]))
        for a, level in enumerate(self.layout.levels):
            across = [
                _along_columns(core, bands[level.bands]) for core, bands in zip(columns.core[a], mixed, strict=True)
            ]
            total = rows.summed(a, [bands.reshape(*bands.shape[:2], -1) for bands in across])
            bands = _along_columns(columns.expand[a], total.reshape(*total.shape[:2], count, -1)).transpose(2, 0, 1, 3)
            results.append((by_row.along_rows(bands) if (by_row := rows.expand[a]) else bands).reshape(count, -1))
        return self.arrays.xp.concatenate(results, axis=1).reshape(values.shape)


def _along_columns(factor: AxisMap | None, bands: Array) -> Array:
    flat = bands.reshape(-1, bands.shape[-1])
    return (factor.along_columns(flat) if factor else flat).reshape(*bands.shape[:-1], -1)
