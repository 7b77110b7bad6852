"""What every backend must do: run every shipped spec, go where the dynamics go, and name each failure."""

from functools import cache

import numpy as np
import pytest
import xarray

import neurospec
from neurospec.engine.backend import find_backend
from neurospec.errors import ConvergenceError, InputError, NumericalError
from neurospec.spec.library import shipped_specs

SIDE = 32  # the least that three scales need
THREE_SCALES = {
    "v1_observer": {"v1.pyramid.scales": 3},
    "v1_observer_wc": {"v1.pyramid.scales": 3, "dn.coarseness": 0, "wc.xhat": [0.4] * 5},
}
TOLERANCE = {"single": 1e-3, "double": 1e-5}
OPTIMISED = ("three_pixel", "retina_v1_wc", "excitatory_inhibitory", "sparse_coding")
TIMES = [0.0, 0.3, 1.0, 4.0]


def node(equations, **parts):
    inputs = "[inputs.u]\nshape = [2]\n"
    rest = "\n".join(f"{key} = {value}" for key, value in parts.items())
    return neurospec.loads(f'{inputs}[nodes.n]\nequations = """\n{equations}\n"""\n{rest}')


@cache
def reference(name):
    """A spec, small stimuli, and NumPy's result in double precision: a time course if there is no steady state."""
    model = neurospec.load(name, set=THREE_SCALES.get(name))
    shapes = [given.shape for given in model.spec.document.inputs.values() if given.shape]
    stimuli = model.stimuli(count=1, shape=tuple(min(side, SIDE) for side in shapes[0])) if shapes else None
    for options in ({}, {"time": TIMES}):
        try:
            return model, stimuli, options, model.simulate(stimuli, precision="double", compile=False, **options)
        except (ConvergenceError, InputError):
            if options:
                raise
    raise AssertionError


def special_needs(dynamics):
    if dynamics.node.white_noises:
        return ["white noise", "delays"] if dynamics.node.delays else ["white noise"]
    if dynamics.node.delays:
        return ["delays"]
    return ["jumps at a kink"] if dynamics.forces.can_stick else []


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.optimised] * (name in OPTIMISED)) for name in shipped_specs()]
)
def test_every_shipped_spec_gives_the_same_responses(name, backend):
    model, stimuli, options, expected = reference(name)
    try:
        found = model.simulate(stimuli, backend=backend, compile=False, **options)
    except InputError as refusal:  # a backend may decline only what needs a special solver, and must say what that is
        assert backend not in ("numpy", "jax") and "numpy backend" in str(refusal)
        stages = model.stream(stimuli, **options).plan.stages
        needs = [need for stage in stages if stage.bound.node.drifts for need in special_needs(stage.bound.dynamics)]
        assert any(need in str(refusal) for need in needs)
        return
    assert list(found) == list(expected)
    for key, values in expected.arrays.items():
        assert found.arrays[key].shape == values.shape
        error = np.linalg.norm(found.arrays[key] - values)
        assert error <= TOLERANCE[find_backend(backend).precisions[0]] * np.linalg.norm(values), key


@pytest.mark.optimised
def test_a_linear_network_follows_its_closed_form(backend):
    model, drive = node("dx/dt = u - a*x\nout = x", parameters="{ a = [0.5, 3] }"), np.array([[1.0, -2], [0, 4]])
    rates = np.array([0.5, 3])
    steady = model.simulate(drive, "n", backend=backend, precision="double")
    np.testing.assert_allclose(steady["n"], drive / rates, rtol=1e-6, atol=1e-12)
    course = model.simulate(drive, "n", backend=backend, time=TIMES)
    expected = drive[:, None] / rates * (1 - np.exp(-np.outer(TIMES, rates)))
    np.testing.assert_allclose(course["n"], expected, rtol=1e-4, atol=1e-6)


def test_a_late_pulse_is_not_stepped_over(backend):
    model = node("dx/dt = u * exp(-((t - 50)/0.5)**2)\nout = x")
    course = model.simulate([[1.0, 2]], "n", backend=backend, time=100)
    np.testing.assert_allclose(course["n"][0, -1], np.sqrt(np.pi) * np.array([0.5, 1]), rtol=1e-3)


@pytest.mark.optimised
def test_a_brief_pulse_is_seen_at_the_times_that_are_kept(backend):
    model, times = node("dx/dt = u * (100 < t < 100.01) - x\nout = x"), [0, 100, 100.005, 100.01, 1000]
    course = model.simulate([[1.0, 500]], "n", backend=backend, time=times)
    np.testing.assert_allclose(course["n"][0, 3], (1 - np.exp(-0.01)) * np.array([1, 500]), rtol=1e-4)


def test_a_faint_input_may_come_late(backend):
    course = node("dx/dt = 1000*(u*(t > 1) - x)").simulate([[1e-14, 2e-14]], "n", backend=backend, time=[2, 3])
    np.testing.assert_allclose(course["n"][0], [[1e-14, 2e-14]] * 2, rtol=1e-3)


def test_an_input_may_jump(backend):
    course = node("dx/dt = where(t > 1.23, u, 0) - x\nout = x").simulate([[1.0, 500]], "n", backend=backend, time=3)
    np.testing.assert_allclose(course["n"][0, -1], (1 - np.exp(1.23 - 3)) * np.array([1, 500]), rtol=1e-4)


@pytest.mark.parametrize("rate", [3, 1e6], ids=["gentle", "stiff"])
def test_a_low_pass_filter_follows_a_movie_from_block_to_block(backend, rate, monkeypatch):
    monkeypatch.setattr("neurospec.simulation.movie_run.BLOCK_VALUES", 48)
    begins, kept = np.array([0, 0.3, 0.31, 1, 1.5, 2, 2.2]), np.array([0.2, 0.3, 0.305, 1.7, 2.2, 4])
    frames = np.random.default_rng(0).normal(size=(2, len(begins), 2))
    movie = xarray.DataArray(frames, {"time": begins}, ("sample", "time", "unit"))
    model = node("dx/dt = a*(u - x)\nout = x", parameters=f"{{ a = {rate} }}")
    try:
        found = model.simulate(movie, "n", backend=backend, time=kept)["n"]
    except InputError as refusal:  # open to a backend that has a solver of its own
        assert backend not in ("numpy", "scipy", "jax") and "cannot take a movie" in str(refusal)
        return
    step_responses = 1 - np.exp(-rate * np.maximum(kept[:, None] - begins, 0))
    np.testing.assert_allclose(found, step_responses @ np.diff(frames, axis=1, prepend=0), atol=2e-5)


@pytest.mark.optimised
def test_a_movie_may_drive_a_node_with_a_delay_and_noise(backend, monkeypatch):
    monkeypatch.setattr("neurospec.simulation.movie_run.BLOCK_VALUES", 1)
    model = node("dx/dt = u - x(t - 0.3) + 0.1*white_noise()\nout = x")
    movie = xarray.DataArray([[1.0, 2], [0, -1]], {"time": [0, 0.5]}, ("time", "unit"))
    options = {"time": [0.25, 1], "precision": "double", "compile": False}
    try:
        found = model.simulate(movie, "n", backend=backend, **options)["n"]
    except InputError as refusal:
        assert backend not in ("numpy", "jax") and "Use the numpy backend" in str(refusal)
        return
    monkeypatch.undo()
    np.testing.assert_allclose(found, model.simulate(movie, "n", **options)["n"], rtol=1e-5)


@pytest.mark.parametrize("backend", ["numpy", "scipy", "jax"], indirect=True)
def test_a_failure_in_a_later_frame_is_named(backend):
    movie = xarray.DataArray(np.ones((2, 4, 2)), {"time": range(4)}, ("sample", "time", "unit"))
    movie[1, 2] = -4
    with pytest.raises(NumericalError, match=r"sample 1: .*negative number \(-4\)"):
        node("dx/dt = sqrt(u) - x\nout = x").simulate(movie, backend=backend, time=[5])


@pytest.mark.optimised
def test_the_winner_is_the_one_that_the_dynamics_choose(backend):
    """The fast unit wins although the slow one is driven harder. Both outcomes are stable."""
    model = node(
        "dx/dt = speed * (u - x - W @ relu(x))\nout = x",
        parameters="{ speed = [20, 1] }",
        operators="{ W = { type = 'matrix', values = [[0, 3], [3, 0]] } }",
    )
    result = model.simulate([[1.0, 1.2], [0.1, 1.2]], "n", backend=backend)
    np.testing.assert_allclose(result["n"], [[1, -1.8], [-3.5, 1.2]], rtol=1e-4)
    assert set(result.convergence["n"].route.values) == {"integration"}


@pytest.mark.parametrize(
    ("equations", "error", "words"),
    [
        ("dx/dt = u + x*x", ConvergenceError, "diverges"),
        ("dx/dt = y + u\ndy/dt = (1 - x*x)*y - x", ConvergenceError, "oscillates"),
        ("dx/dt = -u - sqrt(x + 1)", NumericalError, "NaN"),
    ],
)
def test_failures_are_named(backend, equations, error, words):
    with pytest.raises(error, match=words):
        node(equations + "\nout = x").simulate([[0.1, 0.1]], backend=backend)


def pairwise_node(equations, units):
    """A node whose W weighs all the other units unequally, and that matrix."""
    operators = "operators.W = { type = 'matrix', formula = '(1 + cos(i - 2*j))/n' }"
    model = neurospec.loads(f'[inputs.u]\nshape = [{units}]\n[nodes.n]\nequations = "{equations}"\n{operators}')
    return model, (1 + np.cos(np.arange(units)[:, None] - 2 * np.arange(units))) / units


@pytest.mark.parametrize("units", [5, 300])  # every pair is taken, and levels are
def test_a_pairwise_term_is_the_sum_over_every_pair(backend, units):
    model, weights = pairwise_node("out = W @ tanh(8*(u - own(u)))", units)
    stimuli = np.random.default_rng(0).random((3, units))
    stimuli[1, 0], stimuli[2] = 1e4, np.round(5 * stimuli[2])
    expected = (weights * np.tanh(8 * (stimuli[:, None] - stimuli[:, :, None]))).sum(axis=2)
    np.testing.assert_allclose(model.simulate(stimuli, "n", backend=backend)["n"], expected, atol=1e-5)


def test_two_coupled_phases_lock_where_they_should(backend):
    """Their difference φ obeys dφ/dt = u₁ - u₀ - 2 sin φ, which has a closed form if they are driven alike."""
    model = node("dx/dt = u + sum(sin(x - own(x)))", initial="{ x = [0, 2] }")
    phases = model.simulate([[1.0, 1], [1, 2]], "n", backend=backend, time=[0.5, 12]).arrays["n"]
    apart = phases[..., 1] - phases[..., 0]
    np.testing.assert_allclose([apart[0, 0], apart[1, 1]], [2 * np.arctan(np.tan(1) / np.e), np.pi / 6], rtol=1e-4)


def test_a_sample_does_not_depend_on_its_batch(backend):
    model, stimuli = neurospec.load("three_pixel"), np.random.default_rng(0).random((7, 3))
    together = model.simulate(stimuli, "wc", backend=backend).arrays["wc"]
    apart = model.simulate(stimuli[[5, 2]], "wc", backend=backend).arrays["wc"]
    np.testing.assert_allclose(apart, together[[5, 2]], rtol=1e-4)
