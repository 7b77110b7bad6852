"""Figures of a sparse code: its bases, their Gabor fits and receptive fields, and its coefficients."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from neurospec.learning.gabor import GOOD_FIT, MOST_DEGREES, MOST_OCTAVES, Gabors, spread
from neurospec.learning.statistics import BIN_WIDTH, Histogram, TradeOff
from neurospec.plots.style import COLOURS, log_axis, styled

__all__ = ["plot_bases", "plot_coefficients", "plot_gabors", "plot_receptive_fields"]

PAIRS_SHOWN = 49


def draw_bases(axes: Axes, bases: np.ndarray, columns: int | None = None) -> None:
    """A mosaic of images (basis, row, column), each scaled to its own peak, with 0 as mid-grey."""
    bases = bases.reshape(len(bases), -1, bases.shape[-1])  # a list of units is one row
    count, height, width = bases.shape
    columns = columns or int(np.ceil(np.sqrt(count)))
    rows = -(-count // columns)
    scaled = bases / np.maximum(np.abs(bases).max(axis=(1, 2), keepdims=True), 1e-30)
    tiles = np.pad(scaled, ((0, rows * columns - count), (0, 1), (0, 1)), constant_values=np.nan)
    canvas = tiles.reshape(rows, columns, height + 1, width + 1).swapaxes(1, 2).reshape(rows * (height + 1), -1)
    axes.imshow(canvas[:-1, :-1], "gray", vmin=-1, vmax=1)
    axes.set_axis_off()


@styled
def plot_bases(bases: np.ndarray, title: str = "") -> Figure:
    """Draw the bases of a sparse code as a mosaic. Each is scaled to its own peak, with 0 as mid-grey.

    Args:
        bases: an array (basis, row, column), such as a `Coder`'s `bases`.
        title: by default, the number of bases.

    Returns:
        The figure.

    Example:
        >>> plot_bases(np.eye(16).reshape(16, 4, 4)).axes[0].get_title()
        '16 bases'
    """
    figure = Figure((7, 7.2))
    draw_bases(axes := figure.add_subplot(), bases)
    axes.set_title(title or f"{len(bases)} bases")
    return figure


@styled
def plot_gabors(gabors: Gabors) -> Figure:
    """Draw the Gabor functions that were fitted to a code's bases, and summarise them.

    The panels show where the well-fitted bases lie in space and in frequency, their bandwidths, and the R² of all the
    fits. Bases that pass as localised, oriented and band-pass are blue.

    Args:
        gabors: a result of `neurospec.learning.fit_gabors`.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec import learning
        >>> coder = learning.find_coder(neurospec.load("sparse_coding"))  # doctest: +SKIP
        >>> figure = plot_gabors(learning.fit_gabors(coder.bases))  # doctest: +SKIP
    """
    figure, good = Figure((10, 6.6)), gabors.r_squared > GOOD_FIT
    panels = figure.subplot_mosaic("ffpt;ffbr", per_subplot_kw={"t": {"projection": "polar"}})
    colours, angles = np.where(gabors.passes, COLOURS[0], COLOURS[1])[good], np.radians(gabors.orientation)
    draw_bases(panels["f"], gabors.fitted)
    panels["f"].set_title(f"Gabor fits: {gabors.passes.mean():.0%} localised, oriented and band-pass (blue)")
    centres = np.column_stack([gabors.column, gabors.row])
    reach = np.column_stack([np.sin(angles), np.cos(angles)]) * np.minimum(gabors.length, 3)[:, None] / 2
    panels["p"].add_collection(
        LineCollection(list(np.stack([centres - reach, centres + reach], 1)[good]), colors=colours)
    )
    height, width = gabors.fitted.shape[1:]
    panels["p"].set(
        title="Position", xlabel="column", ylabel="row", xlim=(-2, width + 1), ylim=(height + 1, -2), aspect=1
    )
    panels["t"].scatter(angles[good], gabors.frequency[good], 8, colours)
    panels["t"].set(title="Orientation, and cycles a pixel", thetamin=0, thetamax=180, rmax=0.5, rticks=[0, 0.2, 0.4])
    panels["b"].scatter(np.minimum(gabors.octaves, MOST_OCTAVES + 1)[good], gabors.degrees[good], 8, colours)
    panels["b"].plot([0, MOST_OCTAVES, MOST_OCTAVES], [MOST_DEGREES, MOST_DEGREES, 0], ":", color=COLOURS[-1])
    panels["b"].set(title="Bandwidths", xlabel=f"octaves (low-pass at {MOST_OCTAVES + 1:g})", ylabel="degrees")
    panels["r"].hist(np.maximum(gabors.r_squared, 0), bins=20, range=(0, 1))
    panels["r"].axvline(GOOD_FIT, linestyle=":", color=COLOURS[-1])
    panels["r"].set(title="Fit", xlabel="R²", ylabel="bases")
    return figure


@styled
def plot_receptive_fields(bases: np.ndarray, fields: np.ndarray) -> Figure:
    """Draw the first 49 bases beside their units' receptive fields, and compare the spread of the two for all units.

    Args:
        bases: an array (basis, row, column).
        fields: the receptive fields, in the same shape, from `neurospec.learning.receptive_fields`.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec import learning
        >>> coder = learning.find_coder(neurospec.load("sparse_coding"))  # doctest: +SKIP
        >>> figure = plot_receptive_fields(coder.bases, learning.receptive_fields(coder))  # doctest: +SKIP
    """
    figure, mapped = Figure((11, 4.2)), fields.any(axis=(1, 2))
    left, middle, right = figure.subplots(1, 3)
    for axes, images, title in ((left, bases, "Bases"), (middle, fields, "Receptive fields, mapped with spots")):
        draw_bases(axes, images[:PAIRS_SHOWN])
        axes.set_title(title)
    right.scatter(spread(bases[mapped]), spread(fields[mapped]), 8)
    right.plot([0, 1], [0, 1], ":", color=COLOURS[-1])
    right.set(title="Spread, as a share of the patch's", xlabel="basis", ylabel="receptive field", aspect=1)
    return figure


@styled
def plot_coefficients(histograms: Mapping[str, Histogram], trade_off: TradeOff | None = None) -> Figure:
    """Draw the distributions of some codes' coefficients at equal variance, each with its entropy.

    Args:
        histograms: by name, as `neurospec.learning.coefficient_histograms` gives them.
        trade_off: a result of `neurospec.learning.trade_off`. It adds a panel of reconstruction error against the
            number of active coefficients.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec import learning
        >>> coder = learning.find_coder(neurospec.load("sparse_coding"))  # doctest: +SKIP
        >>> patches = coder.patches(coder.model.stimuli(count=300))  # doctest: +SKIP
        >>> figure = plot_coefficients(learning.coefficient_histograms(coder, patches))  # doctest: +SKIP
    """
    figure = Figure((5 if trade_off is None else 10, 3.8))
    first, *others = figure.subplots(1, 1 if trade_off is None else 2, squeeze=False)[0]
    for name, found in histograms.items():
        density = np.where(found.shares > 0, found.shares / BIN_WIDTH, np.nan)
        first.plot(found.centres, density, label=f"{name}: {found.bits:.2f} bits")
    log_axis(first, "y")
    first.set(title="Coefficients at equal variance", xlabel="standard deviations", ylabel="density")
    first.set(xlim=(-10, 10), ylim=(1e-5, 100))
    first.legend(loc="upper left", fontsize=8)
    if trade_off is not None:
        (second,) = others
        second.plot(trade_off.active, trade_off.error, "o-", label=f"sparse code, at each {trade_off.parameter}")
        second.plot(trade_off.active, trade_off.pca_error, "o-", label="the largest PCA coefficients")
        second.plot(trade_off.active, trade_off.refitted_error, "o--", color=COLOURS[0], label="sparse code, refitted")
        for value, *place in zip(trade_off.values, trade_off.active, trade_off.error, strict=True):
            second.annotate(f"{value:.2g}", tuple(place), (4, 4), textcoords="offset points")
        log_axis(second, "y")
        second.set(
            title="Error against sparseness", xlabel="active coefficients a patch", ylabel="share of energy missed"
        )
        second.legend()
    return figure
