"""Compiles a module's text for this processor, and keeps the machine code on disk for later processes."""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache
from threading import Lock
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from neurospec.code_cache import keep_code, name_of, read_code

# ctypes lets go of the interpreter lock for the length of a call.
ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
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


@cache
def has_wide_registers() -> bool:
    """Whether they hold 64 bytes, as with AVX-512."""
    return "+avx512vl" in _processor()[1].split(",")


def _target() -> Any:
    name, features = _processor()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(name, features, opt=2, jit=True)


@lru_cache(maxsize=64)
def compiled(text: str) -> Callable[..., None]:
    """The module's function `kernel`."""
    with _lock:  # LLVM is not to be called from two threads at once
        return _loaded(text)


def _loaded(text: str) -> Callable[..., None]:
    name = f"kernel_{name_of(llvmlite.__version__, _processor(), text)}.o"
    if (code := read_code(name)) is None:
        code = _machine_code(text)
        keep_code(name, code, MOST_FILES)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    entry: Any = ENTRY(engine.get_function_address("kernel"))
    entry.engine = engine  # which owns the code
    return entry


def _machine_code(text: str) -> bytes:
    """The text is already fused and in vectors, so it needs next to none of LLVM's optimisation."""
    target, module = _target(), llvm.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(target.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
    return target.emit_object(module)
