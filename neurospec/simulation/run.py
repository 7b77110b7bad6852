"""One simulation: a plan, fed block by block, with each block's chunks spread over the backend's threads."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from neurospec.engine.chance import Trials
from neurospec.engine.plan import Plan
from neurospec.errors import InputError, option
from neurospec.memory import require_memory
from neurospec.pieces import copy_to
from neurospec.simulation.feed import Block, Feed
from neurospec.simulation.result import REPORTS, Result
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Solution

BLOCK_BYTES = 2**25


@dataclass(frozen=True)
class Run:
    plan: Plan
    feed: Feed
    settings: Settings
    describe: Callable[[], dict[str, Any]]
    seed: int
    trials: int | None
    time_unit: float | None = field(default=None, kw_only=True)  # in seconds

    def __len__(self) -> int:
        return self.feed.count

    def __iter__(self) -> Iterator[Result]:
        """The result in consecutive blocks, so that memory does not grow with the number of samples."""
        start = 0
        for block in self.feed.blocks(self._block_size):
            result = self.respond(start, block)
            start += result.count
            yield result

    def respond(self, first_sample: int, block: Block) -> Result:
        result = self._allocated(first_sample, self._length(block))
        self._fill(result, 0, block, first_sample)
        return result

    def with_settings(self, **changes: Any) -> "Run":
        return replace(self, settings=replace(self.settings, **changes))

    def result(self) -> Result:
        result, start = self._allocated(0, len(self)), 0
        for block in self.feed.blocks(self._block_size if self.feed.is_lazy else len(self)):
            self._fill(result, start, block, start)
            start += self._length(block)
        return result

    def _length(self, block: Block) -> int:
        return len(next(iter(block.values()))) if block else len(self)

    def _shape(self, name: str, times: np.ndarray | None) -> tuple[int, ...]:
        moments = () if times is None or not self.plan.is_timed(name) else (len(times),)
        return (*moments, *self.plan.spaces[name].user_shape)

    def _bytes(self, name: str, times: np.ndarray | None) -> int:
        return (self.trials or 1) * int(np.prod(self._shape(name, times))) * np.dtype(self.plan.arrays.dtype).itemsize

    @property
    def _chunk_size(self) -> int:
        moments = 1 if self.plan.times is None else 1 + len(self.plan.times) // 16
        size = max(1, self.plan.backend.values_per_chunk // (self.plan.largest_field * moments))
        return size - size % self.plan.backend.lanes or size

    @property
    def _block_size(self) -> int:
        kept = sum(self._bytes(name, self.plan.times) for name in self.plan.keep)
        per_sample = kept + 8 * sum(space.size for space in self.feed.spaces.values())
        samples = max(1, self._chunk_size // (self.trials or 1))
        chunks = max(1, BLOCK_BYTES // (per_sample * samples))
        return samples * (chunks + chunks % 2 * (chunks > 1))

    def _allocated(self, start: int, count: int, times: np.ndarray | None = None) -> Result:
        """For all the times that are kept, unless only some are given."""
        plan, times = self.plan, self.plan.times if times is None else times
        sizes = {name: count * self._bytes(name, times) for name in plan.keep}
        stream = option("model.stream(...)", "--out")
        require_memory(sizes, f"Keep fewer nodes, samples, trials or times, or stream it with {stream}.")
        lead = (count, self.trials) if self.trials else (count,)
        return Result(
            arrays={name: np.empty((*lead, *self._shape(name, times)), plan.arrays.dtype) for name in plan.keep},
            spaces={name: plan.spaces[name] for name in plan.keep},
            reports={node: {key: np.empty(lead, kind) for key, kind in REPORTS.items()} for node in plan.solved},
            describe=self.describe,
            times=times,
            time_unit=self.time_unit,
            origin={key: values[start : start + count] for key, values in self.feed.origin.items()},
            trials=self.trials,
            first_sample=start,
        )

    def _fill(self, result: Result, offset: int, block: Block, first_sample: int) -> None:
        each = self.trials or 1

        def work(chunk: slice) -> None:
            trials = self._trials(first_sample, chunk)
            given = self._samples_of(block, first_sample, trials)
            count = int(trials.samples[-1] - trials.samples[0]) + 1
            rows = slice(offset * each + chunk.start, offset * each + chunk.stop)
            self._store(result, rows, *self.plan.run(given, count, self.settings, trials))

        self.plan.backend.for_each(work, self._chunks(self._length(block) * each, self._chunk_size), self.settings)

    def _chunks(self, length: int, most: int) -> list[slice]:
        """A chunk is some rows of a block, and a row is one trial of a sample."""
        pairs = -(-length // (2 * most))  # chunks of like size, in pairs, keep two threads busy
        size = -(-length // (2 * pairs)) if 2 * length > most else length
        size = min(size + -size % self.plan.backend.lanes, max(size, most))
        return [slice(start, min(start + size, length)) for start in range(0, length, size)]

    def _trials(self, first_sample: int, chunk: slice) -> Trials:
        each = self.trials or 1
        return Trials(self.seed, each, first_sample * each + np.arange(chunk.start, chunk.stop), len(self) * each)

    def _samples_of(self, block: Block, first_sample: int, trials: Trials) -> Block:
        """The samples of a block that these rows are trials of."""
        first, last = trials.samples[[0, -1]].tolist()
        samples = slice(first - first_sample, last + 1 - first_sample)
        return {name: self._checked(name, values[samples], first) for name, values in block.items()}

    def _store(self, result: Result, rows: slice, fields: Block, solutions: Mapping[str, Solution]) -> None:
        for name, values in fields.items():
            shape = (-1, math.prod(self._shape(name, result.times)))
            copy_to(result.arrays[name].reshape(shape)[rows], values.reshape(shape))
        for node, solution in solutions.items():
            for key, values in result.reports[node].items():
                values.reshape(-1)[rows] = getattr(solution, key)

    def _checked(self, name: str, values: np.ndarray, first_sample: int) -> np.ndarray:
        with np.errstate(over="ignore"):
            converted = np.ascontiguousarray(values, self.plan.arrays.dtype)
        if not np.isfinite(converted).all():
            place = tuple(np.argwhere(~np.isfinite(converted))[0])
            cause = "is too large for single precision" if np.isfinite(values[place]) else "is not finite"
            raise InputError(f"Sample {first_sample + place[0]} of {name!r} holds {values[place]}, which {cause}.")
        return converted
