"""Tuning curves of one group of columns on another, by ridge regression."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MOST_CENTRES = 200
MOST_CLASSES = 1000
MOST_PLACES = 6
WIDTHS = 0.8, 1.6, 4, 10
"""Of the basis functions, in distances between neighbouring centres."""
PENALTIES = np.geomspace(1e-13, 10, 29)
FARTHEST = 30
"""Values are clipped at this many deviations, so that an outlier cannot spoil a fit."""
LEAST_VARIANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Group:
    """Columns as (sample, column), on each of the scales that a fit may need."""

    given: NDArray
    values: NDArray  # standardised
    scores: NDArray  # normal scores, equal where the values are
    polar: NDArray  # the direction of the whitened values, and the normal score of their length
    classes: NDArray | None  # an indicator for each distinct row, where there are few

    @classmethod
    def of(cls, table: NDArray) -> "Group":
        given, table = table, table.astype(float)
        low, middle, high = np.quantile(table, [0.02, 0.5, 0.98], axis=0)
        spread = np.where(high > low, (high - low) / 4, np.ptp(table, axis=0))
        values = _standard(((table - middle) / spread).clip(-FARTHEST, FARTHEST))
        kinds, kind = np.unique(given, axis=0, return_inverse=True)
        has_classes = len(kinds) <= min(MOST_CLASSES, len(table) / 4)
        classes = np.eye(len(kinds), dtype=np.float32)[kind] if has_classes else None
        return cls(given, values, _scores(table), _polar(values), classes)


class Smoother:
    """Ridge regression on a basis. Each target gets the penalty that generalised cross-validation prefers."""

    def __init__(self, basis: NDArray, rows: NDArray) -> None:
        self.basis, self.rows = basis - basis[rows].mean(axis=0), rows
        self.known = self.basis[rows].astype(float)
        powers, self.axes = np.linalg.eigh(self.known.T @ self.known)
        self.powers = np.maximum(powers, 0)

    def fit(self, targets: NDArray) -> tuple[NDArray, float]:
        """The prediction at every row, and the summed log of each target's expected squared error."""
        n, means = len(self.rows), targets[self.rows].mean(axis=0)
        centred = targets[self.rows] - means
        along = self.axes.T @ (self.known.T @ centred)
        inverses = 1 / (self.powers + n * PENALTIES[:, None])
        shares = inverses * self.powers
        errors = np.square(centred).sum(axis=0) - (inverses * (2 - shares)) @ np.square(along)
        # The usual criterion now and then fits noise. Counting each degree of freedom 1.4 times cures that.
        free = np.maximum(1 - 1.4 * shares.sum(axis=1, keepdims=True) / n, 1e-9)
        costs = np.log(np.maximum(errors, 1e-12 * n) / free**2)
        # A weakly tuned target's own choice is noisy, so it leans on that of the typical one.
        typical = np.median(costs - costs.min(axis=0), axis=1, keepdims=True)
        weights = self.axes @ (inverses[(costs + 3 * typical).argmin(axis=0)].T * along)
        return means + self.basis @ weights, float(costs.min(axis=0).sum())


def best_smoother(stimuli: Group, targets: NDArray, rows: NDArray) -> Smoother:
    """Of straight lines alone, or with bumps of some width, or with a mean for each class."""
    lines = np.hstack([stimuli.values, stimuli.scores])
    straight = [Smoother(basis, rows) for basis in (stimuli.values, stimuli.scores)]
    places = np.tanh(stimuli.values / 3) + np.tanh(stimuli.scores / 1.5) / 2  # neither tails nor peaks take them all
    if places.shape[1] > MOST_PLACES:
        # Among many noisy columns every row is far from every other, except along the axes that predict something.
        predicted = straight[0].fit(targets)[0]
        places = predicted @ np.linalg.eigh(np.atleast_2d(np.cov(predicted.T)))[1][:, -MOST_PLACES:]
    bases = [np.hstack([0.1 * lines, bumps]) for bumps in _bumps(places, rows)]
    bases += [] if stimuli.classes is None else [stimuli.classes]
    return min([*straight, *(Smoother(basis, rows) for basis in bases)], key=lambda one: one.fit(targets)[1])


def _bumps(places: NDArray, rows: NDArray) -> Iterator[NDArray]:
    from scipy.spatial.distance import cdist

    centres, spacing = _centres(places[rows[:2000]], min(MOST_CENTRES, 90 * places.shape[1], len(rows) // 5))
    squares = cdist(places, centres, "sqeuclidean").astype(np.float32)
    return (np.exp(-np.minimum(squares / (2 * (width * spacing) ** 2), 30)) for width in WIDTHS)


def _centres(places: NDArray, count: int) -> tuple[NDArray, float]:
    """Each is the place farthest from those before it. Also gives the last such distance."""
    chosen, squares, spacing = [0], np.full(len(places), np.inf), 1.0
    for _ in range(count):
        squares = np.minimum(squares, np.square(places - places[chosen[-1]]).sum(axis=1))
        if squares.max() == 0:
            break
        chosen.append(int(squares.argmax()))
        spacing = float(np.sqrt(squares.max()))
    return places[chosen], spacing


def whitening_of(centred: NDArray) -> NDArray:
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    return (axes / np.sqrt(np.maximum(variances, LEAST_VARIANCE))) @ axes.T


def _polar(values: NDArray) -> NDArray:
    """A gain that the columns share then lies in one column, and leaves the others alone."""
    lengths = np.sqrt(1 + np.square(values).mean(axis=1, keepdims=True))
    for _ in range(2):
        white = values @ whitening_of(values / lengths)
        squares = np.square(white).mean(axis=1, keepdims=True)
        lengths = np.sqrt(squares + np.median(squares) / values.shape[1] + LEAST_VARIANCE)
    return np.hstack([_standard(white / lengths), _scores(lengths)])


def _scores(table: NDArray) -> NDArray:
    from scipy.special import ndtri
    from scipy.stats import rankdata

    return _standard(ndtri((rankdata(table, axis=0) - 0.5) / len(table)))


def _standard(table: NDArray) -> NDArray:
    return (table - table.mean(axis=0)) / np.maximum(table.std(axis=0), 1e-12)
