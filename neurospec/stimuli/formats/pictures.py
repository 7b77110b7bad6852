"""Headers of pictures: what Pillow opens, and TIFF."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli.formats.colour_tags import coded_colour_space, declared_colour_space, tiff_primaries
from neurospec.stimuli.formats.profiles import Profile, read_profile
from neurospec.stimuli.formats.stored import MAX_PIXELS, Stored, require_size
from neurospec.stimuli.options import ReadOptions

ORIENTATION_TAG = 274
GREY_MODES = ("1", "L", "LA", "La")


def open_picture(path: Path, options: ReadOptions) -> list[Stored]:
    """PNG, JPEG, BMP and their like."""
    from PIL import Image

    try:
        image = Image.open(path)
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} claims a size that is too large: the limit is {MAX_PIXELS:,} pixels.") from error
    with image:
        # The base method reads the header alone, where PNG's own would decode the picture.
        # Pillow turns a TIFF upright by itself.
        orientation = 1 if image.format == "TIFF" else Image.Image.getexif(image).get(ORIENTATION_TAG, 1)
        grey = image.mode in GREY_MODES or image.mode.startswith(("I", "F"))
        deep_colour = None if grey else _deep_colour_decoder(path, image)
        wide = deep_colour is not None or image.mode.startswith(("I", "F"))
        coded = coded_colour_space(path, options) if image.format == "PNG" else None
        profile = None if coded else read_profile(image.info.get("icc_profile"))
        convert = profile is not None and profile.transfer is None and options.transfer is None and not wide
        transfer, chromaticities = coded or declared_colour_space(image)
        stored = Stored(
            str(path),
            str(image.format),
            (image.height, image.width, 1 if grey and not convert else 3),
            np.dtype("float32" if image.mode == "F" else "uint16" if wide else "uint8"),
            deep_colour or partial(_decode, path, convert),
            axes="yxc",
            transfer="linear" if image.mode == "F" else transfer,
            full_scale=None if image.mode == "F" else 65535 if wide else 255,
            chromaticities=None if convert else chromaticities,
            orientation=orientation if orientation in range(1, 9) else 1,
            notes={"alpha": "ignored"} if image.has_transparency_data else {},
        )
    if profile and convert:
        notes = stored.notes | {"profile": f"{profile.name}, converted to sRGB"}
        return [replace(stored, transfer="srgb", notes=notes)]
    return [_with_profile(stored, profile, options)]


def _with_profile(stored: Stored, profile: Profile | None, options: ReadOptions) -> Stored:
    if profile is None:
        return stored
    if options.transfer is not None:
        return replace(stored, notes=stored.notes | {"profile": f"{profile.name}, ignored"})
    # Writers of floats embed the profile of their working space, whatever its curve.
    keeps_curve = stored.dtype.kind == "f" or (stored.transfer == "linear" and profile.transfer == 1)
    if (transfer := stored.transfer if keeps_curve else profile.transfer) is None:
        raise InputError(
            f"{stored.name} has the colour profile {profile.name!r}, which is neither the sRGB curve nor a gamma. "
            "Convert the picture to sRGB, or give the transfer option."
        )
    notes = stored.notes | {"profile": profile.name}
    return replace(stored, transfer=transfer, chromaticities=profile.chromaticities, notes=notes)


def _decode(path: Path, convert: bool) -> np.ndarray:
    from PIL import Image

    # Given a path, Pillow maps an uncompressed TIFF and garbles one that is to be turned.
    with path.open("rb") as file, Image.open(file) as image:
        if image.mode.startswith(("I", "F")):
            return np.atleast_3d(np.asarray(image))
        mode = "L" if image.mode in GREY_MODES else "RGB"
        if not convert:
            return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
        from PIL import ImageCms

        source = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        mode = {"GRAY": "L", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip(), "RGB")
        intent = ImageCms.Intent.RELATIVE_COLORIMETRIC
        return np.asarray(
            ImageCms.profileToProfile(image.convert(mode), source, ImageCms.createProfile("sRGB"), intent, "RGB")
        )


def _deep_colour_decoder(path: Path, image: Any) -> Callable[[], np.ndarray] | None:
    """Pillow would drop the low byte of 16-bit colour."""
    if image.format == "PNG" and ";16" in str(image.tile[0].args):
        return partial(_decode_deep_png, path)
    if image.format == "PPM" and (tile := image.tile[0]).codec_name == "ppm" and tile.args[1] > 255:
        return partial(_decode_deep_ppm, path, tile.offset, (image.height, image.width, 3), tile.args[1])
    return None


def _decode_deep_ppm(path: Path, start: int, shape: tuple[int, int, int], largest: int) -> np.ndarray:
    return np.rint(np.memmap(path, ">u2", "r", start, shape) * (65535 / largest)).astype(np.uint16)


def _decode_deep_png(path: Path) -> np.ndarray:
    from imagecodecs import png_decode

    values = png_decode(path.read_bytes())
    return values[..., :3] if values.shape[2] > 2 else values[..., [0, 0, 0]]


def open_tiff(path: Path, options: ReadOptions) -> list[Stored]:
    """Every full-size series of a TIFF."""
    from tifffile import PHOTOMETRIC, TiffFile

    found: list[Stored] = []
    with TiffFile(path) as file:
        for number, series in enumerate(file.series):
            page = series.keyframe
            if len(file.series) > 1 and (page.is_reduced or page.is_mask):
                continue
            if page.dataoffsets:
                require_size(path, max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))))
            shallow = page.bitspersample <= 8
            plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
            profile = read_profile(page.iccprofile)
            if shallow and len(file.pages) == 1 and (not plain or (profile and profile.transfer is None)):
                return open_picture(path, options)
            if not plain and not (page.photometric == PHOTOMETRIC.YCBCR and page.is_jfif):
                raise InputError(
                    f"{path} is a deep or many-paged TIFF of type {PHOTOMETRIC(page.photometric).name}. "
                    "Save it as grey or RGB."
                )
            if "TransferFunction" in page.tags and profile is None and options.transfer is None:
                raise InputError(f"{path} has a TransferFunction tag, which is not read. Give the transfer option.")
            load = partial(_decode_tiff, path, number)
            if series.dataoffset is not None:
                require_size(path, series.dataoffset + series.nbytes)
                dtype = series.dtype.newbyteorder(file.byteorder)
                load = partial(np.memmap, path, dtype, "r", series.dataoffset, series.shape)
            orientation = int(page.tags.valueof(ORIENTATION_TAG, 1))
            stored = Stored(
                f"{path}#{number}" if found else str(path),
                "TIFF",
                series.shape,
                series.dtype,
                load,
                axes=_tiff_axes(series.axes, series.shape),
                mapped=series.dataoffset is not None,
                transfer="srgb" if shallow else "linear",
                full_scale=_tiff_full_scale(page.bitspersample, series.dtype, options),
                chromaticities=tiff_primaries(page.tags),
                orientation=orientation if orientation in range(1, 9) else 1,
            )
            found.append(_with_profile(stored, profile, options))
    return found


def _tiff_full_scale(bits: int, dtype: np.dtype, options: ReadOptions) -> int | None:
    """A deep TIFF that does not declare its own curve is often just an array, with codes of fewer bits."""
    return 2**bits - 1 if dtype.kind in "bu" and (bits < 16 or options.transfer is None) else None


def _tiff_axes(axes: str, shape: tuple[int, ...]) -> str:
    """Pages of one channel may be a stack or the bands of a cube, which the options settle."""
    if len(axes) == 3 and "S" not in axes:
        return "cyx" if axes == "CYX" and shape[0] == 3 else ""
    return "".join({"Y": "y", "X": "x", "S": "c"}.get(letter, "n") for letter in axes)


def _decode_tiff(path: Path, series: int) -> np.ndarray:
    from tifffile import imread

    return imread(path, series=series)
