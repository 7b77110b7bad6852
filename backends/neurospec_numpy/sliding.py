"""Time steps for dynamics with dry friction, in which a unit stops exactly at its kink instead of chattering."""

import numpy as np

from neurospec.engine.backend import Settings
from neurospec.engine.dynamics import Dynamics, Fields, take
from neurospec_numpy.stepping import EULER, Stepper

ACCURACY = 1e-4  # of the first-order step; the second-order one that is taken is much closer


def shrunk(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Soft thresholding, with exact zeros."""
    return values - np.minimum(np.maximum(values, -by), by)


def net_force(offset: np.ndarray, force: np.ndarray, friction: np.ndarray) -> np.ndarray:
    """The drift at `offset` from the kink. At the kink, friction cancels as much of the force as it can."""
    return np.where(
        offset == 0, np.sign(force) * np.maximum(np.abs(force) - friction, 0), force - friction * np.sign(offset)
    )


def _slid(offset: np.ndarray, force: np.ndarray, friction: np.ndarray, duration: np.ndarray) -> np.ndarray:
    """The exact motion under a constant force: on to the kink, and beyond it only if the force outweighs friction."""
    speed = net_force(offset, force, friction)
    ahead = offset + duration * speed
    crosses = np.sign(ahead) * np.sign(offset) < 0
    return np.where(crosses, ahead / speed * net_force(np.zeros(1, offset.dtype), force, friction), ahead)


class Slider(Stepper):
    """Heun's method on the smooth force, with friction handled exactly."""

    force: np.ndarray
    friction: np.ndarray

    def __init__(self, dynamics: Dynamics, inputs: Fields, count: int, settings: Settings) -> None:
        super().__init__(dynamics, inputs, count, EULER, min(max(settings.tolerance or 1, 1e-7), ACCURACY))
        self.forces, self.is_adaptive = dynamics.forces, settings.step is None
        self.context = self.forces.smooth.start(inputs, count)[1]
        self.friction_context = self.forces.strength.start(inputs, count)[1]
        self._arrive(self.state)
        if settings.step is not None:
            self.step = np.full(count, settings.step)

    def keep(self, samples: np.ndarray) -> None:
        super().keep(samples)
        self.force, self.friction, *self.friction_context = take(
            [self.force, self.friction, *self.friction_context], samples
        )

    def advance(self, longest: np.ndarray | None = None, settling: bool = False) -> None:
        step = self.step if longest is None else np.minimum(self.step, longest)
        kink, duration, accepted = self.forces.kink, step.astype(self.dtype)[:, None], np.ones(len(step), bool)
        offset = self.state - kink
        self.trial = state = kink + _slid(offset, self.force, self.friction, duration)
        if self.is_adaptive:
            force, friction = self._forces_at(state, self.time + step)
            state = kink + _slid(offset, (self.force + force) / 2, (self.friction + friction) / 2, duration)
            excess = self._excess(state - self.trial, state - self.state, state, settling)
            accepted = excess <= 1
            growth = np.clip(np.nan_to_num(0.9 / np.sqrt(excess), nan=0.2), 0.2, 3)
            self.step = np.where(accepted & (step < self.step), self.step, step * growth)
        self.time, self.steps = self.time + step * accepted, self.steps + 1
        self._arrive(np.where(accepted[:, None], state, self.state))

    def _forces_at(self, state: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.forces.smooth(state, self.context, time), self.forces.strength(state, self.friction_context, time)

    def _arrive(self, state: np.ndarray) -> None:
        self.state, (self.force, self.friction) = state, self._forces_at(state, self.time)
        self.drift = net_force(state - self.forces.kink, self.force, self.friction)
