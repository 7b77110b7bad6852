"""The figure of `neurospec threshold`."""

from typing import Any

import numpy as np
from cycler import cycler
from matplotlib.figure import Figure

from neurospec.lab.threshold_table import Condition, Psychometric, ThresholdTable
from neurospec.lab.viewing import settings_in
from neurospec.plots.style import COLOURS, log_axis, styled

__all__ = ["plot_thresholds"]

LOOKS = cycler(linestyle=["-", "--", "-."]) * cycler(color=COLOURS)


@styled
def plot_thresholds(found: ThresholdTable) -> Figure:
    """Draw thresholds against the numeric condition that takes the most values, as `neurospec threshold --plot` does.

    If the table has psychometric functions, they are drawn in a second panel. Thresholds of 0 or infinity are not
    drawn, and the title counts them.

    Args:
        found: a result of `neurospec.lab.threshold_table.tabulate`.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec.lab import observer_of
        >>> from neurospec.lab.threshold_table import combinations, tabulate
        >>> observer = observer_of(neurospec.load("standard_observer"))
        >>> patterns = [f"gabor:frequency={frequency}" for frequency in (2, 4, 8)]
        >>> conditions = combinations(observer, patterns, [None], [0], [0.5])
        >>> figure = plot_thresholds(tabulate(observer, conditions))
    """
    figure = Figure(figsize=(11.5 if found.psychometric else 5.5, 4))
    panels = figure.subplots(1, 2 if found.psychometric else 1, squeeze=False)[0]
    for axes in panels:
        axes.set_prop_cycle(LOOKS)
    described = [_settings(condition) for condition in found.conditions]
    keys = dict.fromkeys(key for settings in described for key in settings)
    counts = {key: len({settings.get(key) for settings in described}) for key in keys}
    varying = [key for key in keys if counts[key] > 1] or ["pattern"]
    numeric = [key for key in varying if all(isinstance(settings.get(key), float) for settings in described)]
    contrasts = np.where(np.isfinite(found.contrasts) & (found.contrasts > 0), found.contrasts, np.nan)
    labels = [_label(settings, varying) for settings in described]
    if numeric:
        _curves(panels[0], described, contrasts, max(numeric, key=counts.__getitem__), varying)
    else:
        panels[0].plot(contrasts, "o")
        panels[0].set_xticks(range(len(labels)), labels, rotation=45, ha="right", fontsize=7)
    missing = int(np.isnan(contrasts).sum())
    panels[0].set(ylabel=f"{found.measure} contrast", title=f"{missing} at 0 or inf, not drawn" if missing else "")
    if missing < len(contrasts):
        log_axis(panels[0], "y")
        panels[0].set_ylim(np.nanmin(contrasts) / 1.6, np.nanmax(contrasts) * 1.6)
        _ticks(panels[0].yaxis)
    if found.psychometric:
        _psychometric(panels[1], found.psychometric, labels)
    return figure


def _settings(condition: Condition) -> dict[str, Any]:
    settings: dict[str, Any] = {"pedestal": float(condition.pedestal), "background": float(condition.background)}
    for role, text in (("pattern", condition.pattern), ("mask", condition.mask or "none")):
        name, given = settings_in(text)
        settings[role] = name
        settings |= {key if role == "pattern" else f"mask {key}": value for key, value in given.items()}
    return settings


def _label(settings: dict[str, Any], keys: list[str]) -> str:
    words = []
    for key in filter(settings.__contains__, keys):
        value = settings[key]
        if isinstance(value, float):
            words.append(f"{key.removeprefix('mask ') if 'mask' in keys else key} {value:g}")
        elif key == "mask":
            words.append("no mask" if value == "none" else f"mask: {value}")
        else:
            words.append(value)
    return ", ".join(words)


def _ticks(axis: Any) -> None:
    from matplotlib.ticker import LogLocator

    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))


def _curves(axes: Any, described: list[dict[str, Any]], contrasts: np.ndarray, along: str, varying: list[str]) -> None:
    places = np.array([settings[along] for settings in described])
    others = np.array([_label(settings, [key for key in varying if key != along]) for settings in described])
    is_log = not along.endswith(("orientation", "phase")) and places.min() >= 0 and (places > 0).sum() > 1
    for label in dict.fromkeys(others):
        rows = np.flatnonzero(others == label)
        rows = rows[np.argsort(places[rows])]
        at_zero = is_log & (places[rows] == 0)
        (line,) = axes.plot(places[rows[~at_zero]], contrasts[rows[~at_zero]], marker="o", label=label)
        for level in contrasts[rows[at_zero]]:
            axes.axhline(level, color=line.get_color(), linestyle=":")
    if is_log:
        log_axis(axes, "x")
        _ticks(axes.xaxis)
    axes.set(xlabel=along + " (dotted: at 0)" * bool(is_log and places.min() == 0))
    if 1 < len(set(others)) <= len(LOOKS):
        axes.legend(fontsize=8)


def _psychometric(axes: Any, curves: Psychometric, labels: list[str]) -> None:
    lines = [axes.plot(*points, marker=".")[0] for points in zip(curves.contrasts, 100 * curves.correct, strict=True)]
    axes.axhline(100 / curves.alternatives, color="0.45", linestyle=":")
    log_axis(axes, "x")
    axes.set(xlabel="contrast", ylabel=f"% correct of {curves.alternatives} alternatives")
    if len(labels) <= len(LOOKS):
        axes.legend(lines, labels, fontsize=7, loc="upper left", bbox_to_anchor=(1, 1))
