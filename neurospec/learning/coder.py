"""The part of a model that codes patches with a dictionary, found from its equations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.engine.backend import Backend, find_backend
from neurospec.errors import InputError
from neurospec.model import Model
from neurospec.operators.spaces import Space
from neurospec.solvers.settings import shows_settings
from neurospec.symbolic.hebbian import Hebbian, hebbian_rules
from neurospec.symbolic.node import Node


@dataclass(frozen=True)
class Coder:
    """The sparse-coding node of a model. `find_coder` makes one.

    The node's state holds the coefficients. It descends a cost that contains a matrix, which is the dictionary. The
    methods take patches as they reach this node, after any whitening.

    Attributes:
        model: the whole model.
        node: the equations of the sparse-coding node.
        rule: the Hebbian rule that was derived from its cost.
    """

    model: Model
    node: Node
    rule: Hebbian

    @property
    def operator(self) -> str:
        """The key of the dictionary in the spec, such as "code.Phi"."""
        return f"{self.node.name}.{self.rule.use.operator}"

    @property
    def source(self) -> str:
        """The name of the node or input that gives the patches."""
        return next(iter(self.node.inputs.values()))

    @property
    def space(self) -> Space:
        """The layout of one patch."""
        return self.model.spaces([self.source])[self.source]

    @property
    def dictionary(self) -> np.ndarray:
        """The dictionary as a matrix of shape (pixel, basis)."""
        given = self.model.numbers.get(f"{self.operator}.values")
        if given is None or given.values is None:
            raise InputError(f"{self.operator} is a formula, not a dictionary of numbers. Learn one first.")
        return given.values

    @property
    def bases(self) -> np.ndarray:
        """The bases as images, in an array of shape (basis, row, column)."""
        self.model.spaces([self.node.name])  # explains a dictionary of the wrong size
        return self.dictionary.T.reshape(-1, *self.space.user_shape)

    def changed(self, values: dict[str, Any]) -> "Coder":
        """Return a coder with other parameter values.

        Args:
            values: the new values, by keys such as "code.beta".
        """
        return find_coder(self.model.with_parameters(values), self.node.name)

    def with_dictionary(self, dictionary: np.ndarray) -> "Coder":
        """Return a coder with another dictionary.

        Args:
            dictionary: a matrix of shape (pixel, basis).
        """
        return self.changed({f"{self.operator}.values": dictionary})

    def patches(self, stimuli: Any) -> np.ndarray:
        """Run the earlier nodes, such as whitening, to get the patches that reach this node.

        Args:
            stimuli: anything that `Model.simulate` takes.

        Returns:
            The patches, with samples on the first axis.
        """
        return self.model.simulate(stimuli, self.source, compile="long").arrays[self.source]

    @shows_settings
    def encode(
        self, patches: np.ndarray, *, backend: str | Backend = "numpy", precision: str | None = None, **settings: Any
    ) -> np.ndarray:
        """Find the coefficients at which the network settles.

        Args:
            patches: the node's input, as `Coder.patches` gives it.
            backend: the backend that runs the model, as in `Model.simulate`.
            precision: "single" or "double". By default, the backend's own.
            settings: the solver's `method`, `step`, `tolerance`, `threads` and `compile`, as in `Model.simulate`.

        Returns:
            The coefficients, in an array of shape (sample, basis).
        """
        name = f"{self.node.name}.{self.rule.state}"
        return self.model.simulate(
            {self.source: patches}, name, backend=backend, precision=precision, **settings
        ).arrays[name]

    @shows_settings
    def cost(
        self, patches: np.ndarray, *, backend: str | Backend = "numpy", precision: str | None = None, **settings: Any
    ) -> np.ndarray:
        """Find the cost at the network's steady state.

        Args:
            patches: the node's input, as `Coder.patches` gives it.
            backend: the backend that runs the model, as in `Model.simulate`.
            precision: "single" or "double". By default, the backend's own.
            settings: the solver's `method`, `step`, `tolerance`, `threads` and `compile`, as in `Model.simulate`.

        Returns:
            The cost of each patch.
        """
        return self.cost_of(patches, self.encode(patches, backend=backend, precision=precision, **settings))

    def cost_of(self, patches: np.ndarray, code: np.ndarray) -> np.ndarray:
        """Evaluate the cost for coefficients that you supply.

        Args:
            patches: the node's input, as `Coder.patches` gives it.
            code: the coefficients, in an array of shape (sample, basis).

        Returns:
            The cost of each patch.
        """
        from neurospec.operators.arrays import DOUBLE

        scope = self.model.binder.bind(self.node, {self.source: self.space}, find_backend("numpy"), DOUBLE).scope
        fields = (np.asarray(v, float).reshape(len(v), 1, -1) for v in (patches, code))
        return scope.tape([*self.node.inputs, self.rule.state], [self.rule.cost])(*fields)[0].sum(axis=(1, 2))


def find_coder(model: Model, node: str | None = None) -> Coder:
    """Find the sparse-coding node of a model.

    Args:
        model: a model in which some state descends a cost that contains a matrix.
        node: the name of the node, which is needed only if there are several.

    Returns:
        A `Coder`, which gives the bases and encodes patches.

    Example:
        >>> from neurospec import load
        >>> coder = find_coder(load("sparse_coding"))
        >>> coder.operator, coder.bases.shape
        ('code.Phi', (144, 12, 12))
    """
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
