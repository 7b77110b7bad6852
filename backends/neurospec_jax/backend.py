"""The backend that `simulate` uses: each node and each solver is compiled by itself, and failures are explained."""

from functools import lru_cache

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.compiler.tape import Function, Tape
from neurospec.engine.backend import PRECISIONS, Backend
from neurospec.engine.loss import Loss, LossFunction
from neurospec.operators.arrays import Array, Arrays
from neurospec.solvers.course import Course
from neurospec.solvers.solution import Solution
from neurospec.solvers.solver import Solver
from neurospec_jax import loops
from neurospec_jax.arrays import JaxArrays
from neurospec_jax.tapes import Compiled, traced


class JaxBackend(Backend):
    methods = ("adaptive", "euler", "descent")
    values_per_chunk = 2**19

    def arrays(self, precision: str) -> Arrays:
        return JaxArrays(PRECISIONS[precision])

    def compile(self, tape: Tape) -> Function:
        return Compiled(traced(tape))

    def iterate(self, solver: Solver, inputs: Fields, count: int, start: Array | None) -> Solution:
        return _compiled_loop(solver)(list(inputs), start, np.empty((count, 0)))

    def follow(self, times: np.ndarray, course: Course, inputs: Fields, count: int, start: None) -> Solution:
        return _compiled_course(course, tuple(times))(list(inputs), np.empty((count, 0)))

    def differentiate(self, loss: Loss, precision: str) -> LossFunction:
        from neurospec_jax.losses import differentiate

        return differentiate(loss, self.arrays(precision))


@lru_cache(maxsize=32)
def _compiled_loop(solver: Solver) -> Compiled:
    """`samples` gives the batch its length where a node has no input."""
    return Compiled(lambda inputs, start, samples: loops.iterate(solver, inputs, len(samples), start))


@lru_cache(maxsize=32)
def _compiled_course(course: Course, times: tuple[float, ...]) -> Compiled:
    return Compiled(lambda inputs, samples: loops.follow(course, inputs, len(samples), np.array(times)))
