"""One sample's time course as a strip of frames, or as an animation."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from neurospec.errors import InputError, option
from neurospec.files import replacing
from neurospec.operators.spaces import Image, Layout, Pyramid
from neurospec.plots.fields import bands_of, draw_mosaic, equalised
from neurospec.plots.style import ANIMATION, COLOURS, DIVERGING, styled
from neurospec.simulation.result import Result
from neurospec.simulation.time_units import unit_name

__all__ = ["plot_frames", "save_animation"]

STRIP_FRAMES = 6
MOST_CHANNELS = 4  # more than this is a spectrum, which is drawn as its mean
MOST_LINES = 8
MOST_ANIMATED = 250  # frames
MOST_HELD = 2**23  # values
FASTEST_ANIMATION, USUAL_ANIMATION = 50, 20  # frames a second. Browsers slow down a GIF that is any faster


class Excerpt:
    """The first sample of a run, gathered from its blocks. Of a long run it holds every so many times."""

    def __init__(self, blocks: Iterable[Result] = ()) -> None:
        self.parts: list[Result] = []
        for block in blocks:
            self.add(block)

    def add(self, block: Result) -> None:
        if self.parts and (block.place is None or block.place.samples.start):
            return
        block = block.first_trial()
        times, first = block.all_times, block.place.moments.start if block.place else 0
        timed = {name: values[:1] for name, values in block.arrays.items() if block.is_timed(name)}
        size = sum(values[0, 0].size for values in timed.values())
        stride = -(-len(times) // max(MOST_HELD // size, STRIP_FRAMES))
        chosen = slice(-first % stride, None, stride)
        arrays = {name: values[:, chosen].copy() for name, values in timed.items()}
        self.parts.append(replace(block, arrays=arrays, times=np.asarray(block.times)[chosen], place=None))

    def result(self) -> Result:
        first = self.parts[0]
        arrays = {name: np.concatenate([part.arrays[name] for part in self.parts], axis=1) for name in first}
        times = np.concatenate([np.asarray(part.times) for part in self.parts])
        return replace(first, arrays=arrays, times=times, reports={}, origin={})


class _Course(NamedTuple):
    title: str
    values: np.ndarray  # (time, unit)
    layout: Layout

    @property
    def is_picture(self) -> bool:
        return isinstance(self.layout, Image | Pyramid)


def has_pictures(result: Result) -> bool:
    """Whether any field that changes in time is an image or a pyramid."""
    return any(isinstance(result.spaces[name].layout, Image | Pyramid) for name in result if result.is_timed(name))


def time_label(result: Result) -> str:
    return "time" if result.time_unit is None else f"time ({unit_name(result.time_unit)})"


def _moment(result: Result, moment: int) -> str:
    time, unit = np.asarray(result.times)[moment], result.time_unit
    if unit is None:
        return f"t = {time:.4g}"
    return f"{time:.4g} {unit_name(unit)}" if unit in (1, 1e-3) else f"t = {time:.4g} ({time * unit:.3g} s)"


def _courses(result: Result, sample: int) -> Iterator[_Course]:
    result = result.first_trial()
    for name in filter(result.is_timed, result):
        space = result.spaces[name]
        values = result.arrays[name][sample].reshape(-1, *space.shape)
        if len(space.channels) > MOST_CHANNELS:
            yield _Course(f"{name} (mean of channels)", values.mean(axis=1), space.layout)
            continue
        for number, title in enumerate([f"{name}: {channel}" for channel in space.channels] or [name]):
            yield _Course(title, values[:, number], space.layout)


class _Pictures:
    """A field's frames on one scale of colour, so that a change of gain shows."""

    def __init__(self, course: _Course) -> None:
        self.layout = layout = course.layout
        self.values = equalised(course.values, layout) if isinstance(layout, Pyramid) else course.values
        low, peak = float(self.values.min()), float(np.abs(self.values).max()) or 1.0
        self.colours = DIVERGING if low < 0 else "gray"
        self.norm = Normalize(-peak if low < 0 else low if low < peak else 0, peak)

    def _parts(self, moment: int) -> list[np.ndarray]:
        if isinstance(self.layout, Pyramid):
            return bands_of(self.values[moment], self.layout)
        assert isinstance(self.layout, Image)
        return [self.values[moment].reshape(self.layout.rows, self.layout.columns)]

    def draw(self, axes: Axes, moment: int) -> None:
        if isinstance(self.layout, Pyramid):
            draw_mosaic(axes, self._parts(moment), self.layout, self.colours, self.norm)
            for text in list(axes.texts):  # too many to read at this size
                text.remove()
        else:
            axes.imshow(self._parts(moment)[0], self.colours, self.norm)
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="0.7", linewidth=0.5)  # or a white edge would merge with the page

    def show(self, axes: Axes, moment: int) -> None:
        for picture, values in zip(axes.images, self._parts(moment), strict=True):
            picture.set_data(values)

    def add_key(self, axes: Axes) -> None:
        label = "of each scale's peak" if isinstance(self.layout, Pyramid) else ""
        key = ScalarMappable(self.norm, self.colours)
        axes.figure.colorbar(key, cax=axes.inset_axes((1.04, 0, 0.05, 1)), label=label)


def _draw_traces(axes: Axes, result: Result, course: _Course) -> None:
    values, times = course.values, np.asarray(result.times)
    if values.shape[1] <= MOST_LINES:
        axes.plot(times, values, linewidth=1)
    else:
        axes.fill_between(times, *np.percentile(values, [5, 95], axis=1), alpha=0.25, linewidth=0)
        axes.plot(times, values.mean(axis=1), linewidth=1)
    axes.set(xlabel=time_label(result), ylabel="response" if values.shape[1] <= MOST_LINES else "mean, 5% to 95%")


@styled
def plot_frames(result: Result, sample: int = 0, count: int = STRIP_FRAMES) -> Figure:
    """Draw one sample's time course, with a row for each field that changes in time.

    An image or a pyramid gets a strip of frames on one scale of colour. Every row also has the responses against time:
    a line for each of up to eight units, or else their mean and the range from 5% to 95%.

    Args:
        result: a simulation with `time`. If it has trials, the first is drawn.
        sample: the index of the sample to draw.
        count: the number of frames in a strip. They are evenly spread over the times that were kept.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> result = neurospec.load("three_pixel").simulate([[0.2, 0.3, 0.5]], "wc", time=[0, 1, 2])  # doctest: +SKIP
        >>> figure = plot_frames(result)  # doctest: +SKIP
    """
    courses, times = list(_courses(result, sample)), np.asarray(result.times)
    moments = np.unique(np.linspace(0, len(times) - 1, count).round().astype(int))
    figure = Figure(figsize=(1.4 * len(moments) + 3.6, 2.1 * len(courses)))
    for row, course in zip(figure.subfigures(len(courses), 1, squeeze=False)[:, 0], courses, strict=True):
        row.suptitle(course.title, x=0.005, ha="left", fontsize="large")
        if not course.is_picture:
            _draw_traces(row.subplots(), result, course)
            continue
        *panels, traces = row.subplots(1, len(moments) + 1, width_ratios=[1] * len(moments) + [1.8])
        pictures = _Pictures(course)
        for axes, moment in zip(panels, moments, strict=True):
            pictures.draw(axes, moment)
            axes.set_title(_moment(result, moment), fontsize=8)
        pictures.add_key(panels[-1])
        _draw_traces(traces, result, course)
    return figure


def check_animation(path: str | os.PathLike[str], times: np.ndarray | None) -> None:
    if Path(path).suffix.lower() != ANIMATION:
        raise InputError(f"An animation's name ends in {ANIMATION}, not as {path} does.")
    if times is None or len(times) < 2:
        time = option("time=...", "--time")
        raise InputError(f"An animation needs a time course of at least two times: give a movie, or {time}.")


@styled
def save_animation(result: Result, path: str | os.PathLike[str], sample: int = 0) -> None:
    """Write one sample's time course as an animated GIF, of up to 250 evenly spaced times.

    If the spec has a `time_unit`, it plays in real time, within a range of 1 to 50 frames a second. Otherwise it plays
    at 20 frames a second.

    Args:
        result: a simulation with at least two times. If it has trials, the first is drawn.
        path: the file to write, whose name ends in `.gif`.
        sample: the index of the sample to draw.

    Example:
        >>> import neurospec
        >>> result = neurospec.load("three_pixel").simulate([[0.2, 0.3, 0.5]], "wc", time=[0, 1, 2])  # doctest: +SKIP
        >>> save_animation(result, "course.gif")  # doctest: +SKIP
    """
    check_animation(path, result.times)
    courses, times = list(_courses(result, sample)), np.asarray(result.times)
    clock = np.linspace(times[0], times[-1], min(len(times), MOST_ANIMATED))
    moments = np.searchsorted(times, clock + 1e-6 * (clock[1] - clock[0]), "right") - 1
    rate = USUAL_ANIMATION if result.time_unit is None else 1 / ((clock[1] - clock[0]) * result.time_unit)
    across = min(len(courses), 4)
    down = -(-len(courses) // across)
    figure = Figure(figsize=(3 * across, 0.3 + 2.4 * down), dpi=80)
    shown, cursors = [], []
    for number, course in enumerate(courses):
        axes = figure.add_subplot(down, across, number + 1, title=course.title)
        if course.is_picture:
            pictures = _Pictures(course)
            pictures.draw(axes, 0)
            pictures.add_key(axes)
            shown.append((axes, pictures))
        else:
            _draw_traces(axes, result, course)
            cursors.append(axes.axvline(times[0], color=COLOURS[-1]))
    title = figure.suptitle(_moment(result, 0))
    figure.draw_without_rendering()
    figure.set_layout_engine(None)  # so that nothing shifts from frame to frame
    writer = PillowWriter(fps=float(np.clip(rate, 1, FASTEST_ANIMATION)))  # type: ignore[arg-type]
    with replacing(path) as scratch, writer.saving(figure, scratch, figure.dpi):
        for moment in moments:
            title.set_text(_moment(result, moment))
            for axes, pictures in shown:
                pictures.show(axes, moment)
            for cursor in cursors:
                cursor.set_xdata([times[moment]] * 2)
            writer.grab_frame()
