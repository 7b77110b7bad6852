"""The marginal step of RBIG, and the count of what one layer removes. Arrays are (variable, sample).

For standardised data z, KL(z ‖ N(0, I)) is the total correlation plus the marginal negentropies. A layer is a
one-to-one map, so the fall in that divergence is known from its Jacobian alone.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

GAUSSIAN_ENTROPY = 0.5 * np.log(2 * np.pi * np.e)


@dataclass(frozen=True)
class Layer:
    """The output of a layer, and the nats that it removed from each sample, with its bias taken off."""

    output: NDArray
    removed: NDArray
    chance: float
    """The most that the layer would remove from independent samples."""

    @property
    def gain(self) -> float:
        return float(self.removed.mean())


@lru_cache(maxsize=4)
def normal_scores(n: int) -> NDArray:
    """The Gaussian value of each rank, with unit variance."""
    from scipy.special import ndtri

    scores = ndtri((np.arange(n) + 0.5) / n)
    return (scores / scores.std()).astype(np.float32)


@lru_cache(maxsize=4)
def _steps(n: int) -> NDArray:
    return np.minimum(np.gradient(normal_scores(n)), 15 / n)


def scores_of(ranks: NDArray, rng: np.random.Generator) -> NDArray:
    """Normal scores, each moved within its step. Equal ranks would otherwise look like an exact relation."""
    n = ranks.shape[1]
    z = normal_scores(n).take(ranks) + _steps(n).take(ranks) * (rng.random(ranks.shape, np.float32) - 0.5)
    z -= z.mean(axis=1, keepdims=True)
    return z / np.sqrt(np.vecdot(z, z) / n)[:, None]


@lru_cache(maxsize=4)
def _log_gaussian(n: int) -> NDArray:
    return -0.5 * (np.log(2 * np.pi) + normal_scores(n) ** 2).astype(np.float32)


def widest_reach(n: int) -> int:
    return max(2, round(np.sqrt(n) / 2))


@lru_cache(maxsize=4)
def windows(n: int) -> tuple[NDArray, NDArray, NDArray]:
    """For each rank, the ranks around it, closer in the tails, and the mean log probability between them."""
    from scipy.special import digamma

    ranks = np.arange(n)
    reach = np.clip(np.minimum(ranks, ranks[::-1]) // 4 + 1, 1, widest_reach(n))
    low, high = np.maximum(ranks - reach, 0), np.minimum(ranks + reach, n - 1)
    return low, high, (digamma(np.arange(1, 2 * reach.max() + 1))[high - low - 1] - digamma(n + 1)).astype(np.float32)


def log_density(ordered: NDArray) -> NDArray:
    """At each sorted sample. It is smoother than `marginal.surprisal`, as many layers add up its noise."""
    low, high, log_probability = windows(len(ordered))
    return log_probability - np.log(np.maximum(ordered.take(high) - ordered.take(low), 1e-7))


def entropy_noise(n: int) -> float:
    """The standard deviation of the negentropy that `log_density` finds in a Gaussian sample."""
    return float(np.sqrt((1 / (5 * widest_reach(n)) + 5 / n) / n))


def finish_layer(
    z: NDArray, mapped: NDArray, log_jacobian: NDArray | float, parameters: float, search: float = 1
) -> Layer:
    """Gaussianise the marginals of `mapped`, in place, and count what the map from `z` to the result removed.

    A fitted parameter gains 1/2n by chance, and up to `search` times that where the best of many optima is taken.
    """
    d, n = z.shape
    scores, noise = normal_scores(n), entropy_noise(n)
    log_gaussian = _log_gaussian(n)
    mapped -= mapped.mean(axis=1, keepdims=True)
    deviations = np.sqrt(np.square(mapped).mean(axis=1))
    mapped /= deviations[:, None]
    removed = np.zeros(n) + log_jacobian - np.log(deviations, dtype=float).sum()
    for row in mapped:
        density = log_density(np.sort(row))
        # A marginal that passes for Gaussian is left alone: ranking it would only add noise.
        if GAUSSIAN_ENTROPY + density.mean() > 2 * noise:
            order = row.argsort()
            row[order] = scores
            np.add.at(removed, order, (density - log_gaussian).astype(float))
    removed += 0.5 * (energy(z) - energy(mapped)) - parameters / (2 * n)
    chance = ((search - 1) * parameters / 2 + 3 * np.sqrt(parameters / 2)) / n + noise * (2.5 + 0.15 * d)
    return Layer(mapped, removed, float(chance))


def energy(z: NDArray) -> NDArray:
    return np.einsum("in,in->n", z, z)


def whitening(z: NDArray) -> NDArray:
    """The matrix that decorrelates centred variables and turns them least."""
    double = z.astype(float)
    variances, axes = np.linalg.eigh(double @ double.T / z.shape[1])
    return (axes / np.sqrt(np.maximum(variances, 1e-13))) @ axes.T


def transform(matrix: NDArray, z: NDArray) -> tuple[NDArray, float]:
    """A linear map and its log-determinant."""
    return matrix.astype(np.float32) @ z, float(np.linalg.slogdet(matrix)[1])


def correlation_parameters(d: int, n: int) -> float:
    """2n times the exact bias of −½ log det of a Gaussian correlation matrix: d(d − 1)/2 when n is large."""
    from scipy.special import digamma

    return float(n * (digamma((n - 1) / 2) - digamma((n - 1 - np.arange(d)) / 2)).sum())
