"""Running a tape inside a JAX trace."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from neurospec.compiler.kinks import KINKS, SWITCHES, behind, switch_value, values_ahead
from neurospec.compiler.tape import Function, Step, Tape, perform
from neurospec.operators.algebra import Adjoint
from neurospec.operators.arrays import Array
from neurospec_jax.arrays import XP, is_traced
from neurospec_jax.slopes import with_slope_of

ARITHMETIC = ("add", "multiply", "divide")


def traced(tape: Tape) -> Function:
    """The tape as JAX code. Call this outside any loop that will use it."""
    _make_transposes(tape)
    sided = [slot for slot, step in tape.steps.items() if step.operation in (*KINKS, *SWITCHES)]
    exact = _exact_steps(tape)

    def run(*arguments: Array) -> list[Array]:
        values = {**tape.constants, **dict(zip(tape.arguments, arguments, strict=True))}
        ahead = jax.lax.stop_gradient(values_ahead(tape, jax.lax.stop_gradient(arguments), sided))
        # sign(x)·g(|x|) has a slope at 0, which the factor sign(0) = 0 would hide. So what follows from a switch
        # is also worked out with it flipped, and gives the slope wherever it gives the same value.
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
            if slot in exact:
                values[slot] = _as_written(step.operation, *here)
            else:
                values[slot] = _one_sided(step.operation, here, later)
            if step.operation in SWITCHES:
                switched[slot] = switch_value(XP, step.operation, here, later)
            elif switched.keys() & set(step.operands):
                others = [switched.get(operand, values[operand]) for operand in step.operands]
                switched[slot] = _one_sided(step.operation, others, later)
        return [finished(slot) for slot in tape.outputs]

    return _traced_once(run, inline=False)


def without_slopes(tape: Tape) -> Function:
    """The same values as `traced` gives, in less time to trace. Its constants become those of the calling trace."""
    _make_transposes(tape)
    exact = _exact_steps(tape)

    def run(*arguments: Array) -> list[Array]:
        values = {**tape.constants, **dict(zip(tape.arguments, arguments, strict=True))}
        for slot, step in tape.steps.items():
            operands = [values[operand] for operand in step.operands]
            if isinstance(step.operation, str) and slot in exact:
                values[slot] = _as_written(step.operation, *operands)
            else:
                values[slot] = perform(XP, step.operation, operands)
        return [values[slot] for slot in tape.outputs]

    return _traced_once(run, inline=True)


def _traced_once(run: Function, inline: bool) -> Function:
    """A solver evaluates a tape many times."""
    jitted = jax.jit(run, inline=inline)
    return lambda *arguments: jitted(*arguments) if is_traced(arguments) else run(*arguments)


def _make_transposes(tape: Tape) -> None:
    """An operator keeps those that it makes, so they must outlive a loop."""
    for step in tape.steps.values():
        if isinstance(step.operation, Adjoint):
            step.operation.apply(np.zeros((1, *step.operation.source.shape), tape.arrays.dtype))


def _exact_steps(tape: Tape) -> set[int]:
    """The arithmetic that XLA must not rewrite: what decides a switch, and offsets."""
    decisive = behind(tape, (slot for slot, step in tape.steps.items() if step.operation in SWITCHES))
    arithmetic = {slot: step for slot, step in tape.steps.items() if step.operation in ARITHMETIC}
    return {slot for slot, step in arithmetic.items() if slot in decisive or _is_offset(tape, step)}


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
        return with_slope_of(value, jnp.where(switch_value(XP, "side", here, ahead) < 0, -here[0], here[0]))
    order = slice(None, None, 1 if operation == "maximum" else -1)
    is_first = switch_value(XP, "greater_equal", here[order], ahead[order]) == 1
    return with_slope_of(value, jnp.where(is_first, *here))
