"""The figures of `neurospec probe`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from neurospec.lab.brightness import Brightness
from neurospec.lab.physiology import Tuning
from neurospec.plots.style import COLOURS, log_axis, panel_grid, styled

__all__ = ["plot_illusions", "plot_tuning"]

COLUMNS = 4
# For each measure: its axis, whether that is logarithmic, and the index that a sample's histogram shows.
PANELS = {
    "orientation": ("orientation (°)", False, "circular_variance"),
    "frequency": ("frequency (cycles/°)", True, "frequency_bandwidth"),
    "contrast": ("contrast", True, "c50"),
    "modulation": ("phase of the cycle (°)", False, "f1_f0"),
    "size": ("diameter (°)", True, "suppression_index"),
    "cross_orientation": ("contrast of the mask", False, "cross_orientation_suppression"),
    "surround": ("surround's angle to the centre (°)", False, "parallel_surround_suppression"),
}


@styled
def plot_tuning(found: Tuning) -> Figure:
    """Draw tuning curves, with a panel for each measure.

    With more than eight units, each curve is scaled to its own peak, and a histogram of the measure's index, such as
    the circular variance, stands beside each panel.

    Args:
        found: a result of `neurospec.lab.probe`.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec.lab import probe
        >>> model = neurospec.load("retina_v1_dn")
        >>> figure = plot_tuning(probe(model, "v1", "orientation", frequency=8, orientation=90))
    """
    is_sample = len(found.units) > len(COLOURS)
    figure, panels = panel_grid(len(found.curves) * (1 + is_sample), COLUMNS, 2.4)
    for number, (measure, curve) in enumerate(found.curves.items()):
        axes, (label, is_log, index) = panels[number * (1 + is_sample)], PANELS[measure]
        if is_sample:
            peaks = abs(curve.responses).max(axis=1, keepdims=True)
            scaled = curve.responses / np.where(peaks > 0, peaks, 1)
            axes.plot(curve.levels, scaled.T, color=COLOURS[0], alpha=0.3, linewidth=0.7)
            _histogram(panels[2 * number + 1], index, found.indices[index])
        else:
            names = [f"unit {unit}, {harmonic}" for unit, harmonic in zip(found.units, found.harmonics, strict=True)]
            for name, responses in zip(names, curve.responses, strict=True):
                axes.plot(curve.levels, responses, ".-", label=name)
        axes.axhline(0, color="0.8", linewidth=0.8, zorder=0)
        axes.set(xlabel=label, ylabel="response / peak" if is_sample else "response", title=measure.replace("_", " "))
        log_axis(axes, "x" * is_log)
    if not is_sample:
        figure.legend(handles=panels[0].lines[:-1], loc="outside lower center", ncols=min(len(panels), COLUMNS))
    figure.suptitle(f"{len(found.units)} units of {found.node}" if is_sample else found.node)
    return figure


def _histogram(axes: Any, name: str, values: np.ndarray) -> None:
    finite = values[np.isfinite(values)]
    limits = min(finite.min(initial=0), 0), 1.05 * finite.max(initial=1)
    axes.hist(finite, bins=20, range=limits, color=COLOURS[0])
    left_out = f" ({len(values) - len(finite)} not finite)" * (len(finite) < len(values))
    axes.set(xlabel=name + left_out, ylabel="units")


@styled
def plot_illusions(found: Mapping[str, Brightness], node: str) -> Figure:
    """Draw each brightness illusion with its two targets outlined, and beside it the node's response.

    Args:
        found: a result of `neurospec.lab.illusions`.
        node: the name of the node that responded, for the titles.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec.lab import illusions
        >>> found = illusions(neurospec.load("retina_v1_dn"), "contrast", "simultaneous_contrast")
        >>> figure = plot_illusions(found, "contrast")
    """
    figure, panels = panel_grid(2 * len(found), 6, 2.7)
    for number, (name, seen) in enumerate(found.items()):
        shown, responded = panels[2 * number : 2 * number + 2]
        shown.imshow(seen.drawing.modulation, cmap="gray", vmin=-1, vmax=1)
        responded.imshow(seen.response, cmap="gray")
        for target, colour in ((seen.drawing.lighter, COLOURS[4]), (seen.drawing.darker, COLOURS[0])):
            shown.contour(target, [0.5], colors=colour, linewidths=1)
        shown.set(title=name.replace("_", " "), xticks=[], yticks=[])
        responded.set(title=f"{node}: effect {seen.effect:+.2f}", xticks=[], yticks=[])
    figure.supxlabel("People see the orange target as lighter than the blue one.", fontsize=9)
    return figure
