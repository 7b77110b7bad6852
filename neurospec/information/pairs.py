"""Mutual information of two ranked variables, from a histogram that is fine only where the samples are dense."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurospec.information.rbig.curves import straighten
from neurospec.information.rbig.gaussianise import finish_layer, scores_of

FEWEST_TO_SPLIT = 12
BLUR = 0.6
"""What all further splits would gain, as a share of the last: between 1/3 and 1."""
WEAK = 0.1
"""With fewer nats than this there is no ridge narrow enough to blur."""


class Histogram(NamedTuple):
    nats: NDArray
    """log p(x, y) − log p(x) p(y) at each sample. Its mean falls short by what the smallest cells blur."""
    blur: float
    """An estimate of that shortfall."""
    bias_bound: float
    """How far off that estimate may be."""
    may_have_edges: bool
    """Whether many empty cells lie beside full ones."""


def pair_histogram(x_ranks: NDArray, y_ranks: NDArray, rng: np.random.Generator) -> Histogram:
    """The histogram of ranks that finds most.

    A histogram blurs a narrow ridge, so it is also tried after one RBIG layer, which takes out a line or a curve.
    Blur only ever loses information: the larger result is the nearer one.
    """
    n = len(x_ranks)
    best = _partition(x_ranks, y_ranks)
    if best.nats.mean() < WEAK:
        return best
    z = scores_of(np.stack([x_ranks, y_ranks]), rng)
    layer = finish_layer(z, np.stack([z[0] + z[1], z[0] - z[1]]), np.log(2), parameters=1)
    misfit = 0.0
    if layer.gain < 0.8 * best.nats.mean() and (curved := straighten(z)) is not None and curved.gain > layer.gain:
        layer, misfit = curved, curved.gain / np.sqrt(n)
    ranks = np.empty((2, n), np.intp)
    for own, values in zip(ranks, layer.output, strict=True):
        own[values.argsort()] = np.arange(n)
    straight = _partition(*ranks)
    # A tight Gaussian ridge has steep sides too, but nothing is left of it once it is turned.
    may_have_edges = best.may_have_edges and bool(misfit or layer.gain < 0.7 or straight.nats.mean() > 1 / np.sqrt(n))
    bias_bound = float(np.hypot(straight.bias_bound, misfit))
    straight = Histogram(layer.removed + straight.nats, straight.blur, bias_bound, may_have_edges)
    return max(best, straight, key=lambda found: found.nats.mean())


def _partition(x_ranks: NDArray, y_ranks: NDArray) -> Histogram:
    """The log density of ranks in the unit square, by splitting crowded cells in four."""
    n = len(x_ranks)
    depth = min(int(np.log2(n) / 2) + 1, 11)
    side = 2**depth
    cells = (x_ranks * (side / n)).astype(np.int32) * side + (y_ranks * (side / n)).astype(np.int32)
    pyramid = [np.bincount(cells, minlength=side * side).reshape(side, side)]
    while len(pyramid[-1]) > 1:
        rows = pyramid[-1][::2] + pyramid[-1][1::2]
        pyramid.append(rows[:, ::2] + rows[:, 1::2])

    log_density, last_gain, last_splits = np.zeros((1, 1), np.float32), 0.0, 0
    for parents, children in zip(pyramid[:0:-1], pyramid[-2::-1], strict=True):
        log_density = log_density.repeat(2, axis=1).repeat(2, axis=0)
        rows, columns = np.divmod(np.flatnonzero(parents >= FEWEST_TO_SPLIT), len(parents))
        if not len(rows):
            continue
        total = parents[rows, columns]
        # Even marginals fix one of the three contrasts of a split in each row of cells, and one in each column.
        free = 1 - ((total / parents.sum(axis=1)[rows]) + (total / parents.sum(axis=0)[columns])) / 3
        bias = free * _chance_gain()[np.minimum(total, len(_chance_gain()) - 1)] / total
        quarters = 2 * rows + np.array([[0], [0], [1], [1]]), 2 * columns + np.array([[0], [1], [0], [1]])
        split = children[quarters]
        rise = np.log(4 * np.maximum(split, 1) / total) - bias
        log_density[quarters] += rise
        is_last = total < 4 * FEWEST_TO_SPLIT
        last_gain += (rise * split).sum(axis=0) @ is_last
        last_splits += int(is_last.sum())
    # Each further split would gain a quarter of the one before where the density is smooth, and half at an edge.
    chance = 1.5 * last_splits  # the variance of that gain
    blur = BLUR * (last_gain - 4 * chance / last_gain) / n if last_gain > 2 * np.sqrt(chance) else 0.0
    counts = next(level for level in pyramid if n >= 6 * level.size)
    return Histogram(log_density.take(cells).astype(float), float(blur), float(blur) / 2, _has_cliffs(counts))


def _has_cliffs(counts: NDArray) -> bool:
    is_empty = counts == 0
    if is_empty.sum() < (least := 0.25 * len(counts)):
        return False
    is_full = np.pad(counts >= counts.mean(), 1)
    is_full = is_full[2:] | is_full[1:-1] | is_full[:-2]
    return bool(np.count_nonzero(is_empty & (is_full[:, 2:] | is_full[:, 1:-1] | is_full[:, :-2])) > least)


@lru_cache(maxsize=1)
def _chance_gain() -> NDArray:
    """For each count, the mean gain in log-likelihood from splitting an even cell in four. It tends to 3/2."""
    from scipy.special import binom, xlogy

    total, part = np.ogrid[:400, :400]
    probability = binom(total, part) * 0.25**part * 0.75 ** (total - part)
    return 4 * (probability * xlogy(part, 4 * part / np.maximum(total, 1))).sum(axis=1)
