"""The figure of `neurospec compare`."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from neurospec.analysis.comparison import Comparison
from neurospec.analysis.gratings import Curves
from neurospec.operators.spaces import Pyramid
from neurospec.plots.style import COLOURS, log_axis, styled

__all__ = ["plot_comparison"]

FLOOR = 1e-4  # percent. An exact match is drawn here, so that it does not stretch the axis
NULL: dict[str, Any] = {"color": "0.45", "linestyle": ":"}
Looks = Mapping[str, dict[str, Any]]


@styled
def plot_comparison(comparison: Comparison, curves: Curves | None = None) -> Figure:
    """Draw each node's mismatch with the reference node, overall and within each band.

    Args:
        comparison: a result of `neurospec.analysis.comparison.compare`.
        curves: a result of `neurospec.analysis.gratings.grating_curves` for the same nodes. It adds a row of panels
            with their contrast responses and their masking.

    Returns:
        The figure.

    Example:
        >>> from neurospec.analysis.comparison import compare
        >>> found = compare("three_pixel", [[0.2, 0.3, 0.5], [0.9, 0.4, 0.1]])
        >>> figure = plot_comparison(found)
    """
    hues = [colour for colour in COLOURS if colour not in ("#000000", "#999999")]
    others: list[dict[str, Any]] = [{"color": colour, "marker": marker} for marker in "os^D" for colour in hues]
    looks = {comparison.reference: {"color": "black", "linestyle": "--", "zorder": 3}}
    looks |= dict(zip(list(comparison.rows)[1:], cycle(others), strict=False))
    figure = Figure(figsize=(10, 7.2 if curves else 3.8))
    panels = figure.subplots(2 if curves else 1, 2, squeeze=False)
    _overall(panels[0, 0], comparison, looks)
    _by_band(panels[0, 1], comparison, looks)
    if curves:
        _curves(panels[1], curves, looks)
    return figure


def _percent(share: Any) -> Any:
    return np.maximum(100 * share, FLOOR)


def _overall(axes: Any, comparison: Comparison, looks: Looks) -> None:
    labels = list(comparison.rows)[1:]
    for place, label in enumerate(labels):
        row = comparison.rows[label]
        axes.plot(_percent(np.percentile(row.mismatch.by_sample, [5, 95])), [place] * 2, color=looks[label]["color"])
        axes.plot(_percent(row.mismatch.mean), place, **looks[label])
        axes.plot(_percent(row.rescaled.mean), place + 0.2, **looks[label], fillstyle="none")
    axes.plot([], [], "o-", color="0.3", label="mean, and 5–95% of samples")
    axes.plot([], [], "o", color="0.3", fillstyle="none", label="with the best gain for each band")
    if comparison.null:
        axes.axvline(_percent(comparison.null.mean), **NULL, label="null: no interaction")
    log_axis(axes, "x")
    _ticks_within(axes.xaxis)
    axes.set_yticks(range(len(labels)), labels)
    is_floored = any(100 * comparison.rows[label].rescaled.mean < FLOOR for label in labels)
    unit = "mismatch (%)" + f"; anything less is drawn at {FLOOR:g}" * is_floored
    axes.set(ylim=(len(labels) - 0.4, -0.6), xlabel=unit, title=f"Mismatch with {comparison.reference}")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2, fontsize=8)


def _ticks_within(axis: Any) -> None:
    """A logarithmic axis needs a whole decade to have any labels."""
    low, high = axis.get_view_interval()
    axis.set_view_interval(10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(high)), ignore=True)


def _by_band(axes: Any, comparison: Comparison, looks: Looks) -> None:
    for label, row in list(comparison.rows.items())[1:]:
        axes.plot(_percent(row.mismatch.by_band), **looks[label], markersize=3)
    if comparison.null:
        axes.plot(_percent(comparison.null.by_band), **NULL, marker=".")
    log_axis(axes, "y")
    _ticks_within(axes.yaxis)
    axes.xaxis.get_major_locator().set_params(integer=True)
    is_pyramid = isinstance(comparison.space.layout, Pyramid)
    axes.set(
        title="Mismatch within each band", xlabel="band, from fine to coarse" if is_pyramid else "band", ylabel="%"
    )


def _curves(panels: Any, curves: Curves, looks: Looks) -> None:
    lines = []
    for label, look in looks.items():
        lines += panels[0].plot(curves.contrasts, curves.contrast_response[label], **look, markersize=3)
        if alone := curves.masking[label][0]:
            panels[1].plot(curves.mask_contrasts, curves.masking[label] / alone, **look, markersize=3)
    log_axis(panels[0], "x")
    title = f"Contrast response of unit {curves.unit}, at {curves.frequency:g} cycles a degree"
    panels[0].set(title=title, xlabel="contrast", ylabel="response")
    panels[0].legend(lines, list(looks), fontsize=8)
    title = f"Masking of a test at contrast {curves.test_contrast:g}"
    panels[1].set(title=title, xlabel="contrast of an orthogonal mask", ylabel="response / response without the mask")
