"""The shortcut to a steady state that is known to be the only one."""

import numpy as np

from neurospec.engine.dynamics import Dynamics, Fields, Route, Solution, take
from neurospec.engine.tolerances import MAX_RELAXATION_STEPS, RELAXATION_RESIDUAL, UNIT_TOLERANCES

FAINT = 1e-24


def relax(dynamics: Dynamics, inputs: Fields, count: int, tolerance: float | None) -> Solution:
    """Move each unit towards its own balance, by a share that each sample adapts (Barzilai & Borwein).

    The residual is the length of that move relative to the state's, measured before the last move.
    """
    assert dynamics.proof is not None
    dtype, correction = dynamics.arrays.dtype, dynamics.correction
    tolerance, safe_share = tolerance or RELAXATION_RESIDUAL[dtype], 1 / (1 + dynamics.proof.inhibition)
    start, context = correction.start(inputs, count)
    state, move = np.array(start, dtype), np.empty((count, dynamics.size), dtype)
    solution = Solution.pending(np.empty_like(state), Route.RELAXATION)
    running, share, earlier, first = np.arange(count), np.ones(count), np.empty(0), np.empty(0)
    for iteration in range(1, MAX_RELAXATION_STEPS + 1):
        wanted = correction(state, context)
        squared = np.vecdot(wanted, wanted).astype(float)
        if iteration == 1:
            first = squared
            if dtype is np.float32 and (faint := first < FAINT).any():  # their squares underflow: leave them to double
                first = np.where(faint & wanted.any(axis=1), np.nan, first)
        else:
            overlap = np.vecdot(wanted, move) / share
            adapted = share * (earlier - overlap) / (earlier - 2 * overlap + squared)
            share = np.where(adapted > safe_share, np.minimum(adapted, 20), safe_share)
        earlier = squared
        np.multiply(wanted, share.astype(dtype)[:, None], out=move)
        state += move
        # The floor lets a state that goes to 0 finish.
        residual = np.sqrt(squared / (np.vecdot(state, state) + 1e-12 * first + np.finfo(dtype).tiny))
        leaving = ~(residual > tolerance)
        if leaving.any():
            leaving &= ~(_worst_unit(wanted, state, first) > UNIT_TOLERANCES * tolerance)
        if leaving.any():
            solution.finish(running[leaving], state[leaving], residual[leaving], iteration)
            if leaving.all():
                break
            state, move, running, share, earlier, first = take([state, move, running, share, earlier, first], ~leaving)
            context = take(context, ~leaving)
    return solution


def _worst_unit(wanted: np.ndarray, state: np.ndarray, first: np.ndarray) -> np.ndarray:
    """A few huge responses must not hide unsolved weak ones. A unit near 0 is judged against a typical one."""
    scale = np.abs(state)
    some = np.sort(scale[:, :: 1 + state.shape[1] // 256], axis=1)
    scale += (some[:, some.shape[1] // 2] + 1e-9 * np.sqrt(first) + 1e-30).astype(state.dtype)[:, None]
    np.divide(wanted, scale, out=scale)
    return np.maximum(scale.max(axis=1), -scale.min(axis=1))
