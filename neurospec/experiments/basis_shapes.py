"""The shapes of learned bases, beside those of simple cells."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from neurospec.analysis.intervals import in_bits, of_mean, percent_passing
from neurospec.experiments.experiment import Cell, Outcome
from neurospec.experiments.simple_cells import FILE, LAYOUT, SimpleCells
from neurospec.learning.gabor import GOOD_FIT, Gabors
from neurospec.plots.information import panels
from neurospec.plots.style import COLOURS, log_axis, styled
from neurospec.uncertainty import Measured

CARRIERS = np.arange(0.002, math.sqrt(0.5), 0.002)  # cycles a pixel, up to the corner of the spectrum
AXIS = (0.03, 3.0)
CELLS = "Simple cells"


def shapes_of(gabors: Gabors) -> np.ndarray:
    """(basis, 2): nx and ny of each well-fitted basis.

    They are the envelope's standard deviations across and along the stripes, in periods of the carrier. The carrier
    is not `gabors.frequency`, the peak of the spectrum, which lies far from it when there are few stripes.
    """
    good = np.flatnonzero(gabors.r_squared > GOOD_FIT)
    carriers = np.array([_carrier(gabors, basis) for basis in good.tolist()])
    return np.column_stack([gabors.width[good], gabors.length[good]]) * carriers[:, None]


def _carrier(gabors: Gabors, basis: int) -> float:
    """The frequency of the sinusoid under the fitted envelope."""
    fitted, angle = gabors.fitted[basis], np.radians(gabors.orientation[basis])
    down, right = np.indices(fitted.shape).reshape(2, -1) - np.array([[gabors.row[basis]], [gabors.column[basis]]])
    across, along = right * np.cos(angle) - down * np.sin(angle), right * np.sin(angle) + down * np.cos(angle)
    envelope = np.exp(-((across / gabors.width[basis]) ** 2 + (along / gabors.length[basis]) ** 2) / 2)
    # Above the Nyquist frequency along the carrier's direction, a sinusoid has an alias that fits as well.
    tried = CARRIERS[CARRIERS * np.abs([np.cos(angle), np.sin(angle)]).max() <= 0.5]
    phase = 2 * np.pi * tried[:, None] * across
    waves = np.linalg.qr(np.stack([envelope * np.cos(phase), envelope * np.sin(phase)], axis=-1))[0]
    return float(tried[np.square(fitted.ravel() @ waves).sum(axis=1).argmax()])


def beside_cells(fits: Mapping[str, Gabors], cells: SimpleCells | None, out: Outcome) -> None:
    shapes = {f"S(x) = {prior}": shapes_of(gabors) for prior, gabors in fits.items()}
    caption = (
        "The shape of each well-fitted basis. nx is the standard deviation of the envelope across the stripes and ny "
        "that along them, in periods of the carrier. A point beyond an axis is drawn at its end."
    )
    # The ratio is that of the envelope alone, so it is well determined even where the carrier is not.
    for name, own in shapes.items():
        if len(own) > 1:
            elongation = _exp(of_mean(np.log(own[:, 1] / own[:, 0])))
            out.notes.append(f"With {name}, ny/nx has a geometric mean of {elongation} over all the well-fitted bases.")
    if cells is None:
        out.missing = (
            f"To set the bases beside the simple cells of Ringach (2002), give --data a folder that holds {FILE}. "
            + LAYOUT
        )
        out.draw("bases_shapes", plot_shapes(shapes, None), caption)
        return
    caption += " The grey squares and their numbers count Ringach's simple cells."
    out.draw("bases_shapes", plot_shapes(shapes, cells), caption)
    binned = {name: cells.binned(own) for name, own in shapes.items()}
    theirs, ours = _summary(cells), {name: _summary(own) for name, own in binned.items()}
    few = f"nx below {_few_stripes(cells):.2g}"
    rows: list[list[Cell]] = [[CELLS, int(cells.counts.sum()), "", "", *_shown(theirs)]]
    for (name, own), gabors in zip(shapes.items(), fits.values(), strict=True):
        counted = int(binned[name].counts.sum())
        rows.append([name, counted, len(gabors.fitted) - len(own), len(own) - counted, *_shown(ours[name])])
    out.tabulate(
        "bases_shapes",
        "Geometric means of the shapes. The bases are put in the bins of the cells' histogram, and each basis or cell "
        "counts at the centre of its bin. Intervals take the bases, and the cells, as independent.",
        ["Set", "Counted", "Poorly fitted", "Outside the bins", "nx", "ny", "ny/nx", f"With {few} (%)"],
        rows,
    )
    out.notes.append(
        "The histogram says nothing of cells outside its bins, so bases outside them are left out of both tables. An "
        "nx below about 0.1 is an edge or a blob, whose carrier the fit cannot determine."
    )
    out.tabulate(
        "bases_against_cells",
        "The bases against the cells: ratios of the geometric means, and the difference in the share with few stripes.",
        ["Bases", "Ratio of nx", "Ratio of ny", "Ratio of ny/nx", f"With {few}, minus the cells' (points)"],
        ([name, *_shown(list(map(_less, own, theirs)))] for name, own in ours.items()),
    )


def _few_stripes(cells: SimpleCells) -> float:
    """The edge nearest to an nx of 0.3, below which a field has only about two subfields."""
    return float(cells.edges[1 + np.abs(np.log(cells.edges[1:-1] / 0.3)).argmin()])


def _summary(cells: SimpleCells) -> list[Measured]:
    """The means of log nx, log ny and log ny/nx, and the percentage with few stripes."""
    if cells.counts.sum() < 2:
        return [in_bits(None)] * 4
    nx, ny = cells.shapes.T
    return [*(of_mean(np.log(values)) for values in (nx, ny, ny / nx)), percent_passing(nx < _few_stripes(cells))]


def _shown(summary: list[Measured]) -> list[Measured]:
    return [*map(_exp, summary[:3]), summary[3]]


def _exp(logarithm: Measured) -> Measured:
    return Measured(math.exp(logarithm.value), math.exp(logarithm.low), math.exp(logarithm.high))


def _less(first: Measured, second: Measured) -> Measured:
    """Of independent values, adding their intervals' reaches in quadrature. For shares, that is Newcombe's interval."""
    value = first.value - second.value
    down = math.hypot(first.value - first.low, second.high - second.value)
    up = math.hypot(first.high - first.value, second.value - second.low)
    return Measured(value, value - down, value + up)


@styled
def plot_shapes(shapes: Mapping[str, np.ndarray], cells: SimpleCells | None) -> Figure:
    figure, grid = panels(len(shapes), (3.6, 3.7))
    for axes, (name, own) in zip(grid, shapes.items(), strict=True):
        if cells is not None:
            counts = np.ma.masked_equal(cells.counts.T, 0)
            light, dark = -0.3 * counts.max(), 2 * counts.max()  # pale enough for points and numbers to show
            axes.pcolormesh(cells.edges, cells.edges, counts, cmap="Greys", vmin=light, vmax=dark)
            for row, column in np.argwhere(cells.counts):
                corner = cells.edges[row], cells.edges[column]
                count = str(cells.counts[row, column])
                halo = [withStroke(linewidth=2.5, foreground="white")]
                axes.annotate(count, corner, (1.5, 1.5), textcoords="offset points", fontsize=8, path_effects=halo)
        axes.plot(AXIS, AXIS, ":", color=COLOURS[-1], linewidth=0.8)
        nx, ny = own.clip(*AXIS).T
        axes.scatter(nx, ny, 9, COLOURS[1], linewidths=0, alpha=0.8, clip_on=False)
        log_axis(axes, "xy")
        ticks = [0.03, 0.1, 0.3, 1, 3]
        axes.set(title=name, xlabel="nx, across the stripes", ylabel="ny, along the stripes", aspect=1)
        axes.set(xticks=ticks, yticks=ticks, xlim=AXIS, ylim=AXIS)
    return figure
