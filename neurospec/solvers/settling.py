"""Close integration: following the dynamics accurately to wherever they go. It is the solver of last resort."""

from functools import partial
from typing import NamedTuple

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.course import largest_batch
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.methods import Rosenbrock, RungeKutta
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.solver import Solver, choose
from neurospec.solvers.stepping import Path, Stepper
from neurospec.solvers.watch import Monitor, Record

STEPS_PER_LOOK = 4
CRAWL = 1e-3  # of a unit's size, in a step


class Watched(NamedTuple):
    status: Array
    path: Path
    record: Record
    last_unsettled: Array  # the last time at which the state had not settled


class Settling(Solver[Watched]):
    """A sample is declined after `patience` steps that stiffness held back, or sooner if it crawls."""

    def __init__(
        self, dynamics: Dynamics, method: RungeKutta | Rosenbrock, accuracy: float, fixed_step: float | None,
        tolerance: float, patience: float, capacity: int = 0,
    ) -> None:  # fmt: skip
        super().__init__(dynamics)
        self.stepper = Stepper(dynamics, method, accuracy, fixed_step, is_settling=True, capacity=capacity)
        self.monitor, self.patience = Monitor(dynamics, tolerance, accuracy), patience
        self.largest_batch = largest_batch(self.stepper)

    def init(self, inputs: Fields, count: int, start: Array | None) -> Watched:
        path = self.stepper.start(inputs, count)
        return Watched(self.stepper.failure(path), path, self.monitor.start(inputs, path.state, path.drift), path.time)

    def step(self, watched: Watched) -> Watched:
        history = self.stepper.history

        def advanced(carried: tuple[Array, Path, Record]) -> tuple[Array, Path, Record]:
            turn, path, record = carried
            can_step = self.xp.isfinite(path.drift).all(axis=1)
            can_step = can_step if history is None else can_step & ~history.is_full(path.past)
            path = choose(can_step, self.stepper.advance(path), path)
            return turn + 1, path, self.monitor.note(record, path.state, path.time)

        start = np.int32(0), watched.path, watched.record
        _, path, record = self.arrays.loop(lambda carried: carried[0] < STEPS_PER_LOOK, advanced, start)
        motion, _ = self.stepper.motion(path)
        drift = path.drift
        if history:  # a steady state is one of the equations without their delays
            motion = partial(self._undelayed, path)
            drift = motion(path.state, path.time)
        record = self.monitor.look(record, path.state, drift, path.time, path.steps, lambda at: motion(at, path.time))
        path = path._replace(noise=record.noise)

        def skipped() -> Path:
            centre = record.window.centre
            at_centre = path._replace(state=centre, past=history and history.restarted(path.past, centre, path.time))
            at_centre = at_centre._replace(drift=self.stepper.drift(at_centre, centre, path.time))
            return choose(record.skips, at_centre, path)

        xp, failure, last_unsettled = self.xp, self.stepper.failure(path), watched.last_unsettled
        if history:  # whatever is still on its way must arrive first
            last_unsettled = xp.where(record.residual <= self.monitor.tolerance, last_unsettled, path.time)
            is_early = (record.status == Status.DONE) & (path.time < last_unsettled + 1.5 * history.longest)
            record = record._replace(status=xp.where(is_early, np.int8(Status.RUNNING), record.status))
        status = xp.where((failure == Status.RUNNING) | (record.status == Status.DONE), record.status, failure)
        progress = (abs(path.drift) * path.step[:, None] / (path.peak + self.tiny)).max(axis=1)
        crawls = (record.residual > 0.1) & (progress < CRAWL) & (path.stiff_steps > self.patience / 10)
        is_stiff = crawls | (path.stiff_steps > self.patience)
        status = xp.where((status == Status.RUNNING) & is_stiff, Status.DECLINED, status)
        path = self.arrays.when((record.skips & (status == Status.RUNNING)).any(), skipped, path)
        return Watched(status.astype(np.int8), path, record, last_unsettled)

    def _undelayed(self, path: Path, state: Array, time: Array) -> Array:
        node = self.dynamics.node
        fields = dict(zip(node.states, self.dynamics.stack.split(state), strict=True))
        return self.stepper.function(state, path.context, time, [fields[delay.state] for delay in node.delays.values()])

    def terminate(self, watched: Watched) -> Solution:
        status, path, record, _ = watched
        return self.solution(self.stepper.last_state(path, status), status, path.steps, record.residual)
