"""What a time course needs for its gradient to be right, and not only its value."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from neurospec.compiler.jumps import jump_levels
from neurospec.engine.dynamics import Dynamics, Fields
from neurospec.operators.arrays import Array
from neurospec.symbolic import primitives as p
from neurospec_jax.tapes import traced

FASTEST = 1e5  # rates beyond this many in a course are not followed, so that a cusp can be crossed
LARGEST = 1e12  # a disturbance stops growing near this size, so that chaos does not overflow it


def with_disturbance(
    drift: Callable[[Array, Array], Array], start: Array, duration: float
) -> tuple[Callable[[Array, Array], Array], Array]:
    """The drift and start of two rows: the state, and a small disturbance of it.

    A state at rest allows steps of any length, but its gradient moves. The disturbance keeps them short enough.
    """

    def both(time: Array, rows: Array) -> Array:
        state, disturbance = jax.lax.stop_gradient((rows[:1], rows[1:]))
        change = jax.lax.stop_gradient(jax.jvp(lambda x: drift(time, x), (state,), (disturbance,))[1])
        size = abs(disturbance).max()
        limit = size * (FASTEST / duration)
        change = jnp.nan_to_num(change).clip(-limit, limit) / (1 + (size / LARGEST) ** 2)
        return jnp.concatenate([drift(time, rows[:1]), change])

    return both, jnp.concatenate([start, np.random.default_rng(0).normal(size=start.shape).astype(start.dtype)])


def switching_times(dynamics: Dynamics, inputs: Fields, state: Array) -> Array:
    """0, with a NaN slope by whatever sets the time of a jump, as `a` does in `t > a`. Steps would miss that."""
    node = dynamics.scope.node
    moving = {*node.states, p.TIME}
    levels = [level for drift in node.drifts.values() for level in jump_levels(dynamics.scope, drift, moving)]
    tape = traced(dynamics.scope.tape([*node.inputs, *node.states, p.TIME], levels))
    values = tape(*inputs, *dynamics.stack.split(state), jnp.zeros((1, 1, 1), state.dtype))
    return sum(_unknown_slope(jnp.asarray(level, state.dtype).sum()) for level in values)


_unknown_slope = jax.custom_jvp(lambda value: 0 * jnp.nan_to_num(value))  # not a constant, which vmap would not batch
_unknown_slope.defjvps(lambda tangent, _, __: jnp.nan * tangent)
