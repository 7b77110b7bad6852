"""Figs. 12 to 14: the mutual information of one unit with its neighbours."""

import operator
from functools import reduce
from typing import Any

import numpy as np

from neurospec.analysis.intervals import in_bits
from neurospec.analysis.neighbours import NeighbourMap, neighbour_maps
from neurospec.experiments.claims import Claim
from neurospec.experiments.colour import qualify_von_kries
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.setting import EXPOSURES, Setting
from neurospec.information import Estimate
from neurospec.plots.information_maps import MUTUAL, plot_neighbour_maps
from neurospec.plots.panels import Curves, Map, curve_of, plot_curves, plot_maps
from neurospec.uncertainty import Measured

RADIUS = 16  # pixels, so that a map spans half a degree
WINDOWS_A_PATCH = 9  # that a map of wavelet neighbours can take
ORIGINAL = "original luminance"

REACHES_FAR = Claim(
    "luminance_reaches_far", "Before contrast, pixels share information across the whole field", "shown in a figure",
    f"Mutual information of brightness at {RADIUS} pixels, in bits", above=0.05,
)  # fmt: skip
HALF_A_BIT = Claim(
    "adaptation_half_a_bit", "Von Kries and brightness reduce the information between pixels", "about 0.5 bit",
    "Mean reduction over the neighbours, in bits", above=0.25, below=0.75,
)  # fmt: skip
VANISHES = Claim(
    "contrast_is_local", "After masking, the information between pixels falls to zero within a short distance",
    "shown in a figure", f"Mutual information at {RADIUS // 2} pixels, in bits", below=0.05,
)  # fmt: skip
DECAYS = Claim(
    "wavelet_information_decays", "In V1, mutual information decays with distance and with orientation",
    "shown in a figure", "That with the nearest neighbours in the band, minus that with others, in bits", above=0,
)  # fmt: skip
REDUCES = Claim(
    "interaction_reduces_information", "Wilson-Cowan reduces the mutual information between V1 units", "a little",
    "Mean reduction over the neighbours, in bits", above=0,
)  # fmt: skip


def spatial(setting: Setting, out: Outcome) -> None:
    maps = {} if setting.unit_mismatch else {ORIGINAL: _map(setting.unadapted(), "luminance", radius=RADIUS)}
    maps |= {node: _map(setting, node, radius=RADIUS) for node in ("luminance", "brightness", "masked")}

    def reduction(original: NeighbourMap) -> Measured:
        return in_bits(_mean(original) - _mean(maps["brightness"]))

    out.judge(REACHES_FAR, in_bits(_ring(maps["brightness"], RADIUS)))
    variants = {}
    if setting.unit_mismatch:
        out.missing = f"What Von Kries removes rests on the light before it. {setting.unit_mismatch}"
    else:
        out.judge(HALF_A_BIT, reduction(maps[ORIGINAL]))
        qualify_von_kries(HALF_A_BIT, setting, out)
        variants["The scenes as they are"] = lambda: [reduction(maps[ORIGINAL])]
    variants[f"Their light spread over {EXPOSURES}:1"] = lambda: [
        reduction(_map(setting.unevenly_lit(), "luminance", radius=RADIUS))
    ]
    out.judge(VANISHES, in_bits(_ring(maps["masked"], RADIUS // 2)))
    degrees = np.arange(-RADIUS, RADIUS + 1) / setting.samples_per_degree
    panels = [Map(name, one.grid()[::-1].T.clip(0), MUTUAL) for name, one in maps.items()]
    figure = plot_maps(panels, degrees, "across (degrees)", "up (degrees)", across=2)
    out.draw("fig12", figure, "Mutual information with the pixel at the centre, which is grey, on one scale.")
    distances = range(1, RADIUS + 1)
    rings = {name: [in_bits(_ring(one, distance)) for distance in distances] for name, one in maps.items()}
    curves = {name: curve_of(degrees[RADIUS + 1 :], values) for name, values in rings.items()}
    profiles = [Curves(name, "distance (degrees)", MUTUAL, {"": curve}) for name, curve in curves.items()]
    figure = plot_curves(profiles, across=2, sharey=True)
    out.draw("fig12_profiles", figure, "The same, averaged over direction, with 95% intervals.")
    rows = zip(distances, *rings.values(), strict=True)
    out.tabulate("fig12_profiles", "Mutual information, in bits.", ["Distance (pixels)", *rings], rows)
    out.tabulate_variants(
        "fig12_variants",
        "What Von Kries and brightness take off the mutual information, where the paper has about 0.5 bit.",
        ["Variant", "Mean reduction (bits)"],
        variants,
    )


def oriented(setting: Setting, out: Outcome) -> None:
    node, count = setting.node, setting.pyramid.orientations
    if count < 4 or count % 2:
        out.missing = f"This needs a pyramid with diagonal and orthogonal bands, and v1 has {count} orientations."
        return
    angles = {"vertical": 0, "diagonal": count // 4 * 180 / count}
    maps = {(n, name): _map(setting, n, orientation=angles[name]) for n in ("v1", node) for name in angles}
    maps["dn", "vertical"] = _map(setting, "dn")
    linear, own = maps["v1", "vertical"], maps["v1", "vertical"].reference[0]
    step = int(linear.offsets[linear.bands == own].max(initial=0) // (len(linear.grid()) // 2))
    near = _ring(linear, step)
    beside = {"farther": _ring(linear, 4 * step), "orthogonal": _ring(linear, step, own + count // 2)}
    out.judge(DECAYS, {name: in_bits(near - other) for name, other in beside.items()})
    means = {key: _mean(one) for key, one in maps.items()}
    removed = {key: in_bits(means["v1", key[1]] - mean) for key, mean in means.items()}
    out.judge(REDUCES, {name: removed[node, name] for name in angles})
    caption = "Mutual information of a vertical (left) and a diagonal (right) unit of the middle scale, marked by a "
    caption += "cross, with its neighbours within 8 pixels in every band. Colour goes as the square root."
    out.draw("fig13", plot_neighbour_maps(list(maps.values())[:4]), caption)
    panels = [
        Map(f"{n}: {one.band_name(band)}", one.grid(band)[::-1].T.clip(0), MUTUAL, scale=str(band))
        for n in ("v1", node)
        for one in [maps[n, "vertical"]]
        for band in (own, own + 1)
    ]
    pixels = np.unique(linear.offsets[linear.bands == own])
    degrees = pixels / setting.samples_per_degree
    figure = plot_maps(panels, degrees, "across (degrees)", "up (degrees)", across=2)
    out.draw("fig14", figure, "The vertical unit against its own band (left) and the next orientation (right).")
    out.tabulate(
        "fig13_means",
        "Mutual information, averaged over all the neighbours. v1 is also the null, since a nonlinearity that acts on "
        "each unit by itself changes no mutual information.",
        ["Node", "Unit", "Bits", "Removed (bits)"],
        ([*key, in_bits(mean), removed[key]] for key, mean in means.items()),
    )


def _map(setting: Setting, node: str, **options: Any) -> NeighbourMap:
    patches = setting.patches(max(setting.sizes.patches, -(-setting.sizes.pairs // WINDOWS_A_PATCH)))
    return neighbour_maps(setting.model, patches, node, samples=setting.sizes.pairs, seed=setting.seed, **options)[0]


def _ring(one: NeighbourMap, distance: int, band: int | None = None) -> Estimate:
    """The mean at a distance in pixels, by default in the unit's own band."""
    in_band = one.bands == (one.reference[0] if band is None else band)
    return _mean(one, in_band & (np.hypot(*one.offsets.T).round() == distance))


def _mean(one: NeighbourMap, chosen: np.ndarray | None = None) -> Estimate:
    estimates = one.estimates if chosen is None else [one.estimates[k] for k in np.flatnonzero(chosen)]
    return reduce(operator.add, estimates) / len(estimates)


SPATIAL = Experiment(
    ("fig12",), "Fig. 12: mutual information in space", spatial, (REACHES_FAR, HALF_A_BIT, VANISHES), effort=12
)
ORIENTED = Experiment(
    ("fig13", "fig14"), "Figs. 13 and 14: mutual information in V1", oriented, (DECAYS, REDUCES), effort=22
)
