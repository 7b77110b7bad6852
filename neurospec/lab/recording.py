"""Showing a model drifting gratings, and recording its units through one cycle."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from neurospec.errors import ConvergenceError, InputError
from neurospec.lab.viewing import Greys, samples_per_degree
from neurospec.model import Model
from neurospec.simulation.time_units import seconds_in
from neurospec.stimuli.apertures import aperture
from neurospec.stimuli.light import grey_light
from neurospec.stimuli.movies import Movie, regular_edges
from neurospec.stimuli.patterns import carrier, positions
from neurospec.stimuli.sets import Block

BATCH_PIXELS = 2**21
FEWEST_FRAMES = 32  # in a cycle that drifts. Holding each frame lowers the fundamental by 0.2%
FEWEST_CYCLES, MOST_CYCLES = 4, 64
PERIODIC = 2e-3  # how near the last cycle must be to the one halfway, as a share of a unit's range
ROUGHLY_PERIODIC = 0.03  # the same over a whole node, which is enough to find the best grating


class Grating(NamedTuple):
    """A grating, perhaps in a window. Units are those of the named patterns."""

    frequency: float
    orientation: float
    contrast: float
    phase: float = 0
    inner: float = 0  # diameters of a round window
    outer: float = np.inf
    x: float | None = None  # the centre of that window; or one of the two alone, for a strip through that place
    y: float | None = None
    width: float = 0  # the standard deviation of a strip

    def wave(self, shape: tuple[int, int], sampling: float) -> np.ndarray:
        """The contrast at phase φ is the real part of this, times exp(iφ)."""
        cosine, sine = (carrier(shape, sampling, self.frequency, self.orientation, self.phase - lag) for lag in (0, 90))
        return self.contrast * self._window(shape, sampling) * (cosine + 1j * sine)

    def _window(self, shape: tuple[int, int], sampling: float) -> np.ndarray | float:
        if self.x is not None and self.y is not None:
            outer, inner = (aperture(shape, sampling, size, self.x, self.y) for size in (self.outer, self.inner))
            return outer - inner
        for place, along in zip((self.x, self.y), positions(shape, sampling), strict=True):
            if place is not None:
                return np.exp(-0.5 * ((along - place) / self.width) ** 2)
        return 1.0


Condition = tuple[Grating, ...]  # their sum


def first_harmonic(cycles: np.ndarray) -> np.ndarray:
    """The complex amplitude of responses that are sampled evenly through one cycle, along the last axis."""
    count = cycles.shape[-1]
    return cycles @ np.exp(-2j * np.pi * np.arange(count) / count) * (2 / count)


class Looping(Movie):
    """Frames (sample, phase, row, column) of one cycle, shown again and again."""

    def __init__(self, cycle: np.ndarray, repeats: int, frequency: float) -> None:
        self.cycle = cycle
        super().__init__(Greys(cycle[:, 0]), regular_edges(repeats * cycle.shape[1], frequency * cycle.shape[1]))

    def frames(self, quantities: Sequence[str], samples: slice) -> Iterator[Block]:
        for number in range(len(self.times)):
            yield grey_light(self.cycle[samples, number % self.cycle.shape[1]], quantities)


@dataclass(eq=False)
class Recorder:
    """Units that need the same stimulus share its simulation, and nothing is shown to a unit twice."""

    model: Model
    node: str
    background: float
    drift: float | None  # in Hz. Without it, the model is at its steady state at each phase
    settings: Mapping[str, Any]
    advance: Callable[[int], None]
    shown: int = 0  # images so far
    _repeats: int = FEWEST_CYCLES
    _largest: float = 0  # response so far, beside which a much smaller one is rounding
    _known: dict[tuple[Condition, int, int], np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        shapes = [given.shape for given in self.model.spec.document.inputs.values() if given.shape]
        if not shapes or len(shapes[0]) != 2:
            raise InputError(f"{self.model.name} does not take images, so it cannot be shown gratings.")
        self.shape, self.sampling = (shapes[0][0], shapes[0][1]), samples_per_degree(self.model)

    @property
    def turn(self) -> float:
        """The angle after which gratings repeat. Only one that drifts in time has a direction."""
        return 360.0 if self.drift else 180.0

    def spontaneous(self) -> np.ndarray:
        """Every unit's steady response to the blank background."""
        return self._steady(np.full(self.shape, self.background)).ravel().astype(float)

    def _frames_a_cycle(self, phases: int) -> int:
        return max(phases, FEWEST_FRAMES) if self.drift else phases

    def cycles(
        self, conditions: Sequence[Condition], phases: int, recorded: Sequence[int] = ()
    ) -> Iterator[np.ndarray]:
        """For each condition in turn, the responses (phase, unit) of all the units.

        With a drift, only those that are `recorded` are sure to have settled into their cycle.
        """
        phases = self._frames_a_cycle(phases)
        turns = np.exp(-2j * np.pi * np.arange(phases) / phases)[:, None, None]
        size = max(1, BATCH_PIXELS // (phases * self.shape[0] * self.shape[1]))
        for start in range(0, len(conditions), size):
            batch = conditions[start : start + size]
            waves = np.array([sum(part.wave(self.shape, self.sampling) for part in one) for one in batch])
            frames = np.maximum(self.background * (1 + (waves[:, None] * turns).real), 0)
            responses = self._drifting(frames, self.drift, list(recorded)) if self.drift else self._steady(frames)
            self.shown += len(batch) * phases
            self.advance(len(batch) * phases)
            yield from responses.reshape(len(batch), phases, -1)

    def _steady(self, frames: np.ndarray) -> np.ndarray:
        return self.model.simulate(Greys(frames.reshape(-1, *self.shape)), self.node, **self.settings).arrays[self.node]

    def _drifting(self, frames: np.ndarray, drift: float, recorded: list[int]) -> np.ndarray:
        """The responses in the middle of each frame, once the onset has died away."""
        phases, period = frames.shape[1], 1 / drift / (seconds_in(self.model.spec.document.time_unit) or 1)
        while self._repeats <= MOST_CYCLES:
            times = period * np.add.outer(
                [self._repeats // 2 - 1, self._repeats - 1], (np.arange(phases) + 0.5) / phases
            )
            movie = Looping(frames, self._repeats, drift)
            result = self.model.simulate(movie, self.node, time=times.ravel(), **self.settings)
            if not result.is_timed(self.node):
                raise InputError(f"{self.node!r} does not depend on the image.")
            halfway, last = np.split(result.arrays[self.node].reshape(len(frames), 2 * phases, -1), 2, axis=1)
            self._largest = max(self._largest, abs(last).max())
            change, ranges = abs(last - halfway).max(axis=(0, 1)), np.ptp(last, axis=(0, 1))
            rounding = 1e-4 * self._largest
            is_near = change.mean() <= ROUGHLY_PERIODIC * ranges.mean() + rounding
            if recorded:
                is_near = (change <= PERIODIC * ranges + rounding)[recorded].all()
            if is_near:
                return last
            self._repeats *= 2
        raise ConvergenceError(f"After {MOST_CYCLES} cycles at {drift:g} Hz, {self.node!r} does not repeat each cycle.")

    def record(self, units: Sequence[int], conditions: Sequence[Sequence[Condition]], phases: int) -> np.ndarray:
        """Each unit's responses to its own list of conditions, as (unit, condition, phase)."""
        wanted: dict[Condition, list[int]] = {}
        phases = self._frames_a_cycle(phases)
        for unit, own in zip(units, conditions, strict=True):
            for condition in own:
                if (condition, unit, phases) not in self._known:
                    wanted.setdefault(condition, []).append(unit)
        for (condition, listeners), cycle in zip(wanted.items(), self.cycles(list(wanted), phases, units), strict=True):
            self._known |= {(condition, unit, phases): cycle[:, unit].astype(float) for unit in listeners}
        pairs = zip(units, conditions, strict=True)
        return np.array([[self._known[condition, unit, phases] for condition in own] for unit, own in pairs])
