"""Running a tape inside a JAX trace, or compiled, on NumPy's arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from neurospec.compiler.kinks import KINKS, SWITCHES, behind, thrown, values_ahead
from neurospec.compiler.tape import Function, Step, Tape, perform
from neurospec.operators.algebra import Adjoint
from neurospec.operators.arrays import Array
from neurospec_jax.arrays import XP, full_precision, is_traced
from neurospec_jax.slopes import with_slope_of

ARITHMETIC = ("add", "multiply", "divide")
MOST_PADDING = 64  # a short batch is stretched by up to this factor, to reuse what was compiled for a longer one


def traced(tape: Tape) -> Function:
    """The tape as JAX code. Call this outside any loop that will use it."""
    for step in tape.steps.values():
        if isinstance(step.operation, Adjoint):  # it keeps the transposes that it makes, so they must outlive a loop
            step.operation.apply(np.zeros((1, *step.operation.source.shape), tape.arrays.dtype))

    sided = [slot for slot, step in tape.steps.items() if step.operation in (*KINKS, *SWITCHES)]
    decisive = behind(tape, (slot for slot in sided if tape.steps[slot].operation in SWITCHES))

    def run(*arguments: Array) -> list[Array]:
        values = {**tape.constants, **dict(zip(tape.arguments, arguments, strict=True))}
        ahead = jax.lax.stop_gradient(values_ahead(tape, jax.lax.stop_gradient(arguments), sided))
        # sign(x)·g(|x|) has a slope at 0, which the factor sign(0) = 0 would hide. So what follows from a switch
        # is also worked out with it thrown, and gives the slope wherever it gives the same value.
        switched: dict[int, Array] = {}

        def finished(slot: int) -> Array:
            if slot not in switched:
                return values[slot]
            own, other = values[slot], switched[slot]
            return with_slope_of(own, jnp.where(own == other, other, own))

        for slot, step in tape.steps.items():
            if not isinstance(step.operation, str):
                values[slot] = perform(XP, step.operation, list(map(finished, step.operands)))
                continue
            here, later = ([at.get(operand) for operand in step.operands] for at in (values, ahead))
            if step.operation in ARITHMETIC and (slot in decisive or _is_offset(tape, step)):
                values[slot] = _as_written(step.operation, *here)
            else:
                values[slot] = _one_sided(step.operation, here, later)
            if step.operation in SWITCHES:
                switched[slot] = thrown(XP, step.operation, here, later)
            elif switched.keys() & set(step.operands):
                others = [switched.get(operand, values[operand]) for operand in step.operands]
                switched[slot] = _one_sided(step.operation, others, later)
        return [finished(slot) for slot in tape.outputs]

    compiled = jax.jit(run)  # so that a solver which evaluates it many times traces it once
    return lambda *arguments: compiled(*arguments) if is_traced(arguments) else run(*arguments)


def _is_offset(tape: Tape, step: Step) -> bool:
    return step.operation == "add" and not tape.constants.keys().isdisjoint(step.operands)


def _as_written(operation: str, first: Array, second: Array) -> Array:
    """XLA merges constants, and divides by multiplying. That loses small terms beside an offset, and breaks ties.

    It cannot see through a choice, so each value that it might rewrite passes through one that changes nothing.
    """
    value = perform(XP, operation, [first, second])
    if not is_traced(value):
        return value
    exact = first / jnp.where(jnp.isnan(first), first, second) if operation == "divide" else value
    return with_slope_of(jnp.where(jnp.isnan(exact), jnp.nan, exact), value)


def _one_sided(operation: str, here: Sequence[Array], ahead: Sequence[Array]) -> Array:
    """An operation that takes its slope at a kink from the side which lies ahead."""
    value = perform(XP, operation, here)
    if operation not in KINKS or not is_traced(here):
        return value
    if operation == "abs":
        return with_slope_of(value, jnp.where(thrown(XP, "side", here, ahead) < 0, -here[0], here[0]))
    order = slice(None, None, 1 if operation == "maximum" else -1)
    is_first = thrown(XP, "greater_equal", here[order], ahead[order]) == 1
    return with_slope_of(value, jnp.where(is_first, *here))


class Compiled:
    """A JAX function of arrays with samples first, to be called with NumPy's. JAX's own settings are left as found."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.compiled, self.counts = function, jax.jit(function), set[int]()

    def __call__(self, *arguments: Any) -> Any:
        if is_traced(arguments) or not arguments:
            return self.function(*arguments)
        count = max(map(len, jax.tree.leaves(arguments)), default=1)
        padded = min((n for n in self.counts if 1 < count <= n <= MOST_PADDING * count), default=count)
        self.counts.add(padded)
        if padded > count:
            arguments = jax.tree.map(lambda a: a[np.arange(padded) % count] if len(a) == count else a, arguments)
        with jax.enable_x64(True), full_precision():  # for this thread and this call alone
            results = self.compiled(*arguments)
        # Inside a trace, known arguments give traced results too.
        return jax.tree.map(lambda v: (v if isinstance(v, jax.core.Tracer) else np.array(v))[:count], results)
