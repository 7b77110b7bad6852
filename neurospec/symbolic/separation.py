"""Takes a pairwise operand apart into factors of the receiving unit, which can stand outside the operator.

sin(x - own(x)) becomes cos(own(x))·sin(x) - sin(own(x))·cos(x). Powers of a difference are not multiplied out, nor
are exponentials split: large values would cancel or overflow where the equation as written does neither.
"""

from collections.abc import Callable
from dataclasses import dataclass

import sympy
from sympy import Expr

from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import rebuilt
from neurospec.symbolic.derivative import ONE, ZERO
from neurospec.symbolic.pairwise import at_receiver, own

MAX_TERMS = 32
Terms = list[tuple[Expr, Expr]]  # each a factor of the receiver, with no own() round it, and what stays in the operand


@dataclass(frozen=True)
class Separator:
    is_shared: Callable[[Expr], bool]  # whether an expression is the same for all sending units

    def terms(self, expr: Expr) -> Terms:
        if not p.owns(expr):
            return [(ONE, expr)]
        if self.is_shared(expr):
            return [(at_receiver(expr), ONE)]
        found = _collected(self._split(expr))
        # What needs levels anyway gains nothing by being split, unless that leaves fewer own() in each part.
        is_whole = any(len(p.owns(rest)) == len(p.owns(expr)) for _, rest in found) and not expr.is_Mul
        is_whole |= len(found) == 1 and found[0][0] == ONE
        return [(ONE, expr)] if is_whole or not 0 < len(found) <= MAX_TERMS else found

    def grouped(self, expr: Expr) -> Expr:
        """With as few own() as gathering allows: x - a*own(x) - own(y) has the one value own(-a*x - y)."""
        if not p.owns(expr):
            return expr
        if self.is_shared(expr):
            return own(at_receiver(expr))
        if isinstance(expr, p.Call):
            return self.grouped(expr.expanded())
        if not expr.is_Add and not expr.is_Mul:
            return rebuilt(expr, self.grouped)
        shared, rest = sympy.sift(expr.args, self._is_of_receiver, binary=True)
        return expr.func(self.grouped(expr.func(*shared)), *map(self.grouped, rest))

    def _is_of_receiver(self, expr: Expr) -> bool:
        return bool(p.owns(expr)) and self.is_shared(expr)

    def _split(self, expr: Expr) -> Terms:
        if isinstance(expr, p.Call):
            return self.terms(expr.expanded())
        if expr.is_Add:
            return [term for part in expr.args for term in self.terms(part)]
        if expr.is_Mul:
            return self._of_product(expr)
        if isinstance(expr, p.Sin | p.Cos) and (angles := self._as_sum(expr.args[0])) is not None:
            received, sent = angles
            if isinstance(expr, p.Sin):
                return [(p.Cos(received), p.Sin(sent)), (p.Sin(received), p.Cos(sent))]
            return [(p.Cos(received), p.Cos(sent)), (-p.Sin(received), p.Sin(sent))]
        return [(ONE, expr)]

    def _of_product(self, expr: Expr) -> Terms:
        shared, rest = sympy.sift(expr.args, self._is_of_receiver, binary=True)
        outside, inside = at_receiver(sympy.Mul(*shared)), sympy.Mul(*rest)
        mixed = [factor for factor in rest if p.owns(factor)]
        for factor in mixed if len(mixed) == 1 or len(p.owns(inside)) > 1 else ():
            if (terms := self.terms(factor)) != [(ONE, factor)]:
                others = sympy.Mul(*(other for other in rest if other is not factor))
                return [(outside * a * b, part) for a, left in terms for b, part in self.terms(left * others)]
        return [(outside, inside)]

    def _as_sum(self, expr: Expr) -> tuple[Expr, Expr] | None:
        """A part of the receiver and a part of the sender that add up to `expr`."""
        received = sent = ZERO
        for factor, rest in self.terms(expr):
            if p.owns(rest) or not (factor == ONE or self.is_shared(rest)):
                return None
            received, sent = (received, sent + rest) if factor == ONE else (received + factor * rest, sent)
        return received, sent


def _collected(terms: Terms) -> Terms:
    """Each term costs applications of the operator, so those that can share them are added first."""
    sums: dict[tuple[Expr, frozenset[Expr]], Expr] = {}
    for factor, rest in terms:
        key = factor, frozenset(p.owns(rest))
        sums[key] = sums.get(key, ZERO) + rest
    return [(factor, rest) for (factor, _), rest in sums.items()]
