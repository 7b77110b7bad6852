"""Coordinate descent on a convex quadratic cost with friction: the lasso. It is compiled, and loaded only if used.

A move costs one row of the matrix and a unit at rest costs a comparison, so the sparser the code the faster it is.
Unsigned indices spare numba its test for negative ones, which would keep these loops from being vectorised.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

MAX_SWEEPS = 100_000
SWEEPS_PER_LOOK = 2


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz", "nnan"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no writable cache folder
        return numba.njit(**options)(function)


@_compiled
def sweep(
    matrix: np.ndarray, states: np.ndarray, forces: np.ndarray, frictions: np.ndarray, scales: np.ndarray,
    tolerance: float, dependence: float, residuals: np.ndarray, sweeps: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Balance each sample whose scale is positive, in place, and say which are done.

    `frictions` has one row, or one for each sample. With a `dependence` above 0, see `_is_unique`.
    """
    size, real, is_done = len(matrix), matrix.dtype.type, np.zeros(len(states), np.bool_)
    compliance = (1 / np.diag(matrix)).astype(real)
    state, force, friction, net = np.empty(size, real), np.empty(size, real), np.empty(size, real), np.empty(size, real)
    moving, factor = np.empty(size + 1, np.uint32), np.empty((size, size + 8), real)
    for sample in range(len(states)):
        if not scales[sample] > 0:
            continue
        for unit in range(size):
            state[unit], force[unit] = states[sample, unit], forces[sample, unit]
            friction[unit] = frictions[min(sample, len(frictions) - 1), unit]
        # Units that are pushed hardest go first, as most of the rest are then explained away.
        scale, done = scales[sample], 0
        bar, allowed = real(scale / 2), real(tolerance * scale)
        while done < MAX_SWEEPS:
            unbalanced = count = 0
            for unit in range(size):
                sliding = abs(force[unit] - np.copysign(friction[unit], state[unit]))
                net[unit] = sliding if state[unit] != 0 else abs(force[unit]) - friction[unit]
                unbalanced += net[unit] > allowed
            if not unbalanced:
                is_done[sample] = not dependence or _is_unique(
                    matrix, force, friction, allowed, dependence, moving, factor
                )
                if is_done[sample] or allowed < 3 * dependence * scale:
                    break
                allowed = real(allowed / 10)  # a loose answer may hold units that the exact one lacks
            for unit in range(size):
                moving[np.uintp(count)] = unit
                count += (state[unit] != 0) | (net[unit] > bar)
            boldness = real(1 + 0.85 * done / (done + 14) * (bar == 0))  # over-relaxation, for those that are slow
            for _ in range(1 if bar > 0 else SWEEPS_PER_LOOK):
                # Four units move in turn, and then the forces are updated once. The last unit may repeat.
                for first in range(0, count, 4):
                    a, b = moving[np.uintp(first)], moving[np.uintp(min(first + 1, count - 1))]
                    c, d = moving[np.uintp(min(first + 2, count - 1))], moving[np.uintp(min(first + 3, count - 1))]
                    da, state[a] = _move(state[a], force[a], friction[a], boldness * compliance[a])
                    left = force[b] - da * matrix[a, b]
                    db, state[b] = _move(state[b], left, friction[b], boldness * compliance[b])
                    left = force[c] - da * matrix[a, c] - db * matrix[b, c]
                    dc, state[c] = _move(state[c], left, friction[c], boldness * compliance[c])
                    left = force[d] - da * matrix[a, d] - db * matrix[b, d] - dc * matrix[c, d]
                    dd, state[d] = _move(state[d], left, friction[d], boldness * compliance[d])
                    for other in range(size):
                        left = force[other] - da * matrix[a, other] - db * matrix[b, other]
                        force[other] = left - dc * matrix[c, other] - dd * matrix[d, other]
                done += 1
            bar = real(0.3 * bar if bar > 0.05 * scale else 0)
        worst = real(0)
        for unit in range(size):
            states[sample, unit], worst = state[unit], max(worst, net[unit])
        residuals[sample], sweeps[sample] = worst / scale, done
    return is_done


@_compiled
def _move(state: float, force: float, friction: float, step: float) -> tuple[float, float]:
    """How far one unit moves, and where to."""
    free, limit = state + force * step, friction * step
    balanced = free - min(max(free, -limit), limit)
    return balanced - state, balanced


@_compiled
def _is_unique(
    matrix: np.ndarray, force: np.ndarray, friction: np.ndarray, slack: float, dependence: float, units: np.ndarray,
    factor: np.ndarray,
) -> bool:  # fmt: skip
    """The minimum is the only one if the units at the limit of their friction are linearly independent.

    Cholesky's factorisation tells: `dependence` is the squared sine within which a unit lies among the others.
    """
    count, at = 0, np.uintp
    for unit in range(len(force)):
        units[at(count)] = unit
        count += abs(force[unit]) >= friction[unit] - 2 * slack
    for row in range(count):
        first, last = row & ~7, (count + 7) & ~7  # whole vectors
        for column in range(first, last):
            factor[at(row), at(column)] = matrix[units[at(row)], units[at(column)]] if row <= column < count else 0
        for earlier in range(row):
            overlap = factor[at(earlier), at(row)]
            for column in range(first, last):
                factor[at(row), at(column)] -= overlap * factor[at(earlier), at(column)]
        if not factor[row, row] > dependence * matrix[units[row], units[row]]:
            return False
        length = np.sqrt(factor[row, row])
        for column in range(first, last):
            factor[at(row), at(column)] /= length
    return True
