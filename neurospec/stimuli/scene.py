"""A scene: calibrated light, read when it is first asked for."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli.colorimetry import cones_to_rgb
from neurospec.stimuli.formats.stored import Stored
from neurospec.stimuli.levels import srgb_encoded
from neurospec.stimuli.light import Cube, Picture
from neurospec.stimuli.options import ReadOptions, Region
from neurospec.stimuli.white import describe_white, find_white

QUANTITIES = ("luminance", "cones", "white", "spectrum")
NEGATIVE_TOLERANCE = 0.02  # of the white: rounding, ringing and sensor noise
WIDEST_EXPOSURE_RATIO = 10  # between files of different types: beyond it, their units differ


class Scene:
    """One image as linear light. Making one reads no pixels, and pickling one carries none."""

    def __init__(self, stored: Stored, image: int, options: ReadOptions, noise: Sequence[int] | None = None) -> None:
        self.stored, self.image, self.options, self.noise = stored, image, options, noise

    def __reduce__(self) -> tuple[Any, ...]:
        return Scene, (self.stored, self.image, self.options, self.noise)

    def __repr__(self) -> str:
        return f"<Scene {self.name}: {self.shape[0]}×{self.shape[1]}, {self.stored.format}>"

    @property
    def name(self) -> str:
        """The file, with the image's number if it is one of a stack."""
        return f"{self.stored.name}[{self.image}]" if self.stored.length("n") > 1 else self.stored.name

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.stored.image_shape

    @property
    def wavelengths(self) -> np.ndarray | None:
        """In nm, for a spectral scene."""
        return self.stored.wavelengths

    @property
    def signed(self) -> bool:
        """Whether the values are not light and may be negative, as in images that are already whitened."""
        return self.stored.transfer == "signed"

    @property
    def quantities(self) -> tuple[str, ...]:
        """Which of luminance, cones, white and spectrum the scene has."""
        return QUANTITIES[: 1 if self.signed else 3 if self.wavelengths is None else 4]

    @property
    def assumptions(self) -> dict[str, Any]:
        """How the file is read, as data fit for JSON."""
        stored = self.stored
        transfer = stored.transfer if isinstance(stored.transfer, str) else f"gamma {stored.transfer:g}"
        assumed = {"format": stored.format, "axes": stored.axes, "transfer": transfer}
        return assumed | {"white": describe_white(self._light)} | self._light.assumptions | stored.notes

    @cached_property
    def luminance(self) -> np.ndarray:
        """(row, column): linear, and relative to the white."""
        absolute = self._measured_luminance if self.noise is None else self._weighted(self._channels)
        relative = absolute / self.white_level
        if self.signed or (lowest := relative.min()) >= 0:
            return relative
        if lowest < -NEGATIVE_TOLERANCE:
            row, column = np.unravel_index(relative.argmin(), relative.shape)
            raise InputError(
                f"{self.name} has negative luminance, down to {lowest:.3g} of its white at row {row}, column "
                f"{column}. If its values are not light (whitened images, say), set the transfer option to 'signed'."
            )
        return np.maximum(relative, 0)

    @cached_property
    def cones(self) -> np.ndarray:
        """(3, row, column): L, M and S before adaptation. Colours that no light could have are clipped at zero."""
        self._require_colour()
        cones = np.tensordot(self._light.to_cones, self._channels, 1)
        return np.maximum(cones, 0, out=cones)

    @cached_property
    def white(self) -> np.ndarray:
        """(3,): L, M and S of the white, in the units of `cones`."""
        self._require_colour()
        white = self._light.to_cones @ self._white
        if not white.min() > 0:
            raise InputError(f"The white of {self.name} does not excite all three cones, so nothing can adapt to it.")
        return white

    @property
    def white_level(self) -> float:
        """The luminance of the white, in the file's linear units."""
        return float(self._light.to_luminance @ self._white)

    @cached_property
    def spectrum(self) -> np.ndarray:
        """(wavelength, row, column): radiance, in the units that give `cones`."""
        return self.spectrum_within(slice(None), slice(None))

    def spectrum_within(self, rows: slice, columns: slice) -> np.ndarray:
        """A part of `spectrum`, without reading the rest."""
        if not isinstance(self._light, Cube):
            raise InputError(f"{self.name} has no spectra: it is not a spectral cube.")
        return self._light.spectrum(rows, columns)

    @cached_property
    def encoded(self) -> np.ndarray:
        """(3 or 1, row, column): sRGB with the white at 1; or the file's codes, if sRGB or of a given curve."""
        if self.signed:
            return self.luminance[None]
        is_srgb = self.stored.transfer == "srgb" and self.stored.chromaticities is None
        if is_srgb or self.options.transfer not in (None, "linear"):
            return self.stored.read(self.image).astype(float, order="C") / self._light.full_scale
        if self._light.grey and self.wavelengths is None:
            return srgb_encoded(self.luminance[None])
        return srgb_encoded(np.tensordot(cones_to_rgb(), self.cones / self.white_level, 1))

    def under_white_of(self, other: "Scene") -> "Scene":
        """The scene with another's white, so that a change of exposure or colour between the two is not undone."""
        shared = self._with_white_of(other)
        if not self.signed and not other.signed and self._storage != other._storage:
            dimmer, brighter = sorted(float(scene.luminance.mean()) for scene in (shared, other))
            if brighter > WIDEST_EXPOSURE_RATIO * dimmer > 0:
                raise InputError(
                    f"Under one white, {other.name} ({other._storage}) and {self.name} ({self._storage}) differ "
                    f"{brighter / dimmer:,.0f}-fold in mean luminance, so their units differ. Save both alike, or "
                    "give read_scene the white of each."
                )
        return shared

    @property
    def _storage(self) -> str:
        if self._units == "display codes":  # of any depth: they all run from 0 to 1
            return self._units
        return f"{self._units} as {'floats' if self.stored.dtype.kind == 'f' else self.stored.dtype.name}"

    def _with_white_of(self, other: "Scene") -> "Scene":
        if isinstance(self.options.white, float | tuple) and not isinstance(self.options.white, Region):
            return self
        if self._units != other._units:
            raise InputError(
                f"{other.name} holds {other._units} and {self.name} holds {self._units}, so they share no white. "
                "Give the white as a number, or one transfer curve for both."
            )
        if self.options.white is None and other.options.white is None and self.stored.transfer != "linear":
            return self
        white: Any = other.white_level
        if len(self._light.neutral) > 1 and not self.signed:
            white = tuple(np.linalg.solve(self._light.to_cones, other.white))
        return Scene(self.stored, self.image, self.options.updated(white=white), self.noise)

    @property
    def _units(self) -> str:
        if self.wavelengths is not None:
            return "spectra"
        return {"linear": "linear light", "signed": "signed values"}.get(str(self.stored.transfer), "display codes")

    def dequantised(self, seed: int = 0) -> "Scene":
        """The scene with each pixel spread over the step between its own levels. The white stays as it is."""
        return Scene(self.stored, self.image, self.options, (seed,))

    @cached_property
    def _light(self) -> Picture:
        return (Picture if self.wavelengths is None else Cube)(self.stored, self.image, self.options)

    @cached_property
    def _measured(self) -> np.ndarray:
        return self._light.channels()

    @cached_property
    def _measured_luminance(self) -> np.ndarray:
        return self._weighted(self._measured)

    @cached_property
    def _channels(self) -> np.ndarray:
        if self.noise is None or self.wavelengths is not None:
            return self._measured
        return self._light.channels(np.random.default_rng(self.noise))

    @cached_property
    def _white(self) -> np.ndarray:
        return find_white(self._light, self._measured, self._measured_luminance)

    def _weighted(self, channels: np.ndarray) -> np.ndarray:
        return channels[0] if len(channels) == 1 else np.tensordot(self._light.to_luminance, channels, 1)

    def _require_colour(self) -> None:
        if self.signed:
            raise InputError(f"{self.name} holds signed values, not light, so it has no cone responses.")
        if isinstance(self._light, Cube):
            self._light.require_cones("LMS")
        _ = self.luminance  # refuses negative light
