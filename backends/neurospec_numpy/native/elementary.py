"""Exponentials, logarithms, powers and waves in plain arithmetic, to within a few units in the last place.

The C library works them out one lane at a time, which would take longer than all the rest of a solve.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neurospec.operators.arrays import Array
from neurospec_numpy.native.tracing import apply, traced

LN2_LOW, HALF_PI_LOW = 2.3190468138462996e-17, 6.123233995736766e-17  # what double precision leaves out
LN2 = math.log(2)
LARGEST_ANGLE = 2.0**49  # beyond it, double precision may miscount the quarter turns


def _fma(a: Array, b: Any, c: Any) -> Array:
    """a·b + c, without rounding the product. Where that is no instruction, the C library's would be very slow."""
    from neurospec_numpy.native.machine import has_fma

    b, c = traced(b, a.dtype), traced(c, a.dtype)
    if has_fma():
        return apply("fma", a.dtype, a, b, c)
    if a.dtype == np.float32:
        return (a.astype(float) * b + c).astype(a.dtype)
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product + c + (a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low)


def _halves(x: Array) -> tuple[Array, Array]:
    """Two parts of 26 bits, whose products are exact in double precision."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    value: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        value = apply("fmuladd", x.dtype, x, traced(value, x.dtype), traced(coefficient, x.dtype))
    return value


def _terms(x: Array, single: int, double: int) -> range:
    return range(single if x.dtype == np.float32 else double)


def _bits(x: Array) -> Array:
    return apply("view", f"i{x.dtype.itemsize}", x)


def _clipped(x: Array, limit: float) -> Array:
    """NaN stays."""
    return np.where(x > limit, limit, np.where(x < -limit, -limit, x))


def _two_to(n: Array) -> Array:
    """For a whole n in the range of normal numbers. Adding a large number leaves n in the last bits."""
    limits = np.finfo(n.dtype)
    return apply("view", n.dtype, _bits(n + (1.5 * 2.0**limits.nmant + limits.maxexp - 1)) << limits.nmant)


def _scaled(value: Array, n: Array) -> Array:
    """value·2**n, in two steps so that it can overflow and underflow."""
    half = np.rint(n * 0.5)
    return value * _two_to(half) * _two_to(n - half)


def _expm1_near_0(x: Array) -> Array:
    return _fma(x * x, _polynomial(x, [1 / math.factorial(k + 2) for k in _terms(x, 6, 12)]), x)


def _reduced(x: Array) -> tuple[Array, Array]:
    """n, and exp(r) - 1, where x = n·ln 2 + r."""
    x = _clipped(x, 1.2 * np.finfo(x.dtype).maxexp)
    n, high = np.rint(x * (1 / LN2)), float(x.dtype.type(LN2))
    return n, _expm1_near_0(_fma(n, high - LN2 - LN2_LOW, _fma(n, -high, x)))


def exp(x: Array) -> Array:
    n, rest = _reduced(x)
    return _scaled(rest + 1, n)


def expm1(x: Array) -> Array:
    n, rest = _reduced(x)
    power = _two_to(_clipped(n, 60))
    return np.where(n > 59, _scaled(rest + 1, n), _less_1(x, power, rest))


def _less_1(x: Array, power: Array, rest: Array) -> Array:
    """exp(x) - 1, where exp(x) = power·(1 + rest). A zero keeps its sign."""
    return np.where(x == 0, x, _fma(power, rest, power - 1))


def tanh(x: Array) -> Array:
    n, rest = _reduced(_clipped(2 * x, 40))
    grown = _less_1(x, _two_to(n), rest)
    return grown / (grown + 2)


def _split(x: Array) -> tuple[Array, Array]:
    """k and log(m), where x = m·2**k and m is within a factor of √2 of 1. x is positive and finite."""
    limits, whole = np.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}")
    is_subnormal = x < limits.tiny
    bits = _bits(np.where(is_subnormal, x * 2.0**64, x))
    k = (bits - x.dtype.type(0.5**0.5).view(whole)) >> limits.nmant
    f = apply("view", x.dtype, bits - (k << limits.nmant)) - 1
    s = f / (f + 2)
    series = _polynomial(square := s * s, [2 / (2 * j + 3) for j in _terms(x, 4, 10)])
    octave = k.astype(np.int32).astype(x.dtype)
    return np.where(is_subnormal, octave - 64, octave), _fma(s, _fma(square, series, -f), f)


def _at_ends(x: Array, logarithm: Array) -> Array:
    return np.where((x > 0) & (x < np.inf), logarithm, np.where(x == 0, -np.inf, np.where(x < 0, np.nan, x)))


def log(x: Array) -> Array:
    k, rest = _split(x)
    return _at_ends(x, _fma(k, LN2, rest))


def log2(x: Array) -> Array:
    k, rest = _split(x)
    return _at_ends(x, _fma(rest, 1 / LN2, k))


def log1p(x: Array) -> Array:
    whole = 1 + x
    lost = np.where((whole > 0) & (whole < np.inf), (x - (whole - 1)) / whole, 0)
    return np.where(x == 0, x, log(whole) + lost)


def exprel(x: Array) -> Array:
    """The power of 2 comes last, since exp(x) overflows before exp(x)/x does."""
    n, rest = _reduced(x)
    small, large = _less_1(x, _two_to(_clipped(n, 60)), rest) / x, _scaled((rest + 1) / _clipped(x, 2000), n)
    return np.where(x == 0, 1, np.where(n > 59, large, small))


def power(x: Array, y: Array) -> Array:
    """As NumPy's, except that a fractional power of -∞ is NaN, like that of any other negative number."""
    known = y.buffer.values
    if known is not None and (known == 2).all():
        return np.broadcast_to(x * x, np.broadcast_shapes(x.shape, y.shape))
    if x.dtype.kind != "f":
        return power(x.astype(float), y.astype(float)).astype(x.dtype)
    is_root = known is not None and ((known > 0) & (known != np.rint(known))).all()
    size, y = (x, y) if is_root else (abs(x), _clipped(y, 2.0**70))
    k, rest = _split(size)
    octaves, rest = k * y, rest * y
    n = _clipped(np.rint(_fma(rest, 1 / LN2, octaves)), 1.8 * np.finfo(x.dtype).maxexp)
    value = _scaled(_expm1_near_0(_clipped(_fma(_fma(k, y, -n), LN2, rest), 1)) + 1, n)
    is_plain = (size > 0) & (size < np.inf)
    if is_root:
        return np.where(is_plain, value, np.where(x < 0, np.nan, abs(x)))
    value = np.where(is_plain, value, np.where(y == 0, 1, np.where(y > 0, size, 1 / size) + 0 * y))
    is_whole = y == np.rint(y)
    value = np.where(is_whole & (y * 0.5 != np.rint(y * 0.5)) & (_bits(x) < 0), -value, value)
    return np.where(x == 1, 1, np.where((x < 0) & ~is_whole, np.nan, value))


def _wave(x: Array, quarter_turns: int) -> Array:
    """sin(x + quarter_turns·π/2). The angle is reduced in double precision, and one that is too large gives NaN."""
    angle = np.where(abs(x) < LARGEST_ANGLE, x, np.nan).astype(float)
    n = np.rint(angle * (2 / math.pi))
    r = _clipped(_fma(n, -HALF_PI_LOW, _fma(n, -math.pi / 2, angle)), 1).astype(x.dtype)
    square, quadrant = r * r, (n + quarter_turns - 4 * np.floor((n + quarter_turns) * 0.25)).astype(x.dtype)
    sine = _fma(r * square, _polynomial(square, [-((-1) ** k) / math.factorial(2 * k + 3) for k in _terms(x, 4, 8)]), r)
    cosine = _polynomial(square, [(-1) ** k / math.factorial(2 * k) for k in _terms(x, 6, 9)])
    sine = np.where(x == 0, x, sine) if not quarter_turns else sine
    value: Array = np.where((quadrant == 1) | (quadrant == 3), cosine, sine)
    return np.where(quadrant >= 2, -value, value)


def _extreme(wins: np.ufunc, skips_nan: bool) -> Callable[[Array, Array], Array]:
    def extreme(a: Array, b: Array) -> Array:
        if a.dtype.kind != "f":
            return np.where(wins(a, b), a, b)
        doubtful = b if skips_nan else a
        is_number = doubtful.buffer.values is not None and not np.isnan(doubtful.buffer.values).any()
        plain = np.where(wins(a, b), a, b)  # one instruction, which gives b if either is NaN
        return plain if is_number else np.where(doubtful != doubtful, a, plain)

    return extreme


COMPOSED: dict[str, Callable[..., Array]] = {
    **{function.__name__: function for function in (exp, expm1, exprel, tanh, log, log2, log1p, power)},
    "sin": lambda x: _wave(x, 0),
    "cos": lambda x: _wave(x, 1),
    "square": lambda x: x * x,
    "sign": lambda x: np.where(x > 0, 1, np.where(x < 0, -1, x - x)),
    "isnan": lambda x: x != x,
    "isfinite": lambda x: abs(x) < np.inf,
    "maximum": _extreme(np.greater, skips_nan=False),
    "minimum": _extreme(np.less, skips_nan=False),
    "fmax": _extreme(np.greater, skips_nan=True),
    "fmin": _extreme(np.less, skips_nan=True),
}
