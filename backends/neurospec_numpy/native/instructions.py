"""LLVM's instructions on vectors, as text. It holds this package's words and numbers, and none of a user's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np

from neurospec_numpy.native.program import stored_type

# For each of NumPy's operations, its instruction by the kind of the operands.
OPERATIONS: dict[str, dict[str, str]] = {
    "add": {"f": "fadd", "i": "add", "u": "add", "b": "or"},
    "subtract": {"f": "fsub", "i": "sub", "u": "sub"},
    "multiply": {"f": "fmul", "i": "mul", "u": "mul", "b": "and"},
    "divide": {"f": "fdiv"},
    "remainder": {"i": "urem"},  # of counts, which are never negative
    "bitwise_and": dict.fromkeys("biu", "and"),
    "bitwise_or": dict.fromkeys("biu", "or"),
    "bitwise_xor": dict.fromkeys("biu", "xor"),
    "left_shift": dict.fromkeys("iu", "shl"),
    "right_shift": {"i": "ashr", "u": "lshr"},
    "equal": {"f": "fcmp oeq"} | dict.fromkeys("biu", "icmp eq"),
    "not_equal": {"f": "fcmp une"} | dict.fromkeys("biu", "icmp ne"),
    **{
        name: {"f": f"fcmp o{order}", "i": f"icmp s{order}", "u": f"icmp u{order}"}
        for name, order in (("less", "lt"), ("less_equal", "le"), ("greater", "gt"), ("greater_equal", "ge"))
    },
    "negative": {"f": "fneg"},
    "invert": {"b": "not"},
    "absolute": {"f": "llvm.fabs"},
    **{name: {"f": f"llvm.{name}"} for name in ("sqrt", "floor", "ceil", "rint", "fma", "fmuladd")},
    **{name: {"f": f"libm.{name.replace('arc', 'a')}"} for name in ("erf", "log10", "arctan", "arctan2")},
}


class Value(NamedTuple):
    name: str
    dtype: np.dtype


@cache
def scalar_type(dtype: np.dtype) -> str:
    """As it lies in memory."""
    return {"f4": "float", "f8": "double"}.get(f"{dtype.kind}{dtype.itemsize}", f"i{8 * dtype.itemsize}")


class Function:
    """One function's instructions. Its variables are in memory, from where LLVM lifts them into registers."""

    def __init__(self, lanes: int, declarations: set[str]) -> None:
        self.lanes, self.declarations = lanes, declarations
        self.variables: list[str] = []
        self.lines: list[str] = []

    def text(self, name: str, parameters: str) -> str:
        return "\n".join(
            [f"define {name}({parameters}) noinline nounwind {{", *self.variables, *self.lines, "ret void}"]
        )

    def do(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def variable(self, kind: str, first: str) -> str:
        self.variables.append(f"%a{len(self.variables)} = alloca {kind}")
        self.lines.append(f"store {kind} {first}, ptr %a{len(self.variables) - 1}")
        return f"%a{len(self.variables) - 1}"

    def label(self) -> str:
        self.lines.append("")
        return f"b{len(self.lines)}"

    @contextmanager
    def counting(self, stop: int | str, step: int = 1) -> Iterator[str]:
        """A loop of at least one turn."""
        counter, top, end = self.variable("i64", "0"), self.label(), self.label()
        self.lines.append(f"br label %{top}\n{top}:")
        index = self.do(f"load i64, ptr {counter}")
        yield index
        following = self.do(f"add nuw nsw i64 {index}, {step}")
        self.lines.append(f"store i64 {following}, ptr {counter}")
        goes_on = self.do(f"icmp slt i64 {following}, {stop}")
        self.lines.append(f"br i1 {goes_on}, label %{top}, label %{end}\n{end}:")

    def at(self, pointer: str, offset: int | str) -> str:
        return self.do(f"getelementptr i8, ptr {pointer}, i64 {offset}") if offset else pointer

    def times(self, index: str, factor: int | str) -> str:
        return self.do(f"mul nsw i64 {index}, {factor}")

    def element(self, dtype: np.dtype) -> str:
        return "i1" if dtype.kind == "b" else scalar_type(stored_type(dtype))

    def vector(self, dtype: np.dtype) -> str:
        return f"<{self.lanes} x {self.element(dtype)}>"

    def typed(self, value: Value) -> str:
        return f"{self.vector(value.dtype)} {value.name}"

    def splat(self, kind: str, scalar: str) -> str:
        vector = f"<{self.lanes} x {kind}>"
        first = self.do(f"insertelement {vector} undef, {kind} {scalar}, i32 0")
        return self.do(f"shufflevector {vector} {first}, {vector} undef, <{self.lanes} x i32> zeroinitializer")

    def by_lane(self, kind: str, scalar: Callable[[int], str]) -> str:
        vector = "undef"
        for lane in range(self.lanes):
            vector = self.do(f"insertelement <{self.lanes} x {kind}> {vector}, {kind} {scalar(lane)}, i32 {lane}")
        return vector

    def lane(self, kind: str, vector: str, lane: int) -> str:
        return self.do(f"extractelement <{self.lanes} x {kind}> {vector}, i32 {lane}")

    def call(self, function: str, result: str, kind: str, arguments: list[str]) -> str:
        self.declarations.add(f"declare {result} @{function}({', '.join([kind] * len(arguments))})")
        return self.do(f"call {result} @{function}({', '.join(f'{kind} {argument}' for argument in arguments)})")

    def intrinsic(self, name: str, dtype: np.dtype, arguments: list[str]) -> str:
        vector = self.vector(dtype)
        return self.call(f"{name}.v{self.lanes}f{8 * dtype.itemsize}", vector, vector, arguments)

    def operate(self, operation: str, dtype: np.dtype, operands: list[Value]) -> Value:
        first, names = operands[0], [operand.name for operand in operands]
        if operation == "cast":
            return self.cast(first, dtype)
        if operation == "view":
            return Value(self.do(f"bitcast {self.typed(first)} to {self.vector(dtype)}"), dtype)
        if operation == "where":
            return Value(self.do(f"select {', '.join(map(self.typed, operands))}"), dtype)
        instruction = OPERATIONS[operation][first.dtype.kind]
        if instruction == "not":
            return Value(self.do(f"icmp eq {self.typed(first)}, zeroinitializer"), dtype)
        if instruction.startswith("llvm."):
            return Value(self.intrinsic(instruction, dtype, names), dtype)
        if instruction.startswith("libm."):
            kind, name = self.element(dtype), instruction[5:] + "f" * (dtype == np.float32)
            each = self.by_lane(kind, lambda k: self.call(name, kind, kind, [self.lane(kind, v, k) for v in names]))
            return Value(each, dtype)
        return Value(self.do(f"{instruction} {self.vector(first.dtype)} {', '.join(names)}"), dtype)

    def cast(self, value: Value, dtype: np.dtype) -> Value:
        old, new, sign = stored_type(value.dtype), stored_type(dtype), "s" if value.dtype.kind == "i" else "u"
        if self.element(value.dtype) == self.element(dtype):
            return Value(value.name, dtype)
        if dtype.kind == "b":
            test = "fcmp une" if old.kind == "f" else "icmp ne"
            return Value(self.do(f"{test} {self.typed(value)}, zeroinitializer"), dtype)
        is_wider = new.itemsize > old.itemsize or value.dtype.kind == "b"
        if new.kind == "f":
            instruction = ("fpext" if is_wider else "fptrunc") if old.kind == "f" else f"{sign}itofp"
        elif old.kind == "f":  # out of range it gives no defined value, so fix one
            whole = self.do(f"fptosi {self.typed(value)} to {self.vector(dtype)}")
            return Value(self.do(f"freeze {self.vector(dtype)} {whole}"), dtype)
        else:
            instruction = ("sext" if sign == "s" else "zext") if is_wider else "trunc"
        return Value(self.do(f"{instruction} {self.typed(value)} to {self.vector(dtype)}"), dtype)
