"""Shows that a steady state is stable, with no matrix and at any size.

A Krylov recurrence turns a random perturbation v into q(J)·v, of length 1, for a polynomial q of the Jacobian J. A mode
with eigenvalue λ is then magnified |q(λ)| times. If q has no root in the right half-plane and is huge along the
imaginary axis, it is huge for every λ that does not decay. v would have held too much of such a mode for the result to
have length 1. A mode that lives in a few units is as present in v as any other.
"""

from typing import NamedTuple

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.balance import Balance
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.solver import Solver, first_status

MAX_STEPS = 70
DEPTH = 12  # earlier vectors that each new one is made orthogonal to
MISS_ODDS = 100  # at the least; a mode that is magnified nearly so much also draws a root of q towards it
PERTURBATION = {np.float32: 2e-3, np.float64: 1e-6}  # relative to each unit's size
FREQUENCIES = np.r_[0, np.geomspace(1e-4, 1e3, 255)]  # relative to the fastest unit's rate


class Probing(NamedTuple):
    state: Array
    status: Array
    steps: Array
    context: Fields
    drift: Array
    size: Array
    frequencies: Array
    vectors: list[Array]  # the last few, in units of `size`, the newest first
    values: list[Array]  # their polynomials along the imaginary axis, divided by exp(magnified)
    magnified: Array


class Stability(Solver[Probing]):
    """Leaves the state as it is. A sample is done once it is shown stable, and declined if that takes too long."""

    def __init__(self, dynamics: Dynamics, balance: Balance) -> None:
        super().__init__(dynamics)
        self.balance, formula = balance, dynamics.formula
        probe = np.random.default_rng(0).standard_normal((1, dynamics.size))
        self.probe = (probe / np.linalg.norm(probe)).astype(self.arrays.dtype)
        self.perturbed = formula(lambda state, size, vector, amount: state + amount * size * vector)
        self.response = formula(lambda moved, drift, size, amount: (moved - drift) / (amount * size))
        self.remainder = formula(
            lambda image, *rest: image - sum(a * b for a, b in zip(rest[:DEPTH], rest[DEPTH:], strict=True))
        )

    def init(self, inputs: Fields, count: int, start: Array | None) -> Probing:
        _, context = self.balance.terms.start(inputs, count)
        drift, rate, size, margin = self.balance.terms(start, context)
        frequencies = rate.max(axis=1)[:, None] * FREQUENCIES.astype(rate.dtype)
        probe, zeros, none = np.broadcast_to(self.probe, size.shape), 0 * frequencies, np.zeros(count, np.int32)
        vectors, values = [probe] + [0 * probe] * (DEPTH - 1), [zeros + (1 + 0j)] + [zeros + 0j] * (DEPTH - 1)
        status = first_status((~(margin.min(axis=1) > 0), Status.DECLINED))
        return Probing(start, status, none, context, drift, size, frequencies, vectors, values, zeros)

    def step(self, last: Probing) -> Probing:
        xp, newest = self.xp, last.vectors[0]
        amount = PERTURBATION[self.arrays.dtype] / xp.maximum(newest.max(axis=1), -newest.min(axis=1))
        moved = self.balance.drift(self.perturbed(last.state, last.size, newest, amount), last.context)
        image = self.response(moved, last.drift, last.size, amount)
        overlaps = [self.arrays.dot(image, vector) for vector in last.vectors]
        fresh = self.remainder(image, *last.vectors, *overlaps)
        length = (xp.sqrt(self.arrays.dot(fresh, fresh)) + 1e-7 * abs(overlaps[0]))[:, None]

        removed = sum(overlap[:, None] * value for overlap, value in zip(overlaps, last.values, strict=True))
        value = 1j * last.frequencies * last.values[0] - removed
        gain = abs(value)
        values = [value / gain, *(older * (length / gain) for older in last.values[:-1])]
        magnified, steps = last.magnified + xp.log(gain / length), last.steps + 1
        is_huge = magnified.min(axis=1) > np.log(MISS_ODDS * np.sqrt(self.dynamics.size))
        is_stable = self.arrays.when(is_huge.any(), lambda: is_huge & self._has_only_left_roots(value, steps), is_huge)
        gives_up = (steps >= MAX_STEPS) | ~xp.isfinite(length[:, 0])
        status = first_status((is_stable, Status.DONE), (gives_up, Status.DECLINED))
        vectors = [fresh / length, *last.vectors[:-1]]
        return last._replace(status=status, steps=steps, vectors=vectors, values=values, magnified=magnified)

    def _has_only_left_roots(self, values: Array, degree: Array) -> Array:
        """Up the imaginary axis, each root on the left turns a polynomial a quarter turn, and never back."""
        turns = self.xp.angle(values[:, 1:] / values[:, :-1])
        is_resolved = ((turns > -1e-3) & (turns < 2.5)).all(axis=1)
        return is_resolved & (turns.sum(axis=1) > (degree - 1) * np.pi / 2)

    def terminate(self, last: Probing) -> Solution:
        return self.solution(last.state, last.status, last.steps)
