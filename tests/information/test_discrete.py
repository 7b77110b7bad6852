"""Counts, labels and point masses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from neurospec.errors import InputError
from neurospec.information import Bound, dequantise, entropy, marginal_entropies, mutual_information, total_correlation


def assert_covers(estimate, nats):
    assert estimate.bound is Bound.NONE
    assert estimate.bits == pytest.approx(nats / np.log(2), abs=3 * estimate.standard_error + 0.002)


@pytest.mark.parametrize("rate", [0.1, 3, 80])
def test_entropy_of_counts(rate, rng):
    counts = rng.poisson(rate, 5000)
    for form in counts, counts.astype(float), 7 * counts, [f"{count} spikes" for count in counts]:
        assert_covers(entropy(form), stats.poisson.entropy(rate))
    assert marginal_entropies(counts[:, None])[0] == pytest.approx(entropy(counts).nats)
    assert_covers(mutual_information(counts, counts), stats.poisson.entropy(rate))


@settings(max_examples=15, derandomize=True)
@given(st.integers(2, 9), st.integers(2, 9), st.integers(0, 1000))
def test_any_table_of_probabilities(rows, columns, seed):
    rng = np.random.default_rng(seed)
    joint = rng.dirichlet(np.ones(rows * columns)).reshape(rows, columns)
    truth = special.rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()
    x, y = np.divmod(rng.choice(joint.size, 3000, p=joint.ravel()), columns)
    assert_covers(mutual_information(x, y), truth)
    assert_covers(total_correlation(pd.DataFrame({"label": np.array(list("qwertyuio"))[x], "rate": y / 0.3})), truth)


@pytest.mark.parametrize(("labels", "trials"), [(2, 2000), (40, 100), (1000, 4)])
def test_labels_in_no_order_and_a_continuous_response(labels, trials, rng):
    means, shown = 2 * rng.standard_normal(labels), np.repeat(np.arange(labels), trials)
    responses = means[shown] + rng.standard_normal(len(shown))
    density = stats.norm.pdf(np.arange(-14, 14, 0.02)[:, None], means).mean(axis=1)
    assert_covers(mutual_information(responses, shown), 0.02 * special.entr(density).sum() - stats.norm.entropy())
    assert_covers(mutual_information(shown, rng.permutation(responses)), 0)


def test_units_that_are_silent_together(rng):
    active, pairs = rng.random(8000) < 0.3, rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 8000)
    assert_covers(mutual_information(*(active * pairs.T)), stats.entropy([0.3, 0.7]) - 0.3 * np.log(0.36) / 2)


def test_columns_that_are_dequantised_apart_share_no_noise(rng):
    first, second = rng.poisson(0.5, (2, 4000))
    assert_covers(mutual_information(dequantise(first), dequantise(second)), 0)
    np.testing.assert_array_equal(dequantise(first), dequantise(first))


def test_missing_or_unrepeated_labels_are_refused():
    with pytest.raises(InputError, match="row 99"):
        entropy(["a", "b", "c"] * 33 + [None])
    with pytest.raises(InputError, match="occur only once"):
        entropy([f"trial {k}" for k in range(100)])


def test_the_advice_on_a_copied_discrete_column_gives_its_entropy(rng):
    levels = rng.integers(40, size=4000)
    with pytest.raises(InputError, match="number its values"):
        mutual_information(levels / 7, levels / 3)
    assert_covers(mutual_information(levels, levels), np.log(40))
