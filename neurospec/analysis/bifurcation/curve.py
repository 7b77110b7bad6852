"""The curves of fixed points, in the space of the states and the parameter, and how to land on one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurospec.analysis.bifurcation.search import BALANCED, Found
from neurospec.analysis.bifurcation.system import NEUTRAL, System
from neurospec.calculus.spectrum import in_order
from neurospec.errors import NumericalError, SpecError
from neurospec.operators.krylov import preconditioner

NEWTON_STEPS = 10
ARRIVED = 1e-10  # the last step of Newton's method, in scaled units
UPRIGHT = 1e-9  # a tangent with less than this along the parameter goes neither up nor down

Solve = Callable[[np.ndarray], np.ndarray]
Bordered = tuple[Solve, np.ndarray]


@dataclass(eq=False)
class Point:
    system: System
    place: np.ndarray  # the states, and then the parameter
    tangent: np.ndarray  # of length 1 once scaled
    heading: int  # 1 if the parameter rises along the tangent, -1 if it falls, and otherwise 0

    @property
    def value(self) -> float:
        return float(self.place[-1])

    @cached_property
    def raw_roots(self) -> tuple[np.ndarray, float]:
        return self.system.at(self.value).raw_roots(self.place[:-1])

    @cached_property
    def roots(self) -> np.ndarray:
        return in_order(*self.raw_roots)

    def is_across_a_kink_from(self, other: "Point") -> bool:
        here, there = (self.system.at(point.value).sides(point.place[:-1]) for point in (self, other))
        return bool((here != there).any())

    def reversed(self) -> "Point":
        turned = Point(self.system, self.place, -self.tangent, -self.heading)
        vars(turned).update({name: value for name, value in vars(self).items() if name == "raw_roots"})
        return turned


class Curve:
    """Lengths are scaled, so that the parameter's range is 1 and so is the spread of each state."""

    def __init__(self, system: System, span: Sequence[float], seeds: Found) -> None:
        self.system, self.span = system, span
        self.centre = np.median(seeds.states, axis=0)
        self.spread = _spread(system, seeds)
        self.along_parameter = np.eye(1, system.size + 1, system.size)[0]

    def scale(self, place: np.ndarray) -> np.ndarray:
        """It grows far from the seeds, so that a branch which runs off to infinity takes few steps."""
        far = 5 * (np.abs(place[..., :-1] - self.centre) - self.spread)
        return np.concatenate([np.maximum(self.spread, far), np.ptp(self.span) + 0 * place[..., -1:]], axis=-1)

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        return float(np.linalg.norm((second - first) / self.scale(first)))

    def at_value(self, guess: np.ndarray, forwards: np.ndarray | None = None) -> Point | None:
        """The fixed point near `guess` with the same value of the parameter."""
        point = self.land(guess, self.along_parameter)
        if point and forwards is not None and point.tangent @ (forwards / self.scale(guess) ** 2) < 0:
            return point.reversed()
        return point

    def between(self, first: Point, second: Point, share: float) -> Point | None:
        chord = second.place - first.place
        guess = first.place + share * chord
        point = self.land(guess, chord)
        is_near = point and self.distance(guess, point.place) <= 0.3 * self.distance(first.place, second.place)
        return point if is_near else None

    def land(self, guess: np.ndarray, forwards: np.ndarray, steps: int = NEWTON_STEPS) -> Point | None:
        """Newton's method, at right angles to `forwards`. None if it fails."""
        scale = self.scale(guess)
        normal = _unit(forwards / scale)
        if not self.system.takes_many_values and abs(normal[-1]) > 0.3 * np.abs(normal).max():
            normal = np.sign(normal[-1]) * self.along_parameter  # so that operators are built for one value only
        place, last = guess, np.inf
        try:
            for _ in range(steps):
                drift, terms = (part[0] for part in self.system.at(place[-1]).balance(place[None, :-1]))
                if not np.isfinite(drift).all():
                    return None
                solve, slopes = self._bordered(place, scale, normal)
                allowed = 1e-8 * (terms + slopes) if last <= ARRIVED else BALANCED * (terms + slopes / 10)
                if (np.abs(drift) <= allowed).all():
                    return self._point(place, scale, solve)
                step = solve(np.r_[drift, 0])
                step[-1] *= abs(normal[-1]) != 1  # exactly, since the value may be the last that is valid
                length = np.abs(step).max()
                if not length < 1.5 * last:
                    return None
                place, last = place - step * scale, length
                place[:-1][np.abs(place[:-1]) < 1e-14 * scale[:-1]] = 0  # or rounding would pick the side of a kink
        except (NumericalError, SpecError):  # the equations have no value here
            return None
        return None

    def tangent_at(self, place: np.ndarray, forwards: np.ndarray) -> Point:
        """The direction in which the drift stays as it is, at a place that need not be a fixed point."""
        scale = self.scale(place)
        return self._point(place, scale, self._bordered(place, scale, _unit(forwards / scale))[0])

    def scaled_jacobian(self, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By the scaled states and parameter, with each row divided by its largest entry; and those divisors."""
        states, value = place[None, :-1], place[-1]
        by_parameter = self.system.by_parameter(states, value, self.span)[0]
        matrix = np.c_[self.system.at(value).jacobians(states)[0], by_parameter] * self.scale(place)
        rows = np.abs(matrix).max(axis=1)
        rows[rows == 0] = 1
        return matrix / rows[:, None], rows

    def _point(self, place: np.ndarray, scale: np.ndarray, solve: Solve) -> Point:
        tangent = _unit(solve(self.along_parameter))
        heading = int(np.sign(tangent[-1])) if abs(tangent[-1]) > UPRIGHT else 0
        return Point(self.system, place, tangent * scale, heading)

    def _bordered(self, place: np.ndarray, scale: np.ndarray, normal: np.ndarray) -> Bordered:
        """What gives a scaled step from a change in the drift and a distance along `normal`; and each drift's slope."""
        if not self.system.is_small:
            return self._bordered_without_matrix(place, scale, normal)
        from scipy.linalg import lstsq

        jacobian, rows = self.scaled_jacobian(place)
        matrix, rows = np.r_[jacobian, normal[None]], np.r_[rows, 1]
        if not np.isfinite(matrix).all():
            raise NumericalError("The Jacobian is not finite.")

        def solve(right: np.ndarray) -> np.ndarray:
            return lstsq(matrix, right / rows, NEUTRAL, check_finite=False, lapack_driver="gelsy")[0]

        return solve, rows[:-1]

    def _bordered_without_matrix(self, place: np.ndarray, scale: np.ndarray, normal: np.ndarray) -> Bordered:
        from scipy.sparse.linalg import LinearOperator, gmres

        states, value = place[None, :-1], place[-1]
        restoring = self.system.at(value).restoring(states)
        shape = (1, *restoring.source.shape)
        column = self.system.by_parameter(states, value, self.span)[0] * scale[-1]
        leaks = np.abs(np.broadcast_to(preconditioner(restoring), shape)).ravel()
        rows = np.r_[-np.maximum(leaks, 1e-3 * np.median(leaks)) * scale[:-1], 1]

        def apply(step: np.ndarray) -> np.ndarray:
            change = column * step[-1] - restoring.apply((step[:-1] * scale[:-1]).reshape(shape)).ravel()
            return np.r_[change, normal @ step] / rows

        def solve(right: np.ndarray) -> np.ndarray:
            operator = LinearOperator((len(place), len(place)), apply, dtype=float)
            step, failed = gmres(operator, right / rows, rtol=1e-7, restart=120, maxiter=4)
            if failed:
                raise NumericalError("The linear solve did not converge.")
            return step

        return solve, -rows[:-1]


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def _spread(system: System, seeds: Found) -> np.ndarray:
    """How widely each unit ranges. A spread that is too small only costs steps, so outliers are left out."""
    low, high = np.percentile(seeds.states, [10, 90], axis=0)
    noise = 1e5 * np.median(seeds.errors, axis=0)
    spread = np.zeros(system.size)
    for measure in (high - low, np.ptp(seeds.states, axis=0), np.abs(seeds.states).max(axis=0)):
        spread = np.where(spread > noise, spread, measure)
    spread = np.where(spread > noise, spread, 0)
    for units in system.stack.split(spread):
        # Like units share one scale, which keeps their symmetry. So do those that the seeds found at rest.
        units[(units == 0) | (units > units.max() / 30) | (not system.is_small)] = units.max() or 1
    return spread if system.is_small else spread * _linear_range(system, seeds, spread)


def _linear_range(system: System, seeds: Found, spread: np.ndarray) -> float:
    """How many spreads the state can move before its Jacobian changes. A faint stimulus says little of the scale."""
    flow, random = system.at(seeds.values[0]), np.random.default_rng(0)
    restoring = flow.restoring(seeds.states)
    push, probe = spread * random.normal(size=(2, 1, system.size))
    probe = probe.reshape(1, *restoring.source.shape)
    here = restoring.apply(probe)
    for factor in 10.0 ** np.arange(13):
        there = flow.restoring(seeds.states + factor * push).apply(probe)
        if not np.linalg.norm(there - here) < 1e-3 * np.linalg.norm(here):
            return factor
    return 1.0
