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
    model: Model  # with the fitted values
    before: dict[str, np.ndarray]
    after: dict[str, np.ndarray]
    measures: dict[str, dict[str, Change]]  # by measure, and by "training" or "held out"
    data: dict[str, str]  # what each of those parts holds
    goal: str
    verdict: str  # on held-out data: "better", "worse" or "unclear"
    evaluations: int
    ending: str  # "converged"; "unfinished" at the step limit; "stalled" on rounding; or "blocked" by failures
    at_bounds: list[str]

    def write(self, path: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """A copy of the spec, with its comments, that holds the fitted values."""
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
    """Move the free parameters to a local optimum, by L-BFGS-B.

    Args:
        free: keys as in `model.parameters`, or a dict that gives each its (low, high).
        objective: an `Efficiency`, a `Match` or an `Opinions`; or a `Transmission`, which needs no gradient or backend.
        held_out: the share of scenes or references that is kept from the fit.
        steps: the most that the optimiser may take.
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
