"""One field drawn in its own layout: an image, a mosaic of a pyramid's bands, or a row of units."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm, Normalize
from matplotlib.image import AxesImage

from neurospec.operators.spaces import Image, Layout, Pyramid
from neurospec.plots.style import COLOURS, DIVERGING

GAP = 0.03  # between bands, as a share of the finest one's side


def bands_of(values: np.ndarray, layout: Pyramid) -> list[np.ndarray]:
    bands = np.split(np.array(values, float), np.cumsum(layout.band_sizes)[:-1])
    return [band.reshape(grid.rows, grid.columns) for band, grid in zip(bands, layout.band_grids, strict=True)]


def band_boxes(layout: Pyramid) -> np.ndarray:
    """Each band's top, left and side, in sides of the finest.

    This is the layout of Simoncelli's matlabPyrTools, which Gomez-Villa, Bertalmío & Malo (2020) use. A scale's
    orientations run down the right edge and then left along the bottom, and the next scale nests in that corner.
    That layout has no place for the high-pass residual, which here stands apart at the left.
    A Laplacian pyramid's bands stand in a row.
    """
    if not layout.orientations:
        sides = 0.5 ** np.arange(layout.scales + 1)
        return np.column_stack([-sides, -np.cumsum(sides[::-1])[::-1], sides])
    down = -(-layout.orientations // 2)
    steps = [(min(k + 1 - down, 0), min(down - 1 - k, 0)) for k in range(layout.orientations)]
    boxes, corner = [(-1.0, steps[-1][1] - 2 - 4 * GAP, 1.0)], 0.0
    for side in 0.5 ** np.arange(layout.scales):
        corner -= side
        boxes += [(corner + side * row, corner + side * column, side) for row, column in steps]
    return np.array([*boxes, (corner - side * 0.75, corner - side * 0.75, side / 2)])


def draw_mosaic(
    axes: Axes,
    bands: Sequence[np.ndarray],
    layout: Pyramid,
    colours: str,
    norm: Normalize,
    marked: tuple[int, int, int] | None = None,
) -> AxesImage:
    """An image of any size for each band, with the finest scale labelled. A cross marks one (band, row, column)."""
    boxes = band_boxes(layout)
    for band, (values, (top, left, side)) in enumerate(zip(bands, boxes, strict=True)):
        side -= min(GAP, side / 4)
        picture = axes.imshow(values, colours, norm, extent=(left, left + side, top + side, top))
        if marked and marked[0] == band:
            down, across = side * (np.array(marked[1:]) + 0.5) / values.shape
            axes.plot(left + across, top + down, "x", color=COLOURS[1], markersize=4)
        if band <= layout.orientations:
            name = f"{layout.band_orientations[band]:g}°" if band else "high-pass"
            if top == -1:
                axes.text(left + side / 2, GAP, name, ha="center", va="top", fontsize=8)
            else:
                axes.text(GAP, top + side / 2, name, ha="left", va="center", fontsize=8)
    axes.set(xlim=(boxes[:, 1].min(), 0.2), ylim=(0.2, boxes[:, 0].min()), aspect=len(bands[0]) / bands[0].shape[1])
    axes.set_axis_off()
    return picture


def equalised(values: np.ndarray, layout: Pyramid) -> np.ndarray:
    """Values (..., unit) with each scale divided by its own largest magnitude."""
    scales = np.repeat(layout.band_scales, layout.band_sizes)
    peaks = np.array([np.abs(values[..., scales == scale]).max() or 1 for scale in range(layout.low_pass + 1)])
    return values / peaks[scales]


def draw_field(axes: Axes, values: np.ndarray, layout: Layout, equalise: bool = True, compress: bool = False) -> None:
    """Draw one channel of one sample. Signed fields get a diverging map, centred on 0.

    With `equalise`, each scale of a pyramid is divided by its own largest magnitude. With `compress`, the colours
    follow the square root of the magnitude, or else linear light and sparse responses would show next to nothing.
    """
    values = np.ravel(values)
    if not isinstance(layout, Image | Pyramid):
        axes.bar(np.arange(len(values)), values) if len(values) <= 32 else axes.plot(values)
        axes.set(xlabel="unit", ylabel="response")
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        return
    if isinstance(layout, Pyramid) and equalise:
        values = equalised(values, layout)
    peak = float(np.abs(values).max()) or 1.0
    colours, norm = (DIVERGING, Normalize(-peak, peak)) if values.min() < 0 else ("gray", Normalize(values.min(), peak))
    if compress:
        norm = FuncNorm((lambda v: np.sign(v) * np.sqrt(np.abs(v)), lambda v: v * np.abs(v)), norm.vmin, norm.vmax)
    if isinstance(layout, Pyramid):
        picture = draw_mosaic(axes, bands_of(values, layout), layout, colours, norm)
        label = "of each scale's peak" if equalise else ""
        axes.figure.colorbar(picture, cax=axes.inset_axes((1.02, 0.1, 0.025, 0.9)), label=label)
    else:
        picture = axes.imshow(values.reshape(layout.rows, layout.columns), colours, norm)
        axes.set_axis_off()
        axes.figure.colorbar(picture, cax=axes.inset_axes((1.04, 0, 0.05, 1)))
