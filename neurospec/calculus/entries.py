"""A small Jacobian entry by entry, with every unit and every weight as its own symbol."""

import sympy
from sympy import Expr, Matrix

from neurospec.compiler.scope import Scope
from neurospec.errors import InputError
from neurospec.symbolic import jacobian as forms
from neurospec.symbolic import primitives as p

MAX_UNITS = 16


class Entries:
    """Inverses are not expanded. Each is named, and its own matrix is listed under that name."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.inverted: dict[str, Matrix] = {}

    def matrix(self, form: forms.Form) -> Matrix:
        match form:
            case forms.Diagonal():
                columns = self._size(form.columns)
                rows = max(self._size(form.rows), columns)
                return Matrix(rows, columns, lambda i, j: self._at(form.value, i) if columns == 1 or i == j else 0)
            case forms.Pairs():
                use = form.use
                return Matrix(self._size(use), self._size(use.operand), lambda i, j: self._term(use, i, j))
            case forms.Linear():
                return Matrix(
                    self._size(form.use), self._size(form.use.operand), lambda i, j: self._weight(form.use, i, j)
                )
            case forms.Sum():
                return sum(map(self.matrix, form.parts[1:]), self.matrix(form.parts[0]))
            case forms.Product():
                return sympy.prod(map(self.matrix, form.parts))
            case forms.Inverse():
                name = f"M{len(self.inverted) + 1}" if self.inverted else "M"
                self.inverted[name] = inner = self.matrix(form.of)
                return Matrix(*inner.shape, lambda i, j: p.symbol(f"{name}⁻¹[{i},{j}]"))
        blocks = (
            [
                self.matrix(e) if e else sympy.zeros(self._size(row), self._size(c))
                for e, c in zip(line, form.columns, strict=True)
            ]
            for line, row in zip(form.entries, form.rows, strict=True)
        )
        return Matrix.vstack(*(Matrix.hstack(*line) for line in blocks))

    def _size(self, expr: Expr) -> int:
        space = self.scope.space(expr)
        if space.size > MAX_UNITS or space.channels:
            raise InputError(f"Entries are printed for up to {MAX_UNITS} units in one channel, and this has {space}.")
        return space.size

    def _weight(self, use: p.Apply, row: int, column: int) -> Expr:
        if use.operator in (p.SUM, p.MEAN):
            return sympy.Rational(1, self._size(use.operand) if use.operator == p.MEAN else 1)
        row, column = (column, row) if isinstance(use, p.ApplyAdjoint) else (row, column)
        return p.symbol(f"{use.operator.name}[{row},{column}]")

    def _term(self, use: p.Apply, row: int, column: int) -> Expr:
        return self._weight(use, row, column) * self._at(use.operand, column, receiver=row)

    def _at(self, expr: Expr, unit: int, receiver: int = 0) -> Expr:
        if isinstance(expr, p.Own):
            return self._at(expr.args[0], receiver)
        if isinstance(expr, p.Apply):
            row = unit if self._size(expr) > 1 else 0
            return sum(self._term(expr, row, k) for k in range(self._size(expr.operand)))
        if expr.is_Symbol:
            return p.symbol(f"{expr.name}[{unit}]") if self._size(expr) > 1 else expr
        return expr.func(*(self._at(argument, unit, receiver) for argument in expr.args)) if expr.args else expr
