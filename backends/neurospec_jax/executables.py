"""XLA's executables, shared by all functions that lower to the same text, and kept on disk for later processes.

JAX's own cache is a setting of the whole process. So it is used if the user has set it up, and is otherwise left alone.
"""

import os
import pickle
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache

import jax
import jaxlib
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from neurospec.code_cache import keep_code, name_of, read_code

MOST_FILES = 500  # of up to a few megabytes


@dataclass(frozen=True)
class _Named:
    name: str
    device: jax.Device
    lowered: list[jax.stages.Lowered] = field(compare=False)  # taken out when used, so that the cache holds no trace


def executable(lowered: jax.stages.Lowered, device: jax.Device) -> jax.stages.Compiled:
    """`lowered` must keep its unused arguments, since its text would not say which it had dropped."""
    machine = device.id, device.device_kind, device.client.platform_version, _processor()
    settings = os.environ.get("XLA_FLAGS"), sorted(jax.config.values.items())
    name = name_of(jax.__version__, jaxlib.__version__, machine, settings, lowered.as_text())
    return _executable(_Named(f"program_{name}.xla", device, [lowered]))


@cache
def _processor() -> tuple[str, str]:
    """Machines of several kinds may share a home folder, and XLA compiles for the one that it is on."""
    import llvmlite.binding as llvm

    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@lru_cache(maxsize=64)
def _executable(named: _Named) -> jax.stages.Compiled:
    lowered, device, settings = named.lowered.pop(), named.device, jax.config.values
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return lowered.compile()
    if code := read_code(named.name):
        with suppress(jax.errors.JaxRuntimeError):  # such as a driver that has changed since
            return deserialize_and_load(code, lowered.in_tree, lowered.out_tree, device.client, [device])
    compiled = lowered.compile()
    # A program that calls the host cannot be stored, and some devices can store none.
    with suppress(pickle.PicklingError, AttributeError, TypeError, ValueError, RuntimeError):
        keep_code(named.name, serialize(compiled)[0], MOST_FILES)
    return compiled
