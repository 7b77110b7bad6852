"""Giving scenes their absolute light, where a number, a table or their own collection says what it is."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from neurospec.errors import InputError, option
from neurospec.stimuli.formats.stored import Stored
from neurospec.stimuli.options import UNCALIBRATED, ReadOptions
from neurospec.tables.calibrations import VAN_HATEREN_NAME, CameraSettings, Entry, FileTable, read_calibrations

VAN_HATEREN_LIST = "camerasettings.txt"


def how_to_calibrate() -> str:
    return (
        f"Give {option('calibration=...', '--assume calibration=...')} with van Hateren's {VAN_HATEREN_LIST}, a table "
        "with the columns file and factor, or one factor if all the files are on one scale."
    )


class Calibrations:
    """Looks files up, reading each list once."""

    def __init__(self, options: ReadOptions) -> None:
        self.given = options.calibration
        self.lists: dict[Path, CameraSettings | FileTable] = {}

    def find(self, file: Path) -> Entry | None:
        """What is known of the file's light. A list that the user names must have the file."""
        if isinstance(self.given, float):
            return Entry(self.given)
        if self.given == UNCALIBRATED:
            return None
        path = _list_near(file) if self.given is None else Path(self.given).expanduser()
        if path is None:
            return None
        if path not in self.lists:
            self.lists[path] = read_calibrations(path)
        entry = self.lists[path].find(file)
        if entry is None and self.given is not None:
            raise InputError(f"The calibration {path} does not list {file}.")
        return entry


def _list_near(file: Path) -> Path | None:
    """The collection keeps its list beside its folders of scenes, and users put it among them."""
    if not VAN_HATEREN_NAME.fullmatch(file.name):
        return None
    places = (folder / VAN_HATEREN_LIST for folder in Path(os.path.abspath(file)).parents[:2])
    return next((path for path in places if os.path.isfile(path)), None)


def own_options(options: ReadOptions, entry: Entry | None) -> ReadOptions:
    """The options, with the illuminant and the white of the file's entry in place of those for all files."""
    if entry is None:
        return options
    return options.updated(illuminant=entry.illuminant or options.illuminant, white=entry.white or options.white)


def calibrated(stored: Stored, entry: Entry | None, options: ReadOptions) -> Stored:
    """The array with its factor to cd/m², and less its offset."""
    is_deconvolved = stored.format == "van Hateren" and stored.name.lower().endswith(".imc")
    if options.calibration == UNCALIBRATED:
        return replace(stored, factor=None)
    if entry is None:
        return replace(stored, load=partial(_without_offset, stored.load, stored.name)) if is_deconvolved else stored
    if entry.factor is not None:
        stored = replace(stored, factor=entry.factor)
    if entry.offset:
        offset = (np.zeros(1) if stored.offset is None else stored.offset) - entry.offset
        stored = replace(stored, offset=offset, rings=is_deconvolved, notes=stored.notes | {"offset": entry.offset})
    return stored


def _without_offset(load: Callable[[], np.ndarray], name: str) -> np.ndarray:
    """An offset lifted the darkest pixel to 0, so a scene that stays above 0 has none."""
    values = load()
    if not values.all():
        raise InputError(
            f"{name} reaches 0, so an offset may have been added to it, which lowers every contrast. Put the "
            f"collection's {VAN_HATEREN_LIST} beside it, or give the calibration option as that file. To take the "
            f"counts as they are, give it as {UNCALIBRATED}."
        )
    return values
