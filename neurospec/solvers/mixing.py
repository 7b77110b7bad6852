"""Finishing a steady state from nearby, by Anderson mixing."""

from typing import NamedTuple

import numpy as np
from sympy import Expr

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.balance import Balance
from neurospec.solvers.barriers import Barriers
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.solution import Status
from neurospec.solvers.solver import Solver, first_status
from neurospec.symbolic import primitives as p

DEPTH = 4
MAX_STEPS = 60
SHARE = 0.8  # of each unit's own correction


class Mixing(NamedTuple):
    state: Array
    status: Array
    residual: Array
    steps: Array
    inputs: Fields
    context: Fields
    size: Array  # of each unit at the start
    targets: list[Array]  # where each of the latest points would relax to, the newest first
    errors: list[Array]  # their corrections, relative to `size`
    overlaps: Array  # of the errors with each other


class Anderson(Solver[Mixing]):
    """Mixes the latest points so that their corrections cancel. It finds a nearby root, stable or not."""

    def __init__(self, dynamics: Dynamics, balance: Balance, tolerance: float) -> None:
        super().__init__(dynamics)
        self.tolerance, self.barriers = tolerance, dynamics.prepared(Barriers)
        self.terms, formula = balance.last_terms, dynamics.formula
        self.target = formula(lambda state, drift, rate: state + SHARE * drift / rate)
        self.error = formula(lambda drift, rate, size: drift / (rate * size))
        # A unit that decays to 0 has nothing to cancel, so it is judged against a little of the size that it had.
        self.imbalance = formula(lambda drift, rate, size, first: p.Abs(drift) / (rate * (size + first / 1000)))
        self.mixed = formula(_mixed)

    def init(self, inputs: Fields, count: int, start: Array | None) -> Mixing:
        _, context = self.terms.start(inputs, count)
        terms, steps = self.terms(start, context), np.zeros(count, np.int32)
        # Points that have not been visited yet get no weight, as if their errors were huge.
        overlaps = np.broadcast_to(1e20 * np.eye(DEPTH, dtype=self.arrays.dtype), (count, DEPTH, DEPTH))
        blank, size = np.zeros((count, self.dynamics.size), self.arrays.dtype), terms[2]
        before = Mixing(start, steps, steps, steps, inputs, context, size, [start] * DEPTH, [blank] * DEPTH, overlaps)
        return self._visit(before, start, terms)

    def step(self, last: Mixing) -> Mixing:
        xp = self.xp
        lengths = xp.sqrt(last.overlaps.diagonal(axis1=1, axis2=2))
        cosines = last.overlaps / lengths[:, :, None] / lengths[:, None] + 1e-5 * np.eye(DEPTH, dtype=lengths.dtype)
        shortness = lengths[:, :1] / lengths
        weights = (self.arrays.inverse(cosines) @ shortness[:, :, None])[:, :, 0] * shortness
        weights = weights / weights.sum(axis=1, keepdims=True)
        state = self.mixed(*last.targets, *weights.T[1:])
        return self._visit(last, state, self.terms(state, last.context))

    def _visit(self, last: Mixing, state: Array, terms: list[Array]) -> Mixing:
        xp, (drift, rate, size, margin) = self.xp, terms
        residual, steps = self.imbalance(drift, rate, size, last.size).max(axis=1), last.steps + 1
        errors = [self.error(drift, rate, last.size), *last.errors[:-1]]
        newest = xp.stack([self.arrays.dot(errors[0], error) for error in errors], axis=1)
        older = xp.concatenate([newest[:, 1:, None], last.overlaps[:, :-1, :-1]], axis=2)
        overlaps = xp.concatenate([newest[:, None], older], axis=1)
        is_doubtful = ~(margin.min(axis=1) > 0) | ~xp.isfinite(residual)
        is_doubtful |= self.barriers.may_stop(last.inputs, last.state, state)
        status = first_status(
            (is_doubtful, Status.DECLINED),
            (residual <= self.tolerance, Status.DONE),
            (steps >= MAX_STEPS, Status.DECLINED),
        )
        targets = [self.target(state, drift, rate), *last.targets[:-1]]
        return Mixing(state, status, residual, steps, last.inputs, last.context, last.size, targets, errors, overlaps)


def _mixed(newest: Expr, *rest: Expr) -> Expr:
    older, weights = rest[: DEPTH - 1], rest[DEPTH - 1 :]
    return newest + sum(weight * (target - newest) for target, weight in zip(older, weights, strict=True))
