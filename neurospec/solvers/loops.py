"""The loops over a solver's steps, in a form that a backend can trace."""

from dataclasses import replace
from typing import Any

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.course import Course, Leg
from neurospec.solvers.playback import NO_FRAME, Stops, frame_of
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.solver import Solver, choose


def iterate(solver: Solver, inputs: Fields, count: int, start: Array | None, wanted: Array = True) -> Solution:
    """Step until no wanted sample is running. One that has finished is carried along unchanged."""

    def is_running(state: Any) -> Array:
        return wanted & (state.status == Status.RUNNING)

    def stepped(state: Any) -> Any:
        return choose(is_running(state), solver.step(state), state)

    first = solver.init(inputs, count, start)
    return solver.terminate(solver.arrays.loop(lambda state: is_running(state).any(), stepped, first))


def follow(times: np.ndarray, course: Course, inputs: Fields, count: int, start: None = None) -> Solution:
    """The states at increasing `times`, with inputs that stay as they are."""
    first = course.init(inputs, count, None)
    states, leg = play(course, first, None, Stops.without_frames(times), len(times), len(times))
    return replace(course.terminate(leg), state=states)


def play(course: Course, leg: Leg, frames: Fields | None, stops: Stops, length: Array, most: int) -> tuple[Array, Leg]:
    """Go through the first `length` stops. The states (sample, `most`, size) begin with those that are kept.

    Each of `frames` is (sample, frame, channel, unit). Without them, the inputs stay as they are.
    """
    arrays, count = course.arrays, len(leg.status)

    def to_next(carried: list[Any]) -> list[Any]:
        number, moments, states, leg = carried
        time, frame, is_kept, end = (arrays.row(values, number) for values in stops)
        leg = arrays.loop(lambda now: (now.status == Status.RUNNING).any(), course.step, course.aim(leg, time, end))
        place = np.arange(count), arrays.xp.minimum(moments, most - 1)
        states = arrays.put(states, place, course.terminate(leg).state)  # the next replaces it, unless it is kept
        if frames is not None:
            leg = arrays.when(frame != NO_FRAME, lambda: course.show(leg, frame_of(frames, frame)), leg)
        return [number + 1, moments + is_kept, states, leg]

    states = np.zeros((count, most, course.dynamics.recorded.size), arrays.dtype)
    start: list[Any] = [np.int32(0), np.zeros(count, np.int32), states, leg]
    *_, states, leg = arrays.loop(lambda carried: carried[0] < length, to_next, start)
    return states, leg
