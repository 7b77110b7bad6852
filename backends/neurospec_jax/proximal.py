"""The minimum of a convex quadratic cost with a kink, as in a sparse code. Held units come out exactly at the kink."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from neurospec.engine.dynamics import Dynamics, Fields, Route, Status
from neurospec.engine.tolerances import DEPENDENCE
from neurospec.errors import InputError
from neurospec.operators.arrays import Array
from neurospec_jax.integration import SOLVERS
from neurospec_jax.linear import inverse_and_log_det
from neurospec_jax.report import Report

MAX_ITERATIONS = 20_000
TOLERANCE = {np.float32: 1e-6, np.float64: 1e-11}


def has_minimum(dynamics: Dynamics) -> bool:
    """Whether the node needs this route. One that friction can hold, and that cannot take it, is refused."""
    forces = dynamics.forces
    try:
        if forces.can_stick and forces.quadratic is not None:
            return True
    except (jax.errors.TracerArrayConversionError, jax.errors.TracerBoolConversionError):
        raise InputError(
            f"Node {dynamics.scope.node.name!r} has a kink, so its cost must be known to be convex. A parameter that "
            "sets the cost's curvature, such as a dictionary, can therefore not be varied in JAX."
        ) from None
    forces.refuse_sticking(SOLVERS)
    return False


def minimiser(dynamics: Dynamics, tolerance: float | None) -> Callable[[Fields], Report]:
    """Solves one sample by accelerated proximal steps (Beck & Teboulle), restarted whenever they run uphill.

    The residual is the largest share by which a unit's forces fail to cancel. A sample is TOO_SLOW unless its
    minimum is the only one, since otherwise the path decides. Call this outside any loop.
    """
    forces, dtype = dynamics.forces, dynamics.arrays.dtype
    smooth, strength, kink, quadratic = forces.smooth, forces.strength, forces.kink, forces.quadratic
    assert quadratic is not None
    matrix, diagonal, goal = quadratic.matrix, quadratic.matrix.diagonal(), tolerance or TOLERANCE[dtype]
    cosines = matrix / np.outer(np.sqrt(diagonal), np.sqrt(diagonal))
    step = 1 / (np.linalg.eigvalsh(cosines)[-1] * diagonal)

    def minimise(inputs: Fields) -> Report:
        drive, friction = (
            jnp.asarray(part(jax.device_put(kink), part.start(inputs, 1)[1]))[0] for part in (smooth, strength)
        )

        def terms(offset: Array) -> Array:
            return abs(drive) + abs(offset) @ abs(matrix) + friction + np.finfo(dtype).tiny

        def unbalanced(offset: Array, force: Array) -> Array:
            net = jnp.where(offset == 0, abs(force) - friction, abs(force - friction * jnp.sign(offset)))
            return jnp.maximum(net / terms(offset), 0).max()

        def advance(carried: tuple[Array, ...]) -> tuple[Array, ...]:
            count, _, run, offset, move = carried
            ahead = offset + run / (run + 3) * move
            pushed = ahead + step * (drive - ahead @ matrix)
            new = pushed - jnp.clip(pushed, -step * friction, step * friction)
            run = jnp.where(jnp.vdot(diagonal * (new - ahead), new - offset) < 0, 0, run + 1)
            return count + 1, unbalanced(new, drive - new @ matrix), run, new, new - offset

        zeros = jnp.zeros_like(drive)
        count, residual, _, offset, _ = jax.lax.while_loop(
            lambda carried: (carried[0] < MAX_ITERATIONS) & (carried[1] > goal),
            advance,
            (0, unbalanced(zeros, drive), jnp.zeros((), dtype), zeros, zeros),
        )
        is_done = (residual <= goal) & (friction >= 0).all()  # negative friction makes the cost concave at the kink
        if not quadratic.is_definite:  # the units at the limit of their friction must be linearly independent
            at_limit = abs(drive - offset @ matrix) >= friction - 10 * goal * terms(offset)
            inverse, _ = inverse_and_log_det(jnp.where(jnp.outer(at_limit, at_limit), cosines, jnp.diag(zeros + 1)))
            is_done &= (abs(inverse.diagonal()) < 1 / DEPENDENCE[dtype]).all()
        status = jnp.where(is_done, Status.DONE, jnp.where(jnp.isfinite(residual), Status.TOO_SLOW, Status.NOT_FINITE))
        return Report.of(kink[0] + offset, status, residual, count, Route.PROXIMAL)

    return minimise
