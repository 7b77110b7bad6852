"""Whether a model's node shows the classic illusions of brightness."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.lab.viewing import Greys, samples_per_degree
from neurospec.model import Model
from neurospec.operators.spaces import Image
from neurospec.stimuli.illusions import ILLUSIONS, Drawing
from neurospec.stimuli.options import choice
from neurospec.stimuli.patterns import about_mean, require_within
from neurospec.transmission.noise_law import without_noise

ROUNDING = 1e-5  # of the largest response


@dataclass(frozen=True, eq=False)
class Brightness:
    """`effect` is positive if the node agrees with people, and 0 if it gives the two targets the same response."""

    drawing: Drawing
    response: np.ndarray
    lighter: float  # the mean response over the target that people see as lighter
    darker: float
    effect: float  # their difference, over the range of the response in the whole figure


def illusions(
    model: Model,
    node: str,
    names: str | Sequence[str] = tuple(ILLUSIONS),
    *,
    size: float | None = None,
    contrast: float = 0.8,
    background: float = 0.5,
    **settings: Any,
) -> dict[str, Brightness]:
    """The node's response to the two targets of each illusion, where a larger response is taken to mean lighter.

    Args:
        model: any model that takes images.
        node: one whose response is an image of the input's size.
        names: of the illusions, as among the patterns.
        size: of a figure's cells, in degrees. By default each figure fills the image.
        contrast: of the figures.
        background: the luminance of mid-grey, relative to white.
        settings: those of `Model.simulate`.

    >>> import neurospec
    >>> found = illusions(neurospec.load("retina_v1_dn"), "contrast", "simultaneous_contrast")
    >>> found["simultaneous_contrast"].effect > 0
    True
    """
    wanted = [choice("illusion", name, list(ILLUSIONS)) for name in ([names] if isinstance(names, str) else names)]
    require_within("contrast", contrast, 0, 1)
    space, shape = model.spaces([node])[node], model.stimuli("disc:frequency=0").shape
    if space.layout != Image(*shape) or space.shape[0] > 1:
        raise InputError(f"Brightness is read from an image of the input's size, and {node!r} is {space}.")
    drawings = [ILLUSIONS[name].drawing(shape, samples_per_degree(model), size) for name in wanted]
    light = np.array([about_mean(background, contrast * drawing.modulation) for drawing in drawings])
    result = without_noise(model, node).simulate(Greys(light), node, **settings)
    responses = result.arrays[node].reshape(light.shape).astype(float)
    found = {}
    for name, drawing, response in zip(wanted, drawings, responses, strict=True):
        lighter, darker = (float(response[target].mean()) for target in (drawing.lighter, drawing.darker))
        spread = np.ptp(response)
        effect = float((lighter - darker) / spread) if abs(lighter - darker) > ROUNDING * abs(response).max() else 0.0
        found[name] = Brightness(drawing, response, lighter, darker, effect)
    return found
