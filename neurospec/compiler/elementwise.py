"""The element-wise operations that equations lower to, in any namespace like NumPy's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from neurospec.operators.arrays import Array
from neurospec.operators.random import poisson
from neurospec.symbolic import primitives as p

FUNCTION_NAMES: dict[type, str] = {
    p.Abs: "abs",
    p.Sign: "sign",
    p.Side: "side",
    p.Maximum: "maximum",
    p.Minimum: "minimum",
    p.Greater: "greater",
    p.GreaterEqual: "greater_equal",
    p.Where: "where",
    p.Poisson: "poisson",
    **{function: name for name, function in p.SMOOTH_FUNCTIONS.items()},
}


def _compared(xp: Any, holds: Array, first: Array, second: Array) -> Array:
    """1 or 0, and NaN if either side is: a comparison must not hide a fault."""
    return xp.where(xp.isnan(first) | xp.isnan(second), first + second, holds)


def _sigmoid(xp: Any, x: Array) -> Array:
    with np.errstate(over="ignore"):  # 1/∞ is the right limit
        return 1 / (1 + xp.exp(-x))


_COMPOSED: dict[str, Callable[..., Array]] = {
    "side": lambda xp, x: xp.sign(x) + (x == 0),
    "greater": lambda xp, a, b: _compared(xp, a > b, a, b),
    "greater_equal": lambda xp, a, b: _compared(xp, a >= b, a, b),
    "where": lambda xp, c, yes, no: xp.where(xp.isnan(c), c, xp.where(c != 0, yes, no)),
    "sigmoid": _sigmoid,
    "poisson": lambda xp, rate, normal: getattr(xp, "poisson", poisson)(rate, normal),
    "softplus": lambda xp, x: xp.maximum(x, 0) + xp.log1p(xp.exp(-xp.abs(x))),
}


def element_wise(xp: Any, operation: str) -> Callable[..., Array]:
    """Anything that is not composed here is the namespace's function of that name, or else SciPy's."""
    if operation in _COMPOSED:
        return partial(_COMPOSED[operation], xp)
    if (function := getattr(xp, operation, None)) is not None:
        return function
    import scipy.special

    return getattr(scipy.special, operation)


def operate(xp: Any, operation: str, *operands: Array) -> Array:
    return element_wise(xp, operation)(*operands)
