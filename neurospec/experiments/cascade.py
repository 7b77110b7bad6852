"""The figures that show the model: its layers, saturation, parameters and windows."""

import math

import numpy as np

from neurospec.analysis.evaluation import evaluate
from neurospec.analysis.windows import PAPER_WINDOWS
from neurospec.errors import SpecError
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.setting import LAYERS, Setting
from neurospec.operators.spaces import Pyramid, coordinate
from neurospec.plots.layers import plot_layers
from neurospec.plots.panels import Curve, Curves, plot_curves, plot_mosaics

SIDE = 128  # pixels of the picture that goes through the layers
MOSAIC = (
    " In a wavelet mosaic, each coarser scale nests in the corner of the last, down to the low-pass residual. The "
    "high-pass residual, which the paper leaves out, is at the left."
)


def layers(setting: Setting, out: Outcome) -> None:
    scene = setting.scenes[0]
    side = min(SIDE, *scene.shape) // 8 * 8
    top, left = ((length - side) // 2 for length in scene.shape)
    picture = scene.luminance[None, top : top + side, left : left + side]
    result = setting.model.simulate(picture, setting.model.graph.upstream([*LAYERS, setting.node]), compile="long")
    caption = f"The central {side}×{side} pixels of the first scene through the achromatic cascade."
    out.draw("fig1", plot_layers(result), caption + MOSAIC)
    out.notes.append("The paper starts from spectra. Its chromatic stage is in Fig. 6 and the opponent channels.")


def saturation(setting: Setting, out: Outcome) -> None:
    unit, states = _central_unit(setting.pyramid), np.linspace(0, 3, 121)
    try:
        values = _value_of(setting, "f(r * xhat) / xhat", states)[:, unit]
    except SpecError:
        out.missing = f"Node {setting.node!r} has no saturation f with a mean response xhat, so there is none to draw."
        return
    slopes, across = np.gradient(values, states, edge_order=2), "state x (mean responses)"
    tangent = states[slopes[0] * states <= values.max()]
    curves = {"f(x)": Curve(states, values), "tangent at 0": Curve(tangent, slopes[0] * tangent)}
    panels = [
        Curves("Saturation", across, "f(x) (mean responses)", curves),
        Curves("Its slope", across, "df/dx", {"": Curve(states, slopes)}),
    ]
    out.draw("fig2", plot_curves(panels), "The saturation of a unit of the middle scale, from the spec's equation.")


def parameters(setting: Setting, out: Outcome) -> None:
    layout, unit = setting.pyramid, _central_unit(setting.pyramid)
    try:
        attenuation = _value_of(setting, "alpha * r", np.ones(1))[0]
        weights = _value_of(setting, "W.T @ r", np.arange(layout.size)[None] == unit)[0]
    except SpecError:
        out.missing = f"Node {setting.node!r} has no attenuation alpha and kernel W, so there are none to draw."
        return
    fields = {"Attenuation α": attenuation, "One row of W": weights}
    figure = plot_mosaics(fields, layout, ["per unit of time"] * 2, marked=unit)
    out.draw("fig3", figure, "The attenuation of every unit, and the weights onto the unit with the cross.")
    out.notes.append(
        f"α runs from {attenuation.min():.3g} to {attenuation.max():.3g}. The paper's runs from 3,000 to 100,000, "
        "with gains that it does not print."
    )


def windows(setting: Setting, out: Outcome) -> None:
    layout, masks = setting.pyramid, {}
    for window in PAPER_WINDOWS:
        side = math.isqrt(len(places := window.units(layout)))
        units = places[(side + 1) * (side // 2)]  # the middle of a square of places
        masks[f"{window}: {len(units)} coefficients"] = np.isin(np.arange(layout.size), units)
    caption = "The coefficients of one window, in yellow. Windows slide over each patch."
    out.draw("fig15", plot_mosaics(masks, layout), caption)


def _value_of(setting: Setting, formula: str, inputs: np.ndarray) -> np.ndarray:
    """A formula in the interaction's own names, with its input r set to each of `inputs`."""
    coefficients = inputs.reshape(len(inputs), -1) * np.ones(setting.pyramid.size)
    return evaluate(setting.model, setting.node, formula, {"v1": coefficients})


def _central_unit(layout: Pyramid) -> int:
    """Of the middle scale's first orientation."""
    band = np.flatnonzero(coordinate(layout, "scale") == (layout.scales + 1) // 2)
    grid = layout.levels[(layout.scales - 1) // 2].grid
    return int(band[grid.rows // 2 * grid.columns + grid.columns // 2])


LAYERS_SHOWN = Experiment(("fig1",), "Fig. 1: the cascade", layers, effort=2)
SATURATION = Experiment(("fig2",), "Fig. 2: the saturation", saturation)
PARAMETERS = Experiment(("fig3",), "Fig. 3: attenuation and kernel", parameters)
WINDOWS = Experiment(("fig15",), "Fig. 15: the windows", windows)
