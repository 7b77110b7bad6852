import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Polynomial
from scipy.integrate import solve_ivp

import neurospec
from neurospec.errors import InputError, OscillationError, SpecError


def by_steps(rate, lag, time):
    """x' = -rate·x(t - lag) from a constant 1 is a polynomial on each interval of one lag."""
    piece = Polynomial([1.0])
    for _ in range(int(time // lag) + 1):
        piece = piece(lag) - rate * piece.integ()
    return piece(time % lag)


def course(model, times, stimuli=None, keep="n", **options):
    return model.simulate(stimuli, keep, time=times, precision="double", **options).arrays[keep][0]


@settings(max_examples=6)
@given(st.floats(0.2, 2), st.floats(-3, 2))
def test_a_linear_equation_matches_the_method_of_steps(one_node, product, power):
    lag = 10**power
    model = one_node("dx/dt = -a*x(t - d)", None, initial={"x": 1}, a=product / lag, d=lag)
    times = lag * np.array([0.4, 1, 2.7, 6.1])
    np.testing.assert_allclose(course(model, times), [by_steps(product / lag, lag, t) for t in times], atol=1e-6)


def test_each_unit_has_its_own_delay_on_every_backend(one_node, backend):
    lags, times = [0.5, 1.3, 0], np.array([0.3, 2, 5])
    model = one_node("dx/dt = -u*x(t - d)\nout = x(t - 0.75)", initial={"x": 1}, d=lags)
    if backend == "scipy":
        with pytest.raises(InputError, match=r"delays.*numpy backend"):
            course(model, times, np.ones((1, 3)), backend=backend)
        return
    earlier = np.maximum(times - 0.75, 0)
    expected = [[by_steps(0.8, lag, t) if lag else np.exp(-0.8 * t) for lag in lags] for t in earlier]
    np.testing.assert_allclose(course(model, times, np.full((1, 3), 0.8), backend=backend), expected, atol=1e-6)


def test_mackey_and_glass_match_scipy_interval_by_interval(one_node):
    def drift(t, x):
        return 0.2 * earlier(t - 17) / (1 + earlier(t - 17) ** 10) - 0.1 * x

    earlier = lambda t: np.array([1.2])  # noqa: E731
    for k in range(6):
        earlier = solve_ivp(
            drift, (17 * k, 17 * k + 17), earlier(17 * k), dense_output=True, rtol=1e-11, atol=1e-12
        ).sol
    model = one_node("f(v) = v/(1 + v**10)\ndx/dt = 0.2*f(x(t - 17)) - 0.1*x", None, initial={"x": 1.2})
    np.testing.assert_allclose(course(model, [90, 102]), earlier([90, 102])[0], atol=1e-6)


def test_a_history_longer_than_the_first_ring_is_kept_whole(one_node):
    model = one_node("dx/dt = cos(t)\nout = x(t - 2)", None)
    times = np.linspace(0, 3, 500)
    np.testing.assert_allclose(course(model, times), np.sin(np.maximum(times - 2, 0)), atol=1e-7)


def test_a_fixed_step_converges_at_first_order(one_node):
    model = one_node("dx/dt = -x(t - 1)", None, initial={"x": 1})
    coarse, fine = (course(model, [3.33], method="euler", step=h)[0] - by_steps(1, 1, 3.33) for h in (0.04, 0.02))
    assert coarse / fine == pytest.approx(2, rel=0.1)


def test_a_delay_that_destabilises_a_proved_network_is_an_oscillation(one_node):
    # Linearised, x' = -x - 3·x(t - d) loses stability at d = arccos(-1/3)/√8 = 0.6755.
    model, stimuli = one_node("dx/dt = u - x - 3*tanh(x(t - d))", (1,), d=0.3), [[0.01]]
    assert model.simulate(stimuli).arrays["n"].item() == pytest.approx(0.0025, rel=1e-4)
    with pytest.raises(OscillationError):
        model.with_parameters({"n.d": 0.8}).simulate(stimuli)


def test_a_plateau_before_the_delay_is_no_steady_state(one_node):
    model = one_node("dx/dt = 1 - x - 0.1*x(t - 60)", None)
    assert model.simulate().arrays["n"].item() == pytest.approx(1 / 1.1, rel=1e-6)


def test_delayed_noise_has_kuechler_and_menschs_variance(one_node):
    model = one_node("dx/dt = -x(t - 0.8) + white_noise()", None)
    x = model.simulate(time=[14], trials=5000).arrays["n"]
    assert x.var() == pytest.approx((1 + np.sin(0.8)) / (2 * np.cos(0.8)), rel=4 * np.sqrt(2 / 5000))


def test_a_delay_survives_nodes_that_move_together():
    model = neurospec.loads(
        "nodes.a.equations = 'dx/dt = 1 - x'\nnodes.n = { equations = '''dx/dt = a\nout = x(t - 1)''' }"
    )
    assert course(model, [3])[0] == pytest.approx(1 + np.exp(-2), rel=1e-7)


def test_a_steady_states_jacobian_does_not_depend_on_the_delay(one_node):
    model = one_node("dx/dt = u - x - 0.5*x(t - 0.2)", (2,))
    np.testing.assert_allclose(model.jacobian("n", [[1, 2]])[0], np.eye(2) / 1.5)


def test_jax_differentiates_by_a_delay(one_node):
    jax = pytest.importorskip("jax")
    from neurospec_jax import PureFunction

    function = PureFunction(one_node("dx/dt = -x(t - d)", None, initial={"x": 1}, d=0.7), "n", time=[2.5])
    with jax.enable_x64(True):
        slope = jax.grad(lambda lag: function(None, {"n.d": lag})[0])(0.7)
    assert slope == pytest.approx((by_steps(1, 0.7001, 2.5) - by_steps(1, 0.6999, 2.5)) / 2e-4, rel=1e-4)


@pytest.mark.parametrize(
    ("equations", "message"),
    [
        ("dx/dt = u(t - 1) - x", "Only a state"),
        ("r = tanh(x)\ndx/dt = u - r(t - 1)", "Only a state"),
        ("dx/dt = u - x(t/2)", "does not change"),
        ("dx/dt = u - x(t - x)", "parameters alone"),
        ("dx/dt = u - x(t - u)", "parameters alone"),
        ("dx/dt = u - x(1 - x)", r"Did you mean x \*"),
    ],
)
def test_misused_delays_are_explained(one_node, equations, message):
    with pytest.raises(SpecError, match=message):
        one_node(equations)


def test_delays_that_cannot_run_are_refused(one_node):
    with pytest.raises(InputError, match="not negative"):
        one_node("dx/dt = -x(t + 1)", None).simulate(time=1)
    with pytest.raises(InputError, match="longer than a delay"):
        one_node("dx/dt = -x(t - 0.1)", None).simulate(time=1, method="euler", step=0.2)
    with pytest.raises(InputError, match="can stick"):
        one_node("dx/dt = x(t - 1) - sign(x)", None).simulate(time=1)


def test_a_delay_in_a_pairwise_term_is_the_senders(one_node):
    """With x = t, a unit receives tanh(-d) from each sender."""
    model = one_node("dx/dt = u\nout = sum(tanh(x(t - d) - own(x)) * u)", d=[0.1, 0.2, 0.4])
    with pytest.raises(SpecError, match="belongs to the sending unit"):
        one_node("dx/dt = u - sum(tanh(x(t - own(d))))", d=[0.1, 0.2, 0.4])
    found = model.simulate(np.ones((1, 3)), "n", time=[1]).arrays["n"]
    np.testing.assert_allclose(found, -np.tanh([0.1, 0.2, 0.4]).sum(), rtol=1e-5)
