"""`fit_function` against SciPy, closed forms and simulated data."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit

from neurospec import InputError, NumericalError
from neurospec.lab import Measurements, fit_function

CONTRASTS = np.repeat([0, 0.03, 0.06, 0.12, 0.25, 0.5, 1], 2)
TRUTH = {"top": 40.0, "half": 0.2, "power": 2.0, "base": 4.0}
START = {"top": 20.0, "half": 0.3, "power": 1.5, "base": 2.0}
X = np.linspace(0, 1, 12)


def naka_rushton(contrast, top, half, power, base):
    return base + top * contrast**power / (contrast**power + half**power)


def rates(values):
    return naka_rushton(CONTRASTS, **values)


def line(values):
    return values["a"] + values["b"] * X


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_least_squares_equals_curve_fit_in_any_unit(unit):
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.5, 2, len(CONTRASTS))
    measured = rng.normal(rates(TRUTH), errors)
    best, covariance = optimize.curve_fit(naka_rushton, CONTRASTS, measured, list(TRUTH.values()), errors)
    data = Measurements("cell", lambda values: unit * rates(values), unit * measured, errors=errors)
    found = fit_function(START, data, intervals="curvature")
    np.testing.assert_allclose(list(found.values.values()), best, rtol=1e-5)
    np.testing.assert_allclose(found.covariance, covariance, rtol=1e-3)
    assert found.converged


@pytest.mark.parametrize("intervals", ["profile", "curvature"])
def test_a_line_has_students_intervals_and_the_closed_form_of_leave_one_out(intervals):
    measured = np.random.default_rng(1).normal(1 - 2 * X, 0.3)
    found = fit_function({"a": 0, "b": 0}, Measurements("line", line, measured), folds=12, intervals=intervals)
    peer = stats.linregress(X, measured)
    reach = stats.t.ppf(0.975, 10) * peer.stderr
    assert tuple(found.parameters["b"]) == pytest.approx(peer.slope + np.array([0, -reach, reach]), abs=reach / 100)
    design = np.c_[np.ones(12), X]
    hat = design @ np.linalg.pinv(design)
    left_out = measured - (measured - hat @ measured) / (1 - np.diag(hat))
    np.testing.assert_allclose(found.held_out["line"].predicted, left_out, atol=1e-6)
    assert found.fitted["line"].explained == pytest.approx(peer.rvalue**2)


def test_a_poisson_rate_has_the_likelihood_ratio_interval():
    data = Measurements("n", lambda p: np.full(3, p["rate"]), [2, 5, 0], "poisson", trials=[1, 3, 0.25])
    found = fit_function({"rate": 5}, data).parameters["rate"]
    assert found.value == pytest.approx(7 / 4.25, rel=1e-5)
    heights = stats.poisson.logpmf(7, 4.25 * np.array(tuple(found)))
    np.testing.assert_allclose(2 * (heights[0] - heights[1:]), stats.chi2.ppf(0.95, 1), rtol=0.011)


def test_single_choices_equal_logistic_regression():
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(2)
    level = rng.normal(size=200)
    chosen = rng.random(200) < expit(0.5 + 2 * level)
    data = Measurements("choices", lambda p: expit(p["a"] + p["b"] * level), chosen, "binomial")
    found = fit_function({"a": 0, "b": 0}, data, intervals="curvature").values
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(level[:, None], chosen)
    assert [found["a"], found["b"]] == pytest.approx([peer.intercept_[0], peer.coef_[0, 0]], rel=1e-4)


def test_data_sets_share_parameters_and_one_has_an_offset():
    rng = np.random.default_rng(3)
    first, second = rng.normal(1 + 2 * X, 0.1), rng.normal(6 + 2 * X, 0.3)
    data = [Measurements("one", line, first, errors=1), Measurements("two", line, second, errors=3, offset=True)]
    found = fit_function({"a": 0, "b": 1}, data, folds=4)
    weights = np.repeat([1, 1 / 3], 12)
    design = np.c_[np.ones(24), np.tile(X, 2), np.repeat([0, 1], 12)] * weights[:, None]
    expected = np.linalg.lstsq(design, np.r_[first, second] * weights)[0]
    assert [found.parameters[name].value for name in ("a", "b", "offset of two")] == pytest.approx(expected, rel=1e-5)
    assert found.fitted["two"].rms < found.held_out["two"].rms < 0.6


def test_rows_of_a_group_are_held_out_together():
    data = Measurements("d", lambda p: np.full(4, p["a"]), [1, 1, 3, 3], groups=["x", "x", "y", "y"])
    assert fit_function({"a": 1}, data, folds=5).held_out["d"].predicted == pytest.approx([3, 3, 1, 1])


@pytest.mark.parametrize("intervals", ["profile", "curvature"])
def test_numbers_that_only_act_together_have_open_intervals(intervals):
    measured = np.random.default_rng(4).normal(1 + 2 * X, 0.1)
    data = Measurements("d", lambda p: p["a"] + p["b"] * p["c"] * X, measured)
    found = fit_function({"a": 1, "b": 1, "c": 1}, data, intervals=intervals)
    assert found.standard_errors["b"] == np.inf
    assert found.parameters["b"].high == np.inf
    assert found.parameters["a"].high - found.parameters["a"].low < 0.4


def test_a_search_leaves_a_bound_and_backs_off_from_failures():
    def fragile(values):
        if values["b"] > 2.2:
            raise NumericalError("no steady state")
        return line(values)

    data = Measurements("d", fragile, 1 + 2 * X + 0.01 * (-1) ** np.arange(12))
    assert fit_function({"a": 1, "b": 0.9}, data, {"b": (0.9, 9)}).values["b"] == pytest.approx(2, abs=0.02)
    held = fit_function({"a": 1, "b": 1}, data, {"b": (0.5, 1.5)})
    assert held.at_bounds == ["b"]
    assert held.parameters["b"].high == 1.5


def test_an_interval_is_open_where_only_overflow_ends_it():
    step = np.where(CONTRASTS > 0.2, 44, 4) + (-1) ** np.arange(14)
    data = Measurements("d", lambda values: rates(TRUTH | values), step)
    found = fit_function({"power": 2}, data).parameters["power"]
    assert 2 < found.low < found.high == np.inf


def test_more_starts_escape_a_local_optimum():
    time = np.linspace(0, 6, 60)
    data = Measurements("d", lambda p: np.sin(p["speed"] * time), np.sin(3 * time))
    assert abs(fit_function({"speed": 1}, data, intervals="curvature").values["speed"] - 3) > 1
    assert fit_function({"speed": 1}, data, starts=30).values["speed"] == pytest.approx(3)


@pytest.mark.parametrize("noise", ["gaussian", "poisson", "binomial", "overdispersed"])
def test_intervals_cover(noise):
    rng, covered = np.random.default_rng(5), []
    truth = {"top": 40.0, "half": 0.2}

    def predict(values):
        return rates(TRUTH | values) / (60 if noise == "binomial" else 1)

    mean = predict(truth)
    draws = {
        "gaussian": lambda: Measurements("d", predict, rng.normal(mean, 3)),
        "poisson": lambda: Measurements("d", predict, rng.poisson(mean), "poisson"),
        "binomial": lambda: Measurements("d", predict, rng.binomial(30, mean), "binomial", trials=30),
        "overdispersed": lambda: Measurements("d", predict, 4 * rng.poisson(mean / 4), "poisson"),
    }
    for _ in range(60):
        found = fit_function({"top": 30, "half": 0.3}, draws[noise](), intervals="curvature").parameters
        covered += [found[key].low <= value <= found[key].high for key, value in truth.items()]
    assert 0.89 <= np.mean(covered) < 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: Measurements("d", line, np.r_[X[:-1], np.nan]), "row 12: the measurement is not"),
        (lambda: Measurements("d", line, X, errors=X), "row 1: the standard error"),
        (lambda: Measurements("d", line, X, "poisson"), "row 2: a count is a whole number"),
        (lambda: Measurements("d", line, np.arange(12), "binomial", trials=10), "row 12: there are more successes"),
        (lambda: Measurements("d", line, np.ones(12), "poisson"), "row 1: at the starting values the prediction is 0"),
        (lambda: Measurements("d", line, X[:5]), "predictions have shape"),
        (lambda: Measurements("d", lambda p: p["a"] * X, X), "No prediction changes with b"),
        (lambda: Measurements("d", line, X[:2]), "more than 2 rows"),
    ],
)
def test_what_cannot_be_fitted_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        fit_function({"a": 0, "b": 1}, data())
