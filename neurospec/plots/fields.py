"""One field drawn in its own layout: an image, a mosaic of a pyramid's bands, or a row of units."""

import numpy as np
from matplotlib.axes import Axes

from neurospec.operators.spaces import Image, Layout, Pyramid
from neurospec.plots.style import DIVERGING


def mosaic(values: np.ndarray, layout: Pyramid, equalise: bool = False) -> np.ndarray:
    """A row for each scale, fine to coarse, with the residuals at the left of the first and the right of the last.

    With `equalise`, each scale is divided by its own largest magnitude. The gaps are NaN.
    """
    bands = np.split(np.array(values, float), np.cumsum(layout.band_sizes)[:-1])
    if equalise:
        peaks = [
            max(np.abs(bands[k]).max() for k in np.flatnonzero(layout.band_scales == s)) for s in layout.band_scales
        ]
        bands = [band / (peak or 1) for band, peak in zip(bands, peaks, strict=True)]
    gap = max(1, layout.image.rows // 40)
    height = sum(level.grid.rows + gap for level in layout.levels[:-1]) - gap
    canvas = np.full((height, layout.levels[0].count * (layout.image.columns + gap) - gap), np.nan)
    top = left = 0
    for band, grid, scale, previous in zip(
        bands, layout.band_grids, layout.band_scales, np.r_[0, layout.band_scales], strict=False
    ):
        if scale != previous and 1 < scale <= layout.scales:
            top, left = top + layout.levels[scale - 2].grid.rows + gap, layout.image.columns + gap
        canvas[top : top + grid.rows, left : left + grid.columns] = band.reshape(grid.rows, grid.columns)
        left += grid.columns + gap
    return canvas


def draw_field(axes: Axes, values: np.ndarray, layout: Layout, equalise: bool = True) -> None:
    """Draw one channel of one sample. Signed fields get a diverging map, centred on 0."""
    values = np.ravel(values)
    if not isinstance(layout, Image | Pyramid):
        axes.bar(np.arange(len(values)), values) if len(values) <= 32 else axes.plot(values)
        axes.set(xlabel="unit", ylabel="response")
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        return
    is_pyramid = isinstance(layout, Pyramid)
    shown = (
        mosaic(values, layout, equalise) if isinstance(layout, Pyramid) else values.reshape(layout.rows, layout.columns)
    )
    peak = float(np.nanmax(np.abs(shown))) or 1.0
    picture = axes.imshow(shown, DIVERGING, vmin=-peak, vmax=peak) if values.min() < 0 else axes.imshow(shown, "gray")
    axes.set_axis_off()
    bar = axes.figure.colorbar(
        picture, cax=axes.inset_axes((1.01 + 0.03 * (not is_pyramid), 0, 0.05 / (1 + 2 * is_pyramid), 1))
    )
    bar.set_label("of each scale's peak" if is_pyramid and equalise else "")
