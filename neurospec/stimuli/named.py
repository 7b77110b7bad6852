"""Synthetic stimuli from text such as `grating:frequency=4,contrast=0.5`."""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli import apertures, patterns
from neurospec.stimuli.illusions import ILLUSIONS
from neurospec.stimuli.light import grey_light
from neurospec.stimuli.motion import MovingPattern, motion_parameters
from neurospec.stimuli.movies import DEFAULT_CLIPS
from neurospec.stimuli.options import choice
from neurospec.stimuli.scene import QUANTITIES
from neurospec.stimuli.sets import Block, Origin, Shape, Stimuli, patch_count, patch_shape, whole_number

DEFAULT_COUNT = 256
PATTERNS: dict[str, Callable[..., np.ndarray]] = {
    "grating": patterns.grating,
    "gabor": patterns.gabor,
    "plaid": patterns.plaid,
    "white_noise": patterns.white_noise,
    "pink_noise": patterns.pink_noise,
    "dead_leaves": patterns.dead_leaves,
    "disc": apertures.disc,
    "annulus": apertures.annulus,
    "centre_surround": apertures.centre_surround,
    **ILLUSIONS,
}


def pattern_name(text: str) -> str:
    """The name before the colon, spelt as in `PATTERNS`."""
    return re.sub(r"[-\s]+", "_", text.partition(":")[0].strip().lower())


class Synthetic(Stimuli):
    """See `synthetic`."""

    quantities = QUANTITIES[:3]

    def __init__(
        self, text: str, shape: Shape, count: int | None, seed: int, samples_per_degree: float,
        frame_rate: float | None = None,
    ) -> None:  # fmt: skip
        self.text, self.name = text, choice("synthetic stimulus", pattern_name(text), list(PATTERNS))
        self.shape, self.seed = patch_shape(shape), whole_number("seed", seed, 0)
        self.samples_per_degree = float(samples_per_degree)
        defaults, settings = _defaults(self.name), given_settings(text)
        self.parameters = {key: settings.get(key, default) for key, default in defaults.items()}
        self.motion = {key: value for key, value in settings.items() if key not in defaults}
        if frame_rate is not None:
            self.motion.setdefault("frame_rate", frame_rate)
        self.random = _is_random(self.name)
        usual = 1 if not self.random else DEFAULT_CLIPS if self.motion else DEFAULT_COUNT
        self.count = patch_count(usual if count is None else count)
        self.draw(0)  # so that a bad value is refused now

    def __len__(self) -> int:
        return self.count

    @property
    def scene_names(self) -> list[str]:
        return [self.text]

    @property
    def origin(self) -> Origin:
        return Origin(*np.zeros((3, self.count), int))

    @property
    def provenance(self) -> dict[str, Any]:
        return {
            "sampling": "synthetic",
            "count": self.count,
            "shape": list(self.shape),
            "seed": self.seed,
            "files": [],
            "assumptions": {},
            "pattern": self.name,
            "parameters": self.parameters,
            "samples_per_degree": self.samples_per_degree,
        }

    def varied(self, changes: Mapping[str, float]) -> Stimuli:
        text, rate = with_settings(self.text, changes), self.motion.get("frame_rate")
        return synthetic(text, self.shape, self.count, self.seed, self.samples_per_degree, rate)

    def pieces(self, quantities: tuple[str, ...], most: int) -> Iterator[Block]:
        return self.pieces_at(np.arange(self.count), quantities, most)

    def pieces_at(self, places: np.ndarray, quantities: tuple[str, ...], most: int) -> Iterator[Block]:
        for start in range(0, len(places), most):
            luminance = np.array([self.draw(number) for number in places[start : start + most].tolist()])
            yield grey_light(luminance, quantities)

    def draw(self, number: int, refreshes: int = 0, **changes: float) -> np.ndarray:
        seed = {"seed": (self.seed, number, *[refreshes] * (refreshes > 0))} if self.random else {}
        return PATTERNS[self.name](self.shape, self.samples_per_degree, **self.parameters | changes, **seed)


def _defaults(name: str) -> dict[str, Any]:
    signature = inspect.signature(PATTERNS[name]).parameters
    return {key: p.default for key, p in signature.items() if p.kind is p.KEYWORD_ONLY and key != "seed"}


def _is_random(name: str) -> bool:
    return "seed" in inspect.signature(PATTERNS[name]).parameters


def given_settings(text: str) -> dict[str, float]:
    """The numbers that a pattern's text gives, by name."""
    name, settings = pattern_name(text), {}
    known = [*_defaults(name), *motion_parameters(_defaults(name), _is_random(name))]
    for item in filter(str.strip, re.split("[,;]", text.partition(":")[2])):
        key, equals, value = item.partition("=")
        if not equals:
            raise InputError(f"In {text!r}, {item.strip()!r} is not of the form name=number. Decimals take a point.")
        key = choice(f"parameter of {pattern_name(text)}", key.replace("-", "_"), known)
        if key in settings:
            raise InputError(f"In {text!r}, {key} is given twice.")
        try:
            settings[key] = float(value)
        except ValueError:
            settings[key] = math.nan
        if not math.isfinite(settings[key]):
            raise InputError(f"In {text!r}, {key} must be a finite number, not {value.strip()!r}.")
    return settings


def pattern_parameters(text: str) -> list[str]:
    """The parameters of a named pattern. Anything else, such as a file, has none."""
    return list(_defaults(pattern_name(text))) if pattern_name(text) in PATTERNS else []


def with_settings(text: str, changes: Mapping[str, float]) -> str:
    """A pattern's text, with these numbers in it.

    >>> with_settings("gabor:frequency=8,contrast=0.3", {"contrast": 0.1})
    'gabor:frequency=8.0,contrast=0.1'
    """
    settings = given_settings(text) | dict(changes)
    return f"{pattern_name(text)}:{','.join(f'{key}={value}' for key, value in settings.items())}"


def synthetic(
    text: str,
    shape: Shape = (40, 40),
    count: int | None = None,
    seed: int = 0,
    samples_per_degree: float = 64,
    frame_rate: float | None = None,
) -> Stimuli:
    """Make samples of a synthetic pattern from its name and parameters.

    Args:
        text: The pattern, written as `"name:parameter=value,..."`. The names are the keys of `PATTERNS`, and the
            parameters are the keywords of its functions. To make a movie, add `drift`, `mask_drift`, `flicker` or
            `refresh` in hertz, a `frame_rate`, or a `duration` in seconds.
        shape: The rows and columns of each sample, or one number for a square.
        count: The number of samples. By default there is one of a fixed pattern, 256 of a random one, and 8 of a random
            movie.
        seed: The seed of a random pattern.
        samples_per_degree: The pixels in a degree of visual angle.
        frame_rate: Frames a second, unless the text gives them. With it, the pattern is a movie. A movie has 120 by
            default.

    Returns:
        `Stimuli`, or a `Movie` if the pattern changes in time.

    Example:
        >>> from neurospec.stimuli import synthetic
        >>> synthetic("gabor:frequency=8,contrast=0.3").array().shape
        (1, 40, 40)
        >>> synthetic("grating:drift=4,duration=0.5")
        <Movie: 1 of 40×40, 60 frames, 0.5 s>
    """
    still = Synthetic(text, shape, count, seed, samples_per_degree, frame_rate)
    return MovingPattern(still, still.draw, still.parameters, still.motion) if still.motion else still
