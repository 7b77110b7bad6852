"""Mutual information of two variables, each continuous, discrete, or continuous with point masses."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurospec.errors import InputError
from neurospec.information.added_noise import about_a_line, least_squares_slope, slope_in_tails
from neurospec.information.discrete import (
    is_discrete,
    label_information,
    levels_of,
    redundancy_of_counts,
)
from neurospec.information.edges import information_within_edges
from neurospec.information.pairs import WEAK, Histogram, pair_histogram
from neurospec.information.rbig.flow import fewest_samples
from neurospec.information.rbig.relations import by_best_route
from neurospec.information.tables import monotonic, rank

TIGHT = 2
"""With more nats than this, two variables may follow a line more closely than their ranks can show."""
POINT_MASS, FEWEST_IN_A_MASS = 0.01, 10
FEWEST_FOR_EDGES = 500


class Shared(NamedTuple):
    nats: NDArray
    """log p(x, y) − log p(x) p(y) at each row."""
    bias_bound: float = 0.0
    caveat: str = ""


class Variable(NamedTuple):
    values: NDArray
    ranks: NDArray
    labels: NDArray | None
    """A number for each value that recurs, and 0 for the rest. None if the variable is continuous."""
    is_discrete: bool

    @classmethod
    def of(cls, values: NDArray, name: str, rng: np.random.Generator) -> "Variable":
        ranks = rank(values, name, rng)
        ordered = np.empty_like(values)
        ordered[ranks] = values
        if np.count_nonzero(ordered[1:] == ordered[:-1]) < POINT_MASS * len(values) / 2:
            return cls(values, ranks, None, False)
        level, repeats = levels_of(values)
        discrete = is_discrete(values, repeats)
        recurs = repeats >= (2 if discrete else max(FEWEST_IN_A_MASS, POINT_MASS * len(values)))
        return cls(values, ranks, (level + 1) * recurs if recurs.any() else None, discrete)


def shared_by(x: Variable, y: Variable, rng: np.random.Generator) -> Shared:
    """I(x; y) is what x's point masses say of y, plus what the rest of x shares with y in its own rows."""
    x, y = sorted((x, y), key=lambda one: (not one.is_discrete, one.labels is None, _levels(one)))
    if x.labels is None:
        return _continuous(x, y, rng)
    if y.labels is not None and y.is_discrete and _levels(x) * _levels(y) <= len(x.values):
        return Shared(redundancy_of_counts(x.labels, y.labels))
    nats, rest = label_information(x.labels, y.ranks, rng), x.labels == 0
    # With few trials of each label, the nearest neighbours are not near.
    bias_bound = 0.4 * _levels(x) / len(nats) * float(np.clip(nats.mean(), 0, 1))
    if x.is_discrete or rest.sum() < fewest_samples(2) or not (np.ptp(x.values[rest]) and np.ptp(y.values[rest])):
        return Shared(nats, bias_bound)
    within = shared_by(Variable.of(x.values[rest], "x", rng), Variable.of(y.values[rest], "y", rng), rng)
    nats[rest] += within.nats
    return Shared(nats, bias_bound + within.bias_bound * rest.mean(), within.caveat)


def _levels(variable: Variable) -> int:
    return 0 if variable.labels is None else int(np.count_nonzero(np.bincount(variable.labels)))


def _continuous(x: Variable, y: Variable, rng: np.random.Generator) -> Shared:
    if monotonic(x.values, y.values):
        return Shared(np.full(len(x.values), np.inf))
    histogram = pair_histogram(x.ranks, y.ranks, rng)
    routes = [_unblurred(histogram)]
    with suppress(InputError):  # The values may have no density, as where the noise is 0, but the ranks have.
        routes += _from_values(x, y, histogram, rng)
    found = max(routes, key=lambda route: route.nats.mean())
    if histogram.nats.mean() < TIGHT:
        return found
    table, ranks = np.column_stack([x.values, y.values]), np.stack([x.ranks, y.ranks])
    nats, caveat = by_best_route(table, ranks, rng, by_ranks=found.nats)
    return Shared(nats, found.bias_bound if nats is found.nats else 0.0, caveat)


def _unblurred(histogram: Histogram) -> Shared:
    return Shared(histogram.nats + histogram.blur, histogram.bias_bound)


def _from_values(x: Variable, y: Variable, histogram: Histogram, rng: np.random.Generator) -> Iterator[Shared]:
    """The routes for sharp edges and heavy tails, where the pair may have them."""
    n, plain = len(x.values), float(histogram.nats.mean())
    has_edges = n >= FEWEST_FOR_EDGES and histogram.may_have_edges
    if has_edges:
        nats = information_within_edges(x.values, y.values, np.stack([x.ranks, y.ranks]), histogram.blur)
        if nats is not None:
            # Hulls overlap, so they share noise that resampling rows does not show.
            yield Shared(nats, float(np.hypot((nats.mean() - plain) / 10, 0.5 / np.sqrt(n))))
    for one, other in [(x, y), (y, x)] if plain > WEAK else []:
        slope = slope_in_tails(one.values, other.values)
        if slope is None and has_edges:
            slope = least_squares_slope(one.values, other.values)
        line = slope and about_a_line(one.values, one.ranks, other.values, slope, plain, rng)
        if line:
            yield _unblurred(line)
            return
