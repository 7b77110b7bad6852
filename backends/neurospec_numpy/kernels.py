"""When a loop is worth compiling, and numba's loops, kept on disk for later processes."""

import hashlib
import importlib.util
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import platformdirs

from neurospec.errors import NeurospecError
from neurospec.files import replacing
from neurospec.solvers.settings import Compile

WORTHWHILE_WORK = 2**20  # element-wise operations in one call; smaller jobs never pay for loading the compiler
chosen: ContextVar[Compile] = ContextVar("compile", default=None)


def are_worthwhile(work: int, compiler: str) -> bool:
    """Once the compiler's module is loaded, another loop costs little."""
    if (choice := chosen.get()) is not None:
        return choice is True
    return work >= (WORTHWHILE_WORK // 64 if compiler in sys.modules else WORTHWHILE_WORK)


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
