"""The scenes in MATLAB files."""

import re
from pathlib import Path

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli.formats.stored import Stored
from neurospec.stimuli.options import ReadOptions
from neurospec.tables.matlab import Variable, pick, variables

# Foster and Nascimento's cubes do not record their wavelengths.
FOSTER_WAVELENGTHS = {
    ("reflectances", 31): np.arange(410.0, 711, 10),
    ("reflectances", 33): np.arange(400.0, 721, 10),
    ("hsi", 33): np.arange(400.0, 721, 10),
}
WAVELENGTH_NAMES = re.compile(r"(?i)wave|lambda|^bands?$|^wv?ls?$")
OTHER_COLOUR_SPACES = re.compile(r"(?i)(?:^|_)(lms|xyz|lab)(?:_|$)")
WHITENED = "IMAGES"  # Olshausen's


def open_mat(path: Path, options: ReadOptions) -> list[Stored]:
    """The image, stack or cube in a .mat file."""
    found = variables(path)
    images = [v for v in found.values() if len(v.shape) > 1 and min(v.shape[:2]) > 2]
    images = [v for v in images if v.dtype != bool] or images
    famous = [v for v in images if v.name in ("reflectances", "hsi", WHITENED)]
    cubes = [v for v in images if _wavelength_variable(v, found)]
    image = pick(path, found, options.variable, famous or cubes or images)
    listed = _wavelength_variable(image, found)
    if (image.name, image.shape[-1], listed) == ("hsi", 33, None) and options.illuminant:
        raise InputError(
            f"hsi in {path} is radiance, so it is already lit. To adapt to an illuminant, give it as the white."
        )
    if image.shape[2:] == (3,) and (space := OTHER_COLOUR_SPACES.search(image.name)) and options.layout is None:
        raise InputError(
            f"{image.name} in {path} seems to hold {space[1].upper()}, and three channels are read as linear RGB. "
            "Convert it, or give the layout as colour if it is RGB."
        )
    wavelengths = listed.read().ravel() if listed else FOSTER_WAVELENGTHS.get((image.name, image.shape[-1]))
    whitened = image.name == WHITENED and len(image.shape) == 3
    light = found.get("radiance")
    return [
        Stored(
            str(path),
            "MATLAB",
            image.shape,
            image.dtype,
            image.load,
            axes="yxn" if whitened and options.layout is None else "",
            mapped=image.hdf5,
            transfer="signed" if whitened else "linear",
            wavelengths=wavelengths,
            reflectance=image.name.lower().startswith("refl"),
            illuminant=light.read() if light and light.shape == (image.shape[-1], 2) else None,
            notes={"variable": image.name},
        )
    ]


def _wavelength_variable(cube: Variable, found: dict[str, Variable]) -> Variable | None:
    fitting = [[1, bands] for bands in cube.shape[::2] if len(cube.shape) == 3]
    return next((v for v in found.values() if WAVELENGTH_NAMES.search(v.name) and sorted(v.shape) in fitting), None)
