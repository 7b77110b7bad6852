"""Fig. 16 and Table 1: total correlation along the cascade."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from neurospec.analysis.intervals import Measured, in_bits, percent_of
from neurospec.analysis.redundancy import NEARLY_SINGULAR, Redundancy, along_layers
from neurospec.analysis.windows import PAPER_WINDOWS, Window
from neurospec.experiments.claims import Claim
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.setting import Setting
from neurospec.information import Estimate
from neurospec.plots.information import PER_COEFFICIENT
from neurospec.plots.panels import plot_branches

ORIGINAL = "original"
SINGULAR = "a dense window of a pyramid is nearly singular, so its estimate is only a lower bound"
DENSE, SPARSE = PAPER_WINDOWS[:3], PAPER_WINDOWS[3:]
PRINTED = {  # Table 1, for each of the paper's windows in turn
    "dn": ("54 ± 2", "67 ± 3", "84 ± 3", "79 ± 3", "84 ± 4", "87 ± 2"),
    "wc": ("54 ± 1", "67 ± 3", "85 ± 4", "79 ± 3", "84 ± 3", "86 ± 3"),
}
RAW, CORRECTED = "Removed from the largest window, in %", "Removed from the largest window, after correction, in %"

DENSE_RAW = Claim("dense_raw", "The cascade removes about 85% of the redundancy of images", "85 ± 4%", RAW, 75, 95)
DENSE_CORRECTED = Claim(
    "dense_corrected",
    "It does so with the correction for white noise in the authors' code",
    "85 ± 4%",
    CORRECTED,
    75,
    95,
)
SPARSE_RAW = Claim("sparse_raw", "It removes about 85% from subsampled fields", "86 ± 3%", RAW, 76, 96)
SPARSE_CORRECTED = Claim(
    "sparse_corrected", "It does so from subsampled fields with that correction", "86 ± 3%", CORRECTED, 76, 96
)
EQUAL = Claim(
    "wc_equals_dn", "Wilson-Cowan and divisive normalisation remove the same from subsampled fields",
    "within 1 point", "Difference, in % of the input's", above=-3, below=3,
)  # fmt: skip
LITTLE_LEFT = Claim(
    "interaction_adds_little", "There, the interaction removes little beyond linear V1, which is the null",
    "not substantial", "Removed after v1, in % of the input's", above=-10, below=10,
)  # fmt: skip
POINTWISE = Claim(
    "pointwise_removes_nothing", "Von Kries and brightness do not reduce the redundancy of images", "about none",
    "Removed up to brightness, in % of the input's", above=-10, below=10,
)  # fmt: skip
WAVELETS = Claim(
    "wavelets_remove_most", "In images, the wavelet transform brings the biggest reduction", "shown in a figure",
    "Removed by v1 (corrected) less that by masked contrast, in % of the input's, in the largest window", above=0,
)  # fmt: skip
CONTRAST = Claim(
    "contrast_removes_most", "In subsampled fields, most of the reduction comes from contrast", "shown in a figure",
    "Removed by masked contrast, in % of the input's", above=50,
)  # fmt: skip
GROWS = Claim(
    "field_size_pattern", "The input's redundancy grows with a dense field and falls with a subsampled one",
    "shown in a figure", "Each step in the direction claimed, in bits a coefficient", above=0,
)  # fmt: skip


class Layers:
    """The total correlation of each layer in one window. A difference is None if either side has no estimate."""

    def __init__(self, rows: dict[str, Redundancy]) -> None:
        self.rows = {name: with_caveats(row) for name, row in rows.items()}

    def total(self, layer: str, corrected: bool = False) -> Estimate | None:
        row = self.rows[layer]
        return row.above_white_noise if corrected and row.white_noise else row.per_coefficient

    def fall(self, before: str, after: str, corrected: bool = False) -> Estimate | None:
        return _less(self.total(before), self.total(after, corrected))

    def removed(self, before: str, after: str, corrected: bool = False) -> Measured:
        """In percent of the input's."""
        if corrected and not self.rows[after].white_noise:
            return in_bits(None)
        return percent_of(self.fall(before, after, corrected), self.total(ORIGINAL))


def with_caveats(row: Redundancy) -> Redundancy:
    """A note that the row is only a lower bound must follow its estimates into every verdict."""
    if "lower bound" not in row.note:
        return row
    caveat, note = (SINGULAR, "") if row.note == NEARLY_SINGULAR else ("this is only a lower bound", row.note)
    scenes, noise = (one and replace(one, caveat=caveat) for one in (row.per_coefficient, row.white_noise))
    return replace(row, per_coefficient=scenes, white_noise=noise, note=note)


def total_correlation(setting: Setting, out: Outcome) -> None:
    found = measure(setting, PAPER_WINDOWS)
    conclude(found, setting.node, out)
    _show(found, setting.node, out)


def measure(setting: Setting, windows: Sequence[Window]) -> dict[Window, Layers]:
    def rows(on: Setting, nodes: list[str], white_noise: bool) -> list[Redundancy]:
        patches, samples = on.patches(on.sizes.patches), on.sizes.windows
        return along_layers(on.model, patches, nodes, windows, samples=samples, white_noise=white_noise, seed=on.seed)

    later = rows(setting, ["luminance", "brightness", "masked"], False) + rows(
        setting, ["v1", "dn", setting.node], True
    )
    is_adapted = any(scene.white_level != 1 for scene in setting.fresh_scenes())
    first = rows(setting.unadapted(), ["luminance"], False) if is_adapted else later
    original = {row.window: row for row in first if row.node == "luminance"}
    return {w: Layers({ORIGINAL: original[w]} | {row.node: row for row in later if row.window == w}) for w in windows}


def conclude(found: dict[Window, Layers], node: str, out: Outcome) -> None:
    def each(windows: Sequence[Window], before: str, after: str) -> dict[str, Measured]:
        return {str(window): found[window].removed(before, after) for window in windows}

    image, sparse = found[DENSE[-1]], found[SPARSE[-1]]
    # A lower bound on what is left is an upper bound on what was removed.
    out.judge(DENSE_RAW, image.removed(ORIGINAL, node), are_ceilings=not in_bits(image.total(ORIGINAL)).caveat)
    out.judge(DENSE_CORRECTED, image.removed(ORIGINAL, node, corrected=True))
    out.judge(SPARSE_RAW, sparse.removed(ORIGINAL, node))
    out.judge(SPARSE_CORRECTED, sparse.removed(ORIGINAL, node, corrected=True))
    out.judge(EQUAL, each(SPARSE, "dn", node))
    out.judge(LITTLE_LEFT, each(SPARSE, "v1", node))
    out.judge(POINTWISE, each(DENSE, ORIGINAL, "brightness"))
    by_wavelets = image.fall("masked", "v1", corrected=True) if image.rows["v1"].white_noise else None
    out.judge(WAVELETS, percent_of(_less(by_wavelets, image.fall("brightness", "masked")), image.total(ORIGINAL)))
    out.judge(CONTRAST, each(SPARSE, "brightness", "masked"))
    steps = [*pairwise(DENSE[::-1]), *pairwise(SPARSE)]
    inputs = {window: layers.total(ORIGINAL) for window, layers in found.items()}
    out.judge(GROWS, {f"{more} over {less.size}": in_bits(_less(inputs[more], inputs[less])) for more, less in steps})


def _less(first: Estimate | None, second: Estimate | None) -> Estimate | None:
    return first and second and first - second


def _show(found: dict[Window, Layers], node: str, out: Outcome) -> None:
    panels = {
        f"{windows[0].kind.title()} windows, {'white noise subtracted' if corrected else 'raw'}": {
            f"{w.size} px": {name: in_bits(found[w].total(name, corrected)) for name in found[w].rows} for w in windows
        }
        for corrected in (False, True)
        for windows in (DENSE, SPARSE)
    }
    caption = "With 95% intervals; a hollow point rests on a lower bound. The original is the file's own light, and "
    caption += (
        "luminance is after Von Kries. As in the authors' code, white noise is subtracted from wavelet layers only."
    )
    out.draw("fig16", plot_branches(panels, PER_COEFFICIENT, branches=2), caption)
    for corrected, name in ((False, "raw"), (True, "corrected")):
        out.tabulate(
            f"table1_{name}",
            f"Table 1, {name}{' for white noise' * corrected}: redundancy removed, in % of the input's. The null has "
            "no interaction, so its total correlation is that of v1.",
            ["Window", "Paper: dn", "Paper: wc", "dn", node, "Null"],
            (
                [str(window), *printed, *(found[window].removed(ORIGINAL, n, corrected) for n in ("dn", node, "v1"))]
                for window, *printed in zip(PAPER_WINDOWS, *PRINTED.values(), strict=True)
            ),
        )
    out.tabulate(
        "fig16_layers",
        "Total correlation of each layer, in bits a coefficient.",
        ["Window", "Layer", "Coefficients", "Scenes", "White noise"],
        (
            [
                str(window),
                name,
                row.coefficients,
                in_bits(row.per_coefficient),
                in_bits(row.white_noise) if row.white_noise else "",
            ]
            for window, layers in found.items()
            for name, row in layers.rows.items()
        ),
    )
    out.notes.append(f"† In the wavelet layers, {SINGULAR}. Raw shares removed are then upper bounds.")
    out.notes += [f"{w}, {name}: {row.note}" for w in found for name, row in found[w].rows.items() if row.note]


TOTAL_CORRELATION = Experiment(
    ("fig16", "table1"), "Fig. 16 and Table 1: total correlation along the cascade", total_correlation,
    (DENSE_RAW, DENSE_CORRECTED, SPARSE_RAW, SPARSE_CORRECTED, EQUAL, LITTLE_LEFT, POINTWISE, WAVELETS, CONTRAST,
     GROWS),
    effort=150,
)  # fmt: skip
