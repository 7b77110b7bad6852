"""A lower bound on the information between two groups of columns.

A decoder is shown one group of a held-out row, and gives a probability to the other group of each of m held-out rows.
The mean of log(m × the probability of the right one) cannot exceed the information, however the decoder was made
(InfoNCE). The groups are called stimuli and responses here, and each is tried in both parts.
"""

import numpy as np
from numpy.typing import NDArray

from neurospec.information.decoding.network import learn_remainder
from neurospec.information.decoding.noise import Blend, Likelihood, Match, likelihoods
from neurospec.information.decoding.tuning import Group

Folds = list[NDArray]  # the rows that are held out together
FEW = 5000
MOST_CANDIDATES = 2500
MOST_FOR_FITTING, MOST_FOR_CHECKING, CHECKED_AT_ONCE = 20_000, 2400, 500
LAPSES = 0.002
"""The share of trials on which the decoder guesses, which limits what one outlier can cost."""


def decoded_information(x: Group, y: Group, folds: Folds, rng: np.random.Generator) -> tuple[NDArray, float]:
    """The nats at each row, from a decoder that never saw it, and the most that so few candidates could show."""
    nats, ceilings = np.empty((2, len(x.values)))
    parts = [(x, y), (y, x)]
    for index, held in enumerate(folds):
        others = np.concatenate(folds[index + 1 :] + folds[:index])
        spare = min(len(others) // 6, MOST_FOR_CHECKING)
        sets = -(-spare // CHECKED_AT_ONCE)
        checking, fitting = others[: spare - spare % sets].reshape(sets, -1), others[spare:][:MOST_FOR_FITTING]
        blends = [_blend(likelihoods(*part, fitting), checking) for part in parts]
        better = int(np.argmax([_identified(blend.among(checking)).mean() for blend in blends]))
        known, parts = blends[better], [parts[better]]
        so_far = known.among(checking)

        def merit(added: Match, so_far: NDArray = so_far, rows: NDArray = checking) -> float:
            return float(_identified(so_far + added.among(rows)).mean())

        remainder = learn_remainder(*parts[0], known, fitting, merit, rng)
        if len(fitting) < FEW:  # Now that the weights are chosen, the rows that checked them can be fitted too.
            known = known._replace(terms=likelihoods(*parts[0], others))
        for rows in np.array_split(held, -(-len(held) // MOST_CANDIDATES)):
            nats[rows] = _identified(known.among(rows) + remainder.among(rows))
            ceilings[rows] = np.log(len(rows))
    return nats, float(ceilings.mean())


def _probabilities(scores: NDArray) -> NDArray:
    odds = np.exp(np.maximum(scores - scores.max(axis=-1, keepdims=True), -30))
    return odds / odds.sum(axis=-1, keepdims=True)


def _identified(scores: NDArray) -> NDArray:
    return _nats(_probabilities(scores))


def _nats(probabilities: NDArray) -> NDArray:
    right = probabilities.diagonal(axis1=-2, axis2=-1).astype(float)
    return np.log((1 - LAPSES) * right.shape[-1] * right + LAPSES)


def _blend(matches: list[Likelihood], rows: NDArray) -> Blend:
    """The weighted sum of log-likelihoods that decodes `rows` best."""
    from scipy.optimize import minimize

    scores = np.stack([match.among(rows) for match in matches])
    scores -= scores.diagonal(axis1=-2, axis2=-1)[..., None].copy()

    def cost(weights: NDArray) -> tuple[float, NDArray]:
        probabilities = _probabilities(np.tensordot(weights.astype(np.float32), scores, 1))
        nats = _nats(probabilities)
        probabilities *= (1 - LAPSES * np.exp(-nats))[..., None].astype(np.float32)
        return -nats.mean(), np.tensordot(scores, probabilities, 3).astype(float) / rows.size

    count = len(matches)
    start = min([*np.eye(count), np.full(count, 0.5 / count)], key=lambda weights: cost(weights)[0])
    options = {"maxfun": 20, "ftol": 1e-4}
    weights = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=[(0, 4)] * count, options=options).x
    return Blend(weights.tolist(), matches)
