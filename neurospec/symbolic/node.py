"""One node's equations, parsed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import sympy
from sympy import Expr, Symbol

from neurospec.errors import SpecError
from neurospec.spec import schema
from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import rebuilt
from neurospec.symbolic.derivative import adjoint
from neurospec.symbolic.pairwise import applied

OUT = p.symbol("out")
MAX_INLINED_TERMS = 20_000


class TooLargeError(SpecError):
    pass


@dataclass(frozen=True)
class Parameter:
    """A formula of other parameters, or else numbers that the model holds under `key`."""

    key: str
    formula: Expr | None = None


@dataclass(frozen=True)
class Primitive:
    """An operator with a type. Its numeric options and formula are expressions of the node's parameters."""

    key: str
    spec: schema.Primitive
    options: Mapping[str, Expr]


@dataclass(frozen=True)
class Draw:
    """One call of white_noise, normal or poisson. Its symbol stands for standard normal values."""

    kind: str
    equation: Symbol
    stream: str  # names its random numbers


@dataclass(frozen=True)
class Delay:
    """`state(t - lag)`. Its symbol is also a variable that equals the state, as it does at any steady state."""

    state: Symbol
    lag: Expr


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    inputs: Mapping[Symbol, str]  # the node or model input that each comes from
    variables: Mapping[Symbol, Expr]  # each after those that it uses; OUT is one, unless it is a state
    drifts: Mapping[Symbol, Expr]
    initial: Mapping[Symbol, Expr]
    parameters: Mapping[Symbol, Parameter]
    operators: Mapping[p.OperatorName, Primitive | Expr]  # an expression is a formula, linear in OPERAND
    texts: Mapping[Symbol, tuple[str, str]]  # each equation's node, and its text as written
    units: Mapping[Symbol, int]  # the states whose size the spec states
    open_names: frozenset[Symbol] = frozenset()  # until `equivalent_to` fills them
    costs: Mapping[Symbol, Expr] = field(default_factory=dict)  # by x, for each gradient(cost, x), written out
    draws: Mapping[Symbol, Draw] = field(default_factory=dict)
    delays: Mapping[Symbol, Delay] = field(default_factory=dict)

    @property
    def white_noises(self) -> tuple[Symbol, ...]:
        return tuple(name for name, draw in self.draws.items() if draw.kind == "white_noise")

    @property
    def states(self) -> tuple[Symbol, ...]:
        return tuple(self.drifts)

    @cached_property
    def uses_time(self) -> bool:
        return any(expr.has(p.TIME) for expr in (*self.variables.values(), *self.drifts.values()))

    @property
    def is_pairwise(self) -> bool:
        return any(expr.has(p.Own) for expr in (*self.variables.values(), *self.drifts.values()))

    @property
    def can_settle(self) -> bool:
        """Whether nothing in its equations keeps it from a steady state."""
        return not self.uses_time and not self.white_noises

    def needs(self, exprs: Iterable[Expr]) -> set[Symbol]:
        """Every symbol that the expressions use, directly or through variables."""
        needed = set().union(*(expr.free_symbols for expr in exprs))
        for variable, expr in reversed(list(self.variables.items())):
            if variable in needed:
                needed |= expr.free_symbols
        return needed

    @property
    def keys(self) -> set[str]:
        """The keys under which a model may hold numbers for this node."""
        matrices = {f"{given.key}.values" for given in self.operators.values() if isinstance(given, Primitive)}
        return matrices | {parameter.key for parameter in self.parameters.values()}

    def variables_behind(self, exprs: Iterable[Expr]) -> list[Symbol]:
        needed = self.needs(exprs)
        return [variable for variable in self.variables if variable in needed]

    def is_constant(self, expr: Expr) -> bool:
        return not self.needs([expr]) & {*self.inputs, *self.drifts, *self.draws, p.TIME, p.OPERAND}

    def inlined(self, expr: Expr, keep: Iterable[Symbol] = ()) -> Expr:
        """`expr` with variables replaced by their definitions."""
        return inline(expr, {name: value for name, value in self.variables.items() if name not in set(keep)})

    def expanded(self, expr: Expr) -> Expr:
        """`expr` with each formula of operators written out in primitive ones."""
        if not expr.has(p.Apply):
            return expr
        if isinstance(expr, p.Apply) and isinstance(body := self.operators.get(expr.operator), Expr):
            body = adjoint(body) if isinstance(expr, p.ApplyAdjoint) else body
            return applied(self.expanded(body), self.expanded(expr.operand))
        return rebuilt(expr, self.expanded)

    def renamed(self, names: Mapping[Symbol, Symbol]) -> "Node":
        def moved(table: Mapping[Any, Any], change: Callable[[Any], Any] = lambda value: value) -> dict[Any, Any]:
            return {names.get(name, name): change(value) for name, value in table.items()}

        def rewritten(value: Any) -> Any:
            if isinstance(value, Parameter):
                return replace(value, formula=rewritten(value.formula))
            if isinstance(value, Primitive):
                return replace(value, options=moved(value.options, rewritten))
            if isinstance(value, Delay):
                return Delay(rewritten(value.state), rewritten(value.lag))
            if isinstance(value, Draw):
                return replace(value, equation=rewritten(value.equation))
            return None if value is None else value.xreplace(names)

        tables = (self.variables, self.drifts, self.initial, self.parameters, self.operators)
        variables, drifts, initial, parameters, operators = (moved(table, rewritten) for table in tables)
        inputs, texts, units = map(moved, (self.inputs, self.texts, self.units))
        node = Node(self.name, inputs, variables, drifts, initial, parameters, operators, texts, units)
        return replace(node, draws=moved(self.draws, rewritten), delays=moved(self.delays, rewritten))

    def with_inputs(self, names: Iterable[Symbol]) -> "Node":
        """With some draws or delays taken as given from outside, after its other inputs."""
        given = {name: name.name for name in names}

        def without(table: Mapping[Symbol, Any]) -> dict[Symbol, Any]:
            return {name: value for name, value in table.items() if name not in given}

        variables, draws, delays = map(without, (self.variables, self.draws, self.delays))
        return replace(self, inputs={**self.inputs, **given}, variables=variables, draws=draws, delays=delays)

    def qualified_names(self) -> dict[Symbol, Symbol]:
        """Each of its own names as node.name, so that it can stand beside another node's."""
        own = (*self.variables, *self.drifts, *self.parameters, *self.draws)
        fields = {name: p.symbol(f"{self.name}.{name}") for name in own}
        return fields | {name: p.OperatorName(f"{self.name}.{name}") for name in self.operators}


def merged(nodes: Sequence[Node]) -> Node:
    """Nodes in order, as one system whose states move together. Its names are node.name, and its inputs' sources."""
    outputs = {node.name: p.symbol(f"{node.name}.{OUT}") for node in nodes}
    parts = [
        node.renamed(node.qualified_names() | {k: outputs.get(v, p.symbol(v)) for k, v in node.inputs.items()})
        for node in nodes
    ]
    names = "inputs", "variables", "drifts", "initial", "parameters", "operators", "texts", "units"
    tables: dict[str, Any] = {
        table: {name: value for part in parts for name, value in getattr(part, table).items()}
        for table in (*names, "draws", "delays")
    }
    tables["inputs"] = {name: source for name, source in tables["inputs"].items() if source not in outputs}
    for state, start in tables["initial"].items():  # a start may read an earlier node, which is at its own start
        earlier = {name: value for name, value in tables["initial"].items() if name != state}
        tables["initial"][state] = inline(start, tables["variables"]).xreplace(earlier | {p.TIME: sympy.S.Zero})
    return Node(", ".join(node.name for node in nodes if node.drifts) or nodes[0].name, **tables)


def inline(expr: Expr, definitions: Mapping[Symbol, Expr]) -> Expr:
    """Substitute definitions that are in order of use. Sharing makes a few lines stand for a huge tree."""
    sizes: dict[Expr, int] = {}
    for name, value in (*definitions.items(), (None, expr)):
        sizes[name] = sum(sizes.get(part, 1) for part in sympy.preorder_traversal(value))
    if sizes[None] > MAX_INLINED_TERMS:
        raise TooLargeError(f"Written out in full, this equation has more than {MAX_INLINED_TERMS:,} terms.")
    for name, value in reversed(list(definitions.items())):
        expr = expr.xreplace({name: value})
    return expr
