"""Coordinate descent on a convex quadratic cost with friction: the lasso. It is compiled, and loaded only if used.

A move costs one row of the matrix and a unit at rest costs a comparison, so the sparser the code the faster it is.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

MAX_SWEEPS = 200_000
DEPENDENT = 1e-5  # the squared sine of the angle within which a basis counts as lying among the others


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no writable cache folder
        return numba.njit(**options)(function)


@_compiled
def sweep(
    matrix: np.ndarray, states: np.ndarray, forces: np.ndarray, frictions: np.ndarray, tolerance: float,
    must_be_unique: bool, residuals: np.ndarray, sweeps: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Balance each sample in place, and say which are done. `frictions` has one row, or one for each sample."""
    size, is_done = len(matrix), np.zeros(len(states), np.bool_)
    compliance = (1 / np.diag(matrix)).astype(matrix.dtype)
    moving, factor = np.empty(size, np.uint32), np.empty((size, size))
    for sample in range(len(states)):
        state, force, friction = states[sample], forces[sample], frictions[min(sample, len(frictions) - 1)]
        scale = total = 0.0
        for unit in range(size):
            scale, total = max(scale, abs(force[unit])), total + force[unit]
        if not np.isfinite(total):
            continue
        # Units that are pushed hardest go first, as most of the rest are then explained away.
        bar = 0.5 * scale
        while sweeps[sample] < MAX_SWEEPS:
            count, worst = 0, 0.0
            for unit in range(size):
                excess = abs(force[unit]) - friction[unit]
                net = abs(force[unit] - np.copysign(friction[unit], state[unit])) if state[unit] != 0 else excess
                worst = max(worst, net)
                moving[count] = unit
                count += (state[unit] != 0) | (excess > bar)
            residuals[sample] = worst / scale if worst > 0 else 0.0
            if residuals[sample] <= tolerance:
                is_done[sample] = not must_be_unique or _is_unique(
                    matrix, force, friction, 10 * tolerance * scale, moving, factor
                )
                break
            repeats = 1 if bar > 0 else 3
            for _ in range(repeats):
                for index in range(count):
                    unit = moving[index]
                    free, limit = state[unit] + force[unit] * compliance[unit], friction[unit] * compliance[unit]
                    balanced = free - min(max(free, -limit), limit)
                    move = balanced - state[unit]
                    if move != 0:
                        state[unit] = balanced
                        row = matrix[unit]
                        for other in range(size):
                            force[other] -= move * row[other]
            sweeps[sample] += repeats
            bar = bar / 3 if bar > 0.05 * scale else 0.0
    return is_done


@_compiled
def _is_unique(
    matrix: np.ndarray, force: np.ndarray, friction: np.ndarray, slack: float, units: np.ndarray, factor: np.ndarray
) -> bool:
    """The minimum is the only one if the units at the limit of their friction are linearly independent."""
    count = 0
    for unit in range(len(force)):
        units[count] = unit
        count += abs(force[unit]) >= friction[unit] - slack
    for row in range(count):  # Cholesky's factorisation, with the reciprocals of the diagonal
        for column in range(row + 1):
            left = float(matrix[units[row], units[column]])
            for k in range(column):
                left -= factor[row, k] * factor[column, k]
            if column < row:
                factor[row, column] = left * factor[column, column]
            elif left > DEPENDENT * matrix[units[row], units[row]]:
                factor[row, row] = 1 / np.sqrt(left)
            else:
                return False
    return True
