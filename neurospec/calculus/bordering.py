"""A steady state's Jacobian without the inverse in it, for its determinant.

For J = D + R·A⁻¹·P, det J = det [A, -P; R, D] / det A. Neither of those needs a system to be solved.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurospec.operators.algebra import Blocks, Diagonal, Operator, Product, Stack, Sum
from neurospec.operators.krylov import Inverse
from neurospec.operators.unit_blocks import is_square_by_unit

ONE = np.ones((1, 1, 1))
Entries = list[Operator | None]


@dataclass(frozen=True)
class Bordered:
    """det J = det(whole) / det(restoring), times the determinants of `factors`."""

    whole: Blocks
    restoring: Operator
    factors: list[Operator]


def bordered(jacobian: Operator) -> Bordered | None:
    """None unless the Jacobian passes through one steady state, once."""
    terms = list(jacobian.parts if isinstance(jacobian, Sum) else [jacobian])
    through = [term for term in terms if holds_inverse(term)]
    if len(through) != 1:
        return None
    parts = Product(through).parts
    at, *others = (index for index, part in enumerate(parts) if holds_inverse(part))
    if others or not isinstance(inverse := parts[at], Inverse):
        return None
    states = inverse.of
    if not isinstance(states, Blocks):
        states = Blocks([[states]], Stack([states.target]), Stack([states.source]))
    reads, drives = _reads(parts[:at], states), _drives(parts[at + 1 :], states)
    terms.remove(through[0])
    factors = [] if terms else [*_taken_out(reads), *_taken_out(drives)]
    negative = Diagonal(-ONE, jacobian.source, jacobian.source)
    rows = [[*row, drive and Product([drive, negative])] for row, drive in zip(states.entries, drives, strict=True)]
    whole = Blocks(
        [*rows, [*reads, Sum(terms) if terms else None]],
        Stack([*states.rows.spaces, jacobian.target]),
        Stack([*states.columns.spaces, jacobian.source]),
    )
    return Bordered(whole, inverse.of, factors) if is_square_by_unit(whole) else None


def holds_inverse(operator: Operator) -> bool:
    return isinstance(operator, Inverse) or any(map(holds_inverse, getattr(operator, "parts", ())))


def _reads(after: Sequence[Operator], states: Blocks) -> Entries:
    if len(states.entries) == 1:
        return [Product([*after, Diagonal(ONE, states.source, states.source)])]
    row = after[-1]
    assert isinstance(row, Blocks)
    return [entry and Product([*after[:-1], entry]) for entry in row.entries[0]]


def _drives(before: Sequence[Operator], states: Blocks) -> Entries:
    if len(states.entries) == 1:
        return [Product([Diagonal(ONE, states.target, states.target), *before])]
    column = before[0]
    assert isinstance(column, Blocks)
    return [entry and Product([entry, *before[1:]]) for (entry,) in column.entries]


def _taken_out(entries: Entries) -> list[Operator]:
    """If only one state is read out, or driven, then that entry is a factor of its own. The identity replaces it."""
    present = [entry for entry in entries if entry]
    if len(present) != 1 or present[0].source.shape != present[0].target.shape:
        return []
    entries[entries.index(present[0])] = Diagonal(ONE, present[0].source, present[0].target)
    return present
