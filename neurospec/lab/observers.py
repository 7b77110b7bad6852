"""Observers, which turn the responses to two stimuli into d′."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from neurospec.analysis.comparison.candidates import ends_of
from neurospec.engine.backend import Backend
from neurospec.engine.plan import locate
from neurospec.errors import InputError, option
from neurospec.model import Model
from neurospec.operators.spaces import Space
from neurospec.simulation.feed import from_arrays
from neurospec.solvers.settings import shows_settings
from neurospec.symbolic.graph import OBSERVER
from neurospec.transmission.noise_law import NoiseLaw, noise_law, noisy_nodes

# Beyond these, the ideal observer's evidence is too far from Gaussian for d′ to give its share of correct choices.
FEWEST_SPIKES = 1
MOST_FROM_VARIANCE = 0.25


@dataclass(frozen=True, eq=False)
class Responses:
    """What an observer reads, with the samples first."""

    arrays: Mapping[str, np.ndarray]
    spaces: Mapping[str, Space]

    def __getitem__(self, rows: Any) -> "Responses":
        return replace(self, arrays={name: values[rows] for name, values in self.arrays.items()})


@dataclass(frozen=True, eq=False)
class Observer(ABC):
    """A rule that turns a model's responses to two stimuli into d′. `observer_of` makes one.

    Attributes:
        model: the model whose responses are judged.
        node: the node whose responses are judged.
        settings: the options with which the model is simulated.
    """

    model: Model
    node: str
    settings: Mapping[str, Any]

    def respond(self, stimuli: Any) -> Responses:
        result = self.model.simulate(stimuli, self._reads(), **self.settings)
        return Responses(result.arrays, result.spaces)

    def _reads(self) -> list[str]:
        return [self.node]

    @abstractmethod
    def d_prime(self, test: Responses, comparison: Responses) -> np.ndarray:
        """How far each test is from its comparison, in units of the noise."""

    def require_accuracy(self, test: Responses, comparison: Responses, rows: np.ndarray) -> None:  # noqa: B027
        """Refuse if, at these rows, d′ would not give the right share of correct choices."""


class SpecObserver(Observer):
    """The spec's own node `observer`."""

    def __str__(self) -> str:
        return f"the spec's observer of {self.node}"

    def _reads(self) -> list[str]:
        return list(dict.fromkeys(self.model.graph.node(OBSERVER).inputs.values()))

    def d_prime(self, test: Responses, comparison: Responses) -> np.ndarray:
        given = {**comparison.arrays, self.node: test.arrays[self.node] - comparison.arrays[self.node]}
        feed = from_arrays(given, test.spaces.__getitem__)
        found = self.model.simulate(feed, OBSERVER, **self.settings).arrays[OBSERVER]
        if found.size != len(found):
            raise InputError(
                "The node 'observer' must give one number, d′. Pool its units with sum(...). That leaves one number "
                "for each channel. To add up channels too, write total @ sum(...), with the operator "
                'total = { type = "matrix", values = [[1, 1]], channels = ["all"] }, which has a 1 for each channel.'
            )
        if (found < 0).any():
            raise InputError(f"The node 'observer' gave a d′ of {found.min():.3g}, and d′ cannot be negative.")
        return found.ravel().astype(float)


@dataclass(frozen=True, eq=False)
class PoolingObserver(Observer):
    """d′ is the Minkowski norm of the change in the responses, over a criterion."""

    exponent: float
    criterion: float

    def __str__(self) -> str:
        return f"pooling of {self.node} with exponent {self.exponent:g} and criterion {self.criterion:.4g}"

    def d_prime(self, test: Responses, comparison: Responses) -> np.ndarray:
        change = np.abs(test.arrays[self.node] - comparison.arrays[self.node], dtype=float)
        change = change.reshape(len(change), -1)
        largest = change.max(axis=1)  # taken out first, so that a high exponent cannot overflow
        scaled = change / np.where(largest > 0, largest, 1)[:, None]
        return largest * np.linalg.norm(scaled, self.exponent, axis=1) / self.criterion


class IdealObserver(Observer):
    """It knows the likelihood of the node's responses to both stimuli.

    d′² is eight times the Bhattacharyya distance. That is exact for Gaussian noise that the test leaves alone, and
    otherwise holds where the evidence is nearly Gaussian.
    """

    @cached_property
    def law(self) -> NoiseLaw:
        return noise_law(self.model, self.node)

    def __str__(self) -> str:
        return f"the ideal observer of the {self.law.kind.capitalize()} noise in {self.node}"

    def respond(self, stimuli: Any) -> Responses:
        mean, variance = self.law.moments(stimuli, **self.settings)
        return Responses({"mean": mean.astype(float), "variance": variance.astype(float)}, {})

    def d_prime(self, test: Responses, comparison: Responses) -> np.ndarray:
        return np.sqrt(np.sum(np.add(*self._shares(test, comparison)), axis=1))

    def _shares(self, test: Responses, comparison: Responses) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's share of d′², from the change in its mean and from that in its variance."""
        (mean, variance), (base, base_variance) = (one.arrays.values() for one in (test, comparison))
        if self.law.kind == "poisson":
            return 4 * (np.sqrt(mean) - np.sqrt(base)) ** 2, np.zeros_like(mean)
        with np.errstate(divide="ignore", invalid="ignore"):
            by_mean = np.where(mean == base, 0, 2 * (mean - base) ** 2 / (variance + base_variance))
            spread = (variance - base_variance) ** 2 / (4 * variance * base_variance)
            return by_mean, np.where(variance == base_variance, 0, 2 * np.log1p(spread))

    def require_accuracy(self, test: Responses, comparison: Responses, rows: np.ndarray) -> None:
        test, comparison = test[rows], comparison[rows]
        by_mean, by_variance = self._shares(test, comparison)
        if self.law.kind == "poisson":
            shares = by_mean / by_mean.sum(axis=1, keepdims=True)
            quieter = np.minimum(test.arrays["mean"], comparison.arrays["mean"])
            with np.errstate(divide="ignore", invalid="ignore"):
                is_rough = np.where(shares > 0, shares**2 / quieter, 0).sum(axis=1) > 1 / FEWEST_SPIKES
            cause = "less than one spike in the quieter interval. Add a spontaneous rate, or count for longer"
        else:
            shares = by_variance / (by_mean + by_variance).sum(axis=1, keepdims=True)
            is_rough = (shares**2).sum(axis=1) > MOST_FROM_VARIANCE**2
            cause = "the change in a few units' variance. Add noise that the stimulus leaves alone"
        if is_rough.any():
            raise InputError(f"d′ would misstate the ideal observer of {self.node!r}, whose choice rests on {cause}.")


def judged_node(model: Model) -> str:
    """The node that the spec's observer judges or, if it has none, its last."""
    if not model.graph.nodes:
        raise InputError(f"{model.name} has no node.")
    if OBSERVER in model.graph.nodes:
        if (judged := model.graph.judged) is None:
            raise InputError("The node 'observer' needs an input named change, as in inputs = { change = \"v1\" }.")
        if list(model.graph.node(OBSERVER).inputs.values()).count(judged) > 1:
            raise InputError(
                f"The node 'observer' takes {judged!r} both as its change and as it is. "
                f"For the second, add a node with out = {judged}."
            )
    return ends_of(model)[-1]


@shows_settings
def observer_of(
    model: Model,
    node: str | None = None,
    criterion: float | None = None,
    exponent: float | None = None,
    *,
    backend: str | Backend = "numpy",
    precision: str | None = "double",
    **settings: Any,
) -> Observer:
    """Choose the observer that turns a model's responses into d′, for `threshold_data` and `choice_data`.

    With a `criterion`, the observer pools the change in the node's responses. Otherwise it is the spec's own node
    `observer` or, if the node has noise, the ideal observer for that noise.

    Args:
        model: any model that has an input.
        node: the node whose responses are compared. By default it is the one that the spec's observer judges, or else
            the last.
        criterion: if given, the node's change is combined by Minkowski pooling, and this much gives a d′ of 1.
        exponent: the exponent of that pooling. The default is 2, and `inf` takes the largest change.
        backend: the backend that runs the simulations, as in `Model.simulate`.
        precision: "single" or "double". The default is double, because the changes that are judged are small.
        method, step, tolerance, threads, compile: the solvers' settings, as in `Model.simulate`.

    Returns:
        The observer. Printing it says which kind it is.

    Example:
        >>> import neurospec
        >>> print(neurospec.lab.observer_of(neurospec.load("three_pixel"), "dn", criterion=0.01))
        pooling of dn with exponent 2 and criterion 0.01
    """
    for name in settings.keys() & {"time", "trials"}:
        raise InputError(f"An observer judges steady states, and works out the noise itself, so it takes no {name}.")
    settings = settings | {"backend": backend, "precision": precision or "double"}
    node = judged_node(model) if node in (None, OBSERVER) else node
    assert node is not None
    locate(model.graph, node)
    is_stated = OBSERVER in model.graph.nodes and node == judged_node(model) and criterion is None
    noisy = noisy_nodes(model, OBSERVER if is_stated else node)
    if noisy and (is_stated or criterion is not None):
        raise InputError(
            f"The node {noisy[0]!r} has noise, and pooling with a criterion needs responses without it. "
            "Judge an earlier node or, for the ideal observer, leave out the criterion and the node 'observer'."
        )
    if criterion is not None:
        exponent = 2.0 if exponent is None else exponent
        if not 0 < criterion < np.inf or not exponent >= 1:
            raise InputError(
                f"The criterion must be above 0 and the exponent at least 1, not {criterion} and {exponent}."
            )
        return PoolingObserver(model, node, settings, exponent, criterion)
    if exponent is not None:
        raise InputError("An exponent needs a criterion. To change the spec's own observer, set its parameters.")
    if is_stated:
        return SpecObserver(model, node, settings)
    if noisy:
        ideal = IdealObserver(model, node, settings)
        ideal.law  # noqa: B018 (so that noise of an unknown form is refused now)
        return ideal
    raise NoObserverError(
        f"Nothing in {model.name} says how large a change in {node!r} is seen. Give a criterion, "
        f"as in {option('criterion=1', '--criterion 1')}, or add to the spec a node named observer, or noise."
    )


class NoObserverError(InputError):
    pass
