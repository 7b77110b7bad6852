"""Figures of information measures. Every error bar is two standard errors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurospec.analysis.redundancy import Redundancy, since_start
from neurospec.information import Estimate
from neurospec.plots.bounds import draw_points, with_key
from neurospec.plots.style import COLOURS, log_axis, styled
from neurospec.uncertainty import Bound

if TYPE_CHECKING:
    from neurospec.analysis.marginals import Marginal

__all__ = ["plot_estimates", "plot_layers", "plot_marginals", "plot_time_course"]

PER_COEFFICIENT = "total correlation (bits a coefficient)"
MOST_PANELS = 24
BARS: dict[str, Any] = {"capsize": 2}


def panels(count: int, size: tuple[float, float], across: int = 3, **shared: Any) -> tuple[Figure, list[Axes]]:
    across = min(across, count)
    down = math.ceil(count / across)
    figure = Figure(figsize=(size[0] * across + 0.6, size[1] * down + 0.3))
    grid = list(figure.subplots(down, across, squeeze=False, **shared).ravel())
    for spare in grid[count:]:
        spare.set_axis_off()
    return figure, grid[:count]


def with_errors(axes: Axes, places: Any, estimates: Sequence[Estimate | None], size: float = 4, **style: Any) -> None:
    finite = [estimate if estimate and math.isfinite(estimate.bits) else None for estimate in estimates]
    bits, errors = np.array([(x.bits, x.standard_error) if x else (np.nan, np.nan) for x in finite]).T
    line = axes.errorbar(places, bits, 2 * errors, **(BARS | style)).lines[0]
    draw_points(axes, places, bits, bounds_of(finite), line.get_color(), size=size)


def bounds_of(estimates: Iterable[Estimate | None]) -> list[Bound]:
    return [estimate.bound if estimate else Bound.NONE for estimate in estimates]


@styled
def plot_estimates(estimates: Mapping[str, Estimate], quantity: str, title: str = "") -> Figure:
    """Draw estimates side by side, with bars of two standard errors. One that is only a bound is a triangle.

    Args:
        estimates: by the name to write under each.
        quantity: what they estimate, for the label of the axis.
        title: the title of the figure.

    Returns:
        The figure.

    Example:
        >>> from neurospec.information import entropy
        >>> estimates = {"coin": entropy(["heads", "tails"] * 500), "die": entropy(list("123456") * 100)}
        >>> plot_estimates(estimates, "entropy").axes[0].get_ylabel()
        'entropy (bits)'
    """
    figure, (axes,) = panels(1, (min(12, max(3.5, 1.1 * len(estimates))), 3))
    with_errors(axes, np.arange(len(estimates)), list(estimates.values()), linestyle="none")
    axes.axhline(0, color=COLOURS[-1], linewidth=0.6)
    every = math.ceil(len(estimates) / 30)
    axes.set_xticks(range(0, len(estimates), every), list(estimates)[::every], rotation=90 * (len(estimates) > 10))
    label = with_key(f"{quantity} (bits)", bounds_of(estimates.values()))
    axes.set(ylabel=label, title=title, xlim=(-0.6, len(estimates) - 0.4))
    return figure


@styled
def plot_layers(rows: Mapping[str, Sequence[Redundancy]]) -> Figure:
    """Draw the total correlation at each node, with a panel for each window and a line for each model.

    Bars are two standard errors. Where the rows have a result for white noise, it is a dashed line.

    Args:
        rows: results of `neurospec.analysis.redundancy.along_layers`, by the model's name in the legend.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec.analysis.redundancy import along_layers
        >>> model = neurospec.load("three_pixel")
        >>> rows = along_layers(model, model.stimuli(count=1000), ["luminance", "dn"])
        >>> figure = plot_layers({"three pixels": rows})
    """
    windows = list(dict.fromkeys(row.window for line in rows.values() for row in line))
    windows = [window for window in windows if window or len(windows) == 1]  # a list of units joins every panel
    nodes = list(dict.fromkeys(row.node for line in rows.values() for row in line))
    figure, grid = panels(len(windows), (max(3.2, 0.5 * len(nodes)), 3), sharey=True)
    for axes, window in zip(grid, windows, strict=True):
        for colour, (name, line) in zip(COLOURS, rows.items(), strict=False):
            shown = [row for row in line if row.window in (window, None)]
            places = [nodes.index(row.node) for row in shown]
            with_errors(axes, places, [row.per_coefficient for row in shown], color=colour, label=name)
            if any(noise := [row.white_noise for row in shown]):
                with_errors(axes, places, noise, color=COLOURS[-1], linestyle="--", label="white noise")
        axes.set_xticks(range(len(nodes)), nodes, rotation=40, ha="right", rotation_mode="anchor")
        axes.set(title=str(window or "all units"), xlim=(-0.5, len(nodes) - 0.5))
    totals = (row.per_coefficient for line in rows.values() for row in line)
    figure.supylabel(with_key(PER_COEFFICIENT, bounds_of(totals)), fontsize="medium")
    grid[0].legend()
    return figure


@styled
def plot_time_course(rows: Sequence[Redundancy]) -> Figure:
    """Draw the total correlation against time, and beside it the change since the first time.

    The change is a paired difference, so it has its own error bars. All bars are two standard errors.

    Args:
        rows: a result of `neurospec.analysis.redundancy.in_time`.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec.analysis.redundancy import in_time
        >>> model = neurospec.load("three_pixel")
        >>> figure = plot_time_course(in_time(model, model.stimuli(count=1000), "wc", [0.5, 10]))
    """
    figure, (axes, changes) = panels(2, (3.8, 3))
    for node in dict.fromkeys(row.node for row in rows):
        shown = [row for row in rows if row.node == node]
        times = [row.time for row in shown]
        with_errors(axes, times, [row.per_coefficient for row in shown], label=node)
        with_errors(changes, times, since_start(shown))
    changes.set(
        xlabel="time", ylabel=with_key("change since the start (bits a coefficient)", bounds_of(since_start(rows)))
    )
    label = with_key(PER_COEFFICIENT, bounds_of(row.per_coefficient for row in rows))
    axes.set(xlabel="time", ylabel=label, title=str(rows[0].window or "all units"))
    axes.legend()
    return figure


@styled
def plot_marginals(marginals: Sequence["Marginal"]) -> Figure:
    """Draw distributions of responses on a logarithmic axis, with a panel for each of the first 24.

    The dashed line is the Gaussian with the same mean and variance.

    Args:
        marginals: a result of `neurospec.analysis.marginals.pooled_marginals`.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec.analysis.marginals import pooled_marginals
        >>> model = neurospec.load("three_pixel")
        >>> figure = plot_marginals(pooled_marginals(model, model.stimuli(count=1000), "dn"))
    """
    shown = marginals[:MOST_PANELS]
    across = 5 if len(shown) > 9 or len(shown) == 5 else 3
    figure, grid = panels(len(shown), (2.4, 1.9), across)
    for axes, marginal in zip(grid, shown, strict=True):
        middles, density = (marginal.edges[1:] + marginal.edges[:-1]) / 2, marginal.density
        axes.plot(middles, np.where(density > 0, density, np.nan), linewidth=1.2)
        log_axis(axes, "y")
        if marginal.sd:
            normal = np.exp(-0.5 * ((middles - marginal.mean) / marginal.sd) ** 2) / (marginal.sd * math.tau**0.5)
            visible = np.where(normal > density[density > 0].min(initial=np.inf) / 2, normal, np.nan)
            axes.plot(middles, visible, "--", color=COLOURS[-1], linewidth=0.8)
        axes.set_title(marginal.node + f", {marginal.part}" * (marginal.part != "all"))
    left_out = f" (the first {len(shown)} of {len(marginals)})" * (len(shown) < len(marginals))
    figure.supxlabel(f"response{left_out}", fontsize="medium")
    figure.supylabel("density", fontsize="medium")
    return figure
