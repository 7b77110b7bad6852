"""A bifurcation diagram: the fixed points against the parameter, with the extent of the cycles."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from neurospec.analysis.bifurcation.diagram import Branch, Diagram
from neurospec.analysis.bifurcation.points import summarised
from neurospec.analysis.bifurcation.system import full_name
from neurospec.plots.style import COLOURS, styled

__all__ = ["plot_bifurcation"]

MOST_PANELS = 4
STABLE: dict[str, Any] = {"color": "black", "linewidth": 1.6}
UNSTABLE: dict[str, Any] = {"color": "black", "linewidth": 0.9, "linestyle": "--"}
CYCLE = {"color": COLOURS[0], "marker": "o", "markersize": 2.5, "linestyle": ""}
MARKS = {
    "fold": ("fold", "o", COLOURS[4]),
    "hopf": ("Hopf point", "s", COLOURS[1]),
    "branch": ("branch point", "D", COLOURS[2]),
    "kink": ("kink", "^", COLOURS[3]),
}


@styled
def plot_bifurcation(diagram: Diagram, states: Sequence[str] | None = None, cycles: bool = True) -> Figure:
    """Draw a bifurcation diagram, with a panel for each state variable.

    Stable fixed points are solid lines, unstable ones are dashed, and each bifurcation is marked. A state with several
    units is drawn as their root mean square.

    Args:
        diagram: a result of `neurospec.continuation`.
        states: the state variables to draw. By default, the first four.
        cycles: whether to simulate the stable oscillations, and draw their least and greatest values.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> model = neurospec.load("wilson_cowan_oscillator")  # doctest: +SKIP
        >>> figure = plot_bifurcation(neurospec.continuation(model, "populations.P", (0.6, 2.4)))  # doctest: +SKIP
    """
    known = list(diagram.branches[0].states)
    names = [full_name(name, known) for name in states or known[:MOST_PANELS]]
    figure = Figure(figsize=(7.5, 1.2 + 2.6 * len(names)))
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    key = [Line2D([], [], label="stable", **STABLE), Line2D([], [], label="unstable", **UNSTABLE)]
    for panel, name in zip(panels, names, strict=True):
        heights = []
        for branch in diagram.branches:
            ((label, height),) = summarised({name: branch.states[name]}).items()
            _draw_branch(panel, branch, height)
            heights.append(height)
        marks = _draw_cycles(panel, diagram, name) if cycles and len(diagram.cycles) else []
        for kind, rows in diagram.bifurcations.groupby("kind"):
            text, marker, colour = MARKS[str(kind)]
            marks += panel.plot(rows["value"], rows[label], marker, color=colour, markeredgecolor="white", label=text)
        panel.autoscale_view()
        if any("unbounded" in branch.ends for branch in diagram.branches):
            _leave_out_asymptotes(panel, diagram, heights)
        panel.set(ylabel=label, xlim=sorted(diagram.span))
    panels[-1].set_xlabel(diagram.parameter)
    figure.legend(handles=key + marks, loc="outside right upper")
    return figure


def _draw_branch(panel: Any, branch: Branch, height: np.ndarray) -> None:
    """A bifurcation is a point of the branch, so each stretch between two points is stable or unstable as a whole."""
    growth = np.where(branch.is_bifurcation, 0, branch.eigenvalues[:, 0].real)
    is_unstable = (growth[:-1] > 0) | (growth[1:] > 0)
    starts = np.r_[0, np.flatnonzero(np.diff(is_unstable)) + 1, len(is_unstable)]
    for start, stop in pairwise(starts):
        if stop > start:
            rows = slice(start, stop + 1)
            panel.plot(branch.values[rows], height[rows], **(UNSTABLE if is_unstable[start] else STABLE))


def _draw_cycles(panel: Any, diagram: Diagram, name: str) -> list[Line2D]:
    values, orbits = diagram.cycles.values, diagram.cycles.orbits[name]
    (heights,) = summarised({name: orbits.reshape(-1, *orbits.shape[2:])}).values()
    low, high = (extreme(heights.reshape(len(values), -1), axis=1) for extreme in (np.min, np.max))
    bars = [[(value, bottom), (value, top)] for value, bottom, top in zip(values, low, high, strict=True)]
    panel.add_collection(LineCollection(bars, color=COLOURS[0], alpha=0.15))
    return panel.plot(np.r_[values, values], np.r_[low, high], label="extent of a\nstable cycle", **CYCLE)


def _leave_out_asymptotes(panel: Any, diagram: Diagram, heights: list[np.ndarray]) -> None:
    """Show what the branches do over most of the range."""
    widths = np.concatenate([np.abs(np.diff(branch.values, prepend=branch.values[0])) for branch in diagram.branches])
    low, high = np.quantile(np.concatenate(heights), [0.03, 0.97], weights=widths, method="inverted_cdf")
    if high > low:
        panel.set_ylim(low - 0.2 * (high - low), high + 0.2 * (high - low))
