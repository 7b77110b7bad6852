"""Ways to tell JAX a slope that it would not find, or could not reverse, by itself."""

from collections.abc import Callable
from functools import reduce

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from neurospec.operators.arrays import Array


@jax.custom_jvp
def with_slope_of(value: Array, twin: Array) -> Array:
    """`value`, with the slope of an equal one. Unless a slope is asked for, the compiler drops all work on that."""
    return value


@with_slope_of.defjvp
def _(operands: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return with_slope_of(*operands), tangents[1]


def with_slopes(function: Callable[..., Array], slope: Callable[..., Array]) -> Callable[..., Array]:
    """An element-wise function whose slope by argument k is slope(k, *arguments)."""

    @jax.custom_jvp
    def value(*arguments: Array) -> Array:
        return jnp.broadcast_to(function(*arguments), jnp.broadcast_shapes(*(each.shape for each in arguments)))

    def with_tangent(arguments: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
        terms = [slope(k, *arguments) * by for k, by in enumerate(tangents) if not isinstance(by, SymbolicZero)]
        result = value(*arguments)
        return result, jnp.broadcast_to(reduce(jnp.add, terms), result.shape)

    value.defjvp(with_tangent, symbolic_zeros=True)
    return value


def summed(term: Callable[[Array], Array], count: Array, most: int, zero: Array) -> Array:
    """A while loop cannot be reversed, so this one has a fixed length and skips the terms beyond `count`."""
    count, zero = _greatest(jnp.asarray(count)), jnp.asarray(zero)

    @jax.checkpoint
    def wanted(index: Array) -> Array:
        return jax.lax.cond(index < count, lambda: term(index).astype(zero.dtype), lambda: jnp.zeros_like(zero))

    return jax.lax.scan(lambda total, index: (total + wanted(index), None), zero, jnp.arange(most))[0]


@jax.custom_batching.custom_vmap
def _greatest(count: Array) -> Array:
    """The same for all that `vmap` maps over. Otherwise a choice would work out both of its branches."""
    return count


_greatest.def_vmap(lambda size, is_batched, counts: (_greatest(counts.max()), False))
