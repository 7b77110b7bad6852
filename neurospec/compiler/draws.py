"""How many units a draw of noise has."""

from collections.abc import Callable, Mapping

from sympy import Expr, Symbol

from neurospec.operators.spaces import Space
from neurospec.symbolic import primitives as p
from neurospec.symbolic.node import Node


def spaces_of_draws(
    node: Node, known: Mapping[Symbol, Space], space: Callable[[Expr], Space], source: Callable[[p.Apply], Space]
) -> dict[Symbol, Space]:
    """A draw is as large as any field of its node that it is combined with, so that no two units share it.

    Args:
        known: each draw's space so far.
        space: that of an expression, as far as it is known.
        source: what an operator says of the size of its operand, or a scalar space.
    """
    found, seen = dict(known), set[tuple[Expr, Space]]()

    def visit(expr: Expr, wanted: Space, owner: str) -> None:
        if (expr, wanted) in seen or not node.needs([expr]) & {*found, *node.states}:
            return
        seen.add((expr, wanted))
        if expr in found:
            found[expr] = found[expr].joined(wanted)
        elif isinstance(expr, p.Apply):
            sizes = (space(expr.operand), source(expr), wanted)
            visit(expr.operand, next((size for size in sizes if size.size > 1), wanted), owner)
        elif not isinstance(expr, Symbol):
            for operand in p.operands(expr):
                visit(operand, wanted, owner)
        elif _owner(expr) == owner and expr in node.variables:
            visit(node.variables[expr], wanted, owner)
        elif _owner(expr) == owner and expr in node.drifts and not _pools(node, expr):
            visit(node.drifts[expr], wanted, owner)
            visit(node.initial[expr], wanted, owner)

    for name in (*node.variables, *node.states):
        for expr in (node.drifts[name], node.initial[name]) if name in node.drifts else (node.variables[name],):
            visit(expr, space(name), _owner(name))
    return found


def _owner(name: Symbol) -> str:
    """Nodes that move together are one system, in which each name is node.name."""
    return name.name.rpartition(".")[0]


def _pools(node: Node, state: Symbol) -> bool:
    """A state that sums or averages a field is meant to be one number."""
    return bool(node.needs([node.drifts[state]]) & {p.SUM, p.MEAN})
