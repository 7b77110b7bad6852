"""Element-wise slopes, and gradients built from them. An `Apply` is a leaf to both, and so is an `Own`."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from math import factorial

import sympy
from sympy import Expr

from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import negated, rebuilt
from neurospec.symbolic.pairwise import transposed, with_operand

ZERO, ONE = sympy.S.Zero, sympy.S.One
EXPREL_SERIES_RANGE, EXPREL_SERIES_TERMS = 0.1, 11

_SLOPES: dict[type, Callable[[Expr], Expr]] = {
    p.Abs: p.Side,
    p.Exp: p.Exp,
    p.Expm1: p.Exp,
    p.Log: lambda x: 1 / x,
    p.Log1p: lambda x: 1 / (1 + x),
    p.Log2: lambda x: 1 / (p.Log(2) * x),
    p.Log10: lambda x: 1 / (p.Log(10) * x),
    p.Sin: p.Cos,
    p.Cos: lambda x: -p.Sin(x),
    p.Tanh: lambda x: 1 - p.Tanh(x) ** 2,
    p.Arctan: lambda x: 1 / (1 + x**2),
    p.Erf: lambda x: 2 / sympy.sqrt(sympy.pi) * p.Exp(-(x**2)),
    p.Sigmoid: lambda x: p.Sigmoid(x) * p.Sigmoid(-x),
    p.Softplus: p.Sigmoid,
}


def leaves(expr: Expr) -> list[Expr]:
    """The symbols and outermost operator applications, of which `expr` is an element-wise function."""
    if isinstance(expr, p.Apply | p.Own | sympy.Symbol):
        return [expr]
    return list(dict.fromkeys(leaf for operand in p.operands(expr) for leaf in leaves(operand)))


def gate_of(expr: Expr) -> Expr | None:
    """A factor that switches `expr` off over a whole region, as the slope of relu does."""
    gates = (factor for factor in sympy.Mul.make_args(expr) if isinstance(factor, p.Where) and ZERO in factor.args[1:])
    return next(gates, None)


def times(first: Expr, second: Expr) -> Expr:
    """A product of slopes, which is 0 where either is switched off even if the other is infinite there."""
    for gated, other in ((first, second), (second, first)):
        if other != ONE and (gate := gate_of(gated)) is not None:
            rest = other * sympy.Mul(*(factor for factor in sympy.Mul.make_args(gated) if factor != gate))
            return p.Where(gate.args[0], *(times(branch, rest) if branch != ZERO else ZERO for branch in gate.args[1:]))
    return first * second


def slope(expr: Expr, leaf: Expr) -> Expr:
    """∂expr/∂leaf at each unit. It is one-sided at a kink, and takes no account of a jump."""
    if expr == leaf:
        return ONE
    if isinstance(expr, p.Apply | p.Own) or not expr.has(leaf):
        return ZERO
    if isinstance(expr, p.Maximum | p.Minimum):
        first, second = expr.args
        order = (first, second) if isinstance(expr, p.Maximum) else (second, first)
        return p.Where(p.GreaterEqual(*order), slope(first, leaf), slope(second, leaf))
    if isinstance(expr, p.Where):
        return p.Where(expr.args[0], slope(expr.args[1], leaf), slope(expr.args[2], leaf))
    inner = ((index, slope(argument, leaf)) for index, argument in enumerate(expr.args))
    partials = ((one_sided(_partial(expr, index), lambda u: u.has(leaf)), by) for index, by in inner if by != ZERO)
    return sympy.Add(*(times(partial, by) for partial, by in partials))


def one_sided(value: Expr, moves: Callable[[Expr], bool]) -> Expr:
    """A slope is taken just past the point, where the sign of whatever moves is no longer 0."""
    if not value.has(p.Sign) or isinstance(value, p.Greater | p.GreaterEqual):  # a comparison stays as written
        return value
    value = rebuilt(value, lambda part: one_sided(part, moves))
    return p.Side(*value.args) if isinstance(value, p.Sign) and moves(value) else value


def oriented(operand: Expr) -> Expr:
    """The same pairwise operand, written so that where two units tie, `slope` has every kink look the same way.

    Otherwise relu(d) - relu(-d) would have a slope of 2 between equal units.
    """
    if not p.owns(operand) or isinstance(operand, p.Own):
        return operand
    if isinstance(operand, p.Call):
        return operand if (inner := oriented(operand.expanded())) == operand.expanded() else inner
    operand = rebuilt(operand, oriented)
    if not isinstance(operand, p.Abs | p.Maximum | p.Minimum):
        return operand
    level = (operand.args[0] - sum(operand.args[1:])) * (-1 if isinstance(operand, p.Minimum) else 1)
    if sympy.Add(*(slope(level, own) for own in p.owns(level))).could_extract_minus_sign():
        return operand
    return p.Abs(negated(operand.args[0])) if isinstance(operand, p.Abs) else operand.func(*operand.args[::-1])


def _partial(expr: Expr, index: int) -> Expr:
    """The slope of the outermost function in one of its arguments."""
    x = expr.args[0]
    match expr:
        case sympy.Add():
            return ONE
        case sympy.Mul():
            return sympy.Mul(*expr.args[:index], *expr.args[index + 1 :])
        case sympy.Pow() | p.SignedPower():
            base, exponent = p.Abs(x) if isinstance(expr, p.SignedPower) else x, expr.args[1]
            if index == 0:  # sympy's own g·x**g/x is NaN at 0
                return exponent * base ** (exponent - 1)
            return expr * p.Log(p.Where(p.Greater(p.Abs(x), 0), base, 1))
        case p.Sign() | p.Side() | p.Greater() | p.GreaterEqual() | p.Poisson():
            return ZERO
        case p.Exprel():
            return p.Call(p.Opaque(_exprel_slope()), x)
        case p.Call():
            derived = _derived(expr.definition, index - 1)
            call = p.Call(p.Opaque(derived), *expr.args[1:])
            # A simple slope reads better written out, and a gate must be in sight of `times`.
            return call.expanded() if derived.body.is_Atom or gate_of(derived.body) is not None else call
    return _SLOPES[type(expr)](x)


@cache
def _exprel_slope() -> p.Definition:
    """Near 0 the closed form is a difference of nearly equal numbers, so there it is Taylor's series."""
    x, series = sympy.Dummy("x", real=True), ZERO
    for k in reversed(range(EXPREL_SERIES_TERMS)):
        series = series * x + (k + 1) / factorial(k + 2)
    closed_form = (p.Exp(x) - p.Exprel(x)) / x
    body = p.Where(p.Greater(p.Abs(x), EXPREL_SERIES_RANGE), closed_form, series)
    return p.Definition("exprel′", (x,), body, 1, closed_form)


@lru_cache(maxsize=1024)
def _derived(function: p.Definition, index: int) -> p.Definition:
    variable = function.variables[index]
    name = f"{function.name}′" if function.arity == 1 and index == 0 else f"∂{function.name}/∂{variable.name}"
    return p.Definition(name, function.variables, slope(function.body, variable), function.arity)


def cotangents(expr: Expr, seed: Expr, by: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Reverse-mode differentiation: each leaf that holds `by`, at any depth, with the weight that reaches it.

    For a cost and a seed of 1, the weights of the leaf x sum to the gradient by x, and the gradient by the
    matrix in `A @ v` is that leaf's weight times vᵀ.
    """
    for leaf in leaves(expr):
        if not leaf.has(by):
            continue
        weight = times(slope(expr, leaf), seed)
        yield leaf, weight
        if isinstance(leaf, p.Apply) and leaf.is_pairwise:
            for inner in (inner for inner in leaves(leaf.operand) if inner.has(by)):
                pairs = slope(leaf.operand, inner)
                if isinstance(inner, p.Own):
                    yield from cotangents(inner.args[0], weight * with_operand(leaf, pairs), by)
                else:
                    yield from cotangents(inner, transposed(leaf, weight, pairs), by)
        elif isinstance(leaf, p.Apply):
            if leaf.operator in (p.SUM, p.MEAN):
                ones = p.Ones(leaf.operand)
                total = weight if weight.is_number else p.Apply(p.SUM, weight)
                weight = total * ones / (p.Apply(p.SUM, ones) if leaf.operator == p.MEAN else 1)
            else:
                weight = (p.Apply if isinstance(leaf, p.ApplyAdjoint) else p.ApplyAdjoint)(leaf.operator, weight)
            yield from cotangents(leaf.operand, weight, by)


def gradient(cost: Expr, by: Expr, seed: Expr = ONE) -> Expr:
    return sympy.Add(*(weight for leaf, weight in cotangents(cost, seed, by) if leaf == by))


def adjoint(body: Expr) -> Expr:
    """The adjoint of an expression that is linear in OPERAND."""
    return gradient(body, p.OPERAND, seed=p.OPERAND)
