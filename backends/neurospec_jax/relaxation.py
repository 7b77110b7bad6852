"""The shortcut to a steady state that is known to be the only one, as an Optimistix solver."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optimistix as optx

from neurospec.engine.dynamics import Dynamics, Fields, Route, Status
from neurospec.engine.tolerances import MAX_RELAXATION_STEPS, RELAXATION_RESIDUAL, UNIT_TOLERANCES
from neurospec.operators.arrays import Array
from neurospec_jax.report import Report


class _Progress(NamedTuple):
    wanted: Array  # the last correction, of which `share` was made
    share: Array
    first: Array  # the squared length of the first correction
    residual: Array


class Relaxation(optx.AbstractRootFinder):
    """Moves each unit towards its own balance, by a share that adapts (Barzilai & Borwein).

    It stops when the whole correction, not just the share that is taken, is small beside the state.
    """

    rtol: float
    atol: float = 0.0
    norm: Callable[[Array], Array] = optx.two_norm

    def init(self, fn: Any, y: Array, args: Any, options: dict[str, Any], *_: Any) -> _Progress:
        zero = jnp.zeros((), y.dtype)
        return _Progress(jnp.zeros_like(y), zero + 1, zero, jnp.where(options["proved"], zero + jnp.inf, jnp.nan))

    def step(self, fn: Any, y: Array, args: Any, options: dict[str, Any], state: _Progress, tags: Any) -> Any:
        wanted, aux = fn(y, args)
        change, is_first = state.wanted - wanted, state.first == 0
        adapted = state.share * jnp.vdot(state.wanted, change) / jnp.vdot(change, change)
        safe = options["safe_share"]
        share = jnp.where(is_first, 1, jnp.where(adapted > safe, jnp.minimum(adapted, 20), safe))
        squared, y = jnp.vdot(wanted, wanted), y + share * wanted
        first = jnp.where(is_first, squared, state.first)
        size = jnp.vdot(y, y) + 1e-12 * first + jnp.finfo(y.dtype).tiny  # the floor lets a state that goes to 0 finish
        # A few huge responses must not hide unsolved weak ones. A unit near 0 is judged against a typical one.
        typical = jnp.median(abs(y[:, :: 1 + y.shape[1] // 64])) + 1e-9 * jnp.sqrt(first) + 1e-30
        worst = (abs(wanted) / (abs(y) + typical)).max() / UNIT_TOLERANCES
        return y, _Progress(wanted, share, first, jnp.maximum(jnp.sqrt(squared / size), worst)), aux

    def terminate(self, fn: Any, y: Array, args: Any, options: dict[str, Any], state: _Progress, tags: Any) -> Any:
        return ~(state.residual > self.rtol), optx.RESULTS.successful

    def postprocess(self, fn: Any, y: Array, aux: Any, *_: Any) -> Any:
        return y, aux, {}


def relax(dynamics: Dynamics, inputs: Fields, inhibition: Array, tolerance: float | None) -> Report:
    """One sample. `inhibition` is the proof's, or NaN if there is none: the sample is then left RUNNING."""
    correction, dtype = dynamics.correction, dynamics.arrays.dtype
    start, context = correction.start(inputs, 1)
    solver = Relaxation(tolerance or RELAXATION_RESIDUAL[dtype])
    options = {"proved": jnp.isfinite(inhibition), "safe_share": jnp.asarray(1 / (1 + inhibition), dtype)}
    start = jax.device_put(start)
    # In these units no square of a faint response underflows. A power of 2 adds no rounding.
    unit = jnp.ldexp(jnp.ones((), dtype), jnp.frexp(jnp.maximum(abs(correction(start, context)), abs(start)).max())[1])
    found: optx.Solution = optx.root_find(
        lambda state, _: correction(unit * state, context) / unit,
        solver,
        start / unit,
        options=options,
        max_steps=MAX_RELAXATION_STEPS,
        throw=False,
    )
    residual = found.state.residual
    status = jnp.where((residual <= solver.rtol) & jnp.isfinite(found.value).all(), Status.DONE, Status.RUNNING)
    return Report.of(unit * found.value[0], status, residual, found.stats["num_steps"], Route.RELAXATION)
