"""The extent and the period of stable oscillations along a diagram, measured by simulation."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neurospec.analysis.bifurcation.atlas import Atlas
from neurospec.analysis.bifurcation.system import System
from neurospec.compiler.scope import Scope
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Status
from neurospec.symbolic import primitives as p

VALUES, FEWER_VALUES = 48, 12  # of the parameter; fewer where each needs a simulation of its own
PUSH = 0.04  # off an unstable fixed point, in spreads
FIRST_PERIODS, DOUBLINGS = 10, 3  # the first simulation's length, and how often it is doubled for those not settled
MOMENTS_A_PERIOD, MOST_VALUES = 40, 4e7
SETTLED = 1e-3  # the mean difference between the first period and the last, as a share of the extent
MOST_TURNS = 8  # how often a unit may rise through its middle value in one period
PHASES = 160  # at which a cycle is kept
FADING_FROM_REST, FADING_FROM_CYCLE = 0.5, 0.9
FAINTEST = 1e-3  # a swing below this, in spreads, counts as rest
TOLERANCE = 1e-5


@dataclass(frozen=True)
class Cycles:
    """The stable oscillations along a diagram. Each array has one row for each cycle, in order of `values`.

    Attributes:
        values: the value of the parameter for each cycle.
        periods: the period of each cycle, in the spec's unit of time.
        low: each unit's least value over the cycle, by `node.state`.
        high: each unit's greatest value over the cycle, by `node.state`.
        orbits: each state through one period, by `node.state`, with the shape (cycle, phase, ...).
        unsettled: the values of the parameter at which the state had neither come to rest nor repeated itself when
            the simulations ended. This happens in chaos, and very near a bifurcation.
    """

    values: np.ndarray
    periods: np.ndarray
    low: dict[str, np.ndarray]
    high: dict[str, np.ndarray]
    orbits: dict[str, np.ndarray]
    unsettled: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        text = "No stable cycle was found."
        if len(self):
            text = (
                f"Stable cycles were found at {len(set(self.values))} values from {self.values[0]:.4g} to "
                f"{self.values[-1]:.4g}, with periods from {self.periods.min():.4g} to {self.periods.max():.4g}."
            )
        if len(self.unsettled):
            text += (
                f" At {len(self.unsettled)} of the values from {self.unsettled[0]:.4g} to {self.unsettled[-1]:.4g}, "
                "the state neither came to rest nor repeated itself in the time given."
            )
        return text


class Run(NamedTuple):
    value: float
    start: np.ndarray
    fading: float  # its swing is dying away if it shrinks to this share from one stretch of time to the next


class Orbit(NamedTuple):
    value: float
    period: float
    states: np.ndarray  # (phase, size)


def find_cycles(atlas: Atlas) -> Cycles:
    """Start beside each fixed point with two growing modes, and then carry each cycle found to the other values."""
    system, spread = atlas.system, atlas.curve.spread
    values, starts, periods = _unstable_points(atlas) if system.is_small else ([], [], [])
    period = float(np.quantile(periods or [0], 0.3))
    push = PUSH * spread * np.resize([1, -0.7, -0.9, 0.6, 0.8], system.size)
    runs = [Run(value, start + push, FADING_FROM_REST) for value, start in zip(values, starts, strict=True)]
    orbits: list[Orbit] = []
    for doubling in range(DOUBLINGS + 1):
        if not runs:
            break
        found, runs = _settle(system, spread, runs, FIRST_PERIODS * 2**doubling, period)
        if found and not orbits and doubling < DOUBLINGS:
            for value in np.setdiff1d(_grid(atlas), [*(orbit.value for orbit in found), *(run.value for run in runs)]):
                nearest = found[np.argmin([abs(orbit.value - value) for orbit in found])]
                runs.append(Run(value, nearest.states[0], FADING_FROM_CYCLE))
        orbits += found
    unsettled = [run.value for run in runs]
    orbits = _distinct(sorted(orbits, key=lambda orbit: orbit.value))
    states = np.reshape([orbit.states for orbit in orbits], (len(orbits), PHASES, system.size))
    phases = system.fields(states.reshape(-1, system.size))
    return Cycles(
        np.array([orbit.value for orbit in orbits]),
        np.array([orbit.period for orbit in orbits]),
        system.fields(states.min(axis=1)),
        system.fields(states.max(axis=1)),
        {name: field.reshape(*states.shape[:2], *field.shape[1:]) for name, field in phases.items()},
        np.setdiff1d(unsettled, [orbit.value for orbit in orbits]),
    )


def _grid(atlas: Atlas) -> np.ndarray:
    """Even steps, and some values between each two bifurcations, however close those are."""
    low, high = sorted(atlas.curve.span)
    count = VALUES if atlas.system.takes_many_values else FEWER_VALUES
    marks = np.unique([low, high, *(crossing.point.value for _, crossing in atlas.bifurcations())])
    counts = np.ceil(count * np.diff(marks) / (high - low)).astype(int)
    stretches = zip(pairwise(marks), counts, strict=True)
    return np.concatenate([start + (np.arange(n) + 0.5) / n * (stop - start) for (start, stop), n in stretches])


def _unstable_points(atlas: Atlas) -> tuple[list[float], list[np.ndarray], list[float]]:
    """Their values of the parameter, their states, and the periods that their eigenvalues suggest."""
    values, starts, periods, grid = [], [], [], _grid(atlas)
    for path in atlas.paths:
        for first, second in pairwise(path.points):
            # At a bifurcation, rounding decides the count.
            roots = max(first.roots, second.roots, key=lambda roots: np.abs(roots.real).min())
            growing = roots[roots.real > 0]
            if len(growing) < 2:
                continue
            for value in grid[(grid - first.value) * (grid - second.value) < 0]:
                share = (value - first.value) / (second.value - first.value)
                values.append(float(value))
                starts.append((first.place + share * (second.place - first.place))[:-1])
                periods.append(2 * np.pi / np.sqrt(abs(growing[0] * growing[1])))
    return values, starts, periods


def _settle(
    system: System, spread: np.ndarray, runs: list[Run], periods: int, period: float
) -> tuple[list[Orbit], list[Run]]:
    """The cycles that the runs reach in this time, and the runs that have neither repeated nor come to rest."""
    moments = int(min(MOMENTS_A_PERIOD * periods / 2, MOST_VALUES / (len(runs) * system.size)))
    times = np.linspace(periods / 2, periods, moments) * period
    courses = _courses(system, np.array([run.value for run in runs]), np.array([run.start for run in runs]), times)
    orbits, going_on = [], []
    for run, course in zip(runs, courses, strict=True):
        early, late = (np.ptp(half, axis=0) / spread for half in np.array_split(course, 2))
        swings = late.max() > max(FAINTEST, run.fading * early.max())
        orbit = _orbit(run.value, times, course, int(late.argmax())) if swings else None
        if orbit:
            orbits.append(orbit)
        elif swings or _is_slow(course, spread):
            going_on.append(run._replace(start=course[-1]))
    return orbits, going_on


def _is_slow(course: np.ndarray, spread: np.ndarray) -> bool:
    """Whether it has made one wide swing at most, and may be on a cycle that is much longer than was expected."""
    steps = np.abs(np.diff(course, axis=0)).sum(axis=0) / spread
    return bool(0.3 < steps.max() < 2.5 * (np.ptp(course, axis=0) / spread).max())


def _orbit(value: float, times: np.ndarray, course: np.ndarray, unit: int) -> Orbit | None:
    """The last period, if the course repeats itself."""
    from scipy.interpolate import CubicSpline

    level = (course[:, unit].min() + course[:, unit].max()) / 2
    watched = CubicSpline(times, course[:, unit] - level)
    rises = watched.roots(extrapolate=False)
    rises = rises[watched(rises, 1) > 0]
    smooth, extent = CubicSpline(times, course), np.ptp(course, axis=0)

    def stretch(ends: np.ndarray) -> np.ndarray:
        return smooth(np.linspace(ends[0], ends[1], PHASES, endpoint=False))

    def difference(first: np.ndarray, second: np.ndarray) -> float:
        return (np.abs(stretch(first) - stretch(second)).mean(axis=0) / (extent + 1e-3 * extent.max())).max()

    for turns in range(1, min(MOST_TURNS + 1, (len(rises) + 1) // 2)):
        ends = rises[(len(rises) - 1) % turns :: turns]
        if difference(ends[-3:-1], ends[-2:]) <= 10 * SETTLED:
            has_settled = difference(ends[:2], ends[-2:]) <= SETTLED
            return Orbit(value, ends[-1] - ends[-2], stretch(ends[-2:])) if has_settled else None
    return None


def _distinct(orbits: list[Orbit]) -> list[Orbit]:
    kept: list[Orbit] = []
    for orbit in orbits:
        near = 0.05 * np.ptp(orbit.states, axis=0).max()
        others = [other.states for other in kept if other.value == orbit.value]
        if not any(np.abs(other.max(axis=0) - orbit.states.max(axis=0)).max() < near for other in others):
            kept.append(orbit)
    return kept


def _courses(system: System, values: np.ndarray, starts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(sample, time, size), which is NaN for a sample that fails."""
    if len(values) > 1 and not system.takes_many_values:
        return np.concatenate([_courses(system, values[[k]], starts[[k]], times) for k in range(len(values))])
    flow = system.at(values)
    scope, node = flow.equations.scope, flow.equations.node
    given = {state: p.symbol(f"start({state})") for state in node.states}
    node = replace(node, inputs={**node.inputs, **{name: str(name) for name in given.values()}}, initial=given)
    spaces = scope.inputs | dict(zip(given.values(), system.stack.spaces, strict=True))
    dynamics = Dynamics(Scope(scope.spec, node, spaces, scope.numbers, scope.arrays), lambda tape: tape)
    inputs = [np.broadcast_to(field, (len(values), *field.shape[1:])) for field in flow.inputs]
    inputs += system.stack.split(starts)
    solution = system.backend.time_course(dynamics, inputs, len(values), times, Settings(tolerance=TOLERANCE))
    return np.where((solution.status == Status.DONE)[:, None, None], solution.state[..., : system.size], np.nan)
