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


class Pace(NamedTuple):
    """What sets the next step. Averages are over time, so that a burst of short steps cannot move them far."""

    turn: Array  # the count of accepted steps, which numbers the draws
    usual_step: Array
    speed: Array  # each unit's mean squared drift
    diffusion: Array  # and the variance that its noise adds in unit time
    haste: Array  # for each unit, one over the square of the step that it needs


class Motion(NamedTuple):
    """What one step did to each unit."""

    length: Array  # (sample, 1)
    state: Array  # at its start, like the drift
    drift: Array
    jolt: Array  # what the noise added
    speed: Array  # the mean squared drift
    diffusion: Array
    bend: Array  # the change of the drift along itself
    push: Array  # and by the noise
    unevenness: Array  # the change in the noise's strength, as a drift


class Pacer:
    """`accuracy` is the relative error in the variance of a linear unit."""

    def __init__(self, dynamics: Dynamics, accuracy: float) -> None:
        self.stack, self.arrays, self.xp = dynamics.stack, dynamics.arrays, dynamics.arrays.xp
        self.reach = 2 * accuracy**0.5  # the step times the fastest rate

    def field_means(self, values: Array) -> Array:
        means = [field.mean(axis=(1, 2), keepdims=True) for field in self.stack.split(values)]
        return self.stack.join(means, (len(values),))

    def excess(self, pace: Pace, motion: Motion) -> Array:
        """Each unit's squared change within the step, as a multiple of what is allowed beside its own motion.

        Each allowance gives a linear unit the same step: `reach` times its time constant.
        """
        xp, reach, length = self.xp, self.reach, motion.length
        speed, noise = xp.maximum(motion.speed, pace.speed), xp.maximum(motion.diffusion, pace.diffusion) / length
        rounding = 8 * np.finfo(self.arrays.dtype).eps * motion.state / length
        borrowed = xp.where(noise > 0, 0, SHARED * self.field_means(speed))
        speed = speed + borrowed + rounding * rounding + self.arrays.tiny
        # A strength such as sqrt(x) changes by its own size in any step near 0, where it no longer matters.
        shared_noise = SHARED * self.field_means(noise)
        bend, push, unevenness = (change * change for change in (motion.bend, motion.push, motion.unevenness))
        smooth = bend / (reach**2 * (speed + reach / 2 * noise))
        # `speed` includes the push, and `noise` may be more than this draw gave. Either would excuse a step of any
        # length in a unit that noise sets going.
        unpushed = xp.maximum(motion.drift * motion.drift, pace.speed) + bend + rounding * rounding
        unpushed = xp.where(noise > 0, xp.minimum(unpushed, speed), speed)
        drawn = xp.maximum(motion.jolt * motion.jolt / length, pace.diffusion) / length
        rough = push / (reach * (2 * unpushed + reach * drawn) + self.arrays.tiny)
        uneven = unevenness / (reach * (noise + shared_noise + reach * speed))
        excess = xp.maximum(xp.maximum(smooth, rough), uneven)
        return xp.minimum(excess, 2 * GROSS)  # it overflows where a unit at rest is set going, which is no fault

    def after(self, pace: Pace, motion: Motion, excess: Array, step: Array, planned: Array) -> Pace:
        """Once a step has been accepted. It may be shorter than was `planned`."""
        xp, dtype = self.xp, self.arrays.dtype
        weight = step / (step + MEMORY * pace.usual_step)
        share = weight.astype(dtype)[:, None]
        # A step that a kept time cut short says less of what is needed, and its errors may be mere rounding.
        telling = xp.maximum(step, planned / 4).astype(dtype)[:, None]
        haste = pace.haste + (xp.minimum(excess, GROSS) / (telling * telling) - pace.haste) / SMOOTHING
        # Once every unit has slowed down, the memory of a large transient would hide the errors in a faint noise.
        activity = (motion.speed + pace.diffusion / motion.length) / (pace.speed + self.arrays.tiny)
        fade = xp.minimum(STALE * activity.max(axis=1, keepdims=True), 1)
        remembered = xp.maximum(fade, 0.5) * pace.speed
        return Pace(
            pace.turn + 1,
            pace.usual_step + xp.maximum(weight, (step > pace.usual_step) / 2) * (step - pace.usual_step),
            remembered + share * (motion.speed - remembered),
            pace.diffusion + share * (motion.diffusion - pace.diffusion),
            haste,
        )

    def next_step(self, pace: Pace) -> Array:
        return 1 / self.xp.sqrt(pace.haste.max(axis=1) + self.arrays.tiny)
