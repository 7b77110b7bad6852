"""Total correlation of a table."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

from neurospec.errors import InputError, suggestion
from neurospec.information.discrete import is_discrete, is_well_sampled, levels_of, redundancy_of_counts
from neurospec.information.estimate import Estimate, Jackknife, generator
from neurospec.information.published import published_rbig
from neurospec.information.rbig.flow import fewest_samples
from neurospec.information.rbig.gaussianise import normal_scores
from neurospec.information.rbig.relations import by_best_route
from neurospec.information.tables import (
    as_variables,
    distinct_rows,
    is_coarse,
    rank_columns,
    require_full_rank,
    require_samples,
)
from neurospec.uncertainty import Bound

MOST_COLUMNS = 2000
PLAIN_RBIG = "plain RBIG is not a measurement, since it can both miss dependence and add up chance"


class ByRow(NamedTuple):
    """log p(row) − Σ log p(value) for each row, whose mean is the total correlation."""

    nats: NDArray
    caveat: str = ""
    bound: Bound = Bound.LOWER


def total_correlation(
    samples: ArrayLike, *, method: str = "rbig", seed: int = 0, groups: ArrayLike | None = None
) -> Estimate:
    """Estimate the redundancy among the columns of a table: the sum of their entropies minus their joint entropy.

    The estimator is an extended form of rotation-based iterative Gaussianisation (RBIG).

    Args:
        samples: a table with shape (sample, column). It needs at least 50 rows, and 10 for each column. It may have
            up to 2,000 columns.
        method: "rbig" works from the ranks, and also from the values if the columns seem almost linearly dependent.
            "linear" always tries the values too. "published" is plain RBIG, for comparison, and is only nominal.
        seed: fixes the order of tied values, the estimator's random choices and the resampling.
        groups: the scene or session of each row, if rows are not independent. The standard error then leaves out
            each group in turn.

    Returns:
        The total correlation. It is a lower bound, since no method can find every kind of dependence among many
        columns. It is a measurement only if the columns are discrete, with few enough combinations to count.

    Raises:
        InputError: if the total correlation is infinite, because some columns determine another exactly.

    Example:
        >>> pairs = np.random.default_rng(0).multivariate_normal([0, 0], [[4, 3], [3, 3]], 10_000)
        >>> round(total_correlation(pairs).bits, 1)  # −½ log₂(1 − 3/4)
        1.0
    """
    require_method(method, ["rbig", "linear", "published"])
    table = as_variables(samples, "samples")
    require_samples(table, fewest_samples(table.shape[1]), "samples")
    jackknife = Jackknife(len(table), seed, groups)
    nats, caveat, bound = redundancy_by_row(table, "samples", seed, method)
    return replace(jackknife.mean(nats, method), caveat=caveat, bound=bound)


def require_method(method: str, known: list[str]) -> None:
    if method not in known:
        raise InputError(f"There is no method {method!r} for these arguments.{suggestion(str(method), known)}")


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (loads SciPy's BLAS, so that the controller finds it)

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager:
    """NumPy and SciPy each have a pool of threads. Called in quick turns, the two spin against each other."""
    return _thread_pools().limit(limits=1, user_api="blas")


def redundancy_by_row(table: NDArray, name: str, seed: int, method: str = "rbig") -> ByRow:
    if table.shape[1] > MOST_COLUMNS:
        raise InputError(f"{name} has {table.shape[1]} columns, and the limit is {MOST_COLUMNS}. Use smaller windows.")
    kept, twin = distinct_rows(table, name)
    with one_blas_thread():
        found = _of_distinct_rows(table[kept], name, seed, method)
    return found._replace(nats=found.nats[twin])


def _of_distinct_rows(table: NDArray, name: str, seed: int, method: str) -> ByRow:
    require_samples(table, fewest_samples(table.shape[1]), name)
    rng = generator(seed)
    ranks = rank_columns(table, name, rng)
    if len(ranks) == 1:
        return ByRow(np.zeros(len(table)), bound=Bound.NONE)
    # Discrete columns can determine one another and still share a finite amount.
    continuous = np.flatnonzero([not _is_tied(column) for column in table.T])
    scores = normal_scores(len(table))[ranks]
    require_full_rank(table, scores, continuous, name)
    if method == "published":
        return ByRow(published_rbig(scores, rng), PLAIN_RBIG, Bound.UNKNOWN)
    if not len(continuous) and is_well_sampled(levels_of(table)[1]):
        return ByRow(redundancy_of_counts(*table.T), bound=Bound.NONE)
    return ByRow(*by_best_route(table, ranks, rng, insist=method == "linear"))


def _is_tied(column: NDArray) -> bool:
    ordered = np.sort(column)
    if np.mean(ordered[1:] == ordered[:-1]) < 0.1:
        return False
    level, repeats = levels_of(column)
    return is_discrete(column, repeats) or is_coarse(np.bincount(level))
