"""Fits to a table of several cells, as a physiologist would first try them."""

import numpy as np
import pytest

import neurospec
from neurospec import lab
from neurospec.errors import InputError
from neurospec.lab import likelihood_search

LINE = "inputs.x.shape = []\nnodes.y = { equations = 'out = a * x', parameters.a = 1 }"
TABLE = {"Cell": ["a", "a", "b", "b"], "Area": ["V1"] * 4, "x": [1, 2, 1, 2], "rate": [2.2, 3.9, 4.8, 10.1]}


def test_the_column_that_names_the_cells_counts_as_used():
    fits = lab.fit_each(neurospec.loads(LINE), "y.a", TABLE, by="cell", folds=0, intervals="curvature")
    assert fits["b"].data[0].notes[-1] == "Columns not used: Area."


def test_a_search_backs_off_from_a_step_that_is_not_a_number(monkeypatch):
    """SciPy tries such a step where a curve has become a step function, and its slopes are 0."""
    search = likelihood_search.least_squares

    def with_a_lost_step(residuals, start, *others, **limits):
        assert np.isnan(residuals(start + np.nan)).all()
        return search(residuals, start, *others, **limits)

    monkeypatch.setattr(likelihood_search, "least_squares", with_a_lost_step)
    found = lab.fit_data(neurospec.loads(LINE), "y.a", TABLE, where={"Cell": "b"}, folds=0)
    assert found.estimates.parameters["y.a"].value == pytest.approx(5)


@pytest.mark.parametrize(
    ("table", "advice"),
    [
        ({"level": [1, 2], "rate": [2, 4]}, r"rename=\{HEADING: 'x'\}\. Its headings are: level, rate"),
        ({"x": [1, 2], "rate": [0, 4], "sem": [0, 1]}, "the column of errors with ignore="),
    ],
)
def test_a_refusal_says_what_to_type(table, advice):
    with pytest.raises(InputError, match=advice):
        lab.fit_data(neurospec.loads(LINE), "y.a", table)
