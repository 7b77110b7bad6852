"""Stability with delays, against Lambert's function and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import lambertw

from neurospec import InputError, continuation, fixed_points, loads
from neurospec.calculus.spectrum import characteristic_roots
from neurospec.errors import NoisyError


def exact_roots(own, delayed, delay):
    """Of λ = own + delayed·exp(-λ·delay), the greatest real part first."""
    roots = own + lambertw(delayed * delay * np.exp(-own * delay), np.arange(-60, 61)) / delay
    return roots[np.argsort(-roots.real)]


@given(st.floats(-20, 2), st.floats(0.1, 20), st.sampled_from([-1, 1]), st.floats(0.01, 5))
def test_every_growing_root_is_found(own, gain, sign, delay):
    found = characteristic_roots(np.array([[own]]), [(delay, np.array([[sign * gain]]))], 1)
    exact = exact_roots(own, sign * gain, delay)
    count = max(1, (exact.real > 0).sum())
    np.testing.assert_allclose(found.real[:count], exact.real[:count], atol=1e-6)


def test_stability_takes_each_units_own_delay(one_node):
    found = one_node("dx/dt = u - x - 0.8*x(t - d)", (2,), d=[0.5, 2]).stability("n", [[1, 2]], count=2)
    np.testing.assert_allclose(np.sort(found.eigenvalues[0]), np.sort(exact_roots(-1, -0.8, 2)[:2]), atol=1e-8)


def test_a_delay_outside_every_loop_changes_no_root(system):
    found = fixed_points(system("dx/dt = p - 50*x; dy/dt = x(t - 3) - 70*y"))
    np.testing.assert_allclose(found.eigenvalues, [[-50, -70]])


@pytest.mark.parametrize("equations", ["dx/dt = -p*x(t - 2)", "dx/dt = -2*x(t - p)"])
def test_hopf_points_lie_where_gain_times_delay_is_a_quarter_turn(system, equations):
    found = continuation(system(equations), "n.p", (0.1, 4.5), starts=4, step=0.05).bifurcations
    assert list(found.kind) == ["hopf", "hopf"]
    np.testing.assert_allclose(2 * found.value, [np.pi / 2, 5 * np.pi / 2], atol=1e-6)


def test_large_delayed_systems_and_noise_are_refused(one_node, system):
    with pytest.raises(InputError, match="has delays and 400 states"):
        fixed_points(one_node("dx/dt = u - x(t - 1)", (20, 20)), stimulus=np.ones((20, 20)))
    with pytest.raises(NoisyError, match="no fixed points"):
        continuation(system("dx/dt = p - x + white_noise()"), "n.p", (0, 1))
    with pytest.raises(NoisyError, match="Node 'a' has noise"):
        fixed_points(loads('nodes.a.equations = "out = normal()"\nnodes.b.equations = "dx/dt = a - x"'))


def test_noise_in_the_readout_alone_leaves_the_fixed_points(one_node):
    found = fixed_points(one_node("dx/dt = 2 - x\nout = poisson(x)", None))
    assert found.states["n.x"] == pytest.approx([2])
