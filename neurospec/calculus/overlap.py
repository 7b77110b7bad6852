"""A search for two inputs with one response, where the determinant's sign does not give them away.

A map can overlap itself across a jump, as r − sign(r) does, across a pole, or by winding round. So Newton's method
goes from one sample towards the response of another. Arriving anywhere but at that other sample proves an overlap.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from neurospec.calculus.chain import Chain, Point
from neurospec.errors import NumericalError
from neurospec.operators.krylov import Inverse

SEARCHED_VALUES, MOST_PAIRS, FEWEST_PAIRS = 2**12, 64, 3
STEPS, DENSE_SIZE = 12, 64
ARRIVED, DISTINCT = 1e-7, 1e-3  # as shares of each unit's range


def shared_response(chain: Chain, inputs: np.ndarray, signs: Callable[[Point], np.ndarray] | None) -> int | None:
    """A sample whose response another input also gives, in about the range that each unit has over the samples.

    With `signs`, which are kept beside the response, that input must have the same ones.
    """
    pairs = min(max(SEARCHED_VALUES // inputs.shape[1], FEWEST_PAIRS), MOST_PAIRS, len(inputs) // 2)
    goals, starts = np.random.default_rng(0).choice(len(inputs), (2, pairs), replace=False)
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    ranges = np.maximum(high - low, np.finfo(float).tiny)
    # Among many units, any sample is the extreme one of some, and another input may need to go a little further.
    low, high = low - np.minimum(abs(low), ranges) / 4, high + np.minimum(abs(high), ranges) / 4

    def rows(points: list[Point], read: Callable[[Point], np.ndarray]) -> np.ndarray:
        return np.concatenate([read(point).reshape(point.count, -1) for point in points])

    with suppress(NumericalError), np.errstate(all="ignore"):  # the search may go where the model has no value
        known, guesses = list(chain.at(inputs[goals])), inputs[starts]
        wanted = rows(known, lambda point: point.fields[chain.target]).reshape(pairs, *chain.image.shape)

        def newton(point: Point) -> np.ndarray:
            miss = point.fields[chain.target] - wanted[point.first : point.first + point.count]
            return Inverse(point.jacobian, DENSE_SIZE).apply(miss)

        if signs:  # so start with them
            guesses = np.where(rows(known, signs) == rows(list(chain.at(guesses)), signs), guesses, -guesses)
        for _ in range(STEPS):
            steps = rows(points := list(chain.at(guesses := guesses.clip(low, high))), newton)
            arrived = (np.abs(steps) / ranges).max(axis=1) < ARRIVED
            is_other = arrived & ((np.abs(guesses - inputs[goals]) / ranges).max(axis=1) > DISTINCT)
            if signs:
                is_other &= (rows(points, signs) == rows(known, signs)).all(axis=1)
            if is_other.any():
                return int(goals[is_other.argmax()])
            if arrived.all():
                break
            guesses = guesses - np.nan_to_num(steps)
    return None
