"""Scenes and specs that are built to make each claim true, and others to make it false, get those verdicts."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

import neurospec
from neurospec.analysis.plane import Plane
from neurospec.analysis.quality import measure_pairs
from neurospec.experiments import (
    EXPERIMENTS,
    Setting,
    Sizes,
    colour,
    full_scale,
    interactions,
    layer_variants,
    layers,
    neighbours,
    reproduce,
    sparse_coding,
    three_pixels,
)
from neurospec.experiments.claims import FAILS, HOLDS, UNTESTED
from neurospec.experiments.experiment import Outcome
from neurospec.information import Estimate
from neurospec.learning import find_coder
from neurospec.stimuli import read_scores, scenes_from_array

SIZES = Sizes("small", 120, 64, 20, 20_000, 1000, 800, 60_000, 250, 5)
SIDE = 200
# The patches' side and the number of scales, where those of the paper would be slow.
SMALLER = {"fig4": (8, 1), "depth none": (8, 1), "time": (28, 2), "fig13": (24, 1)}


def leaves(rng, _):
    picture, (down, across) = np.full((SIDE, SIDE), 0.3), np.indices((SIDE, SIDE))
    for row, column, nearness in rng.uniform([0, 0, 0.06], [SIDE, SIDE, 1], (400, 3)):
        picture[np.hypot(down - row, across - column) < 3 / nearness] = rng.lognormal(-1.5, 0.8)
    return gaussian_filter(picture, 0.7) * rng.lognormal(0, 0.02, picture.shape)


def patchy(rng, _):
    """Noise whose contrast drifts, which is the dependence that normalisation removes."""
    drift = gaussian_filter(rng.normal(size=(SIDE, SIDE)), 25)
    return 1 + 0.1 * np.exp(np.clip(2 * drift / drift.std(), -3, 2)) * rng.uniform(-1, 1, drift.shape)


SCENES = {
    "leaves": leaves,
    "patchy": patchy,
    "noise": lambda rng, _: rng.uniform(0.1, 1, (SIDE, SIDE)),
    "blobs": lambda rng, _: 0.1 + gaussian_filter(1.0 * (gaussian_filter(rng.normal(size=(SIDE, SIDE)), 2) > 0), 1),
    "glints": lambda rng, _: rng.lognormal(0, 1, (SIDE, SIDE)),
    "exposures": lambda rng, k: rng.uniform(0.1, 1, (SIDE, SIDE)) * 4 ** (k % 2),
    "grey light": lambda rng, _: rng.lognormal(0, 0.2, (SIDE, SIDE, 1)) * rng.lognormal(0, 0.1, (SIDE, SIDE, 3)),
    "one hue": lambda rng, _: rng.uniform(0.1, 1, (SIDE, SIDE, 1)) * [1, 0, 0] + rng.uniform(1, 1.02, (SIDE, SIDE, 3)),
}
NODE = 'extends = "none"\n[nodes.interaction]\nequations = """\n{}\n"""\n'
POOL = 'operators.G = { type = "band_interaction", space = 0.08, scale = 1.1, orientation = 30 }\n'
SPECS = {
    "wc": 'extends = "retina_v1_wc"',
    "none": 'extends = "none"',
    "slow": 'extends = "shunting"\nnodes.interaction.equations = "dx/dt = (e - (b/k)*x - (x/k) * (H @ e)) / 30"',
    "runaway": NODE.format("dx/dt = drive + x*x\nout = x"),
    "normalising": NODE.format("out = sign(r) * drive / (1 + G @ drive)") + POOL,
    "mixing": NODE.format("dx/dt = r + drive * 0 + 30 * mean(r) - x\nout = x") + 'initial = { x = "r" }',
    "scrambled": 'extends = "none"\nnodes.v1.equations = "out = sin(1e4 * (pyramid @ masked))"',
}
CASES = [  # the experiment, its scenes and its spec, then the claims that hold and those that do not
    ("fig4", "noise", "slow", "settles matches_dn beats_null", ""),
    ("fig4", "noise", "runaway", "", "settles"),
    ("fig4", "noise", "normalising", "", "matches_dn beats_null"),
    ("fig7", "noise", "none", "four_blobs", ""),
    ("fig7", "leaves", "none", "", "four_blobs"),
    ("fig10", "blobs", "none", "masked_bimodal", ""),
    ("fig10", "glints", "none", "brightness_equalises", ""),
    ("fig10", "noise", "none", "", "brightness_equalises masked_bimodal"),
    ("fig11", "leaves", "none", "heavy_tails interactions_bimodal", ""),
    ("fig11", "noise", "mixing", "", "heavy_tails interactions_bimodal"),
    ("fig12", "patchy", "none", "luminance_reaches_far", "contrast_is_local adaptation_half_a_bit"),
    ("fig12", "exposures", "none", "contrast_is_local adaptation_half_a_bit", "luminance_reaches_far"),
    ("fig13", "patchy", "normalising", "wavelet_information_decays interaction_reduces_information", ""),
    ("fig13", "noise", "scrambled", "", "wavelet_information_decays interaction_reduces_information"),
    ("sparseness", "leaves", "none", "sparser_on_luminance", ""),
    ("sparseness", "noise", "none", "", "sparser_on_luminance"),
    ("depth", "leaves", "normalising", "shallow_removes_more", ""),
    ("depth", "leaves", "none", "", "shallow_removes_more"),
    ("opponent", "grey light", "none", "opponency_decorrelates", ""),
    ("opponent", "one hue", "none", "", "opponency_decorrelates"),
    ("time", "leaves", "wc", "falls_in_time", ""),
    ("time", "noise", "mixing", "", "falls_in_time"),
    ("ranking", "patchy", "normalising", "removes_more_than_none", ""),
    ("ranking", "noise", "mixing", "", "removes_more_than_none"),
]


@cache
def scenes_of(kind):
    rng = np.random.default_rng(0)
    lights = (SCENES[kind](rng, k) for k in range(24 if kind == "exposures" else 8))
    return [scene for light in lights for scene in scenes_from_array(light, calibration=1)]


def setting_of(scenes, spec):
    model = neurospec.loads(SPECS[spec])
    return Setting(model, list(model.graph.nodes)[-1], scenes_of(scenes), None, SIZES, 0)


@pytest.mark.parametrize(("name", "scenes", "spec", "held", "failed"), CASES, ids=[" ".join(c[:3]) for c in CASES])
def test_the_verdict_follows_the_data(name, scenes, spec, held, failed, shrunk, undrawn, monkeypatch):
    # The shipped interactions and the variants are most of the time, and no verdict uses them.
    monkeypatch.setattr(interactions, "shipped_interactions", lambda: ["none"])
    monkeypatch.setattr(interactions, "OTHERS", ())
    monkeypatch.setattr(Outcome, "attempt", lambda self, variants: {})
    if name == "fig13":  # with one scale, the farthest neighbours that a verdict uses are 4 pixels away
        monkeypatch.setattr(neighbours, "neighbour_maps", partial(neighbours.neighbour_maps, radius=4))
    setting, smaller = setting_of(scenes, spec), SMALLER.get(name) or SMALLER.get(f"{name} {spec}")
    (outcome,) = reproduce(name, shrunk(setting, *smaller) if smaller else setting).outcomes.values()
    expected = dict.fromkeys(held.split(), HOLDS) | dict.fromkeys(failed.split(), FAILS)
    assert not outcome.failure
    findings = {claim: outcome.findings[claim] for claim in expected}
    if name in ("opponent", "time", "ranking"):  # these compare total correlations, which are lower bounds
        assert {finding.verdict for finding in findings.values()} == {UNTESTED}
        findings = {claim: replace(finding, outcome=finding.at_face_value) for claim, finding in findings.items()}
    assert {claim: finding.verdict for claim, finding in findings.items()} == expected


@pytest.mark.parametrize(("truth", "verdict"), [("interaction", HOLDS), ("v1", FAILS)])
def test_opinion_favours_the_node_that_it_follows(truth, verdict, tmp_path, undrawn):
    setting, rng, pairs = setting_of("leaves", "normalising"), np.random.default_rng(0), []
    for number, scene in enumerate(setting.scenes):
        picture = scene.luminance[:40, :40].clip(0, 1) ** 0.5
        for noise in (0, 0.003, 0.01, 0.03, 0.1):
            noisy = (picture + rng.normal(0, noise, picture.shape)).clip(0, 1)
            Image.fromarray((255 * noisy).astype(np.uint8)).save(tmp_path / f"{number}_{noise}.png")
            pairs += [f"{number}_0.png,{number}_{noise}.png"] * bool(noise)

    def listed(scores):
        lines = [f"{pair},{score}" for pair, score in zip(pairs, scores, strict=True)]
        (tmp_path / "scores.csv").write_text("\n".join(["reference,distorted,dmos", *lines]))
        return read_scores(tmp_path / "scores.csv")

    distances = measure_pairs(setting.model, listed(range(len(pairs))), truth, compile=False).measures[truth]
    ((_, finding),) = reproduce("fig5", replace(setting, scores=listed(distances))).findings
    assert finding.verdict == verdict


def test_a_learned_dictionary_passes_and_a_random_one_under_a_gaussian_prior_fails(undrawn, monkeypatch):
    fits, fit = {}, sparse_coding.fit_gabors  # each dictionary stands in for three, and need be fitted only once
    monkeypatch.setattr(
        sparse_coding, "fit_gabors", lambda b: fits.get(b.tobytes()) or fits.setdefault(b.tobytes(), fit(b))
    )
    learned, rng = find_coder(neurospec.load("sparse_coding")), np.random.default_rng(0)
    dense = find_coder(neurospec.load("sparse_coding", {"code.equations": "S(x) = x**2"}))
    random = dense.with_dictionary(np.linalg.qr(rng.normal(size=(144, 144)))[0])
    setting, verdicts = Setting.open(sizes=SIZES), []
    for coder in (learned, random):
        sparse_coding.conclude(setting, coder, dict.fromkeys("ab", coder.bases), out := Outcome())
        verdicts.append({finding.verdict for finding in out.findings.values()})
    assert verdicts == [{HOLDS}, {FAILS}]


@pytest.mark.parametrize(("sign", "verdict"), [(1, HOLDS), (-1, FAILS)])
def test_full_scale_delta_t_is_judged_on_its_cells(sign, verdict):
    rng, counts = np.random.default_rng(0), np.array([[1000, 10], [10, 10]])

    def change(nats):
        return Estimate.of_mean(rng.normal(nats, 0.01, 8), method="test", groups=np.arange(8))

    plane = Plane(np.array([0, 1]), counts, {cell: change(sign * counts[cell]) for cell in np.ndindex(2, 2)})
    full_scale.conclude({"dn": plane, "wc": plane}, out := Outcome())
    assert [finding.verdict for finding in out.findings.values()] == [verdict] * 2


def test_every_claim_has_a_case_each_way():
    """Here, or for Table 1 and Figs. 6, 8 and 9 in the other files."""
    elsewhere = (layers.TOTAL_CORRELATION, layer_variants.PLAIN_RBIG, colour.ADAPTATION, three_pixels.EFFICIENCY)
    apart = (*elsewhere, sparse_coding.SPARSE_CODE, full_scale.PLANE)
    claims = {claim.name for one in EXPERIMENTS if one not in apart for claim in one.claims} - {"improves_quality"}
    held, failed = ({name for case in CASES for name in case[column].split()} for column in (3, 4))
    assert held == failed == claims
