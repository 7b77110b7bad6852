"""A function of a batch, compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from neurospec_numpy.native.control import leaves, rebuilt
from neurospec_numpy.native.emission import Module
from neurospec_numpy.native.machine import compiled
from neurospec_numpy.native.memory import ALIGNMENT
from neurospec_numpy.native.products import REGISTER_BYTES
from neurospec_numpy.native.program import CannotCompileError, Statement
from neurospec_numpy.native.scheduling import scheduled
from neurospec_numpy.native.tracing import Traced, copied, recording, traced, write

MOST_SCRATCH = 2**28  # bytes a thread


class Kernel:
    """`function` takes and gives arrays with samples first, in any nest of lists and tuples. It sees one sample.

    Args:
        example: arguments of the shapes and types that calls will have, with any number of samples.
        dtype: that of most of the work, which sets how many lanes a vector has.
    """

    def __init__(self, function: Callable[..., Any], example: list[Any], dtype: type[np.floating]) -> None:
        given, block = leaves(example), list[Statement]()
        with recording(block), np.errstate(all="ignore"):
            sources = [Traced.empty((1, *a.shape[1:]), a.dtype, argument=k) for k, a in enumerate(given)]
            self.results = function(*rebuilt(example, map(copied, sources)))
            self.kinds = []
            for k, result in enumerate(map(traced, leaves(self.results)), start=len(given)):
                write("cast", Traced.empty(result.shape, result.dtype, argument=k), [result])
                self.kinds.append((result.shape[1:], result.dtype))
            self.results = rebuilt(self.results, iter(range(len(self.kinds))))
            self.lanes = REGISTER_BYTES // np.dtype(dtype).itemsize
            module = Module(scheduled(block), self.lanes)
            if module.memory.size > MOST_SCRATCH:
                raise CannotCompileError("The kernel would need too much memory.")
            self.entry, self.scratch_size = compiled(module.text), module.memory.size
        self.constants = np.frombuffer(bytes(module.constants) + bytes(8), np.uint8)

    def prepared(
        self, arguments: list[Any], count: int, stop: np.ndarray, threads: int
    ) -> tuple[Any, list[Callable[[], None]]]:
        """The results, and up to `threads` calls that fill them. An argument with one sample serves them all.

        Setting the byte `stop` ends the calls, with no valid result.
        """
        given = [np.ascontiguousarray(a if a.strides[0] else a[:1]) for a in leaves(arguments)]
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

        return rebuilt(self.results, iter(results)), [partial(fill, first) for first in range(0, count, size)]
