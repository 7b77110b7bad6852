"""Nothing that pools scenes rests on how each of them happened to be exposed."""

from pathlib import Path

import numpy as np
import pytest

import neurospec
from neurospec.analysis.calibration import calibrate
from neurospec.analysis.comparison import compare
from neurospec.analysis.fitting import Efficiency, Match
from neurospec.analysis.quality import measure_pairs
from neurospec.analysis.redundancy.samples import Responses
from neurospec.analysis.sweep import sweep
from neurospec.errors import InputError
from neurospec.stimuli import ReadOptions

SPEC = """
inputs.cones = { scene = "cones", shape = [2, 2], channels = ["L", "M", "S"] }
inputs.white = { scene = "white", shape = [], channels = ["L", "M", "S"] }
[nodes.saturated]
equations = "out = cones / (cones + half)"
parameters.half = { value = 1, measure = "cones" }
[nodes.adapted]
equations = "out = gain * cones / white"
parameters.gain = { value = 1, measure = "white / cones" }
"""
LEVEL = r"depends on the level of light.*calibration="
EXPOSURES = {"a.npy": 1, "b.npy": 64}
LIGHT = np.random.default_rng(0).uniform(1, 2, (2, 16, 16))


@pytest.fixture(autouse=True)
def scenes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for light, (name, exposure) in zip(LIGHT, EXPOSURES.items(), strict=True):
        np.save(name, light * exposure)
    Path("light.csv").write_text(f"file,factor\na.npy,1\nb.npy,{1 / 64}\n")


@pytest.fixture(scope="module")
def model():
    return neurospec.loads(SPEC)


def patches(model, calibration=None, **options):
    return model.stimuli(list(EXPOSURES), 200, options=ReadOptions(calibration=calibration), **options)


def test_calibrate(model):
    with pytest.raises(InputError, match=f"half' {LEVEL}"):
        calibrate(model, patches(model))
    lit = patches(model, "light.csv")
    found = calibrate(model, lit).values
    assert found["saturated.half"] == pytest.approx(lit.array("cones").mean(), 1e-4)
    assert calibrate(model, patches(model), "adapted").values["adapted.gain"] == found["adapted.gain"]


def test_fits_and_comparisons(model):
    raw = patches(model)
    for objective in (Match("saturated", "adapted", raw), Efficiency("saturated", raw)):
        with pytest.raises(InputError, match=LEVEL):
            objective.prepare(model, ["saturated.half"], 0.5, 0)
    with pytest.raises(InputError, match=LEVEL):
        compare([model], raw)


@pytest.mark.parametrize("measure", ["mean:saturated", "max:cones", "log_det:adapted:cones", "mismatch"])
def test_sweeps(model, measure):
    with pytest.raises(InputError, match=LEVEL):
        sweep(model, {"adapted.gain": [1, 2]}, measure, patches(model))
    assert (sweep(model, {"adapted.gain": [1, 2]}, measure, patches(model, "light.csv")).status == "done").all()


def test_a_sweep_of_ratios_needs_no_calibration(model):
    raw = patches(model)
    found = sweep(model, {"adapted.gain": [1, 2]}, "mean:adapted", raw)["mean:adapted"]
    assert found.values == pytest.approx(raw.array().mean() * np.array([1, 2]), 1e-5)


@pytest.mark.parametrize("dequantise", [False, True])
def test_saved_results(model, dequantise):
    def saved(calibration):
        result = model.simulate(patches(model, calibration, dequantise=dequantise), ["saturated", "adapted"])
        neurospec.save_result(result, "saved.nc")
        return neurospec.open_result("saved.nc")

    assert list(Responses(saved("light.csv")).spaces) == ["saturated", "adapted"]
    assert list(Responses(saved(None)).spaces) == ["adapted"]
    with pytest.raises(InputError, match=LEVEL):
        Responses(saved(None), nodes="saturated")


def test_scenes_that_a_pattern_stands_between(model):
    with pytest.raises(InputError, match=LEVEL):
        Responses(model, model.stimuli(["a.npy", "white_noise", "b.npy"], 300), "saturated")


def test_distances_from_several_references(model):
    for name in EXPOSURES:
        np.save(f"dim_{name}", np.load(name) * 0.9)
    Path("scores.csv").write_text("reference,distorted,mos\na.npy,dim_a.npy,1\nb.npy,dim_b.npy,2\n")
    assert set(measure_pairs(model, "scores.csv", compile=False).measures) == {"adapted", "PSNR", "SSIM"}
    with pytest.raises(InputError, match=LEVEL):
        measure_pairs(model, "scores.csv", "saturated", compile=False)
