"""What a result's record of its stimuli tells: their units, whether they had steps, and how to make them again."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli.footage import names_video
from neurospec.stimuli.named import synthetic
from neurospec.stimuli.opening import joined, open_stimuli
from neurospec.stimuli.options import ReadOptions
from neurospec.stimuli.scene import ARBITRARY, DISPLAY, unit_mismatch
from neurospec.stimuli.sets import Stimuli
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


def are_cut(record: Record) -> np.ndarray:
    """Whether each sample was cut from a scene, and not drawn as a pattern."""
    if "parts" not in record:
        return np.full(record["count"], record["sampling"] != "synthetic")
    whole = np.concatenate([are_cut(part) for part in record["parts"]])
    return whole[record["selection"]["places"]] if "selection" in record else whole


def made_again(record: Record, locate: Locate) -> Stimuli:
    """The same samples. `locate` gives the path of a file that the record names, and leaves other text as it is."""
    if "selection" in record:
        whole = {key: value for key, value in record.items() if key != "selection"}
        whole["count"] = record["selection"]["from"]
        return made_again(whole, locate).selected(np.array(record["selection"]["places"]))
    if "parts" in record:
        return joined([made_again(part, locate) for part in record["parts"]])
    if record["sampling"] == "synthetic":
        given = record["parameters"] | record.get("motion", {})
        settings = ",".join(f"{key}={value}" for key, value in given.items() if value is not None)
        text = f"{record['pattern']}:{settings}"
        return synthetic(text, record["shape"], record["count"], record["seed"], record["samples_per_degree"])
    if not record["files"] or any(assumed["format"] == "array" for assumed in record["assumptions"].values()):
        raise InputError("They were an array in memory, so give those stimuli in place of the result.")
    count = record["count"] if record["sampling"] == "random" else None
    sampled = partial(
        open_stimuli, shape=record["shape"], count=count, seed=record["seed"], sampling=record["sampling"]
    )
    if "movie" in record:
        paths, movie = [locate(name) for name in record["files"]], record["movie"]
        frame_rate = None if names_video(paths[0]) else movie["frames"] / movie["duration"]
        return sampled(paths, options=_read_options(record, record["files"][0], locate), frame_rate=frame_rate)
    scenes = [s for name in record["files"] for s in find_scenes(locate(name), _read_options(record, name, locate))]
    return sampled(scenes, dequantise=record.get("dequantise", False))


def _read_options(record: Record, name: str, locate: Locate) -> ReadOptions:
    given = record.get("options", {}).get(name, {})
    options: dict[str, Any] = {key: locate(value) if isinstance(value, str) else value for key, value in given.items()}
    return ReadOptions(**options)
