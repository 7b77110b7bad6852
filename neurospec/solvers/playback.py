"""A time course whose inputs change from frame to frame, and which is solved a block of frames at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.solvers.chains import Chain, in_precision_of
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.solver import take

NO_FRAME = -1


class Stops(NamedTuple):
    """Increasing times at which a frame begins, the state is kept, or both."""

    times: np.ndarray
    frames: np.ndarray  # which of the block's frames begins then, or NO_FRAME
    is_kept: np.ndarray
    ends: np.ndarray  # until when the inputs stay as they are on the way to this stop

    @classmethod
    def of(cls, frame_times: np.ndarray, kept_times: np.ndarray) -> "Stops":
        """Frames begin at 0 and no later than the last kept time."""
        times = np.union1d(frame_times, kept_times)
        next_frame = np.searchsorted(frame_times, times)
        frames = np.where(np.isin(times, frame_times), next_frame, NO_FRAME)
        return cls(times, frames, np.isin(times, kept_times), np.append(frame_times, times[-1])[next_frame])

    @classmethod
    def without_frames(cls, times: np.ndarray) -> "Stops":
        return cls(times, np.full(len(times), NO_FRAME), np.ones(len(times), bool), np.full(len(times), times[-1]))

    def block(self, start: int, stop: int) -> tuple["Stops", slice]:
        """Some stops with their frames numbered from 0, and which frames those are."""
        times, frames, is_kept, ends = (values[start:stop] for values in self)
        begun = frames[frames != NO_FRAME]
        first = int(begun[0]) if len(begun) else 0
        frames = np.where(frames == NO_FRAME, NO_FRAME, frames - first)
        return Stops(times, frames, is_kept, ends), slice(first, first + len(begun))


def frame_of(frames: Fields, number: Any) -> Fields:
    """One frame of fields (sample, frame, channel, unit)."""
    return [field[:, number] for field in frames]


class Playback(ABC):
    """The time courses of some samples, as far as they have got."""

    @abstractmethod
    def advance(self, frames: Fields, stops: Stops) -> Solution:
        """Go through the next stops, and give the states (sample, time, size) at those that are kept.

        `frames` has each input as (sample, frame, channel, unit). The first stop of all is time 0, with frame 0.
        """

    @abstractmethod
    def failure(self, sample: int) -> tuple[Fields, np.ndarray]:
        """The inputs and the state at which a sample failed, each with a sample axis of length 1."""


# A backend's loop: from a solver, its state or None, the frames, the count and the stops, to the same as `advance`
# and the solver's state.
Play = Callable[[Any, Any, Fields, int, Stops], tuple[Solution, Any]]


class _Group(NamedTuple):
    rank: int  # of its solver
    samples: np.ndarray
    leg: Any


class SolverPlayback(Playback):
    """By the policy's solvers. A sample that one declines goes to the next, from the start of the block on."""

    def __init__(self, chains: Iterable[Chain], play: Play, count: int) -> None:
        self.chains, self.play, self.count = iter(chains), play, count
        self.courses: list[Any] = list(next(self.chains))
        self.groups = self._batches(0, np.arange(count), None)

    def advance(self, frames: Fields, stops: Stops) -> Solution:
        first = self.courses[0]
        states = np.empty((self.count, stops.is_kept.sum(), first.dynamics.recorded.size), first.arrays.dtype)
        solution = Solution.pending(states)
        waiting, self.groups = self.groups, []
        while waiting:
            rank, samples, before = waiting.pop()
            course = self.courses[rank]
            own = frames if len(samples) == self.count else take(frames, samples)
            own = in_precision_of(course, own)
            part, leg = self.play(course, before and course.resumed(before), own, len(samples), stops)
            solution.put(samples, part)
            is_declined = part.status == Status.DECLINED
            if is_declined.any() and self._has_solver(rank + 1):
                waiting += self._batches(rank + 1, samples[is_declined], take(before, is_declined))
                samples, leg = samples[~is_declined], take(leg, ~is_declined)
            if len(samples):
                self.groups.append(_Group(rank, samples, leg))
        return solution

    def failure(self, sample: int) -> tuple[Fields, np.ndarray]:
        rank, samples, leg = next(group for group in self.groups if sample in group.samples)
        course, own = self.courses[rank], take(leg, samples == sample)
        return course.shown(own), np.asarray(course.terminate(own).state)

    def _has_solver(self, rank: int) -> bool:
        if rank == len(self.courses):
            self.courses += next(self.chains, ())
        return rank < len(self.courses)

    def _batches(self, rank: int, samples: np.ndarray, leg: Any) -> list[_Group]:
        batches = np.array_split(np.arange(len(samples)), -(-len(samples) // self.courses[rank].largest_batch))
        return [_Group(rank, samples[batch], take(leg, batch)) for batch in batches]
