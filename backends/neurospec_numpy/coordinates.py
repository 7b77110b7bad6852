"""Coordinate descent on a convex quadratic cost with a kink: the lasso. It is compiled, and loaded only if used.

A move costs one row of the matrix and a unit at rest costs a comparison, so the sparser the code the faster it is.
Unsigned indices spare numba its test for negative ones, which would keep these loops from being vectorised.
"""

import numba
import numpy as np

MAX_SWEEPS = 100_000
SWEEPS_PER_LOOK = 2
FAST_MATH = {"contract", "nsz", "nnan"}

_compiled = numba.njit(nogil=True, error_model="numpy", fastmath=FAST_MATH)


def loop(
    matrix: np.ndarray, curvatures: np.ndarray, states: np.ndarray, forces: np.ndarray, aboves: np.ndarray,
    belows: np.ndarray, is_wanted: np.ndarray, tolerance: float, own_terms: float, dependence: float,
    residuals: np.ndarray, sweeps: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Balance each sample that is wanted, in place, and say which are done. The residual is that of `Descent`.

    `aboves` and `belows` have one row, or one for each sample. With a `dependence` above 0, see `_is_unique`.
    """
    size, real, is_done = len(matrix), matrix.dtype.type, np.zeros(len(states), np.bool_)
    compliance, zero = (1 / curvatures).astype(real), real(0)
    state, force, above, below = np.empty(size, real), np.empty(size, real), np.empty(size, real), np.empty(size, real)
    net, scale = np.empty(size, real), np.empty(size, real)
    moving, factor = np.empty(size + 1, np.uint32), np.empty((size, size + 8), real)
    for sample in range(len(states)):
        if not is_wanted[sample]:
            continue
        for unit in range(size):
            state[unit], force[unit] = states[sample, unit], forces[sample, unit]
            above[unit] = aboves[min(sample, len(aboves) - 1), unit]
            below[unit] = belows[min(sample, len(belows) - 1), unit]
            up, down = abs(above[unit]), abs(below[unit])
            scale[unit] = abs(force[unit]) + (up if state[unit] > 0 else down if state[unit] < 0 else min(up, down))
        largest, done = scale.max() + np.finfo(real).tiny, 0
        # Units that are pushed hardest go first, as most of the rest are then explained away.
        bar, allowed = real(largest / 2), real(tolerance)
        while done < MAX_SWEEPS:
            unbalanced = count = 0
            for unit in range(size):
                up, down = force[unit] + above[unit], force[unit] + below[unit]
                net[unit] = abs(up) if state[unit] > 0 else abs(down) if state[unit] < 0 else max(up, -down)
                scale[unit] = max(scale[unit], abs(force[unit]))
                unbalanced += net[unit] > allowed * min(real(own_terms) * scale[unit], largest)
            if not unbalanced:
                is_done[sample] = not dependence or _is_unique(
                    matrix, force, above, below, allowed * largest, dependence, moving, factor
                )
                if is_done[sample] or allowed < 3 * dependence:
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
                    da, state[a] = _move(state[a], force[a], above[a], below[a], boldness * compliance[a])
                    left = force[b] - da * matrix[a, b]
                    db, state[b] = _move(state[b], left, above[b], below[b], boldness * compliance[b])
                    left = force[c] - da * matrix[a, c] - db * matrix[b, c]
                    dc, state[c] = _move(state[c], left, above[c], below[c], boldness * compliance[c])
                    left = force[d] - da * matrix[a, d] - db * matrix[b, d] - dc * matrix[c, d]
                    dd, state[d] = _move(state[d], left, above[d], below[d], boldness * compliance[d])
                    for other in range(size):
                        left = force[other] - da * matrix[a, other] - db * matrix[b, other]
                        force[other] = left - dc * matrix[c, other] - dd * matrix[d, other]
                done += 1
            bar = real(0.3 * bar if bar > 0.05 * largest else 0)
        worst = zero
        for unit in range(size):
            states[sample, unit] = state[unit]
            if net[unit] > 0:
                worst = max(worst, net[unit] / min(real(own_terms) * scale[unit], largest))
        residuals[sample], sweeps[sample] = worst, done
    return is_done


@_compiled
def _move(state: float, force: float, above: float, below: float, step: float) -> tuple[float, float]:
    """How far one unit moves, and where to."""
    free = state + force * step
    balanced = free - min(max(free, -below * step), -above * step)
    return balanced - state, balanced


@_compiled
def _is_unique(
    matrix: np.ndarray, force: np.ndarray, above: np.ndarray, below: np.ndarray, slack: float, dependence: float,
    units: np.ndarray, factor: np.ndarray,
) -> bool:  # fmt: skip
    """The minimum is the only one if the units that the kink does not hold firmly are linearly independent.

    Cholesky's factorisation tells: `dependence` is the squared sine within which a unit lies among the others.
    """
    count, at = 0, np.uintp
    for unit in range(len(force)):
        units[at(count)] = unit
        count += max(force[unit] + above[unit], -force[unit] - below[unit]) >= -2 * slack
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
