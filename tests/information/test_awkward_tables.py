import numpy as np
import pandas as pd
import pytest
from scipy import stats

from neurospec.errors import InputError
from neurospec.information import (
    delta_t,
    entropy,
    marginal_entropies,
    mutual_information,
    mutual_information_map,
    total_correlation,
)

MEASURES = {
    "entropy": lambda table: entropy(table[:, 1]),
    "marginal_entropies": marginal_entropies,
    "total_correlation": total_correlation,
    "pair": lambda table: mutual_information(table[:, 0], table[:, 1]),
    "groups": lambda table: mutual_information(table[:, 1], table[:, ::2]),
    "map": lambda table: mutual_information_map(table[:, 0], table[:, 1:]),
    "delta_t": lambda table: delta_t(table, table, np.zeros(len(table))),
}


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (np.zeros_like, "constant"),
        (lambda column: np.r_[column[:-1], np.nan], "nan in row 999"),
        (lambda column: np.r_[-np.inf, column[1:]], "-inf in row 0"),
    ],
)
def test_a_bad_column_is_refused_with_its_cause(measure, spoil, message, rng):
    table = rng.standard_normal((1000, 3))
    table[:, 1] = spoil(table[:, 1])
    with pytest.raises(InputError, match=message):
        MEASURES[measure](table)


@pytest.mark.parametrize(
    ("measure", "spoil"),
    [("delta_t", np.sign), ("delta_t", np.round)]
    + [(measure, lambda column: np.maximum(column, 0)) for measure in ("entropy", "marginal_entropies", "delta_t")],
)
def test_what_needs_a_density_refuses_ties_and_names_what_does_not(measure, spoil, rng):
    table = rng.standard_normal((1000, 3))
    table[:, 1] = spoil(table[:, 1])
    with pytest.raises(InputError, match=r"heavily tied.*total correlation take it as it is"):
        MEASURES[measure](table)
    assert abs(total_correlation(table).bits) < 0.02 and abs(MEASURES["pair"](table).bits) < 0.05


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("rows", [1, 12])
def test_too_few_samples_says_how_many(measure, rows, rng):
    with pytest.raises(InputError, match=rf"at least \d\d distinct samples, but .* has {rows}"):
        MEASURES[measure](rng.standard_normal((rows, 3)))


def test_a_transposed_table_is_suspected(rng):
    with pytest.raises(InputError, match="transposed"):
        total_correlation(rng.standard_normal((3, 1000)))


@pytest.mark.parametrize(
    "table",
    [
        [["a", "b"]] * 100,
        [[1, 2], [3]],
        np.ones((100, 2), complex),
        np.ones((100, 2, 2)),
        [],
        None,
        np.ma.masked_all(99),
    ],
)
def test_what_is_no_table_is_refused(table):
    with pytest.raises(InputError, match="samples"):
        total_correlation(table)


def test_an_unknown_method_gets_a_suggestion(rng):
    with pytest.raises(InputError, match="Did you mean 'published'"):
        total_correlation(rng.standard_normal((100, 2)), method="publish")


def test_one_column_has_no_total_correlation(rng):
    assert total_correlation(rng.standard_normal(100)).bits == 0


def test_lists_and_data_frames_are_tables(correlated):
    samples, _ = correlated(300, 3, 0.5)
    assert total_correlation(samples.tolist()) == total_correlation(pd.DataFrame(samples)) == total_correlation(samples)


@pytest.mark.parametrize("copy", [np.positive, np.negative, np.exp])
def test_duplicated_columns(copy, rng):
    table = rng.standard_normal((1000, 3))
    table[:, 2] = copy(table[:, 0])
    with pytest.raises(InputError, match="Columns 0 and 2 of samples are duplicates"):
        total_correlation(table)
    assert mutual_information(table[:, 0], table[:, 2]).bits == np.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_linearly_dependent_columns(dtype, rng):
    table = rng.standard_t(3, (1000, 4)).astype(dtype)
    table[:, 3] = table[:, 0] - 2 * table[:, 2] + 100
    with pytest.raises(InputError, match="Columns 0, 2, 3 of samples are linearly dependent"):
        total_correlation(table)


@pytest.mark.parametrize("correlation", [0, 0.7, 0.98])
def test_integer_columns_give_the_information_of_the_integers(correlated, correlation):
    table = np.round(6 * correlated(400_000, 2, correlation)[0]).astype(np.int8)
    counts = stats.contingency.crosstab(*table.T).count
    truth = stats.entropy(counts.sum(0)) + stats.entropy(counts.sum(1)) - stats.entropy(counts.ravel())
    some = table[:20_000]
    some = some[some.sum(axis=1).argsort()]  # The order of the rows must not break the ties.
    assert total_correlation(some).nats == pytest.approx(truth, abs=0.02, rel=0.03)
    assert mutual_information(*some.T).nats == pytest.approx(truth, abs=0.02, rel=0.03)


def test_rows_drawn_twice_are_not_taken_for_dependence(rng):
    table = rng.choice(rng.standard_normal((4000, 3)), 6000)
    assert abs(total_correlation(table).nats) < 0.005
    assert abs(mutual_information(table[:, 0], table[:, 1]).nats) < 0.015
    assert entropy(table[:, 0]).nats == pytest.approx(stats.norm.entropy(), abs=0.06)


def test_a_row_that_recurs_is_refused(rng):
    table = rng.standard_normal((2000, 3))
    table[100:200] = 0
    with pytest.raises(InputError, match="Row 100 of samples occurs 100 times"):
        total_correlation(table)
    with pytest.raises(InputError, match="only 80 distinct rows"):
        total_correlation(np.tile(table[:80], (20, 1)))


def test_the_linear_method_takes_integers_and_any_scale(correlated):
    table = np.round(15 * correlated(2000, 3, 0.98)[0])
    expected = total_correlation(table).nats
    assert total_correlation(1e200 * table, method="linear").nats == pytest.approx(expected, abs=0.08)
