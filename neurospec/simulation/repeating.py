"""Running a result again from what it records."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import InputError, OverwriteError
from neurospec.provenance import FILES, find_recorded
from neurospec.simulation.result import Result
from neurospec.simulation.simulator import Simulator
from neurospec.stimuli.recorded import made_again
from neurospec.stimuli.sets import Stimuli
from neurospec.stimuli.sources import photographs

GIVE_THEM = "Pass them as well, as in rerun(result, stimuli)."


def repeated(model: Simulator, result: Result, stimuli: Any, changes: dict[str, Any]) -> Result:
    """The same fields at the same times, with the same settings and seed. The number of threads was the machine's."""
    settings = {key: value for key, value in result.attrs["settings"].items() if key != "threads"}
    if result.first_sample and "seed" in settings and stimuli is None:
        raise InputError(
            "This is a later block of a stream with noise. A sample's noise depends on its place in the whole run, so "
            "the block cannot be run again alone."
        )
    if "method" in changes and changes["method"] != settings.get("method"):
        settings.pop("step", None)  # which belonged to the recorded method
    stimuli = _start_of(model, result) if stimuli is None else stimuli
    settings |= {"keep": list(result), "time": result.times} | changes
    return model.simulate(stimuli, **settings)


def _start_of(model: Simulator, result: Result) -> Any:
    """What the run was given. The fields that the result holds need no files, so they come first."""
    record = result.attrs["stimuli"]
    needed = model.graph.upstream(name.partition(".")[0] for name in result)
    given = result.attrs.get("given", [name for name in needed if name in model.graph.inputs])
    if not given:
        return None
    if all(name in result and not result.is_timed(name) for name in given):
        return result.first_trial().only(given)
    if not record or "given" in result.attrs:
        raise InputError(f"This result was made from arrays of {', '.join(given)}, which it does not hold. {GIVE_THEM}")
    try:
        stimuli = stimuli_behind(result)
        _require_same_samples(stimuli, result)
    except OverwriteError:
        raise
    except InputError as error:
        raise InputError(f"The stimuli of this result cannot be made again. {error} {GIVE_THEM}") from None
    return stimuli


def stimuli_behind(result: Result) -> Stimuli:
    """The stimuli that a result records. Their files are recognised by their hashes."""
    entries = result.attrs.get(FILES, {})  # version 0.2 recorded paths instead
    folders = [Path.cwd(), *(file.path.parent for file in result.files), photographs()[0].parent]

    @cache
    def locate(name: str) -> str | Path:
        return find_recorded(name, entries[name], folders) if name in entries else name

    return made_again(result.attrs["stimuli"], locate)


def _require_same_samples(stimuli: Stimuli, result: Result) -> None:
    """A record does not tell all that Python can do to scenes, such as taking some images of a stack."""
    record, made = result.attrs["stimuli"], stimuli.provenance
    is_same = (
        len(stimuli.scene_names) == len(record["scene_names"])
        and all(map(np.array_equal, stimuli.origin, result.origin.values()))
        and not any(part.get("dequantised_scenes") for part in record.get("parts", [record]))
    )
    if "movie" in record and record["files"]:
        is_same &= np.allclose(list(made["movie"].values()), list(record["movie"].values()))
    if not is_same:
        raise InputError("Its files, read as it records, give other samples.")
