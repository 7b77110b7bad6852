"""Jacobians and their log-determinants in the notation of a paper, as text or LaTeX."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import sympy
from sympy import Expr

from neurospec.symbolic import jacobian as forms
from neurospec.symbolic import primitives as p
from neurospec.symbolic.node import Node
from neurospec.symbolic.printing import latex, latex_operator, plain

Term = tuple[bool, str]  # whether it is subtracted, and its text
IsScalar = Callable[[Expr], bool]


@dataclass(frozen=True)
class Notation:
    is_latex: bool = False

    def pick(self, text: str, tex: str) -> str:
        return tex if self.is_latex else text

    def expr(self, expr: Expr) -> str:
        return latex(expr) if self.is_latex else plain(expr)

    def name(self, name: str) -> str:
        return self.expr(p.symbol(name))

    def bracket(self, text: str) -> str:
        return self.pick(f"({text})", rf"\left({text}\right)")

    def product(self, *factors: str) -> str:
        return self.pick(" · ", r" \cdot ").join(factors)

    def sum(self, terms: Iterable[Term]) -> str:
        text = "".join(f" {'-' if is_negative else '+'} {term}" for is_negative, term in terms)
        return text.removeprefix(" + ") if text.startswith(" +") else text.replace(" - ", "-", 1) or "0"

    def derivative(self, of: str, by: str) -> str:
        return self.pick(f"∂{of}/∂{by}", rf"\frac{{\partial\,{self.name(of)}}}{{\partial\,{self.name(by)}}}")

    def diagonal(self, value: Expr) -> str:
        return self.pick(f"diag({plain(value)})", rf"\mathbb{{D}}\!\left({latex(value)}\right)")

    def log_det(self, matrix: str) -> str:
        return self.pick(f"log|det {matrix}|", rf"\log\left|\det {matrix}\right|")

    def matrix(self, form: forms.Form | None) -> str:
        form = forms.unwrapped(form)
        return self.sum(map(self._term, form.parts if isinstance(form, forms.Sum) else [form] if form else []))

    def operator_formula(self, node: Node, body: Expr) -> str:
        return self.matrix(forms.Jacobians(node, p.OPERAND, expand=False).partial(body))

    def _term(self, form: forms.Form) -> Term:
        is_negative, factors = False, []
        for part in form.parts if isinstance(form, forms.Product) else [form]:
            if not isinstance(part, forms.Diagonal):
                factors.append(self._factor(part))
                continue
            value = -part.value if part.value.could_extract_minus_sign() else part.value
            is_negative ^= value != part.value
            factors += [] if value == 1 else [self.expr(value) if value.is_Number else self.diagonal(value)]
        return is_negative, self.product(*factors) or self.pick("𝐈", r"\mathbb{I}")

    def _factor(self, form: forms.Form) -> str:
        if isinstance(form, forms.Inverse):
            return self._grouped(form.of) + self.pick("⁻¹", "^{-1}")
        if isinstance(form, forms.Blocks):
            rows = (self.pick(", ", " & ").join(map(self.matrix, row)) for row in form.entries)
            body = self.pick("; ", r" \\ ").join(rows)
            return self.pick(f"[{body}]", rf"\begin{{bmatrix}}{body}\end{{bmatrix}}")
        if not isinstance(form, forms.Linear):
            return self.bracket(self.matrix(form))
        if isinstance(form, forms.Pairs):
            weights, slopes = self._factor(forms.Linear(form.use)), self.expr(form.use.operand)
            return self.bracket(self.pick(f"{weights} ∘ [{slopes}]", rf"{weights} \circ \left[{slopes}\right]"))
        if form.use.operator in (p.SUM, p.MEAN):
            return self.pick("𝟏ᵀ", r"\mathbf{1}^{\top}") + "/d" * (form.use.operator == p.MEAN)
        is_adjoint = isinstance(form.use, p.ApplyAdjoint)
        return self.pick(form.use.operator.name + "ᵀ" * is_adjoint, latex_operator(form.use.operator, is_adjoint))

    def _grouped(self, form: forms.Form) -> str:
        is_whole = isinstance(forms.unwrapped(form), forms.Blocks | forms.Linear)
        return self.matrix(form) if is_whole else self.bracket(self.matrix(form))

    def log_det_terms(
        self, form: forms.Form, is_scalar: IsScalar, is_square: Callable[[forms.Form], bool]
    ) -> Iterator[Term]:
        """Factor by factor. A constant on a diagonal counts once for each of the d units, as γ does in (3.1)."""
        if isinstance(form, forms.Product) and all(map(is_square, form.parts)):
            for part in form.parts:
                yield from self.log_det_terms(part, is_scalar, is_square)
        elif isinstance(form, forms.Inverse):
            yield from ((not minus, text) for minus, text in self.log_det_terms(form.of, is_scalar, is_square))
        elif isinstance(form, forms.Diagonal):
            for factor in sympy.Mul.make_args(form.value):
                if factor not in (1, -1) and not isinstance(factor, p.Side):
                    yield self._log_factor(factor, is_scalar)
        else:
            yield False, self.log_det(self._grouped(form))

    def _log_factor(self, factor: Expr, is_scalar: IsScalar) -> Term:
        base, power = factor.args if factor.is_Pow and is_scalar(factor.exp) else (factor, sympy.S.One)
        base = base.args[0] if isinstance(base, p.Abs) else base
        is_negative = bool(power.is_Number and power < 0)
        power = -power if is_negative else power
        weight = [] if power == 1 else [self.expr(power) if power.is_Atom else self.bracket(self.expr(power))]
        log = self.pick(f"log|{plain(base)}|", rf"\log\left|{latex(base)}\right|")
        summed = self.product("d", log) if is_scalar(base) else self.pick(f"Σ {log}", rf"\sum_i {log}")
        return is_negative, self.product(*weight, summed)

    def legend(self, node: Node, shown: Iterable[Expr]) -> list[str]:
        """The definitions behind the variables, formulas and functions that some expressions use."""
        pending, lines = list(shown), dict[object, str]()
        while pending:
            expr = pending.pop(0)
            for call in sorted(expr.atoms(p.Call), key=str):
                function = call.definition
                if function.name not in lines:
                    head = p.Call(call.args[0], *function.variables)
                    lines[function.name] = f"{self.expr(head)} = {self.expr(function.closed_form or function.body)}"
                    pending.append(function.body)
            for name in sorted(expr.free_symbols - set(lines), key=str):
                formula = node.parameters[name].formula if name in node.parameters else None
                if isinstance(body := node.operators.get(name), Expr):
                    lines[name] = f"{self.pick(name.name, latex_operator(name))} = {self.operator_formula(node, body)}"
                elif (body := node.variables.get(name, formula)) is not None:
                    lines[name] = f"{self.expr(name)} = {self.expr(body)}"
                elif (body := node.drifts.get(name)) is not None:
                    steady = self.pick(f"   ({name} at its steady state)", rf"\quad\text{{at steady }}{latex(name)}")
                    lines[name] = f"0 = {self.expr(body)}{steady}"
                pending += [] if body is None else [body]
        return list(lines.values())


def expressions_in(form: forms.Form | None) -> list[Expr]:
    if isinstance(form, forms.Pairs):
        return [form.use]
    if isinstance(form, forms.Diagonal | forms.Linear):
        return [form.value if isinstance(form, forms.Diagonal) else form.use.operator]
    return [] if form is None else [expr for part in forms.children(form) for expr in expressions_in(part)]
