"""A bound says so wherever it is shown, and two bounds make no measurement."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text
from typer.testing import CliRunner

from neurospec.analysis.intervals import of_estimates, percent_of
from neurospec.analysis.redundancy_comparison import paired, share_removed
from neurospec.analysis.sweep.measures import as_values, bound_at
from neurospec.cli.main import app
from neurospec.information import Bound, Estimate, total_correlation
from neurospec.plots.information import plot_estimates
from neurospec.plots.panels import Curves, curve_of, plot_branches, plot_curves, plot_intervals
from neurospec.provenance import without_folders

SHORTFALLS = {Bound.NONE: [0], Bound.LOWER: [0, 7], Bound.UPPER: [0, -7], Bound.UNKNOWN: [-7, 7]}
"""The truth less the value, at its extremes."""


def estimate(nats, bound):
    return replace(Estimate.of_mean(nats + np.linspace(-0.1, 0.1, 8), method="test", groups=range(8)), bound=bound)


@given(st.lists(st.tuples(st.sampled_from(Bound), st.sampled_from([-3, -0.5, 1, 2])), min_size=1, max_size=4))
def test_a_sum_has_the_bound_that_its_terms_allow(terms):
    scaled = [weight * estimate(1, bound) for bound, weight in terms]
    least, most = (sum(end(weight * x for x in SHORTFALLS[bound]) for bound, weight in terms) for end in (min, max))
    low, high = sum(scaled[1:], scaled[0]).measured.span
    assert (np.isinf(low), np.isinf(high)) == (least < 0, most > 0)


def test_two_bounds_make_no_measurement():
    before, after, exact = estimate(4, Bound.LOWER), estimate(1, Bound.LOWER), estimate(1, Bound.NONE)
    for shown in (
        before - after,
        paired(before, after),
        share_removed(before, after),
        percent_of(before - after, before),
    ):
        assert str(shown).startswith("nominally")
    assert of_estimates(np.ptp, [before, after]).bound is Bound.UNKNOWN
    for shown in before - exact, paired(before, exact), share_removed(before, exact), before + after:
        assert str(shown).startswith("at least")
    assert str(share_removed(4 * exact, after)).startswith("at most")


def test_total_correlation_says_at_least_in_text_and_json(correlated, tmp_path):
    samples = correlated(300, 3, 0.5)[0]
    assert str(total_correlation(samples)).startswith("at least")
    assert total_correlation(samples, method="published").bound is Bound.UNKNOWN
    np.save(path := tmp_path / "samples.npy", samples)
    assert CliRunner().invoke(app, ["info", "tc", str(path)]).output.count("at least") == 2
    data = json.loads(CliRunner().invoke(app, ["info", "tc", str(path), "--json"]).output)
    assert data["total_correlation"]["bound"] == data["per_coefficient"]["bound"] == "lower"


@pytest.mark.parametrize("bound", Bound)
def test_a_sweep_keeps_the_bound(bound):
    assert bound_at(as_values({"measure": estimate(1, bound)}), "measure") is bound


@pytest.mark.parametrize(
    "draw",
    [
        lambda one: plot_estimates({"a": one}, "information"),
        lambda one: plot_intervals({"a": one.measured}, "bits"),
        lambda one: plot_curves([Curves("", "", "bits", {"": curve_of([0], [one.measured])})]),
        lambda one: plot_branches({"": {"line": dict.fromkeys("abc", one.measured)}}, "bits", 1),
    ],
)
def test_figures_say_at_least(draw):
    for bound in Bound.LOWER, Bound.NONE:
        texts = [text.get_text() for text in draw(estimate(1, bound)).findobj(Text)]
        assert any("at least" in text for text in texts) == (bound is Bound.LOWER)


def test_a_bound_survives_the_removal_of_folders_from_a_report():
    assert str(without_folders(estimate(1, Bound.LOWER).measured, ())).startswith("at least")
