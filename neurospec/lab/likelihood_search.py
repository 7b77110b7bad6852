"""The search for the most likely parameters, and for the ends of their intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import least_squares

from neurospec.analysis.fitting.parameters import Coordinates
from neurospec.errors import NumericalError
from neurospec.lab.measurements import Measurements

INSIDE = 1e-4  # how far within its bounds a search starts: on a bound, SciPy's first trust region is tiny
PROFILE_POINTS = 14  # the most fits for one end of an interval
PROFILE_TOLERANCE = 0.005  # on the root of the rise in deviance, relative to its target


@dataclass(frozen=True, eq=False)
class Optimum:
    vector: np.ndarray
    deviance: float
    converged: bool


class LikelihoodSearch:
    """The deviance of several data sets, as a function of one vector: the coordinates, then the sets' offsets.

    Every likelihood is a sum of squared deviance residuals, so one trust-region method fits them all. Slopes are
    finite differences, so a prediction may be any computation, such as a search for a threshold.
    """

    def __init__(
        self, coordinates: Coordinates, data: Sequence[Measurements], accuracy: float, advance: Callable[[int], None]
    ) -> None:
        self.coordinates, self.data, self.accuracy, self.advance = coordinates, data, accuracy, advance
        self.owners = np.repeat(np.arange(len(data)), [len(part) for part in data])
        shifted = [number for number, part in enumerate(data) if part.offset]
        self.offsets = (self.owners[:, None] == shifted).astype(float)  # (row, offset)
        self.size, self.evaluations = len(coordinates.low), 0
        self.low = np.r_[coordinates.low, np.full(len(shifted), -np.inf)]
        self.high = np.r_[coordinates.high, np.full(len(shifted), np.inf)]
        self._cached = lru_cache(4 * self.size + 4)(self._evaluate)

    def split(self, column: np.ndarray) -> list[np.ndarray]:
        """A value for each row, by data set."""
        return [column[self.owners == number] for number in range(len(self.data))]

    def each(self, method: Callable[[Measurements, np.ndarray], np.ndarray], predicted: np.ndarray) -> np.ndarray:
        return np.concatenate([method(*pair) for pair in zip(self.data, self.split(predicted), strict=True)])

    def _evaluate(self, vector: tuple[float, ...]) -> np.ndarray:
        self.evaluations += 1
        self.advance(1)
        values = self.coordinates.values(np.array(vector))
        return np.concatenate([part.predictions(values) for part in self.data])

    def predict(self, vector: np.ndarray) -> np.ndarray:
        return self._cached(tuple(vector[: self.size])) + self.offsets @ vector[self.size :]

    def attempt(self, vector: np.ndarray) -> np.ndarray:
        """The predictions, or NaN where the model fails, from which a search backs off."""
        if np.isnan(vector).any():  # SciPy's step is 0/0 where the predictions have stopped depending on a parameter
            return np.full(len(self.owners), np.nan)
        try:
            with np.errstate(all="ignore"):
                predicted = self.predict(vector)
        except NumericalError:
            return np.full(len(self.owners), np.nan)
        return np.where(np.isfinite(predicted), predicted, np.nan)

    def slopes(self, vector: np.ndarray, columns: Sequence[int], central: bool = False) -> np.ndarray:
        """Of the predictions, by these coordinates."""
        found = [
            self._slope(vector, column, central) if column < self.size else self.offsets[:, column - self.size]
            for column in columns
        ]
        return np.nan_to_num(np.stack(found, axis=1))

    def _slope(self, vector: np.ndarray, column: int, central: bool) -> np.ndarray:
        """One-sided beside a bound, or beside values at which the model fails."""
        step = self.accuracy ** (1 / 3 if central else 1 / 2) * max(1, abs(vector[column]))
        step = min(step, (self.high[column] - self.low[column]) / 2)
        here, sides = self.attempt(vector), []
        for change in (step, -step):
            moved = vector.copy()
            moved[column] += change
            if self.low[column] <= moved[column] <= self.high[column]:
                slope = (self.attempt(moved) - here) / change
                sides += [slope] if np.isfinite(slope[np.isfinite(here)]).all() else []
            if sides and not central:
                break
        return np.mean(sides, axis=0) if sides else np.zeros_like(here)

    def minimise(
        self, start: np.ndarray, steps: int, rows: np.ndarray | None = None, held: int | None = None
    ) -> Optimum:
        """The nearest optimum for these rows, with one coordinate perhaps held where it starts."""
        used = slice(None) if rows is None else rows
        columns = [column for column in range(len(start)) if column != held]
        margin, origin = INSIDE * np.minimum(self.high - self.low, 1), start.copy()
        origin[columns] = np.clip(start, self.low + margin, self.high - margin)[columns]

        def placed(change: np.ndarray) -> np.ndarray:
            vector = origin.copy()
            vector[columns] += change
            return vector

        def residuals(change: np.ndarray) -> np.ndarray:
            return self.each(Measurements.residuals, self.attempt(placed(change)))[used]

        def jacobian(change: np.ndarray) -> np.ndarray:
            vector = placed(change)
            with np.errstate(invalid="ignore"):  # in rows that are held out
                scales = self.each(Measurements.residual_slopes, self.attempt(vector))
            return (scales[:, None] * self.slopes(vector, columns))[used]

        first = residuals(np.zeros(len(columns)))
        if not np.isfinite(first).all():
            return Optimum(origin, np.inf, False)
        if not columns or not first.any() or not jacobian(np.zeros(len(columns))).any():
            return Optimum(origin, float(first @ first), True)
        bounds = (self.low - origin)[columns], (self.high - origin)[columns]
        # The test on the gradient is off, since it depends on the units of the data.
        gain = self.accuracy if held is None else max(self.accuracy, 1e-4)
        limits = {"ftol": gain, "xtol": self.accuracy, "gtol": None, "max_nfev": steps + 1}
        with np.errstate(all="ignore"):
            found = least_squares(residuals, np.zeros(len(columns)), jacobian, bounds, **limits)
        return Optimum(placed(found.x), 2 * found.cost, found.status > 0)

    def profile(self, best: Optimum, column: int, guess: np.ndarray, rise: float, steps: int) -> tuple[float, Optimum]:
        """Where the deviance has risen by `rise` along one coordinate, with the others fitted again.

        Args:
            guess: the step from the optimum to that point, if the predictions were linear.

        Returns:
            The coordinate, which is infinite if the deviance never rises so far, and the lowest point that was met.
        """
        sense = np.sign(guess[column])
        room = abs((self.high if sense > 0 else self.low)[column] - best.vector[column])
        distance, direction = min(abs(guess[column]), 1, room), guess / abs(guess[column])
        near, near_height, far, far_height = 0.0, 0.0, np.inf, np.inf
        inner = lowest = best
        for _ in range(PROFILE_POINTS):
            start = inner.vector + (distance - near) * direction
            found = self.minimise(start, steps, held=column)
            if found.deviance > best.deviance + rise * 1.5:  # the step may have left the valley
                start = inner.vector + (distance - near) * sense * np.eye(len(start))[column]
                found = min(found, self.minimise(start, steps, held=column), key=lambda point: point.deviance)
            lowest = min(lowest, found, key=lambda point: point.deviance)
            height = np.sqrt(max(found.deviance - best.deviance, 0) / rise)  # near linear in the distance
            if abs(height - 1) < PROFILE_TOLERANCE:
                return best.vector[column] + sense * distance, lowest
            if height == np.inf and distance - near < near / 10:
                return sense * np.inf, lowest
            if height > 1:
                far, far_height = distance, height
            elif distance >= room:
                break
            else:
                direction = (found.vector - inner.vector) / (distance - near)
                near, near_height, inner = distance, height, found
            if far == np.inf:
                distance = min(room, distance / max(height, 1 / 4) ** 1.5)
            else:
                share = (1 - near_height) / (far_height - near_height) if far_height < np.inf else 0.5
                distance = near + (far - near) * np.clip(share, 0.1, 0.9)
        # Where the model fails, as by overflow, the data have set no limit.
        return best.vector[column] + sense * (far if far_height < np.inf else np.inf), lowest
