"""A node at one size, with its numbers: the space of every expression, its parameters' values and its operators."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial, reduce

import numpy as np
from sympy import Dummy, Expr, Symbol

from neurospec.compiler.catalogue import Recipe
from neurospec.compiler.draws import spaces_of_draws
from neurospec.compiler.lowering import Lowering
from neurospec.compiler.numbers import Constant, Given
from neurospec.compiler.options import Options
from neurospec.compiler.pairwise import receiving_space
from neurospec.compiler.tape import Tape
from neurospec.errors import SpecError
from neurospec.operators.algebra import Adjoint, Operator, Total
from neurospec.operators.arrays import DOUBLE, Arrays, is_concrete
from neurospec.operators.spaces import Pyramid, Scalar, ShapeError, Space, Units, coordinate
from neurospec.spec import schema
from neurospec.spec.resolved import Spec
from neurospec.symbolic import primitives as p
from neurospec.symbolic.build import formula_variable
from neurospec.symbolic.node import Node, Primitive
from neurospec.symbolic.printing import plain


class Scope:
    def __init__(
        self, spec: Spec, node: Node, inputs: Mapping[Symbol, Space], numbers: Mapping[str, Given], arrays: Arrays
    ) -> None:
        self.spec, self.node, self.inputs, self.numbers, self.arrays = spec, node, dict(inputs), numbers, arrays
        self._operators: dict[tuple[Symbol, Space, Arrays], Operator] = {}
        self._parameters: dict[Symbol, tuple[Constant, Space]] = {}
        self._states = {
            state: Space(Units(node.units[state]) if state in node.units else Scalar()) for state in node.states
        }
        self._draws = {name: Space(Units(node.units[name]) if name in node.units else Scalar()) for name in node.draws}
        self._settle_spaces()

    def with_arrays(self, arrays: Arrays) -> "Scope":
        return self if arrays == self.arrays else Scope(self.spec, self.node, self.inputs, self.numbers, arrays)

    def with_inputs(self, names: Sequence[Symbol]) -> "Scope":
        """With some draws, delays or words of a key as further inputs."""
        spaces = {name: Space() if name in p.KEY else self.space(name) for name in names}
        return Scope(self.spec, self.node.with_inputs(names), self.inputs | spaces, self.numbers, self.arrays)

    def tape(self, arguments: Sequence[Symbol], outputs: Sequence[Expr]) -> Tape:
        return Lowering(self, arguments).tape(outputs)

    def constant(self, expr: Expr, known: Mapping[Symbol, Constant] | None = None) -> Constant:
        """The value of an expression of parameters."""
        lowering = Lowering(self)
        lowering.known.update(known or {})
        value = lowering.lower(expr)
        assert isinstance(value, Constant)
        return value

    def space(self, expr: Expr) -> Space:
        if expr not in self._spaces:
            self._spaces[expr] = space = self._infer(expr)
            if space not in self._seen:
                self._seen.append(space)
        return self._spaces[expr]

    def parameter(self, name: Symbol) -> Constant:
        return self._bound(name)[0]

    def operator(self, use: p.Apply, exact: bool = False) -> Operator:
        """The primitive operator of `A @ v` or `A.T @ v`."""
        operand, arrays = self.space(use.operand), DOUBLE if exact and self.arrays.xp is np else self.arrays
        if use.operator in (p.SUM, p.MEAN):
            return Total(operand, average=use.operator == p.MEAN)
        return self._operator_on(operand, use, arrays)

    def _operator_on(self, operand: Space, use: p.Apply, arrays: Arrays) -> Operator:
        recipe = self._recipe(use.operator)
        is_adjoint = isinstance(use, p.ApplyAdjoint)
        source = recipe.source_of(operand, self._seen) if is_adjoint else operand
        key = use.operator, source, arrays
        if key not in self._operators:
            try:
                self._operators[key] = recipe.build(source, arrays)
            except ShapeError as error:
                raise ShapeError(f"{use.operator.name} cannot be applied: {error}") from None
        operator = self._operators[key]
        if is_adjoint and operator.target.shape != operand.shape:
            raise ShapeError(f"{use.operator.name}.T needs {operator.target}, and gets {operand}")
        return Adjoint(operator) if is_adjoint else operator

    @contextmanager
    def explaining(self, name: Symbol) -> Iterator[None]:
        """Report a misfit as a mistake in the equation for `name`."""
        try:
            yield
        except ShapeError as error:
            owner, text = self.node.texts.get(name, (self.node.name, ""))
            fed = "".join(f" {self.node.inputs[local]!r} gives {space}." for local, space in self.inputs.items())
            message = f"In node {owner!r}, {error}.{fed}"
            raise self.spec.error(message, ("nodes", owner, "equations"), text, 0, len(text)) from None

    def _settle_spaces(self) -> None:
        """A state is as large as its drift and its start, which may depend on it. So grow them until they agree."""
        node = self.node
        parts = [(name, [expr]) for name, expr in node.variables.items()]
        parts += [(state, [node.drifts[state], node.initial[state]]) for state in node.states]
        specs = (given.spec for given in node.operators.values() if isinstance(given, Primitive))
        banks = [Space(channels=spec.made_channels) for spec in specs if isinstance(spec, schema.Bank)]
        self._seen = [*self.inputs.values(), *banks]  # a bank's own widths may vary over the channels that it makes
        growing = len(node.states) + 2 * bool(node.draws)
        for is_last in (*[False] * (growing + bool(growing)), True):
            self._spaces: dict[Expr, Space] = {p.TIME: Space(), **self.inputs, **self._states, **self._draws}
            self._seen += [space for space in self._states.values() if space not in self._seen]
            for name, exprs in parts:
                with self.explaining(name):
                    found = [self.space(expr) if is_last else self._guess(expr) for expr in exprs]
                    if name in self._states:
                        self._states[name] = reduce(Space.joined, found, self._states[name])
            if node.draws and not is_last:
                with self.explaining(next(iter(node.draws.values())).equation):
                    self._draws = spaces_of_draws(node, self._draws, self._guess, self._largest_operand)

    def _largest_operand(self, use: p.Apply, wanted: Space) -> Space:
        """The operand's space, grown to that of a field here if the operator's result would still fit in `wanted`."""
        operand = self._guess(use.operand)
        is_total = use.operator in (p.SUM, p.MEAN)
        if not is_total and (shape := self._matrix_shape(use)):
            return operand.joined(Space(Units(shape[1]), wanted.channels))
        for field in (wanted, Space(wanted.layout), *(() if is_total else self._seen)):
            with suppress(ShapeError):
                larger = operand.joined(field)
                if larger == operand:
                    continue
                result = wanted if is_total else self._operator_on(larger, use, self.arrays).target.joined(wanted)
                if result == wanted or (result.layout == wanted.layout and larger.channels == operand.channels):
                    return larger
        return operand

    def _matrix_shape(self, use: p.Apply) -> tuple[int, ...]:
        """The receiving and sending units of a matrix that is given by its values, or () for any other operator."""
        recipe = self._recipe(use.operator)
        if recipe.matrix is None or getattr(recipe.spec, "channels", None):
            return ()
        return recipe.matrix.shape[:: -1 if isinstance(use, p.ApplyAdjoint) else 1]

    def _guess(self, expr: Expr) -> Space:
        """As much of a space as can be told while some states still lack their size."""
        try:
            return self.space(expr)
        except ShapeError:
            if expr in self.node.variables:
                return self._guess(self.node.variables[expr])
            if expr in self.node.parameters or isinstance(expr, p.Ones):
                return Space()
            if not isinstance(expr, p.Apply):
                parts = map(self._guess, p.operands(expr))  # a matrix from a formula makes 1 unit of what has no size
                return reduce(Space.joined, (part for part in parts if part != Space(Units(1))), Space())
            if (expanded := self.node.expanded(expr)) != expr:
                return self._guess(expanded)
            if expr.operator in (p.SUM, p.MEAN):
                return Space()
            if shape := self._matrix_shape(expr):
                return Space(Units(shape[0]))
            try:
                return self._operator_on(self._guess(expr.operand), expr, self.arrays).target
            except ShapeError:
                return Space()

    def _infer(self, expr: Expr) -> Space:
        if expr in self.node.variables:
            return self.space(self.node.variables[expr])
        if expr in self.node.parameters:
            return self._bound(expr)[1]
        if isinstance(expr, p.Ones):
            return self.space(expr.content)
        if isinstance(expr, p.Own):  # the same for all sending units
            return Space()
        if isinstance(expr, p.Apply):
            expanded = self.node.expanded(expr)
            if expanded == expr and expr.is_pairwise:
                return receiving_space(self, expr, self.operator(expr).target)
            return self.operator(expr).target if expanded == expr else self.space(expanded)
        # Values by scale or by unit belong to a field, which an operator in this same expression may be making.
        operands = sorted(p.operands(expr), key=lambda operand: not operand.has(p.Apply))
        spaces = list(map(self.space, operands))
        try:
            return reduce(Space.joined, spaces, Space())
        except ShapeError as error:
            raise ShapeError(f"{error} in {plain(expr)}") from None

    def _bound(self, name: Symbol) -> tuple[Constant, Space]:
        if name not in self._parameters:
            parameter = self.node.parameters[name]
            if parameter.key in self.numbers:
                value, space = self._laid_out(parameter.key, self.numbers[parameter.key])
            else:
                space, value = self.space(parameter.formula), self.constant(parameter.formula)
            if is_concrete(value.values) and not np.isfinite(value.values).all():
                raise self._not_finite(parameter.key)
            self._parameters[name] = value, space
        return self._parameters[name]

    def _not_finite(self, key: str) -> SpecError:
        owner, _, name = key.partition(".")
        path = ("nodes", owner, "parameters", name) if name else ("parameters", key)
        return self.spec.error(f"The parameter {key} is not finite: its formula divides by 0, or is not real.", path)

    def _laid_out(self, key: str, given: Given) -> tuple[Constant, Space]:
        if given.axis is None:
            assert given.values is not None
            return Constant(given.values.reshape(1, 1, 1)), Space()
        count, lengths = None if given.values is None else len(given.values), []
        for space in self._seen:
            layout = space.layout
            if given.values is None:
                if (places := coordinate(layout, given.axis)) is not None:
                    places = self._in_degrees(key, places) if given.axis in ("x", "y", "spacing") else places
                    return Constant(places.astype(float).reshape(1, 1, -1)), Space(layout)
            elif given.axis == "channel" and space.channels:
                lengths.append(len(space.channels))
                if count == lengths[-1]:
                    return Constant(given.values.reshape(1, -1, 1)), Space(channels=space.channels)
            elif given.axis in ("scale", "band") and isinstance(layout, Pyramid):
                index = layout.band_scales if given.axis == "scale" else np.arange(len(layout.band_sizes))
                lengths.append(index[-1] + 1)
                if count == lengths[-1]:
                    return Constant(given.values[index].reshape(1, 1, -1), layout), Space(layout)
        if given.axis == "unit" and given.values is not None:
            if any(len(space.channels) == count for space in self._seen) and all(s.shape[1] == 1 for s in self._seen):
                raise ShapeError(f"{key} is a list by unit. For one value a channel, write {{ channel = [...] }}")
            return Constant(given.values.reshape(1, 1, -1)), Space(Units(len(given.values)))
        if lengths:
            residuals = ", counting the high-pass and low-pass residuals" * (given.axis != "channel")
            advice = ". `neurospec calibrate` fills those that are measured or fitted" * (count == 1)
            raise ShapeError(f"{key} has {count} values by {given.axis}, and needs {lengths[0]}{residuals}{advice}")
        raise ShapeError(f"{key} varies by {given.axis}, and no field here has that axis")

    def _in_degrees(self, key: str, pixels: np.ndarray) -> np.ndarray:
        if self.spec.document.samples_per_degree is None:
            raise ShapeError(f"{key} is in degrees, so the spec needs 'samples_per_degree'")
        return pixels / self.spec.document.samples_per_degree

    def _recipe(self, name: Symbol) -> Recipe:
        primitive = self.node.operators[name]
        assert isinstance(primitive, Primitive)
        given = self.numbers.get(f"{primitive.key}.values")
        value, space = partial(self._option, primitive), partial(self._option_space, primitive)
        options = Options(value, space, self.spec.document.samples_per_degree, partial(_is_even_in, primitive))
        return Recipe(primitive.spec, options, given and given.values)

    def _option_space(self, primitive: Primitive, option: str) -> Space:
        parameters = primitive.options[option].free_symbols & set(self.node.parameters)
        return reduce(Space.joined, map(self.space, sorted(parameters, key=str)), Space())

    def _option(self, primitive: Primitive, option: str, variables: Mapping[str, np.ndarray]) -> Constant:
        known = {formula_variable(name): Constant(v.astype(float).reshape(1, 1, -1)) for name, v in variables.items()}
        return self.constant(primitive.options[option], known)


def _is_even_in(primitive: Primitive, *names: str) -> bool:
    stand_ins = {formula_variable(name): Dummy(real=True) for name in names}
    formula = primitive.options["formula"]
    return formula.subs(stand_ins) == formula.subs({name: -value for name, value in stand_ins.items()})
