"""Fitting a model's parameters to tables of measurements."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.analysis.fitting.parameters import Free, free_parameters, rounded
from neurospec.errors import InputError, NeurospecError, suggestion
from neurospec.files import check_output
from neurospec.lab.columns import columns_of, find_heading, open_table
from neurospec.lab.data_sets import DataSet, Design, Reader
from neurospec.lab.estimation import Estimates, fit_function
from neurospec.lab.measurements import LIKELIHOODS
from neurospec.model import Model
from neurospec.spec.writing import write_spec
from neurospec.stimuli.options import choice
from neurospec.tables.records import Records

SEARCH_OPTIONS = ("folds", "intervals", "starts", "steps", "seed", "advance")


@dataclass(frozen=True, eq=False)
class DataFit:
    model: Model  # with the fitted values, to six digits
    start: dict[str, np.ndarray]
    estimates: Estimates
    data: list[DataSet]

    def write(self, path: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """A copy of the spec, with its comments, that holds the fitted values."""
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
    **design: Any,
) -> DataFit:
    """Fit parameters to all the rows of a table, and cross-validate the fit.

    Args:
        model: its values are where the search starts.
        free: keys as in `model.parameters`, or a dict that gives each its (low, high).
        data: a CSV or TSV file, a dict of columns or a DataFrame; or a list of them, which share the parameters.
        where: fit only the rows that have these values, by column.
        rename: for a heading, the meaning that its column has.
        ignore: columns to leave out.
        offsets: the places in `data` of tables whose predictions get a fitted constant, as for another observer.
        folds: for cross-validation, or 0 for none. This and the next five are as in `fit_function`.
        design: what the table does not say:
            `node`, whose mean predicts the rows, or which the observer judges;
            `pattern`, such as "grating:frequency=4", whose other parameters may be columns;
            `column`, the heading of the measurement; `likelihood`: "gaussian", "poisson" or "binomial";
            `unit`, a place in the node; `harmonic`, "F0" or "F1" over the pattern's phases;
            and for an observer, `d_prime` at threshold, and the `alternatives` and the `lapse` rate of a choice.

    >>> import neurospec
    >>> line = neurospec.loads('inputs.x.shape = []\\nnodes.y = { equations = "out = a*x", parameters.a = 1 }')
    >>> found = fit_data(line, "y.a", {"x": [1, 2, 3], "response": [2.1, 3.9, 6.0]})
    >>> print(found.estimates.parameters["y.a"])
    1.99 (1.88 to 2.11)
    """
    start, bounds = free_parameters(model, free)
    sets = _data_sets(model, start, data, where, rename, ignore, offsets, **design)
    estimates = fit_function(
        start,
        [part.measurements for part in sets],
        bounds,
        folds=folds,
        intervals=intervals,
        starts=starts,
        steps=steps,
        accuracy=max(part.accuracy for part in sets),
        seed=seed,
        advance=advance,
    )
    return DataFit(model.with_parameters(rounded(estimates.values)), start, estimates, sets)


def fit_each(model: Model, free: Free, data: Any, by: str, **options: Any) -> dict[str, DataFit]:
    """A separate fit for each value in the column `by`, such as each cell. The rest is as in `fit_data`."""
    where = options.pop("where", None) or {}
    tables = _tables(data, [*(options.get("rename") or ()), options.get("column")])
    labels: dict[str, None] = {}
    for table in (columns_of(table, where, {}, ()).records for table in tables):
        cells = table.cells[find_heading(table, by)]
        if "" in cells:
            raise InputError(f"{table.name}, {table.rows[cells.index('')]}, column {by!r}: the value is missing.")
        labels |= dict.fromkeys(cells)
    start = free_parameters(model, free)[0]
    reading = {name: value for name, value in options.items() if name not in SEARCH_OPTIONS}
    found = {}
    try:
        for label in labels:  # so that a mistake in the last rows does not wait for every fit before them
            _data_sets(model, start, tables, {**where, by: label}, **reading)
        for label in labels:
            found[label] = fit_data(model, free, tables, where={**where, by: label}, **options)
    except NeurospecError as error:
        raise type(error)(f"Where {by} is {label}: {error}") from None
    return found


def _data_sets(
    model: Model,
    free: Collection[str],
    data: Any,
    where: Mapping[str, Any] | None = None,
    rename: Mapping[str, str] | None = None,
    ignore: str | Collection[str] = (),
    offsets: Collection[int] = (),
    **design: Any,
) -> list[DataSet]:
    chosen, rename = _design(design), rename or {}
    tables = _tables(data, [*rename, chosen.column])
    if set(offsets) - set(range(len(tables))):
        raise InputError(f"An offset is for a table, by its place from 0 to {len(tables) - 1}.")
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)
    sets = [
        Reader(model, free, columns_of(table, where or {}, rename, ignored), chosen, place in offsets).data_set()
        for place, table in enumerate(tables)
    ]
    _require_one_scale(sets)
    return sets


def _design(given: dict[str, Any]) -> Design:
    known = [field.name for field in fields(Design)]
    for name in given.keys() - set(known):
        raise InputError(f"There is no option {name!r}.{suggestion(name, known)}")
    given = {name: value for name, value in given.items() if value is not None}
    if "likelihood" in given:
        given["likelihood"] = choice("likelihood", given["likelihood"], LIKELIHOODS)
    if "harmonic" in given:
        given["harmonic"] = choice("harmonic", given["harmonic"], ("f0", "f1")).upper()
    return Design(**given)


def _tables(data: Any, headings: Sequence[str | None]) -> list[Records]:
    sources = data if isinstance(data, list | tuple) else [data]
    names = ["the table"] if len(sources) == 1 else [f"table {place + 1}" for place in range(len(sources))]
    return [
        source if isinstance(source, Records) else open_table(source, name, list(filter(None, headings)))
        for source, name in zip(sources, names, strict=True)
    ]


def _require_one_scale(sets: Sequence[DataSet]) -> None:
    """Least squares can weigh tables against each other by their standard errors, or if they measure alike."""
    squared = [part for part in sets if part.measurements.is_gaussian]
    scales = [{*part.columns.values()} & {"sem", "sd", "trials"} for part in squared]
    is_absolute = all(scale & {"sem", "sd"} for scale in scales)
    is_alike = len({(part.quantity, *sorted(scale)) for part, scale in zip(squared, scales, strict=True)}) == 1
    if not is_absolute and not (is_alike and len(squared) == len(sets)):
        raise InputError("These tables measure in different ways. To weigh them, give each a column headed sem.")
