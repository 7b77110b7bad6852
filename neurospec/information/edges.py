"""Mutual information of a pair whose density stops at a sharp edge, where any cell or ball is partly empty.

The convex hull of a sample's neighbours stops at the edge too. Given that hull, the number of neighbours inside it is
a Poisson count of the density times its area, whatever its shape.
"""

import numpy as np
from numpy.typing import NDArray

from neurospec.information.marginal import untied
from neurospec.information.rbig.gaussianise import log_density

NEIGHBOURS, DIRECTIONS = 32, 32
EVEN_DENSITY = np.array([[0.0428], [0.0648]])
"""What `_hull_densities` gives at a density of 1, by simulation. The sample at the centre is one too many."""
SOFTEST, SOFTEST_AT_CORNERS = 0.006, 0.018
"""The density inside the hulls may exceed that of the hulls by this many nats. More means that the edges are soft,
or, if a histogram blurs much, that there are many corners."""
ROWS_AT_ONCE, ROWS_FOR_SCREENING, HULLS_FOR_SCREENING = 500, 3000, 250


def information_within_edges(x: NDArray, y: NDArray, ranks: NDArray, blur: float) -> NDArray | None:
    """log p(x, y) − log p(x) p(y) at each sample, or None if the edges are soft, where hulls would overstate it."""
    softest = np.clip(blur / 5, SOFTEST, SOFTEST_AT_CORNERS)
    some = slice(None, None, 1 + len(x) // ROWS_FOR_SCREENING)
    sample = np.column_stack([_evened(column[some]) for column in (x, y)])
    if not np.diff(_densities(sample, queries=HULLS_FOR_SCREENING), axis=0).mean() < softest + 0.02:
        return None
    ordered = [_evened(untied(np.sort(column), "A column")) for column in (x, y)]
    points = np.column_stack([column[place] for column, place in zip(ordered, ranks, strict=True)])
    outer, inner = _densities(points, queries=len(x))
    if not (inner - outer).mean() < softest:
        return None
    marginals = sum(log_density(column)[place] for column, place in zip(ordered, ranks, strict=True))
    return outer - marginals


def _densities(points: NDArray, queries: int) -> NDArray:
    """The log density at about so many evenly chosen points, by their outer hulls and by their inner ones."""
    from scipy.spatial import KDTree

    variances, axes = np.linalg.eigh(np.cov(points.T))
    deviations = np.sqrt(np.maximum(variances, 1e-24))
    white = points @ (axes / deviations)
    tree, chosen, found = KDTree(white, balanced_tree=False), white[:: max(1, len(white) // queries)], []
    for some in np.array_split(chosen, -(-len(chosen) // ROWS_AT_ONCE)):
        found.append(_hull_densities(white[tree.query(some, NEIGHBOURS + 1)[1]] - some[:, None]))
    return np.hstack(found) - EVEN_DENSITY - np.log(len(points) * deviations.prod())


def _evened(values: NDArray) -> NDArray:
    """On a scale from 0 to 1, with any long tails drawn in. Ranks would do that too, but they roughen an edge."""
    n, ordered = len(values), np.sort(values).astype(float)
    if 0 < ordered[-1] - ordered[0] < 1.9 * (ordered[-n // 10] - ordered[n // 10]):
        return (values - ordered[0]) / (ordered[-1] - ordered[0])
    tail = np.geomspace(1, n / 50, 4)[:-1]
    knots = np.unique(np.r_[tail, n - 1 - tail, (n - 1) * np.sin(np.linspace(0, np.pi / 2, 12)) ** 2].round())
    return np.interp(values, ordered[knots.astype(int)], knots / n)


def _hull_densities(offsets: NDArray) -> NDArray:
    """For (sample, neighbour, 2): the log density in each hull, and in the hull of the points inside it."""
    from scipy.special import digamma

    step = 2 * np.pi / DIRECTIONS
    directions = np.column_stack([np.cos(step * np.arange(DIRECTIONS)), np.sin(step * np.arange(DIRECTIONS))])
    reaches = directions.astype(np.float32) @ offsets.astype(np.float32).swapaxes(1, 2)
    is_inside, found = np.ones(offsets.shape[:2], bool), []
    for _ in range(2):
        corners = np.where(is_inside[:, None], reaches, -np.inf).argmax(axis=2)
        support = np.take_along_axis(reaches, corners[..., None], axis=2)[..., 0].astype(float)
        areas = np.vecdot(support, np.roll(support, 1, axis=1) - np.cos(step) * support) / np.sin(step)
        np.put_along_axis(is_inside, corners, False, axis=1)
        found.append(digamma(is_inside.sum(axis=1) + 1) - np.log(np.maximum(areas, 1e-30)))
    return np.array(found)
