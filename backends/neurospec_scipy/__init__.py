"""The second opinion: SciPy's integrators in double precision, a sample at a time."""

import threading
import warnings

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.engine.backend import Backend
from neurospec.engine.dynamics import Dynamics, Solution, Status
from neurospec.engine.watch import Watch
from neurospec.errors import InputError
from neurospec.solvers.settings import Settings
from neurospec.solvers.settling import STEPS_PER_LOOK
from neurospec.solvers.solver import take
from neurospec_scipy.integrator import EXPLICIT, STIFF, Integrator, Stopped

Report = tuple[np.ndarray, int, float]  # state, status and residual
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


def _each_sample(
    dynamics: Dynamics, inputs: Fields, count: int, times: np.ndarray | None, settings: Settings
) -> Solution:
    if dynamics.node.delays or dynamics.node.white_noises:
        what = "delays" if dynamics.node.delays else "white noise"
        raise InputError(
            f"Node {dynamics.node.name!r} has {what}, which SciPy's integrators lack. Use the numpy backend."
        )
    dynamics.forces.refuse_sticking("SciPy's integrators")
    solution = Solution.pending(np.zeros((count, *([] if times is None else [len(times)]), dynamics.size)))
    tolerance = settings.tolerance or 1e-8
    for index in range(count):
        sample = take(inputs, slice(index, index + 1))
        integrator = Integrator(dynamics, sample, settings.method, max(1e-3 * tolerance, 1e-13))
        try:
            with _one_at_a_time, warnings.catch_warnings(action="ignore"):  # a failure is reported as a status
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
