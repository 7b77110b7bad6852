"""Noise in a node's equations. Each call of white_noise, normal or poisson has a symbol of its own: a draw."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import sympy
from sympy import Expr, Symbol

from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import rebuilt
from neurospec.symbolic.derivative import leaves, slope
from neurospec.symbolic.node import OUT, Draw, Node

CANNOT_DRIVE = {
    "poisson": "A count in a value that changes in time cannot drive a state. Write the drive of a Poisson process as "
    "rate + sqrt(rate)*white_noise().",
    "normal": "normal() in a value that changes in time cannot drive a state. For noise that changes, write "
    "white_noise() in the drift. For one draw that holds for the whole trial, give normal() an equation of its own.",
}


class NoiseError(Exception):
    """A misuse of noise, in the equation for `name`."""

    def __init__(self, message: str, name: Symbol) -> None:
        super().__init__(message)
        self.name = name


def new_draw(draws: dict[Symbol, Draw], node: str, equation: str, kind: str, rate: Expr | None = None) -> Expr:
    """Add a draw to `draws`, and give the call's value. Editing other equations leaves its stream as it was."""
    earlier = sum(draw.equation.name == equation and draw.kind == kind for draw in draws.values())
    name = p.symbol(f"{kind}[{equation}{f', {earlier + 1}' * bool(earlier)}]")
    draws[name] = Draw(kind, p.symbol(equation), f"{node}.{name}")
    return name if rate is None else p.Poisson(rate, name)


def check_noise(node: Node) -> None:
    """White noise has no value at any one time, so only the terms of a drift can be proportional to it."""
    white = set(node.white_noises)
    for name, draw in node.draws.items():
        equation = draw.equation
        if equation in node.drifts and name not in white:
            raise NoiseError(
                f"In a drift, write white_noise() for noise that changes in time. For one draw that holds for the "
                f"whole trial, give {draw.kind}(...) an equation of its own.",
                equation,
            )
        if name in white and (name in node.needs([OUT, *node.initial.values()]) or not node.drifts):
            raise NoiseError(
                "white_noise() has no value at any one time, so it can only drive a drift, as in "
                "dx/dt = -x + 0.1*white_noise(). Elsewhere, write normal().",
                equation,
            )
    for state, drift in node.drifts.items():
        if node.needs([drift]) & white and not is_affine(node.inlined(drift), white):
            raise NoiseError(
                "white_noise() is infinite at each instant, so a drift can only add it, times any factor. To pass "
                "noise through a function, smooth it first, as in dn/dt = -n/tau + white_noise().",
                state,
            )


def is_affine(expr: Expr, noises: set[Symbol]) -> bool:
    """Whether the noises are only added, each times a factor that holds none."""
    if expr in noises or not expr.has(*noises):
        return True
    if isinstance(expr, p.Apply):
        return is_affine(expr.operand, noises)
    if isinstance(expr, p.Call):
        return is_affine(expr.expanded(), noises)
    if isinstance(expr, p.Where):
        return not expr.args[0].has(*noises) and all(is_affine(branch, noises) for branch in expr.args[1:])
    noisy = [part for part in expr.args if part.has(*noises)]
    return (expr.is_Add or (expr.is_Mul and len(noisy) == 1)) and all(is_affine(part, noises) for part in noisy)


def noise_term(expr: Expr, noises: Iterable[Symbol]) -> Expr:
    """The part of an affine expression that is proportional to the noises."""
    noises, terms = list(noises), []
    for leaf in leaves(expr):
        if leaf.has(*noises):
            inner = leaf.func(leaf.operator, noise_term(leaf.operand, noises)) if isinstance(leaf, p.Apply) else leaf
            terms.append(slope(expr, leaf) * inner)
    return sympy.Add(*terms)


def draws_beside(node: Node, changing: set[Symbol]) -> list[Symbol]:
    """The draws of normal() and poisson() whose own equation depends on any of `changing`."""
    equations = {name: node.variables.get(draw.equation) for name, draw in node.draws.items()}
    return [
        name
        for name, expr in equations.items()
        if name not in node.white_noises and expr is not None and node.needs([expr]) & changing
    ]


def renewed_draws(node: Node) -> list[Symbol]:
    """The draws that a time course makes afresh at each kept time: those beside a state or the time."""
    renewed = draws_beside(node, {*node.states, p.TIME})
    driving = node.needs([*node.drifts.values(), *node.initial.values()])
    for name in renewed:
        if name in driving:
            raise NoiseError(CANNOT_DRIVE[node.draws[name].kind], node.draws[name].equation)
    return renewed


def noise_keys(node: Node) -> set[str]:
    """The parameters that stand in an equation with noise, and so may switch it off."""
    exprs = (*node.variables.values(), *node.drifts.values(), *node.initial.values()) if node.draws else ()
    names = set().union(*(expr.free_symbols for expr in exprs if node.needs([expr]) & set(node.draws)))
    return {parameter.key for name, parameter in node.parameters.items() if name in names}


def without_silent_noise(node: Node, zero_keys: Collection[str]) -> Node:
    """The node without the noise that a parameter of 0 multiplies. It then has a steady state and a Jacobian."""
    zeros = {name: sympy.S.Zero for name, parameter in node.parameters.items() if parameter.key in zero_keys}
    if not node.draws or not zeros:
        return node

    def silenced(expr: Expr) -> Expr:
        if not node.needs([expr]) & set(node.draws):
            return expr
        if (expr.is_Symbol or expr.is_Mul) and expr.xreplace(zeros) == 0:
            return sympy.S.Zero
        expr = rebuilt(expr, silenced)
        return sympy.S.Zero if isinstance(expr, p.Apply) and expr.operand == 0 else expr

    variables = {}
    for name, expr in node.variables.items():
        variables[name] = silenced(expr)
        if variables[name] == 0 and expr != 0:
            zeros[name] = sympy.S.Zero
    drifts, initial = ({name: silenced(expr) for name, expr in table.items()} for table in (node.drifts, node.initial))
    quiet = replace(node, variables=variables, drifts=drifts, initial=initial)
    used = quiet.needs([OUT, *drifts.values(), *initial.values()])
    if used >= set(node.draws):
        return node
    is_kept = {name: quiet.needs([name]) & set(node.draws) <= used for name in variables}
    variables = {name: expr for name, expr in variables.items() if is_kept[name]}
    return replace(quiet, variables=variables, draws={name: draw for name, draw in node.draws.items() if name in used})
