"""Products with the Jacobian of some fields by earlier ones, each in one pass along the graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sympy import Pow, Symbol

from neurospec.calculus.chain import Link, Rounding, bound_node, fields_of, find_links
from neurospec.calculus.finite_slopes import FiniteSlopes, steady_state_responses
from neurospec.compiler.kinks import rising
from neurospec.engine.plan import BoundNode, locate
from neurospec.errors import InputError, NumericalError
from neurospec.operators.algebra import Operator, spread
from neurospec.operators.krylov import DENSE_SIZE
from neurospec.operators.spaces import Scalar, Space
from neurospec.simulation.result import Result
from neurospec.simulation.simulator import Simulator
from neurospec.symbolic.jacobian import Jacobians
from neurospec.symbolic.node import OUT, Node
from neurospec.symbolic.primitives import SignedPower

Fields = Mapping[str, np.ndarray]  # each (..., sample, channel, unit)
VALUES_PER_CHUNK, MATRIX_ENTRIES = 2**18, 2**24

# What has been derived and lowered for a node, for as long as its model keeps it bound.
_prepared: WeakKeyDictionary[BoundNode, dict[Any, FiniteSlopes | None]] = WeakKeyDictionary()


@dataclass
class Tangent:
    """The model to first order, about a batch of stimuli.

    Attributes:
        responses: the fields at those stimuli.
        steps: in order, each field that moves, a field that moves it, and the Jacobian between the two.
        infinite: for each node that has infinite slopes, the number of units at which they count as 0.
        undefined: the same for slopes such as 0·∞.
    """

    sources: Mapping[str, Space]
    targets: Mapping[str, Space]
    responses: Fields
    steps: list[tuple[str, str, Operator]] = field(default_factory=list)
    infinite: dict[str, int] = field(default_factory=dict)
    undefined: dict[str, int] = field(default_factory=dict)

    def forward(self, tangents: Fields) -> dict[str, np.ndarray]:
        """From a change of each source to the change of each target."""
        return _completed(self.moved_by(tangents), self.targets, tangents)

    def backward(self, cotangents: Fields) -> dict[str, np.ndarray]:
        """From a weight on each target to the gradient by each source."""
        weights = dict(cotangents)
        for name, source, jacobian in reversed(self.steps):
            if name in weights:
                _add(weights, source, jacobian.adjoint(weights[name]))
        return _completed(weights, self.sources, cotangents)

    def moved_by(self, tangents: Fields) -> dict[str, np.ndarray]:
        """The change of every field that moves."""
        moves = dict(tangents)
        for name, source, jacobian in self.steps:
            if source in moves:
                _add(moves, name, jacobian.apply(moves[source]))
        return moves


def _add(sums: dict[str, np.ndarray], name: str, term: np.ndarray) -> None:
    sums[name] = sums[name] + term if name in sums else term


def _completed(found: Fields, spaces: Mapping[str, Space], given: Fields) -> dict[str, np.ndarray]:
    """A field that only jumps, as a threshold does, has a Jacobian of 0."""
    like = next(iter(given.values()))
    return {
        name: spread(found[name], space) if name in found else np.zeros((*like.shape[:-2], *space.shape), like.dtype)
        for name, space in spaces.items()
    }


class Products:
    """Prepared once for a size of stimulus. It then gives the `Tangent` about any stimuli of that size.

    Args:
        targets: nodes, or `node.variable`.
        stimuli: as for `simulate`.
        wrt: an earlier node or an input. By default, whatever the stimuli fill, apart from a scene's white.
        settings: the precision and the solvers' settings.
    """

    def __init__(
        self, model: Simulator, targets: Sequence[str], stimuli: Any, wrt: str | None = None, **settings: Any
    ) -> None:
        for name in sorted(settings.keys() & {"backend", "time", "scheduler", "trials"}):
            raise InputError(f"Products with a Jacobian are taken at the steady state, by NumPy: {name} is no option.")
        sources = _sources(model, targets, stimuli, wrt)
        self._links = _links(model, targets, sources)
        run = model.stream(stimuli, targets, **settings)
        if not run.plan.solved:  # only a solver's loop repays the compiler's start
            settings = {"compile": "long"} | settings
        keep = [*targets, *sources, *(name for link in self._links.values() for name in fields_of(link.node).values())]
        # Single precision has too few digits to tell rounding error from the smallest real values.
        self._rounding = Rounding(run) if run.plan.arrays.dtype is np.float64 else None
        self.run = model.stream(stimuli, [*keep, *(self._rounding.starts if self._rounding else ())], **settings)
        self.dtype, spaces = self.run.plan.arrays.dtype, self.run.plan.spaces
        self.sources, self.targets = ({name: spaces[name] for name in names} for names in (sources, targets))

    @property
    def chunk_size(self) -> int:
        """How many samples stay in the cache, and leave room for the matrices of any small network."""
        plan = self.run.plan
        states = [stage.bound.dynamics.size for stage in plan.stages if stage.bound.node.drifts]
        with_matrices = [MATRIX_ENTRIES // size**2 for size in states if size <= DENSE_SIZE]
        return max(1, min([VALUES_PER_CHUNK // plan.largest_field, *with_matrices]))

    def respond(self, given: Fields) -> dict[str, np.ndarray]:
        """The fields at other values of all that the stimuli fill."""
        return fields_in(self.run.respond(0, dict(given)))

    def about(self, fields: Fields, is_exact: bool = True) -> Tangent:
        """Unless it `is_exact`, it takes no care over ties, rounding or isolation, as suits an optimiser."""
        tangent = Tangent(self.sources, self.targets, fields)
        pairs = self._rounding.pairs(fields) if self._rounding and is_exact else None
        for name, link in self._links.items():
            bound, names = bound_node(self.run, link.node.name), fields_of(link.node)
            point = {symbol: fields[source] for symbol, source in names.items()}
            paired = {symbol: pairs[source] for symbol, source in names.items()} if pairs else None
            directions = partial(_directions, tangent, link) if is_exact else None
            for symbol, source in link.moved.items():
                if (slopes := _slopes(bound, link.variable, symbol)) is None:
                    continue
                jacobian, infinite, undefined = slopes.at(point, directions, paired)
                tangent.steps.append((name, source, jacobian))
                tangent.infinite |= {link.node.name: infinite} if infinite else {}
                tangent.undefined |= {link.node.name: undefined} if undefined else {}
                if is_exact and bound.node.drifts and bound.dynamics.proof is None:
                    for response in steady_state_responses(jacobian):
                        response.require_isolated(len(fields[source]), self.dtype)
        return tangent


def fields_in(block: Result) -> dict[str, np.ndarray]:
    return {name: values.reshape(block.count, *block.spaces[name].shape) for name, values in block.arrays.items()}


def _sources(model: Simulator, targets: Sequence[str], stimuli: Any, wrt: str | None) -> list[str]:
    if wrt is not None:
        return [wrt]
    spaces = model.feed(stimuli, targets).spaces
    needed = model.graph.upstream((locate(model.graph, name)[0] for name in targets), spaces)
    given = [name for name in needed if name in spaces]
    if not given:
        raise InputError(f"{targets[0]!r} does not depend on any stimulus.")
    return [name for name in given if not isinstance(spaces[name].layout, Scalar)] or given


def _links(model: Simulator, targets: Sequence[str], sources: Sequence[str]) -> dict[str, Link]:
    """By the name of the field that each gives, and each after those that move it."""
    graph, links = model.graph, dict[str, Link]()
    for source in sources:
        if source not in graph.names:
            raise InputError(f"{source!r} is not a node or an input. For a parameter, use jacobian_operator.")
    for target in set(targets) - set(sources):
        before = graph.upstream([locate(graph, target)[0]])
        for source in [name for name in sources if name in before] or sources:
            for link in find_links(graph, target, source)[1]:
                name = link.node.name if link.variable == OUT else target
                moved = {**links[name].moved, **link.moved} if name in links else link.moved
                links[name] = Link(link.node, link.variable, moved)
                if name != target and target == f"{name}.{OUT}":
                    links[target] = links[name]
    return dict(sorted(links.items(), key=lambda item: (graph.names.index(item[1].node.name), item[0])))


def _slopes(bound: BoundNode, variable: Symbol, by: Symbol) -> FiniteSlopes | None:
    known = _prepared.setdefault(bound, {})
    if (variable, by) not in known:
        form = Jacobians(bound.node, by).total(variable)
        known[variable, by] = FiniteSlopes(bound.scope, form, tuple(fields_of(bound.node)), variable) if form else None
    return known[variable, by]


def _directions(so_far: Tangent, link: Link) -> dict[Symbol, np.ndarray]:
    """How a node's inputs move as the stimulus rises, so that the kinks of all the nodes take the same side."""
    moves = so_far.moved_by({name: rising(np, so_far.responses[name]) for name in so_far.sources})
    return {symbol: moves[source] for symbol, source in link.moved.items() if source in moves}


def multiply(
    model: Simulator, node: str, stimuli: Any, vectors: Any, wrt: str | None, transposed: bool, **settings: Any
) -> np.ndarray:
    """J·v, or Jᵀ·v, for each sample."""
    if settings.get("precision") is None:
        links = _links(model, [node], _sources(model, [node], stimuli, wrt))
        settings["precision"] = "double" if any(_may_take_root(link.node) for link in links.values()) else "single"
    products = Products(model, [node], stimuli, wrt, **settings)
    if len(products.sources) > 1:
        raise InputError(f"{node!r} has several stimuli: {', '.join(products.sources)}. Name one with wrt.")
    ends = [*products.sources.items(), *products.targets.items()]
    (start, start_space), (end, end_space) = reversed(ends) if transposed else ends
    run = products.run
    given = _checked("cotangents" if transposed else "tangents", vectors, start_space, len(run), products.dtype)
    found = np.empty((len(given), *end_space.shape), products.dtype)
    size = products.chunk_size

    def fill(tangent: Tangent, rows: slice) -> None:
        act = tangent.backward if transposed else tangent.forward
        with np.errstate(all="ignore"):
            found[rows] = act({start: given[rows] if len(run) > 1 else given[rows, None]})[end].reshape(
                found[rows].shape
            )

    def fill_samples(fields: Fields, first: int, chunk: slice) -> None:
        tangent = products.about({name: values[chunk] for name, values in fields.items()})
        fill(tangent, slice(first + chunk.start, first + chunk.stop))

    first = 0
    for block in run:
        if len(run) == 1:
            work, count = partial(fill, products.about(fields_in(block))), len(given)
        else:
            work, count = partial(fill_samples, fields_in(block), first), block.count
        chunks = [slice(row, min(row + size, count)) for row in range(0, count, size)]
        run.plan.backend.for_each(work, chunks, run.settings)
        first += block.count
    if not np.isfinite(found).all():
        raise NumericalError(f"The product with the Jacobian of {node!r} overflows. Try precision='double'.")
    return found.reshape(len(found), *end_space.user_shape)


def _may_take_root(node: Node) -> bool:
    """Under a power between 0 and 1, the steepest slopes are of the values nearest 0, which have the fewest digits."""
    equations = (*node.variables.values(), *node.drifts.values())
    exponents = (power.args[1] for equation in equations for power in equation.atoms(Pow, SignedPower))
    return any(not exponent.is_number or 0 < exponent < 1 for exponent in exponents)


def _checked(what: str, vectors: Any, space: Space, count: int, dtype: type[np.floating]) -> np.ndarray:
    """As (vector, channel, unit), with one for each of `count` stimuli, or any number for one stimulus."""
    values = np.asarray(vectors)
    if values.dtype.kind not in "buif" or not np.isfinite(values).all():
        raise InputError(f"The {what} must be an array of finite real numbers.")
    shape = values.shape
    values = values[None] if shape == space.user_shape else values
    if values.shape[1:] != space.user_shape or not values.size or (count > 1 and len(values) not in (1, count)):
        raise InputError(f"The {what} need the shape {(count, *space.user_shape)}, not {shape}.")
    values = values.reshape(-1, *space.shape).astype(dtype, copy=False)
    return np.broadcast_to(values, (max(count, len(values)), *space.shape))
