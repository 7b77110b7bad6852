"""Stand-ins for arrays, which record what is done to them. NumPy's own functions accept them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from neurospec_numpy.native.program import Access, Buffer, CannotCompileError, Map, Statement

TYPES = {np.dtype(code) for code in ("bool", "i1", "u1", "i4", "u4", "i8", "u8", "f4", "f8")}
LONGEST_BLOCK = 10_000  # statements, which take a few seconds to compile
FUNCTIONS: dict[str, Callable[..., Any]] = {}  # by NumPy's names; `functions` fills it
current_block: ContextVar[list[Statement] | None] = ContextVar("block", default=None)


@contextmanager
def recording(block: list[Statement]) -> Iterator[None]:
    token = current_block.set(block)
    try:
        yield
    finally:
        current_block.reset(token)


def record(statement: Statement) -> None:
    block = current_block.get()
    assert block is not None
    if len(block) >= LONGEST_BLOCK:
        raise CannotCompileError("The kernel would take too long to compile.")
    block.append(statement)


def call(name: str, *arguments: Any, **options: Any) -> Any:
    if name not in FUNCTIONS:
        raise CannotCompileError(f"A kernel has no {name}.")
    return FUNCTIONS[name](*arguments, **options)


class StandIn(NDArrayOperatorsMixin):
    """Sends NumPy's functions and an array's methods to `FUNCTIONS`."""

    shape: tuple[int, ...]

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise CannotCompileError(f"A kernel has only the plain {function.__name__}.")
        return call("ufunc", function, *operands)

    # Nothing changes in place: a += b makes a new a.
    __iadd__ = __isub__ = __imul__ = __itruediv__ = __iand__ = __ior__ = lambda *_: NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return call(function.__name__, *arguments, **options)

    def __array_namespace__(self) -> Any:
        return np

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise CannotCompileError("A value is needed before the kernel runs.")

    __bool__ = __index__ = __float__ = __setitem__ = __array__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *arguments, **options: call(name, self, *arguments, **options)

    def __getitem__(self, index: Any) -> Any:
        return call("getitem", self, index)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:
        return self.transpose()


class Traced(StandIn):
    """A view of a buffer. `layout` is the same view of an array of bytes, so NumPy works out its strides."""

    def __init__(self, buffer: Buffer, layout: np.ndarray, origin: np.ndarray | None = None) -> None:
        self.buffer, self.layout, self.origin = buffer, layout, layout if origin is None else origin
        self.shape, self.dtype = layout.shape, buffer.dtype
        self.offset = 0 if origin is None else layout.ctypes.data - origin.ctypes.data

    @classmethod
    def empty(cls, shape: Sequence[int], dtype: Any, **kind: Any) -> "Traced":
        if np.dtype(dtype) not in TYPES or not math.prod(shape):
            raise CannotCompileError(f"A kernel has no array of {dtype} and shape {shape}.")
        return cls(Buffer(math.prod(shape), np.dtype(dtype), **kind), np.empty(shape, np.uint8))

    def viewed(self, layout: np.ndarray) -> "Traced":
        return Traced(self.buffer, layout, self.origin)

    @property
    def is_contiguous(self) -> bool:
        return self.layout.flags.c_contiguous

    def access(self, shape: tuple[int, ...]) -> Access:
        """Broadcast to `shape`, whose axes of length 1 are then left out."""
        return Access(self.buffer, self.offset, _broadcast_strides(self.shape, self.layout.strides, tuple(shape)))

    def offsets(self) -> np.ndarray:
        """Of every element, from the first."""
        grids = np.indices(self.shape, np.int64, sparse=True)
        return sum((grid * s for grid, s in zip(grids, self.layout.strides, strict=True)), np.zeros(self.shape, int))


@lru_cache(maxsize=4096)
def _broadcast_strides(shape: tuple[int, ...], strides: tuple[int, ...], wider: tuple[int, ...]) -> tuple[int, ...]:
    """A trace asks for the same few many thousands of times."""
    own = (0,) * (len(wider) - len(shape)) + tuple(s if n > 1 else 0 for n, s in zip(shape, strides, strict=True))
    return tuple(s for n, s in zip(wider, own, strict=True) if n > 1)


def traced(values: Any, dtype: Any = None) -> Traced:
    """Anything as a stand-in of this type. Known values become constants, which a kernel takes when it runs."""
    if isinstance(values, Traced):
        return values if dtype is None or values.dtype == dtype else apply("cast", dtype, values)
    with np.errstate(over="ignore"):
        values = np.asarray(values, dtype)
    kept = values
    if values.size > 1 and _is_uniform(values):
        kept = values[(0,) * values.ndim]
    constant = Traced.empty(kept.shape, values.dtype, values=np.array(kept).ravel())
    return constant if kept is values else constant.viewed(np.broadcast_to(constant.layout, values.shape))


def _is_uniform(values: np.ndarray) -> bool:
    first = values.flat[0]
    return bool((values == first).all() and (np.signbit(values) == np.signbit(first)).all())


def write(operation: str, result: Traced, operands: Sequence[Traced], shape: Any = None, reach: int = 0) -> None:
    shape = result.shape if shape is None else shape
    accesses = tuple(operand.access(shape) for operand in operands)
    record(Map(operation, tuple(n for n in shape if n > 1), result.access(shape), accesses, reach))


def apply(operation: str, dtype: Any, *operands: Traced, reach: int = 0) -> Traced:
    shapes = {operand.shape for operand in operands} - {()}
    result = Traced.empty(shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes), dtype)
    write(operation, result, operands, reach=reach)
    return result


def copied(values: Traced) -> Traced:
    return apply("cast", values.dtype, values)
