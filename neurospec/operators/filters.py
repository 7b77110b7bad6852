"""Filters given by their gain at each spatial frequency."""

import numpy as np

from neurospec.operators.algebra import SelfAdjoint
from neurospec.operators.arrays import Array, Arrays, is_concrete
from neurospec.operators.spaces import Image, ShapeError, Space

NEAR_ZERO = 1e-12  # the radial frequency at DC, so that a formula with fx/f in it has its limit there


def frequencies(image: Image, samples_per_degree: float, mirrored: bool) -> dict[str, np.ndarray]:
    """f, fx and fy in cycles a degree, on the grid of the cosine or Fourier transform."""
    axes = (np.arange(n) / (2 * n) if mirrored else np.fft.fftfreq(n) for n in (image.rows, image.columns))
    fy, fx = np.meshgrid(*(axis * samples_per_degree for axis in axes), indexing="ij")
    return {"f": np.maximum(np.hypot(fx, fy), NEAR_ZERO), "fx": fx, "fy": fy}


def opposite(spectrum: Array) -> Array:
    """A Fourier grid's value at minus each frequency."""
    return spectrum[..., -np.arange(spectrum.shape[-2]), :][..., -np.arange(spectrum.shape[-1])]


def require_even(gain: Array, reflected: Array, needs: str) -> None:
    if is_concrete(gain) and not np.allclose(gain, reflected, rtol=1e-9, atol=1e-12 * np.abs(gain).max()):
        raise ShapeError(f"the filter's gain must be the same at {needs}")


class FrequencyFilter(SelfAdjoint):
    def __init__(self, gain: Array, source: Space, mirrored: bool, arrays: Arrays) -> None:
        self.source = self.target = source
        self.shape, self.mirrored, self.arrays = gain.shape, mirrored, arrays
        half = ((gain + opposite(gain)) / 2)[:, : gain.shape[1] // 2 + 1]  # they differ only at the Nyquist frequency
        self.gain = arrays.constant(gain if mirrored else half)

    def apply(self, values: Array) -> Array:
        fft, images = self.arrays.fft, values.reshape(-1, *self.shape)
        if self.mirrored:
            filtered = fft.idctn(fft.dctn(images, axes=(1, 2)) * self.gain, axes=(1, 2))
        else:
            filtered = fft.irfft2(fft.rfft2(images) * self.gain, s=self.shape)
        return filtered.reshape(values.shape)
