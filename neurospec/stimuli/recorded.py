"""What a result's record of its stimuli tells: their units, whether they had steps, and how to make them again."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from neurospec.errors import InputError
from neurospec.stimuli.named import synthetic
from neurospec.stimuli.opening import open_stimuli
from neurospec.stimuli.options import ReadOptions
from neurospec.stimuli.scene import ARBITRARY, DISPLAY, unit_mismatch
from neurospec.stimuli.sets import Joined, Stimuli
from neurospec.stimuli.sources import find_scenes

Record = Mapping[str, Any]
Locate = Callable[[str], str | Path]


def _parts(record: Record) -> list[Record]:
    return record.get("parts", [record])


def has_steps(record: Record) -> bool:
    """Whether any pixels were taken as they are stored. Cubes do not count, since they are never dequantised."""
    as_stored = (part for part in _parts(record) if part.get("dequantise") is False)
    return any("w" not in assumed["axes"] for part in as_stored for assumed in part["assumptions"].values())


def recorded_unit_mismatch(record: Record) -> str:
    """As `Stimuli.unit_mismatch`."""
    units = [(part["pattern"], DISPLAY) for part in _parts(record) if "pattern" in part]
    for name, assumed in record.get("assumptions", {}).items():
        usual = ARBITRARY if assumed["transfer"] in ("linear", "signed") else DISPLAY  # version 0.2 recorded none
        units.append((name, assumed.get("units", usual)))
    if len(units) == 1:  # which may be a stack
        units *= len(record.get("scene_names", ()))
    return unit_mismatch(units)


def made_again(record: Record, locate: Locate) -> Stimuli:
    """The same samples. `locate` gives the path of a file that the record names, and leaves other text as it is."""
    parts = [_part_again(part, locate) for part in _parts(record)]
    return parts[0] if len(parts) == 1 else Joined(parts)


def _part_again(part: Record, locate: Locate) -> Stimuli:
    if part["sampling"] == "synthetic":
        settings = ",".join(f"{key}={value}" for key, value in part["parameters"].items() if value is not None)
        text = f"{part['pattern']}:{settings}"
        return synthetic(text, part["shape"], part["count"], part["seed"], part["samples_per_degree"])
    scenes = []
    for name in part["files"]:
        if part["assumptions"][name]["format"] == "array":
            raise InputError("They were an array in memory, so give those stimuli in place of the result.")
        given = part.get("options", {}).get(name, {})
        options: dict[str, Any] = {k: locate(value) if isinstance(value, str) else value for k, value in given.items()}
        scenes += find_scenes(locate(name), ReadOptions(**options))
    count = part["count"] if part["sampling"] == "random" else None
    return open_stimuli(scenes, part["shape"], count, part["seed"], sampling=part["sampling"])
