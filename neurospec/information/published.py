"""The estimators of the papers, for comparison: RBIG with PCA rotations, and mutual information by histogram."""

import numpy as np
from numpy.typing import NDArray

from neurospec.information.rbig.gaussianise import energy, normal_scores

PATIENCE = 60
MOST_LAYERS = 600  # as in Gomez-Villa, Bertalmío & Malo (2020)


def published_rbig(z: NDArray, rng: np.random.Generator) -> NDArray:
    """Rotate to the principal axes, Gaussianise the marginals, and sum the falls in histogram entropy.

    A fall counts if it is more than independent Gaussian columns would show, and a run of layers without one ends it.
    """
    d, n = z.shape
    scores, gaussians = normal_scores(n), rng.standard_normal((200, n))
    null = _Histograms(gaussians / gaussians.std(axis=1, keepdims=True)).entropies
    removed, idle = np.zeros(n), 0
    for _ in range(MOST_LAYERS):
        rotated = np.linalg.eigh((z @ z.T).astype(float))[1].T.astype(z.dtype) @ z
        histograms = _Histograms(rotated)
        idle += 1
        if d * null.mean() - histograms.entropies.sum() > 2 * np.sqrt(d) * null.std():
            # Written for each sample, so that it can be resampled: the last term has mean 0.
            removed, idle = removed + d * null.mean() - histograms.surprisal() + 0.5 * (energy(z) - d), 0
        if idle == PATIENCE:
            break
        for row in rotated:
            row[row.argsort()] = scores
        z = rotated
    return removed


class _Histograms:
    """One of √n bins for each row, with the Miller-Madow correction."""

    def __init__(self, rows: NDArray) -> None:
        n, bins = rows.shape[1], int(np.sqrt(rows.shape[1]))
        low = rows.min(axis=1, keepdims=True)
        widths = (rows.max(axis=1, keepdims=True) - low) / bins
        self.cells = np.minimum((rows - low) / widths, bins - 1).astype(np.uint16)
        counts = np.array([np.bincount(cells, minlength=bins) for cells in self.cells])
        self.nats = _surprisal_of_counts(counts, n) + np.log(widths, dtype=float)
        self.entropies = np.vecdot(counts, self.nats) / n

    def surprisal(self) -> NDArray:
        """Of each sample, summed over the rows."""
        return sum(map(np.take, self.nats, self.cells), np.zeros(self.cells.shape[1]))


def histogram_information(x_ranks: NDArray, y_ranks: NDArray) -> NDArray:
    """Mutual information at each sample, from a 2-D histogram of ranks with the Miller-Madow correction."""
    n = len(x_ranks)
    bins = max(2, round(n ** (1 / 3)))
    x, y = x_ranks * bins // n, y_ranks * bins // n
    return _cell_surprisal(x) + _cell_surprisal(y) - _cell_surprisal(x * bins + y)


def _cell_surprisal(cells: NDArray) -> NDArray:
    return _surprisal_of_counts(np.bincount(cells), len(cells))[cells]


def _surprisal_of_counts(counts: NDArray, n: int) -> NDArray:
    return np.log(n / np.maximum(counts, 1)) + (np.count_nonzero(counts, axis=-1, keepdims=True) - 1) / (2 * n)
