"""An electrophysiologist's protocols. Each runs on all the units at once, with the grating that each prefers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from neurospec.lab import tuning_indices as index
from neurospec.lab.recording import Condition, Grating, Recorder, first_harmonic

ORIENTATION_STEP = 7.5  # degrees
STEPS_AN_OCTAVE = 4
CONTRASTS = np.geomspace(1 / 256, 1, 9)
TEST_CONTRAST = 0.25
MASK_CONTRASTS = np.array([0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4])
MASK_PHASES = (0, 90, 180, 270)  # the mask's own linear response cancels over these
SURROUND_ANGLES = np.array([-90, -60, -30, 0, 30, 60])
SIZES = 14
STRIPS = 12  # across the image, to find a receptive field
FINE_PHASES = 32


@dataclass(frozen=True, eq=False)
class Curve:
    """One tuning curve for each unit that was probed.

    Attributes:
        variable: the property of the stimulus that was varied.
        levels: the values that it took.
        responses: the responses, with the shape (unit, level).
    """

    variable: str
    levels: np.ndarray
    responses: np.ndarray


Findings = tuple[Curve, dict[str, Any]]  # and each index, by unit


def frequencies(recorder: Recorder) -> np.ndarray:
    """From half a cycle an image up to a step below the limit of the sampling, where a grating cannot drift."""
    steps = np.arange(int(STEPS_AN_OCTAVE * np.log2(max(recorder.shape)) + 1e-9), 0, -1)
    return recorder.sampling / 2 * 2.0 ** (-steps / STEPS_AN_OCTAVE)


@dataclass(eq=False)
class Population:
    """Units, each with the best grating found so far."""

    recorder: Recorder
    units: list[int]
    best: list[Grating]
    spontaneous: np.ndarray
    phases: int
    is_modulated: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        cycles = self.recorder.record(self.units, [[(best,)] for best in self.best], self.phases)[:, 0]
        self.is_modulated = ~(self._modulation_ratios(cycles) <= 1)

    def _modulation_ratios(self, cycles: np.ndarray) -> np.ndarray:
        """A rate cannot be negative, so a signed response stands for two rectified cells, and this is the larger."""
        ratios, heights = [], []
        for sign in (1, -1):
            rates = np.maximum(sign * cycles, 0)
            f0, f1 = rates.mean(axis=1) - np.maximum(sign * self.spontaneous, 0), abs(first_harmonic(rates))
            with np.errstate(divide="ignore", invalid="ignore"):
                ratios.append(f1 / np.maximum(f0, 0))
            heights.append(np.maximum(f0, f1))
        return np.where(heights[0] >= 0.99 * heights[1], *ratios)

    def respond(self, conditions: Sequence[Sequence[Condition]], averaged: int = 1) -> np.ndarray:
        """F1 of a modulated unit, and F0 less the spontaneous rate of any other, as (unit, condition).

        The responses to so many conditions in a row are averaged first.
        """
        cycles = self.recorder.record(self.units, conditions, self.phases)
        cycles = cycles.reshape(len(self.units), -1, averaged, cycles.shape[-1]).mean(axis=2)
        f0 = cycles.mean(axis=2) - self.spontaneous[:, None]
        return np.where(self.is_modulated[:, None], abs(first_harmonic(cycles)), f0)

    def vary(self, name: str, levels: np.ndarray) -> Curve:
        conditions = [[(best._replace(**{name: level}),) for level in levels] for best in self.best]
        return Curve(name, levels, self.respond(conditions))

    def refine(self, curve: Curve) -> None:
        """Take each unit's best level. One that is no better, beyond rounding, does not replace the last."""
        present = self.respond([[(best,)] for best in self.best])[:, 0]
        for place in np.flatnonzero(curve.responses.max(axis=1) > present + 1e-4 * abs(present)):
            level = curve.levels[np.argmax(curve.responses[place])]
            self.best[place] = self.best[place]._replace(**{curve.variable: level})

    def orientation(self) -> Findings:
        turn = self.recorder.turn
        curve = self.vary("orientation", np.arange(0, turn, ORIENTATION_STEP))
        peaks, widths = np.transpose([index.circular_peak_and_width(curve.levels, r, turn) for r in curve.responses])
        variances = np.array([index.circular_variance(curve.levels, row) for row in curve.responses])
        peaks[~(np.ptp(curve.responses, axis=1) > 1e-3 * curve.responses.max(axis=1))] = np.nan
        found = {"orientation": peaks % 180, "orientation_half_width": widths / 2, "circular_variance": variances}
        if self.recorder.drift:
            lost = np.array([index.share_lost(row[row.argmax() - len(row) // 2], row.max()) for row in curve.responses])
            found |= {"direction": np.where(lost > 1e-3, peaks, np.nan), "direction_index": lost}
        return curve, found

    def frequency(self) -> Findings:
        curve = self.vary("frequency", frequencies(self.recorder))
        peaks, widths = np.transpose([index.peak_and_width(np.log2(curve.levels), row) for row in curve.responses])
        return curve, {"frequency": 2**peaks, "frequency_bandwidth": widths}

    def contrast(self) -> Findings:
        curve = self.vary("contrast", CONTRASTS)
        halves, exponents = np.transpose([index.naka_rushton(CONTRASTS, row) for row in curve.responses])
        return curve, {"c50": halves, "contrast_exponent": exponents}

    def modulation(self) -> Findings:
        phases = max(FINE_PHASES, self.phases)
        cycles = self.recorder.record(self.units, [[(best,)] for best in self.best], phases)[:, 0]
        return Curve("phase", np.arange(phases) * 360 / phases, cycles), {"f1_f0": self._modulation_ratios(cycles)}

    def cross_orientation(self) -> Findings:
        def plaids(best: Grating) -> list[Condition]:
            test, mask = best._replace(contrast=TEST_CONTRAST), best._replace(orientation=best.orientation + 90)
            return [
                (test, mask._replace(contrast=contrast, phase=phase)) if contrast else (test,)
                for contrast in MASK_CONTRASTS
                for phase in MASK_PHASES
            ]

        responses = self.respond([plaids(best) for best in self.best], len(MASK_PHASES))
        equal = MASK_CONTRASTS.tolist().index(TEST_CONTRAST)
        lost = [index.share_lost(row[equal], row[0]) for row in responses]
        return Curve("mask contrast", MASK_CONTRASTS, responses), {"cross_orientation_suppression": lost}

    @cached_property
    def _centres(self) -> np.ndarray:
        """(unit, 2): the middle of the responses to strips of the best grating, to a tenth of a pixel."""
        found, pixel = [], 1 / self.recorder.sampling
        for axis, side in zip("xy", self.recorder.shape[::-1], strict=True):
            step = side * pixel / STRIPS
            places = step * np.arange(-STRIPS // 2 - 3, STRIPS // 2 + 4)
            strips = [{axis: place, "width": 1.5 * step, "contrast": 1.0} for place in places]
            responses = self.respond([[(best._replace(**strip),) for strip in strips] for best in self.best])
            weights = (np.maximum(responses, 0) / np.maximum(responses.max(axis=1, keepdims=True), 1e-300)) ** 4
            with np.errstate(invalid="ignore"):
                found.append(np.round(weights @ places / weights.sum(axis=1) / pixel, 1) * pixel)
        return np.transpose(found)

    def _centred(self) -> list[Grating]:
        """A unit that no strip drives has no known centre. It is shown the middle, and its results are NaN."""
        return [best._replace(x=x, y=y) for best, (x, y) in zip(self.best, np.nan_to_num(self._centres), strict=True)]

    def _where_centred(self, responses: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self._centres).any(axis=1, keepdims=True), np.nan, responses)

    def size(self) -> Findings:
        diameters = np.geomspace(2, np.hypot(*self.recorder.shape), SIZES) / self.recorder.sampling
        # The last is the whole image, wherever the unit lies in it.
        discs = [
            [*((centred._replace(outer=size),) for size in diameters[:-1]), (best,)]
            for centred, best in zip(self._centred(), self.best, strict=True)
        ]
        responses = self._where_centred(self.respond(discs))
        return Curve("diameter", diameters, responses), {
            "x": self._centres[:, 0],
            "y": self._centres[:, 1],
            "summation_field": [index.summation_field(diameters, row) for row in responses],
            "suppression_index": [index.share_lost(row[-1], row.max()) for row in responses],
        }

    def surround(self) -> Findings:
        sizes = self.size()[0]
        conditions = []
        for centred, responses in zip(self._centred(), sizes.responses, strict=True):
            diameter = sizes.levels[np.argmax(responses >= index.SUMMATION * responses.max())]
            centre, ring = centred._replace(outer=diameter), centred._replace(inner=diameter)
            turned = [ring._replace(orientation=ring.orientation + angle) for angle in SURROUND_ANGLES]
            conditions.append([(centre,), *((centre, surround) for surround in turned)])
        alone, *by_angle = self._where_centred(self.respond(conditions)).T
        lost = {
            angle: list(map(index.share_lost, row, alone)) for angle, row in zip(SURROUND_ANGLES, by_angle, strict=True)
        }
        curve = Curve("surround's angle", SURROUND_ANGLES, np.transpose(by_angle))
        return curve, {"parallel_surround_suppression": lost[0], "orthogonal_surround_suppression": lost[-90]}


PROTOCOLS: dict[str, Callable[[Population], Findings]] = {
    "orientation": Population.orientation,
    "frequency": Population.frequency,
    "contrast": Population.contrast,
    "modulation": Population.modulation,
    "size": Population.size,
    "cross_orientation": Population.cross_orientation,
    "surround": Population.surround,
}
