"""Explicit Runge-Kutta steps for a batch, in which each sample has its own time and step."""

from dataclasses import dataclass

import numpy as np

from neurospec.engine.dynamics import Dynamics, Fields, take


@dataclass(frozen=True)
class Tableau:
    """Each row of `stages` makes a trial point. The last is the new state, whose drift starts the next step."""

    stages: tuple[tuple[float, ...], ...]
    error: tuple[float, ...] = ()
    order: int = 1


EULER = Tableau(((1,),))
BOGACKI_SHAMPINE = Tableau(((1 / 2,), (0, 3 / 4), (2 / 9, 1 / 3, 4 / 9)), (5 / 72, -1 / 12, -1 / 9, 1 / 8), 3)
DORMAND_PRINCE = Tableau(
    (
        (1 / 5,),
        (3 / 40, 9 / 40),
        (44 / 45, -56 / 15, 32 / 9),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
        (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    ),
    (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40),
    5,
)


class Stepper:
    def __init__(self, dynamics: Dynamics, inputs: Fields, count: int, tableau: Tableau, accuracy: float) -> None:
        self.function, self.tableau, self.accuracy, self.dtype = (
            dynamics.drift,
            tableau,
            accuracy,
            dynamics.arrays.dtype,
        )
        self.is_driven = dynamics.scope.node.uses_time
        start, self.context = self.function.start(inputs, count)
        self.state, self.time = np.array(start, self.dtype), np.zeros(count)
        self.drift = np.array(self.function(self.state, self.context, self.time))
        self.trial = self.state  # the first point of the last step at which the drift was not finite, or its end
        self.peak, self.steps = np.abs(self.state), np.zeros(count, np.int32)
        size, speed = self.peak.max(axis=1), np.abs(self.drift).max(axis=1)
        self.step = np.where((size > 0) & (speed > 0), np.minimum(1e-2 * size / speed, 1e-2), 1e-4).astype(float)

    def keep(self, samples: np.ndarray) -> None:
        self.context = take(self.context, samples)
        for name in ("state", "time", "drift", "trial", "peak", "steps", "step"):
            setattr(self, name, getattr(self, name)[samples])

    def advance(self, longest: np.ndarray | None = None, settling: bool = False) -> None:
        """Try one step. `settling` holds the error below the motion, however small, so that the motion can die out."""
        step = self.step if longest is None else np.minimum(self.step, longest)
        length, shape = step.astype(self.dtype)[:, None], self.state.shape
        drifts = np.empty((len(self.tableau.stages) + 1, *shape), self.dtype)
        drifts[0], points = self.drift, []
        for stage, weights in enumerate(self.tableau.stages, start=1):
            move = _combined(weights, drifts, length)
            points.append(self.state + move)
            drifts[stage] = self.function(points[-1], self.context, self.time + sum(weights) * step)
        state, drift, accepted = points[-1], drifts[-1], np.ones(len(step), bool)
        self.trial = state
        if self.tableau.error:
            excess = self._excess(_combined(self.tableau.error, drifts, length), move, state, settling)
            if self.is_driven:  # no step is accurate across a jump in the input, but a short one errs little
                excess = np.where((step < 1e-10 * self.time) & np.isfinite(excess), np.minimum(excess, 0.5), excess)
            accepted = excess <= 1
            growth = np.clip(np.nan_to_num(0.9 * excess ** (-1 / self.tableau.order), nan=0.2), 0.2, 5)
            self.step = np.where(accepted & (step < self.step), self.step, step * growth)
            if not accepted.all():
                broken = np.isfinite(drifts[1:]).all(axis=2).argmin(axis=0)
                self.trial = (
                    np.array([points[stage][row] for row, stage in enumerate(broken)])
                    if np.isnan(excess).any()
                    else state
                )
                state[~accepted], drift[~accepted] = self.state[~accepted], self.drift[~accepted]
        self.state, self.drift = state, drift
        self.time, self.steps = self.time + step * accepted, self.steps + 1

    def _excess(self, error: np.ndarray, move: np.ndarray, state: np.ndarray, settling: bool) -> np.ndarray:
        """The error as a multiple of what is allowed."""
        scale = np.maximum(np.abs(state), np.abs(self.state))
        np.maximum(self.peak, np.abs(self.state), out=self.peak)
        scale += 1e-3 * self.peak
        scale += 1e-6 * scale.max(axis=1, keepdims=True) + np.finfo(self.dtype).tiny
        allowed = self.accuracy
        if settling:
            allowed = np.minimum(allowed, 0.05 * _root_mean_square(move / scale) + np.finfo(self.dtype).eps / 4)
        return _root_mean_square(error / scale) / allowed


def _combined(weights: tuple[float, ...], drifts: np.ndarray, length: np.ndarray) -> np.ndarray:
    total = (np.array(weights, drifts.dtype) @ drifts[: len(weights)].reshape(len(weights), -1)).reshape(
        drifts.shape[1:]
    )
    total *= length
    return total


def _root_mean_square(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(values, values) / values.shape[1]).astype(float)
