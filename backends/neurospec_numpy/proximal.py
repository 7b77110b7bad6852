"""Shortcuts to the minimum of a cost with a kink. Units that friction holds come out exactly at it.

The residual is the largest force that friction leaves unbalanced, as a share of the largest at the start.
"""

import numpy as np

from neurospec.engine.backend import Settings
from neurospec.engine.dynamics import Dynamics, Fields, Route, Solution, Status, take
from neurospec.engine.tolerances import DEPENDENCE
from neurospec.errors import InputError
from neurospec_numpy import kernels
from neurospec_numpy.sliding import net_force, shrunk

TOLERANCE = {np.float32: 2e-5, np.float64: 1e-11}
MAX_ITERATIONS = 3000
FIRST_STEP = 1e-2
ITERATION_WORK = 50  # roughly, the element-wise operations that a unit takes


def is_minimisable(dynamics: Dynamics, settings: Settings) -> bool:
    """By default only a convex cost with a kink is. The method 'descent' asks for any cost's nearby minimum."""
    node = dynamics.scope.node
    if settings.method != "descent":
        return settings.method is None and dynamics.forces.can_stick and dynamics.forces.quadratic is not None
    if not set(node.states) <= set(node.costs):
        raise InputError(f"The method 'descent' needs dx/dt = -gradient(cost, x), which node {node.name!r} lacks.")
    return True


def minimise(dynamics: Dynamics, inputs: Fields, count: int, tolerance: float | None, any_minimum: bool) -> Solution:
    """Unless `any_minimum` will do, a sample is done only if its cost is convex with a single minimum."""
    forces, dtype = dynamics.forces, dynamics.arrays.dtype
    if (quadratic := forces.quadratic) is None:
        return descend(dynamics, inputs, count, tolerance or TOLERANCE[dtype])
    start, context = forces.smooth.start(inputs, count)
    friction = forces.strength(start, forces.strength.start(inputs, count)[1])
    friction = np.array(friction[:1] if friction.strides[0] == 0 else friction, dtype, order="C")
    is_sure = any_minimum or quadratic.is_definite
    if is_sure and not kernels.are_worthwhile(count * dynamics.size * ITERATION_WORK):
        solution = descend(dynamics, inputs, count, tolerance or TOLERANCE[dtype])
    else:
        from neurospec_numpy.coordinates import sweep

        solution = Solution.pending(np.array(start - forces.kink, dtype, order="C", copy=None), Route.PROXIMAL)
        force = np.array(forces.smooth(start, context), dtype, order="C")
        scales = _scales(force, solution.state, friction)
        scales[~np.isfinite(scales + friction.sum(axis=1))] = 0  # left for integration to explain
        limits = tolerance or TOLERANCE[dtype], 0.0 if is_sure else DEPENDENCE[dtype]
        report = solution.residual, solution.steps
        solution.status[sweep(quadratic.matrix, solution.state, force, friction, scales, *limits, *report)] = (
            Status.DONE
        )
        solution.state += forces.kink
    if not any_minimum:  # negative friction makes the cost concave at the kink
        solution.status[np.broadcast_to(~(friction.min(axis=1) >= 0), count)] = Status.RUNNING
    if (left := solution.status != Status.DONE).any() and dtype is np.float32 and dynamics.in_double.forces.quadratic:
        again = [field.astype(float) for field in take(inputs, left)]  # rounding may be all that stood in the way
        solution.put(left, minimise(dynamics.in_double, again, int(left.sum()), tolerance, any_minimum))
    return solution


def _scales(force: np.ndarray, offset: np.ndarray, friction: np.ndarray) -> np.ndarray:
    """The largest force at the start. Friction counts where the state has yet to reach the kink."""
    sizes = np.abs(force) + friction * (offset != 0) if offset.any() else np.abs(force)
    return sizes.max(axis=1) + np.finfo(force.dtype).tiny


def descend(dynamics: Dynamics, inputs: Fields, count: int, tolerance: float) -> Solution:
    """Proximal gradient steps, whose length each sample adapts to the curvature (Barzilai & Borwein)."""
    forces, dtype = dynamics.forces, dynamics.arrays.dtype
    start, context = forces.smooth.start(inputs, count)
    friction_context = forces.strength.start(inputs, count)[1]
    state, running, step = np.array(start, dtype), np.arange(count), np.full(count, FIRST_STEP, dtype)
    longest = np.full(count, np.inf, dtype)
    solution = Solution.pending(state.copy(), Route.PROXIMAL)
    force = forces.smooth(state, context)
    scale = _scales(force, state - forces.kink, forces.strength(state, friction_context))
    for iteration in range(MAX_ITERATIONS):
        net = force
        if forces.can_stick:
            friction = forces.strength(state, friction_context)
            net = net_force(state - forces.kink, force, friction)
        residual = np.abs(net).max(axis=1) / scale
        if (leaving := ~(residual > tolerance)).any():
            solution.finish(running[leaving], state[leaving], residual[leaving], iteration)
            if leaving.all():
                break
            state, force, running, step, longest, scale = take([state, force, running, step, longest, scale], ~leaving)
            context, friction_context = take(context, ~leaving), take(friction_context, ~leaving)
            friction = friction[~leaving] if forces.can_stick else np.empty(0)
        moved = state + step[:, None] * force
        if forces.can_stick:
            moved = forces.kink + shrunk(moved - forces.kink, step[:, None] * friction)
        move, before = moved - state, force
        state, force = moved, forces.smooth(moved, context)
        resistance = (before - force) * (move != 0) if forces.can_stick else before - force
        secant = np.vecdot(move, resistance) / np.vecdot(resistance, resistance)
        if forces.quadratic is None and iteration:  # off a quadratic, bold steps can cycle: each overshoot curbs them
            longest = np.where((secant > 0) & (2 * secant < step), np.minimum(0.8 * longest, 4 * step), longest)
        step = np.where(secant > 0, np.minimum(secant, step * (8 if iteration else 1e3)), 2 * step)
        step = np.minimum(step, longest)
    return solution
