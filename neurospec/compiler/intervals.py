"""Interval arithmetic on a tape: bounds that hold for every argument within given bounds, and not only at samples.

Bounds may be wider than the true range, less so the narrower the arguments are. They hold up to rounding.
Where an operation may have no value, they are infinite.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from neurospec.compiler.elementwise import operate
from neurospec.compiler.tape import Tape, perform
from neurospec.operators.arrays import Array

RISING = frozenset({"add", "maximum", "minimum", "sign", "side", "sqrt", "exp", "expm1", "exprel", "erf", "arctan"})
RISING |= {"log", "log1p", "log2", "log10", "tanh", "sigmoid", "softplus", "poisson"}  # in every operand


class Interval(NamedTuple):
    low: Array
    high: Array


def enclose(tape: Tape, *arguments: Interval | Array) -> dict[int, Interval]:
    """Bounds on every slot. An argument is an interval or an exact array, and operators may act on exact ones only."""
    xp = tape.arrays.xp
    values = {**tape.constants, **dict(zip(tape.arguments, arguments, strict=True))}
    for slot, step in tape.steps.items():
        operands = [values[operand] for operand in step.operands]
        if not any(isinstance(operand, Interval) for operand in operands):
            values[slot] = perform(xp, step.operation, operands)
            continue
        assert isinstance(step.operation, str)
        is_square = step.operation == "multiply" and step.operands[0] == step.operands[1]
        if is_square:
            size = _absolute(xp, operands[0])
            values[slot] = Interval(size.low * size.low, size.high * size.high)
        else:
            values[slot] = _bounds(xp, step.operation, *map(_as_interval, operands))
    return {slot: _as_interval(value) for slot, value in values.items()}


def _as_interval(value: Interval | Array) -> Interval:
    return value if isinstance(value, Interval) else Interval(value, value)


def _bounds(xp: Any, operation: str, *operands: Interval) -> Interval:
    first, last = operands[0], operands[-1]
    if operation in RISING:
        lows, highs = zip(*operands, strict=True)
        return _known(xp, operate(xp, operation, *lows), operate(xp, operation, *highs))
    match operation:
        case "multiply":
            return _product(xp, first, last)
        case "divide":
            return _product(xp, first, _reciprocal(xp, last))
        case "abs":
            return _absolute(xp, first)
        case "power":
            return _power(xp, first, last)
        case "greater" | "greater_equal":
            return Interval(operate(xp, operation, first.low, last.high), operate(xp, operation, first.high, last.low))
        case "where":
            return _choice(xp, *operands)
        case "sin" | "cos":
            return _wave(xp, operation, first)
    raise NotImplementedError(f"There is no interval form of {operation!r}.")


def _known(xp: Any, low: Array, high: Array) -> Interval:
    """NaN is no bound."""
    return Interval(xp.fmax(low, -np.inf), xp.fmin(high, np.inf))


def _hull(xp: Any, values: list[Array]) -> Interval:
    return Interval(reduce(xp.fmin, values), reduce(xp.fmax, values))


def _ends(interval: Interval) -> tuple[Array, ...]:
    return interval[:1] if interval.low is interval.high else interval


def _product(xp: Any, first: Interval, second: Interval) -> Interval:
    """The hull passes over 0·∞, where the other corners bound the product."""
    return _known(xp, *_hull(xp, [a * b for a in _ends(first) for b in _ends(second)]))


def _reciprocal(xp: Any, of: Interval) -> Interval:
    if of.low is of.high:
        return _as_interval(1 / of.low)
    low = xp.where((of.low < 0) & (of.high >= 0), -np.inf, 1 / of.high)
    return Interval(low, xp.where((of.low <= 0) & (of.high > 0), np.inf, 1 / of.low))


def _absolute(xp: Any, of: Interval) -> Interval:
    return Interval(xp.maximum(xp.maximum(of.low, -of.high), 0), xp.maximum(-of.low, of.high))


def _power(xp: Any, base: Interval, exponent: Interval) -> Interval:
    """A power is monotonic on each side of 0, so its extremes are at the ends or there."""
    nearest_zero = xp.minimum(xp.maximum(base.low, 0), base.high)
    corners = [xp.power(end, power) for end in (base.low, nearest_zero, base.high) for power in _ends(exponent)]
    has_pole = (base.high >= 0) & (exponent.low < 0)
    is_undefined = (base.low < 0) & ((exponent.low != xp.round(exponent.high)) | has_pole)
    low, high = _hull(xp, corners)
    return Interval(xp.where(is_undefined, -np.inf, low), xp.where(is_undefined, np.inf, high))


def _choice(xp: Any, condition: Interval, yes: Interval, no: Interval) -> Interval:
    may_hold = (condition.low != 0) | (condition.high != 0)
    may_fail = (condition.low <= 0) & (condition.high >= 0)
    low = xp.minimum(xp.where(may_hold, yes.low, np.inf), xp.where(may_fail, no.low, np.inf))
    return Interval(low, xp.maximum(xp.where(may_hold, yes.high, -np.inf), xp.where(may_fail, no.high, -np.inf)))


def _wave(xp: Any, operation: str, angle: Interval) -> Interval:
    def passes(phase: float) -> Array:
        return xp.ceil((angle.low - phase) / (2 * np.pi)) <= xp.floor((angle.high - phase) / (2 * np.pi))

    crest = np.pi / 2 if operation == "sin" else 0.0
    low, high = _hull(xp, [operate(xp, operation, end) for end in angle])
    return Interval(xp.where(passes(crest + np.pi), -1, low), xp.where(passes(crest), 1, high))
