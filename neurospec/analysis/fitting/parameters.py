"""The parameters that a fit moves, as one vector in which a step of 1 is a large change for each."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from neurospec.errors import InputError, suggestion
from neurospec.model import Model

Bounds = tuple[float, float]
Free = str | Sequence[str] | Mapping[str, Bounds | None]
REACH = 1000  # without bounds, a positive value may grow or shrink by this factor
DIGITS = 6


def parse_free(text: str) -> tuple[str, Bounds | None]:
    """A key, with or without its bounds.

    >>> parse_free("dn.beta"), parse_free("dn.beta=0.1:inf")
    (('dn.beta', None), ('dn.beta', (0.1, inf)))
    """
    key, equals, limits = (part.strip() for part in text.partition("="))
    try:
        low, high = map(float, limits.split(":")) if equals else (0, 0)
    except ValueError:
        raise InputError(f"A free parameter is KEY or KEY=LOW:HIGH, as in dn.beta=0.1:10, not {text!r}.") from None
    return key, (low, high) if equals else None


def free_parameters(model: Model, free: Free) -> tuple[dict[str, np.ndarray], dict[str, Bounds | None]]:
    """The model's values of the parameters that are named, and their bounds."""
    limits = dict(free) if isinstance(free, Mapping) else dict.fromkeys([free] if isinstance(free, str) else free)
    known = model.parameters
    if not limits:
        raise InputError(f"Name the parameters to fit. This model has: {', '.join(known)}.")
    formulas = {key for node in model.graph.nodes.values() for key in node.keys if not key.endswith(".values")}
    for key in (key for key in limits if key not in known):
        if key in formulas:
            raise InputError(f"{key} is a formula or a coordinate. Fit the numbers in it, or set it to a number.")
        raise InputError(f"There is no parameter {key!r}.{suggestion(key, known)}")
    return {key: known[key] for key in limits}, limits


def rounded(values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """As they are written in a spec."""
    round_each = np.vectorize(lambda value: float(f"{value:.{DIGITS}g}"))
    return {key: round_each(numbers) for key, numbers in values.items()}


class Coordinates:
    """A parameter that is positive throughout moves on a log scale and stays so, unless its bounds let it be less."""

    def __init__(self, start: Mapping[str, ArrayLike], limits: Mapping[str, Bounds | None]) -> None:
        self.start = {key: np.array(values, float) for key, values in start.items()}
        self._is_log, bounds = {}, []
        for key, values in self.start.items():
            usual = (values / REACH, values * REACH) if values.min() > 0 else (-np.inf, np.inf)
            low, high = limits.get(key) or usual
            if not np.all((low <= values) & (values <= high) & np.less(low, high)):
                raise InputError(f"{key} starts at {values}, so its bounds must lie either side, not at {low}:{high}.")
            self._is_log[key] = np.all(np.greater(low, 0))
            ends = np.broadcast_arrays(low, high, values)[:2]
            bounds.append(
                [np.log(end / values) if self._is_log[key] else (end - values) / self._unit(key) for end in ends]
            )
        self.low, self.high = (np.concatenate([np.ravel(pair[side]) for pair in bounds]) for side in (0, 1))

    def _unit(self, key: str) -> float:
        return float(np.abs(self.start[key]).max()) or 1.0

    def _parts(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        parts = np.split(vector, np.cumsum([values.size for values in self.start.values()])[:-1])
        return {key: part.reshape(values.shape) for (key, values), part in zip(self.start.items(), parts, strict=True)}

    def values(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        """The start is the vector of zeros."""
        return {
            key: np.asarray(
                self.start[key] * np.exp(step) if self._is_log[key] else self.start[key] + self._unit(key) * step
            )
            for key, step in self._parts(vector).items()
        }

    def gradient(self, values: Mapping[str, np.ndarray], slopes: Mapping[str, np.ndarray]) -> np.ndarray:
        """Slopes by the parameters, as slopes by the vector."""
        scales = {key: values[key] if self._is_log[key] else self._unit(key) for key in self.start}
        return np.concatenate([np.ravel(slopes[key] * scale) for key, scale in scales.items()])

    def at_bounds(self, vector: np.ndarray) -> list[str]:
        is_held = np.minimum(vector - self.low, self.high - vector) < 1e-6
        return [key for key, part in self._parts(is_held).items() if part.any()]
