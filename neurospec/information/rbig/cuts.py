"""Columns whose order wraps round, as that of a reciprocal or an angle does.

Such a column's two ends belong together, and it has a jump elsewhere. Turning its ranks round to start at the jump
is one-to-one, so it leaves the total correlation as it is.
"""

import numpy as np
from numpy.typing import NDArray

LEAST_JUMP = 6
"""In standard errors."""


def unwrapped(ranks: NDArray, strengths: NDArray) -> NDArray | None:
    """The ranks with each such column turned round, or None if there is none."""
    d, n = ranks.shape
    partners = (strengths - np.diag(np.full(d, np.inf))).argmax(axis=1)
    turned = ranks
    for _ in range(2):  # A jump stands out more once the partner has been turned.
        starts = np.array([_start(own, partner) for own, partner in zip(ranks, turned[partners], strict=True)])
        if not starts.any():
            return None
        turned = (ranks - starts[:, None]) % n
    return turned


def _start(ranks: NDArray, partner: NDArray) -> int:
    """The rank at which the partner's mean jumps most, if that is by more than between the two ends."""
    n, width = len(ranks), int(np.sqrt(len(ranks)))
    ends = partner[ranks < width], partner[ranks >= n - width]
    across_ends = abs(ends[0].mean() - ends[1].mean()) / np.sqrt((ends[0].var() + ends[1].var()) / width)
    if across_ends > LEAST_JUMP:
        return 0
    ordered = np.zeros(n + 1)
    ordered[ranks + 1] = partner
    means, squares = ((sums[width:] - sums[:-width]) / width for sums in (ordered.cumsum(), (ordered**2).cumsum()))
    variances = squares - means**2
    jumps = np.abs(means[width:] - means[:-width]) / np.sqrt((variances[width:] + variances[:-width] + 1) / width)
    return int(jumps.argmax()) + width if jumps.max() > LEAST_JUMP else 0
