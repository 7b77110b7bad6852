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
from neurospec.solvers.solver import choose
from neurospec.solvers.step_control import GROSS, ControlState, Motion, StepController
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
        self.controller = StepController(dynamics, accuracy)

    def start(self, inputs: Fields, count: int) -> Path:
        path = super().start(inputs, count)
        step, zeros = path.time + (self.fixed_step or FIRST_STEP), 0 * abs(path.state)
        return path._replace(step=step, control=ControlState(path.steps, step, zeros, zeros, zeros))

    def with_inputs(self, path: Path, inputs: Fields) -> Path:
        path = super().with_inputs(path, inputs)
        return path if self.fixed_step else path._replace(step=path.step / RESTART)

    def driving(self, path: Path, state: Array, time: Array, noises: Fields | None = None) -> Fields:
        return [*super().driving(path, state, time), *(noises or self.silence)]

    def advance(self, path: Path, longest: Array = np.inf) -> Path:
        xp, state, control = self.xp, path.state, path.control
        # Equal steps to the next kept time err less than long ones and a remnant.
        even = longest if self.fixed_step else longest / xp.maximum(xp.ceil(longest / path.step), 1)
        step, is_crossing = self.clear_step(path, even)
        time, length = path.time + step, step.astype(state.dtype)[:, None]
        normals, signs = self._draws(path)
        noise_term = partial(self._noise_term, path, xp.sqrt(length))
        drifted = state + length * path.drift
        increment = noise_term(state, path.time, normals)
        if self.fixed_step:
            arrived = self.arrived(path, drifted + increment, self.drift(path, drifted + increment, time), step, [])
            return arrived._replace(
                steps=path.steps + 1, fault=arrived.state, control=control._replace(turn=control.turn + 1)
            )

        quiet, noisy = self.drift(path, drifted, time), self.drift(path, drifted + increment, time)
        new = state + length * (path.drift + noisy) / 2 + increment
        variance, strength_change, is_near_bound = increment * increment, 0 * increment, np.False_
        if not self.is_additive:
            aside = noise_term(state, path.time, signs)
            skews = [sign * (normal * normal - 1) for normal, sign in zip(normals, signs, strict=True)]
            pairs = list(zip(normals, skews, strict=True))
            above = noise_term(drifted + aside, time, [normal + skew for normal, skew in pairs])
            below = noise_term(drifted - aside, time, [normal - skew for normal, skew in pairs])
            new = new + (above + below - 2 * increment) / 4
            is_fine = step <= FINEST * self.accuracy * (path.time + longest)
            strength_change = xp.where(is_fine[:, None], 0, noise_term(new, time, signs) - aside)
            variance = aside * aside
            if self.has_bounds:
                ahead = [noise_term(drifted + side * aside, path.time, signs) - aside for side in (AHEAD, -AHEAD)]
                is_near_bound = self._meets_jump(xp.maximum(*map(abs, ahead)), variance) & ~is_fine
        drift = self.drift(path, new, time)

        speed, diffusion = (path.drift * path.drift + noisy * noisy) / 2, variance / length
        changes = quiet - path.drift, noisy - quiet, strength_change / length
        motion = Motion(length, state, path.drift, increment, speed, diffusion, *changes)
        excess = self.controller.excess(control, motion) + 0 * (drift + new)
        worst = excess.max(axis=1)
        # A jump in the drift looks gross at any length, unless the unit's own noise hides it in a short enough step.
        is_hidden = ((excess > GROSS) & (variance > 0)).any(axis=1)
        is_instant = is_crossing | (step < xp.where(is_hidden, 1e-7, 1e-3) * control.usual_step)
        is_accepted = ~is_near_bound & ((worst <= GROSS) | (is_instant & xp.isfinite(worst)))
        control = self.controller.after(control, motion, excess, step, path.step)
        allowed = xp.maximum(path.step, (WARY_GROWTH if self.has_bounds else 4) * step)
        wanted = xp.minimum(self.controller.next_step(control), allowed)
        wanted = xp.where(is_crossing, xp.minimum(wanted, control.usual_step / RESTART), wanted)
        arrived = self.arrived(path, new, drift, step, [])._replace(step=wanted, control=control)
        return choose(is_accepted, arrived, path._replace(step=step / 4))._replace(
            steps=path.steps + 1,
            fault_step=xp.where(xp.isfinite(worst), path.fault_step, path.steps + 1),
            fault=choose(xp.isfinite(worst), path.fault, xp.where(xp.isfinite(new), new, drifted + increment)),
        )

    def _draws(self, path: Path) -> tuple[list[Array], list[Array]]:
        """A normal value and a sign for each unit of each noise."""
        key = Key(*(word[:, 0, 0] for word in path.inputs[-2:]))
        normals, signs = [], []
        for stream, space in zip(self.streams, self.noises.spaces, strict=True):
            normal, sign = normals_and_signs(self.arrays, key.named(stream), path.control.turn, space.size)
            normals.append(normal.reshape(-1, *space.shape))
            signs.append(sign.reshape(-1, *space.shape))
        return normals, signs

    def _noise_term(self, path: Path, root_of_step: Array, state: Array, time: Array, noises: Fields) -> Array:
        return root_of_step * self.noise(state, path.context, time, self.driving(path, state, time, noises))

    def _meets_jump(self, change: Array, variance: Array) -> Array:
        """Whether a unit's noise would change by half of its own strength, and of that which its field has."""
        return (4 * change * change > self.xp.maximum(variance, self.controller.field_means(variance))).any(axis=1)
