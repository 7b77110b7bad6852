"""95% intervals of any statistic, from leaving out each scene in turn."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from neurospec.analysis.redundancy_comparison import share_removed
from neurospec.information.estimate import BIT, OF_BOUNDS, Estimate
from neurospec.uncertainty import Bound, Measured, jackknife_variance


def in_bits(estimate: Estimate | None) -> Measured:
    return Measured(math.nan, math.nan, math.nan) if estimate is None else estimate.measured


def percent_of(part: Estimate | None, whole: Estimate | None) -> Measured:
    """The two must be paired. There is no share of a whole that cannot be told from 0."""
    if part is None or whole is None:
        return in_bits(None)
    rest, error = share_removed(whole, part)
    # A bound on the whole moves the share either way, as the part is positive or negative.
    bound = part.bound if whole.bound is Bound.NONE else Bound.UNKNOWN
    caveat = part.caveat or whole.caveat or OF_BOUNDS * (bound is Bound.UNKNOWN)
    return Measured.around(100 * (1 - rest), 100 * error, whole.groups, caveat=caveat, bound=bound)


def percent_passing(passes: np.ndarray) -> Measured:
    """Of independent trials, with Wilson's interval, which keeps a width at 0 and at 100%."""
    from scipy.stats import binomtest

    low, high = binomtest(int(passes.sum()), len(passes)).proportion_ci(method="wilson")
    return Measured(100 * float(passes.mean()), 100 * float(low), 100 * float(high))


def of_mean(values: ArrayLike, groups: ArrayLike | None = None) -> Measured:
    """Without `groups`, the values count as independent.

    >>> print(of_mean([1.0, 2.0, 3.0]))
    2.0 (-0.5 to 4.5)
    """
    values = np.asarray(values, float)
    index = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    return of_sums(np.divide, np.bincount(index, values), np.bincount(index))


def of_sums(statistic: Callable[..., float], *sums: np.ndarray) -> Measured:
    """A function of totals, such as moments or a histogram. Each array has a row for each group."""
    totals = [rows.sum(axis=0) for rows in sums]
    with np.errstate(all="ignore"):
        replicates = [statistic(*map(np.subtract, totals, rows)) for rows in zip(*sums, strict=True)]
        return Measured.around(statistic(*totals), math.sqrt(jackknife_variance(replicates)), len(replicates))


def of_estimates(statistic: Callable[[np.ndarray], float], estimates: Sequence[Estimate]) -> Measured:
    """A function of several estimates' bits. Each may rest on only some of the groups.

    The part of an error that replicates do not show bounds a bias, which the estimates are taken to share.
    """
    bits, biases = np.array([estimate.bits for estimate in estimates]), np.zeros(len(estimates))
    without: dict[object, np.ndarray] = {}
    for index, estimate in enumerate(estimates):
        assert estimate.pairing and estimate.pairing[0] == "groups" and estimate.replicates is not None
        for label, nats in zip(estimate.pairing[1:], estimate.replicates, strict=True):
            without.setdefault(label, bits.copy())[index] = nats / BIT
        biases[index] = math.sqrt(estimate.unresampled_variance)
    caveat = next((estimate.caveat for estimate in estimates if estimate.caveat), "")
    bound = Bound.NONE if all(estimate.bound is Bound.NONE for estimate in estimates) else Bound.UNKNOWN
    with np.errstate(all="ignore"):
        value, replicates = statistic(bits), [statistic(values) for values in without.values()]
        bias = max(abs(statistic(bits + sign * biases) - value) for sign in (-1, 1))
        error = math.sqrt(jackknife_variance(replicates) + bias**2)
        return Measured.around(value, error, len(replicates), caveat=caveat, bound=bound)
