"""The shape of a field. Every array in the engine is (..., channel, unit), with 1 for an axis that it lacks."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np


class ShapeError(Exception):
    """Fields or operators do not fit. Whoever knows the equation turns this into a SpecError."""


@dataclass(frozen=True)
class Scalar:
    size = 1

    def __str__(self) -> str:
        return "one number"


@dataclass(frozen=True)
class Units:
    size: int

    def __str__(self) -> str:
        return f"{self.size} units"


@dataclass(frozen=True)
class Image:
    rows: int
    columns: int
    spacing: float = 1  # between its pixels, in those that `samples_per_degree` counts

    @property
    def size(self) -> int:
        return self.rows * self.columns

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    def resized(self, rows: int, columns: int) -> "Image":
        return Image(rows, columns, self.spacing)

    def __str__(self) -> str:
        resampled = f" with pixels {self.spacing:g} times as wide" * (self.spacing != 1)
        return f"a {self.rows}×{self.columns} image{resampled}"


@dataclass(frozen=True)
class Level:
    """The consecutive bands of a pyramid that share a grid."""

    grid: Image
    bands: slice
    units: slice

    @property
    def count(self) -> int:
        return self.bands.stop - self.bands.start


@dataclass(frozen=True)
class Pyramid:
    """Bands in order: the high-pass residual, each scale's orientations from fine to coarse, the low-pass residual.

    A Laplacian pyramid has 0 orientations: one band a scale, of which the first is the high-pass, then the low-pass.
    """

    image: Image
    scales: int
    orientations: int

    @cached_property
    def band_scales(self) -> np.ndarray:
        if not self.orientations:
            return np.arange(self.scales + 1)
        return np.repeat(np.arange(self.scales + 2), [1, *[self.orientations] * self.scales, 1])

    @property
    def low_pass(self) -> int:
        """The scale of the low-pass residual, where the high-pass has 0."""
        return self.scales + bool(self.orientations)

    @cached_property
    def band_orientations(self) -> np.ndarray:
        """Degrees; NaN for the two residuals."""
        if not self.orientations:
            return np.full(self.scales + 1, np.nan)
        return np.r_[np.nan, np.tile(np.arange(self.orientations) * 180 / self.orientations, self.scales), np.nan]

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        counts = [self.orientations + 1, *[self.orientations or 1] * (self.scales - 1), 1]
        grids = [self.image.resized(*(-(-side >> k) for side in self.image.shape)) for k in range(self.scales + 1)]
        bands = [0, *accumulate(counts)]
        units = [0, *accumulate(count * grid.size for count, grid in zip(counts, grids, strict=True))]
        return tuple(Level(grid, slice(*bands[k : k + 2]), slice(*units[k : k + 2])) for k, grid in enumerate(grids))

    @cached_property
    def band_grids(self) -> tuple[Image, ...]:
        return tuple(level.grid for level in self.levels for _ in range(level.count))

    @cached_property
    def band_strides(self) -> tuple[tuple[float, float], ...]:
        """The image's pixels between two rows, and between two columns, of each band."""
        if not self.orientations:
            return tuple((2.0**scale, 2.0**scale) for scale in range(self.scales + 1))
        return tuple((self.image.rows / grid.rows, self.image.columns / grid.columns) for grid in self.band_grids)

    def band_positions(self, band: int) -> list[np.ndarray]:
        """Where a band's rows and its columns lie, in the image's pixels."""
        sides = zip(self.band_grids[band].shape, self.band_strides[band], strict=True)
        return [np.arange(count) * stride for count, stride in sides]

    @cached_property
    def band_sizes(self) -> np.ndarray:
        return np.array([grid.size for grid in self.band_grids])

    @property
    def size(self) -> int:
        return self.levels[-1].units.stop

    def __str__(self) -> str:
        return f"a pyramid of {self.size} coefficients"


Layout = Scalar | Units | Image | Pyramid


def coordinate(layout: Layout, axis: str) -> np.ndarray | None:
    """Each unit's place along an axis, if the layout has that axis. x, y and spacing are in the input's pixels."""
    if axis == "spacing" and isinstance(layout, Pyramid):
        return np.repeat(np.sqrt(np.prod(layout.band_strides, axis=1)) * layout.image.spacing, layout.band_sizes)
    if axis == "spacing" and isinstance(layout, Image):
        return np.full(layout.size, layout.spacing)
    if axis in ("x", "y"):
        return _from_centre(layout, axis == "x") if isinstance(layout, Image | Pyramid) else None
    if axis == "unit" and not isinstance(layout, Scalar):
        return np.arange(layout.size)
    if isinstance(layout, Image | Pyramid) and axis in ("row", "column"):
        grids = layout.band_grids if isinstance(layout, Pyramid) else (layout,)
        place = np.floor_divide if axis == "row" else np.remainder
        return np.concatenate([place(np.arange(grid.size, dtype=np.int32), grid.columns) for grid in grids])
    if isinstance(layout, Pyramid):
        by_band: dict[str, np.ndarray] = {
            "band": np.arange(len(layout.band_sizes), dtype=np.int16),
            "scale": layout.band_scales.astype(np.int16),
            "orientation": layout.band_orientations.astype(np.float32),
        }
        return np.repeat(by_band[axis], layout.band_sizes)
    return None


def _from_centre(layout: Image | Pyramid, is_across: bool) -> np.ndarray:
    if isinstance(layout, Pyramid):
        image, bands = layout.image, [layout.band_positions(band) for band in range(len(layout.band_grids))]
    else:
        image, bands = layout, [[np.arange(side) for side in layout.shape]]
    places = np.concatenate([np.meshgrid(*axes, indexing="ij")[is_across].ravel() for axes in bands])
    return places * image.spacing - (image.shape[is_across] * image.spacing - 1) / 2


@dataclass(frozen=True)
class Space:
    layout: Layout = Scalar()
    channels: tuple[str | float, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.channels) or 1, self.layout.size

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def user_shape(self) -> tuple[int, ...]:
        """The shape of one sample as users give and get it."""
        layout = self.layout
        units = (layout.rows, layout.columns) if isinstance(layout, Image) else (layout.size,)
        return (len(self.channels),) * bool(self.channels) + units * (not isinstance(layout, Scalar))

    def __str__(self) -> str:
        if len(self.channels) == 1:
            return f"{self.layout} in the channel {self.channels[0]!r}"
        return f"{self.layout} in each of {len(self.channels)} channels" if self.channels else str(self.layout)

    def joined(self, other: "Space") -> "Space":
        """The space of an element-wise result. Plain units take the layout of a field of the same size."""
        first, second = sorted(
            (self.layout, other.layout), key=lambda x: [Scalar, Units, Image, Pyramid].index(type(x))
        )
        fits = isinstance(first, Scalar) or first in (second, Units(second.size))
        if not fits:
            raise ShapeError(f"{self} and {other} do not fit together")
        if self.channels and other.channels and self.channels != other.channels:
            raise ShapeError(
                f"fields with the channels {list(self.channels)} and {list(other.channels)} do not fit together "
                f"(pick one channel of each, as v[{self.channels[0]!r}] does)"
            )
        return Space(second, self.channels or other.channels)
