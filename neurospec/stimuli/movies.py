"""Stimuli that change in time, made a frame at a time. Times here are in seconds."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.memory import require_memory
from neurospec.stimuli.formats.stored import MAX_IMAGES
from neurospec.stimuli.indexing import selection_record
from neurospec.stimuli.sets import Block, Joined, Origin, Stimuli

DEFAULT_CLIPS = 8  # each costs as much as hundreds of stills
ROUNDING = 1e-9  # times that differ by less than this share are the same time


class Movie(Stimuli):
    """Stimuli that change in time. All the samples have the same frame times, and each frame lasts until the next.

    You get a movie from `model.stimuli`, `open_stimuli` or `synthetic`. To run a model on it, give `simulate` a `time`.
    Frames are read or drawn only when they are needed, so a movie does not have to fit in memory.

    Attributes:
        first: The samples as they are in the first frame, as still `Stimuli`.
        edges: The time in seconds at which each frame begins, followed by the time at which the last one ends.

    Example:
        >>> from neurospec.stimuli import synthetic
        >>> movie = synthetic("grating:frequency=0,flicker=1,frame_rate=4", shape=1)
        >>> movie.times.tolist()
        [0.0, 0.25, 0.5, 0.75]
        >>> movie.array().ravel().round(3).tolist()
        [0.75, 0.5, 0.25, 0.5]
    """

    def __init__(self, first: Stimuli, edges: np.ndarray) -> None:
        self.first, self.edges = first, edges
        self.shape, self.quantities, self.wavelengths = first.shape, first.quantities, first.wavelengths
        self.files = first.files

    @abstractmethod
    def frames(self, quantities: Sequence[str], samples: slice) -> Iterator[Block]:
        """Give the frames one at a time.

        Args:
            quantities: The names of the quantities that you want, such as `["luminance"]`.
            samples: The samples to include. `slice(None)` means all of them.

        Yields:
            For each frame, a dict with an array for each quantity. The samples lie along the first axis.

        Example:
            >>> from neurospec.stimuli import synthetic
            >>> frames = synthetic("grating:drift=4").frames(["luminance"], slice(None))
            >>> next(frames)["luminance"].shape
            (1, 40, 40)
        """

    def __len__(self) -> int:
        return len(self.first)

    def __repr__(self) -> str:
        return f"<Movie: {len(self)} of {self.shape[0]}×{self.shape[1]}, {len(self.times)} frames, {self.duration:g} s>"

    @property
    def times(self) -> np.ndarray:
        """The time at which each frame begins, in seconds."""
        return self.edges[:-1]

    @property
    def duration(self) -> float:
        """The time at which the last frame ends, in seconds."""
        return float(self.edges[-1])

    @property
    def scene_names(self) -> list[str]:
        return self.first.scene_names

    @property
    def scene_units(self) -> list[str]:
        return self.first.scene_units

    @property
    def origin(self) -> Origin:
        return self.first.origin

    @property
    def provenance(self) -> dict[str, Any]:
        return self.first.provenance | {"movie": {"frames": len(self.times), "duration": self.duration}}

    def lasting(self, seconds: float) -> "Movie":
        """Make sure that the movie has frames up to a given time.

        Args:
            seconds: The last time that is needed.

        Returns:
            This movie. A moving pattern without a `duration` is instead extended or shortened to reach that time.

        Raises:
            InputError: The movie ends before that time.
        """
        if seconds > self.duration * (1 + ROUNDING):
            raise InputError(f"{self.scene_names[0]} ends at {self.duration:g} s, before the last time, {seconds:g} s.")
        return self

    def selected(self, places: np.ndarray) -> "Movie":
        return SelectedMovie(self, places)

    def varied(self, changes: Mapping[str, float]) -> Stimuli:
        """Raise an `InputError`, because only still patterns can be varied."""
        raise stills_needed(self.scene_names[0])

    def pieces(self, quantities: tuple[str, ...], most: int) -> Iterator[Block]:
        """Raise an `InputError`, because the frames of a movie are not independent samples. Use `frames`."""
        raise stills_needed(self.scene_names[0])

    def array(self, quantity: str = "luminance") -> np.ndarray:
        """Give all the frames in one array.

        Args:
            quantity: `"luminance"`, `"cones"`, `"white"` or `"spectrum"`.

        Returns:
            An array whose first two axes are (sample, time). For luminance, the other two are (row, column).
        """
        shape = (len(self), len(self.times), *self._sample_shape(quantity))
        require_memory({f"a movie of shape {shape}": 8 * math.prod(shape)}, "Take it a frame at a time.")
        values = np.empty(shape)
        for number, frame in enumerate(self.frames([quantity], slice(None))):
            values[:, number] = frame[quantity]
        return values

    def _sample_shape(self, quantity: str) -> tuple[int, ...]:
        return self.first[:1].array(quantity).shape[1:]


class JoinedMovies(Movie):
    """Several movies of one shape, whose frames come at the same times."""

    def __init__(self, parts: Sequence[Movie]) -> None:
        edges = parts[0].edges
        for part in parts:
            if len(part.edges) != len(edges) or not np.allclose(part.edges, edges, rtol=ROUNDING, atol=0):
                raise InputError(
                    f"The frames of {parts[0].scene_names[0]} and {part.scene_names[0]} differ in number or in their "
                    "times. Run them one at a time."
                )
        self.parts = list(parts)
        super().__init__(Joined(parts), edges)

    def lasting(self, seconds: float) -> Movie:
        return JoinedMovies([part.lasting(seconds) for part in self.parts])

    def _sample_shape(self, quantity: str) -> tuple[int, ...]:
        return self.parts[0]._sample_shape(quantity)

    def frames(self, quantities: Sequence[str], samples: slice) -> Iterator[Block]:
        start, stop, _ = samples.indices(len(self))
        streams = []
        for part in self.parts:
            if start < len(part) and stop > 0:
                streams.append(part.frames(quantities, slice(max(start, 0), stop)))
            start, stop = start - len(part), stop - len(part)
        for blocks in zip(*streams, strict=True):
            yield {name: np.concatenate([block[name] for block in blocks]) for name in quantities}


class SelectedMovie(Movie):
    """Some samples of a movie, in any order."""

    def __init__(self, whole: Movie, places: np.ndarray) -> None:
        super().__init__(whole.first.selected(places), whole.edges)
        self.whole, self.places, self.files = whole, places, whole.files

    @property
    def scene_names(self) -> list[str]:
        return self.whole.scene_names

    @property
    def provenance(self) -> dict[str, Any]:
        return selection_record(self.whole.provenance, self.places)

    def selected(self, places: np.ndarray) -> Movie:
        return SelectedMovie(self.whole, self.places[places])

    def lasting(self, seconds: float) -> Movie:
        return SelectedMovie(self.whole.lasting(seconds), self.places)

    def _sample_shape(self, quantity: str) -> tuple[int, ...]:
        return self.whole._sample_shape(quantity)

    def frames(self, quantities: Sequence[str], samples: slice) -> Iterator[Block]:
        places = self.places[samples]
        first = int(places.min())
        for frame in self.whole.frames(quantities, slice(first, int(places.max()) + 1)):
            yield {name: values[places - first] for name, values in frame.items()}


def regular_edges(count: float, frame_rate: float) -> np.ndarray:
    """The edges of so many frames, rounded up, at so many a second."""
    if not count <= MAX_IMAGES:
        raise InputError(f"A movie may have {MAX_IMAGES:,} frames, and this one would have {count:,.0f}.")
    return np.arange(math.ceil(count * (1 - ROUNDING)) + 1) / frame_rate


def checked_frame_rate(frame_rate: Any) -> float:
    if not isinstance(frame_rate, int | float | np.number) or not 0 < frame_rate < math.inf:
        raise InputError(f"The frame rate is a positive number of frames a second, not {frame_rate!r}.")
    return float(frame_rate)


def stills_needed(name: str) -> InputError:
    return InputError(
        f"{name} is a movie, and this needs still images. Only a time course takes a movie: use neurospec simulate, "
        "or model.simulate(movie, time='frames')."
    )
