"""Predicting each row of a table by one unit of a node, for any values of the free parameters."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.analysis.fitting.data import EXACTLY, entering, fixed_fields
from neurospec.engine.plan import locate
from neurospec.errors import InputError
from neurospec.lab.recording import first_harmonic
from neurospec.model import Model
from neurospec.simulation.feed import from_arrays
from neurospec.stimuli.named import pattern_parameters, with_settings
from neurospec.stimuli.opening import joined
from neurospec.transmission.noise_law import without_noise

PHASES = 16
SOLVER_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class Conditions:
    """What differs between the rows. Each array has a value for every row."""

    stimuli: Sequence[str] | None  # patterns or files
    inputs: Mapping[str, np.ndarray]  # or else the inputs' own values
    parameters: Mapping[str, np.ndarray]
    units: np.ndarray
    times: np.ndarray | None


class UnitPredictor:
    """A stimulus that rows share is simulated once, and so are the nodes that no free parameter changes."""

    def __init__(
        self, model: Model, node: str, free: Collection[str], conditions: Conditions, harmonic: str | None
    ) -> None:
        model = without_noise(model, node)
        self.model, self.node, self.conditions, self.harmonic = model, node, conditions, harmonic
        running = [model.graph.nodes.get(name) for name in model.graph.upstream([locate(model.graph, node)[0]])]
        keys = {key for one in running if one for key in one.keys}
        for key in conditions.parameters.keys() - keys:
            raise InputError(f"The column {key} has no effect on {node}.")
        is_solved = any(one and one.drifts for one in running)
        self.accuracy = 100 * SOLVER_TOLERANCE if is_solved else 1e-12
        self.settings: dict[str, Any] = EXACTLY | ({"tolerance": SOLVER_TOLERANCE} if is_solved else {})
        self.moments = np.zeros(len(conditions.units), int)
        stimuli, self.samples = self._stimuli()
        changing = keys & {*free, *conditions.parameters}
        if conditions.times is not None:
            self.settings["time"], self.moments = np.unique(conditions.times, return_inverse=True)
        elif stimuli is not None and changing:
            fixed = fixed_fields(model, changing, [node], entering(model, stimuli, [node]))
            stimuli = from_arrays(fixed.arrays, fixed.spaces.__getitem__)
        self.stimuli = stimuli
        values = np.reshape(list(conditions.parameters.values()), (-1, len(self.samples))).T
        self.variants, self.variant_of = np.unique(values, axis=0, return_inverse=True)

    def _stimuli(self) -> tuple[Any, np.ndarray]:
        """The distinct stimuli, and each row's place among them."""
        texts, inputs = self.conditions.stimuli, self.conditions.inputs
        if self.harmonic and texts is None:
            raise InputError(f"{self.harmonic} is of a pattern that moves through its phases, so it needs a pattern.")
        if texts is not None:
            distinct, places = np.unique(texts, return_inverse=True)
            return joined([self._opened(one) for text in distinct.tolist() for one in self._phases(text)]), places
        if not inputs:
            return None, np.zeros(len(self.conditions.units), int)
        together = np.hstack([values.reshape(len(values), -1) for values in inputs.values()])
        _, firsts, places = np.unique(together, axis=0, return_index=True, return_inverse=True)
        return {name: values[firsts] for name, values in inputs.items()}, places

    def _phases(self, text: str) -> list[str]:
        if not self.harmonic:
            return [text]
        if "phase" not in pattern_parameters(text):
            raise InputError(f"{self.harmonic} is of a pattern that moves through its phases, and {text} has none.")
        return [with_settings(text, {"phase": -360 * step / PHASES}) for step in range(PHASES)]

    def _opened(self, text: str) -> Any:
        opened = self.model.stimuli(text, sampling="whole")
        if len(opened) != 1:
            raise InputError(f"A row has one stimulus, and {text} is {len(opened)}. Name the image that was shown.")
        return opened

    def __call__(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        predicted = np.empty(len(self.samples))
        for number, variant in enumerate(self.variants):
            model = self.model.with_parameters(
                {**values, **dict(zip(self.conditions.parameters, variant, strict=True))}
            )
            result = model.simulate(self.stimuli, self.node, **self.settings)
            size, rows = result.spaces[self.node].size, self.variant_of == number
            if self.conditions.units.max() >= size:
                raise InputError(f"There is no unit {self.conditions.units.max()}. {self.node} has {size}, from 0.")
            phases = PHASES if self.harmonic else 1
            responses = result.arrays[self.node].reshape(result.count // phases, phases, -1, size)
            moments = self.moments[rows] if result.is_timed(self.node) else 0
            cycles = responses[self.samples[rows], :, moments, self.conditions.units[rows]]
            predicted[rows] = abs(first_harmonic(cycles)) if self.harmonic == "F1" else cycles.mean(axis=1)
        return predicted
