"""A scene: calibrated light, read when it is first asked for."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli.absolute import how_to_calibrate
from neurospec.stimuli.colorimetry import cones_to_rgb
from neurospec.stimuli.formats.stored import Stored
from neurospec.stimuli.levels import srgb_encoded
from neurospec.stimuli.light import Cube, Picture
from neurospec.stimuli.options import Luminance, ReadOptions, Region
from neurospec.stimuli.white import PERCENTILE, describe_white, estimates_colour, find_white

QUANTITIES = ("luminance", "cones", "white", "spectrum")
ABSOLUTE, DISPLAY, ARBITRARY = "cd/m²", "the display's white", "arbitrary"
NEGATIVE_TOLERANCE = 0.02  # of the white: rounding, ringing and sensor noise
STRAY_LIGHT = 1e-4  # of a scene's light: the most that clipping a few pixels beyond that tolerance may add
WIDEST_EXPOSURE_RATIO = 10  # between files of different types: beyond it, their units differ


class Scene:
    """One image, as linear light.

    You get a scene from `read_scene`, `find_scenes` or `scenes_from_array`. Its pixels are read when they are first
    used, and a pickled scene refers to its file instead of holding them.

    Example:
        >>> from neurospec.stimuli import scenes_from_array
        >>> (scene,) = scenes_from_array([[10.0, 40.0]], white=40, calibration=2.5)
        >>> scene.luminance.tolist()
        [[0.25, 1.0]]
        >>> scene.white_level, scene.units
        (100.0, 'cd/m²')
    """

    def __init__(self, stored: Stored, image: int, options: ReadOptions, noise: Sequence[int] | None = None) -> None:
        self.stored, self.image, self.options, self.noise = stored, image, options, noise

    def __reduce__(self) -> tuple[Any, ...]:
        return Scene, (self.stored, self.image, self.options, self.noise)

    def __repr__(self) -> str:
        return f"<Scene {self.name}: {self.shape[0]}×{self.shape[1]}, {self.stored.format}>"

    @property
    def name(self) -> str:
        """The name of the scene's file. For an image of a stack, its index follows in brackets."""
        return f"{self.stored.name}[{self.image}]" if self.stored.length("n") > 1 else self.stored.name

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and the number of columns."""
        return self.stored.image_shape

    @property
    def wavelengths(self) -> np.ndarray | None:
        """The wavelengths of a hyperspectral cube, in nm. Any other scene has None."""
        return self.stored.wavelengths

    @property
    def signed(self) -> bool:
        """Whether the values are not light and may be negative, as in images that are already whitened."""
        return self.stored.transfer == "signed"

    @property
    def units(self) -> str:
        """The units of `white_level`.

        They are `"cd/m²"` for a calibrated scene, `"the display's white"` for a display image such as a PNG, and
        `"arbitrary"` for a linear file that may have a scale of its own.
        """
        if self.stored.factor is not None:
            return ABSOLUTE
        return DISPLAY if self._kind == "display codes" else ARBITRARY

    @property
    def white_is_estimated(self) -> bool:
        """Whether the colour of the white is estimated from the scene's own colours."""
        return estimates_colour(self._light)

    @property
    def quantities(self) -> tuple[str, ...]:
        """The names of those of `luminance`, `cones`, `white` and `spectrum` that this scene has."""
        return QUANTITIES[: 1 if self.signed else 3 if self.wavelengths is None else 4]

    @property
    def assumptions(self) -> dict[str, Any]:
        """How the file is interpreted, as a dict that can be saved as JSON.

        It gives the format, the axes, the transfer curve, the units and the rule for the white. It also gives the
        primaries of an RGB image, or the illuminant and wavelengths of a cube.
        """
        stored = self.stored
        transfer = stored.transfer if isinstance(stored.transfer, str) else f"gamma {stored.transfer:g}"
        assumed: dict[str, Any] = {
            "format": stored.format,
            "axes": stored.axes,
            "transfer": transfer,
            "units": self.units,
        }
        known = {"factor": stored.factor, "full_scale": stored.full_scale}
        assumed |= {name: value for name, value in known.items() if value is not None}
        return assumed | {"white": describe_white(self._light)} | self._light.assumptions | stored.notes

    @cached_property
    def luminance(self) -> np.ndarray:
        """The linear luminance relative to the white, with the axes (row, column)."""
        absolute = self._measured_luminance if self.noise is None else self._weighted(self._channels)
        relative = absolute / self._white_value
        if self.signed or relative.min() >= 0:
            return relative
        clipped = np.maximum(relative, 0)
        if not self.stored.rings:
            self._require_light(relative, clipped.sum())
        return clipped

    def _require_light(self, luminance: np.ndarray, total: float) -> None:
        """A colour outside the gamut of real lights is clipped, and so are a few stray pixels. More is not light."""
        bright = max(float(np.percentile(luminance, PERCENTILE)), 1)  # a given white may be far below the scene
        is_negative = luminance < -NEGATIVE_TOLERANCE * bright
        is_negative[is_negative] = self._channels[:, is_negative].sum(axis=0) < 0
        negative = luminance[is_negative]
        if -negative.sum() > STRAY_LIGHT * total or (negative < -bright).any():
            row, column = np.argwhere(is_negative)[negative.argmin()]
            raise InputError(
                f"{self.name} has negative luminance, down to {negative.min():.3g} of its white at row {row}, column "
                f"{column}. If its values are not light (whitened images, say), set the transfer option to 'signed'."
            )

    @cached_property
    def cones(self) -> np.ndarray:
        """The L, M and S cone responses before adaptation, with the shape (3, row, column).

        They use Stockman & Sharpe's 2° fundamentals. A negative response, which no real light gives, is clipped to 0.
        """
        self._require_colour()
        cones = np.tensordot(self._factor * self._light.to_cones, self._channels, 1)
        return np.maximum(cones, 0, out=cones)

    @cached_property
    def white(self) -> np.ndarray:
        """The L, M and S responses to the white, with the shape (3,) and in the units of `cones`."""
        self._require_colour()
        white = self._factor * self._light.to_cones @ self._white
        if not white.min() > 0:
            raise InputError(f"The white of {self.name} does not excite all three cones, so nothing can adapt to it.")
        return white

    @property
    def white_level(self) -> float:
        """The luminance of the white, in cd/m² if the scene is calibrated and otherwise in the file's linear units."""
        return self._factor * self._white_value

    @cached_property
    def spectrum(self) -> np.ndarray:
        """The radiance of a hyperspectral cube, with the axes (wavelength, row, column).

        It is on the scale of `cones`, so the weights from `cone_fundamentals` integrate it to give them.
        """
        return self.spectrum_within(slice(None), slice(None))

    def spectrum_within(self, rows: slice, columns: slice) -> np.ndarray:
        """Read a part of `spectrum`, without reading the rest of the file where its format allows that.

        Args:
            rows: The rows to read.
            columns: The columns to read.

        Returns:
            The radiance, with the axes (wavelength, row, column).

        Raises:
            InputError: The scene is not a hyperspectral cube.
        """
        if not isinstance(self._light, Cube):
            raise InputError(f"{self.name} has no spectra: it is not a spectral cube.")
        spectrum = self._light.spectrum(rows, columns)
        spectrum *= self._factor
        return spectrum

    @cached_property
    def encoded(self) -> np.ndarray:
        """The picture as display values, with the shape (3, row, column), or (1, row, column) if it is grey.

        These are sRGB values with the white at 1. If the file is sRGB, or if you gave its transfer curve, they are the
        file's own codes, scaled to run from 0 to 1.
        """
        if self.signed:
            return self.luminance[None]
        is_srgb = self.stored.transfer == "srgb" and self.stored.chromaticities is None
        if is_srgb or self.options.transfer not in (None, "linear"):
            return self.stored.read(self.image).astype(float, order="C") / self._light.full_scale
        if self._light.grey and self.wavelengths is None:
            return srgb_encoded(self.luminance[None])
        return srgb_encoded(np.tensordot(cones_to_rgb(), self.cones / self.white_level, 1))

    def under_white_of(self, other: "Scene") -> "Scene":
        """Read this scene with another scene's white, so that a difference in exposure or colour between them is kept.

        If you gave this scene's white as numbers, it keeps that white.

        Args:
            other: The scene whose white is used.

        Returns:
            A scene with the same pixels as this one.

        Raises:
            InputError: The two files seem to be in different units. Either they hold different kinds of value, such as
                display codes and linear light, or they are stored in different types and differ over tenfold in mean
                luminance. Two calibrated scenes are never refused.

        Example:
            >>> from neurospec.stimuli import scenes_from_array
            >>> (bright,), (dim,) = scenes_from_array([[8.0, 8.0]]), scenes_from_array([[2.0, 2.0]])
            >>> dim.luminance.tolist(), dim.under_white_of(bright).luminance.tolist()
            ([[1.0, 1.0]], [[0.25, 0.25]])
        """
        shared = self.with_white_of(other)
        if not self.signed and not other.signed and self._storage != other._storage and not _are_absolute(self, other):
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
        if self._kind == "display codes":  # of any depth: they all run from 0 to 1
            return self._kind
        return f"{self._kind} as {'floats' if self.stored.dtype.kind == 'f' else self.stored.dtype.name}"

    def with_white_of(self, other: "Scene") -> "Scene":
        """Do as `under_white_of` does, but accept any difference in brightness between the two scenes.

        Args:
            other: The scene whose white is used.

        Returns:
            A scene with the same pixels as this one.
        """
        given = self.options.white
        if isinstance(given, float | tuple | Luminance) and not isinstance(given, Region):
            return self
        # Unless both are calibrated, the two files are taken to be on one scale.
        both_absolute = _are_absolute(self, other)
        if self._kind != other._kind and not both_absolute:
            raise InputError(
                f"{other.name} holds {other._kind} and {self.name} holds {self._kind}, so they share no white. "
                "Give the white as a number, or one transfer curve for both."
            )
        if given is None and other.options.white is None and self.stored.transfer != "linear" and not both_absolute:
            return self
        factor = self._factor if both_absolute else other._factor
        white: Any = other.white_level / factor
        if len(self._light.neutral) > 1 and not self.signed:
            white = tuple(np.linalg.solve(self._light.to_cones, other.white / factor))
        return Scene(self.stored, self.image, self.options.updated(white=white), self.noise)

    @property
    def _kind(self) -> str:
        if self.wavelengths is not None:
            return "spectra"
        return {"linear": "linear light", "signed": "signed values"}.get(str(self.stored.transfer), "display codes")

    @property
    def _factor(self) -> float:
        return self.stored.factor or 1.0

    @property
    def _white_value(self) -> float:
        """The luminance of the white, in the file's linear units."""
        return float(self._light.to_luminance @ self._white)

    def dequantised(self, seed: int = 0) -> "Scene":
        """Remove the ties between quantised pixels, by adding uniform noise.

        Each stored code is spread over the interval that reaches halfway to the next levels that occur in the scene.
        The white does not change, and neither does a hyperspectral cube.

        Args:
            seed: The seed of the noise.

        Returns:
            A new scene.

        Example:
            >>> from neurospec.stimuli import scenes_from_array
            >>> (scene,) = scenes_from_array([[1, 1, 2, 2]], white=2)
            >>> len(set(scene.luminance.flat)), len(set(scene.dequantised().luminance.flat))
            (2, 4)
        """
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


def _are_absolute(*scenes: Scene) -> bool:
    return all(scene.units == ABSOLUTE for scene in scenes)


def unit_mismatch(units: Sequence[tuple[str, str]]) -> str:
    """Why the light of scenes with these names and units cannot be pooled before adaptation, or nothing if it can."""
    first_with = {unit: name for name, unit in reversed(units)}
    if len(units) < 2 or (len(first_with) == 1 and ARBITRARY not in first_with):
        return ""
    unknown = first_with.get(ARBITRARY) or first_with[DISPLAY]
    return (
        f"The scenes' light is not on one scale, since nothing says how bright {Path(unknown).name} was. "
        + how_to_calibrate()
    )


def unread_copies(scenes: Iterable[Scene]) -> Iterator[Scene]:
    """Copies whose pixels go when they do. A stack is decoded once for all its images."""
    for stored, stack in groupby(scenes, lambda scene: scene.stored):
        held = stored.held()
        yield from (Scene(held, scene.image, scene.options, scene.noise) for scene in stack)
