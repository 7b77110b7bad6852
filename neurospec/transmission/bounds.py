"""The information that a channel transmits, between two bounds, each with its standard error."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurospec.information.estimate import BIT, Estimate, generator
from neurospec.transmission.channel import Channel
from neurospec.uncertainty import Bound

__all__ = ["Transmitted"]

LIKELIHOODS = 2**27  # how many are worked out, unless that would leave too few responses
DRAWS = 2**22  # likewise for the random numbers
FEWEST_RESPONSES, MOST_RESPONSES = 2**8, 2**17
CLOSE = 0.02  # bits. Bounds that are so near, or within a standard error, are a measurement


@dataclass(frozen=True, kw_only=True)
class Transmitted(Estimate):
    """The mutual information between stimulus and response, as `Model.transmitted_information` returns it.

    It is an `Estimate`, whose value is that of `lower`. It counts as a measurement if `upper` is within 0.02 bits or
    one standard error of that. Otherwise it is marked as a lower bound, and has a caveat.

    Attributes:
        lower: the lower bound. For N stimuli it cannot exceed log₂ N bits.
        upper: the upper bound. For an exhaustive set of stimuli, both bounds are the measurement itself.
        mean_response: the absolute value of each unit's expected response, averaged over the stimuli and the units.
        units: the number of units that were measured.
    """

    lower: Estimate
    upper: Estimate
    mean_response: float
    units: int

    def as_dict(self) -> dict[str, Any]:
        """Return the estimate, its two bounds and the other attributes as a dictionary, ready for JSON."""
        parts = {"lower": self.lower.as_dict(), "upper": self.upper.as_dict()}
        return super().as_dict() | parts | {"mean_response": self.mean_response, "units": self.units}


def trials(channel: Channel, seed: int, likelihoods: int) -> tuple[np.ndarray, np.ndarray]:
    """Which stimuli to show, each equally often, and the normal values that become their responses' noise."""
    rng, (count, units) = generator(seed), channel.means.shape
    responses = max(min(likelihoods // count, DRAWS // units, MOST_RESPONSES), FEWEST_RESPONSES)
    shown = np.tile(np.arange(count), responses // count) if responses >= count else rng.permutation(count)[:responses]
    return shown, rng.standard_normal((len(shown), units))


def transmitted(
    channel: Channel,
    groups: np.ndarray,
    seed: int = 0,
    exhaustive: bool = False,
    likelihoods: int = LIKELIHOODS,
) -> Transmitted:
    """Bounds for the source of the stimuli or, if they are `exhaustive`, the value for these stimuli themselves."""
    shown, normals = trials(channel, seed, likelihoods)
    ratios = channel.log_ratios(shown, normals)
    summary = {"mean_response": float(abs(channel.means).mean()), "units": channel.means.shape[1]}
    if exhaustive:
        exact = replace(Estimate.of_mean(ratios[0], method="likelihoods", seed=seed), samples=len(channel))
        return Transmitted(**vars(exact), lower=exact, upper=exact, **summary)
    seen, place, repeats = np.unique(shown, return_inverse=True, return_counts=True)

    def estimate(values: np.ndarray, rows: np.ndarray | slice, method: str, bound: Bound) -> Estimate:
        labels = groups[rows] if np.ptp(groups[rows]) else None
        return replace(
            Estimate.of_mean(values, method=method, seed=seed, groups=labels), bound=bound, samples=len(channel)
        )

    inside, outside = (np.bincount(place, values) / repeats for values in ratios)
    lower = estimate(inside, seen, "likelihoods", Bound.LOWER)
    costs = channel.gaussian_bound(generator(seed).permutation(len(channel)) % 2 == 0)
    uppers = [
        estimate(outside, seen, "likelihoods, leaving each stimulus out", Bound.UPPER),
        estimate(costs, slice(None), "a Gaussian code", Bound.UPPER),
    ]
    upper = min(uppers, key=lambda one: one.bits + 2 * one.standard_error)
    value = replace(lower, bound=Bound.NONE)
    if upper.bits - lower.bits > max(CLOSE, min(lower.standard_error, upper.standard_error)):
        most = math.log(len(channel)) / BIT
        value = replace(
            lower, caveat=f"the bounds are apart, and {len(channel):,} stimuli show at most {most:.1f} bits"
        )
    return Transmitted(**vars(value), lower=lower, upper=upper, **summary)


def by_count(channel: Channel, groups: np.ndarray, seed: int) -> dict[int, Transmitted]:
    """Rough bounds from a half of the stimuli, a quarter and so on, to show how they close."""
    order, counts = generator(seed).permutation(len(channel)), len(channel) >> np.arange(1, 8)
    subsets = {int(count): order[:count] for count in counts[counts >= 8]}
    return {n: transmitted(channel[rows], groups[rows], seed, likelihoods=n * n // 4) for n, rows in subsets.items()}
