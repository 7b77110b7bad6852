"""How long the next step of a noisy system may be.

The length follows from the steps before it, and not from its own draws, which would bias the moments.
"""

from typing import NamedTuple

import numpy as np

from neurospec.operators.arrays import Array
from neurospec.solvers.dynamics import Dynamics

GROSS = 100.0  # a step whose squared error is this many times what is allowed is taken again, with the same draws
MEMORY = 8  # steps over which a unit's usual motion is averaged
STALE = 2  # times the present squared drift, above which that average is forgotten sooner
SMOOTHING = 4  # steps over which its need for short steps is averaged
SHARED = 1e-2  # of its field's mean squared drift, which a unit without noise borrows in case it is at rest


class ControlState(NamedTuple):
    """What sets the next step. Averages are over time, so that a burst of short steps cannot move them far."""

    turn: Array  # the count of accepted steps, which numbers the draws
    usual_step: Array
    speed: Array  # each unit's mean squared drift
    diffusion: Array  # and the variance that its noise adds in unit time
    inverse_square: Array  # for each unit, one over the square of the step that it needs


class Motion(NamedTuple):
    """What one step did to each unit."""

    length: Array  # (sample, 1)
    state: Array  # at its start, like the drift
    drift: Array
    increment: Array  # what the noise added
    speed: Array  # the mean squared drift
    diffusion: Array
    by_drift: Array  # the change in the drift that the deterministic part of the step caused
    by_noise: Array  # and that the noise caused
    strength_change: Array  # the change in the noise's strength, as a drift


class StepController:
    """`accuracy` is the relative error in the variance of a linear unit."""

    def __init__(self, dynamics: Dynamics, accuracy: float) -> None:
        self.stack, self.arrays, self.xp = dynamics.stack, dynamics.arrays, dynamics.arrays.xp
        self.reach = 2 * accuracy**0.5  # the step times the fastest rate

    def field_means(self, values: Array) -> Array:
        means = [field.mean(axis=(1, 2), keepdims=True) for field in self.stack.split(values)]
        return self.stack.join(means, (len(values),))

    def excess(self, control: ControlState, motion: Motion) -> Array:
        """Each unit's squared change within the step, as a multiple of what is allowed beside its own motion.

        Each allowance gives a linear unit the same step: `reach` times its time constant.
        """
        xp, reach, length = self.xp, self.reach, motion.length
        speed, noise = xp.maximum(motion.speed, control.speed), xp.maximum(motion.diffusion, control.diffusion) / length
        rounding = 8 * np.finfo(self.arrays.dtype).eps * motion.state / length
        borrowed = xp.where(noise > 0, 0, SHARED * self.field_means(speed))
        speed = speed + borrowed + rounding * rounding + self.arrays.tiny
        # A strength such as sqrt(x) changes by its own size in any step near 0, where it no longer matters.
        shared_noise = SHARED * self.field_means(noise)
        by_drift, by_noise, strength_change = (
            change * change for change in (motion.by_drift, motion.by_noise, motion.strength_change)
        )
        smooth = by_drift / (reach**2 * (speed + reach / 2 * noise))
        # `speed` includes the noise's effect, and `noise` may be more than this draw gave. Either would excuse a step
        # of any length in a unit that noise sets going.
        noiseless = xp.maximum(motion.drift * motion.drift, control.speed) + by_drift + rounding * rounding
        noiseless = xp.where(noise > 0, xp.minimum(noiseless, speed), speed)
        drawn = xp.maximum(motion.increment * motion.increment / length, control.diffusion) / length
        rough = by_noise / (reach * (2 * noiseless + reach * drawn) + self.arrays.tiny)
        uneven = strength_change / (reach * (noise + shared_noise + reach * speed))
        excess = xp.maximum(xp.maximum(smooth, rough), uneven)
        return xp.minimum(excess, 2 * GROSS)  # it overflows where a unit at rest is set going, which is no fault

    def after(self, control: ControlState, motion: Motion, excess: Array, step: Array, planned: Array) -> ControlState:
        """Once a step has been accepted. It may be shorter than was `planned`."""
        xp, dtype = self.xp, self.arrays.dtype
        weight = step / (step + MEMORY * control.usual_step)
        share = weight.astype(dtype)[:, None]
        # A step that a kept time cut short says less of what is needed, and its errors may be mere rounding.
        effective = xp.maximum(step, planned / 4).astype(dtype)[:, None]
        inverse_square = (
            control.inverse_square
            + (xp.minimum(excess, GROSS) / (effective * effective) - control.inverse_square) / SMOOTHING
        )
        # Once every unit has slowed down, the memory of a large transient would hide the errors in a faint noise.
        activity = (motion.speed + control.diffusion / motion.length) / (control.speed + self.arrays.tiny)
        fade = xp.minimum(STALE * activity.max(axis=1, keepdims=True), 1)
        remembered = xp.maximum(fade, 0.5) * control.speed
        return ControlState(
            control.turn + 1,
            control.usual_step + xp.maximum(weight, (step > control.usual_step) / 2) * (step - control.usual_step),
            remembered + share * (motion.speed - remembered),
            control.diffusion + share * (motion.diffusion - control.diffusion),
            inverse_square,
        )

    def next_step(self, control: ControlState) -> Array:
        return 1 / self.xp.sqrt(control.inverse_square.max(axis=1) + self.arrays.tiny)
