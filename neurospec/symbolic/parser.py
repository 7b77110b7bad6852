"""From a user's text to sympy, through Python's `ast` and an allow-list. Nothing is evaluated as code."""

import ast
import keyword
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn, Protocol, TypeAlias

import numpy as np
import sympy
from sympy import Expr, Symbol

from neurospec.errors import suggestion
from neurospec.spec.statements import MAX_CHARACTERS, TextError, without_comments
from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import combined, negated, simplified
from neurospec.symbolic.derivative import adjoint
from neurospec.symbolic.pairwise import OUTSIDE, PairwiseError, applied, own
from neurospec.symbolic.poles import without_removable_poles

MAX_DEPTH = 60
MAX_TERMS = 5000
LARGEST = 1.7e308

FUNCTIONS: dict[str, tuple[int, Callable[..., Expr]]] = {
    "abs": (1, p.Abs),
    "sign": (1, p.Sign),
    "sqrt": (1, lambda x: combined(x, "**", sympy.S.Half)),
    **{name: (1, function) for name, function in p.SMOOTH_FUNCTIONS.items()},
    "relu": (1, lambda x: p.Maximum(x, 0)),
    "max": (2, p.Maximum),
    "min": (2, p.Minimum),
    "where": (3, p.Where),
    "signed_power": (2, p.SignedPower),
    "sum": (1, lambda x: p.Apply(p.SUM, x)),
    "mean": (1, lambda x: p.Apply(p.MEAN, x)),
    "gradient": (2, p.Gradient),
    "own": (1, own),
}
NOISES = {"white_noise": 0, "normal": 0, "poisson": 1}  # with the number of their arguments
_SUMS: dict[type, str] = {ast.Add: "+", ast.Sub: "-"}
_PRODUCTS: dict[type, str] = {ast.Mult: "*", ast.Div: "/"}
_COMPARISONS: dict[type, Callable[[Expr, Expr], Expr]] = {
    ast.Gt: p.Greater,
    ast.GtE: p.GreaterEqual,
    ast.Lt: lambda a, b: p.Greater(b, a),
    ast.LtE: lambda a, b: p.GreaterEqual(b, a),
    ast.Eq: lambda a, b: p.GreaterEqual(a, b) * p.GreaterEqual(b, a),
    ast.NotEq: lambda a, b: p.Greater(a, b) + p.Greater(b, a),
}
_KEYWORD = re.compile(rf"\b(?:{'|'.join(keyword.kwlist)})\b")
_IMPLIED_PRODUCT = re.compile(r"(?<![\w.])((?>\d+\.?\d*(?:[eE][-+]?\d+)?)|\))\s*([^\W\d]\w*|\()|(\w+)\s+([^\W\d]\w*)")
_LOOKALIKES = {"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "²": "**2", "³": "**3", "|": "abs(...)"}


@dataclass(frozen=True)
class Linear:
    """An operator as a value: an expression that is linear in OPERAND."""

    body: Expr

    def __call__(self, operand: Expr) -> Expr:
        return applied(self.body, operand)


Value: TypeAlias = Expr | Linear


class Names(Protocol):
    """What the names in some text stand for."""

    def value(self, name: str, before_at: bool) -> Value | None: ...
    def function(self, name: str) -> tuple[int, Callable[..., Expr]] | None: ...
    def delay(self, name: str) -> Callable[[Expr], Expr] | None: ...
    def hint(self, name: str) -> str: ...
    def picking(self, channel: str, among: Sequence[str] = ()) -> Symbol: ...


def parse(text: str, names: Names, start: int = 0, stop: int | None = None, is_function: bool = False) -> Expr:
    """A function's body may hold own() outside any operator, since its call may be inside one."""
    parser = _Parser(text, names, start, stop)
    value = parser.number(parser.tree)
    if p.owns(value) and not is_function:
        parser.fail(OUTSIDE, parser.tree)
    return without_removable_poles(value)


def parse_operator(text: str, names: Names) -> Expr:
    parser = _Parser(text, names, 0, None)
    if (body := parser.linear(parser.tree).body).has(p.Own):
        parser.fail(OUTSIDE, parser.tree)
    return body


def _worked_out(call: Expr) -> Expr:
    """An exponential or a logarithm of a number. Where floats have none, sympy's stand-in says why."""
    with np.errstate(all="ignore"):
        value = getattr(np, type(call).__name__.lower())(float(call.args[0]))
    return sympy.I if np.isnan(value) else sympy.zoo if value == -np.inf else sympy.Float(float(value))


class _Parser:
    def __init__(self, text: str, names: Names, start: int, stop: int | None) -> None:
        if len(text) > MAX_CHARACTERS:
            raise TextError(f"A formula may have {MAX_CHARACTERS} characters.", text)
        self.text, self.names, self.depth = text, names, 0
        code = without_comments(text)[start:stop]
        self.start = start + len(code) - len(code.lstrip())
        self.code = code.strip()
        if odd := re.search(f"[{re.escape(''.join(_LOOKALIKES))}]", self.code):
            self.fail_at(f"Write {_LOOKALIKES[odd[0]]} in place of {odd[0]}.", *odd.span())
        try:
            with warnings.catch_warnings(action="ignore"):
                # Python's keywords, lambda above all, are ordinary names here. Names are read back from the text.
                self.tree = ast.parse(_KEYWORD.sub(lambda word: "_" * len(word[0]), self.code), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if word := re.search(r"\b(?:and|or|not|if)\b", self.code):
                self.fail_at(
                    "Write where(c, a, b) for a choice, a < x < b or a product for 'and', max for 'or'.", *word.span()
                )
            if implied := _IMPLIED_PRODUCT.search(self.code):
                left, right = (group for group in implied.groups() if group)
                self.fail_at(f"An operator is missing. Did you mean {left}*{right}?", *implied.span())
            column = max((getattr(error, "offset", None) or len(self.code) + 1) - 1, 0)
            self.fail_at(f"Cannot read this: {getattr(error, 'msg', 'it nests too deeply')}.", column, column + 1)

    def fail_at(self, message: str, start: int, stop: int) -> NoReturn:
        raise TextError(message, self.text, self.start + start, stop - start)

    def span(self, node: ast.expr | ast.keyword) -> tuple[int, int]:
        encoded = self.code.encode()  # ast counts bytes
        return len(encoded[: node.col_offset].decode()), len(encoded[: node.end_col_offset].decode())

    def fail(self, message: str, node: ast.expr) -> NoReturn:
        self.fail_at(message, *self.span(node))

    def source(self, node: ast.expr | ast.keyword) -> str:
        return self.code[slice(*self.span(node))]

    def number(self, node: ast.expr) -> Expr:
        value = self.visit(node)
        if isinstance(value, Linear):
            self.fail(f"{self.source(node)} is an operator. Apply it with @, as in (A @ x).", node)
        return value

    def linear(self, node: ast.expr) -> Linear:
        value = self.visit(node, before_at=True)
        if not isinstance(value, Linear):
            self.fail(f"{self.source(node)} is not an operator. Use * for an element-wise product.", node)
        return value

    def visit(self, node: ast.expr, before_at: bool = False) -> Value:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.fail(f"An equation may nest {MAX_DEPTH} operations. Name some of its parts.", node)
        try:
            value = self.build(node, before_at)
        except PairwiseError as error:
            self.fail(str(error), node)
        self.depth -= 1
        return Linear(self.checked(value.body, node)) if isinstance(value, Linear) else self.checked(value, node)

    def checked(self, value: Expr, node: ast.expr) -> Expr:
        for count, part in enumerate(sympy.preorder_traversal(value)):
            if count > MAX_TERMS:
                self.fail(f"This expands to more than {MAX_TERMS} terms.", node)
            if part in (sympy.zoo, sympy.nan):
                self.fail("This divides by zero, or takes the log of zero.", node)
            if part is sympy.I or (part.is_Pow and part.base.is_negative and not part.exp.is_integer):
                self.fail("This is not a real number.", node)
            if part.is_Number and max(abs(part), getattr(part, "q", 1)) > LARGEST:
                self.fail("This number is too large.", node)
        if isinstance(value, p.Exp | p.Log | p.Log2 | p.Log10) and value.args[0].is_Number:
            return self.checked(_worked_out(value), node)
        return value

    def build(self, node: ast.expr, before_at: bool) -> Value:
        match node:
            case ast.Constant(value=int() | float() as number):
                return sympy.Integer(number) if isinstance(number, int) else sympy.Float(number)
            case ast.Name():
                name = self.source(node)
                if (found := self.names.value(name, before_at)) is None:
                    self.fail(f"Unknown name {name!r}.{self.names.hint(name)}", node)
                return found
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                value = self.visit(node.operand, before_at)
                if isinstance(node.op, ast.UAdd):
                    return value
                return Linear(negated(value.body)) if isinstance(value, Linear) else negated(value)
            case ast.BinOp(op=ast.MatMult()):
                left, right = self.linear(node.left), self.visit(node.right, before_at)
                return Linear(left(right.body)) if isinstance(right, Linear) else left(right)
            case ast.BinOp(op=ast.Pow()):
                return combined(self.number(node.left), "**", self.number(node.right))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return self.chain(node, _SUMS, before_at)
            case ast.BinOp(op=ast.Mult() | ast.Div()):
                return self.chain(node, _PRODUCTS, before_at)
            case ast.Compare() if all(type(op) in _COMPARISONS for op in node.ops):
                sides = [self.number(side) for side in (node.left, *node.comparators)]
                return sympy.Mul(*(_COMPARISONS[type(op)](*sides[i : i + 2]) for i, op in enumerate(node.ops)))
            case ast.Attribute(attr="T"):
                return Linear(adjoint(self.linear(node.value).body))
            case ast.Attribute():
                self.fail("Attribute access is not allowed, except .T of an operator. Write exp(x), say.", node)
            case ast.Subscript():
                return self.channel(node)
            case ast.Call(func=ast.Name(id="stack")) if not self.names.function("stack"):
                return self.stack(node)
            case ast.Call(func=ast.Name(), keywords=[]):
                return self.call(node)
            case ast.Call(func=ast.Constant() | ast.BinOp()):
                self.fail("An operator is missing before the bracket. Did you mean *?", node)
            case ast.Call(func=ast.Attribute(attr=attribute)) if attribute != "T":
                return self.build(node.func, before_at=False)
            case ast.Tuple():
                self.fail("A comma belongs between a function's arguments. Decimals take a point, as in 0.5.", node)
        return self.refuse(node)

    def refuse(self, node: ast.expr) -> NoReturn:
        self.fail("This is not allowed. Equations have numbers, names, + - * / ** @, comparisons and functions.", node)

    def chain(self, node: ast.BinOp, operations: dict[type, str], before_at: bool) -> Value:
        """A sum or a product of any length. Python nests it to the left, but it is one level deep."""
        links = [node]
        while isinstance(links[-1].left, ast.BinOp) and type(links[-1].left.op) in operations:
            links.append(links[-1].left)
        is_sum = operations is _SUMS
        value = self.visit(links[-1].left, before_at and is_sum)
        for link in reversed(links):
            operation = operations[type(link.op)]
            may_be_operator = before_at and (is_sum or (link is node and operation == "*"))
            value = self.arithmetic(value, operation, self.visit(link.right, may_be_operator), link)
        return value

    def arithmetic(self, left: Value, operation: str, right: Value, node: ast.BinOp) -> Value:
        is_sum = operation in _SUMS.values()
        if not isinstance(left, Linear) and not isinstance(right, Linear):
            value = combined(left, operation, right)
            return self.checked(value, node) if value.is_Atom or operation == "/" else value
        if isinstance(left, Linear) and isinstance(right, Linear):
            if is_sum:
                return Linear(combined(left.body, operation, right.body))
        elif isinstance(right, Linear):
            if operation == "*":  # Python reads a * W @ x as (a * W) @ x
                return Linear(combined(left, operation, right.body))
        elif not is_sum and right.is_number:
            return Linear(combined(left.body, operation, right))
        return self.fail(
            "An operator is applied with @. Put brackets round it and its operand, as in a / (A @ x).", node
        )

    def field(self, node: ast.expr) -> Expr:
        """What is picked from or stacked. Those are operators too, and must not take an own() meant for another."""
        if p.owns(value := self.number(node)):
            self.fail('Pick or stack channels inside own(), as in own(v["on"]).', node)
        return value

    def channel(self, node: ast.Subscript) -> Expr:
        """`v["on"]`."""
        if not (isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str)):
            self.fail('Indexing is not allowed, except to pick a channel by its name, as in v["on"].', node)
        return p.Apply(self.names.picking(self.source(node.slice)[1:-1]), self.field(node.value))

    def stack(self, node: ast.Call) -> Expr:
        """`stack(on, off)` or `stack(on=relu(v), off=relu(-v))`: a sum of fields, each put in its own channel."""
        is_named = all(isinstance(field, ast.Name) for field in node.args) and all(k.arg for k in node.keywords)
        if not is_named or not (node.args or node.keywords):
            self.fail("Each channel of a stack needs a name, as in stack(on, off) or stack(on=v, off=-v).", node)
        names = [self.source(field) for field in node.args]
        names += [self.source(keyword).partition("=")[0].strip() for keyword in node.keywords]
        if len(set(names)) < len(names):
            self.fail("The channels of a stack need different names.", node)
        fields = map(self.field, [*node.args, *(keyword.value for keyword in node.keywords)])
        placed = (p.ApplyAdjoint(self.names.picking(name, names), v) for name, v in zip(names, fields, strict=True))
        return sympy.Add(*placed)

    def call(self, node: ast.Call) -> Value:
        name = self.source(node.func)
        if name == "diag" and len(node.args) == 1:
            if p.owns(values := self.number(node.args[0])):
                self.fail(OUTSIDE, node)
            return Linear(values * p.OPERAND)
        found = self.names.function(name) or FUNCTIONS.get(name)
        if found is None:
            known = self.names.value(name, False)
            if isinstance(known, Expr) and len(node.args) == 1 and (time := self.number(node.args[0])).has(p.TIME):
                return self.delayed(name, time, node)
            if name in NOISES:
                self.fail(
                    f"Give {name}(...) an equation of the node. It cannot stand in a function or a setting.", node
                )
            hint = suggestion(name, [*FUNCTIONS, *NOISES]) if known is None else f" Did you mean {name} * (...)?"
            hint = f" Did you mean {name} @ (...)?" if isinstance(known, Linear) else hint
            self.fail(f"Unknown function {name!r}.{hint}", node.func)
        arity, function = found
        if len(node.args) != arity:
            self.fail(f"{name} takes {arity} argument{'s' * (arity > 1)}, not {len(node.args)}.", node)
        return function(*map(self.number, node.args))

    def delayed(self, name: str, time: Expr, node: ast.Call) -> Expr:
        """`x(t - d)`."""
        if (delay := self.names.delay(name)) is None:
            self.fail(
                "Only a state of this node can be delayed, and only in an equation: write f(x(t - d)) for a "
                f"function of it. For a product, write {name} * (...).",
                node,
            )
        if (lag := p.TIME - simplified(time)).has(p.TIME):
            self.fail(f"Write {name}(t - d), with a delay d that does not change, or {name} * (...).", node)
        return delay(lag)
