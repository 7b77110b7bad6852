"""Noise laws against sampled trials, and the ideal observer against exact sums and simulated choices."""

import numpy as np
import pytest
from scipy import stats

from neurospec import InputError, lab, loads
from neurospec.transmission.noise_law import noise_law


@pytest.mark.parametrize(
    "equations",
    [
        "out = 2*u + 0.5*normal()",
        "m = u**2\nout = m + sqrt(m) * normal() + 0.3 * normal()",
        "n = normal()\nout = u + n * u + 2*n",
        "f(a, z) = a * (1 + z/4)\nout = f(u, normal()) / 3",
        "out = where(u > 2, u + normal(), 3 * normal())",
        "dx/dt = u - 2*x\nout = x + x * normal()",
        "rate = 3 * u\nout = poisson(rate + 1)",
    ],
)
def test_the_moments_are_those_of_sampled_trials(one_node, equations):
    model, stimulus, count = one_node(equations), [[1.0, 2.5, 4.0]], 20_000
    mean, variance = noise_law(model, "n").moments(stimulus, compile=False)
    trials = model.simulate(stimulus, "n", trials=count, seed=1, compile=False).arrays["n"].reshape(count, 3)
    assert abs(trials.mean(axis=0) - mean[0]).max() < 4 * np.sqrt(variance.max() / count)
    assert trials.var(axis=0) == pytest.approx(variance[0], rel=0.05)


def test_the_moments_have_jacobians_and_follow_the_parameters(one_node):
    model = one_node("out = k * u**2 + u * normal()", k=1).with_parameters({"n.k": 3})
    law, u = noise_law(model, "n"), np.array([1.0, 2.0, 3.0])
    assert law.mean.jacobian("n", u)[0] == pytest.approx(np.diag(6 * u))
    assert law.variance.jacobian("n", u)[0] == pytest.approx(np.diag(2 * u))
    assert noise_law(one_node("out = u + normal()"), "n").variance.jacobian("n", u)[0] == pytest.approx(
        np.zeros((3, 3))
    )


@pytest.mark.parametrize(
    ("equations", "message"),
    [
        ("out = u", "has no noise"),
        ("out = relu(u + normal())", "passes through a function"),
        ("out = u + normal() * normal()", "passes through a function"),
        ("out = u - mean(u + normal())", "share their noise"),
        ("n = u + normal()\ndx/dt = n - x", "drives a state"),
        ("dx/dt = u - x + white_noise()", "drives a state"),
        ("out = poisson(u) + normal()", "not a plain count"),
        ("out = poisson(u) - poisson(u)", "not a plain count"),
        ("out = poisson(u) + u", "not a plain count"),
        ("out = u * poisson(u)", "not a plain count"),
        ("out = min(poisson(u), 1)", "not a plain count"),
        ("out = poisson(exp(u + normal()))", "not a plain count"),
        ("out = poisson(u - 2)", "negative rate"),
        ("out = off * poisson(u)", "multiplied by 0"),
    ],
)
def test_noise_of_an_unknown_law_is_refused(one_node, equations, message):
    model = one_node(equations, **{"off": [1, 0, 1]} if "off" in equations else {})
    with pytest.raises(InputError, match=message):
        noise_law(model, "n").moments([[1, 2, 3]], compile=False)


def test_noise_before_the_judged_node_is_refused():
    text = 'inputs.u.shape = [2]\nnodes.a.equations = "out = u + normal()"\nnodes.b.equations = "out = a**2"'
    with pytest.raises(InputError, match="passes through 'b'"):
        lab.thresholds(loads(text), [1, 0])
    with pytest.raises(InputError, match="pooling with a criterion needs responses without it"):
        lab.thresholds(loads(text), [1, 0], criterion=1)


def test_a_gaussian_threshold_has_its_closed_form(one_node):
    spread, pattern = np.array([0.1, 0.2, 0.05]), np.array([1, -1, 0.5])
    found = lab.thresholds(one_node("out = 8*u + s * normal()", s=spread), pattern)
    assert found == pytest.approx([1 / np.linalg.norm(4 * pattern / spread)], rel=1e-6)


@pytest.mark.parametrize("spikes", [1, 5, 1000])
def test_a_poisson_threshold_gives_76_percent_by_the_exact_sum(one_node, spikes):
    (found,) = lab.thresholds(one_node("out = poisson(k * u) / 10", shape=[1], k=spikes), [1], background=1)
    difference = stats.skellam(spikes * (1 + found), spikes)
    assert difference.sf(0) + difference.pmf(0) / 2 == pytest.approx(0.76, abs=0.02 / spikes + 0.001)


@pytest.mark.parametrize(
    ("equations", "units"),
    [("out = poisson(0.2 * u)", 200), ("out = 1 + u * normal()", 50), ("out = u + 0.64 * sqrt(u) * normal()", 1)],
)
def test_likelihood_ratios_choose_rightly_on_76_percent_of_sampled_trials(one_node, equations, units):
    model, pattern = one_node(equations, shape=[units]), np.cos(np.arange(units))
    (found,) = lab.thresholds(model, pattern)
    stimuli = 0.5 * (1 + np.outer([found, 0], pattern))
    trials = model.simulate(stimuli, "n", trials=8000, seed=0, compile=False).arrays["n"]
    if "poisson" in equations:
        likelihoods = [stats.poisson(0.2 * u).logpmf for u in stimuli]
    else:
        likelihoods = [(stats.norm(1, u) if units > 1 else stats.norm(u, 0.64 * np.sqrt(u))).logpdf for u in stimuli]
    with_test, without = (likelihoods[0](trials) - likelihoods[1](trials)).sum(axis=-1)
    assert stats.mannwhitneyu(with_test, without).statistic / 8000**2 == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize(
    ("equations", "message"),
    [("out = poisson(9 * relu(u - 0.5))", "less than one spike"), ("out = 1 + u * normal()", "a few units' variance")],
)
def test_evidence_that_is_far_from_gaussian_is_refused(one_node, equations, message):
    with pytest.raises(InputError, match=message):
        lab.thresholds(one_node(equations, shape=[1]), [1])
