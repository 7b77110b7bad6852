"""Small sets of variables: finding them in a wide table, and measuring by nearest neighbours what RBIG leaves."""

import numpy as np
from numpy.typing import NDArray

MOST_DIMENSIONS = 6
NEIGHBOURS = 4
WAVES = 4
MOST_FOR_TRIPLES = 100
ROWS_FOR_TRIPLES = 3000


def pair_strengths(z: NDArray) -> NDArray:
    """For each pair, about 2n times its information if that is weak. Between independent variables it is a χ².

    It sums the squared correlations of some cosines of the cumulative probabilities, which are orthonormal.
    """
    d, n = z.shape
    waves = _waves(z, WAVES).reshape(-1, n)
    return np.square(2 * (waves @ waves.T)).reshape(WAVES, d, WAVES, d).sum(axis=(0, 2)) / n


def beyond_chance(strengths: NDArray) -> NDArray:
    """Which pairs are stronger than the strongest of so many independent ones would be."""
    from scipy.special import chdtri

    return strengths > chdtri(WAVES**2, 0.01 / strengths.size)


def dependent_blocks(z: NDArray, strengths: NDArray) -> list[NDArray]:
    """The sets of two or more variables that are linked by dependent pairs, or by triples as in an exclusive or."""
    from scipy.sparse.csgraph import connected_components
    from scipy.special import chdtri

    d, n = z.shape
    linked = beyond_chance(strengths)
    count, labels = connected_components(linked, directed=False)
    if count > 1 and d <= MOST_FOR_TRIPLES:
        wave = _waves(z[:, :: 1 + n // ROWS_FOR_TRIPLES], 1)[0]
        # A dependent pair within a triple can raise the variance of its product from 1/8 to 3/16.
        least = chdtri(1, 0.01 / d**3) * 3 / 16 * wave.shape[1]
        for first in range(d - 2):
            rest = wave[first + 1 :]
            linked[first, first + 1 :] |= _beside_diagonal(np.square((rest * wave[first]) @ rest.T) > least)
        count, labels = connected_components(linked, directed=False)
    return [block for label in range(count) if len(block := np.flatnonzero(labels == label)) > 1]


def _beside_diagonal(flags: NDArray) -> NDArray:
    return flags.sum(axis=1) > flags.diagonal()


def _waves(z: NDArray, count: int) -> NDArray:
    from scipy.special import ndtr

    waves = np.cos(np.arange(1, count + 1, dtype=np.float32)[:, None, None] * (np.float32(np.pi) * ndtr(z)))
    return waves - waves.mean(axis=2, keepdims=True)


def remaining_dependence(z: NDArray) -> NDArray | float:
    """log p − log N(0, I) at each sample, as far as small sets of the variables show it."""
    if len(z) <= MOST_DIMENSIONS:
        return _by_neighbours(z)
    blocks = dependent_blocks(z, pair_strengths(z))
    return sum(_by_neighbours(z[block]) for block in blocks if len(block) <= MOST_DIMENSIONS)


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
