"""Compiles a module's text for this processor, and keeps the machine code on disk for later processes."""

import ctypes
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from neurospec.errors import NeurospecError
from neurospec.files import replacing

# ctypes lets go of the interpreter lock for the length of a call.
ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
DIGEST_BYTES = 32
MOST_FILES = 1000
_lock = Lock()


@cache
def _processor() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@cache
def has_fma() -> bool:
    """Whether a·b + c is one instruction. It is not on old x86 processors, or on many virtual ones."""
    return "-fma" not in _processor()[1].split(",")


def _target() -> Any:
    name, features = _processor()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(name, features, opt=2, jit=True)


@lru_cache(maxsize=64)
def compiled(text: str) -> Callable[..., None]:
    """The module's function `kernel`."""
    with _lock:  # LLVM is not to be called from two threads at once
        return _loaded(text)


def _loaded(text: str) -> Callable[..., None]:
    name = hashlib.sha256(repr((llvmlite.__version__, _processor(), text)).encode()).hexdigest()[:32]
    path = Path(platformdirs.user_cache_dir("neurospec"), f"kernel_{name}.o")
    if (code := _stored(path)) is None:
        code = _machine_code(text)
        with suppress(OSError, NeurospecError):  # a cache that is read-only or full
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as scratch:
                scratch.write_bytes(hashlib.sha256(code).digest() + code)
            _remove_oldest(path.parent)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    entry: Any = ENTRY(engine.get_function_address("kernel"))
    entry.engine = engine  # which owns the code
    return entry


def _stored(path: Path) -> bytes | None:
    """A file that is damaged would crash the process, so each begins with a digest of the rest."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):  # a read-only cache still serves
        os.utime(path)
    code = content[DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == content[:DIGEST_BYTES] else None


def _remove_oldest(folder: Path) -> None:
    """Those that were used longest ago, beyond `MOST_FILES`."""
    for path in sorted(folder.glob("kernel_*.o"), key=os.path.getmtime)[:-MOST_FILES]:
        path.unlink()


def _machine_code(text: str) -> bytes:
    """The text is already fused and in vectors, so it needs next to none of LLVM's optimisation."""
    target, module = _target(), llvm.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(target.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
    return target.emit_object(module)
