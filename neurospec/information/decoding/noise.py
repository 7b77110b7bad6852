"""The log-likelihood of each response given each stimulus, under several kinds of noise about the tuning curves."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurospec.information.decoding.tuning import LEAST_VARIANCE, Group, Smoother, best_smoother, whitening_of
from neurospec.information.rbig.densities import SharedScale


class Match(NamedTuple):
    """How well each response fits each stimulus, as a product: `responses[i] @ stimuli[j]`."""

    stimuli: NDArray
    responses: NDArray

    def among(self, rows: NDArray) -> NDArray:
        """(response, stimulus), with the true pairs on the diagonal. `rows` may have a leading axis of sets."""
        return self.responses[rows] @ self.stimuli[rows].swapaxes(-1, -2)


class HeavyTailed(NamedTuple):
    """Student's log-likelihood."""

    squares: Match
    power: float
    offset: NDArray

    def among(self, rows: NDArray) -> NDArray:
        return self.offset[rows][..., None, :] - self.power * np.log1p(np.maximum(self.squares.among(rows), 0))


Likelihood = Match | HeavyTailed


class Blend(NamedTuple):
    weights: list[float]
    terms: list[Likelihood]

    def among(self, rows: NDArray) -> NDArray:
        nothing = np.zeros((*rows.shape, rows.shape[-1]), np.float32)
        return sum((w * term.among(rows) for w, term in zip(self.weights, self.terms, strict=True) if w > 0), nothing)


def likelihoods(stimuli: Group, responses: Group, rows: NDArray) -> list[Likelihood]:
    """log q(response | stimulus) under each kind of noise, fitted on `rows`."""
    both = np.hstack([responses.values, responses.scores])
    smoother = best_smoother(stimuli, both, rows)
    means, mean_scores = np.hsplit(smoother.fit(both)[0], 2)
    straight, lengths = Smoother(stimuli.values, rows), stimuli.polar[:, -1:]
    polar_means = Smoother(stimuli.polar, rows).fit(responses.polar)[0]
    return [
        _correlated_gaussian(responses.polar, polar_means, rows),
        _correlated_gaussian(responses.values, means, rows),
        _correlated_gaussian(responses.scores, mean_scores, rows),
        _varying_gaussian(responses.values, means, smoother),
        _poisson(responses.values, means, rows),
        _student(responses.values, means, smoother, lengths),
        _student(responses.values, straight.fit(responses.values)[0], straight, lengths),
    ]


def _correlated_gaussian(values: NDArray, means: NDArray, rows: NDArray) -> Match:
    whitening = whitening_of((values - means)[rows])
    white = means @ whitening
    return _with_offset(white, -np.square(white).sum(axis=1) / 2, values @ whitening)


def _varying_gaussian(values: NDArray, means: NDArray, smoother: Smoother) -> Match:
    """Independent noise whose size depends on the stimulus."""
    sizes = np.abs(values - means)
    deviations = np.maximum(smoother.fit(sizes)[0], 0.25 * sizes[smoother.rows].mean(axis=0))
    precisions = 1 / (np.pi / 2 * deviations**2 + LEAST_VARIANCE)
    offset = (np.log(precisions) - precisions * means**2).sum(axis=1) / 2
    return _with_offset(np.hstack([precisions * means, -precisions / 2]), offset, np.hstack([values, values**2]))


def _poisson(values: NDArray, means: NDArray, rows: NDArray) -> Match:
    """Noise whose variance is in proportion to the height above the least value, with any Fano factor."""
    least = values[rows].min(axis=0)
    counts, rates = values - least, np.maximum(means - least, 0)
    typical = rates[rows].mean(axis=0) + LEAST_VARIANCE
    fano = (np.square(values - means)[rows].mean(axis=0) + LEAST_VARIANCE) / typical
    rates = np.hypot(rates, 0.02 * typical)
    return _with_offset(np.log(rates) / fano, -(rates / fano).sum(axis=1), counts)


def _student(values: NDArray, means: NDArray, smoother: Smoother, lengths: NDArray) -> HeavyTailed:
    """Correlated noise with a gain that varies from trial to trial, and with the stimulus or its length."""
    noise, rows, d = values - means, smoother.rows, values.shape[1]
    squares = np.square(noise).mean(axis=1, keepdims=True)
    for _ in range(3):
        tamed = noise / np.sqrt(squares + np.median(squares[rows]) + LEAST_VARIANCE)
        whitening = whitening_of(tamed[rows])
        squares = np.square(noise @ whitening).mean(axis=1, keepdims=True)
    by_length = Smoother(np.hstack([0.1 * smoother.basis, lengths, lengths**2, lengths**3 / 3]), rows)
    gains = np.exp(by_length.fit(np.log(squares + 0.1 * np.median(squares[rows]) + LEAST_VARIANCE))[0])
    tail = SharedScale((noise @ whitening / np.sqrt(gains))[rows].T + LEAST_VARIANCE)
    white, centres, precisions = values @ whitening, means @ whitening, 1 / (gains * tail.width)
    scaled = _with_offset(
        precisions * np.column_stack([-2 * centres, np.ones(len(white))]),
        precisions[:, 0] * np.square(centres).sum(axis=1),
        np.column_stack([white, np.square(white).sum(axis=1)]),
    )
    return HeavyTailed(scaled, tail.power, (d / 2 * np.log(precisions[:, 0])).astype(np.float32))


def _with_offset(stimuli: NDArray, offset: NDArray, responses: NDArray) -> Match:
    parts = np.column_stack([stimuli, offset]), np.column_stack([responses, np.ones(len(responses))])
    return Match(*(part.astype(np.float32) for part in parts))
