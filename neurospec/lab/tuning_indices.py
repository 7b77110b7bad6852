"""The usual indices of tuning curves. Each takes one unit's curve, and is NaN where the curve does not define it."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares

SUMMATION = 0.95  # of the greatest response
STEEPEST = 20.0  # the largest exponent of a contrast response


def share_lost(response: float, reference: float) -> float:
    """1 − response / reference."""
    return 1 - response / reference if reference > 0 else np.nan


def circular_variance(orientations: np.ndarray, responses: np.ndarray) -> float:
    """0 for a unit that responds to one orientation, and 1 for one that responds alike to all.

    >>> angles = np.arange(0, 180, 15)
    >>> round(circular_variance(angles, np.cos(np.radians(angles)) ** 2), 6)
    0.5
    """
    weights = np.maximum(responses, 0)
    return float(share_lost(abs(weights @ np.exp(2j * np.radians(orientations))), weights.sum()))


def peak_and_width(levels: np.ndarray, responses: np.ndarray) -> tuple[float, float]:
    """The place of the peak between the samples, and the full width at half its height.

    >>> x = np.linspace(-3, 3, 25)
    >>> np.round(peak_and_width(x, 2.0 ** -((x - 0.1) ** 2)), 2).tolist()
    [0.1, 2.0]
    """
    curve, top = CubicSpline(levels, responses), int(np.argmax(responses))
    near = np.linspace(levels[max(top - 1, 0)], levels[min(top + 1, len(levels) - 1)], 401)
    peak = float(near[np.argmax(curve(near))])
    crossings = curve.solve(curve(peak) / 2, extrapolate=False)
    below, above = crossings[crossings < peak], crossings[crossings > peak]
    return peak, float(above.min() - below.max()) if len(below) and len(above) else np.nan


def circular_peak_and_width(angles: np.ndarray, responses: np.ndarray, period: float) -> tuple[float, float]:
    """As `peak_and_width`, for angles that go evenly round a circle."""
    around = np.arange(-(len(angles) // 2), len(angles) // 2 + 1) + np.argmax(responses)
    peak, width = peak_and_width(angles[0] + around * period / len(angles), responses.take(around, mode="wrap"))
    return round(peak, 6) % period, width


def summation_field(diameters: np.ndarray, responses: np.ndarray) -> float:
    """The smallest diameter that gives 95% of the greatest response."""
    if not responses.max() > 0:
        return np.nan
    curve = CubicSpline(np.r_[0, diameters], np.r_[0, responses])
    crossings = curve.solve(SUMMATION * responses.max(), extrapolate=False)
    return float(crossings[0])


def naka_rushton(contrasts: np.ndarray, responses: np.ndarray) -> tuple[float, float]:
    """c50 and n of the nearest curve ∝ cⁿ / (cⁿ + c50ⁿ). c50 is infinite if the response shows no saturation.

    >>> c = np.geomspace(0.01, 1, 9)
    >>> np.round(naka_rushton(c, 7 * c**2 / (c**2 + 0.2**2)), 4).tolist()
    [0.2, 2.0]
    """
    if not responses.max() > 0:
        return np.nan, np.nan
    heights = responses / responses.max()

    def errors(point: np.ndarray) -> np.ndarray:
        inverse_half, exponent = point
        curve = 1 / (contrasts**-exponent + inverse_half**exponent)
        return curve * (curve @ heights) / (curve @ curve) - heights

    start = [1 / contrasts[np.argmax(heights >= 0.5)], 1.5]
    inverse_half, exponent = least_squares(errors, start, bounds=([0, 0.05], [1e4, STEEPEST]), gtol=1e-14).x
    return float(1 / inverse_half) if inverse_half**exponent > 1e-3 else np.inf, float(exponent)
