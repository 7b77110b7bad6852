"""From a node of a spec to its parsed equations, with every mistake located."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar

import sympy
from sympy import Expr, Symbol

from neurospec.errors import SpecError, suggestion
from neurospec.spec import schema
from neurospec.spec.resolved import Spec
from neurospec.spec.statements import Statement, TextError, names_in, split_statements
from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import combined, rebuilt
from neurospec.symbolic.derivative import gradient
from neurospec.symbolic.names import BUILT_IN, Names
from neurospec.symbolic.node import OUT, Delay, Draw, Node, Parameter, Primitive, TooLargeError, inline
from neurospec.symbolic.noise import NoiseError, check_noise, new_draw, renewed_draws
from neurospec.symbolic.pairwise import PairwiseError
from neurospec.symbolic.parser import NOISES, parse, parse_operator
from neurospec.symbolic.poles import has_exponential, without_removable_poles
from neurospec.symbolic.printing import plain

# The names that an operator's own formula may use, beside parameters.
FORMULA_VARIABLES = {"filter": ("f", "fx", "fy"), "matrix": ("i", "j", "n"), "kernel": ("x", "y")}
NUMERIC_OPTIONS = ("sigma", "space", "scale", "orientation", *schema.Gabor.OPTIONS)

Key = TypeVar("Key")


def formula_variable(name: str) -> Symbol:
    return p.symbol(f"{name}()")


def _without_poles(expr: Expr, variables: Mapping[Symbol, Expr]) -> Expr:
    """A removable pole may show only once the variables are written out."""
    if not any(map(has_exponential, (expr, *variables.values()))):
        return expr
    try:
        whole = inline(expr, variables)
    except TooLargeError:
        return expr
    mended = without_removable_poles(whole)
    return expr if mended == whole else mended


def _as_it_was(node: schema.Node, equations: str) -> schema.Node:
    """The node with earlier equations, and only the parameters and operators that those can use."""
    statements = split_statements(equations)
    defined, used = {s.name for s in statements}, set[str]().union(*(s.mentions for s in statements))
    tables = {**node.parameters, **node.operators}
    used |= {node.equivalent_to.response} if node.equivalent_to else set()
    while fresh := names_in(str([tables[name] for name in used & set(tables)])) & set(tables) - used:
        used |= fresh
    kept = {
        section: {name: value for name, value in getattr(node, section).items() if name in used - defined}
        for section in ("parameters", "operators")
    }
    return node.model_copy(update=kept | {"equations": equations, "initial": {}})


class NodeBuilder:
    def __init__(
        self, spec: Spec, name: str, earlier: str = "", closed: frozenset[str] = frozenset(),
        derived: frozenset[Symbol] = frozenset(),
    ) -> None:  # fmt: skip
        """With `earlier`, the node is built from those equations and not its own.

        A name in `closed` may not be left open, and those in `derived` are suggested in its place.
        """
        self.spec, self.name, self.path = spec, name, ("nodes", name)
        self.node = _as_it_was(spec.document.nodes[name], earlier) if earlier else spec.document.nodes[name]
        self.statements = {statement.name: statement for statement in split_statements(self.node.equations)}
        assert isinstance(self.node.inputs, dict)  # merging has turned a list into a table
        self.wiring: dict[str, str] = self.node.inputs
        self.sources = [other for other in (*spec.document.inputs, *spec.document.nodes) if other != name]
        self.parameters: dict[Symbol, Parameter] = {}
        self.costs: dict[Symbol, Expr] = {}
        self.draws: dict[Symbol, Draw] = {}
        self.delays: dict[Symbol, Delay] = {}
        self._check_definitions()
        functions = frozenset(name for name, statement in self.statements.items() if statement.arguments)
        own = [*self.wiring, *self.node.parameters, *(set(self.statements) - functions)]
        outer = [name for name in (*self.sources, *spec.document.parameters) if name not in own]
        self.outer = {name for name in outer if name not in {*self.node.operators, *functions}}
        visible = {name: value for name, value in BUILT_IN.items() if name not in self.node.operators}
        self.names = Names(
            values=visible | {name: p.symbol(name) for name in (*own, *self.outer)},
            operators=frozenset(self.node.operators),
            function_names=functions,
            open_names=set(derived) if self.node.equivalent_to else None,
            closed=closed,
        )
        self.shared = self.outer & set(spec.document.parameters)

    def build(self) -> Node:
        functions = {name: self.statements[name].mentions for name in self.names.function_names}
        for name in self._ordered(functions, "equations"):
            with self.spec.locating(*self.path, "equations"):
                self.names.define(self.statements[name])
        self.constants = self.names.only(["pi", *self.node.parameters, *self.shared])
        self._add_shared_parameters()
        for name, value in self.node.parameters.items():
            self._add_parameter(name, value, (*self.path, "parameters", name))
        operators = {p.OperatorName(name): self._operator(name, given) for name, given in self.node.operators.items()}
        self._ordered({name: getattr(body, "free_symbols", ()) for name, body in operators.items()}, "operators")
        formulas = {name: getattr(given.formula, "free_symbols", ()) for name, given in self.parameters.items()}
        self._ordered(formulas, "parameters")
        variables, drifts = self._equations()
        initial = {state: self._initial(state) for state in drifts}
        operators |= {name: Primitive(f"{self.name}.{name}", pick, {}) for name, pick in self.names.picks.items()}
        used = set().union(*(expr.free_symbols for expr in (*variables.values(), *drifts.values(), *initial.values())))
        # An input counts even where it is switched off, as in 0*r.
        used |= {p.symbol(name) for statement in self.statements.values() for name in statement.mentions}
        used |= set().union(*(delay.lag.free_symbols for delay in self.delays.values()))
        delays = {name: delay for name, delay in self.delays.items() if name in used}
        wiring = {name: name for name in self.sources if name in self.outer - self.shared} | self.wiring
        node = Node(
            self.name,
            inputs={p.symbol(name): source for name, source in wiring.items() if p.symbol(name) in used},
            variables={name: delay.state for name, delay in delays.items()} | variables,
            drifts=drifts,
            initial=initial,
            parameters=self.parameters,
            operators=operators,
            texts={p.symbol(name): (self.name, statement.text) for name, statement in self.statements.items()},
            units=dict.fromkeys(drifts or self.draws, self.node.units) if self.node.units else {},
            open_names=frozenset(self.names.open_names or ()),
            costs=self.costs,
            draws={name: draw for name, draw in self.draws.items() if name in used},
            delays=delays,
        )
        self._check_use(node)
        self._check_noise_and_delays(node)
        return node

    def _check_definitions(self) -> None:
        if not self.statements:
            raise self.spec.error(f"Node {self.name!r} needs 'equations', or a template under 'use'.", self.path)
        seen = dict.fromkeys(self.statements, "equations")
        for section in ("inputs", "parameters", "operators"):
            for name in getattr(self.node, section):
                if seen.setdefault(name, section) != section:
                    message = f"{name!r} is defined under both {seen[name]!r} and {section!r}."
                    raise self.spec.error(message, (*self.path, section, name))
        states = [name for name, statement in self.statements.items() if statement.is_state]
        for name in self.node.initial:
            if name not in states:
                message = f"{name!r} is not a state: there is no equation d{name}/dt.{suggestion(name, states)}"
                raise self.spec.error(message, (*self.path, "initial", name))
        out = self.statements.get("out")
        if out.arguments if out else len(states) != 1:
            raise self.spec.error(f"Node {self.name!r} needs an equation 'out = ...'.", (*self.path, "equations"))

    def _ordered(self, uses: Mapping[Key, Iterable[Any]], section: str) -> list[Key]:
        graph = {name: sorted((other for other in used if other in uses), key=str) for name, used in uses.items()}
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle = [str(name) for name in reversed(error.args[1])]
            message = f"These definitions go round in a cycle: {' → '.join(cycle)}."
            if section != "equations":
                raise self.spec.error(message, (*self.path, section, cycle[0])) from None
            message += " For feedback, make one of them a state, as in dx/dt = -x + ..."
            raise self.spec.error(message, (*self.path, section), self.statements[cycle[0]].text) from None

    def _add_shared_parameters(self) -> None:
        # A node may hide a shared name, so their formulas refer to each other under qualified names.
        shared = self.spec.document.parameters
        qualified = {name: p.symbol(name if name in self.shared else f".{name}") for name in shared}
        names = Names({"pi": sympy.pi} | qualified, frozenset(), picks=self.names.picks)
        for name, value in shared.items():
            with self.spec.locating("parameters", name):
                formula = parse(value, names) if isinstance(value, str) else None
            self.parameters[qualified[name]] = Parameter(name, formula)

    def _add_parameter(self, name: str, value: Any, path: tuple[str, ...]) -> Symbol:
        with self.spec.locating(*path):
            formula = parse(value, self.constants) if isinstance(value, str) else None
        if formula is not None and (varying := {str(s) for s in formula.free_symbols} & self.constants.not_here):
            raise self.spec.error(f"A parameter cannot depend on {', '.join(sorted(varying))}.", path)
        self.parameters[p.symbol(name)] = Parameter(f"{self.name}.{name}", formula)
        return p.symbol(name)

    def _operator(self, name: str, given: Any) -> Primitive | Expr:
        path = (*self.path, "operators", name)
        if isinstance(given, str):
            with self.spec.locating(*path):
                return parse_operator(given, self.constants)
        if isinstance(given, schema.Diagonal):
            return self._add_parameter(f"{name}.values", given.values, (*path, "values")) * p.OPERAND
        options = {
            option: self._add_parameter(f"{name}.{option}", getattr(given, option), (*path, option))
            for option in NUMERIC_OPTIONS
            if hasattr(given, option)
        }
        if getattr(given, "formula", None) is not None:
            own = {variable: formula_variable(variable) for variable in FORMULA_VARIABLES[given.type]}
            with self.spec.locating(*path, "formula"):
                options["formula"] = parse(given.formula, self.constants.with_values(own))
        return Primitive(f"{self.name}.{name}", given, options)

    def _names_for(self, equation: str) -> Names:
        draw = partial(new_draw, self.draws, self.name, equation)
        noises = {kind: (arity, partial(draw, kind)) for kind, arity in NOISES.items()}
        states = (name for name, statement in self.statements.items() if statement.is_state)
        return replace(self.names, noises=noises, delays={name: partial(self._delay, name) for name in states})

    def _delay(self, state: str, lag: Expr) -> Symbol:
        shown = f"({plain(lag)})" if lag.is_Add or lag.could_extract_minus_sign() else plain(lag)
        name = p.symbol(state if lag == 0 else f"{state}(t - {shown})")
        if lag != 0:
            self.delays[name] = Delay(p.symbol(state), lag)
        return name

    def _right_side(self, statement: Statement) -> Expr:
        with self.spec.locating(*self.path, "equations"):
            right = parse(statement.text, self._names_for(statement.name), statement.right_start)
            if not statement.factor_end:
                return right
            if (factor := parse(statement.text, self.names, 0, statement.factor_end)) == 0:
                raise TextError("A time constant cannot be 0.", statement.text, 0, statement.factor_end)
            return combined(right, "/", factor)

    def _equations(self) -> tuple[dict[Symbol, Expr], dict[Symbol, Expr]]:
        parsed = {p.symbol(name): self._right_side(s) for name, s in self.statements.items() if not s.arguments}
        drifts = {name: expr for name, expr in parsed.items() if self.statements[name.name].is_state}
        if OUT not in parsed:
            parsed[OUT] = next(iter(drifts))
        variables: dict[Symbol, Expr] = {}

        def differentiated(expr: Expr) -> Expr:
            expr = rebuilt(expr, differentiated) if expr.has(p.Gradient) else expr
            if not isinstance(expr, p.Gradient):
                return expr
            cost, by = expr.args
            if not by.is_Symbol:
                raise self.spec.error("gradient(cost, x) needs a plain name for x.", (*self.path, "equations"))
            self.costs[by] = cost = inline(cost, {name: value for name, value in variables.items() if name != by})
            return gradient(cost, by).replace(p.Side, p.Sign)  # |x| pulls neither way at 0

        uses = {name: expr.free_symbols for name, expr in parsed.items() if name not in drifts}
        for name in self._ordered(uses, "equations"):
            variables[name] = _without_poles(differentiated(parsed[name]), variables)
        return variables, {name: _without_poles(differentiated(expr), variables) for name, expr in drifts.items()}

    def _initial(self, state: Symbol) -> Expr:
        given, path = self.node.initial.get(state.name), (*self.path, "initial", state.name)
        if isinstance(given, str):
            with self.spec.locating(*path):
                return parse(given, self._names_for(f"{state}(0)"))
        return sympy.S.Zero if given is None else self._add_parameter(f"initial.{state.name}", given, path)

    def _check_use(self, node: Node) -> None:
        for name, source in self.wiring.items():
            if source not in (*self.sources, self.name):
                wired = f"Input {name!r} of {self.name!r} comes from {source!r}, which is no node or input."
                unwired = f'Say where input {name!r} of {self.name!r} comes from: inputs = {{ {name} = "..." }}.'
                message = (unwired if name == source else wired) + suggestion(source, self.sources)
                raise self.spec.error(message, (*self.path, "inputs", name))
        for name, expr in (*node.variables.items(), *node.drifts.items(), *node.initial.items()):
            try:
                if expr.has(p.Own):
                    node.expanded(expr)
            except PairwiseError as error:
                raise self.spec.error(str(error), (*self.path, "equations"), node.texts[name][1]) from None
        for state, start in node.initial.items():
            if circular := node.needs([start]) & set(node.drifts):
                message = f"The initial value of {state} cannot depend on the state {circular.pop()}."
                raise self.spec.error(message, (*self.path, "initial", state.name))

    def _check_noise_and_delays(self, node: Node) -> None:
        def error(message: str, equation: Symbol) -> SpecError:
            text = node.texts.get(equation, ("", ""))[1]
            return self.spec.error(message, (*self.path, "equations"), text, 0, len(text))

        equations = {**node.variables, **node.drifts}
        for name, delay in node.delays.items():
            equation = next((key for key, expr in equations.items() if expr.has(name)), OUT)
            if p.owns(delay.lag):
                raise error("A delay belongs to the sending unit, so it cannot hold own().", equation)
            if not node.is_constant(delay.lag):
                raise error(f"The delay of {name} can depend on parameters alone.", equation)
        try:
            check_noise(node)
            renewed_draws(node)
        except NoiseError as misuse:
            raise error(str(misuse), misuse.name) from None
