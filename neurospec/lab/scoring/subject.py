"""A model under test, and the tests' common form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from neurospec.errors import InputError, SpecError
from neurospec.lab.observer_data import decibels
from neurospec.lab.observers import NoObserverError, Observer, PoolingObserver, observer_of
from neurospec.lab.physiology import Tuning, probe
from neurospec.lab.psychophysics import d_primes, find_matches, find_thresholds
from neurospec.lab.viewing import Displays, displays, samples_per_degree
from neurospec.model import Model
from neurospec.operators.spaces import Image

FIELD = 2  # degrees a side
STANDARD, STANDARD_THRESHOLD = "gabor:frequency=4,sigma=0.5", 0.008  # about what people need
FAINT = 1e-3  # of that threshold
GRATING: dict[str, Any] = {"frequency": 8, "orientation": 0, "phases": 6}


@dataclass(frozen=True, eq=False)
class Subject:
    model: Model
    node: str
    settings: dict[str, Any]
    _probed: dict[str, Tuning] = field(default_factory=dict)

    @cached_property
    def observer(self) -> Observer:
        """The spec's own, or else Euclidean pooling that sees the standard pattern as people do."""
        try:
            return observer_of(self.model, self.node, **self.settings)
        except NoObserverError:
            pooling = observer_of(self.model, self.node, criterion=1, **self.settings)
            assert isinstance(pooling, PoolingObserver)
            faint, change = d_primes(pooling, self.displays(STANDARD), STANDARD_THRESHOLD * np.array([[FAINT, 1]]))[0]
            if not change:
                raise NoObserverError(f"{self.node!r} does not respond to {STANDARD}.") from None
            if faint > change / 2:
                raise NoObserverError(
                    f"{self.node!r} jumps as soon as a pattern is there, so no criterion gives it people's threshold."
                ) from None
            return replace(pooling, criterion=float(change))

    def require_images(self) -> None:
        """Refuse a model that cannot be shown the field."""
        if not any(len(given.shape) == 2 for given in self.model.spec.document.inputs.values()):
            raise InputError(f"{self.model.name} does not take images, so it cannot be scored.")
        try:
            self.model.spaces([self.node], Image(*self.shape()))
        except SpecError as error:
            raise InputError(
                f"{self.model.name} cannot take a field of {FIELD}°, so it cannot be scored. {error}"
            ) from None

    def shape(self, degrees: float = FIELD) -> tuple[int, int]:
        side = round(degrees * samples_per_degree(self.model))
        return side, side

    def displays(self, patterns: Any, **conditions: Any) -> Displays:
        return displays(self.model, patterns, shape=self.shape(), **conditions)

    def thresholds(self, patterns: Any, **conditions: Any) -> np.ndarray:
        """In decibels."""
        return decibels(find_thresholds(self.observer, self.displays(patterns, **conditions)).thresholds)

    def matches(self, patterns: Any, reference: str, contrast: Any) -> np.ndarray:
        """In decibels."""
        found = find_matches(self.observer, self.displays(patterns), self.displays(reference), contrast)
        return decibels(found.thresholds)

    def tuning(self, measure: str) -> Tuning:
        """Of the unit near the centre that the grating drives most. A surround comes with its size tuning."""
        if measure not in self._probed:
            measures = [measure, "size"] if measure == "surround" else [measure]
            self._probed[measure] = probe(self._in_field, self.node, measures, **GRATING | self.settings)
        return self._probed[measure]

    @cached_property
    def _in_field(self) -> Model:
        images = [name for name, given in self.model.spec.document.inputs.items() if len(given.shape) == 2]
        return self.model.with_parameters({f"{name}.shape": list(self.shape()) for name in images})


@dataclass(frozen=True)
class Measure:
    """One row of the scoreboard. A phenomenon has bounds within which it counts as shown."""

    name: str
    meaning: str
    unit: str = ""
    bounds: tuple[float, float] | None = None
    ideal: float | None = None  # the best value, if higher is not simply better
    decimals: int = 2

    @property
    def criterion(self) -> str:
        if self.bounds is None:
            return ""
        low, high = self.bounds
        text = f"≥ {low:g}" if high == np.inf else f"≤ {high:g}" if low == -np.inf else f"{low:g} to {high:g}"
        return f"{text} {self.unit}".strip()

    def written(self, value: float) -> str:
        return "–" if np.isnan(value) else f"{round(value, self.decimals) + 0:.{self.decimals}f}"


@dataclass(frozen=True)
class Mark:
    """A value, which is NaN if it could not be measured, and anything that must be said about it."""

    value: float
    note: str = ""
    standard_error: float | None = None


@dataclass(frozen=True)
class Experiment:
    """Measures that share their simulations."""

    measures: Sequence[Measure]
    run: Callable[[Subject], Sequence[float | Mark]]
