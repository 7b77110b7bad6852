"""Gratings in round windows, for the size and the surround of a receptive field. Units are as in `patterns`.

`x` and `y` move the window rightwards and upwards from the centre of the patch. The grating stays where it is. At a
frequency of 0 it is a uniform spot or ring, bright at phase 0 and dark at 180.
"""

import numpy as np

from neurospec.stimuli.patterns import about_mean, carrier, positions, require_within
from neurospec.stimuli.sets import Shape


def aperture(shape: Shape, samples_per_degree: float, diameter: float, x: float = 0, y: float = 0) -> np.ndarray:
    """1 inside a circle and 0 outside. The edge is one pixel wide, so that a response varies smoothly with size."""
    require_within("diameter", diameter, 0, np.inf)
    across, up = positions(shape, samples_per_degree)
    radius, distance = diameter / 2 * samples_per_degree, np.hypot(across - x, up - y) * samples_per_degree
    return np.clip(radius - distance + 0.5, 0, 1) * min(1, 2 * radius)


def disc(
    shape: Shape,
    samples_per_degree: float = 64,
    *,
    diameter: float = 0.25,
    frequency: float = 4,
    contrast: float = 0.5,
    orientation: float = 0,
    phase: float = 0,
    x: float = 0,
    y: float = 0,
    mean: float = 0.5,
) -> np.ndarray:
    """Draw a grating in a circular window, whose edge is one pixel wide.

    At a frequency of 0 it is a uniform spot, which is bright at phase 0 and dark at phase 180.

    Args:
        shape: The rows and columns of the image, or one number for a square.
        samples_per_degree: The pixels in a degree of visual angle.
        diameter: The diameter of the window, in degrees.
        frequency: The spatial frequency, in cycles a degree. It may be up to half of `samples_per_degree`.
        contrast: The grating's Michelson contrast, from 0 to 1.
        orientation: The orientation of the stripes, in degrees anticlockwise from vertical.
        phase: The phase, in degrees. At 0 the centre of the image is bright.
        x: How far the window is moved to the right, in degrees. The grating does not move with it.
        y: How far the window is moved upwards, in degrees.
        mean: The luminance of the background, relative to white.

    Returns:
        The luminance, with the axes (row, column).

    Example:
        >>> from neurospec.stimuli import PATTERNS
        >>> PATTERNS["disc"]((1, 5), samples_per_degree=1, diameter=3, frequency=0, contrast=1).tolist()
        [[0.5, 1.0, 1.0, 1.0, 0.5]]
    """
    require_within("contrast", contrast, 0, 1)
    window = aperture(shape, samples_per_degree, diameter, x, y)
    return about_mean(mean, contrast * window * carrier(shape, samples_per_degree, frequency, orientation, phase))


def annulus(
    shape: Shape,
    samples_per_degree: float = 64,
    *,
    inner: float = 0.25,
    outer: float | None = None,
    frequency: float = 4,
    contrast: float = 0.5,
    orientation: float = 0,
    phase: float = 0,
    x: float = 0,
    y: float = 0,
    mean: float = 0.5,
) -> np.ndarray:
    """Draw a grating in a ring between two diameters.

    Args:
        shape: The rows and columns of the image, or one number for a square.
        samples_per_degree: The pixels in a degree of visual angle.
        inner: The inner diameter of the annulus, in degrees.
        outer: The outer diameter of the annulus, in degrees. By default it reaches the edges of the image.
        frequency: The spatial frequency, in cycles a degree. It may be up to half of `samples_per_degree`.
        contrast: The grating's Michelson contrast, from 0 to 1.
        orientation: The orientation of the stripes, in degrees anticlockwise from vertical.
        phase: The phase, in degrees. At 0 the centre of the image is bright.
        x: How far the window is moved to the right, in degrees. The grating does not move with it.
        y: How far the window is moved upwards, in degrees.
        mean: The luminance of the background, relative to white.

    Returns:
        The luminance, with the axes (row, column).

    Example:
        >>> from neurospec.stimuli import PATTERNS
        >>> PATTERNS["annulus"]((1, 5), samples_per_degree=1, inner=3, frequency=0, contrast=1).tolist()
        [[1.0, 0.5, 0.5, 0.5, 1.0]]
    """
    require_within("contrast", contrast, 0, 1)
    outer = np.inf if outer is None else outer
    require_within("outer diameter", outer, inner, np.inf)
    window = aperture(shape, samples_per_degree, outer, x, y) - aperture(shape, samples_per_degree, inner, x, y)
    return about_mean(mean, contrast * window * carrier(shape, samples_per_degree, frequency, orientation, phase))


def centre_surround(
    shape: Shape,
    samples_per_degree: float = 64,
    *,
    diameter: float = 0.25,
    gap: float = 0,
    outer: float | None = None,
    frequency: float = 4,
    contrast: float = 0.5,
    orientation: float = 0,
    phase: float = 0,
    surround_frequency: float | None = None,
    surround_contrast: float | None = None,
    surround_orientation: float | None = None,
    surround_phase: float = 0,
    x: float = 0,
    y: float = 0,
    mean: float = 0.5,
) -> np.ndarray:
    """Draw a disc of grating inside an annulus of grating. By default both hold the same grating.

    Args:
        shape: The rows and columns of the image, or one number for a square.
        samples_per_degree: The pixels in a degree of visual angle.
        diameter: The diameter of the disc, in degrees.
        gap: The width of the blank ring between the disc and the annulus, in degrees.
        outer: The outer diameter of the annulus, in degrees. By default it reaches the edges of the image.
        frequency: The centre's spatial frequency, in cycles a degree.
        contrast: The centre's Michelson contrast, from 0 to 1.
        orientation: The orientation of the centre's stripes, in degrees anticlockwise from vertical.
        phase: The centre's phase, in degrees. At 0 the middle of the image is bright.
        surround_frequency: The surround's spatial frequency. By default, that of the centre.
        surround_contrast: The surround's contrast. By default, that of the centre.
        surround_orientation: The surround's orientation, also from vertical. By default, that of the centre.
        surround_phase: The surround's phase relative to the centre's, in degrees. The two therefore drift together.
        x: How far the window is moved to the right, in degrees. The grating does not move with it.
        y: How far the window is moved upwards, in degrees.
        mean: The luminance of the background, relative to white.

    Returns:
        The luminance, with the axes (row, column).

    Example:
        >>> from neurospec.stimuli import PATTERNS
        >>> draw = PATTERNS["centre_surround"]
        >>> draw((1, 5), samples_per_degree=1, diameter=3, frequency=0, surround_phase=180).tolist()
        [[0.25, 0.75, 0.75, 0.75, 0.25]]
    """
    require_within("gap", gap, 0, np.inf)
    centre = {"frequency": frequency, "contrast": contrast, "orientation": orientation}
    given = {"frequency": surround_frequency, "contrast": surround_contrast, "orientation": surround_orientation}
    surround = {key: centre[key] if value is None else value for key, value in given.items()}
    common = {"x": x, "y": y, "mean": 1}
    inside = disc(shape, samples_per_degree, diameter=diameter, phase=phase, **centre, **common)
    ring = {"inner": diameter + 2 * gap, "phase": phase + surround_phase}
    outside = annulus(shape, samples_per_degree, outer=outer, **ring, **surround, **common)
    return about_mean(mean, inside + outside - 2)
