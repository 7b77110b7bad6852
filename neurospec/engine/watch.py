"""Judges a trajectory as it is integrated: has it settled, diverged, or fallen into an oscillation?"""

import numpy as np

from neurospec.engine.dynamics import Dynamics, Fields, Status, take
from neurospec.operators.arrays import is_concrete, namespace

DIVERGED = 1e30
MAX_STEPS = 50_000
STEPS_PER_LOOK = 4
STILL = (
    20  # tolerances: an exponential approach takes about this many time constants, so its speed × time is this large
)
FIRST_WINDOW = 32  # looks; each window is as long as all before it, so some window outlasts any period


def why_stalled(size: np.ndarray, speed: np.ndarray | float = 0.0) -> np.ndarray:
    """Why a step shrank to nothing: a blow-up in finite time, or an equation that has no value ahead."""
    return namespace(size).where((size > 1e5) | ((speed > 1e9) & (speed < np.inf)), Status.DIVERGED, Status.NOT_FINITE)


def longest_step(dynamics: Dynamics, times: np.ndarray) -> float:
    """An input that is quiet for a while must not be stepped over. One that changes faster needs closer times."""
    return min(times[-1] / 500, np.diff(times, prepend=0).max()) if dynamics.scope.node.uses_time else np.inf


class Watch:
    """The residual is the largest share by which any unit's terms fail to cancel.

    It does not change if a unit's time constant does, so a slow unit cannot pass for a settled one.
    Nothing here changes an array in place, so that a backend can trace it.
    """

    def __init__(
        self, dynamics: Dynamics, inputs: Fields, state: np.ndarray, drift: np.ndarray, tolerance: float
    ) -> None:
        self.magnitude, self.tolerance, self.looks = dynamics.magnitude, tolerance, 0
        self.context = self.magnitude.start(inputs, len(state))[1]
        count = len(state)
        self.peak_drift, self.peak_size = abs(drift), abs(state).max(axis=1)
        self.residual, self.peak_residual, self.time = np.zeros((3, count), state.dtype)
        self.last, self.window_start = state.copy(), state.copy()
        self.path, self.swing, self.earlier_swing = np.zeros((3, count), state.dtype)
        self.steady_windows, self.circles = np.zeros(count, int), np.zeros(count, bool)

    def keep(self, samples: np.ndarray) -> None:
        self.context = take(self.context, samples)
        for name, values in list(vars(self).items()):
            if isinstance(values, np.ndarray):
                setattr(self, name, values[samples])

    def look(self, state: np.ndarray, drift: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Each sample's status."""
        xp, speed, size = namespace(state), abs(drift), abs(state).max(axis=1)
        self.peak_drift, self.peak_size = xp.maximum(self.peak_drift, speed), xp.maximum(self.peak_size, size)
        # A unit that decays to 0 has nothing to cancel, so it is judged against the speed that it once had.
        shrunk = xp.clip(size / xp.maximum(self.peak_size, 1e-30), 1e-6, 1)
        scale = self.magnitude(state, self.context) + (1e-3 * shrunk)[:, None] * self.peak_drift
        before, self.residual = self.residual, (speed / xp.maximum(scale, np.finfo(state.dtype).tiny)).max(axis=1)
        # Terms also cancel in a state that has grown huge, or crawls. So ask how far it would go in as long again.
        travelled = abs(state - self.last).max(axis=1) / xp.maximum(time - self.time, 1e-30)
        ahead = xp.minimum(speed.max(axis=1), travelled) * time / (size + 1e-6 * self.peak_size + 1e-30)
        self.time = time.astype(state.dtype)
        # Only once it has had time to move does a residual that is not growing rule out an unstable point.
        is_attracted = (self.residual <= before) & ((time * scale.max(axis=1) >= size) | (self.residual == 0))
        has_settled = (self.residual <= self.tolerance) & (ahead <= STILL * self.tolerance) & is_attracted
        self.peak_residual = xp.maximum(self.peak_residual, self.residual)
        has_cancelled = self.residual <= xp.minimum(np.finfo(state.dtype).eps ** 0.6, 2e-4 * self.peak_residual)
        runs_away = has_cancelled & (ahead > 0.01) & (size >= self.peak_size)
        status = xp.where(self._oscillates(state, speed), Status.OSCILLATES, Status.RUNNING)
        status = xp.where(has_settled, Status.DONE, xp.where(runs_away, Status.DIVERGED, status))
        status = xp.where(xp.isfinite(self.residual), status, Status.NOT_FINITE)
        return xp.where(size > DIVERGED, Status.DIVERGED, status).astype(np.int8)

    def _oscillates(self, state: np.ndarray, speed: np.ndarray) -> np.ndarray:
        xp, self.looks = namespace(state), self.looks + 1
        self.path = self.path + abs(state - self.last).sum(axis=1)
        self.swing = xp.maximum(self.swing, speed.sum(axis=1))
        self.last = state.copy()
        window_ends = (self.looks >= FIRST_WINDOW) & (self.looks & (self.looks - 1) == 0)
        if not is_concrete(window_ends) or window_ends:
            goes_nowhere = self.path > 4 * abs(state - self.window_start).sum(axis=1)
            # A swing that shrinks by less than this could not die out within the step limit.
            least = xp.exp(-4 * self.looks * STEPS_PER_LOOK / MAX_STEPS)
            keeps_its_size = (self.swing > least * self.earlier_swing) & (self.swing < 2 * self.earlier_swing)
            steady = xp.where(goes_nowhere & keeps_its_size, self.steady_windows + 1, 0)
            self.steady_windows = xp.where(window_ends, steady, self.steady_windows)
            self.circles = xp.where(window_ends, goes_nowhere, self.circles)
            self.window_start = xp.where(window_ends, self.last, self.window_start)
            self.earlier_swing = xp.where(window_ends, self.swing, self.earlier_swing)
            self.path, self.swing = xp.where(window_ends, 0, self.path), xp.where(window_ends, 0, self.swing)
        return (self.steady_windows >= 2) | (self.circles & (self.looks * STEPS_PER_LOOK >= MAX_STEPS))
