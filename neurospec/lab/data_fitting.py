"""Fitting a model's parameters to tables of measurements."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.analysis.fitting.parameters import Bounds, Free, free_parameters, rounded
from neurospec.errors import InputError, NeurospecError
from neurospec.files import check_output
from neurospec.lab.columns import columns_of, find_heading, open_table
from neurospec.lab.data_sets import DataSet, Design, Reader
from neurospec.lab.estimation import Estimates, fit_function
from neurospec.lab.measurements import LIKELIHOODS
from neurospec.model import Model
from neurospec.spec.writing import write_spec
from neurospec.stimuli.options import choice
from neurospec.tables.records import Records


@dataclass(frozen=True, eq=False)
class DataFit:
    """The result of `fit_data`.

    Attributes:
        model: the model with the fitted values, which are rounded to six digits.
        start: the values from which the search started, by key.
        estimates: the fitted values with their intervals, and the errors of the fit.
        data: each table as it was read, with the meaning that was given to each column.
    """

    model: Model
    start: dict[str, np.ndarray]
    estimates: Estimates
    data: list[DataSet]

    def write(self, path: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write a copy of the spec that holds the fitted values, and keeps the spec's comments.

        Args:
            path: the file to write.
            overwrite: whether to replace a file that exists.

        Returns:
            The path of the file.
        """
        check_output(path, [part.file for part in self.data if part.file])
        tables = " and ".join(
            f"{len(one.measurements)} rows of {Path(one.measurements.name).name}" for one in self.data
        )
        origin = f"{tables}, by fitting {', '.join(self.start)}"
        return write_spec(self.model.spec, [], origin, Path(path), overwrite, may_update=False)


def fit_data(
    model: Model,
    free: Free,
    data: Any,
    *,
    node: str | None = None,
    pattern: str | None = None,
    column: str | None = None,
    likelihood: str | None = None,
    unit: int | None = None,
    harmonic: str | None = None,
    d_prime: float = 1,
    alternatives: int = 2,
    lapse: float = 0,
    where: Mapping[str, Any] | None = None,
    rename: Mapping[str, str] | None = None,
    ignore: str | Collection[str] = (),
    offsets: Collection[int] = (),
    folds: int = 5,
    intervals: str = "profile",
    starts: int = 1,
    steps: int = 200,
    seed: int = 0,
    advance: Callable[[int], None] = lambda done: None,
) -> DataFit:
    """Fit a model's parameters to a table of conditions and measurements, and cross-validate the fit.

    The headings of the table say what each column means. The manual's page on fitting to data lists them.

    Args:
        model: the model. The search starts from its values.
        free: the parameters to fit, by their keys in `model.parameters`. A dict gives each its (low, high) or None.
        data: a CSV or TSV file, a dict of columns or a DataFrame. A list of such tables is fitted together.
        node: the node that predicts the measurements, or that the observer judges. By default it is the one that the
            spec's observer judges, or else the last.
        pattern: the pattern that was shown on every row, such as "grating:frequency=4". Columns may set its other
            parameters.
        column: the heading of the measurement, if it is not one of the usual headings.
        likelihood: "gaussian", "poisson" or "binomial". By default, the measurement's heading decides.
        unit: the unit that was recorded, as an index into the flattened node.
        harmonic: "F0" or "F1", to predict the mean or the modulation of the response over the pattern's phases.
        d_prime: for thresholds, the d′ that counted as threshold.
        alternatives: for an observer's forced choices, the number of alternatives.
        lapse: for an observer's forced choices, the fraction of trials that were guesses.
        where: a value for each of some columns. Only the rows that have these values are fitted.
        rename: the meaning of each of some columns, by heading, as in `{"Hz": "response"}`.
        ignore: the headings of columns to leave out.
        offsets: the indices in `data` of tables whose predictions get a fitted constant, as for a second person.
        folds: the number of folds for cross-validation, or 0 for none.
        intervals: "profile" gives profile-likelihood intervals, which cost about ten short fits for each number.
            "curvature" computes the intervals from the standard errors. That costs almost nothing, and is accurate if
            the predictions are nearly linear in the parameters.
        starts: the number of searches. All but the first start at random, about a factor of e from the first.
        steps: the most steps in one search. A step costs one prediction for each free number.
        seed: the seed for the folds and the random starts.
        advance: a function that is called with 1 after each prediction, to show progress.

    Returns:
        The fitted model, with the estimates of its parameters and the errors of the fit.

    Example:
        >>> import neurospec
        >>> line = neurospec.loads('''
        ... inputs.x.shape = []
        ... nodes.y = { equations = "out = a * x", parameters.a = 1 }
        ... ''')
        >>> found = neurospec.lab.fit_data(line, "y.a", {"x": [1, 2, 3], "response": [2.1, 3.9, 6.0]})
        >>> print(found.estimates.parameters["y.a"])
        1.99 (1.88 to 2.11)
    """
    start, bounds = free_parameters(model, free)
    design = _checked(Design(node, pattern, column, likelihood, unit, harmonic, d_prime, alternatives, lapse))
    tables = _tables(data, [*(rename or ()), column])
    sets = _data_sets(model, start, tables, design, where or {}, rename or {}, ignore, offsets)
    return _fit(
        model,
        start,
        bounds,
        sets,
        folds=folds,
        intervals=intervals,
        starts=starts,
        steps=steps,
        seed=seed,
        advance=advance,
    )


def fit_each(
    model: Model,
    free: Free,
    data: Any,
    by: str,
    *,
    node: str | None = None,
    pattern: str | None = None,
    column: str | None = None,
    likelihood: str | None = None,
    unit: int | None = None,
    harmonic: str | None = None,
    d_prime: float = 1,
    alternatives: int = 2,
    lapse: float = 0,
    where: Mapping[str, Any] | None = None,
    rename: Mapping[str, str] | None = None,
    ignore: str | Collection[str] = (),
    offsets: Collection[int] = (),
    folds: int = 5,
    intervals: str = "profile",
    starts: int = 1,
    steps: int = 200,
    seed: int = 0,
    advance: Callable[[int], None] = lambda done: None,
) -> dict[str, DataFit]:
    """Make a separate fit, as `fit_data` does, to each group of rows in a table, such as each cell.

    Args:
        model: the model. The search starts from its values.
        free: the parameters to fit, by their keys in `model.parameters`. A dict gives each its (low, high) or None.
        data: a CSV or TSV file, a dict of columns or a DataFrame. A list of such tables is fitted together.
        by: the heading of the column whose values define the groups.
        node: the node that predicts the measurements, or that the observer judges. By default it is the one that the
            spec's observer judges, or else the last.
        pattern: the pattern that was shown on every row, such as "grating:frequency=4". Columns may set its other
            parameters.
        column: the heading of the measurement, if it is not one of the usual headings.
        likelihood: "gaussian", "poisson" or "binomial". By default, the measurement's heading decides.
        unit: the unit that was recorded, as an index into the flattened node.
        harmonic: "F0" or "F1", to predict the mean or the modulation of the response over the pattern's phases.
        d_prime: for thresholds, the d′ that counted as threshold.
        alternatives: for an observer's forced choices, the number of alternatives.
        lapse: for an observer's forced choices, the fraction of trials that were guesses.
        where: a value for each of some columns. Only the rows that have these values are fitted.
        rename: the meaning of each of some columns, by heading, as in `{"Hz": "response"}`.
        ignore: the headings of columns to leave out.
        offsets: the indices in `data` of tables whose predictions get a fitted constant, as for a second person.
        folds: the number of folds for cross-validation, or 0 for none.
        intervals: "profile" gives profile-likelihood intervals, which cost about ten short fits for each number.
            "curvature" computes the intervals from the standard errors. That costs almost nothing, and is accurate if
            the predictions are nearly linear in the parameters.
        starts: the number of searches. All but the first start at random, about a factor of e from the first.
        steps: the most steps in one search. A step costs one prediction for each free number.
        seed: the seed for the folds and the random starts.
        advance: a function that is called with 1 after each prediction, to show progress.

    Returns:
        The fit for each value in the column `by`, with that value as text.

    Example:
        >>> import neurospec
        >>> line = neurospec.loads('''
        ... inputs.x.shape = []
        ... nodes.y = { equations = "out = a * x", parameters.a = 1 }
        ... ''')
        >>> table = {"cell": ["a", "a", "b", "b"], "x": [1, 2, 1, 2], "response": [2.2, 3.9, 4.8, 10.1]}
        >>> fits = neurospec.lab.fit_each(line, "y.a", table, by="cell", folds=0)
        >>> {cell: round(fit.estimates.parameters["y.a"].value, 2) for cell, fit in fits.items()}
        {'a': 2.0, 'b': 5.0}
    """
    start, bounds = free_parameters(model, free)
    design = _checked(Design(node, pattern, column, likelihood, unit, harmonic, d_prime, alternatives, lapse))
    tables = _tables(data, [*(rename or ()), column])
    where, labels = where or {}, dict[str, None]()
    for table in (columns_of(table, where, {}, ()).records for table in tables):
        cells = table.cells[find_heading(table, by)]
        if "" in cells:
            raise InputError(f"{table.name}, {table.rows[cells.index('')]}, column {by!r}: the value is missing.")
        labels |= dict.fromkeys(cells)
    fit = partial(_fit, folds=folds, intervals=intervals, starts=starts, steps=steps, seed=seed, advance=advance)
    sets, found = {}, {}
    try:
        for label in labels:  # so that a mistake in the last rows does not wait for every fit before them
            sets[label] = _data_sets(model, start, tables, design, {**where, by: label}, rename or {}, ignore, offsets)
        for label in labels:
            found[label] = fit(model, start, bounds, sets[label])
    except NeurospecError as error:
        raise type(error)(f"Where {by} is {label}: {error}") from None
    return found


def _fit(
    model: Model, start: dict[str, np.ndarray], bounds: Mapping[str, Bounds | None], sets: list[DataSet], **search: Any
) -> DataFit:
    accuracy = max(part.accuracy for part in sets)
    estimates = fit_function(start, [part.measurements for part in sets], bounds, accuracy=accuracy, **search)
    return DataFit(model.with_parameters(rounded(estimates.values)), start, estimates, sets)


def _data_sets(
    model: Model,
    free: Collection[str],
    tables: Sequence[Records],
    design: Design,
    where: Mapping[str, Any],
    rename: Mapping[str, str],
    ignore: str | Collection[str],
    offsets: Collection[int],
) -> list[DataSet]:
    if set(offsets) - set(range(len(tables))):
        raise InputError(f"An offset is for a table, by its place from 0 to {len(tables) - 1}.")
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)
    sets = [
        Reader(model, free, columns_of(table, where, rename, ignored), design, place in offsets).data_set()
        for place, table in enumerate(tables)
    ]
    _require_one_scale(sets)
    return sets


def _checked(design: Design) -> Design:
    """With a default in place of each None, and the choices spelt as the readers expect."""
    given = {name: value for name, value in vars(design).items() if value is not None}
    if "likelihood" in given:
        given["likelihood"] = choice("likelihood", given["likelihood"], LIKELIHOODS)
    if "harmonic" in given:
        given["harmonic"] = choice("harmonic", given["harmonic"], ("f0", "f1")).upper()
    return Design(**given)


def _tables(data: Any, headings: Sequence[str | None]) -> list[Records]:
    sources = data if isinstance(data, list | tuple) else [data]
    names = ["the table"] if len(sources) == 1 else [f"table {place + 1}" for place in range(len(sources))]
    wanted = list(filter(None, headings))
    return [open_table(source, name, wanted) for source, name in zip(sources, names, strict=True)]


def _require_one_scale(sets: Sequence[DataSet]) -> None:
    """Least squares can weigh tables against each other by their standard errors, or if they measure alike."""
    squared = [part for part in sets if part.measurements.is_gaussian]
    scales = [{*part.columns.values()} & {"sem", "sd", "trials"} for part in squared]
    is_absolute = all(scale & {"sem", "sd"} for scale in scales)
    is_alike = len({(part.quantity, *sorted(scale)) for part, scale in zip(squared, scales, strict=True)}) == 1
    if not is_absolute and not (is_alike and len(squared) == len(sets)):
        raise InputError("These tables measure in different ways. To weigh them, give each a column headed sem.")
