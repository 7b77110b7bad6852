"""The entropy of single variables, from the gaps between their sorted samples or the counts of their values."""

import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurospec.errors import InputError
from neurospec.information.discrete import is_well_sampled, levels_of, surprisal_of_repeats
from neurospec.information.estimate import Estimate, Jackknife, generator
from neurospec.information.tables import (
    NO_DENSITY,
    as_column,
    as_table,
    as_variables,
    has_text,
    is_coarse,
    require_varying,
    tie_counts,
)

FEWEST_SAMPLES = 20

# With ψ(2), ψ(3), ψ(4): a gap across k samples holds a probability whose mean log is ψ(k) − ψ(n + 1).
_DIGAMMA = np.r_[np.nan, 0, np.cumsum(1 / np.arange(1, 4))] - np.euler_gamma


def entropy(values: ArrayLike, *, seed: int = 0, groups: ArrayLike | None = None) -> Estimate:
    """Estimate the entropy of one variable.

    Counts and labels get their discrete entropy. Any other values get their differential entropy, and if they have
    been rounded it is that of the underlying continuous variable.

    Args:
        values: at least 20 samples of the variable, as numbers or as text.
        seed: fixes the order of tied values, and the resampling that gives the standard error.
        groups: the scene or session of each row, if rows are not independent. The standard error then leaves out
            each group in turn.

    Returns:
        The entropy. Its `method` is "counts" if it is discrete, and "spacings" if it is differential.

    Raises:
        InputError: if the variable is constant, or is continuous except for one very common value.

    Example:
        >>> round(entropy(np.random.default_rng(0).uniform(0, 8, 10_000)).bits, 1)
        3.0
        >>> round(entropy(["left", "right"] * 500).bits, 2)
        1.0
    """
    column = as_column(as_variables(values, "values"), "values", FEWEST_SAMPLES)
    jackknife = Jackknife(len(column), seed, groups)
    if (counted := _counted(np.sort(column), values, "values")) is not None:
        return jackknife.mean(counted[np.argsort(column.argsort())], "counts")
    shuffle, nats = generator(seed).permutation(len(column)), np.empty(len(column))
    nats[shuffle] = surprisal_by_row(column[shuffle])  # Shuffled, so that the order of the rows does not break ties.
    return jackknife.mean(nats, "spacings")


def marginal_entropies(samples: ArrayLike) -> NDArray:
    """Estimate the entropy of each column of a table, as `entropy` does, but without standard errors.

    Args:
        samples: a table of numbers with shape (sample, column), and at least 20 rows.

    Returns:
        An array with the entropy of each column, in nats.

    Example:
        >>> table = np.random.default_rng(0).uniform(0, [2, 8], (10_000, 2))
        >>> (marginal_entropies(table) / np.log(2)).round(1)  # in bits
        array([1., 3.])
    """
    table, entropies = as_table(samples, "samples", FEWEST_SAMPLES), []
    for i, column in enumerate(columns(table)):
        ordered, name = np.sort(column), f"Column {i} of samples"
        counted = _counted(ordered, samples, name)
        entropies.append((surprisal(untied(ordered, name)) if counted is None else counted).mean())
    return np.array(entropies)


def surprisal_by_row(column: NDArray) -> NDArray:
    order, nats = column.argsort(), np.empty(len(column))
    nats[order] = surprisal(untied(column[order], "values"))
    return nats


def _counted(ordered: NDArray, given: ArrayLike, name: str) -> NDArray | None:
    """−log probability of each sorted value, if they are counts or labels."""
    n = len(ordered)
    if np.count_nonzero(ordered[1:] != ordered[:-1]) > n / 2 and not has_text(given):
        return None
    require_varying(ordered, name)
    level, repeats = levels_of(ordered)
    if not is_well_sampled(repeats):
        if has_text(given):
            raise InputError(
                f"{np.sum(repeats == 1)} of the {n} labels in {name} occur only once, so many more may not have "
                "occurred at all. Their entropy needs more samples."
            )
        return None
    are_counts = (ordered == ordered.round()).all() and np.median(np.diff(np.unique(ordered))) == 1
    is_labelled = np.asarray(given).dtype.kind in "biu" or has_text(given)
    return surprisal_of_repeats(repeats) if are_counts or is_labelled or is_coarse(np.bincount(level)) else None


def dequantise(values: ArrayLike, levels: ArrayLike | None = None, *, seed: int = 0) -> NDArray:
    """Move each rounded value to a random place within its quantisation step.

    A level's step reaches to the midpoints between it and the levels on either side. If no level is negative, no
    result is negative. Different arrays get independent noise, even with the same seed.

    Args:
        values: the rounded values, in an array of any shape.
        levels: every value that could occur. By default, those that occur anywhere in `values`.
        seed: fixes the noise.

    Returns:
        An array of floats with the shape of `values`.

    Example:
        >>> spread = dequantise([1, 2, 2, 4])
        >>> bool(1.5 <= spread[1] <= 3 and spread[1] != spread[2])
        True
    """
    flat = as_column(np.ravel(values), "values")
    steps = np.unique(flat if levels is None else as_column(np.ravel(levels), "levels")).astype(float)
    if len(steps) < 2:
        raise InputError("The size of a quantisation step cannot be told from one level. Give levels.")
    edges = _cell_edges(steps)
    if flat.min() < edges[0] or flat.max() > edges[-1]:
        raise InputError(f"values span {flat.min():g} to {flat.max():g}, but levels {steps[0]:g} to {steps[-1]:g}.")
    if steps[0] >= 0:
        edges[0] = max(edges[0], 0)
    cell = np.searchsorted(edges[1:-1], flat)
    # Columns that were spread by the same noise would share it, as if it were information.
    rng = np.random.default_rng([int(generator(seed).integers(2**63)), zlib.crc32(cell.tobytes())])
    return (edges[cell] + np.diff(edges)[cell] * rng.random(len(flat))).reshape(np.shape(values))


def columns(table: NDArray) -> Iterator[NDArray]:
    """Each column, contiguous. They are copied a few at a time, which suits the cache."""
    for start in range(0, table.shape[1], 32):
        yield from np.ascontiguousarray(np.ascontiguousarray(table[:, start : start + 32]).T)


def untied(ordered: NDArray, name: str) -> NDArray:
    """A sorted column in double precision, with each run of equal values spread over its quantisation step."""
    ordered = ordered.astype(float)
    ties = ordered[1:] == ordered[:-1]
    # The odd pair of equal values is rounding, and gaps across several samples do not feel it.
    if np.count_nonzero(ties) < len(ordered) / 500 + 2 and not (ordered[2:] == ordered[:-2]).any():
        return ordered
    levels, counts = tie_counts(ordered, name)
    neighbours = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
    if (atoms := counts > np.maximum(20 * neighbours, len(ordered) / 200)).any():
        raise InputError(
            f"{name} has {counts[atoms][0]} samples tied at {levels[atoms][0]:g}, far more than at the values beside "
            f"it: a point mass. {NO_DENSITY}"
        )
    n, ends, edges = len(ordered), counts.cumsum(), _cell_edges(levels)
    if n < 1.01 * len(levels):
        stays = np.repeat(counts, counts) == 1
    else:
        # The gap to the next value is no quantisation step when levels go unused or rows recur. Over a run of
        # many samples that does not matter, so steps are merged into such runs, which shorten in the tails.
        stays = np.zeros(n, bool)
        runs = np.floor(np.arcsin(2 * ends / n - 1) * np.sqrt(n) / 3)
        last = np.flatnonzero(np.r_[runs[1:] != runs[:-1], True])
        counts, edges = np.diff(ends[last], prepend=0), edges[np.r_[0, last + 1]]
    # Random places, as a continuous variable would have, since the bias correction expects them.
    spread = np.repeat(edges[:-1], counts) + np.repeat(np.diff(edges), counts) * generator(0).random(n)
    return np.sort(np.where(stays, ordered, spread))


def surprisal(ordered: NDArray) -> NDArray:
    """−log density at each sorted sample.

    Gaps are measured in log |x|, for each sign apart. A power law is linear there, so a spike or a dip at zero and
    a heavy tail cost no accuracy, and the estimate follows the map sign(x)·|x|^γ exactly.
    """
    n = len(ordered)
    negative, not_positive = ordered.searchsorted(0.0), ordered.searchsorted(0.0, "right")
    if negative < not_positive or 0 < min(negative, n - negative) < 5:
        nats = _log_gaps(ordered, relative=False)
    else:
        below, above = -ordered[:negative][::-1], ordered[negative:]
        nats = np.concatenate([_log_gaps(below, relative=True)[::-1], _log_gaps(above, relative=True)])
    return nats + (np.log(n + 0.5) + 1 / (24 * n**2))  # ψ(n + 1)


def _log_gaps(ordered: NDArray, relative: bool) -> NDArray:
    if not len(ordered):
        return ordered
    first, last = ordered[:1], ordered[-1:]
    padded = np.concatenate([first, first, ordered, last, last])
    gaps = padded[4:] - padded[:-4]
    if relative:
        gaps = np.log1p(gaps / padded[:-4]) * ordered
    nats = np.log(gaps) - _DIGAMMA[4]
    nats[:2] += _DIGAMMA[4] - _DIGAMMA[2:4]
    nats[-2:] += _DIGAMMA[4] - _DIGAMMA[3:1:-1]
    return nats


def _cell_edges(levels: NDArray) -> NDArray:
    middles = levels[:-1] + np.diff(levels) / 2
    return np.r_[2 * levels[0] - middles[0], middles, 2 * levels[-1] - middles[-1]]
