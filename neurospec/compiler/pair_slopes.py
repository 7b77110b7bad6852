"""The part of a pairwise term's Jacobian that joins different units, at a point."""

from collections.abc import Mapping

from sympy import Symbol

from neurospec.compiler.lowering import Lowering
from neurospec.compiler.pairwise import separated
from neurospec.compiler.scope import Scope
from neurospec.operators.algebra import Diagonal, Operator, Product, Sum
from neurospec.operators.arrays import Array
from neurospec.symbolic import primitives as p


class PairSlopes:
    """The matrix Wᵢⱼ Gᵢⱼ, for a term `W @ G` whose operand is a slope."""

    def __init__(self, scope: Scope, use: p.Apply, arguments: tuple[Symbol, ...]) -> None:
        self.scope, self.use, self.arguments, self.parts = scope, use, arguments, []
        for factor, part in separated(scope, use, scope.space(use)):
            lowering = Lowering(scope, arguments)
            pairs, fields = lowering.pair_sum(part) if part.is_pairwise else (None, [part.operand])
            self.parts.append((part, pairs, lowering.tape([factor, *fields])))

    def __call__(self, point: Mapping[Symbol, Array]) -> Operator:
        scope, terms = self.scope, []
        for part, pairs, tape in self.parts:
            factor, *fields = tape(*(point[name] for name in self.arguments))
            weights = scope.operator(part)
            if pairs is None:
                inner: Operator = Product([weights, Diagonal(fields[0], weights.source, weights.source)])
            else:
                inner = pairs.as_operator(fields)
            terms.append(Product([Diagonal(factor, inner.target, scope.space(self.use)), inner]))
        return terms[0] if len(terms) == 1 else Sum(terms)
