"""Sums, products and powers that remember how they were written.

sympy reorders and simplifies as it builds: r/41 becomes r·(1/41), and (r - 1e8)/3 becomes r/3 - 1e8/3. That shows
an equation's structure, but in floating point it changes the result. So a user's arithmetic is both: an ordinary
Add, Mul or Pow, which is what gets analysed and differentiated, and the operations as written, which are what runs.
`xreplace` and `rebuilt` keep the written operations. Anything else that takes an expression apart drops them.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import sympy
from sympy import Expr

from neurospec.symbolic import primitives as p

OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}
LARGEST_EXACT_EXPONENT = 64  # exact powers can be endless


class Written(Expr):
    """Starting from the first of `terms`, each of `operations` takes in the next."""

    kind_of: ClassVar[Any]
    operations: tuple[str, ...]
    terms: tuple[Expr, ...]

    def __new__(cls, *args: Expr, **options: Any) -> Any:
        return cls.kind_of(*args, **options)

    @classmethod
    def _from_args(cls, *args: Any, **options: Any) -> Expr:
        return cls.kind_of._from_args(*args, **options)

    @classmethod
    def make_args(cls, expr: Expr) -> tuple[Expr, ...]:
        return cls.kind_of.make_args(expr)

    @property
    def func(self) -> Any:
        return self.kind_of

    @property
    def before_last(self) -> Expr:
        """The value that the last operation starts from."""
        return _replayed(self.operations[:-1], self.terms[:-1])

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _replayed, (self.operations, self.terms)

    def _hashable_content(self) -> tuple[Any, ...]:
        return (*self.operations, *self.terms)

    def _xreplace(self, rule: Mapping[Expr, Expr]) -> tuple[Expr, bool]:
        if self in rule or any(isinstance(old, sympy.Add | sympy.Mul | sympy.Pow) for old in rule):
            return super()._xreplace(rule)  # a part of the simplified form need not be a written term
        changed = rebuilt(self, lambda term: term.xreplace(rule))
        return changed, changed is not self

    def _eval_power(self, exponent: Expr) -> Expr | None:
        """The powers of a product's factors may overflow where that of the product does not."""
        if not self.is_Pow and exponent != -1:
            return None
        power = super()._eval_power(exponent)
        return None if power is None else power.replace(sympy.Abs, p.Abs)


class _Sum(Written, sympy.Add):
    kind_of = sympy.Add


class _Product(Written, sympy.Mul):
    kind_of = sympy.Mul


class _Power(Written, sympy.Pow):
    kind_of = sympy.Pow


def combined(left: Expr, operation: str, right: Expr) -> Expr:
    """`left operation right`, where the operation is one of + - * / **."""
    if operation == "**" and right.is_Rational and max(abs(right.p), right.q) > LARGEST_EXACT_EXPONENT:
        right = sympy.Float(float(right))
    if left.is_Number and right.is_Number:
        return _folded(left, operation, right)
    if (same := _trivial(left, operation, right)) is not None:
        return same
    simple = OPERATIONS[operation](left, right)
    if simple.has(sympy.zoo, sympy.nan):
        return simple
    kind, args = _structure(simple)
    if not _unknowns(left) | _unknowns(right) <= _unknowns(simple):  # r/r has the units of r, and fails where r is 0
        kind, args = _uncancelled(left, operation, right)
    written = Expr.__new__(kind, *args)
    written.is_commutative = True
    written.operations = (*left.operations, operation) if isinstance(left, Written) else (operation,)
    written.terms = (*left.terms, right) if isinstance(left, Written) else (left, right)
    return written


def negated(value: Expr) -> Expr:
    return combined(value, "*", sympy.S.NegativeOne)


def rebuilt(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """`expr` with `change` made to each of its arguments, or to each of its written terms."""
    old = expr.terms if isinstance(expr, Written) else expr.args
    new = tuple(map(change, old))
    if new == old:
        return expr
    return _replayed(expr.operations, new) if isinstance(expr, Written) else expr.func(*new)


def simplified(expr: Expr) -> Expr:
    """sympy's form alone, in which expressions that differ only in how they were written are equal."""
    return expr.func(*map(simplified, expr.args)) if expr.args else expr


def factors_of(expr: Expr) -> list[tuple[Expr, int]]:
    """The factors of a product as written, each with its power: 1, or -1 for a divisor."""
    if isinstance(expr, Written) and (expr.operations[-1], expr.terms[-1]) == ("**", -1):
        return [(factor, -power) for factor, power in factors_of(expr.before_last)]
    if not isinstance(expr, Written) or expr.operations[-1] not in ("*", "/"):
        return [(expr, 1)]
    start = max((k + 1 for k, operation in enumerate(expr.operations) if operation not in ("*", "/")), default=0)
    factors = [(_replayed(expr.operations[:start], expr.terms[: start + 1]), 1)]
    for operation, term in zip(expr.operations[start:], expr.terms[start + 1 :], strict=True):
        factors += [(factor, power if operation == "*" else -power) for factor, power in factors_of(term)]
    return factors


def _replayed(operations: Sequence[str], terms: Sequence[Expr]) -> Expr:
    value = terms[0]
    for operation, term in zip(operations, terms[1:], strict=True):
        value = combined(value, operation, term)
    return value


def _folded(left: Expr, operation: str, right: Expr) -> Expr:
    """What floats give. It stays a whole number or a fraction if that is the same."""
    operate = OPERATIONS[operation]
    with np.errstate(all="ignore"):
        value = operate(np.float64(float(left)), np.float64(float(right)))
    if not np.isfinite(value):  # sympy's answer says why
        return operate(left, right) if right.is_zero else operate(sympy.Float(left), sympy.Float(right))
    exact = operate(left, right)
    is_whole = left.is_Integer and right.is_Integer and exact.is_Integer
    return exact if is_whole or (exact.is_Rational and float(exact) == value) else sympy.Float(float(value))


def _trivial(left: Expr, operation: str, right: Expr) -> Expr | None:
    """The result of an operation that changes nothing, or that switches a term off with a plain 0."""
    is_zero = [side.is_Number and side.is_zero for side in (left, right)]
    if right == 1 and operation in ("*", "/", "**"):
        return left
    if is_zero[1] and operation in ("+", "-"):
        return left
    if (is_zero[0] and operation == "+") or (left == 1 and operation == "*"):
        return right
    if (any(is_zero) and operation == "*") or (is_zero[0] and operation == "/"):
        return sympy.S.Zero
    return None


def _structure(simple: Expr) -> tuple[type[Written], tuple[Expr, ...]]:
    for kind in (_Sum, _Product, _Power):
        if isinstance(simple, kind.kind_of):
            return kind, simple.args
    return _Product, (sympy.S.One, simple)  # as when (r + 1e8) - 1e8 leaves r


def _uncancelled(left: Expr, operation: str, right: Expr) -> tuple[type[Written], tuple[Expr, ...]]:
    if operation == "**":
        return _Power, (left, right)
    kind = _Sum if operation in ("+", "-") else _Product
    right = -right if operation == "-" else 1 / right if operation == "/" else right
    return kind, (*kind.make_args(left), *kind.make_args(right))


def _unknowns(expr: Expr) -> set[Expr]:
    """The names and function values that some arithmetic is made of. abs(u) counts as u, as sqrt(u**2) gives it."""
    if isinstance(expr, sympy.Add | sympy.Mul | sympy.Pow | p.Abs):
        return set().union(*map(_unknowns, expr.args))
    return set() if expr.is_Number else {expr}
