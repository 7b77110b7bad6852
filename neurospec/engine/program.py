"""A whole plan as one function of its inputs, for a backend to trace and compile.

It gives each node only its quickest solvers, and explains nothing. A sample that it does not finish runs node by node.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers import loops
from neurospec.solvers.chains import Chain, Run, solve
from neurospec.solvers.policy import Policy
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.solver import Solver


class Outcome(NamedTuple):
    fields: list[Array]  # those that are kept
    solutions: list[Solution]  # of each node with dynamics, without the state
    is_done: Array


class Reader:
    """A stage's outputs by name, each (row, channel, unit)."""

    def __init__(self, stage: Any) -> None:
        bound, self.arrays = stage.bound, stage.bound.scope.arrays
        self.readout = bound.readout(tuple(stage.outputs.values()), stage.is_timed)
        self.shapes = {name: bound.scope.space(variable).shape for name, variable in stage.outputs.items()}
        if bound.node.drifts:
            self.stack = bound.dynamics.recorded if stage.is_timed else bound.dynamics.stack

    def __call__(self, inputs: Fields, state: Array | None, time: Array, count: int) -> dict[str, Array]:
        """`state` is (row, size), and `time` has one value, or one for each row."""
        states = [] if state is None else self.stack.split(state.astype(self.arrays.dtype))
        fields = zip(self.shapes, self.readout(*inputs, *states, time.reshape(-1, 1, 1)), strict=True)
        return {name: self.arrays.xp.broadcast_to(field, (count, *self.shapes[name])) for name, field in fields}

    def over_time(self, inputs: Fields, states: Array | None, times: np.ndarray, count: int) -> dict[str, Array]:
        """From states (sample, time, size) to fields (sample, time, channel, unit)."""
        rows, clock = count * len(times), np.tile(times, count).astype(self.arrays.dtype)
        inputs = [self.arrays.xp.repeat(field, len(times), axis=0) for field in inputs]
        fields = self(inputs, None if states is None else states.reshape(rows, -1), clock, rows)
        return {name: field.reshape(count, len(times), *field.shape[1:]) for name, field in fields.items()}


class Program:
    """Whatever needs the host, such as a proof or a tape, is prepared here, outside any trace.

    `stages` and `times` are those of a plan, and `given` and `keep` name its first and last fields.
    """

    def __init__(
        self, stages: Sequence[Any], given: Sequence[str], keep: Sequence[str], settings: Settings,
        times: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        self.stages, self.given, self.keep, self.times = stages, given, keep, times
        self.arrays = stages[0].bound.scope.arrays
        self.dtype = self.arrays.dtype
        self.readers = list(map(Reader, stages))
        self.chains = [self._quickest(stage, Policy(settings)) if stage.bound.node.drifts else [] for stage in stages]
        solvers = (solver for chain in self.chains for solver in chain)
        self.largest_batch = min((solver.largest_batch for solver in solvers), default=Solver.largest_batch)

    def _quickest(self, stage: Any, policy: Policy) -> Chain:
        if stage.is_timed and self.times is not None:
            return next(policy.for_time_course(stage.bound.dynamics, self.times[-1]))
        return next(policy.for_steady_state(stage.bound.dynamics))

    def __call__(self, given: Sequence[Array], count: int, iterate: Run = loops.iterate) -> Outcome:
        """`iterate` is the backend's loop over a solver's steps. `count` is at most `largest_batch`."""
        values, solutions, is_done = dict(zip(self.given, given, strict=True)), [], np.ones(count, bool)
        for stage, read, chain in zip(self.stages, self.readers, self.chains, strict=True):
            inputs, state = [values[source] for source in stage.bound.sources], None
            times = self.times if stage.is_timed else None
            if chain:  # a sample that is undone already may hold anything, so no steady state waits for it
                run = partial(iterate, wanted=is_done) if times is None else partial(loops.follow, times)
                solution = solve(iter([chain]), run, inputs, count)
                is_done = is_done & (solution.status == Status.DONE)
                state, solution.state = solution.state, None
                solutions.append(solution)
            if times is None:
                fields = read(inputs, state, np.zeros(1, self.dtype), count)
            else:
                fields = read.over_time(inputs, state, times, count)
            for field in fields.values():
                is_done = is_done & self.arrays.xp.isfinite(field).all(axis=tuple(range(1, field.ndim)))
            values |= fields
        return Outcome([values[name] for name in self.keep], solutions, is_done)
