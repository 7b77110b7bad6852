"""Runs a function as a kernel, on several threads, so that Ctrl-C can stop it."""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import RLock, current_thread, main_thread
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from neurospec.solvers.settings import Compile
from neurospec_numpy.native.control import leaves
from neurospec_numpy.native.program import CannotCompileError


@dataclass(frozen=True)
class Options:
    """Those with which a chunk of samples runs."""

    compile: Compile = None
    threads: int = 1  # that its kernels may use
    is_wide: bool = False  # whether each thread has samples enough for the widest vectors
    stop: np.ndarray = field(default_factory=lambda: np.zeros(1, np.uint8))


chunk_options: ContextVar[Options | None] = ContextVar("chunk_options", default=None)
# A kernel holds a copy of its model's matrices, so it must not outlive the solver or program that owns it.
_kernels: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()
_lock = RLock()


def options() -> Options:
    return chunk_options.get() or Options()


def run(function: Callable[..., Any], owner: Any, arguments: list[Any], count: int, dtype: type, *fixed: Any) -> Any:
    """function(owner, *arguments, *fixed) for `count` samples. Only the arguments may change from call to call."""
    kernel, now = _kernel(function, owner, arguments, dtype, *fixed), options()
    if kernel is None:
        raise CannotCompileError
    results, pieces = kernel.prepared(arguments, count, now.stop, now.threads)
    if len(pieces) == 1 and current_thread() is not main_thread():
        pieces[0]()
    else:  # only a thread that is outside the kernel hears Ctrl-C
        with ThreadPoolExecutor(len(pieces)) as pool:
            try:
                for future in [pool.submit(piece) for piece in pieces]:
                    while not wait([future], 0.1).done:
                        pass
                    future.result()
            except BaseException:
                now.stop[0] = 1
                raise
    if now.stop[0]:
        raise CancelledError
    return results


def _kernel(function: Callable[..., Any], owner: Any, arguments: list[Any], dtype: type, *fixed: Any) -> Any:
    """None if the function cannot be compiled, which is remembered too."""
    from neurospec_numpy.native.kernel import Kernel

    kinds = tuple((array.shape[1:], array.dtype) for array in leaves(arguments))
    key = function, kinds, tuple(argument is None for argument in arguments), dtype, fixed, options().is_wide
    with _lock:
        known = _kernels.setdefault(owner, {})
        if key not in known:
            try:
                known[key] = Kernel(lambda *given: function(owner, *given, *fixed), arguments, dtype, options().is_wide)
            except CannotCompileError:
                known[key] = None
        return known[key]
