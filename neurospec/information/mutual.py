"""Mutual information between two variables, two groups, or one variable and many."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurospec.information.estimate import Estimate, Jackknife, generator
from neurospec.information.flow import fewest_samples
from neurospec.information.marginal import columns
from neurospec.information.pairs import pair_information
from neurospec.information.published import histogram_information
from neurospec.information.rbig import redundancy_by_row, require_method
from neurospec.information.tables import (
    as_column,
    as_table,
    monotonic,
    rank,
    require_same_rows,
    require_samples,
    without_repeats,
)

_PAIR_METHODS = {"adaptive": pair_information, "histogram": histogram_information}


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
    within = redundancy_by_row(left, "x", seed) + redundancy_by_row(right, "y", seed)
    return jackknife.mean(redundancy_by_row(np.hstack([left, right]), "x and y side by side", seed) - within, "rbig")


def mutual_information_map(
    x: ArrayLike, others: ArrayLike, *, method: str = "adaptive", seed: int = 0, groups: ArrayLike | None = None
) -> list[Estimate]:
    """The information that x shares with each column of `others`. It is infinite for a copy of x."""
    require_method(method, list(_PAIR_METHODS))
    return _map(as_column(x, "x"), as_table(others, "others"), "others", method, seed, groups)


def _map(x: NDArray, others: NDArray, name: str, method: str, seed: int, groups: ArrayLike | None) -> list[Estimate]:
    require_same_rows(**{"x": x, name: others})
    require_samples(others, fewest_samples(2), name)
    jackknife = Jackknife(len(x), seed, groups)
    joint = np.column_stack([x, others[:, [0, -1]]])
    distinct, twin = without_repeats(joint, f"x and {name}")
    require_samples(distinct, fewest_samples(2), "x")
    first = np.empty(len(distinct), np.intp)
    first[twin] = np.arange(len(x))
    rng = generator(seed)
    x = x[first]
    x_ranks = rank(x, "x", rng)
    estimates = []
    for i, column in enumerate(columns(others)):
        y = column[first]
        y_ranks = rank(y, f"Column {i} of {name}", rng)
        if monotonic(x, y):
            estimates.append(Estimate(math.inf, 0.0, seed, method, len(twin)))
        else:
            estimates.append(jackknife.mean(_PAIR_METHODS[method](x_ranks, y_ranks, rng)[twin], method))
    return estimates
