"""Running a tape inside a JAX trace, or compiled, on NumPy's arrays."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from neurospec.compiler.tape import Function, Tape, perform
from neurospec.operators.algebra import Adjoint
from neurospec.operators.arrays import Array
from neurospec_jax.arrays import XP, full_precision, is_traced

MOST_PADDING = 64  # a short batch is stretched by up to this factor, to reuse what was compiled for a longer one


def traced(tape: Tape) -> Function:
    """The tape as JAX code. Call this outside any loop that will use it."""
    for step in tape.steps.values():
        if isinstance(step.operation, Adjoint):  # it keeps the transposes that it makes, so they must outlive a loop
            step.operation.apply(np.zeros((1, *step.operation.source.shape), tape.arrays.dtype))

    def run(*arguments: Array) -> list[Array]:
        values = {**tape.constants, **dict(zip(tape.arguments, arguments, strict=True))}
        # sign(x)·g(|x|) has a slope at 0, which the factor sign(0) = 0 would hide. Where the other factor is 0
        # too, the product is the same with sign(0) = 1, and its slope is then the one from the right.
        from_right: dict[int, Array] = {}
        for slot, step in tape.steps.items():
            operands = [values[operand] for operand in step.operands]
            if step.operation == "sign":
                from_right[slot] = perform(XP, "side", operands)
            elif step.operation == "multiply" and from_right.keys() & set(step.operands):
                sided = [from_right.get(operand, values[operand]) for operand in step.operands]
                from_right[slot] = XP.multiply(*sided)
                operands = [
                    own if side is own else jnp.where(other == 0, side, own)
                    for own, side, other in zip(operands, sided, reversed(sided), strict=True)
                ]
            values[slot] = perform(XP, step.operation, operands)
        return [values[slot] for slot in tape.outputs]

    return run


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
            return jax.tree.map(lambda values: np.array(values)[:count], self.compiled(*arguments))
