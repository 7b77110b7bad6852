"""Which side of a kink a slope is taken from, at a point that is exactly on it.

Each kink cannot choose for itself. relu(r) - relu(-r) is r, but if both took their rising side at 0 its slope would
be 2. So all of them look the same way: a small step ahead of the point, along one direction in which every input
rises. The slopes are then those of one smooth piece of the function, and the true ones wherever it has any.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from neurospec.compiler.tape import Tape, perform
from neurospec.operators.arrays import Array

KINKS = ("abs", "maximum", "minimum")
SWITCHES = ("sign", "side", "greater", "greater_equal")  # their own values change as their level is crossed


def rising(xp: Any, values: Array, position: int = 0) -> Array:
    """The direction for one argument. Its units rise by unequal amounts, so that differences between them move too."""
    return xp.maximum(xp.abs(values), 1) * _unequal(values.shape[-2:], position).astype(values.dtype)


@lru_cache(maxsize=8)
def _unequal(shape: tuple[int, ...], seed: int) -> np.ndarray:
    return 1 + np.random.default_rng(seed).random(shape, np.float32)


def values_ahead(
    tape: Tape, arguments: Sequence[Array], slots: Iterable[int], directions: Mapping[int, Array] | None = None
) -> dict[int, Array]:
    """The operands of the steps in `slots`, a small step ahead. `directions` replaces some of the usual ones."""
    xp, step = tape.arrays.xp, float(np.sqrt(np.finfo(tape.arrays.dtype).eps))
    operands = tuple({operand for slot in slots for operand in tape.steps[slot].operands})
    needed = behind(tape, operands)
    moved = list(arguments)
    for position, slot in enumerate(tape.arguments):
        if slot in needed:
            direction = (directions or {}).get(position)
            direction = rising(xp, moved[position], position) if direction is None else direction
            moved[position] = moved[position] + step * direction
    part = replace(tape, steps={slot: tape.steps[slot] for slot in tape.steps if slot in needed}, outputs=operands)
    return dict(zip(operands, part(*moved), strict=True))


def behind(tape: Tape, slots: Iterable[int]) -> set[int]:
    """The slots, and all that they are computed from."""
    needed = set(slots)
    for slot in reversed(list(tape.steps)):
        if slot in needed:
            needed.update(tape.steps[slot].operands)
    return needed


def is_tied(operands: Sequence[Array]) -> Array:
    return operands[0] == (operands[1] if len(operands) == 2 else 0)


def switch_value(xp: Any, operation: str, here: Sequence[Array], ahead: Sequence[Array]) -> Array:
    """A switch's value, which at a tie is the one that it has a step ahead."""
    later = perform(xp, "side" if operation == "sign" else operation, ahead)
    return xp.where(is_tied(here) & ~xp.isnan(later), later, perform(xp, operation, here))


def slopes_at_ties(
    tape: Tape, equations: int, arguments: Sequence[Array], directions: Mapping[int, Array] | None = None
) -> list[Array]:
    """Run a tape whose outputs are that many `equations` and then their slopes, and give the slopes.

    A switch in the equations themselves is flipped only where that leaves their values alone. Elsewhere they jump,
    and the slope is that of the branch which gave the value.
    """
    xp, written = tape.arrays.xp, behind(tape, tape.outputs[:equations])
    switches = [slot for slot, step in tape.steps.items() if step.operation in SWITCHES]
    # Slopes mark their kinks with `side` and `greater_equal`. Their strict comparisons guard exact zeros.
    switches = [slot for slot in switches if slot in written or tape.steps[slot].operation in ("side", "greater_equal")]
    own, ahead = _run(tape, arguments, {}), values_ahead(tape, arguments, switches, directions)
    chosen = {}
    for slot in switches:
        step = tape.steps[slot]
        chosen[slot] = switch_value(xp, str(step.operation), *([at[k] for k in step.operands] for at in (own, ahead)))
    changed = _run(tape, arguments, chosen)
    ends = {k for step in tape.steps.values() if not isinstance(step.operation, str) for k in step.operands} & written
    reached = {end: _behind_by_unit(tape, end) for end in ends | set(tape.outputs[:equations])}
    for slot in written.intersection(switches):
        same = (_for_each_of(own[slot], own[end] == changed[end]) for end in reached if slot in reached[end])
        chosen[slot] = xp.where(reduce(xp.logical_and, same, True), chosen[slot], own[slot])
    sided = _run(tape, arguments, chosen)
    return [xp.where(xp.isfinite(sided[slot]), sided[slot], own[slot]) for slot in tape.outputs[equations:]]


def _run(tape: Tape, arguments: Sequence[Array], given: Mapping[int, Array]) -> dict[int, Array]:
    values = {**tape.constants, **dict(zip(tape.arguments, arguments, strict=True)), **given}
    for slot, step in tape.steps.items():
        if slot not in given:
            values[slot] = perform(tape.arrays.xp, step.operation, [values[operand] for operand in step.operands])
    return values


def _behind_by_unit(tape: Tape, slot: int) -> set[int]:
    """What a slot is computed from with no operator between."""
    steps = {number: step for number, step in tape.steps.items() if isinstance(step.operation, str)}
    return behind(replace(tape, steps=steps), [slot])


def _for_each_of(values: Array, holds: Array) -> Array:
    """Whether something holds at all the places that each of `values` is broadcast to."""
    return holds.all(axis=tuple(axis for axis in (-2, -1) if values.shape[axis] == 1), keepdims=True)
