"""From a table's columns to the measurements of a fit, with the part of the model that predicts them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import InputError, option
from neurospec.files import InputFile
from neurospec.lab.columns import ROLE_OF, Columns
from neurospec.lab.measurements import Measurements
from neurospec.lab.observer_data import THRESHOLD_ACCURACY, choice_data, threshold_data
from neurospec.lab.observers import Observer, judged_node, observer_of
from neurospec.lab.responses import Conditions, UnitPredictor
from neurospec.lab.threshold_columns import read_thresholds
from neurospec.lab.viewing import Displays, displays
from neurospec.model import Model
from neurospec.simulation.feed import declared_space
from neurospec.stimuli.named import PATTERNS, pattern_name, pattern_parameters, with_settings
from neurospec.tables.records import folded, is_percentage, split_unit

LIKELIHOOD_OF = {"count": "poisson", "correct": "binomial", "proportion": "binomial"}
THRESHOLDS = ("threshold", "log_threshold", "sensitivity", "log_sensitivity")
MOST_COLUMNS = 100  # of one input
ROUNDING = 0.005  # of a proportion that is written to two decimals


@dataclass(frozen=True)
class Design:
    """What the table does not say about the experiment. The fields are arguments of `fit_data`."""

    node: str | None = None
    pattern: str | None = None
    column: str | None = None
    likelihood: str | None = None
    unit: int | None = None
    harmonic: str | None = None
    d_prime: float = 1
    alternatives: int = 2
    lapse: float = 0


@dataclass(frozen=True, eq=False)
class DataSet:
    """A table, ready to be fitted."""

    measurements: Measurements
    quantity: str  # what is observed and predicted
    predictor: str  # the node or the observer
    conditions: dict[str, Any]  # each row's, by meaning
    columns: dict[str, str]  # the meaning of each heading that is used
    notes: list[str]
    accuracy: float
    file: InputFile | None


@dataclass(eq=False)
class Reader:
    """Reads one table. Every condition passes through `conditions`, from which the rows' groups are made."""

    model: Model
    free: Collection[str]
    columns: Columns
    design: Design
    offset: bool

    def __post_init__(self) -> None:
        self.name, self.count = self.columns.records.name, len(self.columns.records)
        self.conditions: dict[str, Any] = {}
        self.known: list[str] = []  # the conditions that this fit could have taken

    def data_set(self) -> DataSet:
        role = self.columns.measured(self.design.column)
        self._refuse_double_meanings()
        likelihood = self.design.likelihood or LIKELIHOOD_OF.get(role, "gaussian")
        has_patterns = self.design.pattern or self.columns.heading("stimulus")
        if role in THRESHOLDS:
            found = self._thresholds(role, likelihood)
        elif likelihood == "binomial" and has_patterns and not self.design.node:
            found = self._forced_choices(role)
        else:
            found = self._responses(role, likelihood)
        measurements, quantity, predictor, accuracy = found
        self.columns.finish(self.known, harmless=["trials", "sem", "sd"])
        used, notes, file = self.columns.used, self.columns.notes, self.columns.records.file
        return DataSet(measurements, quantity, predictor, self.conditions, used, notes, accuracy, file)

    def _refuse_double_meanings(self) -> None:
        own = {*self.model.graph.inputs, *self.model.parameters} - set(self.free)
        for heading, name in self.columns.names.items():
            if name in own and folded(name) in ROLE_OF and split_unit(heading)[0] == name:
                raise InputError(
                    f"{self.name}: {heading!r} may be the spec's {name}, or the table's {ROLE_OF[folded(name)]}. "
                    "Rename it in the spec."
                )

    def _numbers(self, meanings: Sequence[str], is_plain: bool = False) -> dict[str, np.ndarray]:
        found = self.columns.all_numbers(meanings, is_plain)
        self.conditions |= found
        self.known += meanings
        return found

    def _texts(self, meaning: str) -> list[str] | None:
        """Named patterns, or files beside the table."""
        cells, file = self.columns.texts(meaning), self.columns.records.file
        if cells is None:
            return None
        self.conditions[meaning], folder = np.array(cells), file.path.parent if file else Path()
        is_named = [folded(cell) in ("", "none") or pattern_name(cell) in PATTERNS for cell in cells]
        return [cell if named else str(folder / cell) for cell, named in zip(cells, is_named, strict=True)]

    def _stimuli(self, apart_from: Collection[str] = ()) -> list[str] | None:
        """Each row's stimulus, with the columns that are its parameters written in."""
        texts = self._texts("stimulus")
        if texts and self.design.pattern:
            raise InputError(f"{self.name} names its own stimuli, so it takes no pattern.")
        texts = texts or ([self.design.pattern] * self.count if self.design.pattern else None)
        if texts is None:
            return None
        for row in (row for row, text in enumerate(texts) if folded(text) in ("", "none")):
            raise InputError(f"{self.name}, {self.columns.records.rows[row]}: the stimulus is missing.")
        shared = set.intersection(*(set(pattern_parameters(text)) for text in set(texts)))
        settings = self._numbers(sorted(shared - set(apart_from)), is_plain=True)
        if not settings:
            return texts
        return [with_settings(text, {key: settings[key][row] for key in settings}) for row, text in enumerate(texts)]

    def _inputs(self, node: str) -> dict[str, np.ndarray]:
        """A column for each input that is one number, and columns x[0], x[1] and so on for a list of units."""
        graph, found = self.model.graph, {}
        for name in (name for name in graph.upstream([node.partition(".")[0]]) if name in graph.inputs):
            shape = declared_space(self.model.spec.document.inputs[name]).user_shape
            if len(shape) > 1 or np.prod(shape) > MOST_COLUMNS:
                raise InputError(
                    f"{self.name} does not say what {self.model.name} was shown. Name a pattern, such as grating, "
                    "whose parameters are among the columns, or add a column headed stimulus."
                )
            meanings = [f"{name}[{unit}]" for unit in range(shape[0])] if shape else [name]
            columns = self._numbers(meanings)
            for meaning in (meaning for meaning in meanings if meaning not in columns):
                rename = option(f"rename={{HEADING: {meaning!r}}}", f"--rename HEADING={meaning}")
                raise InputError(
                    f"{self.name} has no column for the input {meaning}. Say which it is with {rename}. "
                    f"Its headings are: {', '.join(self.columns.records.cells)}."
                )
            found[name] = np.transpose([columns[meaning] for meaning in meanings]).reshape(self.count, *shape)
        return found

    def _units(self, node: str) -> np.ndarray:
        column, size = self._numbers(["unit"]).get("unit"), self.model.spaces([node])[node].size
        unit = option("unit=...", "--unit")
        if column is not None and self.design.unit is not None:
            raise InputError(f"{self.name} has a column of units, so it takes no {unit}.")
        if column is None and self.design.unit is None and size > 1:
            raise InputError(f"{node} has {size} units. Say which was measured, with {unit} or a column headed unit.")
        units = np.full(self.count, self.design.unit or 0) if column is None else column
        if ((units < 0) | (units % 1 != 0)).any():
            raise InputError(f"A unit is a place in {node}: a whole number from 0.")
        return units.astype(int)

    def _common(self) -> dict[str, Any]:
        """Call this once the conditions have been read. Repeats of a condition are held out together."""
        codes = [np.unique(values, return_inverse=True)[1] for values in self.conditions.values()]
        groups = np.unique(codes, axis=1, return_inverse=True)[1] if codes else None
        return {"groups": groups, "offset": self.offset, "rows": list(self.columns.records.rows)}

    def _errors(self) -> np.ndarray | None:
        """Standard errors, or numbers in proportion to them."""
        errors = self.columns.numbers("sem")
        if errors is not None:
            return errors
        spreads, trials = self.columns.numbers("sd"), self.columns.numbers("trials")
        if trials is not None and (trials <= 0).any():
            raise InputError(f"{self.name}: a number of trials must be positive.")
        if trials is None:
            return spreads
        return (1 if spreads is None else spreads) / np.sqrt(trials)

    def _measured(self, role: str) -> np.ndarray:
        values = self.columns.numbers(role)
        assert values is not None
        return values

    def _choices(self, role: str) -> tuple[np.ndarray, np.ndarray]:
        """The successes and the trials."""
        values, trials = self._measured(role), self.columns.numbers("trials")
        if role != "proportion" and not is_percentage(self.columns.heading(role) or ""):
            return values, np.ones(self.count) if trials is None else trials
        if trials is None:
            raise InputError(f"{self.name} gives proportions, so it needs a column headed trials.")
        successes = np.round(values * trials)
        for row in np.flatnonzero(abs(values * trials - successes) > ROUNDING * trials + 1e-9).tolist():
            raise InputError(
                f"{self.name}, {self.columns.records.rows[row]}: {values[row]:g} is no share of {trials[row]:g} "
                "trials. If it is a mean over several blocks or people, give the trials of them all."
            )
        return successes, trials

    def _responses(self, role: str, likelihood: str) -> tuple[Measurements, str, str, float]:
        node, texts = self.design.node or judged_node(self.model), self._stimuli()
        inputs = self._inputs(node) if texts is None else {}
        settable = [key for key, value in self.model.parameters.items() if not value.ndim and key not in self.free]
        parameters = self._numbers([key for key in settable if key in self.columns.names.values()])
        conditions = Conditions(texts, inputs, parameters, self._units(node), self._numbers(["time"]).get("time"))
        self.known += settable
        predict = UnitPredictor(self.model, node, self.free, conditions, self.design.harmonic)
        options = self._common()
        if likelihood == "binomial":
            measured, options["trials"] = self._choices(role)
        elif likelihood == "poisson":
            measured, exposures = self._measured(role), self.columns.all_numbers(["trials", "duration"])
            options["trials"] = np.prod([np.ones(self.count), *exposures.values()], axis=0)
        else:
            measured, options["errors"] = self._measured(role), self._errors()
        quantity = {"binomial": "proportion", "poisson": "rate"}.get(likelihood, "response")
        predictor = f"{self.design.harmonic} of {node}" if self.design.harmonic else node
        return Measurements(self.name, predict, measured, likelihood, **options), quantity, predictor, predict.accuracy

    def _viewing(self) -> tuple[Observer, Displays]:
        if self.design.unit is not None or self.design.harmonic:
            raise InputError("An observer judges a whole node, so it takes no unit and no harmonic.")
        patterns, masks = self._stimuli(apart_from=["contrast"]), self._texts("mask")
        if patterns is None:
            raise InputError(
                f"{self.name} does not say what was seen. Name a pattern, or add a column headed stimulus."
            )
        levels = self._numbers(["background", "pedestal"], is_plain=True)
        under = [None if folded(mask) in ("", "none") else mask for mask in masks] if masks else None
        shown = displays(self.model, patterns, levels.get("background", 0.5), under, levels.get("pedestal", 0))
        return observer_of(self.model, self.design.node, compile="long"), shown

    def _thresholds(self, role: str, likelihood: str) -> tuple[Measurements, str, str, float]:
        if likelihood != "gaussian":
            raise InputError("Thresholds are fitted by least squares, in decibels.")
        observer, shown = self._viewing()
        contrasts, errors = read_thresholds(self.columns, role, self._errors(), shown.limits)
        data = threshold_data(
            self.name, observer, shown, contrasts, self.design.d_prime, errors=errors, **self._common()
        )
        return data, "threshold (dB)", str(observer), THRESHOLD_ACCURACY

    def _forced_choices(self, role: str) -> tuple[Measurements, str, str, float]:
        observer, shown = self._viewing()
        contrasts = self._numbers(["contrast"], is_plain=True).get("contrast")
        if contrasts is None:
            raise InputError(f"{self.name} needs a column headed contrast, for the pattern on each row.")
        task, common = (self.design.alternatives, self.design.lapse), self._common()
        if common.pop("offset"):
            raise InputError(f"{self.name}: an offset goes with least squares, not with choices.")
        data = choice_data(self.name, observer, shown, contrasts, *self._choices(role), *task, **common)
        return data, "proportion", str(observer), 1e-8
