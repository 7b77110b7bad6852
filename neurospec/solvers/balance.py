"""What the quick solvers need to know of each unit: its drift, its own rate, and the size of its terms."""

from collections.abc import Sequence

import numpy as np
from sympy import Expr, Symbol

from neurospec.solvers.contraction import Contraction
from neurospec.solvers.dynamics import Dynamics
from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import leaves
from neurospec.symbolic.structure import magnitude, uncancelled


class Balance:
    """`drift` gives the drift alone. `terms` gives it with each unit's rate, size and margin, from the same context.

    The size is how far the unit's terms would move it if they did not cancel. The margin is positive where a unit
    decays by itself and passes the test of contraction.
    """

    def __init__(self, dynamics: Dynamics, contraction: Contraction) -> None:
        drifts, rates, states = dynamics.written_out, dynamics.rates, dynamics.node.states
        assert drifts is not None and rates is not None
        tiny = dynamics.arrays.tiny
        own = [_with_thresholds(drift, terms, states) for drift, terms in zip(drifts, dynamics.magnitudes, strict=True)]
        alone = {state: terms / rate for state, terms, rate in zip(states, own, rates, strict=True)}
        sizes = []
        for state, drift, terms, rate in zip(states, drifts, own, rates, strict=True):
            # A state that follows another is as large as that one's size would make it, even as they pass through 0.
            others = {other: size for other, size in alone.items() if other != state and other in leaves(drift)}
            pools = {pool: pool for pool in drift.atoms(p.Apply)}
            driven = magnitude(drift, states).xreplace(pools | others) if others else terms
            sizes.append(p.Maximum(terms, driven / 2) / rate + tiny if others else terms / rate + tiny)
        margins, largest = list(rates), np.argmax([space.size for space in dynamics.stack.spaces])
        margins[largest] = p.Minimum(rates[largest], contraction.margin)
        # If the end point's stability will be tested, the steps that finish need only each unit's own decay.
        last_margins = margins if contraction.proves_stability else rates
        self.drift, self.terms, self.last_terms = dynamics.staged(
            [drifts], [drifts, rates, sizes, margins], [drifts, rates, sizes, last_margins]
        )


def _with_thresholds(drift: Expr, terms: Expr, states: Sequence[Symbol]) -> Expr:
    """A unit at its threshold has almost no terms, so those inside the threshold count a little.

    A typical unit's terms are the limit, since a steep threshold that the unit never reaches has huge ones.
    """
    inner_terms = uncancelled(drift, states)
    if inner_terms == 0:
        return terms
    return terms + p.Minimum(inner_terms, p.Apply(p.MEAN, terms)) / 3
