"""Dependence among many columns at once, which no pair shows, but one number for each row does.

No summary can differ between the rows and independent columns by more than the total correlation, so each result is
a lower bound.
"""

import numpy as np
from numpy.typing import NDArray

from neurospec.information.rbig.gaussianise import log_density

DEGREE = 3
ROWS_FOR_SCREENING = 2000
MOST_FROM_A_SUM = 4
"""Where more nats than this have been found, one sum is not worth the search."""
FOLDS, SHUFFLES = 5, 4
MOST_FOR_PARITY = 16


def limit_on_a_sum(z: NDArray, to_beat: float, rng: np.random.Generator) -> NDArray | None:
    """From the sum of a curve of each column that varies least, as shares that must add up to 1 do."""
    d, n = z.shape
    if to_beat > MOST_FROM_A_SUM or n < 10 * DEGREE * d:
        return None
    some = _curves(z[:, :: max(1, n // max(ROWS_FOR_SCREENING, 20 * DEGREE * d))])
    variance = np.linalg.eigvalsh(some @ some.T / some.shape[1])[0] / (1 - np.sqrt(len(some) / some.shape[1])) ** 2
    if not 0 < variance < np.exp(-1.8 * to_beat - 0.1):
        return None
    curves, nats, fold = _curves(z), np.empty(n), rng.permutation(n) % FOLDS
    for index in range(FOLDS):
        fitting = curves[:, fold != index].astype(float)
        weights = np.linalg.eigh(fitting @ fitting.T)[1][:, 0].reshape(d, DEGREE)
        terms = np.einsum("ik,ikn->in", weights, curves.reshape(d, DEGREE, n))
        apart = np.sort(np.concatenate([rng.permuted(terms, axis=1).sum(axis=0) for _ in range(SHUFFLES)]))
        sums = terms.sum(axis=0)
        held = np.flatnonzero(fold == index)
        held = held[sums[held].argsort()]
        nats[held] = log_density(sums[held]) - np.interp(sums[held], apart, log_density(apart))
    return nats


def _curves(z: NDArray) -> NDArray:
    """Orthonormal polynomials of each variable, as (variable × degree, sample)."""
    powers = np.stack([z, z * z, z * z * z], axis=1)
    powers -= powers.mean(axis=2, keepdims=True)
    factors = np.linalg.cholesky((powers @ powers.swapaxes(1, 2)).astype(float) / z.shape[1])
    return (np.linalg.inv(factors).astype(np.float32) @ powers).reshape(-1, z.shape[1])


def parities(ranks: NDArray, to_beat: float) -> NDArray | None:
    """From sets of columns in which the number above the middle tends to be even, or odd."""
    from scipy.special import entr

    d, n = ranks.shape
    if not 2 < d <= MOST_FOR_PARITY:
        return None
    is_high = ranks >= n / 2
    means = _walsh_transform(np.bincount(2 ** np.arange(d) @ is_high, minlength=2**d)) / n
    sets = _independent_sets(np.abs(means), least=np.sqrt(2 * (d + 5) / n))
    share = (1 + means[sets]) / 2
    if not sets or (np.log(2) - entr(share) - entr(1 - share)).sum() < 0.6 * to_beat:
        return None
    members = [np.flatnonzero(chosen >> np.arange(d) & 1) for chosen in sets]
    moved: set[int] = set()
    for columns, mean in zip(members, means[sets], strict=True):
        # The divide may lie a little off the sample's median.
        for column in [k for k in columns if k not in moved] * 2:
            others = np.logical_xor.reduce(is_high[columns]) ^ is_high[column] ^ (mean < 0)
            votes = np.bincount(ranks[column], 1 - 2.0 * others)
            is_high[column] = ranks[column] > votes.cumsum().argmax()
        moved.update(columns)
    # The other bits of the row have no more than log 2 each.
    of_sets = sum(np.log(2) - _surprisal(np.logical_xor.reduce(is_high[columns])) for columns in members)
    return of_sets + sum(_surprisal(bits) - np.log(2) for bits in is_high) - 2 * len(moved) / n


def _surprisal(bits: NDArray) -> NDArray:
    return -np.log(np.where(bits, bits.mean(), 1 - bits.mean()))


def _walsh_transform(counts: NDArray) -> NDArray:
    """For each set of bits, the count of rows in which it is even less the count in which it is odd."""
    for _ in range(len(counts).bit_length() - 1):
        counts = np.concatenate([counts[::2] + counts[1::2], counts[::2] - counts[1::2]])
    return counts


def _independent_sets(strengths: NDArray, least: float) -> list[int]:
    """Strongest first, leaving out any whose parity follows from those before it."""
    strengths, sets, implied = strengths.copy(), [], np.zeros(1, int)
    strengths[0] = 0
    while strengths.max() > least:
        sets.append(int(strengths.argmax()))
        implied = np.r_[implied, implied ^ sets[-1]]
        strengths[implied] = 0
    return sets
