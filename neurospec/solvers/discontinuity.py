"""A drift that jumps at a kink in a unit's own state, with numbers, for solvers that stop units exactly there."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sympy import Symbol

from neurospec.compiler.formulas import Compile
from neurospec.compiler.linearise import Linearisation
from neurospec.compiler.scope import Scope
from neurospec.compiler.staging import Staged, stages
from neurospec.errors import InputError
from neurospec.operators.algebra import Stack
from neurospec.operators.arrays import Array, is_concrete
from neurospec.symbolic.derivative import ZERO
from neurospec.symbolic.discontinuity import Discontinuity, discontinuity_of, is_affine
from neurospec.symbolic.jacobian import Jacobians

MAX_QUADRATIC_SIZE = 4096


@dataclass(frozen=True)
class Quadratic:
    """The smooth force is drive - matrix·x, with the matrix symmetric and positive semi-definite.

    The dynamics then descend a convex cost. If its minimum is unique, any method that finds it is right.
    """

    matrix: np.ndarray
    curvatures: np.ndarray  # the diagonal, with a typical value for a unit that the matrix leaves out
    is_definite: bool


class SplitDrift:
    """The drift as `smooth + above` on one side of a kink, and `smooth + below` on the other.

    For an L1 penalty, `above` and `below` are the ends of its subgradient. Both are 0 for a state that has no kink.
    """

    def __init__(self, scope: Scope, compile: Compile) -> None:
        self.scope, self.node, self.compile = scope, scope.node, compile
        self.stack = Stack([scope.space(state) for state in self.node.states])
        drifts = self.node.drifts
        self.parts = [
            discontinuity_of(self.node, x) or Discontinuity(drifts[x], ZERO, ZERO, ZERO, ZERO) for x in drifts
        ]

    @cached_property
    def can_stick(self) -> bool:
        """Whether the jump may hold some unit still. An ordinary integrator would chatter about the kink."""
        jumps = [part.jump for part in self.parts if part.jump != 0]
        if not all(map(self.node.is_constant, jumps)):
            return True
        sizes = [self.scope.constant(jump).values for jump in jumps]
        return any(not is_concrete(size) or (size > 0).any() for size in sizes)

    def held(self, point: Mapping[Symbol, np.ndarray]) -> np.ndarray:
        """(sample, size): the units that are held at a kink, at these inputs and states."""
        count = max(map(len, point.values()))
        if all(part.jump == 0 for part in self.parts):
            return np.zeros((count, self.stack.size), bool)
        free = [part.is_free(x) for x, part in zip(self.node.states, self.parts, strict=True)]
        return self.stack.join(self.scope.tape(list(point), free)(*point.values()), (count,)) == 0

    def refuse_sticking(self, solvers: str) -> None:
        """Raise `InputError` if a unit can stick at a jump. `solvers` names those that need a continuous drift."""
        if self.can_stick:
            raise InputError(
                f"The drift of node {self.node.name!r} jumps at a kink, as that of abs(x) does at 0, and {solvers} "
                "would chatter there. Use the numpy backend, or round the kink off, as in sqrt(x**2 + 1e-4)."
            )

    @cached_property
    def split(self) -> Staged:
        """Gives the smooth force, what is added above the kink, and what is added below it."""
        quantities = [[getattr(part, name) for part in self.parts] for name in ("smooth", "above", "below")]
        return stages(self.scope, self.compile, [quantities])[0]

    @cached_property
    def kink(self) -> Array:
        """(1, size)."""
        return self.stack.join(self.scope.tape((), [part.kink for part in self.parts])(), (1,))

    @cached_property
    def _stiffness(self) -> Linearisation | None:
        node, (x, *others), part = self.node, self.node.states, self.parts[0]
        if others or node.uses_time or self.stack.size > MAX_QUADRATIC_SIZE or part.above.has(x) or part.below.has(x):
            return None
        form = Jacobians(node, x).partial(-part.smooth, rows=x) if is_affine(part.smooth, x, node) else None
        return None if form is None else Linearisation(self.scope, form, ())

    @cached_property
    def quadratic(self) -> Quadratic | None:
        if self._stiffness is None:
            return None
        dtype = self.scope.arrays.dtype
        matrix = np.ascontiguousarray(self._stiffness({}).dense(dtype)[0])
        diagonal = matrix.diagonal()
        if not (diagonal.min() >= 0 and diagonal.max() > 0):
            return None
        curvatures = np.where(diagonal > 0, diagonal, diagonal[diagonal > 0].min())
        lengths = np.sqrt(curvatures, dtype=float)
        cosines, rounding = matrix / np.outer(lengths, lengths), 200 * np.finfo(dtype).eps
        if not np.abs(cosines - cosines.T).max() <= rounding:
            return None
        is_definite = _exceeds(cosines, rounding)
        return Quadratic(matrix, curvatures, is_definite) if is_definite or _exceeds(cosines, -rounding) else None


def next_side(xp: Any, offset: Array, smooth: Array, above: Array, below: Array) -> Array:
    """The side of the kink on which each unit moves next: 1, -1, or 0 if it is held there."""
    leaving = xp.sign(xp.maximum(smooth + above, 0) + xp.minimum(smooth + below, 0))
    return xp.where(above == below, 1, xp.where(offset == 0, leaving, xp.sign(offset)))


def drift_on_side(xp: Any, side: Array, smooth: Array, above: Array, below: Array) -> Array:
    """The drift of units that keep to these sides."""
    return xp.where(side == 0, 0, smooth + xp.where(side > 0, above, below))


def _exceeds(symmetric: np.ndarray, bound: float) -> bool:
    """Whether every eigenvalue is above `bound`."""
    try:
        np.linalg.cholesky(symmetric - bound * np.eye(len(symmetric)))
    except np.linalg.LinAlgError:
        return False
    return True
