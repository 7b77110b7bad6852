"""The shape of a marginal: how flat it is, how sparse, and whether it dips at zero."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from neurospec.analysis.intervals import Measured, of_sums
from neurospec.analysis.marginals import BINS, SAMPLES, TAIL, pools_of
from neurospec.analysis.redundancy_samples import Cut, Responses, Source

MAGNITUDE_BINS = 10  # from 0 to twice the median magnitude


@dataclass(frozen=True, eq=False)
class Shape:
    """Sums with a row for each scene, so that every measure has an interval and two shapes can be paired."""

    edges: np.ndarray
    counts: np.ndarray  # between the edges, which leave out the outer 0.1% on each side
    magnitudes: np.ndarray  # counts of |response| near 0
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
        """The density at 0 over the highest one beside it: under 1 if there is a mode on each side."""
        return of_sums(lambda counts: counts[0] / counts[1:].max(), self.magnitudes)

    @property
    def flatness(self) -> Measured:
        """The histogram's entropy, in bits above that of a flat one, so never positive."""
        return of_sums(_flatness, self.counts)

    @property
    def kurtosis(self) -> Measured:
        """A Gaussian's is 3."""
        return of_sums(_kurtosis, self.moments)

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
    near, mean, rows = 2 * float(np.median(np.abs(values))), values.mean(dtype=float), []
    for label in np.unique(groups):
        own = values[groups == label].astype(float)
        squares = np.square(own - mean)
        counts = np.histogram(own, BINS, (edges[0], edges[-1]))[0]
        magnitudes = np.histogram(np.abs(own), MAGNITUDE_BINS, (0, near))[0]
        rows.append((counts, magnitudes, (len(own), squares.sum(), squares @ squares)))
    return Shape(edges, *map(np.array, zip(*rows, strict=True)))


def _flatness(counts: np.ndarray) -> float:
    return entr(counts / counts.sum()).sum() / np.log(2) - np.log2(len(counts))


def _kurtosis(moments: np.ndarray) -> float:
    return moments[0] * moments[2] / moments[1] ** 2
