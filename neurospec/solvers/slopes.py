"""True bounds on an element-wise function's slope, over all values of its argument.

The line is cut into cells, and interval arithmetic bounds the slope on each. Cells whose bounds are wider than the
slopes seen so far are cut again, so a narrow feature cannot hide between samples.
"""

import numpy as np
from sympy import Expr, Symbol

from neurospec.compiler.intervals import Interval, enclose
from neurospec.compiler.kinks import SWITCHES
from neurospec.compiler.numbers import Constant
from neurospec.compiler.scope import Scope
from neurospec.compiler.tape import Tape
from neurospec.operators.arrays import DOUBLE
from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import slope

MAX_DISTINCT_UNITS = 4096
MAX_CELLS = 2**19
CUTS = 16
SLACK = 0.02  # a bound within this share of a slope that was seen is close enough
NARROWEST = 1e-13  # a cell's width, relative to its place
_POSITIVE = np.r_[1e-300, 1e-30, np.logspace(-8, 8, 17), 1e30]  # a state beyond 1e30 has diverged
EDGES = np.r_[-_POSITIVE[::-1], _POSITIVE]


def slope_range(scope: Scope, function: Expr, x: Symbol) -> tuple[Constant, Constant] | None:
    """Bounds on each unit's slope, which may be infinite. None if the function jumps or depends on the stimulus."""
    names = sorted(function.free_symbols - {x}, key=str)
    if not all(map(scope.node.is_constant, names)) or function.has(p.Apply, p.Ones):
        return None
    values = [scope.constant(name) for name in names]
    layouts = {value.bands for value in values if value.values.shape[-1] > 1}
    bands = layouts.pop() if len(layouts) == 1 else None
    columns = np.broadcast_arrays(np.zeros((1, 1, 1)), *(v.values if bands else v.by_unit() for v in values))
    distinct, index = np.unique(np.reshape(columns, (len(columns), -1)), axis=1, return_inverse=True)
    if distinct.shape[1] > MAX_DISTINCT_UNITS:
        return None
    tape = scope.with_arrays(DOUBLE).tape([x, *names], [function, slope(function, x)])
    with np.errstate(all="ignore"):
        bounds = _search(tape, distinct[1:])
    if bounds is None:
        return None
    least, most = (Constant(bound[index.ravel()].reshape(columns[0].shape), bands) for bound in bounds)
    return least, most


def _search(tape: Tape, parameters: np.ndarray) -> Interval | None:
    """`parameters` is (name, unit). Each cell belongs to one unit."""
    units = parameters.shape[1]
    unit = np.repeat(np.arange(units), len(EDGES) - 1)
    cells = Interval(np.tile(EDGES[:-1], units), np.tile(EDGES[1:], units))
    proved, seen = (Interval(np.full(units, np.inf), np.full(units, -np.inf)) for _ in range(2))
    switches = [slot for slot, step in tape.steps.items() if step.operation in SWITCHES]
    conditions = [step.operands[0] for step in tape.steps.values() if step.operation == "where"]
    while len(unit):
        bounds = enclose(tape, cells, *parameters[:, unit])
        heights, slopes = (_of_cells(bounds[slot], unit) for slot in tape.outputs)
        sampled = np.broadcast_to(tape((cells.low + cells.high) / 2, *parameters[:, unit])[1], (1, 1, len(unit)))[0, 0]
        np.fmin.at(seen.low, unit, sampled)
        np.fmax.at(seen.high, unit, sampled)
        least, most = seen.low[unit], seen.high[unit]
        rounding = 1e-13 * np.fmin(np.fmax(-least, most), 1e3 * np.fmin(abs(least), abs(most)) + 1)
        is_loose = slopes.low < least - SLACK * abs(least) - rounding
        is_loose |= slopes.high > most + SLACK * abs(most) + rounding

        width, place = cells.high - cells.low, np.maximum(-cells.low, cells.high)
        may_jump = np.zeros(len(unit), bool)
        for slot in switches:
            may_jump |= np.not_equal(*_of_cells(bounds[slot], unit))
        for low, high in (_of_cells(bounds[slot], unit) for slot in conditions):
            may_jump |= (low <= 0) & (high >= 0) & (low != high)
        steepest = np.maximum(-slopes.low, slopes.high)
        continuous_rise = 1e-10 * abs(heights.low) + 1e3 * NARROWEST * steepest * place
        is_at_zero = place <= _POSITIVE[0]
        may_jump &= ~(heights.high - heights.low <= np.where(is_at_zero, 1e-100, continuous_rise))

        can_cut = (width > NARROWEST * place) & ~is_at_zero
        is_cut = can_cut & (may_jump | is_loose)
        if CUTS * is_cut.sum() > MAX_CELLS:  # the bounds are true as they are, only wider
            is_cut = can_cut & may_jump
        if (may_jump & ~is_cut).any() or CUTS * is_cut.sum() > MAX_CELLS:
            return None
        np.minimum.at(proved.low, unit[~is_cut], slopes.low[~is_cut])
        np.maximum.at(proved.high, unit[~is_cut], slopes.high[~is_cut])
        cells, unit = _cut(cells.low[is_cut], cells.high[is_cut]), np.repeat(unit[is_cut], CUTS)
    return proved


def _of_cells(bounds: Interval, unit: np.ndarray) -> Interval:
    return Interval(*(np.broadcast_to(bound.ravel(), unit.shape) for bound in bounds))


def _cut(low: np.ndarray, high: np.ndarray) -> Interval:
    """Cells of equal ratio, since none holds 0."""
    edges = low[:, None] * (high / low)[:, None] ** np.linspace(0, 1, CUTS + 1)
    edges[:, -1] = high
    return Interval(edges[:, :-1].ravel(), edges[:, 1:].ravel())
