"""The default backend: batched, threaded, and in single precision unless asked for double."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from neurospec.engine.backend import Backend, Settings
from neurospec.engine.dynamics import Dynamics, Fields, Solution, Status, take
from neurospec.engine.tape import Function, Tape
from neurospec_numpy import integration, kernels
from neurospec_numpy.fusion import FusedTape
from neurospec_numpy.relaxation import relax

SMALL_SYSTEM = 64  # up to this many states, double precision costs nothing and settles near ties rightly


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


class NumpyBackend(Backend):
    methods = ("adaptive", "euler")
    values_per_chunk = 2**18

    def compile(self, tape: Tape) -> Function:
        return FusedTape(tape)

    def for_each(self, work: Callable[[slice], None], chunks: Sequence[slice], settings: Settings) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = min(settings.threads or cores, len(chunks))

        def prepared(chunk: slice) -> None:
            token = kernels.chosen.set(settings.compile)
            try:
                work(chunk)
            finally:
                kernels.chosen.reset(token)

        # Chunks that stay in cache beat a threaded BLAS, whose threads would only contend with these.
        with _blas().limit(limits=1 if threads > 1 else settings.threads, user_api="blas"):
            if threads <= 1:
                return super().for_each(prepared, chunks, settings)
            pool = ThreadPoolExecutor(threads)
            try:
                list(pool.map(prepared, chunks))
            finally:
                pool.shutdown(cancel_futures=True)
        return None

    def steady_state(self, dynamics: Dynamics, inputs: Fields, count: int, settings: Settings) -> Solution:
        """Relax where that is proved safe and no method was chosen; integrate otherwise, or if it fails."""
        is_single = dynamics.arrays.dtype is np.float32
        if settings.method is None and dynamics.proof is not None:
            solution = relax(dynamics, inputs, count, settings.tolerance)
            retry = solution.status != Status.DONE
        elif is_single and dynamics.size > SMALL_SYSTEM:
            solution = integration.settle(dynamics, inputs, count, settings)
            retry = (solution.status != Status.DONE) & (solution.residual < 1e-2)  # rounding may be all that is left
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
        return integration.follow(dynamics, inputs, count, times, settings)


def _doubled(fields: Fields) -> Fields:
    return [field.astype(np.float64, copy=False) for field in fields]
