"""The classic phenomena of spatial vision. An effect counts from 1 dB, in the direction that people show."""

import numpy as np

from neurospec.lab.scoring.subject import STANDARD, Experiment, Mark, Measure, Subject

PRESENT = (1.0, np.inf)
PEDESTALS = np.array([0.5, 1, 1.5, 2.25])  # in thresholds
HIGH_PEDESTALS = np.array([0.1, 0.4])
MOST_FACILITATION = 30  # dB. A greater fall on a mask comes from a jump in the response
JUMPS = Mark(np.nan, f"On a mask, the threshold falls by over {MOST_FACILITATION} dB, as when the response jumps.")


def _gabor(frequency: float, sigma: float = 0.5, orientation: float = 0) -> str:
    return f"gabor:frequency={frequency},sigma={sigma},orientation={orientation}"


def _detection(subject: Subject) -> list[float]:
    patterns = [*map(_gabor, (1, 2, 4, 8, 16)), _gabor(16, orientation=45), _gabor(4, 0.125), STANDARD]
    low, *middle, high, oblique, small, dim = subject.thresholds(patterns, background=[0.5] * 7 + [0.05])
    standard = middle[1]
    matched = subject.matches(_gabor(16), STANDARD, 0.2)[0] - 20 * np.log10(0.2)
    return [
        min(low, high) - min(middle),
        oblique - high,
        small - standard,
        abs(dim - standard),
        abs(high - standard) - abs(matched),
    ]


def _masking(subject: Subject) -> list[float | Mark]:
    masks = [None, "grating:frequency=4,contrast=0.3", "grating:frequency=4,contrast=0.3,orientation=90"]
    alone, parallel, orthogonal = subject.thresholds(STANDARD, masks=masks)
    near = np.minimum(PEDESTALS * 10 ** (alone / 20), 0.5)
    *dip, weak, strong = subject.thresholds(STANDARD, pedestals=np.r_[near, HIGH_PEDESTALS])
    slope = (strong - weak) / (20 * np.log10(HIGH_PEDESTALS[1] / HIGH_PEDESTALS[0]))

    def unless_jumping(value: float, *thresholds: float) -> float | Mark:
        return JUMPS if np.isfinite(alone) and min(thresholds) < alone - MOST_FACILITATION else value

    return [
        unless_jumping(alone - min(dip), *dip),
        unless_jumping(slope, weak, strong),
        unless_jumping(orthogonal - alone, orthogonal),
        unless_jumping(parallel - orthogonal, parallel, orthogonal),
    ]


def _effect(name: str, meaning: str, bounds: tuple[float, float] = PRESENT) -> Measure:
    return Measure(name, meaning, "dB", bounds, decimals=1)


DETECTION = [
    _effect("Band-pass sensitivity", "The lesser rise in threshold from the peak to 1 and to 16 cycles a degree"),
    _effect("Oblique effect", "The rise in threshold at 16 cycles a degree, from vertical to 45°"),
    _effect("Spatial summation", "The rise in threshold as σ shrinks from 0.5° to 0.125°"),
    _effect("Weber's law", "The change in threshold contrast at a tenth of the light", (-np.inf, 3)),
    _effect("Contrast constancy", "How much nearer 16 is to 4 cycles a degree in a match to 0.2 than at threshold"),
]
MASKING = [
    _effect("Dipper", "The greatest fall in threshold on pedestals of 0.5 to 2.25 thresholds"),
    Measure("Masking slope", "The log-log slope of threshold between pedestals of 0.1 and 0.4", bounds=(0.5, 1)),
    _effect("Cross-orientation masking", "The rise in threshold on an orthogonal grating of contrast 0.3"),
    _effect("Tuned masking", "The further rise when that grating is parallel"),
]
EXPERIMENTS = {"detection": Experiment(DETECTION, _detection), "masking": Experiment(MASKING, _masking)}
