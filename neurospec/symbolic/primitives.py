"""The functions that equations are made of.

Every symbol is a real scalar that stands for one unit of a field, and `Apply` is the only thing that looks at
other units. sympy's own abs, sign, Max and Piecewise are avoided: their derivatives bring in DiracDelta, re and im.
So are its exp, log and the like, which rewrite themselves: exp(a + b) becomes a product whose factors may overflow.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy
from sympy import Expr, Symbol


def symbol(name: str) -> Symbol:
    return Symbol(name, real=True)


TIME = Symbol("t")  # not declared real, so it differs from a user's own t
KEY = symbol("key[0]"), symbol("key[1]")  # two words that number the white noise of a trial
OPERAND = symbol("·")  # a formula of operators is an expression that is linear in this


class OperatorName(Symbol):
    """An operator of the node, by name."""


SUM, MEAN = OperatorName("sum()"), OperatorName("mean()")


class Real(sympy.Function):
    is_real = True
    is_commutative = True

    @classmethod
    def _should_evalf(cls, arg: Any) -> int:
        return -1

    def _eval_evalf(self, prec: int) -> None:
        return None  # sympy would look for a function of the same name in mpmath


class Apply(Real):
    """`A @ v`."""

    @property
    def operator(self) -> OperatorName:
        return self.args[0]

    @property
    def operand(self) -> Expr:
        return self.args[1]

    @property
    def is_pairwise(self) -> bool:
        return bool(owns(self.operand))


class ApplyAdjoint(Apply):
    """`A.T @ v`."""


class Own(Real):
    """`own(v)`: inside an operator's operand, the receiving unit's value."""


def owns(expr: Expr) -> list[Own]:
    """Each own(v) in `expr` that no operator in it has taken."""
    if isinstance(expr, Apply | Own):
        return [expr] if isinstance(expr, Own) else []
    return list(dict.fromkeys(own for argument in expr.args for own in owns(argument)))


class Abs(Real):
    @classmethod
    def eval(cls, value: Expr) -> Expr | None:
        return value if isinstance(value, Abs) else None


class Sign(Real):
    pass


class Side(Real):
    """The sign, but +1 at 0. Slopes use it, so that a slope at a kink is the one from the right."""

    def _eval_power(self, exponent: Expr) -> Expr | None:
        return (self if exponent % 2 else sympy.S.One) if exponent.is_Integer else None


class SignedPower(Real):
    """sign(x)·|x|^g."""


class Maximum(Real):
    pass


class Minimum(Real):
    pass


class Sigmoid(Real):
    pass


class Softplus(Real):
    pass


class Exp(Real):
    pass


class Expm1(Real):
    pass


class Exprel(Real):
    """(exp(x) - 1)/x, and 1 at 0."""


class Log(Real):
    pass


class Log1p(Real):
    pass


class Log2(Real):
    pass


class Log10(Real):
    pass


class Sin(Real):
    pass


class Cos(Real):
    pass


class Tanh(Real):
    pass


class Arctan(Real):
    pass


class Erf(Real):
    pass


# By the name that each has in an equation, on a tape, and in NumPy or SciPy.
SMOOTH_FUNCTIONS: dict[str, type[Real]] = {
    function.__name__.lower(): function
    for function in (Exp, Expm1, Exprel, Log, Log1p, Log2, Log10, Sin, Cos, Tanh, Arctan, Erf, Sigmoid, Softplus)
}


class Greater(Real):
    """1 where a > b, else 0."""


class GreaterEqual(Real):
    """1 where a ≥ b, else 0."""


class Where(Real):
    @classmethod
    def eval(cls, condition: Expr, yes: Expr, no: Expr) -> Expr | None:
        return yes if yes == no else None


class Poisson(Real):
    """A count with the given rate, at the quantile of a standard normal draw."""


class Gradient(Real):
    """gradient(cost, x), until the node's other equations are known."""


class Opaque(sympy.AtomicExpr):
    """Carries a Python value inside an expression, out of reach of substitution."""

    is_real = True
    is_commutative = True
    is_number = False
    content: Any

    def __new__(cls, content: Any) -> "Opaque":
        self = super().__new__(cls)
        self.content = content
        return self

    def __getnewargs__(self) -> tuple[Any]:
        return (self.content,)

    def _hashable_content(self) -> tuple[Any]:
        return (self.content,)

    def _sympystr(self, printer: Any) -> str:
        return f"{type(self).__name__}({self.content})"


class Ones(Opaque):
    """1 at every unit of the expression that it holds, whose value it does not need."""

    def _xreplace(self, rule: Any) -> tuple[Expr, bool]:
        if self in rule:
            return rule[self], True
        renamed = Ones(self.content.xreplace({old: new for old, new in rule.items() if getattr(new, "is_Symbol", 0)}))
        return renamed, renamed != self


@dataclass(frozen=True, order=False)
class Definition:
    """A user's element-wise function. After its own arguments come the outer names that its body uses."""

    name: str
    variables: tuple[Symbol, ...]
    body: Expr
    arity: int
    closed_form: Expr | None = None  # what to print, where the body takes pains over rounding

    @cached_property
    def _key(self) -> str:
        return f"{self.name}{self.variables}{sympy.srepr(self.body)}"

    def __lt__(self, other: "Definition") -> bool:  # sympy sorts the terms of a sum
        return self._key < other._key

    def __gt__(self, other: "Definition") -> bool:
        return other < self

    def __str__(self) -> str:
        return self.name


class Call(Real):
    """A call of a user's function, kept by name so that it prints as f(x) and its slope as f′(x)."""

    @property
    def definition(self) -> Definition:
        return self.args[0].content

    def expanded(self) -> Expr:
        return self.definition.body.xreplace(dict(zip(self.definition.variables, self.args[1:], strict=True)))


def expanded_size(expr: Expr, sizes: Mapping[Expr, int] | None = None) -> int:
    """The number of terms once every call is written out."""
    inner = [expanded_size(operand, sizes) for operand in operands(expr)]
    if isinstance(expr, Call):
        return expanded_size(expr.definition.body, dict(zip(expr.definition.variables, inner, strict=True)))
    return (sizes or {}).get(expr, 1) + sum(inner)


def calls_expanded(expr: Expr) -> Expr:
    while calls := expr.atoms(Call):
        expr = expr.xreplace({call: call.expanded() for call in calls})
    return expr


def operands(expr: Expr) -> tuple[Expr, ...]:
    """The arguments that are values."""
    return expr.args[1:] if isinstance(expr, Apply | Call) else expr.args
