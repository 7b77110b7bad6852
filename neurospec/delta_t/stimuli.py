"""Stimuli made fit for an estimate of information: free of quantisation, and grouped for resampling."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurospec import information
from neurospec.errors import InputError, OverwriteError, option
from neurospec.information.estimate import BIT, BLOCKS_WITHOUT_GROUPS
from neurospec.simulation.repeating import stimuli_behind
from neurospec.simulation.result import Result
from neurospec.simulation.simulator import Simulator
from neurospec.stimuli import Stimuli
from neurospec.stimuli.recorded import are_cut, has_steps
from neurospec.stimuli.stills import require_samples_first, require_stills

REGIONS_A_SIDE = 4
TIED_SAMPLES = 0.005  # the share of values that recur within their sample, above which an array counts as quantised


@dataclass(frozen=True, eq=False)
class Groups:
    """The label of each sample's group. A standard error comes from leaving out each group in turn."""

    labels: np.ndarray
    kind: str

    def __str__(self) -> str:
        return f"{len(np.unique(self.labels))} {self.kind}"


def find_groups(count: int, origin: Mapping[str, np.ndarray], given: ArrayLike | None = None) -> Groups:
    """Scenes; or regions, if there is one scene; or else blocks of samples, which then count as independent."""
    if given is not None:
        if np.shape(given) != (count,):
            raise InputError(f"groups needs one label for each of {count} samples, but has shape {np.shape(given)}.")
        return Groups(np.unique(np.asarray(given), return_inverse=True)[1], "groups")
    if origin and np.ptp(origin["scene"]):
        return Groups(origin["scene"], "scenes")
    if origin:
        down, across = (REGIONS_A_SIDE * (x - x.min()) // (np.ptp(x) + 1) for x in (origin["top"], origin["left"]))
        if np.ptp(regions := REGIONS_A_SIDE * down + across):
            return Groups(regions, "regions of one scene")
    return Groups(np.arange(count) % BLOCKS_WITHOUT_GROUPS, "blocks of samples")


def origin_of(stimuli: Any) -> Mapping[str, np.ndarray]:
    if isinstance(stimuli, Result):
        stimuli.require_no_trials()
        return stimuli.origin
    if isinstance(stimuli, Stimuli):
        return dict(zip(("scene", "top", "left"), stimuli.origin, strict=True))
    return {}


def corners_of(stimuli: Any, count: int) -> np.ndarray:
    """(3, sample): scene, top and left. A sample that was not cut from an image counts as a scene of its own."""
    corners = np.zeros((3, count), np.int64)
    corners[0] = -1 - np.arange(count)
    if origin := origin_of(stimuli):
        made = stimuli.attrs["stimuli"] if isinstance(stimuli, Result) else stimuli.provenance
        corners = np.where(are_cut(made), [origin["scene"], origin["top"], origin["left"]], corners)
    return corners


def first_visits(places: np.ndarray) -> np.ndarray:
    """Which columns are the first of their kind. A place that is sampled twice would look like dependence."""
    places = places - places.min(axis=1, keepdims=True)
    is_first = np.zeros(places.shape[1], bool)
    is_first[np.unique(np.ravel_multi_index(tuple(places), places.max(axis=1) + 1), return_index=True)[1]] = True
    return is_first


def mean_error(values: np.ndarray, groups: np.ndarray) -> float:
    """The standard error of a mean over samples. Patches of one scene are alike, so each group is left out in turn."""
    if len(np.unique(groups)) < 2 or not np.isfinite(values).all():
        return np.nan
    return information.Estimate.of_mean(values, method="mean", groups=groups).standard_error * BIT


def continuous(model: Simulator, stimuli: Any, seed: int, groups: ArrayLike | None = None) -> Any:
    """The stimuli with each pixel spread over its quantisation step. Those that have no steps stay as they are."""
    if isinstance(stimuli, Stimuli):
        return stimuli.dequantised()
    if isinstance(stimuli, Result):
        if is_quantised(stimuli):
            return _scenes_behind(model, stimuli).dequantised()
        if stimuli.attrs.get("stimuli"):  # from scenes that had no steps left
            return stimuli
        stimuli = model.earliest(stimuli).arrays
    if isinstance(stimuli, Mapping):
        inputs = model.graph.inputs
        return {k: _dequantised_array(v, seed, groups) if k in inputs else v for k, v in stimuli.items()}
    return stimuli if stimuli is None else _dequantised_array(stimuli, seed, groups)


def is_quantised(result: Result) -> bool:
    """Whether it was simulated on image files as they are."""
    return has_steps(result.attrs.get("stimuli", {}))


def _scenes_behind(model: Simulator, result: Result) -> Stimuli:
    """The patches that a result came from. Its own pixels will not do, for they show few of each scene's levels."""
    if "movie" in result.attrs["stimuli"]:
        raise InputError(
            "This result is from a movie, whose quantised pixels cannot be spread over their steps. To measure it as "
            f"it is, with those steps counted as redundancy, give {option('dequantise=False', '--no-dequantise')}."
        )
    try:
        stimuli = stimuli_behind(result)
        _require_same_responses(model, stimuli, result)
    except OverwriteError:
        raise
    except InputError as error:
        raise InputError(
            "This result is from quantised pixels, whose steps would count as redundancy, so it must be made again "
            f"from its scenes. {error} Put the images beside it, or measure the spec with them. A result that is "
            f"simulated with {option('dequantise=True', '--dequantise')} needs no scenes."
        ) from None
    return stimuli


def _require_same_responses(model: Simulator, stimuli: Stimuli, result: Result) -> None:
    name = next((name for name in result if name.partition(".")[0] in model.graph.names), None)
    if name is None:
        raise InputError(f"It holds no field of {model.name}.")
    time = result.times if result.is_timed(name) else None
    again = next(iter(model.stream(stimuli, name, time=time, compile="long")))
    saved, values = result.arrays[name][: again.count], again.arrays[name]
    is_same = saved.shape == values.shape and np.linalg.norm(saved - values) <= 1e-2 * np.linalg.norm(saved)
    if not is_same or len(stimuli) != result.count:
        raise InputError(f"Those that were found do not give its {name!r}.")


def _dequantised_array(given: Any, seed: int, groups: ArrayLike | None) -> Any:
    require_stills("stimuli", given)
    require_samples_first("stimuli", given)
    try:
        values = np.asarray(given)
    except ValueError:
        return given  # the simulator says what is wrong with it
    if values.dtype.kind not in "uif" or values.ndim < 2 or np.ma.is_masked(given) or not np.isfinite(values).all():
        return given
    if not _has_ties(values):
        return given
    labels = find_groups(len(values), {}, np.zeros(len(values)) if groups is None else groups).labels
    spread = np.empty(values.shape)
    for label in range(labels.max() + 1):
        chosen = values[labels == label]
        _require_one_set_of_levels(chosen)
        spread[labels == label] = information.dequantise(chosen, seed=seed + label)
    return spread


def _some_samples(values: np.ndarray) -> np.ndarray:
    return values[:: 1 + values.size // 2**20].reshape(-1, values[0].size)


def _has_ties(values: np.ndarray) -> bool:
    """Overlapping patches share values too, so only equal values within one sample count."""
    ordered = np.sort(_some_samples(values), axis=1)
    ties = ordered[:, 1:] == ordered[:, :-1]
    return bool(ties.size and ties.mean() > TIED_SAMPLES)


def _require_one_set_of_levels(values: np.ndarray) -> None:
    """Where the levels of scenes or colours interleave, neighbours are often equal but seldom one level apart."""
    steps = np.abs(np.diff(np.searchsorted(np.unique(values), _some_samples(values)), axis=1))
    if (steps == 1).sum() < 0.5 * (steps == 0).sum():
        raise InputError(
            "These samples often hold equal values, but do not share one set of quantisation levels, so their steps "
            "are unknown. Pass model.stimuli(files), or give each sample's scene as groups. If they are not "
            "pixels, turn dequantise off."
        )
