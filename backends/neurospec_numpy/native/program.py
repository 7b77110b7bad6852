"""What a trace records: statements that read and write buffers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

REDUCTIONS = {"sum": "add", "max": "maximum", "min": "minimum", "any": "bitwise_or", "all": "bitwise_and"}


class CannotCompileError(Exception):
    """The function does something that a kernel cannot, so it is left to the interpreter."""


@dataclass(eq=False)
class Buffer:
    """A kernel's own memory, unless it has `values` that all samples share, or is one of the `argument` arrays."""

    size: int
    dtype: np.dtype
    values: np.ndarray | None = None
    argument: int | None = None
    is_variable: bool = False  # written more than once
    is_product: bool = False
    parts: dict = field(default_factory=dict)  # of a concatenation, by offset and size
    within: "tuple[Buffer, int] | None" = None  # it has turned out to be a stretch of another, from this offset

    @property
    def is_scratch(self) -> bool:
        return self.values is None and self.argument is None


class Access(NamedTuple):
    """The elements of a buffer that a loop visits."""

    buffer: Buffer
    offset: int
    strides: tuple[int, ...]

    def resolved(self) -> "Access":
        buffer, offset = self.buffer, self.offset
        while buffer.within:
            buffer, start = buffer.within
            offset += start
        return self if buffer is self.buffer else Access(buffer, offset, self.strides)


@dataclass(eq=False)
class Map:
    """An operation on each element of `shape`.

    A reduction's result has a stride of 0 on the last axes. "gather" reads its first operand, and "scatter" writes
    its result, at `reach` elements further on for each unit of their last operand.
    """

    operation: str
    shape: tuple[int, ...]
    result: Access
    operands: tuple[Access, ...]
    reach: int = 0


@dataclass(eq=False)
class Product:
    """A constant matrix times some columns. Each column starts at its own offset, and has the access's one stride."""

    matrix: np.ndarray
    result: Access
    operands: tuple[Access]
    source_columns: np.ndarray
    result_columns: np.ndarray


@dataclass(eq=False)
class Control:
    """While, or if, the operand holds in any lane, do `body`. A loop does `other` before each test; a branch, else."""

    is_loop: bool
    operands: tuple[Access, ...] = ()
    body: list = field(default_factory=list)
    other: list = field(default_factory=list)
    # After each turn, each buffer of a queue takes the memory of the one before it, and the first that of the last.
    queues: list[list[Buffer]] = field(default_factory=list)


@dataclass(eq=False)
class Fused:
    """Maps of one shape that run as one loop."""

    shape: tuple[int, ...]
    maps: list[Map] = field(default_factory=list)


Statement = Map | Product | Control | Fused


def walk(block: list[Statement]) -> Iterator[Map | Product | Control]:
    for statement in block:
        if isinstance(statement, Fused):
            yield from statement.maps
            continue
        yield statement
        if isinstance(statement, Control):
            yield from walk(statement.other + statement.body)


def queues_in(block: list[Statement]) -> list[list[Buffer]]:
    return [queue for statement in walk(block) if isinstance(statement, Control) for queue in statement.queues]


def stored_type(dtype: np.dtype) -> np.dtype:
    """Flags and small integers take 32 bits, so that their vectors have the lanes of the others."""
    return np.dtype(np.int32) if dtype.itemsize < 4 else dtype
