"""Calling a JAX function with NumPy's arrays: one copy to the device, one program, and one copy back."""

from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.backend import get_default_device

from neurospec_jax.arrays import full_precision
from neurospec_jax.executables import executable

MOST_PADDING = 64  # a short batch is stretched by up to this factor, to reuse what was compiled for a longer one

_is_tracing = ContextVar("is_tracing", default=False)


class Compiled:
    """`function(count, *arguments, **shared)`, whose arguments and results have samples first.

    An argument may have one row for all samples. The results are read-only. JAX's own settings are left as found.
    """

    def __init__(self, function: Callable[..., Any], largest_batch: int = 2**31) -> None:
        self.function, self.largest_batch, self.last_count = function, largest_batch, 0
        self.by_length: dict[object, dict[int, _Loaded]] = defaultdict(dict)

    def __call__(self, count: int, *arguments: Any, **shared: Any) -> Any:
        if _is_tracing.get():
            return self.function(count, *arguments, **shared)
        device, (leaves, structure) = get_default_device(), jax.tree.flatten((arguments, shared))
        rows = [(len(a) == count, a.shape[1:], a.dtype) for a in jax.tree.leaves(arguments)]
        known = self.by_length[device, structure, *rows, *((a.shape, a.dtype) for a in jax.tree.leaves(shared))]
        # The last chunk of a run, however short, follows a full one.
        longest, self.last_count = MOST_PADDING * max(count, self.last_count), count
        length = min((n for n in known if count <= n <= longest), default=min(_rounded_up(count), self.largest_batch))
        if length > count:
            order = np.arange(length) % count
            leaves[: len(rows)] = [a[order] if len(a) == count else a for a in leaves[: len(rows)]]

        def of_leaves(*leaves: Any) -> Any:
            arguments, shared = jax.tree.unflatten(structure, leaves)
            return self.function(length, *arguments, **shared)

        with jax.enable_x64(True), full_precision(), jax.disable_jit(False):  # for this thread and this call alone
            if length not in known:
                known[length] = _Loaded(of_leaves, leaves, device)
            return jax.tree.map(lambda values: values[:count], known[length](leaves))


def _rounded_up(count: int) -> int:
    """By under an eighth, so that a later run of about this size finds its program on disk."""
    step = 1 << max(count.bit_length() - 4, 0)
    return count + -count % step


class _Loaded:
    """A function's executable for one set of shapes, and its constants, which stay on the device.

    The constants are arguments, so that XLA need not read them, and other numbers in a model need no other program.
    """

    def __init__(self, function: Callable[..., Any], example: list[np.ndarray], device: jax.Device) -> None:
        token = _is_tracing.set(True)
        try:
            traced, results = jax.make_jaxpr(function, return_shape=True)(*example)
        finally:
            _is_tracing.reset(token)
        self.structure, self.device = jax.tree.structure(results), device
        constants = [_shrunk(np.asarray(values)) for values in traced.consts]

        def program(*values: jax.Array) -> list[jax.Array]:
            whole = map(jnp.broadcast_to, values, (constant.shape for constant in traced.consts))
            return jax.core.eval_jaxpr(traced.jaxpr, list(whole), *values[len(constants) :])

        self.executable = executable(jax.jit(program, keep_unused=True).lower(*constants, *example), device)
        self.constants = jax.device_put(constants, device)

    def __call__(self, arguments: list[np.ndarray]) -> Any:
        results = self.executable(*self.constants, *jax.device_put(arguments, self.device))
        return jax.tree.unflatten(self.structure, jax.device_get(results))


def _shrunk(values: np.ndarray) -> np.ndarray:
    """One value in place of many that are all the same, such as the zeros with which a solver starts."""
    first = values.flat[:1]
    is_uniform = values.size and values.flat[-1:].tobytes() == first.tobytes()
    return first.reshape(()) if is_uniform and values.tobytes() == first.tobytes() * values.size else values
