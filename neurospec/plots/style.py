"""How every figure is made and saved. No global state of matplotlib is touched."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import matplotlib
from cycler import cycler
from matplotlib.figure import Figure

from neurospec.errors import InputError
from neurospec.files import check_output, replacing

__all__ = ["save"]

FORMATS = (".png", ".pdf", ".svg")
ANIMATION = ".gif"
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")  # Okabe & Ito
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with $ in it stays text
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "image.interpolation": "nearest",
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
    "savefig.dpi": 150,
    "pdf.fonttype": 42,
}

Arguments = ParamSpec("Arguments")
Made = TypeVar("Made")


def styled(draw: Callable[Arguments, Made]) -> Callable[Arguments, Made]:
    """Decorate a function that makes a Figure. Use `log_axis` for logarithmic axes."""

    @wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> Made:
        with matplotlib.rc_context(STYLE):
            return draw(*arguments, **options)

    return drawn


def log_axis(axes: Any, which: str) -> None:
    """Make "x", "y" or "xy" logarithmic. The default tick labels are mathtext, which the style turns off."""
    from matplotlib.ticker import FuncFormatter, NullFormatter

    for letter in which:
        axes.set(**{f"{letter}scale": "log"})
        axis = getattr(axes, f"{letter}axis")
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())


def panel_grid(count: int, columns: int, height: float) -> tuple[Figure, list[Any]]:
    """A figure with so many axes, in rows of this height."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(3 * columns, 4.5), height * rows + 0.3))
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def check_path(path: str | os.PathLike[str], may_move: bool = False) -> None:
    """Refuse a figure's name before the work that it would show."""
    formats = (*FORMATS, ANIMATION) if may_move else FORMATS
    if Path(path).suffix.lower() not in formats:
        raise InputError(f"A figure's name ends in {', '.join(formats)}, not as {path} does.")
    check_output(path)


@styled
def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure to a file, at 150 dots an inch. The file appears only once it is complete.

    Args:
        figure: a figure from any of the plotting functions.
        path: the file to write, whose name ends in `.png`, `.pdf` or `.svg`.

    Example:
        >>> save(Figure(), "empty.pdf")  # doctest: +SKIP
    """
    check_path(path)
    with replacing(path) as scratch:
        figure.savefig(scratch)
