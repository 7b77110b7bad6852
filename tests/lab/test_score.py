"""The scoreboard, on models whose marks have closed forms, and the shipped observers on public data."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.optimize import brentq
from typer.testing import CliRunner

import neurospec
from neurospec import InputError, lab
from neurospec.cli.main import app
from neurospec.lab.scoring.people import _resampling

# The threshold of a pattern p is 1 / (100 ‖p‖), with the norm taken over square degrees.
ENERGY = """
samples_per_degree = 64
inputs.luminance.shape = [16, 16]
nodes.cells.equations = "out = luminance / 0.5 - 1"
[nodes.observer]
inputs = { change = "cells" }
equations = "out = 100 * sqrt(sum(change**2)) / 64"
"""
# One number, the amplitude of the standard Gabor's template, through a transducer.
TRANSDUCER = """
samples_per_degree = 40
inputs.luminance.shape = [16, 16]
[nodes.cell]
equations = '''
template = cos(8*pi*x) * exp(-2 * (x**2 + y**2))
c   = sum(template * (luminance / 0.5 - 1)) / sum(template**2)
out = 30 * abs(c)**2.4 / (0.02**2 + c**2)
'''
parameters = { x = { coordinate = "x" }, y = { coordinate = "y" } }
"""


def values(board):
    return {name: mark.value for name, mark in next(iter(board.marks.values())).items()}


def test_an_energy_detector_sums_over_space_and_shows_nothing_else():
    board = lab.score(neurospec.loads(ENERGY), only=["detection", "masking"])
    found = values(board)
    assert found.pop("Spatial summation") == pytest.approx(20 * np.log10(4), abs=0.05)
    assert found.pop("Weber's law") == pytest.approx(20, abs=0.01)
    assert list(found.values()) == pytest.approx([0] * 7, abs=0.02)
    assert board.tally(next(iter(board.marks))) == (1, 9)


def test_a_spec_without_an_observer_is_anchored_and_its_dipper_is_measured():
    def response(c):
        return 30 * c**2.4 / (0.02**2 + c**2)

    def threshold(pedestal):
        return brentq(lambda c: response(pedestal + c) - response(pedestal) - response(0.008), 0, 1, xtol=1e-12)

    found = values(lab.score(neurospec.loads(TRANSDUCER), only="masking", precision="double"))
    lowest = min(threshold(0.008 * factor) for factor in (0.5, 1, 1.5, 2.25))
    assert found["Dipper"] == pytest.approx(20 * np.log10(0.008 / lowest), abs=0.01)
    assert found["Masking slope"] == pytest.approx(np.log(threshold(0.4) / threshold(0.1)) / np.log(4), abs=0.001)


def test_resampling_keeps_what_the_new_grid_can_hold_and_drops_the_rest():
    old, new = (np.arange(256) - 127.5) / 120, (np.arange(128) - 63.5) / 64

    def gabor(x, frequency):
        return np.exp(-((x - 0.1) ** 2) / 0.08) * np.sin(2 * np.pi * frequency * x) + 1

    resample = _resampling(256, 128, 120 / 64)
    assert resample @ gabor(old, 20) == pytest.approx(gabor(new, 20), abs=1e-4)
    assert resample @ gabor(old, 45) == pytest.approx(np.ones(128), abs=1e-4)


@pytest.fixture
def folder(tmp_path):
    """Data sets in their published layouts, which the energy detector misses by known amounts."""
    (tmp_path / "deep").mkdir()
    x, sigmas = (np.arange(256) - 127.5) / 120, np.linspace(0.05, 0.25, 43)
    np.savez(
        tmp_path / "deep" / "stimuli.npz", contrast=np.exp(-(x**2 + x[:, None] ** 2) / (2 * sigmas[:, None, None] ** 2))
    )
    sensitivities = np.log10(100 * np.sqrt(np.pi) * sigmas).repeat(4)
    pd.DataFrame([sensitivities + 0.3, sensitivities - 0.1], ["ab", "cd"]).to_csv(
        tmp_path / "modelfest_data.csv", header=False
    )
    dipper = {"mask_contrast_list": [0.01, 0.1], "test_contrast_list": [0.02, 0.2]}
    (tmp_path / "foley_contrast_masking_data_gabor.json").write_text(json.dumps(dipper))
    curve = {"x_test_frequency": [0.25, 2, 5, 10], "y_test_contrast_average": [0.9, 0.01, 0.9, 1]}
    matches = {"average_reference_contrast": [0.1], "ref_contrast_index_0": curve}
    (tmp_path / "contrast_constancy_sin_5_cpd.json").write_text(json.dumps(matches))

    gabor, disc = -np.log10(100 * np.sqrt(np.pi / 2) * 0.2), -np.log10(100 * np.sqrt(np.pi) * 1.5)
    usual = {"luminance": 30, "s_frequency": 8, "ge_sigma": 0.2, "stimulus": "gabor", "log_cone_contrast": gabor + 0.05}
    usual |= {"t_frequency": 0, "eccentricity": 0, "dataset": "any", "bkg_id": 7, "col_dir_id": 1}
    dim = {"luminance": 0.1, "s_frequency": 0, "ge_sigma": 1.5, "stimulus": "disk", "log_cone_contrast": disc - 0.35}
    others = [
        {"t_frequency": 5},
        {"eccentricity": 3},
        {"dataset": "modelfest"},
        {"col_dir_id": 2},
        {"s_frequency": 0.2},
    ]
    rows = [usual, usual | dim, *(usual | other | {"log_cone_contrast": -9} for other in others)]
    pd.DataFrame(rows).to_csv(tmp_path / "data_aggregated.csv")
    (tmp_path / "backgrounds.csv").write_text("bkg_id,L,M,S\n7,20,10,1\n")
    (tmp_path / "color_directions.csv").write_text("col_dir_id,L_delta,M_delta,S_delta\n1,2,1,0.1\n2,1,-1,0\n")

    contrasts = np.array([0, 0.125, 0.5, 1])
    cells = {"Contrast": [*contrasts] * 2, "Response": [*3 + 40 * contrasts, *9 - contrasts], "Cell": [*"aaaabbbb"]}
    pd.DataFrame(cells).to_csv(tmp_path / "peirce2007_contrast_response.csv")
    return tmp_path


def test_errors_against_data_are_those_that_were_planted(folder):
    only = ["modelfest", "dipper", "matches", "castlecsf", "peirce"]
    found = values(lab.score(neurospec.loads(ENERGY), folder, only=only))
    expected = {
        "ModelFest": 2,
        "ModelFest, one offset": 0,
        "Foley's dipper, one offset": 10,
        "castleCSF, 3 to 300 cd/m²": 1,
        "castleCSF, any light": 5,
        "Contrast matches": 20,
        "Contrast response, unexplained": 50,
    }
    assert found == pytest.approx(expected, abs=0.02)


def test_a_unit_is_ranked_among_cells(folder):
    savemat(folder / "ringach_2002_db.mat", {"db": {"orivar": [0.1, 0.3, 0.5, 0.9]}})
    histogram = {"surround_suppression_index_hist": [1, 3], "surround_suppression_index_bins": [-1, 0, 1]}
    (folder / "marques2020_histograms.json").write_text(json.dumps({"cavanaugh2002a": histogram}))
    tuned = (
        'nodes.cells = { equations = "out = F @ luminance", operators.F = { type = "filter", formula = "(fx/f)**4" } }'
    )
    model = neurospec.loads("samples_per_degree = 32\ninputs.luminance.shape = [16, 16]\n" + tuned)
    assert values(lab.score(model, folder, only="ringach")) == {"Circular variance, rank": 50}  # cos⁴ has 1/3
    assert values(lab.score(neurospec.loads(ENERGY), folder, only="cavanaugh")) == pytest.approx(
        {"Suppression index, rank": 25}, abs=0.01
    )


def test_the_command_reports_a_failure_and_goes_on(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "energy.toml").write_text(ENERGY)
    (folder / "broken.toml").write_text(ENERGY.replace("luminance / 0.5 - 1", "log(luminance - 0.49)"))
    arguments = ["score", "broken.toml", "energy.toml", "--data", ".", "--only", "dipper,masking"]
    models = json.loads(CliRunner().invoke(app, [*arguments, "--json", "--plot", "board.png"]).output)["models"]
    failed, measured = (models[name]["marks"] for name in ("broken", "energy"))
    assert failed["Dipper"]["value"] is None and failed["Dipper"]["shown"] is None and failed["Dipper"]["note"]
    assert measured["Dipper"]["shown"] is False
    assert measured["Foley's dipper, one offset"]["value"] == pytest.approx(10, abs=0.01)
    assert failed["Dipper"]["note"] in CliRunner().invoke(app, arguments).output


def test_mistakes_are_named(folder, tmp_path_factory):
    model = neurospec.loads(ENERGY)
    for arguments, message in [
        ({"specs": "three_pixel"}, "does not take images"),
        ({"only": ["maskin"]}, "Did you mean 'masking'"),
        ({"data": folder, "only": ["opinion"]}, r"needs scores\.csv"),
        ({"data": folder / "none"}, "is not a folder"),
        ({"data": tmp_path_factory.mktemp("empty")}, "holds none of the data sets"),
    ]:
        with pytest.raises(InputError, match=message):
            lab.score(**{"specs": model} | arguments)
    (folder / "modelfest_data.csv").write_text("ab,1,x\n")
    ((mark, _),) = (marks.values() for marks in lab.score(model, folder, only="modelfest").marks.values())
    assert np.isnan(mark.value) and "not laid out" in mark.note
    (folder / "deep" / "modelfest_data.csv").touch()
    with pytest.raises(InputError, match="more than one modelfest_data"):
        lab.score(model, folder)


def test_the_standard_observer_is_its_formula():
    from neurospec.stimuli.patterns import gabor

    pattern = gabor((120, 120), 60, frequency=9, orientation=30, sigma=0.3, contrast=1, mean=1) - 1
    fx, fy = np.meshgrid(*[np.fft.fftfreq(120, 1 / 60)] * 2)
    f, x = np.hypot(fx, fy), (np.arange(120) - 59.5) / 60
    gain = 373.08 * (1 / np.cosh((f / 4.1726) ** 0.7786) - 0.8493 / np.cosh(f / 1.3625))
    gain *= np.where(f > 3.48, 1 - (1 - np.exp(-(f - 3.48) / 13.57)) * np.sin(2 * np.arctan2(fy, fx)) ** 2, 1)
    seen = np.fft.ifft2(gain * np.fft.fft2(pattern)).real * np.exp(-(x**2 + x[:, None] ** 2) / (2 * 0.6273**2))
    model = neurospec.load("standard_observer", set={"samples_per_degree": 60})
    expected = np.sum(abs(seen) ** 2.4081 / 60**2) ** (-1 / 2.4081)
    assert lab.thresholds(model, pattern, background=[0.5, 0.02], compile=False) == pytest.approx(
        [expected] * 2, rel=1e-5
    )


def test_the_shipped_observers_agree_with_people(shared):
    standard = values(lab.score("standard_observer", shared / "data", only="modelfest"))
    assert standard["ModelFest"] == pytest.approx(1.026, abs=0.002)
    found = values(lab.score("v1_observer", shared / "data", only=["modelfest", "dipper", "opinion"]))
    assert found["ModelFest"] <= 1 and found["Foley's dipper, one offset"] <= 2 and found["Opinion, Spearman"] >= 0.92


def test_a_response_that_jumps_is_given_no_thresholds():
    jumps = neurospec.loads(
        'samples_per_degree = 16\ninputs.u.shape = [32, 32]\nnodes.n.equations = "out = sign(u - 0.5) * (1 + u)"'
    )
    marks = next(iter(lab.score(jumps, only="masking").marks.values())).values()
    assert all(np.isnan(mark.value) and "jumps" in mark.note for mark in marks)


def test_a_vast_fall_in_threshold_on_a_mask_does_not_count_as_masking():
    jumps = neurospec.loads("""
        samples_per_degree = 16
        inputs.u.shape = [32, 32]
        nodes.n.equations = "out = u + where(abs(u - 0.5) > 0.09, 1e4 * u, 0)"
    """)
    marks = next(iter(lab.score(jumps, only="masking", precision="double").marks.values()))
    assert marks["Dipper"].value == pytest.approx(0, abs=0.01)
    assert np.isnan(marks["Tuned masking"].value) and "jumps" in marks["Tuned masking"].note
