"""Summaries of a quantity over the cells of luminance and contrast, with intervals over scenes."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from neurospec.analysis.intervals import in_bits, of_estimates, percent_passing
from neurospec.analysis.plane import Plane
from neurospec.information import Estimate
from neurospec.uncertainty import Measured

LUMINANCE, CONTRAST = "mean luminance (white = 1)", "contrast (√2·sd/mean)"
FEWEST_CELLS = 4


@dataclass(frozen=True)
class Surface:
    """An estimate in each of some cells of a plane."""

    plane: Plane
    cells: Mapping[tuple[int, int], Estimate]

    @classmethod
    def of(cls, plane: Plane, term: str = "") -> "Surface":
        """ΔT, or its attribute `term`. A cell that one scene fills cannot be resampled by scenes, and is left out."""
        kinds = {cell: plane.grouped_by.get(cell) for cell in plane.cells}
        ((usual, _),) = Counter(kinds.values()).most_common(1)
        kept = {cell: change for cell, change in plane.cells.items() if kinds[cell] == usual}
        return cls(plane, {cell: getattr(change, term) if term else change for cell, change in kept.items()})

    @property
    def counts(self) -> np.ndarray:
        return np.array([self.plane.counts[cell] for cell in self.cells])

    def summary(self, statistic: Callable[..., float], *others: "Surface") -> Measured:
        """A function of the bits of this surface, and of others over the same cells."""
        if len(self.cells) < FEWEST_CELLS:
            return in_bits(None)
        estimates = [surface.cells[cell] for surface in (self, *others) for cell in self.cells]
        return of_estimates(lambda bits: statistic(*np.split(bits, 1 + len(others))), estimates)

    def mean(self) -> Measured:
        return self.summary(np.mean)

    def slope(self, axis: int) -> Measured:
        """Bits for each unit of luminance (0) or contrast (1), in a plane fitted to the cells."""
        places = np.column_stack([self.plane.centres[np.array(list(self.cells))], np.ones(len(self.cells))])
        return self.summary(lambda bits: np.linalg.pinv(places)[axis] @ bits)

    def percent_positive(self) -> Measured:
        """Leaving out a scene may change no sign, so the interval is at least that of so many trials."""
        by_scenes = self.summary(lambda bits: 100 * np.mean(bits > 0)).within(0, 100)
        by_cells = percent_passing(np.array([estimate.bits > 0 for estimate in self.cells.values()]))
        low, high = np.minimum(by_scenes.low, by_cells.low), np.maximum(by_scenes.high, by_cells.high)
        return replace(by_scenes, low=float(low), high=float(high))

    def excess_where_populated(self) -> Measured:
        """The mean of the fullest cells, which together hold half of the samples, minus that of the others."""
        order = np.argsort(-self.counts, kind="stable")
        fullest = 1 + np.searchsorted(self.counts[order].cumsum(), self.counts.sum() / 2)
        return self.summary(lambda bits: bits[order[:fullest]].mean() - bits[order[fullest:]].mean())

    def distance_from(self, other: "Surface") -> Measured:
        """The absolute difference, in the cell of the average sample."""
        return self.summary(lambda own, its: np.average(abs(own - its), weights=self.counts), other).within(0, np.inf)

    def correlation_with(self, other: "Surface") -> Measured:
        return self.summary(lambda own, its: np.corrcoef(own, its)[0, 1], other).within(-1, 1)

    def spread_over(self, other: "Surface") -> Measured:
        """The ratio of the standard deviations over cells."""
        return self.summary(lambda own, its: own.std() / its.std(), other)


def population(plane: Plane) -> np.ndarray:
    """Each cell's share of the samples, in percent."""
    return np.where(plane.counts, 100 * plane.counts / plane.counts.sum(), np.nan)
