"""Fixed points, against closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurospec
from neurospec import InputError, SingularError, fixed_points


@settings(max_examples=5)
@given(st.lists(st.integers(-30, 30), min_size=3, max_size=3, unique=True), st.integers(-7, 7))
def test_the_roots_of_a_cubic_are_found_in_any_units(system, roots, decade):
    a, b, c = roots = np.sort(roots) * 10.0**decade
    found = fixed_points(system("dx/dt = -p*(x - a)*(x - b)*(x - c)", a=a, b=b, c=c))
    np.testing.assert_allclose(found.states["n.x"], roots, rtol=1e-9, atol=1e-9 * 10.0**decade)
    assert list(found.is_stable) == [True, False, True]


def test_three_bistable_units_have_27_fixed_points(system):
    found = fixed_points(system("dx/dt = p*x*(a**2 - x**2)", a=[1, 2, 0.3]))
    assert len(found) == 27 and found.is_stable.sum() == 8 and (found.table.kind == "saddle").sum() == 18


def test_a_degenerate_point_is_found_once(system):
    found = fixed_points(system("dx/dt = p*(1 - 3*x + 3*x**2 - x**3)"))
    assert found.states["n.x"] == pytest.approx([1], abs=1e-3)
    assert list(fixed_points(system("dx/dt = -p*x**3")).table.kind) == ["marginal"]


def test_a_drift_that_only_fades_has_no_fixed_point_far_out(system):
    assert list(fixed_points(system("dx/dt = -p*x*exp(-x**2)")).states["n.x"]) == [0]
    assert len(fixed_points(system("dx/dt = p + x**2"))) == 0


def test_within_bounds_the_search(system):
    found = fixed_points(system("dx/dt = p - sin(x)"), within={"x": (0, 2 * np.pi)})
    assert found.states["n.x"] == pytest.approx([np.pi / 6, 5 * np.pi / 6]) and not found.notes


def test_earlier_dynamical_nodes_are_part_of_the_system():
    model = neurospec.loads("""
        inputs.u.shape = []
        nodes.first.equations = "dx/dt = u*x - x**3"
        nodes.second.equations = "dy/dt = 2*first - y"
    """)
    found = fixed_points(model, stimulus=[4])
    np.testing.assert_allclose(found.states["second.y"], [-4, 0, 4])
    assert list(fixed_points(model, "first", [4]).states) == ["first.x"]
    with pytest.raises(InputError, match="one stimulus, and 2 were given"):
        fixed_points(model, stimulus=[4, 9])


@pytest.mark.parametrize(
    ("equations", "error", "message"),
    [
        ("dx/dt = p*y - x; dy/dt = x - p*y", SingularError, "not isolated"),
        ("dx/dt = p*sin(t) - x", InputError, "depend on the time"),
        ("dx/dt = p - x - sign(x)", InputError, "Round the jump off"),
        ("x = p", InputError, "no equation for dx/dt"),
    ],
)
def test_what_has_no_isolated_fixed_points_is_refused(system, equations, error, message):
    with pytest.raises(error, match=message):
        fixed_points(system(equations))


def test_stability_does_not_depend_on_the_states_units(system):
    found = system("dx/dt = p - x; dy/dt = 1e14*x - 2*y").stability("n")
    np.testing.assert_allclose(found.eigenvalues, [[-1, -2]])
