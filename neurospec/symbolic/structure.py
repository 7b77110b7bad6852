"""The shape of a drift, for solvers that can use it."""

from collections.abc import Collection
from dataclasses import dataclass

import sympy
from sympy import Expr, Symbol

from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import ZERO, slope
from neurospec.symbolic.node import Node, TooLargeError


@dataclass(frozen=True)
class AdditiveNetwork:
    """dx/dt = drive + local(x) + coupling(activity(x)): element-wise functions joined by one fixed linear map."""

    state: Symbol
    local: Expr
    activity: Expr | None  # None if the units do not interact through their states
    coupling: Expr  # linear in OPERAND

    @property
    def rate(self) -> Expr:
        """How fast each unit would relax by itself."""
        return -slope(self.local, self.state)


def additive_network(node: Node) -> AdditiveNetwork | None:
    if len(node.states) != 1 or node.uses_time:
        return None
    (state,) = node.states
    try:
        drift = node.expanded(node.inlined(node.drifts[state]))
    except TooLargeError:
        return None
    activities: set[Expr] = set()
    if (parts := _split(drift, state, node, activities)) is None or len(activities) > 1:
        return None
    return AdditiveNetwork(state, parts[0], next(iter(activities), None), parts[1])


def _split(expr: Expr, x: Symbol, node: Node, activities: set[Expr]) -> tuple[Expr, Expr] | None:
    """The element-wise part, and the part that passes through operators. Terms without x are left out."""
    if not expr.has(x):
        return ZERO, ZERO
    if isinstance(expr, sympy.Add):
        terms = [parts for term in expr.args if (parts := _split(term, x, node, activities))]
        if len(terms) < len(expr.args):
            return None
        return sympy.Add(*(term[0] for term in terms)), sympy.Add(*(term[1] for term in terms))
    if isinstance(expr, p.Apply):
        if expr.is_pairwise or (inner := _split(expr.operand, x, node, activities)) is None:
            return None
        gain, activity = inner[0].as_independent(x, as_Add=False) if inner[0] != 0 else (ZERO, None)
        if not node.is_constant(gain):
            return None
        activities.update([] if activity is None else [activity])
        return ZERO, expr.func(expr.operator, gain * p.OPERAND + inner[1])
    factor, rest = expr.as_independent(x, as_Add=False)
    if factor != 1 and (inner := _split(rest, x, node, activities)):
        return (factor * inner[0], factor * inner[1]) if inner[1] == 0 or node.is_constant(factor) else None
    return None if any(use.has(x) for use in expr.atoms(p.Apply)) else (expr, ZERO)


def terms_of(expr: Expr, moving: Collection[Symbol]) -> list[Expr]:
    """The terms of a sum, each with the fixed factors that stood outside its brackets."""
    factor, rest = expr.as_independent(*moving, as_Add=False)
    if not isinstance(rest, sympy.Add):
        return [expr]
    return [factor * term for argument in rest.args for term in terms_of(argument, moving)]


def magnitude(expr: Expr, moving: Collection[Symbol]) -> Expr:
    """`expr` with its terms added in absolute value: the size against which a drift counts as balanced."""
    if expr.is_Number:
        return abs(expr)
    if expr.has(*moving) and isinstance(expr, sympy.Add | sympy.Mul):
        return expr.func(*(magnitude(part, moving) for part in expr.args))
    if expr.has(*moving) and isinstance(expr, p.Call):  # terms may cancel inside, as in a sigmoid shifted through 0
        return magnitude(expr.expanded(), moving)
    return p.Abs(expr)


def uncancelled(drift: Expr, states: Collection[Symbol]) -> Expr:
    """The size that the drift's functions would have if pools and other terms did not cancel in their arguments."""

    def is_pooled_sum(part: Expr) -> bool:
        return part.is_Add and any(use.has(*states) for use in part.atoms(p.Apply))

    if drift.is_Add or drift.is_Mul:
        sizes = [uncancelled(part, states) for part in drift.args]
        if drift.is_Add or not any(sizes):
            return sympy.Add(*sizes)
        return sympy.Mul(*(size or magnitude(part, states) for size, part in zip(sizes, drift.args, strict=True)))
    if isinstance(drift, p.Apply) or (drift.is_Pow and drift.exp.is_negative):
        return ZERO
    sums = {part: magnitude(part, states) for part in sympy.preorder_traversal(drift) if is_pooled_sum(part)}
    return p.Abs(drift.xreplace(sums)) if sums else ZERO
