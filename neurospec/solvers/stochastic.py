"""Time steps for a drift with white noise, in Itô's sense.

The scheme is Platen's explicit one of weak order 2, with all the noises of a step moved at once by random signs.
Where one unit's state sets the strength of another's noise, that leaves third moments of first order.
"""

from functools import partial

import numpy as np
import sympy

from neurospec.compiler.staging import Fields
from neurospec.operators.algebra import Stack
from neurospec.operators.arrays import Array
from neurospec.operators.random import Key, normals_and_signs
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.methods import EULER
from neurospec.solvers.pacing import GROSS, Motion, Pace, Pacer
from neurospec.solvers.solver import choose
from neurospec.solvers.stepping import Path, Stepper
from neurospec.symbolic import primitives as p
from neurospec.symbolic.noise import noise_term

FIRST_STEP = 1e-6
RESTART = 16  # what a new frame or a switch in time divides the step by, since the rates may have changed
AHEAD = 5  # standard deviations of a step, within which a jump in the noise's strength shortens the step
WARY_GROWTH = 1.25  # of the step, where there are such jumps: one look ahead tries only one direction
FINEST = 0.01  # times the accuracy: the shortest step that changes in the noise can ask for, over the time so far


class NoisyStepper(Stepper):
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
        self.pacer = Pacer(dynamics, accuracy)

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
        # Equal steps to the next kept time err less than long ones and a remnant.
        even = longest if self.fixed_step else longest / xp.maximum(xp.ceil(longest / path.step), 1)
        step, is_crossing = self.clear_step(path, even)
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
        motion = Motion(length, state, path.drift, jolt, speed, diffusion, *changes)
        excess = self.pacer.excess(pace, motion) + 0 * (drift + new)
        worst = excess.max(axis=1)
        # A jump in the drift looks gross at any length, unless the unit's own noise hides it in a short enough step.
        is_hidden = ((excess > GROSS) & (variance > 0)).any(axis=1)
        is_instant = is_crossing | (step < xp.where(is_hidden, 1e-7, 1e-3) * pace.usual_step)
        is_accepted = ~is_near_bound & ((worst <= GROSS) | (is_instant & xp.isfinite(worst)))
        pace = self.pacer.after(pace, motion, excess, step, path.step)
        allowed = xp.maximum(path.step, (WARY_GROWTH if self.has_bounds else 4) * step)
        wanted = xp.minimum(self.pacer.next_step(pace), allowed)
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
        return (4 * change * change > self.xp.maximum(variance, self.pacer.field_means(variance))).any(axis=1)
