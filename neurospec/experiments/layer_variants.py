"""Table 1 under other estimators, gains and inputs: how much of a difference from the paper each could explain."""

from functools import partial
from typing import Any

from neurospec.analysis.intervals import Measured
from neurospec.analysis.redundancy import along_layers
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.layers import DENSE, ORIGINAL, SPARSE, Layers
from neurospec.experiments.setting import Setting
from neurospec.model import Model, load

WINDOWS = (DENSE[0], SPARSE[-1])


def variants(setting: Setting, out: Outcome) -> None:
    def removed(model: Model, inputs: Setting, **options: Any) -> list[Measured]:
        options |= {"samples": setting.sizes.windows, "seed": setting.seed}
        before, after = (model.stimuli(on.scenes, on.sizes.patches, on.seed) for on in (inputs, setting))
        pixels = along_layers(model, before, "luminance", WINDOWS, white_noise=False, **options)
        responses = along_layers(model, after, "dn", WINDOWS, **options)
        found = [Layers({ORIGINAL: first, "dn": last}) for first, last in zip(pixels, responses, strict=True)]
        return [layers.removed(ORIGINAL, "dn", corrected) for layers in found for corrected in (False, True)]

    usual = partial(removed, setting.model, setting.unadapted())
    out.tabulate_variants(
        "table1_variants",
        "Redundancy removed by dn, in % of the input's, where the paper has 54% (dense) and 87% (sparse). Plain RBIG "
        "and quantised pixels give biased estimates: they show what the method contributes, and no verdict uses them.",
        ["Variant", *(f"{window}, {kind}" for window in WINDOWS for kind in ("raw", "corrected"))],
        {
            "As in Table 1 here": usual,
            "The input taken after Von Kries": partial(removed, setting.model, setting),
            "The authors' gains": partial(removed, load("retina_v1_published"), setting.unadapted()),
            "Quantised pixels": partial(usual, dequantise=False),
            "Plain RBIG, as in the paper": partial(usual, method="published"),
        },
    )


VARIANTS = Experiment(("table1_variants",), "Table 1: variants", variants, effort=30)
