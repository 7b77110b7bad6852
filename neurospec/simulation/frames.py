"""From what a user passes as a movie to blocks of frames that the engine can run."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from neurospec.errors import InputError, option
from neurospec.files import note_inputs
from neurospec.operators.spaces import Space
from neurospec.simulation.feed import Block, Feed, described, from_arrays, scene_inputs
from neurospec.simulation.result import Result
from neurospec.simulation.time_units import seconds_in, unit_name
from neurospec.spec import schema
from neurospec.stimuli.movies import ROUNDING, Movie
from neurospec.stimuli.stills import require_samples_first, time_dimension
from neurospec.symbolic.graph import Graph


@dataclass(frozen=True)
class Frames:
    """The inputs that change in time."""

    names: frozenset[str]
    times: np.ndarray  # at which each frame begins, in the run's unit
    # Given some samples and consecutive ranges of frames from the first, (sample, frame, channel, unit) arrays.
    blocks: Callable[[slice, Iterable[slice]], Iterator[Block]]


@dataclass
class Clock:
    """A run's unit of time, in seconds. A model with no time of its own takes that of its movie."""

    model: str
    unit: float | None
    has_time_constants: bool

    def converted(self, times: np.ndarray, unit: float | None) -> np.ndarray:
        """Times that state no unit are in the model's own."""
        if unit is None:
            return times
        if self.unit is None and self.has_time_constants:
            raise InputError(
                f"The movie's times are in {unit_name(unit)}, and {self.model} does not say in what unit its time "
                'constants are. Give its spec time_unit = "s", "ms" or a number of seconds, as with '
                + option("load(set={'time_unit': 0.01})", "--set time_unit=0.01")
                + " if one unit of its time is 10 ms."
            )
        self.unit = self.unit or unit
        return times * (unit / self.unit)


def is_movie(stimuli: Any) -> bool:
    if isinstance(stimuli, Result):
        return any(map(stimuli.is_timed, stimuli))
    arrays = stimuli.values() if isinstance(stimuli, Mapping) else [stimuli]
    return isinstance(stimuli, Movie) or any(map(time_dimension, arrays))


def from_movie(
    movie: Movie, document: schema.Document, graph: Graph, wanted: Sequence[str], clock: Clock, end: float | None
) -> tuple[Feed, Frames]:
    """`end` is the last time that is kept, if that is not the last frame's."""
    second = float(clock.converted(np.ones(()), 1.0))
    movie = movie if end is None else movie.lasting(end / second)
    quantities, spaces = scene_inputs(movie, document, graph, wanted)

    def blocks(samples: slice, ranges: Iterable[slice]) -> Iterator[Block]:
        frames = movie.frames(sorted(set(quantities.values())), samples)
        for some in ranges:
            taken = list(islice(frames, some.stop - some.start))
            if len(taken) < some.stop - some.start:
                raise InputError(f"{movie.scene_names[0]} has lost frames since it was opened.")
            yield {
                name: np.stack([frame[quantity].reshape(-1, *spaces[name].shape) for frame in taken], axis=1)
                for name, quantity in quantities.items()
                if taken
            }

    def no_stills(size: int) -> Iterator[Block]:
        return ({} for _ in range(0, len(movie), size))

    return described(movie, spaces, no_stills), Frames(frozenset(spaces), movie.times * second, blocks)


def from_timed_arrays(arrays: Mapping[str, Any], usual: Callable[[str], Space], clock: Clock) -> tuple[Feed, Frames]:
    """Some of the arrays are xarrays in time. They are read a block at a time, so those in files stay there."""
    movies = {name: _ordered(name, array, usual(name)) for name, array in arrays.items() if time_dimension(array)}
    own_times = {name: clock.converted(*_times(name, movie)) for name, movie in movies.items()}
    times = np.unique(np.concatenate(list(own_times.values())))
    times = times[np.append(True, np.diff(times) > ROUNDING * times[1:])]
    # Arrays that stand for the first frames settle the shapes, and take no memory.
    firsts = {name: np.broadcast_to(np.zeros((), m.dtype), (len(m), *m.shape[2:])) for name, m in movies.items()}
    feed = from_arrays({**arrays, **firsts}, usual)

    def read(name: str, samples: slice, some: slice) -> np.ndarray:
        movie, count = movies[name], len(range(feed.count)[samples])
        own = np.searchsorted(own_times[name], times[some] * (1 + ROUNDING), "right") - 1
        values = np.asarray(movie.variable[samples if len(movie) > 1 else slice(None), own[0] : own[-1] + 1])
        values = values if values.shape[1] == len(own) else values[:, own - own[0]]
        shape = (len(own), *feed.spaces[name].shape)
        return np.broadcast_to(values.reshape(-1, *shape), (count, *shape))

    def blocks(samples: slice, ranges: Iterable[slice]) -> Iterator[Block]:
        for some in ranges:
            yield {name: read(name, samples, some) for name in movies if some.stop > some.start}

    def stills(size: int) -> Iterator[Block]:
        return ({name: block[name] for name in block.keys() - movies} for block in feed.blocks(size))

    files = note_inputs(*(arrays[name].encoding.get("source", "") for name in movies))
    places = next(iter(movies.values())).coords
    origin = {k: places[k].values for k in ("scene", "top", "left") if k in places and places[k].shape == (feed.count,)}
    return replace(feed, blocks=stills, files=files, origin=origin), Frames(frozenset(movies), times, blocks)


def _ordered(name: str, movie: Any, space: Space) -> Any:
    """As (sample, time, ...)."""
    require_samples_first(name, movie)
    time = time_dimension(movie)
    others = [dimension for dimension in movie.dims if dimension != time]
    if "trial" in others[1:]:
        raise InputError(f"{name!r} has trials. Pass one, as in movie.isel(trial=0), or the whole result for them all.")
    if len(others) == len(space.user_shape) and "sample" not in others:
        return movie.expand_dims("sample").transpose("sample", time, ...)
    if len(others) != 1 + len(space.user_shape):
        raise InputError(f"Each frame of {name!r} must be {space}, and the movie's sizes are {dict(movie.sizes)}.")
    return movie.transpose(others[0], time, ...)


def _times(name: str, movie: Any) -> tuple[np.ndarray, float | None]:
    """When each frame begins, and the unit of those times if they state one."""
    along = [movie.coords[key] for key in movie.coords if movie.coords[key].dims == movie.dims[1:2]]
    coordinate = next((each for each in along if str(each.name).lower() in ("time", "times", "t")), None)
    if coordinate is None or coordinate.dtype.kind not in "iufmM" or not coordinate.size:
        raise InputError(
            f"{name!r} does not say when its frames begin. Pass movie.assign_coords(time=({movie.dims[1]!r}, times))."
        )
    values = coordinate.values
    unit: float | None
    if values.dtype.kind in "mM":
        since = values - values[0] if values.dtype.kind == "M" else values
        times, unit = since / np.timedelta64(1, "s"), 1.0
    else:  # 0.1 in single precision means 0.1
        times = (values.astype(str) if values.dtype == np.float32 else values).astype(float)
        unit = seconds_in(coordinate.attrs.get("units") or None)
    if not (np.isfinite(times).all() and (np.diff(times) > 0).all()):
        raise InputError(f"The times of {name!r} must be finite, and increase from frame to frame.")
    if times[0] != 0:
        raise InputError(
            f"A time course starts at 0, and the first frame of {name!r} begins at {times[0]:g}. Keep a frame at 0, or "
            "count from the first with movie.assign_coords(time=movie.time - movie.time[0])."
        )
    return times, unit


def aligned(frame_times: np.ndarray, kept_times: np.ndarray) -> np.ndarray:
    """The frames that begin by the last kept time. Rounding never puts a frame just after the time that means it."""
    nearest = kept_times[np.searchsorted(kept_times, frame_times * (1 - ROUNDING)).clip(max=len(kept_times) - 1)]
    times = np.where(np.abs(nearest - frame_times) <= ROUNDING * frame_times, nearest, frame_times)
    if not (np.diff(times) > 0).all():
        raise InputError("Two of the movie's frames begin at the same time, to within rounding.")
    return times[times <= kept_times[-1]]
