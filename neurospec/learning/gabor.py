"""Gabor functions fitted to bases, and the test of whether a basis is localised, oriented and band-pass."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from neurospec.errors import InputError

GOOD_FIT = 0.7
MOST_OCTAVES = 3.0
MOST_DEGREES = 90.0
MOST_SPREAD = 0.8  # of the spread of energy that is even over the patch
OCTAVE_STEP = 0.005
SMALLEST = 4  # pixels a side
STARTS = 2
ITERATIONS = 60


@dataclass(frozen=True)
class Gabors:
    """The Gabor functions that fit a set of bases. Each array has one entry for each basis.

    Lengths are in pixels. Bandwidths are full widths at half amplitude, read from the spectrum of the fitted function.

    Attributes:
        row: the row of the envelope's centre.
        column: the column of its centre.
        orientation: the orientation of the stripes, in degrees anticlockwise from vertical.
        frequency: the preferred spatial frequency, in cycles a pixel.
        width: the envelope's standard deviation across the stripes.
        length: its standard deviation along the stripes.
        octaves: the frequency bandwidth. It is infinite for a low-pass function, whose amplitude at zero frequency is
            at least half its peak.
        degrees: the orientation bandwidth.
        spread: the width of the region that holds the basis's energy, as the function `spread` gives it.
        r_squared: the fraction of the basis's variance that the fit explains.
        fitted: the fitted functions, in an array of shape (basis, row, column).
    """

    row: np.ndarray
    column: np.ndarray
    orientation: np.ndarray
    frequency: np.ndarray
    width: np.ndarray
    length: np.ndarray
    octaves: np.ndarray
    degrees: np.ndarray
    spread: np.ndarray
    r_squared: np.ndarray
    fitted: np.ndarray

    @property
    def passes(self) -> np.ndarray:
        """Whether each basis is localised, oriented and band-pass.

        It must have R² above 0.7, bandwidths below 3 octaves and 90°, and a spread below 0.8.
        """
        is_tuned = (self.octaves < MOST_OCTAVES) & (self.degrees < MOST_DEGREES)
        return (self.r_squared > GOOD_FIT) & is_tuned & (self.spread < MOST_SPREAD)

    def table(self) -> dict[str, np.ndarray]:
        """Return every measure, and `passes`, as a dict of columns that `pandas.DataFrame` accepts."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "fitted"} | {"passes": self.passes}


def spread(images: np.ndarray) -> np.ndarray:
    """Measure how widely the energy of each image is spread.

    The spread is the square root of the area that the energy covers, relative to the whole image. The area comes from
    the covariance of position, weighted by energy.

    Args:
        images: an array of shape (image, row, column).

    Returns:
        One value for each image. It is 0 for a single pixel or a line, and 1 for energy that covers the image evenly.

    Example:
        >>> spread(np.array([[[1, 0], [0, 0]], [[1, -1], [1, 1]]]))
        array([0., 1.])
    """
    energy = np.square(images).reshape(len(images), -1)
    weights = energy / np.maximum(energy.sum(axis=1, keepdims=True), 1e-300)
    places = np.indices(images.shape[1:]).reshape(2, -1)
    offsets = places - (weights @ places.T)[:, :, None]
    covariance = (offsets * weights[:, None]) @ offsets.swapaxes(1, 2)
    return (np.maximum(np.linalg.det(covariance), 0) / places.var(axis=1).prod()) ** 0.25


def fit_gabors(bases: ArrayLike) -> Gabors:
    """Fit a Gabor function to each basis, by least squares.

    Each fit is started from the two strongest peaks of the basis's spectrum, and the better result is kept.

    Args:
        bases: an array of shape (basis, row, column), with at least 4 pixels on each side.

    Returns:
        The position, tuning and R² of every fit, as `Gabors`.

    Example:
        >>> y, x = np.mgrid[-6:6, -6:6]
        >>> found = fit_gabors([np.exp(-(x**2 + y**2) / 8) * np.cos(2 * np.pi * 0.25 * x)])
        >>> found.frequency.round(2), found.width.round(2), found.passes
        (array([0.25]), array([2.]), array([ True]))
    """
    images = np.asarray(bases, float)
    if images.ndim != 3 or min(images.shape[1:]) < SMALLEST or not np.isfinite(images).all():
        raise InputError(f"Gabor fits need finite images (basis, row, column) of 4×4 or more, not {images.shape}.")
    norms = np.maximum(np.linalg.norm(images, axis=(1, 2), keepdims=True), 1e-300)
    units, count = images / norms, len(images)
    targets = np.tile(units.reshape(count, -1), (STARTS, 1))
    found, fitted = _refined(_starts(units), targets, images.shape[1:])
    errors = np.square(fitted - targets).sum(axis=1).reshape(STARTS, count)
    best = errors.argmin(axis=0) * count + np.arange(count)
    row, column, angle, _, log_width, log_length = found[best, :6].T
    frequency, octaves, degrees = _tuning(found[best])
    with np.errstate(all="ignore"):
        r_squared = np.nan_to_num(1 - errors.min(axis=0) / (units.var(axis=(1, 2)) * units[0].size), neginf=0)
    return Gabors(
        row, column, np.degrees(angle) % 180, frequency, np.exp(log_width), np.exp(log_length), octaves, degrees,
        spread(images), r_squared, fitted[best].reshape(images.shape) * norms,
    )  # fmt: skip


def _tuning(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The preferred frequency and both bandwidths, from the fit's spectrum.

    Its two lobes overlap when the envelope is narrow, so the usual formulas for one lobe would be wrong: they
    call an edge detector low-pass.
    """
    carrier, log_width, log_length, even, odd = parameters.T[3:, :, None]

    def amplitude(across: np.ndarray, along: np.ndarray | float) -> np.ndarray:
        near, far = (np.exp(-2 * (np.pi * np.exp(log_width) * (across + f)) ** 2) for f in (-carrier, carrier))
        return np.hypot(even * (near + far), odd * (near - far)) * np.exp(
            -2 * (np.pi * np.exp(log_length) * along) ** 2
        )

    frequencies, angles = 2.0 ** np.arange(-10, 2, OCTAVE_STEP), np.radians(np.arange(0.05, 90, 0.1))
    radial = amplitude(frequencies, 0.0)
    peak, half = frequencies[radial.argmax(axis=1), None], radial.max(axis=1, keepdims=True) / 2
    octaves = np.where(radial[:, 0] >= half[:, 0], np.inf, OCTAVE_STEP * (radial >= half).sum(axis=1))
    return peak[:, 0], octaves, 180 * (amplitude(peak * np.cos(angles), peak * np.sin(angles)) >= half).mean(axis=1)


def _starts(images: np.ndarray) -> np.ndarray:
    """Row, column, angle, frequency, log width, log length, and the amplitudes of the cosine and the sine."""
    count, *shape = images.shape
    size = 4 * max(shape)
    fy, fx = (f.ravel() for f in np.meshgrid(np.fft.fftfreq(size), np.fft.rfftfreq(size), indexing="ij"))
    power = np.abs(np.fft.rfft2(images, (size, size))).reshape(count, -1) ** 2
    energy, places = images.reshape(count, -1) ** 4 + 1e-300, np.indices(shape).reshape(2, -1)
    centre, starts = energy @ places.T / energy.sum(axis=1, keepdims=True), []
    for _ in range(STARTS):
        peak = power.argmax(axis=1)
        tuning = np.arctan2(-fy[peak], fx[peak]), np.hypot(fy[peak], fx[peak])
        rest = np.tile([np.log(min(shape) / 8), np.log(min(shape) / 5), 0, 0], (count, 1))
        starts.append(np.column_stack([centre, *tuning, rest]))
        power = power * (np.hypot(fy - fy[peak, None], fx - fx[peak, None]) > 0.1)
    start = np.concatenate(starts)
    waves = _gabor(start, shape)[1][:, 6:]
    start[:, 6:] = (np.linalg.pinv(waves.swapaxes(1, 2), 1e-3) @ np.tile(images.reshape(count, -1, 1), (STARTS, 1, 1)))[
        ..., 0
    ]
    return start


def _gabor(parameters: np.ndarray, shape: tuple[int, ...] | list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The images (fit, pixel), and their slopes (fit, parameter, pixel)."""
    row, column, angle, frequency, log_width, log_length, even, odd = parameters.T[:, :, None]
    rows, columns = np.indices(shape).reshape(2, -1)
    cos, sin = np.cos(angle), np.sin(angle)
    across, along = (columns - column) * cos - (rows - row) * sin, (columns - column) * sin + (rows - row) * cos
    fall_across, fall_along = across * np.exp(-2 * log_width), along * np.exp(-2 * log_length)
    envelope, phase = np.exp(-(across * fall_across + along * fall_along) / 2), 2 * np.pi * frequency * across
    cosine, sine = envelope * np.cos(phase), envelope * np.sin(phase)
    image, by_phase = even * cosine + odd * sine, 2 * np.pi * (odd * cosine - even * sine)
    by_across, by_along = frequency * by_phase - image * fall_across, -image * fall_along
    slopes = [
        by_across * sin - by_along * cos,
        -by_across * cos - by_along * sin,
        by_along * across - by_across * along,
    ]
    slopes += [by_phase * across, image * across * fall_across, image * along * fall_along, cosine, sine]
    return image, np.stack(slopes, axis=1)


def _refined(parameters: np.ndarray, targets: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Levenberg-Marquardt within bounds, for every fit at once: SciPy's takes one at a time."""
    narrowest, widest = np.log(0.3), np.log(2 * max(shape))
    lowest = np.array([-1, -1, -np.inf, 0, narrowest, narrowest, -np.inf, -np.inf])
    highest = np.array([*shape, np.inf, np.sqrt(0.5), widest, widest, np.inf, np.inf])
    image, slopes = _gabor(parameters, shape)
    damping = np.ones(len(parameters))
    for _ in range(ITERATIONS):
        push = slopes @ (targets - image)[:, :, None]
        is_free = ~np.where(push[:, :, 0] > 0, parameters >= highest, parameters <= lowest)[:, :, None]
        normal = slopes @ slopes.swapaxes(1, 2) * is_free * is_free.swapaxes(1, 2)
        normal += np.eye(8) * damping[:, None, None] * (normal + 1e-3)
        trial = np.clip(parameters + np.linalg.solve(normal, push * is_free)[:, :, 0], lowest, highest)
        tried, tried_slopes = _gabor(trial, shape)
        better = np.square(tried - targets).sum(axis=1) < np.square(image - targets).sum(axis=1)
        parameters[better], image[better], slopes[better] = trial[better], tried[better], tried_slopes[better]
        damping = np.clip(damping * np.where(better, 0.3, 5), 1e-7, 1e7)
    return parameters, image
