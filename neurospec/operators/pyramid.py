"""The steerable pyramid of Simoncelli & Freeman, built in the frequency domain and batched."""

from collections.abc import Iterator
from math import comb
from typing import Literal

import numpy as np

from neurospec.operators.algebra import Operator, Product
from neurospec.operators.arrays import Array, Arrays
from neurospec.operators.crop import Crop
from neurospec.operators.edges import Edges, Extension
from neurospec.operators.filters import opposite
from neurospec.operators.parts import ByBand
from neurospec.operators.spaces import Image, Pyramid, ShapeError, Space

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
    knots = np.arange(-2 * ANGULAR_KNOTS, ANGULAR_KNOTS + 1) * np.pi / ANGULAR_KNOTS
    profile = 2 * np.maximum(np.cos(knots), 0) ** order if is_complex else np.cos(knots) ** order
    return np.interp(angle, knots, profile) * 2**order / np.sqrt(orientations * comb(2 * order, order))


def _band_filters(layout: Pyramid, part: Part) -> Iterator[np.ndarray]:
    """Each band's gain on its own centred grid, as a multiple of the image's spectrum."""
    image = layout.image
    y, x = np.meshgrid(*(2 * np.arange(n) / n - 1 for n in (image.rows, image.columns)), indexing="ij")
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    radius[image.rows // 2, image.columns // 2] = radius[image.rows // 2, image.columns // 2 - 1]
    octave = np.log2(radius)
    # The imaginary part of a band is the real part of -i times it. The residuals have none.
    turn, residual = (-1j, 0) if part == "imaginary" else (1, 1)
    yield residual * _radial(octave, high=True)
    passed = _radial(octave, high=False)
    for scale, coarser in enumerate(layout.levels[1:], start=1):
        ring = turn * (-1j) ** (layout.orientations - 1) * passed * _radial(octave + scale, high=True)
        for band in range(layout.orientations):
            yield ring * _angular(angle - np.pi * band / layout.orientations, layout.orientations, bool(part))
        sides = zip(octave.shape, (coarser.grid.rows, coarser.grid.columns), strict=True)
        centre = tuple(slice(old // 2 - new // 2, old // 2 - new // 2 + new) for old, new in sides)
        octave, angle = octave[centre], angle[centre]
        passed = passed[centre] * _radial(octave + scale, high=False)
    yield residual * passed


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
        self.layout, self.arrays = layout, arrays
        self.source, self.target = Space(layout.image, channels), Space(layout, channels)
        complex_type = np.result_type(arrays.dtype, 1j)
        # A band is the real part of an inverse transform, so only its filter's Hermitian part counts.
        halves = (
            ((gain + opposite(gain).conj()) / 2)[:, : gain.shape[1] // 2 + 1].astype(complex_type)
            for gain in map(np.fft.ifftshift, _band_filters(layout, part))
        )
        self.filters = [np.stack([next(halves) for _ in range(level.count)]) for level in layout.levels]

    def apply(self, values: Array) -> Array:
        fft, image = self.arrays.fft, self.layout.image
        spectrum = fft.rfft2(values.reshape(-1, 1, image.rows, image.columns))
        levels = []
        for level, filters in zip(self.layout.levels, self.filters, strict=True):
            grid = level.grid
            if grid != image:
                spectrum = spectrum[..., _signed_rows(grid), : grid.columns // 2 + 1]
            levels.append(fft.irfft2(spectrum * filters, s=(grid.rows, grid.columns)).reshape(*values.shape[:-1], -1))
        return self.arrays.xp.concatenate(levels, axis=-1)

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


def _signed_rows(grid: Image) -> np.ndarray:
    return np.r_[: (grid.rows + 1) // 2, -(grid.rows // 2) : 0]
