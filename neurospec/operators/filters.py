"""Filters given by their gain at each spatial frequency."""

import numpy as np

from neurospec.operators.algebra import SelfAdjoint
from neurospec.operators.arrays import Array, Arrays, is_concrete, namespace
from neurospec.operators.edges import Edges, period
from neurospec.operators.spaces import Image, Space

NEAR_ZERO = 1e-12  # the radial frequency at DC, so that a formula with fx/f in it has its limit there


def transform_shape(image: Image, edges: Edges) -> tuple[int, int]:
    """One period of the extended image. Zeros do not repeat, so they get a margin as wide as the image."""
    return period(image.rows, edges) or 2 * image.rows, period(image.columns, edges) or 2 * image.columns


def frequencies(shape: tuple[int, int], samples_per_degree: float, cosine: bool = False) -> dict[str, np.ndarray]:
    """f, fx and fy in cycles a degree, on the grid of the Fourier or cosine transform."""
    axes = (np.arange(n) / (2 * n) if cosine else np.fft.fftfreq(n) for n in shape)
    fy, fx = np.meshgrid(*(axis * samples_per_degree for axis in axes), indexing="ij", sparse=True)
    return {"f": np.maximum(np.hypot(fx, fy), NEAR_ZERO), "fx": fx, "fy": fy}


def opposite(spectrum: Array) -> Array:
    """A Fourier grid's value at minus each frequency."""
    return spectrum[..., -np.arange(spectrum.shape[-2]), :][..., -np.arange(spectrum.shape[-1])]


def is_same(gain: Array, other: Array) -> bool:
    """False where a backend hides the values."""
    return is_concrete(gain) and np.allclose(gain, other, rtol=1e-9, atol=1e-12 * np.abs(gain).max())


def kernels_of(gains: Array) -> Array:
    """The centred kernels of gains (channel, fy, fx), over one period."""
    xp, (rows, columns) = namespace(gains), gains.shape[1:]
    kernels = xp.fft.fftshift(xp.fft.fft2(gains).real, axes=(1, 2)) / (rows * columns)
    return xp.pad(kernels, [(0, 0), (0, 1 - rows % 2), (0, 1 - columns % 2)])


class FrequencyFilter(SelfAdjoint):
    """Real gains (channel, fy, fx) that keep a field's channels. One gain serves them all."""

    def __init__(self, gain: Array, source: Space, mirrored: bool, arrays: Arrays) -> None:
        self.source = self.target = source
        self.shape, self.mirrored, self.arrays = gain.shape, mirrored, arrays
        if not mirrored:  # a gain and its opposite differ only at the Nyquist frequency
            gain = ((gain + opposite(gain)) / 2)[..., : gain.shape[2] // 2 + 1]
        self.gain = arrays.constant(gain)

    def apply(self, values: Array) -> Array:
        fft, images = self.arrays.fft, values.reshape(-1, *self.shape)
        if self.mirrored:
            filtered = fft.idctn(fft.dctn(images, axes=(2, 3)) * self.gain, axes=(2, 3))
        else:
            filtered = fft.irfft2(fft.rfft2(images) * self.gain, s=self.shape[1:])
        return filtered.reshape(values.shape)
