"""Fitting any function of named parameters to measurements, with intervals and cross-validation."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from neurospec.analysis.fitting.parameters import Bounds, Coordinates
from neurospec.errors import InputError, suggestion
from neurospec.lab.likelihood_search import LikelihoodSearch, Optimum
from neurospec.lab.measurements import Measurements
from neurospec.stimuli.options import choice
from neurospec.stimuli.sets import whole_number
from neurospec.uncertainty import Measured, student_reach

INTERVALS = ("profile", "curvature")
MOST_NUMBERS = 200  # each costs a prediction at every step
RESTARTS = 3  # when a profile meets a better optimum


@dataclass(frozen=True, eq=False)
class Agreement:
    """How well the predictions agree with one data set.

    Attributes:
        observed: the measurements, in the units of a prediction.
        predicted: the prediction for each row.
        rms: the root mean square of their differences, with no weights.
        deviance: −2 times the log-likelihood, relative to perfect predictions. Under least squares it is the sum of the
            squared residuals, each divided by its standard error before it is squared.
        explained: the fraction of the best constant's deviance that the fit removes. Under least squares it is R².
    """

    observed: np.ndarray
    predicted: np.ndarray
    rms: float
    deviance: float
    explained: float


@dataclass(frozen=True, eq=False)
class Estimates:
    """The fitted parameters, their uncertainty and the quality of the fit, as `fit_function` returns them.

    In `parameters` and `standard_errors`, a single number is named by its key. An element of an array is named as
    `key[2]`, and the offset of a data set as `offset of NAME`.

    Attributes:
        values: the fitted values by key, in the form that `predict` takes.
        parameters: each fitted number with its 95% interval. Each unpacks as `value, low, high`.
        standard_errors: each number's standard error, from the Fisher information. It is infinite if the data do not
            determine the number.
        covariance: the covariance matrix of the numbers, in the order of `parameters`.
        fitted: for each data set by name, its agreement with the fit to all the rows.
        held_out: the same, with each row predicted by the fit that left it out. It is empty without cross-validation.
        dispersion: the variance of the residuals, divided by the variance that the standard errors or the likelihood
            imply. For counts and choices it is never taken to be below 1.
        folds: the number of folds in the cross-validation.
        evaluations: how many times the predictions were computed.
        converged: whether the fit to all the rows reached an optimum.
        unfinished_folds: the number of folds whose fits did not reach an optimum.
        at_bounds: the parameters that ended at one of their bounds.
    """

    values: dict[str, np.ndarray]
    parameters: dict[str, Measured]
    standard_errors: dict[str, float]
    covariance: np.ndarray
    fitted: dict[str, Agreement]
    held_out: dict[str, Agreement]
    dispersion: float
    folds: int
    evaluations: int
    converged: bool
    unfinished_folds: int
    at_bounds: list[str]


def fit_function(
    start: Mapping[str, ArrayLike],
    data: Measurements | Sequence[Measurements],
    bounds: Mapping[str, Bounds | None] | None = None,
    *,
    folds: int = 0,
    intervals: str = "profile",
    starts: int = 1,
    steps: int = 200,
    accuracy: float = 1e-12,
    seed: int = 0,
    advance: Callable[[int], None] = lambda done: None,
) -> Estimates:
    """Fit any function of named parameters to one or more data sets, by maximum likelihood.

    Args:
        start: the starting value of each free parameter, by key. A value is a number or an array. There may be at most
            200 numbers in all.
        data: one data set or several, each with the function that predicts it.
        bounds: the (low, high) of a parameter, by key. Without bounds, a positive parameter stays within a factor of
            1000 of its starting value.
        folds: the number of folds for cross-validation, or 0 for none. Each fold costs one more fit from `start`.
        intervals: "profile" gives profile-likelihood intervals, which cost about ten short fits for each number.
            "curvature" computes the intervals from the standard errors. That costs almost nothing, and is accurate if
            the predictions are nearly linear in the parameters.
        starts: the number of searches. All but the first start at random, about a factor of e from the first.
        steps: the most steps in one search. A step costs one prediction for each free number.
        accuracy: the relative accuracy of the predictions. It sets the size of the finite differences, and decides
            when a search ends.
        seed: the seed for the folds and the random starts.
        advance: a function that is called with 1 after each prediction, to show progress.

    Returns:
        The values that fit all the rows best, with their intervals and the errors of the fit.

    Example:
        >>> import numpy as np
        >>> from neurospec import lab
        >>> line = lab.Measurements("line", lambda p: p["slope"] * np.arange(5), [0.1, 2.1, 3.9, 6.2, 7.9])
        >>> print(lab.fit_function({"slope": 1}, line).parameters["slope"])
        2.003 (1.932 to 2.075)
    """
    data = [data] if isinstance(data, Measurements) else list(data)
    bounds, intervals = bounds or {}, choice("kind of interval", intervals, INTERVALS)
    steps, rng = whole_number("number of steps", steps, 1), np.random.default_rng(whole_number("seed", seed, 0))
    _check(start, data, bounds, accuracy)
    search = LikelihoodSearch(Coordinates(start, bounds), data, accuracy, advance)
    fold_of = _folds(search, whole_number("number of folds", folds, 0), rng)
    origins = _origins(search, whole_number("number of starts", starts, 1), rng)

    def best_for(rows: np.ndarray | None) -> Optimum:
        return min((search.minimise(origin, steps, rows) for origin in origins), key=lambda found: found.deviance)

    best, uncertainty, ends = _with_intervals(search, best_for(None), intervals, steps)
    by_fold = [best_for(fold_of != fold) for fold in np.unique(fold_of)] if folds else []
    unseen = np.empty(len(search.owners))
    for fold, found in enumerate(by_fold):
        unseen[fold_of == fold] = search.attempt(found.vector)[fold_of == fold]
    names, values = _names(search), search.coordinates.values(best.vector[: search.size])
    ones = {key: np.ones_like(value) for key, value in values.items()}
    scales = np.r_[search.coordinates.gradient(values, ones), np.ones(search.offsets.shape[1])]
    covariance = uncertainty.covariance * np.outer(scales, scales)
    return Estimates(
        values=values,
        parameters=dict(zip(names, _measured(search, best, ends, bounds), strict=True)),
        standard_errors=dict(zip(names, np.sqrt(np.diag(covariance)).tolist(), strict=True)),
        covariance=covariance,
        fitted=_agreements(search, search.predict(best.vector)),
        held_out=_agreements(search, unseen) if folds else {},
        dispersion=uncertainty.dispersion,
        folds=len(by_fold),
        evaluations=search.evaluations,
        converged=best.converged,
        unfinished_folds=sum(not found.converged for found in by_fold),
        at_bounds=search.coordinates.at_bounds(best.vector[: search.size]),
    )


def _check(start: Mapping[str, ArrayLike], data: list[Measurements], bounds: Mapping, accuracy: float) -> None:
    if not start or not data:
        raise InputError("A fit needs at least one free parameter and one data set.")
    for key in bounds.keys() - start.keys():
        raise InputError(f"{key!r} has bounds, and is not a free parameter.{suggestion(key, start)}")
    if len({part.name for part in data}) < len(data):
        raise InputError("Two data sets have the same name.")
    if not 1e-15 <= accuracy <= 1e-2:
        raise InputError(f"The accuracy of the predictions must lie between 1e-15 and 0.01, not at {accuracy:g}.")
    if not all(part.is_gaussian for part in data):
        for name in (part.name for part in data if part.is_gaussian and part.errors is None):
            raise InputError(f"{name} needs standard errors, to be weighed against counts or choices.")
    numbers = sum(np.size(value) for value in start.values()) + sum(part.offset for part in data)
    if numbers > MOST_NUMBERS:
        raise InputError(f"A fit to data moves at most {MOST_NUMBERS} numbers, and these are {numbers}.")
    if sum(map(len, data)) <= numbers:
        raise InputError(f"Fitting {numbers} numbers takes more than {numbers} rows, not {sum(map(len, data))}.")


def _origins(search: LikelihoodSearch, count: int, rng: np.random.Generator) -> np.ndarray:
    """Where the searches start. The first is checked here, where an error can name its cause."""
    origin = np.zeros(len(search.low))
    needs = {"gaussian": "finite", "poisson": "a mean count, above 0 wherever something was counted"}
    for part, predicted in zip(search.data, search.split(search.predict(origin)), strict=True):
        possible = np.isfinite(predicted) & np.isfinite(part.residuals(np.nan_to_num(predicted)))
        need = needs.get(part.likelihood, "a probability that allows what was observed")
        first = predicted[np.argmin(possible)]
        part.require(possible, f"at the starting values the prediction is {first:g}, and it must be {need}")
    slopes = search.slopes(origin, range(len(origin)))
    for name in np.array(_names(search))[~slopes.any(axis=0)]:
        if "[" not in name:  # the data may reach only some of a list's numbers
            raise InputError(f"No prediction changes with {name} where it starts. Set another value, or drop it.")
    scattered = rng.standard_normal((count - 1, len(origin))) * (np.arange(len(origin)) < search.size)
    return np.vstack([origin, scattered])


def _folds(search: LikelihoodSearch, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. The groups are dealt in turn, so that every data set is spread over the folds."""
    if not count:
        return np.zeros(len(search.owners), int)
    dealt, folds = 0, []
    for part in search.data:
        labels, group = np.unique(np.arange(len(part)) if part.groups is None else part.groups, return_inverse=True)
        if part.offset and len(labels) < 2:
            raise InputError(f"{part.name} has an offset of its own, so cross-validation needs two conditions in it.")
        folds.append((dealt + rng.permutation(len(labels)))[group] % count)
        dealt += len(labels)
    left = dealt - math.ceil(dealt / count)
    if left < len(search.low):
        raise InputError(
            f"With {count} folds, one fit would have {left} conditions for {len(search.low)} numbers. "
            "Use more folds, or 0 for no cross-validation."
        )
    return np.concatenate(folds)


@dataclass(frozen=True, eq=False)
class _Uncertainty:
    covariance: np.ndarray  # of the coordinates
    dispersion: float
    quantile: float  # how many standard errors a 95% interval reaches


def _uncertainty(search: LikelihoodSearch, best: Optimum) -> _Uncertainty:
    """From Fisher's information. Counts that scatter more than their likelihood allows widen the intervals."""
    predicted = search.predict(best.vector)
    precision = search.each(Measurements.precision, predicted)
    pearson = precision * (predicted - np.concatenate([part.observed for part in search.data]))
    freedom = len(predicted) - len(best.vector)
    dispersion, quantile = float(pearson @ pearson) / freedom, student_reach(1, freedom + 1)
    if dispersion <= 1 and not all(part.is_gaussian for part in search.data):
        dispersion, quantile = 1.0, float(ndtri(0.975))
    design = precision[:, None] * search.slopes(best.vector, range(len(best.vector)), central=True)
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    _, singular, directions = np.linalg.svd(design / lengths, full_matrices=False)
    is_seen = singular > search.accuracy ** (2 / 3)  # the error of a central difference
    inverse_root = directions[is_seen] / singular[is_seen, None] / lengths
    covariance = dispersion * inverse_root.T @ inverse_root
    unknown = np.flatnonzero(np.linalg.norm(directions[~is_seen], axis=0) > 1e-3)
    covariance[unknown, :] = covariance[:, unknown] = np.nan
    covariance[unknown, unknown] = np.inf
    return _Uncertainty(covariance, dispersion, quantile)


def _with_intervals(
    search: LikelihoodSearch, best: Optimum, kind: str, steps: int
) -> tuple[Optimum, _Uncertainty, np.ndarray]:
    """The optimum, which a profile may improve, and the intervals' ends in coordinates: (side, number)."""
    for remaining in reversed(range(RESTARTS + 1)):
        uncertainty, lowest = _uncertainty(search, best), best
        errors = np.sqrt(np.diag(uncertainty.covariance))
        ends = best.vector + np.outer([-1, 1], uncertainty.quantile * errors)
        rise = uncertainty.dispersion * uncertainty.quantile**2
        is_resolved = errors > 100 * np.sqrt(search.accuracy)  # a narrower likelihood is as good as quadratic
        for column in np.flatnonzero(is_resolved).tolist() if kind == "profile" else ():
            guess = np.eye(len(errors))[column]
            if errors[column] < np.inf:
                guess = np.nan_to_num(uncertainty.covariance[column]) * uncertainty.quantile / errors[column]
            for side, sense in enumerate((-1, 1)):
                ends[side, column], met = search.profile(best, column, sense * guess, rise, steps)
                lowest = min(lowest, met, key=lambda found: found.deviance)
        if lowest.deviance >= best.deviance - 0.01 * uncertainty.dispersion:
            break
        if not remaining:
            return Optimum(best.vector, best.deviance, False), uncertainty, ends
        best = search.minimise(lowest.vector, steps)
    return best, uncertainty, ends


def _names(search: LikelihoodSearch) -> list[str]:
    names = []
    for key, values in search.coordinates.start.items():
        names += [f"{key}{list(index)}" if index else key for index in np.ndindex(values.shape)]
    return names + [f"offset of {part.name}" for part in search.data if part.offset]


def _measured(
    search: LikelihoodSearch, best: Optimum, ends: np.ndarray, bounds: Mapping[str, Bounds | None]
) -> list[Measured]:
    """An interval stops at a bound that was given. The usual bounds only guide the search, so it is open past them."""

    def numbers(vector: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = search.coordinates.values(vector[: search.size]).values()
        return np.concatenate([*map(np.ravel, values), vector[search.size :]])

    start = search.coordinates.start
    limits = [bounds.get(key) or (-np.inf, np.inf) for key in start for _ in range(start[key].size)]
    limits += [(-np.inf, np.inf)] * search.offsets.shape[1]
    found = np.transpose([numbers(vector) for vector in (best.vector, *ends)]).tolist()
    return [Measured(*three).within(*limit) for three, limit in zip(found, limits, strict=True)]


def _agreements(search: LikelihoodSearch, predictions: np.ndarray) -> dict[str, Agreement]:
    found = {}
    for part, predicted in zip(search.data, search.split(predictions), strict=True):
        constant = np.full(len(part), np.average(part.observed, weights=part.weights))
        deviance, null = (float(np.sum(part.residuals(values) ** 2)) for values in (predicted, constant))
        rms = float(np.sqrt(np.mean((predicted - part.observed) ** 2)))
        explained = 1 - deviance / null if np.ptp(part.observed) else np.nan
        found[part.name] = Agreement(part.observed, predicted, rms, deviance, explained)
    return found
