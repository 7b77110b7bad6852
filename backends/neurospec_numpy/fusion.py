"""Runs a tape with each run of cheap element-wise steps fused into one compiled loop.

The loops do the same IEEE operations in the same order as NumPy, so both give the same bits. Powers and
exponentials stay with NumPy, whose vectorised versions are faster than a compiled call for each element.
"""

import math
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextvars import ContextVar
from functools import cached_property, partial
from threading import Event

import numpy as np

from neurospec.compiler.tape import Tape, last_uses, perform
from neurospec.operators.algebra import Operator
from neurospec_numpy import kernels

# Each operation as a scalar expression. One that meets NaN must give NaN, as in neurospec.compiler.elementwise.
SCALAR = {
    "add": "{0} + {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "abs": "abs({0})",
    "sqrt": "sqrt({0})",
    "sign": "one if {0} > zero else -one if {0} < zero else {0} - {0}",
    "side": "one if {0} >= zero else -one if {0} < zero else {0}",
    "maximum": "{0} if ({0} >= {1}) | ({0} != {0}) else {1}",
    "minimum": "{0} if ({0} <= {1}) | ({0} != {0}) else {1}",
    "greater": "one if {0} > {1} else zero if {0} <= {1} else {0} + {1}",
    "greater_equal": "one if {0} >= {1} else zero if {0} < {1} else {0} + {1}",
    "where": "{2} if {0} == zero else {1} if {0} == {0} else {0}",
}
SHORTEST_LOOP = 64  # units; below this a loop is all overhead

cancelled: ContextVar[Event | None] = ContextVar("cancelled", default=None)

Call = tuple[Callable[..., np.ndarray], tuple[int, ...]]


class FusedTape:
    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self._work = sum(math.prod(tape.shapes[slot]) for slot in tape.steps if self._is_fusable(slot))

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        if (event := cancelled.get()) is not None and event.is_set():
            raise CancelledError
        samples = max((len(argument) for argument in arguments if argument is not None), default=1)
        if not kernels.are_worthwhile(samples * self._work):
            return self.tape(*arguments)
        calls, spent = self._program
        values = {**self.tape.constants, **dict(zip(self.tape.arguments, arguments, strict=True))}
        for slot, (function, operands) in calls.items():
            values[slot] = function(*[values[operand] for operand in operands])
            for operand in spent[slot]:
                del values[operand]
        return [values[slot] for slot in self.tape.outputs]

    def _is_fusable(self, slot: int) -> bool:
        step = self.tape.steps.get(slot)
        return step is not None and step.operation in SCALAR and self.tape.shapes[slot][1] >= SHORTEST_LOOP

    @cached_property
    def _program(self) -> tuple[dict[int, Call], dict[int, list[int]]]:
        steps = self.tape.steps
        stored = {slot for slot in steps if not self._is_fusable(slot)}
        stored |= {operand for slot in stored for operand in steps[slot].operands} | set(self.tape.outputs)
        calls = {slot: self._call(slot, stored) for slot in steps if slot in stored}
        return calls, last_uses({slot: operands for slot, (_, operands) in calls.items()}, self.tape.outputs)

    def _call(self, root: int, stored: set[int]) -> Call:
        steps, inside, read = self.tape.steps, {root}, set[int]()
        for slot in sorted(steps, reverse=True):
            if slot in inside:
                for operand in steps[slot].operands:
                    (inside if self._is_fusable(operand) and operand not in stored else read).add(operand)
        if len(inside) == 1:
            return partial(_perform, steps[root].operation), steps[root].operands
        operands = tuple(sorted(read))
        names = {slot: f"v{index}" for index, slot in enumerate((*operands, *sorted(inside)))}
        body = [
            (names[slot], SCALAR[str(steps[slot].operation)].format(*map(names.get, steps[slot].operands)))
            for slot in sorted(inside)
        ]
        by_unit = [self.tape.shapes[operand][1] > 1 for operand in operands]
        return partial(_run, kernels.loop(body, by_unit, self.tape.arrays.dtype), self.tape.shapes[root]), operands


def _perform(operation: str | Operator, *operands: np.ndarray) -> np.ndarray:
    return perform(np, operation, operands)


def _run(loop: Callable[..., None], shape: tuple[int, int], *operands: np.ndarray) -> np.ndarray:
    result = np.empty((max(map(len, operands)), *shape), operands[0].dtype)
    loop(result, *map(np.ascontiguousarray, operands))
    return result
