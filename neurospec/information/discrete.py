"""Counts, labels and point masses, taken as they are. Each function gives nats for each row."""

import numpy as np
from numpy.typing import NDArray

MOST_NEIGHBOURS = 8


def levels_of(values: NDArray) -> tuple[NDArray, NDArray]:
    """A number for each distinct value (or row), and how often each row's own occurs."""
    _, level, counts = np.unique(values, axis=0 if values.ndim > 1 else None, return_inverse=True, return_counts=True)
    return level, counts[level]


def is_discrete(values: NDArray, repeats: NDArray) -> bool:
    """Whether nearly every value recurs. Whole numbers may be labels in no order, so they need recur only once."""
    return bool(np.mean(repeats >= (2 if (values == values.round()).all() else 3)) >= 0.9)


def is_well_sampled(repeats: NDArray) -> bool:
    """The share of rows that occur once is the probability of all that have not been seen (Good and Turing)."""
    return bool(np.mean(repeats == 1) <= 0.01)


def surprisal_of_repeats(repeats: NDArray) -> NDArray:
    """−log probability, by Grassberger's estimator, whose bias falls exponentially with the expected count."""
    from scipy.special import digamma

    return np.log(len(repeats)) - np.log(2) - digamma(repeats // 2 + 0.5)


def redundancy_of_counts(*columns: NDArray) -> NDArray:
    """log p(row) − Σ log p(value), from a table of counts."""
    levels, repeats = zip(*map(levels_of, columns), strict=True)
    joint = levels_of(np.column_stack(levels))[1]
    return sum(map(surprisal_of_repeats, repeats)) - surprisal_of_repeats(joint)


def label_information(labels: NDArray, ranks: NDArray, rng: np.random.Generator) -> NDArray:
    """log p(y | label) − log p(y), from the ranks of y. The labels count from 0, in any order.

    The reach from a sample to its k-th neighbour with the same label holds fewer other samples if the label says more.
    """
    from scipy.special import digamma

    n = len(labels)
    evenly = np.cumsum(rng.exponential(size=n))  # Places for the ranks at which no two distances are equal.
    order = np.lexsort((ranks, labels))
    own, places, sizes = labels[order], evenly[ranks[order]], np.bincount(labels)[labels[order]]
    steps = np.r_[-MOST_NEIGHBOURS:0, 1 : MOST_NEIGHBOURS + 1]
    beside = np.arange(n)[:, None] + steps
    is_kin = np.pad(own, MOST_NEIGHBOURS, constant_values=-1)[beside + MOST_NEIGHBOURS] == own[:, None]
    distances = np.where(is_kin, np.abs(places.take(beside, mode="clip") - places[:, None]), np.inf)
    k = np.clip(np.sqrt(sizes) / 3, 1, MOST_NEIGHBOURS).astype(int)
    reach = np.sort(distances, axis=1)[np.arange(n), k - 1] + 1e-9
    within = evenly.searchsorted(places + reach) - evenly.searchsorted(places - reach) - 1
    nats = np.empty(n)
    nats[order] = np.where(sizes > 1, digamma(n) - digamma(sizes) + digamma(k) - digamma(within), 0)
    return nats
