"""What each name in a node stands for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import sympy
from sympy import Expr, Symbol

from neurospec.errors import suggestion
from neurospec.spec import schema
from neurospec.spec.statements import Statement, TextError
from neurospec.symbolic import primitives as p
from neurospec.symbolic.pairwise import PairwiseError
from neurospec.symbolic.parser import MAX_TERMS, Linear, Value, parse

Function = tuple[int, Callable[..., Expr]]


@dataclass(frozen=True)
class Names:
    """Inner names hide outer ones: arguments, the node's own, shared parameters, other nodes, then pi and t."""

    values: Mapping[str, Expr]
    operators: frozenset[str]
    functions: dict[str, Function] = field(default_factory=dict)
    function_names: frozenset[str] = frozenset()
    open_names: set[Symbol] | None = None  # collects the unknown names, if a mapping may yet fill them
    closed: frozenset[str] = frozenset()  # unknown names that the mapping did not fill
    not_here: frozenset[str] = frozenset()
    picks: dict[p.OperatorName, schema.Channel] = field(default_factory=dict)  # collects those that the text implies
    # What only an equation can say: the functions that draw noise, and a state's earlier value, given the delay.
    noises: Mapping[str, Function] = field(default_factory=dict)
    delays: Mapping[str, Callable[[Expr], Expr]] = field(default_factory=dict)

    def value(self, name: str, before_at: bool) -> Value | None:
        if name in self.values:
            return self.values[name]
        if name in self.operators:
            return Linear(p.Apply(p.OperatorName(name), p.OPERAND))
        if self.open_names is None or name in self.function_names | self.not_here | self.closed:
            return None
        self.open_names.add(unknown := p.OperatorName(name) if before_at else p.symbol(name))
        return Linear(p.Apply(unknown, p.OPERAND)) if before_at else unknown

    def function(self, name: str) -> Function | None:
        return self.functions.get(name) or self.noises.get(name)

    def delay(self, name: str) -> Callable[[Expr], Expr] | None:
        return self.delays.get(name)

    def picking(self, channel: str, among: Sequence[str] = ()) -> Symbol:
        """The operator that picks a channel. Its adjoint puts a field `among` the others."""
        name = p.OperatorName(f"pick[{channel}{' of ' * bool(among)}{', '.join(among)}]")
        self.picks[name] = schema.Channel(type="channel", name=channel, of=list(among) or None)
        return name

    def hint(self, name: str) -> str:
        if name in self.function_names:
            return f" It is a function: write {name}(...)."
        if name in self.not_here:
            return " Only numbers and parameters can be used here."
        close = suggestion(name, [*self.values, *self.operators, *map(str, self.open_names or ())])
        return close if close.endswith("?") else " Give it a value under 'parameters' or 'operators'."

    def with_values(self, values: Mapping[str, Expr]) -> "Names":
        return replace(self, values={**self.values, **values})

    def only(self, names: Iterable[str]) -> "Names":
        kept = {name: self.values[name] for name in names if name in self.values}
        return replace(self, values=kept, not_here=frozenset(self.values) - set(kept))

    def define(self, statement: Statement) -> None:
        """Parse `f(x) = ...`. The functions that it calls must be defined already."""
        arguments = [sympy.Dummy(name, real=True) for name in statement.arguments]
        local = self.with_values(dict(zip(statement.arguments, arguments, strict=True)))
        body = parse(statement.text, local, statement.right_start, is_function=True)
        if p.expanded_size(body) > MAX_TERMS:
            raise TextError(f"This function expands to more than {MAX_TERMS} terms.", statement.text)
        self.functions[statement.name] = len(arguments), partial(_call, statement.name, arguments, body)


def _call(name: str, arguments: list[Symbol], body: Expr, *values: Expr) -> Expr:
    if body.has(p.Own) and any(map(p.owns, values)):
        raise PairwiseError(f"{name} uses own() itself, so its arguments cannot.")
    if body.has(p.Apply, p.Gradient, p.Own):  # not element-wise, so it has no slope of its own to name
        return body.xreplace(dict(zip(arguments, values, strict=True)))
    outer = sorted(body.free_symbols - set(arguments), key=str)
    return p.Call(p.Opaque(p.Definition(name, (*arguments, *outer), body, len(arguments))), *values, *outer)


BUILT_IN: Mapping[str, Expr] = {"pi": sympy.pi, "t": p.TIME}
