"""Tells an oscillation that lasts from one that dies away, however slowly.

Each unit's variance is measured over consecutive windows of time, each half as long as all before it. A smooth weight
makes that nearly independent of where in a cycle the window ends, so a change of 0.1% can be seen.
"""

from typing import Any, NamedTuple

import numpy as np

from neurospec.operators.arrays import Array

GROWTH = 1.5
CYCLES = 3  # a unit oscillates if a window holds about this many cycles
STEADY = 1e-3  # a variance that changes by less than this from window to window lasts
STEADY_A_CYCLE = 2e-4  # or by less than this for each cycle, unless it falls at a steady rate
RESOLUTION = 1e-7  # a swing below this share of the state may be the solver's own


class Window(NamedTuple):
    """Sums over the present window."""

    start: Array
    length: Array
    state: Array  # the last that was seen, with its time and the gap before it
    time: Array
    gap: Array
    centre: Array  # the last window's mean, from which deviations are measured
    weight: Array
    total: Array
    squares: Array
    distance: Array


class History(NamedTuple):
    """Of each unit, from the windows so far."""

    variance: Array
    change: Array  # of its logarithm, from the window before
    reversals: Array  # how often that change has turned while the unit oscillated, as it does in chaos


class Findings(NamedTuple):
    """For each sample."""

    is_periodic: Array
    is_irregular: Array
    is_undamped: Array  # some unit oscillates, and no less widely than before
    shrinks: Array  # every unit that oscillates does so a little less widely
    shortest_window: Array  # in which those units would still oscillate
    damping: Array  # the least fall in log variance, if every unit that oscillates decays at a steady rate; otherwise 0


def opened(state: Array, time: Array, length: Array, centre: Array) -> Window:
    zeros = 0 * state
    return Window(time, length, state, time, 0 * time, centre, 0 * time, zeros, zeros, zeros)


def extended(xp: Any, window: Window, state: Array, time: Array) -> Window:
    """Add the last state by the trapezium rule, now that the gap after it is known."""
    gap, phase = time - window.time, xp.minimum((window.time - window.start) / window.length, 1)
    weight = xp.sin(np.pi * phase) ** 4 * (gap + window.gap) / window.length
    deviation = window.state - window.centre
    weighted = weight.astype(state.dtype)[:, None] * deviation
    return window._replace(
        state=state,
        time=time,
        gap=gap,
        weight=window.weight + weight,
        total=window.total + weighted,
        squares=window.squares + weighted * deviation,
        distance=window.distance + abs(state - window.state),
    )


def closed(xp: Any, window: Window, history: History) -> tuple[Array, History, Findings]:
    """The window's mean, the history with this window in it, and what that shows."""
    weight = window.weight.astype(window.state.dtype)[:, None]
    shift = xp.where(weight > 0, window.total / weight, window.state - window.centre)
    mean, variance = window.centre + shift, xp.fmax(window.squares / weight - shift**2, 0)
    spread, change = xp.sqrt(variance), xp.log(variance / history.variance)
    least = RESOLUTION * abs(mean) + 10 * np.finfo(mean.dtype).eps * abs(mean).max(axis=1, keepdims=True)
    cycles = xp.where(spread > least, window.distance / (5.7 * spread), 0)  # a sine travels 5.7 deviations a cycle
    oscillates = cycles > CYCLES
    # A unit that is still on its way may yet end the oscillation.
    is_stationary = (abs(shift) <= 0.1 * spread + least).all(axis=1)

    is_damped = oscillates & (change < 0) & (abs(change - GROWTH * history.change) < -0.25 * change)
    unseen = xp.maximum(STEADY, STEADY_A_CYCLE * cycles)
    lasts = oscillates & (abs(change) < unseen) & (abs(history.change) < 4 * unseen)
    is_wide = spread > 10 * RESOLUTION * abs(mean).max(axis=1, keepdims=True)  # a fainter swing is measured roughly
    reversals = history.reversals + (is_wide & oscillates & (change * history.change < 0) & (abs(change) < 0.2))
    all_damped = (is_damped == oscillates).all(axis=1) & oscillates.any(axis=1)
    findings = Findings(
        is_periodic=lasts.any(axis=1) & is_stationary,
        is_irregular=(oscillates & (reversals >= 2)).any(axis=1) & is_stationary,
        is_undamped=(oscillates & (change > -STEADY)).any(axis=1),
        shrinks=((oscillates & (change < 0) & (change > -1)) == oscillates).all(axis=1) & oscillates.any(axis=1),
        shortest_window=window.length * 1.5 * CYCLES / xp.where(oscillates, cycles, np.inf).min(axis=1),
        damping=xp.where(all_damped, xp.where(oscillates, -change, np.inf).min(axis=1), 0),
    )
    return mean, History(variance, change, reversals), findings
