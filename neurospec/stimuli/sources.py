"""From paths and arrays to scenes."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from neurospec.errors import InputError
from neurospec.files import IMAGE_FORMATS, note_inputs, reading, require_file, tracking
from neurospec.stimuli.absolute import Calibrations, calibrated, how_to_calibrate, own_options
from neurospec.stimuli.formats.foster import without_companions
from neurospec.stimuli.formats.hdr import open_exr, open_radiance
from neurospec.stimuli.formats.matlab import open_mat
from neurospec.stimuli.formats.pictures import open_picture, open_tiff
from neurospec.stimuli.formats.rasters import envi_header_of, open_envi, open_npy, open_van_hateren
from neurospec.stimuli.formats.stored import Stored
from neurospec.stimuli.formats.video import is_video
from neurospec.stimuli.layout import settled
from neurospec.stimuli.movies import stills_needed
from neurospec.stimuli.options import Luminance, ReadOptions, White, suggests_options
from neurospec.stimuli.scene import Scene
from neurospec.stimuli.stills import require_stills
from neurospec.tables.calibrations import Entry

Source = str | os.PathLike[str] | Scene
Sources = Source | Iterable[Source]

# In scikit-image's wheel, and CC0 or in the public domain: docs/scenes.md has the credits.
PHOTOGRAPHS = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel")


def _open_hdr(path: Path, options: ReadOptions) -> list[Stored]:
    with path.open("rb") as file:
        envi = b"ENVI" in file.readline(16)
    return (open_envi if envi else open_radiance)(path, options)


DECODERS: dict[str, Callable[[Path, ReadOptions], list[Stored]]] = {
    "picture": open_picture,
    "tiff": open_tiff,
    "van Hateren": open_van_hateren,
    "radiance": open_radiance,
    "radiance or ENVI": _open_hdr,
    "exr": open_exr,
    "npy": open_npy,
    "mat": open_mat,
}
READERS = {suffix: DECODERS[name] for suffix, name in IMAGE_FORMATS.items()}


@suggests_options
def read_scene(
    path: str | os.PathLike[str],
    *,
    image: int | None = None,
    transfer: str | float | None = None,
    white: White | None = None,
    illuminant: str | os.PathLike[str] | None = None,
    wavelengths: str | Sequence[float | str] | None = None,
    variable: str | None = None,
    layout: str | None = None,
    byte_order: str | None = None,
    calibration: str | os.PathLike[str] | float | None = None,
    full_scale: float | None = None,
) -> Scene:
    """Read an image file as linear light.

    Only the header is read now, and the pixels are read when they are first used. Any option that you leave out is
    taken from the file, or from the usual meaning of its format. The scene's `assumptions` say what was chosen.

    Args:
        path: A picture (PNG, JPEG, TIFF and others), or an OpenEXR, Radiance, ENVI, .npy, .mat or van Hateren file.
        image: Which image to read, counted from 0, if the file is a stack of several.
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

    Returns:
        The scene, whose `luminance` is relative to its white.

    Raises:
        InputError: The file is missing or damaged, or it cannot be interpreted without another option.

    Example:
        >>> import numpy as np, pathlib, tempfile
        >>> from neurospec import read_scene
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "greys.npy")
        ...     np.save(path, np.array([[0, 128, 255]], np.uint8))
        ...     read_scene(path, transfer="srgb").luminance.round(3).tolist()
        [[0.0, 0.216, 1.0]]
    """
    chosen = ReadOptions(
        transfer=transfer,
        white=white,
        illuminant=illuminant,
        wavelengths=wavelengths,
        variable=variable,
        layout=layout,
        byte_order=byte_order,
        calibration=calibration,
        full_scale=full_scale,
    )
    scenes = _scenes_in(Path(path).expanduser(), chosen, Calibrations(chosen))
    _require_use_of_illuminant(scenes)
    if image is None and len(scenes) > 1:
        raise InputError(f"{path} is a stack of {len(scenes)} images: pick one with image=, or use find_scenes.")
    if not -len(scenes) <= (image or 0) < len(scenes):
        raise InputError(f"{path} has no image {image}: it holds {len(scenes)}, numbered from 0.")
    return scenes[image or 0]


def find_scenes(inputs: Sources | None = (), options: ReadOptions | None = None) -> list[Scene]:
    """List the scenes in some files and folders, without reading their pixels yet.

    A folder is read in sorted order, and its subfolders are not searched. A stack gives one scene for each of its
    images.

    Args:
        inputs: A file, a folder or a `Scene`, or a list of them. By default, the photographs that come with
            scikit-image.
        options: How to read the files. By default, each is read as its format implies.

    Returns:
        The scenes, in the order of the inputs.

    Example:
        >>> from neurospec.stimuli import find_scenes
        >>> scenes = find_scenes()
        >>> len(scenes), scenes[0].shape
        (7, (512, 512))
    """
    scenes, chosen = [], options or ReadOptions()
    calibrations = Calibrations(chosen)
    for item in as_list(inputs) or photographs():
        if isinstance(item, Scene):
            scenes.append(item)
            continue
        path = Path(item).expanduser()
        for file in _files_in(path) if os.path.isdir(path) else [path]:
            scenes += _scenes_in(file, chosen, calibrations)
    if options is not None:
        _require_use_of_illuminant(scenes)
    return scenes


def as_list(inputs: Sources | None) -> list[Source]:
    return [inputs] if isinstance(inputs, str | os.PathLike | Scene) else list(inputs or ())


@suggests_options
def scenes_from_array(
    array: ArrayLike,
    name: str = "array",
    *,
    transfer: str | float | None = None,
    white: White | None = None,
    illuminant: str | os.PathLike[str] | None = None,
    wavelengths: str | Sequence[float | str] | None = None,
    variable: str | None = None,
    layout: str | None = None,
    byte_order: str | None = None,
    calibration: str | os.PathLike[str] | float | None = None,
    full_scale: float | None = None,
) -> list[Scene]:
    """Make scenes from an array, which is interpreted as a .npy file of it would be.

    The values are taken to be linear light unless you give `transfer`.

    Args:
        array: An image (row, column), an RGB image (row, column, 3), a stack (image, row, column) or a hyperspectral
            cube.
        name: What messages and results call the array.
        transfer: The curve that relates the stored codes to light: `"srgb"`, `"linear"` or a gamma such as 2.2. Give
            `"signed"` for values that are not light, such as whitened images.
        white: The light that luminance is relative to. Give a linear value, three values (linear R, G and B, or L, M
            and S for a hyperspectral cube), a region as `"top:bottom,left:right"`, an illuminant's name or file, or
            `"estimated"`. For a calibrated scene, you can give a luminance such as `"500 cd/m2"`.
        illuminant: The light that falls on a cube of reflectances: a standard name such as `"D65"`, or a file with a
            table of wavelength and power.
        wavelengths: A cube's wavelengths, in nm or µm. Give a list, a file, `"400:10:720"`, or a span such as
            `"400-720"` that is divided evenly over the bands.
        variable: This has no effect on an array. It is accepted so that one set of options serves for files and arrays.
        layout: What a third axis holds: `"stack"`, `"colour"` or `"cube"`. Or name every axis with a letter, as in
            `"yxn"`: y for rows, x for columns, n for images, c for colours and w for wavelengths.
        byte_order: This has no effect on an array. It is accepted so that one set of options serves for files and
            arrays.
        calibration: The factor from linear values to cd/m². Give one number for all files, a table that lists each
            file, van Hateren's camerasettings.txt, or `"none"` to use the values as they are.
        full_scale: The code that stands for white under a transfer curve, such as 255.

    Returns:
        A list with one scene for each image in the array.

    Example:
        >>> from neurospec.stimuli import scenes_from_array
        >>> (scene,) = scenes_from_array([[1.0, 2.0]], white=4)
        >>> scene.luminance.tolist()
        [[0.25, 0.5]]
    """
    require_stills(name, array)
    values = np.asarray(array)
    stored = Stored(name, "array", values.shape, values.dtype, partial(np.asarray, values), mapped=True)
    options = ReadOptions(
        transfer=transfer,
        white=white,
        illuminant=illuminant,
        wavelengths=wavelengths,
        variable=variable,
        layout=layout,
        byte_order=byte_order,
        calibration=calibration,
        full_scale=full_scale,
    )
    return scenes_of(stored, options)


def scenes_of(stored: Stored, options: ReadOptions) -> list[Scene]:
    """The scenes in an array that is already described."""
    entry = None if options.calibration is None else Calibrations(options).find(Path(stored.name))
    return _expanded([stored], own_options(options, entry), entry)


def _require_use_of_illuminant(scenes: list[Scene]) -> None:
    if all(scene.options.illuminant is not None and scene.wavelengths is None for scene in scenes):
        raise InputError(
            f"{scenes[0].name} is not a spectral cube, so no illuminant can light it. To adapt to an illuminant, "
            "give it as the white."
        )


def photographs() -> list[Path]:
    package = find_spec("skimage")  # found without being imported
    if package is None or package.origin is None:
        raise InputError("The default photographs come with scikit-image, which is not installed. Name some images.")
    return [Path(package.origin).parent / "data" / f"{name}.png" for name in PHOTOGRAPHS]


def _files_in(folder: Path) -> list[Path]:
    with reading(folder):
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    files = without_companions([path for path in entries if path.suffix.lower() in READERS and not path.is_dir()])
    if not files:
        inner = [path.name for path in entries if path.is_dir()][:5]
        hint = f" Its subfolders ({', '.join(inner)}) are not searched: name them." if inner else ""
        raise InputError(f"The folder {folder} has no images ({' '.join(READERS)}).{hint}")
    return files


def _scenes_in(path: Path, options: ReadOptions, calibrations: Calibrations) -> list[Scene]:
    with tracking() as opened, reading(path):
        require_file(path)
        entry = calibrations.find(path)
        options = own_options(options, entry)
        note_inputs(*(value for value in vars(options).values() if isinstance(value, str)))  # such as an illuminant
        if reader := READERS.get(path.suffix.lower()):
            arrays = reader(path, options)
        elif is_video(path):
            raise stills_needed(str(path))
        elif header := envi_header_of(path):
            arrays = open_envi(header, options, path)
        else:
            raise InputError(f"{path} is not of a known image format ({' '.join(READERS)}).")
    if not arrays:
        raise InputError(f"{path} holds no image. It may be truncated.")
    files = tuple(opened.inputs)
    return _expanded([replace(stored, files=files) for stored in arrays], options, entry)


def _expanded(arrays: list[Stored], options: ReadOptions, entry: Entry | None) -> list[Scene]:
    arrays = [calibrated(settled(stored, options), entry, options) for stored in arrays]
    for stored in arrays:
        if isinstance(options.white, Luminance) and stored.factor is None:
            raise InputError(f"The white is given in cd/m², but {stored.name} is not calibrated. {how_to_calibrate()}")
        if entry is not None and entry.illuminant is not None and stored.wavelengths is None:
            raise InputError(f"{stored.name} is not a spectral cube, so list its illuminant in a column named white.")
    return [Scene(stored, image, options) for stored in arrays for image in range(stored.length("n"))]
