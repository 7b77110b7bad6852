"""A symbolic Jacobian at a point: the same form, with numbers in its diagonals."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from sympy import Symbol

from neurospec.compiler.kinks import SWITCHES, is_tied, slopes_at_ties
from neurospec.compiler.pair_slopes import PairSlopes
from neurospec.compiler.pairwise import REFUSAL
from neurospec.compiler.rounding import run_in_pairs, without_rounding
from neurospec.compiler.scope import Scope
from neurospec.compiler.tape import Tape
from neurospec.errors import NumericalError
from neurospec.operators import algebra, krylov
from neurospec.operators.arrays import Array, is_concrete
from neurospec.symbolic import jacobian as forms
from neurospec.symbolic.node import OUT
from neurospec.symbolic.primitives import MEAN, SUM, Own
from neurospec.symbolic.printing import plain

Directions = Callable[[], Mapping[Symbol, Array]]
Factor = TypeVar("Factor")


class InfiniteSlopeError(NumericalError):
    pass


class Linearisation:
    """Prepared once for a form, which is of the drifts or of `variable`. Each call gives it at a batch of points."""

    def __init__(self, scope: Scope, form: forms.Form, arguments: tuple[Symbol, ...], variable: Symbol = OUT) -> None:
        self.scope, self.form, self.arguments, self.variable = scope, form, arguments, variable
        self.slopes = list(dict.fromkeys(diagonal.value for diagonal in _factors(form, forms.Diagonal)))
        self.pairs = {part: PairSlopes(scope, part.use, arguments) for part in _factors(form, forms.Pairs)}
        self.tape = scope.tape(arguments, self.slopes)

    def __call__(
        self,
        point: Mapping[Symbol, Array],
        first_sample: int = 0,
        directions: Directions | None = None,
        pairs: Mapping[Symbol, np.ndarray] | None = None,
    ) -> algebra.Operator:
        """The operator at `point`, which holds each of the arguments.

        Args:
            first_sample: the number that an error gives to the first sample.
            directions: asked only at a kink, for the way that the arguments move as an earlier field rises.
            pairs: the arguments beside their rounding errors, so that those are not taken for signal.
        """
        with np.errstate(all="ignore"):
            values = dict(zip(self.slopes, self._slopes_at(point, directions, pairs), strict=True))
        matrices = self._pair_matrices(point, values, first_sample)
        for slope, value in values.items():
            if is_concrete(value) and not np.isfinite(value).all():
                sample, _, unit = np.argwhere(~np.isfinite(value))[0]
                kind = "infinite" if np.isinf(value[sample, :, unit]).any() else "undefined"
                raise InfiniteSlopeError(
                    f"In node {self.scope.node.name!r}, the slope {plain(slope)} is {kind} at unit {unit} of sample "
                    f"{first_sample + sample}. A power below 1 has an infinite slope at 0, which flat "
                    "or quantised stimuli reach (dequantise them), and so do the silent units of a sparse code."
                )
        return self._build(self.form, values | matrices)

    def _pair_matrices(
        self, point: Mapping[Symbol, Array], values: Mapping[Symbol, Array], first_sample: int = 0
    ) -> dict[Any, algebra.Operator]:
        """Pairwise slopes, here or among the diagonals' `values`, are refused if they could not be summed."""
        matrices = {part: at(point) for part, at in self.pairs.items()}
        sums = {slope: value for slope, value in values.items() if slope.has(Own)}
        if self.scope.arrays.xp is np:
            with np.errstate(all="ignore"):
                sums |= {part.use: each.apply(np.ones((1, *each.source.shape))) for part, each in matrices.items()}
        for slope, value in sums.items():
            if is_concrete(value) and not np.isfinite(value).all():
                name, sample = self.scope.node.name, first_sample + np.argwhere(~np.isfinite(value))[0, 0]
                raise InfiniteSlopeError(f"In node {name!r}, at sample {sample}, the slope {plain(slope)} {REFUSAL}.")
        return matrices

    def finite(self, point: Mapping[Symbol, Array]) -> algebra.Operator:
        """With 0 for a slope that is not finite, and no care for ties. That is enough to guide an implicit step."""
        xp, slopes = self.scope.arrays.xp, self.tape(*(point[name] for name in self.arguments))
        values = (xp.where(xp.isfinite(value), value, 0) for value in slopes)
        matrices = {part: at(point) for part, at in self.pairs.items()}
        return self._build(self.form, dict(zip(self.slopes, values, strict=True)) | matrices)

    def _slopes_at(
        self, point: Mapping[Symbol, Array], directions: Directions | None, pairs: Mapping[Symbol, np.ndarray] | None
    ) -> list[Array]:
        arguments = [point[name] for name in self.arguments]
        values = dict(zip(self._with_levels.outputs, self._with_levels(*arguments), strict=True))
        slopes = [values[slot] for slot in self.tape.outputs]
        ties = (is_tied([values[slot] for slot in operands]) for operands in self._switched)
        if not all(is_concrete(tied) and not tied.any() for tied in ties):
            given = {self.arguments.index(name): way for name, way in (directions() if directions else {}).items()}
            equations = len(self._with_equations.outputs) - len(self.slopes)
            slopes = slopes_at_ties(self._with_equations, equations, arguments, given)
        if pairs is not None:
            for index, pair in enumerate(run_in_pairs(self.tape, [pairs[name] for name in self.arguments])):
                plain_slope, clean = values[self.tape.outputs[index]], without_rounding(pair)[0]
                is_noise = ((clean == 0) | ~np.isfinite(clean)) & (plain_slope != 0) & np.isfinite(plain_slope)
                slopes[index] = np.where(is_noise, clean, slopes[index]) if is_noise.any() else slopes[index]
        return slopes

    @cached_property
    def _switched(self) -> list[tuple[int, ...]]:
        return [step.operands for step in self.tape.steps.values() if step.operation in SWITCHES]

    @cached_property
    def _with_levels(self) -> Tape:
        return replace(self.tape, outputs=(*self.tape.outputs, *(slot for pair in self._switched for slot in pair)))

    @cached_property
    def _with_equations(self) -> Tape:
        node = self.scope.node
        known = {*self.arguments, *node.parameters, *node.variables, *node.operators, SUM, MEAN}
        results = [*node.drifts.values(), self.variable]
        equations = [result for result in results if node.needs([result]) <= known]
        return self.scope.tape(self.arguments, [*equations, *self.slopes])

    def _build(self, form: forms.Form, values: Mapping[Any, Array]) -> algebra.Operator:
        space = self.scope.space
        match form:
            case forms.Diagonal():
                source = space(form.columns)
                return algebra.Diagonal(values[form.value], source, space(form.rows).joined(source))
            case forms.Pairs():
                return values[form]
            case forms.Linear():
                return self.scope.operator(form.use)
            case forms.Sum():
                return algebra.Sum([self._build(part, values) for part in form.parts])
            case forms.Product():
                return algebra.Product([self._build(part, values) for part in form.parts])
            case forms.Inverse():
                return krylov.Inverse(self._build(form.of, values))
        entries = [[self._build(entry, values) if entry else None for entry in row] for row in form.entries]
        rows, columns = (algebra.Stack([space(field) for field in fields]) for fields in (form.rows, form.columns))
        return algebra.Blocks(entries, rows, columns)


def _factors(form: forms.Form | None, kind: type[Factor]) -> Iterator[Factor]:
    if isinstance(form, kind):
        yield form
    elif form is not None:
        for part in forms.children(form):
            yield from _factors(part, kind)
