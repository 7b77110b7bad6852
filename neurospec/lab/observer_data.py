"""People's thresholds and choices as data sets for `fit_function`, predicted by a spec's observer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurospec.errors import InputError
from neurospec.lab.measurements import Measurements
from neurospec.lab.observers import Observer
from neurospec.lab.psychophysics import d_primes, find_thresholds, proportion_correct
from neurospec.lab.threshold_search import Search
from neurospec.lab.viewing import Displays

THRESHOLD_ACCURACY = 1e-4  # the `accuracy` to give `fit_function`
NEVER_CERTAIN = 1e-12  # rounding must not make a wrong choice impossible


def decibels(contrast: ArrayLike) -> np.ndarray:
    """20 log₁₀ of a contrast."""
    with np.errstate(divide="ignore"):
        return 20 * np.log10(contrast)


def _with_values(observer: Observer, values: Mapping[str, np.ndarray]) -> Observer:
    return replace(observer, model=observer.model.with_parameters(values))


class _Thresholds:
    """Each search starts from the last, so that a finite difference costs one simulation a threshold."""

    def __init__(self, observer: Observer, shown: Displays, d_prime: ArrayLike) -> None:
        self.observer, self.shown, self.d_prime = observer, shown, d_prime
        self.last: Search | None = None
        self.last_numbers = np.empty(0)

    def __call__(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        numbers = np.concatenate([np.ravel(value) for value in values.values()])
        is_beside = numbers.shape == self.last_numbers.shape and np.count_nonzero(numbers != self.last_numbers) <= 1
        earlier = self.last and replace(self.last, is_trusted=bool(is_beside))
        found = find_thresholds(_with_values(self.observer, values), self.shown, self.d_prime, earlier)
        if not is_beside:
            self.last, self.last_numbers = found, numbers
        return decibels(found.extended)


def threshold_data(
    name: str, observer: Observer, shown: Displays, thresholds: ArrayLike, d_prime: ArrayLike = 1, **options: Any
) -> Measurements:
    """Thresholds, to be fitted by least squares in decibels.

    Beyond the highest contrast that can be shown, d′ is taken to grow in proportion, so that a fit can start there.

    Args:
        name: what the report calls the data set.
        observer: from `observer_of`. The fit changes the parameters of its model.
        shown: the conditions, from `displays`.
        thresholds: the measured contrast in each condition.
        d_prime: what counted as seen.
        options: those of `Measurements`. `errors` and the `offset` are in decibels.
    """
    measured = np.asarray(thresholds, float)
    if measured.shape != (len(shown),) or not (measured > 0).all():
        raise InputError(f"{name} needs a threshold above 0 for each of its {len(shown)} conditions.")
    return Measurements(name, _Thresholds(observer, shown, d_prime), decibels(measured), **options)


def choice_data(
    name: str,
    observer: Observer,
    shown: Displays,
    contrasts: ArrayLike,
    correct: ArrayLike,
    trials: ArrayLike = 1,
    alternatives: int = 2,
    lapse: float = 0,
    **options: Any,
) -> Measurements:
    """Forced choices, to be fitted by their binomial likelihood.

    Args:
        name: what the report calls the data set.
        observer: from `observer_of`. The fit changes the parameters of its model.
        shown: the conditions, from `displays`.
        contrasts: the pattern's contrast in each condition.
        correct: how many choices were right in each.
        trials: how many were made.
        alternatives: how many there were to choose from.
        lapse: the share of trials on which the person guessed, whatever was shown.
        options: those of `Measurements`.
    """
    levels = np.asarray(contrasts, float)
    if levels.shape != (len(shown),) or np.shape(correct) != levels.shape:
        raise InputError(f"{name} needs a contrast and a number correct for each of its {len(shown)} conditions.")
    if not 0 <= lapse < 1:
        raise InputError(f"The share of lapses must be at least 0 and below 1, not {lapse:g}.")
    guesses = max(lapse, NEVER_CERTAIN)

    def predict(values: Mapping[str, np.ndarray]) -> np.ndarray:
        found = d_primes(_with_values(observer, values), shown, levels[:, None])[:, 0]
        return (1 - guesses) * proportion_correct(found, alternatives) + guesses / alternatives

    return Measurements(name, predict, correct, "binomial", trials=trials, **options)
