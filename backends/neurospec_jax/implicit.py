"""A steady state that JAX can differentiate: by the implicit function theorem, not through the solver's steps."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import jax
import jax.numpy as jnp
from sympy import Expr, S, Symbol

from neurospec.engine.dynamics import Dynamics, Fields, Staged, Status
from neurospec.operators.arrays import Array
from neurospec.symbolic.derivative import slope
from neurospec.symbolic.friction import held_drift
from neurospec.symbolic.node import TooLargeError
from neurospec_jax.integration import settle
from neurospec_jax.linear import solve_linear
from neurospec_jax.proximal import has_minimum, minimiser
from neurospec_jax.relaxation import relax
from neurospec_jax.report import Report, each_sample


def steady_state(
    dynamics: Dynamics, inputs: Fields, count: int, inhibition: Array | None, tolerance: float | None
) -> Report:
    """`inhibition` is the proof's. It is None if there can be no proof, and NaN if these values have none."""
    # Tapes that hold traced parameters are built here, since whatever is made inside a loop dies with it.
    minimise = minimiser(dynamics, tolerance) if has_minimum(dynamics) else None
    node = dynamics.scope.node
    drifts = {state: held_drift(node, state) for state in node.states} if minimise else node.drifts
    drift, rates = dynamics.staged(list(drifts.values())) if minimise else dynamics.drift, _own_rates(dynamics, drifts)
    _ = dynamics.magnitude, inhibition is None or dynamics.correction

    def find(fields: Fields) -> Report:
        if minimise:
            return minimise(fields)
        if inhibition is None:
            return settle(dynamics, fields, tolerance)
        relaxed = relax(dynamics, fields, inhibition, tolerance)
        failed = relaxed.status != Status.DONE
        return jax.tree.map(partial(jnp.where, failed), settle(dynamics, fields, tolerance, failed), relaxed)

    def solve(fields: Fields) -> Report:
        (start, context), rate_context = drift.start(fields, 1), rates.start(fields, 1)[1]

        def balance(state: Array) -> Array:
            """The drift in units of each unit's own rate, so that its Jacobian is near the identity."""
            rate = jax.lax.stop_gradient(abs(rates(state[None], rate_context)[0]))
            scaled = drift(state[None], context)[0] / jnp.where((rate > 1e-20) & (rate < 1e20), rate, 1)
            return scaled + 0 * start[0]  # so that a state which remembers its start has a NaN slope by it, not 0

        def root(*_: object) -> tuple[Array, list[Array]]:
            state, *facts = find(fields)
            return state, [fact.astype(state.dtype) for fact in facts]  # integers can have no tangents

        guess = jnp.zeros(dynamics.size, dynamics.arrays.dtype)
        state, facts = jax.lax.custom_root(balance, guess, root, solve_linear, has_aux=True)
        return Report.of(state, *jax.lax.stop_gradient(facts))

    return each_sample(solve, inputs, count)


def _own_rates(dynamics: Dynamics, drifts: Mapping[Symbol, Expr]) -> Staged:
    node, rates = dynamics.scope.node, []
    for state, drift in drifts.items():
        rates.append(S.One)
        with suppress(TooLargeError):
            rates[-1] = slope(node.inlined(drift), state)
    return dynamics.staged(rates)
