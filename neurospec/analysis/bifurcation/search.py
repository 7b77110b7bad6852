"""Looks for fixed points by Newton's method from many starts. No such search is sure to find them all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurospec.analysis.bifurcation.system import NEUTRAL, System
from neurospec.errors import SingularError

BALANCED = 1e-13  # a drift is 0 if it is below this share of its terms
STEPS, HALVINGS = 70, 8
ROUNDS = 5  # each looks round the points that the earlier ones found
LARGEST = 1e15  # no state beyond this is looked for
CROWD = 200  # a search stops once it has this many fixed points for each value
SETTLED_SIZE = 6  # above this many states, random starts may well miss the state that a simulation reaches


@dataclass(frozen=True)
class Found:
    states: np.ndarray  # (point, size)
    values: np.ndarray  # of the parameter
    errors: np.ndarray  # (point, size): how far rounding may have moved each unit

    def __getitem__(self, rows: np.ndarray | list[int]) -> "Found":
        return Found(self.states[rows], self.values[rows], self.errors[rows])


def joined(parts: Sequence[Found]) -> Found:
    return Found(*(np.concatenate(column) for column in zip(*(vars(part).values() for part in parts), strict=True)))


class Search:
    """For a small system.

    Attributes:
        met_continuum: whether it left out fixed points that are not isolated.
        is_unfinished: whether it was still finding new ones when it stopped.
    """

    def __init__(self, system: System, limits: np.ndarray, starts: int | None, seed: int) -> None:
        self.system, self.limits, self.random = system, limits, np.random.default_rng(seed)
        self.starts = starts or int(np.clip(6000 / system.size**1.5, 4, 400))
        self.met_continuum = self.is_unfinished = False

    def at(self, values: Sequence[float]) -> Found:
        """The distinct fixed points at each of these values of the parameter."""
        if len(values) > 1 and not self.system.takes_many_values:
            return joined([self.at([value]) for value in values])
        initial = np.array([self.system.at(value).initial for value in values])
        plain = [initial, 0 * initial]
        if self.system.size > SETTLED_SIZE:
            settled = [self.system.settled(value) for value in values]
            plain.insert(0, np.array([initial[0] if state is None else state for state in settled]))
        found = _distinct(self._solved(np.concatenate(plain), np.tile(values, len(plain))))
        each = np.repeat(values, -(-self.starts // min(len(values), 4)))
        for attempt in range(ROUNDS):
            known = len(found.states)
            starts = self._near(found, len(each)) if attempt and known else self._anywhere(initial[0], len(each))
            found = _distinct(joined([found, self._solved(starts, each)]))
            is_growing = len(found.states) > known
            if (attempt and known and not is_growing) or len(found.states) > CROWD * len(values):
                break
        self.is_unfinished |= is_growing
        return self._isolated(found)

    def between(self, span: Sequence[float], known: Found) -> Found:
        """With the parameter free too, a start slides to the nearest branch, however short that is."""
        count = self.starts // 6 + 1
        starts = self._anywhere(self.system.at(span[0]).initial, count)
        if len(known.states):
            starts = np.concatenate([starts, self._near(known, count)])
        found = self._solved(starts, self.random.uniform(min(span), max(span), len(starts)), span)
        found = found[(found.values > min(span)) & (found.values < max(span))]
        return found[~self._flatness(found)[0]]  # branch points attract these starts, and are no place to begin

    def narrow(self, found: Found, count: int) -> Found:
        """Keep from now on to a box round the `count` points nearest the initial state."""
        distances = np.abs(found.states - self.system.at(found.values[0]).initial).max(axis=1)
        nearest = found.states[np.argsort(distances)[:count]]
        margin = np.ptp(nearest, axis=0) / 2
        margin[margin <= 1e-6 * np.abs(nearest).max()] = np.inf
        low, high = nearest.min(axis=0) - margin, nearest.max(axis=0) + margin
        self.limits = np.array([np.maximum(low, self.limits[0]), np.minimum(high, self.limits[1])])
        return self._inside(found)

    def require_some(self, found: Found) -> None:
        if self.met_continuum and not len(found.states):
            raise SingularError(
                f"The fixed points of {self.system.name!r} are not isolated: the drift is 0 along a whole range of "
                "states. If the dynamics conserve something, use that to eliminate a state."
            )

    def _anywhere(self, initial: np.ndarray, count: int) -> np.ndarray:
        """Nothing says what units the states are in, so the starts are of many sizes."""
        shape, random = (count, len(initial)), self.random
        alike = 10 ** random.normal(0, 1.2, (count, 1))
        unlike = 10 ** random.uniform(-9, 9, shape)
        offsets = np.where(random.random((count, 1)) < 0.6, alike, unlike) * random.normal(size=shape)
        offsets = np.where(random.random((count, 1)) < 0.4, np.abs(offsets), offsets)  # rates are positive
        is_relative = (random.random((count, 1)) < 0.3) & (initial != 0)
        return self._within_limits(
            np.where(is_relative, initial * alike * random.normal(size=shape), offsets) + initial
        )

    def _near(self, found: Found, count: int) -> np.ndarray:
        """Between pairs of known points, where saddles lie, and round them at several distances."""
        random, states = self.random, found.states
        first, second = (states[random.integers(len(states), size=count)] for _ in range(2))
        mixed = first + random.random((count, 1)) * (second - first) * (random.random((count, 1)) < 0.5)
        spread = np.where(random.random((count, 1)) < 0.5, np.abs(first - second), 0)
        sizes = np.abs(states).max(axis=0)
        spread = np.where(spread > 0, spread, np.where(sizes > 0, sizes, sizes.max() or 1))
        distances = 10 ** random.uniform(-2.5, 1, (count, 1))
        return self._within_limits(mixed + distances * spread * random.normal(size=mixed.shape))

    def _within_limits(self, starts: np.ndarray) -> np.ndarray:
        low, high = self.limits
        inside = low + (high - low) * self.random.random(starts.shape)
        return np.where((starts >= low) & (starts <= high), starts, inside)

    def _solved(self, states: np.ndarray, values: np.ndarray, span: Sequence[float] | None = None) -> Found:
        return self._inside(newton(self.system, states, values, span))

    def _inside(self, found: Found) -> Found:
        low, high = self.limits
        return found[((found.states >= low - found.errors) & (found.states <= high + found.errors)).all(axis=1)]

    def _flatness(self, found: Found) -> tuple[np.ndarray, np.ndarray]:
        """Whether each point's Jacobian is singular, and the direction in which the drift changes least."""
        if not len(found.states):
            return np.zeros(0, bool), found.states
        jacobians = self.system.at(found.values).jacobians(found.states)
        rows = _positive(np.abs(jacobians).max(axis=2, keepdims=True))
        columns = _positive(np.abs(jacobians / rows).max(axis=1, keepdims=True))
        _, singular, directions = np.linalg.svd(jacobians / rows / columns)
        is_vague = (found.errors > 1e-3 * np.maximum(np.abs(found.states), 1)).any(axis=1)
        return (singular[:, -1] < NEUTRAL) | is_vague, directions[:, -1] / columns[:, 0]

    def _isolated(self, found: Found) -> Found:
        """Where the Jacobian is singular, see whether a push along its null direction comes back."""
        is_flat, directions = self._flatness(found)
        flat, directions = found[is_flat], directions[is_flat]
        if not is_flat.any():
            return found
        sizes = np.abs(flat.states).max(axis=1, keepdims=True)
        sizes = 0.01 * np.where(sizes > 1e4 * BALANCED, sizes, 1)
        pushes = sizes * directions / np.abs(directions).max(axis=1, keepdims=True)
        stays = np.zeros(len(sizes), bool)
        for way in (1, -1):
            again = newton(self.system, flat.states + way * pushes, flat.values)
            moved = np.abs((again.states - flat.states) / sizes).max(axis=1)
            stays |= (moved > 0.5) & (moved < 2)
        self.met_continuum |= bool(stays.any())
        return joined([found[~is_flat], flat[~stays]])


def newton(system: System, states: np.ndarray, values: np.ndarray, span: Sequence[float] | None = None) -> Found:
    """The fixed point that each start leads to, or NaN. With a `span`, the parameter moves too."""
    size, order = system.size, np.arange(len(states))
    found = Found(*(np.full(like.shape, np.nan) for like in (states, values, states)))
    reluctance = 10 ** np.random.default_rng(0).uniform(-1.5, 1.5, len(states))  # to move the parameter
    for _ in range(STEPS):
        flow = system.at(values)
        (drift, terms), jacobians = flow.balance(states), flow.jacobians(states)
        terms = terms + _times(np.abs(jacobians), np.abs(states))
        inverses = _inverses(jacobians)
        is_finite = np.isfinite(terms).all(axis=1) & (np.abs(states) < LARGEST).all(axis=1)
        is_done = is_finite & (np.abs(drift) <= BALANCED * terms).all(axis=1)
        done = order[is_done]
        found.states[done], found.values[done] = states[is_done], values[is_done]
        found.errors[done] = _times(np.abs(inverses[is_done]), BALANCED * terms[is_done])
        # From the drift to the step in the states and the parameter.
        inverses = np.concatenate([inverses, np.zeros((len(states), 1, size))], axis=1)
        weights = np.c_[1 / _positive(np.abs(states) + np.abs(_times(inverses, drift))[:, :-1]), 0 * values]
        if span is not None:
            weights = np.c_[1 / _positive(np.abs(states)), reluctance[order] / np.ptp(span)]
            along = _times(inverses, -system.by_parameter(states, values, span)) + np.eye(1, size + 1, size)
            shares = along * weights**2 / np.square(along * weights).sum(axis=1, keepdims=True)
            inverses = inverses - along[:, :, None] * (shares[:, None] @ inverses)  # the shortest step of all
        rows = is_finite & ~is_done
        moved = _damped(system, np.c_[states, values][rows], drift[rows], inverses[rows], weights[rows])
        is_alive = np.isfinite(moved).all(axis=1)
        states, values, order = moved[is_alive, :-1], moved[is_alive, -1], order[rows][is_alive]
        if not len(states):
            break
    return found


def _damped(
    system: System, places: np.ndarray, drift: np.ndarray, inverses: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Shorten each step until the next would be shorter, a test that the equations' units do not sway. Else NaN."""
    steps, moved = _times(inverses, drift), np.full(places.shape, np.nan)
    before, rows = np.linalg.norm(steps * weights, axis=1), np.arange(len(places))
    for halving in range(HALVINGS):
        if not len(rows):
            break
        tried = places[rows] - steps[rows] / 3**halving
        # Rounding would otherwise keep a unit from ever reaching an exact 0.
        tried[:, :-1][np.abs(tried[:, :-1]) < 1e-12 * np.abs(places[rows, :-1])] = 0
        after = _times(inverses[rows], system.at(tried[:, -1]).balance(tried[:, :-1])[0])
        is_better = np.linalg.norm(after * weights[rows], axis=1) < before[rows]
        moved[rows[is_better]] = tried[is_better]
        rows = rows[~is_better]
    return moved


def _inverses(matrices: np.ndarray) -> np.ndarray:
    """A change at the level of rounding gives a singular matrix a huge inverse, which marks it as singular."""
    size = matrices.shape[-1]
    rows = np.maximum(np.abs(matrices).max(axis=2, keepdims=True), 1e-100)
    scaled = np.nan_to_num(matrices / rows)
    columns = np.maximum(np.abs(scaled).max(axis=1, keepdims=True), 1e-100)
    jitter = 2e-15 * np.random.default_rng(0).uniform(1, 2, size)
    scaled = scaled / columns + np.diag(jitter)
    scaled[np.linalg.slogdet(scaled).sign == 0] += 1e-12 * np.eye(size)  # one would fail the whole batch
    return np.linalg.inv(scaled) / rows.swapaxes(1, 2) / columns.swapaxes(1, 2)


def _positive(sizes: np.ndarray) -> np.ndarray:
    return np.where(sizes > 0, sizes, 1)


def _distinct(found: Found) -> Found:
    kept, left = [], np.arange(len(found.states))
    while len(left):
        first = left[0]
        near = 1e-10 * np.abs(found.states[first]) + 20 * np.minimum(found.errors[left], 1e3 * found.errors[first])
        near = np.maximum(near, 20 * np.minimum(found.errors[first], 1e-9 * np.abs(found.states[first]).max()))
        is_same = (np.abs(found.states[left] - found.states[first]) <= near).all(axis=1)
        kept.append(first)
        left = left[1:][~(is_same & (found.values[left] == found.values[first]))[1:]]
    return found[kept]


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[:, :, None])[:, :, 0]
