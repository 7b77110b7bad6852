"""A search for two inputs with one response, where the determinant's sign does not give them away.

A map can overlap itself across a jump, as r − sign(r) does, across a pole, or by winding round. So Newton's method
goes from one sample towards the response of another. Arriving anywhere but at that other sample proves an overlap.
"""

from collections.abc import Callable

import numpy as np

from neurospec.calculus.chain import Chain, Point
from neurospec.errors import NumericalError
from neurospec.operators.krylov import Inverse

SEARCHED_VALUES, MOST_PAIRS, FEWEST_PAIRS = 2**12, 64, 3
STEPS, DENSE_SIZE = 14, 64
ARRIVED, DISTINCT = 1e-7, 1e-3  # as shares of each unit's range
SPACINGS = 3  # of the samples, within which a value counts as among them


def shared_response(chain: Chain, inputs: np.ndarray, signs: Callable[[Point], np.ndarray] | None) -> int | None:
    """A sample whose response another input also gives, with values like those that the samples have.

    With `signs`, which are kept beside the response, that input must have the same ones.
    """
    pairs = min(max(SEARCHED_VALUES // inputs.shape[1], FEWEST_PAIRS), MOST_PAIRS, len(inputs) // 2)
    chosen, starts = np.random.default_rng(0).choice(len(inputs), (2, pairs), replace=False)
    goals, guesses = inputs[chosen], inputs[starts]
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    ranges = np.maximum(high - low, np.finfo(float).tiny)

    def rows(points: list[Point], read: Callable[[Point], np.ndarray]) -> np.ndarray:
        return np.concatenate([read(point).reshape(point.count, -1) for point in points])

    def strays(values: np.ndarray) -> np.ndarray:
        """Units that went where no sample is. Those that only followed the others a little do not count."""
        moves, some = np.abs(values - goals) / ranges, inputs[:: 1 + len(inputs) // 2000]
        gaps = np.array([np.abs(some - row).min(axis=0) for row in values]) / ranges
        is_apart = (gaps > SPACINGS / len(some)) | (values < low) | (values > high)
        return is_apart & (moves > 0.1 * moves.max(axis=1, keepdims=True))

    known = list(chain.at(goals))
    wanted = rows(known, lambda point: point.fields[chain.target]).reshape(pairs, *chain.image.shape)
    wanted_signs = rows(known, signs) if signs else None

    def advance(guesses: np.ndarray, some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For `some` pairs: Newton's step, and which units have the wrong sign."""

        def newton(point: Point) -> np.ndarray:
            miss = point.fields[chain.target] - wanted[some[point.first : point.first + point.count]]
            return Inverse(point.jacobian, DENSE_SIZE).apply(miss)

        try:
            points = list(chain.at(guesses[some]))
            steps = np.nan_to_num(rows(points, newton), nan=np.inf)
        except NumericalError:  # one pair has gone where the model has no value, and must not stop the others
            if len(some) == 1:
                return np.full(guesses[some].shape, np.inf), np.zeros(guesses[some].shape, bool)
            steps, is_flipped = zip(*(advance(guesses, half) for half in np.array_split(some, 2)), strict=True)
            return np.concatenate(steps), np.concatenate(is_flipped)
        if signs is None or wanted_signs is None:
            return steps, np.zeros(steps.shape, bool)
        return steps, rows(points, signs) != wanted_signs[some]

    with np.errstate(all="ignore"):
        if signs:  # so start with them
            guesses = np.where(wanted_signs == rows(list(chain.at(guesses)), signs), guesses, -guesses)
        for turn in range(STEPS):
            steps, is_flipped = advance(guesses, np.arange(pairs))
            arrived = np.abs(steps) / ranges < ARRIVED
            is_other = (arrived & ~is_flipped).all(axis=1) & ((np.abs(guesses - goals) / ranges).max(axis=1) > DISTINCT)
            if is_other.any() and (is_other := is_other & ~strays(guesses).any(axis=1)).any():
                return int(chosen[is_other.argmax()])
            # One unit that overlaps is enough, so any that is lost goes back to the sample's own value.
            guesses = guesses - steps
            lost = ~((guesses > low - ranges / 4) & (guesses < high + ranges / 4))
            if turn == STEPS // 2 or arrived.all():
                lost |= strays(guesses) | (np.abs(steps) / ranges > DISTINCT)
            if arrived.all() and not lost.any():
                break
            guesses = np.where(lost | ((low >= 0) & (guesses < 0)), goals, guesses)
    return None
