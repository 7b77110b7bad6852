"""The estimators of the papers, for comparison: RBIG with PCA rotations, and mutual information by histogram."""

import numpy as np
from numpy.typing import NDArray

from neurospec.information.gaussianise import energy, normal_scores

PATIENCE = 60
MOST_LAYERS = 1000


def published_rbig(z: NDArray, rng: np.random.Generator) -> NDArray:
    """Rotate to the principal axes, Gaussianise the marginals, and sum the falls in histogram entropy.

    A fall counts if it is more than independent Gaussian columns would show, and a run of layers without one ends it.
    """
    d, n = z.shape
    scores = normal_scores(n)
    gaussians = (rng.standard_normal(n) for _ in range(200))
    null = np.array([_histogram_surprisal(np.divide(sample, np.std(sample))).mean() for sample in gaussians])
    removed, idle = np.zeros(n), 0
    for _ in range(MOST_LAYERS):
        rotated = np.linalg.eigh((z @ z.T).astype(float))[1].T @ z
        before = 0.5 * (energy(z) - d)
        z = np.empty_like(z)
        np.put_along_axis(z, rotated.argsort(axis=1), scores, axis=1)
        # Written for each sample, so that it can be resampled: `before` has mean 0.
        fall = d * null.mean() - sum(map(_histogram_surprisal, rotated)) + before
        idle += 1
        if fall.mean() > 2 * np.sqrt(d) * null.std():
            removed, idle = removed + fall, 0
        if idle == PATIENCE:
            break
    return removed


def histogram_information(x_ranks: NDArray, y_ranks: NDArray) -> NDArray:
    """Mutual information at each sample, from a 2-D histogram of ranks with the Miller-Madow correction."""
    n = len(x_ranks)
    bins = max(2, round(n ** (1 / 3)))
    x, y = x_ranks * bins // n, y_ranks * bins // n
    return _cell_surprisal(x) + _cell_surprisal(y) - _cell_surprisal(x * bins + y)


def _cell_surprisal(cells: NDArray) -> NDArray:
    counts, n = np.bincount(cells), len(cells)
    return (np.log(n / np.maximum(counts, 1)) + (np.count_nonzero(counts) - 1) / (2 * n))[cells]


def _histogram_surprisal(values: NDArray) -> NDArray:
    bins = int(np.sqrt(len(values)))
    width = np.ptp(values) / bins
    return _cell_surprisal(np.minimum(((values - values.min()) / width).astype(np.intp), bins - 1)) + np.log(width)
