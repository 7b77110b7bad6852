"""From paths and arrays to scenes."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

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
from neurospec.stimuli.options import Luminance, ReadOptions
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


def read_scene(path: str | os.PathLike[str], *, image: int | None = None, **options: Any) -> Scene:
    """The scene in a file. `image` picks one of a stack, and the other keywords are those of `ReadOptions`."""
    chosen = ReadOptions().updated(**options)
    scenes = _scenes_in(Path(path).expanduser(), chosen, Calibrations(chosen))
    _require_use_of_illuminant(scenes)
    if image is None and len(scenes) > 1:
        raise InputError(f"{path} is a stack of {len(scenes)} images: pick one with image=, or use find_scenes.")
    if not -len(scenes) <= (image or 0) < len(scenes):
        raise InputError(f"{path} has no image {image}: it holds {len(scenes)}, numbered from 0.")
    return scenes[image or 0]


def find_scenes(inputs: Sources | None = (), options: ReadOptions | None = None) -> list[Scene]:
    """The scenes in these files and folders, not yet read. With no inputs, scikit-image's photographs.

    >>> [scene.shape for scene in find_scenes()][:2]
    [(512, 512), (512, 512)]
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


def scenes_from_array(array: ArrayLike, name: str = "array", **options: Any) -> list[Scene]:
    """The scenes in an array, read as an .npy file of it would be.

    >>> scenes_from_array([[1.0, 2.0]], white=4)[0].luminance.tolist()
    [[0.25, 0.5]]
    """
    require_stills(name, array)
    values = np.asarray(array)
    stored = Stored(name, "array", values.shape, values.dtype, partial(np.asarray, values), mapped=True)
    return scenes_of(stored, ReadOptions().updated(**options))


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
