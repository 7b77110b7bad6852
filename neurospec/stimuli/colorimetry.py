"""From spectra and from RGB to the Stockman & Sharpe 2° cones."""

import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurospec.errors import InputError, suggestion
from neurospec.stimuli.layout import nanometres
from neurospec.tables.samples import read_table

CONES = "Stockman & Sharpe 2 Degree Cone Fundamentals"
# The luminous efficiency function that goes with these cones (CIE 170-2).
CONES_TO_LUMINANCE = np.array([0.68990272, 0.34832189, 0.0])
FINE_STEP = 0.25  # nm
UNRESOLVED_POWER = 0.005  # the share of an illuminant's power that samples at the bands may misplace
REC_709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
# RGB is defined on the 1931 observer, which is no exact linear map of these cones. This is the map of least relative
# error over the ColorChecker under D65 that gives D65 itself exactly, at unit luminance. A test derives it again.
XYZ_TO_CONES = np.array(
    [
        [0.25026695, 0.80643298, -0.02971677],
        [-0.36446667, 1.10396994, 0.10013836],
        [0.01383209, -0.02046746, 0.51707799],
    ]
)


@cache
def _colour() -> Any:
    """colour-science, whose import changes how NumPy prints and which warnings show."""
    with np.printoptions(), warnings.catch_warnings(action="ignore"):
        import colour
    return colour


def cone_fundamentals(wavelengths: ArrayLike) -> np.ndarray:
    """Give the weights that integrate a spectrum into the responses of the L, M and S cones.

    Each weight is Stockman & Sharpe's 2° fundamental at that wavelength, times the width of the band. The fundamentals
    are in energy units, have a peak of 1, and are 0 outside 390-830 nm.

    Args:
        wavelengths: The wavelengths at which the spectrum is sampled, in nm. There must be at least two.

    Returns:
        An array of the shape (3, wavelength). `weights @ spectrum` gives L, M and S.

    Example:
        >>> import numpy as np
        >>> from neurospec.stimuli import cone_fundamentals
        >>> wavelengths = np.arange(400, 721, 10)
        >>> wavelengths[cone_fundamentals(wavelengths).argmax(axis=1)].tolist()
        [570, 540, 440]
    """
    wavelengths = np.asarray(wavelengths, float)
    if wavelengths.ndim != 1 or len(wavelengths) < 2 or not np.isfinite(wavelengths).all():
        raise InputError("A spectrum needs a list of at least two finite wavelengths.")
    table = _colour().MSDS_CMFS[CONES]
    order = np.argsort(wavelengths)
    # A gap between the visible bands and the infrared ones must not widen the last visible band.
    order = order[(wavelengths[order] >= table.wavelengths[0]) & (wavelengths[order] <= table.wavelengths[-1])]
    widths = np.zeros_like(wavelengths)
    if len(order) > 1:
        widths[order] = np.gradient(wavelengths[order])
    return widths * np.array([np.interp(wavelengths, table.wavelengths, cone, 0, 0) for cone in table.values.T])


def cone_coverage(wavelengths: np.ndarray) -> np.ndarray:
    """The share of each cone's response to a flat spectrum that these bands give."""
    return cone_fundamentals(wavelengths).sum(axis=1) / _colour().MSDS_CMFS[CONES].values.sum(axis=0)


def illuminant_power(illuminant: str | np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    """The power in each band of a standard illuminant, or of a table of wavelength and power."""
    name = illuminant if isinstance(illuminant, str) else "the illuminant"
    table = _illuminant_table(illuminant) if isinstance(illuminant, str) else np.asarray(illuminant, float)
    if table.shape[1:] == (1,) and len(table) == len(wavelengths):
        table = np.column_stack([wavelengths, table])
    if table.shape[1:] != (2,) or not table[:, 1].max() > 0:
        raise InputError(f"The illuminant {name} must have two columns: wavelength, and power above zero.")
    table = table[np.argsort(table[:, 0])]
    known = nanometres(table[:, 0], name)
    if known[0] > max(wavelengths.min(), 420) or known[-1] < min(wavelengths.max(), 680):
        raise InputError(f"The illuminant {name} spans only {known[0]:g}-{known[-1]:g} nm of the visible range.")
    power = np.interp(wavelengths, known, table[:, 1])
    visible = cone_fundamentals(wavelengths).any(axis=0)
    bands, places = np.unique(wavelengths[visible], return_inverse=True)
    if len(bands) > 2:
        power[visible] = _band_power(known, table[:, 1], bands)[places]
    return power


def _band_power(wavelengths: np.ndarray, power: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """A lamp's lines may fall between the bands, so a spectrum that they do not resolve is integrated over each."""
    sampled = np.interp(bands, wavelengths, power)
    low, high = bands[0] - (bands[1] - bands[0]) / 2, bands[-1] + (bands[-1] - bands[-2]) / 2
    fine = np.unique(np.r_[low:high:FINE_STEP, high, bands, wavelengths[(wavelengths > low) & (wavelengths < high)]])
    lamp, widths = np.interp(fine, wavelengths, power), np.gradient(fine)
    between = (fine >= bands[0]) & (fine <= bands[-1])
    if (abs(lamp - np.interp(fine, bands, sampled)) * widths)[between].sum() <= UNRESOLVED_POWER * (lamp @ widths):
        return sampled
    # Light between two bands is shared between them, as if the reflectance were interpolated linearly.
    place = np.interp(fine, bands, np.arange(len(bands)))
    below = np.minimum(place.astype(int), len(bands) - 2)
    neighbours, shares = np.r_[below, below + 1], np.r_[below + 1 - place, place - below]
    averaged = np.bincount(neighbours, shares * np.tile(lamp * widths, 2)) / np.gradient(bands)
    # The cones curve between the bands too. The least change that makes up for it gives the lamp's exact colour.
    weights = cone_fundamentals(bands)
    shape = weights / np.gradient(bands)
    change = np.linalg.lstsq((weights * averaged) @ shape.T, cone_fundamentals(fine) @ lamp - weights @ averaged)[0]
    return np.maximum(averaged * (1 + change @ shape), 0)


def _illuminant_table(name: str) -> np.ndarray:
    if Path(name).suffix and Path(name).is_file():
        table = read_table(name)
        return table.T if len(table) <= 2 else table
    standard = {key.casefold(): value for key, value in _colour().SDS_ILLUMINANTS.items()}
    if (spectrum := standard.get(name.casefold())) is None:
        hint = suggestion(name, _colour().SDS_ILLUMINANTS) or " The standard ones include A, D50, D65, E and FL2."
        raise InputError(f"{name!r} is neither a standard illuminant nor a file.{hint}")
    return np.column_stack([spectrum.wavelengths, spectrum.values])


def rgb_to_xyz(chromaticities: tuple[float, ...] | None = None) -> np.ndarray:
    """The matrix for these primaries and white (by default sRGB's), which takes (1, 1, 1) to Y = 1.

    >>> rgb_to_xyz()[1].round(4).tolist()
    [0.2126, 0.7152, 0.0722]
    """
    x, y = np.reshape(chromaticities or REC_709, (4, 2)).T
    xyz = np.array([x, y, 1 - x - y])
    return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3] / y[3])


def cones_to_rgb() -> np.ndarray:
    """The matrix from L, M and S to linear sRGB."""
    return np.linalg.inv(XYZ_TO_CONES @ rgb_to_xyz())
