"""The steerable pyramid of Simoncelli & Freeman, built in the frequency domain and batched."""

from collections.abc import Iterator
from functools import cache, cached_property, reduce
from itertools import repeat
from math import comb
from operator import mul
from typing import Literal

import numpy as np

from neurospec.operators.algebra import Operator, Product
from neurospec.operators.arrays import Array, Arrays
from neurospec.operators.crop import Crop
from neurospec.operators.edges import Edges, Extension
from neurospec.operators.parts import ByBand
from neurospec.operators.spaces import Pyramid, ShapeError, Space
from neurospec.pieces import PIECE, in_pieces, recycled, stretches

# The published pyramids interpolate their profiles in tables of these lengths. The exact curves differ from
# them by 1e-5, which an exponent below 1 magnifies, so the same is done here.
RADIAL_KNOTS, ANGULAR_KNOTS = 256, 1024
Part = Literal["real", "imaginary"] | None  # of the complex pyramid; None is the real pyramid


def _radial(octave: np.ndarray, high: bool) -> np.ndarray:
    """A raised-cosine edge between octaves -1 and 0."""
    knots = np.linspace(-1, 0, RADIAL_KNOTS + 1)
    rising = np.cos(np.pi / 2 * knots)
    rising[0] = 0
    return np.interp(octave, knots, rising if high else np.sqrt(1 - rising**2))


def _angular(angle: np.ndarray, orientations: int, is_complex: bool) -> np.ndarray:
    order = orientations - 1
    profile = np.interp(angle, *_angular_table(order, is_complex))
    return profile * 2**order / np.sqrt(orientations * comb(2 * order, order))


@cache
def _angular_table(order: int, is_complex: bool) -> tuple[np.ndarray, np.ndarray]:
    knots = np.arange(-2 * ANGULAR_KNOTS, ANGULAR_KNOTS + 1) * np.pi / ANGULAR_KNOTS
    return knots, 2 * np.maximum(np.cos(knots), 0) ** order if is_complex else np.cos(knots) ** order


def _level_gains(layout: Pyramid, part: Part, level: int, fy: np.ndarray, fx: np.ndarray) -> Iterator[np.ndarray]:
    """Each of a level's gains, as a multiple of the image's spectrum, at these signed indices of frequency."""
    rows, columns = layout.image.shape
    y, x = 2 * (fy[:, None] + rows // 2) / rows - 1, 2 * (fx + columns // 2) / columns - 1
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    radius[np.ix_(fy == 0, fx == 0)] = np.hypot(2 * (columns // 2 - 1) / columns - 1, 2 * (rows // 2) / rows - 1)
    octave = np.log2(radius)
    # The imaginary part of a band is the real part of -i times it. The residuals have none.
    turn, residual = (-1j, 0) if part == "imaginary" else (1, 1)
    if level == 0:
        yield residual * _radial(octave, high=True)
    passed = reduce(mul, (_radial(octave + scale, high=False) for scale in range(level + 1)))
    if level == layout.scales:
        yield residual * passed
        return
    ring = turn * (-1j) ** (layout.orientations - 1) * passed * _radial(octave + (level + 1), high=True)
    for band in range(layout.orientations):
        yield ring * _angular(angle - np.pi * band / layout.orientations, layout.orientations, bool(part))


def _level_filters(layout: Pyramid, part: Part, level: int, dtype: np.dtype) -> np.ndarray:
    """(band, fy, fx) on the level's half spectrum. A band is the real part of an inverse transform, so only the
    Hermitian part of its gain counts."""
    grid = layout.levels[level].grid
    fy, fx, half = _signed(grid.rows), _signed(grid.columns), np.arange(grid.columns // 2 + 1)
    filters = np.empty((layout.levels[level].count, grid.rows, len(half)), dtype)

    def fill(rows: slice) -> None:
        down = np.arange(rows.start, rows.stop)
        both = (_level_gains(layout, part, level, fy[side * down], fx[side * half]) for side in (1, -1))
        for band, (gain, opposite) in enumerate(zip(*both, strict=True)):
            filters[band, rows] = (gain + opposite.conj()) / 2

    in_pieces(fill, stretches(grid.rows, 1 + PIECE // 4 // len(half)))
    return filters


def steerable_pyramid(
    layout: Pyramid, channels: tuple[str | float, ...], part: Part, edges: Edges, arrays: Arrays
) -> Operator:
    """With edges that are not periodic, each band is one corner of that of an image twice as tall and wide."""
    image = layout.image
    most = min(image.shape).bit_length() - 3
    if layout.scales > most:
        side = 2 ** (layout.scales + 2)
        fits = f"at most {most} scale{'s' * (most > 1)} fit" if most > 0 else "no scale fits"
        raise ShapeError(f"{fits} {image}; {layout.scales} scales need at least {side}×{side}")
    if edges == "periodic":
        return SteerablePyramid(layout, channels, arrays, part)
    extension = Extension(Space(image, channels), image, [(0, side) for side in image.shape], edges, arrays)
    larger = Pyramid(extension.extended, layout.scales, layout.orientations)
    corners = [
        Crop(Space(whole, channels), whole, kept, from_corner=True)
        for whole, kept in zip(larger.band_grids, layout.band_grids, strict=True)
    ]
    pyramid = SteerablePyramid(larger, channels, arrays, part)
    return Product([ByBand(corners, pyramid.target, Space(layout, channels)), pyramid, extension])


class SteerablePyramid(Operator):
    def __init__(self, layout: Pyramid, channels: tuple[str | float, ...], arrays: Arrays, part: Part = None) -> None:
        self.layout, self.arrays, self.part = layout, arrays, part
        self.source, self.target = Space(layout.image, channels), Space(layout, channels)

    @cached_property
    def filters(self) -> list[np.ndarray]:
        dtype = np.result_type(self.arrays.dtype, 1j)
        return [_level_filters(self.layout, self.part, level, dtype) for level in range(len(self.layout.levels))]

    def apply(self, values: Array) -> Array:
        fft, image = self.arrays.fft, self.layout.image
        spectrum = fft.rfft2(values.reshape(-1, 1, image.rows, image.columns))
        if self.arrays.is_for_pieces(self.layout.size):
            return self._band_by_band(spectrum[:, 0]).reshape(*values.shape[:-1], -1)
        levels = []
        for level, filters in zip(self.layout.levels, self.filters, strict=True):
            grid = level.grid
            if grid != image:
                spectrum = spectrum[..., _signed(grid.rows), : grid.columns // 2 + 1]
            levels.append(fft.irfft2(spectrum * filters, s=(grid.rows, grid.columns)).reshape(*values.shape[:-1], -1))
        return self.arrays.xp.concatenate(levels, axis=-1)

    def _band_by_band(self, spectra: np.ndarray) -> np.ndarray:
        result = recycled((len(spectra), self.layout.size), spectra.real.dtype)
        bands: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        for level, filters in zip(self.layout.levels, self.filters, strict=True):
            if (grid := level.grid) != self.layout.image:
                spectra = spectra[:, _signed(grid.rows), : grid.columns // 2 + 1]
            for spectrum, field in zip(spectra, result, strict=True):
                bands += zip(repeat(spectrum), filters, field[level.units].reshape(-1, *grid.shape))

        def transform(band: tuple[np.ndarray, np.ndarray, np.ndarray]) -> None:
            spectrum, gain, image = band
            filtered = np.multiply(spectrum, gain, out=recycled(spectrum.shape, spectrum.dtype))
            filtered = self.arrays.fft.ifft(filtered, axis=0, overwrite_x=True)
            for rows in stretches(len(image), 1 + PIECE // 2 // image.shape[1]):
                image[rows] = self.arrays.fft.irfft(filtered[rows], image.shape[1])

        in_pieces(transform, bands)
        return result

    def adjoint(self, values: Array) -> Array:
        fft, xp, image = self.arrays.fft, self.arrays.xp, self.layout.image
        spectrum = None
        for level, filters in reversed(list(zip(self.layout.levels, self.filters, strict=True))):
            grid = level.grid
            bands = values[..., level.units].reshape(-1, level.count, grid.rows, grid.columns)
            own = (fft.rfft2(bands) * filters.conj()).sum(axis=1) * (image.size / grid.size)
            if spectrum is not None:
                rows, columns = spectrum.shape[1:]
                positive, negative = spectrum[:, : (rows + 1) // 2], spectrum[:, (rows + 1) // 2 :]
                gap = xp.zeros((len(own), grid.rows - rows, columns), own.dtype)
                taller = xp.concatenate([positive, gap, negative], axis=1)
                own = own + xp.pad(taller, ((0, 0), (0, 0), (0, own.shape[2] - columns)))
            spectrum = own
        return fft.irfft2(spectrum, s=(image.rows, image.columns)).reshape(*values.shape[:-1], -1)


def _signed(length: int) -> np.ndarray:
    """The frequencies of a Fourier transform, in its order."""
    return np.r_[: (length + 1) // 2, -(length // 2) : 0]
