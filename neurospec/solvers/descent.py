"""The shortcut to the minimum of a cost, which may have a kink. Units that the kink holds come out exactly at it."""

from typing import Any, NamedTuple

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.discontinuity import drift_on_side, next_side
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.solution import Route, Solution, Status
from neurospec.solvers.solver import Solver, first_status

MAX_STEPS = 3000
FIRST_STEP = 1e-2
OWN_TERMS = 30  # a unit's imbalance is judged against the largest force, but at most this many times its own
DEPENDENCE = {np.float32: 2e-5, np.float64: 1e-10}  # the squared sine within which a basis lies among the others


class Descending(NamedTuple):
    state: Array
    status: Array
    residual: Array
    steps: Array
    context: Fields
    forces: list[Array]  # smooth, above and below
    scale: Array  # the force against which each unit's imbalance is judged
    largest: Array  # the largest force at the start
    step: Array
    longest: Array


class Descent(Solver[Descending]):
    """Proximal gradient steps, whose length each sample adapts to the curvature (Barzilai & Borwein).

    Unless `any_minimum` will do, a sample is done only if its cost is convex with a single minimum.
    """

    route = Route.PROXIMAL

    @classmethod
    def takes(cls, dynamics: Dynamics) -> bool:
        """By default only a convex cost with a kink is descended."""
        return dynamics.forces.can_stick and dynamics.forces.quadratic is not None

    def __init__(self, dynamics: Dynamics, tolerance: float, any_minimum: bool) -> None:
        super().__init__(dynamics)
        self.tolerance, self.any_minimum, self.forces = tolerance, any_minimum, dynamics.forces
        self.split, self.kink, self.can_stick = self.forces.split, self.forces.kink, self.forces.can_stick

    @property
    def must_check_uniqueness(self) -> bool:
        quadratic = self.forces.quadratic
        return not self.any_minimum and quadratic is not None and not quadratic.is_definite

    def init(self, inputs: Fields, count: int, start: Array | None) -> Descending:
        state, context = self.split.start(inputs, count)
        forces = self.split(state, context)
        own = own_forces(self.xp, state - self.kink, *forces)
        largest = own.max(axis=1) + self.tiny
        step, longest = (np.full(count, length, self.arrays.dtype) for length in (FIRST_STEP, np.inf))
        none = np.zeros(count, "i4")
        scale = OWN_TERMS * own + self.tiny
        return self._judged(Descending(state, none, largest, none, context, forces, scale, largest, step, longest))

    def step(self, last: Descending) -> Descending:
        xp, (smooth, above, below), quadratic = self.xp, last.forces, self.forces.quadratic
        curvatures = 1 if quadratic is None else quadratic.curvatures  # so that long and short bases settle alike
        length = last.step[:, None] / curvatures
        state = last.state + length * smooth
        if self.can_stick:
            offset = state - self.kink
            state = self.kink + xp.maximum(offset + length * above, 0) + xp.minimum(offset + length * below, 0)
        forces, move = self.split(state, last.context), state - last.state
        resistance = (smooth - forces[0]) * (move != 0) if self.can_stick else smooth - forces[0]
        secant = xp.vecdot(move, resistance) / xp.vecdot(resistance, resistance / curvatures)
        longest, is_first = last.longest, last.steps == 0
        if quadratic is None:  # unless the cost is quadratic, long steps can cycle, so overshoots limit them
            overshot = ~is_first & (secant > 0) & (2 * secant < last.step)
            longest = xp.where(overshot, xp.minimum(0.8 * longest, 4 * last.step), longest)
        step = xp.where(
            secant > 0, xp.minimum(secant, xp.where(is_first, 1e3 * last.step, 8 * last.step)), 2 * last.step
        )
        scale = xp.maximum(last.scale, OWN_TERMS * abs(forces[0]))
        moved = last._replace(state=state, forces=forces, scale=scale, step=xp.minimum(step, longest), longest=longest)
        return self._judged(moved._replace(steps=last.steps + 1))

    def _judged(self, now: Descending) -> Descending:
        xp, net = self.xp, now.forces[0]
        if self.can_stick:
            net = drift_on_side(xp, next_side(xp, now.state - self.kink, *now.forces), *now.forces)
        residual = (abs(net) / xp.minimum(now.scale, now.largest[:, None])).max(axis=1)
        gives_up = ~xp.isfinite(residual) | (now.steps >= MAX_STEPS)
        status = first_status((residual <= self.tolerance, Status.DONE), (gives_up, Status.DECLINED))
        return now._replace(residual=residual, status=status)

    def terminate(self, last: Descending) -> Solution:
        solution, (_, above, below) = super().terminate(last), last.forces
        if not self.any_minimum:
            is_only = (below >= above).all(axis=1)  # otherwise the cost is concave at the kink
            if self.must_check_uniqueness:
                is_only &= self._is_unique(last)
            solution.status = self.xp.where(is_only, solution.status, np.int8(Status.DECLINED))
        return solution

    def _is_unique(self, last: Descending) -> Array:
        """The minimum is the only one if the units that the kink does not hold firmly are linearly independent."""
        xp, (smooth, above, below), quadratic = self.xp, last.forces, self.forces.quadratic
        assert quadratic is not None
        slack = 10 * self.tolerance * xp.minimum(last.scale, last.largest[:, None])
        is_loose = (smooth + above >= -slack) | (smooth + below <= slack)
        cosines = quadratic.matrix / np.sqrt(np.outer(quadratic.curvatures, quadratic.curvatures))
        among = xp.where(is_loose[:, :, None] & is_loose[:, None], cosines, np.eye(len(cosines), dtype=cosines.dtype))
        inflation = abs(self.arrays.inverse(among).diagonal(axis1=1, axis2=2))
        return (inflation < 1 / DEPENDENCE[self.arrays.dtype]).all(axis=1)


def own_forces(xp: Any, offset: Array, smooth: Array, above: Array, below: Array) -> Array:
    """The size of the forces on each unit. At the kink the weaker side counts, since the other may be infinite."""
    at_kink = xp.minimum(abs(above), abs(below))
    at_kink = xp.where(xp.isfinite(at_kink), at_kink, 0)
    return abs(smooth) + xp.where(offset == 0, at_kink, abs(xp.where(offset > 0, above, below)))
