"""The backend that `simulate` uses: each node and each solver is compiled by itself, and failures are explained."""

from dataclasses import replace
from functools import lru_cache

import jax
import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.compiler.tape import Function, Tape
from neurospec.engine.backend import PRECISIONS, Backend
from neurospec.engine.loss import Loss, LossFunction
from neurospec.operators.arrays import Array, Arrays
from neurospec.solvers.course import Course, Leg
from neurospec.solvers.loops import iterate
from neurospec.solvers.playback import Stops
from neurospec.solvers.solution import Solution
from neurospec.solvers.solver import Solver
from neurospec_jax import loops
from neurospec_jax.arrays import JaxArrays, full_precision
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

    def play(self, course: Course, leg: Leg | None, frames: Fields, count: int, stops: Stops) -> tuple[Solution, Leg]:
        # Blocks of a few lengths are compiled a few times. To go to the last stop again changes nothing.
        padded = Stops(*(_padded(values, 0) for values in stops))
        frames = [_padded(field, 1) for field in frames]
        with jax.enable_x64(True), full_precision():
            solution, leg = jax.tree.map(np.array, _compiled_play(course, leg, frames, count, padded))
        return replace(solution, state=solution.state[:, np.flatnonzero(stops.is_kept)]), leg

    def differentiate(self, loss: Loss, precision: str) -> LossFunction:
        from neurospec_jax.losses import differentiate

        return differentiate(loss, self.arrays(precision))


_compiled_play = jax.jit(loops.play, static_argnums=(0, 3))


def _padded(values: np.ndarray, axis: int) -> np.ndarray:
    """Up to a power of 2, with the last repeated."""
    length = values.shape[axis]
    return values.take(np.arange(1 << (length - 1).bit_length()), axis, mode="clip")


@lru_cache(maxsize=32)
def _compiled_loop(solver: Solver) -> Compiled:
    """`samples` gives the batch its length where a node has no input."""
    return Compiled(lambda inputs, start, samples: iterate(solver, inputs, len(samples), start))


@lru_cache(maxsize=32)
def _compiled_course(course: Course, times: tuple[float, ...]) -> Compiled:
    return Compiled(lambda inputs, samples: loops.follow(course, inputs, len(samples), np.array(times)))
