"""Headers of high-dynamic-range pictures: OpenEXR and Radiance."""

import io
import math
import re
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import InputError, suggestion
from neurospec.stimuli.colorimetry import REC_709, rgb_to_xyz
from neurospec.stimuli.formats.stored import Stored
from neurospec.stimuli.options import ReadOptions

XYZ_PRIMARIES = (1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1 / 3, 1 / 3)
RADIANCE_HEADER_BYTES = 2**16
# Radiance names the scan directions, with Y upwards. These are the same eight cases in EXIF's numbers.
RADIANCE_ORIENTATIONS = {"-Y+X": 1, "-Y-X": 2, "+Y-X": 3, "+Y+X": 4, "+X-Y": 5, "-X-Y": 6, "-X+Y": 7, "+X+Y": 8}


def open_exr(path: Path, options: ReadOptions) -> list[Stored]:
    """The first part of an OpenEXR file: RGB, luminance alone, or luminance and chroma."""
    import OpenEXR

    header = OpenEXR.File(str(path), header_only=True).header()
    if header.get("type") in (OpenEXR.deepscanline, OpenEXR.deeptile):
        raise InputError(f"{path} is a deep OpenEXR image, with many samples a pixel. Flatten it.")
    low, high = header["dataWindow"]
    columns, rows = (int(last) - int(first) + 1 for first, last in zip(low, high, strict=True))
    names = _exr_channels(path, [channel.name for channel in header["channels"]], options.variable)
    is_xyz = len(names) == 3 and names[0].upper().endswith("X")
    chromaticities = XYZ_PRIMARIES if is_xyz else header.get("chromaticities")
    white_luminance = float(header.get("whiteLuminance", 0))
    return [
        Stored(
            str(path),
            "OpenEXR",
            (len(names), rows, columns),
            np.dtype("float32"),
            partial(_decode_exr, path, names, chromaticities),
            axes="cyx",
            chromaticities=chromaticities,
            neutral=_exr_neutral(path, header.get("adoptedNeutral"), chromaticities),
            factor=white_luminance if 0 < white_luminance < math.inf else None,
            notes={"channels": names},
        )
    ]


def _exr_neutral(path: Path, adopted: Any, chromaticities: tuple[float, ...] | None) -> tuple[float, ...] | None:
    """X = Y = Z says how colours are encoded and not how the scene was lit, so XYZ takes the white of plain RGB."""
    if adopted is not None:
        x, y = map(float, adopted)
        if not (x > 0 and y > 0 and x + y < 1):
            raise InputError(f"The adoptedNeutral of {path}, ({x:g}, {y:g}), is not the colour of any light.")
        return x, y
    is_xyz = chromaticities is not None and np.allclose(chromaticities, XYZ_PRIMARIES, atol=1e-3)
    return REC_709[6:] if is_xyz else None


def _exr_channels(path: Path, present: list[str], layer: str | None) -> list[str]:
    layers: dict[str, list[str]] = {}
    for prefix in sorted({name[: name.rfind(".") + 1] for name in present}):
        for kind in (("R", "G", "B"), ("r", "g", "b"), ("X", "Y", "Z"), ("Y", "RY", "BY"), ("Y",)):
            if all(prefix + name in present for name in kind):
                layers.setdefault(prefix.rstrip("."), [prefix + name for name in kind])
    if layer in present:
        return [str(layer)]
    if (layer or "") in layers:
        return layers[layer or ""]
    if layer is None and len(layers) == 1:
        return layers.popitem()[1]
    if layer is None and len(present) == 1:
        return present
    raise InputError(
        f"{path} has no {f'layer {layer!r}' if layer else 'plain RGB or Y channels'}: name a layer or a channel "
        f"with the variable option.{suggestion(layer or '', layers.keys() - {''} or present)}"
    )


def _decode_exr(path: Path, names: list[str], chromaticities: tuple[float, ...] | None) -> np.ndarray:
    import OpenEXR

    with redirect_stdout(io.StringIO()) as complaint:  # it prints what went wrong, and raises nothing
        file = OpenEXR.File(str(path), separate_channels=True)
    if not file.parts or file.parts[0].part_index:
        raise ValueError(complaint.getvalue().strip())
    channels = file.channels()
    if not names[-1].endswith("BY"):
        return np.array([channels[name].pixels for name in names], np.float32)
    luminance = channels[names[0]].pixels.astype(np.float32)
    red, blue = (
        luminance * (1 + channel.pixels.astype(np.float32).repeat(channel.ySampling, 0).repeat(channel.xSampling, 1))
        for channel in (channels[name] for name in names[1:])
    )
    weights = rgb_to_xyz(chromaticities)[1]
    return np.array([red, (luminance - weights[0] * red - weights[2] * blue) / weights[1], blue], np.float32)


def open_radiance(path: Path, options: ReadOptions) -> list[Stored]:
    """A Radiance picture, RGBE or XYZE."""
    with path.open("rb") as file:
        head = file.read(RADIANCE_HEADER_BYTES)
    size = re.search(rb"\n\n([-+][XY]) +(\d+) +([-+][XY]) +(\d+)\n", head)
    if not head.startswith(b"#?") or size is None:
        raise InputError(f"{path} is neither a Radiance picture nor an ENVI header, or it is truncated.")
    text = head[: size.start()].decode("latin-1")
    primaries = tuple(map(float, "".join(re.findall(r"(?m)^PRIMARIES=(.*)$", text)[-1:]).split()))
    if "32-bit_rle_xyze" in text:
        primaries = XYZ_PRIMARIES
    applied = np.ones(3)  # what the pixels were multiplied by
    for factors in re.findall(r"(?m)^(?:EXPOSURE|COLORCORR)=(.*)$", text):
        applied *= np.array(factors.split(), float)
    for gamma in re.findall(r"(?m)^GAMMA=(.*)$", text):
        if float(gamma) not in (0, 1) and options.transfer is None:
            raise InputError(
                f"{path} declares GAMMA={gamma.strip()}, though Radiance pictures are linear. Give the transfer "
                "option: linear, or that gamma."
            )
    shape = (int(size[2]), int(size[4]), 3)
    return [
        Stored(
            str(path),
            "Radiance",
            shape,
            np.dtype("float32"),
            partial(_decode_radiance, path, size.end(), shape),
            axes="yxc",
            orientation=RADIANCE_ORIENTATIONS[(size[1] + size[3]).decode()],
            chromaticities=primaries if len(primaries) == 8 and any(primaries) else None,  # Photoshop writes zeros
            gain=1 / applied if applied.min() > 0 else None,
        )
    ]


def _decode_radiance(path: Path, start: int, shape: tuple[int, int, int]) -> np.ndarray:
    """imagecodecs knows only the commonest header, so it is given that one."""
    from imagecodecs import rgbe_decode

    header = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y %d +X %d\n" % shape[:2]
    return rgbe_decode(header + path.read_bytes()[start:])
