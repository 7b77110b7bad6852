"""The learning rule that a cost implies for a matrix in it."""

from dataclasses import dataclass

from sympy import Expr, Symbol

from neurospec.spec import schema
from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import ONE, cotangents
from neurospec.symbolic.node import Node, Primitive


@dataclass(frozen=True)
class Hebbian:
    """−∂cost/∂matrix = Σ left·rightᵀ over `pairs`: each weight changes by the product of what is at its two ends.

    At a minimum of the cost the state's own change adds nothing, so this is the whole gradient.
    """

    cost: Expr
    state: Symbol
    use: p.Apply  # where the matrix turns the code into an image
    pairs: tuple[tuple[Expr, Expr], ...]


def hebbian_rules(node: Node) -> list[Hebbian]:
    """One for each matrix that a cost applies to the state which descends it."""
    rules = []
    for state in set(node.costs) & set(node.states):
        cost = node.expanded(node.costs[state])
        for name, operator in node.operators.items():
            if isinstance(operator, Primitive) and isinstance(operator.spec, schema.Matrix):
                uses = [(u, w) for u, w in cotangents(cost, ONE, name) if isinstance(u, p.Apply) and u.operator == name]
                pairs = [(u.operand, -w) if isinstance(u, p.ApplyAdjoint) else (-w, u.operand) for u, w in uses]
                forward = [u for u, _ in uses if not isinstance(u, p.ApplyAdjoint) and u.operand.has(state)]
                if forward and not operator.spec.channels:
                    rules.append(Hebbian(cost, state, forward[0], tuple(pairs)))
    return rules
