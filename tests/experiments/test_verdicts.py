"""Every verdict can come out either way, and the statistics behind them measure what they say."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from neurospec.analysis.intervals import in_bits, of_estimates, of_mean, percent_of
from neurospec.analysis.plane import Plane
from neurospec.analysis.redundancy.layers import Redundancy
from neurospec.analysis.shapes import four_blobs, shape_of
from neurospec.analysis.windows import PAPER_WINDOWS
from neurospec.experiments import EXPERIMENTS, layer_variants, layers, three_pixels
from neurospec.experiments.cells import Surface
from neurospec.experiments.claims import CONTRADICTED, FAILS, HOLDS, UNTESTED, Claim, judge
from neurospec.experiments.experiment import Outcome
from neurospec.experiments.layer_totals import IN_SPACE, by_window
from neurospec.experiments.marginals import VISIBLE
from neurospec.information import Bound, Estimate
from neurospec.uncertainty import Measured

CLAIMS = [claim for experiment in EXPERIMENTS for claim in experiment.claims]
GROUPS = np.arange(80_000) % 8


def near(value, reach=1e-3, caveat="", bound=Bound.NONE):
    return Measured(value, value - reach, value + reach, caveat, bound)


def estimate(bits, rng, noise=1e-3):
    return Estimate.of_mean(math.log(2) * (bits + rng.normal(0, noise, 8)), method="test", groups=np.arange(8))


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.name)
def test_each_criterion_can_pass_and_fail(claim):
    for bound, inwards in ((claim.above, 0.01), (claim.below, -0.01)):
        if math.isfinite(bound):
            inside, outside = near(bound + inwards), near(bound - inwards)
            assert judge(claim, {"": inside}).verdict == HOLDS
            assert judge(claim, {"a": inside, "b": outside}).verdict == FAILS
            assert judge(claim, {"": outside}).reason.startswith("Contradicted")
            assert judge(claim, {"": near(bound + inwards, 0.02)}).reason.startswith("Undecided")
            assert f"{bound:g}" in claim.criterion
    assert math.isfinite(claim.above) or math.isfinite(claim.below)


def test_claims_and_experiments_have_their_own_names():
    names = [name for experiment in EXPERIMENTS for name in experiment.names]
    assert len(set(names)) == len(names) and len({claim.name for claim in CLAIMS}) == len(CLAIMS)
    assert {f"fig{k}" for k in range(1, 17)} | {"table1", "bases", "histogram"} <= set(names)


@given(st.floats(-5, 5), st.floats(0, 2))
def test_an_estimate_known_to_be_wrong_decides_nothing(value, reach):
    claim, wrong = Claim("c", "", "", "", above=0), near(value, reach, "too low", Bound.UNKNOWN)
    assert judge(claim, {"a": wrong, "b": near(1)}).verdict == UNTESTED
    assert "too low" in judge(claim, {"a": wrong}).reason
    assert judge(claim, {"a": wrong, "b": near(-1)}).verdict == FAILS
    assert judge(claim, {"a": in_bits(None), "b": near(1)}).verdict == judge(claim, {}).verdict == UNTESTED


@pytest.mark.parametrize(
    ("bound", "verdicts"), [("lower", [HOLDS, UNTESTED]), ("upper", [UNTESTED, FAILS]), ("unknown", [UNTESTED] * 2)]
)
def test_a_bound_decides_in_its_own_direction_only(bound, verdicts):
    positive, negative = Claim("c", "", "", "", above=0), Claim("c", "", "", "", below=0)
    bound = Bound(bound)
    assert [judge(positive, {"": near(x, bound=bound)}).verdict for x in (1, -1)] == verdicts
    assert [judge(negative, {"": near(x, bound=bound.opposite)}).verdict for x in (-1, 1)] == verdicts
    untested = judge(replace(positive, below=2), {"": near(1, bound=bound)})
    assert untested.verdict == UNTESTED and untested.reason.endswith("At face value: holds.")
    assert judge(replace(positive, about_estimator=True), {"": near(1, bound=bound)}).verdict == HOLDS


def test_the_words_of_a_caveat_decide_nothing():
    assert judge(Claim("c", "", "", "", above=0), {"": near(-1, caveat="a lower bound")}).outcome == CONTRADICTED


@given(st.lists(st.floats(-100, 100), min_size=3, max_size=20).filter(lambda values: np.ptp(values) > 0.1))
def test_a_mean_has_students_interval(values):
    found = of_mean(values)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), abs=1e-8)


def test_a_function_of_estimates_is_paired_by_scene():
    rng = np.random.default_rng(0)
    first, second = estimate(3, rng, 0.5), estimate(1, rng, 0.5)
    found, expected = of_estimates(lambda bits: bits[0] - bits[1], [first, second]), in_bits(first - second)
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high))
    biased = [replace(estimate(1, rng, 0), standard_error=0.5) for _ in range(9)]
    assert of_estimates(np.mean, biased).low == pytest.approx(in_bits(biased[0]).low)  # a bias does not average out
    quarter = percent_of(first / 4, first)
    assert (quarter.low, quarter.high) == pytest.approx((25, 25))


def test_shapes_against_closed_forms():
    rng = np.random.default_rng(0)
    normal, laplace, flat = (shape_of(draw(size=80_000), GROUPS) for draw in (rng.normal, rng.laplace, rng.uniform))
    two_modes = shape_of(rng.normal(size=80_000) + rng.choice([-2, 2], 80_000), GROUPS)
    assert [one.kurtosis.value for one in (normal, laplace, flat)] == pytest.approx([3, 6, 1.8], rel=0.05)
    assert laplace.sparser_than(normal).value == pytest.approx(1, abs=0.08) and normal.sparser_than(laplace).high < 0
    span = 2 * stats.norm.ppf(0.999)
    assert normal.flatness.value == pytest.approx(np.log2(np.sqrt(2 * np.pi * np.e) / span), abs=0.03)
    assert flat.flatter_than(normal).low > 0 > normal.flatter_than(flat).high
    centre, peak = 2 * np.exp(-2), 1 + np.exp(-8)
    for found in (two_modes.dip, two_modes.side_modes):
        assert found.value == pytest.approx((peak - centre) / (peak + centre), abs=0.04)
    assert max(found.high for one in (normal, laplace, flat) for found in (one.dip, one.side_modes)) < VISIBLE


def test_modes_must_stand_on_both_sides_and_may_have_a_spike_between():
    rng = np.random.default_rng(0)
    one_sided = shape_of(abs(rng.normal(size=80_000)) ** 0.6, GROUPS)
    assert max(one_sided.dip.high, one_sided.side_modes.high) < VISIBLE
    spiked = shape_of(rng.normal(0, 0.2, 80_000) + rng.choice([-1, 0, 0, 1], 80_000), GROUPS)
    assert spiked.dip.high < 0 < VISIBLE < spiked.side_modes.low


@pytest.mark.parametrize(
    ("centres", "are_four"),
    [
        ([(1, 1), (1, -1), (-1, 1), (-1, -1)], True),
        ([(1, 1), (-1, -1)], False),  # though each axis alone is bimodal
        ([(1, 0), (0, 1), (-1, 0), (0, -1)], False),
        ([(0, 0)], False),
    ],
)
def test_four_blobs_are_one_in_each_quadrant(centres, are_four):
    rng = np.random.default_rng(0)
    found = four_blobs(rng.choice(centres, 80_000) + rng.normal(0, 0.5, (80_000, 2)), GROUPS)
    assert found.low > VISIBLE if are_four else found.value < 0


@pytest.mark.parametrize("sign", [1, -1])
def test_summaries_of_a_plane(sign):
    rng, centres, counts = np.random.default_rng(0), np.linspace(0, 1, 3), np.full((3, 3), 10)
    counts[0, 0] = 1000
    plane = Plane(centres, counts, {})

    def surface(bits):
        return Surface(plane, {cell: estimate(bits(*centres[list(cell)]), rng) for cell in np.ndindex(3, 3)})

    tilted, rising = surface(lambda x, y: sign * (4 - 2 * x - y)), surface(lambda x, y: 4 * x + 2 * y)
    assert [tilted.slope(axis).value for axis in (0, 1)] == pytest.approx([-2 * sign, -sign], abs=0.01)
    assert tilted.excess_where_populated().value == pytest.approx(sign * 1.5 * 9 / 8, abs=0.01)
    assert (share := tilted.percent_positive()).value == 100 * (sign > 0) and 25 < share.high - share.low < 35
    assert tilted.correlation_with(rising).value == pytest.approx(-sign, abs=0.01)
    assert tilted.spread_over(rising).value == pytest.approx(0.5, abs=0.01)
    assert rising.distance_from(surface(lambda x, y: 4 * x + 2 * y + sign)).value == pytest.approx(1, abs=0.01)


def outcomes_over_a_plane(theory, jacobian, rbig, whole, dn_sign=1):
    """Each is a function of luminance plus contrast, and the fullest cell is at 0."""
    rng, centres, counts = np.random.default_rng(0), np.linspace(0, 1, 7), np.full((7, 7), 10)
    counts[0, 0] = 1000

    def plane(total, sign=1):
        def change(x):
            terms = {"jacobian": jacobian(x), "marginal": total(x) - jacobian(x), "rbig": rbig(total(x))}
            own = estimate(total(x if sign > 0 else 2 - x), rng)
            estimates = {name: estimate(bits, rng) for name, bits in terms.items()}
            return SimpleNamespace(**vars(own), **estimates, bits=own.bits, unresampled_variance=0)

        return Plane(centres, counts, {cell: change(centres[list(cell)].sum()) for cell in np.ndindex(7, 7)})

    planes = {"dn": plane(theory, dn_sign), "wc": plane(theory)}
    three_pixels.conclude(planes, dict.fromkeys(planes, plane(whole)), out := Outcome())
    return {name: finding.outcome for name, finding in out.findings.items()}


def test_figs_8_and_9_hold_on_surfaces_like_the_papers_and_fail_on_others():
    held = outcomes_over_a_plane(lambda x: 3 - x, lambda x: 2 - 1.1 * x, lambda bits: bits, lambda x: 4 - x)
    assert held == {claim.name: HOLDS for claim in three_pixels.EFFICIENCY.claims}
    others = outcomes_over_a_plane(lambda x: x - 1.5, lambda x: 0.1 * x, lambda bits: 1, lambda x: x - 1.5, -1)
    assert set(others.values()) == {CONTRADICTED}


def test_an_estimator_that_gives_0_does_not_agree_with_theory():
    found = outcomes_over_a_plane(lambda x: 0.02 * x, lambda x: -x, lambda bits: 0, lambda x: 2 - x)
    assert found["theory_matches_rbig"] == CONTRADICTED


def verdicts_on(totals, noise, scales, low=()):
    rng, rows, floors, out = np.random.default_rng(0), [], {}, Outcome()
    for window, scale in zip(PAPER_WINDOWS, scales, strict=True):
        floors[window] = noise and Estimate(math.log(2) * scale * noise, 0.0)
        for name, bits in zip((*IN_SPACE, "v1", "dn", "wc"), totals[window.kind], strict=True):
            total = replace(estimate(scale * bits, rng), bound=Bound.LOWER if name in low else Bound.NONE)
            rows.append(Redundancy(name, window, 40, total, "8 scenes"))
    for experiment in (layers, layer_variants):
        experiment.conclude(by_window(rows, floors), "wc", out)
    return {name: finding.verdict for name, finding in out.findings.items()}


def test_table_1_holds_on_the_papers_numbers_and_fails_on_others():
    papers = {"dense": (4, 4, 4, 3.5, 0.62, 0.6, 0.6), "sparse": (4, 4, 4, 1, 0.62, 0.6, 0.6)}
    held = verdicts_on(papers, 0.05, (1, 1.1, 1.2, 1, 0.9, 0.8))
    assert held == {claim.name: HOLDS for claim in (*layers.TOTAL_CORRELATION.claims, layer_variants.AS_PUBLISHED)}
    others = dict.fromkeys(papers, (4, 3, 3, 2, 4, 4, 3))
    assert set(verdicts_on(others, 0.05, (1, 0.9, 0.8, 1, 1.1, 1.2)).values()) == {FAILS}


def test_only_the_correction_turns_a_noise_floor_into_85_percent():
    totals = dict.fromkeys(("dense", "sparse"), (4, 4, 4, 3.5, 2.6, 2.6, 2.6))
    found, infinite = verdicts_on(totals, 2, (1,) * 6), verdicts_on(totals, None, (1,) * 6)
    assert [found[f"{kind}_{way}"] for kind in totals for way in ("raw", "corrected")] == [FAILS, HOLDS] * 2
    assert {infinite[name] for name in ("dense_corrected", "sparse_corrected", "wavelets_remove_most")} == {UNTESTED}


@pytest.mark.parametrize(("left", "raw"), [(0.6, UNTESTED), (0.05, UNTESTED), (3, FAILS)])
def test_a_lower_bound_on_a_dense_window_can_only_refute_what_was_removed(left, raw):
    totals = dict.fromkeys(("dense", "sparse"), (4, 4, 4, 3.5, left, left, left))
    assert verdicts_on(totals, 0.01, (1,) * 6, low=["dn", "wc"])["dense_raw"] == raw
    assert verdicts_on(totals, 0.01, (1,) * 6, low=["original", "dn", "wc"])["dense_raw"] == UNTESTED


def test_differences_of_lower_bounds_decide_only_what_is_claimed_of_the_estimator():
    papers = dict.fromkeys(("dense", "sparse"), (4, 4, 4, 1, 0.62, 0.6, 0.6))
    found = verdicts_on(papers, 0.05, (1, 1.1, 1.2, 1, 0.9, 0.8), low=(*IN_SPACE, "v1", "dn", "wc"))
    assert found.pop(layer_variants.AS_PUBLISHED.name) == HOLDS
    assert set(found.values()) == {UNTESTED}


@pytest.mark.parametrize(
    ("masked", "low", "verdict"),
    [(3.5, [], HOLDS), (1, [], FAILS), (3.5, ["masked"], HOLDS), (1, ["masked"], UNTESTED), (3.5, ["v1"], UNTESTED)],
)
def test_the_wavelets_lead_is_judged_despite_a_singular_window(masked, low, verdict):
    totals = dict.fromkeys(("dense", "sparse"), (4, 4, 4, masked, 0.6, 0.6, 0.6))
    assert verdicts_on(totals, 0.01, (1,) * 6, low)["wavelets_remove_most"] == verdict
