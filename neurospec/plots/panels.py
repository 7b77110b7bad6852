"""Figures of several panels: curves, maps, wavelet mosaics, clouds of points and intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from neurospec.operators.spaces import Pyramid, coordinate
from neurospec.plots.bounds import draw_points, with_key
from neurospec.plots.fields import bands_of, draw_mosaic
from neurospec.plots.information import panels
from neurospec.plots.style import COLOURS, DIVERGING, SEQUENTIAL, log_axis, styled
from neurospec.uncertainty import Bound, Measured


class Curve(NamedTuple):
    x: Any
    y: Any
    band: tuple[Any, Any] | None = None
    bounds: Sequence[Bound] = ()


@dataclass(frozen=True)
class Curves:
    title: str
    xlabel: str
    ylabel: str
    curves: Mapping[str, Curve]
    log: str = ""  # "x", "y" or "xy"
    marker: str = ""


@dataclass(frozen=True)
class Map:
    title: str
    values: np.ndarray  # (x, y), with NaN where there is none
    unit: str  # maps with one unit and one `scale` share their colours
    scale: str = ""


def curve_of(x: Any, values: Sequence[Measured]) -> Curve:
    y, low, high = zip(*values, strict=True)
    return Curve(x, y, (low, high), [one.bound for one in values])


@styled
def plot_curves(shown: Sequence[Curves], across: int = 3, **shared: Any) -> Figure:
    figure, grid = panels(len(shown), (3.6, 2.9), across, **shared)
    for axes, panel in zip(grid, shown, strict=True):
        for name, (x, y, band, bounds) in panel.curves.items():
            y = np.where(np.greater(y, 0), y, np.nan) if "y" in panel.log else y
            (line,) = axes.plot(x, y, label=name, linewidth=1.3)
            if panel.marker or set(bounds) - {Bound.NONE}:
                draw_points(axes, x, y, bounds or [Bound.NONE] * len(x), line.get_color())
            if band:
                axes.fill_between(x, *band, color=line.get_color(), alpha=0.15, lw=0)
        log_axis(axes, panel.log)
        label = with_key(panel.ylabel, (bound for curve in panel.curves.values() for bound in curve.bounds))
        axes.set(title=panel.title, xlabel=panel.xlabel, ylabel=label)
        if len(panel.curves) > 1:
            axes.legend(fontsize=8)
    return figure


@styled
def plot_branches(shown: Mapping[str, Mapping[str, Mapping[str, Measured]]], ylabel: str, branches: int) -> Figure:
    """By panel, line and layer. The last `branches` layers all follow the one before them."""
    figure, grid = panels(len(shown), (4.2, 3.4), across=2)
    for axes, (title, lines) in zip(grid, shown.items(), strict=True):
        for index, (colour, (name, values)) in enumerate(zip(COLOURS, lines.items(), strict=False)):
            x, fork = np.arange(len(values)) + 0.1 * (index - (len(lines) - 1) / 2), len(values) - branches
            y, low, high = np.array([(one.value, one.low, one.high) for one in values.values()]).T
            axes.plot(x[:fork], y[:fork], color=colour, linewidth=1.2, label=name)
            for end in range(fork, len(values)):
                axes.plot(x[[fork - 1, end]], y[[fork - 1, end]], ":", color=colour, linewidth=1)
            axes.vlines(x, low, high, colour, linewidth=0.8)
            draw_points(axes, x, y, [one.bound for one in values.values()], colour)
            axes.set_xticks(range(len(values)), list(values), rotation=35, ha="right", rotation_mode="anchor")
        axes.axhline(0, color=COLOURS[-1], linewidth=0.6)
        axes.set_title(title)
        axes.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.3), ncols=len(lines))
    bounds = (one.bound for lines in shown.values() for values in lines.values() for one in values.values())
    figure.supylabel(with_key(ylabel, bounds), fontsize="medium")
    return figure


@styled
def plot_maps(maps: Sequence[Map], centres: np.ndarray, xlabel: str, ylabel: str, across: int = 3) -> Figure:
    """Square grids with these centres on both axes. Values of both signs get a diverging map, centred on 0."""
    figure, grid = panels(len(maps), (3.5, 2.8), across)
    half = (centres[1] - centres[0]) / 2
    low, high = centres[0] - half, centres[-1] + half
    for axes, one in zip(grid, maps, strict=True):
        alike = np.ma.masked_invalid([m.values for m in maps if (m.unit, m.scale) == (one.unit, one.scale)])
        least, most = (float(alike.min()), float(alike.max())) if alike.count() else (0, 1)
        peak = max(-least, most)
        is_signed = min(-least, most) > 0.05 * peak
        colours, norm = (DIVERGING, Normalize(-peak, peak)) if is_signed else (SEQUENTIAL, Normalize(least, most))
        picture = axes.imshow(one.values.T, colours, norm, origin="lower", extent=(low, high, low, high))
        axes.set(title=one.title, xlabel=xlabel, ylabel=ylabel, facecolor="0.8")
        axes.locator_params(nbins=5)
        figure.colorbar(picture, ax=axes, label=one.unit, shrink=0.85)
    return figure


@styled
def plot_mosaics(
    fields: Mapping[str, np.ndarray], layout: Pyramid, units: Sequence[str] = (), marked: int | None = None
) -> Figure:
    """With `units`, each has a colour bar; without, the fields are masks. A cross marks one unit."""
    figure, grid = panels(len(fields), (4.6, 2.4) if units else (3.6, 2.1), across=3)
    place = None if marked is None else tuple(coordinate(layout, axis)[marked] for axis in ("band", "row", "column"))  # type: ignore[index]
    for index, (axes, (title, values)) in enumerate(zip(grid, fields.items(), strict=True)):
        norm = Normalize(min(0, float(np.min(values))), float(np.max(values)))
        picture = draw_mosaic(axes, bands_of(values, layout), layout, SEQUENTIAL, norm, place)
        if units:
            figure.colorbar(picture, ax=axes, label=units[index], shrink=0.75, aspect=12)
        axes.set_title(title)
    return figure


@styled
def plot_clouds(clouds: Mapping[str, tuple[np.ndarray, Sequence[str]]]) -> Figure:
    """Points (sample, 3) with their axes' names: in depth above, and along the first axis below."""
    figure = Figure(figsize=(3.3 * len(clouds), 6))
    figure.set_layout_engine("constrained", rect=(0, 0, 0.97, 1))  # which overlooks the label of a third axis
    for index, (title, (points, names)) in enumerate(clouds.items()):
        limits = np.quantile(points, [0.005, 0.995], axis=0)
        x, y, z = points[((points >= limits[0]) & (points <= limits[1])).all(axis=1)].T
        deep: Any = figure.add_subplot(2, len(clouds), index + 1, projection="3d")
        deep.scatter(x, y, z, s=1.5, lw=0, alpha=0.4, rasterized=True)
        deep.set(title=title, xlabel=names[0], ylabel=names[1], zlabel=names[2])
        deep.set_box_aspect(None, zoom=0.8)
        deep.locator_params(nbins=2)
        deep.xaxis.labelpad, deep.yaxis.labelpad, deep.zaxis.labelpad = 1, 4, 8
        deep.tick_params(labelsize=7, pad=0)
        flat = figure.add_subplot(2, len(clouds), len(clouds) + index + 1)
        flat.scatter(y, z, s=2, lw=0, alpha=0.35, rasterized=True)
        flat.set(xlabel=names[1], ylabel=names[2])
        flat.locator_params(nbins=4)
    return figure


@styled
def plot_intervals(values: Mapping[str, Measured], xlabel: str) -> Figure:
    """Named values from the top down, with their intervals."""
    figure = Figure(figsize=(7, 1.1 + 0.28 * len(values)))
    axes = figure.add_subplot()
    axes.axvline(0, color=COLOURS[-1], linewidth=0.6)
    for place, one in enumerate(values.values()):
        axes.plot([one.low, one.high], [place, place], color=COLOURS[0])
        draw_points(axes, [one.value], [place], [one.bound], COLOURS[0], sideways=True, size=6)
    axes.set_yticks(range(len(values)), list(values))
    axes.set(xlabel=with_key(xlabel, (one.bound for one in values.values())), ylim=(len(values) - 0.5, -0.5))
    return figure
