"""What a solver is: pure functions on an explicit state, which any backend can loop over.

A solver's state is a named tuple of arrays with samples first, or of more such tuples and lists. Every sample takes
its own steps, so that its result does not depend on its batch. Nothing is changed in place and nothing branches on a
value, except through `arrays.loop` and `arrays.when`, so a backend can also trace it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array, is_concrete, namespace
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.solution import Route, Solution, Status

State = TypeVar("State")


class Solver(ABC, Generic[State]):
    """A sample is stepped while its state's `status` is RUNNING."""

    route = Route.INTEGRATION
    largest_batch = 2**31

    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics, self.arrays, self.xp = dynamics, dynamics.arrays, dynamics.arrays.xp
        self.tiny = self.arrays.tiny

    @classmethod
    def takes(cls, dynamics: Dynamics) -> bool:
        """Whether this solver can be built for these equations."""
        return True

    @abstractmethod
    def init(self, inputs: Fields, count: int, start: Array | None) -> State:
        """`start` is where an earlier solver left off, or None for the node's own initial state."""

    @abstractmethod
    def step(self, state: State) -> State: ...

    def terminate(self, state: Any) -> Solution:
        return self.solution(state.state, state.status, state.steps, state.residual)

    def solution(self, state: Array, status: Array, steps: Array, residual: Array = None) -> Solution:
        """With this solver's route. The residual is NaN if the solver measures none."""
        count = len(status)
        residual = np.full(count, np.nan) if residual is None else residual
        return Solution(state, status, residual, steps, np.full(count, self.route, np.int8))


class Tables(NamedTuple):
    """Large tables, in which a step writes only to a place that nothing reads yet. `choose` need not copy them."""

    spans: Array
    terms: Array


def first_status(*cases: tuple[Array, Status]) -> Array:
    """For each sample, the status of the first condition that holds, or else RUNNING."""
    xp, status = namespace(*(condition for condition, _ in cases)), np.int8(Status.RUNNING)
    for condition, outcome in reversed(cases):
        status = xp.where(condition, np.int8(outcome), status)
    return status


def map_arrays(function: Callable[..., Array], *trees: Any, shares_tables: bool = False) -> Any:
    """Apply `function` to the corresponding arrays of some states. Shared tables are those of the first."""
    first = trees[0]
    if isinstance(first, Solution):
        return Solution(*map_arrays(function, *(list(vars(tree).values()) for tree in trees)))
    if first is None or (shares_tables and isinstance(first, Tables)):
        return first
    if not isinstance(first, list | tuple):
        return function(*trees)
    parts = [map_arrays(function, *branches, shares_tables=shares_tables) for branches in zip(*trees, strict=True)]
    return first._make(parts) if hasattr(first, "_make") else parts


def take(tree: Any, samples: np.ndarray | slice) -> Any:
    """Some of the samples. Arrays that are broadcast over samples stay so."""

    def rows(values: np.ndarray) -> np.ndarray:
        if values.strides[0] or not len(values):
            return values[samples]
        return np.broadcast_to(values[0], (len(np.arange(len(values))[samples]), *values.shape[1:]))

    return map_arrays(rows, tree)


def choose(samples: Array, chosen: Any, others: Any) -> Any:
    """`chosen` for the samples that are marked, and `others` for the rest."""
    if is_concrete(samples) and samples.all():
        return chosen

    def rows(new: Array, old: Array) -> Array:
        if new is old:
            return new
        return namespace(samples, new, old).where(samples.reshape(-1, *[1] * (new.ndim - 1)), new, old)

    return map_arrays(rows, chosen, others, shares_tables=True)
