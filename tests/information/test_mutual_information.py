import numpy as np
import pytest
from scipy import stats

from neurospec.information import mutual_information, mutual_information_map


@pytest.mark.parametrize("correlation", [0, 0.3, -0.9, 0.999])
@pytest.mark.parametrize("freedom", [2, 3, 5, np.inf])
def test_gaussian_and_student_pairs(correlation, freedom, rng):
    joint = stats.multivariate_t(shape=[[1, correlation], [correlation, 1]], df=freedom)
    truth = (2 * stats.t.entropy(freedom) - joint.entropy()) / np.log(2)
    assert mutual_information(*joint.rvs(80_000, rng).T).bits == pytest.approx(truth, abs=0.02)


@pytest.mark.parametrize("family", ["parabolas", "waves", "rings", "clayton_copula"])
def test_curved_pairs(families, family, rng):
    samples, truth = families.FURTHER[family](20_000, 2, rng)
    assert mutual_information(*samples.T).nats == pytest.approx(truth, abs=0.03)


@pytest.mark.parametrize(("n", "correlation"), [(500, 0), (2000, 0.3), (2000, 0.6)])
def test_two_errors_cover_the_truth(correlated, n, correlation):
    draws = [correlated(n, 2, correlation) for _ in range(100)]
    estimates = [(mutual_information(*samples.T), truth / np.log(2)) for samples, truth in draws]
    assert np.mean([abs(e.bits - truth) < 2 * e.standard_error for e, truth in estimates]) >= 0.85


def test_the_histogram_method_is_the_corrected_plug_in(correlated):
    samples, _ = correlated(8000, 2, 0.6)
    counts = np.histogram2d(*stats.rankdata(samples, axis=0).T, bins=20)[0]
    expected = 2 * (np.log(20) + 19 / 16_000) - stats.entropy(counts.ravel()) - (np.count_nonzero(counts) - 1) / 16_000
    assert mutual_information(*samples.T, method="histogram").nats == pytest.approx(expected)


def test_a_map_holds_each_pair(rng):
    x, correlations = rng.standard_normal(20_000), np.linspace(-0.9, 0.9, 41)
    others = correlations * x[:, None] + np.sqrt(1 - correlations**2) * rng.standard_normal((20_000, 41))
    *estimates, itself = mutual_information_map(x, np.column_stack([others, x]))
    np.testing.assert_allclose([e.nats for e in estimates], -np.log(1 - correlations**2) / 2, atol=0.02)
    assert estimates[0] == mutual_information(x, others[:, 0])
    assert estimates[0].paired_with(estimates[1])
    assert itself.bits == np.inf


@pytest.mark.parametrize("freedom", [4, np.inf])
def test_groups_of_variables(freedom, rng):
    def distribution(d):
        return stats.multivariate_t(shape=0.5 + 0.5 * np.eye(d), df=freedom)

    samples = distribution(5).rvs(20_000, rng)
    truth = distribution(2).entropy() + distribution(3).entropy() - distribution(5).entropy()
    assert mutual_information(samples[:, :2], samples[:, 2:]).nats == pytest.approx(truth, abs=0.02)


def test_dependence_inside_a_group_does_not_count(families, rng):
    x, y = families.parabolas(10_000, 2, rng)[0], families.rotated_exponential(10_000, 3, rng)[0]
    assert abs(mutual_information(x, y).nats) < 0.02


@pytest.mark.parametrize(
    "name",
    ["Uniform noise, ±0.75", "Exponential noise", "A disc", "A wrapped band", "Cauchy noise", "Cauchy plus Cauchy"],
)
def test_sharp_edges_and_heavy_tails(cases, name, rng):
    draws = [cases.PAIRS[name](8000, rng) for _ in range(5)]
    estimates, truth = [mutual_information(x, y) for x, y, _ in draws], draws[0][2]
    assert np.mean([estimate.nats for estimate in estimates]) == pytest.approx(truth, rel=0.03)
    assert sum(abs(e.bits - truth / np.log(2)) < 2 * e.standard_error for e in estimates) >= 4
