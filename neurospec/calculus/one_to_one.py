"""Proofs that an expression is one-to-one, from bounds on its slopes that hold for every input."""

from collections.abc import Callable, Iterator, Mapping
from math import prod

import numpy as np
from sympy import Expr, Symbol

from neurospec.compiler.intervals import Interval, enclose
from neurospec.compiler.jumps import jump_levels
from neurospec.compiler.scope import Scope
from neurospec.compiler.tape import Tape
from neurospec.operators.algebra import Operator
from neurospec.operators.krylov import DENSE_SIZE
from neurospec.symbolic import jacobian as forms
from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import leaves, slope

Box = Mapping[Symbol, Interval]  # bounds on each field, as (1, channel, unit)
EVERYTHING = Interval(np.full((1, 1, 1), -np.inf), np.full((1, 1, 1), np.inf))
TINY, HUGE = 1e-30, 1e30
_SIZES = np.r_[
    np.geomspace(TINY, 1e-4, 200, endpoint=False), np.geomspace(1e-4, 1e4, 800), np.geomspace(2e4, HUGE, 200)
]
EDGES = np.r_[-_SIZES[::-1], 0, _SIZES]
CHUNK_VALUES = 2**18
GAIN_MARGIN = 0.999


def range_of(scope: Scope, expr: Expr, box: Box) -> Interval:
    tape, bounds = _enclosed(scope, expr, box)
    low, high = bounds[tape.outputs[0]]
    if expr.is_Pow and scope.node.is_constant(expr.exp):  # where a fractional power has a value, it is not negative
        low = np.where(scope.constant(expr.exp).by_unit() % 1 == 0, low, np.maximum(low, 0))
    return Interval(low, high)


def _enclosed(scope: Scope, expr: Expr, box: Box) -> tuple[Tape, dict[int, Interval]]:
    moving = [leaf for leaf in leaves(expr) if leaf.has(*box)]
    tape = scope.tape(moving, [expr])
    return tape, enclose(tape, *(box[leaf] if leaf in box else _pooled(scope, leaf, box) for leaf in moving))


def _pooled(scope: Scope, use: p.Apply, box: Box) -> Interval:
    """An operator without negative weights keeps its operand's sign."""
    if use.is_pairwise:
        return EVERYTHING
    low, high = range_of(scope, use.operand, box)
    is_positive, is_negative = (low >= 0).all(), (high <= 0).all()
    if not (is_positive or is_negative) or not _has_no_negative_weights(scope.operator(use)):
        return EVERYTHING
    zero = np.zeros((1, 1, 1))
    return Interval(zero if is_positive else EVERYTHING.low, zero if is_negative else EVERYTHING.high)


def _has_no_negative_weights(operator: Operator) -> bool:
    if operator.has_no_negative_weights:
        return True
    return operator.source.size * operator.target.size <= 4 * DENSE_SIZE**2 and bool((operator.dense() >= 0).all())


def _poles(tape: Tape, bounds: Mapping[int, Interval]) -> Iterator[np.ndarray]:
    """Where each division, or negative power, may meet 0."""
    for step in tape.steps.values():
        if step.operation in ("divide", "power"):
            first, second = (bounds[operand] for operand in step.operands)
            low, high = second if step.operation == "divide" else first
            yield (low <= 0) & (high >= 0) & ((step.operation == "divide") | (second.low < 0))


def monotonic_stretch(scope: Scope, expr: Expr, x: Symbol, box: Box) -> Interval | None:
    """The ends of the one stretch of x on which an element-wise expression has values, if it is monotonic there."""
    if any(True for _ in jump_levels(scope, expr, {x})):
        return None
    others = [leaf for leaf in leaves(expr) if leaf != x and leaf.has(*box)]
    ranges = [range_of(scope, leaf, box) for leaf in others]
    heights, slopes = (scope.tape([x, *others], [each]) for each in (expr, slope(expr, x)))
    edges = EDGES[(box[x].low.min() <= EDGES) & (box[x].high.max() >= EDGES)][:, None, None]
    if len(edges) < 2:
        return None

    def has_value(places: np.ndarray) -> np.ndarray:
        return np.isfinite(heights(places, *(np.clip(0, *bounds) for bounds in ranges))[0] + 0 * places)

    size = max(1, CHUNK_VALUES // scope.space(expr).size)
    defined = np.concatenate([has_value(edges[start : start + size]) for start in range(0, len(edges), size)])
    first, last = defined.argmax(axis=0), len(edges) - 1 - defined[::-1].argmax(axis=0)
    if (defined.sum(axis=0) != last - first + 1).any():
        return None
    line = np.r_[edges[0, 0], edges.ravel(), edges[-1, 0]]
    low, high = _limit(has_value, line[first + 1], line[first]), _limit(has_value, line[last + 1], line[last + 2])
    rises = falls = np.ones((1, 1), bool)
    for start in range(0, len(edges) - 1, size):
        ends = np.clip(edges[start : start + size + 1], low, high)
        cells = Interval(ends[:-1], ends[1:])
        if any(pole.any() for pole in _poles(heights, enclose(heights, cells, *ranges))):
            return None
        least, most = enclose(slopes, cells, *ranges)[slopes.outputs[0]]
        is_empty = cells.low == cells.high
        rises, falls = rises & ((least >= 0) | is_empty).all(axis=0), falls & ((most <= 0) | is_empty).all(axis=0)
    return Interval(low, high) if (rises | falls).all() else None


def _limit(holds: Callable[[np.ndarray], np.ndarray], inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """The furthest place between two at which something still holds, by bisection."""
    inside, outside = inside[None], outside[None]
    for _ in range(40):
        middle = (inside + outside) / 2
        still = holds(middle)
        inside, outside = np.where(still, middle, inside), np.where(still, outside, middle)
    return inside


def is_weakly_coupled(scope: Scope, expr: Expr, jacobian: forms.Form, x: Symbol, box: Box) -> bool:
    """Whether each unit's own slope outweighs all that the other units can do, at every input.

    Two inputs a step s apart then give responses that differ by at least (least own slope - greatest gain)·|s|.
    """
    whole = forms.unwrapped(jacobian)
    if not isinstance(whole, forms.Sum):
        return False
    own, *terms = whole.parts
    if not isinstance(own, forms.Diagonal) or scope.space(expr).size != scope.space(x).size:
        return False
    parts = [expr, *(use.operand for use in expr.atoms(p.Apply) if use.has(x))]
    if any(pole.any() for part in parts for pole in _poles(*_enclosed(scope, part, box))):
        return False
    low, high = range_of(scope, own.value, box)
    least = np.maximum(low, -high).min()
    is_weak = least > 0 and sum(_greatest_gain(scope, term, box) for term in terms) < GAIN_MARGIN * least
    return bool(is_weak) and not any(True for _ in jump_levels(scope, expr, {x}))


def _greatest_gain(scope: Scope, form: forms.Form, box: Box) -> float:
    if isinstance(form, forms.Diagonal):
        copies = scope.space(form.rows).joined(scope.space(form.columns)).size / scope.space(form.columns).size
        return float(max(np.abs(bound).max() for bound in range_of(scope, form.value, box)) * np.sqrt(copies))
    if isinstance(form, forms.Linear):
        return _norm(scope.operator(form.use))
    gains = [_greatest_gain(scope, part, box) for part in forms.children(form)]
    return sum(gains) if isinstance(form, forms.Sum) else prod(gains)


def _norm(operator: Operator) -> float:
    """A bound on the greatest singular value."""
    if min(operator.source.size, operator.target.size) > 256 and _has_no_negative_weights(operator):
        rows = operator.apply(np.ones((1, *operator.source.shape)))
        return float(np.sqrt(operator.adjoint(rows).max()))  # the greatest row sum of AᵀA
    if operator.source.size * operator.target.size > DENSE_SIZE**2:
        return np.inf
    return float(np.linalg.norm(operator.dense()[0], 2))
