"""Probes against the closed forms of a linear Gabor, an energy unit and textbook normalisation."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import i0, iv
from typer.testing import CliRunner

from neurospec import InputError, lab
from neurospec.analysis.sweep import sweep
from neurospec.cli.main import app
from neurospec.stimuli import synthetic
from neurospec.stimuli.apertures import annulus, centre_surround, disc
from neurospec.stimuli.illusions import ILLUSIONS

SIDE, SIGMA, FREQUENCY, ANGLE, X, Y = 40, 3.5 / 64, 10.0, 33.0, 2.3 / 64, -1.2 / 64
SEMISATURATION, SURROUND = 0.2, 1.0


def gabor(angle, sigma=SIGMA):
    """Even and odd fields as one complex row, with a gain of 1 for their best grating."""
    down, across = (np.indices((SIDE, SIDE)) - (SIDE - 1) / 2) / 64
    x, y, turn = across - X, -down - Y, np.radians(angle)
    window = np.exp(-(x**2 + y**2) / (2 * sigma**2))
    field = window * np.exp(2j * np.pi * FREQUENCY * (x * np.cos(turn) + y * np.sin(turn)))
    return (2 * field / window.sum()).reshape(1, -1)


@pytest.fixture(scope="module")
def cell(one_node):
    def build(out, **more):
        fields = {"E": gabor(ANGLE).real, "O": gabor(ANGLE).imag}
        return one_node(f"c = 2*u - 1\nenergy = (E @ c)**2 + (O @ c)**2\nout = {out}", (SIDE, SIDE), **fields, **more)

    return build


def probed(model, *arguments, **options):
    found = lab.probe(model, "n", *arguments, compile=False, precision="double", **options)
    return found, {name: values[0] for name, values in found.indices.items()}


def test_a_linear_gabor(cell):
    found, index = probed(cell("O @ c + 0 * energy"))
    spread = 1 / (2 * np.pi * SIGMA)
    half = spread * np.sqrt(2 * np.log(2))
    assert found.harmonics == ["F1"]
    assert index["orientation"] == pytest.approx(ANGLE, abs=0.1)
    assert index["frequency"] == pytest.approx(FREQUENCY, rel=0.005)
    assert index["frequency_bandwidth"] == pytest.approx(np.log2((FREQUENCY + half) / (FREQUENCY - half)), rel=0.01)
    # At the frequency shown, the tuning is exp(κ cos θ) − exp(−κ cos θ).
    kappa = found.gratings["frequency"][0] * FREQUENCY / spread**2
    width = np.degrees(np.arccos(np.arcsinh(np.sinh(kappa) / 2) / kappa))
    assert index["orientation_half_width"] == pytest.approx(width, rel=0.002)
    assert index["circular_variance"] == pytest.approx(1 - iv(2, kappa) / i0(kappa), abs=0.001)
    assert index["f1_f0"] == pytest.approx(np.pi / 2, rel=0.005)
    assert (index["c50"], index["contrast_exponent"]) == (np.inf, pytest.approx(1, abs=1e-3))
    assert (index["x"], index["y"]) == pytest.approx((X, Y), abs=0.11 / 64)
    assert index["summation_field"] == pytest.approx(2 * SIGMA * np.sqrt(-2 * np.log(0.05)), rel=0.03)
    assert index["suppression_index"] == pytest.approx(0, abs=0.005)
    assert index["cross_orientation_suppression"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("out", "ratio", "harmonic", "exponent"),
    [
        ("poisson(2 * energy) / 2 + 3", 0, "F0", 2),
        ("3 + energy", 0, "F0", 2),
        ("relu(O @ c)**2 + 0*energy", 16 / (3 * np.pi), "F1", 2),
    ],
)
def test_complex_and_simple_cells(cell, out, ratio, harmonic, exponent):
    found, index = probed(cell(out), ["modulation", "contrast"], frequency=FREQUENCY, orientation=ANGLE)
    assert (found.harmonics, index["f1_f0"]) == ([harmonic], pytest.approx(ratio, abs=0.005))
    assert index["contrast_exponent"] == pytest.approx(exponent, abs=0.01)
    if harmonic == "F0":
        np.testing.assert_allclose(found.curves["contrast"].responses[0], found.curves["contrast"].levels ** 2, 0.01)


def test_textbook_normalisation(cell):
    across = {"F": gabor(ANGLE + 90).real, "G": gabor(ANGLE + 90).imag}
    model = cell(f"energy / ({SEMISATURATION}**2 + energy + (F @ c)**2 + (G @ c)**2)", **across)
    _, index = probed(model, ["contrast", "cross_orientation"], frequency=FREQUENCY, orientation=ANGLE)
    assert (index["c50"], index["contrast_exponent"]) == pytest.approx((SEMISATURATION, 2), rel=0.01)
    assert index["cross_orientation_suppression"] == pytest.approx(0.25**2 / (SEMISATURATION**2 + 2 * 0.25**2), 0.005)


def test_a_ratio_of_gaussians_suppresses_from_the_surround(cell):
    narrow, wide = 2 / 64, 5 / 64
    fields = {"A": gabor(ANGLE, narrow), "B": gabor(ANGLE, wide)}
    parts = {name + part: getattr(field, part) for name, field in fields.items() for part in ("real", "imag")}
    out = "((Areal @ c)**2 + (Aimag @ c)**2) / (0.25 + (Breal @ c)**2 + (Bimag @ c)**2) + 0*energy"
    found, index = probed(cell(out, **parts), ["size", "surround"], frequency=FREQUENCY, orientation=ANGLE, units=0)

    def closed(diameter):
        drive, pool = (1 - np.exp(-(diameter**2) / (8 * sigma**2)) for sigma in (narrow, wide))
        return drive**2 / (1 + pool**2)

    curve = found.curves["size"]
    large = curve.levels > 8 / 64  # a smaller disc also passes the Gabor's other sideband
    np.testing.assert_allclose(curve.responses[0, large], closed(curve.levels[large]), rtol=0.04)
    assert index["suppression_index"] == pytest.approx(1 - 0.5 / closed(curve.levels).max(), abs=0.02)
    assert index["parallel_surround_suppression"] == pytest.approx(index["suppression_index"], abs=0.03)
    assert index["orthogonal_surround_suppression"] < 0.1


def test_drift_follows_the_dynamics(one_node):
    # The right pixel plus a delayed left one, read through a low-pass filter with a gain of 1/(1 + iωτ).
    left, right = np.eye(64)[[[27], [28]]]
    model = one_node("tau * dx/dt = L @ u - 0.5 - x\nout = x + R @ u - 0.5", (8, 8), L=left, R=right, tau=20.0)
    with pytest.raises(InputError, match="time_unit"):
        probed(model, "modulation", frequency=16, drift=8)
    found, index = probed(model.with_parameters({"time_unit": "ms"}), "orientation", frequency=8, drift=8)
    curve = found.curves["orientation"]
    lead = 2 * np.pi * 8 / 64 * np.cos(np.radians(curve.levels))
    expected = 0.25 * abs(1 + np.exp(1j * lead) / (1 + 2j * np.pi * 8 * 0.02))
    np.testing.assert_allclose(curve.responses[0], expected, rtol=0.004)
    assert index["direction_index"] == pytest.approx(1 - expected[24] / expected[0], rel=0.01)
    assert min(index["direction"], 360 - index["direction"]) < 15  # rightwards


def test_a_sample_is_found_where_its_units_are_and_equals_them_one_by_one(one_node):
    filtered = {"K": {"type": "filter", "formula": "exp(-((abs(fx) - 16)**2 + fy**2) / 60)"}}
    model = one_node("out = K @ u", (24, 24), operators=filtered)
    found, _ = probed(model, ["size", "orientation"], sample=3, seed=1, phases=4)
    rows, columns = np.divmod(found.units, 24)
    np.testing.assert_allclose(found.indices["x"] * 64, columns - 11.5, atol=0.25)
    np.testing.assert_allclose(found.indices["y"] * 64, 11.5 - rows, atol=0.25)
    alone, _ = probed(model, "size", units=found.units[2], phases=4)
    np.testing.assert_allclose(alone.curves["size"].responses[0], found.curves["size"].responses[2])


@pytest.mark.parametrize(
    ("equations", "shape", "options", "message"),
    [
        ("out = u", (3,), {}, "does not take images"),
        ("out = u > 2", (8, 8), {}, "No unit of 'n' responds"),
        ("out = u", (8, 8), {"units": 64}, "no unit 64"),
        ("out = u", (8, 8), {"sample": 65}, "at most 64"),
        ("out = u", (8, 8), {"frequency": 40}, "between 0 and 32"),
        ("out = u", (8, 8), {"measures": "sise"}, "size"),
    ],
)
def test_mistakes_are_named(one_node, equations, shape, options, message):
    with pytest.raises(InputError, match=message):
        lab.probe(one_node(equations, shape), **options)


@given(st.floats(0.05, 0.5), st.floats(-0.05, 0.05))
def test_a_disc_has_its_area_and_with_its_annulus_makes_a_grating(diameter, x):
    spot = disc((48, 48), diameter=diameter, frequency=0, contrast=1, mean=1, x=x) - 1
    assert spot.sum() == pytest.approx(np.pi * (32 * diameter) ** 2, rel=0.005, abs=1)  # to a pixel
    whole = disc((48, 48), diameter=diameter, x=x) + annulus((48, 48), inner=diameter, x=x) - 0.5
    np.testing.assert_allclose(whole, synthetic("grating", (48, 48)).array()[0], atol=1e-12)
    np.testing.assert_allclose(centre_surround((48, 48), diameter=diameter, x=x), whole, atol=1e-12)


@pytest.mark.parametrize("name", ILLUSIONS)
@given(st.integers(40, 130), st.integers(40, 130))
def test_an_illusions_targets_have_one_luminance(name, rows, columns):
    image, drawing = synthetic(name, (rows, columns)).array()[0], ILLUSIONS[name].drawing((rows, columns))
    assert drawing.lighter.any()
    assert not (drawing.lighter & drawing.darker).any()
    assert np.ptp(image[drawing.lighter | drawing.darker]) == 0
    assert drawing.lighter.sum() == drawing.darker.sum() or name == "benary_cross"


def test_lateral_inhibition_gives_contrast_and_blur_gives_assimilation(one_node):
    def effects(equations):
        model = one_node(equations, (100, 100), operators={"G": {"type": "gaussian", "sigma": 0.1}})
        return {name: np.sign(seen.effect) for name, seen in lab.illusions(model, "n", compile=False).items()}

    unexplained = {"whites_illusion", "bullseye", "cornsweet", "benary_cross"}  # which is why they are famous
    inhibited = effects("out = u - G @ u")
    assert {name for name, sign in inhibited.items() if sign < 0} == unexplained
    assert effects("out = G @ u") == {name: -sign for name, sign in inhibited.items()}
    assert set(effects("out = u + 0 * (G @ u)").values()) == {0}


def test_the_command(tmp_path):
    spec = tmp_path / "s.toml"
    spec.write_text('inputs.u.shape = [8, 8]\nnodes.n.equations = "out = relu(u - 0.5)"')
    words = ["probe", str(spec), "--sample", "9", "--phases", "4", "--plot", str(tmp_path / "a.png")]
    found = json.loads(CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False).output)
    assert found["indices"]["f1_f0"] == pytest.approx([np.pi / 2] * 9, rel=0.01)
    assert np.shape(found["curves"]["contrast"]["responses"]) == (9, 9)
    assert (tmp_path / "a.png").stat().st_size


def test_a_sweep_varies_a_pattern(one_node, tmp_path):
    model = one_node("out = gain * u", (16, 16), gain=1)
    axes = {"pattern.contrast": [0.1, 0.4], "n.gain": [1, 3]}
    found = sweep(model, axes, "sd", model.stimuli(["grating:frequency=8"] * 2), checkpoints=tmp_path)
    assert found.sd.dims == tuple(axes)
    np.testing.assert_allclose(found.sd, np.outer(*axes.values()) * 0.5 / np.sqrt(2), rtol=2e-3)
    with pytest.raises(InputError, match="contrast"):
        sweep(model, {"pattern.contrst": [0.1]}, "sd", model.stimuli("grating"))
    with pytest.raises(InputError, match="give that pattern"):
        sweep(model, axes, "sd", np.ones((16, 16)))
