"""Levels of the receiving unit's value, at which a pairwise operand is worked out for all the sending units.

With own(v) held at a level c, Σⱼ Wᵢⱼ F(uⱼ, c) is one application of W. The values of v are covered by bands, and
each band takes a fixed number of levels. In a band with more distinct values, the levels are Chebyshev's points, and a
unit's sum is interpolated between them. In any other, the levels are the values themselves, and the sum is exact.

Each sample gets its own bands, from its lowest value up. A band is narrowed until the interpolation is accurate for
every sending unit, and gaps between values cost nothing.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from neurospec.compiler.intervals import Interval, enclose
from neurospec.compiler.kinks import SWITCHES
from neurospec.compiler.tape import Tape, perform
from neurospec.operators.arrays import Array, Arrays

MAX_LEVELS = 4096
LEVELS = {np.float32: 16, np.float64: 32}  # in a band
TOLERANCE = {np.float32: 5e-5, np.float64: 1e-10}  # of a typical term
PATIENCE = 512  # levels in exact bands, after which a sample with over MAX_LEVELS values is given up
HIDDEN = 16  # a function that may vary this many times more than the levels show has a peak between them
EASY = 0.1  # of the error that is allowed
EXAGGERATION = 64


class Band(NamedTuple):
    """One band of each sample."""

    levels: Array  # (sample, level), rising
    is_exact: Array  # (sample, 1)
    is_empty: Array
    coefficients: Array  # (sample, degree, level): from values at the levels to a Chebyshev series
    is_spaced: Array  # whether floats can place the levels near enough to Chebyshev's points


@dataclass(frozen=True)
class Bands:
    arrays: Arrays
    values: Array  # (sample, unit): the receivers' values, with all channels in one row
    distinct: Array  # the same in rising order and without repeats, then the highest again
    ends: Array  # (sample, band + 1): each band holds the ranks from one end up to the next
    count: Array  # the most bands that a sample has
    has_failed: Array  # (sample, 1)

    @property
    def most(self) -> int:
        return self.ends.shape[1] - 1

    def band(self, index: Array) -> Band:
        first, stop = (self.arrays.xp.take(self.ends, index + k, axis=1)[:, None] for k in (0, 1))
        return _band(self.arrays, self.distinct, first, stop)

    def weights(self, band: Band) -> Array:
        """(sample, level, unit): the share that each level has in each receiver's sum."""
        xp, values = self.arrays.xp, self.values
        is_inside = (values >= band.levels[:, :1]) & (values <= band.levels[:, -1:]) & ~band.is_empty
        is_between = is_inside & ~band.is_exact
        places = xp.where(is_between, _placed(xp, values, band.levels), 0)
        polynomials = _chebyshev(xp, places, is_between.astype(values.dtype), band.levels.shape[1])
        weights = band.coefficients.swapaxes(1, 2) @ polynomials

        def with_exact() -> Array:
            is_new = xp.diff(band.levels, axis=1, prepend=-np.inf) > 0
            is_used = is_new & band.is_exact & ~band.is_empty
            return weights + ((values[:, None] == band.levels[:, :, None]) & is_used[:, :, None])

        return self.arrays.when((band.is_exact & ~band.is_empty).any(), with_exact, weights)


class _Search(NamedTuple):
    first: Array  # (sample, 1): the lowest rank that no band holds yet
    width: Array  # of the band to try next
    found: Array
    exact: Array  # how many of those found are exact
    ends: Array


def find_bands(tape: Tape, senders: list[Array], receiver: Array) -> Bands:
    """`tape` gives the operand from the senders' fields and then the receiver's, each (sample, channel, unit)."""
    arrays, xp, levels = tape.arrays, tape.arrays.xp, LEVELS[tape.arrays.dtype]
    most = MAX_LEVELS // levels
    senders, values = arrays.detached((senders, receiver.reshape(len(receiver), -1)))
    order = xp.argsort(values, axis=1)
    rising = xp.take_along_axis(values, order, 1)
    is_repeat = xp.diff(rising, axis=1, prepend=-np.inf) == 0
    total = (~is_repeat).sum(axis=1, keepdims=True).astype(np.int32)
    firsts = xp.argsort(is_repeat, axis=1, stable=True)
    units = xp.take_along_axis(order, firsts, 1)
    distinct = xp.where(np.arange(values.shape[1]) < total, xp.take_along_axis(rising, firsts, 1), rising[:, -1:])
    is_finite = xp.isfinite(values).all(axis=1, keepdims=True)
    check = _Check(tape, senders, distinct, units, total)

    def is_open(search: _Search) -> Array:
        has_hope = (search.exact * levels < PATIENCE) | (total <= MAX_LEVELS)
        return (search.first < total) & (search.found < most) & has_hope & is_finite

    def tried(search: _Search) -> _Search:
        first, is_active = search.first, is_open(search)
        lowest = _at(xp, distinct, first)
        reached = (distinct <= lowest + search.width).sum(axis=1, keepdims=True)
        stop = xp.minimum(xp.maximum(reached, first + levels), total).astype(np.int32)
        band = _band(arrays, distinct, first, stop)
        is_tested = is_active & ~band.is_exact
        excess = arrays.when(is_tested.any(), lambda: check.excess(band, first, stop), 0 * search.width)
        is_kept = is_active & (band.is_exact | (excess <= 1))
        # The error of a smooth function goes as a high power of the width.
        change = xp.clip(0.9 * (excess + 1e-30) ** (-1.5 / levels), 0.2, xp.where(is_kept, 2, 0.8))
        width = (_at(xp, distinct, stop - 1) - lowest) * change
        # Values may thin out over many decades, as a Gaussian's tails do. After an easy band, try as many again.
        as_many = xp.minimum(_at(xp, distinct, 2 * stop - first) - _at(xp, distinct, stop), 1000 * width)
        width = xp.where(excess < EASY, xp.maximum(width, as_many), width)
        width = xp.where(band.is_exact, _at(xp, distinct, stop + 4 * levels) - _at(xp, distinct, stop), width)
        width = xp.where(xp.isfinite(width), width, 0).astype(values.dtype)
        found, exact = search.found + is_kept, search.exact + (is_kept & band.is_exact)
        ends = xp.where(is_kept & (np.arange(most + 1) >= found), stop, search.ends)
        return _Search(xp.where(is_kept, stop, first), width, found, exact, ends)

    none = xp.zeros_like(total)
    start = _Search(none, xp.full_like(rising[:, :1], np.inf), none, none, none + np.zeros(most + 1, np.int32))
    last = arrays.loop(lambda search: is_open(search).any(), tried, start)
    has_failed = last.first < total
    return Bands(arrays, values, distinct, last.ends, xp.where(has_failed, 0, last.found).max(), has_failed)


class _Check:
    """Compares a band's error, for each sending unit, with the size of its terms at the band's middle ranks.

    The largest terms would be no measure: an outlier would then excuse errors at all the other units.
    """

    def __init__(self, tape: Tape, senders: list[Array], distinct: Array, units: Array, total: Array) -> None:
        self.xp, self.distinct, self.units = tape.arrays.xp, distinct, units
        self.senders = [field[:, None] for field in senders]
        moving = {tape.arguments[-1]}
        for slot, step in tape.steps.items():
            moving |= {slot} if moving & set(step.operands) else set()
        steps = {slot: step for slot, step in tape.steps.items() if slot in moving}
        self.switches = [slot for slot, step in steps.items() if step.operation in SWITCHES]
        self.curves = [
            slot
            for slot, step in steps.items()
            if step.operation not in ("add", "multiply", "abs", "where", *SWITCHES)
            and (step.operation != "divide" or step.operands[1] in moving)
        ]
        self.tape, self.watched = tape, replace(tape, outputs=(*tape.outputs, *self.curves))
        self.precision = np.finfo(tape.arrays.dtype).eps
        # Terms that rounding would lose beside every sender's large ones need no digits of their own.
        extremes = _at(self.xp, distinct, self.xp.concatenate([total // 100, total - 1 - total // 100], axis=1))
        large = abs(_flat(tape(*self.senders, extremes[:, :, None, None])[0])).max(axis=1)
        self.negligible = self.precision * self.xp.nan_to_num(large.min(axis=1, keepdims=True), posinf=0)

    def excess(self, band: Band, first: Array, stop: Array) -> Array:
        """(sample, 1): the worst error over what is allowed."""
        xp, arrays = self.xp, self.tape.arrays
        terms, *curves = self.watched(*self.senders, band.levels[:, :, None, None])
        terms = _flat(terms)
        error = abs(band.coefficients[:, -3:] @ terms).sum(axis=1) + self.precision * abs(terms).max(axis=1)
        middle = first + (stop - first) * np.arange(8, 25, dtype=np.int32) // 32
        quartiles = _at(xp, self.distinct, middle[:, ::8])[:, :, None, None]
        typical = _flat(self.tape(*self.senders, quartiles)[0])
        rounding = abs(_flat(self._with_rounding(quartiles)) - typical).max(axis=1) / EXAGGERATION
        size = abs(typical).max(axis=1)
        # A sender whose terms are nearly 0 is held to the size of those in the receivers' own places.
        nearby = xp.sort(xp.take_along_axis(size, _at(xp, self.units, middle) % size.shape[1], 1), axis=1)[:, -5:-4]
        allowed = TOLERANCE[arrays.dtype] * xp.maximum(size, nearby + self.negligible) + 4 * rounding + arrays.tiny
        excess = (error / allowed).max(axis=1, keepdims=True)
        return xp.where(band.is_spaced & ~self._hides(band, curves) & ~xp.isnan(excess), excess, np.inf)

    def _hides(self, band: Band, curves: list[Array]) -> Array:
        """Whether a jump or a narrow peak may lie between the levels. Interval arithmetic sees all of the band."""
        span = Interval(band.levels[:, :1, None, None], band.levels[:, -1:, None, None])
        bounds, hides = enclose(self.tape, *self.senders, span), self.xp.zeros_like(band.is_exact)
        for slot in self.switches:
            hides = hides | _flat(bounds[slot].low != bounds[slot].high).any(axis=2)
        for slot, values in zip(self.curves, map(_flat, curves), strict=True):
            low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
            seen = (high - low + self.precision * abs(high)).max(axis=2) + self.tape.arrays.tiny
            hides = hides | ~(_flat(bounds[slot].high - bounds[slot].low).max(axis=2) <= HIDDEN * seen)
        return hides

    def _with_rounding(self, levels: Array) -> Array:
        """The operand with its rounding errors exaggerated. In sigmoid(d) - 0.5 they may outweigh the tolerance."""
        tape = self.tape
        values = {**tape.constants, **dict(zip(tape.arguments, (*self.senders, levels), strict=True))}
        for slot, step in tape.steps.items():
            values[slot] = perform(self.xp, step.operation, [values[operand] for operand in step.operands])
            for operand in filter(self._is_rounded, step.operands if step.operation == "add" else ()):
                values[slot] = values[slot] + EXAGGERATION * self.precision * abs(values[operand])
        return values[tape.outputs[0]]

    def _is_rounded(self, slot: int) -> bool:
        if (step := self.tape.steps.get(slot)) is None:
            return False
        is_negation = step.operation == "multiply" and np.all(self.tape.constants.get(step.operands[0], 0) == -1)
        return self._is_rounded(step.operands[1]) if is_negation else True


def _band(arrays: Arrays, distinct: Array, first: Array, stop: Array) -> Band:
    xp, count = arrays.xp, LEVELS[arrays.dtype]
    points = -np.cos(np.linspace(0, np.pi, count)).astype(arrays.dtype)
    is_exact = stop - first <= count
    low, high = _at(xp, distinct, first), _at(xp, distinct, stop - 1)
    between = xp.concatenate([low, low + (high - low) * ((1 + points[1:-1]) / 2), high], axis=1)
    own = _at(xp, distinct, xp.minimum(first + np.arange(count, dtype=np.int32), stop - 1))
    # The series is fitted where the levels really lie, which rounding moves if the values have a large offset.
    places = _placed(xp, between, between)
    is_spaced = (abs(places - points) < (points[1] - points[0]) / 4).all(axis=1, keepdims=True)
    places = xp.where(is_spaced, places, points)
    coefficients = arrays.inverse(_chebyshev(xp, places, xp.ones_like(places), count).swapaxes(1, 2))
    return Band(xp.where(is_exact, own, between), is_exact, stop <= first, coefficients, is_spaced)


def _placed(xp: Any, values: Array, levels: Array) -> Array:
    """From -1 at the lowest level to 1 at the highest."""
    low, width = levels[:, :1], levels[:, -1:] - levels[:, :1]
    return (values - low) / xp.where(width > 0, width, 1) * 2 - 1


def _chebyshev(xp: Any, places: Array, scale: Array, count: int) -> Array:
    """(sample, degree, place): Chebyshev's polynomials, times `scale`."""
    rows, twice = [scale, scale * places], 2 * places
    while len(rows) < count:
        rows.append(twice * rows[-1] - rows[-2])
    return xp.stack(rows, axis=1)


def _at(xp: Any, rows: Array, ranks: Array) -> Array:
    return xp.take_along_axis(rows, xp.minimum(ranks, rows.shape[1] - 1), 1)


def _flat(fields: Array) -> Array:
    return fields.reshape(*fields.shape[:2], -1)
