"""A scheduled program as a module for LLVM.

Its entry takes the scratch memory, the constants, each argument's address and stride, the count of samples, and a
flag that tells it to stop. Constants are no part of the text, so other parameters reuse what was compiled.
"""

from typing import Any

import numpy as np

from neurospec_numpy.native import products
from neurospec_numpy.native.instructions import Function, Value, scalar_type
from neurospec_numpy.native.memory import ALIGNMENT, Memory
from neurospec_numpy.native.program import (
    REDUCTIONS,
    Access,
    Buffer,
    Control,
    Fused,
    Map,
    Product,
    Statement,
    stored_type,
)

POINTERS = "ptr noalias %scratch, ptr noalias %constants, ptr %arguments"
PASSED = "ptr %scratch, ptr %constants, ptr %arguments"


class Module:
    def __init__(self, block: list[Statement], lanes: int) -> None:
        # The scratch memory begins with the number of each lane's sample.
        self.lanes, self.memory = lanes, Memory(block, lanes, reserved=max(ALIGNMENT, 8 * lanes))
        self.declarations: set[str] = set()
        self.functions: dict[str, str] = {}
        self.constants = bytearray()
        self._places: dict[Buffer, int] = {}
        self._tilings: dict[int, products.Tiling] = {}  # by the place of their panels
        entry = Function(lanes, self.declarations)
        for buffer, slot in self.memory.slots.items():
            entry.lines.append(f"store i64 {self.place(buffer)}, ptr {entry.at('%scratch', slot)}")
        last = entry.do("sub i64 %count, 1")
        with entry.counting("%count", lanes) as first:
            for lane in range(lanes):  # spare lanes repeat the last sample
                row = entry.call("llvm.smin.i64", "i64", "i64", [entry.do(f"add i64 {first}, {lane}"), last])
                entry.lines.append(f"store i64 {row}, ptr {entry.at('%scratch', 8 * lane)}")
            self._block(entry, block)
        entry.lines.append("br label %end\nend:")
        main = entry.text("void @kernel", f"{POINTERS}, i64 %count, ptr %stop")
        self.text = "\n".join([*self.functions.values(), main, *sorted(self.declarations)])
        self._add_weights()

    def _add_weights(self) -> None:
        """Their number changes with a filter's width. So they come last, and only the panels say where they are."""
        for place, tiling in self._tilings.items():
            tiling.panels[:, 0] += self.constant(tiling.weights)
            self.constants[place : place + tiling.panels.nbytes] = tiling.panels.tobytes()

    def constant(self, values: np.ndarray) -> int:
        self.constants += bytes(-len(self.constants) % 8)
        self.constants += values.tobytes()
        return len(self.constants) - values.nbytes

    def place(self, buffer: Buffer) -> int:
        """In the constants or the scratch memory."""
        if buffer.values is None:
            return self.memory.offsets[buffer]
        if buffer not in self._places:
            values = -buffer.values.astype(np.int32) if buffer.dtype.kind == "b" else buffer.values
            self._places[buffer] = self.constant(values.astype(stored_type(buffer.dtype)))
        return self._places[buffer]

    def start(self, code: Function, buffer: Buffer) -> str:
        """The address of a buffer that is no argument."""
        if buffer in self.memory.slots:
            return code.at("%scratch", code.do(f"load i64, ptr {code.at('%scratch', self.memory.slots[buffer])}"))
        return code.at("%scratch" if buffer.is_scratch else "%constants", self.place(buffer))

    def _block(self, entry: Function, block: list[Statement]) -> None:
        for statement in block:
            if isinstance(statement, Control):
                self._control(entry, statement)
            elif isinstance(statement, Product):
                self._product(entry, statement)
            else:
                assert isinstance(statement, Fused)
                name, loop = f"@loop{len(self.functions)}", _Loop(self, statement)
                self.functions[name] = loop.code.text(f"internal void {name}", POINTERS)
                entry.lines.append(f"call void {name}({PASSED})")

    def _control(self, entry: Function, control: Control) -> None:
        top, body, other, after = (entry.label() for _ in range(4))
        if control.is_loop:
            entry.lines.append(f"br label %{top}\n{top}:")
            stops = entry.do(f"icmp ne i8 {entry.do('load volatile i8, ptr %stop')}, 0")
            entry.lines.append(f"br i1 {stops}, label %end, label %{other}\n{other}:")
            self._block(entry, control.other)
        flags = _Elements(self, entry).load(control.operands[0], [])
        holds = entry.do(f"icmp ne i{self.lanes} {entry.do(f'bitcast {entry.typed(flags)} to i{self.lanes}')}, 0")
        entry.lines.append(f"br i1 {holds}, label %{body}, label %{after if control.is_loop else other}\n{body}:")
        self._block(entry, control.body)
        for queue in control.queues:
            slots = [entry.at("%scratch", self.memory.slots[buffer]) for buffer in queue]
            offsets = [entry.do(f"load i64, ptr {slot}") for slot in slots]
            entry.lines += [f"store i64 {offsets[k - 1]}, ptr {slot}" for k, slot in enumerate(slots)]
        if not control.is_loop:
            entry.lines.append(f"br label %{after}\n{other}:")
            self._block(entry, control.other)
        entry.lines.append(f"br label %{top if control.is_loop else after}\n{after}:")

    def _product(self, entry: Function, product: Product) -> None:
        dtype, accesses = product.matrix.dtype, (*product.operands, product.result)
        width = self.lanes * dtype.itemsize
        tiling = products.Tiling(product, width)
        name = f"@product{tiling.height}x{tiling.breadth}{scalar_type(dtype)}"
        if name not in self.functions:
            code = products.tiles(Function(self.lanes, self.declarations), dtype, tiling.height, tiling.breadth)
            self.functions[name] = code.text(f"internal void {name}", products.PARAMETERS)
        panels, columns = self.constant(tiling.panels), self.constant(tiling.columns)
        self._tilings[panels] = tiling
        tables = ["%constants", entry.at("%constants", panels), entry.at("%constants", columns)]
        fields = [entry.at(self.start(entry, access.buffer), access.offset * width) for access in accesses]
        numbers = [len(tiling.panels), len(tiling.columns), *(access.strides[0] * width for access in accesses)]
        passed = [*(f"ptr {pointer}" for pointer in (*tables, *fields)), *(f"i64 {number}" for number in numbers)]
        entry.lines.append(f"call void {name}({', '.join(passed)})")


class _Elements:
    """Loads and stores. An argument has samples first, so each of its lanes lies in a row of its own."""

    def __init__(self, module: Module, code: Function) -> None:
        self.module, self.code = module, code
        self.rows: dict[Buffer, list[str]] = {}
        self.moving: dict[Buffer, str] = {}

    def locate(self, buffer: Buffer) -> None:
        """Before a loop, find the addresses that are not fixed."""
        code = self.code
        if buffer in self.module.memory.slots and buffer not in self.moving:
            self.moving[buffer] = self.module.start(code, buffer)
        if buffer.argument is not None and buffer not in self.rows:
            start = code.do(f"load ptr, ptr {code.at('%arguments', 16 * buffer.argument)}")
            stride = code.do(f"load i64, ptr {code.at('%arguments', 16 * buffer.argument + 8)}")
            samples = (code.do(f"load i64, ptr {code.at('%scratch', 8 * lane)}") for lane in range(code.lanes))
            self.rows[buffer] = [code.at(start, code.times(sample, stride)) for sample in samples]

    def load(self, access: Access, steps: list[tuple[str, int]], index: Value | None = None, reach: int = 0) -> Value:
        code, buffer = self.code, access.buffer
        stored = stored_type(buffer.dtype)
        kind = scalar_type(buffer.dtype if buffer.argument is not None else stored)
        if buffer.argument is not None or index is not None:
            places = self._lanes(access, steps, index, reach)
            name = code.by_lane(kind, lambda lane: code.do(f"load {kind}, ptr {places[lane]}"))
        elif buffer.values is not None:
            name = code.splat(kind, code.do(f"load {kind}, ptr {self._address(access, steps)}"))
        else:
            name = code.do(f"load {code.vector(stored)}, ptr {self._address(access, steps)}")
        if buffer.dtype.kind == "b":
            test = "slt" if buffer.argument is None else "ne"
            name = code.do(f"icmp {test} <{code.lanes} x {kind}> {name}, zeroinitializer")
        elif kind != scalar_type(stored):
            widen = "sext" if buffer.dtype.kind == "i" else "zext"
            name = code.do(f"{widen} <{code.lanes} x {kind}> {name} to {code.vector(stored)}")
        return Value(name, buffer.dtype)

    def store(
        self, value: Value, access: Access, steps: list[tuple[str, int]], index: Value | None = None, reach: int = 0
    ) -> None:
        code, buffer, name = self.code, access.buffer, value.name
        kind = scalar_type(buffer.dtype if buffer.argument is not None else stored_type(buffer.dtype))
        if kind != code.element(value.dtype):
            change = "trunc" if value.dtype.kind != "b" else "sext" if buffer.argument is None else "zext"
            name = code.do(f"{change} {code.typed(value)} to <{code.lanes} x {kind}>")
        if buffer.argument is None and index is None:
            code.lines.append(f"store <{code.lanes} x {kind}> {name}, ptr {self._address(access, steps)}")
            return
        for lane, place in enumerate(self._lanes(access, steps, index, reach)):
            code.lines.append(f"store {kind} {code.lane(kind, name, lane)}, ptr {place}")

    def _width(self, buffer: Buffer) -> int:
        """The bytes from one element to the next."""
        if buffer.argument is not None:
            return buffer.dtype.itemsize
        return stored_type(buffer.dtype).itemsize * (self.code.lanes if buffer.is_scratch else 1)

    def _address(self, access: Access, steps: list[tuple[str, int]], row: str = "") -> str:
        code, buffer, width = self.code, access.buffer, self._width(access.buffer)
        pointer = row or self.moving.get(buffer) or self.module.start(code, buffer)
        for index, axis in steps:
            pointer = code.at(pointer, code.times(index, access.strides[axis] * width) if access.strides[axis] else 0)
        return code.at(pointer, access.offset * width)

    def _lanes(self, access: Access, steps: list[tuple[str, int]], index: Value | None, reach: int) -> list[str]:
        code, buffer = self.code, access.buffer
        if buffer.argument is not None:
            places = [self._address(access, steps, row) for row in self.rows[buffer]]
        else:
            first, apart = self._address(access, steps), stored_type(buffer.dtype).itemsize * buffer.is_scratch
            places = [code.at(first, lane * apart) for lane in range(code.lanes)]
        if index is None:
            return places
        numbers = (code.do(f"sext i32 {code.lane('i32', index.name, lane)} to i64") for lane in range(code.lanes))
        return [
            code.at(place, code.times(n, reach * self._width(buffer))) for place, n in zip(places, numbers, strict=True)
        ]


class _Loop:
    """Fused maps as nested loops. Values pass from map to map in registers, and the stores come last."""

    def __init__(self, module: Module, fused: Fused) -> None:
        self.module, self.maps, self.code = module, fused.maps, Function(module.lanes, module.declarations)
        self.elements, self.known = _Elements(module, self.code), dict[Access, Value]()
        self.totals: dict[Map, str] = {}
        accesses = [access for step in self.maps for access in (*step.operands, step.result)]
        for access in accesses:
            self.elements.locate(access.buffer)
        self.axes = _merged_axes(fused.shape, {access.strides for access in accesses})
        self._nest([])

    def _nest(self, steps: list[tuple[str, int]]) -> None:
        if len(steps) == len(self.axes):
            self._body(steps)
            return
        length, axis = self.axes[len(steps)]
        is_kept = {step: [bool(step.result.strides[k]) for _, k in self.axes] for step in self.maps}
        starting = [s for s in self.maps if s.operation in REDUCTIONS and sum(is_kept[s]) == len(steps)]
        for step in starting:
            self.totals[step] = self.code.variable(self.code.vector(_total_type(step)), self._neutral(step))
        with self.code.counting(length) as index:
            self._nest([*steps, (index, axis)])
        for step in starting:
            total = self.code.cast(self._total(step), step.result.buffer.dtype)
            self.elements.store(total, step.result, steps)

    def _body(self, steps: list[tuple[str, int]]) -> None:
        code, stores = self.code, list[Any]()

        def read(access: Access) -> Value:
            if access not in self.known:
                self.known[access] = self.elements.load(access, steps)
            return self.known[access]

        for step in self.maps:
            if step.operation in REDUCTIONS:
                self._accumulate(step, read(step.operands[0]))
            elif step.operation == "scatter":
                stores.append((read(step.operands[0]), step.result, steps, read(step.operands[1]), step.reach))
            else:
                if step.operation == "gather":
                    value = self.elements.load(step.operands[0], steps, read(step.operands[1]), step.reach)
                else:
                    value = code.operate(step.operation, step.result.buffer.dtype, list(map(read, step.operands)))
                self.known[step.result] = value
                stores.append((value, step.result, steps, None, 0))
        for store in stores:
            if store[1].buffer.argument is not None or store[1].buffer in self.module.memory.offsets:
                self.elements.store(*store)

    def _neutral(self, step: Map) -> str:
        dtype = _total_type(step)
        if step.operation in ("sum", "any"):
            return "zeroinitializer"
        if dtype.kind == "f":
            return self.code.splat(scalar_type(dtype), f"0x{'F' if step.operation == 'max' else '7'}FF0000000000000")
        if dtype.kind == "b":
            return self.code.splat("i1", "0" if step.operation == "max" else "1")
        limits = np.iinfo(stored_type(dtype))
        return self.code.splat(self.code.element(dtype), str(limits.min if step.operation == "max" else limits.max))

    def _total(self, step: Map) -> Value:
        dtype = _total_type(step)
        return Value(self.code.do(f"load {self.code.vector(dtype)}, ptr {self.totals[step]}"), dtype)

    def _accumulate(self, step: Map, value: Value) -> None:
        code, total, flag = self.code, self._total(step), np.dtype(bool)
        value = code.cast(value, total.dtype)
        if step.operation in ("max", "min"):  # once the total is NaN, no comparison replaces it
            wins = code.operate("greater" if step.operation == "max" else "less", flag, [value, total])
            total = code.operate("where", total.dtype, [wins, value, total])
            total = code.operate("where", total.dtype, [code.operate("not_equal", flag, [value, value]), value, total])
        else:
            total = code.operate(REDUCTIONS[step.operation], total.dtype, [total, value])
        code.lines.append(f"store {code.typed(total)}, ptr {self.totals[step]}")


def _total_type(step: Map) -> np.dtype:
    """A long sum in single precision, taken in order, would lose digits that NumPy's keeps."""
    dtype = step.result.buffer.dtype
    return np.dtype(float) if step.operation == "sum" and dtype.kind == "f" else dtype


def _merged_axes(shape: tuple[int, ...], strides: set[tuple[int, ...]]) -> list[tuple[int, int]]:
    """The length of each loop, and the axis whose strides it takes. Axes that run on from each other are one loop."""
    axes: list[tuple[int, int]] = []
    for axis, length in enumerate(shape):
        runs_on = bool(axes) and all(own[axis - 1] == own[axis] * length for own in strides)
        axes.append((length * axes.pop()[0] if runs_on else length, axis))
    return axes
