"""Where eigenvalues cross the imaginary axis along a branch, and what kind of bifurcation each crossing is.

The real parts, sorted, are continuous along a smooth branch, so each crossing is a root of one of them. Unlike the
trace or the bialternate product, they do not vanish at a saddle whose eigenvalues sum to 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from neurospec.analysis.bifurcation.curve import Curve, Point
from neurospec.calculus.spectrum import in_order

NARROW = 1e-7  # a crossing is bracketed this closely, in scaled units, and then interpolated
SHORTEST = 2e-6  # no stretch of a branch that is shorter than this is searched for more crossings
SINGULAR = 1e-5  # this near to a branch point, Newton's method may fail
AT_A_TIP = 1e-3  # a turn with no crossing this near it is the tip of a pitchfork
CAUTION = 3  # a real part may bend this many times as sharply between points as it does across them


@dataclass(frozen=True)
class Crossing:
    kind: str
    point: Point
    modes: int  # how many eigenvalues, or complex pairs, cross together. At the tip of a pitchfork, none
    frequency: float = 0.0  # in radians a unit of time


def real_parts(first: Point, second: Point) -> tuple[np.ndarray, np.ndarray]:
    """Equally many of each point's, without those that are neutral at either."""
    count = min(len(first.roots), len(second.roots))
    neutral = max(_neutral(first), _neutral(second))
    return _without(first.roots[:count], neutral).real, _without(second.roots[:count], neutral).real


def crossed(first: Point, second: Point) -> np.ndarray:
    """The ranks of the real parts that change sign."""
    before, after = real_parts(first, second)
    return np.flatnonzero(np.sign(before) * np.sign(after) < 0)


def turns(first: Point, second: Point) -> bool:
    return first.heading * second.heading < 0


def bracket(curve: Curve, first: Point, second: Point) -> tuple[Point, Point, float] | None:
    """Two close points round a crossing or a turn, and its share of the way between them.

    None if no branch joins the two points, as when a step has jumped the gap between two that nearly touch.
    """
    ranks, neutral = crossed(first, second), max(_neutral(first), _neutral(second))

    def level(point: Point) -> float:
        if not len(ranks):
            return float(point.tangent[-1])
        parts = _without(in_order(point.raw_roots[0], 0.0), neutral).real
        return float(parts[min(ranks[0], len(parts) - 1)])

    before, last = np.sign(level(first)), np.inf
    while True:
        length = curve.distance(first.place, second.place)
        share = level(first) / (level(first) - level(second))
        if length <= (NARROW if len(ranks) else SINGULAR):
            return first, second, share
        # Aiming a little past the root closes the bracket from both sides. A jump at a kink needs halving.
        aim = np.clip(share + np.copysign(0.01, 0.5 - share), 0.01, 0.99) if length < 0.7 * last else 0.47
        middle, last = curve.between(first, second, aim), length
        if middle is None:
            return (first, second, share) if length <= SINGULAR else None
        first, second = (middle, second) if np.sign(level(middle)) == before else (first, middle)


def refined(curve: Curve, points: Sequence[Point], shortest: float = SHORTEST) -> list[Point]:
    """With points added until no pair of crossings is likely to hide between two, and no two share a stretch."""
    points, index = list(points), 0
    while index < len(points) - 1:
        first, second = points[index : index + 2]
        middle = None
        if curve.distance(first.place, second.place) > shortest and _may_hide_more(curve, points, index):
            middle = curve.between(first, second, 0.47)
        if middle is None:
            index += 1
        else:
            points.insert(index + 1, middle)
            index = max(index - 1, 0)
    return points


def with_crossings(curve: Curve, points: Sequence[Point]) -> tuple[list[Point], list[Crossing]]:
    """The points of a refined branch with its bifurcations among them, and those."""
    points = _off_the_axis(curve, points)
    merged, found = points[:1], []
    for first, second in pairwise(points):
        if len(crossed(first, second)) or turns(first, second):
            found.append(_crossing(curve, first, second))
            merged.append(found[-1].point)
        merged.append(second)
    return merged, found


def _crossing(curve: Curve, first: Point, second: Point) -> Crossing:
    ranks, turned = crossed(first, second), turns(first, second)
    before, after, share = bracket(curve, first, second) or (first, second, 0.5)
    point = Point(before.system, before.place + share * (after.place - before.place), second.place - first.place, 0)
    point.roots = (before if share < 0.5 else after).roots
    if before.is_across_a_kink_from(after):
        return Crossing("fold" if turned else "kink", point, max(len(ranks), 1))
    if not len(ranks):
        return Crossing("branch", point, 0)
    roots = _without(point.roots, max(_neutral(first), _neutral(second)))
    root = roots[min(ranks[0], len(roots) - 1)]
    # Rounding can split a double real eigenvalue into a complex pair.
    if len(ranks) > 1 and abs(root.imag) > 1e-9 * np.abs(point.roots).max() + 10 * abs(root.real):
        return Crossing("hopf", point, len(ranks) // 2, abs(root.imag))
    return Crossing("fold" if turned and len(ranks) == 1 else "branch", point, len(ranks))


def _may_hide_more(curve: Curve, points: Sequence[Point], index: int) -> bool:
    first, second = points[index : index + 2]
    ranks, length = crossed(first, second), curve.distance(first.place, second.place)
    if turns(first, second) and len(ranks) != 1:
        return length > AT_A_TIP
    before, after = real_parts(first, second)
    if len(ranks) > 1 and np.ptp(before[ranks] / (before - after)[ranks]) > 1e-4:
        return True
    # A parabola from a to b reaches 0 on the way if it sags by more than (√a + √b)²/4.
    room = (np.sqrt(np.abs(before)) + np.sqrt(np.abs(after))) ** 2
    neutral = max(_neutral(first), _neutral(second))
    for start in range(max(index - 1, 0), min(index + 1, len(points) - 2)):
        three = points[start : start + 3]
        count = min(len(point.roots) for point in three)
        parts = np.array([_without(point.roots[:count], neutral).real for point in three])
        gaps = np.array([curve.distance(a.place, b.place) for a, b in pairwise(three)])
        bend = np.diff(np.diff(parts, axis=0) / gaps[:, None], axis=0)[0] / gaps.sum()
        if (CAUTION * np.abs(bend) * length**2 > room[: len(bend)]).any():
            return True
    return False


def _off_the_axis(curve: Curve, points: Sequence[Point]) -> list[Point]:
    """Without the points that lie within rounding of a crossing, which would hide its change of sign."""
    kept, doubtful = list(points[:1]), list[Point]()
    for point in points[1:]:
        is_on_axis = _neutral(point) > _neutral(kept[-1]) or (kept[-1].heading and not point.heading)
        if is_on_axis and curve.distance((doubtful or [point])[0].place, point.place) < 0.03:
            doubtful.append(point)
        else:
            kept += [*doubtful, point] if is_on_axis else [point]
            doubtful = []
    return kept + doubtful


def _neutral(point: Point) -> int:
    return int((point.roots.real == 0).sum())


def _without(roots: np.ndarray, neutral: int) -> np.ndarray:
    return np.delete(roots, np.argsort(np.abs(roots.real))[:neutral]) if neutral else roots
