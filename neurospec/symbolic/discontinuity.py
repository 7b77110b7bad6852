"""A drift that jumps where its own state passes a kink, as the gradient of |x| does.

A jump that points towards the kink from both sides is the subgradient of an L1 penalty. It acts as a soft threshold:
the unit sticks at the kink until the rest of the drift outweighs it. That is what gives a sparse code its exact zeros.
"""

from dataclasses import dataclass
from functools import lru_cache

import sympy
from sympy import Expr, Symbol

from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import ONE, ZERO, slope
from neurospec.symbolic.node import Node, TooLargeError

SIDE = p.symbol("side()")  # +1 above the kink and -1 below


@dataclass(frozen=True)
class Discontinuity:
    """drift = smooth + `above` where x is above the kink, and smooth + `below` where it is below."""

    smooth: Expr
    above: Expr
    below: Expr
    kink: Expr
    jump: Expr  # below - above, at the kink. It can hold a unit there if this is positive

    def is_free(self, x: Symbol) -> Expr:
        """0 for a unit that is held at the kink, and otherwise 1."""
        return p.Where(p.Greater(self.jump, 0), p.Greater(p.Abs(x - self.kink), 0), 1)


@lru_cache(maxsize=256)
def discontinuity_of(node: Node, x: Symbol) -> Discontinuity | None:
    try:
        drift = node.inlined(node.drifts[x])
    except TooLargeError:
        return None
    drift = p.calls_expanded(drift)
    switches = _switches(drift, x, node)
    for kink in sorted({kink for kink, _ in switches.values()}, key=lambda kink: (kink != 0, str(kink))):
        sided = _replaced(drift, {switch: value for switch, (place, value) in switches.items() if place == kink})
        smooth, above, below = _by_side(sided)
        if (jump := _tidied(_replaced(below - above, {x: kink}))) != 0:
            return Discontinuity(smooth, above, below, kink, jump)
    return None


def held_drift(node: Node, x: Symbol) -> Expr:
    """The drift to differentiate: a unit that sticks at its kink stays put, whatever small change is made."""
    if (discontinuity := discontinuity_of(node, x)) is None:
        return node.drifts[x]
    return p.Where(discontinuity.is_free(x), node.drifts[x], discontinuity.kink - x)


def is_affine(expr: Expr, x: Symbol, node: Node) -> bool:
    """Whether `expr` is one fixed linear map of x, plus terms without x."""
    if expr == x or not expr.has(x):
        return True
    if isinstance(expr, p.Apply) and expr.is_pairwise:
        return False
    if isinstance(expr, sympy.Add | p.Apply):
        return all(is_affine(operand, x, node) for operand in p.operands(expr))
    factor, rest = expr.as_independent(x, as_Add=False)
    return factor != 1 and node.is_constant(factor) and is_affine(rest, x, node)


def _switches(expr: Expr, x: Symbol, node: Node) -> dict[Expr, tuple[Expr, Expr]]:
    """Each sign or comparison that flips at one fixed value of x: that value, and the switch in terms of SIDE."""
    if isinstance(expr, p.Apply) or not expr.has(x):
        return {}
    if isinstance(expr, p.Sign | p.Side | p.Greater | p.GreaterEqual):
        level = expr.args[0] - sum(expr.args[1:])
        if level.has(x) and not level.has(p.Apply) and is_affine(level, x, node):
            gain = slope(level, x)
            side = SIDE * (sympy.sign(gain) if gain.is_Number else p.Sign(gain))
            if node.is_constant(kink := -level.xreplace({x: ZERO}) / gain):
                return {expr: (kink, side if len(expr.args) == 1 else (1 + side) / 2)}
    return {switch: found for part in expr.args for switch, found in _switches(part, x, node).items()}


def _replaced(expr: Expr, changes: dict[Expr, Expr]) -> Expr:
    """Substitute in a unit's own terms, and not in what it pools from others."""
    if expr in changes:
        return changes[expr]
    if isinstance(expr, p.Apply) or not expr.args:
        return expr
    return expr.func(*(_replaced(part, changes) for part in expr.args))


def _by_side(expr: Expr) -> tuple[Expr, Expr, Expr]:
    """The terms that are the same on both sides of the kink, and the rest on each side."""
    if not expr.has(SIDE):
        return expr, ZERO, ZERO
    if isinstance(expr, sympy.Add):
        smooth, above, below = zip(*map(_by_side, expr.args), strict=True)
        return sympy.Add(*smooth), sympy.Add(*above), sympy.Add(*below)
    factor, rest = expr.as_independent(SIDE, as_Add=False)
    if factor != 1:
        smooth, above, below = _by_side(rest)
        return factor * smooth, factor * above, factor * below
    above, below = (_tidied(expr.xreplace({SIDE: side})) for side in (ONE, -ONE))
    return (above, ZERO, ZERO) if above == below else (ZERO, above, below)


def _tidied(expr: Expr) -> Expr:
    """Work out the few functions of plain numbers that decide whether a jump vanishes."""
    expr = expr.replace(p.Abs, lambda value: abs(value) if value.is_Number else p.Abs(value))
    expr = expr.replace(lambda part: part.is_Pow and part.base == 0, lambda part: ZERO)
    expr = expr.replace(p.Where, lambda c, yes, no: (no if c == 0 else yes) if c.is_Number else p.Where(c, yes, no))
    return expr.xreplace({sympy.zoo: sympy.oo})
