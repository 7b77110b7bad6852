"""One of SciPy's integrators, stepped by hand so that a step which went wrong can be taken back."""

from typing import Any

import numpy as np
from scipy import integrate

from neurospec.compiler.staging import Fields
from neurospec.engine.dynamics import Dynamics, Status
from neurospec.errors import InputError
from neurospec.solvers.barriers import Barriers
from neurospec.solvers.course import HOPELESS, LOOKS
from neurospec.solvers.schedule import Schedule
from neurospec.solvers.stepping import DIVERGED, blows_up

EXPLICIT = {"rk45": "RK45", "rk23": "RK23", "dop853": "DOP853"}
STIFF = {"lsoda": "LSODA", "radau": "Radau", "bdf": "BDF"}
MAX_STIFF_STATES = 2048  # a stiff method factorises a dense Jacobian
DEFAULT_STIFF_STATES = 256
STEPS_PER_CHECK = 500
CAUTIOUS_STEPS = 8  # after a step is taken back, this many are kept short


class Stopped(Exception):
    def __init__(self, status: int, state: np.ndarray) -> None:
        self.status, self.state = status, state


class Integrator:
    def __init__(self, dynamics: Dynamics, inputs: Fields, method: str | None, accuracy: float) -> None:
        self.accuracy = accuracy
        self.method = method or ("lsoda" if dynamics.size <= DEFAULT_STIFF_STATES else "rk45")
        if self.method in STIFF and dynamics.size > MAX_STIFF_STATES:
            raise InputError(
                f"{STIFF[self.method]} takes up to {MAX_STIFF_STATES} states, and {dynamics.node.name!r} has "
                f"{dynamics.size}. Use RK45 or a smaller patch."
            )
        self.dynamics, self.inputs = dynamics, inputs
        self.schedule, self.barriers = dynamics.prepared(Schedule), dynamics.prepared(Barriers)
        start, self.context = dynamics.drift.start(inputs, 1)
        self.time, self.state, self.steps, self.checked = 0.0, np.array(start[0]), 0, 0.0
        self.sizes, self.speed = np.abs(self.state), 0.0  # the largest that each unit has been; the fastest just now
        self.solver: Any = None
        self.slack = 1e-290  # an error that any unit may have
        self.limit, self.last_step, self.negligible = np.inf, 1e-9, 1e-4 * accuracy

    def drift(self, time: float, state: np.ndarray) -> np.ndarray:
        drift = np.array(self.dynamics.drift(state[None], self.context, np.array([time]))[0])
        size = np.abs(state).max()
        if size > DIVERGED or not np.isfinite(drift).all():
            raise Stopped(Status.DIVERGED if blows_up(size, self.speed) else Status.NOT_FINITE, state)
        self.speed = np.abs(drift).max()
        return drift

    def jacobian(self, time: float, state: np.ndarray) -> np.ndarray:
        return -self.dynamics.restoring.finite(self.dynamics.point(self.inputs, state[None], np.array(time))).dense()[0]

    def show(self, inputs: Fields) -> None:
        """Go on with other inputs."""
        self.inputs, self.context, self.solver = inputs, self.dynamics.drift.start(inputs, 1)[1], None

    def restart(self, state: np.ndarray) -> None:
        self.state, self.solver = state, None

    def state_at(self, time: float, end: float) -> np.ndarray:
        """A system that is driven stops at `time` and at every switch before it. Any other is interpolated."""
        while self.time < time:
            stop = end
            if self.dynamics.node.uses_time and (self.solver is None or self.solver.status != "running"):
                now = np.array([self.time])
                step, is_crossing = self.schedule.clear_step(self.inputs, now, time - now)
                stop = time if step[0] == time - self.time else self.time + step[0]
                if is_crossing[0] or stop - self.time < 1e-13 * stop:  # an instant, in which nothing moves
                    self.time, self.solver = stop, None
                    continue
            self.step(stop, end / LOOKS if self.dynamics.node.uses_time else np.inf)
            if self.steps % STEPS_PER_CHECK == 0:
                self._check_pace(end)
        return self.state if self.time == time else self.interpolant(time - self.origin)

    def _check_pace(self, end: float) -> None:
        """A unit that leaves 0 may be held to less than rounding. If more slack does not help, it is chatter."""
        if (self.time - self.checked) / STEPS_PER_CHECK >= (end - self.time) / HOPELESS:
            self.slack = 1e-290
        elif self.slack < 1e-10:
            self.slack, self.solver = max(1e3 * self.slack, 1e-24), None
        else:
            raise Stopped(Status.TOO_SLOW, self.state)
        self.checked = self.time

    def step(self, stop: float, longest: float = np.inf) -> None:
        """One step towards `stop`. If it passes a barrier, or overshoots to where the drift has no value, a shorter."""
        while True:
            try:
                if self._try_step(stop, longest):
                    return
                fault = Stopped(Status.TOO_SLOW, self.state)
            except Stopped as stopped:
                fault = stopped
                self.negligible = max(1e-8 * self.negligible, 1e-250)  # so that a decay does not wander below 0
            self.solver, self.limit = None, min(self.limit, self.last_step) / 4
            if fault.status == Status.DIVERGED or self.limit < 1e-13 * self.time + 1e-30:
                raise fault

    def _try_step(self, stop: float, longest: float) -> bool:
        if self.solver is None or self.solver.status != "running":
            self.solver = self._started(stop, longest)
        self.solver.step()
        time, state = self.origin + self.solver.t, np.array(self.solver.y)
        time = self.stop if self.solver.status == "finished" else time
        if self.solver.status == "failed" or self.solver.t == self.solver.t_old:
            raise Stopped(Status.DIVERGED if blows_up(np.abs(state).max(), self.speed) else Status.NOT_FINITE, state)
        self.drift(time, state)
        self.last_step, now = self.solver.t - self.solver.t_old, np.array([self.time])
        if self.barriers.are_passed(self.inputs, self.state[None], state[None], now, time - now)[0]:
            return False
        self.time, self.state, self.steps = time, state, self.steps + 1
        self.interpolant = self.solver.dense_output()
        if self.solver.status == "finished":
            self.limit = np.inf
        return True

    def _started(self, stop: float, longest: float) -> Any:
        """A solver that counts time from now, so that its first steps can be as short as they need."""
        self.origin, self.stop = origin, stop = self.time, min(stop, self.time + CAUTIOUS_STEPS * self.limit)
        self.sizes = np.maximum(self.sizes, np.abs(self.state))
        pushes = np.maximum(*(np.abs(self.drift(time, self.state)) for time in (origin, min(stop, origin + 1e100))))
        sizes = np.where(self.sizes > 0, self.sizes, pushes)
        sizes = np.minimum(np.where(sizes > 0, sizes, sizes.max() or 1), 1)
        if self.dynamics.multiplicative is not None:
            sizes = np.where(self.dynamics.multiplicative[0], 0, sizes)
        options = {
            "rtol": self.accuracy,
            "atol": self.negligible * sizes + self.slack,
            "max_step": min(longest, self.limit),
        }
        options["first_step"] = min(max(self.last_step / 10, 1e-12 * origin), self.limit, stop - origin)
        if self.method in STIFF:
            options["jac"] = lambda elapsed, state: self.jacobian(origin + elapsed, state)

        def drift(elapsed: float, state: np.ndarray) -> np.ndarray:
            return self.drift(min(origin + elapsed, stop), state)

        return getattr(integrate, (EXPLICIT | STIFF)[self.method])(drift, 0.0, self.state, stop - origin, **options)
