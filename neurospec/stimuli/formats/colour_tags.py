"""The curve and the primaries that a picture declares without an ICC profile."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli.colorimetry import REC_709
from neurospec.stimuli.options import ReadOptions

ColourSpace = tuple[str | float, tuple[float, ...] | None]  # the transfer curve, and chromaticities unless sRGB's
D65 = REC_709[6:]
ADOBE_RGB: ColourSpace = (563 / 256, (0.64, 0.33, 0.21, 0.71, 0.15, 0.06, *D65))
# The code points of ITU-T H.273, which PNG's cICP chunk uses.
CODED_PRIMARIES = {
    1: None,
    5: (0.64, 0.33, 0.29, 0.60, 0.15, 0.06, *D65),
    6: (0.63, 0.34, 0.31, 0.595, 0.155, 0.07, *D65),
    9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046, *D65),
    11: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.314, 0.351),
    12: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, *D65),
}
CODED_CURVES: dict[int, str | float] = {4: 2.2, 5: 2.8, 8: 1.0, 13: "srgb"}
UNREAD_CURVES = {1: "BT.709", 6: "BT.601", 14: "BT.2020", 15: "BT.2020", 16: "PQ", 18: "HLG"}
EXIF_TAGS, INTEROPERABILITY_TAGS, INTEROPERABILITY_INDEX = 0x8769, 0xA005, 1


def coded_colour_space(path: Path, options: ReadOptions) -> ColourSpace | None:
    """That of a PNG's cICP chunk, which comes before any other declaration."""
    chunk = _png_chunk(path, b"cICP")
    if chunk is None:
        return None
    primaries, curve, matrix, is_full_range = chunk
    if primaries not in CODED_PRIMARIES or matrix or not is_full_range:
        what = f"the primaries numbered {primaries}" if is_full_range and not matrix else "the signal range of video"
        raise InputError(f"The cICP chunk of {path} declares {what}, which cannot be read. Convert it to sRGB or EXR.")
    if curve not in CODED_CURVES and options.transfer is None:
        raise InputError(
            f"The cICP chunk of {path} declares the transfer curve {UNREAD_CURVES.get(curve, curve)}, which cannot be "
            "read. Convert it to sRGB or EXR, or give the transfer option."
        )
    return CODED_CURVES.get(curve, "srgb"), CODED_PRIMARIES[primaries]


def _png_chunk(path: Path, wanted: bytes) -> bytes | None:
    """Pillow passes over the public chunks that it does not know."""
    with path.open("rb") as file:
        file.seek(8)
        while True:
            length, name = struct.unpack(">I4s", file.read(8))
            if name in (b"IDAT", b"IEND"):
                return None
            if name == wanted:
                return file.read(min(length, 4))
            file.seek(length + 4, 1)


def declared_colour_space(image: Any) -> ColourSpace:
    """sRGB, unless a PNG has a gamma or chromaticities of its own, or a camera marks a JPEG as Adobe RGB."""
    info = image.info
    if "srgb" in info or "icc_profile" in info:
        return "srgb", None
    if image.format in ("JPEG", "MPO") and _is_adobe_rgb(image.getexif()):
        return ADOBE_RGB
    white_first = info.get("chromaticity", ())
    primaries, gamma = _unless_srgb((*white_first[2:], *white_first[:2])), info.get("gamma")
    means_srgb = not gamma or (primaries is None and abs(gamma - 1 / 2.2) < 0.01)  # writers put 1/2.2 for it
    return "srgb" if means_srgb else 1 / gamma, primaries


def _is_adobe_rgb(exif: Any) -> bool:
    has_index = INTEROPERABILITY_TAGS in exif.get_ifd(EXIF_TAGS)
    return has_index and exif.get_ifd(INTEROPERABILITY_TAGS).get(INTEROPERABILITY_INDEX) == "R03"


def tiff_primaries(tags: Any) -> tuple[float, ...] | None:
    """From the tags of a page, which hold each number as a fraction."""
    found: list[float] = []
    for name, usual in (("PrimaryChromaticities", REC_709[:6]), ("WhitePoint", D65)):
        fractions = tags.valueof(name)
        found += usual if fractions is None else np.divide(fractions[::2], fractions[1::2]).tolist()
    return _unless_srgb(tuple(found))


def _unless_srgb(chromaticities: tuple[float, ...]) -> tuple[float, ...] | None:
    is_given = len(chromaticities) == 8 and any(chromaticities)
    return chromaticities if is_given and not np.allclose(chromaticities, REC_709, atol=1e-3) else None
