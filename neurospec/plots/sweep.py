"""A sweep's figure: a panel for each measure, with curves or, where there would be too many, a map."""

import itertools
from functools import reduce
from typing import Any

import numpy as np
import xarray
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from neurospec.analysis.sweep.measures import BOUND_PARTS
from neurospec.analysis.sweep.points import DONE
from neurospec.analysis.sweep.result import STATUS, headlines
from neurospec.errors import InputError
from neurospec.plots.style import COLOURS, SEQUENTIAL, log_axis, styled
from neurospec.uncertainty import Bound

__all__ = ["plot_sweep"]

MOST_CURVES, MOST_PANELS, MOST_TICKS, MOST_MARKERS = 6, 12, 16, 40
PANELS_A_ROW, LONGEST_LABEL = 3, 40
WIDE_RANGE = 200  # positive values that span this factor get a logarithmic scale


@styled
def plot_sweep(result: xarray.Dataset, measures: list[str] | None = None) -> Figure:
    """Draw a sweep, with a panel for each measure.

    The longest numeric axis of the sweep runs across each panel. Each combination of the other axes is a curve, or a
    row of a map if there are more than six. Points that failed are crosses. A bar is the measure's own interval if it
    has one, and otherwise two standard errors.

    Args:
        result: a result of `neurospec.analysis.sweep.sweep` or `open_sweep`.
        measures: the names of the result's variables to draw. By default, the first 12 measures that have one number at
            each point.

    Returns:
        The figure.

    Example:
        >>> from neurospec.analysis.sweep import sweep
        >>> found = sweep("three_pixel", {"dn.gamma": [0.5, 0.7]}, "mean:dn", [[0.2, 0.3, 0.5]])
        >>> figure = plot_sweep(found)
    """
    names = measures or headlines(result)[:MOST_PANELS]
    if not names:
        raise InputError("This sweep has no measure that is one number a point, so there is nothing to draw.")
    if not result[STATUS].dims:
        result = result.expand_dims(point=[""])
    axes = list(map(str, result[STATUS].dims))
    across = max(axes, key=lambda axis: (_is_numeric(result[axis]) and result.sizes[axis] > 1, result.sizes[axis]))
    others = [axis for axis in axes if axis != across]
    result = result.sortby([axis for axis in axes if _is_numeric(result[axis])]).transpose(*others, across, ...)
    combinations = itertools.product(*(result[axis].values for axis in others))
    rows = [", ".join(map(_text, combination)) for combination in combinations]

    columns = min(len(names), PANELS_A_ROW)
    lines = -(-len(names) // columns)
    figure = Figure(figsize=(4 * columns + 1.6, 3.2 * lines + 0.3))
    for number, name in enumerate(names):
        panel = figure.add_subplot(lines, columns, number + 1)
        parts = {
            part: result[f"{name}{part}"].values.reshape(len(rows), -1)
            for part in ("", ".standard_error", ".low", ".high", ".null")
            if f"{name}{part}" in result
        }
        failed = np.isnan(parts[""]) & (result[STATUS].values.reshape(len(rows), -1) != DONE)
        units = _units(result, name)
        if len(rows) <= MOST_CURVES:
            _curves(panel, result[across], parts, failed)
            panel.set_ylabel(units)
        else:
            _map(panel, result[across], rows, parts[""], failed, units)
            panel.set_ylabel(", ".join(others))
        panel.set(title=_title(result[name]), xlabel=across)

    key = [
        Line2D([], [], color=c, label=row)
        for c, row in zip(COLOURS, rows, strict=False)
        if 1 < len(rows) <= MOST_CURVES
    ]
    title = ", ".join(others) if key else None
    if len(rows) <= MOST_CURVES and any(f"{name}.null" in result for name in names):
        key.append(Line2D([], [], color="grey", linestyle="--", label="no interaction"))
    if failures := sorted(set(result[STATUS].values.ravel()) - {DONE}):
        key.append(Line2D([], [], color="black", marker="x", linestyle="", label=",\n".join(failures)))
    if key:
        figure.legend(handles=key, title=title, loc="outside right upper")
    return figure


def _title(values: xarray.DataArray) -> str:
    in_full = values.attrs.get("measure", "")
    return in_full if in_full.startswith(str(values.name)) and len(in_full) <= LONGEST_LABEL else str(values.name)


def _is_numeric(axis: xarray.DataArray) -> bool:
    return axis.dtype.kind in "iuf"


def _text(value: Any) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())
    return text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - 1]}…"


def _is_geometric(rising: np.ndarray) -> bool:
    """Whether the steps are more even on a logarithmic scale."""
    if len(rising) < 3 or not 0 < 10 * rising[0] <= rising[-1]:
        return False
    on_log, on_linear = (np.ptp(np.diff(x)) / np.ptp(x) for x in (np.log(rising), rising))
    return bool(on_log < on_linear)


def _units(result: xarray.Dataset, name: str) -> str:
    """With "at least", or the like, if the measure is only a bound."""
    bounds = (bound for bound, part in BOUND_PARTS.items() if f"{name}.{part}" in result)
    words = reduce(Bound.plus, bounds, Bound.NONE).words
    return ", ".join(filter(None, (result[name].attrs.get("units", ""), words)))


def _is_wide(values: np.ndarray) -> bool:
    finite = values[np.isfinite(values)]
    return bool(finite.size and finite.min() > 0 and finite.max() > WIDE_RANGE * finite.min())


def _curves(panel: Any, across: xarray.DataArray, parts: dict[str, np.ndarray], failed: np.ndarray) -> None:
    values, is_numeric = parts[""], _is_numeric(across)
    x = across.values if is_numeric else np.arange(len(across))
    error = 2 * parts.get(".standard_error", np.full(values.shape, np.nan))
    low, high = parts.get(".low", values - error), parts.get(".high", values + error)
    marker = "o" if len(x) <= MOST_MARKERS or not is_numeric else ""
    for row, colour in zip(range(len(values)), COLOURS, strict=False):
        panel.plot(x, values[row], color=colour, marker=marker, markersize=4, linestyle="-" if is_numeric else "")
        panel.vlines(x, low[row], high[row], color=colour, linewidth=1, alpha=0.6)
        if ".null" in parts:
            panel.plot(x, parts[".null"][row], "--" if is_numeric else "_", color=colour, linewidth=1, markersize=12)
        height = np.full(failed[row].sum(), 0.97 - 0.05 * row)
        panel.plot(x[failed[row]], height, "x", color=colour, transform=panel.get_xaxis_transform())
    if _is_wide(np.append(values, parts.get(".null", ()))):
        log_axis(panel, "y")
    if not is_numeric:
        _name_ticks(panel.xaxis, list(map(_text, across.values)), slanted=True)
        panel.set_xlim(-0.5, len(x) - 0.5)
        return
    if _is_geometric(x):
        log_axis(panel, "x")
    panel.update_datalim(np.column_stack([x, np.ones(len(x))]), updatey=False)
    panel.autoscale_view()


def _map(
    panel: Any, across: xarray.DataArray, rows: list[str], values: np.ndarray, failed: np.ndarray, units: str
) -> None:
    norm = "log" if _is_wide(values) else None
    image = panel.imshow(values, cmap=SEQUENTIAL, norm=norm, origin="lower", aspect="auto")
    bar = panel.figure.colorbar(image, label=units, format=FuncFormatter(lambda value, _: f"{value:g}"))
    bar.minorticks_off()
    panel.plot(*np.nonzero(failed)[::-1], "x", color="black", markersize=min(6, 150 / max(values.shape)))
    _name_ticks(panel.xaxis, list(map(_text, across.values)), slanted=True)
    _name_ticks(panel.yaxis, rows, slanted=False)


def _name_ticks(axis: Any, names: list[str], slanted: bool) -> None:
    step = -(-len(names) // MOST_TICKS)
    slant = {"rotation": 40, "horizontalalignment": "right", "rotation_mode": "anchor"} if slanted else {}
    axis.set_ticks(range(0, len(names), step), names[::step], **slant)
