"""Responses of the form sign(u)·m, which pass on their input's sign and do the rest of the work in m."""

from collections.abc import Iterable

import sympy
from sympy import Expr, Symbol

from neurospec.symbolic import primitives as p


def split_sign(response: Expr, moving: Iterable[Symbol]) -> tuple[Expr, Expr] | None:
    """u and m, where u holds one of the `moving` symbols."""
    product = sympy.factor_terms(response) if response.is_Add else response
    for factor in sympy.Mul.make_args(product):
        if isinstance(factor, p.Sign) and factor.has(*moving) and factor != product:
            return factor.args[0], product / factor
    return None
