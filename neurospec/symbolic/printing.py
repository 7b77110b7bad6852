"""Expressions as text that a spec could hold, and as LaTeX."""

import re
from typing import Any

import sympy
from sympy import Expr
from sympy.core.alphabets import greeks
from sympy.printing.latex import LatexPrinter, translate
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import Written

_NAMES: dict[type, str] = {
    p.Abs: "abs",
    p.Sign: "sign",
    p.Side: "sign",
    p.SignedPower: "signed_power",
    p.Maximum: "max",
    p.Minimum: "min",
    p.Where: "where",
    p.Own: "own",
    **{function: name for name, function in p.SMOOTH_FUNCTIONS.items()},
}


def _call_parts(expr: Expr) -> tuple[str, tuple[Expr, ...]]:
    if isinstance(expr, p.Call):
        return expr.definition.name, expr.args[1 : 1 + expr.definition.arity]
    if isinstance(expr, p.Apply):  # a sum or a mean
        return expr.operator.name.removesuffix("()"), (expr.operand,)
    if isinstance(expr, p.Poisson):
        return "poisson", expr.args[:1]
    return _NAMES.get(type(expr), type(expr).__name__), expr.args


class _Plain(StrPrinter):
    def _print_Function(self, expr: Expr) -> str:
        if isinstance(expr, p.Greater | p.GreaterEqual):
            return f"({self.stringify(expr.args, ' > ' if isinstance(expr, p.Greater) else ' >= ')})"
        if isinstance(expr, p.Apply) and expr.operator not in (p.SUM, p.MEAN):
            name = expr.operator.name + ".T" * isinstance(expr, p.ApplyAdjoint)
            return f"({name} @ {self.parenthesize(expr.operand, PRECEDENCE['Mul'])})"
        name, arguments = _call_parts(expr)
        return f"{name}({self.stringify(arguments, ', ')})"

    def _print(self, expr: Any, **options: Any) -> str:
        # sympy dispatches on a class's name, and has its own Abs.
        return self._print_Function(expr) if isinstance(expr, p.Real) else super()._print(expr, **options)

    def _print_Float(self, expr: Expr) -> str:
        return f"{float(expr):.12g}"

    def _print_Dummy(self, expr: Expr) -> str:
        return str(expr.name)


class _Latex(LatexPrinter):
    def _print(self, expr: Any, **options: Any) -> str:
        if not isinstance(expr, p.Real):
            return str(super()._print(expr, **options))
        body, power = self._function(expr), options.get("exp")
        return body if power is None else f"{{{body}}}^{{{power}}}"

    def _function(self, expr: Expr) -> str:
        if isinstance(expr, p.Abs):
            return rf"\left|{self._print(expr.args[0])}\right|"
        if isinstance(expr, p.Greater | p.GreaterEqual):
            relation = ">" if isinstance(expr, p.Greater) else r"\geq"
            return rf"\left[{self._print(expr.args[0])} {relation} {self._print(expr.args[1])}\right]"
        if isinstance(expr, p.Apply) and expr.operator not in (p.SUM, p.MEAN):
            name = latex_operator(expr.operator, isinstance(expr, p.ApplyAdjoint))
            return rf"\left({name}\,{self.parenthesize(expr.operand, PRECEDENCE['Mul'])}\right)"
        name, arguments = _call_parts(expr)
        name = name.replace("_", r"\_").replace("∂", r"\partial ")
        stem, primes = name.rstrip("′"), "'" * name.count("′")
        head = stem if len(stem) == 1 else rf"\operatorname{{{stem}}}"
        return rf"{head}{primes}\left({', '.join(map(self._print, arguments))}\right)"

    def _print_Symbol(self, expr: Expr, style: str = "plain") -> str:
        if delayed := re.fullmatch(r"(\w+)\((t - .+)\)", expr.name):
            time = re.sub(r"(?<![\w.])[^\W\d]\w*", lambda name: self._print(sympy.Symbol(name[0])), delayed[2])
            time = time.replace("**", r" \wedge ").replace("*", r" \cdot ")
            return rf"{{{self._print(sympy.Symbol(delayed[1]))}\left({time}\right)}}"
        if indexed := re.fullmatch(r"(.+?)(⁻¹)?\[(.+)\]", expr.name):
            index = indexed[3]
            if not re.fullmatch(r"[\d,]+", index):  # a channel's name, which is the user's text
                index = r"\text{" + re.sub(r"[^\w .,+-]", " ", index).replace("_", r"\_") + "}"
            return f"{{{self._print(sympy.Symbol(indexed[1]))}{'^{-1}' * bool(indexed[2])}}}_{{{index}}}"
        owner, _, name = expr.name.rpartition(".")
        stem, *subscripts = ("xi" if name == "white_noise" else name).split("_")
        if not subscripts and (numbered := re.fullmatch(r"([A-Za-z]+)(\d+)", stem)):
            stem, *subscripts = numbered.groups()
        shown = _latex_word(stem) + (f"_{{{','.join(map(_latex_word, subscripts))}}}" if subscripts else "")
        return rf"{{{shown}}}_{{\mathrm{{{owner.replace('_', chr(92) + '_')}}}}}" if owner else shown

    _print_Dummy = _print_Symbol

    def _print_Mul(self, expr: Expr) -> str:
        """With a space beside each name of several letters, which would otherwise run into its neighbour."""
        text = re.sub(r"(?<=\d) (?=\{\d)", r" \\cdot ", super()._print_Mul(expr))  # or 2 × 0.5ˣ would read as 20.5ˣ
        return re.sub(r"(?<=[\w}]) (?=\\mathrm)|(?<=\}) (?=[A-Za-z]|\\(?:hat|bar|tilde)\b)", r" \\, ", text)

    def _print_Float(self, expr: Expr) -> str:
        return str(super()._print_Float(sympy.Float(expr, 12)))


def _latex_word(word: str) -> str:
    """Greek names become letters, and xhat and xbar get their accents. sympy would also read "local" as a script lo."""
    for accent in ("hat", "bar", "tilde"):
        letter = word.removesuffix(accent)
        if letter != word and (len(letter) == 1 or letter.lower() in greeks):
            return rf"\{accent}{{{_latex_word(letter)}}}"
    if word.lower() in greeks:
        return str(translate(word))
    return word if len(word) <= 1 or word.isdigit() else rf"\mathrm{{{word}}}"


def _readable(expr: Expr) -> Expr:
    """Without the fields of ones, which only carry a size, and without a factor of 1 where the rest cancelled."""
    if isinstance(expr, p.Ones):
        return sympy.S.One
    args = tuple(map(_readable, expr.args))
    return expr if args == expr.args and not (isinstance(expr, Written) and args[0] == 1) else expr.func(*args)


def plain(expr: Expr) -> str:
    return str(_Plain().doprint(_readable(expr)))


def latex(expr: Expr) -> str:
    return str(_Latex().doprint(_readable(expr)))


def latex_operator(name: sympy.Symbol, transposed: bool = False) -> str:
    return rf"\boldsymbol{{{latex(name)}}}" + r"^{\top}" * transposed
