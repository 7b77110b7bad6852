"""Judges a path as it is integrated: has it settled, diverged, or fallen into an oscillation?"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers import oscillation
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.oscillation import History, Window
from neurospec.solvers.solution import Status
from neurospec.solvers.solver import choose, first_status
from neurospec.solvers.stepping import DIVERGED

MAX_STEPS = 50_000
Drift = Callable[[Array], Array]


class Record(NamedTuple):
    status: Array
    residual: Array
    context: Fields
    state: Array  # at the last look
    time: Array
    noise: Array
    peak_speed: Array
    peak_size: Array
    peak_residual: Array
    window: Window
    history: History
    window_steps: Array  # the count of steps when the window opened
    began: Array  # the time from which windows are measured
    is_undamped: Array
    skips: Array  # whether the path may now go straight to `window.centre`
    skip_count: Array


class Monitor:
    """The residual is the largest share by which any one unit's terms fail to cancel, beyond their rounding.

    It does not change if a unit's time constant or scale does, so neither a slow unit nor a small one can hide.
    `accuracy` is that of each step, by which the integrator itself may damp an oscillation.
    """

    def __init__(self, dynamics: Dynamics, tolerance: float, accuracy: float) -> None:
        self.arrays, self.xp, self.tolerance, self.accuracy = dynamics.arrays, dynamics.arrays.xp, tolerance, accuracy
        self.limits = np.finfo(self.arrays.dtype)
        self.multiplicative = dynamics.multiplicative
        self.trace = max(1e-3 * tolerance, 1e-13)
        (self.magnitude,) = dynamics.staged([dynamics.magnitudes])
        self.jitter = np.random.default_rng(0).uniform(-1, 1, (2, 1, dynamics.size)).astype(self.arrays.dtype)

    def start(self, inputs: Fields, state: Array, drift: Array) -> Record:
        count, zeros = len(state), 0 * abs(state)
        time, none, no = np.zeros(count), np.zeros(count, np.int32), np.zeros(count, bool)
        return Record(
            status=np.zeros(count, np.int8),
            residual=zeros[:, 0],
            context=self.magnitude.start(inputs, count)[1],
            state=state,
            time=time,
            noise=zeros,
            peak_speed=abs(drift),
            peak_size=abs(state),
            peak_residual=zeros,
            window=oscillation.opened(state, time, time + 1e-30, state),
            history=History(zeros, zeros, np.zeros(state.shape, np.int32)),
            window_steps=none,
            began=time,
            is_undamped=no,
            skips=no,
            skip_count=none,
        )

    def note(self, record: Record, state: Array, time: Array) -> Record:
        """Call this after every step."""
        return record._replace(window=oscillation.extended(self.xp, record.window, state, time))

    def look(self, record: Record, state: Array, drift: Array, time: Array, steps: Array, drift_at: Drift) -> Record:
        """Call this every few steps. It sets the status."""
        xp, speed, size = self.xp, abs(drift), abs(state)
        peak_speed, peak_size = xp.maximum(record.peak_speed, speed), xp.maximum(record.peak_size, size)
        magnitude = self.magnitude(state, record.context)
        noise = xp.fmax(self._noise(state, drift, drift_at, peak_speed), self.limits.eps * magnitude)
        noise = xp.maximum(noise, 0.5 * record.noise)
        beyond_noise, magnitude = xp.maximum(speed - noise, 0), magnitude + self.arrays.tiny
        # A unit that decays to 0 has nothing to cancel. It has settled once its terms are a trace of what they were.
        remnant = magnitude / (peak_speed + self.arrays.tiny) * (self.tolerance / self.trace)
        if self.multiplicative is not None:  # unless it is on its way back
            remnant = xp.where(self.multiplicative & (xp.sign(state) * drift > 0), np.inf, remnant)
        imbalance = xp.where(beyond_noise == 0, 0, xp.minimum(beyond_noise / magnitude, remnant))
        residual = imbalance.max(axis=1)

        # Terms also cancel in a state that has grown huge, or crawls. So ask how far it would go in as long again.
        elapsed, since_look = (span.astype(state.dtype)[:, None] for span in (time, time - record.time))
        pace = xp.fmin(beyond_noise, abs(state - record.state) / since_look)
        ahead = pace * elapsed / (size + 1e-3 * peak_size + self.arrays.tiny)
        # Only once it has had time to move does a residual that is not growing rule out an unstable point.
        peak_residual = xp.maximum(record.peak_residual, imbalance)
        has_had_time = ((elapsed * magnitude >= size) | (imbalance <= peak_residual / 2)).all(axis=1)
        has_settled = (residual <= self.tolerance) & (ahead.max(axis=1) <= max(20 * self.tolerance, 1e-7))
        has_settled &= (residual <= record.residual) & has_had_time
        keeps_growing = (imbalance <= 2e-4 * peak_residual) & (ahead > 0.01) & (size >= peak_size)
        runs_away = (residual <= self.limits.eps**0.6) & keeps_growing.any(axis=1)

        record = record._replace(
            residual=residual, state=state, time=time, noise=noise, peak_speed=peak_speed, peak_size=peak_size,
            peak_residual=peak_residual, status=0 * record.status, skips=record.skips & False,
        )  # fmt: skip
        is_due = time >= record.window.start + record.window.length
        record = self.arrays.when(
            is_due.any(), lambda: choose(is_due, self._review(record, steps, drift_at), record), record
        )
        # A window takes half as many steps as all before it, unless the pace has collapsed, as it does in chatter.
        is_late = steps >= xp.minimum(MAX_STEPS, 2000 + 8 * record.window_steps)
        return record._replace(
            status=first_status(
                (size.max(axis=1) > DIVERGED, Status.DIVERGED),
                (~xp.isfinite(residual), Status.NOT_FINITE),
                (has_settled, Status.DONE),
                (runs_away, Status.DIVERGED),
                ((record.status == Status.OSCILLATES) | (is_late & record.is_undamped), Status.OSCILLATES),
                (is_late, Status.TOO_SLOW),
            )
        )

    def _noise(self, state: Array, drift: Array, drift_at: Drift, peak_speed: Array) -> Array:
        """How much each drift changes with the last bits of the state. No state could balance it more closely."""
        first, second = (drift_at(state * (1 + 4 * self.limits.eps * jitter)) for jitter in self.jitter)
        return self.xp.fmin(8 * (abs(first - drift) + abs(second - drift)), 1e-3 * peak_speed)

    def _review(self, record: Record, steps: Array, drift_at: Drift) -> Record:
        """At the end of a window."""
        xp, window = self.xp, record.window
        mean, history, findings = oscillation.closed(xp, window, record.history)
        swing = (xp.sqrt(history.variance) / (abs(mean) + self.arrays.tiny)).max(axis=1)
        own_damping = (steps - record.window_steps) * xp.minimum(30 * self.accuracy / xp.minimum(swing, 1), 1e-5)
        # Once a decay has been seen at two sizes, what is left is too small to measure.
        is_faint = (history.variance < (1e-6 * record.peak_size) ** 2) | (history.variance == 0)
        decays_again = findings.shrinks | (
            is_faint.all(axis=1) & (findings.shortest_window > 0) & (record.skip_count > 1)
        )
        is_damped = (findings.damping > own_damping + 1e-5) | ((record.skip_count > 0) & decays_again)
        is_linear = partial(self._is_linear, mean, history.variance, record.noise, window, drift_at)
        skips = is_damped & self.arrays.when(is_damped.any(), is_linear, is_damped)
        lasts = (findings.is_periodic & ~is_damped) | (findings.is_irregular & (steps >= MAX_STEPS // 5))
        # After a skip the windows start again, just long enough.
        restart = findings.shortest_window / (oscillation.GROWTH - 1)
        began = xp.where(skips, record.time - restart, record.began)
        length = (oscillation.GROWTH - 1) * (record.time - began) + 1e-30
        return record._replace(
            status=first_status((lasts, Status.OSCILLATES)),
            window=oscillation.opened(choose(skips, mean, record.state), record.time, length, mean),
            history=history,
            window_steps=steps,
            began=began,
            is_undamped=findings.is_undamped & ~is_damped,
            skips=skips,
            skip_count=record.skip_count + skips,
        )

    def _is_linear(self, centre: Array, variance: Array, noise: Array, window: Window, drift_at: Drift) -> Array:
        """Whether the drift has the same slope at the centre of an oscillation as across it.

        If so, a steady decay goes on all the way, and there is no other well for the path to fall into.
        """
        offset = self.xp.sqrt(variance) * np.sign(self.jitter[0])
        wide, narrow = ((drift_at(centre + k * offset) - drift_at(centre - k * offset)) / (2 * k) for k in (1, 1e-2))
        mean_speed = window.distance / window.length.astype(centre.dtype)[:, None]
        return (abs(wide - narrow) <= 0.2 * (mean_speed + abs(wide)) + 100 * noise).all(axis=1)
