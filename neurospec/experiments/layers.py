"""Fig. 16 and Table 1: total correlation along the cascade."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from neurospec.analysis.intervals import in_bits, percent_of
from neurospec.analysis.redundancy import less
from neurospec.analysis.windows import PAPER_WINDOWS, Window
from neurospec.experiments.claims import Claim
from neurospec.experiments.colour import qualify_von_kries
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.layer_totals import DENSE, ORIGINAL, PRINTED, SPARSE, Layers, measure
from neurospec.experiments.setting import Setting
from neurospec.plots.information import PER_COEFFICIENT
from neurospec.plots.panels import plot_branches
from neurospec.uncertainty import Measured

RAW, CORRECTED = "Removed from the largest window, in %", "Removed from the largest window, after correction, in %"

DENSE_RAW = Claim("dense_raw", "The cascade removes about 85% of the redundancy of images", "85 ± 4%", RAW, 75, 95)
SPARSE_RAW = Claim("sparse_raw", "The cascade removes about 85% from subsampled fields", "86 ± 3%", RAW, 76, 96)
SPARSE_CORRECTED = Claim(
    "sparse_corrected",
    "Corrected for white noise, as in the authors' code, the cascade removes about 85% from subsampled fields",
    "86 ± 3%", CORRECTED, 76, 96,
)  # fmt: skip
EQUAL = Claim(
    "wc_equals_dn", "Wilson-Cowan and divisive normalisation remove the same from subsampled fields",
    "within 1 point", "Difference, in % of the input's", above=-3, below=3,
)  # fmt: skip
LITTLE_LEFT = Claim(
    "interaction_adds_little", "In subsampled fields, the interaction removes little beyond linear V1",
    "not substantial", "Removed after v1, in % of the input's", above=-10, below=10,
)  # fmt: skip
POINTWISE = Claim(
    "pointwise_removes_nothing", "Von Kries and brightness do not reduce the redundancy of images", "about none",
    "Removed up to brightness, in % of the input's", above=-10, below=10,
)  # fmt: skip
WAVELETS = Claim(
    "wavelets_remove_most",
    "Corrected for white noise, the wavelet transform removes more from images than contrast does",
    "the biggest reduction", "Removed by v1 minus that by masked contrast, in % of the input's", above=0,
)  # fmt: skip
CONTRAST = Claim(
    "contrast_removes_most", "In subsampled fields, most of the reduction comes from contrast", "shown in a figure",
    "Removed by masked contrast, in % of the input's", above=50,
)  # fmt: skip
GROWS = Claim(
    "field_size_pattern", "The input's redundancy grows with a dense field and falls with a subsampled one",
    "shown in a figure", "Each step in the direction claimed, in bits a coefficient", above=0,
)  # fmt: skip


def total_correlation(setting: Setting, out: Outcome) -> None:
    found = measure(setting, PAPER_WINDOWS, out)
    if setting.unit_mismatch:
        out.missing = f"Table 1 and these claims rest on the light before Von Kries. {setting.unit_mismatch}"
    else:
        conclude(found, setting.node, out)
        qualify_von_kries(POINTWISE, setting, out)
    _show(found, setting.node, out)


def conclude(found: Mapping[Window, Layers], node: str, out: Outcome) -> None:
    def each(windows: Sequence[Window], before: str, after: str) -> dict[str, Measured]:
        return {str(window): found[window].removed(before, after) for window in windows}

    def lead_of_wavelets(layers: Layers) -> Measured:
        lead = less(layers.fall("masked", "v1", corrected=True), layers.fall("brightness", "masked"))
        return percent_of(lead, layers.total(ORIGINAL))

    image, sparse = found[DENSE[-1]], found[SPARSE[-1]]
    out.judge(DENSE_RAW, image.removed(ORIGINAL, node))
    out.judge(SPARSE_RAW, sparse.removed(ORIGINAL, node))
    out.judge(SPARSE_CORRECTED, sparse.removed(ORIGINAL, node, corrected=True))
    out.judge(EQUAL, each(SPARSE, "dn", node))
    out.judge(LITTLE_LEFT, each(SPARSE, "v1", node))
    out.judge(POINTWISE, each(DENSE, ORIGINAL, "brightness"))
    finite = [window for window in DENSE if found[window].floor]
    out.judge(WAVELETS, {str(window): lead_of_wavelets(found[window]) for window in finite})
    out.judge(CONTRAST, each(SPARSE, "brightness", "masked"))
    steps = [*pairwise(DENSE[::-1]), *pairwise(SPARSE)]
    inputs = {window: layers.total(ORIGINAL) for window, layers in found.items()}
    out.judge(GROWS, {f"{more} over {fewer.size}": in_bits(less(inputs[more], inputs[fewer])) for more, fewer in steps})


def _show(found: Mapping[Window, Layers], node: str, out: Outcome) -> None:
    panels = {
        f"{windows[0].kind.title()} windows, {'white noise subtracted' if corrected else 'raw'}": {
            f"{w.size} px": {name: in_bits(found[w].total(name, corrected)) for name in found[w].rows} for w in windows
        }
        for corrected in (False, True)
        for windows in (DENSE, SPARSE)
    }
    caption = (
        "Total correlation of each layer, as lower bounds with 95% intervals. The original is the light before Von "
        "Kries adaptation, and luminance is the light after it. In the lower panels the correction for white noise is "
        "subtracted from the three wavelet layers. Dotted lines join v1 to each interaction. In the dense 20 px "
        "window, v1 and the correction are infinite, so those points are missing. A point below 0 shows that the "
        "estimate is far too low."
    )
    out.draw("fig16", plot_branches(panels, PER_COEFFICIENT, branches=2), caption)
    for corrected, name in () if out.missing else ((False, "raw"), (True, "corrected")):
        out.tabulate(
            f"table1_{name}",
            f"Table 1, {name}{' for white noise' * corrected}: redundancy removed, in % of the input's. The null has "
            "no interaction, so its total correlation is that of v1. A share is undefined where that is infinite.",
            ["Window", "Paper: dn", "Paper: wc", "dn", node, "Null"],
            (
                [str(window), *(printed[window] for printed in PRINTED.values())]
                + [layers.removed(ORIGINAL, layer, corrected) for layer in ("dn", node, "v1")]
                for window, layers in found.items()
            ),
        )
    out.tabulate(
        "fig16_layers",
        "Total correlation of each layer, in bits a coefficient.",
        ["Window", "Layer", "Coefficients", "Raw", "Corrected"],
        (
            [str(window), name, row.coefficients, in_bits(layers.total(name)), in_bits(layers.total(name, True))]
            for window, layers in found.items()
            for name, row in layers.rows.items()
        ),
    )
    places = defaultdict(list)
    for window, layers in found.items():
        for name, row in layers.rows.items():
            if row.note and (layers.floor or name != "v1"):  # the caption explains an infinite v1
                places[row.note].append(f"{window}, {name}")
    out.notes += [f"{'; '.join(where)}: {note}" for note, where in places.items()]


TOTAL_CORRELATION = Experiment(
    ("fig16", "table1"), "Fig. 16 and Table 1: total correlation along the cascade", total_correlation,
    (DENSE_RAW, SPARSE_RAW, SPARSE_CORRECTED, EQUAL, LITTLE_LEFT, POINTWISE, WAVELETS, CONTRAST, GROWS), effort=120,
)  # fmt: skip
