"""The scenes in MATLAB files."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli.formats import foster
from neurospec.stimuli.formats.stored import Stored
from neurospec.stimuli.options import ReadOptions
from neurospec.tables.matlab import Variable, pick, variables

COLOUR_MAP_NAMES = re.compile(r"(?i).*map_?\d*|palette")
WAVELENGTH_NAMES = re.compile(r"(?i)wave|lambda|^bands?$|^wv?ls?$")
OTHER_COLOUR_SPACES = re.compile(r"(?i)(?:^|_)(lms|xyz|lab)(?:_|$)")
WHITENED = "IMAGES"  # Olshausen's


def open_mat(path: Path, options: ReadOptions) -> list[Stored]:
    """The image, stack or cube in a .mat file."""
    found = variables(path)
    maps = [v for v in found.values() if COLOUR_MAP_NAMES.fullmatch(v.name) and v.shape[1:] == (3,)]
    images = [v for v in found.values() if len(v.shape) > 1 and min(v.shape[:2]) > 2 and v not in maps]
    images = [v for v in images if v.dtype != bool] or images
    famous = [v for v in images if v.name in ("reflectances", "hsi", WHITENED)]
    cubes = [v for v in images if _wavelength_variable(v, found)]
    image = pick(path, found, options.variable, famous or cubes or images)
    listed = _wavelength_variable(image, found)
    is_colour = image.shape[2:3] == (3,) or image in famous or listed is not None or options.wavelengths is not None
    if maps and image not in maps and not is_colour and options.transfer not in ("linear", "signed"):
        return [_indexed(image, maps)]
    if (image.name, image.shape[-1], listed) == ("hsi", 33, None) and options.illuminant:
        raise InputError(
            f"hsi in {path} is radiance, so it is already lit. To adapt to an illuminant, give it as the white."
        )
    if image.shape[2:] == (3,) and (space := OTHER_COLOUR_SPACES.search(image.name)) and options.layout is None:
        raise InputError(
            f"{image.name} in {path} seems to hold {space[1].upper()}, and three channels are read as linear RGB. "
            "Convert it, or give the layout as colour if it is RGB."
        )
    wavelengths = listed.read().ravel() if listed else foster.WAVELENGTHS.get((image.name, image.shape[-1]))
    whitened = image.name == WHITENED and len(image.shape) == 3
    reflectance = image.name.lower().startswith("refl")
    lamp = foster.illuminant_of(image, found) if reflectance and options.illuminant is None else None
    return [
        Stored(
            str(path),
            "MATLAB",
            image.shape,
            image.dtype,
            image.load,
            axes="yxn" if whitened and options.layout is None else "",
            mapped=image.hdf5 and not image.sparse,
            transfer="signed" if whitened else "linear",
            wavelengths=wavelengths,
            reflectance=reflectance,
            illuminant=lamp.read() if lamp else None,
            notes={"variable": image.name} | ({"illuminant": lamp.path.name} if lamp and lamp.path != path else {}),
        )
    ]


def _indexed(image: Variable, maps: list[Variable]) -> Stored:
    """A picture of row numbers in a table of display colours."""
    if len(maps) > 1:
        raise InputError(
            f"{image.path} holds several colour maps: {', '.join(map(str, maps))}. Save {image.name} with only its own."
        )
    (colours,) = maps
    return Stored(
        str(image.path),
        "MATLAB",
        (*image.shape, 3),
        colours.dtype,
        partial(_looked_up, image, colours),
        axes="yx" + "n" * (len(image.shape) - 2) + "c",
        transfer="srgb",
        notes={"variable": image.name, "colour_map": colours.name},
    )


def _looked_up(image: Variable, colours: Variable) -> np.ndarray:
    """MATLAB counts the colours from 1 in an image of floats, and from 0 in one of integers."""
    first = int(image.dtype.kind == "f")
    rows = image.read().astype(float) - first
    if not ((rows >= 0) & (rows < colours.shape[0]) & (rows == rows.round())).all():
        raise InputError(
            f"{image.path} has the colour map {colours}, but the values of {image.name} are not all whole numbers "
            f"from {first} to {first + colours.shape[0] - 1}. If they are light, give the transfer option as linear."
        )
    return colours.read().astype(colours.dtype)[rows.astype(int)]


def _wavelength_variable(cube: Variable, found: dict[str, Variable]) -> Variable | None:
    fitting = [[1, bands] for bands in cube.shape[::2] if len(cube.shape) == 3]
    return next((v for v in found.values() if WAVELENGTH_NAMES.search(v.name) and sorted(v.shape) in fitting), None)
