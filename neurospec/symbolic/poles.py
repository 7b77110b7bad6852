"""Rate functions such as u/(1 - exp(-u)), which floats give as 0/0 at u = 0 and as noise beside it.

They are written with exprel(u) = (exp(u) - 1)/u, which is the same function without the pole.
"""

import math
from itertools import product

import sympy
from sympy import Expr

from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import Written, combined, factors_of, rebuilt, simplified
from neurospec.symbolic.node import MAX_INLINED_TERMS


def without_removable_poles(expr: Expr) -> Expr:
    """`expr`, except for each quotient in which exp(u) - 1 and a factor of u vanish together.

    The user's functions are written out only if that shows such a quotient.
    """
    if not has_exponential(expr):
        return expr
    expr = _mended(expr)
    if not expr.has(p.Call) or p.expanded_size(expr) > MAX_INLINED_TERMS:
        return expr
    whole = p.calls_expanded(expr)
    mended = _mended(whole)
    return expr if mended == whole else mended


def has_exponential(expr: Expr) -> bool:
    return expr.has(p.Exp, p.Expm1) or any(has_exponential(call.definition.body) for call in expr.atoms(p.Call))


def _mended(expr: Expr) -> Expr:
    if not expr.has(p.Exp, p.Expm1):
        return expr
    if not isinstance(expr, Written):
        return rebuilt(expr, _mended)
    value = _mended(expr.terms[0])
    for operation, term in zip(expr.operations, expr.terms[1:], strict=True):
        value = _cancelled(combined(value, operation, _mended(term)))
    return value


def _factors(expr: Expr) -> list[tuple[Expr, int]]:
    """As `factors_of`, with u**2 as u times u."""
    factors = []
    for factor, power in factors_of(expr):
        is_square = isinstance(factor, Written) and (factor.operations[-1], factor.terms[-1]) == ("**", 2)
        factors += [(factor.before_last, power)] * 2 if is_square else [(factor, power)]
    return factors


def _cancelled(expr: Expr) -> Expr:
    factors = _factors(expr)
    for index, (factor, power) in enumerate(factors):
        if (found := _as_expm1(factor)) is None:
            continue
        sign, exponent = found
        others, inner = factors[:index] + factors[index + 1 :], factors_of(exponent)
        for outside, inside in product(others, inner):
            ratio = _ratio(inside[0], outside[0]) if outside[1] == -power and inside[1] == 1 else None
            if ratio is not None:
                others.remove(outside)
                inner.remove(inside)
                rest = [(sign * ratio, 1), *inner, (p.Exprel(exponent), 1)]
                return _cancelled(_product([*others, *((part, own * power) for part, own in rest)]))
    return expr


def _as_expm1(expr: Expr) -> tuple[Expr, Expr] | None:
    """c and u, if `expr` is c·(exp(u) - 1)."""
    if isinstance(expr, p.Expm1):
        return sympy.S.One, expr.args[0]
    constant, rest = expr.as_coeff_Add()
    weight, function = rest.as_coeff_Mul()
    return (weight, function.args[0]) if isinstance(function, p.Exp) and (weight + constant).is_zero else None


def _ratio(first: Expr, second: Expr) -> Expr | None:
    """The number that first/second is, if it is one: v + 40 and 0.1*v + 4 vanish together."""
    above, below = (simplified(expr).as_coefficients_dict() for expr in (first, second))
    if not first.free_symbols or above.keys() != below.keys():
        return None
    ratios = [above[term] / below[term] for term in above]
    return ratios[0] if all(math.isclose(ratio, ratios[0], rel_tol=1e-15) for ratio in ratios) else None


def _product(factors: list[tuple[Expr, int]]) -> Expr:
    value = sympy.S.One
    for factor, power in factors:
        value = combined(value, "*" if power == 1 else "/", factor)
    return value
