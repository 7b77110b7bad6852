"""A scene's linear channels, and how they map to cones and luminance: for pictures and for spectral cubes."""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.files import reading
from neurospec.stimuli import colorimetry
from neurospec.stimuli.formats.stored import Stored
from neurospec.stimuli.levels import dequantised, linearise
from neurospec.stimuli.options import ReadOptions

PART_VALUES = 2**22
LEAST_COVERAGE = 0.75
DEFAULT_ILLUMINANT = "D65"


@cache
def daylight_cones() -> np.ndarray:
    """The cones of sRGB's white at unit luminance, which is also the colour given to grey scenes."""
    return colorimetry.XYZ_TO_CONES @ colorimetry.rgb_to_xyz().sum(axis=1)


def grey_light(luminance: np.ndarray, quantities: Sequence[str]) -> dict[str, np.ndarray]:
    """The quantities of samples (sample, row, column) that have the colour of daylight."""
    light = {"luminance": luminance, "white": np.tile(daylight_cones(), (len(luminance), 1))}
    if "cones" in quantities:
        light["cones"] = luminance[:, None] * daylight_cones()[:, None, None]
    return {name: light[name] for name in quantities}


class Picture:
    """Grey or RGB light. Its channels are those of the file."""

    neutral_is_known = True

    def __init__(self, stored: Stored, image: int, options: ReadOptions) -> None:
        self.stored, self.image, self.options = stored, image, options
        self.grey = stored.length("c") < 3

    @property
    def assumptions(self) -> dict[str, Any]:
        """What was taken for granted about colour."""
        own = self.stored.chromaticities
        neutral = {"neutral": list(self.stored.neutral)} if self.stored.neutral else {}
        return {} if self.grey else {"primaries": list(own) if own else "sRGB"} | neutral

    @cached_property
    def _to_xyz(self) -> np.ndarray:
        with reading(f"the chromaticities of {self.stored.name}"):
            return colorimetry.rgb_to_xyz(self.stored.chromaticities)

    @property
    def to_cones(self) -> np.ndarray:
        """(3, channel)."""
        return daylight_cones()[:, None] if self.grey else colorimetry.XYZ_TO_CONES @ self._to_xyz

    @property
    def to_luminance(self) -> np.ndarray:
        """(channel,)."""
        return np.ones(1) if self.grey else self._to_xyz[1]

    @property
    def neutral(self) -> np.ndarray:
        """The channels of the file's neutral colour, at a luminance of 1."""
        if self.grey or self.stored.neutral is None:
            return np.ones(1 if self.grey else 3)
        x, y = self.stored.neutral
        return np.linalg.solve(self._to_xyz, np.array([x, y, 1 - x - y]) / y)

    def colour_of(self, illuminant: str) -> np.ndarray:
        """The channels of an illuminant, at any scale."""
        wavelengths = np.arange(390.0, 781)
        cones = colorimetry.cone_fundamentals(wavelengths) @ colorimetry.illuminant_power(illuminant, wavelengths)
        return self.neutral if self.grey else np.linalg.solve(self.to_cones, cones)

    def channels(self, rng: np.random.Generator | None = None) -> np.ndarray:
        """(channel, row, column), dequantised if there is a generator."""
        codes = self.stored.read(self.image)
        self._require_finite(codes)
        self._require_measured(codes)
        if rng is not None:
            # Grey that is saved as RGB must stay grey.
            distinct = codes[:1] if (codes[1:] == codes[0]).all() else codes
            codes = np.broadcast_to([dequantised(channel, rng) for channel in distinct], codes.shape)
        return self._linear(codes)

    @property
    def full_scale(self) -> float:
        """The code of a display's white."""
        return self.stored.full_scale or 1

    def _linear(self, codes: np.ndarray) -> np.ndarray:
        stored = self.stored
        values = linearise(codes, stored.transfer, self.full_scale)
        if stored.gain is not None:
            values *= stored.gain[:, None, None]
        if stored.offset is not None:
            values += stored.offset[:, None, None]
        return values

    def _require_finite(self, values: np.ndarray) -> None:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            which = f" in image {self.image}" if self.stored.length("n") > 1 else ""
            raise InputError(f"{self.stored.name} has {'NaN' if np.isnan(values).any() else 'infinite'} pixels{which}.")

    def _require_measured(self, codes: np.ndarray) -> None:
        if self.stored.no_data is not None and (codes == self.stored.no_data).all(axis=0).any():
            raise InputError(
                f"{self.stored.name} has pixels with no data, marked {self.stored.no_data:g}. Crop them off, or "
                "delete the header's 'data ignore value' if they are light."
            )


class Cube(Picture):
    """Spectral light. Its channels are the cones."""

    to_cones = np.eye(3)
    to_luminance = colorimetry.CONES_TO_LUMINANCE

    def __init__(self, stored: Stored, image: int, options: ReadOptions) -> None:
        super().__init__(stored, image, options)
        self.wavelengths = np.asarray(stored.wavelengths)
        self._bad = np.zeros(len(self.wavelengths), bool) if stored.bad_bands is None else stored.bad_bands
        self.neutral_is_known = self.reflectance = stored.reflectance or options.illuminant is not None

    @property
    def assumptions(self) -> dict[str, Any]:
        """What was taken for granted about the spectra."""
        assumed = {"spectra": "reflectance" if self.reflectance else "radiance"}
        if self.reflectance:
            assumed["illuminant"] = self._illuminant if isinstance(self._illuminant, str) else "the file's radiance"
        interpolated = {"interpolated": self.wavelengths[self._bad].tolist()} if self._bad.any() else {}
        return assumed | {"wavelengths": self.wavelengths.tolist()} | interpolated

    @property
    def _illuminant(self) -> str | np.ndarray:
        if self.options.illuminant is not None:
            return str(self.options.illuminant)
        return DEFAULT_ILLUMINANT if self.stored.illuminant is None else self.stored.illuminant

    @cached_property
    def _power(self) -> np.ndarray:
        if not self.reflectance:
            return np.ones(len(self.wavelengths))
        return colorimetry.illuminant_power(self._illuminant, self.wavelengths)

    @cached_property
    def _weights(self) -> np.ndarray:
        self.require_cones("LM")
        return colorimetry.cone_fundamentals(self.wavelengths)

    @property
    def _unseen(self) -> np.ndarray:
        """The bands outside the visible range, which are often blanked with NaN."""
        return self._weights.sum(axis=0) == 0

    def require_cones(self, names: str) -> None:
        """Refuse bands that miss much of a cone's range, or sample it too coarsely."""
        good = self.wavelengths[~self._bad]
        for name, share in zip(names, colorimetry.cone_coverage(good), strict=False):
            if not LEAST_COVERAGE <= share <= 1 / LEAST_COVERAGE:
                raise InputError(
                    f"The {len(good)} bands of {self.stored.name}, {good.min():g}-"
                    f"{good.max():g} nm, do not cover the visible range well enough: they give "
                    f"{share:.0%} of the {name} cone's response to white."
                )

    @property
    def neutral(self) -> np.ndarray:
        """The cones of a pixel whose bands are all 1."""
        return self._weights @ self._power

    def colour_of(self, illuminant: str) -> np.ndarray:
        """The cones of an illuminant, over this cube's bands."""
        return self._weights @ colorimetry.illuminant_power(illuminant, self.wavelengths)

    def channels(self, rng: np.random.Generator | None = None) -> np.ndarray:
        """The cones, a part at a time. A sum over many bands has no levels to dequantise."""
        stored, weights = self.stored.held(), self._weights * self._power
        rows, columns = stored.image_shape
        cones = np.empty((3, rows, columns))
        by_column = stored.format == "MATLAB"  # the order in which it stores them
        length, breadth = (columns, rows) if by_column else (rows, columns)
        step = length if stored.orientation != 1 else max(1, PART_VALUES // (breadth * len(self.wavelengths)))
        for start in range(0, length, step):
            part = slice(start, start + step)
            y, x = (slice(None), part) if by_column else (part, slice(None))
            cones[:, y, x] = np.tensordot(weights, self._bands(stored.read(self.image, y, x)), 1)
        return cones

    def spectrum(self, y: slice = slice(None), x: slice = slice(None)) -> np.ndarray:
        """Radiance, as (wavelength, row, column)."""
        upright = self.stored.orientation == 1
        values = self._bands(self.stored.read(self.image, y, x) if upright else self.stored.read(self.image)[:, y, x])
        values *= self._power[:, None, None]
        return values

    def _bands(self, codes: np.ndarray) -> np.ndarray:
        """Linear and finite, with each bad band interpolated between its good neighbours."""
        self._require_measured(codes)
        values = self._linear(codes)
        if codes.dtype.kind == "f":
            values[~np.isfinite(values) & self._unseen[:, None, None]] = 0
        order = np.argsort(self.wavelengths)
        good = order[~self._bad[order]]
        for band in np.flatnonzero(self._bad):
            place = np.interp(self.wavelengths[band], self.wavelengths[good], np.arange(len(good)))
            below, above = values[good[[math.floor(place), math.ceil(place)]]]
            values[band] = below + (above - below) * (place % 1)
        self._require_finite(values)
        return values
