"""Columns that are almost linearly dependent, as neighbouring coefficients of an overcomplete transform are."""

import numpy as np
import pytest
from scipy import stats

from neurospec.errors import InputError
from neurospec.information import marginal_entropies, mutual_information, total_correlation


def gaussian_bound(samples):
    sizes = np.linalg.svd(samples - samples.mean(axis=0), compute_uv=False) / np.sqrt(len(samples))
    return marginal_entropies(samples).sum() - stats.norm.entropy(scale=sizes).sum()


@pytest.mark.parametrize(("d", "thinnest"), [(3, 1e-4), (16, 1e-2), (16, 1e-6), (40, 1e-11)])
@pytest.mark.parametrize("name", ["none", "powers from 0.3 to 3"])
def test_tight_relations_are_resolved_under_any_power(families, d, thinnest, name, rng):
    samples, truth = families.flattened(3000, d, rng, thinnest)
    estimate = total_correlation(families.MONOTONE_MAPS[name](samples))
    assert estimate.nats == pytest.approx(truth, rel=0.025)
    assert not estimate.caveat


@pytest.mark.parametrize(("name", "share"), [("exp(x/3)", 0.02), ("asinh(5x)", 0.04), ("arctan(3x)", 0.05)])
def test_other_smooth_maps_are_undone(families, name, share, rng):
    samples, truth = families.flattened(3000, 8, rng, 1e-4)
    assert total_correlation(families.MONOTONE_MAPS[name](samples)).nats == pytest.approx(truth, rel=share)


def test_a_power_removes_nothing_from_mixed_sources(families, rng):
    mixing = stats.ortho_group.rvs(8, random_state=rng) * np.geomspace(1, 1e-5, 8) @ rng.standard_normal((8, 8))
    many = rng.laplace(size=(100_000, 8)) @ mixing.T
    truth = marginal_entropies(many).sum() - 8 * stats.laplace.entropy() - np.linalg.slogdet(mixing)[1]
    before, after = total_correlation(many[:4000]), total_correlation(families.signed_power(many[:4000], 0.6))
    assert before.nats == pytest.approx(truth, rel=0.01)
    assert abs((before - after).bits) < before.standard_error


def test_an_oversampled_signal_is_above_its_gaussian_bound(families, rng):
    kernel = np.exp(-(np.subtract.outer(np.arange(24), np.arange(40) - 8) ** 2) / 12)
    samples = (rng.standard_t(3, (3000, 40)) * rng.lognormal(0, 1, (3000, 1))) @ kernel.T
    assert total_correlation(families.signed_power(samples, 0.6)).nats > gaussian_bound(samples)


@pytest.mark.parametrize(("where", "value"), [(np.s_[5, 1], 1e12), (np.s_[5], -1e12), (np.s_[5, 1], 0)])
def test_one_wild_value_does_not_hide_a_relation(families, where, value, rng):
    samples, _ = families.flattened(3000, 8, rng, 1e-5)
    expected = total_correlation(samples)
    samples[where] = value
    assert total_correlation(samples).bits == pytest.approx(expected.bits, abs=expected.standard_error)


def test_scale_and_offset_do_not_hide_a_relation(families, rng):
    samples, truth = families.flattened(3000, 4, rng, 1e-5)
    moved = np.add(samples, [0, 1e4, -300, 0.3]) * [1e-200, 1, 5, 1e200]
    assert total_correlation(moved).nats == pytest.approx(truth, rel=0.02)


def test_a_point_mass_in_another_column_does_not_hide_a_relation(families, rng):
    samples, truth = families.flattened(3000, 4, rng, 1e-5)
    clipped = np.maximum(rng.standard_normal(3000), -1.3)
    assert total_correlation(np.column_stack([samples, clipped])).nats == pytest.approx(truth, rel=0.02)


def test_a_relation_that_only_rounding_limits_is_flagged(families, rng):
    samples, truth = families.flattened(2000, 24, rng, 1e-10)
    single = samples.astype(np.float32)
    for estimate in total_correlation(single), total_correlation(single.astype(float)):
        assert gaussian_bound(single.astype(float)) < estimate.nats < truth
        assert "rounding" in str(estimate)
        assert (estimate - estimate / 2).caveat


def test_exact_relations_below_a_smooth_spectrum_are_refused(families, rng):
    samples = families.flattened(2000, 30, rng, 1e-8)[0] @ rng.standard_normal((30, 34))
    with pytest.raises(InputError, match="linearly dependent"):
        total_correlation(samples)


@pytest.mark.parametrize(("function", "caveat"), [(np.cbrt, "perhaps infinite"), (np.tanh, "perhaps far more")])
def test_an_exact_relation_behind_a_map_is_flagged(function, caveat, rng):
    samples = rng.laplace(size=(2000, 4)) @ rng.standard_normal((4, 6)) / 9
    assert caveat in total_correlation(function(samples)).caveat


def test_a_relation_that_normalisation_has_curved_is_flagged(families, rng):
    responses, _ = families.normalised(families.flattened(2000, 20, rng, 1e-6)[0])
    assert "perhaps far more" in total_correlation(responses).caveat


def test_mutual_information_resolves_tight_relations(rng):
    x, other, noise = rng.standard_normal((3, 4000))
    assert mutual_information(np.exp(x), (x + 1e-5 * noise) ** 3).nats == pytest.approx(np.log(1e5), abs=0.08)
    between = mutual_information(np.column_stack([x, other]), x + other + 1e-5 * noise)
    assert between.nats == pytest.approx(np.log(np.sqrt(2) * 1e5), abs=0.08)


def test_two_errors_cover_the_truth(correlated):
    draws = [correlated(1000, 3, 0.99999) for _ in range(40)]
    estimates = [(total_correlation(samples), truth / np.log(2)) for samples, truth in draws]
    assert np.mean([abs(e.bits - truth) < 2 * e.standard_error for e, truth in estimates]) >= 0.85
