"""Fisher information: how well a noisy node's responses tell a stimulus from its near neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.calculus.products import Products, Tangent, fields_in
from neurospec.errors import InputError, SingularError
from neurospec.information.estimate import generator
from neurospec.memory import require_memory
from neurospec.simulation.simulator import Simulator
from neurospec.transmission.nodes import chosen_units
from neurospec.transmission.noise_law import VARIANCE, noise_law

EXACT_UP_TO = 64  # stimulus values or units. With more of both, a trace comes from random directions
PROBES = 16
STIMULI = 32  # at which the mean is found
DIRECTIONS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class MeanFisher:
    """The mean of the diagonal of the Fisher matrix, at some of the stimuli.

    Attributes:
        wrt: the input that the information is about.
        size: the number of values in one stimulus.
        values: the mean of the diagonal, at each stimulus that was used.
        is_exact: False if the means were estimated from random directions.
    """

    wrt: str
    size: int
    values: np.ndarray
    is_exact: bool

    @property
    def median(self) -> float:
        """The median of `values`."""
        return float(np.median(self.values))

    @property
    def visible_noise(self) -> float:
        """The standard deviation of a known white pattern that gives a d′ of 1 when it is added to the stimulus."""
        return (self.size * self.median) ** -0.5 if self.median else np.inf

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"median": self.median, "visible_noise": self.visible_noise}


class Sensitivity:
    """The Fisher matrix is AᵀA, where A is the Jacobian of the units' moments, each in units of its own noise."""

    def __init__(
        self, model: Simulator, node: str, stimuli: Any, units: Sequence[int] | None, wrt: str | None = None
    ) -> None:
        self.law, self.variance = noise_law(model, node), f"{node}.{VARIANCE}"
        self.products = Products(self.law.mean, [node, self.variance], stimuli, wrt, precision="double", compile="long")
        if len(self.products.sources) > 1:
            raise InputError(f"{node!r} has several stimuli: {', '.join(self.products.sources)}. Name one with wrt.")
        ((self.wrt, self.source),) = self.products.sources.items()
        self.space = self.products.targets[node]
        self.places = chosen_units(units, self.space.size)

    def points(self, every: int = 1) -> Iterator[tuple[Tangent, dict[str, np.ndarray]]]:
        """At each stimulus in turn: the model to first order, and the weight of each moment in each chosen unit."""
        first = 0
        for block in self.products.run:
            fields = fields_in(block)
            for row in range(-first % every, block.count, every):
                tangent = self.products.about({name: values[row : row + 1] for name, values in fields.items()})
                for name in tangent.infinite:
                    raise SingularError(f"{name!r} has an infinite slope at stimulus {first + row}.")
                variance = self._of_units(fields[self.variance][row])
                if variance.min() < 0:
                    raise InputError(f"The noise of {self.law.node!r} has a negative rate or variance.")
                precision = np.divide(1, variance, out=np.zeros_like(variance), where=variance > 0)
                weights = {self.law.node: np.sqrt(precision)}
                if self.law.kind == "gaussian":
                    if not variance.all():
                        raise SingularError(f"a unit of {self.law.node!r} has no noise at stimulus {first + row}.")
                    weights[self.variance] = precision / np.sqrt(2)
                yield tangent, weights
            first += block.count

    def _of_units(self, field: np.ndarray) -> np.ndarray:
        leading = field.shape[:-2]
        return np.broadcast_to(field, (*leading, *self.space.shape)).reshape(*leading, -1)[..., self.places]

    def forward(self, tangent: Tangent, weights: dict[str, np.ndarray], directions: np.ndarray) -> np.ndarray:
        """A·d for each direction, as rows."""
        parts = []
        for start in range(0, len(directions), DIRECTIONS_AT_ONCE):
            some = directions[start : start + DIRECTIONS_AT_ONCE].reshape(-1, 1, *self.source.shape)
            moves = tangent.forward({self.wrt: some})
            parts.append(np.hstack([self._of_units(moves[name])[:, 0] * weight for name, weight in weights.items()]))
        return np.vstack(parts)

    def by_unit(self, tangent: Tangent, weights: dict[str, np.ndarray]) -> np.ndarray:
        """A itself, a row at a time."""
        rows = []
        for name, weight in weights.items():
            chosen = np.zeros((len(self.places), self.space.size))
            chosen[np.arange(len(self.places)), self.places] = weight
            fields, shape = chosen.reshape(-1, 1, *self.space.shape), self.products.targets[name].shape
            shared = tuple(axis for axis in (-2, -1) if shape[axis] == 1)  # units may share one variance
            rows.append(tangent.backward({name: fields.sum(axis=shared, keepdims=True)})[self.wrt])
        return np.concatenate(rows).reshape(-1, self.source.size)


def fisher_information(
    model: Simulator, node: str, stimuli: Any, directions: Any, wrt: str | None, units: Sequence[int] | None
) -> np.ndarray:
    """See `Model.fisher_information`."""
    sensitivity = Sensitivity(model, node, stimuli, units, wrt)
    source, count = sensitivity.source, len(sensitivity.products.run)
    size = source.size if directions is None else np.size(directions) // source.size
    needed = 8 * size * (count * size + source.size + 4 * len(sensitivity.places))
    require_memory({"the Fisher matrices": needed}, "Give a few directions.")
    if directions is None:
        directions = np.eye(size).reshape(size, *source.user_shape)
    vectors = np.asarray(directions)
    vectors = vectors[None] if vectors.shape == source.user_shape else vectors
    if vectors.shape[1:] != source.user_shape or vectors.dtype.kind not in "buif" or not np.isfinite(vectors).all():
        raise InputError(f"Each direction is finite numbers in the shape of {sensitivity.wrt}, {source.user_shape}.")
    products = (sensitivity.forward(*point, vectors.astype(float)) for point in sensitivity.points())
    return np.array([rows @ rows.T for rows in products])


def mean_fisher_information(
    model: Simulator, node: str, stimuli: Any, units: Sequence[int] | None, seed: int
) -> MeanFisher:
    """At any scale, since it builds no large matrix."""
    sensitivity, rng = Sensitivity(model, node, stimuli, units), generator(seed)
    size, count = sensitivity.source.size, len(sensitivity.places)
    values = []
    for point in sensitivity.points(-(-len(sensitivity.products.run) // STIMULI)):
        if size <= EXACT_UP_TO:
            rows = sensitivity.forward(*point, np.eye(size))
        elif count <= EXACT_UP_TO:
            rows = sensitivity.by_unit(*point)
        else:
            rows = sensitivity.forward(*point, rng.choice([-1, 1], (PROBES, size)) / np.sqrt(PROBES))
        values.append(np.sum(rows**2) / size)
    return MeanFisher(sensitivity.wrt, size, np.array(values), min(size, count) <= EXACT_UP_TO)
