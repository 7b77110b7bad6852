"""Mutual information of two ranked variables, from a histogram that is fine only where the samples are dense."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from neurospec.information.rbig.curves import straighten
from neurospec.information.rbig.gaussianise import finish_layer, scores_of

FEWEST_TO_SPLIT = 12
WEAK = 0.1
"""With fewer nats than this there is no ridge narrow enough to blur."""


def pair_information(x_ranks: NDArray, y_ranks: NDArray, rng: np.random.Generator) -> NDArray:
    """log p(x, y) − log p(x) p(y) at each sample.

    A histogram blurs a narrow ridge, so it is also tried after one RBIG layer, which takes out a line or a curve.
    Blur only ever loses information: the larger result is the nearer one.
    """
    n = len(x_ranks)
    best = _partition(x_ranks, y_ranks)
    if best.mean() < WEAK:
        return best
    z = scores_of(np.stack([x_ranks, y_ranks]), rng)
    layer = finish_layer(z, np.stack([z[0] + z[1], z[0] - z[1]]), np.log(2), parameters=1)
    if layer.gain < 0.8 * best.mean() and (curved := straighten(z)) is not None and curved.gain > layer.gain:
        layer = curved
    ranks = np.empty((2, n), np.intp)
    np.put_along_axis(ranks, layer.output.argsort(axis=1), np.arange(n), axis=1)
    return max(best, layer.removed + _partition(*ranks), key=np.mean)


def _partition(x_ranks: NDArray, y_ranks: NDArray) -> NDArray:
    """The log density of ranks in the unit square, by splitting crowded cells in four."""
    n = len(x_ranks)
    depth = min(int(np.log2(n) / 2) + 1, 11)
    side = 2**depth
    cells = x_ranks * side // n * side + y_ranks * side // n
    pyramid = [np.bincount(cells, minlength=side * side).reshape(side, side)]
    while len(pyramid[-1]) > 1:
        rows = pyramid[-1][::2] + pyramid[-1][1::2]
        pyramid.append(rows[:, ::2] + rows[:, 1::2])

    log_density = np.zeros((1, 1))
    for parents, children in zip(pyramid[:0:-1], pyramid[-2::-1], strict=True):
        log_density = log_density.repeat(2, axis=0).repeat(2, axis=1)
        rows, columns = np.nonzero(parents >= FEWEST_TO_SPLIT)
        if not len(rows):
            continue
        total = parents[rows, columns]
        # Even marginals fix one of the three contrasts of a split in each row of cells, and one in each column.
        free = 1 - ((total / parents.sum(axis=1)[rows]) + (total / parents.sum(axis=0)[columns])) / 3
        bias = free * _chance_gain()[np.minimum(total, len(_chance_gain()) - 1)] / total
        quarters = 2 * rows + np.array([[0], [0], [1], [1]]), 2 * columns + np.array([[0], [1], [0], [1]])
        log_density[quarters] += np.log(4 * np.maximum(children[quarters], 1) / total) - bias
    return log_density.ravel()[cells]


@lru_cache(maxsize=1)
def _chance_gain() -> NDArray:
    """For each count, the mean gain in log-likelihood from splitting an even cell in four. It tends to 3/2."""
    from scipy.special import binom, xlogy

    total, part = np.ogrid[:400, :400]
    probability = binom(total, part) * 0.25**part * 0.75 ** (total - part)
    return 4 * (probability * xlogy(part, 4 * part / np.maximum(total, 1))).sum(axis=1)
