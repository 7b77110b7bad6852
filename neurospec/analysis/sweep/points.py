"""Measuring one point of a sweep, here or on a worker. A failure is an outcome like any other."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from neurospec import errors
from neurospec.analysis.comparison.candidates import Candidate
from neurospec.analysis.sweep.grid import Place
from neurospec.analysis.sweep.measures import BuiltIn, Measure, Point, Values, as_values
from neurospec.delta_t.stimuli import continuous
from neurospec.jobs.fingerprints import fingerprint
from neurospec.stimuli import Origin, Stimuli
from neurospec.stimuli.sets import Block

DONE, NOT_FINITE, REFUSED = "done", "not finite", "refused"
FAILURES = {  # the first that fits
    errors.DivergenceError: "diverged",
    errors.OscillationError: "oscillates",
    errors.ConvergenceError: "unsettled",
    errors.SingularError: "singular",
    ArithmeticError: NOT_FINITE,
    errors.NeurospecError: REFUSED,
}
HELD_VALUES = 2**25


class Outcome(NamedTuple):
    status: str
    values: Values
    message: str = ""


class Task(NamedTuple):
    place: Place
    variant: Candidate
    source: int  # which of the sweep's sets of stimuli
    nodes: Mapping[str, Sequence[str]]  # of each measure that is still to do


@dataclass
class Measurer:
    """All that the points share. It goes to a cluster once."""

    measures: Mapping[str, Measure]
    sources: Sequence[Any]
    scores: Any
    read_options: Any
    seed: int
    settings: Mapping[str, Any]
    expected: Sequence[str] = ()  # each source's `files_key`, for a worker to check that it sees the same files

    def __post_init__(self) -> None:
        self._held: tuple[int, tuple[Any, Any]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": None}

    def files_key(self, source: int) -> str:
        """The content of the image files, as this machine finds them by their names."""
        stimuli = self.sources[source]
        scenes = [file.name for file in stimuli.files] if isinstance(stimuli, Stimuli) else []
        return fingerprint(scenes, self.scores and (self.scores.reference, self.scores.distorted))

    def __call__(self, task: Task) -> tuple[Place, dict[str, Outcome]]:
        if (held := self._held) is None or held[0] != task.source:
            held = self._held = task.source, self._opened(task)
        model = task.variant.model.with_parameters(task.place.numbers)
        stimuli = self.sources[task.source]
        point = Point(model, stimuli, *held[1], self.scores, self.seed, self.settings, self.read_options)
        return task.place, {label: _attempt(self.measures[label], point, nodes) for label, nodes in task.nodes.items()}

    def _opened(self, task: Task) -> tuple[Any, Any]:
        stimuli = self.sources[source := task.source]
        if self.expected and self.files_key(source) != self.expected[source]:
            raise errors.InputError(
                "A worker does not see the same image files. Give absolute paths, on a disk that the workers share."
            )
        if not isinstance(stimuli, Stimuli):
            return stimuli, stimuli
        return Held(stimuli), Held(continuous(task.variant.model, stimuli, self.seed))


def _attempt(measure: Measure, point: Point, nodes: Sequence[str]) -> Outcome:
    try:
        if isinstance(measure, BuiltIn):
            return _outcome(measure(point, nodes))
        # A function that changes its array must not change the next point's.
        stimuli = point.stimuli if isinstance(point.stimuli, Stimuli) else copy.deepcopy(point.stimuli)
        return _outcome(as_values(measure(point.model, stimuli)))
    except tuple(FAILURES) as error:
        return Outcome(next(status for kind, status in FAILURES.items() if isinstance(error, kind)), {}, str(error))


def _outcome(values: Values) -> Outcome:
    """What only qualifies a value, as the error of a single sample does, may be NaN."""
    for part in [""] if "" in values else values:
        if not isinstance(value := values[part], str) and np.size(value) and np.isnan(value).all():
            return Outcome(NOT_FINITE, values, f"{part or 'The value'} is NaN.")
    return Outcome(DONE, values)


class Held(Stimuli):
    """Stimuli that are decoded and cut once, where they are small enough to keep."""

    def __init__(self, source: Stimuli) -> None:
        self.source, self._arrays = source, dict[str, np.ndarray]()
        self.shape, self.quantities, self.wavelengths = source.shape, source.quantities, source.wavelengths
        self.files = source.files

    def __len__(self) -> int:
        return len(self.source)

    @property
    def scene_names(self) -> list[str]:
        return self.source.scene_names

    @property
    def origin(self) -> Origin:
        return self.source.origin

    @property
    def provenance(self) -> dict[str, Any]:
        return self.source.provenance

    @property
    def scene_units(self) -> list[str]:
        return self.source.scene_units

    def dequantised(self) -> Stimuli:
        return self.source.dequantised()

    def pieces(self, quantities: tuple[str, ...], most: int) -> Iterator[Block]:
        channels = {"luminance": 1, "cones": 3, "spectrum": np.asarray(self.wavelengths).size, "white": 0}
        if len(self) * np.prod(self.shape) * sum(channels[name] for name in quantities) > HELD_VALUES:
            yield from self.source.pieces(quantities, most)
            return
        if missing := [name for name in quantities if name not in self._arrays]:
            self._arrays |= next(self.source.blocks(missing, len(self)))
        for start in range(0, len(self), most):
            yield {name: self._arrays[name][start : start + most] for name in quantities}
