"""What a simulation gives: each kept field as a labelled array, and how each steady state was reached."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from neurospec.errors import InputError, suggestion
from neurospec.files import InputFile
from neurospec.operators.spaces import Image, Pyramid, Space, Units, coordinate
from neurospec.simulation.statistics import statistics_of
from neurospec.simulation.time_units import unit_name
from neurospec.solvers.solution import Route

if TYPE_CHECKING:
    import pandas
    import xarray

Coordinates = dict[str, tuple[str, np.ndarray]]  # name: (dimension, values)
REPORTS = {"residual": np.float64, "steps": np.int32, "route": np.int8}


class NotKeptError(InputError, KeyError):
    __str__ = Exception.__str__


def labels(space: Space) -> tuple[tuple[str, ...], Coordinates]:
    """The dimensions and coordinates of one sample."""
    dimensions: tuple[str, ...] = ()
    coordinates: Coordinates = {}
    if space.channels:
        dimensions, coordinates = ("channel",), {"channel": ("channel", np.array(space.channels))}
    match space.layout:
        case Image():
            dimensions += ("row", "column")
        case Units():
            dimensions += ("unit",)
        case Pyramid():
            dimensions += ("coefficient",)
            for axis in ("band", "scale", "orientation", "row", "column"):
                coordinates[axis] = ("coefficient", np.asarray(coordinate(space.layout, axis)))
    return dimensions, coordinates


@dataclass(frozen=True)
class Place:
    """Where a block of a movie's result lies in the whole."""

    samples: slice
    moments: slice
    times: np.ndarray  # of the whole

    def of(self, block: "Result", name: str) -> tuple[slice, ...]:
        trials = [slice(None)] if block.trials else []
        return (self.samples, *trials, self.moments) if block.is_timed(name) else (self.samples,)


@dataclass(frozen=True, eq=False, repr=False)
class Result(Mapping[str, "xarray.DataArray"]):
    """What `Model.simulate` gives: a mapping from the name of each kept node to its responses.

    `result["wc"]` is an xarray with labelled axes, and `result.arrays["wc"]` is the same data as a plain array. Samples
    come first, then any trials, then any times.

    Attributes:
        arrays: the responses as NumPy arrays, by name.
        times: the times of a time course, or None for steady states.
        origin: for patches of scenes, each sample's `scene`, `top` and `left`.
        trials: how many trials each sample has, or None if there is no axis of trials.
        place: for a block that `Model.stream` gives of a movie, the slices `samples` and `moments` that it holds.

    Example:
        >>> import neurospec
        >>> result = neurospec.load("three_pixel").simulate([[0.2, 0.3, 0.5]], keep="wc")
        >>> result["wc"].dims, result.arrays["wc"].shape
        (('sample', 'unit'), (1, 3))
    """

    arrays: Mapping[str, np.ndarray]
    spaces: Mapping[str, Space]
    reports: Mapping[str, Mapping[str, np.ndarray]]  # by dynamical node: residual, steps and route of each sample
    describe: Callable[[], dict[str, Any]]
    times: np.ndarray | None = None
    origin: Mapping[str, np.ndarray] = field(default_factory=dict)  # scene, top and left of each sample
    files: tuple[InputFile, ...] = ()  # the one that it was opened from, if any
    trials: int | None = None  # the length of the axis that follows the samples, if there is one
    time_unit: float | None = None  # in seconds, if the spec or the movie says
    place: Place | None = None
    first_sample: int = 0  # where a block begins in its stream

    def __getitem__(self, name: str) -> "xarray.DataArray":
        import xarray

        if name not in self.arrays:
            raise NotKeptError(f"{name!r} was not kept. Name it in keep.{suggestion(name, self.arrays)}")
        dimensions, coordinates = labels(self.spaces[name])
        coordinates |= self._by_sample()
        if self.is_timed(name):
            dimensions, coordinates["time"] = ("time", *dimensions), ("time", np.asarray(self.times))
        field = xarray.DataArray(self.arrays[name], coordinates, (*self._leading, *dimensions), name)
        if self.is_timed(name) and self.time_unit is not None:
            field["time"].attrs["units"] = unit_name(self.time_unit)
        return field

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def __repr__(self) -> str:
        return f"<Result: {', '.join(f'{name} {values.shape}' for name, values in self.arrays.items())}>"

    def _repr_html_(self) -> str:
        return str(self.summary().to_html(float_format="{:.4g}".format))

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"describe": self.attrs.copy}

    @property
    def count(self) -> int:
        """The number of samples."""
        return len(next(iter(self.arrays.values())))

    @property
    def all_times(self) -> np.ndarray:
        """The times of the whole time course, of which a block of a movie's result holds only some."""
        return np.asarray(self.place.times if self.place else self.times)

    @property
    def finished(self) -> int:
        """How many samples this block brings to their end."""
        return self.count if self.place is None or self.place.moments.stop == len(self.place.times) else 0

    def summary(self) -> "pandas.DataFrame":
        """A table with a row for each kept node: its axes, mean, standard deviation and range.

        Example:
            >>> import neurospec
            >>> result = neurospec.load("three_pixel").simulate([[0.2, 0.3, 0.5]])
            >>> result.summary().loc["wc", "axes"]
            'sample: 1, unit: 3'
        """
        import pandas

        rows = {}
        for name, values in self.arrays.items():
            axes = ", ".join(f"{axis}: {size}" for axis, size in self[name].sizes.items())
            rows[name] = {"axes": axes} | statistics_of(values)
        return pandas.DataFrame.from_dict(rows, orient="index")

    def only(self, names: Iterable[str]) -> "Result":
        """The same result with fewer nodes.

        Args:
            names: the nodes to keep.
        """
        arrays = {name: self.arrays[name] for name in names}
        return replace(self, arrays=arrays, spaces={name: self.spaces[name] for name in arrays})

    def is_timed(self, name: str) -> bool:
        return self.arrays[name].ndim > len(self._leading) + len(self.spaces[name].user_shape)

    @property
    def _leading(self) -> tuple[str, ...]:
        return ("sample", "trial") if self.trials else ("sample",)

    def require_no_trials(self) -> None:
        """For a measure that takes its samples to be independent."""
        if self.trials:
            raise InputError(
                "This result has several trials of each sample, which are not independent samples. Simulate without "
                "trials, or pass result.first_trial()."
            )

    def first_trial(self) -> "Result":
        """The result without its axis of trials."""
        return self._without_trials(lambda values: values[:, 0])

    def trials_as_samples(self) -> "Result":
        """The same result with each trial as a sample of its own, a sample's trials side by side."""
        origin = {key: np.repeat(values, self.trials or 1) for key, values in self.origin.items()}
        return replace(self._without_trials(lambda values: values.reshape(-1, *values.shape[2:])), origin=origin)

    def _without_trials(self, change: Callable[[np.ndarray], np.ndarray]) -> "Result":
        if not self.trials:
            return self
        reports = {node: {key: change(v) for key, v in report.items()} for node, report in self.reports.items()}
        arrays = {name: change(values) for name, values in self.arrays.items()}
        return replace(self, arrays=arrays, reports=reports, trials=None)

    def whole_shape(self, name: str) -> tuple[int, ...]:
        """That of one sample of a field, at all times."""
        trials, moments = [self.trials] if self.trials else [], [len(self.all_times)] if self.is_timed(name) else []
        return (*trials, *moments, *self.spaces[name].user_shape)

    def _by_sample(self) -> Coordinates:
        return {name: ("sample", values) for name, values in self.origin.items()}

    @cached_property
    def attrs(self) -> dict[str, Any]:
        """The resolved spec, the stimuli with their seed, the settings, the files and the versions that made this."""
        return self.describe()

    @cached_property
    def convergence(self) -> dict[str, "xarray.Dataset"]:
        """For each dynamical node, every sample's residual, steps and route."""
        import xarray

        routes = np.array([route.name.lower() for route in Route])
        named = {node: {**report, "route": routes[report["route"]]} for node, report in self.reports.items()}
        return {
            node: xarray.Dataset({key: (self._leading, values) for key, values in report.items()}, self._by_sample())
            for node, report in named.items()
        }
