"""Headers of uncompressed arrays, which are mapped and read in parts: van Hateren, NumPy and ENVI."""

import math
import re
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.files import require_file
from neurospec.stimuli.formats.stored import Stored, require_size
from neurospec.stimuli.options import ReadOptions

VAN_HATEREN_SHAPE = (1024, 1536)
VAN_HATEREN_MARGIN = 2  # columns on each side that are not image
ENVI_DATA_SUFFIXES = ("", ".raw", ".img", ".dat", ".bsq", ".bil", ".bip", ".bin", ".cube", ".hyspex")
SURVEYED_VALUES = 2**16
ENVI_AXES = {"bsq": "wyx", "bil": "ywx", "bip": "yxw"}


def open_van_hateren(path: Path, options: ReadOptions) -> list[Stored]:
    """An .iml or .imc scene, which has no header."""
    rows, columns = VAN_HATEREN_SHAPE
    if (size := path.stat().st_size) != 2 * rows * columns:
        raise InputError(
            f"{path} is truncated or is not a van Hateren scene: it has {size:,} bytes, not {2 * rows * columns:,}."
        )
    shape = (rows, columns - 2 * VAN_HATEREN_MARGIN)
    return [Stored(str(path), "van Hateren", shape, np.dtype("uint16"), partial(_van_hateren, path), axes="yx")]


def _van_hateren(path: Path) -> np.ndarray:
    values = np.fromfile(path, ">u2").reshape(VAN_HATEREN_SHAPE)
    return values[:, VAN_HATEREN_MARGIN:-VAN_HATEREN_MARGIN].astype(np.uint16)


def open_npy(path: Path, options: ReadOptions) -> list[Stored]:
    """A NumPy array. Pickled objects are never loaded."""
    with path.open("rb") as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        start = file.tell()
    load = partial(np.memmap, str(path), dtype, "r", start, shape, "F" if fortran else "C")
    stored = Stored(str(path), "NumPy", shape, dtype, load, mapped=True)
    require_size(path, start + math.prod(shape) * dtype.itemsize)
    return [stored]


def envi_header_of(data: Path) -> Path | None:
    """The header beside an ENVI data file."""
    names = (stem + suffix for stem in (data.name, data.stem) for suffix in (".hdr", ".HDR"))
    return next((data.with_name(name) for name in names if data.with_name(name).is_file()), None)


def open_envi(path: Path, options: ReadOptions, data: Path | None = None) -> list[Stored]:
    """An ENVI cube, by its header."""
    from spectral.io.envi import envi_to_dtype

    require_file(path)
    header = _envi_header(path)
    for key in ("samples", "lines", "bands", "data type"):
        if key not in header:
            raise InputError(f"The ENVI header {path} has no {key!r} line.")
    _require_plain_light(path, header)
    lengths = {"y": int(header["lines"]), "x": int(header["samples"]), "w": int(header["bands"])}
    axes = ENVI_AXES.get(header.get("interleave", "bsq" if lengths["w"] == 1 else "").lower())
    if axes is None:
        raise InputError(f"The ENVI header {path} needs an 'interleave' line of bsq, bil or bip.")
    shape = tuple(lengths[letter] for letter in axes)
    order = options.byte_order or ("big" if int(header.get("byte order", 0)) else "little")
    dtype = np.dtype(envi_to_dtype[header["data type"]]).newbyteorder(">" if order == "big" else "<")
    data = data or _envi_data_of(path)
    start = int(header.get("header offset", 0))
    wavelengths = _per_band(path, header, "wavelength")
    if wavelengths is not None and header.get("wavelength units", "").lower() == "wavenumber":
        wavelengths = 1e7 / wavelengths
    picture = lengths["w"] == 1 or (lengths["w"] == 3 and wavelengths is None and options.wavelengths is None)
    gain, offset, reflectance = _envi_scaling(path, header, options)
    good, no_data = _per_band(path, header, "bbl"), header.get("data ignore value")
    stored = Stored(
        str(path),
        "ENVI",
        shape,
        dtype,
        partial(np.memmap, str(data), dtype, "r", start, shape),
        axes=axes.replace("w", "c") if picture else axes,
        mapped=True,
        wavelengths=None if picture else wavelengths,
        gain=gain,
        offset=offset,
        bad_bands=None if good is None else good == 0,
        no_data=float(no_data) if no_data else None,
        reflectance=reflectance,
        notes={} if "byte order" in header and not options.byte_order else {"byte_order": order},
    )
    size = math.prod(shape) * dtype.itemsize
    require_size(data, start + size)
    # A footer is harmless, but whole lines, samples or bands to spare mean a wrong size or data type.
    if (spare := data.stat().st_size - start - size) and any(spare % (size // length) == 0 for length in shape):
        raise InputError(
            f"{data} has {spare:,} bytes more than {path} describes. Check its samples, lines, bands and data type."
        )
    if "byte order" not in header and options.byte_order is None and _looks_big_endian(stored):
        raise InputError(
            f"The ENVI header {path} has no 'byte order' line, and its data look big-endian. Give the byte_order "
            "option: big or little."
        )
    return [stored]


def _envi_header(path: Path) -> dict[str, Any]:
    """Spectral Python takes only a path, and refuses a header with a µ or ° that is not in the locale's encoding."""
    from spectral.io.envi import read_envi_header

    with TemporaryDirectory() as folder:
        (plain := Path(folder, path.name)).write_text(path.read_text("ascii", errors="ignore"))
        return {key: value for key, value in read_envi_header(str(plain)).items() if any(value)}


def _require_plain_light(path: Path, header: dict[str, Any]) -> None:
    kind = header.get("file type", "")
    if re.search(r"(?i)classification|spectral library", kind):
        raise InputError(f"{path} has the file type {kind!r}, so its values are not an image of light.")
    for key in ("file compression", "major frame offsets", "minor frame offsets"):
        if any(map(float, np.atleast_1d(header.get(key, [])))):
            raise InputError(f"The ENVI header {path} sets {key!r}, which cannot be read. Save the cube without it.")


def _envi_scaling(
    path: Path, header: dict[str, Any], options: ReadOptions
) -> tuple[np.ndarray | None, np.ndarray | None, bool]:
    """Each band's gain and offset, and whether they give reflectance. Radiance comes first, unless it is to be lit."""
    gain, offset = (_per_band(path, header, f"data {name} values") for name in ("gain", "offset"))
    to_reflectance = [_per_band(path, header, f"data reflectance {name} values") for name in ("gain", "offset")]
    scale = float(header.get("reflectance scale factor", 0))
    if any(values is not None for values in to_reflectance):
        if scale not in (0, 1):
            raise InputError(
                f"The ENVI header {path} has both a 'reflectance scale factor' and 'data reflectance gain values' or "
                "offsets. Delete the one that does not apply."
            )
        if gain is None or (gain == 1).all() or options.illuminant is not None:
            return to_reflectance[0], to_reflectance[1], True
        return gain, offset, False
    if not scale:
        return gain, offset, False
    gain = np.ones(int(header["bands"])) if gain is None else gain
    return gain / scale, None if offset is None else offset / scale, True


def _looks_big_endian(stored: Stored) -> bool:
    """Neighbouring values are alike in a scene, and unrelated once their bytes are swapped."""
    values = stored.load().reshape(-1)
    middle = values[len(values) // 2 :][:SURVEYED_VALUES]
    little, big = (middle.view(f"{order}i{middle.itemsize}").astype(float) for order in "<>")
    return bool(2 * abs(np.diff(big)).sum() * little.std() < abs(np.diff(little)).sum() * big.std())


def _per_band(path: Path, header: dict[str, Any], key: str) -> np.ndarray | None:
    values = [float(value) for value in np.atleast_1d(header.get(key, [])) if value]
    if values and len(values) != int(header["bands"]):
        raise InputError(f"The ENVI header {path} has {header['bands']} bands but {len(values)} values of {key!r}.")
    return np.array(values) if values else None


def _envi_data_of(header: Path) -> Path:
    for suffix in (*ENVI_DATA_SUFFIXES, *map(str.upper, ENVI_DATA_SUFFIXES)):
        if (data := header.with_name(header.stem + suffix)).is_file():
            return data
    raise InputError(f"The ENVI header {header} has no data file beside it, such as {header.stem}.raw or .img.")
