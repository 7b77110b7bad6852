"""Raising or lowering one measure, over the images at which another has a given value.

A model's gradient has spikes wherever a unit is near 0 under a power below 1, so a step along it is no way back to the
level. Scaling the distortion is. Each step therefore has two parts: Adam's, along the gradient that the changed
measure has once that scaling is allowed for, and then the scaling.
"""

from dataclasses import dataclass

import numpy as np

from neurospec.errors import NumericalError
from neurospec.synthesis.measures import Measure
from neurospec.synthesis.pictures import as_saved
from neurospec.synthesis.resuming import Rounds, State

ROUND = 20
FIRST_RATE, LAST_RATE = 0.2, 0.2 / 8  # of the noise's standard deviation
GAIN = 0.01  # a round that changes the logarithm of the loss by less than this halves the rate
MOMENTUM, MEMORY = 0.8, 0.99
HELD = 1e-3  # the share of its loss by which the held measure may miss its level
GROWTH_RANGE = (0.5, 4)  # of d log(loss) / d log(scale), which is 2 for a squared distance
WIDENINGS = 12


@dataclass(frozen=True)
class LevelSet:
    held: Measure
    level: float
    changed: Measure
    worse: bool

    def beginning(self, codes: np.ndarray, noise: float) -> State:
        adam = {"velocity": np.zeros_like(codes), "power": np.zeros_like(codes), "growths": np.zeros(2)}
        return adam | {"codes": codes, "best": codes, "score": -np.inf, "rate": FIRST_RATE, "noise": noise}

    def advance(self, rounds: Rounds, before: State) -> State:
        state = dict(before)
        for _ in range(min(ROUND, rounds.steps - before["steps"])):
            state["steps"] += 1
            rounds.on_step(1)
            try:
                self._step(state)
            except NumericalError:  # the model has no response there
                if state["steps"] == 1:
                    raise
                state |= {"codes": state["best"], "velocity": 0 * state["velocity"]}
                break
        if state["score"] < before["score"] + GAIN:
            state["rate"] /= 2
        return state | {"has_ended": state["rate"] < LAST_RATE}

    def _step(self, state: State) -> None:
        codes, reference = state["codes"], self.held.reference
        (held, held_slope), (changed, slope) = (_in_logs(each, codes) for each in (self.held, self.changed))
        outward = np.where((codes > 0) & (codes < 1), codes - reference, 0)
        growths = np.array([np.vdot(held_slope, outward), np.vdot(slope, outward)])
        state["growths"] = MOMENTUM * state["growths"] + (1 - MOMENTUM) * growths
        held_growth, growth = state["growths"] / (1 - MOMENTUM ** state["steps"])
        exchange = growth / max(held_growth, 0.01)
        excess, way = held - np.log(self.level), 1 if self.worse else -1
        score = way * (changed - exchange * excess) - abs(excess)
        if score > state["score"]:
            state |= {"best": codes, "score": score}

        gradient = way * (slope - exchange * held_slope)
        state["velocity"] = MOMENTUM * state["velocity"] + (1 - MOMENTUM) * gradient
        state["power"] = MEMORY * state["power"] + (1 - MEMORY) * gradient**2
        size = np.sqrt(state["power"] / (1 - MEMORY ** state["steps"]))
        move = state["rate"] * state["noise"] * state["velocity"] / (size + size.mean() + np.finfo(float).tiny)
        scale = np.exp(np.clip(-excess / np.clip(held_growth, *GROWTH_RANGE), -1, 1))
        state["codes"] = np.clip(reference + scale * (codes + move - reference), 0, 1)

    def restored(self, codes: np.ndarray) -> np.ndarray:
        """The image as saved, with its distortion scaled so that the held measure is as near its level as can be."""
        from scipy.optimize import brentq

        reference, misses = self.held.reference, dict[float, float]()

        def scaled(logarithm: float) -> np.ndarray:
            return as_saved(reference + np.exp(logarithm) * (codes - reference))

        def miss(logarithm: float) -> float:
            if logarithm not in misses:
                misses[logarithm] = self.held.loss(scaled(logarithm)) / self.level - 1
            return 0 if abs(misses[logarithm]) < HELD / 10 else misses[logarithm]

        for widening in range(WIDENINGS):
            end = -miss(0) * 2**widening
            if miss(0) * miss(end) <= 0:
                brentq(miss, 0, end, xtol=1e-7, disp=False)
                break
            if abs(end) > 1:
                break
        return scaled(min(misses, key=lambda logarithm: abs(misses[logarithm])))


def _in_logs(measure: Measure, codes: np.ndarray) -> tuple[float, np.ndarray]:
    loss, gradient = measure.with_gradient(codes)
    loss = max(loss, float(np.finfo(np.float32).tiny))
    return float(np.log(loss)), gradient.astype(float) / loss
