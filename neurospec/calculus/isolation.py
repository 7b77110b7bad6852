"""Solves `expression = value` for one field by isolating it: undoing the expression from the outside in.

Each step is a closed form, until the unknown appears more than once.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import sympy
from sympy import Expr, Symbol

from neurospec.calculus.determinant import require_regular
from neurospec.calculus.implicit import UNKNOWN, Implicit, Known
from neurospec.calculus.newton import solve_linear
from neurospec.calculus.one_to_one import EVERYTHING, Box, range_of
from neurospec.compiler.intervals import Interval
from neurospec.compiler.scope import Scope
from neurospec.compiler.tape import Tape
from neurospec.errors import SingularError
from neurospec.operators.algebra import Operator
from neurospec.operators.krylov import DENSE_SIZE
from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import simplified
from neurospec.symbolic.node import Node
from neurospec.symbolic.printing import plain
from neurospec.symbolic.signs import split_sign

Signs = Mapping[Expr, np.ndarray]  # of the expressions whose sizes alone are seen

ROUNDING = 1e-5  # responses may come in single precision


def _erfinv(values: np.ndarray) -> np.ndarray:
    from scipy.special import erfinv

    return erfinv(values)


_UNDO: dict[type, Callable[[np.ndarray], np.ndarray]] = {
    p.Exp: np.log,
    p.Expm1: np.log1p,
    p.Log: np.exp,
    p.Log1p: np.expm1,
    p.Log2: np.exp2,
    p.Log10: lambda y: 10**y,
    p.Tanh: np.arctanh,
    p.Erf: _erfinv,
    p.Arctan: lambda y: np.where(np.abs(y) < np.pi / 2, np.tan(y), np.nan),
    p.Sigmoid: lambda y: np.log(y / (1 - y)),
    p.Softplus: lambda y: y + np.log(-np.expm1(-y)),
}


def written_out(node: Node, expr: Expr) -> Expr:
    """With no variables, functions or formulas of operators, and with abs wherever a sign is lost."""

    def with_signs(part: Expr) -> Expr:
        if not part.args:
            return part
        first, *rest = map(with_signs, part.args)
        if isinstance(part, p.SignedPower):
            return p.Sign(first) * p.Abs(first) ** rest[0]
        if part.is_Pow and part.exp.is_Float and float(4 * part.exp).is_integer():
            return with_signs(part.base ** sympy.Rational(part.exp))
        return p.Abs(first) ** rest[0] if part.is_Pow and part.exp.is_even else part.func(first, *rest)

    whole = simplified(node.expanded(p.calls_expanded(node.inlined(expr))))
    return with_signs(whole.replace(sympy.Abs, p.Abs))


class Isolation:
    """Equations in one unknown field, given the fields `names`. Without `searches`, only closed forms are used."""

    def __init__(self, scope: Scope, unknown: Symbol, names: list[Symbol], searches: bool = True) -> None:
        self.scope, self.unknown, self.names, self.searches = scope, unknown, names, searches
        self._tapes: dict[Expr, Tape] = {}
        self._implicit: dict[Expr, Implicit] = {}
        self._regular: set[Operator] = set()

    def value(self, expr: Expr, known: Known) -> np.ndarray:
        if expr not in self._tapes:
            self._tapes[expr] = self.scope.tape(self.names, [expr])
        return self._tapes[expr](*(known[name] for name in self.names))[0]

    def solutions(self, expr: Expr, target: np.ndarray, known: Known, signs: Signs) -> Iterator[np.ndarray]:
        """Candidates, among which is every solution. A sample that a candidate does not solve is not finite in it."""
        if expr == self.unknown:
            yield target
            return
        inner = [operand for operand in p.operands(expr) if operand.has(self.unknown)]
        part = expr.func(*inner) if expr.is_Add or expr.is_Mul else inner[0]
        if part != expr and (len(inner) == 1 or expr.is_Add or expr.is_Mul):
            undone = self._undo(expr, part, target, known, signs)
            if undone is not None:
                yield from self.solutions(part, undone, known, signs)
                return
        if (odd := self._as_odd(expr, signs)) is not None and (way := self._sign_of(odd[1], known)) is not None:
            signed, size = odd
            yield from self.solutions(size, way * np.abs(target), known, {**signs, signed: way * np.sign(target)})
        elif (raised := self._without_root(expr)) is not None:
            yield from self.solutions(raised[0], _not_negative(target) ** raised[1], known, signs)
        else:
            core = _bottleneck(expr, self.unknown)
            for candidate in self._implicit_solutions(expr, core, target, known):
                yield from self.solutions(core, candidate, known, signs)

    def _implicit_solutions(self, expr: Expr, core: Expr, target: np.ndarray, known: Known) -> Iterator[np.ndarray]:
        if expr not in self._implicit:
            self._implicit[expr] = Implicit(self.scope, self.names, expr, core)
        equation, known = self._implicit[expr], {name: known[name] for name in self.names}
        if equation.is_linear:
            yield equation.by_linear_solve(known, target)
        elif self.searches:
            box = self._box(known)
            bounds = {name: box[name] for name in known} | {UNKNOWN: range_of(self.scope, core, box)}
            yield from equation.solutions(known, target, bounds, Isolation)
        else:
            raise SingularError("nothing shows that only one input gives each response")

    def _undo(self, expr: Expr, inner: Expr, y: np.ndarray, known: Known, signs: Signs) -> np.ndarray | None:
        """The value of `inner`, or None if there is no closed form."""
        if self.scope.space(inner).size < self.scope.space(expr).size and not isinstance(expr, p.Apply):
            return None
        others = [operand for operand in p.operands(expr) if not operand.has(self.unknown)]
        match expr:
            case sympy.Add():
                return y - self.value(sympy.Add(*others), known)
            case sympy.Mul():
                if not (factor := self.value(sympy.Mul(*others), known)).all():
                    raise SingularError(f"{plain(sympy.Mul(*others))} is 0, which loses the input")
                return y / factor
            case sympy.Pow() if inner == expr.base:
                power = self.value(expr.exp, known)
                if (power == 0).any() or ((power % 2 == 0).any() and not self._is_size(inner, known)):
                    raise SingularError(f"{plain(expr)} is the same for both signs of {plain(inner)}")
                return np.where(power % 2 == 1, np.sign(y) * np.abs(y) ** (1 / power), _not_negative(y) ** (1 / power))
            case sympy.Pow():
                return np.log(y) / np.log(self.value(expr.base, known))
            case p.Abs():
                size, sign = _not_negative(y), signs[inner] if inner in signs else self._sign_of(inner, known)
                if sign is None or ((sign == 0) & (size > ROUNDING * size.max() + 1e-12)).any():
                    raise SingularError(f"the response is the same for both signs of {plain(inner)}")
                return sign * size
            case p.Apply() if not expr.is_pairwise:
                return self._undo_operator(self.scope.operator(expr), y)
            case p.Maximum() | p.Minimum():
                bound = self.value(others[0], known)
                if (np.abs(y - bound) <= 1e-12 * np.abs(bound)).any():
                    raise SingularError(f"{plain(expr)} is at its bound, which many inputs reach")
                return np.where((y > bound) == isinstance(expr, p.Maximum), y, np.nan)
            case p.Sign() | p.Greater() | p.GreaterEqual() | p.Sin() | p.Cos():
                raise SingularError(f"{plain(expr)} is the same for many inputs")
        return _UNDO[type(expr)](y) if type(expr) in _UNDO else None

    def _undo_operator(self, operator: Operator, values: np.ndarray) -> np.ndarray:
        if operator not in self._regular and operator.target.size >= operator.source.size:
            require_regular(operator)
            self._regular.add(operator)
        return solve_linear(operator, values, DENSE_SIZE)

    def _as_odd(self, expr: Expr, signs: Signs) -> tuple[Expr, Expr] | None:
        """u and m, if `expr` is sign(u)·m and m sees the unknown only through abs(u). A factor u is sign(u)·abs(u)."""
        splits = [split_sign(expr, [self.unknown])]
        for factor in expr.args if expr.is_Mul else ():
            base, power = factor.as_base_exp()
            if power.is_odd and base.has(self.unknown):
                splits.append((base, expr / factor * p.Abs(base) ** power))
        for signed, size in filter(None, splits):
            if not isinstance(signed, p.Abs) and not size.xreplace({p.Abs(signed): sympy.Dummy()}).has(self.unknown):
                return signed, size
        return None

    def _without_root(self, expr: Expr) -> tuple[Expr, float] | None:
        """A power of abs(u)/sqrt(pool), or the like, that is a plain ratio, and which power that is."""
        powers = dict(factor.as_base_exp() for factor in sympy.Mul.make_args(expr))
        roots = [power for base, power in powers.items() if not isinstance(base, p.Abs)]
        if len(powers) < 2 or len(roots) != 1 or not roots[0].is_Number or roots[0].is_integer:
            return None
        return sympy.Mul(*(base ** (power / -roots[0]) for base, power in powers.items())), float(-1 / roots[0])

    def _box(self, known: Known) -> Box:
        ranges = {name: Interval(known[name].min(axis=0)[None], known[name].max(axis=0)[None]) for name in self.names}
        return ranges | {self.unknown: EVERYTHING}

    def _sign_of(self, expr: Expr, known: Known) -> np.ndarray | None:
        """Each unit's sign, if no input can change it."""
        low, high = range_of(self.scope, expr, self._box(known))
        return np.where(low >= 0, 1, -1) if ((low >= 0) | (high <= 0)).all() else None

    def _is_size(self, expr: Expr, known: Known) -> bool:
        return bool((range_of(self.scope, expr, self._box(known)).low >= 0).all())


def _bottleneck(expr: Expr, unknown: Symbol) -> Expr:
    """The largest proper part of `expr` that holds every use of the unknown."""
    parts = (part for part in sympy.preorder_traversal(expr) if part != expr and part.has(unknown))
    return next(part for part in parts if not p.owns(part) and not expr.xreplace({part: sympy.Dummy()}).has(unknown))


def _not_negative(values: np.ndarray) -> np.ndarray:
    slack = ROUNDING * np.abs(values).max(axis=(1, 2), keepdims=True) + 1e-300
    return np.where(values >= -slack, np.abs(values) * (values > 0), np.nan)
