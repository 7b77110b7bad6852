"""All the roots of many functions of one number, by a search that looks closer wherever one could hide."""

from collections.abc import Callable

import numpy as np

_SIZES = 1.013 * np.logspace(-20, 20, 201)  # off the round numbers, at which equations have their poles
GRID = np.r_[-_SIZES[::-1], _SIZES]
CUTS, ROUNDS, SEARCHING_ROUNDS = 16, 14, 7
MOST_CELLS = 64  # for each function


def all_roots(evaluate: Callable[[np.ndarray, np.ndarray], np.ndarray], count: int) -> list[np.ndarray] | None:
    """For each of `count` functions, the places where its sign changes. None if there are too many to follow.

    `evaluate(functions, places)` gives the values of those functions at those places, and NaN where there is none.
    """
    owners, grid = np.arange(count), np.tile(GRID, (count, 1))
    for turn in range(ROUNDS):
        values = evaluate(owners.repeat(grid.shape[1]), grid.ravel()).reshape(grid.shape)
        crosses = np.isfinite(values[:, 1:] - values[:, :-1]) & ((values[:, 1:] > 0) != (values[:, :-1] > 0))
        if turn < SEARCHING_ROUNDS:
            is_kept = crosses | _may_hide_roots(values)
        else:  # any further crossings in so narrow a cell are rounding
            is_kept = crosses & (crosses.cumsum(axis=1) == 1)
        rows, cells = np.nonzero(is_kept)
        owners, grid = owners[rows], np.linspace(grid[rows, cells], grid[rows, cells + 1], CUTS + 1, axis=1)
        if not len(owners):
            break
        if np.bincount(owners).max() > MOST_CELLS:
            return None
    return [grid[owners == owner, CUTS // 2] for owner in range(count)]


def _may_hide_roots(values: np.ndarray) -> np.ndarray:
    """The cells at the edge of a function's domain, and those beside a point where it dips towards 0."""
    sizes, is_defined = np.abs(values), np.isfinite(values)
    before, middle, after = sizes[:, :-2], sizes[:, 1:-1], sizes[:, 2:]
    dips = (middle <= np.minimum(before, after)) & (middle < 0.9 * np.maximum(before, after))
    beside_dips = np.pad(dips, ((0, 0), (1, 0))) | np.pad(dips, ((0, 0), (0, 1)))
    return beside_dips | (is_defined[:, 1:] != is_defined[:, :-1])
