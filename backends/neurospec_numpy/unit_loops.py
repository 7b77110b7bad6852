"""Element-wise steps as one compiled loop, whose vectors run along the units of fields as NumPy holds them.

It does the same IEEE operations as NumPy, so both give the same bits.
"""

import struct
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from neurospec_numpy.native.instructions import Function, Value
from neurospec_numpy.native.products import REGISTER_BYTES

# Where NumPy's C interface keeps an array's data and its shape. Reading them from Python would take longer than a loop.
DATA, SHAPE = object.__basicsize__, object.__basicsize__ + 16


class _Steps:
    """Each public method is an operation. One that meets NaN gives NaN, as in neurospec.compiler.elementwise."""

    def __init__(self, code: Function, dtype: np.dtype) -> None:
        self._code, self._dtype = code, dtype
        self._zero, self._one, self._minus_one = (
            Value(code.splat(code.element(dtype), number), dtype) for number in ("0.0", "1.0", "-1.0")
        )

    def _do(self, operation: str, *operands: Value) -> Value:
        return self._code.operate(operation, self._dtype, list(operands))

    def _if(self, a: Value, comparison: str, b: Value, then: Value, otherwise: Value) -> Value:
        return self._do("where", self._code.operate(comparison, np.dtype(bool), [a, b]), then, otherwise)

    def add(self, a: Value, b: Value) -> Value:
        return self._do("add", a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        return self._do("multiply", a, b)

    def divide(self, a: Value, b: Value) -> Value:
        return self._do("divide", a, b)

    def abs(self, a: Value) -> Value:
        return self._do("absolute", a)

    def sqrt(self, a: Value) -> Value:
        return self._do("sqrt", a)

    def sign(self, a: Value) -> Value:
        rest = self._if(a, "less", self._zero, self._minus_one, self._do("subtract", a, a))
        return self._if(a, "greater", self._zero, self._one, rest)

    def side(self, a: Value) -> Value:
        return self._if(a, "greater_equal", self._zero, self._one, self._if(a, "less", self._zero, self._minus_one, a))

    def maximum(self, a: Value, b: Value) -> Value:
        return self._if(a, "not_equal", a, a, self._if(a, "greater_equal", b, a, b))

    def minimum(self, a: Value, b: Value) -> Value:
        return self._if(a, "not_equal", a, a, self._if(a, "less_equal", b, a, b))

    def greater(self, a: Value, b: Value) -> Value:
        return self._if(a, "greater", b, self._one, self._if(a, "less_equal", b, self._zero, self.add(a, b)))

    def greater_equal(self, a: Value, b: Value) -> Value:
        return self._if(a, "greater_equal", b, self._one, self._if(a, "less", b, self._zero, self.add(a, b)))

    def where(self, condition: Value, yes: Value, no: Value) -> Value:
        return self._if(condition, "equal", self._zero, no, self._if(condition, "equal", condition, yes, condition))


OPERATIONS = frozenset(name for name in vars(_Steps) if not name.startswith("_"))


class UnitLoop:
    """Called as loop(*results, *operands), with arrays (sample, channel, unit). The results must be contiguous.

    Args:
        steps: each operation and its operands. The loop's own operands are numbered first, and then its steps.
        results: the numbers of the values to give.
        by_unit: whether each operand has a value for every unit. A sample or channel axis of 1 broadcasts.
    """

    def __init__(
        self, steps: Sequence[tuple[str, Sequence[int]]], results: Sequence[int], by_unit: Sequence[bool], dtype: type
    ) -> None:
        self.steps, self.results, self.by_unit, self.dtype = steps, results, by_unit, np.dtype(dtype)
        self.lanes = REGISTER_BYTES // self.dtype.itemsize
        self._table = struct.Struct(f"{len(results) + len(by_unit)}P")
        self._in_vectors = self._compiled(self.lanes)

    def __call__(self, *arrays: np.ndarray) -> None:
        results, units = arrays[: len(self.results)], arrays[0].shape[2]
        operands = [np.ascontiguousarray(a if a.strides[0] else a[:1], self.dtype) for a in arrays[len(results) :]]
        if results[0].size:
            kernel = self._in_vectors if units >= self.lanes else self._one_by_one
            kernel(self._table.pack(*map(id, results), *map(id, operands)), None, None, units, None)

    @cached_property
    def _one_by_one(self) -> Any:
        return self._compiled(lanes=1)

    def _compiled(self, lanes: int) -> Callable[..., None]:
        from neurospec_numpy.native.machine import compiled

        code = Function(lanes, set())
        arrays = [_loaded(code, "ptr", "%arrays", 8 * k) for k in range(len(self.results) + len(self.by_unit))]
        shape = _loaded(code, "ptr", arrays[0], SHAPE)
        samples, channels = _loaded(code, "i64", shape), _loaded(code, "i64", shape, 8)
        with code.counting(samples) as sample, code.counting(channels) as channel:
            self._along_units(code, [self._row(code, array, sample, channel) for array in arrays])
        text = code.text("void @kernel", "ptr %arrays, ptr %unused, ptr %spare, i64 %units, ptr %stop")
        return compiled("\n".join([*sorted(code.declarations), text]))

    def _row(self, code: Function, array: str, sample: str, channel: str) -> str:
        shape = _loaded(code, "ptr", array, SHAPE)
        samples, channels, units = (_loaded(code, "i64", shape, 8 * axis) for axis in range(3))
        sample, channel = _at_most(code, sample, samples, 1), _at_most(code, channel, channels, 1)
        row = code.do(f"add i64 {code.times(sample, channels)}, {channel}")
        return code.at(_loaded(code, "ptr", array, DATA), code.times(code.times(row, units), self.dtype.itemsize))

    def _along_units(self, code: Function, rows: list[str]) -> None:
        element, vector, size = code.element(self.dtype), code.vector(self.dtype), self.dtype.itemsize
        written, read, steps = rows[: len(self.results)], rows[len(self.results) :], _Steps(code, self.dtype)
        shared = [code.splat(element, _loaded(code, element, row)) for row in read]
        with code.counting("%units", code.lanes) as unit:
            place = code.times(_at_most(code, unit, "%units", code.lanes), size)  # the last vector may overlap
            values = [
                Value(code.do(f"load {vector}, ptr {code.at(row, place)}, align {size}") if varies else one, self.dtype)
                for row, varies, one in zip(read, self.by_unit, shared, strict=True)
            ]
            for operation, operands in self.steps:
                values.append(getattr(steps, operation)(*(values[operand] for operand in operands)))
            for row, result in zip(written, self.results, strict=True):
                code.lines.append(f"store {code.typed(values[result])}, ptr {code.at(row, place)}, align {size}")


def _loaded(code: Function, kind: str, pointer: str, offset: int = 0) -> str:
    return code.do(f"load {kind}, ptr {code.at(pointer, offset)}")


def _at_most(code: Function, index: str, length: str, margin: int) -> str:
    return code.call("llvm.smin.i64", "i64", "i64", [index, code.do(f"sub i64 {length}, {margin}")])
