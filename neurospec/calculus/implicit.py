"""An equation that holds its unknown more than once, so that no single step undoes it.

It is solved only by a route that finds all of its solutions, or shows that it has at most one.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Symbol

from neurospec.calculus.determinant import require_regular
from neurospec.calculus.newton import newton, solve_linear
from neurospec.calculus.one_to_one import CHUNK_VALUES, TINY, Box, is_weakly_coupled, monotonic_stretch
from neurospec.calculus.roots import all_roots
from neurospec.compiler.intervals import Interval
from neurospec.compiler.linearise import InfiniteSlopeError, Linearisation
from neurospec.compiler.scope import Scope
from neurospec.errors import SingularError
from neurospec.operators.algebra import spread
from neurospec.operators.spaces import Space
from neurospec.symbolic import primitives as p
from neurospec.symbolic.jacobian import Jacobians
from neurospec.symbolic.printing import plain

UNKNOWN, TARGET, POOL = p.symbol("unknown()"), p.symbol("target()"), p.symbol("pool()")
STARTS = (0.0, 1.0, 0.01, -1.0, 30.0)
BISECTIONS = 62
MOST_COMBINATIONS = 64  # of the roots of several channels
SOLVED = 1e-7  # the miss, as a share of the target

Known = Mapping[Symbol, np.ndarray]
MakeIsolation = Callable[[Scope, Symbol, list[Symbol], bool], Any]


class Implicit:
    """expr = target, for the `core` of expr, which holds every use of the unknown."""

    def __init__(self, outer: Scope, names: list[Symbol], expr: Expr, core: Expr) -> None:
        self.expr, self.space, self.image = expr, outer.space(core), outer.space(expr)
        self.spaces = {name: outer.space(name) for name in names} | {UNKNOWN: self.space, TARGET: self.image}
        self.scope = _static_scope(outer, self.spaces)
        self.forward = expr.xreplace({core: UNKNOWN})
        # Multiplied out, a ratio of two linear functions is linear, as in (2.3).
        divisor = sympy.Mul(*(1 / f for f in sympy.Mul.make_args(self.forward) if f.is_Pow and f.exp == -1))
        cleared = self.forward * divisor - TARGET * divisor
        own, other = (Jacobians(self.scope.node, UNKNOWN).partial(each) for each in (self.forward, cleared))
        if own is None or other is None:
            raise SingularError(f"{plain(expr)} is the same for many inputs")
        self.slopes, self.cleared_slopes = (Linearisation(self.scope, f, tuple(self.spaces)) for f in (own, other))
        self.miss, self.cleared = (self.scope.tape(list(self.spaces), [e]) for e in (self.forward - TARGET, cleared))
        slopes = [*self.cleared_slopes.slopes, *(pairs.use for pairs in self.cleared_slopes.pairs)]
        self.is_linear = not any(slope.has(UNKNOWN) for slope in slopes)
        self.is_linear &= not self.forward.has(p.Sign, p.Greater, p.GreaterEqual)
        self._is_regular = False

    def by_linear_solve(self, known: Known, target: np.ndarray) -> np.ndarray:
        self._require_regular_somewhere(known, target)
        point = _point(known, np.zeros((len(target), *self.space.shape)), target)
        return -solve_linear(self.cleared_slopes(point), spread(self.cleared(*point.values())[0], self.image))

    def solutions(self, known: Known, target: np.ndarray, box: Box, isolate: MakeIsolation) -> Iterator[np.ndarray]:
        """`box` bounds the known fields and the core. `isolate` solves what is left once a pool's value is given."""
        self._require_regular_somewhere(known, target)
        if not self._pools:
            stretch = monotonic_stretch(self.scope, self.forward, UNKNOWN, box)
            if stretch is None or self.image.size != self.space.size:
                raise SingularError(f"{plain(self.expr)} is not shown to be monotonic, so inputs may share responses")
            yield self._checked(known, self._by_bisection(known, target, stretch), target)
        elif any(pool.is_pairwise for pool in self._pools):
            raise self._unproved()
        elif is_weakly_coupled(self.scope, self.forward, self.slopes.form, UNKNOWN, box):
            yield self._checked(known, self._by_newton(known, target), target)
        elif len(self._pools) == 1 and self._pools[0].operator in (p.SUM, p.MEAN):
            for candidate in self._by_pool(known, target, box[UNKNOWN], isolate):
                yield self._checked(known, candidate, target)
        else:
            raise self._unproved()

    @cached_property
    def _pools(self) -> list[p.Apply]:
        return [use for use in self.forward.atoms(p.Apply) if use.has(UNKNOWN)]

    def _unproved(self) -> SingularError:
        return SingularError(f"nothing shows that only one input gives each value of {plain(self.expr)}")

    def _require_regular_somewhere(self, known: Known, target: np.ndarray) -> None:
        """A map that is singular everywhere, as a ratio with no constant is, shows it at any point."""
        if self._pools and not self._is_regular:
            anywhere = np.random.default_rng(0).uniform(0.5, 1.5, (1, *self.space.shape))
            try:
                require_regular(self.slopes({k: v[:1] for k, v in _point(known, anywhere, target).items()}))
            except InfiniteSlopeError:  # it has no value there
                return
            self._is_regular = True

    def _checked(self, known: Known, found: np.ndarray, target: np.ndarray) -> np.ndarray:
        """NaN unless it gives the target, and the inputs nearby do not."""
        miss = np.abs(self.miss(*known.values(), found, target)[0]).max(axis=(1, 2))
        is_solved = miss <= SOLVED * np.abs(target).max(axis=(1, 2)) + 1e-14
        if not self._pools:
            for way in (-1, 1):
                nearby = found + way * 1e-3 * np.where(np.abs(found) > 1e-9, np.abs(found), 1)
                if (self.miss(*known.values(), nearby, target)[0] == 0)[is_solved].any():
                    raise SingularError(f"{plain(self.expr)} is flat there, so many inputs give the response")
        return np.where(is_solved[:, None, None], found, np.nan)

    def _by_bisection(self, known: Known, target: np.ndarray, stretch: Interval) -> np.ndarray:
        """On a scale that is logarithmic away from 0, so that small and large solutions get as many digits."""

        def is_above(place: np.ndarray) -> np.ndarray:
            return self.miss(*known.values(), TINY * np.sinh(place), target)[0] >= 0

        low, high = (np.arcsinh(end / TINY) + np.zeros((len(target), *self.space.shape)) for end in stretch)
        rises = np.greater(*(self.miss(*known.values(), end, 0 * target)[0] for end in reversed(stretch)))
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            is_past = is_above(middle) == rises
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        return TINY * np.sinh(high)

    def _by_newton(self, known: Known, target: np.ndarray) -> np.ndarray:
        found = np.full((len(target), *self.space.shape), np.nan)
        for start in STARTS:
            candidate = newton(
                lambda guess: self.miss(*known.values(), guess, target)[0],
                lambda guess: self.slopes(_point(known, guess, target)),
                np.full_like(found, start),
            )
            found = np.where(np.isnan(found), candidate, found)
            if np.isfinite(found).all():
                break
        return found

    def _by_pool(
        self, known: Known, target: np.ndarray, bounds: Interval, isolate: MakeIsolation
    ) -> Iterator[np.ndarray]:
        """Given a sum or a mean, each unit is solved by itself. That leaves one equation, in each channel, for it."""
        (pool,) = self._pools
        scope = _static_scope(self.scope, self.spaces | {POOL: self.scope.space(pool)})
        rest, by_unit = self.forward.xreplace({pool: POOL}), isolate(scope, UNKNOWN, [*known, POOL], False)
        pooled, channels = scope.tape([*known, UNKNOWN], [pool]), scope.space(pool).size
        if not rest.has(UNKNOWN) or channels != self.space.shape[0]:
            raise self._unproved()

        def units(samples: np.ndarray, level: np.ndarray) -> np.ndarray:
            given = {name: values[samples] for name, values in known.items()} | {POOL: level}
            found = next(by_unit.solutions(rest, target[samples], given, {}))
            return np.where((found >= bounds.low) & (found <= bounds.high), found, np.nan)

        def gaps(owners: np.ndarray, levels: np.ndarray) -> np.ndarray:
            found, size = np.empty(len(owners)), max(1, CHUNK_VALUES // self.space.size)
            for rows in (slice(start, start + size) for start in range(0, len(owners), size)):
                samples, channel = np.divmod(owners[rows], channels)
                level = np.broadcast_to(levels[rows, None, None], (len(samples), channels, 1))
                (again,) = pooled(*(values[samples] for values in known.values()), units(samples, level))
                found[rows] = again[np.arange(len(samples)), channel, 0] - levels[rows]
            return found

        roots = all_roots(gaps, len(target) * channels)
        if roots is None or (most := max(map(len, roots))) ** channels > MOST_COMBINATIONS:
            raise self._unproved()
        table = np.array([np.r_[found, [np.nan] * (most - len(found))] for found in roots])
        for choice in product(range(most), repeat=channels):
            level = table.reshape(len(target), channels, most)[:, np.arange(channels), choice]
            is_found = np.isfinite(level).all(axis=1)
            candidate = np.full((len(target), *self.space.shape), np.nan)
            if is_found.any():
                candidate[is_found] = units(np.flatnonzero(is_found), level[is_found, :, None])
                yield candidate


def _static_scope(outer: Scope, spaces: Mapping[Symbol, Space]) -> Scope:
    """The same node's parameters and operators, with these fields as its inputs."""
    node = replace(outer.node, inputs={name: str(name) for name in spaces}, variables={}, drifts={}, initial={})
    return Scope(outer.spec, node, spaces, outer.numbers, outer.arrays)


def _point(known: Known, guess: np.ndarray, target: np.ndarray) -> dict[Symbol, np.ndarray]:
    return {**known, UNKNOWN: guess, TARGET: target}
