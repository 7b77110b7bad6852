"""Time steps with error control, in which each sample has its own time and step."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.barriers import Barriers
from neurospec.solvers.discontinuity import drift_on_side, next_side
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.history import History
from neurospec.solvers.methods import Motion, Origin, Rosenbrock, RungeKutta, Trial
from neurospec.solvers.schedule import Schedule
from neurospec.solvers.solution import Status
from neurospec.solvers.solver import choose, first_status

DIVERGED = 1e30
STABILITY_LIMIT = 1.5  # a step this many times the fastest time constant is held back by stiffness, not by its error


class Path(NamedTuple):
    inputs: Fields
    context: Fields
    state: Array
    drift: Array
    time: Array
    step: Array  # the next to try
    steps: Array
    stiff_steps: Array
    peak: Array  # each unit's largest size so far
    noise: Array  # how much of each unit's drift may be rounding
    fault: Array  # the last point at which the drift was not finite
    fault_step: Array  # the count of steps then, or 0
    past: Any = None  # the `Past` of a node with delays
    control: Any = None  # the `ControlState` of a node with white noise


def blows_up(size: Array, speed: Array) -> Array:
    """Whether a step shrank to nothing because of a blow-up in finite time, and not for want of a value ahead."""
    return (size > 1e5) | ((speed > 1e9) & (speed < np.inf))


class Stepper:
    """Units that a kink can hold keep to one side of it within a step, so any method sees a smooth drift."""

    def __init__(
        self, dynamics: Dynamics, method: RungeKutta | Rosenbrock, accuracy: float, fixed_step: float | None,
        is_settling: bool, capacity: int = 0,
    ) -> None:  # fmt: skip
        self.dynamics, self.arrays, self.xp = dynamics, dynamics.arrays, dynamics.arrays.xp
        self.method, self.fixed_step, self.is_settling = method, fixed_step, is_settling
        self.accuracy: Array = accuracy
        self.capacity = capacity  # of the history, in steps
        self.multiplicative = dynamics.multiplicative
        can_stick = not dynamics.node.white_noises and dynamics.forces.can_stick  # noise moves a unit off its kink
        self.kink = dynamics.forces.kink if can_stick else None
        self.function = dynamics.forces.split if can_stick and not dynamics.node.delays else dynamics.driven_drift
        self.schedule, self.history = dynamics.prepared(Schedule), None
        self.barriers = None if dynamics.node.white_noises else dynamics.prepared(Barriers)
        if dynamics.node.delays:
            self.history = History(dynamics, capacity, 5 if getattr(method, "bulge", ()) else 2)

    def start(self, inputs: Fields, count: int) -> Path:
        xp, time, none = self.xp, np.zeros(count), np.zeros(count, np.int32)
        state, context = self.initial(inputs, count)
        past = self.history and self.history.start(state[:, : self.dynamics.size], time)
        path = Path(inputs, context, state, state, time, time, none, none, state, state, state, none, past)
        drift = self.drift(path, state, time)
        peak, speed = self.arrays.detached((abs(state), abs(drift).max(axis=1)))
        size = peak.max(axis=1)
        step = time + (self.fixed_step or xp.where((size > 0) & (speed > 0), xp.minimum(size / speed, 1) / 100, 1e-4))
        return path._replace(drift=drift, step=step, peak=peak, noise=0 * peak)

    def with_inputs(self, path: Path, inputs: Fields) -> Path:
        _, context = self.initial(inputs, len(path.state))
        path = path._replace(inputs=inputs, context=context)
        return path._replace(drift=self.drift(path, path.state, path.time))

    def initial(self, inputs: Fields, count: int) -> tuple[Array, Fields]:
        return self.function.start(inputs, count)

    def driving(self, path: Path, state: Array, time: Array) -> Fields:
        """What the drift takes beside the state and the time."""
        return () if self.history is None else self.history.delayed(path.past, state, time)

    def drift(self, path: Path, state: Array, time: Array, side: Array = None) -> Array:
        forces = self.function(state, path.context, time, self.driving(path, state, time))
        if self.kink is None:
            return forces
        side = next_side(self.xp, state - self.kink, *forces) if side is None else side
        return drift_on_side(self.xp, side, *forces)

    def motion(self, path: Path) -> tuple[Motion, Array]:
        """The drift for the next step, and the side of its kink that each unit keeps to."""
        side = None
        if self.kink is not None:
            side = next_side(self.xp, path.state - self.kink, *self.function(path.state, path.context, path.time))
        return partial(self.drift, path, side=side), side

    def clear_step(self, path: Path, longest: Array) -> tuple[Array, Array]:
        """The length of the next step, and whether it is the instant that crosses a switch in time."""
        step = self.xp.minimum(path.step, longest)
        if self.fixed_step:
            return step, np.False_
        step = step if self.history is None else self.xp.minimum(step, self.history.shortest)
        return self.schedule.clear_step(self.arrays.detached(path.inputs), path.time, step)

    def arrived(self, path: Path, state: Array, drift: Array, step: Array, curve: list[Array]) -> Path:
        time, polynomial = path.time + step, [path.state, state - path.state, *curve] if self.history else []
        past = self.history and self.history.extended(path.past, path.time, time, polynomial)
        return path._replace(state=state, drift=drift, time=time, past=past)

    def advance(self, path: Path, longest: Array = np.inf) -> Path:
        """Try one step. A sample whose error is too large stays where it is, and gets a shorter step."""
        xp, (step, is_crossing) = self.xp, self.clear_step(path, longest)
        motion, side = self.motion(path)
        trial = self.method.trial(self.dynamics, motion, Origin(path.inputs, path.state, path.drift, path.time), step)
        trial = trial if side is None else self._stopped_at_kinks(path, trial, side, step)
        curve = self.method.curve(trial, step) if self.history and isinstance(self.method, RungeKutta) else []
        arrived = self.arrived(path, trial.points[-1], trial.drifts[-1], step, curve)
        if self.fixed_step:
            return arrived._replace(steps=path.steps + 1, fault=arrived.state)

        before, tried = self.arrays.detached((path, trial))
        excess = self._excess(before, tried, step)
        if self.dynamics.node.uses_time:  # no step is accurate across a jump, but a short one errs little
            is_instant = (is_crossing | (step < 1e-10 * path.time)) & xp.isfinite(excess)
            excess = xp.where(is_instant, xp.minimum(excess, 0.5), excess)
        excess = xp.where(self.passes_barrier(before, tried.points[-1], step), xp.maximum(excess, 100), excess)
        is_accepted = excess <= 1
        growth = xp.fmin(xp.fmax(0.9 * excess ** (-1 / self.method.order), 0.2), 5)
        is_stiff = np.False_ if tried.stiffness is None else tried.stiffness > STABILITY_LIMIT
        return choose(is_accepted, arrived._replace(peak=xp.maximum(path.peak, abs(tried.points[-1]))), path)._replace(
            step=xp.where(is_accepted & (step < path.step), path.step, step * growth),
            steps=path.steps + 1,
            fault_step=xp.where(xp.isfinite(excess), path.fault_step, path.steps + 1),
            stiff_steps=path.stiff_steps + is_stiff,
            fault=self.arrays.when(~xp.isfinite(excess).all(), partial(self._fault, tried), before.fault),
        )

    def passes_barrier(self, path: Path, state: Array, step: Array) -> Array:
        assert self.barriers is not None
        return self.barriers.are_passed(path.inputs, path.state, state, path.time, step)

    def failure(self, path: Path) -> Array:
        """The status of each sample whose stepping has broken down, and RUNNING for the others."""
        size, speed = abs(path.state).max(axis=1), abs(path.drift).max(axis=1)
        is_stalled = ~(path.step > 1e-13 * path.time + 1e-35) | ~self.xp.isfinite(speed)
        diverges = (size > DIVERGED) | (is_stalled & blows_up(size, speed))
        has_fault = ~self.xp.isfinite(speed) | ((path.fault_step > 0) & (path.steps < path.fault_step + 20))
        return first_status(
            (diverges, Status.DIVERGED),
            (is_stalled & has_fault, Status.NOT_FINITE),
            (is_stalled, Status.TOO_SLOW),
            (np.False_ if self.history is None else self.history.is_full(path.past), Status.DECLINED),
        )

    def last_state(self, path: Path, status: Array) -> Array:
        """For a sample that failed because the drift has no value ahead, a point where it has none."""
        fails_ahead = (status == Status.NOT_FINITE) & self.xp.isfinite(path.drift).all(axis=1)
        return choose(~fails_ahead, path.state, path.fault)

    def _excess(self, path: Path, trial: Trial, step: Array) -> Array:
        """The error as a multiple of what is allowed."""
        xp, limits, state = self.xp, np.finfo(self.arrays.dtype), trial.points[-1]
        size = xp.maximum(abs(state), abs(path.state))
        scale = size + 1e-3 * path.peak
        # A unit that a threshold sets going from 0 is all error at first, but in an instant that is little.
        is_instant = (step < 1e-9 * path.time)[:, None]
        scale = scale + xp.where(is_instant, scale.max(axis=1, keepdims=True), self.floor(scale))
        scale = scale if self.multiplicative is None else xp.where(self.multiplicative, size, scale)
        scale = scale + self.arrays.tiny
        error, allowed = abs(trial.error), self.accuracy
        if self.is_settling:  # the error stays far below the motion, however small, so that the motion can die out
            error = xp.maximum(error - step[:, None] * path.noise, 0)
            motion = self._root_mean_square((state - path.state) / scale)
            allowed = xp.minimum(allowed, max(self.method.share_of_motion, allowed) * motion + limits.eps)[:, None]
        return self._root_mean_square(error / scale / allowed) + 0 * abs(trial.drifts[-1]).max(axis=1)

    def floor(self, scale: Array) -> Array:
        """A unit that starts from 0 has no size of its own, so it borrows a little of the largest one's."""
        return (1e-12 if self.is_settling else 1e-6) * scale.max(axis=1, keepdims=True)

    def _root_mean_square(self, values: Array) -> Array:
        return self.xp.sqrt(self.xp.vecdot(values, values) / values.shape[1])

    def _fault(self, trial: Trial) -> Array:
        fault = trial.points[-1]
        for point, drift in zip(trial.points[::-1], trial.drifts[::-1], strict=True):
            fault = choose(self.xp.isfinite(drift).all(axis=1), fault, point)
        return fault

    def _stopped_at_kinks(self, path: Path, trial: Trial, side: Array, step: Array) -> Trial:
        """A unit that passed its kink goes beyond it only as far as the force there would have taken it."""
        xp, time, state, drift = self.xp, path.time + step, trial.points[-1], trial.drifts[-1]
        _, above, below = self.function(path.state, path.context, path.time)
        has_passed = (above != below) & (side * (state - self.kink) < 0)
        stopped = xp.where(has_passed, self.kink, state)
        onward = self.drift(path, stopped, time) / drift
        beyond = xp.where(has_passed & (onward > 0), xp.minimum(onward, 10) * (state - self.kink), 0)
        arrived = self.drift(path, stopped + beyond, time)
        # The others felt the unit on its wrong course, and a unit that was held may have been due to leave.
        missed = xp.where(has_passed, 0.1 * beyond, step.astype(state.dtype)[:, None] * (arrived - drift) / 2)
        error = None if trial.error is None else abs(trial.error) + abs(missed)
        return Trial([*trial.points, stopped + beyond], [*trial.drifts, arrived], error, trial.stiffness)
