"""A steady state that JAX can differentiate: by the implicit function theorem, not through the solver's steps."""

import jax
import jax.numpy as jnp
from sympy import S

from neurospec.compiler.staging import Fields
from neurospec.errors import InputError
from neurospec.operators.arrays import Array
from neurospec.solvers.chains import solve
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.loops import iterate
from neurospec.solvers.policy import Policy
from neurospec.solvers.solution import Solution
from neurospec.symbolic.discontinuity import held_drift
from neurospec_jax.linear import solve_linear


def steady_state(dynamics: Dynamics, inputs: Fields, count: int, policy: Policy) -> Solution:
    node = dynamics.node
    try:  # Tapes that hold traced parameters are built here, since whatever is made inside a loop dies with it.
        chains = list(policy.for_steady_state(dynamics))
    except (jax.errors.TracerArrayConversionError, jax.errors.TracerBoolConversionError):
        raise InputError(
            f"Node {node.name!r} has a kink, so its cost must be known to be convex. A parameter that sets the "
            "cost's curvature, such as a dictionary, can therefore not be varied in JAX."
        ) from None
    drifts = [held_drift(node, x) if dynamics.forces.can_stick else node.drifts[x] for x in node.states]
    drift, rates = dynamics.staged([drifts], [dynamics.rates or [S.One] * len(drifts)])

    def of_sample(sample: Fields) -> Solution:
        fields = [field[None] for field in sample]
        start, context = drift.start(fields, 1)

        def balance(state: Array) -> Array:
            """The drift in units of each unit's own rate, so that its Jacobian is near the identity."""
            rate = jax.lax.stop_gradient(abs(rates(state[None], context)[0]))
            scaled = drift(state[None], context)[0] / jnp.where((rate > 1e-20) & (rate < 1e20), rate, 1)
            return scaled + 0 * start[0]  # so that a state which remembers its start has a NaN slope by it, not 0

        def root(*_: object) -> tuple[Array, list[Array]]:
            state, *facts = (values[0] for values in vars(solve(iter(chains), iterate, fields, 1)).values())
            return state, [jnp.asarray(fact, state.dtype) for fact in facts]  # integers can have no tangents

        guess = jnp.zeros(dynamics.size, dynamics.arrays.dtype)
        state, facts = jax.lax.custom_root(balance, guess, root, solve_linear, has_aux=True)
        status, residual, steps, route = jax.lax.stop_gradient(facts)
        return Solution(state, status.astype(jnp.int32), residual, steps.astype(jnp.int32), route.astype(jnp.int32))

    return jax.vmap(of_sample, axis_size=count)(list(inputs))
