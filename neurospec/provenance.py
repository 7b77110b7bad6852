"""What a saved file says of its inputs: their names and content hashes, and never the user's folders."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Any

import platformdirs

from neurospec.errors import InputError, NeurospecError
from neurospec.files import InputFile, Name, make_folder, overwriting_error, replacing

FILES = "files"
_scene_folders: set[Path] = set()


def content_hash(path: Name) -> str:
    """The SHA-256 of a file, as `sha256sum` prints it."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def with_files(
    description: Mapping[str, Any], files: Iterable[InputFile], earlier: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The description, with each file's path cut to its name, and with the size and hash of each under "files".

    Different files of one name are numbered, as in "001.png (2)". A file that has changed since it was opened has
    no hash, since its content is no longer what was used. `earlier` has the entries of a description that
    this one adds to.
    """
    entries = dict(earlier or {})
    names: dict[str, str] = {}
    for file in dict.fromkeys(files):
        entry = {"bytes": file.size, "sha256": content_hash(file.path) if file.is_unchanged() else None}
        name, number = file.path.name, 1
        while entries.setdefault(name, entry) != entry:
            number += 1
            name = f"{file.path.name} ({number})"
        names |= dict.fromkeys(file.spellings, name)
    return _renamed(description, names) | {FILES: entries}


def without_folders(data: Any, files: Iterable[InputFile]) -> Any:
    """Text, or lists, dicts and dataclasses of it, with each of these files called by its name alone."""
    return _renamed(data, {spelling: file.path.name for file in files for spelling in file.spellings})


def _renamed(data: Any, names: Mapping[str, str]) -> Any:
    in_folders = sorted((path for path in names if os.path.dirname(path)), key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, in_folders)))

    def renamed(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {renamed(key): renamed(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(renamed, value))
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{field.name: renamed(getattr(value, field.name)) for field in fields(value)})
        if isinstance(value, os.PathLike):
            return names.get(os.fspath(value), Path(value).name)
        if not isinstance(value, str) or isinstance(value, Enum):
            return value
        if value in names:
            return names[value]
        return pattern.sub(lambda found: names[found[0]], value) if in_folders else value

    return renamed(data)


def require_not_recorded(path: Name, entries: Mapping[str, Any]) -> None:
    """Refuse to replace a file that has the content of one of these entries of `with_files`."""
    for name, entry in entries.items():
        if _matches(Path(path).expanduser(), entry):
            raise overwriting_error(path, name)


def remember_folders(files: Iterable[InputFile]) -> None:
    """Note where these files are in the user's own cache, for `find_recorded`, since no saved file says."""
    for folder in {file.path.parent for file in files} - _scene_folders:
        _scene_folders.add(folder)
        name = hashlib.sha256(bytes(folder)).hexdigest()
        with suppress(NeurospecError), replacing(make_folder(_folder_notes()) / name) as note:
            note.write_bytes(bytes(folder))


def find_recorded(name: str, entry: Mapping[str, Any], folders: Iterable[Path]) -> Path:
    """The file that has this entry's name and content, in the given or the remembered folders."""
    places = [*folders, *_scene_folders]
    with suppress(OSError):
        places += [Path(os.fsdecode(note.read_bytes())) for note in _folder_notes().iterdir() if note.is_file()]
    for folder in places:
        if _matches(path := folder / re.sub(r" \(\d+\)$", "", name), entry):
            return path
    raise InputError(f"{name} was not found, or has changed.")


def _matches(path: Path, entry: Mapping[str, Any]) -> bool:
    return os.path.isfile(path) and path.stat().st_size == entry["bytes"] and content_hash(path) == entry["sha256"]


def _folder_notes() -> Path:
    return platformdirs.user_cache_path("neurospec") / "scene_folders"
