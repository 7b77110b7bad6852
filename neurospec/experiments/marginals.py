"""Figs. 10 and 11: marginal densities along the cascade, and the sparseness of wavelets."""

from collections.abc import Mapping

import numpy as np

from neurospec.analysis.shapes import Shape, shapes
from neurospec.experiments.claims import Claim
from neurospec.experiments.experiment import Cell, Experiment, Outcome
from neurospec.experiments.setting import SENSITIVITY, Setting
from neurospec.model import Model, load
from neurospec.plots.panels import Curve, Curves, plot_curves
from neurospec.stimuli.scene import ABSOLUTE, ARBITRARY, DISPLAY

DIP = "Michelson contrast of the lower side's peak against the density at 0"
VISIBLE = 0.05  # a contrast, at which the trough is 10% below the peak
EQUALISES = Claim(
    "brightness_equalises", "Brightness has a flatter density than luminance", "shown in a figure",
    "Gain in the entropy of the histogram, in bits", above=0,
)  # fmt: skip
MASKED_BIMODAL = Claim(
    "masked_bimodal", "Masked contrast has a mode on each side of zero", "shown in a figure",
    "Michelson contrast of the lesser one against the trough between it and 0", above=VISIBLE,
)  # fmt: skip
HEAVY_TAILS = Claim("heavy_tails", "Linear V1 responses are heavy-tailed", "shown in a figure", "Kurtosis", above=3)
V1_BIMODAL = Claim(
    "interactions_bimodal", "Both interactions give V1 responses two modes around a dip at zero", "shown in a figure",
    DIP, above=VISIBLE,
)  # fmt: skip
SPARSER = Claim(
    "sparser_on_luminance", "Wavelets are sparser on luminance than on contrast", "stated, not shown",
    "log2 of the ratio of kurtoses", above=0,
)  # fmt: skip


def spatial(setting: Setting, out: Outcome) -> None:
    found, panels = {}, []
    if setting.unit_mismatch:
        out.missing = f"The density of the original luminance is left out. {setting.unit_mismatch}"
    else:
        found["original"] = _shapes(setting.unadapted(), "luminance")["all"]
        units = {ARBITRARY: "the file's units", DISPLAY: "display's white = 1", ABSOLUTE: "cd/m²"}
        label = f"luminance ({units[setting.scenes[0].units]})"
        panels.append(_densities("Original luminance", label, {"": found["original"]}))
    found |= {node: _shapes(setting, node)["all"] for node in ("luminance", "brightness", "contrast", "masked")}
    out.judge(EQUALISES, found["brightness"].flatter_than(found["luminance"]))
    out.judge(MASKED_BIMODAL, found["masked"].side_modes)
    result = setting.model.simulate(setting.patches(64), ["luminance", "brightness"], compile="long")
    light, brightness = (values.reshape(64, -1) for values in result.arrays.values())
    transforms = {
        f"patch of mean {light[k].mean():.2f}": Curve(np.sort(light[k]), brightness[k, np.argsort(light[k])])
        for k in np.argsort(light.mean(axis=1))[[8, 32, 56]]
    }
    panels += [
        _densities("After Von Kries", "luminance (white = 1)", {"": found["luminance"]}),
        _densities("Brightness", "response", {"": found["brightness"]}),
        Curves("Luminance to brightness", "luminance (white = 1)", "brightness", transforms),
        _densities("Local contrast", "response", {"": found["contrast"]}),
        _densities("Masked contrast", "response", {"": found["masked"]}),
    ]
    out.draw("fig10", plot_curves(panels), "Densities pooled over position, without the outer 0.1% each side.")
    variants = {
        "masked.y": lambda: _shapes(setting, "masked.y"),
        "masked, with an exponent of 1": lambda: _shapes(
            setting, "masked", setting.model.with_parameters({"masked.gamma": 1})
        ),
        f"masked, with contrast sensitivity × {SENSITIVITY}": lambda: _shapes(setting.more_sensitive(), "masked"),
    }
    found |= {name: parts["all"] for name, parts in out.attempt(variants).items()}
    _tabulate(out, "fig10_shapes", "masked.y is the filtered contrast before masking.", found)


def oriented(setting: Setting, out: Outcome) -> None:
    interactions = ("dn", setting.node)
    found = {node: _scales(_shapes(setting, node)) for node in ("v1", *interactions)}
    out.judge(HEAVY_TAILS, {scale: shape.kurtosis for scale, shape in found["v1"].items()})
    out.judge(V1_BIMODAL, {f"{n}, {scale}": shape.dip for n in interactions for scale, shape in found[n].items()})
    panels = [_densities(node, "response", found[node], log="y") for node in ("v1", *interactions)]
    panels += [
        _densities(f"{node}, standardised", "response (sd)", found[node], True) for node in ("v1", *interactions)
    ]
    out.draw("fig11", plot_curves(panels), "Densities pooled over position and orientation. Scale 1 is the finest.")
    found["no interaction"] = _scales(_shapes(setting, "interaction", load("none")))
    rows = {f"{node}, {scale}": shape for node, parts in found.items() for scale, shape in parts.items()}
    _tabulate(
        out,
        "fig11_shapes",
        "With no interaction, the response is each unit's own signed energy, as in the spec none.",
        rows,
    )


def sparseness(setting: Setting, out: Outcome) -> None:
    direct = setting.model.with_parameters({"v1.equations": "out = pyramid @ luminance"})
    found = {"on luminance": _scales(_shapes(setting, "v1", direct)), "on contrast": _scales(_shapes(setting, "v1"))}
    on_luminance, on_contrast = found.values()
    out.judge(SPARSER, {scale: shape.sparser_than(on_contrast[scale]) for scale, shape in on_luminance.items()})
    panels = [
        _densities(scale, "response (sd)", {name: parts[scale] for name, parts in found.items()}, True, "y")
        for scale in on_luminance
    ]
    out.draw("sparseness", plot_curves(panels), "The same pyramid on luminance and on masked contrast.")
    rows = {f"{name}, {scale}": shape for name, parts in found.items() for scale, shape in parts.items()}
    _tabulate(out, "sparseness", "", rows)


def _shapes(setting: Setting, node: str, model: Model | None = None) -> dict[str, Shape]:
    patches = setting.patches(setting.sizes.patches)
    return shapes(model or setting.model, patches, node, setting.sizes.marginal, seed=setting.seed)


def _scales(parts: Mapping[str, Shape]) -> dict[str, Shape]:
    return {name: shape for name, shape in parts.items() if name.startswith("scale")}


def _densities(title: str, xlabel: str, found: Mapping[str, Shape], standardise: bool = False, log: str = "") -> Curves:
    curves = {}
    for name, shape in found.items():
        (middles, density), unit = shape.curve, shape.sd if standardise else 1
        curves[name] = Curve(middles / unit, density * unit)
    return Curves(title, xlabel, "probability density", curves, log)


def _tabulate(out: Outcome, name: str, remark: str, found: Mapping[str, Shape]) -> None:
    caption = (
        "Flatness is the histogram's entropy minus a flat one's. A Gaussian's kurtosis is 3. The last two columns are "
        f"Michelson contrasts, which are positive for a dip at 0 and for a mode on each side of 0. {remark}"
    )
    rows: list[list[Cell]] = []
    for label, one in found.items():
        is_signed = one.edges[0] < 0
        contrasts: list[Cell] = [one.dip, one.side_modes] if is_signed else ["", ""]
        rows.append([label, one.flatness, one.kurtosis, *contrasts])
    out.tabulate(name, caption.strip(), ["Field", "Flatness (bits)", "Kurtosis", "Dip", "Side modes"], rows)


SPATIAL = Experiment(("fig10",), "Fig. 10: marginals in space", spatial, (EQUALISES, MASKED_BIMODAL), effort=6)
ORIENTED = Experiment(("fig11",), "Fig. 11: marginals in V1", oriented, (HEAVY_TAILS, V1_BIMODAL), effort=7)
SPARSENESS = Experiment(("sparseness",), "Wavelets on luminance and on contrast", sparseness, (SPARSER,), effort=3)
