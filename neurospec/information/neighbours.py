"""What the layers of RBIG leave behind in a few dimensions, measured by nearest neighbours."""

import numpy as np
from numpy.typing import NDArray

MOST_DIMENSIONS = 6
NEIGHBOURS = 4


def remaining_dependence(z: NDArray) -> NDArray | float:
    """log p − log N(0, I) at each sample, or 0 where the mean of that is within chance.

    A Gaussian's cumulative probabilities fill the unit cube evenly, so the box that reaches a sample's k-th
    neighbour, cut off at the faces, has a known mean log volume. Smaller boxes mean dependence.
    """
    d, n = z.shape
    if d > MOST_DIMENSIONS:
        return 0.0
    from scipy.spatial import KDTree
    from scipy.special import digamma, ndtr

    points = ndtr(z.T.astype(float, order="C"))
    tree = KDTree(points, balanced_tree=False)
    reach = np.empty((n, 1))
    reach[tree.indices] = tree.query(points[tree.indices], k=[NEIGHBOURS + 1], p=np.inf)[0]
    sides = np.minimum(points + reach, 1) - np.maximum(points - reach, 0)
    excess = digamma(NEIGHBOURS) - digamma(n) - np.log(np.maximum(sides, 1e-8)).sum(axis=1)
    return excess if excess.mean() > 2 * excess.std() / np.sqrt(n) else 0.0
