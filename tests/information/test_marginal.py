import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from neurospec.errors import InputError
from neurospec.information import delta_t, dequantise, entropy, marginal_entropies

DISTRIBUTIONS = {
    "gaussian": stats.norm(),
    "far from zero": stats.norm(1e9),
    "nearly all positive": stats.norm(3.5),
    "uniform": stats.uniform(),
    "cauchy": stats.cauchy(),
    "log-normal": stats.lognorm(3),
    "spike at zero": stats.dgamma(0.2),
    "dip at zero": stats.dgamma(3),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_entropy_is_unbiased(name, rng):
    entropies = marginal_entropies(DISTRIBUTIONS[name].rvs((4000, 200), random_state=rng))
    assert abs(entropies.mean() - DISTRIBUTIONS[name].entropy()) < 0.001 + 3 * stats.sem(entropies)


def test_batched_entropies_equal_single_ones(rng):
    samples = rng.laplace(size=(500, 40)).astype(np.float32)
    np.testing.assert_allclose(marginal_entropies(samples), [entropy(column).nats for column in samples.T])


def test_two_errors_cover_the_entropy(rng):
    estimates = [entropy(rng.standard_normal(1000)) for _ in range(200)]
    misses = np.array([(e.bits - stats.norm.entropy() / np.log(2)) / e.standard_error for e in estimates])
    assert 0.7 < misses.std() < 1.1
    assert np.mean(abs(misses) < 2) > 0.9


@given(st.floats(-30, 30), st.sampled_from([-1, 1]))
def test_scaling_adds_its_log(log_scale, sign):
    values = np.random.default_rng(0).laplace(size=200)
    assert entropy(sign * np.exp(log_scale) * values).nats == pytest.approx(entropy(values).nats + log_scale)


@pytest.mark.parametrize("step", [1, 0.01, 0.0005])
def test_rounded_values_have_the_entropy_of_the_unrounded(step, rng):
    values = rng.normal(0, 20, 50_000)
    assert entropy(np.round(values / step) * step).nats == pytest.approx(entropy(values).nats, abs=0.01)


def test_pixels_of_uneven_levels(rng):
    light = rng.gamma(4, 0.05, 50_000).clip(0, 1)
    stored = (np.round(255 * light ** (1 / 2.2)) / 255) ** 2.2
    assert entropy(stored).nats == pytest.approx(stats.gamma(4, scale=0.05).entropy(), abs=0.015)


def test_a_point_mass_is_refused(rng):
    values = rng.standard_normal(5000)
    values[:150] = 0
    with pytest.raises(InputError, match="150 samples tied at 0"):
        entropy(values)


@given(st.lists(st.integers(0, 255), min_size=2, unique=True))
def test_dequantised_values_stay_nearest_to_their_level(levels):
    levels = np.array(levels, np.uint8)
    values = np.tile(levels, (3, 1))
    spread = dequantise(values)
    np.testing.assert_array_equal(levels[abs(spread[..., None] - levels).argmin(axis=-1)], values)
    assert spread.min() >= 0
    assert len(np.unique(spread)) == spread.size


def test_dequantise_takes_levels_and_a_seed():
    spread = dequantise(np.full(5000, 7), levels=np.arange(256), seed=1)
    assert stats.kstest(spread, stats.uniform(6.5, 1).cdf).pvalue > 0.001
    np.testing.assert_array_equal(spread, dequantise(np.full(5000, 7), np.arange(256), seed=1))
    with pytest.raises(InputError, match="one level"):
        dequantise(np.full(10, 7))
    with pytest.raises(InputError, match="span"):
        dequantise([0, 300], np.arange(256))


MAPS = {
    "power": (lambda r: np.sign(r) * abs(r) ** 0.6, lambda r: 0.6 * abs(r) ** -0.4),
    "asinh": (lambda r: np.arcsinh(5 * r), lambda r: 5 / np.sqrt(1 + 25 * r**2)),
    "saturation": (lambda r: r / (1 + abs(r)), lambda r: (1 + abs(r)) ** -2),
}


@pytest.mark.parametrize("name", MAPS)
def test_an_element_wise_map_removes_nothing(name, rng):
    function, slope = MAPS[name]
    r = (rng.laplace(size=(2000, 1000)) * rng.lognormal(0, 0.5, (2000, 1))).astype(np.float32)
    change = delta_t(r, function(r), np.log(slope(r)).sum(axis=1, dtype=float))
    assert abs(change.bits) < 2 * change.standard_error < (0.01 if name == "power" else 0.5)
    assert abs(change.jacobian.bits) > 10


def test_a_power_law_removes_nothing_at_full_scale(rng):
    r = rng.standard_t(3, (1000, 10_025)).astype(np.float32)
    function, slope = MAPS["power"]
    change = delta_t(r, function(r), np.log(slope(r)).sum(axis=1, dtype=float), groups=np.arange(1000) % 8)
    assert abs(change.bits) < 2 * change.standard_error < 0.02


def test_delta_t_of_whitening_is_the_total_correlation(correlated):
    samples, truth = correlated(20_000, 4, 0.7)
    matrix = np.linalg.inv(np.linalg.cholesky(0.7 + 0.3 * np.eye(4))) * 3
    log_det = np.linalg.slogdet(matrix)[1]
    change = delta_t(samples, samples @ matrix.T, np.full(20_000, log_det))
    assert abs(change.nats - truth) < 3 * change.standard_error * np.log(2) < 0.06
    assert change.jacobian.nats == pytest.approx(log_det)
    assert change.as_dict()["marginal"]["nats"] == pytest.approx(change.nats - log_det)


def test_delta_t_refuses_shapes_that_differ(rng):
    r = rng.standard_normal((100, 3))
    with pytest.raises(InputError, match="3 inputs and 2 outputs"):
        delta_t(r, r[:, :2], np.zeros(100))
    with pytest.raises(InputError, match="log_dets has 99"):
        delta_t(r, r, np.zeros(99))


def test_patches_drawn_twice_do_not_bias_delta_t(rng):
    r = rng.choice(rng.laplace(size=(1000, 500)), 1000)
    function, slope = MAPS["power"]
    assert abs(delta_t(r, function(r), np.log(slope(r)).sum(axis=1)).bits) < 1e-6
