"""Where a perceptual distance lies, and distances against opinion scores."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from neurospec.analysis.quality import ImageComparison, Ratings
from neurospec.analysis.quality_agreement import KINDS, Agreement
from neurospec.plots.style import COLOURS, SEQUENTIAL, styled

__all__ = ["plot_comparison", "plot_ratings"]

MARKERS = "os^"
BASELINE_LABELS = {"PSNR": "PSNR (dB)", "SSIM": "SSIM"}


@styled
def plot_comparison(comparison: ImageComparison) -> Figure:
    """Draw two images, and then each node's map of where the perceptual distance between them lies.

    Args:
        comparison: a result of `neurospec.analysis.quality.compare_images`.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec.analysis.quality import compare_images
        >>> model = neurospec.load("retina_v1_dn")  # doctest: +SKIP
        >>> figure = plot_comparison(compare_images(model, "reference.png", "blurred.png", "dn"))  # doctest: +SKIP
    """
    rows, columns = comparison.reference.shape
    figure, panels = _panels(2 + len(comparison.maps), 3.6, 0.4 + 2.7 * float(np.clip(rows / columns, 0.4, 1.5)))
    for axes, role in zip(panels, ("reference", "distorted"), strict=False):
        encoded = np.moveaxis(getattr(comparison, role).encoded, 0, -1)
        if comparison.reference.signed:
            axes.imshow(encoded, "gray", interpolation="auto")
        else:
            axes.imshow(encoded.clip(0, 1), "gray", vmin=0, vmax=1, interpolation="auto")
        axes.set(title=role)
    top, bottom, left, right = np.subtract(comparison.region, 0.5)
    for axes, (name, energy) in zip(panels[2:], comparison.maps.items(), strict=True):
        scale = {"vmin": 0, "vmax": float(energy.max()) ** 0.5 or 1}
        picture = axes.imshow(energy**0.5, SEQUENTIAL, extent=(left, right, bottom, top), interpolation="auto", **scale)  # type: ignore[arg-type]
        figure.colorbar(picture, ax=axes, shrink=0.85, label="distance at a pixel")
        axes.set(title=f"{name}: {comparison.distances[name]:.4g}")
    for axes in panels:
        axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
        axes.set_axis_off()
    return figure


@styled
def plot_ratings(ratings: Ratings, agreement: Agreement) -> Figure:
    """Draw opinion scores against each measure of distance, as in Fig. 5 of Gomez-Villa, Bertalmío & Malo (2020).

    Each panel's title gives the correlations. If the list of scores has a column `type`, it colours the points.

    Args:
        ratings: a result of `neurospec.analysis.quality.measure_pairs`.
        agreement: the result of `ratings.agreement()`.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec.analysis.quality import measure_pairs
        >>> ratings = measure_pairs(neurospec.load("retina_v1_dn"), "scores.csv", "dn")  # doctest: +SKIP
        >>> figure = plot_ratings(ratings, ratings.agreement())  # doctest: +SKIP
    """
    pairs = ratings.pairs
    names, kinds = np.unique(pairs.columns.get("type", [""] * len(pairs)), return_inverse=True)
    if len(names) > len(COLOURS) * len(MARKERS):
        names, kinds = names[:1], np.zeros_like(kinds)
    looks = [(COLOURS[k % len(COLOURS)], MARKERS[k // len(COLOURS)]) for k in range(len(names))]
    figure, panels = _panels(len(ratings.measures), 3.6, 3.1)
    for axes, (name, values) in zip(panels, ratings.measures.items(), strict=True):
        for kind, (colour, marker) in enumerate(looks):
            chosen = (kinds == kind) & np.isfinite(values)
            axes.scatter(
                values[chosen], pairs.scores[chosen], 14 if len(pairs) < 500 else 4, colour, marker=marker, lw=0
            )
        captions = (f"{kind.title()} {agreement.correlation(name, kind).shown('.2f')}" for kind in KINDS)
        axes.set_title("\n".join(captions), fontsize=9)
        axes.set(xlabel=BASELINE_LABELS.get(name, f"distance at {name}"), ylabel=pairs.name)
    if len(names) > 1:
        handles = [Line2D([], [], color=colour, marker=marker, linestyle="") for colour, marker in looks]
        figure.legend(handles, names.tolist(), loc="outside lower center", ncols=min(len(names), 12))
    return figure


def _panels(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    across = min(count, 3 if count <= 9 else 4)
    down = -(-count // across)
    figure = Figure(figsize=(width * across, height * down))
    return figure, [figure.add_subplot(down, across, k + 1) for k in range(count)]
