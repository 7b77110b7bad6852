"""Saved files hold names and content hashes, and none of the user's folders."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import neurospec
from neurospec import experiments, learning, provenance
from neurospec.analysis.sweep import open_sweep
from neurospec.delta_t.stimuli import continuous
from neurospec.experiments.experiment import Experiment
from neurospec.stimuli import Stimuli


def entry(path):
    content = Path(path).read_bytes()
    return {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}


def assert_no_folder_in(*paths):
    installed = [Path(module.__file__).parents[1] for module in (neurospec, np)]
    for path in paths:
        assert [word for word in ("private_", *installed) if str(word).encode() in Path(path).read_bytes()] == [], path


@pytest.mark.parametrize(
    "line",
    [
        "simulate {study}/model.toml {study}/private_scenes grating private_scenes/a.png --patches 6",
        "simulate three_pixel --patches 7",
        "simulate model.toml {study}/cube.npy --assume wavelengths=private_scenes/bands.csv "
        "--assume illuminant=./private_scenes/lamp.csv --assume white={study}/private_scenes/lamp.csv --patches 2",
        "quality model.toml {study}/private_scenes/a.png private_scenes/b.png",
        "quality model.toml {study}/scores.csv --resample pairs --resamples 100",
        "sweep {study}/model.toml {study}/private_scenes --vary y.g=1,2 --patches 4",
        "sweep model.toml --vary y.W.file={study}/weights.nc,private_scenes/weights.nc --patches 4",
        "sweep {study}/model.toml --vary y.g=1,2 --measure quality --scores {study}/scores.csv",
    ],
)
def test_results_and_sweeps(run, study, line):
    np.save("cube.npy", np.ones((6, 6, 31)))
    np.savetxt("private_scenes/bands.csv", np.arange(400, 701, 10))
    np.savetxt("private_scenes/lamp.csv", [[wavelength, 1] for wavelength in range(380, 781, 5)], delimiter=",")
    shutil.copy("weights.nc", "private_scenes")
    rows = (f"private_scenes/{'ab'[k % 2]}.png,private_scenes/{'ab'[k // 3 % 2]}.png,{k}\n" for k in range(12))
    Path("scores.csv").write_text("reference,distorted,mos\n" + "".join(rows))
    result = run(line.format(study=study) + " --out saved.nc")
    assert result.exit_code == 0, result.output
    assert_no_folder_in("saved.nc")


def test_each_file_has_its_name_and_hash(run):
    Path("other").mkdir()
    shutil.copy("private_scenes/b.png", "other/a.png")
    run("simulate model.toml private_scenes/a.png other --patches 2 --out saved.nc")
    attrs = neurospec.open_result("saved.nc").attrs
    assert attrs["stimuli"]["scene_names"] == list(attrs["stimuli"]["assumptions"]) == ["a.png", "a.png (2)"]
    assert attrs["files"] == {
        "a.png": entry("private_scenes/a.png"),
        "a.png (2)": entry("other/a.png"),
        "model.toml": entry("model.toml"),
        "weights.nc": entry("weights.nc"),
    }
    run("quality model.toml private_scenes/a.png other/a.png --out maps.nc")
    attrs = neurospec.open_result("maps.nc").attrs
    assert [attrs["files"][name] for name in attrs["distorted"]] == [entry("other/a.png")]


def test_a_file_that_changed_after_it_was_read_has_no_hash(study):
    model = neurospec.load("model.toml")
    Path("weights.nc").write_text("another matrix")
    assert model.simulate(np.ones((2, 2))).attrs["files"]["weights.nc"]["sha256"] is None


def test_a_failure_in_a_sweep_names_no_folder(run, study):
    Path("private_scenes/small.csv").write_text("1,0\n0,1\n")
    Path("root.toml").write_text('extends = "model.toml"\nnodes.y.equations = "out = g*(W @ luminance)"')
    run(f"sweep {study}/root.toml --vary y.W.file=weights.nc,private_scenes/small.csv --patches 2 --out saved.nc")
    assert "root.toml" in open_sweep("saved.nc").message.values[1]
    assert_no_folder_in("saved.nc")


def test_a_dictionary_and_its_spec_can_move(study):
    Path("coder.toml").write_text(
        'extends = "sparse_coding"\n[nodes.side]\nequations = "out = W @ other"\n'
        'operators.W = { type = "matrix", file = "weights.nc" }\n[inputs.other]\nshape = [4]'
    )
    learned = learning.learn(neurospec.load(study / "coder.toml"), patch_size=3, patches=200, updates=2, gain="unit")
    learned.save(study / "bases.nc")
    assert_no_folder_in("bases.nc", "bases.toml")
    assert learning.read_provenance("bases.nc")["files"]["weights.nc"] == entry("weights.nc")
    Path("weights.nc").unlink()
    assert np.array_equal(neurospec.load("bases.toml").parameters["side.W.values"], np.eye(4) + 0.1)


def test_a_whole_copy_of_a_spec_names_its_matrix_from_where_it_is(run):
    run("new private_scenes/copy.toml --from model.toml --whole")
    assert '"../weights.nc"' in Path("private_scenes/copy.toml").read_text()


def failing(setting, outcome):
    outcome.notes.append(f"Nothing in {setting.scenes[0].name}.")
    return np.linalg.inv(np.zeros((2, 2)))


def test_a_report(study, monkeypatch):
    np.save("scene.npy", np.random.default_rng(0).random((48, 48)))
    monkeypatch.setattr("neurospec.experiments.running.EXPERIMENTS", (Experiment(("fig0",), "Fails", failing),))
    experiments.write_report(experiments.reproduce((), experiments.Setting.open(study / "scene.npy")), "report")
    assert_no_folder_in(*Path("report").iterdir())
    results = json.loads(Path("report/results.json").read_text())
    assert results["setting"]["files"]["scene.npy"] == entry("scene.npy")
    assert results["experiments"]["fig0"]["notes"] == ["Nothing in scene.npy."]
    assert "Singular matrix" in results["experiments"]["fig0"]["failure"]


def test_a_saved_result_finds_its_scenes_by_their_content(run, study, monkeypatch):
    def scenes_behind():
        monkeypatch.setattr(provenance, "_scene_folders", set())  # as in a later process
        found = continuous(model, neurospec.open_result(study / "saved.nc"), seed=0)
        assert isinstance(found, Stimuli)
        return found.array()

    model = neurospec.load("model.toml")
    expected = model.stimuli("private_scenes", 10, dequantise=True).array()
    run("simulate model.toml private_scenes --patches 10 --keep y --out saved.nc")
    monkeypatch.chdir(study.parent)
    shutil.copy(study / "private_scenes/b.png", "a.png")  # another picture of the same name
    assert np.array_equal(scenes_behind(), expected)

    (study / "private_scenes").rename(study / "moved")
    with pytest.raises(neurospec.InputError, match="Put the images beside it"):
        scenes_behind()
    shutil.copytree(study / "moved", study, dirs_exist_ok=True)
    assert np.array_equal(scenes_behind(), expected)
