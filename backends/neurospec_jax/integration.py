"""Following one sample's dynamics in time, with Diffrax: to where they settle, or through given times."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from optimistix import rms_norm

from neurospec.engine.dynamics import Dynamics, Fields, Route, Status
from neurospec.engine.tolerances import INTEGRATION_RESIDUAL
from neurospec.engine.watch import DIVERGED, MAX_STEPS, STEPS_PER_LOOK, Watch, longest_step, why_stalled
from neurospec.operators.arrays import Array
from neurospec_jax.report import Report
from neurospec_jax.sensitivity import switching_times, with_disturbance

SOLVERS = "the jax backend's integrators"
CHECKPOINTS = 64  # states kept for a time course's gradient; the rest are computed again
SETTLING_ACCURACY = {np.float32: 1e-5, np.float64: 1e-8}
COURSE_ACCURACY = {np.float32: 1e-6, np.float64: 1e-9}


class _Path(NamedTuple):
    state: Array
    time: Array
    step: Array
    peak: Array
    memory: Any  # the solver's and the controller's


def _first_step(state: Array, drift: Array) -> Array:
    size, speed = abs(state).max(), abs(drift).max()
    return jnp.where((size > 0) & (speed > 0), jnp.minimum(1e-2 * size / speed, 1e-2), 1e-4).astype(state.dtype)


def settle(dynamics: Dynamics, inputs: Fields, tolerance: float | None, wanted: Array = True) -> Report:
    """Where the dynamics go, as judged by the core's `Watch`. A sample that is not `wanted` takes no step."""
    dtype, solver, controller = dynamics.arrays.dtype, diffrax.Tsit5(), diffrax.PIDController(rtol=0, atol=1)
    start, context = dynamics.drift.start(inputs, 1)
    start, zero, limits = jax.device_put(start), jnp.zeros((), dtype), np.finfo(dtype)

    def drift(state: Array) -> Array:
        return jnp.asarray(dynamics.drift(state, context))

    term, order = diffrax.ODETerm(lambda _, state, __: drift(state)), solver.order(None)
    first_drift = drift(start)
    step = _first_step(start, first_drift)
    memory = (
        solver.init(term, zero, step, start, None),
        controller.init(term, zero, 1, start, step, None, solver.func, order),
    )
    watch = Watch(dynamics, inputs, start, first_drift, tolerance or INTEGRATION_RESIDUAL[dtype])

    def advance(turn: int, path: _Path) -> _Path:
        state, error, _, stages, _ = solver.step(term, zero, path.step, path.state, None, path.memory[0], False)
        scale = jnp.maximum(abs(state), abs(path.state)) + 1e-3 * path.peak
        scale += 1e-6 * scale.max() + limits.tiny
        # The error is held below the motion, however small, so that the motion can die out.
        allowed = jnp.minimum(SETTLING_ACCURACY[dtype], 0.05 * rms_norm((state - path.state) / scale) + limits.eps / 4)
        excess = jnp.nan_to_num(error / scale / allowed, nan=1e9, posinf=1e9, neginf=1e9)
        keep, begin, end, _, control, _ = controller.adapt_step_size(
            zero, path.step, path.state, path.state, None, excess, order, path.memory[1]
        )
        state, stages = jax.tree.map(
            lambda new, old: jnp.where(keep, new, old), (state, stages), (path.state, path.memory[0])
        )
        return _Path(state, path.time + begin, end - begin, jnp.maximum(path.peak, abs(state)), (stages, control))

    def look(carried: tuple[_Path, dict[str, Array], Array]) -> tuple[_Path, dict[str, Array], Array]:
        path = jax.lax.fori_loop(0, STEPS_PER_LOOK, advance, carried[0])
        watching = copy.copy(watch)
        vars(watching).update(carried[1])
        speeds = drift(path.state)
        status = watching.look(path.state, speeds, path.time[None])[0]
        status = jnp.where(
            (status == Status.RUNNING) & (watching.looks * STEPS_PER_LOOK >= MAX_STEPS), Status.TOO_SLOW, status
        )
        stalled = ~(path.step > 1e-13 * path.time + 1e-30)
        status = jnp.where(
            (status != Status.DONE) & stalled, why_stalled(abs(path.state).max(), abs(speeds).max()), status
        )
        return path, {name: vars(watching)[name] for name in carried[1]}, status.astype(jnp.int32)

    seen = {name: value for name, value in vars(watch).items() if name == "looks" or hasattr(value, "shape")}
    status = jnp.where(wanted, Status.RUNNING, Status.DONE).astype(jnp.int32)
    path, seen, status = jax.lax.while_loop(
        lambda carried: carried[2] == Status.RUNNING,
        look,
        (_Path(start, zero, step, abs(start), (memory[0], memory[1][1])), seen, status),
    )
    return Report.of(path.state[0], status, seen["residual"][0], seen["looks"] * STEPS_PER_LOOK, Route.INTEGRATION)


def follow(
    dynamics: Dynamics, inputs: Fields, times: np.ndarray, tolerance: float | None, for_gradients: bool = False
) -> Report:
    """The states at `times`. If that fails, the last is where it did."""
    dtype = dynamics.arrays.dtype
    start, context = dynamics.drift.start(inputs, 1)
    start, moments, accuracy = jnp.asarray(start), jnp.asarray(times, dtype), tolerance or COURSE_ACCURACY[dtype]

    def drift(time: Array, state: Array) -> Array:
        return jnp.asarray(dynamics.drift(state, context, time))

    origin, first_drift = jax.lax.stop_gradient((start, drift(jnp.zeros((), dtype), start)))
    is_driven, rounding = dynamics.scope.node.uses_time, float(np.finfo(dtype).eps)
    push = abs(first_drift).max()
    if is_driven:  # a faint input may come late
        pushes = jax.lax.map(lambda time: jnp.nan_to_num(abs(drift(time, origin)).max()), moments)
        push = jnp.where(push > 0, push, jax.lax.stop_gradient(pushes.max()))
    size = jnp.where(origin.any(), abs(origin).max(), jnp.where(push > 0, push, 1))
    motion: Callable[[Array, Array], Array] = drift
    rtol: Array
    rows, rtol, atol = start, accuracy, 1e-3 * accuracy * jnp.minimum(size, 1)
    if for_gradients and times[-1] > 0:
        motion, rows = with_disturbance(drift, start, float(times[-1]))
        loose = 0.1 * accuracy**0.5
        rtol, atol = (jnp.array(pair, dtype)[:, None] for pair in ([rtol, loose], [atol, 0.1 * loose]))
    # No step is accurate across a jump in an input, but a short one errs little. Elsewhere, so short a step is a fault.
    shortest = max(1e-11, 2 * rounding) if is_driven else max(1e-13, rounding / 100)
    controller: Any = diffrax.PIDController(
        rtol=rtol,
        atol=atol,
        norm=lambda errors: jax.vmap(rms_norm)(errors).max(),
        dtmin=shortest * float(times[-1]),
        force_dtmin=is_driven,
        dtmax=float(longest_step(dynamics, times)),
    )
    if is_driven:  # a brief pulse is seen at the times that are kept
        controller = diffrax.ClipStepSizeController(controller, step_ts=moments)
    found = diffrax.diffeqsolve(
        diffrax.ODETerm(lambda time, rows, _: motion(time, rows)),
        diffrax.Tsit5(),
        jnp.zeros((), dtype),
        moments[-1],
        _first_step(origin, first_drift),
        rows,
        saveat=diffrax.SaveAt(subs=[diffrax.SubSaveAt(ts=moments), diffrax.SubSaveAt(t1=True)]),
        stepsize_controller=controller,
        adjoint=diffrax.RecursiveCheckpointAdjoint(CHECKPOINTS),
        event=diffrax.Event(lambda t, y, args, **_: ~(abs(y[0]).max() <= DIVERGED)),
        max_steps=4 * MAX_STEPS + len(times),
        throw=False,
    )
    course, last = found.ys[0][:, 0], found.ys[1][0, 0]
    if for_gradients:
        course += switching_times(dynamics, inputs, course[-1:])
    done = (found.result == diffrax.RESULTS.successful) & jnp.isfinite(course).all()
    end = found.ts[1][0]
    reach, speed = abs(last).max(), abs(drift(end, last[None])).max()
    outruns_clock = rounding * end * speed > 1e-3 * reach  # as in a blow-up, which more steps would not get past
    too_slow, stalled = (found.result == diffrax.RESULTS.max_steps_reached) & ~outruns_clock, why_stalled(reach, speed)
    status = jnp.where(done, Status.DONE, jnp.where(too_slow, Status.TOO_SLOW, stalled))
    return Report.of(jnp.where(done, course, last), status, jnp.nan, found.stats["num_steps"], Route.INTEGRATION)
