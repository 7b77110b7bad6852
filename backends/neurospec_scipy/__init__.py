"""The second opinion: SciPy's integrators in double precision, a sample at a time."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.engine.backend import Backend
from neurospec.engine.dynamics import Dynamics, Solution, Status
from neurospec.engine.watch import Watch
from neurospec.solvers.playback import NO_FRAME, Playback, Stops, frame_of
from neurospec.solvers.settings import Settings
from neurospec.solvers.settling import STEPS_PER_LOOK
from neurospec.solvers.solver import take
from neurospec_scipy.integrator import EXPLICIT, STIFF, Integrator, Stopped

Report = tuple[np.ndarray, int, float]  # state, status and residual
TOLERANCE = 1e-8
_one_at_a_time = threading.Lock()  # LSODA is not re-entrant


class ScipyBackend(Backend):
    methods = (*EXPLICIT, *STIFF)
    precisions = ("double",)

    def steady_state(self, dynamics: Dynamics, inputs: Fields, count: int, settings: Settings) -> Solution:
        return _each_sample(dynamics, inputs, count, None, settings)

    def time_course(
        self, dynamics: Dynamics, inputs: Fields, count: int, times: np.ndarray, settings: Settings
    ) -> Solution:
        return _each_sample(dynamics, inputs, count, times, settings)

    def playback(self, dynamics: Dynamics, count: int, end: float, settings: Settings) -> Playback:
        _require_ordinary(dynamics)
        return _Playback(dynamics, count, settings)


class _Playback(Playback):
    def __init__(self, dynamics: Dynamics, count: int, settings: Settings) -> None:
        self.dynamics, self.count, self.settings = dynamics, count, settings
        self.integrators: list[Integrator] = []

    def advance(self, frames: Fields, stops: Stops) -> Solution:
        solution = Solution.pending(np.zeros((self.count, stops.is_kept.sum(), self.dynamics.size)))
        solution.residual[:] = np.nan
        stops = stops._replace(ends=np.minimum(stops.ends, stops.times[-1]))  # no solver may be left running
        for index in range(self.count):
            own = take(frames, slice(index, index + 1))
            if index == len(self.integrators):
                self.integrators.append(_integrator(self.dynamics, frame_of(own, 0), self.settings))
            integrator, moment = self.integrators[index], 0
            try:
                with _alone():
                    for time, frame, is_kept, end in zip(*stops, strict=True):
                        state = integrator.state_at(time, end)
                        if is_kept:
                            solution.state[index, moment] = state
                            moment += 1
                        if frame != NO_FRAME:
                            integrator.show(frame_of(own, frame))
            except Stopped as stop:
                integrator.restart(stop.state)
                solution.status[index:], solution.steps[index] = stop.status, integrator.steps
                break
            solution.status[index], solution.steps[index] = Status.DONE, integrator.steps
        return solution

    def failure(self, sample: int) -> tuple[Fields, np.ndarray]:
        return self.integrators[sample].inputs, self.integrators[sample].state[None]


@contextmanager
def _alone() -> Iterator[None]:
    with _one_at_a_time, warnings.catch_warnings(action="ignore"):  # a failure is reported as a status
        yield


def _require_ordinary(dynamics: Dynamics) -> None:
    dynamics.forces.refuse_sticking("SciPy's integrators")


def _integrator(dynamics: Dynamics, inputs: Fields, settings: Settings) -> Integrator:
    return Integrator(dynamics, inputs, settings.method, max(1e-3 * (settings.tolerance or TOLERANCE), 1e-13))


def _each_sample(
    dynamics: Dynamics, inputs: Fields, count: int, times: np.ndarray | None, settings: Settings
) -> Solution:
    _require_ordinary(dynamics)
    solution = Solution.pending(np.zeros((count, *([] if times is None else [len(times)]), dynamics.size)))
    tolerance = settings.tolerance or TOLERANCE
    for index in range(count):
        sample = take(inputs, slice(index, index + 1))
        integrator = _integrator(dynamics, sample, settings)
        try:
            with _alone():
                report = _settle(integrator, tolerance) if times is None else _follow(integrator, times)
        except Stopped as stop:
            report = stop.state, stop.status, np.nan
        solution.state[index], solution.status[index], solution.residual[index] = report
        solution.steps[index] = integrator.steps
        if report[1] != Status.DONE:
            solution.status[index + 1 :] = report[1]  # the run has failed, so spare the rest
            break
    return solution


def _settle(integrator: Integrator, tolerance: float) -> Report:
    """solve_ivp needs a final time. Stepping its solvers lets the path decide."""

    def now() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        time, state = integrator.time, integrator.state
        return state[None], integrator.drift(time, state)[None], np.array([time])

    watch = Watch(integrator.dynamics, integrator.inputs, *now()[:2], tolerance, integrator.accuracy)
    while (status := watch.look(*now())[0]) == Status.RUNNING:
        if watch.record.skips[0]:
            integrator.restart(watch.record.window.centre[0])
        for _ in range(STEPS_PER_LOOK - 1):
            integrator.step(1e300)
            watch.note(integrator.state[None], np.array([integrator.time]))
        integrator.step(1e300)
    return integrator.state, status, watch.residual[0]


def _follow(integrator: Integrator, times: np.ndarray) -> Report:
    return np.array([integrator.state_at(time, times[-1]) for time in times]), Status.DONE, np.nan
