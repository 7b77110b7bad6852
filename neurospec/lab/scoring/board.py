"""Running every experiment on every model."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.analysis.comparison.candidates import Named, candidates
from neurospec.engine.backend import Backend
from neurospec.errors import InputError, NeurospecError, suggestion
from neurospec.lab.scoring import cells, perception
from neurospec.lab.scoring.public_data import experiments_in
from neurospec.lab.scoring.subject import Experiment, Mark, Measure, Subject
from neurospec.solvers.settings import shows_settings

PHENOMENA = perception.EXPERIMENTS | cells.EXPERIMENTS


@dataclass(frozen=True, eq=False)
class Scoreboard:
    """The results of `score`. `marks[label][name].value` is the result of one model on one measure.

    Attributes:
        measures: the rows of the scoreboard. Each has a `name`, a `meaning`, a `unit` and a `criterion`.
        marks: the results, by the model's label and then by the measure's name. Each has a `value`, which is NaN if it
            could not be measured, a `note`, and where it is known a `standard_error`.
        observers: for each model, a description of the observer that gave its thresholds.
        lacking: the data sets that were not found, each with the name of a file that it needs.
    """

    measures: list[Measure]
    marks: dict[str, dict[str, Mark]]
    observers: dict[str, str]
    lacking: dict[str, str]

    def shows(self, label: str, measure: Measure) -> bool | None:
        """Say whether a model shows a phenomenon.

        Args:
            label: the model's label, as in `marks`.
            measure: one of `measures`.

        Returns:
            Whether the value meets the criterion. It is None if there is no value, or if the measure has no criterion.
        """
        value = self.marks[label][measure.name].value
        return None if measure.bounds is None or np.isnan(value) else measure.bounds[0] <= value <= measure.bounds[1]

    def tally(self, label: str) -> tuple[int, int]:
        """Count the phenomena that a model shows.

        Args:
            label: the model's label, as in `marks`.

        Returns:
            The number of phenomena that it shows, and the number that were tested.
        """
        tried = [measure for measure in self.measures if measure.bounds]
        return sum(bool(self.shows(label, measure)) for measure in tried), len(tried)


@shows_settings
def score(
    specs: Named | Sequence[Named],
    data: str | os.PathLike[str] | None = None,
    *,
    only: Sequence[str] = (),
    set: Mapping[str, Any] | None = None,
    advance: Callable[[float], None] = lambda share: None,
    backend: str | Backend = "numpy",
    precision: str | None = "single",
    **settings: Any,
) -> Scoreboard:
    """Test models for the classic phenomena of spatial vision and, if there are data, compare them with those.

    Args:
        specs: one model or a list of them. Each is "spec", "spec:node", a loaded model or a pair (model, node). By
            default, the node is the one that the spec's observer judges, or else the last.
        data: a folder that holds public data sets, at any depth. The manual's page on the scoreboard lists them.
        only: the experiments to run, such as "masking" or "modelfest". By default, all are run.
        set: values to override, by key. Each applies to every spec that has the key's node.
        advance: a function that is called with the fraction of the work just done, to show progress.
        backend: the backend that runs the simulations, as in `Model.simulate`.
        precision: "single" or "double". The default is single.
        method, step, tolerance, threads, compile: the solvers' settings, as in `Model.simulate`.

    Returns:
        The result of every model on every measure.

    Example:
        >>> import neurospec
        >>> board = neurospec.lab.score("v1_observer", only=["masking"])
        >>> board.tally("v1_observer")
        (4, 4)
    """
    entries = candidates(specs, set, fewest=1)
    from_data, lacking = ({}, {}) if data is None else experiments_in(data)
    experiments = _chosen(PHENOMENA | from_data, only, lacking)
    settings = settings | {"backend": backend, "precision": precision or "single"}
    marks: dict[str, dict[str, Mark]] = {}
    observers = {}
    for entry in entries:
        subject = Subject(entry.model, entry.node, settings)
        subject.require_images()
        marks[entry.label] = {}
        for experiment in experiments:
            marks[entry.label] |= _marks(subject, experiment)
            advance(1 / (len(entries) * len(experiments)))
        if "observer" in vars(subject):
            observers[entry.label] = str(subject.observer)
    measures = [measure for experiment in experiments for measure in experiment.measures]
    return Scoreboard(measures, marks, observers, {} if only else lacking)


def _chosen(experiments: dict[str, Experiment], only: Sequence[str], lacking: dict[str, str]) -> list[Experiment]:
    only = [only] if isinstance(only, str) else only
    for name in (name for name in only if name not in experiments):
        if name in lacking:
            raise InputError(f"The experiment {name!r} needs {lacking[name]}, which is not in the folder of data.")
        raise InputError(f"There is no experiment {name!r}, or it needs data.{suggestion(name, experiments)}")
    return [experiment for name, experiment in experiments.items() if name in only or not only]


def _marks(subject: Subject, experiment: Experiment) -> dict[str, Mark]:
    """A model that fails in one experiment, as by diverging, is still given the others."""
    try:
        with np.errstate(invalid="ignore"):  # a difference of two thresholds that are never reached
            results = experiment.run(subject)
    except NeurospecError as error:
        results = [Mark(np.nan, str(error))] * len(experiment.measures)
    marks = (result if isinstance(result, Mark) else Mark(float(result)) for result in results)
    return {measure.name: mark for measure, mark in zip(experiment.measures, marks, strict=True)}
