import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from neurospec.information import delta_t, dequantise, total_correlation
from neurospec.information.rbig import flow


@pytest.mark.parametrize(
    ("family", "d", "share"),
    [
        ("gaussian", 3, 0.01),
        ("gaussian", 50, 0.01),
        ("rotated_uniform", 3, 0.01),
        ("rotated_uniform", 10, 0.0415),
        ("rotated_uniform", 50, 0.2),
        ("student_3", 3, 0.035),
        ("student_3", 10, 0.165),
        ("student_5", 50, 0.05),
    ],
)
def test_half_the_published_error(oracle, family, d, share, rng):
    draws = [oracle("total_correlation").FAMILIES[family](10_000, d, rng) for _ in range(5 if d < 50 else 1)]
    errors = [abs(total_correlation(samples).nats - truth) for samples, truth in draws]
    assert np.mean(errors) < max(0.02, share * np.mean([truth for _, truth in draws]))


@pytest.mark.parametrize(
    ("family", "share"),
    [
        ("rotated_laplace", 0.15),
        ("rotated_exponential", 0.06),
        ("gaussian_mixture", 0.06),
        ("parabolas", 0.04),
        ("waves", 0.04),
        ("rings", 0.08),
        ("helix", 0.06),
        ("rotated_parabolas", 0.2),
        ("clayton_copula", 0.06),
        ("local_scales", 0.12),
        ("nearly_singular", 0.02),
        ("oversampled", 0.03),
        ("mixed_laplace", 0.03),
        ("branching_chain", 0.07),
        ("exclusive_or", 0.25),
    ],
)
def test_further_families(families, family, share, rng):
    samples, truth = families.FURTHER[family](8000, 8, rng)
    estimate = total_correlation(samples)
    assert estimate.nats == pytest.approx(truth, rel=share)
    assert not estimate.caveat


@pytest.mark.parametrize(("n", "d"), [(1000, 2), (1000, 5), (2000, 40), (10_000, 10)])
def test_independent_columns_have_none(n, d, rng):
    assert abs(total_correlation(rng.standard_t(3, (n, d))).nats) < 0.003 * d


@pytest.mark.parametrize(("d", "correlation"), [(3, 0.5), (8, 0.3), (3, 0)])
def test_two_errors_cover_the_truth(correlated, d, correlation):
    misses = []
    for _ in range(80):
        samples, truth = correlated(1500, d, correlation)
        estimate = total_correlation(samples)
        misses.append((estimate.nats - truth) / (estimate.standard_error * np.log(2)))
    assert np.mean(np.abs(misses) < 2) >= 0.85
    assert np.std(misses) > 0.5


@given(st.integers(0, 2), st.sampled_from([np.exp, np.arctan, np.cbrt, lambda x: 1e-100 * x, lambda x: 1e200 * x]))
def test_an_increasing_map_changes_nothing(column, function):
    rng = np.random.default_rng(1)
    samples = rng.laplace(size=(400, 3)) @ (np.eye(3) + 1)
    expected = total_correlation(samples).nats
    samples[:, column] = function(samples[:, column])
    assert total_correlation(samples).nats == expected


def test_order_and_sign_change_little(families, rng):
    samples, _ = families.oversampled(5000, 6, rng)
    expected = total_correlation(samples)
    changed = rng.permutation(samples)[:, ::-1] * [1, -1, 1, 1, -1, 1]
    assert total_correlation(changed).bits == pytest.approx(expected.bits, abs=expected.standard_error)


@pytest.mark.parametrize("where", [np.s_[5, 1], np.s_[5]])
def test_one_outlier_changes_little(correlated, where):
    samples, _ = correlated(10_000, 4, 0.7)
    expected = total_correlation(samples)
    samples[where] = 1e12
    estimate = total_correlation(samples)
    assert estimate.bits == pytest.approx(expected.bits, abs=expected.standard_error)
    assert not estimate.caveat


def test_the_seed_repeats_and_the_table_is_untouched(families, rng):
    samples = families.rotated_laplace(2000, 3, rng)[0].astype(np.float32)
    samples.flags.writeable = False
    assert total_correlation(samples, seed=4) == total_correlation(samples, seed=4)


def test_memory_does_not_grow_with_layers(families, rng, monkeypatch):
    samples, _ = families.rotated_parabolas(4000, 12, rng)
    monkeypatch.setattr(flow, "NEGLIGIBLE", -1)
    peaks = []
    for most in (4, 4, 60):  # The first run pays for imports.
        monkeypatch.setattr(flow, "MOST_LAYERS", most)
        tracemalloc.start()
        total_correlation(samples)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_the_published_method_measures_a_gaussian(correlated, rng):
    samples, truth = correlated(5000, 4, 0.6)
    assert total_correlation(samples, method="published").nats == pytest.approx(truth, rel=0.08)
    assert total_correlation(rng.standard_normal((5000, 4)), method="published").nats < 0.05


def test_equal_ranks_are_not_taken_for_an_exact_relation(correlated):
    draws = [correlated(200, 2, 0.999) for _ in range(10)]
    assert np.mean([total_correlation(samples).nats - truth for samples, truth in draws]) < 0.05


def normalise(r, weights):
    energy = abs(r) ** 0.7
    pool = 0.05 + energy @ weights.T
    interaction = np.linalg.slogdet(np.eye(3) - (energy / pool)[:, :, None] * weights)[1]
    return np.sign(r) * energy / pool, interaction + np.log(0.7 * abs(r) ** -0.3 / pool).sum(axis=1)


@pytest.mark.parametrize("strength", [0.01, 0.5])
def test_theory_and_rbig_agree_on_real_pixels(shared, strength, rng):
    triples = []
    for path in sorted((shared / "data" / "vanhateren").glob("*.iml")):
        scene = np.fromfile(path, ">u2").reshape(1024, 1536)[::8, 3:-3]
        triples.append(rng.choice(dequantise(scene).reshape(-1, 3), 3000, replace=False) / np.percentile(scene, 95))
    r = np.vstack(triples) ** 0.6 @ np.array([[0.58, 0.58, 0.58], [0.35, 0, -0.35], [-0.12, 0.24, -0.12]]).T
    x, log_dets = normalise(r, np.full((3, 3), strength))
    assert (total_correlation(r) - total_correlation(x)).bits == pytest.approx(delta_t(r, x, log_dets).bits, abs=0.03)


def test_theory_and_rbig_agree_on_a_known_change(rng):
    """Dividing by the spread that the earlier values predict turns a Student's t into independent variables."""
    r = stats.multivariate_t(shape=np.eye(3), df=1).rvs(20_000, rng)
    spreads = np.sqrt(1 + np.cumsum(r**2, axis=1) - r**2)
    truth = 3 * stats.t.entropy(1) - stats.multivariate_t(shape=np.eye(3), df=1).entropy()
    assert truth > 0.5 * np.log(2)
    assert delta_t(r, r / spreads, -np.log(spreads).sum(axis=1)).nats == pytest.approx(truth, rel=0.1)
    assert (total_correlation(r) - total_correlation(r / spreads)).nats == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize("wrap", [np.reciprocal, lambda x: 1 / (x - 0.7), lambda x: x % 20])
def test_columns_whose_order_wraps_round(correlated, wrap):
    samples, truth = correlated(4000, 6, 0.8)
    assert total_correlation(wrap(samples)).nats == pytest.approx(truth, rel=0.05)


@pytest.mark.parametrize(("family", "d"), [("dirichlet", 50), ("dirichlet", 20), ("ball", 30)])
def test_a_limit_on_a_sum(families, family, d, rng):
    samples, truth = families.FURTHER[family](6000, d, rng)
    assert 0.78 * truth < total_correlation(samples).nats < truth


@pytest.mark.parametrize(("d", "flipped"), [(8, 0), (5, 0.1), (13, 0.02)])
def test_parity_of_many_signs(d, flipped, rng):
    samples = rng.standard_normal((4000, d))
    samples[:, 0] = abs(samples[:, 0]) * np.sign(samples[:, 1:].prod(axis=1) * (rng.random(4000) - flipped))
    estimate, truth = total_correlation(samples), 1 - stats.entropy([flipped, 1 - flipped], base=2)
    assert estimate.bits == pytest.approx(truth, abs=0.02 + 2 * estimate.standard_error)


def test_the_strongest_of_many_chance_pairs_do_not_raise_the_bound(rng):
    estimates = [total_correlation(rng.random((400, 30))) for _ in range(6)]
    assert np.mean([estimate.bits / estimate.standard_error for estimate in estimates]) < 1
