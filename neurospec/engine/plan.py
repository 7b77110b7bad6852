"""The part of a model that a run needs, bound to its sizes and compiled for a backend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sympy import Symbol

from neurospec.compiler.numbers import Given
from neurospec.compiler.scope import Scope
from neurospec.compiler.tape import Function
from neurospec.engine.backend import Backend
from neurospec.engine.diagnosis import explain_not_finite, raise_failure
from neurospec.errors import InputError, suggestion
from neurospec.operators.arrays import Array, Arrays
from neurospec.operators.spaces import Space
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Solution
from neurospec.spec.resolved import Spec
from neurospec.symbolic import primitives as p
from neurospec.symbolic.graph import Graph
from neurospec.symbolic.node import OUT, Node, merged


class Binder:
    """Binds a model's nodes on demand, and remembers them. It is not pickled."""

    def __init__(self, spec: Spec, graph: Graph, numbers: Mapping[str, Given]) -> None:
        self.spec, self.graph, self.numbers = spec, graph, numbers
        self._bound: dict[object, BoundNode] = {}

    def bind(self, node: Node, spaces: Mapping[str, Space], backend: Backend, arrays: Arrays) -> "BoundNode":
        inputs = {name: spaces[source] for name, source in node.inputs.items()}
        key = tuple(node.variables), node.name, tuple(inputs.items()), backend, arrays
        if key not in self._bound:
            if len(self._bound) > 8 * len(self.graph.nodes):  # images of many sizes must not pile up
                self._bound.clear()
            self._bound[key] = BoundNode(Scope(self.spec, node, inputs, self.numbers, arrays), backend)
        return self._bound[key]


class BoundNode:
    def __init__(self, scope: Scope, backend: Backend) -> None:
        self.scope, self.node, self.backend = scope, scope.node, backend
        self.arguments = (*self.node.inputs, *self.node.states, p.TIME)
        self._readouts: dict[tuple[Symbol, ...], Function] = {}

    @cached_property
    def dynamics(self) -> Dynamics:
        return Dynamics(self.scope, self.backend.compile)

    def readout(self, variables: tuple[Symbol, ...]) -> Function:
        """From the inputs, the states and the time to these variables."""
        if variables not in self._readouts:
            self._readouts[variables] = self.backend.compile(self.scope.tape(self.arguments, variables))
        return self._readouts[variables]


@dataclass(frozen=True)
class Stage:
    bound: BoundNode
    outputs: Mapping[str, Symbol]  # by the name that each has in the result
    is_timed: bool


def locate(graph: Graph, name: str) -> tuple[str, Symbol]:
    """The node and the variable behind `node` or `node.variable`."""
    owner, _, inner = name.partition(".")
    if owner not in graph.names:
        raise InputError(f"There is no node or input {owner!r}.{suggestion(owner, graph.names)}")
    if inner:
        node = graph.node(owner)
        known = [str(variable) for variable in (*node.variables, *node.states)]
        if inner not in known:
            raise InputError(f"Node {owner!r} has no variable {inner!r}.{suggestion(inner, known)}")
    return owner, p.symbol(inner) if inner else OUT


class Plan:
    def __init__(
        self, binder: Binder, given: Mapping[str, Space], keep: Sequence[str], backend: Backend, arrays: Arrays,
        times: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        self.keep, self.backend, self.arrays, self.times = tuple(keep), backend, arrays, times
        self.spaces = dict(given)
        self.stages: list[Stage] = []
        graph, places = binder.graph, {name: locate(binder.graph, name) for name in keep}
        needed = [name for name in graph.upstream((owner for owner, _ in places.values()), given) if name not in given]
        if missing := [name for name in needed if name in graph.inputs]:
            raise InputError(f"The input {missing[0]!r} is needed, and was not given.")
        if skipped := [name for name, (owner, _) in places.items() if owner in given and name != owner]:
            raise InputError(f"Cannot keep {skipped[0]!r}: its node's output was given, so the node does not run.")
        timed: dict[str, Node] = {}
        for node in map(graph.node, needed):
            if times is not None and (node.drifts or node.uses_time or timed.keys() & set(node.inputs.values())):
                timed[node.name] = node
                continue
            if node.uses_time:
                raise InputError(f"Node {node.name!r} depends on the time t, so it has no steady state. Give --time.")
            outputs = {node.name: OUT} | {name: inner for name, (owner, inner) in places.items() if owner == node.name}
            self._add(binder, node, outputs, is_timed=False)
        if times is not None:
            if not timed:
                raise InputError("A time was given, but nothing that is kept changes in time.")
            outputs = {name: p.symbol(f"{owner}.{inner}") for name, (owner, inner) in places.items() if owner in timed}
            self._add(binder, merged(list(timed.values())), outputs, is_timed=True)

    def _add(self, binder: Binder, node: Node, outputs: Mapping[str, Symbol], is_timed: bool) -> None:
        bound = binder.bind(node, self.spaces, self.backend, self.arrays)
        self.spaces |= {name: bound.scope.space(variable) for name, variable in outputs.items()}
        self.stages.append(Stage(bound, outputs, is_timed))

    def is_timed(self, name: str) -> bool:
        return any(stage.is_timed and name in stage.outputs for stage in self.stages)

    @property
    def solved(self) -> list[str]:
        return [stage.bound.node.name for stage in self.stages if stage.bound.node.drifts]

    @property
    def largest_field(self) -> int:
        sizes = [stage.bound.dynamics.size for stage in self.stages if stage.bound.node.drifts]
        return max(*sizes, *(space.size for space in self.spaces.values()), 1)

    def run(
        self, given: Mapping[str, Array], count: int, settings: Settings, first_sample: int = 0
    ) -> tuple[dict[str, Array], dict[str, Solution]]:
        """The kept fields, each (sample, channel, unit) or (sample, time, channel, unit), and each solve's report."""
        values, solutions = dict(given), {}
        with np.errstate(all="ignore"):
            for stage in self.stages:
                bound, states = stage.bound, []
                inputs = [values[source] for source in bound.node.inputs.values()]
                times = self.times if stage.is_timed else None
                if bound.node.drifts:
                    dynamics = bound.dynamics
                    if times is None:
                        solution = self.backend.steady_state(dynamics, inputs, count, settings)
                    else:
                        solution = self.backend.time_course(dynamics, inputs, count, times, settings)
                    raise_failure(dynamics, inputs, solution, first_sample)
                    solutions[bound.node.name] = solution
                    states = dynamics.stack.split(
                        solution.state.reshape(-1, dynamics.size).astype(self.arrays.dtype, copy=False)
                    )
                values |= self._read(stage, inputs, states, count, first_sample)
        return {name: values[name] for name in self.keep}, solutions

    def _read(self, stage: Stage, inputs: list[Array], states: list[Array], count: int, first: int) -> dict[str, Array]:
        xp, bound, moments = self.arrays.xp, stage.bound, 1
        clock = np.zeros((1, 1, 1), self.arrays.dtype)
        if stage.is_timed and self.times is not None:
            moments = len(self.times)
            inputs = [xp.repeat(field, moments, axis=0) for field in inputs]
            clock = np.tile(self.times, count).astype(self.arrays.dtype).reshape(-1, 1, 1)
        arguments, read = [*inputs, *states, clock], {}
        fields = bound.readout(tuple(stage.outputs.values()))(*arguments)
        for (name, variable), field in zip(stage.outputs.items(), fields, strict=True):
            if not np.isfinite(field).all():
                row = int(np.argwhere(~np.isfinite(field))[0, 0])
                point = {key: a[min(row, len(a) - 1)][None] for key, a in zip(bound.arguments, arguments, strict=True)}
                raise explain_not_finite(bound.scope, point, [variable], first + row // moments)
            shape = (count * moments, *self.spaces[name].shape)
            field = field if field.shape == shape else xp.broadcast_to(field, shape)
            read[name] = field.reshape(count, moments, *shape[1:]) if stage.is_timed else field
        return read
