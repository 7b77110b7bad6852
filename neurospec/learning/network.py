"""A coder whose dictionary changes from batch to batch, with nothing derived or compiled again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neurospec.compiler.scope import Scope
from neurospec.engine.backend import find_backend
from neurospec.engine.diagnosis import raise_failure
from neurospec.engine.plan import BoundNode
from neurospec.errors import InputError
from neurospec.learning.coder import Coder
from neurospec.operators.matrix import Matrix
from neurospec.solvers.settings import Settings

CHUNK = 256  # fixed, so that sums are taken in the same order on any number of threads
TOLERANCE = 1e-2  # the gradient's sampling noise is far larger than what this leaves


class Averages(NamedTuple):
    """Over one batch."""

    hebbian: np.ndarray  # −∂cost/∂dictionary
    variance: np.ndarray  # each coefficient's mean square
    cost: float


class PlasticNetwork:
    def __init__(self, coder: Coder, threads: int | None = None) -> None:
        model, node, rule = coder.model, coder.node, coder.rule
        if any(node.is_constant(side) for pair in rule.pairs for side in pair):
            raise InputError(f"{coder.operator} cannot be learned, since the cost also applies it to a constant.")
        self.backend, self.settings = find_backend("numpy"), Settings("descent", None, TOLERANCE, threads, True)
        spaces = dict.fromkeys(node.inputs, coder.space)
        # A scope and numbers of its own, since the matrix is overwritten in both. A sample that is tried again in
        # double precision gets its matrix from the numbers.
        key, self.given = f"{coder.operator}.values", np.array(coder.dictionary, float)
        numbers = model.numbers | {key: replace(model.numbers[key], values=self.given)}
        scope = Scope(model.binder.spec, node, spaces, numbers, self.backend.arrays("single"))
        self.dynamics = BoundNode(scope, self.backend).dynamics
        matrix = scope.operator(rule.use)
        assert isinstance(matrix, Matrix)
        self.weights = matrix.values
        sides = [side for pair in rule.pairs for side in pair]
        self.readout = scope.tape([*node.inputs, rule.state], [rule.cost, *sides])

    def respond(self, dictionary: np.ndarray, patches: np.ndarray) -> Averages:
        """Let the network settle on each of the patches (sample, pixel)."""
        self.weights[...] = self.given[...] = dictionary
        self.dynamics.forget_operators()
        self.dynamics.forces.quadratic  # noqa: B018 (once, before the threads all ask for it)
        chunks = [slice(start, start + CHUNK) for start in range(0, len(patches), CHUNK)]
        sums: dict[int, Averages] = {}

        def work(chunk: slice) -> None:
            sums[chunk.start] = self._sums(patches[chunk, None])

        self.backend.for_each(work, chunks, self.settings)
        in_order = [sums[chunk.start] for chunk in chunks]
        return Averages._make(sum(parts) / len(patches) for parts in zip(*in_order, strict=True))

    def _sums(self, fields: np.ndarray) -> Averages:
        with np.errstate(all="ignore"):
            solution = self.backend.steady_state(self.dynamics, [fields], len(fields), self.settings)
            raise_failure(self.dynamics, [fields], solution, np.arange(len(fields)))
            code = solution.state.astype(np.float32, copy=False)
            cost, *sides = self.readout(fields, code[:, None])
            products = [left[:, 0].T @ right[:, 0] for left, right in zip(sides[::2], sides[1::2], strict=True)]
        return Averages(sum(products[1:], products[0]), np.square(code).sum(axis=0), float(cost.sum(dtype=float)))
