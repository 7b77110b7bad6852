"""The Jacobian of a field by an earlier field or by a parameter, composed along the graph, at given stimuli."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sympy import Symbol

from neurospec.calculus.determinant import require_regular
from neurospec.compiler.kinks import rising
from neurospec.compiler.linearise import Linearisation
from neurospec.compiler.rounding import exact_pair, rounded_pair, run_in_pairs
from neurospec.engine.plan import BoundNode, locate
from neurospec.errors import InputError, NoisyError, SingularError, suggestion
from neurospec.operators import algebra
from neurospec.operators.arrays import DOUBLE
from neurospec.operators.matrix import Matrix
from neurospec.operators.spaces import Space, Units, coordinate
from neurospec.simulation.result import Result
from neurospec.simulation.run import Run
from neurospec.simulation.simulator import Simulator
from neurospec.symbolic import primitives as p
from neurospec.symbolic.graph import Graph
from neurospec.symbolic.jacobian import Jacobians
from neurospec.symbolic.node import OUT, Node, Primitive

BATCH_VALUES = 2**16  # entries of the dense Jacobians of one batch


@dataclass(frozen=True)
class Link:
    """One node's part in a chain: its variable, by each of its symbols that the chain moves."""

    node: Node
    variable: Symbol
    moved: Mapping[Symbol, str]  # each symbol's source: an earlier link, or what the chain starts from


def find_links(graph: Graph, target: str, wrt: str | None) -> tuple[str, list[Link]]:
    """`wrt` is a node, an input or a parameter's key. By default it is the target's own input."""
    owner, variable = locate(graph, target)
    last = graph.node(owner)
    if wrt is None:
        if len(sources := set(last.inputs.values())) != 1:
            raise InputError(f"Node {owner!r} has {len(sources)} inputs. Name one, or a parameter, with wrt.")
        wrt = sources.pop()
    wrt = wrt if wrt in graph.names else last.inputs.get(p.symbol(wrt), wrt)
    keys = {parameter.key for node in graph.nodes.values() for parameter in node.parameters.values()}
    if wrt not in {*graph.names, *keys}:
        raise InputError(f"There is no node, input or parameter {wrt!r}.{suggestion(wrt, {*graph.names, *keys})}")
    links: dict[str, Link] = {}
    for node in (graph.nodes[name] for name in graph.upstream([owner]) if name in graph.nodes):
        moved = {name: source for name, source in node.inputs.items() if source == wrt or source in links}
        moved |= {name: wrt for name, parameter in node.parameters.items() if parameter.key == wrt}
        _refuse_inside_operators(node, {name for name in moved if name in node.parameters}, wrt)
        if moved and node.draws:
            raise NoisyError.of(node.name, "Jacobian, inverse or determinant")
        if moved:
            links[node.name] = Link(node, variable if node is last else OUT, moved)
    if owner not in links:
        raise InputError(f"{target!r} does not depend on {wrt!r}.")
    return wrt, list(links.values())


def _refuse_inside_operators(node: Node, names: set[Symbol], key: str) -> None:
    formulas = {name: given.formula for name, given in node.parameters.items() if given.formula is not None}
    while more := {name for name, formula in formulas.items() if formula.free_symbols & names} - names:
        names = names | more
    for operator in node.operators.values():
        if isinstance(operator, Primitive) and any(option.free_symbols & names for option in operator.options.values()):
            raise InputError(f"{key} shapes the operator {operator.key}. The jax backend differentiates by those.")


def run_exactly(model: Simulator, stimuli: Any, keep: list[str]) -> Run:
    """Calculus runs in double precision."""
    return model.stream(stimuli, keep, precision="double", compile="long")


def fields_of(node: Node) -> dict[Symbol, str]:
    """What a result must hold to say where a node stands."""
    return {**node.inputs, **{state: f"{node.name}.{state}" for state in node.states}}


def batches(run: Run, size: int) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    """The first sample's number and the fields (sample, channel, unit) of each batch."""
    first = 0
    for block in run:
        fields = {name: values.reshape(block.count, *block.spaces[name].shape) for name, values in block.arrays.items()}
        for start in range(0, block.count, size):
            yield first + start, {name: values[start : start + size] for name, values in fields.items()}
        first += block.count


def bound_node(run: Run, name: str) -> BoundNode:
    for stage in run.plan.stages:
        if stage.bound.node.name == name:
            if stage.bound.noisy:
                raise NoisyError.of(name, "Jacobian")
            return stage.bound
    raise InputError(f"Node {name!r} does not run on these stimuli: give fields from before it.")


def restoring_at(bound: BoundNode, fields: Mapping[str, np.ndarray], first: int) -> algebra.Operator:
    point = {symbol: fields[name] for symbol, name in fields_of(bound.node).items()}
    return bound.dynamics.restoring(point | {p.TIME: np.zeros((1, 1, 1))}, first)


def require_isolated(bound: BoundNode, fields: Mapping[str, np.ndarray], first: int) -> None:
    """On a line of steady states, the one that is reached depends on the path, which a Jacobian cannot see."""
    if bound.node.drifts and bound.dynamics.proof is None:
        try:
            require_regular(restoring_at(bound, fields, first))
        except SingularError:
            raise SingularError(
                f"The steady state of {bound.node.name!r} is not isolated (from sample {first}): its dynamics conserve "
                "something, or are on the edge of stability. It has no Jacobian there."
            ) from None


class Rounding:
    """Traces a run's rounding from the stimuli on, through every node that feeds another. Noise starts it afresh."""

    def __init__(self, run: Run) -> None:
        scopes = [stage.bound.scope for stage in run.plan.stages if not stage.bound.noisy]
        noisy = [stage.bound.node.name for stage in run.plan.stages if stage.bound.noisy]
        states = [f"{scope.node.name}.{state}" for scope in scopes for state in scope.node.states]
        self.starts = [*run.feed.spaces, *noisy, *states]
        self._feeders = [(scope.node, scope.tape(list(fields_of(scope.node)), [OUT])) for scope in scopes[:-1]]
        self._spaces = {scope.node.name: scope.space(OUT) for scope in scopes}

    def pairs(self, fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Each field beside a version of it with exaggerated rounding errors. `fields` must hold the `starts`."""
        pairs = {name: exact_pair(fields[name]) for name in self.starts}
        with np.errstate(all="ignore"):
            for index, (node, tape) in enumerate(self._feeders):
                (pair,) = run_in_pairs(tape, [pairs[name] for name in fields_of(node).values()])
                pairs[node.name] = rounded_pair(algebra.spread(pair, self._spaces[node.name]), index)
        return pairs


@dataclass(frozen=True)
class Point:
    """A batch of samples: the Jacobian, and the fields at its two ends."""

    first: int
    count: int
    jacobian: algebra.Operator
    fields: Mapping[str, np.ndarray]


class Chain:
    def __init__(self, model: Simulator, target: str, stimuli: Any, wrt: str | None = None) -> None:
        self.model, self.target = model, target
        self.wrt, self.links = find_links(model.graph, target, wrt)
        self._keep = [target, *(name for link in self.links for name in fields_of(link.node).values())]
        self._rounding = Rounding(run_exactly(model, stimuli, self._keep))
        self.run = run_exactly(model, stimuli, [*self._keep, *self._rounding.starts])
        self.scopes = {link.node.name: bound_node(self.run, link.node.name).scope for link in self.links}
        self.forms = {
            (link.node.name, name): Linearisation(
                self.scopes[link.node.name], form, tuple({**fields_of(link.node), **link.moved}), link.variable
            )
            for link in self.links
            for name in link.moved
            if (form := Jacobians(link.node, name).total(link.variable))
        }
        first, name = next(
            (link, name) for link in self.links for name, source in link.moved.items() if source == self.wrt
        )
        space = self.scopes[first.node.name].space(name)
        self._spread = _spreading(model, self.wrt, space)
        self.source: Space = self._spread.source if self._spread else space
        self.image: Space = self.run.plan.spaces[target]

    def __len__(self) -> int:
        return len(self.run)

    def __iter__(self) -> Iterator[Point]:
        return self._points(self.run, trace_rounding=True)

    def at(self, values: np.ndarray, others: Mapping[str, np.ndarray] | None = None) -> Iterator[Point]:
        """At other values of the field `wrt`, and of any `others` that the chain reads."""
        return self._points(self._run_at(values, others, self._keep))

    def response_at(self, values: np.ndarray, others: Mapping[str, np.ndarray] | None = None) -> np.ndarray:
        """The same without the Jacobian: the target's field (sample, channel, unit)."""
        result = self._run_at(values, others, [self.target]).result()
        return result.arrays[self.target].reshape(-1, *self.image.shape)

    def _run_at(self, values: np.ndarray, others: Mapping[str, np.ndarray] | None, keep: list[str]) -> Run:
        fields, spaces = {self.wrt: values, **(others or {})}, self.run.plan.spaces
        arrays = {name: field.reshape(-1, *spaces[name].user_shape) for name, field in fields.items()}
        return run_exactly(self.model, Result(arrays, {name: spaces[name] for name in arrays}, {}, dict), keep)

    @property
    def batch_size(self) -> int:
        """The samples in one `Point`."""
        return max(1, BATCH_VALUES // max(space.size for space in self.run.plan.spaces.values()) ** 2)

    def _points(self, run: Run, trace_rounding: bool = False) -> Iterator[Point]:
        for first, fields in batches(run, self.batch_size):
            jacobian = self._compose(fields, first, self._rounding.pairs(fields) if trace_rounding else None)
            yield Point(first, len(fields[self.target]), jacobian, fields)

    def _compose(
        self, fields: Mapping[str, np.ndarray], first: int, pairs: Mapping[str, np.ndarray] | None
    ) -> algebra.Operator:
        reached: dict[str, list[algebra.Operator]] = {self.wrt: [self._spread] if self._spread else []}
        for link in self.links:
            require_isolated(bound_node(self.run, link.node.name), fields, first)
            scope = self.scopes[link.node.name]
            names = fields_of(link.node)
            moved = {name: scope.parameter(name).by_unit() for name in link.moved if name not in names}
            point = {symbol: fields[name] for symbol, name in names.items()} | moved
            paired = {k: pairs[names[k]] if k in names else exact_pair(point[k]) for k in point} if pairs else None
            directions = partial(self._directions, link, reached, fields)
            terms = [
                algebra.Product([self.forms[link.node.name, name](point, first, directions, paired), *reached[source]])
                for name, source in link.moved.items()
                if source in reached and (link.node.name, name) in self.forms
            ]
            if terms:
                reached[link.node.name] = [terms[0] if len(terms) == 1 else algebra.Sum(terms)]
        zero = algebra.Blocks([[None]], algebra.Stack([self.image]), algebra.Stack([self.source]))
        return reached.get(self.links[-1].node.name, [zero])[0]

    def _directions(
        self, link: Link, reached: Mapping[str, list[algebra.Operator]], fields: Mapping[str, np.ndarray]
    ) -> dict[Symbol, np.ndarray]:
        """How a node's inputs move as `wrt` rises, so that the kinks of all the nodes take the same side."""
        start = rising(np, fields.get(self.wrt, np.ones((1, *self.source.shape))))
        moves = {name: reached[source] for name, source in link.moved.items() if source in reached}
        return {name: parts[0].apply(start) if parts else start for name, parts in moves.items()}


def _spreading(model: Simulator, key: str, space: Space) -> algebra.Operator | None:
    """From a parameter's values by scale or band to its value at each unit."""
    given = model.numbers.get(key)
    if given is None or given.values is None or given.axis not in ("scale", "band"):
        return None
    count = len(given.values)
    return Matrix(np.eye(count)[coordinate(space.layout, given.axis)], Space(Units(count)), DOUBLE)
