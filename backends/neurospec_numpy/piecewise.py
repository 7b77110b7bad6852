"""Runs a tape on large fields. Each run of element-wise calls goes through the units piece by piece, on any thread.

What only that run needs then stays in cache, and a constant with one value a band is never spread over the units.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise, product
from typing import NamedTuple

import numpy as np

from neurospec.compiler.numbers import Constant
from neurospec.compiler.tape import Tape, last_uses
from neurospec.pieces import LARGE, in_pieces, recycled, stretches


class Call(NamedTuple):
    function: Callable[..., Sequence[np.ndarray]]
    operands: tuple[int, ...]
    results: tuple[int, ...]
    fill: Callable[..., None] | None = None  # fill(*results, *operands), for element-wise work


class PiecewiseTape:
    def __init__(self, tape: Tape, calls: Sequence[Call], by_band: Mapping[int, Constant]) -> None:
        """A call's `fill` gets one value for each of the constants `by_band`."""
        self.tape, self.by_band = tape, by_band
        self.runs = [(shape, list(run)) for shape, run in groupby(calls, self._large_shape)]
        self.spent = last_uses({slot: call.operands for call in calls for slot in call.results}, tape.outputs)

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        values = dict(zip(self.tape.arguments, arguments, strict=True))
        for shape, calls in self.runs:
            if shape:
                values |= self._in_pieces(calls, shape, values)
            for call in calls:
                if not shape:
                    operands = [self._whole(slot, values) for slot in call.operands]
                    values.update(zip(call.results, call.function(*operands), strict=True))
                    del operands
                for slot in self.spent[call.results[-1]]:
                    values.pop(slot, None)
        return [self._whole(slot, values) for slot in self.tape.outputs]

    def _large_shape(self, call: Call) -> tuple[int, int] | None:
        shape = self.tape.shapes[call.results[0]]
        return shape if call.fill and shape[1] >= LARGE else None

    def _whole(self, slot: int, values: Mapping[int, np.ndarray]) -> np.ndarray:
        return values[slot] if slot in values else self.tape.constants[slot]

    def _in_pieces(
        self, calls: Sequence[Call], shape: tuple[int, int], values: Mapping[int, np.ndarray]
    ) -> dict[int, np.ndarray]:
        """Those of the calls' results that are needed afterwards."""
        dtype, made = self.tape.arrays.dtype, [slot for call in calls for slot in call.results]
        read = {slot for call in calls for slot in call.operands}.difference(made)
        banded = {slot: self.by_band[slot] for slot in read if slot in self.by_band}
        given = {slot: self._whole(slot, values) for slot in read - banded.keys()}
        counts = dict.fromkeys(banded, 1) | {slot: len(field) for slot, field in given.items()}
        for call in calls:
            counts |= dict.fromkeys(call.results, max(counts[slot] for slot in call.operands))
        passing = {slot for call in calls for slot in self.spent[call.results[-1]]}.intersection(made)
        kept = {slot: recycled((counts[slot], *shape), dtype) for slot in made if slot not in passing}

        def work(piece: tuple[int, int, tuple[int, slice]]) -> None:
            sample, channel, (band, units) = piece
            parts = {slot: _part(field, sample, channel, units) for slot, field in given.items()}
            parts |= {slot: _part(c.values, 0, channel, slice(band, band + 1)) for slot, c in banded.items()}
            parts |= {slot: _part(field, sample, channel, units) for slot, field in kept.items()}
            parts |= {slot: np.empty((1, 1, units.stop - units.start), dtype) for slot in passing}
            for call in calls:
                assert call.fill is not None
                call.fill(*[parts[slot] for slot in (*call.results, *call.operands)])

        sizes = next((constant.bands.band_sizes for constant in banded.values() if constant.bands), [shape[1]])
        in_pieces(work, product(range(max(counts.values())), range(shape[0]), _within_bands(sizes)))
        return kept


def _within_bands(sizes: Sequence[int] | np.ndarray) -> Iterator[tuple[int, slice]]:
    for band, (start, stop) in enumerate(pairwise([0, *np.cumsum(sizes).tolist()])):
        yield from ((band, units) for units in stretches(stop, start=start))


def _part(field: np.ndarray, sample: int, channel: int, units: slice) -> np.ndarray:
    """Any axis of 1 broadcasts."""
    samples, channels, length = field.shape
    return field[min(sample, samples - 1), min(channel, channels - 1), None, None, units if length > 1 else slice(1)]
