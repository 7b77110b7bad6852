"""Table 1 by the paper's estimator, and under other gains and inputs: how much of a difference each could explain."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial

from neurospec.analysis.intervals import in_bits
from neurospec.analysis.noise_floor import noise_floors
from neurospec.analysis.redundancy import Redundancy
from neurospec.analysis.windows import Window
from neurospec.experiments.claims import Claim
from neurospec.experiments.experiment import Cell, Experiment, Outcome
from neurospec.experiments.layer_totals import (
    DENSE,
    ORIGINAL,
    PRINTED,
    SPARSE,
    Layers,
    by_window,
    estimated_floors,
    originals,
    totals,
)
from neurospec.experiments.setting import EXPOSURES, SENSITIVITY, Setting
from neurospec.model import load
from neurospec.uncertainty import Measured

LARGEST = (DENSE[-1], SPARSE[-1])
RESOLVED = {DENSE[0]: "v1", SPARSE[-1]: "dn"}  # the last layer whose total correlation the estimator can resolve

AS_PUBLISHED = Claim(
    "dense_corrected", "The authors' method, plain RBIG corrected for white noise, finds about 85% removed from images",
    "85 ± 4%", "Removed from the largest window by that method, in %", 75, 95, about_estimator=True,
)  # fmt: skip


def as_published(setting: Setting, out: Outcome) -> None:
    if setting.unit_mismatch:
        out.missing = f"This rests on the light before Von Kries. {setting.unit_mismatch}"
        return
    plain = partial(totals, windows=LARGEST, method="published")
    rows = originals(plain(setting.unadapted(), ["luminance"])) + plain(setting, [setting.node])
    # The authors estimate the floor too, so the part of their estimator's bias that it shares cancels.
    floors = estimated_floors(setting, LARGEST, "published")
    conclude(by_window(rows, floors), setting.node, out)


def conclude(found: Mapping[Window, Layers], node: str, out: Outcome) -> None:
    out.judge(AS_PUBLISHED, found[DENSE[-1]].removed(ORIGINAL, node, corrected=True))
    rows: list[list[Cell]] = []
    for window, layers in found.items():
        measured = map(in_bits, (layers.total(ORIGINAL), layers.total(node), layers.floor))
        rows.append([str(window), *measured, *_raw_and_corrected(layers, node), PRINTED["wc"][window]])
    out.tabulate(
        "table1_plain_rbig",
        "By plain RBIG: total correlation in bits a coefficient, and the share removed, in % of the input's.",
        ["Window", "Input", node, "White noise", "Removed, raw", "Removed, corrected", "Paper"],
        rows,
    )
    out.notes.append(
        "These are what the method gives, and not total correlations: that of white noise is infinite in the dense "
        "window. A share above 100% means that it found less in the responses to scenes than in those to noise. The "
        "estimator follows the paper's description, and is not the authors' code."
    )


def variants(setting: Setting, out: Outcome) -> None:
    if setting.unit_mismatch:
        out.missing = f"These rest on the light before Von Kries. {setting.unit_mismatch}"
        return
    windows = list(RESOLVED)

    def inputs(on: Setting, **options: bool) -> list[Redundancy]:
        return originals(totals(on, ["luminance"], windows, **options))

    def outputs(on: Setting, **options: bool) -> list[Redundancy]:
        return [row for window, layer in RESOLVED.items() for row in totals(on, [layer], [window], **options)]

    def removed(before: list[Redundancy], after: list[Redundancy]) -> list[Measured]:
        floors = {w: row.white_noise or exact()[w] for w, row in zip(windows, after, strict=True)}
        found = by_window(before + after, floors)
        return [share for window, layer in RESOLVED.items() for share in _raw_and_corrected(found[window], layer)]

    exact = cache(partial(noise_floors, setting.model, "v1", windows))
    usual, responses = cache(partial(inputs, setting.unadapted())), cache(partial(outputs, setting))
    out.tabulate_variants(
        "table1_variants",
        "Redundancy removed, in % of the input's, where the paper has 54% (dense) and 87% (sparse). Each row changes "
        "one thing. Quantised pixels give biased estimates, and no verdict uses any of these.",
        ["Variant", *(f"{w}, {layer}, {kind}" for w, layer in RESOLVED.items() for kind in ("raw", "corrected"))],
        {
            "As in Table 1 here": lambda: removed(usual(), responses()),
            "The input taken after Von Kries": lambda: removed(inputs(setting), responses()),
            f"The scenes' light spread over {EXPOSURES}:1": lambda: removed(
                inputs(setting.unevenly_lit()), responses()
            ),
            "The authors' gains": lambda: removed(
                usual(), outputs(replace(setting, model=load("retina_v1_published")))
            ),
            f"Contrast sensitivity × {SENSITIVITY}": lambda: removed(usual(), outputs(setting.more_sensitive())),
            "Quantised pixels": lambda: removed(
                inputs(setting.unadapted(), dequantise=False), outputs(setting, dequantise=False)
            ),
            "White noise through the whole cascade": lambda: removed(usual(), outputs(setting, white_noise=True)),
        },
    )


def _raw_and_corrected(layers: Layers, layer: str) -> list[Measured]:
    return [layers.removed(ORIGINAL, layer, corrected) for corrected in (False, True)]


PLAIN_RBIG = Experiment(("table1_plain",), "Table 1: by the authors' method", as_published, (AS_PUBLISHED,), effort=70)
VARIANTS = Experiment(("table1_variants",), "Table 1: variants", variants, effort=16)
