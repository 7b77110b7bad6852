"""Mutual information between two groups of columns, from below."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from neurospec.errors import InputError
from neurospec.information.decoding.bound import Folds, decoded_information
from neurospec.information.decoding.tuning import Group, best_smoother, whitening_of
from neurospec.information.discrete import levels_of
from neurospec.information.estimate import generator
from neurospec.information.marginal import surprisal_by_row
from neurospec.information.rbig.gaussianise import correlation_parameters
from neurospec.information.rbig.total import redundancy_by_row

FEWEST_TO_LEARN_FROM = 30
FOLDS = 4
MOST_ROWS, MOST_TO_LOOK_UP = 40_000, 3
NEAR_CEILING = 2.5
"""Within this many nats of the most that a decoder could show, it starts to fall short for lack of candidates."""
AT_CEILING = "perhaps far more: so few samples cannot show more"
Predictor = Callable[[NDArray, NDArray, NDArray], NDArray]
"""From the targets, the rows to learn from and the rows to predict."""


def group_information(x: NDArray, y: NDArray, scenes: NDArray, seed: int) -> tuple[NDArray, str]:
    """The nats at each row, whose mean is a lower bound, and a caveat. No column is constant.

    Rows of one scene may resemble each other, so each of the `scenes` is held out whole.
    """
    n, rng = len(x), generator(seed)
    used = rng.permutation(n)[:MOST_ROWS]
    used = used[rng.permutation(scenes.max() + 1)[scenes[used]].argsort(kind="stable")]
    found, caveat = _best_bound(x[used], y[used], _folds(scenes[used]), seed, rng)
    # 0 is a lower bound too. The rows that were used stand for all in the error.
    nats = np.full(n, max(found.mean(), 0.0))
    nats[used] += (found - found.mean()) * n / len(used)
    return nats, caveat


def _folds(scenes: NDArray) -> Folds:
    """Runs of rows that are as near to equal as whole scenes allow. Each scene's rows are together."""
    n, starts = len(scenes), np.flatnonzero(np.diff(scenes)) + 1
    cuts = {int(starts[abs(starts - n * k / FOLDS).argmin()]) for k in range(1, FOLDS) if len(starts)}
    folds = np.split(np.arange(n), sorted(cuts))
    if (left := n - max(map(len, folds))) < FEWEST_TO_LEARN_FROM:
        raise InputError(
            f"Each group is held out whole, which leaves {left} distinct rows to learn from, and that needs "
            f"{FEWEST_TO_LEARN_FROM}. Record more scenes or sessions."
        )
    return folds


def _best_bound(x: NDArray, y: NDArray, folds: Folds, seed: int, rng: np.random.Generator) -> tuple[NDArray, str]:
    narrow, wide = sorted(map(Group.of, (x, y)), key=lambda group: group.values.shape[1])
    nats, ceiling = decoded_information(narrow, wide, folds, rng)
    if nats.mean() < ceiling - NEAR_CEILING:
        return nats, ""
    rivals = []
    if all(np.mean(levels_of(column)[1] > 2) < 0.01 for column in narrow.given.T):  # so it has a density
        with suppress(InputError):
            marginals = np.sum([surprisal_by_row(column) for column in narrow.values.T], axis=0)
            rivals.append(_from_errors(narrow.values, marginals, partial(_regressed, wide), folds, seed, rng))
            if narrow.values.shape[1] <= MOST_TO_LOOK_UP:
                look_up = partial(_looked_up, narrow, wide)
                rivals.append(_from_errors(narrow.values, marginals, look_up, folds, seed, rng))
        with suppress(InputError):
            marginals = (np.square(narrow.scores) + np.log(2 * np.pi)).sum(axis=1) / 2
            rivals.append(_from_errors(narrow.scores, marginals, partial(_regressed, wide), folds, seed, rng))
    best = max([nats, *rivals], key=np.mean)
    return best, AT_CEILING if best is nats and nats.mean() > ceiling - 1 else ""


def _regressed(predictors: Group, targets: NDArray, known: NDArray, held: NDArray) -> NDArray:
    return best_smoother(predictors, targets, known).fit(targets)[0][held]


def _looked_up(stimuli: Group, responses: Group, targets: NDArray, known: NDArray, held: NDArray) -> NDArray:
    """The mean of the known stimuli, weighted by how near their tuning curves pass to each response."""
    from scipy.spatial.distance import cdist
    from scipy.special import softmax

    means = best_smoother(stimuli, responses.values, known).fit(responses.values)[0]
    whitening, known = whitening_of((responses.values - means)[known]), known[:: 1 + len(known) // 6000]
    centres = means[known] @ whitening
    parts = np.array_split(responses.values[held] @ whitening, 1 + len(held) // 1000)
    return np.vstack([softmax(-cdist(part, centres, "sqeuclidean") / 2, axis=1) @ targets[known] for part in parts])


def _from_errors(
    targets: NDArray, marginals: NDArray, predict: Predictor, folds: Folds, seed: int, rng: np.random.Generator
) -> NDArray:
    """h(targets) − h(errors of predicting them in held-out rows), which has no ceiling.

    Dependence that is missed among the errors lowers this, but any that is missed among the targets would raise it.
    So half of what is found there beyond correlation is taken off again.
    """
    n, d = targets.shape
    errors = np.empty_like(targets)
    for held in folds:
        errors[held] = targets[held] - predict(targets, np.delete(np.arange(n), held), held)
    within, among_errors = (redundancy_by_row(table, "a group", seed) for table in (targets, errors))
    if within.caveat:
        raise InputError("The targets lie too near a surface for their entropy to be known.")
    narrowing = marginals - sum(map(surprisal_by_row, errors.T))
    scores = Group.of(targets).scores
    correlated = -(np.linalg.slogdet(scores.T @ scores / n)[1] + correlation_parameters(d, n) / n) / 2
    return narrowing - within.nats + among_errors.nats - max(within.nats.mean() - correlated, 0) / 2
