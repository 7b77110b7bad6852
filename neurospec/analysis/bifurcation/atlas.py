"""Gathers the branches through a set of fixed points, and those that split off from them, each once."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neurospec.analysis.bifurcation.crossings import AT_A_TIP, SHORTEST, SINGULAR, Crossing, refined, with_crossings
from neurospec.analysis.bifurcation.curve import Point
from neurospec.analysis.bifurcation.following import Follower

MOST_BRANCHES = 32
FEW_UNITS = 4  # in a state with more, copies of a branch that differ only in the order of the units count as one
SAME = 1e-5
SIDESTEPS = (0.02, 2e-3, 2e-4)  # scaled distances from a branch point at which to look for the other branch


@dataclass(frozen=True)
class Path:
    points: list[Point]
    crossings: list[Crossing]
    ends: tuple[str, str]


class Atlas:
    def __init__(self, follower: Follower, stop_after: int | None) -> None:
        self.follower, self.curve, self.system = follower, follower.curve, follower.curve.system
        self.stop_after = stop_after
        self.paths: list[Path] = []
        self.is_full = False
        self._places: list[np.ndarray] = []

    def explore(self, seeds: np.ndarray) -> None:
        """`seeds` are places on branches. Those that split off come first, being the likeliest to matter."""
        waiting = deque(seeds)
        while waiting:
            place = waiting.popleft()
            if self._knows(place):
                continue
            if len(self.paths) == MOST_BRANCHES:
                self.is_full = True
                return
            start = self.curve.at_value(place, self.curve.along_parameter * np.diff(self.curve.span))
            if start and (path := self._through(start)):
                self.paths.append(path)
                self._places.append(np.array([point.place for point in path.points]))
                own = (crossing for index, crossing in self.bifurcations() if index == len(self.paths) - 1)
                splits = [crossing for crossing in own if crossing.kind in ("branch", "kink")]
                if self.system.is_small:
                    waiting.extendleft(place for crossing in splits for place in self._beside(crossing))

    def bifurcations(self) -> Iterator[tuple[int, Crossing]]:
        """With their branches. A branch point lies on several, and on some it looks like a fold."""
        found = [(index, crossing) for index, path in enumerate(self.paths) for crossing in path.crossings]
        shared: list[np.ndarray] = []
        for index, crossing in sorted(found, key=lambda pair: (pair[1].kind != "branch", not pair[1].modes)):
            place = self._sorted(crossing.point.place)
            reach = SINGULAR if crossing.modes and crossing.kind != "fold" else AT_A_TIP
            if crossing.kind == "hopf" or not any(self.curve.distance(place, other) < reach for other in shared):
                yield index, crossing
                if crossing.kind in ("branch", "kink"):
                    shared.append(place)

    def _through(self, start: Point) -> Path | None:
        points, end = self.follower.follow(start, self.stop_after)
        beginning = end
        if end != "closed":
            earlier, beginning = self.follower.follow(start.reversed(), self.stop_after)
            points = [point.reversed() for point in earlier[:0:-1]] + points
        # A seed at a fold or a branch point can pass for new when it is not.
        samples = [points[len(points) * part // 5].place for part in range(1, 5)]
        if self.paths and all(map(self._knows, samples)):
            return None
        points = refined(self.curve, points, SHORTEST if self.system.is_small else 100 * SHORTEST)
        return Path(*with_crossings(self.curve, points), (beginning, end))

    def _sorted(self, places: np.ndarray) -> np.ndarray:
        places = places.copy()
        for start, stop in zip(self.system.stack.ends, self.system.stack.ends[1:], strict=False):
            if stop - start > FEW_UNITS:
                places[..., start:stop].sort()
        return places

    def _knows(self, place: np.ndarray) -> bool:
        """Whether a fixed point lies on a branch that has been followed, or on a copy of one."""
        target, scale = self._sorted(place), self._sorted(self.curve.scale(place))
        marks = (crossing.point.place for path in self.paths for crossing in path.crossings)
        if any(np.abs((self._sorted(mark) - target) / scale).max() < SIDESTEPS[-1] / 2 for mark in marks):
            return True
        for places in self._places:
            before, after = places[:-1, -1] - place[-1], places[1:, -1] - place[-1]
            for index in np.flatnonzero((before * after <= 0) & (before != after)):
                first, chord = places[index], places[index + 1] - places[index]
                guess = first + chord * before[index] / (before[index] - after[index])
                guess[-1] = place[-1]
                if np.abs((self._sorted(guess) - target) / scale).max() > 2 * np.abs(chord / scale).max() + SAME:
                    continue
                point = self.curve.land(guess, self.curve.along_parameter, steps=25)
                if point and np.abs((self._sorted(point.place) - target) / scale).max() < SAME:
                    return True
        return False

    def _beside(self, crossing: Crossing) -> Iterator[np.ndarray]:
        """Places on the other branches through a branch point."""
        curve, point = self.curve, crossing.point
        scale = curve.scale(point.place)
        along = point.tangent / scale
        matrix = np.r_[curve.scaled_jacobian(point.place)[0], [along / np.linalg.norm(along)]]
        flat = np.linalg.svd(matrix)[2][-max(crossing.modes, 1) :]
        # Where symmetry gives several flat directions, branches leave along those centred on a unit or between two.
        patterns = flat.T @ flat
        first = int(patterns.diagonal().argmax())
        second = int(np.argsort(patterns[first])[-2])
        directions = [patterns[first], patterns[first] + patterns[second]][: len(flat)]
        for direction in (way * each / np.abs(each).max() * scale for each in directions for way in (1, -1)):
            for sidestep in SIDESTEPS:
                found = curve.land(point.place + sidestep * direction, direction, steps=25)
                if found and self.follower.low <= found.value <= self.follower.high:
                    yield found.place
                    break
