"""Follows one branch by pseudo-arclength continuation, round its folds and across kinks."""

from collections.abc import Callable

import numpy as np

from neurospec.analysis.bifurcation.crossings import bracket, crossed, turns
from neurospec.analysis.bifurcation.curve import Curve, Point

FIRST_STEP, SHORTEST_STEP = 3.1e-3, 1e-10  # scaled, and not round, so that no step lands on a round value
AT_A_CORNER = 2e-7
SHARPEST_TURN = 0.25  # radians in one step
FARTHEST = 1e8  # in spreads, beyond which a branch counts as unbounded
MOST_POINTS, STALLED = 3000, 150


class Follower:
    def __init__(self, curve: Curve, limits: np.ndarray, longest_step: float, on_step: Callable[[int], None]) -> None:
        self.curve, self.limits, self.longest_step, self.on_step = curve, limits, longest_step, on_step
        self.low, self.high = sorted(curve.span)

    def follow(self, start: Point, stop_after: int | None) -> tuple[list[Point], str]:
        """The points from `start` along its tangent, and why they end."""
        points, step, passed = [start], FIRST_STEP, 0
        while len(points) < MOST_POINTS:
            last = points[-1]
            if (last.value <= self.low and last.heading < 0) or (last.value >= self.high and last.heading > 0):
                return points, "range"
            point = self._step(last, step)
            if point is None and step < AT_A_CORNER:
                point = self._round_a_corner(last, step)
                step = step if point is None else FIRST_STEP / 8
            if point is None:
                step /= 2
                if step < SHORTEST_STEP:
                    return points, "lost"
                continue
            if len(points) > 3 and self._passes(start, last, point):
                return [*points, start], "closed"
            points.append(point)
            self.on_step(1)
            state = point.place[:-1]
            if (state < self.limits[0]).any() or (state > self.limits[1]).any():
                return points, "within"
            if (np.abs(state - self.curve.centre) > FARTHEST * self.curve.spread).any():
                return points, "unbounded"
            if len(points) > STALLED and self._is_near(points[-STALLED], point, FIRST_STEP / 10):
                return points, "lost"
            passed += bool(len(crossed(last, point)))
            if passed == stop_after:
                return points, "stop_after"
            turn = self._angle(last, point)
            step = min(step * np.clip(0.5 * SHARPEST_TURN / max(turn, 1e-9), 0.7, 2), self.longest_step)
        return points, "length"

    def _ahead(self, point: Point, step: float) -> np.ndarray:
        """No state, nor the parameter, moves by more than `step`."""
        return step * point.tangent / np.abs(point.tangent / self.curve.scale(point.place)).max()

    def _step(self, last: Point, step: float) -> Point | None:
        curve, move = self.curve, self._ahead(last, step)
        guess = last.place + move
        edge = np.clip(guess[-1], self.low, self.high)
        if edge == guess[-1]:
            point = curve.land(guess, move)
        else:
            guess = np.r_[last.place[:-1] + move[:-1] * (edge - last.value) / move[-1], edge]
            point = curve.at_value(guess, move)
        if point is None or not self.low <= point.value <= self.high or not self._angle(last, point) <= SHARPEST_TURN:
            return None
        if curve.distance(guess, point.place) > SHARPEST_TURN * curve.distance(last.place, guess) + 1e-12:
            return None
        # An odd crossing with no turn is a branch point, unless the step has jumped to another branch.
        is_doubtful = len(crossed(last, point)) % 2 and not turns(last, point)
        return None if is_doubtful and bracket(curve, last, point) is None else point

    def _round_a_corner(self, last: Point, step: float) -> Point | None:
        """Just past a kink the Jacobian gives the new direction, or its opposite, which leads back across the kink."""
        curve = self.curve
        beyond = Point(last.system, last.place + self._ahead(last, 2 * step), last.tangent, last.heading)
        if not beyond.is_across_a_kink_from(last):
            return None
        # The corner may be a right angle, so the new tangent is sought along another direction too.
        aside = curve.scale(last.place) * np.random.default_rng(0).normal(size=len(last.place))
        beyond = curve.tangent_at(beyond.place, last.tangent + 0.1 * aside / np.sqrt(len(aside)))
        for length in (4 * step, 40 * step, 400 * step):
            for way in (beyond, beyond.reversed()):
                move = self._ahead(way, length)
                point = curve.land(way.place + move, move)
                if point and point.is_across_a_kink_from(last) and self._is_near(last, point, 2 * length):
                    return point
        return None

    def _is_near(self, first: Point, second: Point, step: float) -> bool:
        return np.abs((second.place - first.place) / self.curve.scale(first.place)).max() < step

    def _angle(self, first: Point, second: Point) -> float:
        before, after = np.array([first.tangent, second.tangent]) / self.curve.scale(first.place)
        return float(np.arccos(np.clip(before @ after / np.linalg.norm(before) / np.linalg.norm(after), -1, 1)))

    def _passes(self, start: Point, last: Point, point: Point) -> bool:
        chord, offset = np.array([point.place - last.place, start.place - last.place]) / self.curve.scale(last.place)
        share = offset @ chord / (chord @ chord)
        if not (0 < share <= 1 and np.linalg.norm(offset - share * chord) < 0.1 * np.linalg.norm(chord)):
            return False
        again = self.curve.between(last, point, share)
        return again is not None and self.curve.distance(again.place, start.place) < 1e-6
