"""Running every experiment on every model."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.analysis.comparison.candidates import Named, candidates
from neurospec.errors import InputError, NeurospecError, suggestion
from neurospec.lab.scoring import cells, perception
from neurospec.lab.scoring.public_data import experiments_in
from neurospec.lab.scoring.subject import Experiment, Mark, Measure, Subject

PHENOMENA = perception.EXPERIMENTS | cells.EXPERIMENTS


@dataclass(frozen=True, eq=False)
class Scoreboard:
    """`marks[label][name]` is one model's result on one measure."""

    measures: list[Measure]
    marks: dict[str, dict[str, Mark]]
    observers: dict[str, str]  # how each model's thresholds were judged
    lacking: dict[str, str]  # the data sets that were not found, each with a file that it needs

    def shows(self, label: str, measure: Measure) -> bool | None:
        """Whether a model shows a phenomenon. None if it could not be measured, or if there is no criterion."""
        value = self.marks[label][measure.name].value
        return None if measure.bounds is None or np.isnan(value) else measure.bounds[0] <= value <= measure.bounds[1]

    def tally(self, label: str) -> tuple[int, int]:
        """How many phenomena a model shows, and how many were tried."""
        tried = [measure for measure in self.measures if measure.bounds]
        return sum(bool(self.shows(label, measure)) for measure in tried), len(tried)


def score(
    specs: Named | Sequence[Named],
    data: str | os.PathLike[str] | None = None,
    *,
    only: Sequence[str] = (),
    set: Mapping[str, Any] | None = None,
    advance: Callable[[float], None] = lambda share: None,
    **settings: Any,
) -> Scoreboard:
    """Test models for the classic phenomena and, with data, against people, cells and scenes.

    Args:
        specs: "spec", "spec:node", a model or (model, node), or several. The node is by default the one that the
            spec's observer judges, or else its last.
        data: a folder that holds public data sets, at any depth.
        only: the experiments to run, such as "masking" or "modelfest". By default, all.
        set: overrides, for each spec that has the node.
        advance: is told each further share of the work that is done.
        settings: those of `Model.simulate`.
    """
    entries = candidates(specs, set, fewest=1)
    from_data, lacking = ({}, {}) if data is None else experiments_in(data)
    experiments = _chosen(PHENOMENA | from_data, only, lacking)
    settings = settings | {"precision": settings.get("precision") or "single"}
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
