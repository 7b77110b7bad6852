"""Images as a display shows them: linear light from 0 to 1, and the 16-bit sRGB codes that stand for it."""

import os
import struct
import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.files import InputFile
from neurospec.model import Model
from neurospec.stimuli import ReadOptions, Scene
from neurospec.stimuli.colorimetry import cones_to_rgb, rgb_to_xyz
from neurospec.stimuli.levels import linearise, srgb_encoded
from neurospec.stimuli.light import daylight_cones
from neurospec.stimuli.sets import Shape, patch_shape

Source = str | os.PathLike[str] | Scene | np.ndarray
FULL_SCALE = 2**16 - 1
ROUNDING = 1e-6  # light this far beyond the display's range is not counted as clipped
PNG_HEADER_BYTES = 33


@dataclass(frozen=True, eq=False)
class Picture:
    """`light` is (channel, row, column). `clipped` is the share of a scene's pixels that a display cannot show."""

    light: np.ndarray
    provenance: dict[str, Any]
    files: tuple[InputFile, ...] = ()
    clipped: float = 0.0
    array_shape: tuple[int, ...] = ()

    def with_channels(self, channels: int) -> "Picture":
        """Grey for a model that sees only luminance, and RGB for one that sees colour."""
        if channels not in (1, 3):
            raise InputError(f"A display has one channel or three, and this model's input has {channels}.")
        if channels == len(self.light):
            return self
        light = np.repeat(self.light, 3, axis=0) if channels == 3 else np.tensordot(rgb_to_xyz()[1:2], self.light, 1)
        return replace(self, light=light, array_shape=())

    @property
    def codes(self) -> np.ndarray:
        """As a file would hold it, from 0 to 1."""
        if self.light.min() < -ROUNDING or self.light.max() > 1 + ROUNDING:
            raise InputError(
                f"A display shows linear light from 0 to 1, and this array runs from {self.light.min():.3g} to "
                f"{self.light.max():.3g}. Scale it or clip it."
            )
        return as_saved(srgb_encoded(self.light))

    def shaped(self, pixels: np.ndarray) -> np.ndarray:
        """(..., channel, row, column) as the user has images: grey ones have no axis of channels."""
        shape = self.array_shape or self.light.shape[len(self.light) == 1 :]
        return pixels.reshape(*pixels.shape[:-3], *shape)


def open_picture(model: Model, image: Source, size: Shape | None = None, options: ReadOptions | None = None) -> Picture:
    """An array as it is; or a file, a scene or a named pattern, clipped to the display's range."""
    if names_scene(image):
        return _of_scene(model, image, size, options)
    values = np.asarray(image)
    if values.dtype.kind not in "buif" or not values.size or not np.isfinite(values).all():
        raise InputError("An image is a file, or an array of finite numbers.")
    if values.dtype.kind in "ui" and values.max() > 1:
        raise InputError("An array holds linear light, with white at 1, and these look like codes. Pass the file.")
    if not 1 <= values.ndim <= 3 or (values.ndim == 3 and len(values) not in (1, 3)):
        raise InputError(f"An image is (row, column), or (3, row, column) in colour, not {values.shape}.")
    light = _centre(values.astype(float).reshape((1, 1, *values.shape)[-3:]), size)
    return Picture(light, {"array": list(values.shape)}, array_shape=values.shape if size is None else ())


def names_scene(image: Source) -> bool:
    """Whether it is a file, a scene or a pattern, and not an array."""
    return isinstance(image, str | os.PathLike | Scene)


def _of_scene(model: Model, image: Any, size: Shape | None, options: ReadOptions | None) -> Picture:
    of_pattern: dict[str, Any] = {} if size is None else {"shape": size}
    stimuli = model.stimuli(image, sampling="whole", options=options, **of_pattern)
    if stimuli.files and len(stimuli) > 1:
        raise InputError(f"{image} holds {len(stimuli)} images. Name one.")
    if "cones" not in stimuli.quantities:
        raise InputError(f"{stimuli.scene_names[0]} holds signed values, which a display cannot show.")
    first = next(stimuli.blocks(("cones", "white"), 1))
    adapted = first["cones"][0] * (daylight_cones() / first["white"][0])[:, None, None]
    light = _centre(np.tensordot(cones_to_rgb(), adapted, 1), size)
    if np.ptp(light, axis=0).max() < 1e-12 * light.max():
        light = _centre(next(iter(stimuli))[None], size)  # grey, to the last bit
    shown = light.clip(0, 1)
    clipped = float((np.abs(shown - light) > ROUNDING).any(axis=0).mean())
    return Picture(shown, stimuli.provenance | {"shape": list(light.shape[1:])}, stimuli.files, clipped)


def _centre(light: np.ndarray, size: Shape | None) -> np.ndarray:
    rows, columns = light.shape[1:] if size is None else patch_shape(size)
    top, left = (light.shape[1] - rows) // 2, (light.shape[2] - columns) // 2
    if min(top, left) < 0:
        raise InputError(f"{rows}×{columns} pixels cannot be cut from {light.shape[1]}×{light.shape[2]}.")
    return light[:, top : top + rows, left : left + columns]


def as_saved(codes: np.ndarray) -> np.ndarray:
    """Within the display's range, and rounded to 16 bits."""
    return np.round(codes.clip(0, 1).astype(float) * FULL_SCALE) / FULL_SCALE


def light_of(codes: np.ndarray) -> np.ndarray:
    return linearise(codes, "srgb", 1)


def light_slope(codes: np.ndarray, light: np.ndarray) -> np.ndarray:
    """The derivative of `light_of`, given its value."""
    return np.where(codes > 0.04045, 2.4 * light / (codes + 0.055), 1 / 12.92)


def png_of(codes: np.ndarray) -> bytes:
    """A 16-bit PNG that declares sRGB. Pillow cannot write one in colour."""
    from imagecodecs import png_encode

    levels = np.moveaxis(np.round(codes * FULL_SCALE).astype(np.uint16), 0, -1)
    data = bytes(png_encode(np.ascontiguousarray(levels if len(codes) == 3 else levels[..., 0])))
    tag = b"sRGB\x01"  # with relative colorimetric intent
    chunk = struct.pack(">I5sI", 1, tag, zlib.crc32(tag))
    return data[:PNG_HEADER_BYTES] + chunk + data[PNG_HEADER_BYTES:]
