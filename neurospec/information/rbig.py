"""Total correlation of a table."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

from neurospec.errors import InputError, suggestion
from neurospec.information.estimate import BIT, Estimate, Jackknife, generator
from neurospec.information.flow import fewest_samples, from_ranks, from_values
from neurospec.information.gaussianise import GAUSSIAN_ENTROPY, normal_scores
from neurospec.information.marginal import marginal_entropies
from neurospec.information.published import published_rbig
from neurospec.information.tables import as_table, distinct_rows, rank_columns, require_full_rank, require_samples

MOST_COLUMNS = 2000


def total_correlation(
    samples: ArrayLike, *, method: str = "rbig", seed: int = 0, groups: ArrayLike | None = None
) -> Estimate:
    """The redundancy among the columns of a (sample, column) table: Σ h(column) − h(all columns).

    The default uses ranks alone, so no increasing map of a column changes it. `method="linear"` gives that up in
    order to resolve columns that are almost linearly dependent. `method="published"` is plain RBIG, for comparison.

    >>> pairs = np.random.default_rng(0).multivariate_normal([0, 0], [[4, 3], [3, 3]], 10_000)
    >>> round(total_correlation(pairs).bits, 1)  # −½ log₂(1 − 3/4)
    1.0
    """
    require_method(method, ["rbig", "linear", "published"])
    table = as_table(samples, "samples")
    require_samples(table, fewest_samples(table.shape[1]), "samples")
    jackknife = Jackknife(len(table), seed, groups)
    estimate = jackknife.mean(redundancy_by_row(table, "samples", seed, method), method)
    return replace(estimate, caveat=shortfall(table, estimate.nats)) if method == "rbig" else estimate


def require_method(method: str, known: list[str]) -> None:
    if method not in known:
        raise InputError(f"There is no method {method!r} for these arguments.{suggestion(str(method), known)}")


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (loads SciPy's BLAS, so that the controller finds it)

    return ThreadpoolController()


def redundancy_by_row(table: NDArray, name: str, seed: int, method: str = "rbig") -> NDArray:
    """log p(row) − Σ log p(value) for each row. Its mean is the total correlation."""
    if table.shape[1] > MOST_COLUMNS:
        raise InputError(f"{name} has {table.shape[1]} columns, and the limit is {MOST_COLUMNS}. Use smaller windows.")
    kept, twin = distinct_rows(table, name)
    # NumPy and SciPy each have a pool of threads. Called in quick turns, the two spin against each other.
    with _thread_pools().limit(limits=1, user_api="blas"):
        return _of_distinct_rows(table[kept], name, seed, method)[twin]


def _of_distinct_rows(table: NDArray, name: str, seed: int, method: str) -> NDArray:
    require_samples(table, fewest_samples(table.shape[1]), name)
    rng = generator(seed)
    ranks = rank_columns(table, name, rng)
    if len(ranks) == 1:
        return np.zeros(len(table))
    require_full_rank(table, normal_scores(len(table))[ranks], name)
    if method == "published":
        return published_rbig(normal_scores(len(table))[ranks], rng)
    nats = from_ranks(ranks, rng)
    if method == "linear":
        nats = max(nats, from_values(table, ranks, name, rng), key=np.mean)
    return nats


def shortfall(table: NDArray, nats: float) -> str:
    """A caveat if a total correlation is provably too low: no density has more entropy than a Gaussian."""
    n, d = table.shape
    if nats < 1:
        return ""
    try:
        marginals = marginal_entropies(table).sum()
    except InputError:
        return ""  # With a point mass there are no marginal entropies, and so no bound.
    triangle = np.linalg.qr(table - table.mean(axis=0, dtype=float), mode="r")
    joint = d * GAUSSIAN_ENTROPY + np.log(np.maximum(np.abs(np.diag(triangle)) / np.sqrt(n), 1e-300)).sum()
    bound = marginals - joint - d * d / (2 * n)
    if bound < 1.03 * nats + 3 * np.sqrt(d / n) or len(np.unique(table[:, 0])) < n / 2:
        return ""
    return (
        f"too low: the columns are so nearly linearly dependent that their total correlation is at least "
        f"{bound / BIT:.1f} bits, which ranks cannot resolve and total_correlation(method='linear') can"
    )
