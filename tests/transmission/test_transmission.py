"""Transmitted information and Fisher information, against closed forms and direct sums."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from typer.testing import CliRunner

from neurospec import InputError, SingularError
from neurospec.analysis.fitting import Transmission, fit
from neurospec.cli.main import app
from neurospec.transmission.channel import Channel, poisson_entropy
from neurospec.transmission.fisher import mean_fisher_information
from neurospec.uncertainty import Bound

MIXING = np.array([[1, 0.5], [-0.3, 1], [0.7, 0.7]])


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def agrees(estimate, bits):
    return abs(estimate.bits - bits) < 3 * estimate.standard_error < 0.1


def test_a_gaussian_channel(one_node):
    spread = np.array([0.5, 1, 0.8])
    model = one_node("out = A @ u + spread * normal()", (2,), A=MIXING, spread=spread)
    whitened = MIXING / spread[:, None]
    bits = np.log2(np.linalg.det(np.eye(2) + whitened.T @ whitened)) / 2
    found = model.transmitted_information("n", normal(4000, 2))
    assert found.bound is Bound.NONE
    assert agrees(found, bits) and agrees(found.upper, bits)
    assert agrees(model.transmitted_information("n", normal(4000, 2), units=[1]), np.log2(1 + 1.09) / 2)
    np.testing.assert_allclose(model.fisher_information("n", [[3, 4]])[0], whitened.T @ whitened)


def test_more_than_the_stimuli_can_show_is_only_bounded(one_node):
    found = one_node("out = u + 0.01 * normal()", (8,)).transmitted_information("n", normal(1000, 8))
    assert found.bound is Bound.LOWER
    assert found.bits == pytest.approx(np.log2(1000))
    assert found.upper.bits == pytest.approx(4 * np.log2(1 + 1e4), abs=0.3)


def test_a_poisson_population_equals_a_direct_sum(one_node):
    model = one_node("out = poisson(4 * relu(cos(u - best))) / 0.1", (), best=[0.0, 2.1, 4.2])
    angles = np.arange(6) * np.pi / 3
    rates = 4 * np.maximum(np.cos(angles[:, None] - [0, 2.1, 4.2]), 0)
    counts = np.array(list(itertools.product(range(22), repeat=3)))
    chances = stats.poisson.pmf(counts[None], rates[:, None]).prod(axis=2)
    bits = stats.entropy(chances.mean(axis=0), base=2) - stats.entropy(chances, base=2, axis=1).mean()
    found = model.transmitted_information("n", angles, exhaustive=True)
    assert agrees(found, bits) and found.standard_error < 0.005
    sampled = model.transmitted_information("n", np.random.default_rng(1).choice(angles, 2000))
    assert agrees(sampled, bits) and agrees(sampled.upper, bits)


def test_information_in_the_variance_alone(one_node):
    model, responses = one_node("out = 1e6 + u * normal()", ()), np.linspace(-40, 40, 8001)
    densities = stats.norm.pdf(responses, scale=[[1], [5]])
    bits = stats.entropy(densities.mean(axis=0), base=2) - stats.entropy(densities, base=2, axis=1).mean()
    assert agrees(model.transmitted_information("n", [1, 5], exhaustive=True), bits)
    assert model.fisher_information("n", [2, 4]).ravel() == pytest.approx([2 / 4, 2 / 16])


@given(st.floats(0, 300))
def test_the_entropy_of_a_count(rate):
    expected = stats.entropy(stats.poisson.pmf(np.arange(600), rate))
    assert poisson_entropy(np.array([rate])) == pytest.approx(expected, abs=1e-6)


def test_the_gaussian_bound_on_large_counts():
    rates = 400 + 60 * normal(4000, 1)
    bound = Channel(rates).gaussian_bound(np.arange(4000) % 2 == 0).mean()
    assert bound == pytest.approx(np.log(1 + 60**2 / 400) / 2, abs=0.03)


def test_fisher_information_at_full_scale_equals_finite_differences(one_node):
    pool = {"G": {"type": "gaussian", "sigma": 0.02}}
    model = one_node("dx/dt = u - x - G @ tanh(x)\nrate = 20 * exp(x)\nout = poisson(rate)", (12, 12), operators=pool)
    image, directions = np.random.default_rng(0).random((12, 12)), normal(2, 12, 12)
    here, *moved = (
        model.simulate(image + step * directions, "n.rate", precision="double", compile=False).arrays["n.rate"]
        for step in (0, 1e-4, -1e-4)
    )
    slopes = (np.subtract(*moved) / 2e-4 / np.sqrt(here)).reshape(2, -1)
    np.testing.assert_allclose(model.fisher_information("n", image, directions)[0], slopes @ slopes.T, rtol=1e-4)
    for units, error in ((None, 0.03), ([5, 70], 1e-6)):
        exact = np.diag(model.fisher_information("n", image, units=units)[0]).mean()
        assert mean_fisher_information(model, "n", image, units, 0).median == pytest.approx(exact, rel=error)


@pytest.mark.parametrize(
    ("equations", "message"),
    [
        ("out = u", "no noise"),
        ("out = u + relu(u) * normal()", "has no noise, or less"),
        ("out = poisson(u)", "negative"),
    ],
)
def test_what_has_no_finite_answer_is_refused(one_node, equations, message):
    with pytest.raises(InputError, match=message):
        one_node(equations).transmitted_information("n", normal(20, 3))


def test_an_infinite_slope_has_no_fisher_information(one_node):
    with pytest.raises(SingularError, match="infinite slope at stimulus 1"):
        one_node("out = sqrt(u) + normal()", ()).fisher_information("n", [1, 0])


def test_efficiency_shares_a_mean_response_as_theory_says(one_node):
    # Σ log(1 + gain²/noise²) is largest, for a given Σ gain, where gain / (gain² + noise²) is equal.
    noise, first = np.array([0.5, 1]), np.linspace(1, 4, 3001)
    best = first[np.argmax(np.log1p(first**2 / 0.25) + np.log1p((5 - first) ** 2))]
    model = one_node("out = gain * u + noise * normal()", (2,), gain=[0.5, 1.5], noise=noise)
    found = fit(model, "n.gain", Transmission("n", normal(1500, 2), 2.5 * np.sqrt(2 / np.pi)))
    assert found.after["n.gain"] == pytest.approx([best, 5 - best], rel=0.1)
    assert found.measures["mean response"]["training"].after == pytest.approx(2.5 * np.sqrt(2 / np.pi), rel=0.006)
    assert (found.verdict, found.ending) == ("better", "converged")


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(
        'inputs.u.shape = [1]\nnodes.n = { equations = "out = poisson(top * u/(u + half))", '
        "parameters = { top = 10, half = 0.01 } }"
    )
    np.save("u.npy", np.exp(normal(600, 1)))

    def run(*words):
        return json.loads(CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False).output)

    before = run("info", "transmitted", "s.toml", "u.npy", "--plot", "a.png")
    fitted = run("fit", "s.toml", "u.npy", "--node", "n", "--efficiency", "--free", "n.half=0.001:1", "--steps", "10")
    assert before["bits"] < 0.02
    assert before["noise"] == "poisson"
    assert fitted["parameters"]["n.half"]["after"] > 0.5
    assert fitted["verdict"] == "better"
