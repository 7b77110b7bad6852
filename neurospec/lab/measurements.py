"""A set of measurements, the function that predicts them, and the likelihood that joins the two."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import kl_div

from neurospec.errors import InputError, option

LIKELIHOODS = ("gaussian", "poisson", "binomial")
Predict = Callable[[Mapping[str, np.ndarray]], ArrayLike]
SMALL_RESIDUAL = 1e-4  # below this, a deviance is mostly rounding


@dataclass(frozen=True, eq=False)
class Measurements:
    """One data set for `fit_function`: the measurements, and the function that predicts them.

    Args:
        name: the name of the data set in the results.
        predict: a function that takes a dict of the free parameters' values, and returns one prediction for each row.
            The prediction is the value itself under least squares, the mean count in one trial under the Poisson
            likelihood, and a probability under the binomial likelihood.
        measured: the measured values, the counts, or the numbers of successes.
        likelihood: "gaussian" (which is least squares), "poisson" or "binomial".
        errors: under least squares, the standard error of each row. They serve as relative weights, both within a data
            set and between data sets.
        trials: the number of trials behind each row's count or successes. For counts it may be any measure of
            exposure, such as seconds.
        groups: a label for each row. Cross-validation holds out rows with the same label together.
        offset: under least squares, whether to fit a constant that is added to this data set's predictions.
        rows: a name for each row, to use in error messages.

    Example:
        >>> from neurospec import lab
        >>> counts = lab.Measurements("cell", lambda p: [p["rate"]] * 2, [18, 42], "poisson", trials=[2, 4])
        >>> counts.observed.tolist()
        [9.0, 10.5]
    """

    name: str
    predict: Predict
    measured: ArrayLike
    likelihood: str = "gaussian"
    errors: ArrayLike | None = None
    trials: ArrayLike | None = None
    groups: ArrayLike | None = None
    offset: bool = False
    rows: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.likelihood not in LIKELIHOODS:
            raise InputError(f"There is no likelihood {self.likelihood!r}. Choose from: {', '.join(LIKELIHOODS)}.")
        if np.ndim(self.measured) != 1 or not len(self):
            raise InputError(f"The measurements of {self.name} must be a list of at least one number.")
        if self.is_gaussian and self.trials is not None:
            raise InputError(f"{self.name}: trials go with counts or choices. Least squares takes errors.")
        if not self.is_gaussian and (self.errors is not None or self.offset):
            raise InputError(f"{self.name}: errors and an offset go with least squares, not with counts or choices.")
        if self.groups is not None and np.shape(self.groups) != (len(self),):
            raise InputError(f"{self.name} has {len(self)} rows, so it needs as many labels of groups.")
        measured, trials = self._column(self.measured), self._column(self.trials)
        errors = self._column(self.errors)
        self.require(np.isfinite(measured), "the measurement is not a finite number")
        self.require(
            np.isfinite(errors) & (errors > 0),
            "the standard error is not positive, so the row cannot be weighted. Mend it, or leave "
            f"out the column of errors with {option('ignore=...', '--ignore')}",
        )
        self.require(np.isfinite(trials) & (trials > 0), "the number of trials is not positive")
        if not self.is_gaussian:
            is_whole = abs(measured - measured.round()) < 1e-6
            self.require(is_whole & (measured >= 0), "a count is a whole number from 0, and this is not")
        if self.likelihood == "binomial":
            self.require(measured <= trials, "there are more successes than trials")

    def __len__(self) -> int:
        return np.size(self.measured)

    @property
    def is_gaussian(self) -> bool:
        """Whether the data set is fitted by least squares."""
        return self.likelihood == "gaussian"

    def _column(self, values: ArrayLike | None) -> np.ndarray:
        column = np.asarray(1 if values is None else values, float)
        if column.shape not in ((), (len(self),)):
            raise InputError(f"{self.name} has {len(self)} rows, and a column of shape {column.shape}.")
        return np.broadcast_to(column, len(self))

    def require(self, holds: np.ndarray, cause: str) -> None:
        """Refuse the first row at which a condition fails."""
        if not holds.all():
            row = int(np.argmin(holds))
            raise InputError(f"{self.name}, {self.rows[row] if self.rows else f'row {row + 1}'}: {cause}.")

    @cached_property
    def observed(self) -> np.ndarray:
        """The measurements in the units of a prediction, which is a value, a count in one trial, or a proportion."""
        return self._column(self.measured) / self._column(self.trials)

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each row, which is its number of trials, or one over its squared standard error."""
        return self._column(self.trials) / self._column(self.errors) ** 2

    def predictions(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """The prediction for each row at these values of the free parameters."""
        predicted = np.asarray(self.predict(values), float)
        if predicted.shape != (len(self),):
            raise InputError(f"{self.name} has {len(self)} rows, and its predictions have shape {predicted.shape}.")
        return predicted

    def variance(self, predicted: np.ndarray) -> np.ndarray:
        """The variance of each observation, if the prediction is right."""
        laws = {"gaussian": 1, "poisson": predicted, "binomial": predicted * (1 - predicted)}
        return laws[self.likelihood] / self.weights

    def residuals(self, predicted: np.ndarray) -> np.ndarray:
        """Deviance residuals: their squares sum to −2 log likelihood, up to a constant. Infinite if impossible."""
        difference = predicted - self.observed
        if self.is_gaussian:
            return difference * np.sqrt(self.weights)
        half = kl_div(self.observed, predicted)
        if self.likelihood == "binomial":
            half = half + kl_div(1 - self.observed, 1 - predicted)
        return np.copysign(np.sqrt(2 * self.weights * np.maximum(half, 0)), difference)

    def precision(self, predicted: np.ndarray) -> np.ndarray:
        """One over the standard deviation. It is 0 where the prediction is certain, as a rectified rate of 0 is."""
        deviation = np.sqrt(self.variance(predicted))
        return np.divide(1, deviation, out=np.zeros(len(self)), where=deviation > 0)

    def residual_slopes(self, predicted: np.ndarray) -> np.ndarray:
        """The derivative of each residual with respect to its prediction."""
        precision, residuals = self.precision(predicted), self.residuals(predicted)
        pearson = (predicted - self.observed) * precision
        return precision * np.divide(pearson, residuals, out=np.ones(len(self)), where=abs(residuals) > SMALL_RESIDUAL)
