"""Settling what each axis of a stored array means, and the wavelengths of a cube."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from neurospec.errors import InputError
from neurospec.files import reading
from neurospec.stimuli.formats.stored import Stored
from neurospec.stimuli.options import LAYOUTS, ReadOptions
from neurospec.tables.samples import read_table

SMALLEST_PICTURE = 8  # below this side, (h, w, 3) is as likely a stack of tiny patches
WIDEST_PICTURE = 2  # the ratio of its sides
USUAL_BAND_COUNTS = (31, 33)
WIDEST_OVERSHOOT = 2  # of floats from 0 to 1, after a filter or added noise


def settled(stored: Stored, options: ReadOptions) -> Stored:
    """The array with its axes, wavelengths, transfer curve and full scale decided."""
    given = _given_wavelengths(options)
    known = stored.wavelengths if given is None else given
    axes = _axes(stored, options, None if known is None else len(known))
    stored = replace(stored, axes=axes, transfer=options.transfer or stored.transfer)
    stored = replace(stored, full_scale=_full_scale(stored, options))
    if stored.length("c") > 4:
        raise InputError(f"{stored.name} has {stored.length('c')} channels. If it is a cube, give its wavelengths.")
    if "w" not in axes:
        return replace(stored, wavelengths=None)
    if span := _span(options):
        known = np.linspace(*span, stored.length("w"))
    if known is None:
        raise InputError(
            f"{stored.name} has {stored.length('w')} bands but does not say at which wavelengths. "
            "Give the wavelengths option, such as 400:10:720."
        )
    if len(known) != stored.length("w"):
        raise InputError(f"{stored.name} has {stored.length('w')} bands, but there are {len(known)} wavelengths.")
    return replace(stored, wavelengths=nanometres(known, stored.name))


def _full_scale(stored: Stored, options: ReadOptions) -> float | None:
    """The code of white. The type of an array does not tell it, since codes are often kept in a wider one."""
    if stored.transfer in ("linear", "signed"):
        return None
    if options.full_scale or stored.full_scale:
        return options.full_scale or stored.full_scale
    if stored.dtype == np.uint8:
        return 255
    with reading(stored.name):
        values = stored.load()[(slice(None),) * len(stored.shape)]
        peak = float(np.max(values, where=np.isfinite(values), initial=0))
    if peak <= 1 or (stored.dtype.kind == "f" and peak < WIDEST_OVERSHOOT):
        return 1
    if stored.dtype.name == "uint16" and peak >= 2**14:
        return 65535
    likely = next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if peak < 2**bits + 1), math.ceil(peak))
    raise InputError(
        f"{stored.name} holds codes of up to {peak:g}, as {stored.dtype.name}, which does not tell the code of "
        f"white. Give the full_scale option, such as {likely}."
    )


def nanometres(wavelengths: np.ndarray, name: str) -> np.ndarray:
    """Wavelengths in nm, from nm or µm: no light that a camera records is under 100 nm or over 100 µm."""
    values = np.asarray(wavelengths, float)
    if not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"The wavelengths of {name} must be positive numbers.")
    return np.round(values * 1000, 6) if values.max() < 100 else values


def _span(options: ReadOptions) -> tuple[float, float] | None:
    match = re.fullmatch(r"(\d*\.?\d+)\s*[-–:]\s*(\d*\.?\d+)", str(options.wavelengths))
    return (float(match[1]), float(match[2])) if match else None


def _given_wavelengths(options: ReadOptions) -> np.ndarray | None:
    if options.wavelengths is None or _span(options):
        return None
    if not isinstance(options.wavelengths, str):
        return np.array(options.wavelengths)
    if not Path(options.wavelengths).is_file():
        raise InputError(
            f"Cannot use {options.wavelengths!r} as wavelengths. Give 400:10:720, 400-720, a list or a file."
        )
    table = read_table(options.wavelengths)
    return table[0] if len(table) == 1 else table[:, 0]


def _axes(stored: Stored, options: ReadOptions, bands: int | None) -> str:
    shape, layout = stored.shape, options.layout
    if stored.format == "TIFF" and layout is not None:  # writers guess what a third axis is, and may be wrong
        if layout == "stack" and stored.axes == "cyx":
            return "nyx"
        if layout not in LAYOUTS and len(layout) == len(shape):
            return layout
    if stored.axes:
        many_channels = stored.length("c") > 4 or stored.length("c") == bands
        return stored.axes.replace("c", "w") if many_channels else stored.axes
    if len(shape) == 2 and (layout in (None, *LAYOUTS) or len(layout or "") != 2):
        return "yx"
    if layout is not None and layout not in LAYOUTS:
        if len(layout) != len(shape):
            raise InputError(f"{stored.name} has shape {shape}, which the layout {layout!r} does not fit.")
        return layout
    stack_last = stored.format == "MATLAB"
    if len(shape) == 3:
        if layout == "stack":
            return "yxn" if stack_last else "nyx"
        if layout == "colour" and (axes := _axis_of_length(shape, (3, 4), "c")):
            return axes
        if layout is None and bands is None and options.wavelengths is None:
            axes = _unaided(shape, stack_last)
        else:
            axes = _axis_of_length(shape, (bands,), "w") or ("wyx" if stored.format == "TIFF" else "yxw")
        if axes and layout != "colour":
            return axes
    elif len(shape) == 4 and shape[2 if stack_last else 3] in (1, 3, 4):
        return "yxcn" if stack_last else "nyxc"
    raise InputError(
        f"{stored.name} has shape {shape}: is it a stack of images, a colour image or a spectral cube? Give the "
        "layout option (stack, colour, or the axes as letters, such as nyx or yxn), or the cube's wavelengths."
    )


def _axis_of_length(shape: tuple[int, ...], lengths: tuple[int | None, ...], letter: str) -> str | None:
    if shape[2] in lengths:
        return "yx" + letter
    return letter + "yx" if shape[0] in lengths else None


def _unaided(shape: tuple[int, ...], stack_last: bool) -> str | None:
    """The one plausible reading of three axes, if there is only one."""
    first, middle, last = shape
    if last in (1, 3, 4):
        return "yxc" if min(first, middle) >= SMALLEST_PICTURE and not (stack_last and last == 4) else None
    like_a_picture = max(first, middle) <= WIDEST_PICTURE * min(first, middle)
    shallow = last < min(first, middle) and (like_a_picture or last in USUAL_BAND_COUNTS or 4 * last < middle)
    return None if stack_last or shallow else "nyx"
