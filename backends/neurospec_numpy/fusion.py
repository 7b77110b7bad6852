"""Runs a tape with each run of cheap element-wise steps fused into one compiled loop.

The loops give the same bits as NumPy. Powers and exponentials stay with NumPy, so that they do too.
"""

import math
from concurrent.futures import CancelledError
from contextvars import ContextVar
from functools import cached_property, partial
from threading import Event

import numpy as np

from neurospec.compiler.numbers import LargeConstants
from neurospec.compiler.tape import Operation, Tape, last_uses, perform
from neurospec_numpy import kernels
from neurospec_numpy.native.tracing import current_block
from neurospec_numpy.piecewise import Call, PiecewiseTape
from neurospec_numpy.unit_loops import OPERATIONS, UnitLoop

SHORTEST_LOOP = 64  # units; below this a loop is all overhead

cancelled: ContextVar[Event | None] = ContextVar("cancelled", default=None)


class FusedTape:
    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self._work = sum(math.prod(tape.shapes[slot]) for slot in tape.steps if self._is_fusable(slot))
        self._is_large = any(tape.arrays.is_for_pieces(tape.shapes[slot][1]) for slot in tape.steps)
        self._by_band = tape.constants.by_band if isinstance(tape.constants, LargeConstants) else {}

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        if current_block.get() is not None:  # a kernel is being traced, and fuses the steps itself
            return self.tape(*arguments)
        if (event := cancelled.get()) is not None and event.is_set():
            raise CancelledError
        if self._is_large:
            return (self._unfused_pieces if kernels.chosen.get() is False else self._pieces)(*arguments)
        if not self._work:
            return self.tape(*arguments)
        samples = max((len(argument) for argument in arguments if argument is not None), default=1)
        if not kernels.are_worthwhile(samples * self._work, compiler="llvmlite.binding"):
            return self.tape(*arguments)
        values = {**self.tape.constants, **dict(zip(self.tape.arguments, arguments, strict=True))}
        for (function, operands, results, _), spent in self._program:
            values.update(zip(results, function(*[values[operand] for operand in operands]), strict=True))
            for operand in spent:
                del values[operand]
        return [values[slot] for slot in self.tape.outputs]

    def _is_fusable(self, slot: int) -> bool:
        step = self.tape.steps.get(slot)
        return step is not None and step.operation in OPERATIONS and self.tape.shapes[slot][1] >= SHORTEST_LOOP

    @cached_property
    def _program(self) -> list[tuple[Call, list[int]]]:
        """Each call, with the values that nothing needs after it. A loop gives all the outputs of one shape."""
        steps, outputs = self.tape.steps, self.tape.outputs
        stored = {slot for slot in steps if not self._is_fusable(slot)}
        stored |= {operand for slot in stored for operand in steps[slot].operands}
        groups: dict[object, list[int]] = {slot: [slot] for slot in steps if slot in stored}
        for slot in steps:
            if slot in outputs and slot not in stored:
                groups.setdefault(self.tape.shapes[slot], []).append(slot)
        calls = [self._call(tuple(group), stored) for group in groups.values()]
        spent = last_uses({slot: call.operands for call in calls for slot in call.results}, outputs)
        return [(call, spent[call.results[-1]]) for call in calls]

    @cached_property
    def _pieces(self) -> PiecewiseTape:
        return PiecewiseTape(self.tape, [call for call, _ in self._program], self._by_band)

    @cached_property
    def _unfused_pieces(self) -> PiecewiseTape:
        return PiecewiseTape(self.tape, list(map(self._alone, self.tape.steps)), self._by_band)

    def _alone(self, slot: int) -> Call:
        operation = self.tape.steps[slot].operation
        fill = partial(_fill, operation) if isinstance(operation, str) else None
        return Call(partial(_perform, operation), self.tape.steps[slot].operands, (slot,), fill)

    def _call(self, results: tuple[int, ...], stored: set[int]) -> Call:
        steps, inside, read = self.tape.steps, set(results), set[int]()
        for slot in sorted(steps, reverse=True):
            if slot in inside:
                for operand in steps[slot].operands:
                    (inside if self._is_fusable(operand) and operand not in stored else read).add(operand)
        if len(inside) == 1:
            return self._alone(results[0])
        operands = tuple(sorted(read))
        numbers = {slot: index for index, slot in enumerate((*operands, *sorted(inside)))}
        body = [(str(steps[slot].operation), [numbers[o] for o in steps[slot].operands]) for slot in sorted(inside)]
        by_unit = [self.tape.shapes[operand][1] > 1 and operand not in self._by_band for operand in operands]
        loop = UnitLoop(body, [numbers[slot] for slot in results], by_unit, self.tape.arrays.dtype)
        return Call(partial(_run, loop, self.tape.shapes[results[0]]), operands, results, loop)


def _perform(operation: Operation, *operands: np.ndarray) -> list[np.ndarray]:
    return [perform(np, operation, operands)]


def _fill(operation: str, result: np.ndarray, *operands: np.ndarray) -> None:
    if isinstance(function := getattr(np, operation, None), np.ufunc):
        function(*operands, out=result)
    else:
        result[...] = perform(np, operation, operands)


def _run(loop: UnitLoop, shape: tuple[int, int], *operands: np.ndarray) -> list[np.ndarray]:
    results = [np.empty((max(map(len, operands)), *shape), loop.dtype) for _ in loop.results]
    loop(*results, *operands)
    return results
