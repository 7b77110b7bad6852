"""One stimulus through every layer, or one sample's time course."""

import numpy as np
from matplotlib.figure import Figure

from neurospec.operators.spaces import Pyramid
from neurospec.plots.fields import draw_field
from neurospec.plots.movies import MOST_CHANNELS, MOST_LINES, has_pictures, plot_frames, time_label
from neurospec.plots.style import SEQUENTIAL, styled
from neurospec.simulation.result import Result

__all__ = ["plot_layers", "plot_result", "plot_time_course"]

ACROSS, PYRAMIDS_ACROSS = 4, 3
WIDTH = 12  # inches


def plot_result(result: Result, sample: int = 0) -> Figure:
    """Draw one sample of a result in the way that suits it: its layers, its frames or its time course.

    Args:
        result: what `Model.simulate` returned.
        sample: the position of the sample to draw.

    Example:
        >>> import neurospec
        >>> figure = plot_result(neurospec.load("three_pixel").simulate([[0.2, 0.3, 0.5]], keep="dn"))
        >>> figure.axes[0].get_title()
        'dn'
    """
    if result.times is None:
        return plot_layers(result, sample)
    return (plot_frames if has_pictures(result) else plot_time_course)(result, sample)


@styled
def plot_layers(result: Result, sample: int = 0) -> Figure:
    """Draw one sample at every node that was kept. Colours follow the square root of each response.

    Args:
        result: a result of steady states.
        sample: the position of the sample to draw.

    Example:
        >>> import neurospec
        >>> len(plot_layers(neurospec.load("three_pixel").simulate([[0.2, 0.3, 0.5]], keep=["dn", "wc"])).axes)
        2
    """
    panels = []
    for name, space in result.spaces.items():
        values = result.arrays[name][sample].reshape(space.shape)
        if len(space.channels) > MOST_CHANNELS:
            panels.append((f"{name} (mean of channels)", values.mean(axis=0), space.layout))
        else:
            titles = [f"{name}: {channel}" for channel in space.channels] or [name]
            panels += [(title, row, space.layout) for title, row in zip(titles, values, strict=True)]
    rows: list[list] = []
    for panel in panels:
        is_wide = isinstance(panel[2], Pyramid)
        most = PYRAMIDS_ACROSS if is_wide else ACROSS
        if not rows or is_wide != isinstance(rows[-1][0][2], Pyramid) or len(rows[-1]) == most:
            rows.append([])
        rows[-1].append(panel)
    heights = [min(4.0, 0.6 + 5 / len(row)) if isinstance(row[0][2], Pyramid) else 2.6 for row in rows]
    figure = Figure(figsize=(WIDTH, sum(heights)))
    strips = figure.subfigures(len(rows), 1, height_ratios=heights, squeeze=False)[:, 0]
    for strip, row in zip(strips, rows, strict=True):
        for axes, (title, values, layout) in zip(strip.subplots(1, len(row), squeeze=False)[0], row, strict=True):
            draw_field(axes, values, layout, compress=True)
            axes.set_title(title)
    return figure


@styled
def plot_time_course(result: Result, sample: int = 0) -> Figure:
    """Draw each field against time, and the phase plane if there are exactly two quantities to plot.

    Args:
        result: a time course.
        sample: the position of the sample to draw.

    Example:
        >>> import neurospec
        >>> course = neurospec.load("three_pixel").simulate([[0.2, 0.3, 0.5]], keep="wc", time=1)
        >>> plot_time_course(course).axes[0].get_ylabel()
        'response'
    """
    times = np.asarray(result.times)
    courses = {name: result.arrays[name][sample].reshape(len(times), -1) for name in result if result.is_timed(name)}
    traces = {
        f"{name}[{k}]" if c.shape[1] > 1 else name: c[:, k]
        for name, c in courses.items()
        for k in range(min(c.shape[1], 3))
    }
    inner = {name: trace for name, trace in traces.items() if "." in name}
    plane = next((pair for pair in (inner, traces) if len(pair) == 2), None)
    count = len(courses) + bool(plane)
    across = min(count, 3)
    figure = Figure(figsize=(4 * across, 3 * -(-count // across)))
    panels = [figure.add_subplot(-(-count // across), across, k + 1) for k in range(count)]
    for axes, (name, course) in zip(panels, courses.items(), strict=False):
        if course.shape[1] <= MOST_LINES:
            axes.plot(times, course)
            axes.set(ylabel="response")
        else:
            units = np.arange(course.shape[1])[:: -(-course.shape[1] // 1000)]
            mesh = axes.pcolormesh(times, units, course[:, units].T, cmap=SEQUENTIAL, rasterized=True)
            figure.colorbar(mesh, label="response")
            axes.set(ylabel="unit")
        axes.set(title=name, xlabel=time_label(result))
    if plane:
        (across_name, x), (up_name, y) = plane.items()
        panels[-1].plot(x, y)
        panels[-1].plot(x[0], y[0], "o", label="start")
        panels[-1].set(title="phase plane", xlabel=across_name, ylabel=up_name)
        panels[-1].legend()
    return figure
