"""Gaussian pools along a long axis, held stretch by stretch, so that no matrix of the axis's full size is made.

An axis has one grid for each level of a pyramid. A wide pool has low rank within a stretch, so the pool from level b
to level a is expand[a] · core[a][b] · reduce[b], where the outer factors act on each stretch by itself.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from neurospec.operators.arrays import Arrays
from neurospec.pieces import in_pieces, stretches

NARROWEST = 1e-9  # a width of 0 means the nearest neighbour alone
NEGLIGIBLE = 0.01  # of the error that is allowed: a weight this small is dropped
STRETCH = 64  # pixels
NARROW = 3  # pixels: a narrower pool wastes less in stretches half as long
WORTHWHILE = 0.8  # a reduction must shorten an axis to this share, to pay for itself
Basis = list[np.ndarray] | None  # orthonormal columns for each stretch, or None for the identity


class AxisPool:
    """A Gaussian from the positions `of` to the positions `to`, cut off at the edge, with each row summing to 1."""

    def __init__(self, to: np.ndarray, of: np.ndarray, sigma: float, truncation: float) -> None:
        self.shape, self.sigma, self.is_transposed = (len(to), len(of)), sigma, False
        variance = max(sigma, NARROWEST) ** 2
        beside = np.clip(np.searchsorted(of, to) - np.array([[1], [0]]), 0, len(of) - 1)
        nearest = ((to - of[beside]) ** 2).min(axis=0)
        reach = np.sqrt(nearest - 2 * variance * np.log(NEGLIGIBLE * truncation)) + 1e-6
        self.firsts, self.stops = np.searchsorted(of, to - reach), np.searchsorted(of, to + reach)
        # Each row of `band` starts at its own first source. Its last column is 0, and stands for all that is outside.
        self._places = np.arange((self.stops - self.firsts).max() + 1)
        # Measured from the nearest source, a narrow Gaussian cannot underflow to a row of zeros.
        squared = np.round((to[:, None] - self.along_band(of)) ** 2 - nearest[:, None], 9)
        self.band = np.where(self._places < (self.stops - self.firsts)[:, None], np.exp(-0.5 * squared / variance), 0)
        sums = self.band.sum(axis=1)
        self.band /= sums[:, None]
        self.totals = sums * np.exp(-0.5 * nearest / variance)  # of the plain Gaussian, about each of `to`

    @property
    def T(self) -> "AxisPool":
        transposed = copy(self)
        transposed.is_transposed, transposed.shape = not self.is_transposed, self.shape[::-1]
        return transposed

    def along_band(self, values: np.ndarray) -> np.ndarray:
        """The source's value for each entry of `band`."""
        return values.take(self.firsts[:, None] + self._places, mode="clip")

    def window(self, rows: slice) -> slice:
        """The columns in which these rows have weights."""
        if not self.is_transposed:
            return slice(int(self.firsts[rows].min()), int(self.stops[rows].max()))
        used = np.flatnonzero((self.firsts < rows.stop) & (self.stops > rows.start))
        return slice(int(used[0]), int(used[-1]) + 1) if len(used) else slice(0, 1)

    def block(self, rows: slice, columns: slice) -> np.ndarray:
        to, of = (columns, rows) if self.is_transposed else (rows, columns)
        places = np.clip(np.arange(of.start, of.stop) - self.firsts[to, None], -1, self.band.shape[1] - 1)
        block = self.band[np.arange(to.start, to.stop)[:, None], places]
        return block.T if self.is_transposed else block


class _Run(NamedTuple):
    """Neighbouring blocks of one shape whose windows are evenly spaced, so that one product applies them all."""

    row: int
    column: int
    step: int
    transposes: np.ndarray  # (block, window, row)


class BlockBanded:
    """A matrix held as blocks of rows, each over a window of columns."""

    def __init__(self, blocks: Sequence[tuple[int, np.ndarray]], arrays: Arrays) -> None:
        """Each block comes with its first column."""
        self.blocks = [arrays.constant(block) for _, block in blocks]
        self.windows = [slice(first, first + block.shape[1]) for first, block in blocks]
        self.rows = _end_to_end([len(block) for block in self.blocks])
        self.length = self.rows[-1].stop

    def along_rows(self, index: int, values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """One block's rows of the product with (..., row, column)."""
        return np.matmul(self.blocks[index], values[..., self.windows[index], :], out=out)

    def along_columns(self, values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The whole matrix on the last axis. Both arrays must be contiguous."""
        out = np.empty((*values.shape[:-1], self.length), values.dtype) if out is None else out
        for row, column, step, transposes in self._runs:
            count, width, height = transposes.shape
            given, made = _windows(values, column, step, count, width), _windows(out, row, height, count, height)
            np.matmul(given, transposes, out=made)
        return out

    @cached_property
    def _runs(self) -> list[_Run]:
        starts, groups = [window.start for window in self.windows], [[0]]
        for index in range(1, len(starts)):
            first, *others = groups[-1]
            is_even = not others or starts[index] - starts[index - 1] == starts[first + 1] - starts[first]
            if is_even and self.blocks[index].shape == self.blocks[first].shape:
                groups[-1].append(index)
            else:
                groups.append([index])
        return [
            _Run(
                self.rows[group[0]].start,
                starts[group[0]],
                starts[group[-1]] - starts[group[-2]] if len(group) > 1 else 0,
                np.array([self.blocks[index].T for index in group], order="C"),
            )
            for group in groups
        ]


def _windows(values: np.ndarray, first: int, step: int, count: int, width: int) -> np.ndarray:
    """A view (window, row, column) of an array's last axis. `as_strided` would take longer than the product."""
    item, length = values.itemsize, values.shape[-1]
    strides = step * item, length * item, item
    return np.ndarray((count, values.size // length, width), values.dtype, values, first * item, strides)


def _end_to_end(lengths: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *accumulate(lengths)])]


class LongAxis:
    """The factors of `pools[a][b]`. An outer factor is None where it would be the identity."""

    def __init__(
        self, pools: list[list[AxisPool]], cuts: list[list[slice]], bases: tuple[list[Basis], ...], arrays: Arrays
    ) -> None:
        """`cuts` are each level's stretches, and `bases` are each level's as a target and as a source."""
        self.pools, self.cuts, self.bases, self.arrays = pools, cuts, bases, arrays
        targets, sources = bases
        self.expand = [_block_diagonal(basis, arrays) if basis else None for basis in targets]
        self.reduce = [_block_diagonal([block.T for block in basis], arrays) if basis else None for basis in sources]
        self.core = [[self._core(a, b) for b in range(len(pools))] for a in range(len(pools))]

    @classmethod
    def of(cls, pools: list[list[AxisPool]], arrays: Arrays, reduces: bool) -> "LongAxis":
        """The first level is the finest. Unless it `reduces`, each weight keeps its own relative accuracy."""
        pixels = STRETCH if reduces and pools[0][0].sigma > NARROW else STRETCH // 2
        lengths = [row[0].shape[0] for row in pools]
        cuts = [stretches(length, max(4, round(pixels * length / lengths[0]))) for length in lengths]
        bases = tuple(
            [_basis(row, cut, arrays.truncation) if reduces else None for row, cut in zip(side, cuts, strict=True)]
            for side in (pools, _transposed(pools))
        )
        return cls(pools, cuts, bases, arrays)

    @property
    def T(self) -> "LongAxis":
        return LongAxis(_transposed(self.pools), self.cuts, self.bases[::-1], self.arrays)

    def _core(self, a: int, b: int) -> BlockBanded:
        pool, target, source, blocks = self.pools[a][b], self.bases[0][a], self.bases[1][b], []
        cuts, length = self.cuts[b], self.cuts[b][0].stop
        for index, rows in enumerate(self.cuts[a]):
            window = pool.window(rows)
            if source is None:
                first, block = window.start, pool.block(rows, window)
            else:
                met = range(window.start // length, (window.stop - 1) // length + 1)
                block = np.hstack([pool.block(rows, cuts[k]) @ source[k] for k in met])
                strengths = np.linalg.norm(block, axis=0)
                used = np.flatnonzero(strengths >= 0.2 * self.arrays.truncation * strengths.max())
                first, block = met.start * source[0].shape[1] + int(used[0]), block[:, used[0] : used[-1] + 1]
            blocks.append((first, block if target is None else target[index].T @ block))
        return BlockBanded(blocks, self.arrays)


def _transposed(pools: list[list[AxisPool]]) -> list[list[AxisPool]]:
    return [[pool.T for pool in column] for column in zip(*pools, strict=True)]


def _block_diagonal(blocks: Sequence[np.ndarray], arrays: Arrays) -> BlockBanded:
    columns = _end_to_end([block.shape[1] for block in blocks])
    return BlockBanded([(own.start, block) for own, block in zip(columns, blocks, strict=True)], arrays)


def _basis(pools: list[AxisPool], cuts: list[slice], truncation: float) -> Basis:
    """Columns that span the pools' on each stretch. All stretches get as many, so that their products run as one."""
    known: dict[bytes, tuple[np.ndarray, int]] = {}  # away from the edges, stretches are often alike

    def spanned(rows: slice) -> tuple[np.ndarray, int]:
        stretch = np.hstack([pool.block(rows, pool.window(rows)) for pool in pools])
        if (key := stretch.tobytes()) not in known:
            vectors, strengths, _ = np.linalg.svd(np.transpose(np.linalg.qr(stretch.T, mode="r")))
            known[key] = vectors, int((strengths > truncation * strengths[0]).sum())
        return known[key]

    found = in_pieces(spanned, cuts)
    rank = -(-max(rank for _, rank in found) // 4) * 4  # products are fastest in multiples of 4
    return [_localised(vectors[:, :rank]) for vectors, _ in found] if rank <= WORTHWHILE * cuts[0].stop else None


def _localised(basis: np.ndarray) -> np.ndarray:
    """The same span, in columns that each lie about one place, in order. Only the outer ones reach the next stretch."""
    return basis @ np.linalg.eigh(basis.T * np.arange(len(basis)) @ basis)[1]
