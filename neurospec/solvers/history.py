"""The past of the states that a node delays: a polynomial for each recent step, kept in a ring."""

from typing import NamedTuple

import numpy as np

from neurospec.operators.algebra import Stack, spread
from neurospec.operators.arrays import Array
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.solver import Tables

MOST_VALUES = 2**26  # in the rings of one batch


class Past(NamedTuple):
    tables: Tables  # when each step began and ended (sample, step, 2), and its terms (sample, step, term, size)
    initial: Array  # the value before the first step
    began: Array
    count: Array  # of the steps so far
    cursors: list[Array]  # for each delay (sample, 1 or size): the earliest step that it may still need


class History:
    """`capacity` steps are kept, each as `terms` coefficients."""

    def __init__(self, dynamics: Dynamics, capacity: int, terms: int) -> None:
        self.dynamics, self.arrays, self.xp = dynamics, dynamics.arrays, dynamics.arrays.xp
        self.capacity, self.terms = capacity, terms
        scope, delays = dynamics.scope, dynamics.node.delays.values()
        self.states = list(dict.fromkeys(delay.state for delay in delays))
        self.stack = Stack([scope.space(state) for state in self.states])
        self.sources = [self.states.index(delay.state) for delay in delays]
        self.lags = [
            (lag if lag.size == 1 else spread(lag, scope.space(delay.state))).reshape(1, -1)
            for lag, delay in zip(dynamics.lags, delays, strict=True)
        ]
        every = self.xp.concatenate(self.lags, axis=1)
        self.shortest = self.arrays.detached(self.xp.where(every > 0, every, np.inf).min())
        self.longest = self.arrays.detached(every.max())
        self.largest_batch = max(1, MOST_VALUES // (capacity * terms * self.stack.size))

    def start(self, state: Array, time: Array) -> Past:
        count, xp = len(state), self.xp
        spans = xp.zeros((count, self.capacity, 2), time.dtype)
        terms = xp.zeros((count, self.capacity, self.terms, self.stack.size), state.dtype)
        cursors = [np.zeros((count, lag.shape[1]), np.int32) for lag in self.lags]
        return Past(Tables(spans, terms), self._delayed_part(state), time, np.zeros(count, np.int32), cursors)

    def copied(self, past: Past) -> Past:
        """With rings of its own, at this capacity. A ring that is repeated has each step in its right place."""
        places = np.arange(self.capacity)
        return past._replace(tables=Tables(*(table.take(places, axis=1, mode="wrap") for table in past.tables)))

    def restarted(self, past: Past, state: Array, time: Array) -> Past:
        """As if the state had always had this value."""
        cursors = [0 * cursor + past.count[:, None] for cursor in past.cursors]
        return past._replace(initial=self._delayed_part(state), began=time, cursors=cursors)

    def extended(self, past: Past, start: Array, end: Array, polynomial: list[Array]) -> Past:
        """With one more step. It goes into a free place, so `past` stays valid if the step is rejected."""
        xp, place = self.xp, (np.arange(len(start)), past.count % self.capacity)
        spans = self.arrays.put(past.tables.spans, place, xp.stack([start, end], axis=1))
        terms = self.arrays.put(past.tables.terms, place, xp.stack([*map(self._delayed_part, polynomial)], axis=1))
        longer = past._replace(tables=Tables(spans, terms), count=past.count + 1)
        cursors = [self._find(longer, k, start[:, None] - lag) for k, lag in enumerate(self.lags)]
        return longer._replace(cursors=cursors)

    def is_full(self, past: Past) -> Array:
        """Whether another step would overwrite one that is still needed."""
        oldest = self.xp.concatenate(past.cursors, axis=1).min(axis=1)
        return past.count - oldest >= self.capacity - 1

    def delayed(self, past: Past, state: Array, time: Array) -> list[Array]:
        """The field of each delay, as it is at `time`. `state` is the present, which a delay of 0 takes."""
        xp, fields, present = self.xp, [], self._delayed_part(state)
        for k, (source, lag) in enumerate(zip(self.sources, self.lags, strict=True)):
            units, then = slice(*self.stack.ends[source : source + 2]), time[:, None] - lag
            place = self._find(past, k, then) % self.capacity
            start, end = (xp.take_along_axis(past.tables.spans[:, :, side], place, axis=1) for side in (0, 1))
            terms = xp.take_along_axis(past.tables.terms[..., units], place[:, None, None], axis=1)[:, 0]
            share = ((then - start) / xp.where(end > start, end - start, 1)).astype(state.dtype)
            value = terms[:, -1]
            for order in reversed(range(self.terms - 1)):
                value = terms[:, order] + (1 - share if order % 2 else share) * value
            is_before = (then <= past.began[:, None]) | (past.count[:, None] <= past.cursors[k])
            value = xp.where(lag > 0, xp.where(is_before, past.initial[:, units], value), present[:, units])
            fields.append(value.reshape(len(value), *self.stack.spaces[source].shape))
        return fields

    def _find(self, past: Past, delay: int, time: Array) -> Array:
        """The step that holds `time`, searching on from the delay's cursor."""

        def is_passed(cursor: Array) -> Array:
            end = self.xp.take_along_axis(past.tables.spans[:, :, 1], cursor % self.capacity, axis=1)
            return (end < time) & (cursor < past.count[:, None] - 1)

        start = past.cursors[delay]
        return self.arrays.loop(
            lambda cursor: is_passed(cursor).any(), lambda cursor: cursor + is_passed(cursor), start
        )

    def _delayed_part(self, flat: Array) -> Array:
        fields = dict(zip(self.dynamics.node.states, self.dynamics.stack.split(flat), strict=True))
        return self.stack.join([fields[state] for state in self.states], flat.shape[:1])
