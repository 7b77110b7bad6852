"""Time steps for a drift with white noise, in Itô's sense.

The scheme is Platen's explicit one of weak order 2, with all the noises of a step moved at once by random signs.
Where one unit's state sets the strength of another's noise, that leaves third moments of first order.
A step's length follows from the steps before it, and not from its own draws, which would bias the moments.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import sympy

from neurospec.compiler.staging import Fields
from neurospec.operators.algebra import Stack
from neurospec.operators.arrays import Array
from neurospec.operators.random import Key, normals_and_signs
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.methods import EULER
from neurospec.solvers.solver import choose
from neurospec.solvers.stepping import Path, Stepper
from neurospec.symbolic import primitives as p
from neurospec.symbolic.noise import noise_term

FIRST_STEP = 1e-6
GROSS = 100.0  # a step whose squared error is this many times what is allowed is taken again, with the same draws
MEMORY = 8  # steps over which a unit's usual motion is averaged
STALE = 2  # times the present squared drift, above which that average is forgotten sooner
SMOOTHING = 4  # steps over which its need for short steps is averaged
SHARED = 1e-2  # of its field's mean squared drift, which a unit without noise borrows in case it is at rest
RESTART = 16  # what a new frame or a switch in time divides the step by, since the rates may have changed
AHEAD = 5  # standard deviations of a step, within which a jump in the noise's strength shortens the step
WARY_GROWTH = 1.25  # of the step, where there are such jumps: one look ahead tries only one direction
FINEST = 0.01  # times the accuracy: the shortest step that changes in the noise can ask for, over the time so far


class Pace(NamedTuple):
    """What sets the next step. Averages are over time, so that a burst of short steps cannot move them far."""

    turn: Array  # the count of accepted steps, which numbers the draws
    usual_step: Array
    speed: Array  # each unit's mean squared drift
    diffusion: Array  # and the variance that its noise adds in unit time
    haste: Array  # for each unit, one over the square of the step that it needs


class NoisyStepper(Stepper):
    """`accuracy` is the relative error in the variance of a linear unit."""

    def __init__(self, dynamics: Dynamics, accuracy: float, fixed_step: float | None, capacity: int) -> None:
        super().__init__(dynamics, EULER, accuracy, fixed_step, is_settling=False, capacity=capacity)
        node = dynamics.node
        terms = [
            noise_term(node.expanded(node.inlined(d, node.delays)), node.white_noises) for d in node.drifts.values()
        ]
        self.function, self.noise = dynamics.staged([list(node.drifts.values())], [terms], are_driven=True)
        self.is_additive = not sympy.Tuple(*terms).has(*node.states, *node.delays, p.TIME)
        jumps = p.calls_expanded(sympy.Tuple(*terms)).atoms(p.Greater, p.GreaterEqual, p.Sign, p.Side)
        self.has_bounds = any(jump.has(*node.states) for jump in jumps)
        self.noises = Stack([dynamics.scope.space(name) for name in node.white_noises])
        self.streams = [node.draws[name].stream for name in node.white_noises]
        self.silence = [np.zeros((1, *space.shape), self.arrays.dtype) for space in self.noises.spaces]
        self.reach = 2 * accuracy**0.5  # the step times the fastest rate

    def start(self, inputs: Fields, count: int) -> Path:
        path = super().start(inputs, count)
        step, zeros = path.time + (self.fixed_step or FIRST_STEP), 0 * abs(path.state)
        return path._replace(step=step, pace=Pace(path.steps, step, zeros, zeros, zeros))

    def with_inputs(self, path: Path, inputs: Fields) -> Path:
        path = super().with_inputs(path, inputs)
        return path if self.fixed_step else path._replace(step=path.step / RESTART)

    def driving(self, path: Path, state: Array, time: Array, noises: Fields | None = None) -> Fields:
        return [*super().driving(path, state, time), *(noises or self.silence)]

    def advance(self, path: Path, longest: Array = np.inf) -> Path:
        xp, state, pace = self.xp, path.state, path.pace
        step, is_crossing = self.clear_step(path, longest)
        time, length = path.time + step, step.astype(state.dtype)[:, None]
        normals, signs = self._draws(path)
        kick = partial(self._kick, path, xp.sqrt(length))
        drifted = state + length * path.drift
        jolt = kick(state, path.time, normals)
        if self.fixed_step:
            arrived = self.arrived(path, drifted + jolt, self.drift(path, drifted + jolt, time), step, [])
            return arrived._replace(steps=path.steps + 1, fault=arrived.state, pace=pace._replace(turn=pace.turn + 1))

        quiet, pushed = self.drift(path, drifted, time), self.drift(path, drifted + jolt, time)
        new = state + length * (path.drift + pushed) / 2 + jolt
        variance, unevenness, is_near_bound = jolt * jolt, 0 * jolt, np.False_
        if not self.is_additive:
            aside = kick(state, path.time, signs)
            skews = [sign * (normal * normal - 1) for normal, sign in zip(normals, signs, strict=True)]
            above = kick(drifted + aside, time, [normal + skew for normal, skew in zip(normals, skews, strict=True)])
            below = kick(drifted - aside, time, [normal - skew for normal, skew in zip(normals, skews, strict=True)])
            new = new + (above + below - 2 * jolt) / 4
            is_fine = step <= FINEST * self.accuracy * (path.time + longest)
            unevenness = xp.where(is_fine[:, None], 0, kick(new, time, signs) - aside)
            variance = aside * aside
            if self.has_bounds:
                ahead = [kick(drifted + side * aside, path.time, signs) - aside for side in (AHEAD, -AHEAD)]
                is_near_bound = self._meets_jump(xp.maximum(*map(abs, ahead)), variance) & ~is_fine
        drift = self.drift(path, new, time)

        speed, diffusion = (path.drift * path.drift + pushed * pushed) / 2, variance / length
        changes = quiet - path.drift, pushed - quiet, unevenness / length
        excess = self._excess_by_unit(path, length, changes, speed, diffusion, jolt) + 0 * (drift + new)
        worst = excess.max(axis=1)
        # A jump in the drift looks gross at any length, unless the unit's own noise hides it in a short enough step.
        is_hidden = ((excess > GROSS) & (variance > 0)).any(axis=1)
        is_instant = is_crossing | (step < xp.where(is_hidden, 1e-7, 1e-3) * pace.usual_step)
        is_accepted = ~is_near_bound & ((worst <= GROSS) | (is_instant & xp.isfinite(worst)))
        weight = step / (step + MEMORY * pace.usual_step)
        share = weight.astype(state.dtype)[:, None]
        # A step that a kept time cut short says less of what is needed, and its errors may be mere rounding.
        planned = xp.maximum(step, path.step / 4).astype(state.dtype)[:, None]
        haste = pace.haste + (xp.minimum(excess, GROSS) / (planned * planned) - pace.haste) / SMOOTHING
        # Once every unit has slowed down, the memory of a large transient would hide the errors in a faint noise.
        motion = (speed + pace.diffusion / length) / (pace.speed + self.arrays.tiny)
        fade = xp.minimum(STALE * motion.max(axis=1, keepdims=True), 1)
        remembered = xp.maximum(fade, 0.5) * pace.speed
        pace = Pace(
            pace.turn + 1,
            pace.usual_step + xp.maximum(weight, (step > pace.usual_step) / 2) * (step - pace.usual_step),
            remembered + share * (speed - remembered),
            pace.diffusion + share * (diffusion - pace.diffusion),
            haste,
        )
        allowed = xp.maximum(path.step, (WARY_GROWTH if self.has_bounds else 4) * step)
        wanted = xp.minimum(1 / xp.sqrt(haste.max(axis=1) + self.arrays.tiny), allowed)
        wanted = xp.where(is_crossing, xp.minimum(wanted, pace.usual_step / RESTART), wanted)
        arrived = self.arrived(path, new, drift, step, [])._replace(step=wanted, pace=pace)
        return choose(is_accepted, arrived, path._replace(step=step / 4))._replace(
            steps=path.steps + 1,
            fault_step=xp.where(xp.isfinite(worst), path.fault_step, path.steps + 1),
            fault=choose(xp.isfinite(worst), path.fault, xp.where(xp.isfinite(new), new, drifted + jolt)),
        )

    def _draws(self, path: Path) -> tuple[list[Array], list[Array]]:
        """A normal value and a sign for each unit of each noise."""
        key = Key(*(word[:, 0, 0] for word in path.inputs[-2:]))
        normals, signs = [], []
        for stream, space in zip(self.streams, self.noises.spaces, strict=True):
            normal, sign = normals_and_signs(self.arrays, key.named(stream), path.pace.turn, space.size)
            normals.append(normal.reshape(-1, *space.shape))
            signs.append(sign.reshape(-1, *space.shape))
        return normals, signs

    def _kick(self, path: Path, root_of_step: Array, state: Array, time: Array, noises: Fields) -> Array:
        return root_of_step * self.noise(state, path.context, time, self.driving(path, state, time, noises))

    def _meets_jump(self, change: Array, variance: Array) -> Array:
        """Whether a unit's noise would change by half of its own strength, and of that which its field has."""
        return (4 * change * change > self.xp.maximum(variance, self._field_means(variance))).any(axis=1)

    def _field_means(self, values: Array) -> Array:
        stack = self.dynamics.stack
        return stack.join([field.mean(axis=(1, 2), keepdims=True) for field in stack.split(values)], (len(values),))

    def _excess_by_unit(
        self, path: Path, length: Array, changes: tuple[Array, Array, Array], speed: Array, diffusion: Array,
        jolt: Array,
    ) -> Array:  # fmt: skip
        """The squared change within the step, as a multiple of what is allowed beside the unit's own motion.

        The changes are those of the drift along itself, of the drift by the noise, and of the noise's strength.
        Each allowance gives a linear unit the same step: `reach` times its time constant.
        """
        xp, reach = self.xp, self.reach
        speed, noise = xp.maximum(speed, path.pace.speed), xp.maximum(diffusion, path.pace.diffusion) / length
        rounding = 8 * np.finfo(self.arrays.dtype).eps * path.state / length
        borrowed = xp.where(noise > 0, 0, SHARED * self._field_means(speed))
        speed = speed + borrowed + rounding * rounding + self.arrays.tiny
        # A strength such as sqrt(x) changes by its own size in any step near 0, where it no longer matters.
        shared_noise = SHARED * self._field_means(noise)
        bend, push, unevenness = (change * change for change in changes)
        smooth = bend / (reach**2 * (speed + reach / 2 * noise))
        # `speed` includes the push, and `noise` may be more than this draw gave. Either would excuse a step of any
        # length in a unit that noise sets going.
        unpushed = xp.maximum(path.drift * path.drift, path.pace.speed) + bend + rounding * rounding
        unpushed = xp.where(noise > 0, xp.minimum(unpushed, speed), speed)
        drawn = xp.maximum(jolt * jolt / length, path.pace.diffusion) / length
        rough = push / (reach * (2 * unpushed + reach * drawn) + self.arrays.tiny)
        uneven = unevenness / (reach * (noise + shared_noise + reach * speed))
        excess = xp.maximum(xp.maximum(smooth, rough), uneven)
        return xp.minimum(excess, 2 * GROSS)  # it overflows where a unit at rest is set going, which is no fault
