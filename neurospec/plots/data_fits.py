"""The figure of `neurospec fit --data`."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from neurospec.lab.data_fitting import DataFit
from neurospec.lab.data_sets import DataSet
from neurospec.plots.style import COLOURS, log_axis, panel_grid, styled

__all__ = ["plot_data_fits"]

MOST_PANELS = 24


@styled
def plot_data_fits(fits: Mapping[str, DataFit]) -> Figure:
    """Draw measurements as points and their fit as lines, with a panel for each fit and table, up to 24.

    The horizontal axis is the numeric condition that takes the most values. If there is none, or if the other
    conditions would make more than eight lines, the measurements are drawn against the fitted values instead.

    Args:
        fits: results of `neurospec.lab.fit_data`, by the title of their panels. `neurospec.lab.fit_each` gives such
            a dict.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec.lab import fit_data
        >>> line = neurospec.loads('inputs.x.shape = []\\nnodes.y = { equations = "out = a*x", parameters.a = 1 }')
        >>> found = fit_data(line, "y.a", {"x": [1, 2, 3], "response": [2.1, 3.9, 6.0]})
        >>> figure = plot_data_fits({"cell 1": found})
    """
    parts = [(label, fit, part) for label, fit in fits.items() for part in fit.data]
    figure, panels = panel_grid(min(len(parts), MOST_PANELS), 3, 2.8)
    for axes, (label, fit, part) in zip(panels, parts, strict=False):
        name = part.measurements.name
        _panel(axes, part, fit.estimates.fitted[name].predicted)
        axes.set_title(", ".join(filter(None, [label, Path(name).name * (len(fit.data) > 1 or not label)])))
    shown = f" The first {MOST_PANELS} of {len(parts)} are shown." * (len(parts) > MOST_PANELS)
    figure.supxlabel(f"Points: measured. Lines: fitted.{shown}", fontsize=9)
    return figure


def _panel(axes: Any, part: DataSet, predicted: np.ndarray) -> None:
    varied = {name: values for name, values in part.conditions.items() if len(np.unique(values)) > 1}
    numeric = [name for name, values in varied.items() if values.dtype.kind == "f"]
    across = max(numeric, key=lambda name: len(np.unique(varied[name])), default="")
    others = [name for name in varied if name != across]
    labels = np.array([", ".join(f"{name} {varied[name][row]}" for name in others) for row in range(len(predicted))])
    observed = part.measurements.observed
    if not across or len(set(labels)) > len(COLOURS):
        axes.plot(predicted, observed, "o", markersize=3)
        axes.axline((predicted.mean(),) * 2, slope=1, color="0.5", linewidth=1)
        axes.set(xlabel=f"fitted {part.quantity}", ylabel=f"measured {part.quantity}")
        return
    x, errors = varied[across], part.measurements.errors if "sem" in part.columns.values() else None
    for label, colour in zip(dict.fromkeys(labels), cycle(COLOURS), strict=False):
        rows = np.flatnonzero(labels == label)
        rows = rows[np.argsort(x[rows])]
        bars = None if errors is None else np.asarray(errors)[rows]
        axes.errorbar(x[rows], observed[rows], bars, fmt="o", markersize=3, color=colour)
        dash = {"marker": "_", "markersize": 14} if np.ptp(x[rows]) == 0 else {}  # a line of one point is not drawn
        axes.plot(x[rows], predicted[rows], color=colour, label=f" {label}", **dash)  # a leading _ would hide it
    if others:
        axes.legend(fontsize=7)
    axes.set(xlabel=across, ylabel=part.quantity)
    log_axis(axes, "x" * bool(0 < 10 * x.min() < x.max() and np.median(np.unique(x)) < x.max() / 3))
