"""JAX's arrays as the core's namespaces, with slopes that stay finite."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial, reduce
from math import factorial
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.fft
import jax.scipy.special
import numpy as np
import scipy.fft
import scipy.special
from jax.custom_derivatives import SymbolicZero

from neurospec.operators.arrays import Array, Arrays
from neurospec.operators.random import poisson
from neurospec.solvers.solution import Solution
from neurospec.symbolic.derivative import EXPREL_SERIES_RANGE, EXPREL_SERIES_TERMS
from neurospec_jax import slopes
from neurospec_jax.elimination import inverse_and_log_det

jax.tree_util.register_dataclass(Solution)

GUARDED = (
    "multiply",
    "divide",
    "power",
    "sqrt",
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sin",
    "cos",
    "tanh",
    "arctan",
)
SPECIAL = ("erf", "exprel")  # SciPy has them, and NumPy does not


def is_traced(*values: Any) -> bool:
    """Whether any of the values, at any depth, is JAX's."""
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values))


def full_precision() -> AbstractContextManager:
    """By default an accelerator multiplies single-precision matrices to three digits."""
    return jax.default_matmul_precision("highest")


def _guarded(function: Callable[..., Array]) -> Callable[..., Array]:
    """An element-wise function whose slope counts as 0 where it is infinite or undefined.

    Otherwise |r|^0.6 at 0, or a logarithm in the branch that `where` does not take, makes every gradient NaN.
    """

    def with_tangent(operands: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
        value, terms = guarded(*operands), []
        for k, tangent in enumerate(tangents):
            if not isinstance(tangent, SymbolicZero):
                of_one = partial(lambda k, x: function(*operands[:k], x, *operands[k + 1 :]), k)
                slope = jax.jvp(of_one, (operands[k],), (jnp.ones_like(operands[k]),))[1]
                finite = jnp.isfinite(slope)
                terms.append(jnp.where(finite, jnp.where(finite, slope, 0) * tangent, 0))
        return value, reduce(jnp.add, terms)

    guarded = jax.custom_jvp(lambda *operands: function(*operands))
    guarded.defjvp(with_tangent, symbolic_zeros=True)
    return guarded


def _exprel(x: Array) -> Array:
    """Near 0 it is Taylor's series, whose slope loses no digits."""
    is_near = jnp.abs(x) <= EXPREL_SERIES_RANGE
    near, far = jnp.where(is_near, x, 0), jnp.where(is_near, 1, x)
    series = sum(near**k / factorial(k + 1) for k in range(EXPREL_SERIES_TERMS + 1))
    return jnp.where(is_near, series, jnp.expm1(far) / far)


def _poisson(rate: Array, normal: Array) -> Array:
    """The search for a quantile takes as many steps as it needs, so it runs on the host."""
    rate, normal = jnp.broadcast_arrays(rate, normal)
    like = jax.ShapeDtypeStruct(rate.shape, jnp.result_type(rate, normal))
    return jax.pure_callback(lambda *values: poisson(*map(np.asarray, values)), like, rate, normal)


class _Either:
    """NumPy for values that are known, so that constants are folded before anything is traced; JAX for the rest."""

    def __init__(self, known: Any, traced: Any, replaced: dict[str, Callable[..., Array]]) -> None:
        self._known, self._traced, self._replaced = known, traced, replaced

    def __getattr__(self, name: str) -> Callable[..., Array]:
        known = poisson if name == "poisson" else getattr(scipy.special if name in SPECIAL else self._known, name)

        def either(*arguments: Any, **options: Any) -> Array:
            if not is_traced(arguments):
                return known(*arguments, **options)
            return (self._replaced.get(name) or getattr(self._traced, name))(*arguments, **options)

        return either


XP = _Either(
    np,
    jnp,
    {name: _guarded(getattr(jnp, name)) for name in GUARDED}
    | {
        "erf": _guarded(jax.scipy.special.erf),
        "exprel": _guarded(_exprel),
        "poisson": _poisson,
        # At a tie JAX shares the slope. The core takes the first operand's, which softplus relies on.
        "maximum": lambda a, b: jnp.where((a >= b) | jnp.isnan(a), a, b),
        "minimum": lambda a, b: jnp.where((a <= b) | jnp.isnan(a), a, b),
        "bincount": lambda bins, weights, minlength: jnp.bincount(bins, weights, length=minlength),
    },
)
_FFT = _Either(scipy.fft, jnp.fft, {"dctn": jax.scipy.fft.dctn, "idctn": jax.scipy.fft.idctn})


@dataclass(frozen=True)
class JaxArrays(Arrays):
    stacks_blocks = True

    @property
    def xp(self) -> Any:
        return XP

    @property
    def fft(self) -> Any:
        return _FFT

    def loop(self, goes_on: Callable[[Any], Array], step: Callable[[Any], Any], start: Any) -> Any:
        start = jax.tree.map(jnp.asarray, start)
        return jax.lax.while_loop(goes_on, lambda carried: shaped_like(start, step(carried)), start)

    def when(self, condition: Array, work: Callable[[], Any], otherwise: Any) -> Any:
        otherwise = jax.tree.map(jnp.asarray, otherwise)
        return jax.lax.cond(condition, lambda: shaped_like(otherwise, work()), lambda: otherwise)

    def row(self, table: Array, row: Array) -> Array:
        return jnp.asarray(table)[row]

    def put(self, table: Array, row: Array, values: Array) -> Array:
        return jnp.asarray(table).at[row].set(values)

    def summed(self, term: Callable[[Array], Array], count: Array, most: int, zero: Array) -> Array:
        return slopes.summed(term, count, most, zero)

    def with_slope_of(self, value: Array, twin: Callable[[], Array]) -> Array:
        return slopes.with_slope_of(value, twin())

    def with_slopes(self, function: Callable[..., Array], slope: Callable[..., Array]) -> Callable[..., Array]:
        return slopes.with_slopes(function, slope)

    def inverse(self, matrices: Array) -> Array:
        return jax.vmap(inverse_and_log_det)(matrices)[0]

    def detached(self, values: Any) -> Any:
        return jax.lax.stop_gradient(values)


def shaped_like(model: Any, values: Any) -> Any:
    """What a loop carries must keep its types, which NumPy's rules of promotion may have changed."""
    return jax.tree.map(lambda old, new: jnp.broadcast_to(new, old.shape).astype(old.dtype), model, values)
