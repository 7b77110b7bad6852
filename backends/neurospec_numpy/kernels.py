"""Compiles element-wise loops with numba, and keeps them on disk for later processes.

A loop's source holds only this module's fixed text and numbered names: nothing that a user wrote.
"""

import hashlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from neurospec.errors import NeurospecError
from neurospec.files import replacing

WORTHWHILE_WORK = 2**20  # element-wise operations in one call; smaller jobs never pay for loading the compiler
chosen: ContextVar[bool | None] = ContextVar("compile", default=None)
_lock = threading.Lock()


def are_worthwhile(work: int) -> bool:
    """Once the compiler is loaded, another loop costs little."""
    if (choice := chosen.get()) is not None:
        return choice
    return work >= (WORTHWHILE_WORK // 64 if _compiled.cache_info().currsize else WORTHWHILE_WORK)


def loop(
    body: Sequence[tuple[str, str]], results: Sequence[str], by_unit: Sequence[bool], dtype: type[np.floating]
) -> Callable[..., None]:
    """loop(*results, *operands), for operands (sample, channel, unit) named v0, v1, ... Any axis of 1 broadcasts."""
    arrays = [*(f"b{k}" for k in range(len(results))), *(f"a{k}" for k in range(len(by_unit)))]
    lines = [f"from numpy import {dtype.__name__}, sqrt", f"def loop({', '.join(arrays)}):"]
    lines += [f"    zero, one = {dtype.__name__}(0), {dtype.__name__}(1)"]
    lines += ["    for n in range(b0.shape[0]):", "        for c in range(b0.shape[1]):"]
    for k, varies in enumerate(by_unit):
        row = f"a{k}[min(n, a{k}.shape[0] - 1), min(c, a{k}.shape[1] - 1)]"
        lines += [f"            r{k} = {row}" if varies else f"            v{k} = {row}[0]"]
    lines += [f"            out{k} = b{k}[n, c]" for k in range(len(results))]
    lines += ["            for u in range(len(out0)):"]
    lines += [f"                v{k} = r{k}[u]" for k, varies in enumerate(by_unit) if varies]
    lines += [f"                {name} = {value}" for name, value in body]
    lines += [f"                out{k}[u] = {name}" for k, name in enumerate(results)]
    with _lock:
        return _compiled("\n".join([*lines, ""]), len(results), len(by_unit), dtype.__name__)


@cache
def _compiled(source: str, results: int, operands: int, dtype: str) -> Callable[..., None]:
    import numba

    element = numba.from_dtype(np.dtype(dtype))
    signature = numba.void(
        *[element[:, :, ::1]] * results, *[numba.types.Array(element, 3, "C", readonly=True)] * operands
    )
    return cached(source, signature)


def cached(source: str, signature: Any, **options: Any) -> Callable[..., Any]:
    """The function `loop` of this source, compiled now, and kept on disk if that can be done."""
    import numba

    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(signature, cache=True, **options)(_stored(f"# numba {numba.__version__}\n{source}"))
    except (OSError, NeurospecError, RuntimeError):  # a cache that is read-only or full; numba raises the last
        exec(source, namespace := {})  # type: ignore[var-annotated]
        return numba.njit(signature, **options)(namespace["loop"])


def _stored(source: str) -> Callable[..., None]:
    """numba caches only what it can find in a file.

    It saves its index before the code, so a failed write can leave the index pointing at whatever had that name
    before. A name made from the content never had anything else.
    """
    name = f"neurospec_loop_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
    path = Path(platformdirs.user_cache_dir("neurospec", ensure_exists=True), f"{name}.py")
    if not path.exists() or path.read_bytes() != source.encode():
        with replacing(path) as scratch:
            scratch.write_bytes(source.encode())
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    exec(compile(source, path, "exec"), vars(module))
    return module.loop
