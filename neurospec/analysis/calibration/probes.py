"""Reading `measure` and `fit`: what must be evaluated on the stimuli, and which numbers that rests on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Symbol

from neurospec.compiler.scope import Scope
from neurospec.engine.diagnosis import explain_not_finite
from neurospec.model import Model
from neurospec.operators.arrays import DOUBLE
from neurospec.operators.spaces import Space
from neurospec.simulation.units import at_exposures, differ, level_error, unit_mismatch_in
from neurospec.spec import schema
from neurospec.spec.statements import TextError, split_statements
from neurospec.symbolic import primitives as p
from neurospec.symbolic.build import NodeBuilder
from neurospec.symbolic.derivative import slope
from neurospec.symbolic.graph import Graph
from neurospec.symbolic.names import Names
from neurospec.symbolic.node import OUT, Node, Primitive, inline
from neurospec.symbolic.parser import parse

Path = tuple[str, ...]


@dataclass(frozen=True)
class Probe:
    """Expressions in a node's names. Its states and other nodes are inputs, so only what they need is run."""

    node: Node
    exprs: tuple[Expr, ...]
    path: Path
    width: int = 1  # how many of the expressions belong to each goal of a fit

    @property
    def sources(self) -> dict[Symbol, str]:
        needed = self.node.needs(self.exprs)
        return {name: source for name, source in self.node.inputs.items() if name in needed}

    def keys(self, graph: Graph) -> tuple[set[str], set[str]]:
        """The model's numbers that the expressions use, and those that their inputs use."""
        upstream = graph.upstream(source.partition(".")[0] for source in self.sources.values())
        earlier = (keys_of(graph.nodes[name]) for name in upstream if name in graph.nodes)
        return keys_of(self.node, self.exprs), set().union(*earlier)

    def require_one_unit(self, model: Model, stimuli: Any) -> None:
        """Refuse values that would rest on how each scene happened to be exposed."""
        if unit_mismatch_in(stimuli) and self.sources:
            trials = at_exposures(model, stimuli, list(self.sources.values()))
            by_exposure = [next(self.blocks(model, trial))[1] for trial in trials]
            if any(map(differ, zip(*by_exposure, strict=True))):
                raise level_error(".".join(self.path[:-1]), stimuli)

    def blocks(self, model: Model, stimuli: Any) -> Iterator[tuple[list[Space], list[np.ndarray]]]:
        """Each expression's space and its values (sample, channel, unit), a block of samples at a time."""
        sources, needed = self.sources, self.node.needs(self.exprs)
        if not sources:
            raise model.spec.error("This formula does not depend on the stimuli.", self.path)
        outputs = {p.symbol(f"{self.path[-1]} {index}"): expr for index, expr in enumerate(self.exprs)}
        variables = {name: expr for name, expr in self.node.variables.items() if name in needed} | outputs
        texts = dict.fromkeys(outputs, (self.node.name, f"(in {'.'.join(self.path)})"))
        node = replace(self.node, inputs=sources, variables=variables, texts={**self.node.texts, **texts})
        run = model.stream(stimuli, list(sources.values()), precision="double", compile="long")
        spaces = {name: run.plan.spaces[source] for name, source in sources.items()}
        scope = Scope(model.spec, node, spaces, model.numbers, DOUBLE)
        tape, first = scope.tape(list(sources), list(outputs)), 0
        for block in run:
            fields = {name: block.arrays[source].reshape(-1, *spaces[name].shape) for name, source in sources.items()}
            with np.errstate(all="ignore"):
                values = [np.broadcast_to(v, (block.count, *np.shape(v)[-2:])) for v in tape(*fields.values())]
            if broken := [row for v in values for row in np.flatnonzero(~np.isfinite(v).all(axis=(1, 2)))]:
                point = {name: field[broken[0]][None] for name, field in fields.items()}
                raise explain_not_finite(scope, point, list(outputs), first + int(broken[0]))
            first += block.count
            yield [scope.space(name) for name in outputs], values


def keys_of(node: Node, exprs: Iterable[Expr] | None = None) -> set[str]:
    """The keys of the numbers behind some expressions, or behind the node's output."""
    whole = (OUT, *node.drifts.values(), *node.initial.values())
    fresh, seen, keys = node.needs(whole if exprs is None else exprs), set[Symbol](), set()
    while fresh:
        seen.add(name := fresh.pop())
        formulas: Iterable[Any] = ()
        if name in node.parameters:
            keys.add(node.parameters[name].key)
            formulas = [node.parameters[name].formula]
        elif name in node.operators:
            operator = node.operators[name]
            formulas = operator.options.values() if isinstance(operator, Primitive) else [operator]
        fresh |= set().union(*(formula.free_symbols for formula in formulas if formula is not None)) - seen
    return keys


def _surroundings(model: Model, path: Path) -> tuple[Node, Names]:
    """The node in which a table's formula is read. A shared parameter's sees only nodes and inputs."""
    outer = {p.symbol(name): name for name in model.graph.names}
    if path[0] != "nodes":
        names = Names({"pi": sympy.pi} | {source: name for name, source in outer.items()}, frozenset())
        return Node(".".join(path), outer, {}, {}, {}, {}, {}, {}, {}), names
    node, builder = model.graph.nodes[path[1]], NodeBuilder(model.spec, path[1])
    builder.build()
    derived = {name.name: name for name in node.parameters if name.name not in builder.names.values}
    operators = frozenset(name.name for name in node.operators)
    names = replace(builder.names.with_values(derived), operators=operators, open_names=None)
    inputs = {name: source for name, source in outer.items() if source in builder.outer}
    inputs |= {p.symbol(name): source for name, source in builder.wiring.items()}
    inputs |= {state: f"{node.name}.{state}" for state in node.states}
    return replace(node, inputs=inputs), names


def _static(node: Node) -> Node:
    return replace(node, drifts={}, initial={}, units={})


def measuring(model: Model, path: Path, formula: str) -> Probe:
    node, names = _surroundings(model, path)
    with model.spec.locating(*path, "measure"):
        return Probe(_static(node), (parse(formula, names),), (*path, "measure"))


def fitting(model: Model, tables: Mapping[Path, schema.Table]) -> Probe:
    """For each goal, what is left with the unknowns at 0, then the factor of each unknown."""
    first, table = next(iter(tables.items()))
    path = (*first, "fit")
    if len(first) != 4 or first[2] != "parameters":
        raise model.spec.error("Only a node's own parameters can be fitted.", path)
    if len({other.axis for other in tables.values()}) > 1:
        listed = ", ".join(other[-1] for other in tables)
        raise model.spec.error(f"{listed} are fitted together, so they must vary along the same axis.", path)
    node, names = _surroundings(model, first)
    with model.spec.locating(*path):
        goals = _goals(node, names, table.fit or "")
    unknowns = [p.symbol(other[-1]) for other in tables]
    held = {state: goal for state, goal in goals.items() if state in node.drifts}
    exprs: list[Expr] = []
    for name, goal in goals.items():
        residual = node.inlined(node.drifts[name] if name in held else name - goal).xreplace(held)
        residual = _written_out(node, node.inlined(residual), unknowns)
        if free := sorted(map(str, residual.free_symbols & set(node.states))):
            raise model.spec.error(f"Say where the state {free[0]} should rest too, on a line of its own.", path)
        factors = [slope(residual, unknown) for unknown in unknowns]
        hidden = (*factors, *residual.atoms(p.Apply, p.Greater, p.GreaterEqual, p.Sign))
        used = set().union(*(keys_of(node, [part]) for part in hidden))
        for unknown, other in zip(unknowns, tables, strict=True):
            if node.parameters[unknown].key in used:
                message = f"{unknown} cannot be fitted: it must be a plain factor of a term, outside any operator."
                raise model.spec.error(message, (*other, "fit"))
        exprs += [residual.xreplace(dict.fromkeys(unknowns, sympy.S.Zero)), *factors]
    return Probe(_static(node), tuple(exprs), path, 1 + len(unknowns))


def _goals(node: Node, names: Names, text: str) -> dict[Symbol, Expr]:
    goals = {}
    for statement in split_statements(text):
        name = p.symbol(statement.name)
        if statement.is_state or statement.arguments or name not in (*node.states, *node.variables):
            known = ", ".join(map(str, (*node.states, *node.variables)))
            raise TextError(f"The left side must be one of: {known}.", statement.text, 0, statement.right_start - 1)
        goals[name] = parse(statement.text, names, statement.right_start)
    if not goals:
        raise TextError("Expected 'x = ...', with a state or a variable on the left.", text)
    return goals


def _written_out(node: Node, expr: Expr, unknowns: Sequence[Symbol]) -> Expr:
    """`expr` with the formulas of parameters that rest on the unknowns replaced by their definitions."""
    keys = {node.parameters[unknown].key for unknown in unknowns}
    formulas = {
        name: given.formula
        for name, given in node.parameters.items()
        if given.formula is not None and keys_of(node, [name]) & keys
    }
    while expr.free_symbols & set(formulas):
        expr = inline(expr, formulas)
    return expr
