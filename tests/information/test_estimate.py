import dataclasses
import json
import pickle

import numpy as np
import pytest

from neurospec.errors import InputError
from neurospec.information import Estimate, entropy, total_correlation

BIT = np.log(2)


def test_error_of_a_mean_is_the_textbook_one(rng):
    values = rng.standard_normal(150)
    estimate = Estimate.of_mean(values, method="mean")
    assert estimate.bits == pytest.approx(values.mean() / BIT)
    assert estimate.standard_error == pytest.approx(values.std(ddof=1) / np.sqrt(150) / BIT)


def test_groups_are_resampled_whole(rng):
    means = rng.standard_normal(12)
    estimate = Estimate.of_mean(np.repeat(means, 50), method="mean", groups=np.repeat(list("abcdefghijkl"), 50))
    assert estimate.standard_error == pytest.approx(means.std(ddof=1) / np.sqrt(12) / BIT)


def test_error_over_scenes_matches_the_spread_over_new_scenes(rng):
    scenes = np.repeat(np.arange(30), 40)
    draws = [rng.standard_normal(1200) * rng.lognormal(0, 0.5, 30)[scenes] for _ in range(150)]
    estimates = [entropy(draw, groups=scenes) for draw in draws]
    spread = np.std([estimate.bits for estimate in estimates])
    assert np.mean([estimate.standard_error for estimate in estimates]) == pytest.approx(spread, rel=0.2)
    assert entropy(draws[0]).standard_error < spread / 2


def test_paired_difference_has_the_spread_of_the_difference(rng, correlated):
    differences = []
    for _ in range(60):
        samples, _ = correlated(500, 2, 0.8)
        before = total_correlation(samples)
        differences.append(before - total_correlation(samples + 0.1 * rng.standard_normal(samples.shape)))
    error = np.median([difference.standard_error for difference in differences])
    assert error == pytest.approx(np.std([difference.bits for difference in differences]), rel=0.35)
    assert error < before.standard_error / 2


def test_other_seeds_are_not_paired(rng):
    values = rng.standard_normal(500)
    one, other = entropy(values, seed=0), entropy(values, seed=1)
    assert not one.paired_with(other)
    assert (one - other).standard_error == pytest.approx(np.hypot(one.standard_error, other.standard_error))


def test_scaling_keeps_the_pairing(rng):
    estimate = entropy(rng.standard_normal(500))
    assert (estimate / 4).standard_error == pytest.approx(estimate.standard_error / 4)
    assert (estimate - 4 * (estimate / 4)).standard_error == pytest.approx(0)


def test_an_estimate_is_frozen_and_can_be_stored(rng):
    estimate = entropy(rng.standard_normal(500), seed=np.int64(3))
    with pytest.raises(dataclasses.FrozenInstanceError):
        estimate.nats = 0
    assert pickle.loads(pickle.dumps(estimate)).paired_with(estimate)
    stored = json.loads(json.dumps(estimate.as_dict()))
    assert (stored["bits"], stored["seed"], stored["samples"]) == (estimate.bits, 3, 500)


@pytest.mark.parametrize(
    ("bits", "error", "text"),
    [(1.23456, 0.0123, "1.235 ± 0.012 bits"), (704.2, 31.0, "704 ± 31 bits"), (-1e-9, 0.002, "0.0000 ± 0.0020 bits")],
)
def test_printed_digits_follow_the_error(bits, error, text):
    assert str(Estimate(bits * BIT, error)) == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [0] * 100}, "one group"),
        ({"groups": [0, 1]}, "each of 100 rows"),
        ({"seed": -1}, "seed"),
        ({"seed": None}, "seed"),
    ],
)
def test_bad_options_are_named(rng, options, message):
    with pytest.raises(InputError, match=message):
        entropy(rng.standard_normal(100), **options)
