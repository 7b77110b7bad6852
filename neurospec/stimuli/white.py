"""The white of a scene, in the scene's own channels."""

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli.light import Cube, Picture
from neurospec.stimuli.options import Luminance, Region

PERCENTILE = 95
SURVEY_STRIDE = 101


def describe_white(light: Picture) -> str:
    """The rule that `find_white` follows, in words."""
    given = light.options.white
    if isinstance(given, Region):
        return f"the mean of the region {given}"
    if isinstance(given, float | tuple):
        return f"given as {given}"
    level = "1" if _white_is_one(light) else f"the {PERCENTILE}th percentile"
    if isinstance(given, Luminance):
        level = f"{given.level:g} cd/m²"
    if estimates_colour(light):
        return f"{level}, with its colour estimated from the scene"
    if isinstance(given, str):
        return f"a perfect diffuser under {given}" if _is_lit_by(light, given) else f"{level}, in the colour of {given}"
    return f"{level}, in the colour of the illuminant" if isinstance(light, Cube) else level


def find_white(light: Picture, channels: np.ndarray, luminance: np.ndarray) -> np.ndarray:
    """The channels of the white, given those of the scene and its luminance in the same units."""
    given, name = light.options.white, light.stored.name
    if isinstance(given, Region):
        if given.bottom > luminance.shape[0] or given.right > luminance.shape[1]:
            rows, columns = luminance.shape
            raise InputError(f"The white region {given} lies outside {name}, of {rows} rows and {columns} columns.")
        white = channels[:, given.top : given.bottom, given.left : given.right].mean(axis=(1, 2))
        if not (light.to_cones @ white)[:2].min() > 0:
            raise InputError(f"The white region {given} of {name} is black.")
        return white
    if isinstance(given, tuple):
        if len(channels) == 1:
            raise InputError(f"{name} is grey, so its white is one number, not three.")
        return np.array(given)
    if isinstance(given, float):
        return given * light.neutral
    if _is_lit_by(light, given):
        return light.neutral
    if estimates_colour(light):
        colour = np.array([_bright(channel) for channel in channels])
        colour = colour if colour.min() > 0 else light.neutral
    else:
        colour = light.colour_of(given) if isinstance(given, str) else light.neutral
    if isinstance(given, Luminance):
        level = given.level / (light.stored.factor or 1)
    else:
        level = 1.0 if _white_is_one(light) else _bright(luminance) or 1.0
    return colour / (light.to_luminance @ colour) * level


def _bright(values: np.ndarray) -> float:
    """The percentile; or the maximum, in a scene so dark that the percentile is black."""
    level = _percentile(values.ravel())
    return level if level > 0 else max(float(values.max()), 0.0)


def _percentile(values: np.ndarray) -> float:
    """NumPy's percentile to the last bit, several times faster: only the brightest pixels are sorted."""
    below, fraction = divmod((len(values) - 1) * (PERCENTILE / 100), 1)
    rank = len(values) - int(below)  # counted from the top
    if len(values) > SURVEY_STRIDE**2:
        survey = np.sort(values[::SURVEY_STRIDE])
        brightest = values[values >= survey[len(survey) * (PERCENTILE - 2) // 100]]
        values = brightest if len(brightest) >= rank else values
    ordered = np.sort(values)
    low, high = float(ordered[-rank]), float(ordered[-max(rank - 1, 1)])
    return low + (high - low) * fraction if fraction < 0.5 else high - (high - low) * (1 - fraction)


def _white_is_one(light: Picture) -> bool:
    return light.stored.transfer != "linear" and light.options.white != "estimated" and not isinstance(light, Cube)


def estimates_colour(light: Picture) -> bool:
    """Whether the colour of the white is taken from the scene's own colours."""
    given = light.options.white
    return given == "estimated" or (isinstance(given, Luminance | None) and not light.neutral_is_known)


def _is_lit_by(light: Picture, name: object) -> bool:
    return name is not None and str(name).casefold() == light.assumptions.get("illuminant", "").casefold()
