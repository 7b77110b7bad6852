"""A node's differential equations, as solvers see them: functions of a flat state (sample, size)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
import sympy
from sympy import Expr

from neurospec.compiler.linearise import Linearisation
from neurospec.compiler.lowering import Lowering
from neurospec.compiler.scope import Scope
from neurospec.compiler.tape import Function, Tape
from neurospec.engine.friction import Forces
from neurospec.engine.uniqueness import Proof, prove_unique
from neurospec.operators.algebra import Stack
from neurospec.operators.arrays import Array, Arrays
from neurospec.symbolic import primitives as p
from neurospec.symbolic.jacobian import restoring_form
from neurospec.symbolic.node import TooLargeError
from neurospec.symbolic.structure import magnitude

Compile = Callable[[Tape], Function]
Fields = Sequence[Array]  # each (sample, channel, unit)


class Status(IntEnum):
    RUNNING = 0
    DONE = 1
    DIVERGED = 2
    OSCILLATES = 3
    NOT_FINITE = 4
    TOO_SLOW = 5


class Route(IntEnum):
    INTEGRATION = 0  # the dynamics were followed in time
    RELAXATION = 1  # a shortcut to a steady state that was proved to be the only one
    PROXIMAL = 2  # a shortcut to the minimum of a cost


@dataclass
class Solution:
    """`state` is (sample, size), or (sample, time, size) for a time course. The rest have one value a sample.

    A sample that failed holds the state at which it did.
    """

    state: Array
    status: np.ndarray
    residual: np.ndarray
    steps: np.ndarray
    route: np.ndarray

    @classmethod
    def pending(cls, state: np.ndarray, route: Route = Route.INTEGRATION) -> "Solution":
        count = len(state)
        return cls(
            state, np.zeros(count, np.int8), np.zeros(count), np.zeros(count, np.int32), np.full(count, route, np.int8)
        )

    def finish(self, samples: np.ndarray, state: np.ndarray, residual: np.ndarray, steps: int) -> None:
        """Record the samples that have left an iteration, because they converged or reached NaN."""
        self.state[samples], self.residual[samples], self.steps[samples] = state, residual, steps
        self.status[samples] = np.where(np.isfinite(residual), Status.DONE, Status.NOT_FINITE)

    def put(self, samples: np.ndarray | slice, part: "Solution") -> None:
        for name, values in vars(part).items():
            getattr(self, name)[samples] = values


class Staged:
    """One expression for each state, split so that what depends on the inputs alone is computed once."""

    def __init__(self, dynamics: "Dynamics", exprs: Sequence[Expr]) -> None:
        node, self.stack, self.arrays = dynamics.scope.node, dynamics.stack, dynamics.arrays
        lowering = Lowering(dynamics.scope, list(node.inputs), [*node.states, p.TIME])
        starts = [
            node.inlined(start).xreplace({p.TIME: sympy.S.Zero}) if p.TIME in node.needs([start]) else start
            for start in node.initial.values()
        ]
        self._once, self._repeated = map(dynamics.compile, lowering.staged(starts, exprs))

    def start(self, inputs: Fields, count: int) -> tuple[Array, list[Array]]:
        """The initial state, which may share memory with anything, and the context for later calls."""
        values, states = self._once(*inputs), len(self.stack.spaces)
        return self.stack.join(values[:states], (count,)), values[states:]

    def __call__(self, state: Array, context: Fields, time: Array = None) -> Array:
        """`time` has one value a sample. The result may share memory with the arguments."""
        clock = None if time is None else time.reshape(-1, 1, 1).astype(self.arrays.dtype)
        return self.stack.join(self._repeated(*context, *self.stack.split(state), clock), state.shape[:1])


class Dynamics:
    def __init__(self, scope: Scope, compile: Compile) -> None:
        self.scope, self.compile, self.arrays = scope, compile, scope.arrays
        self.stack = Stack([scope.space(state) for state in scope.node.states])
        self.size = self.stack.size

    def staged(self, exprs: Sequence[Expr]) -> Staged:
        return Staged(self, exprs)

    @cached_property
    def drift(self) -> Staged:
        return self.staged(list(self.scope.node.drifts.values()))

    @cached_property
    def magnitude(self) -> Staged:
        """The size of the terms that the drift balances."""
        node = self.scope.node
        moving = [name for name in node.variables if node.needs([name]) & set(node.states)]
        kept = set(node.variables) - set(moving)
        try:
            drifts = [node.inlined(drift, keep=kept) for drift in node.drifts.values()]
        except TooLargeError:
            drifts = list(node.drifts.values())
        return self.staged([magnitude(drift) for drift in drifts])

    @cached_property
    def proof(self) -> Proof | None:
        """That there is only one steady state, if that can be shown."""
        return prove_unique(self.scope.with_arrays(Arrays(self.arrays.dtype)))

    @cached_property
    def correction(self) -> Staged:
        """Given a proof: the move that would balance each unit if the others stood still. NaN if it has none."""
        assert self.proof is not None
        network = self.proof.network
        rate = p.Where(p.Greater(network.rate, 0), network.rate, 0)
        return self.staged([self.scope.node.drifts[network.state] * rate**-1])

    @cached_property
    def forces(self) -> Forces:
        """The drift with any dry friction set apart."""
        return Forces(self)

    def forget_operators(self) -> None:
        """Drop what was worked out from the operators' values, which the caller has changed in place."""
        for owner, name in ((self, "proof"), (self, "in_double"), (self.forces, "quadratic")):
            vars(owner).pop(name, None)

    @cached_property
    def in_double(self) -> "Dynamics":
        doubled = replace(self.arrays, dtype=np.float64)
        return self if self.arrays == doubled else Dynamics(self.scope.with_arrays(doubled), self.compile)

    @cached_property
    def restoring(self) -> Linearisation:
        """−∂drift/∂state as an operator, at given inputs, states and time."""
        node = self.scope.node
        return Linearisation(self.scope, restoring_form(node), (*node.inputs, *node.states, p.TIME))

    def jacobian(self, state: np.ndarray, inputs: Fields, time: float = 0.0) -> np.ndarray:
        """∂drift/∂state, as (sample, size, size)."""
        values = (*inputs, *self.stack.split(state), np.full((1, 1, 1), time))
        return -self.restoring(dict(zip(self.restoring.arguments, values, strict=True))).dense()


def take(fields: Fields, samples: np.ndarray | slice) -> list[Array]:
    return [field[samples] for field in fields]
