"""Synthetic patterns that drift, flicker, or are drawn afresh."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli.light import grey_light
from neurospec.stimuli.movies import ROUNDING, Movie, checked_frame_rate, regular_edges
from neurospec.stimuli.sets import Block, Stimuli

FRAME_RATE, DURATION = 120.0, 1.0
PHASES = {"drift": "phase", "mask_drift": "mask_phase"}  # what each rate moves

Draw = Callable[..., np.ndarray]  # from a sample's number, how often it has been refreshed, and other parameters


def motion_parameters(parameters: Collection[str], is_random: bool) -> list[str]:
    """Those that can set a pattern with these parameters in motion."""
    drifts = [rate for rate, phase in PHASES.items() if phase in parameters]
    return [*drifts, *["flicker"] * ("mean" in parameters), *["refresh"] * is_random, "frame_rate", "duration"]


class MovingPattern(Movie):
    """Each frame is the pattern as it is when that frame begins. Without a stated duration it has no end."""

    def __init__(
        self, first: Stimuli, draw: Draw, parameters: Mapping[str, Any], motion: Mapping[str, float],
        at_least: float = DURATION,
    ) -> None:  # fmt: skip
        self.draw, self.parameters, self.motion = draw, parameters, motion
        self.frame_rate = checked_frame_rate(motion.get("frame_rate", FRAME_RATE))
        duration = motion.get("duration", at_least)
        if duration <= 0 or motion.get("refresh", 0) < 0:
            raise InputError(f"In {first.scene_names[0]!r}, the duration and the refresh rate must be positive.")
        for name in motion.keys() & {*PHASES, "flicker", "refresh"}:
            # At half the frame rate, a drifting grating only flickers.
            highest = self.frame_rate if name == "refresh" else self.frame_rate / 2
            if abs(motion[name]) > highest or (name in PHASES and abs(motion[name]) == highest):
                raise InputError(
                    f"A {name} of {motion[name]:g} Hz cannot be shown at {self.frame_rate:g} frames a second. "
                    "Raise frame_rate."
                )
        super().__init__(first, regular_edges(duration * self.frame_rate, self.frame_rate))

    @property
    def provenance(self) -> dict[str, Any]:
        return super().provenance | {"motion": {**self.motion, "frame_rate": self.frame_rate}}

    def lasting(self, seconds: float) -> Movie:
        if "duration" in self.motion:
            return super().lasting(seconds)
        frames = math.floor(seconds * self.frame_rate * (1 + ROUNDING)) + 1  # with one that begins just then
        return MovingPattern(self.first, self.draw, self.parameters, self.motion, frames / self.frame_rate)

    def frames(self, quantities: Sequence[str], samples: slice) -> Iterator[Block]:
        numbers = range(len(self))[samples]
        for time in self.times:
            yield grey_light(np.array([self._at(time, number) for number in numbers]), quantities)

    def _at(self, time: float, number: int) -> np.ndarray:
        phases = {
            phase: self.parameters[phase] - 360 * self.motion[rate] * time
            for rate, phase in PHASES.items()
            if rate in self.motion
        }
        refreshes = math.floor(self.motion.get("refresh", 0) * time * (1 + ROUNDING))
        luminance = self.draw(number, refreshes, **phases)
        if "flicker" not in self.motion:
            return luminance
        mean = self.parameters["mean"]
        return np.maximum(mean + (luminance - mean) * np.cos(2 * np.pi * self.motion["flicker"] * time), 0)
