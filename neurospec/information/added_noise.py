"""Mutual information of a pair in which y is a line in x plus noise. Ranks bend and blur that line."""

import numpy as np
from numpy.typing import NDArray

from neurospec.information.marginal import surprisal_by_row
from neurospec.information.pairs import Histogram, pair_histogram
from neurospec.information.tables import rank

HEAVY = 4.5
"""Tails are heavy if the outer 2% lie this many median deviations out. A Gaussian's lie at 3.4."""


def about_a_line(
    x: NDArray, x_ranks: NDArray, y: NDArray, slope: float, to_beat: float, rng: np.random.Generator
) -> Histogram | None:
    """h(y) − h(y − slope·x) + I(x; y − slope·x), if the line explains nearly `to_beat` nats."""
    noise = y - slope * x.astype(float)
    narrowing = surprisal_by_row(y) - surprisal_by_row(noise)
    if narrowing.mean() < 0.95 * to_beat:
        return None
    rest = pair_histogram(x_ranks, rank(noise, "The noise", rng), rng)
    return rest._replace(nats=narrowing + rest.nats)


def least_squares_slope(x: NDArray, y: NDArray) -> float | None:
    across = (x - x.mean()) / np.ptp(x)
    slope = float(across @ y / (across @ across)) / float(np.ptp(x))
    return slope if np.isfinite(slope) else None


def slope_in_tails(x: NDArray, y: NDArray) -> float | None:
    """That of a line which y follows as closely in the heavy tails of x as elsewhere, if there is one."""
    some = slice(None, None, 1 + len(x) // 200)
    centre = _middle(x[some])
    sizes = np.sort(np.abs(x[some] - centre))
    reach = sizes[-1 - len(sizes) // 50]
    if not reach > HEAVY * sizes[len(sizes) // 2]:
        return None
    far = np.flatnonzero(np.abs(x - centre) >= reach)
    across, up = x[far] - centre, y[far] - _middle(y[some])
    with np.errstate(over="ignore"):
        slopes = up / across
    order = slopes.argsort()
    weights = np.abs(across[order]).cumsum()
    slope = float(slopes[order[weights.searchsorted(weights[-1] / 2)]])  # of least absolute error
    if not np.isfinite(slope):
        return None
    errors = y[some] - slope * x[some]
    usual, in_tails = _middle(np.abs(errors - _middle(errors))), _middle(np.abs(up - slope * across))
    return slope if in_tails < min(1.6 * usual, 0.15 * _middle(np.abs(up))) else None


def _middle(values: NDArray) -> float:
    return float(np.sort(values)[len(values) // 2])
