import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr, spearmanr

from neurospec import InputError
from neurospec.analysis.quality_agreement import _correlations, correlate


def experiment(rng, references, each, bias):
    """Two measures, each of which misjudges every picture by its own amount."""
    labels, scores = np.repeat(np.arange(references), each), rng.normal(size=references * each)
    measures = {
        name: scores + rng.normal(0, noise, len(scores)) + rng.normal(0, bias, references)[labels]
        for name, noise in (("a", 0.4), ("b", 0.5))
    }
    return measures, scores, labels


@given(st.integers(0, 2**32))
def test_counts_give_what_scipy_gives_for_the_resample(seed):
    rng = np.random.default_rng(seed)
    values, scores, counts = rng.integers(0, 9, 40) ** 2.0, rng.integers(0, 6, 40) * 1.0, rng.integers(0, 4, (3, 40))
    for found, times in zip(_correlations({"m": values}, scores, counts * 1.0)["m"], counts, strict=True):
        drawn = values.repeat(times), scores.repeat(times)
        assert found == pytest.approx([pearsonr(*drawn)[0], spearmanr(*drawn)[0]], abs=1e-12)


def test_independent_pairs_give_fishers_interval():
    measures, scores, _ = experiment(np.random.default_rng(0), 1000, 1, 0.5)
    found = correlate(measures, scores).correlation("a", "pearson")
    assert found[1:] == pytest.approx(tuple(pearsonr(measures["a"], scores).confidence_interval()), abs=0.003)


@pytest.mark.parametrize(("references", "each"), [(4, 17), (25, 12)])
def test_intervals_cover_the_truth_when_pictures_differ(references, each):
    truth = {name: (1 + noise**2 + 0.4**2) ** -0.5 for name, noise in (("a", 0.4), ("b", 0.5))}
    rng, hits = np.random.default_rng(1), {"references": [], "pairs": []}
    for seed in range(150):
        drawn = experiment(rng, references, each, 0.4)
        for unit, found in hits.items():
            agreement = correlate(*drawn, resample=unit, resamples=100, seed=seed)
            alone, paired = agreement.correlation("a", "pearson"), agreement.difference("a", "b", "pearson")
            found.append([alone.low < truth["a"] < alone.high, paired.low < truth["a"] - truth["b"] < paired.high])
    assert np.mean(hits["references"], axis=0).min() > 0.9 > np.mean(hits["pairs"])


def test_a_difference_is_paired():
    measures, scores, labels = experiment(np.random.default_rng(0), 10, 10, 0.4)
    agreement = correlate({"a": measures["a"], "twin": np.exp(measures["a"])}, scores, labels)
    assert tuple(agreement.difference("a", "twin")) == (0, 0, 0)
    assert agreement.correlation("a").high - agreement.correlation("a").low > 0.05


def test_signs_say_agreement_whichever_way_the_scores_run():
    measures, scores, labels = experiment(np.random.default_rng(0), 5, 10, 0.1)
    measures |= {"alike": -measures["b"], "perverse": -measures["b"]}
    for sign in (1, -1):
        agreement = correlate(measures, sign * scores, labels, similarities=["alike"])
        assert agreement.higher_is_better == (sign < 0)
        assert tuple(agreement.correlation("alike")) == pytest.approx(tuple(agreement.correlation("b")))
        assert agreement.correlation("b").low > 0 > agreement.correlation("perverse").high
    assert correlate(measures, scores, higher_is_better=True).correlation("a").high < 0


def test_what_is_undefined_is_nan():
    measures = {"flat": np.full(7, 0.1), "gap": [1, 2, np.nan, 4, 5, 6, 7], "PSNR": [np.inf, 7, 6, 5, 4, 3, 2]}
    agreement = correlate(measures, np.arange(7), similarities=["PSNR"])
    assert agreement.correlation("PSNR").value == pytest.approx(1)
    for name, kind in (("flat", "pearson"), ("flat", "spearman"), ("gap", "spearman"), ("PSNR", "pearson")):
        assert np.isnan(tuple(agreement.correlation(name, kind))).all()


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        ([1, 2, 3], "at least 4"),
        ([2] * 5, "not all the same"),
        ([1, 2, 3, 4], "has shape"),
        ([1, np.nan] * 3, "finite"),
    ],
)
def test_unusable_scores_are_refused(scores, cause):
    with pytest.raises(InputError, match=cause):
        correlate({"a": range(5)}, scores)
