"""Check a table of samples and rank its columns. Past this point a variable is a row: (variable, sample)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurospec.errors import InputError

FEWEST_LEVELS = 16
"""A column is too coarse when two of its samples are equal more often than with this many even levels."""
NO_DENSITY = (
    "So it has no density, which differential entropy and ΔT need. Mutual information and total correlation take it "
    "as it is."
)


def as_table(values: ArrayLike, name: str, fewest: int = 0) -> NDArray:
    """A finite (sample, column) array of floats, without a copy where it is one already."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Drop those rows first.")
    try:
        table = np.asarray(values)
        if table.dtype.kind == "c":
            raise TypeError("it holds complex numbers")
        if table.dtype != np.float32:
            table = table.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a table of real numbers: {error}.") from None
    if table.ndim not in (1, 2) or table.size == 0:
        raise InputError(f"{name} must have shape (samples,) or (samples, columns), not {table.shape}.")
    table = table.reshape(len(table), -1)
    if not (np.isfinite(table.min()) and np.isfinite(table.max())):
        row, column = np.argwhere(~np.isfinite(table))[0]
        raise InputError(f"{name} has {table[row, column]} in row {row}, column {column}. Every value must be finite.")
    require_samples(table, fewest, name)
    return table


def as_variables(values: ArrayLike, name: str, fewest: int = 0) -> NDArray:
    """As `as_table`, but a column of text is taken as labels, which are numbered."""
    if not has_text(values):
        return as_table(values, name, fewest)
    import pandas as pd

    frame = pd.DataFrame(np.array(values, object))
    for column in frame:
        try:
            frame[column] = pd.to_numeric(frame[column])
        except (TypeError, ValueError):
            numbers = pd.factorize(frame[column])[0]
            frame[column] = np.where(numbers < 0, np.nan, numbers)
    return as_table(frame, name, fewest)


def has_text(values: ArrayLike) -> bool:
    try:
        given = np.asarray(values)
    except ValueError:  # ragged
        return False
    return given.ndim in (1, 2) and given.dtype.kind in "OSTU" and any(isinstance(x, str | bytes) for x in given.flat)


def as_column(values: ArrayLike, name: str, fewest: int = 0) -> NDArray:
    table = as_table(values, name, fewest)
    if table.shape[1] != 1:
        raise InputError(f"{name} must be one variable, of shape (samples,), not {table.shape}.")
    return table[:, 0]


def require_samples(table: NDArray, fewest: int, name: str) -> None:
    rows, columns = table.shape
    if rows < fewest:
        hint = " Samples go in rows: is the table transposed?" if columns > rows else ""
        raise InputError(f"This estimate needs at least {fewest} distinct samples, but {name} has {rows}.{hint}")


def require_same_rows(**tables: NDArray) -> None:
    if len({len(table) for table in tables.values()}) > 1:
        counts = ", ".join(f"{name} has {len(table)}" for name, table in tables.items())
        raise InputError(f"The numbers of samples differ: {counts}.")


def is_coarse(counts: NDArray) -> bool:
    """From how often each distinct value occurs."""
    return bool(counts @ (counts - 1.0) > counts.sum() * (counts.sum() - 1.0) / FEWEST_LEVELS)


def require_varying(column: NDArray, name: str) -> None:
    if column.min() == column.max():
        raise InputError(f"{name} is constant ({column[0]:g}), so it carries no information. Leave it out.")


def tie_counts(ordered: NDArray, name: str) -> tuple[NDArray, NDArray]:
    """The distinct values of a sorted column and their counts. Refuses a column that is far from continuous."""
    require_varying(ordered, name)
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    levels, counts, n = ordered[starts], np.diff(starts, append=len(ordered)), len(ordered)
    if is_coarse(counts):
        raise InputError(
            f"{name} is heavily tied: it has {len(levels)} distinct values, and {counts.max() / n:.0%} of its samples "
            f"equal {levels[counts.argmax()]:g}. {NO_DENSITY}"
        )
    return levels, counts


def rank(column: NDArray, name: str, rng: np.random.Generator) -> NDArray:
    """Ranks from 0. Ties are broken at random, which neither adds nor removes dependence between columns."""
    column = np.ascontiguousarray(column)
    order = column.argsort()
    ordered = column[order]
    if (steps := ordered[1:] != ordered[:-1]).sum() < len(steps):
        require_varying(column, name)
        tied = np.flatnonzero(~(np.r_[True, steps] & np.r_[steps, True]))
        level = np.r_[0, steps.cumsum()][tied]
        order[tied] = order[tied[(level + rng.random(len(column))[order[tied]]).argsort()]]
    ranks = np.empty(len(column), np.intp)
    ranks[order] = np.arange(len(column))
    return ranks


def rank_columns(table: NDArray, name: str, rng: np.random.Generator) -> NDArray:
    return np.stack([rank(column, f"Column {i} of {name}", rng) for i, column in enumerate(table.T)])


def distinct_rows(table: NDArray, name: str) -> tuple[NDArray, NDArray]:
    """The rows to keep, and each row's place among them. A row drawn twice would look like dependence.

    Rows of discrete or rounded values that are equal by chance are all kept.
    """
    n, columns = table.shape
    if columns == 1 or len(np.unique(table[:, 0])) == n:
        return np.arange(n), np.arange(n)
    packed = np.ascontiguousarray(table + 0.0).view(f"V{table.itemsize * columns}").ravel()
    _, first, twin, counts = np.unique(packed, return_index=True, return_inverse=True, return_counts=True)
    if len(first) == n or len(first) > 1.1 * max(len(np.unique(column)) for column in table.T):
        return np.arange(n), np.arange(n)
    are_whole_labels = len(first) < n / 4 and (table == table.round()).all()
    if are_whole_labels or all(is_coarse(np.unique(column, return_counts=True)[1]) for column in table.T):
        return np.arange(n), np.arange(n)
    if len(first) < n / 4:
        raise InputError(
            f"{name} has only {len(first)} distinct rows in {n}, and one column fixes the others. If the rows "
            "are copies, keep one of each. If they are trials of a discrete variable, number its values 0, 1, 2, ..."
        )
    if counts.max() > max(20, n / 500):
        raise InputError(
            f"Row {first[counts.argmax()]} of {name} occurs {counts.max()} times, among rows that hardly recur. "
            "If those are artefacts, such as flat or clipped patches, leave them out to measure the rest."
        )
    return first, twin


def monotonic(x: NDArray, y: NDArray) -> bool:
    """Whether y rises or falls with x without exception."""
    for rows in (slice(32), slice(None)):  # A few rows settle nearly every case.
        steps = np.diff(y[rows][np.lexsort((y[rows], x[rows]))])
        falls = np.diff(y[rows][np.lexsort((-y[rows], x[rows]))])
        if (steps < 0).any() and (falls > 0).any():
            return False
    return True


def require_full_rank(table: NDArray, scores: NDArray, numbers: NDArray, name: str) -> None:
    """Refuse any of the columns `numbers` that determine one another, by a monotone map or by a linear relation."""
    if len(numbers) < 2:
        return
    if len(numbers) < len(scores):
        table, scores = table[:, numbers], scores[numbers]
    advice = "so their total correlation is infinite. Without one of them, it is that of the others."
    correlation = np.triu(scores @ scores.T / len(table), 1)
    for i, j in np.argwhere(np.abs(correlation) > 0.95):
        if monotonic(table[:, i], table[:, j]):
            pair = f"{numbers[i]} and {numbers[j]}"
            raise InputError(f"Columns {pair} of {name} are duplicates, up to a monotone map, {advice}")

    rows = table[:: max(1, len(table) // max(1000, 8 * table.shape[1]))].astype(float)
    low, middle, high = np.quantile(rows, [0.1, 0.5, 0.9], axis=0)
    spread = np.where(high > low, high - low, 1)
    rows = np.column_stack([(rows - middle) / spread, np.ones(len(rows))])
    rows /= np.abs(rows).max(axis=1, keepdims=True)  # Keeps linear relations, and tames outliers.
    _, sizes, directions = np.linalg.svd(np.linalg.qr(rows, mode="r"))
    sizes /= np.sqrt(np.square(rows).mean() * len(rows))
    weights = np.abs(directions[-1, :-1])
    rounding = np.finfo(table.dtype).eps * (weights @ (np.abs(middle) / spread))
    # An exact relation stands apart. A spectrum that falls smoothly to rounding is that of an oversampled signal.
    floors = max(3e-7, rounding), max(1e-13, rounding)
    if any(sizes[-1] < floor and sizes[sizes >= floor].min(initial=1) > min(300 * floor, 1e-4) for floor in floors):
        involved = numbers[weights > 0.01 * weights.max()]
        listed = ", ".join(map(str, involved[:8])) + (f" and {len(involved) - 8} more" if len(involved) > 8 else "")
        raise InputError(f"Columns {listed} of {name} are linearly dependent, to rounding, {advice}")
