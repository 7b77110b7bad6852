"""The core's solvers inside JAX's loops. A sample that has finished is carried along unchanged."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from equinox.internal import while_loop

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.course import MAX_STEPS, Course, Leg
from neurospec.solvers.playback import NO_FRAME, Stops, frame_of
from neurospec.solvers.solution import Solution, Status
from neurospec_jax.arrays import shaped_like

CHECKPOINTS = 16  # states that a gradient keeps between two kept times; the rest are computed again


def follow(course: Course, inputs: Fields, count: int, times: Array, differentiable: bool = False) -> Solution:
    start = jax.tree.map(jnp.asarray, course.init(inputs, count, None))
    loop = course.arrays.loop
    if differentiable:
        loop = partial(while_loop, max_steps=MAX_STEPS + 1, kind="checkpointed", checkpoints=CHECKPOINTS)

    def to_next(leg: Leg, time: Array) -> tuple[Leg, Array]:
        leg = _reached(course, start, course.aim(leg, time, times[-1]), loop)
        return leg, course.terminate(leg).state

    last, states = jax.lax.scan(jax.checkpoint(to_next) if differentiable else to_next, start, times)
    return replace(course.terminate(last), state=states.swapaxes(0, 1))


def play(course: Course, leg: Leg | None, frames: Fields, count: int, stops: Stops) -> tuple[Solution, Leg]:
    """The states at every stop, kept or not."""
    start = jax.tree.map(jnp.asarray, leg or course.init(frame_of(frames, 0), count, None))

    def to_next(leg: Leg, stop: Stops) -> tuple[Leg, Array]:
        def shown(leg: Leg) -> Leg:
            return shaped_like(start, course.show(leg, frame_of(frames, stop.frames)))

        leg = _reached(course, start, course.aim(leg, stop.times, stop.ends), course.arrays.loop)
        return jax.lax.cond(stop.frames == NO_FRAME, lambda same: same, shown, leg), course.terminate(leg).state

    last, states = jax.lax.scan(to_next, start, stops)
    return replace(course.terminate(last), state=states.swapaxes(0, 1)), last


def _reached(course: Course, start: Leg, aimed: Leg, loop: Callable[..., Leg]) -> Leg:
    return loop(
        lambda now: (now.status == Status.RUNNING).any(),
        lambda now: shaped_like(start, course.step(now)),
        shaped_like(start, aimed),
    )
