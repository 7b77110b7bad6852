"""The backend that `simulate` uses. A plan is one compiled program, and what that leaves undone runs node by node."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_default_device

from neurospec.compiler.staging import Fields
from neurospec.compiler.tape import Function, Tape
from neurospec.engine.backend import PRECISIONS, Backend
from neurospec.engine.loss import Loss, LossFunction
from neurospec.engine.program import Outcome, Program
from neurospec.operators.arrays import Array, Arrays
from neurospec.solvers import loops
from neurospec.solvers.course import Course, Leg
from neurospec.solvers.playback import Stops, frame_of
from neurospec.solvers.solution import Solution
from neurospec.solvers.solver import Solver, map_arrays
from neurospec_jax.arrays import JaxArrays
from neurospec_jax.compiled import Compiled
from neurospec_jax.tapes import without_slopes

# A chunk's largest field has this many values: on a CPU, to stay in cache; elsewhere at most, to spare the host.
CPU_VALUES, MOST_VALUES = 2**19, 2**24
BYTES_PER_VALUE = 1024  # of a device's memory: room for 128 such fields in double precision


class JaxBackend(Backend):
    methods = ("adaptive", "euler", "descent")
    compiles_time_courses = True

    @property
    def values_per_chunk(self) -> int:  # type: ignore[override]
        device = get_default_device()
        if device.platform == "cpu":
            return CPU_VALUES
        memory = (device.memory_stats() or {}).get("bytes_limit", 0)  # which JAX does not know of every device
        return int(np.clip(memory // BYTES_PER_VALUE, CPU_VALUES, MOST_VALUES))

    def arrays(self, precision: str) -> Arrays:
        return JaxArrays(PRECISIONS[precision])

    def compile(self, tape: Tape) -> Function:
        function = without_slopes(tape)
        if not tape.arguments:
            return function
        compiled = Compiled(lambda count, *arguments: function(*arguments))
        return lambda *arguments: compiled(max(map(len, jax.tree.leaves(arguments)), default=1), *arguments)

    def compiles_plans(self, largest_field: int, total: int) -> bool:
        return True

    def run_program(self, program: Program, given: Fields, count: int) -> Outcome | None:
        compiled, most = _compiled(_whole, program), program.largest_batch
        parts = [
            compiled(min(most, count - start), [field[start : start + most] for field in given])
            for start in range(0, count, most)
        ]
        if len(parts) == 1 and parts[0].is_done.all():
            return parts[0]
        return map_arrays(lambda *rows: np.concatenate(rows), *parts)  # which can also be written to

    def iterate(self, solver: Solver, inputs: Fields, count: int, start: Array | None) -> Solution:
        return map_arrays(np.array, _compiled(_iterated, solver)(count, list(inputs), start))

    def follow(self, times: np.ndarray, course: Course, inputs: Fields, count: int, start: None) -> Solution:
        return map_arrays(np.array, _compiled(_followed, course, tuple(times))(count, list(inputs)))

    def play(self, course: Course, leg: Leg | None, frames: Fields, count: int, stops: Stops) -> tuple[Solution, Leg]:
        # Blocks of a few lengths are compiled a few times.
        padded, frames = Stops(*(_padded(values, 0) for values in stops)), [_padded(field, 1) for field in frames]
        played = _compiled(_played, course)(count, leg, frames, stops=padded, length=np.int32(len(stops.times)))
        solution, leg = map_arrays(np.array, played)
        return replace(solution, state=solution.state[:, : stops.is_kept.sum()]), leg

    def differentiate(self, loss: Loss, precision: str) -> LossFunction:
        from neurospec_jax.losses import differentiate

        return differentiate(loss, self.arrays(precision))


@lru_cache(maxsize=32)
def _compiled(function: Any, owner: Program | Solver, *fixed: Any) -> Compiled:
    return Compiled(partial(function, owner, *fixed), owner.largest_batch)


def _whole(program: Program, count: int, given: Fields) -> Outcome:
    return program(given, count)


def _iterated(solver: Solver, count: int, inputs: Fields, start: Array | None) -> Solution:
    return loops.iterate(solver, inputs, count, start)


def _followed(course: Course, times: tuple[float, ...], count: int, inputs: Fields) -> Solution:
    return loops.follow(np.array(times), course, inputs, count)


def _played(
    course: Course, count: int, leg: Leg | None, frames: Fields, stops: Stops, length: Array
) -> tuple[Solution, Leg]:
    leg = leg or course.init(frame_of(frames, 0), count, None)
    states, leg = loops.play(course, leg, frames, stops, length, len(stops.times))
    return replace(course.terminate(leg), state=states), leg


def _padded(values: np.ndarray, axis: int) -> np.ndarray:
    """Up to a power of 2, with the last repeated."""
    length = values.shape[axis]
    return values.take(np.arange(1 << (length - 1).bit_length()), axis, mode="clip")
