"""Foster and Nascimento's cubes, which record no wavelengths, and may keep their illuminant in a file of its own."""

import re
from pathlib import Path

import numpy as np

from neurospec.errors import InputError
from neurospec.files import reading
from neurospec.tables.matlab import Variable, variables

WAVELENGTHS = {
    ("reflectances", 31): np.arange(410.0, 711, 10),
    ("reflectances", 32): np.arange(400.0, 711, 10),
    ("reflectances", 33): np.arange(400.0, 721, 10),
    ("hsi", 33): np.arange(400.0, 721, 10),
}
LARGEST_SPECTRUM_BYTES = 2**16
ILLUMINANT_WORDS = re.compile(r"radiance|reflectances?|illum(inant)?|(?<![a-z])by(?![a-z])")
CORRECTED = "_lax"  # ends the name of a second copy of a scene, corrected for the movement of leaves


def illuminant_of(cube: Variable, found: dict[str, Variable]) -> Variable | None:
    """The `radiance` in the cube's own file, or in the file beside it that belongs to it."""
    if own := _radiance(found):
        return own
    files = [path for path in sorted(cube.path.parent.iterdir()) if _is_mat(path)]
    lamps = _illuminants(files) if len(cube.shape) == 3 else []
    if not lamps:
        return None
    if named := _named_for(cube.path, lamps):
        return named
    # The collection misspells one name, so a last illuminant goes with a last cube that has its bands, or all but one.
    cubes = [path for path in files if any(len(v.shape) == 3 for v in _variables(path).values())]
    claimed = {path: _named_for(path, lamps) for path in cubes}
    spare = [lamp for lamp in lamps if lamp not in claimed.values() and lamp.shape[0] - cube.shape[2] in (0, 1)]
    unlit = {path.stem.removesuffix(CORRECTED) for path, lamp in claimed.items() if lamp is None}
    if len(spare) > 1 or (spare and len(unlit) > 1):
        raise InputError(
            f"Cannot tell whether {' or '.join(lamp.path.name for lamp in spare)} is the illuminant of {cube.path}. "
            "Keep each scene in a folder of its own, or give the illuminant option, or a calibration table of them."
        )
    return spare[0] if spare else None


def without_companions(files: list[Path]) -> list[Path]:
    """A folder's images, less the spectra, the rendered picture and the uncorrected copy that come with a cube."""
    spectra = [path for path in files if _is_small_mat(path) and _holds_only_spectra(path)]
    kept = [path for path in files if path not in spectra]
    if not _illuminants(spectra):
        return kept
    corrected = {path.with_stem(path.stem.removesuffix(CORRECTED)) for path in kept if path.stem.endswith(CORRECTED)}
    return [path for path in kept if path not in corrected and path.suffix.lower() != ".bmp"]


def _named_for(cube: Path, lamps: list[Variable]) -> Variable | None:
    """As radiance_by_reflectance_crown3 is for ref_crown3bb_reg1, and not for ref_crown31."""
    scenes = {ILLUMINANT_WORDS.sub("", lamp.path.stem.lower()).strip("_- "): lamp for lamp in lamps}
    for scene in sorted(filter(None, scenes), key=len, reverse=True):
        start = r"(?:^|[-_ ])" if scene[0].isalpha() else r"(?:^|^[a-z]+[-_ ]?)"
        if re.search(start + re.escape(scene) + (r"(?!\d)" if scene[-1].isdigit() else ""), cube.stem.lower()):
            return scenes[scene]
    return None


def _illuminants(files: list[Path]) -> list[Variable]:
    spectra = (path for path in files if _is_small_mat(path) and _holds_only_spectra(path))
    return [lamp for path in spectra if (lamp := _radiance(_variables(path)))]


def _radiance(found: dict[str, Variable]) -> Variable | None:
    lamp = found.get("radiance")
    return lamp if lamp and lamp.shape[1:] == (2,) else None


def _holds_only_spectra(path: Path) -> bool:
    shapes = [variable.shape for variable in _variables(path).values()]
    return bool(shapes) and all(len(shape) == 2 and min(shape) <= 2 for shape in shapes)


def _is_mat(path: Path) -> bool:
    return path.suffix.lower() == ".mat" and not path.name.startswith(".") and path.is_file()


def _is_small_mat(path: Path) -> bool:
    return _is_mat(path) and path.stat().st_size <= LARGEST_SPECTRUM_BYTES


def _variables(path: Path) -> dict[str, Variable]:
    """A neighbour that cannot be read matters only if it may be the illuminant."""
    try:
        with reading(path):
            return variables(path)
    except InputError:
        if ILLUMINANT_WORDS.search(path.stem.lower()):
            raise
        return {}
