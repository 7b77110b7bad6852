"""A whole plan as one function of its inputs, for a backend to trace and compile.

It gives each node only its quickest solvers, and explains nothing. A sample that it does not finish runs node by node.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from neurospec.operators.arrays import Array
from neurospec.solvers import loops
from neurospec.solvers.chains import Run, solve
from neurospec.solvers.policy import Policy
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Solution, Status


class Outcome(NamedTuple):
    fields: list[Array]  # those that are kept
    solutions: list[Solution]  # of each node with dynamics, without the state
    is_done: Array


class Program:
    """Whatever needs the host, such as a proof or a tape, is prepared here, outside any trace.

    `stages` are those of a plan, and `given` and `keep` name its first and last fields.
    """

    def __init__(self, stages: Sequence[Any], given: Sequence[str], keep: Sequence[str], settings: Settings) -> None:
        self.stages, self.given, self.keep, policy = stages, given, keep, Policy(settings)
        self.dtype = stages[0].bound.scope.arrays.dtype
        self.readouts = [stage.bound.readout(tuple(stage.outputs.values())) for stage in stages]
        self.chains = [
            next(policy.for_steady_state(stage.bound.dynamics)) if stage.bound.node.drifts else [] for stage in stages
        ]

    def __call__(self, given: Sequence[Array], count: int, iterate: Run = loops.iterate) -> Outcome:
        """`iterate` is the backend's loop over a solver's steps."""
        values, solutions, is_done = dict(zip(self.given, given, strict=True)), [], np.ones(count, bool)
        for stage, readout, chain in zip(self.stages, self.readouts, self.chains, strict=True):
            bound, arrays, states = stage.bound, stage.bound.scope.arrays, []
            inputs = [values[source] for source in bound.sources]
            if chain:
                solution = solve(iter([chain]), iterate, inputs, count)
                states = bound.dynamics.stack.split(solution.state.astype(arrays.dtype))
                is_done = is_done & (solution.status == Status.DONE)
                solution.state = None
                solutions.append(solution)
            fields = readout(*inputs, *states, np.zeros((1, 1, 1), arrays.dtype))
            for (name, variable), field in zip(stage.outputs.items(), fields, strict=True):
                is_done = is_done & arrays.xp.isfinite(field).all(axis=(1, 2))
                values[name] = arrays.xp.broadcast_to(field, (count, *bound.scope.space(variable).shape))
        return Outcome([values[name] for name in self.keep], solutions, is_done)
