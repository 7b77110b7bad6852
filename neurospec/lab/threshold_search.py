"""The lowest contrasts at which d′ reaches a target, for many conditions at once.

d′ is nearly a power of contrast, so the secant method on their logarithms needs few steps. Where d′ levels off or
falls, those steps may pass over a peak, so the lower contrasts are then scanned.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neurospec.errors import ConvergenceError

FIRST_CONTRAST = 0.001  # below any human threshold, so that a crossing is approached from below
LEAST_CONTRAST = 1e-7
TOLERANCE = 1e-3  # of the last step, in log contrast. What is left after that step is far less
NEARBY = 0.1  # how far from where it was measured a slope is used for the last step
LONGEST_STEP = np.log(8)
MOST_STEPS = 60
USUAL_SLOPE = 1.2
LEVEL_SLOPE = 0.25  # below this, d′ may have a peak between two contrasts
SCANNED = 2.0 ** np.arange(-16, 7)

RelativeDPrime = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Search:
    """A threshold is inf if the test is never seen, and 0 if it is seen however faint it is."""

    thresholds: np.ndarray
    tried: np.ndarray  # the last contrast that was simulated
    excess: np.ndarray  # log(d′ / target), there
    slopes: np.ndarray  # of log d′ against log contrast, there
    simulations: np.ndarray
    is_trusted: bool = False  # whether the slopes still hold for the model that is searched next

    @property
    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.thresholds, self.tried, self.excess, self.slopes, self.simulations

    def __getitem__(self, rows: slice) -> "Search":
        thresholds, tried, excess, slopes, simulations = (column[rows] for column in self._columns)
        return Search(thresholds, tried, excess, slopes, simulations, self.is_trusted)

    @classmethod
    def joined(cls, parts: list["Search"]) -> "Search":
        columns = zip(*(part._columns for part in parts), strict=True)
        thresholds, tried, excess, slopes, simulations = map(np.concatenate, columns)
        return cls(thresholds, tried, excess, slopes, simulations)

    @property
    def extended(self) -> np.ndarray:
        """The thresholds, as if d′ grew in proportion to contrast beyond the highest that can be shown."""
        return np.where(np.isinf(self.thresholds), self.tried * np.exp(-self.excess), self.thresholds)


def search(relative_d_prime: RelativeDPrime, limits: np.ndarray, earlier: Search | None = None) -> Search:
    """Find where d′ first crosses its target.

    Args:
        relative_d_prime: from the numbers of some conditions and their contrasts, to d′ over its target.
        limits: the highest contrast of each condition.
        earlier: a search on a similar model, to start from. If it is trusted and its contrast nearly fits, one
            simulation is enough, and the threshold is a smooth function of the model, as finite differences need.
    """
    first = earlier.tried if earlier else np.full(len(limits), FIRST_CONTRAST)
    found, levels_off = _follow(relative_d_prime, limits, first, earlier)
    seen_at = np.full(len(limits), np.nan)
    for contrast in SCANNED:
        is_lower = contrast < np.minimum(found.thresholds * (1 - TOLERANCE), limits)
        rows = np.flatnonzero(levels_off & is_lower & np.isnan(seen_at))
        if not len(rows):
            break
        found.simulations[rows] += 1
        seen_at[rows[relative_d_prime(rows, np.full(len(rows), contrast)) >= 1]] = contrast

    missed = np.flatnonzero(np.isfinite(seen_at))
    lower, _ = _follow(lambda rows, levels: relative_d_prime(missed[rows], levels), seen_at[missed], seen_at[missed])
    lower.simulations[:] += found.simulations[missed]
    for column, values in zip(found._columns, lower._columns, strict=True):
        column[missed] = values
    return found


def _follow(
    relative_d_prime: RelativeDPrime, limits: np.ndarray, first: np.ndarray, earlier: Search | None = None
) -> tuple[Search, np.ndarray]:
    """The crossings that the secant method reaches from the first contrasts, and where d′ levelled off on the way."""
    count, floor, ceiling = len(limits), np.log(LEAST_CONTRAST), np.log(limits)
    place = np.minimum(np.log(first), ceiling)
    slope = earlier.slopes.copy() if earlier else np.full(count, USUAL_SLOPE)
    below, above = np.full(count, -np.inf), np.full(count, np.inf)
    last_place, last_excess = np.full((2, count), np.nan)
    found, simulations = np.full(count, np.nan), np.zeros(count, int)
    levels_off = np.zeros(count, bool)

    for turn in range(MOST_STEPS):
        rows = np.flatnonzero(np.isnan(found))
        if not len(rows):
            return Search(found, np.exp(place), last_excess, slope, simulations), levels_off
        here = place[rows]
        with np.errstate(divide="ignore", invalid="ignore"):
            excess = np.log(relative_d_prime(rows, np.exp(here)))
            secant = (excess - last_excess[rows]) / (here - last_place[rows])
        simulations[rows] += 1
        levels_off[rows] |= (secant < LEVEL_SLOPE) & (np.abs(here - last_place[rows]) > NEARBY)
        is_rising = np.isfinite(secant) & (secant > 0)
        slope[rows] = np.where(is_rising, secant, slope[rows])
        below[rows] = low = np.where(excess < 0, here, below[rows])
        above[rows] = high = np.where(excess < 0, above[rows], here)

        step = np.clip(-excess / slope[rows], -LONGEST_STEP, LONGEST_STEP)
        is_close = is_rising & (np.abs(step) < TOLERANCE) & (np.abs(here - last_place[rows]) < NEARBY)
        if turn == 0 and earlier and earlier.is_trusted:
            is_close = np.abs(step) < NEARBY
        is_jump = high - low < TOLERANCE / 10
        found[rows] = np.select(
            [(excess < 0) & (here >= ceiling[rows]), (excess >= 0) & (here <= floor), is_close, is_jump],
            [np.inf, 0, np.exp(here + step), np.exp(here)],
            np.nan,
        )

        # Where d′ is flat or falls, only a long step can find the crossing.
        step = np.where(is_rising | (turn == 0), step, np.where(excess < 0, LONGEST_STEP, -LONGEST_STEP))
        step = np.where(excess < 0, np.maximum(step, TOLERANCE / 20), np.minimum(step, -TOLERANCE / 20))
        is_bracketed = np.isfinite(high - low)
        is_slow = turn > 8 and turn % 2 == 1
        halves = is_bracketed & ((here + step <= low) | (here + step >= high) | is_slow)
        middle = np.where(is_bracketed, low, 0) / 2 + np.where(is_bracketed, high, 0) / 2
        following = np.clip(np.where(halves, middle, here + step), floor, ceiling[rows])
        last_place[rows], last_excess[rows] = here, excess
        place[rows] = np.where(np.isnan(found[rows]), following, here)
    raise ConvergenceError(
        f"A threshold was not found in {MOST_STEPS} simulations: d′ is not a steady function of contrast."
    )
