"""Solves `expression = value` for one field, undoing the expression from the outside in.

Each step is a closed form, until the unknown appears more than once. A ratio is then multiplied out and solved by
Newton's method. Where both its sides are linear, as in (2.3), that is one linear solve.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy
from sympy import Expr, Symbol

from neurospec.calculus.determinant import require_regular
from neurospec.compiler.linearise import InfiniteSlopeError, Linearisation
from neurospec.compiler.scope import Scope
from neurospec.engine.dynamics import take
from neurospec.errors import SingularError
from neurospec.operators.algebra import Adjoint, Operator, Product, spread
from neurospec.operators.krylov import Inverse
from neurospec.symbolic import primitives as p
from neurospec.symbolic.jacobian import Jacobians
from neurospec.symbolic.printing import plain

UNKNOWN, TARGET = p.symbol("unknown()"), p.symbol("target()")
NEWTON_STEPS, NEWTON_DENSE_SIZE = 60, 256
ROUNDING = 1e-5  # responses may come in single precision
MAX_SCANNED_UNITS = 10**5
SCAN = np.r_[-np.logspace(3, -4, 141), 0, np.logspace(-4, 3, 141)]
STARTS = (1.0, 0.01, -1.0, 30.0)
_UNDO: dict[type, Callable[[np.ndarray], np.ndarray]] = {
    p.Exp: np.log,
    p.Log: np.exp,
    p.Tanh: np.arctanh,
    p.Arctan: lambda y: np.where(np.abs(y) < np.pi / 2, np.tan(y), np.nan),
    p.Log1p: np.expm1,
    p.Expm1: np.log1p,
    p.Log2: np.exp2,
    p.Log10: lambda y: 10**y,
    p.Sigmoid: lambda y: np.log(y / (1 - y)),
    p.Softplus: lambda y: y + np.log(-np.expm1(-y)),
}


class Peeler:
    """`solutions` yields candidates. A sample that a candidate does not solve is NaN in it."""

    def __init__(self, scope: Scope, unknown: Symbol, known: Mapping[Symbol, np.ndarray]) -> None:
        self.scope, self.unknown, self.known = scope, unknown, known
        self.signs: dict[Expr, np.ndarray] = {}

    def value(self, expr: Expr, unknown: np.ndarray | None = None) -> np.ndarray:
        known = {**self.known, **({} if unknown is None else {self.unknown: unknown})}
        return self.scope.tape(list(known), [expr])(*known.values())[0]

    def solutions(self, expr: Expr, target: np.ndarray) -> Iterator[np.ndarray]:
        if expr == self.unknown:
            yield target
            return
        if isinstance(expr, p.Call):
            yield from self.solutions(expr.expanded(), target)
            return
        if (signed := split_sign(expr, self.unknown)) is not None:
            self._require_no_fold(*signed)
            self.signs[signed[0]] = np.sign(target)
            yield from self.solutions(signed[1], np.abs(target))
            return
        inner = [operand for operand in p.operands(expr) if operand.has(self.unknown)]
        if len(inner) == 1 and (undone := self._undo(expr, inner[0], target)) is not None:
            yield from self.solutions(inner[0], undone)
            return
        core = _bottleneck(expr, self.unknown)
        for candidate in self._newton(expr, core, target):
            yield from self.solutions(core, candidate)

    def _undo(self, expr: Expr, inner: Expr, y: np.ndarray) -> np.ndarray | None:
        if self.scope.space(inner).size < self.scope.space(expr).size and not isinstance(expr, p.Apply):
            return None
        others = [operand for operand in p.operands(expr) if operand != inner]
        match expr:
            case sympy.Add():
                return y - self.value(sympy.Add(*others))
            case sympy.Mul():
                if not (factor := self.value(sympy.Mul(*others))).all():
                    raise SingularError(f"{plain(sympy.Mul(*others))} is 0, which loses the input")
                return y / factor
            case sympy.Pow() | p.SignedPower() if inner == expr.args[0]:
                power = self.value(expr.args[1])
                if isinstance(expr, sympy.Pow) and (power % 2 == 0).any() and not isinstance(inner, p.Abs):
                    raise SingularError(f"{plain(expr)} is the same for both signs of {plain(inner)}")
                is_odd = isinstance(expr, p.SignedPower) | (power % 2 == 1)
                return np.where(is_odd, np.sign(y) * np.abs(y) ** (1 / power), _not_negative(y) ** (1 / power))
            case sympy.Pow():
                return np.log(y) / np.log(self.value(expr.base))
            case p.Abs():
                size = _not_negative(y)
                if inner not in self.signs or ((self.signs[inner] == 0) & (size > ROUNDING * size.max() + 1e-12)).any():
                    raise SingularError(f"{plain(expr)} is the same for both signs of {plain(inner)}")
                return self.signs[inner] * size
            case p.Apply():
                return _solve_linear(self.scope.operator(expr), y)
            case p.Maximum() | p.Minimum():
                if ((y - self.value(others[0])) == 0).any():
                    raise SingularError(f"{plain(expr)} is at its bound, which many inputs reach")
                return np.where((y > self.value(others[0])) == isinstance(expr, p.Maximum), y, np.nan)
            case p.Sign() | p.Greater() | p.GreaterEqual() | p.Sin() | p.Cos():
                raise SingularError(f"{plain(expr)} is the same for many inputs")
        return _UNDO[type(expr)](y) if type(expr) in _UNDO else None

    def _trial_points(self, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        """Weak and strong, dense and sparse."""
        rng = np.random.default_rng(0)
        for size in (1e-3, 1, 1e3):
            for share in (1, 0.3, 0.01):
                yield size * rng.standard_normal((1, *shape)) * np.where(rng.random(shape) < share, 1, 1e-6)

    def _require_no_fold(self, signed: Expr, size: Expr) -> None:
        shape = self.scope.space(self.unknown).shape
        if any((self.value(size, unknown=point) < 0).any() for point in self._trial_points(shape)):
            raise SingularError(
                f"what multiplies sign({plain(signed)}) can be negative, so two inputs share a response"
            )

    def _newton(self, expr: Expr, core: Expr, target: np.ndarray) -> Iterator[np.ndarray]:
        old, space = self.scope, self.scope.space(core)
        spaces = {name: old.space(name) for name in self.known} | {UNKNOWN: space, TARGET: old.space(expr)}
        node = replace(old.node, inputs={name: str(name) for name in spaces}, variables={}, drifts={}, initial={})
        scope = Scope(old.spec, node, spaces, old.numbers, old.arrays)
        forward = expr.xreplace({core: UNKNOWN})
        divisor = sympy.Mul(*(1 / f for f in sympy.Mul.make_args(forward) if f.is_Pow and f.exp == -1))
        mismatch = forward * divisor - TARGET * divisor
        names = tuple(spaces)
        own, jacobian = (Jacobians(node, UNKNOWN).partial(each) for each in (forward, mismatch))
        if own is None or jacobian is None:
            raise SingularError(f"{plain(expr)} is the same for many inputs")
        linear, evaluate = Linearisation(scope, jacobian, names), scope.tape(names, [mismatch, forward - TARGET])

        def point(guess: np.ndarray) -> list[np.ndarray]:
            return [*self.known.values(), guess, target]

        # A map that is singular everywhere, as a ratio with no constant is, shows it at any point.
        anywhere = [value[:1] for value in point(np.random.default_rng(0).uniform(0.5, 1.5, (1, *space.shape)))]
        slopes = Linearisation(scope, own, names)
        require_regular(slopes(dict(zip(names, anywhere, strict=True))))
        is_affine = not any(slope.has(UNKNOWN) for slope in linear.slopes)
        if not is_affine and not forward.has(p.Apply) and space.size <= MAX_SCANNED_UNITS:
            is_size = isinstance(core.base if core.is_Pow else core, p.Abs)
            scan = SCAN[(SCAN >= 0) | (not is_size), None, None] + np.zeros(space.shape)
            rises = np.diff(evaluate(*anywhere[:-2], scan, 0 * anywhere[-1])[1], axis=0)
            if ((rises > 0).any(axis=0) & (rises < 0).any(axis=0)).any():
                raise SingularError(f"{plain(expr)} both rises and falls, so inputs share responses")
        for start in (0.0,) if is_affine else STARTS:
            guess = np.full((len(target), *space.shape), start)
            try:
                for _ in range(1 if is_affine else NEWTON_STEPS):
                    residual = spread(evaluate(*point(guess))[0], old.space(expr))
                    step = _solve_linear(
                        linear(dict(zip(names, point(guess), strict=True))), residual, NEWTON_DENSE_SIZE
                    )
                    guess = _damped(guess, step, residual, lambda trial: evaluate(*point(trial))[0])
                    if (_length(step) <= 1e-11 * _length(guess)).all():
                        break
            except (SingularError, InfiniteSlopeError):
                pass  # this start leads nowhere
            is_solved = _length(evaluate(*point(guess))[1]) <= 1e-8 * _length(target) + 1e-12
            solved = np.flatnonzero(is_solved & (not is_affine))
            for some in np.split(solved, range(1, len(solved))) if space.size > NEWTON_DENSE_SIZE else [solved]:
                with suppress(InfiniteSlopeError):  # in a dead zone, the inputs nearby give the same response
                    if len(some):
                        require_regular(slopes(dict(zip(names, take(point(guess), some), strict=True))))
            yield np.where(is_solved, guess, np.nan)


def split_sign(expr: Expr, unknown: Symbol) -> tuple[Expr, Expr] | None:
    """For sign(u)·m, where m sees the unknown only through abs(u): u and m."""
    for factor in sympy.Mul.make_args(expr):
        if isinstance(factor, p.Sign) and factor.has(unknown) and factor != expr:
            rest = expr / factor
            if not rest.xreplace({p.Abs(factor.args[0]): UNKNOWN}).has(unknown):
                return factor.args[0], rest
    return None


def _bottleneck(expr: Expr, unknown: Symbol) -> Expr:
    """The largest proper part of `expr` that holds every use of the unknown."""
    parts = (part for part in sympy.preorder_traversal(expr) if part != expr and part.has(unknown))
    return next(part for part in parts if not expr.xreplace({part: UNKNOWN}).has(unknown))


def _solve_linear(operator: Operator, values: np.ndarray, dense_size: int | None = None) -> np.ndarray:
    """In the least-squares sense, if the operator is overcomplete."""
    if operator.target.size < operator.source.size:
        raise SingularError(f"an operator takes {operator.source.size} values to {operator.target.size}")
    if dense_size is None:  # a fixed operator, not a step of Newton's
        require_regular(operator)
    if operator.target.size > operator.source.size:
        operator, values = Product([Adjoint(operator), operator]), operator.adjoint(values)
        dense_size = NEWTON_DENSE_SIZE
    solved = np.isfinite(values).all(axis=(1, 2), keepdims=True)
    return np.where(solved, Inverse(operator, dense_size).apply(np.where(solved, values, 0)), np.nan)


def _damped(
    guess: np.ndarray, step: np.ndarray, residual: np.ndarray, at: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Halve each sample's step until its residual falls."""
    step, before = np.nan_to_num(step), _length(residual)
    for _ in range(30):
        if (better := _length(at(guess - step)) <= before).all():
            break
        step = np.where(better, step, step / 2)
    return guess - step


def _length(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(values).sum(axis=(1, 2), keepdims=True))


def _not_negative(values: np.ndarray) -> np.ndarray:
    slack = ROUNDING * np.abs(values).max(axis=(1, 2), keepdims=True) + 1e-300
    return np.where(values >= -slack, np.abs(values) * (values > 0), np.nan)
