"""Any quantity with its 95% interval, from leaving out each scene in turn."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from neurospec.analysis.redundancy_comparison import share_removed
from neurospec.information.estimate import BIT, Estimate


@dataclass(frozen=True)
class Measured:
    """A value and its 95% interval. `caveat` is empty unless the truth is known to lie elsewhere.

    >>> print(of_mean([1.0, 2.0, 3.0]))
    2.0 (-0.5 to 4.5)
    """

    value: float
    low: float
    high: float
    caveat: str = ""

    def __str__(self) -> str:
        if not math.isfinite(reach := (self.high - self.low) / 2):
            return "undefined"
        digits = min(max(1 - math.floor(math.log10(reach)), 0), 6) if reach else 3
        value, low, high = (f"{number:z.{digits}f}" for number in (self.value, self.low, self.high))
        return f"{value} ({low} to {high})"

    def within(self, least: float, most: float) -> "Measured":
        """Cut off at the limits of the quantity itself."""
        return replace(self, low=float(np.maximum(self.low, least)), high=float(np.minimum(self.high, most)))


def around(value: float, error: float, groups: float, caveat: str = "") -> Measured:
    """Student's interval, for a standard error that rests on so many independent groups."""
    reach = float(stdtrit(groups - 1, 0.975) * error)
    return Measured(float(value), float(value) - reach, float(value) + reach, caveat)


def in_bits(estimate: Estimate | None) -> Measured:
    if estimate is None:
        return Measured(math.nan, math.nan, math.nan)
    return around(estimate.bits, estimate.standard_error, _groups(estimate), estimate.caveat)


def percent_of(part: Estimate | None, whole: Estimate | None) -> Measured:
    """The two must be paired. There is no share of a whole that cannot be told from 0."""
    if part is None or whole is None:
        return in_bits(None)
    rest, error = share_removed(whole, part)
    return around(100 * (1 - rest), 100 * error, _groups(whole), part.caveat or whole.caveat)


def percent_passing(passes: np.ndarray) -> Measured:
    """Of independent trials, with Wilson's interval, which keeps a width at 0 and at 100%."""
    from scipy.stats import binomtest

    low, high = binomtest(int(passes.sum()), len(passes)).proportion_ci(method="wilson")
    return Measured(100 * float(passes.mean()), 100 * float(low), 100 * float(high))


def of_mean(values: ArrayLike, groups: ArrayLike | None = None) -> Measured:
    """Without `groups`, the values count as independent."""
    values = np.asarray(values, float)
    index = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    return of_sums(np.divide, np.bincount(index, values), np.bincount(index))


def of_sums(statistic: Callable[..., float], *sums: np.ndarray) -> Measured:
    """A function of totals, such as moments or a histogram. Each array has a row for each group."""
    totals = [rows.sum(axis=0) for rows in sums]
    with np.errstate(all="ignore"):
        replicates = [statistic(*map(np.subtract, totals, rows)) for rows in zip(*sums, strict=True)]
        return around(statistic(*totals), math.sqrt(_variance(replicates)), len(replicates))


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
        biases[index] = math.sqrt(max(estimate.standard_error**2 - _variance(estimate.replicates / BIT), 0))
    caveat = next((estimate.caveat for estimate in estimates if estimate.caveat), "")
    with np.errstate(all="ignore"):
        value, replicates = statistic(bits), [statistic(values) for values in without.values()]
        bias = max(abs(statistic(bits + sign * biases) - value) for sign in (-1, 1))
        return around(value, math.sqrt(_variance(replicates) + bias**2), len(replicates), caveat)


def _variance(replicates: Sequence[float] | np.ndarray) -> float:
    return float((len(replicates) - 1) * np.var(replicates))


def _groups(estimate: Estimate) -> float:
    return math.inf if estimate.replicates is None else len(estimate.replicates)
