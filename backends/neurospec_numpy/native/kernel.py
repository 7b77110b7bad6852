"""A function of a batch, compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from neurospec_numpy.native.control import leaves, rebuilt
from neurospec_numpy.native.emission import Module
from neurospec_numpy.native.machine import compiled, has_wide_registers
from neurospec_numpy.native.memory import ALIGNMENT, Memory
from neurospec_numpy.native.products import REGISTER_BYTES
from neurospec_numpy.native.program import CannotCompileError, Statement
from neurospec_numpy.native.scheduling import scheduled
from neurospec_numpy.native.tracing import Traced, copied, recording, traced, write

MOST_SCRATCH = 2**28  # bytes a thread
MOST_WIDE_SCRATCH = 20 * 2**20  # beyond this, falling out of cache costs more than wide vectors gain


def vector_bytes(is_wide: bool) -> int:
    return 2 * REGISTER_BYTES if is_wide and has_wide_registers() else REGISTER_BYTES


class Kernel:
    """`function` takes and gives arrays with samples first, in any nest of lists and tuples. It sees one sample.

    Args:
        example: arguments of the shapes and types that calls will have, with any number of samples.
        dtype: that of most of the work, which sets how many lanes a vector has.
        is_wide: whether calls will have enough samples to fill the widest registers that the processor may have.
    """

    def __init__(
        self, function: Callable[..., Any], example: list[Any], dtype: type[np.floating], is_wide: bool = False
    ) -> None:
        try:
            block = self._recorded(function, example)
        except (TypeError, AttributeError) as lack:  # of an option or an attribute that only NumPy's arrays have
            raise CannotCompileError(str(lack)) from lack
        block = scheduled(block)
        narrow, self.lanes = (vector_bytes(wide) // np.dtype(dtype).itemsize for wide in (False, is_wide))
        if self.lanes > narrow and Memory(block, self.lanes, reserved=0).size > MOST_WIDE_SCRATCH:
            self.lanes = narrow
        module = Module(block, self.lanes)
        if module.memory.size > MOST_SCRATCH:
            raise CannotCompileError("The kernel would need too much memory.")
        self.entry, self.scratch_size = compiled(module.text), module.memory.size
        self.constants = np.frombuffer(module.constants, np.uint8)

    def _recorded(self, function: Callable[..., Any], example: list[Any]) -> list[Statement]:
        """It also notes how the results are nested, and the shape and type of each."""
        given, block = leaves(example), list[Statement]()
        with recording(block), np.errstate(all="ignore"):
            sources = [Traced.empty((1, *a.shape[1:]), a.dtype, argument=k) for k, a in enumerate(given)]
            nested = function(*rebuilt(example, map(copied, sources)))
            results = [traced(result) for result in leaves(nested)]
            for k, result in enumerate(results, start=len(given)):
                if result.shape[:1] not in ((), (1,)):
                    raise CannotCompileError("A kernel's results have samples first.")
                write("cast", Traced.empty(result.shape, result.dtype, argument=k), [result])
        self.kinds = [(result.shape[1:], result.dtype) for result in results]
        self.nesting = rebuilt(nested, iter(range(len(results))))
        return block

    def prepared(
        self, arguments: list[Any], count: int, stop: np.ndarray, threads: int
    ) -> tuple[Any, list[Callable[[], None]]]:
        """The results, and up to `threads` calls that fill them. An argument with one sample serves them all.

        Setting the byte `stop` ends the calls, with no valid result.
        """
        given = [np.ascontiguousarray(a if a.strides[0] else a[:1]) for a in leaves(arguments)]
        if any(len(a) not in (1, count) for a in given):
            raise ValueError(f"A kernel's arguments must have 1 sample, or all {count}.")
        results = [np.empty((count, *shape), dtype) for shape, dtype in self.kinds]
        size = -(-count // (threads * self.lanes)) * self.lanes

        def fill(first: int) -> None:
            rows = [(a.ctypes.data, a.strides[0] * (len(a) > 1)) for a in (*given, *results)]
            table = np.array([(start + first * stride, stride) for start, stride in rows], np.int64)
            scratch = np.empty(self.scratch_size + ALIGNMENT, np.uint8)
            aligned = -(-scratch.ctypes.data // ALIGNMENT) * ALIGNMENT
            self.entry(
                aligned, self.constants.ctypes.data, table.ctypes.data, min(size, count - first), stop.ctypes.data
            )

        return rebuilt(self.nesting, iter(results)), [partial(fill, first) for first in range(0, count, size)]
