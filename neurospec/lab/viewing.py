"""What an observer is shown: background · (1 + mask + contrast · pattern)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import InputError, suggestion
from neurospec.files import note_inputs
from neurospec.model import Model
from neurospec.simulation.feed import declared_space
from neurospec.stimuli import PATTERNS, Stimuli
from neurospec.stimuli.light import daylight_cones
from neurospec.stimuli.movies import stills_needed
from neurospec.stimuli.named import Synthetic, given_settings, pattern_name, with_settings
from neurospec.stimuli.scene import QUANTITIES
from neurospec.stimuli.sets import Block, Origin

Size = tuple[int, ...] | None
HIGHEST_CONTRAST = 100.0  # for a pattern that only adds light
FAINT = 2.0**-7  # a named pattern is drawn at this contrast and scaled up, so that noise is not clipped at black


class Greys(Stimuli):
    """Images of luminance, in the colour of daylight, so that a model that takes cones can be shown them."""

    quantities = QUANTITIES[:3]

    def __init__(self, luminance: np.ndarray) -> None:
        self.luminance, self.shape = luminance, (luminance.shape[1], luminance.shape[2])

    def __len__(self) -> int:
        return len(self.luminance)

    @property
    def scene_names(self) -> list[str]:
        return ["array"]

    @property
    def origin(self) -> Origin:
        return Origin(*np.zeros((3, len(self)), int))

    @property
    def provenance(self) -> dict[str, Any]:
        return {"sampling": "array", "count": len(self), "shape": list(self.shape), "files": [], "assumptions": {}}

    def pieces(self, quantities: tuple[str, ...], most: int) -> Iterator[Block]:
        for start in range(0, len(self), most):
            luminance = self.luminance[start : start + most]
            piece = {"luminance": luminance, "white": np.tile(daylight_cones(), (len(luminance), 1))}
            if "cones" in quantities:
                piece["cones"] = luminance[:, None] * daylight_cones()[:, None, None]
            yield {name: piece[name] for name in quantities}


@dataclass(frozen=True, eq=False)
class Displays:
    """The conditions of an experiment, which `displays` makes. Each array has the conditions first.

    Attributes:
        patterns: the test patterns, as contrasts. A pattern is shown in one interval of a trial.
        masks: the masks with any pedestals, as contrasts. A mask is shown in both intervals.
        backgrounds: the luminance of each background, relative to white.
        are_greys: whether the images are turned into shades of daylight, for a model with several inputs.
    """

    patterns: np.ndarray
    masks: np.ndarray
    backgrounds: np.ndarray
    are_greys: bool

    def __len__(self) -> int:
        return len(self.patterns)

    def __getitem__(self, rows: Any) -> "Displays":
        return Displays(self.patterns[rows], self.masks[rows], self.backgrounds[rows], self.are_greys)

    @cached_property
    def limits(self) -> np.ndarray:
        """The contrast at which each display first reaches black."""
        most = [
            np.min((1 + mask[pattern < 0]) / -pattern[pattern < 0], initial=HIGHEST_CONTRAST)
            for pattern, mask in zip(self.patterns, self.masks, strict=True)
        ]
        return np.array(most)

    def at(self, contrasts: np.ndarray | float) -> Stimuli | np.ndarray:
        """Stimuli for `Model.simulate`."""
        each = (-1,) + (1,) * (self.patterns.ndim - 1)
        light = self.backgrounds.reshape(each) * (1 + self.masks + np.reshape(contrasts, each) * self.patterns)
        light = np.maximum(light, 0)  # at the limit, rounding can leave it just below
        return Greys(light) if self.are_greys else light

    def distinct_comparisons(self) -> tuple[np.ndarray, np.ndarray]:
        """The conditions whose masks or backgrounds differ, and for each condition its place among those."""
        places: dict[tuple[float, bytes], int] = {}
        keys = zip(self.backgrounds, (mask.tobytes() for mask in self.masks), strict=True)
        place = np.array([places.setdefault(key, len(places)) for key in keys])
        return np.unique(place, return_index=True)[1], place


def displays(
    model: Model, patterns: Any, background: Any = 0.5, masks: Any = None, pedestals: Any = 0, shape: Size = None
) -> Displays:
    """Describe the conditions of an experiment, for `threshold_data` and `choice_data`.

    Each of `patterns`, `background`, `masks` and `pedestals` gives one value for all the conditions, or one for each.

    Args:
        model: the model that will see them. It sets the size and the sampling of named patterns.
        patterns: one pattern or a list of them. Each is an array of contrasts in which 0 is the background, a .npy
            file of such arrays, or a named pattern without its contrast, such as "gabor:frequency=4".
        background: the luminance of the background, relative to white.
        masks: patterns that are shown in both intervals, in the same forms as `patterns`. A mask has its own contrast,
            as in "grating:contrast=0.2".
        pedestals: the contrast at which the pattern itself is shown in both intervals.
        shape: the rows and columns at which named patterns are drawn. By default they are those of the model's input.

    Returns:
        The conditions. Their `limits` are the highest contrasts that can be shown.

    Example:
        >>> import neurospec
        >>> shown = neurospec.lab.displays(neurospec.load("three_pixel"), [1, 0, -1], pedestals=[0, 0.25])
        >>> len(shown), shown.limits.tolist()
        (2, [1.0, 0.75])
    """
    tests = contrast_patterns(model, patterns, True, shape)
    size = tests.shape[1:]
    under = np.zeros((1, *size)) if masks is None else contrast_patterns(model, masks, False, size)
    if under.shape[1:] != tests.shape[1:]:
        raise InputError(f"The patterns have the shape {tests.shape[1:]}, and the masks {under.shape[1:]}.")
    levels, raised = per_condition("background", background), per_condition("pedestal", pedestals)
    if (levels <= 0).any():
        raise InputError(f"The background must be above 0, not {levels.min():g}.")
    counts = {"patterns": len(tests), "masks": len(under), "backgrounds": len(levels), "pedestals": len(raised)}
    count = max(counts.values())
    if set(counts.values()) - {1, count}:
        given = " and ".join(f"{number} {name}" for name, number in counts.items() if number > 1)
        raise InputError(f"There are {given}. Give one of each, or one for each condition.")
    if raised.any():
        under = under + raised.reshape(-1, *[1] * (tests.ndim - 1)) * tests
    if under.min() < -1 - 1e-9:
        raise InputError(f"A mask with its pedestal reaches a contrast of {under.min():.3g}, which is below black.")
    are_greys = tests.ndim == 3 and len(_sample_shape(model)) == 2 and len(model.graph.inputs) > 1
    whole = np.broadcast_to(tests, (count, *size)), np.broadcast_to(np.maximum(under, -1), (count, *size))
    return Displays(*whole, np.broadcast_to(levels, count), are_greys)


def per_condition(name: str, given: Any) -> np.ndarray:
    """A number or a list of them, as a flat array."""
    values = np.atleast_1d(given)
    if values.ndim > 1 or not values.size or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError(f"The {name} must be a finite number, or a list of them.")
    return values.astype(float)


def samples_per_degree(model: Model) -> float:
    """The sampling at which patterns are drawn for a model."""
    return model.spec.document.samples_per_degree_or_default


def _sample_shape(model: Model) -> tuple[int, ...]:
    """Of one pattern. A model of several inputs takes what a scene supplies, so its patterns are luminance."""
    inputs = list(model.spec.document.inputs.values())
    if not inputs:
        raise InputError(f"{model.name} has no input, so it cannot be shown a pattern.")
    if len(inputs) == 1:
        return declared_space(inputs[0]).user_shape
    return next((tuple(given.shape) for given in inputs if given.shape), ())


def contrast_patterns(model: Model, given: Any, is_test: bool, shape: Size = None) -> np.ndarray:
    """Patterns or masks, in any form that `displays` takes, as one array with the condition first."""
    is_list = isinstance(given, Sequence) and not isinstance(given, str)
    if is_list and any(item is None or isinstance(item, str | Path) for item in given):
        drawn = {id(item): contrast_patterns(model, item, is_test, shape) for item in given if item is not None}
        shapes = {values.shape[1:] for values in drawn.values()} or {shape or _sample_shape(model)}
        if len(shapes) > 1:
            raise InputError(f"The patterns differ in shape: {sorted(shapes)}.")
        blank = np.zeros((1, *shapes.pop()))
        return np.concatenate([drawn.get(id(item), blank) for item in given])
    if isinstance(given, str) and pattern_name(given) in PATTERNS:
        return _named(model, given, is_test, shape or _sample_shape(model))[None]
    if isinstance(given, str | Path):
        given = _stored(str(given))
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError("The patterns differ in shape.") from None
    if values.dtype.kind not in "biuf" or not values.size or not np.isfinite(values).all():
        raise InputError("A pattern or a mask is an array of finite numbers, a .npy file or a pattern's name.")
    dimensions = len(_sample_shape(model))
    if values.ndim not in (dimensions, dimensions + 1):
        raise InputError(f"{model.name} takes patterns such as {_sample_shape(model)}, not an array of {values.shape}.")
    return (values if values.ndim > dimensions else values[None]).astype(float, copy=False)


def settings_in(text: str) -> tuple[str, dict[str, float]]:
    """A named pattern's name, and the numbers that the text gives. A file has only its name."""
    if pattern_name(text) not in PATTERNS:
        return text, {}
    return pattern_name(text), given_settings(text)


def without_contrast(text: str) -> tuple[str, float]:
    """A pattern, and the contrast that its text gives. A file holds its own contrast.

    >>> without_contrast("gabor:contrast=0.3,frequency=4")
    ('gabor:frequency=4.0', 0.3)
    """
    name, given = settings_in(text)
    if name not in PATTERNS:
        return text, 1.0
    if "contrast" not in given:
        raise InputError(f"Give the contrast of {text!r}, as in {name}:contrast=0.3.")
    contrast = given.pop("contrast")
    return with_settings(name, given), contrast


def _stored(text: str) -> np.ndarray:
    """FILE.npy, or FILE.npy[n] for one of its patterns."""
    match = re.fullmatch(r"(.*\.npy)(?:\[(\d+)\])?", text, re.IGNORECASE)
    if not match:
        hint = suggestion(pattern_name(text), PATTERNS)
        raise InputError(f"{text!r} is neither a named pattern nor a .npy file of contrasts.{hint}")
    note_inputs(Path(match[1]))
    try:
        values = np.load(match[1], mmap_mode="r")
        return np.array(values if match[2] is None else values[int(match[2])])
    except (OSError, ValueError, EOFError, IndexError) as error:
        raise InputError(f"Cannot read the pattern {text}: {error}") from None


def _named(model: Model, text: str, is_test: bool, shape: tuple[int, ...]) -> np.ndarray:
    name, given = settings_in(text)
    if len(shape) != 2:
        raise InputError(f"{model.name} does not take an image of luminance, so give its patterns as arrays.")
    if "mean" in given:
        raise InputError(f"In {text!r}, leave out the mean: the background sets it.")
    if is_test and any(key.endswith("contrast") for key in given):
        raise InputError(f"In {text!r}, leave out the contrast: that is what is being found.")

    def drawn(settings: dict[str, float]) -> np.ndarray:
        pattern = Synthetic(with_settings(name, settings), shape, 1, 0, samples_per_degree(model))
        if pattern.motion:
            raise stills_needed(repr(text))
        return pattern.array()[0] / pattern.parameters["mean"] - 1

    return drawn(given | {"contrast": FAINT}) / FAINT if is_test else drawn(given)
