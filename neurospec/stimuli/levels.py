"""From stored codes to linear light."""

from functools import lru_cache

import numpy as np

WIDEST_GAP_RATIO = 3


def linearise(codes: np.ndarray, transfer: str | float, full_scale: float) -> np.ndarray:
    """Undo a transfer curve. Display codes come out between 0 and 1, and linear ones keep their units.

    >>> linearise(np.array([0, 128, 255], np.uint8), "srgb", 255).round(4).tolist()
    [0.0, 0.2159, 1.0]
    """
    if transfer in ("linear", "signed"):
        return codes.astype(float, order="C")
    if _tabulable(codes):
        return _table(codes.dtype.itemsize, transfer, full_scale).take(codes)
    values = codes.astype(float, order="C") / full_scale
    if isinstance(transfer, float):
        return np.sign(values) * abs(values) ** transfer
    return np.where(values > 0.04045, ((abs(values) + 0.055) / 1.055) ** 2.4, values / 12.92)


@lru_cache(maxsize=8, typed=True)
def _table(width: int, transfer: str | float, full_scale: float) -> np.ndarray:
    """The light of every code of so many bytes. Each frame of a movie needs the same."""
    return linearise(np.arange(256.0**width), transfer, full_scale)


def srgb_encoded(light: np.ndarray) -> np.ndarray:
    """The sRGB curve, continued below 0 and above 1.

    >>> srgb_encoded(np.array([0, 0.2159, 1])).round(3).tolist()
    [0.0, 0.502, 1.0]
    """
    return np.where(light > 0.0031308, 1.055 * abs(light) ** (1 / 2.4) - 0.055, 12.92 * light)


def dequantised(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Spread each code evenly over its step: from halfway down to halfway up to the next levels that occur."""
    if _tabulable(codes):
        levels, index = np.flatnonzero(np.bincount(codes.ravel())), codes
    else:
        levels, index = np.unique(codes, return_inverse=True)
    if len(levels) == 1:
        return codes.astype(float)
    gaps = np.diff(levels.astype(float))
    below, above = np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]
    # The gap to an isolated highlight is empty range, not a quantisation step.
    low = levels - np.minimum(below, WIDEST_GAP_RATIO * above) / 2
    high = levels + np.minimum(above, WIDEST_GAP_RATIO * below) / 2
    if levels[0] >= 0:
        low = np.maximum(low, 0)
    if _tabulable(codes):
        low, high = (np.bincount(levels, edge) for edge in (low, high))
    values = rng.random(codes.shape)
    values *= (high - low).take(index)
    values += low.take(index)
    return values


def _tabulable(codes: np.ndarray) -> bool:
    return codes.dtype.kind == "u" and codes.dtype.itemsize <= 2
