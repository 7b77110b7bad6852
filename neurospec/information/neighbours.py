"""Small sets of variables: finding them in a wide table, and measuring by nearest neighbours what RBIG leaves."""

import numpy as np
from numpy.typing import NDArray

MOST_DIMENSIONS = 6
NEIGHBOURS = 4
WAVES = 4


def dependent_blocks(z: NDArray) -> list[NDArray]:
    """The sets of two or more variables that are linked by dependent pairs."""
    from scipy.sparse.csgraph import connected_components
    from scipy.special import chdtri, ndtr

    d, n = z.shape
    # Cosines of an even variable are orthonormal, so between independent ones their squared correlations sum to a χ².
    angle = np.float32(np.pi) * ndtr(z)
    waves = np.cos(np.arange(1, WAVES + 1, dtype=np.float32)[:, None, None] * angle).reshape(-1, n)
    waves -= waves.mean(axis=1, keepdims=True)
    strength = np.square(2 * (waves @ waves.T)).reshape(WAVES, d, WAVES, d).sum(axis=(0, 2)) / n
    count, labels = connected_components(strength > chdtri(WAVES**2, 0.01 / d**2), directed=False)
    return [block for label in range(count) if len(block := np.flatnonzero(labels == label)) > 1]


def remaining_dependence(z: NDArray) -> NDArray | float:
    """log p − log N(0, I) at each sample, as far as small sets of the variables show it."""
    if len(z) <= MOST_DIMENSIONS:
        return _by_neighbours(z)
    return sum(_by_neighbours(z[block]) for block in dependent_blocks(z) if len(block) <= MOST_DIMENSIONS)


def _by_neighbours(z: NDArray) -> NDArray | float:
    """A Gaussian's cumulative probabilities fill the unit cube evenly, so the box that reaches a sample's k-th
    neighbour, cut off at the faces, has a known mean log volume. Smaller boxes mean dependence, if beyond chance.
    """
    from scipy.spatial import KDTree
    from scipy.special import digamma, ndtr

    n = z.shape[1]
    points = ndtr(z.T.astype(float, order="C"))
    tree = KDTree(points, balanced_tree=False)
    reach = np.empty((n, 1))
    reach[tree.indices] = tree.query(points[tree.indices], k=[NEIGHBOURS + 1], p=np.inf)[0]
    sides = np.minimum(points + reach, 1) - np.maximum(points - reach, 0)
    excess = digamma(NEIGHBOURS) - digamma(n) - np.log(np.maximum(sides, 1e-8)).sum(axis=1)
    return excess if excess.mean() > 2 * excess.std() / np.sqrt(n) else 0.0
