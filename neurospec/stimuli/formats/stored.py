"""An array in a file, described from its header and not yet read."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.files import InputFile, note_inputs, reading
from neurospec.stimuli.options import MAX_BANDS

MAX_PIXELS = 2**27
MAX_IMAGES = 2**22
MAX_DECODED_BYTES = 2**32
MAX_MAPPED_BYTES = 2**37


@dataclass(frozen=True, eq=False)
class Stored:
    """What a format's reader knows about one array.

    `axes` has a letter for each axis: y rows, x columns, n images, c colours, w wavelengths.
    It is empty until the layout is settled, in formats that do not record it.
    """

    name: str
    format: str
    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], Any]
    axes: str = ""
    mapped: bool = False  # whether what `load` returns reads only the slices that are asked of it
    transfer: str | float = "linear"
    full_scale: float | None = None  # the code of a display's white, where the format or an option says
    orientation: int = 1  # as in EXIF
    chromaticities: tuple[float, ...] | None = None  # x and y of red, green, blue and white
    neutral: tuple[float, ...] | None = None  # x and y of the scene's white, where that is not R = G = B
    factor: float | None = None  # from linear values to cd/m²
    rings: bool = False  # whether values below zero are known to be the ringing of a filter
    wavelengths: np.ndarray | None = None
    gain: np.ndarray | None = None  # of each band, as is the offset
    offset: np.ndarray | None = None
    bad_bands: np.ndarray | None = None  # a mask
    no_data: float | None = None  # the code of pixels that were not measured
    reflectance: bool = False
    illuminant: np.ndarray | None = None  # rows of wavelength and power
    notes: dict[str, Any] = field(default_factory=dict)
    files: tuple[InputFile, ...] = ()  # its own, and any others that say how to read it

    def __post_init__(self) -> None:
        if self.dtype.kind not in "buif":
            raise InputError(f"{self.name} holds values of type {self.dtype}, not real numbers.")
        if len(self.shape) < 2 or min(self.shape) < 1:
            raise InputError(f"{self.name} holds an array of shape {self.shape}, which is not an image.")
        byte_limit = MAX_MAPPED_BYTES if self.mapped else MAX_DECODED_BYTES
        for what, size, limit in (
            ("pixels in an image", self.length("y") * self.length("x"), MAX_PIXELS),
            ("bands", self.length("w"), MAX_BANDS),
            ("images", self.length("n"), MAX_IMAGES),
            ("bytes", math.prod(self.shape) * self.dtype.itemsize, byte_limit),
        ):
            if size > limit:
                raise InputError(
                    f"{self.name} claims a size of {'×'.join(map(str, self.shape))}, which is too large: "
                    f"{size:,} {what}, where the limit is {limit:,}."
                )

    def length(self, axis: str) -> int:
        """The length of an axis as stored, or 1 if there is none."""
        return math.prod(size for size, letter in zip(self.shape, self.axes, strict=False) if letter == axis)

    @property
    def image_shape(self) -> tuple[int, int]:
        """Rows and columns, once upright."""
        rows, columns = self.length("y"), self.length("x")
        return (columns, rows) if self.orientation > 4 else (rows, columns)

    def held(self) -> "Stored":
        """A copy that decodes the file only once. A map is opened afresh each time, which frees its pages."""
        return self if self.mapped else replace(self, load=cache(self.load))

    def read(self, image: int, y: slice = slice(None), x: slice = slice(None)) -> np.ndarray:
        """One image or a part of it, as (channel, row, column), upright and without alpha."""
        stack = [size for size, letter in zip(self.shape, self.axes, strict=True) if letter == "n"]
        position = iter(np.unravel_index(image, stack) if stack else ())
        slices = {"y": y, "x": x, "w": slice(None), "c": slice(3 if self.length("c") >= 3 else 1)}
        key = tuple(int(next(position)) if letter == "n" else slices[letter] for letter in self.axes)
        with reading(self.name):
            array = self.load()
            if array.shape != self.shape:
                raise InputError(f"{self.name} holds an array of shape {array.shape}, not {self.shape} as it claimed.")
            values = np.asarray(array[key])
        axes = self.axes.replace("n", "").replace("w", "c")
        if "c" not in axes:
            values, axes = values[None], "c" + axes
        return _upright(values.transpose([axes.index(letter) for letter in "cyx"]), self.orientation)


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        values = values.swapaxes(1, 2)
    if orientation in (3, 4, 7, 8):
        values = values[:, ::-1]
    return values[:, :, ::-1] if orientation in (2, 3, 6, 7) else values


def require_size(path: Path, needed: int) -> None:
    """Refuse a file that is shorter than its header says."""
    note_inputs(path)
    if (size := path.stat().st_size) < needed:
        raise InputError(f"{path} is truncated, or its header is wrong: it has {size:,} bytes and needs {needed:,}.")
