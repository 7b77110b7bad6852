"""Σⱼ Wᵢⱼ F(uⱼ, vᵢ) as a step of a tape, and the matrix Wᵢⱼ F(uⱼ, vᵢ) as an operator.

A small node adds up every pair. A large one applies W at some levels of v; see `levels`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import sympy
from sympy import Expr, Symbol

from neurospec.compiler.levels import MAX_LEVELS, Band, find_bands
from neurospec.compiler.numbers import Constant
from neurospec.compiler.polynomials import degree_in, interpolated
from neurospec.compiler.tape import Tape
from neurospec.operators.algebra import Operator, spread
from neurospec.operators.arrays import Array, is_concrete
from neurospec.operators.spaces import ShapeError, Space
from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import rebuilt
from neurospec.symbolic.derivative import ONE, oriented, slope
from neurospec.symbolic.pairwise import with_operand, with_owns
from neurospec.symbolic.printing import plain
from neurospec.symbolic.separation import Separator

# In units, sending and receiving.
AS_WRITTEN, EVERY_PAIR = 32, 256
MOST_WITH_SEVERAL = 2048  # levels serve one value of the receiver, so an operand with more takes every pair
BLOCK_VALUES, GROUP_UNITS = 2**18, 2**13
REFUSAL = (
    f"is not finite for some pair of units, or is too sharp to sum accurately at {MAX_LEVELS:,} levels of its own(). "
    f"Smooth any kink or jump, as tanh does for sign, or round the values to at most {MAX_LEVELS:,} distinct ones"
)

MakeTape = Callable[[Sequence[Symbol], Mapping[Symbol, Constant], Expr], Tape]


class Sizes(Protocol):
    def space(self, expr: Expr) -> Space: ...


def separated(sizes: Sizes, use: p.Apply, target: Space) -> list[tuple[Expr, p.Apply]]:
    """Factors of the receiver, each with an application that it multiplies. Those that are still pairwise remain."""
    senders, separator = sizes.space(use.operand), Separator(lambda expr: sizes.space(expr).size == 1)
    operand = with_owns(use.operand, lambda own: own.args[0] if sizes.space(own.args[0]).size == 1 else own)
    is_tiny = senders.size * target.size <= AS_WRITTEN**2
    parts = []
    for factor, rest in [(ONE, operand)] if is_tiny else separator.terms(operand):
        if len(p.owns(rest)) > 1 and not is_tiny:
            rest = min(rest, separator.grouped(rest), key=lambda expr: len(p.owns(expr)))
        is_whole = sizes.space(rest) == senders
        parts.append((factor, use.func(use.operator, rest) if is_whole else with_operand(use, rest)))
    return parts


def receiving_space(sizes: Sizes, use: p.Apply, target: Space) -> Space:
    """The space of a pairwise term whose operator makes `target`. One that would take too many pairs is refused."""
    for own in p.owns(use.operand):
        if sizes.space(use.operand).size == 1 < sizes.space(own.args[0]).size:
            raise ShapeError(f"{plain(use)} holds no field outside own(), so nothing says which units send")
        try:
            target = target.joined(sizes.space(own.args[0]))
        except ShapeError as error:
            raise ShapeError(f"{plain(own)} needs a value for each receiving unit, but {error}") from None
    if sizes.space(use.operand).size * target.size <= MOST_WITH_SEVERAL**2:
        return target
    for _, part in separated(sizes, use, target):
        if len(owns := p.owns(part.operand)) > 1:
            raise ShapeError(
                f"{plain(use)} is a joint function of {' and '.join(map(plain, owns))}, so it takes every pair of "
                f"units. That is done for up to {MOST_WITH_SEVERAL:,} units, and this has {target.size:,}"
            )
    return target


@dataclass(frozen=True, eq=False)
class Operand:
    """An element-wise function of fields of the sender, and then of `receivers` fields of the receiver."""

    expr: Expr
    names: tuple[Symbol, ...]
    receivers: int
    constants: Mapping[Symbol, Constant]
    make_tape: MakeTape
    is_slope: bool = False  # taken for a backend that differentiates, where it counts as 0 if it is not finite

    @classmethod
    def of(
        cls, expr: Expr, known: Callable[[Expr], Constant | None], make_tape: MakeTape
    ) -> tuple["Operand", list[Expr]]:
        """With the expression of each of its fields. `known` gives the value of a part, if that is fixed."""
        names: dict[Expr, Symbol] = {}

        def named(part: Expr) -> Expr:
            if p.owns(part) and not isinstance(part, p.Own):
                return named(part.expanded()) if isinstance(part, p.Call) else rebuilt(part, named)
            return part if part.is_Number else names.setdefault(part, p.symbol(f"field({len(names)})"))

        body = named(oriented(expr))
        owns, others = sympy.sift(names, lambda part: isinstance(part, p.Own), binary=True)
        constants = {names[part]: value for part in others if (value := known(part)) is not None}
        senders = [part for part in others if names[part] not in constants]
        operand = cls(body, tuple(names[part] for part in (*senders, *owns)), len(owns), constants, make_tape)
        return operand, [*senders, *(own.args[0] for own in owns)]

    @cached_property
    def tape(self) -> Tape:
        return self.make_tape(self.names, self.constants, self.expr)

    @cached_property
    def slopes(self) -> list["Operand"]:
        return [replace(self, expr=slope(self.expr, name), is_slope=True) for name in self.names]

    def __call__(self, *fields: Array) -> Array:
        """The derived slopes take one side of a kink for sender and receiver, so a unit's own two cancel."""
        arrays = self.tape.arrays
        values = arrays.with_slopes(lambda *at: self.tape(*at)[0], lambda k, *at: self.slopes[k](*at))(*fields)
        return arrays.xp.where(arrays.xp.isfinite(values), values, 0) if self.is_slope else values


class PairSum:
    """Called with the operand's fields, each (..., channel, unit). A sample that cannot be summed accurately is NaN."""

    def __init__(self, operand: Operand, weights: Operator, target: Space) -> None:
        self.operand, self.weights, self.source, self.target = operand, weights, weights.source, target
        self.arrays, self.xp = operand.tape.arrays, operand.tape.arrays.xp
        self.takes_every_pair = operand.receivers > 1 or self.source.size * target.size <= EVERY_PAIR**2
        self.degree = degree_in(operand.expr, operand.names[-1]) if self.xp is np else None
        # This also has the operator make whatever it keeps, which must not happen inside a traced loop.
        count = self.source.size if self.takes_every_pair else 1
        units = np.eye(count, self.source.size, dtype=self.arrays.dtype).reshape(count, *self.source.shape)
        self.matrix = spread(weights.apply(units), target).reshape(count, -1).T

    def __call__(self, *fields: Array) -> Array:
        lead, flat = self._by_sample(fields)
        with np.errstate(all="ignore"):
            sums = self._of_every_pair(flat) if self.takes_every_pair else self._by_levels(flat)
        return sums.reshape(*lead, *self.target.shape)

    def as_operator(self, fields: Sequence[Array]) -> Operator:
        """The matrix of the terms, whose rows add up to the sums."""
        _, flat = self._by_sample(fields)
        with np.errstate(all="ignore"):
            if self.takes_every_pair:
                return _Explicit(self._rows(flat, slice(None)), self.source, self.target)
            return LevelMatrix(self, flat)

    def _by_sample(self, fields: Sequence[Array]) -> tuple[tuple[int, ...], list[Array]]:
        """The leading axes, and the fields with one such axis. Those of the receiver have all its units."""
        lead, first = np.broadcast_shapes(*(field.shape[:-2] for field in fields)), -self.operand.receivers
        shapes = [field.shape[-2:] for field in fields[:first]] + [self.target.shape] * self.operand.receivers
        pairs = zip(fields, shapes, strict=True)
        return lead, [self.xp.broadcast_to(field, (*lead, *shape)).reshape(-1, *shape) for field, shape in pairs]

    def _of_every_pair(self, fields: list[Array]) -> Array:
        size = self.target.size  # a compiler needs no blocks to stay in the cache
        step = max(1, BLOCK_VALUES // (len(fields[0]) * self.source.size)) if self.xp is np else size
        blocks = (self._rows(fields, slice(k, k + step)).sum(axis=-1) for k in range(0, size, step))
        return self.xp.concatenate(list(blocks), axis=1)

    def _by_levels(self, fields: list[Array]) -> Array:
        """A few samples at a time stay in the cache, and do not all wait for the one that needs most bands."""
        count = len(fields[0])
        step = max(1, GROUP_UNITS // self.target.size) if self.xp is np else count
        groups = ([field[k : k + step] for field in fields] for k in range(0, count, step))
        return self.xp.concatenate(list(map(self._of_group, groups)))

    def _of_group(self, fields: list[Array]) -> Array:
        *senders, receiver = fields
        if self.degree is None or not all(map(is_concrete, fields)):
            return LevelMatrix(self, fields).apply(None)

        def terms_at(levels: Array) -> Array:
            terms = self.operand.tape(*(field[:, None] for field in senders), levels[:, :, None, None])[0]
            return np.broadcast_to(terms, (*levels.shape, *self.source.shape))

        sums, is_accurate = interpolated(terms_at, self.weights.apply, receiver, self.degree)
        if not is_accurate.all():
            sums[~is_accurate] = LevelMatrix(self, [field[~is_accurate] for field in fields]).apply(None)
        return sums

    def _rows(self, fields: list[Array], rows: slice) -> Array:
        first = -self.operand.receivers
        receivers = [field.reshape(len(field), -1, 1, 1)[:, rows] for field in fields[first:]]
        terms = self.operand(*(field[:, None] for field in fields[:first]), *receivers)
        terms = self.xp.broadcast_to(terms, (*receivers[0].shape[:2], *self.source.shape))
        return self.matrix[rows] * terms.reshape(*terms.shape[:2], -1)


class _Explicit(Operator):
    def __init__(self, matrices: Array, source: Space, target: Space) -> None:
        self.matrices, self.source, self.target = matrices, source, target

    def apply(self, values: Array) -> Array:
        product = self.matrices @ spread(values, self.source).reshape(*values.shape[:-2], -1, 1)
        return product.reshape(*product.shape[:-2], *self.target.shape)

    def adjoint(self, values: Array) -> Array:
        return _Explicit(self.matrices.swapaxes(1, 2), self.target, self.source).apply(values)


class LevelMatrix(Operator):
    """The sum over levels of diag(share)·W·diag(operand at the level)."""

    def __init__(self, pairs: PairSum, fields: list[Array]) -> None:
        self.pairs, self.fields, self.source, self.target = pairs, fields, pairs.source, pairs.target
        self.bands = find_bands(pairs.operand.tape, fields[:-1], fields[-1])

    def apply(self, values: Array | None) -> Array:
        """None stands for ones."""

        def of_band(terms: Array, shares: Array) -> Array:
            return shares * self.pairs.weights.apply(terms if values is None else terms * values[..., None, :, :])

        return self._summed(of_band, () if values is None else values.shape[:-2], self.target)

    def adjoint(self, values: Array) -> Array:
        weights = self.pairs.weights
        broadcast = tuple(axis for axis in (-2, -1) if weights.target.shape[axis] < self.target.shape[axis])

        def of_band(terms: Array, shares: Array) -> Array:
            received = shares * values[..., None, :, :]
            return terms * weights.adjoint(received.sum(broadcast, keepdims=True) if broadcast else received)

        return self._summed(of_band, values.shape[:-2], self.source)

    def _summed(self, of_band: Callable[[Array, Array], Array], lead: tuple[int, ...], space: Space) -> Array:
        arrays, bands, operand, receiver = self.pairs.arrays, self.bands, self.pairs.operand, self.fields[-1]

        def term(index: Array) -> Array:
            band = bands.band(index)
            shares = bands.weights(band).reshape(*band.levels.shape, *self.target.shape)

            def of(function: Operand, weights: Array) -> Array:
                return of_band(self._terms(function, band), weights).sum(axis=-3)

            def with_receiver() -> Array:
                """The levels carry no slope, so the receiver's first two come from Taylor's series about its value."""
                moved, first = (receiver - arrays.detached(receiver))[:, None], operand.slopes[-1]
                return value + of(first, shares * moved) + of(first.slopes[-1], shares * moved**2 / 2)

            value = of(operand, shares)
            return arrays.with_slope_of(value, with_receiver)

        zero = np.zeros((*np.broadcast_shapes(lead, (len(receiver),)), *space.shape), arrays.dtype)
        validity = arrays.xp.where(bands.has_failed[:, :, None], np.nan, 1).astype(arrays.dtype)
        return arrays.summed(term, bands.count, bands.most, zero) * validity

    def _terms(self, function: Operand, band: Band) -> Array:
        """(sample, level, channel, unit): each sender's operand at each level."""
        terms = function(*(field[:, None] for field in self.fields[:-1]), band.levels[:, :, None, None])
        return self.pairs.xp.broadcast_to(terms, (*band.levels.shape, *self.source.shape))
