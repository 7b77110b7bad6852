"""What a time course needs for its gradient to be right, and not only its value."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from equinox.internal import while_loop

from neurospec.compiler.jumps import jump_levels
from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.course import MAX_STEPS, Course, Leg
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.policy import Policy
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.stepping import Path, Stepper
from neurospec.symbolic import primitives as p
from neurospec_jax.arrays import shaped_like
from neurospec_jax.tapes import traced

CHECKPOINTS = 16  # states that a gradient keeps between two kept times; the rest are computed again
FASTEST = 1e5  # rates beyond this many in a course are not followed, so that a cusp can be crossed
LARGEST = 1e12  # a disturbance stops growing near this size, so that chaos does not overflow it


def time_course(dynamics: Dynamics, inputs: Fields, count: int, times: np.ndarray, policy: Policy) -> Solution:
    """The states at `times`, differentiable through the steps in reverse mode."""
    dynamics.forces.refuse_sticking("the gradient of a time course")
    ((course,),) = policy.for_time_course(dynamics, times[-1])
    assert isinstance(course, Course)
    course.stepper = _Disturbed(course.stepper, max(float(times[-1]), 1e-30))
    solution = _follow(course, inputs, count, jnp.asarray(times))
    states = solution.state[:, :, : dynamics.recorded.size]
    return replace(solution, state=states + switching_times(dynamics, inputs, states[:, -1, : dynamics.size]))


def _follow(course: Course, inputs: Fields, count: int, times: Array) -> Solution:
    """As `loops.follow`, in loops that JAX can run in reverse."""
    start = jax.tree.map(jnp.asarray, course.init(inputs, count, None))

    def to_next(leg: Leg, time: Array) -> tuple[Leg, Array]:
        leg = while_loop(
            lambda now: (now.status == Status.RUNNING).any(),
            lambda now: shaped_like(start, course.step(now)),
            shaped_like(start, course.aim(leg, time, times[-1])),
            max_steps=MAX_STEPS + 1,
            kind="checkpointed",
            checkpoints=CHECKPOINTS,
        )
        return leg, course.terminate(leg).state

    last, states = jax.lax.scan(jax.checkpoint(to_next), start, times)
    return replace(course.terminate(last), state=states.swapaxes(0, 1))


class _Disturbed(Stepper):
    """Steps the state together with a small disturbance of it, laid end to end.

    A state at rest allows steps of any length, but its gradient moves. The disturbance keeps them short enough.
    """

    def __init__(self, plain: Stepper, duration: float) -> None:
        super().__init__(plain.dynamics, plain.method, plain.accuracy, None, False, plain.capacity)
        if plain.multiplicative is not None:
            self.multiplicative = np.hstack([plain.multiplicative, plain.multiplicative & False])
        self.plain, self.size, self.duration = plain, plain.dynamics.size, duration
        self.accuracy = np.repeat([plain.accuracy, 0.1 * plain.accuracy**0.5], self.size).astype(self.arrays.dtype)

    def initial(self, inputs: Fields, count: int) -> tuple[Array, Fields]:
        state, context = self.plain.initial(inputs, count)
        disturbance = np.random.default_rng(0).normal(size=self.size).astype(state.dtype)
        return jnp.hstack([state, np.tile(disturbance, (count, 1))]), context

    def drift(self, path: Path, state: Array, time: Array, side: Array = None) -> Array:
        point, disturbance = jnp.hsplit(jax.lax.stop_gradient(state), 2)
        fixed = jax.lax.stop_gradient(path)
        change = jax.jvp(lambda at: jnp.asarray(self.plain.drift(fixed, at, time)), (point,), (disturbance,))[1]
        size = abs(disturbance).max(axis=1, keepdims=True)
        limit = size * (FASTEST / self.duration)
        change = jnp.nan_to_num(jax.lax.stop_gradient(change)).clip(-limit, limit) / (1 + (size / LARGEST) ** 2)
        return jnp.hstack([self.plain.drift(path, state[:, : self.size], time), change])

    def floor(self, scale: Array) -> Array:
        own, disturbance = jnp.hsplit(scale, 2)
        return jnp.hstack([self.plain.floor(own) + 0 * own, 0.1 + 0 * disturbance])

    def passes_barrier(self, path: Path, state: Array, step: Array) -> Array:
        return self.plain.passes_barrier(self._own(path), state[:, : self.size], step)

    def failure(self, path: Path) -> Array:
        return self.plain.failure(self._own(path))

    def _own(self, path: Path) -> Path:
        return path._replace(state=path.state[:, : self.size], drift=path.drift[:, : self.size])


def switching_times(dynamics: Dynamics, inputs: Fields, state: Array) -> Array:
    """0, with a NaN slope by whatever sets the time of a jump, as `a` does in `t > a`. Steps would miss that."""
    node = dynamics.scope.node
    moving = {*node.states, p.TIME}
    levels = [level for drift in node.drifts.values() for level in jump_levels(dynamics.scope, drift, moving)]
    tape = traced(dynamics.scope.tape([*node.inputs, *node.states, p.TIME], levels))
    values = tape(*inputs, *dynamics.stack.split(state), jnp.zeros((1, 1, 1), state.dtype))
    totals = (jnp.asarray(level, state.dtype).sum(axis=(1, 2), keepdims=True) for level in values)
    return sum(map(_unknown_slope, totals))


_unknown_slope = jax.custom_jvp(lambda value: 0 * jnp.nan_to_num(value))  # not a constant, which vmap would not batch
_unknown_slope.defjvps(lambda tangent, _, __: jnp.nan * tangent)
