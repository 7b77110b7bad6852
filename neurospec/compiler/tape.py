"""Equations as a straight line of array operations: the form that backends run or compile."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from neurospec.compiler.elementwise import element_wise
from neurospec.operators.algebra import Operator
from neurospec.operators.arrays import Array, Arrays

Function = Callable[..., list[Array]]
# The name of an element-wise operation, an operator to apply, or a function of whole fields.
Operation = str | Operator | Callable[..., Array]


@dataclass(frozen=True)
class Step:
    operation: Operation
    operands: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Tape:
    """Values are numbered slots, and a step's slot is higher than its operands'. Calling a tape interprets it.

    Arguments are (sample, channel, unit). An output that is the same for every sample has a sample axis of 1.
    """

    arrays: Arrays
    arguments: tuple[int, ...]
    constants: Mapping[int, Array]
    steps: Mapping[int, Step]
    outputs: tuple[int, ...]
    shapes: Mapping[int, tuple[int, int]]  # each slot's (channel, unit)

    @cached_property
    def last_uses(self) -> dict[int, list[int]]:
        """For each step, the intermediate slots that nothing needs after it."""
        return last_uses({slot: step.operands for slot, step in self.steps.items()}, self.outputs)

    @cached_property
    def _calls(self) -> list[tuple[int, Callable[..., Array], tuple[int, ...], list[int]]]:
        """On a small field, finding a step's function takes longer than calling it, so that is done once."""
        return [
            (slot, _function(self.arrays.xp, step.operation), step.operands, self.last_uses[slot])
            for slot, step in self.steps.items()
        ]

    def __call__(self, *arguments: Array) -> list[Array]:
        values = {**self.constants, **dict(zip(self.arguments, arguments, strict=True))}
        value_of = values.__getitem__
        for slot, function, operands, spent in self._calls:
            values[slot] = function(*map(value_of, operands))
            for operand in spent:
                del values[operand]
        return [values[slot] for slot in self.outputs]


def perform(xp: Any, operation: Operation, operands: Sequence[Array]) -> Array:
    return _function(xp, operation)(*operands)


def _function(xp: Any, operation: Operation) -> Callable[..., Array]:
    if isinstance(operation, str):
        return element_wise(xp, operation)
    return operation if callable(operation) else operation.apply


def last_uses(reads: Mapping[int, Iterable[int]], outputs: Iterable[int]) -> dict[int, list[int]]:
    last = {operand: slot for slot, operands in reads.items() for operand in operands if operand in reads}
    spent: dict[int, list[int]] = {slot: [] for slot in reads}
    for operand in last.keys() - set(outputs):
        spent[last[operand]].append(operand)
    return spent
