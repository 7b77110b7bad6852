"""Mutual information between two variables, two groups, or one variable and many."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurospec.information.estimate import Estimate, Jackknife, generator
from neurospec.information.marginal import columns
from neurospec.information.pairs import pair_information
from neurospec.information.published import histogram_information
from neurospec.information.rbig.flow import fewest_samples
from neurospec.information.rbig.relations import by_best_route
from neurospec.information.rbig.total import redundancy_by_row, require_method
from neurospec.information.tables import (
    as_column,
    as_table,
    distinct_rows,
    monotonic,
    rank,
    require_same_rows,
    require_samples,
)
from neurospec.uncertainty import Bound

_PAIR_METHODS = ["adaptive", "histogram"]
TIGHT = 2
"""With more nats than this, two variables may follow a line more closely than their ranks can show."""


def mutual_information(
    x: ArrayLike, y: ArrayLike, *, method: str | None = None, seed: int = 0, groups: ArrayLike | None = None
) -> Estimate:
    """The information that x and y share. Each is one variable (sample,) or a group (sample, column).

    Two variables take `method="adaptive"` (the default), `"histogram"` (the paper's) or `"rbig"`. Groups take `"rbig"`.

    >>> signal, noise = np.random.default_rng(0).standard_normal((2, 10_000))
    >>> round(mutual_information(signal, signal + noise).bits, 1)
    0.5
    """
    left, right = as_table(x, "x"), as_table(y, "y")
    require_same_rows(x=left, y=right)
    width = left.shape[1] + right.shape[1]
    if method is not None:
        require_method(method, [*_PAIR_METHODS, "rbig"] if width == 2 else ["rbig"])
    if width == 2 and method != "rbig":
        return _map(left[:, 0], right, "y", method or "adaptive", seed, groups)[0]
    require_samples(left, fewest_samples(width), "x")
    jackknife = Jackknife(len(left), seed, groups)
    within = redundancy_by_row(left, "x", seed)[0] + redundancy_by_row(right, "y", seed)[0]
    together, is_too_low = redundancy_by_row(np.hstack([left, right]), "x and y side by side", seed)
    caveat = "unreliable: the columns are too nearly dependent to resolve" if is_too_low else ""
    return replace(jackknife.mean(together - within, "rbig"), caveat=caveat)


def mutual_information_map(
    x: ArrayLike, others: ArrayLike, *, method: str = "adaptive", seed: int = 0, groups: ArrayLike | None = None
) -> list[Estimate]:
    """The information that x shares with each column of `others`. It is infinite for a copy of x."""
    require_method(method, _PAIR_METHODS)
    return _map(as_column(x, "x"), as_table(others, "others"), "others", method, seed, groups)


def _map(x: NDArray, others: NDArray, name: str, method: str, seed: int, groups: ArrayLike | None) -> list[Estimate]:
    require_same_rows(**{"x": x, name: others})
    require_samples(others, fewest_samples(2), name)
    jackknife = Jackknife(len(x), seed, groups)
    # Three columns are enough to tell a row that was drawn twice.
    kept, twin = distinct_rows(np.column_stack([x, others[:, [0, -1]]]), f"the table of x and {name}")
    require_samples(x[kept, None], fewest_samples(2), "x")
    x, rng = x[kept], generator(seed)
    x_ranks = rank(x, "x", rng)

    def with_column(y: NDArray, label: str) -> Estimate:
        y_ranks = rank(y, label, rng)
        if monotonic(x, y):
            return Estimate(math.inf, 0.0, seed, method, len(twin))
        if method == "histogram":
            return jackknife.mean(histogram_information(x_ranks, y_ranks)[twin], method)
        nats, caveat = pair_information(x_ranks, y_ranks, rng), ""
        if nats.mean() > TIGHT:
            nats, caveat = by_best_route(np.column_stack([x, y]), np.stack([x_ranks, y_ranks]), rng, by_ranks=nats)
        return replace(jackknife.mean(nats[twin], method), caveat=caveat, bound=Bound.LOWER if caveat else Bound.NONE)

    return [with_column(column[kept], f"Column {i} of {name}") for i, column in enumerate(columns(others))]
