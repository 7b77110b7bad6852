"""Gabor kernels. They are built from their spectra, so that one wider than the image costs no more than the image."""

from itertools import product

import numpy as np

from neurospec.operators.arrays import Array, is_concrete, namespace
from neurospec.operators.filters import frequencies, kernels_of

REACH = 8.5  # standard deviations, beyond which a Gaussian is below rounding


def gabor_kernels(
    period: tuple[int, int], frequency: float, orientation: np.ndarray, bandwidth: Array, aspect: Array, phase: Array
) -> Array:
    """Kernels envelope · cos(2π · frequency · u − phase), less the envelope times their mean.

    The even and the odd part each have a gain of 1 for the preferred grating.
    The last four arguments are (channel, 1, 1).

    Args:
        period: the rows and columns after which the extended image repeats.
        frequency: in cycles a pixel.
        orientation: of u, in degrees from x towards y.
        bandwidth: the full width at half height, in octaves.
        aspect: the envelope's length along the stripes, over its width.
        phase: in degrees.
    """
    xp, cosine, sine = (
        namespace(bandwidth, aspect, phase),
        np.cos(np.radians(orientation)),
        np.sin(np.radians(orientation)),
    )
    spread = frequency * xp.tanh(bandwidth * np.log(2) / 2) / np.sqrt(2 * np.log(2))
    shape, aliases = period, np.array(list(product((-1, 0, 1), repeat=2)))
    if is_concrete(spread) and is_concrete(aspect):
        side = 2 * np.ceil(REACH * np.max(np.maximum(aspect, 1) / (2 * np.pi * spread))) + 1
        shape = int(min(period[0], side)), int(min(period[1], side))
        if frequency + REACH * np.max(spread / np.minimum(aspect, 1)) < 0.5:
            aliases = np.zeros((1, 2))
    shift_x, shift_y = aliases.T[..., None, None, None]

    def blobs(fx: Array, fy: Array) -> list[Array]:
        """The envelope's spectrum, centred on the preferred frequency, its opposite and 0. Sampling adds aliases."""
        along = (fx + shift_x) * cosine + (fy + shift_y) * sine
        across = ((fy + shift_y) * cosine - (fx + shift_x) * sine) * aspect
        return [
            xp.exp(-0.5 * ((along - centre) ** 2 + across**2) / spread**2).sum(axis=0)
            for centre in (frequency, -frequency, 0)
        ]

    above, below, middle = blobs(0, 0)
    mean = (above + below) / middle

    def even_and_odd(fx: Array, fy: Array) -> tuple[Array, Array]:
        above, below, middle = blobs(fx, fy)
        return above + below - mean * middle, above - below

    grid, turn = frequencies(shape, 1), phase * (np.pi / 180)
    even, odd = even_and_odd(grid["fx"], grid["fy"])
    even_peak, odd_peak = even_and_odd(frequency * cosine, frequency * sine)
    return kernels_of(even * (xp.cos(turn) / even_peak) + odd * (1j * xp.sin(turn) / odd_peak))


def stacked(groups: list[Array]) -> Array:
    """Groups of centred kernels (channel, row, column) as one, with zeros round the smaller."""
    xp, largest = namespace(*groups), np.max([group.shape[1:] for group in groups], axis=0)
    margins = [((largest - group.shape[1:]) // 2).tolist() for group in groups]
    return xp.concatenate([xp.pad(g, [(0, 0), (r, r), (c, c)]) for g, (r, c) in zip(groups, margins, strict=True)])
