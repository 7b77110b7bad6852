"""Total correlation of a table that falls into clusters, which no short chain of layers can merge.

For labels c drawn from any known q(c | x), p(x) = p(x | c) p(c) / q(c | x). So a Gaussian mixture only has to give
useful labels: the density within each cluster is then measured as that of any other table.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from neurospec.information.rbig.gaussianise import energy, windows

MOST_CLUSTERS = 8
MOST_DIMENSIONS = 128
EM_STEPS = 10


def find_clusters(z: NDArray, to_beat: float, fewest: int) -> NDArray | None:
    """log q(cluster | sample) of a Gaussian mixture that removes more nats than `to_beat`, if one is found."""
    d, n = z.shape
    if d > MOST_DIMENSIONS:
        return None
    some = np.ascontiguousarray(z[:, :: max(1, n // max(3000, 80 * d))])
    shares = np.ones((1, some.shape[1]), np.float32)
    gain, best = _posterior(some, _fit(some, shares))[1], None
    while len(shares) < MOST_CLUSTERS:
        shares = _split(some, shares)
        for _ in range(EM_STEPS):
            mixture = _fit(some, shares)
            log_shares, new_gain = _posterior(some, mixture)
            shares = np.exp(log_shares.clip(-40))
        step, gain = new_gain - gain, new_gain
        if shares.mean(axis=1).min() * n < 1.5 * fewest or step < 0.03 * gain or gain + 2 * step < to_beat:
            break
        if gain > to_beat:
            best = mixture
    return None if best is None else _posterior(z, best)[0]


def redundancy_within(
    ranks: NDArray, log_shares: NDArray, measure: Callable[[NDArray], NDArray], rng: np.random.Generator
) -> NDArray:
    """The log density of the ranks at each sample, where `measure` gives that of one cluster's own ranks."""
    from scipy.special import digamma

    n = ranks.shape[1]
    labels = (log_shares + rng.gumbel(size=log_shares.shape)).argmax(axis=0)
    log_probability = digamma(np.arange(n + 1)) - digamma(n + 1)
    nats = -log_shares[labels, np.arange(n)].astype(float)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        low, high, log_probability_within = windows(len(members))
        own_ranks = np.empty((len(ranks), len(members)), np.intp)
        for row, own in zip(ranks[:, members], own_ranks, strict=True):
            order = row.argsort()
            own[order] = np.arange(len(members))
            nats[members[order]] += log_probability_within - log_probability[row[order[high]] - row[order[low]]]
        nats[members] += measure(own_ranks) + np.log(len(members) / n)
    return nats


def _fit(z: NDArray, shares: NDArray) -> list[tuple[float, NDArray, NDArray]]:
    """Each cluster's weight, mean and covariance."""
    mixture = []
    for share in shares:
        count = share.sum() + 1e-6
        mean = z @ share / count
        deviations = (z - mean[:, None]) * np.sqrt(share)
        covariance = (deviations @ deviations.T).astype(float) / count + 1e-5 * np.eye(len(z))
        mixture.append((float(count) / z.shape[1], mean, covariance))
    return mixture


def _posterior(z: NDArray, mixture: list[tuple[float, NDArray, NDArray]]) -> tuple[NDArray, float]:
    """log q(cluster | sample), and the mixture's gain in log-likelihood over N(0, I), less what chance gives."""
    d, n = z.shape
    joint = np.empty((len(mixture), n), np.float32)
    for row, (weight, mean, covariance) in zip(joint, mixture, strict=True):
        variances, axes = np.linalg.eigh(covariance)
        variances = np.maximum(variances, 1e-5)
        white = (axes / np.sqrt(variances)).T.astype(np.float32) @ (z - mean[:, None])
        row[:] = np.log(weight) - 0.5 * (np.log(variances).sum() + energy(white))
    peak = joint.max(axis=0)
    total = peak + np.log(np.exp(joint - peak).sum(axis=0))
    return joint - total, float((total + 0.5 * energy(z)).mean()) - len(mixture) * d * (d + 3) / (4 * n)


def _split(z: NDArray, shares: NDArray) -> NDArray:
    """Cut the widest cluster across its longest axis."""
    mixture = _fit(z, shares)
    spectra = [np.linalg.eigh(covariance) for _, _, covariance in mixture]
    widest = np.argmax([weight * spectrum[0][-1] for (weight, _, _), spectrum in zip(mixture, spectra, strict=True)])
    side = spectra[widest][1][:, -1] @ (z - mixture[widest][1][:, None]) > 0
    return np.vstack([np.delete(shares, widest, axis=0), shares[widest] * side, shares[widest] * ~side])
