"""The default backend: batched, threaded, and in single precision unless asked for double."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, partial

import numpy as np
from threadpoolctl import ThreadpoolController

from neurospec.compiler.staging import Fields
from neurospec.compiler.tape import Function, Tape
from neurospec.engine.backend import PRECISIONS, Backend
from neurospec.engine.program import Outcome, Program
from neurospec.operators.arrays import Arrays
from neurospec.pieces import Team
from neurospec.solvers.course import Course, Leg
from neurospec.solvers.descent import Descent
from neurospec.solvers.playback import Stops
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Solution
from neurospec.solvers.solver import Solver
from neurospec_numpy import compiling, kernels, lasso, running
from neurospec_numpy.fusion import FusedTape, cancelled
from neurospec_numpy.native.control import TraceableArrays

KEPT_BYTES = 60 * 2**20
WIDE_SAMPLES = 16  # in a vector of AVX-512


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


class NumpyBackend(Backend):
    methods = ("adaptive", "euler", "descent")
    values_per_chunk = 2**19
    lanes = 8

    def arrays(self, precision: str) -> Arrays:
        return TraceableArrays(PRECISIONS[precision])

    def compile(self, tape: Tape) -> Function:
        return FusedTape(tape)

    def for_each(self, work: Callable[[slice], None], chunks: Sequence[slice], settings: Settings) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = min(settings.threads or cores, len(chunks))

        # glibc keeps freed memory up to twice the largest block that it has seen freed. Without this one, it hands a
        # chunk's temporaries back to the system, and the next chunk waits for their pages again.
        np.empty(KEPT_BYTES // 2, np.uint8)

        given_up = threading.Event()
        each = max(1, (settings.threads or cores) // max(threads, 1))
        is_wide = bool(chunks) and chunks[0].stop - chunks[0].start >= each * WIDE_SAMPLES
        options = running.Options(settings.compile, each, is_wide)

        def prepared(chunk: slice) -> None:
            context = copy_context()
            context.run(kernels.chosen.set, settings.compile)
            context.run(running.chunk_options.set, options)
            context.run(cancelled.set, given_up)
            context.run(team.run, work, chunk)

        # Chunks that stay in cache beat a threaded BLAS, whose threads would only contend with these. It would
        # also make the bits of a large field depend on the number of threads.
        limited = partial(_blas().limit, user_api="blas")
        team = Team(settings.threads or cores, when_splitting=partial(limited, limits=1))
        with limited(limits=1 if threads > 1 else settings.threads), team:
            if len(chunks) <= 1:
                return super().for_each(prepared, chunks, settings)
            pool = ThreadPoolExecutor(threads)
            try:
                list(pool.map(prepared, chunks))
            finally:
                given_up.set()  # after Ctrl-C or an error, the running solves stop at their next step
                options.stop[0] = 1
                pool.shutdown(cancel_futures=True)
        return None

    def iterate(self, solver: Solver, inputs: Fields, count: int, start: np.ndarray | None) -> Solution:
        if isinstance(solver, Descent) and lasso.suits(solver, count):
            return lasso.minimise(solver, inputs, count)
        job = solver, inputs, count, start
        return compiling.solved(solver, count, partial(super().iterate, *job), partial(compiling.iterate, *job))

    def play(self, course: Course, leg: Leg | None, frames: Fields, count: int, stops: Stops) -> tuple[Solution, Leg]:
        job = course, leg, frames, count, stops
        return compiling.solved(course, count, partial(super().play, *job), partial(compiling.play, *job))

    def compiles_plans(self, largest_field: int, total: int) -> bool:
        return compiling.suits(largest_field, total)

    def run_program(self, program: Program, given: Fields, count: int) -> Outcome | None:
        return compiling.run_program(program, given, count)
