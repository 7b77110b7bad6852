"""No command or call writes over a file that it reads."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import neurospec
from neurospec import learning
from neurospec.analysis.sweep import save_sweep, sweep

REFUSAL = "this run reads it"
TINY = {"patch_size": 3, "patches": 200, "updates": 2, "gain": "unit"}


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr("neurospec.engine.plan.Plan.run", lambda *_: pytest.fail("the work had started"))


@pytest.fixture
def refused(run, contents, no_work):
    def check(line):
        before = contents()
        result = run(line)
        assert (result.exit_code, REFUSAL in result.output, contents() == before) == (1, True, True), result.output

    return check


@pytest.mark.parametrize(
    "name",
    ["weights.nc", "./private_scenes/../weights.nc", "~/private_study/weights.nc", "soft.nc", "hard.nc", "via/hard.nc"],
)
def test_under_any_spelling(refused, study, name):
    os.symlink("weights.nc", "soft.nc")
    os.link("weights.nc", "hard.nc")
    os.symlink(study, "via")
    refused(f"simulate model.toml --out={name}")


def test_in_another_letter_case(refused):
    if not Path("WEIGHTS.nc").exists():
        pytest.skip("this disk tells letter cases apart")
    refused("simulate model.toml --out WEIGHTS.nc")


@pytest.mark.parametrize(
    "line",
    [
        "simulate model.toml private_scenes --plot private_scenes/b.png",
        "simulate model.toml --set y.W.file=other.nc --out other.nc",
        "simulate variant.toml --out weights.nc",
        "simulate model.toml --out to_spec.nc",
        "simulate model.toml cube.npy --assume wavelengths=400-700 --assume illuminant=other.nc --out other.nc",
        "simulate model.toml raster.hdr --out to_raster.nc",
        "sweep model.toml --vary y.g=1,2 --out weights.nc",
        "sweep model.toml --vary y.W.file=weights.nc,other.nc --out other.nc",
        "sweep model.toml private_scenes --vary y.g=1,2 --plot private_scenes/a.png",
        "sweep model.toml --vary y.g=1,2 --measure quality --scores scores.csv --plot private_scenes/b.png",
        "quality model.toml private_scenes/a.png private_scenes/b.png --plot private_scenes/b.png",
        "quality model.toml private_scenes/a.png private_scenes/b.png --out weights.nc",
        "quality model.toml scores.csv --plot private_scenes/b.png",
        "compare model.toml variant.toml private_scenes --plot private_scenes/a.png",
        "jacobian model.toml private_scenes/a.png --plot private_scenes/a.png",
        "jacobian model.toml picture.npy --out picture.npy",
        "jacobian three_pixel table.npy --out table.npy",
        *(f"info {name} model.toml private_scenes --plot private_scenes/a.png" for name in ("tc", "mi", "marginals")),
        "info delta-t model.toml private_scenes --plot private_scenes/a.png",
        "graph model.toml --plot to_spec.png",
        "learn sparse_coding private_scenes --plot private_scenes/a.png",
        "dictionary sparse_coding bases.png --out .",
        "fit model.toml --node y --efficiency --free y.g --out model.toml --overwrite",
        "calibrate variant.toml --out model.toml --overwrite",
    ],
)
def test_in_every_command(refused, line):
    shutil.copy("weights.nc", "other.nc")
    shutil.copy("private_scenes/a.png", "bases.png")
    for name, shape in {"cube": (6, 6, 31), "picture": (6, 6), "table": (5, 3)}.items():
        np.save(name, np.ones(shape))
    Path("variant.toml").write_text('extends = "model.toml"')
    Path("scores.csv").write_text("reference,distorted,mos\nprivate_scenes/a.png,private_scenes/b.png,1\n")
    Path("raster.hdr").write_text("ENVI\nsamples = 4\nlines = 4\nbands = 1\ndata type = 1\nbyte order = 0\n")
    Path("raster.raw").write_bytes(bytes(range(16)))
    for link, target in {"to_spec.nc": "model.toml", "to_spec.png": "model.toml", "to_raster.nc": "raster.raw"}.items():
        os.symlink(target, link)
    refused(line)


def test_a_dictionary_outlives_the_runs_that_use_it(run, contents):
    learning.learn(neurospec.load("sparse_coding"), **TINY).save("dictionary.nc")
    before = contents()
    for line in ("simulate dictionary.toml --out dictionary.nc", "learn dictionary.toml --overwrite"):
        assert REFUSAL in run(line).output
    with pytest.raises(neurospec.InputError, match=REFUSAL):
        learning.learn(neurospec.load("dictionary.toml"), **TINY).save("dictionary.nc")
    assert contents() == before
    learning.learn(neurospec.load("sparse_coding"), **TINY, seed=1).save("dictionary.nc")
    assert learning.read_provenance("dictionary.nc")["seed"] == 1


def test_in_python(study, contents, monkeypatch):
    model = neurospec.load("model.toml")
    stimuli = model.stimuli("private_scenes", 4)
    result, swept = model.with_parameters({"y.g": "2*3"}).simulate(stimuli), sweep(model, {"y.g": [1, 2]}, "mean")
    neurospec.save_result(result, "first.nc")
    first, before = neurospec.open_result("first.nc", keep=["luminance"]), contents()
    monkeypatch.chdir(study.parent)
    for write in (
        lambda: neurospec.save_result(result, study / "weights.nc"),
        lambda: neurospec.save_result(first, "~/private_study/weights.nc"),
        lambda: neurospec.save_result(first, study / "first.nc"),
        lambda: neurospec.save_result(model.simulate(first), study / "first.nc"),
        lambda: save_sweep(swept, study / "weights.nc"),
        lambda: sweep(model, {"y.g": [1, 2]}, lambda *_: pytest.fail("started"), out=study / "weights.nc"),
        lambda: sweep(model, {"y.g": [1, 2]}, "mean", first, out=study / "first.nc"),
    ):
        with pytest.raises(neurospec.InputError, match=REFUSAL):
            write()
    assert contents() == before


def test_an_earlier_output_is_replaced_and_keeps_its_permissions(run):
    shutil.copy("weights.nc", "copy.nc")
    os.chmod("copy.nc", 0o600)
    for patches in (2, 3):
        assert run(f"simulate model.toml --patches {patches} --out=~/private_study/copy.nc").exit_code == 0
        assert neurospec.open_result("~/private_study/copy.nc").count == patches
    assert os.name == "nt" or os.stat("copy.nc").st_mode & 0o777 == 0o600


@pytest.mark.parametrize("options", ["", "--out mine.toml"])
def test_calibrate_updates_its_own_spec(run, options):
    Path("mine.toml").write_text(
        'extends = "model.toml"\nnodes.y.parameters.g = { measure = "mean(luminance)", value = 1 }'
    )
    assert run(f"calibrate mine.toml private_scenes --patches 50 {options}").exit_code == 0
    assert "# Calibrated on 50 patches of a.png, b.png" in Path("mine.toml").read_text()
