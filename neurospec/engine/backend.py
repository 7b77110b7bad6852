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

__all__ = ["Backend"]

ENTRY_POINTS = "neurospec.backends"
PRECISIONS: dict[str, type[np.floating]] = {"single": np.float32, "double": np.float64}


class Backend:
    """The base class of backends, which supply the arrays and the loops that a model runs on.

    Every method has a default, so this class by itself runs neurospec's solvers on plain NumPy. To bring solvers of
    your own, override `steady_state` and `time_course`. To run neurospec's solvers on another array library, override
    `arrays` and the loops. Pass an instance to `simulate` as `backend`, or register the class as an entry point in the
    group `neurospec.backends`.

    Attributes:
        methods: the names that users may give as `method`.
        precisions: the precisions that it supports, of "single" and "double". The first is the default.
        values_per_chunk: about how many values the largest field of one chunk of samples should hold.
        compiles_time_courses: whether `run_program` takes time courses, besides steady states.
        lanes: the number of samples of which a chunk's size should be a multiple.

    Example:
        >>> import neurospec
        >>> model = neurospec.loads('inputs.r.shape = [2]\\nnodes.n.equations = "dx/dt = r - 2*x"')
        >>> model.simulate([[1, 3]], backend=Backend()).arrays["n"].tolist()
        [[0.5, 1.5]]
    """

    methods: Sequence[str] = ()
    precisions: Sequence[str] = ("single", "double")
    values_per_chunk = 2**18
    compiles_time_courses = False
    lanes = 1

    def arrays(self, precision: str) -> Arrays:
        """Give the array library that equations, operators and solvers run on.

        Args:
            precision: "single" or "double".

        Returns:
            An `Arrays`, whose namespaces `xp` and `fft` behave like NumPy's and SciPy's.
        """
        return Arrays(PRECISIONS[precision])

    def compile(self, tape: Tape) -> Function:
        """Turn a tape into a faster function. By default the tape is returned, since calling it interprets it.

        Args:
            tape: a sequence of array operations, without branches.

        Returns:
            A function with the same arguments as the tape, which gives the same list of arrays.
        """
        return tape

    def for_each(self, work: Callable[[slice], None], chunks: Sequence[slice], settings: Settings) -> None:
        """Do independent pieces of work, in any order or at once. If several fail, raise the first one's error.

        Args:
            work: a function that simulates one chunk of samples, and stores the result.
            chunks: the slices of samples to call it with.
            settings: the `method`, `step`, `tolerance`, `threads` and `compile` that the user gave, or else None.
        """
        for chunk in chunks:
            work(chunk)

    @property
    def takes_noise_and_delays(self) -> bool:
        """False for a backend with solvers of its own, since `dynamics.drift` has neither white noise nor delays."""
        return type(self).steady_state is Backend.steady_state and type(self).time_course is Backend.time_course

    def steady_state(self, dynamics: Dynamics, inputs: Fields, count: int, settings: Settings) -> Solution:
        """Find the state that each sample reaches from its initial state.

        Args:
            dynamics: the node's differential equations.
            inputs: the node's inputs, each (sample, channel, unit).
            count: the number of samples.
            settings: the `method`, `step`, `tolerance`, `threads` and `compile` that the user gave, or else None.

        Returns:
            The solution, with states (sample, size). Report a failure as a status in it, and not as an exception.
        """
        return solve(Policy(settings).for_steady_state(dynamics), self.iterate, inputs, count)

    def time_course(
        self, dynamics: Dynamics, inputs: Fields, count: int, times: np.ndarray, settings: Settings
    ) -> Solution:
        """Find each sample's state at some times, starting from its initial state at time 0.

        Args:
            dynamics: the node's differential equations.
            inputs: the node's inputs, each (sample, channel, unit).
            count: the number of samples.
            times: the times to keep, in increasing order.
            settings: the `method`, `step`, `tolerance`, `threads` and `compile` that the user gave, or else None.

        Returns:
            The solution, with states (sample, time, size). Report a failure as a status in it.
        """
        return solve(Policy(settings).for_time_course(dynamics, times[-1]), partial(self.follow, times), inputs, count)

    def playback(self, dynamics: Dynamics, count: int, end: float, settings: Settings) -> Playback:
        """Start a time course whose inputs will arrive as the frames of a movie.

        A backend that overrides `time_course` must override this too, or it refuses movies.

        Args:
            dynamics: the node's differential equations.
            count: the number of samples.
            end: the last time that will be needed.
            settings: the `method`, `step`, `tolerance`, `threads` and `compile` that the user gave, or else None.

        Returns:
            An object whose method `advance` goes through one block of frames at each call.
        """
        if type(self).time_course is not Backend.time_course:
            raise InputError("This backend's own solver cannot take a movie. Use the numpy backend.")
        return SolverPlayback(Policy(settings).for_time_course(dynamics, end), self.play, count)

    def iterate(self, solver: Solver, inputs: Fields, count: int, start: Array | None) -> Solution:
        """Step one of neurospec's steady-state solvers until no sample is running.

        Args:
            solver: it has the pure functions `init`, `step` and `terminate`.
            inputs: the node's inputs, each (sample, channel, unit).
            count: the number of samples.
            start: the states (sample, size) at which an earlier solver ended, or None for the initial state.

        Returns:
            What `solver.terminate` gives for each sample, from the step at which that sample stopped running.
        """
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
        """Step neurospec's solver for time courses from each time to the next, with inputs that stay the same.

        Args:
            times: the times to keep, in increasing order.
            course: the solver.
            inputs: the node's inputs, each (sample, channel, unit).
            count: the number of samples.
            start: always None, since a time course begins at the initial state.

        Returns:
            The solution, with states (sample, time, size).
        """
        return self.play(course, None, [field[:, None] for field in inputs], count, Stops.without_frames(times))[0]

    def play(self, course: Course, leg: Leg | None, frames: Fields, count: int, stops: Stops) -> tuple[Solution, Leg]:
        """Step neurospec's solver for time courses through one block of a movie's frames.

        Args:
            course: the solver.
            leg: the solver's state after the block before, or None to start with the first frame.
            frames: the node's inputs, each (sample, frame, channel, unit).
            count: the number of samples.
            stops: the times at which a frame begins, or the state is kept, or both.

        Returns:
            The solution at the times that are kept, and the solver's state for the next block.
        """
        leg, kept = leg or course.init(frame_of(frames, 0), count, None), int(stops.is_kept.sum())
        states, leg = loops.play(course, leg, frames, stops, len(stops.times), kept + 1)
        return replace(course.terminate(leg), state=states[:, :kept]), leg

    def compiles_plans(self, largest_field: int, total: int) -> bool:
        """Say whether this backend wants to run all the nodes of a run as one function. By default it does not.

        Args:
            largest_field: the number of values in the largest field of one sample.
            total: the number of samples in the whole run.

        Returns:
            Whether to offer the run to `run_program`.
        """
        return False

    def run_program(self, program: Program, given: Fields, count: int) -> Outcome | None:
        """Run all the nodes of a run as one compiled function.

        Args:
            program: a pure function of `given` and `count`, to trace and compile.
            given: the run's inputs, each (sample, channel, unit).
            count: the number of samples.

        Returns:
            What `program(given, count)` would give, or None to have the nodes run one by one.
        """
        return None

    def differentiate(self, loss: Loss, precision: str) -> LossFunction:
        """Make the function that a fit minimises. By default this raises `InputError`, for want of gradients.

        Args:
            loss: the model, its stimuli, and the objective to compute from its responses.
            precision: "single" or "double".

        Returns:
            A function from parameters, by key, to the loss and its gradient. The loss is NaN where the model fails.
        """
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
