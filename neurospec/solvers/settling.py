"""Following the dynamics closely, in time, to wherever they go. This is the solver that has the last word."""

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
from neurospec.solvers.watch import Judge, Record

STEPS_PER_LOOK = 4
CRAWL = 1e-3  # of a unit's size, in a step


class Watched(NamedTuple):
    status: Array
    path: Path
    record: Record


class Settling(Solver[Watched]):
    """A sample is declined after `patience` steps that stiffness held back, or sooner if it crawls."""

    def __init__(
        self, dynamics: Dynamics, method: RungeKutta | Rosenbrock, accuracy: float, fixed_step: float | None,
        tolerance: float, patience: float,
    ) -> None:  # fmt: skip
        super().__init__(dynamics)
        self.stepper = Stepper(dynamics, method, accuracy, fixed_step, is_settling=True)
        self.judge, self.patience = Judge(dynamics, tolerance, accuracy), patience
        self.largest_batch = largest_batch(dynamics, method)

    def init(self, inputs: Fields, count: int, start: Array | None) -> Watched:
        path = self.stepper.start(inputs, count)
        return Watched(self.stepper.failure(path), path, self.judge.start(inputs, path.state, path.drift))

    def step(self, watched: Watched) -> Watched:
        def advanced(carried: tuple[Array, Path, Record]) -> tuple[Array, Path, Record]:
            turn, path, record = carried
            path = choose(self.xp.isfinite(path.drift).all(axis=1), self.stepper.advance(path), path)
            return turn + 1, path, self.judge.note(record, path.state, path.time)

        start = np.int32(0), watched.path, watched.record
        _, path, record = self.arrays.loop(lambda carried: carried[0] < STEPS_PER_LOOK, advanced, start)
        motion, _ = self.stepper.motion(path)
        record = self.judge.look(
            record, path.state, path.drift, path.time, path.steps, lambda at: motion(at, path.time)
        )
        path = path._replace(noise=record.noise)

        def skipped() -> Path:
            centre = record.window.centre
            at_centre = path._replace(state=centre, drift=self.stepper.drift(path.context, centre, path.time))
            return choose(record.skips, at_centre, path)

        xp, failure = self.xp, self.stepper.failure(path)
        status = xp.where((failure == Status.RUNNING) | (record.status == Status.DONE), record.status, failure)
        progress = (abs(path.drift) * path.step[:, None] / (path.peak + self.tiny)).max(axis=1)
        crawls = (record.residual > 0.1) & (progress < CRAWL) & (path.stiff_steps > self.patience / 10)
        is_stiff = crawls | (path.stiff_steps > self.patience)
        status = xp.where((status == Status.RUNNING) & is_stiff, Status.DECLINED, status)
        path = self.arrays.when((record.skips & (status == Status.RUNNING)).any(), skipped, path)
        return Watched(status.astype(np.int8), path, record)

    def terminate(self, watched: Watched) -> Solution:
        status, path, record = watched
        return self.solution(self.stepper.last_state(path, status), status, path.steps, record.residual)
