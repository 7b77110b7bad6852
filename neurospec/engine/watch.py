"""The judge of a path, for a backend that brings an integrator of its own."""

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.watch import MAX_STEPS, Monitor

__all__ = ["MAX_STEPS", "Watch"]


class Watch:
    """Tells whether each sample's path has settled, diverged or fallen into an oscillation.

    Args:
        state, drift: at the start, as (sample, size).
        tolerance: the residual at which a state is steady.
        accuracy: the integrator's relative error in a step, by which it may damp an oscillation.
    """

    def __init__(
        self, dynamics: Dynamics, inputs: Fields, state: np.ndarray, drift: np.ndarray, tolerance: float,
        accuracy: float = 1e-6,
    ) -> None:  # fmt: skip
        self.monitor, self.drift = dynamics.prepared(Monitor, tolerance, accuracy), dynamics.drift
        self.context = self.drift.start(inputs, len(state))[1]
        self.record = self.monitor.start(inputs, np.array(state), drift)
        self.steps = np.zeros(len(state), np.int32)

    @property
    def residual(self) -> np.ndarray:
        return self.record.residual

    def note(self, state: np.ndarray, time: np.ndarray) -> None:
        """Take in a step without judging it, which is quicker."""
        self.record, self.steps = self.monitor.note(self.record, np.array(state), np.array(time)), self.steps + 1

    def look(self, state: np.ndarray, drift: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Take in a step, and give each sample's status."""
        self.note(state, time)
        state, time = self.record.window.state, self.record.window.time
        self.record = self.monitor.look(self.record, state, drift, time, self.steps, self._drift_at)
        return self.record.status

    def _drift_at(self, state: np.ndarray) -> np.ndarray:
        return self.drift(state, self.context)
