"""Which work becomes a kernel, and the functions that kernels are traced from."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.engine.program import Outcome, Program
from neurospec.solvers import loops
from neurospec.solvers.course import Course, Leg
from neurospec.solvers.descent import Descent
from neurospec.solvers.playback import NO_FRAME, Stops, frame_of
from neurospec.solvers.settling import Settling
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.solver import Solver, choose
from neurospec_numpy import running
from neurospec_numpy.native.control import TraceableArrays
from neurospec_numpy.native.program import CannotCompileError
from neurospec_numpy.native.tracing import traced

LARGEST_FIELD = 2**17  # eight samples of more than this fall out of every cache
SMALL_FIELD, FEW_SAMPLES = 256, 4  # a larger field needs this many samples to repay a vector's idle lanes
WORTHWHILE_VALUES = 2**20  # samples times units
KEPT_VALUES = 2**15  # that one call of a time course's kernel gives for each sample


def _fits(size: int, count: int) -> bool:
    choice = running.options().compile
    return choice is not False and size <= LARGEST_FIELD and (size <= SMALL_FIELD or count >= FEW_SAMPLES)


def solved(solver: Solver, count: int, interpret: Callable[[], Any], run: Callable[[], Any]) -> Any:
    """By a kernel if that is likely to pay. The choice follows from the call alone, so a repeat gives the same bits."""
    size, choice = solver.dynamics.size, running.options().compile
    has_noise = bool(solver.dynamics.node.white_noises)  # whose path must not depend on the batch, even in rounding
    pays = isinstance(solver, Course | Settling) or choice is True or 4 * count * size >= WORTHWHILE_VALUES
    if pays and _fits(size, FEW_SAMPLES if has_noise else count) and not isinstance(solver, Descent):
        with suppress(CannotCompileError):
            return run()
    return interpret()


def iterate(solver: Solver, inputs: Fields, count: int, start: np.ndarray | None) -> Solution:
    return running.run(_iterated, solver, [list(inputs), start], count, solver.arrays.dtype)


def _iterated(solver: Solver, inputs: Fields, start: Any) -> Solution:
    return _until_ended(solver, inputs, 1, start)


def _until_ended(solver: Solver, inputs: Fields, count: int, start: Any, wanted: Any = True) -> Solution:
    """Samples that have ended go on stepping, since holding them still would copy the whole state at every step."""
    arrays = solver.arrays
    if not isinstance(arrays, TraceableArrays):
        raise CannotCompileError("These arrays cannot be traced.")

    def stepped(carried: list[Any]) -> list[Any]:
        is_open, state, solution = carried
        ended = is_open & (state.status != Status.RUNNING)
        solution = arrays.overwritten(ended.any(), solution, lambda: choose(ended, solver.terminate(state), solution))
        return [is_open & ~ended, solver.step(state), solution]

    def goes_on(carried: list[Any]) -> Any:
        return (carried[0] & (carried[1].status == Status.RUNNING)).any()

    first = solver.init(inputs, count, start)
    is_open, last, solution = arrays.loop(
        goes_on, stepped, [traced(np.ones(1, bool) & wanted), first, solver.terminate(first)]
    )
    return choose(is_open, solver.terminate(last), solution)


def play(course: Course, leg: Leg | None, frames: Fields, count: int, stops: Stops) -> tuple[Solution, Leg]:
    """A kernel takes a fixed number of stops and frames, so that other times need no other kernel."""
    leg, size = leg or course.init(frame_of(frames, 0), count, None), course.dynamics.recorded.size
    has_frames = bool((stops.frames != NO_FRAME).any())
    widest = max([size, *(field[0, 0].size for field in frames if has_frames)])
    most, parts = int(np.clip(min(KEPT_VALUES, 2**22 // count) // widest, 4, 256)), []
    most = 2 ** (most.bit_length() - 1)
    for start in range(0, len(stops.times), most):
        block, shown = stops.block(start, start + most)
        padded = Stops(*(np.resize(values, (1, most)) for values in block))
        order = np.minimum(shown.start + np.arange(most), max(shown.stop - 1, 0))
        arguments = [leg, [field[:, order] for field in frames] if has_frames else None, padded]
        length = np.array([len(block.times)])
        states, leg = running.run(_played, course, [*arguments, length], count, course.arrays.dtype)
        parts.append(states[:, : block.is_kept.sum()])
    return replace(course.terminate(leg), state=np.concatenate(parts, axis=1)), leg


def _played(course: Course, leg: Leg, frames: Fields | None, stops: Stops, length: Any) -> tuple[Any, Leg]:
    return loops.play(course, leg, frames, Stops(*(values[0] for values in stops)), length[0], stops.times.shape[1])


def suits(largest_field: int, total: int) -> bool:
    """Whether a run of `total` samples repays compiling its whole plan."""
    choice = running.options().compile
    return (choice is True or total * largest_field >= WORTHWHILE_VALUES) and _fits(largest_field, total)


def run_program(program: Program, given: Fields, count: int) -> Outcome | None:
    if any(isinstance(solver, Descent) for chain in program.chains for solver in chain):
        return None  # which has a quicker loop of its own
    try:
        return running.run(Program.__call__, program, [list(given)], count, program.dtype, 1, _until_ended)
    except CannotCompileError:
        return None
