"""Every assumption that reading a scene makes, as one set of options."""

import inspect
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from neurospec.errors import InputError, suggestion

TRANSFERS = ("srgb", "linear", "signed")
LAYOUTS = ("stack", "colour", "cube")
MAX_BANDS = 10_000
UNCALIBRATED = "none"

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class Region(NamedTuple):
    """A rectangle of pixels. Rows and columns count from 0, and the ends are excluded, as in a slice.

    Args:
        top: The first row.
        bottom: The row after the last one.
        left: The first column.
        right: The column after the last one.
    """

    top: int
    bottom: int
    left: int
    right: int

    def __str__(self) -> str:
        return f"{self.top}:{self.bottom},{self.left}:{self.right}"


@dataclass(frozen=True)
class Luminance:
    """A white by its luminance: in cd/m², or more generally in the units of a scene's `white_level`."""

    level: float

    def __str__(self) -> str:
        return f"{self.level} cd/m2"


White = str | float | Sequence[float] | Region | Luminance


@dataclass(frozen=True)
class ReadOptions:
    """Options that say how the numbers in an image file relate to light.

    An option that is None is taken from the file, or from the usual meaning of its format. Every option also accepts
    its value as text, as it is written after `--assume` on the command line.

    Args:
        transfer: The curve that relates the stored codes to light: `"srgb"`, `"linear"` or a gamma such as 2.2. Give
            `"signed"` for values that are not light, such as whitened images.
        white: The light that luminance is relative to. Give a linear value, three values (linear R, G and B, or L, M
            and S for a hyperspectral cube), a region as `"top:bottom,left:right"`, an illuminant's name or file, or
            `"estimated"`. For a calibrated scene, you can give a luminance such as `"500 cd/m2"`.
        illuminant: The light that falls on a cube of reflectances: a standard name such as `"D65"`, or a file with a
            table of wavelength and power.
        wavelengths: A cube's wavelengths, in nm or µm. Give a list, a file, `"400:10:720"`, or a span such as
            `"400-720"` that is divided evenly over the bands.
        variable: The array to read from a .mat file, or the layer or channel to read from an OpenEXR file.
        layout: What a third axis holds: `"stack"`, `"colour"` or `"cube"`. Or name every axis with a letter, as in
            `"yxn"`: y for rows, x for columns, n for images, c for colours and w for wavelengths.
        byte_order: `"little"` or `"big"`, for an ENVI file.
        calibration: The factor from linear values to cd/m². Give one number for all files, a table that lists each
            file, van Hateren's camerasettings.txt, or `"none"` to use the values as they are.
        full_scale: The code that stands for white under a transfer curve, such as 255.

    Example:
        >>> from neurospec.stimuli import ReadOptions
        >>> ReadOptions(transfer="2.2", white="10:20,30:40").white
        Region(top=10, bottom=20, left=30, right=40)
    """

    transfer: str | float | None = None
    white: White | None = None
    illuminant: str | os.PathLike[str] | None = None
    wavelengths: str | Sequence[float | str] | None = None
    variable: str | None = None
    layout: str | None = None
    byte_order: str | None = None
    calibration: str | os.PathLike[str] | float | None = None
    full_scale: float | None = None

    def __post_init__(self) -> None:
        parsers: dict[str, Callable[[Any], Any]] = {
            "transfer": _transfer,
            "white": _white,
            "illuminant": os.fspath,
            "wavelengths": _wavelengths,
            "layout": _layout,
            "byte_order": lambda text: choice("byte order", text, ("little", "big")),
            "calibration": _calibration,
            "full_scale": lambda value: _positive("full scale", value),
        }
        for name, parse in parsers.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, parse(value))

    @property
    def given(self) -> dict[str, Any]:
        """The options that are set, as a dict that can be saved as JSON and passed back to `ReadOptions`."""
        values = {name: value for name, value in vars(self).items() if value is not None}
        return {name: str(value) if isinstance(value, Region | Luminance) else value for name, value in values.items()}

    def updated(self, **changes: Any) -> "ReadOptions":
        """Copy these options, with some of them changed.

        Args:
            **changes: New values, under the names of the options.

        Returns:
            The new options. These stay as they are.

        Example:
            >>> from neurospec.stimuli import ReadOptions
            >>> ReadOptions(transfer="srgb").updated(full_scale=4095).given
            {'transfer': 'srgb', 'full_scale': 4095.0}
        """
        _require_known(changes, [field.name for field in fields(self)])
        return replace(self, **changes)


def suggests_options(reader: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Make a reader answer a misspelt option with the nearest name, which Python's own TypeError does not."""
    known = list(inspect.signature(reader).parameters)

    @wraps(reader)
    def checked(*args: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        _require_known(keywords, known)
        return reader(*args, **keywords)

    return checked


def _require_known(given: Mapping[str, Any], known: Sequence[str]) -> None:
    for name in given.keys() - known:
        raise InputError(f"There is no reading option {name!r}.{suggestion(name, known)}")


def choice(what: str, word: Any, known: Sequence[str]) -> str:
    """One of the known words, in any letter case."""
    folded = str(word).strip().lower()
    if folded not in known:
        raise InputError(f"Unknown {what} {word!r}.{suggestion(folded, known)}")
    return folded


def _numbers(value: Any) -> tuple[float, ...] | None:
    items = re.split(r"[\s,;]+", value.strip("[]() ")) if isinstance(value, str) else np.ravel(value)
    try:
        return tuple(float(item) for item in items)
    except (TypeError, ValueError):
        return None


def _positive(what: str, value: Any) -> float:
    numbers = _numbers(value)
    if numbers is None or len(numbers) != 1 or not 0 < numbers[0] < math.inf:
        raise InputError(f"The {what} must be one number above zero, not {value!r}.")
    return numbers[0]


def _calibration(value: Any) -> str | float:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str) and value.strip() and _numbers(value) is None:
        return UNCALIBRATED if value.strip().lower() == UNCALIBRATED else value.strip()
    return _positive("factor to cd/m²", value)


def _transfer(value: Any) -> str | float:
    numbers = _numbers(re.sub(r"(?i)^gamma[\s:=]*", "", str(value)))
    if numbers is None:
        return choice("transfer curve", value, TRANSFERS)
    if len(numbers) != 1 or not 0.1 <= numbers[0] <= 10:
        raise InputError(f"A gamma is one number between 0.1 and 10, such as 2.2, not {value!r}.")
    return numbers[0]


def _white(value: Any) -> str | float | tuple[float, ...] | Region | Luminance:
    if isinstance(value, Luminance):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str) and (match := re.fullmatch(r"(?i)(.*?)\s*cd/m\^?[2²]\s*", value)):
        return Luminance(_positive("white's luminance", match[1]))
    if isinstance(value, str) and (match := re.fullmatch(r"\[?(\d+):(\d+),(\d+):(\d+)\]?", value.replace(" ", ""))):
        value = Region(*map(int, match.groups()))
    if isinstance(value, Region):
        if not (0 <= value.top < value.bottom and 0 <= value.left < value.right):
            raise InputError(f"The white region {value} is empty: write it as top:bottom,left:right.")
        return value
    numbers = _numbers(value)
    if numbers is None and isinstance(value, str) and not re.fullmatch(r"[-\d\s:,.]*", value):
        return "estimated" if value.strip().lower() in ("estimate", "estimated") else value.strip()
    if numbers is None or len(numbers) not in (1, 3) or not all(0 < number < math.inf for number in numbers):
        raise InputError(
            f"Cannot use {value!r} as the white. Give one or three positive numbers, a region as "
            "top:bottom,left:right, an illuminant such as D65, or 'estimated'."
        )
    return numbers[0] if len(numbers) == 1 else numbers


def _wavelengths(value: Any) -> str | tuple[float, ...]:
    """A tuple, or text that needs the file to be understood: a span or a path."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str) and value.count(":") == 2 and (numbers := _numbers(value.replace(":", " "))):
        # MATLAB writes first:step:last and Python first:last:step. The step is the smaller.
        first, (step, last) = numbers[0], sorted((*numbers, 0.0, 0.0)[1:3])
        if not (step > 0 and 1 <= (last - first) / step < MAX_BANDS):
            raise InputError(f"Cannot use {value!r} as wavelengths: write first:step:last, such as 400:10:720.")
        return tuple(first + step * band for band in range(int((last - first) / step + 1e-6) + 1))
    return _numbers(value) or str(value).strip()


def _layout(value: Any) -> str:
    text = str(value).strip().lower()
    if {"y", "x"} <= set(text) <= set("yxncw") and len(set(text)) == len(text) and not {"c", "w"} <= set(text):
        return text
    return choice("layout", {"color": "colour", "rgb": "colour"}.get(text, text), LAYOUTS)
