"""The backend that `simulate` uses: each node and each solve is compiled by itself, and failures are explained."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from neurospec.compiler.tape import Function, Tape
from neurospec.engine.backend import PRECISIONS, Backend, Settings
from neurospec.engine.dynamics import Dynamics, Fields, Solution, Status, take
from neurospec.engine.loss import Loss, LossFunction
from neurospec.engine.tolerances import NEARLY_SETTLED, SMALL_SYSTEM
from neurospec.operators.arrays import Arrays
from neurospec_jax.arrays import JaxArrays
from neurospec_jax.integration import SOLVERS, follow, settle
from neurospec_jax.proximal import has_minimum, minimiser
from neurospec_jax.relaxation import relax
from neurospec_jax.report import Report, each_sample
from neurospec_jax.tapes import Compiled, traced


class JaxBackend(Backend):
    methods = ("adaptive",)
    values_per_chunk = 2**19

    def arrays(self, precision: str) -> Arrays:
        return JaxArrays(PRECISIONS[precision])

    def compile(self, tape: Tape) -> Function:
        return Compiled(traced(tape))

    def steady_state(self, dynamics: Dynamics, inputs: Fields, count: int, settings: Settings) -> Solution:
        """Relax where that is proved safe and no method was chosen; integrate otherwise, or if it fails."""
        if settings.method is None and has_minimum(dynamics.in_double):
            solution = _solve(dynamics.in_double, _minimise, settings.tolerance, inputs, count)
            if (solution.status != Status.TOO_SLOW).all():
                return solution
        dynamics.forces.refuse_sticking(SOLVERS)
        if settings.method is None and dynamics.proof is not None:
            solution = _solve(dynamics, _relax, settings.tolerance, inputs, count)
            retry = solution.status != Status.DONE
        elif dynamics.arrays.dtype is np.float32 and dynamics.size > SMALL_SYSTEM:
            solution = _solve(dynamics, settle, settings.tolerance, inputs, count)
            retry = (solution.status != Status.DONE) & (solution.residual < NEARLY_SETTLED)
        else:
            return _solve(dynamics.in_double, settle, settings.tolerance, inputs, count)
        if retry.any():
            again = _solve(dynamics.in_double, settle, settings.tolerance, take(inputs, retry), int(retry.sum()))
            solution.put(retry, again)
        return solution

    def time_course(
        self, dynamics: Dynamics, inputs: Fields, count: int, times: np.ndarray, settings: Settings
    ) -> Solution:
        dynamics.forces.refuse_sticking(SOLVERS)
        dynamics = dynamics.in_double if dynamics.size <= SMALL_SYSTEM else dynamics
        return _solve(dynamics, _follow, (tuple(times), settings.tolerance), inputs, count)

    def differentiate(self, loss: Loss, precision: str) -> LossFunction:
        from neurospec_jax.losses import differentiate

        return differentiate(loss, self.arrays(precision))


def _relax(dynamics: Dynamics, inputs: Fields, tolerance: float | None) -> Report:
    assert dynamics.proof is not None
    return relax(dynamics, inputs, dynamics.proof.inhibition, tolerance)


def _minimise(dynamics: Dynamics, inputs: Fields, tolerance: float | None) -> Report:
    return minimiser(dynamics, tolerance)(inputs)


def _follow(dynamics: Dynamics, inputs: Fields, options: tuple[tuple[float, ...], float | None]) -> Report:
    return follow(dynamics, inputs, np.array(options[0]), options[1])


def _solve(dynamics: Dynamics, solver: Callable[..., Report], options: Any, inputs: Fields, count: int) -> Solution:
    fields = [field.astype(dynamics.arrays.dtype, copy=False) for field in inputs]
    return Solution(*_compiled(dynamics, solver, options)(fields, np.empty((count, 0))))


@lru_cache(maxsize=32)
def _compiled(dynamics: Dynamics, solver: Callable[..., Report], options: Any) -> Compiled:
    """`samples` gives the batch its length where a node has no input."""
    return Compiled(
        lambda inputs, samples: each_sample(lambda one: solver(dynamics, one, options), inputs, len(samples))
    )
