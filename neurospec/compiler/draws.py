"""How many units a draw of noise has."""

from collections.abc import Callable, Mapping

from sympy import Expr, Symbol

from neurospec.operators.spaces import Space
from neurospec.symbolic import primitives as p
from neurospec.symbolic.node import Node


def spaces_of_draws(
    node: Node, known: Mapping[Symbol, Space], space: Callable[[Expr], Space],
    operand_space: Callable[[p.Apply, Space], Space],
) -> dict[Symbol, Space]:  # fmt: skip
    """A draw is as large as any field of its node that it is combined with, so that no two units share it.

    Args:
        known: each draw's space so far.
        space: that of an expression, as far as it is known.
        operand_space: how large an operator's operand may be, if its result is combined with a field of some space.
    """
    found, seen = dict(known), set[tuple[Expr, Space, Space]]()

    def visit(expr: Expr, wanted: Space, receivers: Space, owner: str) -> None:
        if (expr, wanted, receivers) in seen or not node.needs([expr]) & {*found, *node.states}:
            return
        seen.add((expr, wanted, receivers))
        if expr in found:
            found[expr] = found[expr].joined(wanted)
        elif isinstance(expr, p.Apply) and (expanded := node.expanded(expr)) != expr:
            visit(expanded, wanted, receivers, owner)
        elif isinstance(expr, p.Apply):
            visit(expr.operand, operand_space(expr, wanted), wanted, owner)
        elif isinstance(expr, p.Own):
            visit(expr.args[0], receivers, receivers, owner)
        elif not isinstance(expr, Symbol):
            for operand in p.operands(expr):
                visit(operand, wanted, receivers, owner)
        elif _owner(expr) == owner and expr in node.variables:
            visit(node.variables[expr], wanted, wanted, owner)
        elif _owner(expr) == owner and expr in node.drifts and not _pools(node, expr):
            visit(node.drifts[expr], wanted, wanted, owner)
            visit(node.initial[expr], wanted, wanted, owner)

    for name in (*node.variables, *node.states):
        for expr in (node.drifts[name], node.initial[name]) if name in node.drifts else (node.variables[name],):
            visit(expr, space(name), space(name), _owner(name))
    return found


def _owner(name: Symbol) -> str:
    """Nodes that move together are one system, in which each name is node.name, or node.x(t - 0.5) for a delay."""
    return name.name.partition("(")[0].rpartition(".")[0]


def _pools(node: Node, state: Symbol) -> bool:
    """A state that sums or averages a field is meant to be one number."""
    return bool(node.needs([node.drifts[state]]) & {p.SUM, p.MEAN})
