import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import neurospec
from neurospec import ConvergenceError, InputError

BACKENDS = ["numpy", "scipy"]


def integrated(drift, start, end=3000):
    return solve_ivp(lambda t, x: drift(x), (0, end), start, "LSODA", rtol=1e-10, atol=1e-12).y[:, -1]


def routes(result):
    return set(result.convergence["n"].route.values)


@pytest.mark.parametrize("size", [4, 80])
def test_winner_take_all_picks_the_winner_that_time_integration_does(one_node, size):
    rng = np.random.default_rng(size)
    rivals, tau = 2.0 * (1 - np.eye(size)), rng.uniform(0.2, 5, size)
    drives = rng.uniform(0.8, 1.2, (40 if size == 4 else 6, size))
    result = one_node("tau * dx/dt = -x + u - W @ relu(x)", (size,), W=rivals, tau=tau).simulate(drives)
    expected = np.array([integrated(lambda x, u=u: (u - x - rivals @ np.maximum(x, 0)) / tau, 0 * u) for u in drives])
    assert (expected.argmax(axis=1) != drives.argmax(axis=1)).any()  # speed matters, not only strength
    np.testing.assert_allclose(result["n"], expected, atol=2e-4)
    assert routes(result) == {"integration"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_near_tie_leaves_the_saddle(one_node, backend):
    model = one_node("dx/dt = -x + u - W @ relu(x)", (2,), W=[[0, 2], [2, 0]])
    np.testing.assert_allclose(model.simulate([1, 1 + 1e-6], backend=backend)["n"], [[-1, 1]], atol=1e-5)


@pytest.mark.parametrize("saturation", ["sigmoid(2000*(x - 5))", "(x > 5)"])
def test_a_narrow_step_is_not_taken_for_a_weak_coupling(one_node, saturation):
    model = one_node(f"tau * dx/dt = u - x - W @ {saturation}", (2,), W=[[0, 2], [2, 0]], tau=[10, 1])
    result = model.simulate([6.5, 6.0])
    np.testing.assert_allclose(result["n"], [[4.5, 6]], atol=1e-5)
    assert routes(result) == {"integration"}


PAIR = "dE/dt = -E + sigmoid(16*E - 12*I + u - 3)\ntau * dI/dt = -I + sigmoid(15*E - 3*I - 5)\nout = E"


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_excitatory_inhibitory_pair_settles_or_oscillates_by_its_time_constants(one_node, backend):
    def drift(state, tau):
        e, i = state
        return [1 / (1 + np.exp(12 * i + 2 - 16 * e)) - e, (1 / (1 + np.exp(3 * i + 5 - 15 * e)) - i) / tau]

    settled = one_node(PAIR, (), tau=0.2).simulate([1.0], backend=backend)["n"]
    np.testing.assert_allclose(settled, integrated(lambda x: drift(x, 0.2), [0, 0])[0], rtol=1e-5)
    slow, times = one_node(PAIR, (), tau=1.3), np.linspace(0, 60, 121)
    course = solve_ivp(lambda t, x: drift(x, 1.3), (0, 60), [0, 0], t_eval=times, rtol=1e-11, atol=1e-13).y[0]
    assert np.ptp(course[-30:]) > 0.1
    np.testing.assert_allclose(slow.simulate([1.0], time=times, backend=backend)["n"][0], course, atol=1e-5)
    with pytest.raises(ConvergenceError, match="oscillates"):
        slow.simulate([1.0], backend=backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("drift", "start", "expected"),
    [
        ("x - x**3", 1e-9, 1),
        ("x - x**3", -1e-9, -1),
        ("x - x**3", 0, 0),
        ("-x", 1, 0),
        ("-x*(2 + sin(x))", 5, 0),
        ("sin(x)", 7, 3 * np.pi),
        ("1e-6*(1 - x*abs(x))", 0, 1),
        ("1 - x*abs(x)", 1e4, 1),
    ],
)
def test_one_unit_goes_where_its_start_leads(one_node, backend, drift, start, expected):
    result = one_node(f"dx/dt = {drift}", None, initial={"x": start}).simulate(backend=backend)
    assert result["n"].item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("drift", ["1 + x", "1 + x**2", "1", "exp(x)", "1 + 0.01*x"])
@pytest.mark.parametrize("size", [1, 100])
def test_divergence_is_named(one_node, backend, drift, size):
    with pytest.raises(ConvergenceError, match="diverges"):
        one_node(f"dx/dt = u*({drift})", (size,)).simulate(np.ones(size), backend=backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_slow_unit_is_not_mistaken_for_a_settled_one(one_node, backend):
    model = one_node("1e-2 * dx/dt = u - x\n1e3 * dy/dt = x - y\nout = y", ())
    assert model.simulate([2.0], backend=backend)["n"].item() == pytest.approx(2, rel=1e-6)


@given(st.integers(0, 10**6), st.floats(0.1, 20))
def test_the_shortcut_is_taken_only_where_it_agrees_with_time(one_node, seed, strength):
    rng = np.random.default_rng(seed)
    half = rng.standard_normal((5, 5))
    weights, tau, u = strength * half @ half.T / 5, rng.uniform(0.3, 3, 5), rng.standard_normal(5)
    result = one_node("tau * dx/dt = u - x - W @ tanh(x)", (5,), W=weights, tau=tau).simulate(u, precision="double")
    np.testing.assert_allclose(
        result["n"][0], integrated(lambda x: (u - x - weights @ np.tanh(x)) / tau, 0 * u), atol=1e-7
    )


CHAIN = """
inputs.u.shape = [2]
nodes.first = { equations = "dx/dt = u - A @ x", operators.A = { type = "matrix", values = [[1, 2], [-2, 1]] } }
nodes.doubled.equations = "out = 2*first"
nodes.second = { equations = "dx/dt = doubled - x", initial.x = "u" }
"""


@pytest.mark.parametrize(
    ("options", "accuracy"),
    [
        ({}, 1e-7),
        ({"method": "euler", "step": 1e-3}, 3e-3),
        *(({"backend": "scipy", "method": method}, 1e-7) for method in ("RK45", "LSODA", "Radau", "BDF")),
    ],
)
def test_nodes_in_a_chain_move_together(options, accuracy):
    u, times = np.array([1.0, -0.5]), [0, 0.3, 1.0, 2.5]
    system = np.zeros((5, 5))
    system[:2, :2], system[2:4, :2], system[2:4, 2:4], system[:2, 4] = [[-1, -2], [2, -1]], 2 * np.eye(2), -np.eye(2), u
    expected = [(expm(system * t) @ [0, 0, *u, 1])[2:4] for t in times]
    course = neurospec.loads(CHAIN).simulate(u, "second", time=times, precision="double", **options)["second"]
    assert course.dims == ("sample", "time", "unit")
    np.testing.assert_allclose(course[0], expected, atol=accuracy)


def test_euler_takes_the_steps_that_were_asked_for(one_node):
    course = one_node("dx/dt = -x", None, initial={"x": 1}).simulate(time=[0.5, 1], method="euler", step=0.1)
    np.testing.assert_allclose(course["n"][0], [0.9**5, 0.9**10], rtol=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_late_brief_pulse_is_not_stepped_over(one_node, backend):
    model = one_node("dx/dt = 50 < t < 51", None)
    assert model.simulate(time=[100], backend=backend)["n"].item() == pytest.approx(1, abs=1e-5)
    with pytest.raises(InputError, match="depends on the time"):
        model.simulate()


@pytest.mark.parametrize(("backend", "size"), [("numpy", 3), ("numpy", 100), ("scipy", 3)])
@pytest.mark.parametrize(
    "drift", ["-x + relu(u + x)", "u - x + mean(x)", "u - x/(1 + x)", "u*exp(-x)", "5e-5*u + 1 - x + x**2/4"]
)
def test_growth_is_not_taken_for_balance(one_node, backend, size, drift):
    with pytest.raises(ConvergenceError, match="diverges"):
        one_node(f"dx/dt = {drift}", (size,)).simulate(np.ones(size), backend=backend)


def test_a_large_system_neither_stops_short_nor_stays_near_an_unstable_start(one_node):
    slow = one_node("dx/dt = u - x + 0.99*mean(x)", (100,)).simulate(np.ones(100))
    np.testing.assert_allclose(slow["n"], 100, rtol=1e-4)
    poised = one_node("dx/dt = u - x + sigmoid(10*(x - 0.5))", (100,), initial={"x": 0.5})
    np.testing.assert_allclose(poised.simulate(np.full(100, 1e-5))["n"], 0.9928, atol=1e-4)


def test_one_huge_response_does_not_hide_the_weak_ones(one_node):
    weights, u = np.array([[1, 0, 0], [0, 1, 0.5], [0, 0.5, 1]]), np.array([1e5, 1, 0.5])
    found = one_node("dx/dt = u - x - 5 * W @ tanh(x)", W=weights).simulate(u)["n"][0]
    np.testing.assert_allclose(found, integrated(lambda x: u - x - 5 * weights @ np.tanh(x), 0 * u), rtol=1e-2)


def test_a_small_jump_far_from_the_steepest_slope_spoils_the_proof(one_node):
    result = one_node("dx/dt = u - x + 0.5*tanh(x) + 0.2*(x > 10)", ()).simulate([9.4])
    assert result["n"].item() == pytest.approx(9.9)


def test_euler_keeps_its_step_whatever_times_are_kept(one_node):
    course = one_node("dx/dt = 1 - x", None).simulate(time=2, method="euler", step=0.5)["n"][0]
    np.testing.assert_allclose(course[[0, 25, 50, 200]], [0, 0.25, 0.5, 0.9375], rtol=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_pulse_is_seen_at_the_times_that_are_kept(one_node, backend):
    course = one_node("dx/dt = -x + 1000*(100 < t < 100.01)", None).simulate(
        time=[0, 100, 100.005, 100.01, 1000], backend=backend
    )
    assert course["n"][0, 3] == pytest.approx(1000 * (1 - np.exp(-0.01)), rel=1e-4)


@pytest.mark.parametrize(
    ("left", "says"), [("x + 2*dx/dt", "Move other terms"), ("(1 + 1) - 2*dx/dt", "Move"), ("0*dx/dt", "be 0")]
)
def test_only_a_time_constant_goes_before_the_derivative(one_node, left, says):
    with pytest.raises(neurospec.SpecError, match=says):
        one_node(f"{left} = u")


def test_a_slow_approach_to_a_limit_cycle_is_an_oscillation(one_node):
    spiral = "growth = 0.002 - 0.01*(x**2 + y**2)\ndx/dt = growth*x - y\ndy/dt = growth*y + x\nout = x"
    with pytest.raises(neurospec.OscillationError):
        one_node(spiral, None, initial={"x": 1}).simulate()


def test_a_faint_input_is_solved_as_well_as_any(one_node):
    weights, u = np.eye(3) + 0.4, np.array([1e-25, 3e-25, -2e-25])
    found = one_node("dx/dt = u - x - W @ tanh(x)", W=weights).simulate(u)["n"][0]
    np.testing.assert_allclose(found, np.linalg.solve(np.eye(3) + weights, u), rtol=1e-4)
