"""Fitting named parameters by gradient, and judging the result on data that the fit never saw."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from neurospec.analysis.fitting.data import PARTS, Change, Objective
from neurospec.analysis.fitting.parameters import Coordinates, Free, free_parameters, rounded
from neurospec.analysis.fitting.transmission import Transmission
from neurospec.engine.backend import Backend, find_backend
from neurospec.engine.loss import LossFunction
from neurospec.errors import InputError, NumericalError
from neurospec.model import Model
from neurospec.spec.writing import write_spec
from neurospec.stimuli.options import choice
from neurospec.stimuli.sets import whole_number

LINE_SEARCH = 8  # the most evaluations in one step
FLAT = 1e-4  # the fit has converged when the gradient has fallen to this share of what it was at the start
STALLED = 1e-5  # or when a step gains this share of what a unit step would have gained there


@dataclass(frozen=True, eq=False)
class Fit:
    """The result of `fit`.

    Attributes:
        model: the model with the fitted values.
        before: the values of the free parameters at the start, by key.
        after: their fitted values.
        measures: how each measure changed, as a `Change`. The first key is the measure, such as "mismatch, %" or "ΔT,
            bits". The second is "training" or "held out".
        data: a description of the "training" and the "held out" data.
        goal: a description of the objective.
        verdict: "better" or "worse" if the 95% interval of the held-out change excludes 0, and otherwise "unclear".
        evaluations: how many times the objective was evaluated.
        ending: why the search ended. It is "converged" at a local optimum, "unfinished" at the limit on steps,
            "stalled" if rounding errors hid any further gain, or "blocked" if the model fails beyond these values.
        at_bounds: the keys of the parameters that ended at a bound.
    """

    model: Model
    before: dict[str, np.ndarray]
    after: dict[str, np.ndarray]
    measures: dict[str, dict[str, Change]]
    data: dict[str, str]
    goal: str
    verdict: str
    evaluations: int
    ending: str
    at_bounds: list[str]

    def write(self, path: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write a copy of the spec that holds the fitted values. Its comments are kept.

        Args:
            path: the file to write.
            overwrite: whether it may replace a file that exists.

        Returns:
            The path of the file that was written.
        """
        origin = f"{self.data[PARTS[0]]}, by fitting {', '.join(self.after)} to {self.goal}"
        return write_spec(self.model.spec, [], origin, Path(path), overwrite, may_update=False)


def fit(
    model: Model,
    free: Free,
    objective: Objective | Transmission,
    *,
    held_out: float = 0.5,
    steps: int = 50,
    seed: int = 0,
    backend: str | Backend = "jax",
    precision: str | None = None,
    advance: Callable[[int], None] = lambda done: None,
) -> Fit:
    """Move the free parameters to a local optimum of an objective, and test the result on held-out data.

    The optimiser is L-BFGS-B, with gradients from the `jax` extra. A `Transmission` is fitted without gradients.

    Args:
        model: the model to start from. It is not changed.
        free: the keys of the parameters to fit, as in `model.parameters`. To set bounds, pass a dict that gives each
            key its `(low, high)` or None. Without bounds, a positive parameter stays within a factor of 1000 of its
            start.
        objective: an `Efficiency`, a `Match`, an `Opinions` or a `Transmission`.
        held_out: the fraction of the scenes, or of the reference pictures, that is kept out of the fit to test it.
        steps: the most steps that the optimiser may take.
        seed: the seed of the division into training and held-out data, and of the estimators.
        backend: a backend that gives gradients.
        precision: "single" or "double". By default, the backend's own.
        advance: a function that is called with 1 for each step, to show progress.

    Returns:
        A `Fit`, which holds the fitted model and the measures before and after.

    Example:
        >>> from neurospec import load
        >>> from neurospec.analysis.fitting import Match
        >>> model = load("three_pixel")
        >>> found = fit(model, ["dn.gamma", "dn.k"], Match("dn", "wc", model.stimuli(count=400)))  # doctest: +SKIP
        >>> found.verdict, found.after["dn.gamma"].round(2).item()  # doctest: +SKIP
        ('better', 0.77)
    """
    coordinates = Coordinates(*free_parameters(model, free))
    steps, seed = whole_number("number of steps", steps, 1), whole_number("seed", seed, 0)
    if isinstance(objective, Transmission):
        objective.prepare(model, coordinates.start, held_out, seed)
        search = objective.search
    else:
        solver = find_backend(backend)
        precision = choice("precision", precision or solver.precisions[0], tuple(solver.precisions))
        loss = solver.differentiate(objective.prepare(model, coordinates.start, held_out, seed), precision)
        search = partial(_minimise, loss)
    before = objective.measure(model)  # first, since its errors say what is wrong with a model that fails
    vector, evaluations, ending = search(coordinates, steps, advance)
    after = rounded(coordinates.values(vector))
    fitted = model.with_parameters(after)
    try:
        measures = objective.compare(before, objective.measure(fitted))
    except NumericalError as error:
        ended = ", ".join(f"{key} = {values}" for key, values in after.items())
        raise type(error)(f"The fit ended at {ended}, where the model fails. Give narrower bounds.\n{error}") from None
    change, sense = next(iter(measures.values()))[PARTS[1]], 1 if objective.larger_is_better else -1
    verdict = "unclear" if not change.low * change.high > 0 else "better" if sense * change.low > 0 else "worse"
    data = {part: objective.split.describe(part) for part in PARTS}
    held = coordinates.at_bounds(vector)
    return Fit(fitted, coordinates.start, after, measures, data, str(objective), verdict, evaluations, ending, held)


def _minimise(
    loss: LossFunction, coordinates: Coordinates, steps: int, advance: Callable[[int], None]
) -> tuple[np.ndarray, int, str]:
    start, slopes = loss(coordinates.start)
    first = coordinates.gradient(coordinates.start, slopes)
    if not np.isfinite([start, *first]).all():
        raise NumericalError(
            "The objective has no finite value or gradient at the start. A Jacobian may be nearly singular, or single "
            "precision too coarse: start from milder values, or try double."
        )
    for key in (key for key, values in slopes.items() if not values.any()):
        raise InputError(f"The objective does not change with {key} where it starts. Set another value, or drop it.")
    scale, evaluations, failed_at = float(np.linalg.norm(first)), 1, []
    best = start, np.zeros_like(first)  # a line search that fails forgets what it has gained

    def scaled(vector: np.ndarray) -> tuple[float, np.ndarray]:
        """Measured from the start, with a first step of length 1."""
        nonlocal evaluations, best
        if not vector.any():
            return 0.0, first / scale
        values, evaluations = coordinates.values(vector), evaluations + 1
        value, slopes = loss(values)
        gradient = coordinates.gradient(values, slopes)
        if np.isfinite([value, *gradient]).all():
            best = (value, vector.copy()) if value < best[0] else best
            return (value - start) / scale, gradient / scale
        failed_at.append(evaluations)
        return 1.0, np.zeros_like(vector)  # the model fails here. That is worse than the start, so the search backs off

    found = minimize(
        scaled,
        np.zeros_like(first),
        jac=True,
        method="L-BFGS-B",
        bounds=np.c_[coordinates.low, coordinates.high],
        callback=lambda _: advance(1),
        options={"maxiter": steps, "ftol": STALLED, "gtol": FLAT, "maxls": LINE_SEARCH},
    )
    if failed_at and failed_at[-1] > evaluations - LINE_SEARCH and abs(found.jac).max() > FLAT:
        return best[1], evaluations, "blocked"  # the steps became small only because longer ones fail
    return best[1], evaluations, "converged" if found.success else "unfinished" if found.nit >= steps else "stalled"
