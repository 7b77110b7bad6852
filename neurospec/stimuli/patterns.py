"""Synthetic luminance patterns, relative to white. Sizes are in degrees, and frequencies in cycles a degree.

Contrast is Michelson's for gratings, and the standard deviation over the mean for noise. Orientation is that of the
stripes, in degrees anticlockwise from vertical. At phase 0 the centre of the patch is bright.
"""

from collections.abc import Sequence

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli.sets import Shape, patch_shape

Seed = int | Sequence[int]
LEAF_BATCH_VALUES = 2**18
SMALLEST_LEAF_PIXELS = 0.5


def grating(
    shape: Shape,
    samples_per_degree: float = 64,
    *,
    frequency: float = 4,
    contrast: float = 0.5,
    orientation: float = 0,
    phase: float = 0,
    mean: float = 0.5,
) -> np.ndarray:
    """Draw a sinusoidal grating.

    Args:
        shape: The rows and columns of the image, or one number for a square.
        samples_per_degree: The pixels in a degree of visual angle.
        frequency: The spatial frequency, in cycles a degree. It may be up to half of `samples_per_degree`.
        contrast: The grating's Michelson contrast, from 0 to 1.
        orientation: The orientation of the stripes, in degrees anticlockwise from vertical.
        phase: The phase, in degrees. At 0 the centre of the image is bright.
        mean: The mean luminance, relative to white.

    Returns:
        The luminance, with the axes (row, column).

    Example:
        >>> from neurospec.stimuli import grating
        >>> grating((1, 5), samples_per_degree=4, frequency=1, contrast=1).round(3).tolist()
        [[0.0, 0.5, 1.0, 0.5, 0.0]]
    """
    require_within("contrast", contrast, 0, 1)
    return about_mean(mean, contrast * carrier(shape, samples_per_degree, frequency, orientation, phase))


def gabor(
    shape: Shape,
    samples_per_degree: float = 64,
    *,
    frequency: float = 4,
    contrast: float = 0.5,
    orientation: float = 0,
    phase: float = 0,
    sigma: float = 0.1,
    mean: float = 0.5,
) -> np.ndarray:
    """Draw a Gabor patch: a grating in a Gaussian window at the centre of the image.

    Args:
        shape: The rows and columns of the image, or one number for a square.
        samples_per_degree: The pixels in a degree of visual angle.
        frequency: The spatial frequency, in cycles a degree. It may be up to half of `samples_per_degree`.
        contrast: The grating's Michelson contrast, from 0 to 1.
        orientation: The orientation of the stripes, in degrees anticlockwise from vertical.
        phase: The phase, in degrees. At 0 the centre of the image is bright.
        sigma: The standard deviation of the window, in degrees.
        mean: The luminance of the background, relative to white.

    Returns:
        The luminance, with the axes (row, column).

    Example:
        >>> from neurospec.stimuli import gabor
        >>> gabor((1, 5), samples_per_degree=4, frequency=1, contrast=1, sigma=0.5).round(3).tolist()
        [[0.197, 0.5, 1.0, 0.5, 0.197]]
    """
    require_within("contrast", contrast, 0, 1)
    require_within("sigma", sigma, 1e-6, np.inf)
    x, y = positions(shape, samples_per_degree)
    window = np.exp(-(x**2 + y**2) / (2 * sigma * sigma))
    return about_mean(mean, contrast * window * carrier(shape, samples_per_degree, frequency, orientation, phase))


def plaid(
    shape: Shape,
    samples_per_degree: float = 64,
    *,
    frequency: float = 4,
    contrast: float = 0.25,
    orientation: float = 0,
    phase: float = 0,
    mask_frequency: float | None = None,
    mask_contrast: float | None = None,
    mask_orientation: float | None = None,
    mask_phase: float = 0,
    mean: float = 0.5,
) -> np.ndarray:
    """Draw the sum of two gratings, a test and a mask. By default the mask is the test, turned by 90°.

    Args:
        shape: The rows and columns of the image, or one number for a square.
        samples_per_degree: The pixels in a degree of visual angle.
        frequency: The test's spatial frequency, in cycles a degree.
        contrast: The test's Michelson contrast. The two contrasts may add up to at most 1.
        orientation: The orientation of the test's stripes, in degrees anticlockwise from vertical.
        phase: The test's phase, in degrees. At 0 it is bright at the centre of the image.
        mask_frequency: The mask's spatial frequency. By default, that of the test.
        mask_contrast: The mask's contrast. By default, that of the test.
        mask_orientation: The mask's orientation, also from vertical. By default, that of the test plus 90°.
        mask_phase: The mask's phase, in degrees.
        mean: The mean luminance, relative to white.

    Returns:
        The luminance, with the axes (row, column).

    Example:
        >>> from neurospec.stimuli import plaid
        >>> plaid(3, samples_per_degree=2, frequency=1, contrast=0.5).round(3).tolist()
        [[0.0, 0.5, 0.0], [0.5, 1.0, 0.5], [0.0, 0.5, 0.0]]
    """
    mask_frequency = frequency if mask_frequency is None else mask_frequency
    mask_contrast = contrast if mask_contrast is None else mask_contrast
    mask_orientation = orientation + 90 if mask_orientation is None else mask_orientation
    require_within("contrast", contrast, 0, 1)
    require_within("mask_contrast", mask_contrast, 0, 1)
    require_within("sum of the two contrasts", round(contrast + mask_contrast, 12), 0, 1)
    test = carrier(shape, samples_per_degree, frequency, orientation, phase)
    mask = carrier(shape, samples_per_degree, mask_frequency, mask_orientation, mask_phase)
    return about_mean(mean, contrast * test + mask_contrast * mask)


def white_noise(
    shape: Shape, samples_per_degree: float = 64, *, contrast: float = 0.2, mean: float = 0.5, seed: Seed = 0
) -> np.ndarray:
    """Draw white noise: independent Gaussian pixels, clipped at black.

    Args:
        shape: The rows and columns of the image, or one number for a square.
        samples_per_degree: This has no effect. It is accepted so that all patterns are called alike.
        contrast: The expected standard deviation over the mean before clipping, from 0 to 1.
        mean: The mean luminance, relative to white.
        seed: The seed of the random numbers.

    Returns:
        The luminance, with the axes (row, column).

    Example:
        >>> from neurospec.stimuli import white_noise
        >>> image = white_noise(128, contrast=0.2)
        >>> print(f"{image.std() / image.mean():.2f}")
        0.20
    """
    require_within("contrast", contrast, 0, 1)
    return about_mean(mean, contrast * np.random.default_rng(seed).standard_normal(patch_shape(shape)))


def pink_noise(
    shape: Shape,
    samples_per_degree: float = 64,
    *,
    contrast: float = 0.2,
    exponent: float = 1,
    mean: float = 0.5,
    seed: Seed = 0,
) -> np.ndarray:
    """Draw Gaussian noise whose amplitude spectrum falls as a power of the frequency, clipped at black.

    Args:
        shape: The rows and columns of the image, or one number for a square.
        samples_per_degree: This has no effect. It is accepted so that all patterns are called alike.
        contrast: The expected standard deviation over the mean before clipping, from 0 to 1.
        exponent: The amplitude is proportional to `1 / f**exponent`. It may be from -10 to 10.
        mean: The mean luminance, relative to white.
        seed: The seed of the random numbers.

    Returns:
        The luminance, with the axes (row, column).

    Example:
        >>> from neurospec.stimuli import pink_noise
        >>> image = pink_noise((32, 48), contrast=0.1, seed=1)
        >>> print(image.shape, f"{image.mean():.3f}")
        (32, 48) 0.500
    """
    require_within("contrast", contrast, 0, 1)
    require_within("exponent", exponent, -10, 10)
    rows, columns = patch_shape(shape)
    frequency = np.hypot(np.fft.fftfreq(rows)[:, None], np.fft.fftfreq(columns))
    gain = np.power(frequency, -float(exponent), out=np.zeros_like(frequency), where=frequency > 0)
    gain /= np.sqrt(np.mean(gain**2)) or 1
    spectrum = np.fft.rfft2(np.random.default_rng(seed).standard_normal((rows, columns)))
    return about_mean(mean, contrast * np.fft.irfft2(spectrum * gain[:, : columns // 2 + 1], (rows, columns)))


def dead_leaves(
    shape: Shape,
    samples_per_degree: float = 64,
    *,
    smallest: float = 0.03,
    largest: float = 1,
    contrast: float = 0.9,
    mean: float = 0.5,
    seed: Seed = 0,
) -> np.ndarray:
    """Draw the dead leaves model of a natural image: opaque grey discs that hide one another.

    The radii r of the discs have a density proportional to 1/r³.

    Args:
        shape: The rows and columns of the image, or one number for a square.
        samples_per_degree: The pixels in a degree of visual angle.
        smallest: The smallest radius, in degrees. It must be at least half a pixel.
        largest: The largest radius, in degrees.
        contrast: The discs' greys are uniform between mean·(1 - contrast) and mean·(1 + contrast). It may be from 0 to
            1.
        mean: The expected luminance, relative to white.
        seed: The seed of the random numbers.

    Returns:
        The luminance, with the axes (row, column).

    Example:
        >>> from neurospec.stimuli import dead_leaves
        >>> image = dead_leaves(32, contrast=0.5)
        >>> image.shape, bool(0.25 <= image.min() < image.max() <= 0.75)
        ((32, 32), True)
    """
    require_within("contrast", contrast, 0, 1)
    require_within("samples_per_degree", samples_per_degree, 1e-6, np.inf)
    require_within("smallest radius", smallest, SMALLEST_LEAF_PIXELS / samples_per_degree, np.inf)
    require_within("largest radius", largest, smallest, 1e6)
    rows, columns = patch_shape(shape)
    low, high = smallest * samples_per_degree, largest * samples_per_degree
    rng = np.random.default_rng(seed)
    greys = np.full(rows * columns, np.nan)
    while (bare := np.isnan(greys)).any():  # leaves are laid from the top down, until nothing shows through
        radius = _leaf_radii(rng, max(256, min(bare.size // 2, LEAF_BATCH_VALUES)), rows, columns, low, high)
        y, x = (rng.uniform(-radius, side - 1 + radius) for side in (rows, columns))
        leaf, pixel = _covered(y, x, radius, rows, columns)
        top = np.full(bare.size, len(radius))
        np.minimum.at(top, pixel, leaf)
        greys[bare] = np.append(rng.uniform(-1, 1, len(radius)), np.nan)[top[bare]]
    return about_mean(mean, contrast * greys.reshape(rows, columns))


def _leaf_radii(rng: np.random.Generator, count: int, rows: int, columns: int, low: float, high: float) -> np.ndarray:
    """Radii of the leaves that reach the patch: 1/r³, times the area (rows + 2r)(columns + 2r) they can lie in."""
    radius = np.geomspace(low, high, 256)
    density = (rows - 1 + 2 * radius) * (columns - 1 + 2 * radius) / radius**2  # for each step in log r
    cumulative = np.r_[0, np.cumsum(density[1:] + density[:-1])]
    radii = np.interp(rng.random(count) * cumulative[-1], cumulative, radius)
    covered = np.cumsum(np.minimum(2 * radii + 1, rows) * np.minimum(2 * radii + 1, columns))
    return radii[: 1 + np.searchsorted(covered, max(rows * columns, LEAF_BATCH_VALUES // 8))]  # bounds the memory


def _covered(y: np.ndarray, x: np.ndarray, radius: np.ndarray, rows: int, columns: int) -> tuple[np.ndarray, ...]:
    """Every pair of a leaf and a pixel under it."""
    leaf, row = _runs(y - radius, y + radius, rows)
    reach = np.sqrt(np.maximum(radius[leaf] ** 2 - (row - y[leaf]) ** 2, 0))
    line, column = _runs(x[leaf] - reach, x[leaf] + reach, columns)
    return leaf[line], row[line] * columns + column


def _runs(start: np.ndarray, stop: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The integers from 0 to limit - 1 within each interval, and the interval that each belongs to."""
    first = np.ceil(start).clip(0, limit).astype(int)
    lengths = (np.floor(stop).clip(-1, limit - 1).astype(int) + 1 - first).clip(0)
    owner = np.repeat(np.arange(len(first)), lengths)
    return owner, np.arange(len(owner)) + (first + lengths - np.cumsum(lengths))[owner]


def positions(shape: Shape, samples_per_degree: float) -> tuple[np.ndarray, np.ndarray]:
    """x rightwards and y upwards, from the centre."""
    require_within("samples_per_degree", samples_per_degree, 1e-6, np.inf)
    down, across = ((np.arange(side) - (side - 1) / 2) / samples_per_degree for side in patch_shape(shape))
    return across[None, :], -down[:, None]


def carrier(shape: Shape, samples_per_degree: float, frequency: float, orientation: float, phase: float) -> np.ndarray:
    x, y = positions(shape, samples_per_degree)
    require_within(f"frequency, at {samples_per_degree:g} samples a degree,", frequency, 0, samples_per_degree / 2)
    angle = np.radians(orientation)
    return np.cos(2 * np.pi * frequency * (x * np.cos(angle) + y * np.sin(angle)) + np.radians(phase))


def about_mean(mean: float, modulation: np.ndarray) -> np.ndarray:
    require_within("mean", mean, 0, 1e12)
    return mean * np.maximum(1 + modulation, 0)


def require_within(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        bounds = f"at least {low:g}" if high == np.inf else f"between {low:g} and {high:g}"
        raise InputError(f"The {name} must be {bounds}, not {value:g}.")
