"""Which signs and comparisons make an expression jump. Many do not: sign(x)·|x| is continuous."""

import copy
from collections.abc import Iterator

import numpy as np
import sympy
from sympy import Expr

from neurospec.compiler.numbers import Constant
from neurospec.compiler.scope import Scope
from neurospec.operators.arrays import DOUBLE
from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import leaves
from neurospec.symbolic.node import TooLargeError

SWITCHES = (p.Sign, p.Greater, p.GreaterEqual)
DRAWS, HALVINGS = 64, 70
PLACES = np.r_[-np.logspace(6, -6, 49), np.logspace(-6, 6, 49)]


def jump_levels(scope: Scope, expr: Expr, moving: set[sympy.Symbol]) -> Iterator[Expr]:
    """For each switch that the `moving` symbols can flip and at which `expr` jumps: what crosses 0 there.

    The parameters' values are not used, so a jump that only their present values close still counts.
    """
    node = scope.node
    try:
        pending = [node.inlined(expr)]
    except TooLargeError:  # taken apart, a switch is not seen to cancel, which errs on the safe side
        pending = [expr, *(node.variables[name] for name in node.variables_behind([expr]))]
    while pending:
        part = p.calls_expanded(pending.pop())
        pending += [leaf.args[-1] for leaf in leaves(part) if isinstance(leaf, p.Apply | p.Own)]
        for level in dict.fromkeys(_levels(part)):
            variables = [leaf for leaf in leaves(level) if node.needs([leaf]) & moving]
            if not all(_is_continuous(scope, part, level, variable) for variable in variables):
                yield level


def _levels(expr: Expr) -> Iterator[Expr]:
    if isinstance(expr, SWITCHES):
        yield expr.args[0] - sum(expr.args[1:])
    if expr.is_Pow and isinstance(expr.base, p.Abs) and expr.exp.is_negative:  # x/|x| is a sign too
        yield expr.base.args[0]
    if not isinstance(expr, p.Apply | p.Own):
        for operand in p.operands(expr):
            yield from _levels(operand)


def _independent_parts(expr: Expr, variable: Expr) -> list[Expr]:
    """The symbols and the outermost functions without `variable`. Such a function, as (a > 4), may open a jump."""
    if variable in leaves(expr):
        return (
            []
            if expr == variable
            else [part for operand in p.operands(expr) for part in _independent_parts(operand, variable)]
        )
    if expr.is_Add or expr.is_Mul or expr.is_Pow or expr.is_number:
        return [part for operand in expr.args for part in _independent_parts(operand, variable)]
    return [expr]


def _is_continuous(scope: Scope, expr: Expr, level: Expr, variable: Expr) -> bool:
    """Whether the gap across each zero of `level` closes as it is approached, at random values of all the rest."""
    rng, plain = np.random.default_rng(0), copy.copy(scope)
    plain.arrays = DOUBLE
    conditions = expr.atoms(p.Greater, p.GreaterEqual) | {choice.args[0] for choice in expr.atoms(p.Where)}

    def drawn(part: Expr) -> np.ndarray:
        if part in conditions:
            return rng.integers(2, size=DRAWS).astype(float)
        return rng.uniform(0.3, 3, DRAWS) if scope.node.is_constant(part) else 3 * rng.standard_normal(DRAWS)

    others = {part: drawn(part) for part in _independent_parts(expr, variable)}

    def value(of: Expr, places: np.ndarray, draws: np.ndarray) -> np.ndarray:
        known = {leaf: values[draws] for leaf, values in others.items()} | {variable: places}
        found = plain.constant(of, {leaf: Constant(values[:, None, None]) for leaf, values in known.items()})
        return found.values[:, 0, 0]

    draws, places = (grid.ravel() for grid in np.meshgrid(np.arange(DRAWS), PLACES, indexing="ij"))
    levels = value(level, places, draws)
    crossings = np.flatnonzero((np.sign(levels[:-1]) * np.sign(levels[1:]) < 1) & (draws[:-1] == draws[1:]))
    draws, left, right, side = draws[crossings], places[crossings], places[crossings + 1], np.sign(levels[crossings])
    for _ in range(HALVINGS):
        stays = np.sign(value(level, middle := (left + right) / 2, draws)) == side
        left, right = np.where(stays, middle, left), np.where(stays, right, middle)
    with np.errstate(all="ignore"):
        wide, narrow = (
            [value(expr, left + way * width * np.maximum(abs(left), 1e-6), draws) for way in (-1, 1)]
            for width in (1e-9, 1e-13)
        )
        gap = abs(np.subtract(*narrow))
        stays_open = (gap > abs(np.subtract(*wide)) / 2) & (gap > 1e-9 * abs(narrow[0]))
    return bool(np.isfinite(gap).any() and not stays_open.any())
