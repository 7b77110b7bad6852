"""A node's drift as a smooth force and a dry friction, with numbers, for solvers that stop units at a kink."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from sympy import Symbol

from neurospec.compiler.linearise import Linearisation
from neurospec.errors import InputError
from neurospec.operators.arrays import Array, Arrays
from neurospec.symbolic.derivative import ZERO
from neurospec.symbolic.friction import Friction, friction_of, is_affine
from neurospec.symbolic.jacobian import Jacobians

if TYPE_CHECKING:
    from neurospec.engine.dynamics import Dynamics, Staged

MAX_QUADRATIC_SIZE = 4096


@dataclass(frozen=True)
class Quadratic:
    """The smooth force is drive - matrix·x, with the matrix symmetric and positive semi-definite.

    The dynamics then descend a convex cost. If its minimum is unique, any method that finds it is right.
    """

    matrix: np.ndarray
    is_definite: bool


class Forces:
    """drift = smooth - strength·sign(x - kink), for every state. One without friction has a strength of 0."""

    def __init__(self, dynamics: "Dynamics") -> None:
        self.dynamics, self.node = dynamics, dynamics.scope.node
        drifts = self.node.drifts
        self.parts = [friction_of(self.node, x) or Friction(drifts[x], ZERO, ZERO, ZERO) for x in drifts]

    @cached_property
    def can_stick(self) -> bool:
        """Whether friction may hold some unit still. An ordinary integrator would chatter about the kink."""
        grips = [part.grip for part in self.parts if part.grip != 0]
        if not grips:
            return False
        scope = self.dynamics.scope.with_arrays(Arrays(self.dynamics.arrays.dtype))
        return any(not self.node.is_constant(grip) or (scope.constant(grip).values > 0).any() for grip in grips)

    def held(self, point: Mapping[Symbol, np.ndarray]) -> np.ndarray:
        """(sample, size): the units that friction holds, at these inputs and states."""
        count = max(map(len, point.values()))
        if all(part.grip == 0 for part in self.parts):
            return np.zeros((count, self.dynamics.size), bool)
        free = [part.is_free(x) for x, part in zip(self.node.states, self.parts, strict=True)]
        return self.dynamics.stack.join(self.dynamics.scope.tape(list(point), free)(*point.values()), (count,)) == 0

    def refuse_sticking(self, solvers: str) -> None:
        """For a backend whose solvers need a continuous drift."""
        if self.can_stick:
            raise InputError(
                f"The drift of node {self.node.name!r} jumps at a kink, as that of abs(x) does at 0, and {solvers} "
                "would chatter there. Use the numpy backend, or round the kink off, as in sqrt(x**2 + 1e-4)."
            )

    @cached_property
    def smooth(self) -> "Staged":
        return self.dynamics.staged([part.smooth for part in self.parts])

    @cached_property
    def strength(self) -> "Staged":
        return self.dynamics.staged([part.strength for part in self.parts])

    @cached_property
    def kink(self) -> Array:
        """(1, size)."""
        return self.dynamics.stack.join(self.dynamics.scope.tape((), [part.kink for part in self.parts])(), (1,))

    @cached_property
    def _stiffness(self) -> Linearisation | None:
        node, (x, *others), part = self.node, self.node.states, self.parts[0]
        if others or node.uses_time or self.dynamics.size > MAX_QUADRATIC_SIZE or part.strength.has(x):
            return None
        form = Jacobians(node, x).partial(-part.smooth, rows=x) if is_affine(part.smooth, x, node) else None
        return None if form is None else Linearisation(self.dynamics.scope, form, ())

    @cached_property
    def quadratic(self) -> Quadratic | None:
        if self._stiffness is None:
            return None
        dtype = self.dynamics.arrays.dtype
        matrix = self._stiffness({}).dense(dtype)[0]
        if not (matrix.diagonal() > 0).all():
            return None
        lengths = np.sqrt(matrix.diagonal(), dtype=float)
        cosines, rounding = matrix / np.outer(lengths, lengths), 200 * np.finfo(dtype).eps
        if not np.abs(cosines - cosines.T).max() <= rounding:
            return None
        is_definite = _exceeds(cosines, rounding)
        return (
            Quadratic(np.ascontiguousarray(matrix), is_definite)
            if is_definite or _exceeds(cosines, -rounding)
            else None
        )


def _exceeds(symmetric: np.ndarray, bound: float) -> bool:
    """Whether every eigenvalue is above `bound`."""
    try:
        np.linalg.cholesky(symmetric - bound * np.eye(len(symmetric)))
    except np.linalg.LinAlgError:
        return False
    return True
