"""The sum of a field's marginal entropies, as a smooth function of its values.

The gaps between sorted samples give a better estimate, but a gradient that is all noise. So this one steers a fit,
and that one judges it.
"""

from typing import Any

import numpy as np

from neurospec.operators.arrays import Array

KNEE = 0.2  # in mean magnitudes: bins are even below it, and grow in proportion to the value above it
REACH = 8  # standard deviations
FINEST_BIN = 0.03


def pooled_entropy(xp: Any, values: Array, starts: np.ndarray, sides: Array = 0) -> Array:
    """In nats, for (sample, unit). The units from each of `starts` to the next share one density.

    With `sides`, which is 0 or 1 for each value, it is the entropy of the pair of side and value.

    >>> samples = np.random.default_rng(0).normal(size=(5000, 4))
    >>> round(float(pooled_entropy(np, samples, np.array([0, 2]))) / 4, 1)  # ½ log 2πe
    1.4
    """
    sizes = np.diff(starts, append=values.shape[1])
    pool, counts = np.repeat(np.arange(len(sizes)), sizes), len(values) * sizes

    def pooled_mean(field: Array) -> Array:
        return (xp.bincount(pool, field.sum(axis=0), minlength=len(sizes)) / counts)[pool]

    knee = KNEE * pooled_mean(abs(values))
    warped = xp.arcsinh(values / knee)
    centred = warped - pooled_mean(warped)
    step = np.maximum(2.5 * counts ** (-1 / 3), FINEST_BIN)
    width, half = xp.sqrt(pooled_mean(centred**2)) * step[pool], int(REACH / step.min()) + 2
    place = xp.clip(centred / width, 1 - half, half - 1) + half
    nearest = xp.round(place)
    offset, bins = place - nearest, nearest.astype(int) + (2 * pool + sides) * (2 * half + 1)
    # Each value is shared among three bins by a quadratic spline, so that the histogram has a continuous slope.
    shares = (0.5 * (0.5 - offset) ** 2, 0.75 - offset**2, 0.5 * (0.5 + offset) ** 2)
    length = 2 * len(sizes) * (2 * half + 1)
    totals: Array = sum(xp.bincount((bins + k - 1).ravel(), w.ravel(), minlength=length) for k, w in enumerate(shares))
    chances = totals.reshape(len(sizes), -1) / counts[:, None]
    binned = -(chances * xp.log(chances + 1e-30)).sum(axis=1) @ sizes
    return binned + xp.log(width).sum() + xp.log(values**2 + knee**2).sum() / (2 * len(values))
