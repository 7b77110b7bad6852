"""A test, unit by unit, that nearby paths converge, so that the errors of a loose step cannot change the outcome.

Each operator is replaced by the extremes of its gain, and each saturating function's slope by its true extremes over
all arguments. What is left is a small matrix for each unit, of its states' effects on each other. If no such matrix
has a real eigenvalue near or above 0, no unit and no group of units, however small, is on a separatrix.

With one state and one operator A this also proves stability, for any time constants. The Jacobian is then similar to
-diag(rate) + diag(±a)·A·diag(a), whose symmetric part the test makes negative definite. With more, it treats each
unit's neighbours as like itself, and so the end point is tested for stability too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations, permutations, product

import numpy as np
import sympy
from sympy import Expr, Symbol
from sympy.combinatorics import Permutation

from neurospec.compiler.jumps import jump_levels
from neurospec.compiler.scope import Scope
from neurospec.operators.algebra import Operator, Product, Total
from neurospec.operators.arrays import Arrays
from neurospec.solvers.definiteness import gain_bounds, large_pool
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.lanczos import eigenvalue_bounds, skew_part, symmetric_part
from neurospec.solvers.slopes import slope_range
from neurospec.solvers.uniqueness import balanced
from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import leaves, slope

MARGIN = 0.1  # of its own decay, that a unit must keep
MAX_STATES, MAX_CORNERS = 4, 64


@dataclass(frozen=True)
class Contraction:
    margin: Expr  # positive at every unit where paths converge
    proves_stability: bool


def find_contraction(dynamics: Dynamics, inhibition_bias: float, by_structure: bool = False) -> Contraction | None:
    """None if the equations do not lend themselves to the test.

    An operator's asymmetry matters only between units that excite and units that inhibit. It must be charged to one
    kind or the other, and an `inhibition_bias` above 1 spares inhibition at the cost of excitation.
    Gains that are bounded `by_structure` cost little, but the bounds are wider, and only large pools have them.
    """
    drifts, rates, states = dynamics.written_out, dynamics.rates, dynamics.node.states
    if drifts is None or rates is None or 0 in rates or not dynamics.has_known_numbers or dynamics.forces.can_stick:
        return None
    scope = dynamics.scope.with_arrays(Arrays(dynamics.arrays.dtype))
    pools = sorted({pool for drift in drifts for pool in _outermost_pools(drift, states)}, key=str)
    is_nested = any(_outermost_pools(_series(pool)[-1].operand, states) for pool in pools)
    # In a pairwise term, each pair has a gain of its own.
    is_pairwise = any(use.is_pairwise for pool in pools for use in _series(pool))
    jumps = (level for drift in drifts for level in jump_levels(scope, drift, set(states)))
    if len(states) > MAX_STATES or is_nested or is_pairwise or next(jumps, None) is not None:
        return None
    bounder = _Bounder(scope, pools, partial(_gain_range, bias=inhibition_bias, by_structure=by_structure))
    if any(not values for values in bounder.extremes.values()):
        return None
    matrix = [[-bounder.slope(drift, state) for state in states] for drift in drifts]
    if not bounder.is_sound or np.prod([len(values) for values in bounder.extremes.values()]) > MAX_CORNERS:
        return None
    margins = set()
    for values in product(*bounder.extremes.values()):
        corner = dict(zip(bounder.extremes, map(sympy.Float, values), strict=True))
        corner = {name: value if value else sympy.S.Zero for name, value in corner.items()}
        entries = [[entry.xreplace(corner) for entry in row] for row in matrix]
        # The sums of principal minors are the characteristic polynomial's coefficients. If all are positive, it has
        # no root that is real and not negative.
        for order in range(1, len(states) + 1):
            groups = list(combinations(range(len(states)), order))
            alone = sympy.Add(*(sympy.Mul(*(rates[k] for k in group)) for group in groups))
            margins.add(sympy.Add(*(_minor(entries, group) for group in groups)) - MARGIN * alone)
    margin = reduce(p.Minimum, sorted(margins, key=sympy.default_sort_key))
    if all(scope.space(state).shape != scope.space(margin).joined(scope.space(state)).shape for state in states):
        return None
    return Contraction(margin, len(states) == 1 and len(pools) <= 1)


def _outermost_pools(expr: Expr, states: tuple[Symbol, ...]) -> set[p.Apply]:
    if not expr.has(*states):
        return set()
    if isinstance(expr, p.Apply):
        return {expr}
    return {pool for part in expr.args for pool in _outermost_pools(part, states)}


def _series(pool: p.Apply) -> list[p.Apply]:
    """Operators that follow each other directly, as in `A @ B @ x`, which are one linear map."""
    return [pool, *_series(pool.operand)] if isinstance(pool.operand, p.Apply) else [pool]


class _Bounder:
    """Takes slopes with a symbol for each gain and each bounded slope. `extremes` lists the values to try for each."""

    def __init__(self, scope: Scope, pools: list[p.Apply], gain_range: Callable[..., list[float]]) -> None:
        self.scope, self.states = scope, scope.node.states
        self.extremes: dict[Symbol, list[float]] = {}
        self.is_sound = True
        self.gains: dict[p.Apply, Symbol] = {}
        self.steepness: dict[Expr, Symbol | None] = {}
        for pool in pools:
            self.gains[pool] = gain = Symbol(" ".join(f"{type(use).__name__} {use.operator}" for use in _series(pool)))
            if gain not in self.extremes:
                first, *others = map(scope.operator, _series(pool))
                self.extremes[gain] = gain_range(Product([first, *others]) if others else first, scope.arrays.dtype)
            elif len(self.extremes[gain]) == 2:  # an operator that acts twice may do its worst at a gain in between
                self.extremes[gain].append(sum(self.extremes[gain]) / 2)

    def slope(self, expr: Expr, state: Symbol, is_pooled: bool = False) -> Expr:
        if not expr.has(state):
            return sympy.S.Zero
        if expr == state:
            return sympy.S.One
        if isinstance(expr, p.Apply):
            return self.gains[expr] * self.slope(_series(expr)[-1].operand, state, is_pooled=True)
        if expr.is_Add:
            return sympy.Add(*(self.slope(term, state, is_pooled) for term in expr.args))
        factor, rest = expr.as_independent(*self.states, as_Add=False)
        if factor != 1:
            return factor * self.slope(rest, state, is_pooled)
        moving = [part for part in p.operands(expr) if part.has(*self.states)]
        inner = [leaf for leaf in leaves(expr) if leaf.has(*self.states)]
        # As a function of its one moving argument, or failing that of the one state or pool in it.
        for argument in (parts[0] for parts in (moving, inner) if len(parts) == 1):
            if (steepness := self._steepness(expr, argument)) is not None:
                return steepness * self.slope(argument, state, is_pooled)
        # What is left is tested at points. That suits a power, but a function that uses a leaf twice may hide a peak.
        whole = p.calls_expanded(expr) if isinstance(expr, p.Call) else expr
        coupled = [leaf for leaf in inner if is_pooled or isinstance(leaf, p.Apply)]
        self.is_sound &= all(whole.count(leaf) == 1 for leaf in coupled)
        return sympy.Add(
            *(self._partial(expr, part) * self.slope(part, state, is_pooled) for part in dict.fromkeys(moving))
        )

    def _steepness(self, expr: Expr, argument: Expr) -> Symbol | None:
        key = sympy.Tuple(expr, argument)
        if key not in self.steepness:
            function, self.steepness[key] = _of_argument(expr, argument, self.states[0]), None
            if (bounds := slope_range(self.scope, function, self.states[0])) is not None:
                least, most = bounds[0].values.min(), bounds[1].values.max()
                if max(-least, most) < 1e12:
                    self.steepness[key] = name = sympy.Dummy()
                    self.extremes[name] = [0 if abs(end) < 1e-9 * (most - least) else end for end in (least, most)]
        return self.steepness[key]

    def _partial(self, expr: Expr, argument: Expr) -> Expr:
        stand_in = sympy.Dummy(real=True)
        arguments = (stand_in if part == argument else part for part in expr.args)
        return slope(expr.func(*arguments), stand_in).xreplace({stand_in: argument})


def _of_argument(expr: Expr, argument: Expr, x: Symbol) -> Expr:
    """`expr` with x in the place of `argument`."""
    if argument in expr.args and not isinstance(argument, Symbol | p.Apply):
        return expr.func(*(x if part == argument else part for part in expr.args))
    return expr.xreplace({argument: x})


def _minor(matrix: list[list[Expr]], group: tuple[int, ...]) -> Expr:
    terms = (
        Permutation(order).signature()
        * sympy.Mul(*(matrix[row][group[k]] for row, k in zip(group, order, strict=True)))
        for order in permutations(range(len(group)))
    )
    return sympy.Add(*terms)


def _gain_range(operator: Operator, dtype: type[np.floating], bias: float, by_structure: bool) -> list[float]:
    """The least and greatest gain, or nothing if they cannot be bounded."""
    if isinstance(operator, Total):
        return [0, operator.weight * operator.source.layout.size]
    if (bounds := _structural_bounds(operator) if by_structure else _measured_bounds(operator, dtype)) is None:
        return []
    least, most, asymmetry = bounds
    return [least - asymmetry / bias, most + asymmetry * bias]


def _structural_bounds(operator: Operator) -> tuple[float, float, float] | None:
    if (pool := large_pool(operator)) is None:
        return None
    bounds = gain_bounds(pool, np.ones(len(pool.weights)))
    return (bounds.least, bounds.most, bounds.asymmetry) if np.isfinite(bounds).all() else None


def _measured_bounds(operator: Operator, dtype: type[np.floating]) -> tuple[float, float, float] | None:
    """Below and above the eigenvalues of the symmetric part, and above the norm of the rest."""
    if operator.source.shape != operator.target.shape:
        return None
    with np.errstate(all="ignore"):
        loop, shape = next(balanced(operator, dtype)), operator.source.shape
        symmetric = eigenvalue_bounds(partial(symmetric_part, loop), shape, dtype, steps=50)
        skew = eigenvalue_bounds(lambda v: -skew_part(loop, skew_part(loop, v)), shape, dtype, steps=12)
    return None if symmetric is None or skew is None else (*symmetric, max(skew[1], 0) ** 0.5)
