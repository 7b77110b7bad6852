"""The pure function, against closed forms, the derived Jacobians and differences of NumPy's simulations."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurospec
from neurospec.errors import InputError

backend = pytest.importorskip("neurospec_jax", reason="needs the jax extra")
PureFunction, Route, Status = backend.PureFunction, backend.Route, backend.Status
EXACTLY = {"precision": "double", "compile": False}


def node(equations, rest="", shape=(3,)):
    text = (
        f"samples_per_degree = 8\n[inputs.u]\nshape = {list(shape)}\n[nodes.n]\nequations = '''{equations}'''\n{rest}"
    )
    return neurospec.loads(text)


def assert_gradients_match_differences(jax, model, name, stimuli, keys, **options):
    rng, respond = np.random.default_rng(0), PureFunction(model, name, **options)
    weights = rng.normal(size=model.simulate(stimuli, name, **EXACTLY, **options).arrays[name].shape)
    values = {key: model.parameters[key] for key in keys}
    by_stimuli, by_parameters = jax.jit(jax.grad(lambda *given: (weights * respond(*given)).sum(), (0, 1)))(
        stimuli, values
    )

    def total(stimuli, changes):
        return (
            weights * model.with_parameters(changes).simulate(stimuli, name, **EXACTLY, **options).arrays[name]
        ).sum()

    step = 1e-5 * rng.normal(size=stimuli.shape)
    assert (by_stimuli * step).sum() == pytest.approx((total(stimuli + step, {}) - total(stimuli - step, {})) / 2, 1e-3)
    for key, value in values.items():
        step = 1e-4 * value * rng.uniform(0.5, 1, value.shape)
        change = (total(stimuli, {key: value + step}) - total(stimuli, {key: value - step})) / 2
        assert (by_parameters[key] * step).sum() == pytest.approx(change, 1e-3), key


@pytest.mark.optimised
def test_the_jacobian_of_a_steady_state_is_the_derived_one(jax):
    model, stimuli = neurospec.load("three_pixel"), np.random.default_rng(0).random((4, 3))
    found = jax.vmap(jax.jacfwd(PureFunction(model, "wc")))(stimuli)
    np.testing.assert_allclose(found, model.jacobian("wc", stimuli, wrt="luminance"), rtol=1e-6)


def test_gradients_pass_through_a_large_steady_state_to_widths_and_filters(jax):
    model = node(
        "dx/dt = blur @ u - x - g * pool.T @ tanh(pool @ x)\nout = x",
        """parameters = { g = 2, a = 0.7 }
        operators.pool = { type = "gaussian", sigma = 0.2 }
        operators.blur = { type = "filter", formula = "exp(-sqrt((a*fx)**2 + fy**2))" }""",
        (16, 14),
    )
    stimuli = np.random.default_rng(1).normal(size=(2, 16, 14))
    assert_gradients_match_differences(jax, model, "n", stimuli, ["n.g", "n.a", "n.pool.sigma"])


def test_gradients_reach_the_widths_of_a_band_interaction(jax):
    model = node(
        "r = P @ u\nout = r / (b + G @ r**2)",
        """parameters.b = { scale = [0.5, 1, 2] }
        operators.P = { type = "steerable_pyramid", scales = 1, orientations = 2 }
        operators.G = { type = "band_interaction", space = 0.2, scale = 1, orientation = 60 }""",
        (8, 8),
    )
    stimuli = np.random.default_rng(1).normal(size=(2, 8, 8))
    assert_gradients_match_differences(jax, model, "n", stimuli, ["n.b", "n.G.space", "n.G.scale", "n.G.orientation"])


@pytest.mark.optimised
def test_a_time_course_has_gradients(jax):
    respond = PureFunction(node("dx/dt = u - a*x\nout = x", "parameters.a = 2"), "n", time=[0.5, 1.0])
    value, slope = jax.value_and_grad(lambda a: respond(np.ones(3), {"n.a": a})[1, 0])(2.0)
    assert (value, slope) == pytest.approx(((1 - np.exp(-2)) / 2, (3 * np.exp(-2) - 1) / 4), 1e-6)


def test_a_course_at_rest_has_the_gradient_of_one_that_moves():
    import jax

    rates, times = np.array([5.0, 300, -2]), np.array([0.5, 3])
    respond = PureFunction(node("dx/dt = u - a*x", "parameters.a = [5, 300, -2]"), "n", time=times)
    slopes = jax.jacrev(lambda u: respond(u).sum(axis=1))(np.zeros(3, np.float32))
    np.testing.assert_allclose(slopes, (1 - np.exp(-np.outer(times, rates))) / rates, rtol=1e-3)


def test_the_time_of_a_switch_has_no_gradient_rather_than_0(jax):
    model = node("on = a < t < a + 1\ndx/dt = g*on*u - x\nout = x", "parameters = { a = 1, g = 1 }", ())
    respond = PureFunction(model, "n", time=[3.0])
    slopes = jax.grad(lambda values: respond(1.0, values)[0])({"n.a": 1.0, "n.g": 1.0})
    assert np.isnan(slopes["n.a"]) and slopes["n.g"] == pytest.approx(np.exp(-1) - np.exp(-2), 1e-6)


@pytest.mark.parametrize("term", ["(x > 1)", "x * (x > 1)", "where(x > 1, x, 0)"])
def test_a_jump_that_a_state_sets_off_has_no_gradient(jax, term):
    respond = PureFunction(node(f"dx/dt = u + {term}", shape=()), "n", time=[3.0])
    assert np.isnan(jax.grad(lambda u: respond(u)[0])(1.0))


def test_a_mere_kink_has_a_gradient(jax):
    respond = PureFunction(node("y = x - 1\ndx/dt = u + y * (x > 1)\nout = x", shape=()), "n", time=[3.0])
    assert jax.grad(lambda u: respond(u)[0])(1.0) == pytest.approx(2 * np.exp(2) - 1, 1e-3)  # 1 + u(e^(3 − 1/u) − 1)
    stimuli = np.array([[0.2, 0.3, 0.9]])
    assert_gradients_match_differences(jax, neurospec.load("three_pixel"), "wc", stimuli, [], time=[1.0])


def test_a_blow_up_is_named_in_single_precision():
    outcome = PureFunction(node("dx/dt = u + x*x", shape=()), "n", time=[5.0]).solve(np.array([1.0, -1]))
    assert outcome.status.tolist() == [Status.DIVERGED, Status.DONE]


def test_a_faint_input_is_solved_as_well_as_a_strong_one():
    weights, drive = np.array([[1, 0, 0], [0, 1, 0.5], [0, 0.5, 1]]), 1e-25 * np.array([1, 1, 0.5])
    model = node("dx/dt = u - x - 5 * W @ tanh(x)", f"operators.W = {{ type = 'matrix', values = {weights.tolist()} }}")
    np.testing.assert_allclose(PureFunction(model, "n")(drive), np.linalg.solve(np.eye(3) + 5 * weights, drive), 1e-3)


@pytest.mark.parametrize(
    ("equation", "slopes"),
    [
        ("where(u > 0, log(u), 0)", [0, 0, 0.25]),
        ("where(u > 0, g * sqrt(u) / u, u)", [1, 1, -1 / 16]),
        ("sign(u) * abs(u)**g", [1, 1, 1]),
        ("sign(u) * abs(u)**(g/2)", [0.5, 0, 0.25]),  # an infinite slope counts as 0
        ("softplus(u)", [1 / (1 + np.e), 0.5, 1 / (1 + np.exp(-4))]),
        ("relu(u)**(g/2)", [0, 0, 0.25]),
    ],
)
@pytest.mark.optimised
def test_slopes_are_finite_at_zeros_and_in_branches_not_taken(jax, equation, slopes):
    respond = PureFunction(node(f"out = {equation}", "parameters.g = 1" * ("g" in equation.replace("log", ""))), "n")
    values = {key: value.astype(float) for key, value in respond.model.parameters.items()}
    by_input, by_parameters = jax.grad(lambda *given: respond(*given).sum(), (0, 1))(np.array([-1.0, 0, 4]), values)
    np.testing.assert_allclose(by_input, slopes, atol=1e-12)
    assert all(np.isfinite(slope) for slope in by_parameters.values())


def test_the_shortcut_is_taken_only_for_values_that_have_a_proof(jax):
    """The spec's own inhibition is weak. Where it is strong the fast unit wins, which a root finder could not know."""
    model = node(
        "dx/dt = speed * (u - x - g * W @ relu(x))\nout = x",
        "parameters = { g = 0.5, speed = [20, 1] }\noperators.W = { type = 'matrix', values = [[0, 1], [1, 0]] }",
        (2,),
    )
    respond = PureFunction(model, "n")
    outcome = jax.vmap(lambda g: respond.solve(np.array([1, 1.2]), {"n.g": g}))(np.array([0.5, 3]))
    assert outcome.reports["n"].route.tolist() == [Route.RELAXATION, Route.INTEGRATION]
    np.testing.assert_allclose(outcome.responses, [[0.4 / 0.75, 0.7 / 0.75], [1, -1.8]], rtol=1e-6)


@pytest.mark.optimised
def test_a_failed_sample_is_nan_with_its_status_and_spares_the_others(jax):
    respond = PureFunction(node("dx/dt = u + x*x\nout = x", shape=()), "n")
    stimuli = np.array([-4.0, 1.0, np.nan])
    outcome, slopes = respond.solve(stimuli), jax.grad(lambda u: respond(u).sum())(stimuli)
    assert outcome.status.tolist() == [Status.DONE, Status.DIVERGED, Status.NOT_FINITE]
    np.testing.assert_allclose(outcome.responses, [-2, np.nan, np.nan], rtol=1e-6)
    np.testing.assert_allclose(slopes, [0.25, np.nan, np.nan], rtol=1e-6)


def test_a_steady_state_that_remembers_its_start_has_no_implicit_gradient(jax):
    model = node("dx/dt = 0.3*y - 0.7*x\ndy/dt = 0.7*x - 0.3*y\nout = x", "initial.x = 'u'", ())
    value, slope = jax.value_and_grad(PureFunction(model, "n"))(2.0)
    assert value == pytest.approx(0.6) and np.isnan(slope)


THREE_PIXEL = PureFunction(neurospec.load("three_pixel"), ["dn", "wc.x"], precision="single")


@given(st.lists(st.floats(0.01, 2), min_size=3, max_size=3), st.floats(0.3, 1.5))
def test_single_precision_agrees_with_numpy_for_any_stimulus_and_exponent(pixels, gamma):
    stimulus = np.add(pixels, [0, 0.011, 0.037])  # an exact tie is a cusp, which magnifies rounding
    found = THREE_PIXEL(stimulus, {"dn.gamma": gamma})
    expected = THREE_PIXEL.model.with_parameters({"dn.gamma": gamma}).simulate(stimulus, ["dn", "wc.x"], **EXACTLY)
    for name, values in found.items():
        assert values.dtype == np.float32
        np.testing.assert_allclose(values, expected.arrays[name][0], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("stimuli", "parameters", "words"),
    [
        ((1.0, 1.0, 1.0), {"dn.gama": 1.0}, "Did you mean 'dn.gamma'"),
        (np.ones(3), {"dn.b": 1.0}, r"dn.b has shape \(3,\)"),
        (np.ones((2, 4)), {}, r"shape \(samples, 3\)"),
    ],
)
def test_mistakes_are_named(stimuli, parameters, words):
    with pytest.raises(InputError, match=words):
        THREE_PIXEL(stimuli, parameters)


def test_double_precision_leaves_the_global_flag_alone():
    script = """
import jax, neurospec, neurospec_jax, pytest
model = neurospec.loads("[inputs.u]\\nshape = []\\n[nodes.n]\\nequations = 'out = u + 1e-12'")
assert model.simulate([1.0], backend="jax", precision="double")["n"].item() == 1 + 1e-12
assert not jax.config.jax_enable_x64
with pytest.raises(neurospec.InputError, match="x64"):
    neurospec_jax.PureFunction(model, "n", precision="double")(1.0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
