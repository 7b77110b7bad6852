"""A time course: stepping from each time that is kept to the next."""

from typing import NamedTuple

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.methods import Rosenbrock, RungeKutta
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.solver import Solver, choose, first_status, map_arrays
from neurospec.solvers.stepping import Path, Stepper
from neurospec.solvers.stochastic import NoisyStepper

MAX_STEPS = 200_000  # from one kept time to the next
STIFF_STEPS = 2000  # a system that has this many ahead of it, held back by stiffness, is left to an implicit method
STEPS_PER_CHECK, HOPELESS = 4096, 10**7  # a pace that would take this many steps to the end is given up, as in chatter
LOOKS = 500  # a system that is driven in time takes at least this many steps
NOISY_LOOKS = 50  # and one that noise drives, which may carry it from a flat region into a steep one


class Leg(NamedTuple):
    path: Path
    status: Array  # DONE once the sample has reached `goal`
    goal: Array
    end: Array  # of the whole course, or of a movie's frame
    earlier: Array  # the state before the last step
    step_limit: Array
    checked: Array  # the time at the last check of the pace


class Course(Solver[Leg]):
    """For each kept time, a backend calls `aim`, steps until no sample is running, and calls `terminate`.

    Where a frame of a movie begins, it stops likewise and calls `show`.
    """

    def __init__(
        self, dynamics: Dynamics, method: RungeKutta | Rosenbrock, accuracy: float, fixed_step: float | None,
        declines_stiff: bool, capacity: int = 0,
    ) -> None:  # fmt: skip
        super().__init__(dynamics)
        self.stepper: Stepper
        if dynamics.node.white_noises:
            self.stepper = NoisyStepper(dynamics, accuracy, fixed_step, capacity)
        else:
            self.stepper = Stepper(dynamics, method, accuracy, fixed_step, is_settling=False, capacity=capacity)
        self.fixed_step, self.declines_stiff = fixed_step, declines_stiff
        self.largest_batch = largest_batch(self.stepper)

    def init(self, inputs: Fields, count: int, start: Array | None) -> Leg:
        path = self.stepper.start(inputs, count)
        return Leg(path, np.full(count, Status.DONE, np.int8), path.time, path.time, path.state, path.steps, path.time)

    def aim(self, leg: Leg, goal: Array, end: Array) -> Leg:
        aimed = leg._replace(goal=0 * leg.goal + goal, end=0 * leg.end + end, step_limit=leg.path.steps + MAX_STEPS)
        return choose(leg.status == Status.DONE, self._judged(aimed), leg)

    def show(self, leg: Leg, inputs: Fields) -> Leg:
        """Go on with other inputs. A sample that has failed keeps those on which it did."""
        return choose(leg.status == Status.DONE, leg._replace(path=self.stepper.with_inputs(leg.path, inputs)), leg)

    def shown(self, leg: Leg) -> Fields:
        return leg.path.inputs

    def resumed(self, leg: Leg) -> Leg:
        """A copy of a leg in NumPy's arrays, for this solver to go on from. Its precision and history may be larger."""

        def widened(values: np.ndarray) -> np.ndarray:
            return values.astype(self.arrays.dtype, copy=False) if values.dtype == np.float32 else values

        leg, history = map_arrays(widened, leg), self.stepper.history
        if history is None or leg.path.past is None:
            return leg
        return leg._replace(path=leg.path._replace(past=history.copied(leg.path.past)))

    def step(self, leg: Leg) -> Leg:
        path, longest = leg.path, np.inf
        if not self.fixed_step:  # a fixed step is never shortened
            longest = leg.goal - path.time
            if self.dynamics.node.uses_time or self.dynamics.node.white_noises:
                longest = self.xp.minimum(longest, leg.end / (LOOKS if self.dynamics.node.uses_time else NOISY_LOOKS))
        moved = leg._replace(path=self.stepper.advance(path, longest), earlier=path.state)
        time, is_due = moved.path.time, (moved.path.steps % STEPS_PER_CHECK == 0) & (not self.fixed_step)
        is_hopeless = is_due & ((time - leg.checked) / STEPS_PER_CHECK < (leg.end - time) / HOPELESS)
        moved = self._judged(moved._replace(checked=self.xp.where(is_due, time, leg.checked)))
        gives_up = Status.DECLINED if self.declines_stiff else Status.TOO_SLOW
        moved = moved._replace(status=self.xp.where(is_hopeless, np.int8(gives_up), moved.status))
        return choose(leg.status == Status.RUNNING, moved, leg)

    def _judged(self, leg: Leg) -> Leg:
        path = leg.path
        slack = 1e-10 if self.fixed_step else np.finfo(path.time.dtype).eps
        is_stiff = (path.stiff_steps > STIFF_STEPS // 10) & (leg.end - path.time > STIFF_STEPS * path.step)
        status = first_status(
            (path.time >= leg.goal * (1 - slack), Status.DONE),
            (is_stiff & self.declines_stiff, Status.DECLINED),
            ((path.steps >= leg.step_limit) & (not self.fixed_step), Status.TOO_SLOW),
        )
        failure = self.stepper.failure(self.arrays.detached(path))
        return leg._replace(status=self.xp.where(failure == Status.RUNNING, status, failure))

    def terminate(self, leg: Leg) -> Solution:
        path = leg.path
        state = self.stepper.last_state(path, leg.status)
        if self.fixed_step:  # a time inside a step lies on its straight line
            overshoot = self.xp.maximum(path.time - leg.goal, 0).astype(state.dtype) / self.fixed_step
            state = choose(leg.status == Status.DONE, state - overshoot[:, None] * (state - leg.earlier), state)
        if history := self.stepper.history:
            own = state[:, : self.dynamics.size]
            fields = [*self.dynamics.stack.split(own), *history.delayed(path.past, own, leg.goal)]
            state = self.dynamics.recorded.join(fields, state.shape[:1])
        return self.solution(state, leg.status, path.steps)


def largest_batch(stepper: Stepper) -> int:
    """An implicit step holds a matrix, or many vectors, for each sample, and a history holds many states."""
    if isinstance(stepper.method, RungeKutta):
        return stepper.history.largest_batch if stepper.history else Solver.largest_batch
    size = stepper.dynamics.size
    return max(1, 2**21 // size**2 if stepper.method.is_dense else 2**17 // size)
