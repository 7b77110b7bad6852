from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import neurospec
from neurospec.analysis.comparison import compare
from neurospec.analysis.comparison import table as comparison
from neurospec.analysis.gratings import grating_curves
from neurospec.errors import ConvergenceError, InputError
from neurospec.simulation import run as running
from neurospec.stimuli import grating, plaid

SMALL = neurospec.loads('''
    inputs.r.shape = [3]
    nodes.divided.equations = """
    energy = r**2
    out = sign(r) * energy / (1 + sum(energy))
    """
    nodes.leaky.equations = "dx/dt = r - 4*x"
''')


def relative(response, reference, weights=1):
    return np.mean((weights * (response - reference) ** 2).sum(axis=1) / (weights * reference**2).sum(axis=1))


@given(st.integers(0, 1000), st.booleans())
def test_every_figure_agrees_with_its_definition(seed, equal_bands):
    r = np.random.default_rng(seed).normal(size=(9, 3)) * [0.3, 1, 2]
    found = compare(SMALL, r, equal_bands=equal_bands, precision="double")
    reference = np.sign(r) * r**2 / (1 + (r**2).sum(axis=1, keepdims=True))
    weights = np.abs(reference).mean(axis=0) ** -2.0 if equal_bands else 1

    def best(response):
        return minimize(lambda gains: relative(gains * response, reference, weights), np.ones(3), tol=1e-10).fun

    row = found.rows["spec:leaky"]
    assert row.mismatch.mean == pytest.approx(relative(r / 4, reference, weights))
    assert row.rescaled.mean == pytest.approx(best(r), rel=1e-4)
    assert found.null.mean == pytest.approx(best(np.sign(r) * r**2), rel=1e-4)
    assert row.negative_share == np.mean(r < 0)
    assert row.stability.time_constant == pytest.approx([0.25, 0.25])
    assert found.rows["spec:divided"].mismatch.mean == 0


def test_specs_stay_in_step_whatever_their_blocks(patches, monkeypatch):
    names, many = ["retina_v1_dn", "retina_v1_wc", "none"], np.tile(patches, (9, 1, 1))
    monkeypatch.setattr(comparison, "BLOCK_VALUES", 4 * 10025)
    monkeypatch.setattr(running, "BLOCK_BYTES", 2**22)
    found = compare(names, many, stability_samples=0, compile=False).rows["retina_v1_wc"]
    arrays = neurospec.load("retina_v1_wc").simulate(patches, ["dn", "wc", "wc.x"], compile=False).arrays
    expected = [relative(wc[None], dn[None]) for wc, dn in zip(arrays["wc"], arrays["dn"], strict=True)]
    np.testing.assert_allclose(found.mismatch.by_sample, np.tile(expected, 9), rtol=1e-3)
    assert found.negative_share == pytest.approx(np.mean(arrays["wc.x"] < 0), rel=1e-2)


def test_blank_patches_are_left_out_and_counted(patches):
    blanks = np.r_[np.zeros((1, 40, 40)), np.full((1, 40, 40), 0.4)]
    plain, mixed = (compare("retina_v1_wc_fitted", s, stability_samples=0) for s in (patches, np.r_[blanks, patches]))
    assert (mixed.count, mixed.blank) == (9, 2)
    assert mixed.null.mean == pytest.approx(plain.null.mean, rel=1e-4)
    with pytest.raises(InputError, match="all blank"):
        compare("retina_v1_wc_fitted", blanks)


def test_curves_are_one_units_responses_to_gratings():
    model = neurospec.load("retina_v1_wc")
    curves = grating_curves(model, frequency=4, compile=False)
    stimuli = [grating(40, contrast=1), plaid(40, contrast=0.2, mask_contrast=0.8)]
    unit = model.simulate(stimuli, "wc", compile=False)["wc"].isel(coefficient=curves.unit)
    measured = curves.contrast_response["retina_v1_wc:wc"][-1], curves.masking["retina_v1_wc:wc"][-1]
    np.testing.assert_allclose(measured, np.abs(unit), rtol=1e-3)
    assert (unit.scale, unit.orientation) == (3, 0)
    assert (np.diff(curves.contrast_response["retina_v1_wc:dn"]) > 0).all()
    assert curves.suppression("retina_v1_wc:dn") > 0.2


def test_an_override_goes_to_the_specs_that_have_its_node():
    first, second = comparison.candidates(["retina_v1_dn", "shunting"], {"interaction.beta": 1, "dn.beta": 2})
    assert first.model.parameters["dn.beta"] == second.model.parameters["dn.beta"] == 2
    assert second.model.parameters["interaction.beta"] == 1


def test_a_failure_names_its_candidate():
    runaway = SMALL.with_parameters({"leaky.equations": "dx/dt = r + x"})
    with pytest.raises(ConvergenceError, match=r"In spec \(2\).*diverges"):
        compare([SMALL, runaway], [[1, 2, 3]])


def test_the_command_reports_and_draws(run):
    arguments = "compare", "retina_v1_wc:dn", "shunting", "none", "pink_noise", "--patches", 3, "--stability", 1
    report = run(*arguments, "--plot", "c.png", "--json")
    assert report["nodes"]["shunting"]["mismatch"] < 1e-10
    assert report["nodes"]["shunting"]["stable_samples"] == 1
    assert report["nodes"]["none"]["rescaled_mismatch"] == pytest.approx(report["null"]["mismatch"], rel=1e-3)
    assert Path("c.png").stat().st_size > 10_000
    assert "null" in run("compare", "three_pixel", "--plot", "t.svg")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["retina_v1_dn"], "two or more"),
        (["retina_v1_wc", "--set", "nowhere.beta=1"], "Cannot set"),
        (["retina_v1_dn", "shuntng"], "Did you mean 'shunting'"),
        (["retina_v1_dn", "retina_v1_wc:wx"], "There is no node 'wx'"),
        (["retina_v1_dn", "missing.toml"], "no file or shipped spec"),
        (["three_pixel:dn", "retina_v1_dn"], "retina_v1_dn"),
        (["retina_v1_dn", "retina_v1_dn:masked", "--no-gratings"], "cannot be compared"),
        (["retina_v1_wc", "--frequency", "99"], "frequency"),
        (["retina_v1_wc", "--test-contrast", "1"], "between 0 and 1"),
    ],
)
def test_mistakes_are_named(run, arguments, message):
    assert message in run("compare", *arguments, fails=True)
