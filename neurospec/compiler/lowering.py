"""From sympy to a tape: constants are folded, repeats shared, and what a solver's loop leaves alone is hoisted."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import permutations
from typing import Protocol

import numpy as np
import sympy
from sympy import Expr, Symbol

from neurospec.compiler.elementwise import FUNCTION_NAMES, operate
from neurospec.compiler.numbers import Constant, tape_constants
from neurospec.compiler.pairwise import Operand, PairSum, separated
from neurospec.compiler.tape import Step, Tape
from neurospec.errors import NoisyError
from neurospec.operators.algebra import Operator, spread
from neurospec.operators.arrays import Arrays, is_concrete
from neurospec.operators.spaces import Space
from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import Written
from neurospec.symbolic.node import Node

Value = Constant | int  # folded, or the slot that will hold it


class Context(Protocol):
    """What lowering needs to know of a node's sizes and numbers."""

    node: Node
    arrays: Arrays

    def space(self, expr: Expr) -> Space: ...
    def parameter(self, name: Symbol) -> Constant: ...
    def operator(self, use: p.Apply, exact: bool = False) -> Operator: ...


def number(value: float) -> Constant:
    return Constant(np.full((1, 1, 1), value, float))


def _without_overflow(factors: Sequence[Expr]) -> Sequence[Expr]:
    """A logistic curve's slope holds e/(1 + e), which is ∞/∞ far out. As 1/(1/e + 1) it has its limit."""
    for top, bottom in permutations(factors, 2):
        base, power = bottom.as_base_exp()
        if not (isinstance(top, p.Exp) and base.is_Add and power.is_Integer and power < 0):
            continue
        if any(top in sympy.Mul.make_args(term) for term in base.args):
            ratio = 1 / sympy.Add(*(term / top for term in base.args))
            return [*(factor for factor in factors if factor not in (top, bottom)), ratio, base ** (power + 1)]
    return factors


class Lowering:
    """Work on `fixed` symbols alone can be hoisted from that on `varying` ones.

    A user's arithmetic runs in the order written. In derived sums and products the fixed terms come first.
    """

    def __init__(self, context: Context, fixed: Sequence[Symbol] = (), varying: Sequence[Symbol] = ()) -> None:
        self.context = context
        self.steps: dict[int, Step] = {}
        self.constants: dict[int, Constant] = {}
        self.shapes: list[tuple[int, int]] = []
        self.varies: list[bool] = []
        self.known: dict[Expr, Value] = {}
        self._shared: dict[object, int] = {}
        self.fixed = tuple(self._argument(name, False) for name in fixed)
        self.varying = tuple(self._argument(name, True) for name in varying)

    def tape(self, outputs: Iterable[Expr]) -> Tape:
        return self._extract((*self.fixed, *self.varying), self._slots(outputs))

    def staged(self, once: Iterable[Expr], *repeated: Iterable[Expr]) -> list[Tape]:
        """The tape fixed → (*once, *hoisted), and then for each of `repeated` one that takes (*hoisted, *varying)."""
        first, later = self._slots(once), [self._slots(exprs) for exprs in repeated]
        outputs = tuple(slot for slots in later for slot in slots)
        whole = self._extract((*self.fixed, *self.varying), outputs)
        read = [operand for slot, step in whole.steps.items() if self.varies[slot] for operand in step.operands]
        hoisted = tuple(sorted({s for s in (*read, *outputs) if not self.varies[s] and s not in self.constants}))
        tapes = [self._extract((*hoisted, *self.varying), slots) for slots in later]
        return [self._extract(self.fixed, (*first, *hoisted)), *tapes]

    def lower(self, expr: Expr) -> Value:
        if expr not in self.known:
            self.known[expr] = self._lower(expr)
        return self.known[expr]

    def _lower(self, expr: Expr) -> Value:
        node = self.context.node
        match expr:
            case Symbol():
                if expr in node.variables:
                    return self.lower(node.variables[expr])
                if expr in node.draws:
                    raise NoisyError.of(node.name, "single value or slope for a given input")
                return self.context.parameter(expr)
            case p.Ones():
                return Constant(np.ones((1, *self.context.space(expr).shape)))
            case sympy.Number() | sympy.NumberSymbol():
                return number(float(expr))
            case p.Call():
                return self.lower(expr.expanded())
            case p.SignedPower(args=(base, exponent)):
                return self.lower(p.Sign(base) * p.Abs(base) ** exponent)
            case p.Own():  # asked for outside its operator, as solvers ask for a switch's level: a unit and itself
                return self.lower(expr.args[0])
            case p.Apply():
                return self._apply(expr) if (expanded := node.expanded(expr)) == expr else self.lower(expanded)
            case Written():
                value = self.lower(expr.terms[0])
                for operation, term in zip(expr.operations, expr.terms[1:], strict=True):
                    value = self._arithmetic(value, operation, self.lower(term))
                return value
            case sympy.Add():
                return self._combine("add", [self.lower(term) for term in expr.args])
            case sympy.Mul() | sympy.Pow():
                return self._product(_without_overflow(sympy.Mul.make_args(expr)))
        return self._emit(FUNCTION_NAMES[type(expr)], *map(self.lower, expr.args))

    def _arithmetic(self, left: Value, operation: str, right: Value) -> Value:
        if operation == "**":
            return self._power(left, right)
        if operation == "/":
            return self._emit("divide", left, right)
        if operation == "-":
            right = self._emit("multiply", number(-1), right)
        return self._combine("multiply" if operation == "*" else "add", [left, right])

    def pair_sum(self, use: p.Apply) -> tuple[PairSum, list[Expr]]:
        """A pairwise term that does not separate, as a function of some fields, with their expressions."""

        def known(part: Expr) -> Constant | None:
            value = self.lower(part)
            return value if isinstance(value, Constant) and is_concrete(value.values) else None

        operand, fields = Operand.of(use.operand, known, partial(_tape_of, self.context))
        return PairSum(operand, self.context.operator(use), self.context.space(use)), fields

    def _pairwise(self, use: p.Apply) -> Value:
        terms = []
        for factor, part in separated(self.context, use, self.context.space(use)):
            if part.is_pairwise and part not in self.known:
                pairs, fields = self.pair_sum(part)
                values = [self.lower(field) for field in fields]
                constants = [value.by_unit() for value in values if isinstance(value, Constant)]
                if len(constants) == len(values) and pairs.xp is np:
                    self.known[part] = Constant(pairs(*map(pairs.arrays.constant, constants)).astype(float))
                else:
                    self.known[part] = self._step(Step(pairs, tuple(map(self._slot, values))), pairs.target.shape)
            pooled = self.lower(part)
            terms.append(pooled if factor == 1 else self._combine("multiply", [self.lower(factor), pooled]))
        return self._combine("add", terms)

    def _apply(self, use: p.Apply) -> Value:
        if use.is_pairwise:
            return self._pairwise(use)
        operand = self.lower(use.operand)
        operator = self.context.operator(use, exact=isinstance(operand, Constant))
        if isinstance(operand, Constant):
            return Constant(operator.apply(spread(operand.by_unit(), operator.source)))
        return self._step(Step(operator, (operand,)), operator.target.shape)

    def _product(self, factors: Iterable[Expr]) -> Value:
        above: list[Value] = []
        below: list[Value] = []
        for factor in factors:
            base, exponent = factor.args if factor.is_Pow else (factor, sympy.S.One)
            inverted = exponent.is_Number and exponent < 0
            power = self._power(self.lower(base), self.lower(-exponent if inverted else exponent))
            if inverted and isinstance(power, Constant):
                power, inverted = self._emit("divide", number(1), power), False
            (below if inverted else above).append(power)
        numerator = self._combine("multiply", above or [number(1)])
        return self._emit("divide", numerator, self._combine("multiply", below)) if below else numerator

    def _power(self, base: Value, exponent: Value) -> Value:
        """A general power costs ten times a product or a root."""
        known = isinstance(exponent, Constant) and is_concrete(exponent.values) and exponent.values.size == 1
        power = exponent.values.item() if known else None  # type: ignore[union-attr]
        if power == 1:
            return base
        if power == 0.5:
            return self._emit("sqrt", base)
        if power in (1.5, 2, 3, 4):
            return self._emit("multiply", base, self._power(base, number(power - 1)))
        if power in (-0.5, -1):
            return self._emit("divide", number(1), self._power(base, number(-power)))
        return self._emit("power", base, exponent)

    def _combine(self, operation: str, values: list[Value]) -> Value:
        ordered = sorted(
            values, key=lambda v: (-1, 0) if isinstance(v, Constant) else (self.varies[v], self.shapes[v][1])
        )
        return reduce(lambda total, value: self._emit(operation, total, value), ordered)

    def _emit(self, operation: str, *operands: Value) -> Value:
        constants = [operand for operand in operands if isinstance(operand, Constant)]
        if len(constants) == len(operands):
            bands = {constant.bands for constant in constants if constant.values.shape[-1] > 1}
            values = [constant.values if len(bands) == 1 else constant.by_unit() for constant in constants]
            with np.errstate(all="ignore"):
                folded = operate(self.context.arrays.xp, operation, *values)
            return Constant(folded, bands.pop() if len(bands) == 1 else None)
        slots = tuple(map(self._slot, operands))
        channels, units = np.broadcast_shapes(*(self.shapes[slot] for slot in slots))
        return self._step(Step(operation, slots), (channels, units))

    def _step(self, step: Step, shape: tuple[int, int]) -> int:
        if step not in self._shared:
            self._shared[step] = self._new_slot(shape, any(self.varies[operand] for operand in step.operands))
            self.steps[self._shared[step]] = step
        return self._shared[step]

    def _slot(self, value: Value) -> int:
        if not isinstance(value, Constant):
            return value
        key = (value.values.tobytes(), value.values.shape, value.bands) if is_concrete(value.values) else value
        if key not in self._shared:
            units = value.bands.size if value.bands else value.values.shape[-1]
            self._shared[key] = self._new_slot((value.values.shape[-2], units), False)
            self.constants[self._shared[key]] = value
        return self._shared[key]

    def _slots(self, exprs: Iterable[Expr]) -> tuple[int, ...]:
        node, exprs = self.context.node, list(exprs)
        for variable in node.variables_behind(exprs):  # in order, so that a long chain needs no deep recursion
            self.lower(variable)
        return tuple(self._slot(self.lower(expr)) for expr in exprs)

    def _argument(self, name: Symbol, varies: bool) -> int:
        self.known[name] = slot = self._new_slot(self.context.space(name).shape, varies)
        return slot

    def _new_slot(self, shape: tuple[int, int], varies: bool) -> int:
        self.shapes.append(shape)
        self.varies.append(varies)
        return len(self.shapes) - 1

    def _extract(self, arguments: tuple[int, ...], outputs: tuple[int, ...]) -> Tape:
        needed = set(outputs)
        for slot in reversed(self.steps):
            if slot in needed and slot not in arguments:
                needed.update(self.steps[slot].operands)
        arrays = self.context.arrays
        constants = tape_constants({slot: c for slot, c in self.constants.items() if slot in needed}, arrays)
        steps = {slot: step for slot, step in self.steps.items() if slot in needed and slot not in arguments}
        return Tape(arrays, arguments, constants, steps, outputs, dict(enumerate(self.shapes)))


def _tape_of(context: Context, names: Sequence[Symbol], constants: Mapping[Symbol, Constant], expr: Expr) -> Tape:
    lowering = Lowering(context, names)
    lowering.known.update(constants)
    return lowering.tape([expr])
