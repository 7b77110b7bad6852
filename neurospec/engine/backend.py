"""What a backend supplies: arrays and loops. Equations, operators, derivatives and solvers stay outside it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import entry_points

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.compiler.tape import Function, Tape
from neurospec.engine.loss import Loss, LossFunction
from neurospec.engine.program import Outcome, Program
from neurospec.errors import InputError, suggestion
from neurospec.operators.arrays import Array, Arrays
from neurospec.solvers import loops
from neurospec.solvers.chains import solve
from neurospec.solvers.course import Course, Leg
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.playback import Playback, SolverPlayback, Stops, frame_of
from neurospec.solvers.policy import Policy
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.solver import Solver, take

ENTRY_POINTS = "neurospec.backends"
PRECISIONS: dict[str, type[np.floating]] = {"single": np.float32, "double": np.float64}


class Backend:
    methods: Sequence[str] = ()
    precisions: Sequence[str] = ("single", "double")  # the first is the default
    values_per_chunk = 2**18
    compiles_time_courses = False  # whether `run_program` takes them, besides steady states
    lanes = 1  # a chunk is best a multiple of this many samples

    def arrays(self, precision: str) -> Arrays:
        return Arrays(PRECISIONS[precision])

    def compile(self, tape: Tape) -> Function:
        """A tape can be called as it is. A backend may return something faster."""
        return tape

    def for_each(self, work: Callable[[slice], None], chunks: Sequence[slice], settings: Settings) -> None:
        """Do independent pieces of work. The first one's error, if several fail, is the one to raise."""
        for chunk in chunks:
            work(chunk)

    @property
    def takes_noise_and_delays(self) -> bool:
        """A solver of a backend's own sees `dynamics.drift`, which has neither."""
        return type(self).steady_state is Backend.steady_state and type(self).time_course is Backend.time_course

    def steady_state(self, dynamics: Dynamics, inputs: Fields, count: int, settings: Settings) -> Solution:
        """Where each of `count` samples goes from its initial state. Failures are statuses, not exceptions."""
        return solve(Policy(settings).for_steady_state(dynamics), self.iterate, inputs, count)

    def time_course(
        self, dynamics: Dynamics, inputs: Fields, count: int, times: np.ndarray, settings: Settings
    ) -> Solution:
        """The states at increasing `times`, from the initial state at 0."""
        return solve(Policy(settings).for_time_course(dynamics, times[-1]), partial(self.follow, times), inputs, count)

    def playback(self, dynamics: Dynamics, count: int, end: float, settings: Settings) -> Playback:
        """A time course up to `end` whose inputs will come as frames."""
        if type(self).time_course is not Backend.time_course:
            raise InputError("This backend's own solver cannot take a movie. Use the numpy backend.")
        return SolverPlayback(Policy(settings).for_time_course(dynamics, end), self.play, count)

    def iterate(self, solver: Solver, inputs: Fields, count: int, start: Array | None) -> Solution:
        """Step a solver until no sample is running."""
        solution = Solution.pending(np.empty((count, solver.dynamics.size), solver.arrays.dtype))
        state, samples = solver.init(inputs, count, start), np.arange(count)
        is_open, wasted, is_large = np.ones(count, bool), 0, solver.dynamics.is_large
        while True:
            has_ended = is_open & (state.status != Status.RUNNING)
            if is_large and len(samples) == count and is_open.all() and (state.status == Status.DONE).all():
                return solver.terminate(state)  # no other solver will write to it, so it needs no copy
            if has_ended.any():
                solution.put(samples[has_ended], take(solver.terminate(state), has_ended))
                is_open &= ~has_ended
                if not is_open.any():
                    return solution
            # Dropping samples copies the whole state, so those that have ended stay until they cost as much.
            wasted += int((~is_open).sum())
            if 3 * wasted > len(samples):
                state, samples, is_open, wasted = take(state, is_open), samples[is_open], is_open[is_open], 0
            state = solver.step(state)

    def follow(self, times: np.ndarray, course: Course, inputs: Fields, count: int, start: None) -> Solution:
        """Step a time course from each of `times` to the next."""
        return self.play(course, None, [field[:, None] for field in inputs], count, Stops.without_frames(times))[0]

    def play(self, course: Course, leg: Leg | None, frames: Fields, count: int, stops: Stops) -> tuple[Solution, Leg]:
        """Step a time course through a block of frames, each input being (sample, frame, channel, unit).

        It goes on from `leg`, or starts with the first frame. The leg that it gives is for the next block.
        """
        leg, kept = leg or course.init(frame_of(frames, 0), count, None), int(stops.is_kept.sum())
        states, leg = loops.play(course, leg, frames, stops, len(stops.times), kept + 1)
        return replace(course.terminate(leg), state=states[:, :kept]), leg

    def compiles_plans(self, largest_field: int, total: int) -> bool:
        """Whether a run of `total` samples is to be offered to `run_program`."""
        return False

    def run_program(self, program: Program, given: Fields, count: int) -> Outcome | None:
        """`program(given, count)` as one compiled function, or None to run the plan node by node."""
        return None

    def differentiate(self, loss: Loss, precision: str) -> LossFunction:
        """From parameters, by key, to the loss and its gradient. The loss is NaN where the model fails."""
        raise InputError("This backend gives no gradients, which a fit needs. Use the jax backend.")


def find_backend(backend: str | Backend) -> Backend:
    return _installed(backend.lower()) if isinstance(backend, str) else backend


@cache
def _installed(name: str) -> Backend:
    known = entry_points(group=ENTRY_POINTS)
    if name not in known.names:
        raise InputError(f"There is no backend {name!r}.{suggestion(name, known.names)}")
    try:
        return known[name].load()()
    except ModuleNotFoundError as missing:
        raise InputError(
            f"The {name} backend needs the package {missing.name}. Install neurospec's '{name}' extra."
        ) from None
