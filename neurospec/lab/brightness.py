"""Whether a model's node shows the classic illusions of brightness."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.engine.backend import Backend
from neurospec.errors import InputError
from neurospec.lab.viewing import Greys, samples_per_degree
from neurospec.model import Model
from neurospec.operators.spaces import Image
from neurospec.solvers.settings import shows_settings
from neurospec.stimuli.illusions import ILLUSIONS, Drawing
from neurospec.stimuli.options import choice
from neurospec.stimuli.patterns import about_mean, require_within
from neurospec.transmission.noise_law import without_noise

ROUNDING = 1e-5  # of the largest response


@dataclass(frozen=True, eq=False)
class Brightness:
    """A node's response to one illusion of brightness.

    Attributes:
        drawing: the figure that was shown, with the places of its two targets.
        response: the node's response, as an image.
        lighter: the mean response over the target that people see as lighter.
        darker: the mean response over the other target.
        effect: `lighter` minus `darker`, divided by the range of the response over the whole figure. It is positive if
            the node agrees with people, and 0 if the two targets get the same response.
    """

    drawing: Drawing
    response: np.ndarray
    lighter: float
    darker: float
    effect: float


@shows_settings
def illusions(
    model: Model,
    node: str,
    names: str | Sequence[str] = tuple(ILLUSIONS),
    *,
    size: float | None = None,
    contrast: float = 0.8,
    background: float = 0.5,
    backend: str | Backend = "numpy",
    precision: str | None = None,
    **settings: Any,
) -> dict[str, Brightness]:
    """Test whether a model shows the classic illusions of brightness.

    Each illusion has two targets of the same luminance. A larger response is taken to mean a lighter appearance.

    Args:
        model: any model that takes images.
        node: a node whose response is an image of the same size as the input.
        names: the illusions to show, by the names of their patterns. By default, all are shown.
        size: the side of a figure's cells, in degrees. By default, each figure fills the image.
        contrast: the contrast of the figures.
        background: the luminance of mid-grey, relative to white.
        backend: the backend that runs the simulations, as in `Model.simulate`.
        precision: "single" or "double". By default, the backend chooses.
        method, step, tolerance, threads, compile: the solvers' settings, as in `Model.simulate`.

    Returns:
        The response to each illusion, by name.

    Example:
        >>> import neurospec
        >>> found = neurospec.lab.illusions(neurospec.load("retina_v1_dn"), "contrast", "simultaneous_contrast")
        >>> round(found["simultaneous_contrast"].effect, 1)
        0.7
    """
    wanted = [choice("illusion", name, list(ILLUSIONS)) for name in ([names] if isinstance(names, str) else names)]
    require_within("contrast", contrast, 0, 1)
    space, shape = model.spaces([node])[node], model.stimuli("disc:frequency=0").shape
    if space.layout != Image(*shape) or space.shape[0] > 1:
        raise InputError(f"Brightness is read from an image of the input's size, and {node!r} is {space}.")
    drawings = [ILLUSIONS[name].drawing(shape, samples_per_degree(model), size) for name in wanted]
    light = np.array([about_mean(background, contrast * drawing.modulation) for drawing in drawings])
    result = without_noise(model, node).simulate(Greys(light), node, backend=backend, precision=precision, **settings)
    responses = result.arrays[node].reshape(light.shape).astype(float)
    found = {}
    for name, drawing, response in zip(wanted, drawings, responses, strict=True):
        lighter, darker = (float(response[target].mean()) for target in (drawing.lighter, drawing.darker))
        spread = np.ptp(response)
        effect = float((lighter - darker) / spread) if abs(lighter - darker) > ROUNDING * abs(response).max() else 0.0
        found[name] = Brightness(drawing, response, lighter, darker, effect)
    return found
