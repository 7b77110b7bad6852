"""Following the dynamics in time: to where they settle, or through given times."""

import numpy as np

from neurospec.engine.backend import Settings
from neurospec.engine.dynamics import Dynamics, Fields, Solution, Status
from neurospec.engine.tolerances import INTEGRATION_RESIDUAL, NEARLY_SETTLED
from neurospec.engine.watch import DIVERGED, MAX_STEPS, STEPS_PER_LOOK, Watch, longest_step, why_stalled
from neurospec.errors import InputError
from neurospec_numpy.sliding import Slider
from neurospec_numpy.stepping import BOGACKI_SHAMPINE, DORMAND_PRINCE, EULER, Stepper

# A system that fits a dense Jacobian, and takes this many steps, is better off with an implicit method.
STIFF_SIZE, STIFF_STEPS = 2048, 4000
MAX_EULER_STEPS = 10**7


def _stepper(dynamics: Dynamics, inputs: Fields, count: int, settings: Settings, accuracy: float | None) -> Stepper:
    if dynamics.forces.can_stick:
        return Slider(dynamics, inputs, count, settings)
    if settings.step is not None:
        stepper = Stepper(dynamics, inputs, count, EULER, 0.0)
        stepper.step = np.full(count, settings.step)
        return stepper
    if dynamics.arrays.dtype is np.float32:
        return Stepper(dynamics, inputs, count, BOGACKI_SHAMPINE, accuracy or 1e-4)
    return Stepper(dynamics, inputs, count, DORMAND_PRINCE, accuracy or 1e-8)


def has_stiff_fallback(dynamics: Dynamics, settings: Settings) -> bool:
    return settings.method is None and dynamics.size <= STIFF_SIZE and not dynamics.forces.can_stick


def _step_limit(dynamics: Dynamics, settings: Settings, usual: int) -> int:
    return STIFF_STEPS if has_stiff_fallback(dynamics, settings) else usual


def _failures(stepper: Stepper, status: np.ndarray, most_steps: np.ndarray | float) -> np.ndarray:
    """Add the ways in which stepping itself can fail."""
    size = np.abs(stepper.state).max(axis=1)
    stalled = stepper.step < 1e-13 * stepper.time + 1e-100
    broken = ~np.isfinite(speed := np.abs(stepper.drift).max(axis=1))
    status = np.where((status == Status.RUNNING) & (stepper.steps >= most_steps), Status.TOO_SLOW, status)
    status = np.where((status != Status.DONE) & (stalled | broken), why_stalled(size, speed), status)
    return np.where(size > DIVERGED, Status.DIVERGED, status)


def _last_states(stepper: Stepper, status: np.ndarray) -> np.ndarray:
    failed_ahead = (status == Status.NOT_FINITE) & np.isfinite(stepper.drift).all(axis=1)
    return np.where(failed_ahead[:, None], stepper.trial, stepper.state)


def settle(dynamics: Dynamics, inputs: Fields, count: int, settings: Settings) -> Solution:
    stepper = _stepper(dynamics, inputs, count, settings, None)
    watch = Watch(
        dynamics, inputs, stepper.state, stepper.drift, settings.tolerance or INTEGRATION_RESIDUAL[stepper.dtype]
    )
    solution, running = Solution.pending(np.empty_like(stepper.state)), np.arange(count)
    best, since = np.full(count, np.inf), np.zeros(count, int)
    while len(running):
        most_steps = np.where(watch.circles, MAX_STEPS, _step_limit(dynamics, settings, MAX_STEPS))  # not stiff
        status = _failures(stepper, watch.look(stepper.state, stepper.drift, stepper.time), most_steps)
        if stepper.dtype is np.float32:  # rounding may be what holds the residual up, and then no more steps help
            improved = watch.residual < best[running] / 2
            best[running[improved]], since[running[improved]] = watch.residual[improved], stepper.steps[improved]
            stuck = (watch.residual < NEARLY_SETTLED) & (stepper.steps > 2 * since[running] + 100)
            status = np.where(stuck & (status == Status.RUNNING), Status.TOO_SLOW, status)
        if (leaving := status != Status.RUNNING).any():
            report = (_last_states(stepper, status), status, watch.residual, stepper.steps, solution.route[running])
            solution.put(running[leaving], Solution(*(values[leaving] for values in report)))
            running = running[~leaving]
            stepper.keep(~leaving)
            watch.keep(~leaving)
        for _ in range(STEPS_PER_LOOK if len(running) else 0):
            if np.isfinite(stepper.drift).all():
                stepper.advance(settling=True)
    return solution


def follow(dynamics: Dynamics, inputs: Fields, count: int, times: np.ndarray, settings: Settings) -> Solution:
    if settings.step is not None and times[-1] > MAX_EULER_STEPS * settings.step:
        raise InputError(f"Reaching time {times[-1]:g} in steps of {settings.step:g} takes over {MAX_EULER_STEPS:,}.")
    accuracy = settings.tolerance or (1e-6 if dynamics.arrays.dtype is np.float32 else None)
    stepper = _stepper(dynamics, inputs, count, settings, accuracy)
    solution = Solution.pending(np.empty((count, len(times), dynamics.size), stepper.dtype))
    solution.residual[:] = np.nan
    running, upcoming, earlier = np.arange(count), np.zeros(count, int), stepper.state
    most_steps = np.inf if settings.step else _step_limit(dynamics, settings, 4 * MAX_STEPS) + len(times)
    longest = longest_step(dynamics, times)
    while len(running):
        arrived = stepper.time >= times[upcoming] * (1 - 1e-10)
        state = stepper.state
        if settings.step:  # a fixed step is never shortened: a time inside one lies on its straight line
            state = state - (stepper.time - times[upcoming])[:, None].clip(0) / settings.step * (state - earlier)
        solution.state[running[arrived], upcoming[arrived]] = state[arrived]
        upcoming += arrived
        status = _failures(stepper, np.where(upcoming == len(times), Status.DONE, Status.RUNNING), most_steps)
        if (leaving := status != Status.RUNNING).any():
            failed = leaving & (status != Status.DONE)
            solution.state[running[failed], -1] = _last_states(stepper, status)[failed]
            solution.status[running[leaving]], solution.steps[running[leaving]] = (
                status[leaving],
                stepper.steps[leaving],
            )
            running, upcoming, earlier = running[~leaving], upcoming[~leaving], earlier[~leaving]
            stepper.keep(~leaving)
        if len(running) and not (settings.step and arrived.any()):
            earlier = stepper.state
            stepper.advance(None if settings.step else np.minimum(longest, times[upcoming] - stepper.time))
    return solution
