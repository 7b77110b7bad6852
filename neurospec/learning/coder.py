"""The part of a model that codes patches with a dictionary, found from its equations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.model import Model
from neurospec.operators.spaces import Space
from neurospec.symbolic.hebbian import Hebbian, hebbian_rules
from neurospec.symbolic.node import Node


@dataclass(frozen=True)
class Coder:
    """A node whose state descends a cost with a matrix in it. Patches here are that node's input, as it is."""

    model: Model
    node: Node
    rule: Hebbian

    @property
    def operator(self) -> str:
        """The dictionary's key, as `--set` names it."""
        return f"{self.node.name}.{self.rule.use.operator}"

    @property
    def source(self) -> str:
        """The node or input that gives the patches."""
        return next(iter(self.node.inputs.values()))

    @property
    def space(self) -> Space:
        return self.model.spaces([self.source])[self.source]

    @property
    def dictionary(self) -> np.ndarray:
        """(pixel, basis)."""
        given = self.model.numbers.get(f"{self.operator}.values")
        if given is None or given.values is None:
            raise InputError(f"{self.operator} is a formula, not a dictionary of numbers. Learn one first.")
        return given.values

    @property
    def bases(self) -> np.ndarray:
        """(basis, row, column)."""
        self.model.spaces([self.node.name])  # explains a dictionary of the wrong size
        return self.dictionary.T.reshape(-1, *self.space.user_shape)

    def changed(self, values: dict[str, Any]) -> "Coder":
        return find_coder(self.model.with_parameters(values), self.node.name)

    def with_dictionary(self, dictionary: np.ndarray) -> "Coder":
        return self.changed({f"{self.operator}.values": dictionary})

    def patches(self, stimuli: Any) -> np.ndarray:
        """What reaches the node, from anything that `simulate` takes."""
        return self.model.simulate(stimuli, self.source, compile="long").arrays[self.source]

    def encode(self, patches: np.ndarray, **options: Any) -> np.ndarray:
        """The coefficients (sample, basis), where the dynamics settle. The options are those of `simulate`."""
        name = f"{self.node.name}.{self.rule.state}"
        return self.model.simulate({self.source: patches}, name, **options).arrays[name]

    def cost(self, patches: np.ndarray, **options: Any) -> np.ndarray:
        """Each patch's cost at the steady state."""
        return self.cost_of(patches, self.encode(patches, **options))

    def cost_of(self, patches: np.ndarray, code: np.ndarray) -> np.ndarray:
        """Each patch's cost with these coefficients."""
        from neurospec.engine.backend import find_backend
        from neurospec.operators.arrays import DOUBLE

        scope = self.model.binder.bind(self.node, {self.source: self.space}, find_backend("numpy"), DOUBLE).scope
        fields = (np.asarray(v, float).reshape(len(v), 1, -1) for v in (patches, code))
        return scope.tape([*self.node.inputs, self.rule.state], [self.rule.cost])(*fields)[0].sum(axis=(1, 2))


def find_coder(model: Model, node: str | None = None) -> Coder:
    """The model's one sparse-coding node, or the one that is named."""
    nodes = [model.graph.node(node)] if node else model.graph.nodes.values()
    found = [Coder(model, candidate, rule) for candidate in nodes for rule in hebbian_rules(candidate)]
    if not found:
        raise InputError(
            f"{node or model.name} has no dictionary. That is a matrix in a cost which a state descends, as in "
            "da/dt = -gradient(sum((image - Phi @ a)**2) / 2 + sum(abs(a)), a)."
        )
    if len(found) > 1:
        raise InputError(f"There are several dictionaries: {', '.join(c.operator for c in found)}. Name one's node.")
    (coder,) = found
    if len(coder.node.inputs) != 1 or len(coder.node.states) != 1 or coder.node.uses_time:
        raise InputError(f"To learn, node {coder.node.name!r} must have one input and one state, and not use time.")
    if coder.node.draws or coder.node.delays:
        raise InputError(f"To learn, node {coder.node.name!r} must have no noise and no delays.")
    return coder
