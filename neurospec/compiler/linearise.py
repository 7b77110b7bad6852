"""A symbolic Jacobian at a point: the same form, with numbers in its diagonals."""

from collections.abc import Iterator, Mapping

import numpy as np
from sympy import Symbol

from neurospec.compiler.scope import Scope
from neurospec.errors import NumericalError
from neurospec.operators import algebra, krylov
from neurospec.operators.arrays import Array, is_concrete
from neurospec.symbolic import jacobian as forms
from neurospec.symbolic.printing import plain


class InfiniteSlopeError(NumericalError):
    pass


class Linearisation:
    """Prepared once for a form; each call gives its operator at a batch of points."""

    def __init__(self, scope: Scope, form: forms.Form, arguments: tuple[Symbol, ...]) -> None:
        self.scope, self.form, self.arguments = scope, form, arguments
        self.slopes = list(dict.fromkeys(diagonal.value for diagonal in _diagonals(form)))
        self.tape = scope.tape(arguments, self.slopes)

    def __call__(self, point: Mapping[Symbol, Array], first_sample: int = 0) -> algebra.Operator:
        with np.errstate(all="ignore"):
            values = dict(zip(self.slopes, self.tape(*(point[name] for name in self.arguments)), strict=True))
        for slope, value in values.items():
            if is_concrete(value) and not np.isfinite(value).all():
                sample, _, unit = np.argwhere(~np.isfinite(value))[0]
                kind = "infinite" if np.isinf(value[sample, :, unit]).any() else "undefined"
                raise InfiniteSlopeError(
                    f"In node {self.scope.node.name!r}, the slope {plain(slope)} is {kind} at unit {unit} of sample "
                    f"{first_sample + sample}. A power below 1 has an infinite slope at exactly 0, which flat "
                    "or quantised stimuli reach (dequantise them), and so do the silent units of a sparse code."
                )
        return self._build(self.form, values)

    def _build(self, form: forms.Form, values: Mapping[Symbol, Array]) -> algebra.Operator:
        space = self.scope.space
        match form:
            case forms.Diagonal():
                source = space(form.columns)
                return algebra.Diagonal(values[form.value], source, space(form.rows).joined(source))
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


def _diagonals(form: forms.Form | None) -> Iterator[forms.Diagonal]:
    if isinstance(form, forms.Diagonal):
        yield form
    elif form is not None:
        for part in forms.children(form):
            yield from _diagonals(part)
