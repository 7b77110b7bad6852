import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

import neurospec
from neurospec.analysis.comparison import compare
from neurospec.engine.backend import Backend
from neurospec.errors import InputError, NoisyError, NumericalError, SpecError
from neurospec.operators.random import Key, poisson

U = np.array([[0.5, 2.0, 30.0]])


def paths(model, time, trials, stimuli=None, keep="n", **options):
    return model.simulate(stimuli, keep, time=time, trials=trials, **options).arrays[keep][0].astype(float)


def assert_mean(values, expected, bias=0.003):
    """Within four standard errors, and the bias that the default step allows."""
    error = values.std(axis=0) / np.sqrt(len(values))
    assert (abs(values.mean(axis=0) - expected) <= 4 * error + bias * abs(expected)).all(), (values.mean(0), expected)


@pytest.mark.parametrize(
    ("key", "counter", "words"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_the_generator_gives_threefrys_published_answers(key, counter, words):
    key, counter = (np.array(pair, np.uint32).reshape(2, 1) for pair in (key, counter))
    assert tuple(word.item() for word in Key(*key).at(*counter)) == words


@given(st.floats(-8, 6), st.floats(-6, 6))
def test_a_count_is_the_poisson_quantile(power, normal):
    assert poisson(np.array([10**power]), np.array([normal])) == stats.poisson.ppf(stats.norm.cdf(normal), 10**power)


def test_draws_have_their_laws_and_are_independent(one_node, backend):
    model = one_node("a = normal()\nb = u + 2*normal()\nc = poisson(u)\nout = a + b + c")
    result = model.simulate(np.r_[U, U], ["n.a", "n.b", "n.c"], trials=4000, backend=backend)
    assert result["n.c"].dims == ("sample", "trial", "unit")
    a, b, c = result.arrays.values()
    assert stats.kstest(a.ravel(), "norm").pvalue > 1e-3
    assert stats.kstest(((b - U) / 2).ravel(), "norm").pvalue > 1e-3
    assert_mean(c[0], U[0], 0)
    assert_mean((c[0] - U) ** 2, U[0], 0)
    assert_mean(c[0] == 0, np.exp(-U[0]) * [1, 1, 0], 0)
    correlations = np.corrcoef(np.concatenate([*a, *b, *c], axis=1).T) - np.eye(18)
    assert abs(correlations).max() < 4.5 / np.sqrt(4000)


def test_draws_depend_on_the_seed_the_sample_and_the_trial_alone(one_node):
    model = one_node("gain = 1 + 0.1*normal()\ndx/dt = -gain*x + u + 0.3*white_noise()", shape=(4000,))
    stimuli, options = np.ones((40, 4000)), {"time": [0.02], "seed": 3}
    whole = model.simulate(stimuli, "n", trials=4, threads=2, **options).arrays["n"]
    np.testing.assert_array_equal(
        model.simulate(stimuli[:3], "n", trials=2, threads=1, **options).arrays["n"], whole[:3, :2]
    )
    np.testing.assert_array_equal(model.simulate(stimuli[:2], "n", **options).arrays["n"], whole[:2, 0])
    assert len(np.unique(whole[..., 0])) == 160
    assert not np.isin(model.simulate(stimuli[:1], "n", time=[0.02], seed=4).arrays["n"][0, 0, :5], whole[0]).any()


@pytest.mark.parametrize(("tau", "sigma", "drive"), [(1, 0.5, 1), (1e-3, 40, 0), (50, 1e-4, 100)])
def test_ornstein_uhlenbeck_has_its_moments_at_any_scale(one_node, tau, sigma, drive):
    model = one_node("dx/dt = (m - x)/tau + sigma*white_noise()", None, tau=tau, sigma=sigma, m=drive)
    times = np.array([0.3, 1, 24, 25])
    x = paths(model, tau * times, 4000, precision="double")
    assert_mean(x, drive * (1 - np.exp(-times)))
    x -= x.mean(axis=0)
    assert_mean(x**2, sigma**2 * tau / 2 * (1 - np.exp(-2 * times)))
    assert_mean(x[:, 2] * x[:, 3], sigma**2 * tau / 2 * np.exp(-1))


def test_geometric_brownian_motion_is_itos(one_node, backend):
    model = one_node("dx/dt = 0.3*x + 0.5*x*white_noise()", None, initial={"x": 2})
    if backend == "scipy":
        with pytest.raises(InputError, match=r"white noise.*numpy backend"):
            paths(model, [1], 2, backend=backend)
        return
    x = paths(model, [0.5, 2], 20_000, backend=backend)
    times = np.array([0.5, 2])
    assert_mean(x, 2 * np.exp(0.3 * times))
    assert_mean(x**2, 4 * np.exp((0.6 + 0.25) * times))
    assert_mean(np.log(x / 2), (0.3 - 0.125) * times)


def test_correlated_noise_in_a_coupled_system_solves_lyapunovs_equation(one_node):
    A, B = np.array([[-1, 3, 0], [-3, -1, 0], [1, 0, -12.0]]), np.array([[1, 0], [0.5, 0.2], [0, 0.0]])
    x = paths(one_node("dx/dt = A @ x + B @ white_noise()", None, A=A, B=B), [5], 3000)[:, 0]
    assert_mean(x[:, :, None] * x[:, None], linalg.solve_continuous_lyapunov(A, -B @ B.T))


@pytest.mark.parametrize(
    ("drift", "start", "density"),
    [
        ("x - x**3 + white_noise()", 0, lambda x: np.exp(x**2 - x**4 / 2)),
        ("-sign(x) + white_noise()", 0, lambda x: np.exp(-2 * abs(x))),
        ("2*(1 - x) + sqrt(x)*white_noise()", 1, lambda x: (x > 0) * x**3 * np.exp(-4 * abs(x))),
    ],
)
def test_nonlinear_drifts_reach_their_stationary_density(one_node, drift, start, density):
    x = paths(one_node(f"dx/dt = {drift}", None, initial={"x": start}), [8], 2000)[:, 0]
    grid = np.linspace(-9, 9, 9001)
    assert stats.kstest(x, lambda at: np.interp(at, grid, np.cumsum(density(grid)) / density(grid).sum())).pvalue > 1e-3


def test_a_faint_fast_unit_among_strong_slow_ones_has_its_variance(one_node):
    tau, size = np.array([1, 1, 0.02]), np.array([1e3, 1e3, 1e-3])
    model = one_node("dx/dt = -x/tau + size*sqrt(2/tau)*white_noise()", None, tau=tau, size=size)
    assert_mean((paths(model, [0.5], 1000)[:, 0] / size) ** 2, 1 - np.exp(-1 / tau))


def test_faint_noise_has_its_variance_after_a_large_transient(one_node):
    x = paths(one_node("dx/dt = 100 - x + 1e-4*white_noise()", None), [25], 15000, precision="double", compile=False)
    assert_mean((x - x.mean()) ** 2, 5e-9)


def test_noise_can_be_switched_on_in_a_unit_at_rest(one_node):
    assert_mean(paths(one_node("dx/dt = 10*(5 < t < 5.01)*white_noise()", None), [6], 500) ** 2, 1)


@pytest.mark.parametrize("rate", [100, 1e5])
@pytest.mark.parametrize("is_movie", [True, False])
def test_a_unit_that_suddenly_becomes_fast_has_its_variance(one_node, rate, is_movie):
    model = one_node(f"k = u*{1 if is_movie else '(t > 10)'}\ndx/dt = -k*x + sqrt(2*k)*white_noise()", (1,))
    stimulus = xarray.DataArray([[0], [rate]], {"time": [0, 10]}, ("time", "unit")) if is_movie else [[rate]]
    times = np.array([2, 10]) / rate
    x = paths(model, 10 + times, 2000, stimulus, precision="double", compile=False)[..., 0]
    assert_mean(x**2, 1 - np.exp(-2 * rate * times))


def test_diffusion_to_a_bound_gives_the_exact_choices(one_node):
    ends = paths(one_node("dx/dt = (abs(x) < 1) * (0.5 + white_noise())", None), [8], 3000)
    assert_mean(ends > 0, 1 / (1 + np.exp(-1)))
    assert abs(abs(ends).mean() - 1) < 0.005


def test_the_noise_of_a_rate_can_start_from_zero(one_node):
    model = one_node("dx/dt = 0.3 - x + sqrt(relu(x))*white_noise()", None)
    assert_mean(paths(model, [1], 1000), 0.3 * (1 - np.exp(-1)))


def test_a_fixed_step_is_euler_and_maruyamas(one_node):
    x = paths(one_node("dx/dt = -x + white_noise()", None), [10], 8000, method="euler", step=0.5)
    assert_mean(x**2, 1 / (2 - 0.5), 0)


def test_naming_a_noise_leaves_each_unit_its_own(one_node):
    for equations in ("e = white_noise()\ndx/dt = u - x + e", "de/dt = -e + white_noise()\ndx/dt = u - x + e\nout = x"):
        assert len(np.unique(paths(one_node(equations), [1], 1, np.ones((1, 3))))) == 3
    pooled = one_node("dg/dt = mean(u) - g + white_noise()\nout = g*u")
    assert len(np.unique(paths(pooled, [1], 1, np.ones((1, 3))))) == 1


def test_a_node_of_its_own_gives_shared_noise():
    model = neurospec.loads(
        "inputs.u.shape = [3]\nnodes.common.equations = 'dn/dt = -n + white_noise()'\n"
        "nodes.n.equations = 'out = u + common'"
    )
    assert len(np.unique(paths(model, [1], 1, np.ones((1, 3))))) == 1


def test_a_time_course_renews_the_draws_in_what_changes_and_holds_the_rest(one_node):
    model = one_node("offset = normal()\ndx/dt = 0*x + 1\nheld = x + offset\nout = x + normal()", None)
    held, fresh = (paths(model, [1, 2, 3], 500, keep=keep) - [1, 2, 3] for keep in ("n.held", "n"))
    np.testing.assert_allclose(held[:, 0], held[:, 2], atol=1e-5)
    assert abs(np.corrcoef(fresh.T) - np.eye(3)).max() < 0.2
    np.testing.assert_allclose(paths(model, [2], 500)[:, 0] - 2, fresh[:, 1], atol=1e-5)


def test_held_noise_has_a_steady_state(one_node, backend):
    result = one_node("drive = poisson(u)\ndx/dt = drive - 2*x").simulate(
        U, ["n", "n.drive"], trials=3, backend=backend
    )
    np.testing.assert_allclose(2 * result.arrays["n"], result.arrays["n.drive"], atol=1e-3)
    assert result.convergence["n"].steps.dims == ("sample", "trial")


def test_trials_survive_saving_and_count_as_samples_in_another_model(one_node, tmp_path):
    result = one_node("dx/dt = u - x + white_noise()").simulate(np.r_[U, U], "n", time=[0.1, 0.2], trials=4, seed=5)
    neurospec.save_result(result, tmp_path / "trials.nc")
    opened = neurospec.open_result(tmp_path / "trials.nc")
    assert opened["n"].identical(result["n"]) and opened["n"].dims == ("sample", "trial", "time", "unit")
    assert opened.attrs["seed"] == 5
    model = neurospec.loads(
        "inputs.u.shape = [3]\nnodes.n.equations = 'out = poisson(u)'\nnodes.m.equations = 'out = 2*n'"
    )
    counts = model.simulate(np.r_[U, U], "n", trials=4)
    np.testing.assert_array_equal(model.simulate(counts, "m").arrays["m"], 2 * counts.arrays["n"].reshape(8, 3))


@pytest.mark.parametrize(
    ("equations", "message"),
    [
        ("out = u + white_noise()", "can only drive a drift"),
        ("e = white_noise()\ndx/dt = -x + e\nout = x + e", "can only drive a drift"),
        ("dx/dt = -x + tanh(u + white_noise())", "smooth it first"),
        ("dx/dt = -x + white_noise()*white_noise()", "smooth it first"),
        ("e = white_noise()\ndx/dt = -x + e*e", "smooth it first"),
        ("dx/dt = -x + normal()", "write white_noise"),
        ("f(v) = v + normal()\nout = f(u)", "an equation of the node"),
        ("k = poisson(abs(x))\ndx/dt = -x + k", "cannot drive a state"),
        ("out = u + normal(0, 1)", "takes 0 argument"),
    ],
)
def test_misused_noise_is_explained(one_node, equations, message):
    with pytest.raises(SpecError, match=message):
        one_node(equations)


def test_what_cannot_apply_is_refused(one_node):
    driven, counted = one_node("e = white_noise()\ndx/dt = u - x + e"), one_node("out = poisson(u)")
    with pytest.raises(InputError, match="Give time="):
        driven.simulate(U)
    with pytest.raises(InputError, match="no value at any one time"):
        driven.simulate(U, "n.e", time=1)
    for work in (counted.jacobian, counted.log_det, counted.inverse, one_node("out = u + normal()").log_det):
        with pytest.raises(NoisyError, match="has noise"):
            work("n", U)
    with pytest.raises(NumericalError, match="negative rate"):
        counted.simulate(-U)
    for options in ({"trials": 0}, {"trials": 2.5}, {"seed": -1}, {"seed": None}):
        with pytest.raises(InputError, match="whole number"):
            counted.simulate(U, **options)


def test_a_node_after_the_noise_has_its_jacobian():
    model = neurospec.loads("""
        inputs.u.shape = [3]
        nodes.noisy.equations = "out = u + normal()"
        nodes.after.equations = "out = noisy**2"
    """)
    noisy = model.simulate(U, "noisy", precision="double").arrays["noisy"]
    np.testing.assert_allclose(model.jacobian("after", U)[0], np.diag(2 * noisy[0]))


def test_a_noisy_network_is_compared_without_its_stability():
    model = neurospec.load("three_pixel", set={"wc.equations": "out = sign(r)*x + 0.1*normal()"})
    stimuli = np.random.default_rng(0).uniform(0.1, 1, (20, 3))
    noisy, plain = (list(compare(entry, stimuli).rows.values())[-1] for entry in (model, "three_pixel"))
    assert noisy.stability is None and noisy.mismatch.mean > plain.mismatch.mean


def test_no_network_is_derived_from_a_noisy_normalisation():
    with pytest.raises(SpecError, match="'dn' has noise"):
        neurospec.load("retina_v1_wc", set={"dn.equations": "out = sign(r)*k*e/(b + H @ e) * (1 + 0.1*normal())"})


def test_a_specs_own_names_hide_the_built_in_ones(one_node):
    model = one_node("poisson(v) = 2*v\nwhite_noise = 3\nout = poisson(u) + normal + white_noise", normal=1)
    np.testing.assert_array_equal(model.simulate(U).arrays["n"], 2 * U + 4)


@pytest.mark.parametrize(
    "noise", ["s*white_noise()", "G @ (white_noise()*s)", "G @ e\ne = s*white_noise()/2", "s*e\ne = normal()"]
)
def test_a_strength_of_0_switches_noise_off(one_node, noise):
    model = one_node(f"dx/dt = u - 2*x + {noise}", s=0.5, **({"G": np.eye(3)} if "G" in noise else {}))
    quiet = model.with_parameters({"n.s": 0})
    np.testing.assert_allclose(quiet.simulate(U).arrays["n"], U / 2, rtol=1e-4)
    np.testing.assert_allclose(quiet.jacobian("n", U)[0], np.eye(3) / 2)
    np.testing.assert_array_equal(paths(quiet.with_parameters({"n.s": 0.5}), [1], 2, U), paths(model, [1], 2, U))


def test_a_backend_with_its_own_solver_refuses_delays_rather_than_ignore_them(one_node):
    class Own(Backend):
        def steady_state(self, dynamics, inputs, count, settings):
            raise AssertionError("It would solve the equation without its delay.")

    with pytest.raises(InputError, match="has delays"):
        one_node("dx/dt = u - x(t - 2)").simulate(U, backend=Own())
