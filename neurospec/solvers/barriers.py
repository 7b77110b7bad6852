"""Keeps a step from carrying a state past something that none of its stages would see.

An error estimate knows the drift only where it was evaluated. Interval arithmetic knows it in between.
"""

from functools import partial

import numpy as np
import sympy
from sympy import Expr

from neurospec.compiler.intervals import Interval, enclose
from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.schedule import SATURATED, SATURATING
from neurospec.solvers.slopes import slope_range
from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import leaves
from neurospec.symbolic.structure import magnitude, terms_of

MOST_GROWTH = 2  # e-foldings that one step may hide


class Barriers:
    """Finds steps that carry a unit across a narrow rise or dip in its own drift, which might have stopped it.

    Any such feature has a flank on which the unit excites itself, more than at either end of the step. It
    also finds steps in which one state runs through the whole of a pulse that it gives another.
    """

    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics, node = dynamics, dynamics.node
        moving = (*node.states, p.TIME)

        def is_element_wise(term: Expr) -> bool:
            return not any(isinstance(leaf, p.Apply) and leaf.has(*moving) for leaf in leaves(term))

        growth = [
            -sympy.Add(*(term for term in terms_of(rate, moving) if is_element_wise(term)))
            for rate in dynamics.rates or ()
        ]
        is_curved = any(slope.has(state) for slope, state in zip(growth, node.states, strict=False))
        self.tape = dynamics.scope.tape([*node.inputs, *moving], growth) if is_curved else None
        # Where a slope's terms cancel, its bounds are loose by a share of those terms.
        expected = [2 * p.Maximum(slope, 0) + magnitude(slope, moving) / 2 for slope in growth]
        self.expected = dynamics.scope.tape([*node.inputs, *moving], expected if is_curved else [])
        drifts = zip(dynamics.written_out or (), node.states, strict=False)
        pulses = [pulse for drift, x in drifts for pulse in _pulses(drift, set(node.states) - {x})]
        self.pulses = dynamics.scope.tape([*node.inputs, *moving], pulses) if pulses else None
        self.steepest = np.inf  # a bound on the slope at any state, which spares short steps the search
        if is_curved and len(node.states) == 1 and dynamics.written_out and dynamics.has_known_numbers:
            (x,), terms = node.states, terms_of(dynamics.written_out[0], moving)
            own = [term for term in terms if x in leaves(term)]
            if (bounds := slope_range(dynamics.scope, sympy.Add(*own), x)) is not None:
                self.steepest = float(bounds[1].values.max())

    def are_passed(self, inputs: Fields, before: Array, after: Array, time: Array, step: Array) -> Array:
        """For each sample."""
        is_passed = np.zeros(len(step), bool)
        if self.tape is not None:
            search = partial(self._hides_growth, inputs, before, after, time, step)
            is_passed = self.dynamics.arrays.when((step * self.steepest > MOST_GROWTH).any(), search, is_passed)
        if self.pulses is not None:
            first, last = (self.pulses(*self.dynamics.point(inputs, end, time).values()) for end in (before, after))
            changes = sum((abs(a - b) > 1).any(axis=(1, 2)) for a, b in zip(first, last, strict=True))
            is_passed = is_passed | ((changes > 0) & (step > 1e-9 * time))
        return is_passed

    def may_stop(self, inputs: Fields, before: Array, after: Array) -> Array:
        """For each sample, whether some unit might cease to decay somewhere between two states."""
        if self.tape is None or self.steepest < 0:
            return np.zeros(len(before), bool)
        return ~(self._greatest_slopes(inputs, before, after, np.zeros(len(before))).max(axis=1) <= 0)

    def _greatest_slopes(self, inputs: Fields, before: Array, after: Array, time: Array) -> Array:
        assert self.tape is not None
        dynamics, xp = self.dynamics, self.dynamics.arrays.xp
        *_, clock = dynamics.point(inputs, before, time).values()
        low, high = (dynamics.stack.split(extreme(before, after)) for extreme in (xp.minimum, xp.maximum))
        bounds = enclose(self.tape, *inputs, *map(Interval, low, high), clock)
        return dynamics.stack.join([bounds[slot].high for slot in self.tape.outputs], (len(before),))

    def _hides_growth(self, inputs: Fields, before: Array, after: Array, time: Array, step: Array) -> Array:
        dynamics, xp, none = self.dynamics, self.dynamics.arrays.xp, np.zeros(len(step), bool)
        most = step[:, None] * self._greatest_slopes(inputs, before, after, time)
        most = xp.where(xp.isfinite(most), most, 0)  # at a cusp no step is short enough

        def is_hidden() -> Array:
            ends = (self.expected(*dynamics.point(inputs, end, time).values()) for end in (before, after))
            expected = xp.maximum(*(dynamics.stack.join(end, (len(step),)) for end in ends))
            return (most > MOST_GROWTH + step[:, None] * expected).any(axis=1)

        return dynamics.arrays.when((most > MOST_GROWTH).any(), is_hidden, none)


def _pulses(drift: Expr, others: set[sympy.Symbol]) -> list[Expr]:
    """Measures of how far other states have gone through the drift's thresholds and bumps. A step may add 1 to each."""
    functions = p.calls_expanded(drift).atoms(p.Real)
    parts = [part for part in functions if part.has(*others) and not part.has(p.Apply, p.Own)]
    parts.sort(key=sympy.default_sort_key)
    # Each comparison counts for less than 1, and in the direction that its states rise, so that a window counts twice.
    thresholds = [part for part in parts if isinstance(part, p.Greater | p.GreaterEqual)]
    crossed = sympy.Add(*(0.6 * (part if part.args[0].has(*others) else -part) for part in thresholds))
    arguments = [part.args[0] for part in parts if isinstance(part, SATURATING)]
    squared = [power.base for part in arguments for power in part.atoms(sympy.Pow) if power.exp == 2]
    smooth = [part / 8 for part in arguments] + [base / 2 for base in squared if base.has(*others)]
    clipped = [p.Minimum(p.Maximum(part, -SATURATED / 8), SATURATED / 8) for part in smooth]
    return clipped + [crossed] * (len(thresholds) > 1)
