"""Functions of a node's flat state, split so that what depends on the inputs alone is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy
from sympy import Expr, Symbol

from neurospec.compiler.formulas import Compile
from neurospec.compiler.lowering import Lowering
from neurospec.compiler.scope import Scope
from neurospec.compiler.tape import Function
from neurospec.operators.algebra import Stack
from neurospec.operators.arrays import Array
from neurospec.symbolic import primitives as p

Fields = Sequence[Array]  # each (sample, channel, unit)


@dataclass(frozen=True)
class Staged:
    stack: Stack
    dtype: type
    once: Function
    repeated: Function

    def start(self, inputs: Fields, count: int) -> tuple[Array, list[Array]]:
        """The initial state, which may share memory with anything, and the context for later calls."""
        values, states = self.once(*inputs), len(self.stack.spaces)
        return self.stack.join(values[:states], (count,)), values[states:]

    def __call__(self, state: Array, context: Fields, time: Array = None, driving: Fields = ()) -> Any:
        """A quantity as (sample, size), or a list if there are several. They may share memory with the arguments.

        `time` has one value a sample, and `driving` a field for each symbol that `stages` was given.
        """
        clock = None if time is None else time.reshape(-1, 1, 1).astype(self.dtype)
        fields, states = self.repeated(*context, *self.stack.split(state), clock, *driving), len(self.stack.spaces)
        flat = [self.stack.join(fields[k : k + states], state.shape[:1]) for k in range(0, len(fields), states)]
        return flat[0] if len(flat) == 1 else flat


def stages(
    scope: Scope, compile: Compile, functions: Sequence[Sequence[Sequence[Expr]]], driving: Sequence[Symbol] = ()
) -> list[Staged]:
    """Each function is a list of quantities, and each quantity has an expression for every state."""
    node = scope.node
    starts = [
        node.inlined(start).xreplace({p.TIME: sympy.S.Zero}) if p.TIME in node.needs([start]) else start
        for start in node.initial.values()
    ]
    outputs = ([expr for quantity in function for expr in quantity] for function in functions)
    lowering = Lowering(scope, list(node.inputs), [*node.states, p.TIME, *driving])
    once, *repeated = map(compile, lowering.staged(starts, *outputs))
    stack = Stack([scope.space(state) for state in node.states])
    return [Staged(stack, scope.arrays.dtype, once, function) for function in repeated]
