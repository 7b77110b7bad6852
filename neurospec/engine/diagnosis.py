"""Turning a failed solve or a non-finite value into a message that names the node, the equation and the cause."""

from collections.abc import Mapping

import numpy as np
import sympy
from sympy import Expr, Symbol

from neurospec.compiler.pairwise import REFUSAL
from neurospec.compiler.scope import Scope
from neurospec.compiler.staging import Fields
from neurospec.errors import ConvergenceError, DivergenceError, NumericalError, OscillationError, option
from neurospec.operators.arrays import Arrays
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.solution import Solution, Status
from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import Written
from neurospec.symbolic.derivative import leaves
from neurospec.symbolic.printing import plain

Point = Mapping[Symbol, np.ndarray]  # one sample of each input and state, and the time


def explain_not_finite(scope: Scope, point: Point, outputs: list[Expr], sample: int) -> NumericalError:
    scope = scope.with_arrays(Arrays(scope.arrays.dtype))
    node = scope.node

    def value(expr: Expr) -> np.ndarray:
        with np.errstate(all="ignore"):
            return scope.tape(list(point), [expr])(*(np.asarray(v, scope.arrays.dtype) for v in point.values()))[0]

    def fails(expr: Expr) -> bool:
        return not np.isfinite(value(expr)).all()

    equation = next((name for name in outputs if fails(node.drifts.get(name, name))), None)
    if equation is None:
        return NumericalError(f"The state of node {node.name!r} becomes NaN or infinite for sample {sample}.")
    expr = node.drifts.get(equation, equation)
    while True:  # down to the innermost part that fails
        if expr in node.variables:
            equation, expr = expr, node.variables[expr]
        elif isinstance(expr, p.Where) and not fails(expr.args[0]):
            expr = expr.args[1] if fails(p.Where(expr.args[0], expr.args[1], 0)) else expr.args[2]
        elif isinstance(expr, Written) and fails(expr.before_last):
            expr = expr.before_last
        elif inner := next((operand for operand in _parts(expr) if fails(operand)), None):
            expr = inner
        elif isinstance(expr, p.Call):
            expr = expr.expanded()
        else:
            break
    cause = "overflows" + " single precision: try double" * (scope.arrays.dtype is np.float32)
    if isinstance(expr, p.Apply) and expr.is_pairwise:
        cause = REFUSAL
    if isinstance(expr, p.Poisson):
        cause = f"has a negative rate ({value(expr.args[0]).min():.3g}). relu(rate) may be what is meant"
    if isinstance(expr, sympy.Pow | p.Log | p.Log2 | p.Log10):
        base, is_power = value(expr.args[0]), isinstance(expr, sympy.Pow)
        if np.isnan(value(expr)).any() and (base < 0).any():
            cause = f"takes {'a fractional power' if is_power else 'the log'} of a negative number ({base.min():.3g})"
            cause += ". signed_power(x, g) or relu(x) may be what is meant" * is_power
        elif (base == 0).any():
            cause = "divides by zero" if is_power else "takes the log of zero"
    owner, text = node.texts.get(equation, (node.name, str(equation)))
    return NumericalError(
        f"Node {owner!r} gives NaN or infinity for sample {sample}: {plain(expr)} {cause}.\n    {text}"
    )


def _parts(expr: Expr) -> list[Expr]:
    """Those that have a value for each unit, as a pairwise operand has not."""
    return leaves(expr.operand) if isinstance(expr, p.Apply) and expr.is_pairwise else list(p.operands(expr))


def raise_failure(dynamics: Dynamics, inputs: Fields, solution: Solution, samples: np.ndarray) -> None:
    """`samples` numbers the rows, for the message."""
    failed = np.flatnonzero(np.asarray(solution.status) != Status.DONE)
    if not len(failed):
        return
    index, node = int(failed[0]), dynamics.scope.node
    status, sample = solution.status[index], samples[index]
    if status == Status.NOT_FINITE:
        width = dynamics.size if solution.state.ndim == 2 else dynamics.recorded.size
        state = np.asarray(solution.state[index]).reshape(-1, width)[-1:]
        fields = (dynamics.stack if width == dynamics.size else dynamics.recorded).split(state)
        point = dict(zip(node.inputs, (field[index : index + 1] for field in inputs), strict=True))
        point |= dict(zip((*node.states, *node.delays), fields, strict=False)) | {p.TIME: np.zeros((1, 1, 1))}
        point |= {name: np.zeros((1, *dynamics.scope.space(name).shape)) for name in node.draws}
        raise explain_not_finite(dynamics.scope, point, [*node.states, *node.variables], sample)
    problem = {
        Status.DIVERGED: "diverges: its state grows without bound. Weaken the excitation, or add a saturation",
        Status.OSCILLATES: "oscillates or chatters, so it has no steady state. Ask for a time course, with "
        + option("time=...", "--time"),
        Status.DECLINED: "takes more steps within its longest delay than can be kept. Use a smaller image, a "
        "shorter delay or a looser tolerance",
        Status.TOO_SLOW: "is still moving at the step limit: it is very stiff, or chatters across a jump",
    }[status]
    equations = "".join(f"\n    {node.texts[state][1]}" for state in node.states)
    raise {Status.DIVERGED: DivergenceError, Status.OSCILLATES: OscillationError}.get(status, ConvergenceError)(
        f"Node {node.name!r} {problem} (sample {sample}, after {solution.steps[index]} steps).{equations}"
    )
