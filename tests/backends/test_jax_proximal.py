"""Costs with a kink on the jax backend, against soft thresholding."""

import numpy as np
import pytest

import neurospec
from neurospec.errors import InputError

backend = pytest.importorskip("neurospec_jax", reason="needs the jax extra")


def node(equations, rest):
    return neurospec.loads(f"inputs.u.shape = [3]\n[nodes.n]\nequations = '{equations}'\n{rest}")


SHRINKING = node("dx/dt = u - a*x - g*sign(x - 1)", "parameters = { a = 2, g = 0 }")


def test_held_units_are_exactly_at_the_kink_and_have_no_slope(jax):
    respond, drive = backend.PureFunction(SHRINKING, "n"), np.array([2.3, 1e6, -1])
    found, slopes = jax.vmap(lambda g: jax.jvp(lambda g: respond(drive, {"n.g": g}), (g,), (1.0,)))(np.array([0.5, -1]))
    assert found[0, 0] == 1 and np.isnan(found[1]).all()  # a negative L1 penalty has two minima
    np.testing.assert_allclose(found[0], [1, 499999.75, -0.25], rtol=1e-10)
    np.testing.assert_allclose(slopes[0], [0, -0.5, 0.5], atol=1e-10)


def test_a_minimum_is_given_only_if_it_is_the_only_one():
    twins = "operators.W = { type = 'matrix', values = [[1, 1, 0], [1, 1, 0], [0, 0, 1]] }"
    model = node("dx/dt = W @ (u - x) - sign(x)", twins).with_parameters({"n.initial.x": [1, 0, 0]})
    result = model.simulate([[0.2, 0.2, 3], [2, 2, 3]], backend="jax", precision="double")
    np.testing.assert_allclose(result["n"], [[0, 0, 2], [2, 1, 2]])
    assert result.convergence["n"].route.values.tolist() == ["proximal", "integration"]


@pytest.mark.parametrize(
    ("options", "values", "words"),
    [({"time": 1}, {"n.g": 0.5}, "jumps at a kink"), ({}, {"n.g": 0.5, "n.a": 1.0}, "known to be convex")],
)
def test_what_the_proximal_route_cannot_do_is_refused(options, values, words):
    with pytest.raises(InputError, match=words):
        backend.PureFunction(SHRINKING, "n", **options)(np.ones(3), values)
