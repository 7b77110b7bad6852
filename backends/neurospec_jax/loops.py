"""The core's solvers inside JAX's loops. A sample that has finished is carried along unchanged."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from equinox.internal import while_loop

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.course import MAX_STEPS, Course, Leg
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.solver import Solver, choose
from neurospec_jax.arrays import shaped_like

CHECKPOINTS = 16  # states that a gradient keeps between two kept times; the rest are computed again


def iterate(solver: Solver, inputs: Fields, count: int, start: Array | None, wanted: Array = True) -> Solution:
    def is_running(state: Leg) -> Array:
        return wanted & (state.status == Status.RUNNING)

    state = solver.init(inputs, count, start)
    state = solver.arrays.loop(
        lambda now: is_running(now).any(), lambda now: choose(is_running(now), solver.step(now), now), state
    )
    return solver.terminate(state)


def follow(course: Course, inputs: Fields, count: int, times: Array, differentiable: bool = False) -> Solution:
    start = jax.tree.map(jnp.asarray, course.init(inputs, count, None))
    loop = course.arrays.loop
    if differentiable:
        loop = partial(while_loop, max_steps=MAX_STEPS + 1, kind="checkpointed", checkpoints=CHECKPOINTS)

    def to_next(leg: Leg, time: Array) -> tuple[Leg, Array]:
        leg = shaped_like(start, course.aim(leg, time, times[-1]))
        leg = loop(
            lambda now: (now.status == Status.RUNNING).any(), lambda now: shaped_like(start, course.step(now)), leg
        )
        return leg, course.terminate(leg).state

    last, states = jax.lax.scan(jax.checkpoint(to_next) if differentiable else to_next, start, times)
    return replace(course.terminate(last), state=states.swapaxes(0, 1))
