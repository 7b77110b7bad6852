"""The careful backend: SciPy's integrators in double precision, a sample at a time, with no shortcut."""

import threading
import warnings
from typing import Any

import numpy as np
from scipy import integrate

from neurospec.compiler.linearise import InfiniteSlopeError
from neurospec.engine.backend import Backend, Settings
from neurospec.engine.dynamics import Dynamics, Fields, Solution, Status, take
from neurospec.engine.watch import DIVERGED, MAX_STEPS, STEPS_PER_LOOK, Watch, longest_step, why_stalled
from neurospec.errors import InputError

EXPLICIT = {"rk45": "RK45", "rk23": "RK23", "dop853": "DOP853"}
STIFF = {"lsoda": "LSODA", "radau": "Radau", "bdf": "BDF"}
MAX_STIFF_STATES = 2048  # a stiff method factorises a dense Jacobian
DEFAULT_STIFF_STATES = 256
CALLS_PER_CHECK, MAX_CALLS = 10_000, 10**7
_one_at_a_time = threading.Lock()  # LSODA is not re-entrant


class _Stopped(Exception):
    def __init__(self, status: int, state: np.ndarray) -> None:
        self.status, self.state = status, state


class _Problem:
    """One sample's equations, in the form that solve_ivp takes."""

    def __init__(self, dynamics: Dynamics, inputs: Fields, settings: Settings, accuracy: float) -> None:
        method = settings.method or ("lsoda" if dynamics.size <= DEFAULT_STIFF_STATES else "rk45")
        if method in STIFF and dynamics.size > MAX_STIFF_STATES:
            raise InputError(
                f"{STIFF[method]} takes up to {MAX_STIFF_STATES} states, and {dynamics.scope.node.name!r} has "
                f"{dynamics.size}. Use RK45 or a smaller patch."
            )
        self.dynamics, self.inputs, self.method = dynamics, inputs, (EXPLICIT | STIFF)[method]
        start, self.context = dynamics.drift.start(inputs, 1)
        self.start, self.calls, self.speed = np.array(start[0]), 0, 0.0
        self.checked, self.end, self.within = 0.0, 0.0, (0.0, np.inf)
        self.options: dict[str, Any] = {"rtol": accuracy} | ({"jac": self.jacobian} if method in STIFF else {})

    def prepare(self) -> None:
        size = np.abs(self.start).max() or min(np.abs(self.drift(0.0, self.start)).max(), 1) or 1
        self.options["atol"] = 1e-4 * self.options["rtol"] * min(size, 1)

    def drift(self, time: float, state: np.ndarray) -> np.ndarray:
        self.calls += 1
        drift = self.dynamics.drift(state[None], self.context, np.clip([time], *self.within))[0]
        size = np.abs(state).max()
        if size > DIVERGED or not np.isfinite(drift).all():
            raise _Stopped(int(why_stalled(size, self.speed)), state)
        self.speed = np.abs(drift).max()
        if self.calls % CALLS_PER_CHECK == 0:  # give up on a pace that would never reach the end, as in chatter
            if (time - self.checked) / CALLS_PER_CHECK < (self.end - time) / MAX_CALLS:
                raise _Stopped(Status.TOO_SLOW, state)
            self.checked = time
        return np.array(drift)

    def jacobian(self, time: float, state: np.ndarray) -> np.ndarray:
        try:
            return self.dynamics.jacobian(state[None], self.inputs, time)[0]
        except InfiniteSlopeError:  # at a cusp. The Jacobian only guides the iteration, so it may be anything.
            return np.zeros((len(state), len(state)))

    def settle(self, tolerance: float) -> tuple[np.ndarray, int, float, int]:
        # solve_ivp needs a final time. Its solvers, stepped here, let the trajectory decide.
        solver = getattr(integrate, self.method)(self.drift, 0.0, self.start, 1e300, first_step=1e-9, **self.options)
        watch = Watch(self.dynamics, self.inputs, self.start[None], self.drift(0.0, self.start)[None], tolerance)
        for steps in range(0, MAX_STEPS, STEPS_PER_LOOK):
            status = watch.look(solver.y[None], self.drift(solver.t, solver.y)[None], np.array([solver.t]))[0]
            if status != Status.RUNNING:
                return solver.y, status, watch.residual[0], steps
            for _ in range(STEPS_PER_LOOK):
                before = solver.t
                solver.step()
                if solver.status != "running" or solver.t == before:
                    raise _Stopped(int(why_stalled(np.abs(solver.y).max(), self.speed)), solver.y)
        return solver.y, Status.TOO_SLOW, watch.residual[0], MAX_STEPS

    def follow(self, times: np.ndarray) -> tuple[np.ndarray, int, float, int]:
        self.end, self.options["max_step"] = times[-1], longest_step(self.dynamics, times)
        # solve_ivp only interpolates at the kept times. A driven system must stop at each, to see its input there.
        is_driven = self.dynamics.scope.node.uses_time
        states, now = [self.start], 0.0
        for leg in np.split(times, len(times)) if is_driven else [times]:
            if leg[-1] == now:
                states.append(states[-1])
                continue
            self.within = np.nextafter(now, np.inf), np.nextafter(leg[-1], 0)  # a jump at either end is the next leg's
            found = integrate.solve_ivp(self.drift, (now, leg[-1]), states[-1], self.method, leg, **self.options)
            if not found.success:
                raise _Stopped(Status.DIVERGED, self.start)
            states.extend(found.y.T)
            now = leg[-1]
        return np.array(states[1:]), Status.DONE, np.nan, self.calls


class ScipyBackend(Backend):
    methods = (*EXPLICIT, *STIFF)
    precisions = ("double",)

    def steady_state(self, dynamics: Dynamics, inputs: Fields, count: int, settings: Settings) -> Solution:
        return self._solve(dynamics, inputs, count, None, settings)

    def time_course(
        self, dynamics: Dynamics, inputs: Fields, count: int, times: np.ndarray, settings: Settings
    ) -> Solution:
        return self._solve(dynamics, inputs, count, times, settings)

    def _solve(
        self, dynamics: Dynamics, inputs: Fields, count: int, times: np.ndarray | None, settings: Settings
    ) -> Solution:
        dynamics.forces.refuse_sticking("SciPy's integrators")
        solution = Solution.pending(np.zeros((count, *([] if times is None else [len(times)]), dynamics.size)))
        tolerance = settings.tolerance or 1e-8
        for index in range(count):
            problem = _Problem(dynamics, take(inputs, slice(index, index + 1)), settings, max(1e-3 * tolerance, 1e-13))
            try:
                with _one_at_a_time, warnings.catch_warnings(action="ignore"):  # a failure is reported as a status
                    problem.prepare()
                    report = problem.settle(tolerance) if times is None else problem.follow(times)
            except _Stopped as stop:
                report = stop.state, stop.status, np.nan, problem.calls
            solution.state[index], solution.status[index], solution.residual[index], solution.steps[index] = report
            if report[1] != Status.DONE:
                solution.status[index + 1 :] = report[1]  # the run has failed, so spare the rest
                break
        return solution
