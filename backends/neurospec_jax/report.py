"""A solve's result in a form that JAX can carry, and solving a batch one sample at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from neurospec.engine.dynamics import Fields
from neurospec.operators.arrays import Array


class Report(NamedTuple):
    """The fields of the core's `Solution`."""

    state: Array
    status: Array
    residual: Array
    steps: Array
    route: Array

    @classmethod
    def of(cls, state: Array, status: Array, residual: Array, steps: Array, route: Array) -> "Report":
        status, steps, route = (jnp.asarray(count, jnp.int32) for count in (status, steps, route))
        return cls(state, status, jnp.asarray(residual, state.dtype), steps, route)


def each_sample(solve: Callable[[Fields], Any], inputs: Fields, count: int) -> Any:
    """Every sample takes its own steps, so its response does not depend on the batch that it is in."""
    return jax.vmap(lambda fields: solve([field[None] for field in fields]), axis_size=count)(list(inputs))
