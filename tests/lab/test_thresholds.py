"""Thresholds, psychometric functions and matches, against closed forms and SciPy's root finder."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats
from typer.testing import CliRunner

import neurospec
from neurospec import InputError, lab
from neurospec.cli.main import app
from neurospec.lab.psychophysics import find_thresholds, proportion_correct
from neurospec.lab.threshold_search import search

TRANSDUCER = """
inputs.light.shape = [4]
[nodes.cell]
equations = '''
c   = light / 0.5 - 1
out = gain * signed_power(c, p) / (b**q + abs(c)**q)
'''
parameters = { gain = 30, p = 2.4, q = 2, b = 0.02 }
[nodes.observer]
inputs = { change = "cell" }
equations = "out = sum(abs(change)**m)**(1/m)"
parameters = { m = 3 }
"""
LINEAR = """
samples_per_degree = 32
inputs.luminance.shape = [16, 16]
nodes.doubled.equations = "out = 2 * luminance"
[nodes.observer]
inputs = { change = "doubled" }
equations = "out = 10 * sqrt(sum(change**2)) / mean(luminance)"
"""
ONE_UNIT = [1, 0, 0, 0]


@pytest.fixture(scope="module")
def transducer():
    return neurospec.loads(TRANSDUCER)


@pytest.fixture(scope="module")
def linear():
    return neurospec.loads(LINEAR)


def transduced(c, gain=30, p=2.4, q=2, b=0.02):
    return gain * c**p / (b**q + c**q)


def dipper(pedestals, d_prime=1, **values):
    def excess(step, pedestal):
        return transduced(pedestal + step, **values) - transduced(pedestal, **values) - d_prime

    return np.array([optimize.brentq(excess, 0, 10, (pedestal,), 1e-14) for pedestal in pedestals])


def test_a_dipper_equals_the_root_of_its_transducer_in_few_simulations(transducer):
    pedestals = np.r_[0, np.geomspace(1e-3, 0.8, 20)]
    found = find_thresholds(lab.observer_of(transducer), lab.displays(transducer, ONE_UNIT, pedestals=pedestals))
    assert found.thresholds == pytest.approx(dipper(pedestals), rel=1e-4)
    assert found.thresholds.min() < found.thresholds[0] / 2
    assert found.simulations.mean() + 1 <= 8  # one more for each pedestal alone


@given(
    threshold=st.floats(-6, -0.1).map(lambda power: 10**power),
    low=st.floats(0.2, 6),
    high=st.floats(0.05, 6),
    knee=st.floats(-4, 0).map(lambda power: 10**power),
)
def test_the_search_finds_any_rising_curves_crossing(threshold, low, high, knee):
    def curve(c):
        return c**low * (1 + (c / knee) ** 2) ** ((high - low) / 2)

    found = search(lambda rows, c: curve(c) / curve(threshold), np.ones(1))
    assert found.thresholds[0] == pytest.approx(threshold, rel=1e-4)


def test_the_search_copes_with_steps_dead_zones_and_curves_that_never_cross():
    curves = [
        lambda c: 2.0 * (c > 0.123),
        lambda c: max(c - 0.3, 0) * 10,
        lambda c: 0.9 * c / (c + 0.01),
        lambda c: 5.0,
        lambda c: 0.0,
    ]
    found = search(lambda rows, cs: np.array([curves[row](c) for row, c in zip(rows, cs, strict=True)]), np.ones(5))
    assert found.thresholds == pytest.approx([0.123, 0.4, np.inf, 0, np.inf], rel=2e-4)


def test_the_observer_reads_its_other_inputs_in_the_interval_without_the_test(linear):
    patterns = np.random.default_rng(0).uniform(0, 1, (3, 20, 24))  # not the spec's size, and not of mean 0
    expected = 1 / (20 * np.linalg.norm(patterns, axis=(1, 2)))
    assert lab.thresholds(linear, patterns, background=[0.1, 0.5, 7]) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("exponent", [1, 2.5, 400, np.inf])
def test_pooling_with_a_criterion(linear, exponent):
    pattern = np.random.default_rng(1).uniform(-1, 1, (16, 16))
    expected = 0.003 * 2 / np.linalg.norm(pattern.ravel(), exponent)
    found = lab.thresholds(linear, pattern, criterion=0.003, exponent=exponent, d_prime=2)
    assert found == pytest.approx([expected], rel=1e-6)


def test_named_patterns_and_masks_equal_arrays(linear):
    from neurospec.stimuli.patterns import gabor, grating

    test = gabor((16, 16), 32, frequency=3, contrast=1, mean=1) - 1
    mask = grating((16, 16), 32, frequency=1, contrast=0.4, mean=1) - 1
    named = lab.thresholds(linear, "gabor:frequency=3", masks=[None, "grating:frequency=1,contrast=0.4"])
    assert named == pytest.approx(np.array([1, 1 + mask.mean()]) / (20 * np.linalg.norm(test)), rel=1e-6)


def test_batches_do_not_change_a_threshold(transducer, monkeypatch):
    pedestals = [0.1, 0, 0.1, 0.02, 0]
    monkeypatch.setattr("neurospec.lab.psychophysics.BATCH_PIXELS", 12)
    assert lab.thresholds(transducer, ONE_UNIT, pedestals=pedestals) == pytest.approx(dipper(pedestals), rel=1e-4)


def test_a_display_never_goes_below_black(transducer):
    assert lab.thresholds(transducer, [[-1, 0, 0, 0], ONE_UNIT], d_prime=40) == pytest.approx(
        [np.inf, *dipper([0], 40)]
    )
    with pytest.raises(InputError, match=r"reaches black at 0\.7"):
        lab.detectability(transducer, [-1, 0, 0, 0], 0.8, pedestals=0.3)


def test_a_steady_state_and_a_colour_model_have_thresholds():
    for name, shape in (("retina_v1_wc", (40, 40)), ("retina_v1_colour", (32, 32))):
        model = neurospec.load(name)
        pattern = neurospec.stimuli.patterns.gabor(shape, contrast=1, mean=1) - 1
        (found,) = lab.thresholds(model, pattern, criterion=5, compile=False)
        assert lab.detectability(model, pattern, found, criterion=5, compile=False) == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize("alternatives", [2, 3, 8, 100])
def test_proportion_correct_is_the_integral_for_the_largest_sample(alternatives):
    def density(x, d_prime):
        return stats.norm.pdf(x - d_prime) * stats.norm.cdf(x) ** (alternatives - 1)

    expected = [integrate.quad(density, -10, 14, (d_prime,))[0] for d_prime in (0, 0.7, 3)]
    assert proportion_correct([0, 0.7, 3], alternatives) == pytest.approx(expected, abs=1e-6)


def test_a_psychometric_function_follows_the_transducer(transducer):
    contrasts = np.array([0, 0.005, 0.01, 0.02])
    expected = stats.norm.cdf(transduced(contrasts) / np.sqrt(2))
    assert lab.psychometric(transducer, ONE_UNIT, contrasts)[0] == pytest.approx(expected)


def test_matches_equate_the_pooled_response(transducer):
    found = lab.contrast_matches(transducer, [[0.5, 0, 0, 0], [1, 1, 0, 0]], ONE_UNIT, 0.2)
    assert found[0] == pytest.approx(0.4, rel=1e-4)
    assert 2 ** (1 / 3) * transduced(found[1]) == pytest.approx(transduced(0.2), rel=1e-4)


def test_a_fit_to_thresholds_equals_least_squares_on_the_closed_form(transducer):
    pedestals = np.r_[0, np.geomspace(2e-3, 0.5, 11)]
    measured = dipper(pedestals, gain=20, p=2.6, b=0.03) * np.exp(np.random.default_rng(0).normal(0, 0.05, 12))
    shown = lab.displays(transducer, ONE_UNIT, pedestals=pedestals)
    data = lab.threshold_data("dipper", lab.observer_of(transducer), shown, measured)
    start = {"cell.gain": 30, "cell.p": 2.4, "cell.b": 0.02}
    found = lab.fit_function(start, data, accuracy=lab.THRESHOLD_ACCURACY, intervals="curvature")

    def curve(pedestals, gain, p, b):
        return 20 * np.log10(dipper(pedestals, gain=gain, p=p, b=b))

    best, covariance = optimize.curve_fit(curve, pedestals, 20 * np.log10(measured), list(start.values()))
    assert [float(value) for value in found.values.values()] == pytest.approx(best, rel=2e-3)
    assert list(found.standard_errors.values()) == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.03)


def test_a_fit_to_choices_maximises_their_likelihood(transducer):
    contrasts = np.geomspace(0.003, 0.03, 8)

    def chance(gain):
        return 0.98 * stats.norm.cdf(transduced(contrasts, gain) / np.sqrt(2)) + 0.01

    correct = np.random.default_rng(0).binomial(100, chance(20))
    shown = lab.displays(transducer, [ONE_UNIT] * 8)
    data = lab.choice_data("choices", lab.observer_of(transducer), shown, contrasts, correct, 100, lapse=0.02)
    best = optimize.minimize_scalar(lambda gain: -stats.binom.logpmf(correct, 100, chance(gain)).sum(), (15, 25)).x
    assert lab.fit_function({"cell.gain": 30}, data).values["cell.gain"] == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"patterns": "gabor:contrast=0.5"}, "leave out the contrast"),
        ({"patterns": "gabbor"}, "Did you mean 'gabor'"),
        ({"patterns": np.ones(5)}, "takes patterns such as"),
        ({"patterns": np.full((16, 16), np.nan)}, "finite numbers"),
        ({"masks": np.zeros((8, 8))}, "and the masks"),
        ({"masks": "grating:mean=2"}, "the background sets it"),
        ({"pedestals": 50}, "below black"),
        ({"background": 0}, "above 0"),
        ({"background": [1, 2], "pedestals": [0, 0.1, 0.2]}, "2 backgrounds and 3 pedestals"),
        ({"d_prime": -1}, "above 0"),
        ({"exponent": 3}, "needs a criterion"),
        ({"criterion": 1, "exponent": 0.5}, "at least 1"),
        ({"node": "luminance"}, "Give a criterion"),
        ({"time": 1}, "takes no time"),
    ],
)
def test_mistakes_are_named(linear, arguments, message):
    with pytest.raises(InputError, match=message):
        lab.thresholds(linear, **{"patterns": "gabor"} | arguments)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sum(abs(change)**m)**(1/m)", "abs(change)**m", "must give one number"),
        ("sum(abs(change)**m)**(1/m)", "-m * sum(change)", "cannot be negative"),
        ("sum(abs(change)**m)**(1/m)", "m * sum(change * cell)", "both as its change and as it is"),
        ("change", "r", "needs an input named change"),
    ],
)
def test_an_observer_that_gives_no_d_prime_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        lab.thresholds(neurospec.loads(TRANSDUCER.replace(old, new)), ONE_UNIT)


def test_the_command_crosses_its_conditions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cell.toml").write_text(TRANSDUCER)
    np.save("two.npy", [ONE_UNIT, np.multiply(ONE_UNIT, 2)])
    arguments = ["threshold", "cell.toml", "two.npy", "--pedestal", "0,0.1", "--psychometric", "--plot", "a.png"]
    rows = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).output)["conditions"]
    assert [row["pattern"] for row in rows] == ["two.npy[0]"] * 2 + ["two.npy[1]"] * 2
    expected = [*dipper([0, 0.1]), *dipper([0, 0.2]) / 2]
    assert [row["threshold"] for row in rows] == pytest.approx(expected, rel=1e-4)
    assert [row["psychometric"]["correct"][4] for row in rows] == pytest.approx([0.7602] * 4, abs=1e-4)
    assert (tmp_path / "a.png").stat().st_size


def test_a_fit_can_start_where_nothing_is_seen():
    model = neurospec.loads(LINEAR.replace("out = 10 *", "out = k *") + "parameters.k = 1e-3")
    patterns = np.random.default_rng(0).uniform(-1, 1, (3, 16, 16))
    assert np.isinf(lab.thresholds(model, patterns)).all()
    measured = 1 / (2 * 0.5 * np.linalg.norm(patterns, axis=(1, 2)))
    data = lab.threshold_data("faint", lab.observer_of(model), lab.displays(model, patterns), measured)
    found = lab.fit_function({"observer.k": 1e-3}, data, accuracy=lab.THRESHOLD_ACCURACY, intervals="curvature")
    assert found.values["observer.k"] == pytest.approx(0.5, rel=1e-3)


@given(st.floats(-4, -0.7), st.floats(1.3, 3), st.sampled_from([0, 1]))
def test_the_search_gives_the_lowest_crossing_of_a_curve_with_a_peak(log_peak, height, late_rise):
    def d_prime(c):
        u = c / 10**log_peak
        return 2 * height * u**2 / (1 + u**4) + late_rise * 1.2 * c

    lowest = optimize.brentq(lambda c: d_prime(c) - 1, 0, 10**log_peak, xtol=1e-14)
    found = search(lambda rows, c: np.where(rows == 1, d_prime(c), c / 0.05), np.ones(3))
    assert found.thresholds == pytest.approx([0.05, lowest, 0.05], rel=2e-3)
