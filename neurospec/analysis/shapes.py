"""The shape of a marginal: how flat it is, how sparse, and where its modes are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from neurospec.analysis.intervals import of_sums
from neurospec.analysis.marginals import BINS, SAMPLES, TAIL, pools_of
from neurospec.analysis.redundancy.samples import Cut, Responses, Source
from neurospec.uncertainty import Measured

SIDE_BINS = 10  # on each side of a central one
NEAR = 2.1  # median magnitudes, within which a dip at 0 is sought
BULK = 0.95  # the share of the responses within which modes are sought, since the tails' bins are noisy


@dataclass(frozen=True, eq=False)
class Shape:
    """Sums with a row for each scene, so that every measure has an interval and two shapes can be paired."""

    edges: np.ndarray
    counts: np.ndarray  # between the edges, which leave out the outer 0.1% on each side
    near: np.ndarray  # counts about 0
    bulk: np.ndarray  # coarser counts, further out
    moments: np.ndarray  # about the mean, of orders 0, 2 and 4

    @property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The middle of each bin, and the density there."""
        density = self.counts.sum(axis=0) / self.moments[:, 0].sum() / np.diff(self.edges)
        return (self.edges[1:] + self.edges[:-1]) / 2, density

    @property
    def sd(self) -> float:
        return float(np.sqrt(self.moments[:, 1].sum() / self.moments[:, 0].sum()))

    @property
    def dip(self) -> Measured:
        """Michelson contrast of the lower of the two sides' peaks against the density at 0: positive for a dip."""
        return of_sums(_dip, self.near).within(-1, 1)

    @property
    def side_modes(self) -> Measured:
        """The same of the lesser side's peak against the trough on its way to 0, where there may be a spike."""
        return of_sums(_side_modes, self.bulk).within(-1, 1)

    @property
    def flatness(self) -> Measured:
        """The histogram's entropy, in bits above that of a flat one, so never positive."""
        return of_sums(_flatness, self.counts).within(-np.inf, 0)

    @property
    def kurtosis(self) -> Measured:
        """A Gaussian's is 3."""
        return of_sums(_kurtosis, self.moments).within(1, np.inf)

    def flatter_than(self, other: "Shape") -> Measured:
        return of_sums(lambda own, its: _flatness(own) - _flatness(its), self.counts, other.counts)

    def sparser_than(self, other: "Shape") -> Measured:
        """log2 of the ratio of the kurtoses."""
        return of_sums(lambda own, its: np.log2(_kurtosis(own) / _kurtosis(its)), self.moments, other.moments)


def shapes(source: Source, stimuli: Any, node: str, samples: int = SAMPLES, **options: Any) -> dict[str, Shape]:
    """One for each part that `pooled_marginals` pools, by its name. The options are that function's."""
    responses = Responses(source, stimuli, node, **options)
    pools = dict(pools_of(responses.spaces[node].layout))
    tables = responses.gather([Cut(node, units[:, None]) for units in pools.values()], samples)
    return {part: shape_of(table.values[:, 0], table.groups) for part, table in zip(pools, tables, strict=True)}


def shape_of(values: np.ndarray, groups: np.ndarray) -> Shape:
    edges = np.histogram_bin_edges([], BINS, tuple(np.quantile(values, [TAIL, 1 - TAIL]).tolist()))
    median, most = np.quantile(np.abs(values), [0.5, BULK]).tolist()
    mean, rows = values.mean(dtype=float), []
    for label in np.unique(groups):
        own = values[groups == label].astype(float)
        squares = np.square(own - mean)
        counts = np.histogram(own, BINS, (edges[0], edges[-1]))[0]
        near, bulk = (np.histogram(own, 2 * SIDE_BINS + 1, (-reach, reach))[0] for reach in (NEAR * median, most))
        rows.append((counts, near, bulk, (len(own), squares.sum(), squares @ squares)))
    return Shape(edges, *map(np.array, zip(*rows, strict=True)))


def four_blobs(pairs: np.ndarray, groups: np.ndarray) -> Measured:
    """For (sample, 2): the least Michelson contrast of a quadrant's peak against the half-axes that bound it."""
    ranges = [(-reach, reach) for reach in NEAR * np.median(np.abs(pairs), axis=0)]
    counts = [np.histogramdd(pairs[groups == label], 2 * SIDE_BINS + 1, ranges)[0] for label in np.unique(groups)]

    def least_contrast(total: np.ndarray) -> float:
        quadrants = [np.rot90(total, turns)[SIDE_BINS:, SIDE_BINS:] for turns in range(4)]
        return min(_contrast(q[1:, 1:].max(), max(q[0].max(), q[:, 0].max())) for q in quadrants)

    return of_sums(least_contrast, np.array(counts)).within(-1, 1)


def _contrast(peak: Any, trough: Any) -> Any:
    return (peak - trough) / np.maximum(peak + trough, 1)


def _sides(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each from the central bin outwards."""
    return counts[SIDE_BINS:], counts[SIDE_BINS::-1]


def _dip(counts: np.ndarray) -> float:
    return min(_contrast(side[1:].max(), side[0]) for side in _sides(counts))


def _side_modes(counts: np.ndarray) -> float:
    # A bin in a sparse tail is no mode, however it compares with the one before it.
    full = [np.maximum(side, counts.mean() / 10) for side in _sides(counts)]
    return min(_contrast(side[1:], np.minimum.accumulate(side[:-1])).max() for side in full)


def _flatness(counts: np.ndarray) -> float:
    return entr(counts / counts.sum()).sum() / np.log(2) - np.log2(len(counts))


def _kurtosis(moments: np.ndarray) -> float:
    return moments[0] * moments[2] / moments[1] ** 2
