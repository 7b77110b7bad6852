"""Loose integration: long exponential steps, until the dynamics are near rest."""

from typing import NamedTuple

import numpy as np
from sympy import Expr, Rational

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.balance import Balance
from neurospec.solvers.barriers import Barriers
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.solution import Status
from neurospec.solvers.solver import Solver, choose, first_status
from neurospec.symbolic import primitives as p

MAX_EVALUATIONS = 300
HALF = Rational(1, 2)
FIRST_STEP = 1.5  # time constants of the fastest unit
ACCURACY = 0.25  # of each unit's size


class Approaching(NamedTuple):
    state: Array
    status: Array
    residual: Array
    steps: Array  # evaluations of the drift
    inputs: Fields
    context: Fields
    drift: Array
    rate: Array
    size: Array  # remembered for a few steps, since it dips as a unit passes through 0
    step: Array
    peak_residual: Array


class ExponentialIntegrator(Solver[Approaching]):
    """Exponential Runge-Kutta steps of second order, with each unit's own decay as the linear part.

    Errors matter only where they grow, as they do near a tie. A sample is declined at the first point of its path
    at which any unit fails the test of contraction, so the steps can be long.
    """

    def __init__(self, dynamics: Dynamics, balance: Balance) -> None:
        super().__init__(dynamics)
        self.balance, formula = balance, dynamics.formula
        self.barriers = dynamics.prepared(Barriers)
        self.predicted = formula(lambda state, drift, rate, step: state + _reach(rate, step) * drift)
        self.corrected = formula(_corrected)
        self.error = formula(lambda state, guess, size: p.Abs(state - guess) / size)
        self.imbalance = formula(lambda drift, rate, size, earlier: p.Abs(drift) / (rate * (size + earlier / 100)))
        self.remembered = formula(lambda size, earlier: p.Maximum(size, 0.8 * earlier))

    def init(self, inputs: Fields, count: int, start: Array | None) -> Approaching:
        state, context = self.balance.terms.start(inputs, count)
        drift, rate, size, margin = self.balance.terms(state, context)
        residual, step = self.imbalance(drift, rate, size, size).max(axis=1), FIRST_STEP / rate.max(axis=1)
        status = first_status((~(margin.min(axis=1) > 0), Status.DECLINED))
        steps = np.ones(count, np.int32)
        return Approaching(state, status, residual, steps, inputs, context, drift, rate, size, step, residual)

    def step(self, last: Approaching) -> Approaching:
        xp, context, steps = self.xp, last.context, last.steps + 2
        guess = self.predicted(last.state, last.drift, last.rate, last.step)
        state = self.corrected(guess, self.balance.drift(guess, context), last.drift, last.rate, last.step)
        drift, rate, size, margin = self.balance.terms(state, context)
        residual = self.imbalance(drift, rate, size, last.size).max(axis=1)
        size, peak = self.remembered(size, last.size), xp.maximum(last.peak_residual, residual)
        # A path that starts near rest is followed as closely, for its length, as one that starts far away.
        allowed = ACCURACY * xp.minimum(1, 2 * peak) + 10 * np.finfo(size.dtype).eps
        excess = self.error(state, guess, size).max(axis=1) / allowed
        excess = xp.where(self.barriers.may_stop(last.inputs, last.state, state), xp.maximum(excess, 4), excess)
        is_accepted = excess <= 1
        status = first_status(
            (is_accepted & ~(margin.min(axis=1) > 0), Status.DECLINED),
            (is_accepted & (residual <= allowed), Status.DONE),
            (steps > MAX_EVALUATIONS, Status.DECLINED),
        )
        step = last.step * xp.fmin(xp.fmax(0.85 / xp.sqrt(excess), 0.2), 4)
        moved = Approaching(state, status, residual, steps, last.inputs, context, drift, rate, size, step, peak)
        return choose(is_accepted, moved, last._replace(status=status, steps=steps, step=step))


def _reach(rate: Expr, step: Expr) -> Expr:
    """(1 - exp(-rate·step))/rate, as a rational function that a backend can fuse. It is within 3%."""
    z = p.Minimum(rate * step, 1000)
    return step * (1 + z * (HALF + z / 4)) / (1 + rate * step * (1 + z * (HALF + z / 4)))


def _corrected(guess: Expr, drift: Expr, first_drift: Expr, rate: Expr, step: Expr) -> Expr:
    """Add what the drift gained over the step beyond the unit's own decay, taken to have grown at a constant rate."""
    reach, z = _reach(rate, step), rate * step
    gained = drift - first_drift + rate * reach * first_drift
    return guess + reach * (z + 3) / (z + 6) * gained
