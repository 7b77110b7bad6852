"""JAX's slopes of pairwise terms, against its own slopes of the sum over every pair written out."""

import numpy as np
import pytest

import neurospec

backend = pytest.importorskip("neurospec_jax", reason="needs the jax extra")


def node(equations, units):
    operators = "operators.W = { type = 'matrix', formula = 'exp(-((i - j - 1)/width)**2)/width' }"
    head = f"[inputs.u]\nshape = [{units}]\n[nodes.n]\nunits = {units}\nparameters = {{ k = 3, width = 4 }}"
    return neurospec.loads(f'{head}\nequations = "{equations}"\n{operators}')


@pytest.mark.parametrize("units", [5, 260])  # every pair is taken, and levels are
def test_slopes_by_stimuli_parameters_and_weights_and_their_slopes(jax, units):
    respond, jnp = backend.PureFunction(node("out = W @ tanh(k*(u - own(u)))", units), "n"), jax.numpy
    rng, index = np.random.default_rng(0), np.arange(units)
    stimuli, cotangents, direction = rng.random((3, 2, units))
    stimuli[1] = np.round(3 * stimuli[1])  # levels that are the values themselves
    values = {"n.k": 3.0, "n.width": 4.0}

    def written_out(u, values):
        weights = jnp.exp(-(((index[:, None] - index - 1) / values["n.width"]) ** 2)) / values["n.width"]
        return (weights * jnp.tanh(values["n.k"] * (u[:, None] - u[:, :, None]))).sum(axis=2)

    def slopes(function):
        gradient = jax.grad(lambda *given: (cotangents * function(*given)).sum(), (0, 1))
        return jax.tree.leaves(jax.jit(lambda: jax.jvp(lambda u: gradient(u, values), (stimuli,), (direction,)))())

    for found, expected in zip(slopes(respond), slopes(written_out), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


def test_a_unit_has_no_slope_by_its_pairing_with_itself_even_at_a_kink(jax):
    model, stimuli = node("out = W @ (k * abs(u - own(u)))", 5), np.random.default_rng(0).random((1, 5))
    steps, respond = 1e-6 * np.eye(5), backend.PureFunction(model, "n")
    expected = (respond(stimuli + steps) - respond(stimuli - steps)).T / 2e-6
    np.testing.assert_allclose(jax.jacfwd(respond)(stimuli[0]), expected, atol=1e-7)
    np.testing.assert_allclose(model.jacobian("n", stimuli)[0], expected, atol=1e-7)


def test_the_slope_of_a_steady_state_is_the_derived_one(jax):
    model = node("dx/dt = u - x + W @ tanh(k*(x - own(x))/10)", 5)
    stimulus = np.random.default_rng(0).random(5)
    found = jax.jacrev(backend.PureFunction(model, "n"))(stimulus)
    np.testing.assert_allclose(found, model.jacobian("n", stimulus[None])[0], rtol=1e-6)
