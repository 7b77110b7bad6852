"""The shortcut to a steady state that is known to be the only one."""

from typing import NamedTuple

import numpy as np
import sympy

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.pieces import place_of_largest
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.solution import Route, Status
from neurospec.solvers.solver import Solver, first_status
from neurospec.symbolic import primitives as p

MAX_STEPS = 200
LARGEST_FACTOR = 20
NEARLY_LINEAR = 0.1  # a residual


class Relaxing(NamedTuple):
    state: Array
    status: Array
    residual: Array
    steps: Array
    context: Fields
    correction: Array  # the move that would balance each unit if the others stood still
    squared: Array  # its squared length
    factor: Array  # the relaxation factor: how much of that move to make


class Relaxation(Solver[Relaxing]):
    """Moves each unit towards its own balance, by a factor that each sample adapts (Barzilai & Borwein)."""

    route = Route.RELAXATION

    @classmethod
    def takes(cls, dynamics: Dynamics) -> bool:
        return dynamics.proof is not None

    def __init__(self, dynamics: Dynamics, tolerance: float) -> None:
        super().__init__(dynamics)
        assert dynamics.proof is not None and dynamics.written_out is not None
        self.tolerance, self.inhibition = tolerance, dynamics.proof.inhibition
        (drift,), (magnitude,), network = dynamics.written_out, dynamics.magnitudes, dynamics.proof.network
        rate = p.Where(p.Greater(network.rate, 0), network.rate, 0)  # a unit that does not decay then gives NaN
        imbalance = p.Abs(drift) / (magnitude + self.tiny)
        alone = drift.xreplace({pool: sympy.S.Zero for pool in drift.atoms(p.Apply) if pool.has(network.state)})
        # Any start will do, and the balance of each unit by itself is near and needs no operator.
        self.balance, self.guess = dynamics.staged([[drift / rate], [imbalance]], [[network.state + alone / rate]])
        self.moved = dynamics.formula(lambda state, factor, correction: state + factor * correction)

    def init(self, inputs: Fields, count: int, start: Array | None) -> Relaxing:
        initial, context = self.balance.start(inputs, count)
        state = self.guess(initial, context)
        correction, imbalance = self.balance(state, context)
        squared, residual = self.arrays.dot(correction, correction), self.arrays.largest(imbalance)
        factor, steps = np.full(count, 0.85, self.arrays.dtype), np.ones(count, "i4")
        return Relaxing(state, self._status(residual, steps), residual, steps, context, correction, squared, factor)

    def step(self, last: Relaxing) -> Relaxing:
        xp, state = self.xp, self.moved(last.state, last.factor, last.correction)
        correction, imbalance = self.balance(state, last.context)
        squared, overlap = self.arrays.dot(correction, correction), self.arrays.dot(correction, last.correction)
        adapted = last.factor * (last.squared - overlap) / (last.squared - 2 * overlap + squared)
        if self.dynamics.is_large:
            residual, adapted = _heeding_worst_unit(imbalance, correction, last, adapted)
        else:
            residual = imbalance.max(axis=1)
        safe, steps = 1 / (1 + self.inhibition), last.steps + 1
        factor = xp.where(adapted > safe, xp.minimum(adapted, LARGEST_FACTOR), safe)
        return Relaxing(
            state, self._status(residual, steps), residual, steps, last.context, correction, squared, factor
        )

    def _status(self, residual: Array, steps: Array) -> Array:
        # The inhibition is NaN if parameters that are being traced turn out to have no proof.
        is_lost = ~self.xp.isfinite(residual + self.inhibition)
        return first_status(
            (is_lost, Status.DECLINED), (residual <= self.tolerance, Status.DONE), (steps >= MAX_STEPS, Status.DECLINED)
        )


def _heeding_worst_unit(imbalance: Array, correction: Array, last: Relaxing, adapted: Array) -> tuple[Array, Array]:
    """The residual, and a factor that would not overshoot at the worst unit.

    In a large image, sums over all units are blind to a small stiff region, which would swing to and fro.
    """
    worst = place_of_largest(imbalance)
    residual, new, old = (np.take_along_axis(v, worst, 1)[:, 0] for v in (imbalance, correction, last.correction))
    own = last.factor * old / (old - new)
    return residual, np.where((own > 0) & (residual < NEARLY_LINEAR), np.minimum(adapted, own), adapted)
