"""Units with independent noise of a known law, and bounds on the information that they carry."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln, xlogy

from neurospec.operators.random import poisson

BLOCK_VALUES = 2**19
FULL_COVARIANCE = 1024  # with more units, the Gaussian bound treats them as independent
LARGE_RATE = 30  # from here on, a count's entropy is its asymptotic series, to 1e-6 nats
LOG_OF_ZERO = -1e6  # finite, so that a count of 0 at a rate of 0 adds nothing


@dataclass(frozen=True, eq=False)
class Channel:
    """Arrays are (stimulus, unit). Without variances, the responses are Poisson counts."""

    means: np.ndarray
    variances: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, rows: np.ndarray | slice) -> "Channel":
        return Channel(self.means[rows], None if self.variances is None else self.variances[rows])

    def respond(self, normals: np.ndarray) -> np.ndarray:
        """One response to each stimulus. The same normal values give like responses in a like channel."""
        if self.variances is None:
            return poisson(self.means, normals)
        return self.means + np.sqrt(self.variances) * normals

    def log_ratios(self, shown: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a response r to each stimulus s that is shown: log p(r|s) less the log of its mean over the stimuli.

        The first array has s among those stimuli. Its mean is the information about which of them was shown, and is on
        average below that about their source. The second leaves s out, and is on average above it.
        """
        responses, centre = self[shown].respond(normals), self.means.mean(axis=0)
        if self.variances is None:
            features, constants = responses, -self.means.sum(axis=1)
            weights = np.log(self.means, out=np.full(self.means.shape, LOG_OF_ZERO), where=self.means > 0)
        else:
            features, means = np.hstack([responses - centre, (responses - centre) ** 2]), self.means - centre
            weights = np.hstack([means / self.variances, -0.5 / self.variances])
            constants = -0.5 * (means**2 / self.variances + np.log(self.variances)).sum(axis=1)
        odds, size = np.empty(len(shown)), max(16, BLOCK_VALUES // len(self))
        for start in range(0, len(shown), size):
            rows = slice(start, start + size)
            odds[rows] = _log_odds(features[rows] @ weights.T + constants, shown[rows])
        return np.log(len(self)) - np.logaddexp(0, -odds), np.log(len(self) - 1) + odds

    def entropies(self) -> np.ndarray:
        """Of the response to each stimulus, in nats."""
        if self.variances is not None:
            return 0.5 * np.log(2 * np.pi * np.e * self.variances).sum(axis=1)
        return poisson_entropy(self.means).sum(axis=1)

    def gaussian_bound(self, first_half: np.ndarray) -> np.ndarray:
        """For each stimulus, a value whose mean is above the information, however much that is.

        Any density codes the responses at a cost above their entropy. This one is a Gaussian, fitted to the other
        half of the stimuli, so the bound is tight when the responses are Gaussian. Counts are spread over their steps.
        """
        variances = self.means + 1 / 12 if self.variances is None else self.variances
        costs, size = np.empty(len(self)), self.means.shape[1]
        for fitted in (first_half, ~first_half):
            centred, noise = self.means - self.means[fitted].mean(axis=0), variances[fitted].mean(axis=0)
            if size <= min(FULL_COVARIANCE, fitted.sum() / 4):
                root = np.linalg.cholesky(centred[fitted].T @ centred[fitted] / fitted.sum() + np.diag(noise))
                whitening = solve_triangular(root, np.eye(size), lower=True)
                scales, precisions = np.diag(root), (whitening**2).sum(axis=0)
                squares = ((centred[~fitted] @ whitening.T) ** 2).sum(axis=1)
            else:
                precisions = 1 / ((centred[fitted] ** 2).mean(axis=0) + noise)
                scales, squares = precisions**-0.5, centred[~fitted] ** 2 @ precisions
            costs[~fitted] = np.log(np.sqrt(2 * np.pi) * scales).sum() + (squares + variances[~fitted] @ precisions) / 2
        return costs - self.entropies()


def _log_odds(log_likelihoods: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Of each row's own column against all its others. The matrix is overwritten."""
    rows = np.arange(len(own))
    likelihood = log_likelihoods[rows, own]
    log_likelihoods[rows, own] = -np.inf
    largest = log_likelihoods.max(axis=1)
    log_likelihoods -= largest[:, None]
    ratios = np.maximum(log_likelihoods, -80, out=log_likelihoods).astype(np.float32)  # a quicker exponential
    return likelihood - largest - np.log(np.exp(ratios, out=ratios).sum(axis=1), dtype=float)


def poisson_entropy(rates: np.ndarray) -> np.ndarray:
    """In nats.

    >>> poisson_entropy(np.array([0, 1, 100])).round(4).tolist()
    [0.0, 1.3048, 3.7207]
    """
    large, small = np.maximum(rates, LARGE_RATE), np.minimum(rates, LARGE_RATE)
    series = 0.5 * np.log(2 * np.pi * np.e * large) - (1 / 12 + (1 / 24 + 19 / 360 / large) / large) / large
    chance, total = np.exp(-small), small - xlogy(small, small)
    for count in range(1, int(small.max() + 8 * np.sqrt(small.max())) + 12):
        chance *= small / count
        total += chance * gammaln(count + 1)
    return np.where(rates < LARGE_RATE, total, series)
