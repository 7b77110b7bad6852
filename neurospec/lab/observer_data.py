"""People's thresholds and choices as data sets for `fit_function`, predicted by a spec's observer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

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
    name: str,
    observer: Observer,
    shown: Displays,
    thresholds: ArrayLike,
    d_prime: ArrayLike = 1,
    *,
    errors: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    offset: bool = False,
    rows: Sequence[str] = (),
) -> Measurements:
    """Make a data set of measured thresholds, which `fit_function` fits by least squares in decibels.

    If the model cannot see a pattern at the highest contrast that can be shown, its d′ is taken to grow in proportion
    to contrast beyond that limit. A fit can therefore start from a model that is far too insensitive.

    Args:
        name: the name of the data set in the results.
        observer: the observer, from `observer_of`. The fit changes the parameters of its model.
        shown: the conditions, from `displays`.
        thresholds: the measured threshold in each condition, as a contrast.
        d_prime: the d′ that counted as threshold in the experiment.
        errors: the standard error of each threshold, in decibels.
        groups: a label for each condition. Cross-validation holds out conditions with the same label together.
        offset: whether to fit a constant, in decibels, that is added to the predicted thresholds.
        rows: a name for each condition, to use in error messages.

    Returns:
        The data set. Give it to `fit_function` with `accuracy=THRESHOLD_ACCURACY`.

    Example:
        >>> import neurospec
        >>> from neurospec import lab
        >>> model = neurospec.loads('''
        ... inputs.x.shape = [1]
        ... nodes.cell = { equations = "out = gain * x", parameters.gain = 50 }
        ... ''')
        >>> observer, shown = lab.observer_of(model, criterion=1), lab.displays(model, [[1], [2]])
        >>> data = lab.threshold_data("person", observer, shown, [0.021, 0.0095])
        >>> fit = lab.fit_function({"cell.gain": 50}, data, intervals="curvature", accuracy=lab.THRESHOLD_ACCURACY)
        >>> round(fit.parameters["cell.gain"].value)
        100
    """
    measured = np.asarray(thresholds, float)
    if measured.shape != (len(shown),) or not (measured > 0).all():
        raise InputError(f"{name} needs a threshold above 0 for each of its {len(shown)} conditions.")
    predict = _Thresholds(observer, shown, d_prime)
    return Measurements(name, predict, decibels(measured), errors=errors, groups=groups, offset=offset, rows=list(rows))


def choice_data(
    name: str,
    observer: Observer,
    shown: Displays,
    contrasts: ArrayLike,
    correct: ArrayLike,
    trials: ArrayLike = 1,
    alternatives: int = 2,
    lapse: float = 0,
    *,
    groups: ArrayLike | None = None,
    rows: Sequence[str] = (),
) -> Measurements:
    """Make a data set of forced choices, which `fit_function` fits by their binomial likelihood.

    Args:
        name: the name of the data set in the results.
        observer: the observer, from `observer_of`. The fit changes the parameters of its model.
        shown: the conditions, from `displays`.
        contrasts: the pattern's contrast in each condition.
        correct: the number of correct choices in each condition.
        trials: the number of choices that were made, for all the conditions or for each.
        alternatives: the number of alternatives in the forced choice.
        lapse: the fraction of trials on which the person guessed, whatever was shown.
        groups: a label for each condition. Cross-validation holds out conditions with the same label together.
        rows: a name for each condition, to use in error messages.

    Returns:
        The data set, to give to `fit_function`.

    Example:
        >>> import neurospec
        >>> from neurospec import lab
        >>> model = neurospec.loads('''
        ... inputs.x.shape = [1]
        ... nodes.cell = { equations = "out = gain * x", parameters.gain = 50 }
        ... ''')
        >>> observer, shown = lab.observer_of(model, criterion=1), lab.displays(model, [[1], [2]])
        >>> data = lab.choice_data("person", observer, shown, contrasts=[0.02, 0.02], correct=[76, 92], trials=100)
        >>> fit = lab.fit_function({"cell.gain": 50}, data, intervals="curvature")
        >>> round(fit.parameters["cell.gain"].value, -1)
        100.0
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

    return Measurements(name, predict, correct, "binomial", trials=trials, groups=groups, rows=list(rows))
