"""The formulas of one time step: explicit Runge-Kutta pairs, and a Rosenbrock method for stiff systems."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.operators.algebra import Operator
from neurospec.operators.arrays import Array, namespace
from neurospec.operators.krylov import local_part
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.linear import Action, conjugate_residuals

Motion = Callable[[Array, Array], Array]  # from a state and a time to the drift


class Origin(NamedTuple):
    """Where a step starts."""

    inputs: Fields
    state: Array
    drift: Array
    time: Array


class Trial(NamedTuple):
    points: list[Array]  # where the drift was evaluated. The last is the new state
    drifts: list[Array]
    error: Array  # None for a method with no estimate of it
    stiffness: Array | None = None  # the step times the fastest rate, where an explicit method can tell


def _combined(weights: Sequence[float], terms: Sequence[Array]) -> Array:
    xp = namespace(*terms)
    stacked = xp.stack(terms).reshape(len(terms), -1)
    return (np.array(weights, stacked.dtype) @ stacked).reshape(terms[0].shape)


@dataclass(frozen=True)
class RungeKutta:
    """Each row of `stages` makes a point. The last is the new state, whose drift starts the next step."""

    stages: tuple[tuple[float, ...], ...]
    error: tuple[float, ...] = ()
    order: int = 1
    share_of_motion: float = 1e-4  # that the error may be, while settling
    bulge: tuple[float, ...] = ()  # weights that raise the cubic through a step's ends to fourth order

    def curve(self, trial: Trial, step: Array) -> list[Array]:
        """How the state departs from a straight line within the step, as the terms that `History` nests."""
        if not self.bulge:
            return []
        length, change = step.astype(trial.points[0].dtype)[:, None], trial.points[-1] - trial.points[0]
        early = length * trial.drifts[0] - change
        return [early, change - length * trial.drifts[-1] - early, length * _combined(self.bulge, trial.drifts)]

    def trial(self, dynamics: Dynamics, motion: Motion, origin: Origin, step: Array) -> Trial:
        xp, length = dynamics.arrays.xp, step.astype(origin.state.dtype)[:, None]
        points, drifts = [origin.state], [origin.drift]
        for weights in self.stages:
            points.append(origin.state + length * _combined(weights, drifts))
            drifts.append(motion(points[-1], origin.time + min(sum(weights), 1) * step))
        if not self.error:
            return Trial(points, drifts, None)
        apart, differ = points[-1] - points[-2], drifts[-1] - drifts[-2]
        stiffness = step * xp.sqrt(xp.vecdot(differ, differ) / xp.vecdot(apart, apart))
        return Trial(points, drifts, length * _combined(self.error, drifts), stiffness)


EULER = RungeKutta(((1,),))
BOGACKI_SHAMPINE = RungeKutta(((1 / 2,), (0, 3 / 4), (2 / 9, 1 / 3, 4 / 9)), (5 / 72, -1 / 12, -1 / 9, 1 / 8), 3)
DORMAND_PRINCE = RungeKutta(
    (
        (1 / 5,),
        (3 / 40, 9 / 40),
        (44 / 45, -56 / 15, 32 / 9),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
        (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    ),
    (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40),
    5,
    bulge=(
        -12715105075 / 11282082432, 0, 87487479700 / 32700410799, -10690763975 / 1880347072,
        701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423,
    ),
)  # fmt: skip


@dataclass(frozen=True)
class Rosenbrock:
    """Rodas3, which is L-stable and of third order. Its four linear systems share the derived Jacobian.

    A step whose systems cannot be solved is NaN, and so is tried again shorter, where they are easier.
    """

    is_dense: bool
    order: int = 3
    share_of_motion: float = 1e-2

    def trial(self, dynamics: Dynamics, motion: Motion, origin: Origin, step: Array) -> Trial:
        (inputs, state, drift, time), length = origin, step[:, None]
        restoring = dynamics.restoring.finite(dynamics.point(inputs, state, time))
        solve = (_by_matrix if self.is_dense else _by_iteration)(dynamics, restoring, 2 / length)
        ageing = 0 * drift  # the step times the drift's slope in time
        if dynamics.node.uses_time:
            ageing = (motion(state, time + 1e-4 * step) - drift) / 1e-4
        first = solve(drift + ageing / 2)
        second = solve(drift + 4 * first / length + 1.5 * ageing)
        points = [state, state + 2 * first]
        drifts = [drift, motion(points[-1], time + step)]
        third = solve(drifts[-1] + (first - second) / length)
        points.append(points[-1] + third)
        drifts.append(motion(points[-1], time + step))
        error = solve(drifts[-1] + (first - second - 8 / 3 * third) / length)
        points.append(points[-1] + error)
        return Trial(points, [*drifts, motion(points[-1], time + step)], error)


def _by_matrix(dynamics: Dynamics, restoring: Operator, shift: Array) -> Action:
    """Solves (shift + restoring) x = right."""
    size = dynamics.size
    columns = restoring.apply(np.eye(size).reshape(size, 1, *restoring.source.shape))
    matrices = columns.reshape(size, -1, size).transpose(1, 2, 0) + shift[:, :, None] * np.eye(size)
    inverses = dynamics.arrays.inverse(matrices)
    return lambda right: (inverses @ right[:, :, None])[:, :, 0]


def _by_iteration(dynamics: Dynamics, restoring: Operator, shift: Array) -> Action:
    """Rows are scaled by each unit's own rate, so that fast units do not drown slow ones in the residual.

    Columns are scaled by what an operator adds to the diagonal, which is huge for a unit that inhibits strongly.
    """
    local, diagonal = local_part(restoring), restoring.diagonal()
    rows = shift + abs(local).reshape(len(local), -1)
    columns = 1 if diagonal is None else (shift + abs(diagonal).reshape(len(diagonal), -1)) / rows

    def act(scaled: Array) -> Array:
        moves = scaled / columns
        return (shift * moves + restoring.apply(moves.reshape(-1, *restoring.source.shape)).reshape(moves.shape)) / rows

    return lambda right: conjugate_residuals(act, right / rows, dynamics.arrays, 1e-5, memory=8, most=150) / columns
