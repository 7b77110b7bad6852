"""A simulation of a movie, whose blocks are stretches of time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import tee

import numpy as np

from neurospec.engine.player import Player
from neurospec.errors import InputError
from neurospec.simulation.feed import Block
from neurospec.simulation.frames import Frames, aligned
from neurospec.simulation.result import Place, Result
from neurospec.simulation.run import Run
from neurospec.solvers.playback import Stops
from neurospec.stimuli.movies import ROUNDING

BLOCK_VALUES = 2**22  # of all the fields of a block
LEAST_STOPS = 4  # in a block, unless one sample is too large for that
STOPS_WITH_DELAYS = 64  # since every sample of a block keeps its past, there are fewer


@dataclass(frozen=True)
class MovieRun(Run):
    """As many samples as fit go through the whole movie together, since a video is decoded again for the next."""

    frames: Frames

    def __post_init__(self) -> None:
        shortest = np.diff(self.frames.times).min(initial=np.inf)
        if (self.settings.step or 0) > shortest * (1 + ROUNDING):
            raise InputError(f"A step of {self.settings.step:g} would pass over frames that last {shortest:g}.")

    def __iter__(self) -> Iterator[Result]:
        """Each block holds some samples at some of the kept times, and its `place` says which."""
        has_history = any(stage.bound.node.delays for stage in self.plan.stages)
        size = max(1, BLOCK_VALUES // ((STOPS_WITH_DELAYS if has_history else LEAST_STOPS) * self._values_at_once))
        for start, stills in zip(range(0, len(self), size), self.feed.blocks(size), strict=True):
            yield from self._played(slice(start, min(start + size, len(self))), stills)

    def result(self) -> Result:
        whole = self._allocated(0, len(self))
        for block in self:
            assert block.place is not None
            for name, values in block.arrays.items():
                whole.arrays[name][block.place.of(block, name)] = values
            for node, report in block.reports.items():
                for key, values in report.items():
                    whole.reports[node][key][block.place.samples] = values
        return whole

    @property
    def _values_at_once(self) -> int:
        """Those of one sample at one time."""
        return (self.trials or 1) * (self.plan.largest_field + sum(space.size for space in self.plan.spaces.values()))

    def _played(self, samples: slice, stills: Block) -> Iterator[Result]:
        assert self.plan.times is not None
        count, moment = samples.stop - samples.start, 0
        stops = Stops.of(aligned(self.frames.times, self.plan.times), self.plan.times)
        length = max(1, BLOCK_VALUES // (count * self._values_at_once))
        stretches, ahead = tee(stops.block(start, start + length) for start in range(0, len(stops.times), length))
        blocks = self.frames.blocks(samples, (frames for _, frames in ahead))
        chunk_size = max(1, self.plan.backend.values_per_chunk // self.plan.largest_field)
        chunks = self._chunks(count * (self.trials or 1), chunk_size)
        players: dict[int, Player] = {}

        def work(result: Result, frames: Block, stretch: Stops, chunk: slice) -> None:
            trials = self._trials(samples.start, chunk)

            def by_row(block: Block) -> Block:
                own = self._samples_of(block, samples.start, trials)
                return trials.spread(own) if self.trials else own

            if chunk.start not in players:
                players[chunk.start] = Player(self.plan, by_row(stills), trials, self.settings)
            self._store(result, chunk, *players[chunk.start].advance(by_row(frames), stretch))

        for (stretch, _), frames in zip(stretches, blocks, strict=True):
            kept = stretch.times[stretch.is_kept]
            result = self._allocated(samples.start, count, kept)
            self.plan.backend.for_each(partial(work, result, frames, stretch), chunks, self.settings)
            if len(kept):
                yield replace(result, place=Place(samples, slice(moment, moment + len(kept)), self.plan.times))
            moment += len(kept)
