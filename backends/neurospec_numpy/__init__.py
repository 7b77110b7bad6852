"""The default backend: batched, threaded, and in single precision unless asked for double."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from neurospec.compiler.tape import Function, Tape
from neurospec.engine.backend import Backend, Settings, find_backend
from neurospec.engine.dynamics import Dynamics, Fields, Solution, Status, take
from neurospec.engine.tolerances import INTEGRATION_RESIDUAL, NEARLY_SETTLED, SMALL_SYSTEM
from neurospec_numpy import integration, kernels
from neurospec_numpy.fusion import FusedTape, cancelled
from neurospec_numpy.proximal import is_minimisable, minimise
from neurospec_numpy.relaxation import relax


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


class NumpyBackend(Backend):
    methods = ("adaptive", "euler", "descent")
    values_per_chunk = 2**19

    def compile(self, tape: Tape) -> Function:
        return FusedTape(tape)

    def for_each(self, work: Callable[[slice], None], chunks: Sequence[slice], settings: Settings) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = min(settings.threads or cores, len(chunks))

        given_up = threading.Event()

        def prepared(chunk: slice) -> None:
            context = copy_context()
            context.run(kernels.chosen.set, settings.compile)
            context.run(cancelled.set, given_up)
            context.run(work, chunk)

        # Chunks that stay in cache beat a threaded BLAS, whose threads would only contend with these.
        with _blas().limit(limits=1 if threads > 1 else settings.threads, user_api="blas"):
            if threads <= 1:
                return super().for_each(prepared, chunks, settings)
            pool = ThreadPoolExecutor(threads)
            try:
                list(pool.map(prepared, chunks))
            finally:
                given_up.set()  # after Ctrl-C or an error, the running solves stop at their next step
                pool.shutdown(cancel_futures=True)
        return None

    def steady_state(self, dynamics: Dynamics, inputs: Fields, count: int, settings: Settings) -> Solution:
        return _with_stiff_samples(self._settle(dynamics, inputs, count, settings), dynamics, inputs, None, settings)

    def _settle(self, dynamics: Dynamics, inputs: Fields, count: int, settings: Settings) -> Solution:
        """Relax where that is proved safe and no method was chosen; integrate otherwise, or if it fails."""
        is_single = dynamics.arrays.dtype is np.float32
        if is_minimisable(dynamics, settings):
            solution = minimise(dynamics, inputs, count, settings.tolerance, settings.method == "descent")
            retry = solution.status != Status.DONE
        elif settings.method is None and dynamics.proof is not None:
            solution = relax(dynamics, inputs, count, settings.tolerance)
            if is_single and (rounded := solution.status != Status.DONE).any():
                again = _doubled(take(inputs, rounded))
                solution.put(rounded, self._settle(dynamics.in_double, again, int(rounded.sum()), settings))
                return solution
            retry = solution.status != Status.DONE
        elif is_single and dynamics.size > SMALL_SYSTEM:
            solution = integration.settle(dynamics, inputs, count, settings)
            retry = (solution.status != Status.DONE) & (solution.residual < NEARLY_SETTLED)
            if integration.has_stiff_fallback(dynamics, settings):  # more digits are no cure for stiffness
                retry &= (solution.status != Status.TOO_SLOW) | (solution.steps < integration.STIFF_STEPS)
            settings = replace(settings, tolerance=settings.tolerance or INTEGRATION_RESIDUAL[np.float32])
        else:
            return integration.settle(dynamics.in_double, _doubled(inputs), count, settings)
        if retry.any():
            again = _doubled(take(inputs, retry))
            solution.put(retry, integration.settle(dynamics.in_double, again, int(retry.sum()), settings))
        return solution

    def time_course(
        self, dynamics: Dynamics, inputs: Fields, count: int, times: np.ndarray, settings: Settings
    ) -> Solution:
        if dynamics.size <= SMALL_SYSTEM:
            dynamics, inputs = dynamics.in_double, _doubled(inputs)
        solution = integration.follow(dynamics, inputs, count, times, settings)
        return _with_stiff_samples(solution, dynamics, inputs, times, settings)


def _with_stiff_samples(
    solution: Solution, dynamics: Dynamics, inputs: Fields, times: np.ndarray | None, settings: Settings
) -> Solution:
    """Samples on which explicit steps crawl go to the scipy backend, which switches to an implicit method."""
    slow = solution.status == Status.TOO_SLOW
    if slow.any() and integration.has_stiff_fallback(dynamics, settings):
        careful, problem = find_backend("scipy"), (dynamics.in_double, _doubled(take(inputs, slow)), int(slow.sum()))
        stiff = replace(settings, method="lsoda")
        again = careful.steady_state(*problem, stiff) if times is None else careful.time_course(*problem, times, stiff)
        solution.put(slow, again)
    return solution


def _doubled(fields: Fields) -> Fields:
    return [field.astype(np.float64, copy=False) for field in fields]
