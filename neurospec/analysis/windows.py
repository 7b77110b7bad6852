"""Which units make one sample: windows that slide over an image or a pyramid, or all the units of a list."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.errors import InputError, suggestion
from neurospec.operators.spaces import Image, Layout, Level, Pyramid

__all__ = ["PAPER_WINDOWS", "Window"]

KINDS = ("dense", "sparse")
BORDER = 4  # pixels, trimmed where the window leaves room: pools and filters differ near a patch's edge
PYRAMID_SPAN = 0.8  # a coefficient reaches beyond its own place, so a dense window holds a narrower block of them


@dataclass(frozen=True)
class Window:
    """A square that slides over an image or a pyramid. The units within it make one sample.

    In a pyramid it takes every orientation of the two coarsest scales. A dense window there covers 0.8 of its size,
    and takes one low-pass coefficient too.

    Args:
        kind: "dense" takes every place in the square. "sparse" takes its four corners and its centre.
        size: the side of the square, in pixels. It is at least 2, or 3 for a sparse window.

    Example:
        >>> print(Window("sparse", 12))
        sparse 12 px
        >>> pyramid = Pyramid(Image(40, 40), scales=3, orientations=4)
        >>> [window.units(pyramid).shape[1] for window in PAPER_WINDOWS]
        [81, 181, 321, 40, 40, 40]
    """

    kind: str = "dense"
    size: int = 10

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"There is no window {self.kind!r}.{suggestion(self.kind, KINDS)}")
        if not isinstance(self.size, int | np.integer) or self.size < 2 + (self.kind == "sparse"):
            raise InputError(f"A window's size is a whole number of pixels: 2 or more, 3 if sparse, not {self.size!r}.")

    def __str__(self) -> str:
        return f"{self.kind} {self.size} px"

    def as_dict(self) -> dict[str, Any]:
        """Return the kind and the size as a dictionary, ready for JSON."""
        return vars(self).copy()

    def units(self, layout: Layout) -> np.ndarray:
        """List the units in the window, at each position that it slides to.

        Args:
            layout: how a node's units are arranged, as in `model.spaces([node])[node].layout`.

        Returns:
            Indices into the flattened node, with shape (position, unit in the window). A plain list of units has one
            position, which holds them all.
        """
        if not isinstance(layout, Image | Pyramid):
            return np.arange(layout.size)[None]
        image = layout.image if isinstance(layout, Pyramid) else layout
        if self.size > min(image.rows, image.columns):
            raise InputError(f"A window of {self.size} pixels does not fit {image}.")
        if isinstance(layout, Pyramid):
            return self._in_pyramid(layout)
        return in_grid(layout, places(layout, self.size, BORDER), self._offsets(self.size))

    def _offsets(self, side: int) -> np.ndarray:
        if self.kind == "dense":
            return square(np.arange(side))
        return np.vstack([square(np.array([0, side - 1])), [side // 2] * 2])

    def _in_pyramid(self, layout: Pyramid) -> np.ndarray:
        step, is_dense = 2 ** (layout.scales - 1), self.kind == "dense"
        side = max(1, round(self.size / step * (PYRAMID_SPAN if is_dense else 1)))
        if side < 3 and not is_dense:
            raise InputError(f"A sparse window needs 3 samples of the coarsest scale a side: {3 * step} pixels.")
        # A dense window moves by whole low-pass samples, so that its geometry is the same at every place.
        corners = places(layout.levels[-2].grid, side, -(-BORDER // step), stride=1 + is_dense)
        corners = corners[(corners + side <= np.array([layout.image.rows, layout.image.columns]) // step).all(axis=1)]
        if not len(corners):
            raise InputError(f"A {self} window does not fit the coarsest scale of {layout.image}.")
        columns = []
        for level, zoom in zip(layout.levels[-2::-1], (1, 2), strict=False):
            oriented = range(level.count - (layout.orientations or 1), level.count)
            columns += [in_band(level, band, zoom * corners, self._offsets(zoom * side)) for band in oriented]
        if is_dense:
            columns.append(in_band(layout.levels[-1], 0, (corners + side // 2) // 2, np.zeros((1, 2), int)))
        return np.hstack(columns)


PAPER_WINDOWS = (*(Window("dense", size) for size in (10, 13, 20)), *(Window("sparse", size) for size in (12, 20, 28)))
"""The six windows of Gomez-Villa, Bertalmío & Malo (2020), dense at 10, 13 and 20 pixels, sparse at 12, 20 and 28."""


def square(rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    """Every (row, column), row by row."""
    return np.stack(np.meshgrid(rows, rows if columns is None else columns, indexing="ij"), axis=-1).reshape(-1, 2)


def places(grid: Image, side: int, border: int, stride: int = 1) -> np.ndarray:
    """The top left corners at which a square fits, clear of the border where there is room."""
    spare = grid.rows - side, grid.columns - side
    return square(*(np.arange(trim := min(border, room // 2), room - trim + 1, stride) for room in spare))


def in_grid(grid: Image, corners: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return (corners[:, None] + offsets) @ np.array([grid.columns, 1])


def in_band(level: Level, band: int, corners: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """`band` counts from the level's first."""
    return level.units.start + band * level.grid.size + in_grid(level.grid, corners, offsets)
