"""Pairwise terms: `W @ s(x - own(x))` is Σⱼ Wᵢⱼ s(xⱼ − xᵢ).

The innermost operator round an `own` decides which unit receives. Such an `Apply` is not linear in its operand,
so whatever relies on that must first ask `is_pairwise`.
"""

from collections.abc import Callable

from sympy import Expr

from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import rebuilt

OUTSIDE = "own(v) belongs inside an operator's operand, as in W @ s(x - own(x)). To name a part of it, use a function."


class PairwiseError(Exception):
    """own() where it has no meaning. Whoever knows the equation turns this into a SpecError."""


def own(value: Expr) -> Expr:
    if p.owns(value):
        raise PairwiseError("own(v) cannot hold another own().")
    return value if value.is_number else p.Own(value)


def with_owns(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """`expr` with `change` made to each own(v) that no operator in it has taken."""
    if isinstance(expr, p.Own):
        return change(expr)
    return rebuilt(expr, lambda part: with_owns(part, change)) if p.owns(expr) else expr


def at_receiver(expr: Expr) -> Expr:
    """The value for a unit paired with itself."""
    return with_owns(expr, lambda value: value.args[0])


def swapped(expr: Expr) -> Expr:
    """With the sending and the receiving unit exchanged."""
    if isinstance(expr, p.Own):
        return expr.args[0]
    if isinstance(expr, p.Opaque) and not isinstance(expr, p.Ones):
        return expr
    return rebuilt(expr, swapped) if p.owns(expr) else own(expr)


def applied(body: Expr, operand: Expr) -> Expr:
    """A formula of operators, which is linear in OPERAND, applied to an operand that may hold own()."""
    if not p.owns(operand):
        return body.xreplace({p.OPERAND: operand})
    if body == p.OPERAND:  # a diagonal pairs each unit with itself
        return at_receiver(operand)
    if not isinstance(body, p.Apply) or not body.has(p.OPERAND):
        return rebuilt(body, lambda part: applied(part, operand)) if body.has(p.OPERAND) else body
    if any(inner.has(p.OPERAND) for inner in body.operand.atoms(p.Apply)):
        raise PairwiseError(
            "own() needs the weights of one operator, and this is one operator after another. "
            "Write A @ (B @ ...) if B's units receive."
        )
    return body.xreplace({p.OPERAND: operand})


def with_operand(use: p.Apply, operand: Expr) -> p.Apply:
    """The same operator between the same units, though the new operand may not say how many of them send."""
    return use.func(use.operator, operand * p.Ones(use.operand))


def transposed(use: p.Apply, weight: Expr, slope: Expr) -> Expr:
    """Σᵢ weightᵢ Wᵢⱼ slopeᵢⱼ, for each sending unit j."""
    receivers, senders = p.Ones(use), p.Ones(use.operand)
    operand = weight * swapped(slope) * receivers
    if use.operator in (p.SUM, p.MEAN):
        return p.Apply(p.SUM, operand) * senders / (p.Apply(p.SUM, senders) if use.operator == p.MEAN else 1)
    return (p.Apply if isinstance(use, p.ApplyAdjoint) else p.ApplyAdjoint)(use.operator, operand)
