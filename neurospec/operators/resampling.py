"""Down- and upsampling, and the Laplacian pyramid of Burt & Adelson that is made of them."""

from functools import reduce

import numpy as np

from neurospec.operators.algebra import Operator
from neurospec.operators.arrays import Array, Arrays
from neurospec.operators.correlation import SeparableSum
from neurospec.operators.edges import Edges, axis_matrix, pixel_at
from neurospec.operators.separable import AxisMap
from neurospec.operators.spaces import Image, Pyramid, ShapeError, Space


def spline_taps(factor: int) -> np.ndarray:
    """A box as wide as the factor, applied four times. For a factor of 2 this is (1, 4, 6, 4, 1)/16."""
    return reduce(np.convolve, [np.full(factor, 1 / factor)] * 4)


def downsampling(source: Space, image: Image, factor: int, taps: np.ndarray, edges: Edges, arrays: Arrays) -> Operator:
    """Blur, and keep the first pixel and every `factor`th after it."""
    rows, columns = (AxisMap.banded(axis_matrix(taps, length, edges)[::factor], arrays) for length in image.shape)
    smaller = Image(rows.shape[0], columns.shape[0], image.spacing * factor)
    return SeparableSum([(rows, columns)], source, Space(smaller, source.channels))


def upsampling(source: Space, larger: Image, factor: int, taps: np.ndarray, edges: Edges, arrays: Arrays) -> Operator:
    """Spread each pixel of the extended image over its neighbours on a finer grid, which keeps the mean level."""
    maps = []
    for length in larger.shape:
        coarse = -(-length // factor)
        places = np.arange(length)[:, None] - (np.arange(len(taps)) - len(taps) // 2)
        fine, tap = np.nonzero(places % factor == 0)
        matrix = np.zeros((length, coarse + 1))
        np.add.at(matrix, (fine, pixel_at(places[fine, tap] // factor, coarse, edges)), factor * taps[tap])
        maps.append(AxisMap.banded(matrix[:, :coarse], arrays))
    return SeparableSum([(maps[0], maps[1])], source, Space(larger, source.channels))


class LaplacianPyramid(Operator):
    """Each scale is what downsampling the image once more, and upsampling it again, would lose."""

    def __init__(self, layout: Pyramid, channels: tuple[str | float, ...], edges: Edges, arrays: Arrays) -> None:
        if min(layout.image.shape) < 2**layout.scales:
            side = 2**layout.scales
            raise ShapeError(f"{layout.scales} scales need at least {side}×{side}, and get {layout.image}")
        self.layout, self.arrays = layout, arrays
        self.source, self.target = Space(layout.image, channels), Space(layout, channels)
        grids, taps = [level.grid for level in layout.levels[:-1]], spline_taps(2)
        self.down = [downsampling(Space(grid), grid, 2, taps, edges, arrays) for grid in grids]
        self.up = [upsampling(d.target, grid, 2, taps, edges, arrays) for d, grid in zip(self.down, grids, strict=True)]

    def apply(self, values: Array) -> Array:
        bands = []
        for down, up in zip(self.down, self.up, strict=True):
            smaller = down.apply(values)
            bands.append(values - up.apply(smaller))
            values = smaller
        return self.arrays.xp.concatenate([*bands, values], axis=-1)

    def adjoint(self, values: Array) -> Array:
        *bands, total = (values[..., level.units] for level in self.layout.levels)
        for band, down, up in zip(bands[::-1], self.down[::-1], self.up[::-1], strict=True):
            total = band + down.adjoint(total - up.adjoint(band))
        return total
