"""How every figure shows that a value is only a bound: by the shape of its point, and by a key in an axis's label."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from neurospec.uncertainty import Bound

UPRIGHT = {Bound.NONE: "o", Bound.LOWER: "^", Bound.UPPER: "v", Bound.UNKNOWN: "o"}
SIDEWAYS = UPRIGHT | {Bound.LOWER: ">", Bound.UPPER: "<"}
KEYS = {Bound.LOWER: "at least", Bound.UPPER: "at most", Bound.UNKNOWN: "nominal, not measured"}
GLYPHS = {Bound.LOWER: "▶", Bound.UPPER: "◀", Bound.UNKNOWN: "○"}  # a y label is turned, and its triangles with it


def draw_points(
    axes: Axes, x: Any, y: Any, bounds: Sequence[Bound], colour: Any, *, sideways: bool = False, size: float = 4
) -> None:
    """A triangle points to where the truth lies. A value that is neither a measurement nor a bound is hollow."""
    x, y = np.asarray(x), np.asarray(y)
    for bound in dict.fromkeys(bounds):
        chosen, marker = np.array([one is bound for one in bounds]), (SIDEWAYS if sideways else UPRIGHT)[bound]
        look: dict[str, Any] = {"markerfacecolor": "white" if bound is Bound.UNKNOWN else colour, "zorder": 3}
        axes.plot(x[chosen], y[chosen], marker, color=colour, markersize=size * (1 if marker == "o" else 1.3), **look)


def with_key(label: str, bounds: Iterable[Bound]) -> str:
    """An axis's label, with a second line that explains the points."""
    present = set(bounds)
    key = "   ".join(f"{GLYPHS[bound]} {words}" for bound, words in KEYS.items() if bound in present)
    return f"{label}\n{key}" if key else label
