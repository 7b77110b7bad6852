"""The judge of a path, for a backend that brings an integrator of its own."""

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.watch import MAX_STEPS, Monitor

__all__ = ["MAX_STEPS", "Watch"]


class Watch:
    """Tells whether each sample's trajectory has settled, diverged or begun to oscillate.

    A backend that has its own integrator makes one at the start of a solve. After each step it calls `look`, or the
    quicker `note` if it needs no answer yet. `MAX_STEPS` is the number of steps after which a sample is too slow.

    Args:
        dynamics: the node's differential equations.
        inputs: the node's inputs, each (sample, channel, unit).
        state: the initial state, as (sample, size).
        drift: the drift at that state.
        tolerance: the residual at which a state is steady.
        accuracy: the integrator's relative error in one step, by which it may itself damp an oscillation.

    Attributes:
        record: what has been seen so far. Where `record.skips` is true after `look`, a sample's oscillation is dying
            away, and the integrator may move its state straight to `record.window.centre`.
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
        """For each sample, the largest fraction by which any unit's terms failed to cancel at the last `look`."""
        return self.record.residual

    def note(self, state: np.ndarray, time: np.ndarray) -> None:
        """Record a step without judging it, which is quicker than `look`.

        Args:
            state: the state after the step, as (sample, size).
            time: the time of each sample.
        """
        self.record, self.steps = self.monitor.note(self.record, np.array(state), np.array(time)), self.steps + 1

    def look(self, state: np.ndarray, drift: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Record a step, and judge each sample.

        Args:
            state: the state after the step, as (sample, size).
            drift: the drift at that state.
            time: the time of each sample.

        Returns:
            The `Status` of each sample. It is `RUNNING` for a sample that needs more steps.
        """
        self.note(state, time)
        state, time = self.record.window.state, self.record.window.time
        self.record = self.monitor.look(self.record, state, drift, time, self.steps, self._drift_at)
        return self.record.status

    def _drift_at(self, state: np.ndarray) -> np.ndarray:
        return self.drift(state, self.context)
