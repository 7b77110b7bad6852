"""Judges a trajectory as it is integrated: has it settled, diverged, or fallen into an oscillation?"""

import numpy as np

from neurospec.engine.dynamics import Dynamics, Fields, Status, take

DIVERGED = 1e30
MAX_STEPS = 50_000
FIRST_WINDOW = 32  # looks; each window is as long as all before it, so some window outlasts any period


def why_stalled(size: np.ndarray) -> np.ndarray:
    """Why a step shrank to nothing: a blow-up in finite time, or an equation that has no value ahead."""
    return np.where(size > 1e5, Status.DIVERGED, Status.NOT_FINITE)


class Watch:
    """The residual is the largest share by which any unit's terms fail to cancel.

    It does not change if a unit's time constant does, so a slow unit cannot pass for a settled one.
    """

    def __init__(
        self, dynamics: Dynamics, inputs: Fields, state: np.ndarray, drift: np.ndarray, tolerance: float
    ) -> None:
        self.magnitude, self.tolerance, self.looks = dynamics.magnitude, tolerance, 0
        self.context = self.magnitude.start(inputs, len(state))[1]
        count = len(state)
        self.peak_drift, self.peak_size = np.abs(drift), np.abs(state).max(axis=1)
        self.residual = np.full(count, np.inf)
        self.last, self.window_start = state.copy(), state.copy()
        self.path, self.swing, self.earlier_swing = np.zeros((3, count))
        self.steady_windows = np.zeros(count, int)

    def keep(self, samples: np.ndarray) -> None:
        self.context = take(self.context, samples)
        for name, values in list(vars(self).items()):
            if isinstance(values, np.ndarray):
                setattr(self, name, values[samples])

    def look(self, state: np.ndarray, drift: np.ndarray) -> np.ndarray:
        """Each sample's status."""
        speed, size = np.abs(drift), np.abs(state).max(axis=1)
        np.maximum(self.peak_drift, speed, out=self.peak_drift)
        np.maximum(self.peak_size, size, out=self.peak_size)
        # A unit that decays to 0 has nothing to cancel, so it is judged against the speed that it once had.
        shrunk = np.clip(size / np.maximum(self.peak_size, 1e-30), 1e-6, 1)
        scale = self.magnitude(state, self.context) + (1e-3 * shrunk)[:, None] * self.peak_drift
        before, self.residual = self.residual, (speed / np.maximum(scale, np.finfo(state.dtype).tiny)).max(axis=1)
        status = np.zeros(len(state), np.int8)
        status[self._oscillates(state, speed)] = Status.OSCILLATES
        # A small residual that is growing belongs to a path that is leaving an unstable point.
        status[(self.residual <= self.tolerance) & (self.residual <= before)] = Status.DONE
        status[~np.isfinite(self.residual)] = Status.NOT_FINITE
        status[size > DIVERGED] = Status.DIVERGED
        return status

    def _oscillates(self, state: np.ndarray, speed: np.ndarray) -> np.ndarray:
        self.looks += 1
        self.path += np.abs(state - self.last).sum(axis=1)
        self.swing = np.maximum(self.swing, speed.sum(axis=1))
        self.last = state.copy()
        if self.looks >= FIRST_WINDOW and self.looks.bit_count() == 1:
            goes_nowhere = self.path > 4 * np.abs(state - self.window_start).sum(axis=1)
            keeps_its_size = (self.swing > 0.97 * self.earlier_swing) & (self.swing < 2 * self.earlier_swing)
            self.steady_windows = np.where(goes_nowhere & keeps_its_size, self.steady_windows + 1, 0)
            self.window_start, self.earlier_swing = self.last, self.swing
            self.path, self.swing = np.zeros((2, len(state)))
        return self.steady_windows >= 2
