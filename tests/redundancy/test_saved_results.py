"""A saved result gives the numbers that its scenes give, or none."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import neurospec
from neurospec.analysis.redundancy import along_layers
from neurospec.analysis.sweep import sweep
from neurospec.delta_t.stimuli import continuous
from neurospec.errors import InputError
from neurospec.files import check_output, tracking
from neurospec.stimuli import ReadOptions, scenes_from_array


@pytest.fixture(autouse=True)
def scenes(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("neurospec.provenance._scene_folders", set())  # other tests' folders have the same files
    monkeypatch.setattr("neurospec.provenance._folder_notes", lambda: tmp_path / "notes")
    for name in ("a.npy", "b.npy"):
        np.save(name, rng.integers(1, 60, (40, 40)))
    Path("light.csv").write_text("file,factor\na.npy,2\nb.npy,30\n")


def saved(model, stimuli, keep=None):
    neurospec.save_result(model.simulate(stimuli, keep, compile=False), "saved.nc")
    return neurospec.open_result("saved.nc")


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        (["a.npy", "b.npy"], {"transfer": 2.2, "full_scale": 63}),
        (["a.npy", "b.npy"], {"white": "0:5,3:9"}),
        (["a.npy", "b.npy"], {"calibration": "light.csv", "white": "900 cd/m2"}),
        (["a.npy", "plaid:contrast=0.1", "b.npy", "pink_noise"], {"white": 70}),
    ],
)
def test_its_scenes_are_read_as_they_were(three_pixel, tmp_path, inputs, options):
    if "calibration" in options:
        options = options | {"calibration": tmp_path / options["calibration"]}
    patches = three_pixel.stimuli(inputs, 100, seed=4, options=ReadOptions(**options))
    result = saved(three_pixel, patches)
    assert tmp_path.name not in json.dumps(result.attrs)
    assert_array_equal(continuous(three_pixel, result, 0).array(), patches.dequantised().array())


def test_a_result_of_a_result_knows_its_scenes(three_pixel):
    patches = three_pixel.stimuli(["a.npy", "b.npy"], 300)
    second = three_pixel.simulate(saved(three_pixel, patches, "frequency"), "dn", compile=False)
    assert three_pixel.delta_t("dn", second).bits == three_pixel.delta_t("dn", patches).bits


@pytest.mark.parametrize("change", [Path.unlink, lambda path: np.save(path, np.load(path)[::-1])])
def test_the_pixels_that_it_holds_do_not_stand_in_for_its_scenes(three_pixel, change):
    result = saved(three_pixel, three_pixel.stimuli(["a.npy", "b.npy"], 300))
    assert "luminance" in result
    change(Path("b.npy"))
    for measure in (
        lambda: three_pixel.delta_t("dn", result),
        lambda: along_layers(result),
        lambda: sweep(three_pixel, {"dn.gamma": [0.6]}, "log_det:dn", result),
    ):
        with pytest.raises(InputError, match=r"b\.npy was not found, or has changed.*dequantise=True"):
            measure()


def test_a_result_of_dequantised_pixels_needs_no_scenes(three_pixel):
    patches = three_pixel.stimuli(["a.npy", "b.npy"], 300, dequantise=True)
    result, expected = saved(three_pixel, patches), three_pixel.delta_t("dn", patches).bits
    Path("b.npy").unlink()
    assert three_pixel.delta_t("dn", result).bits == pytest.approx(expected, abs=1e-3)


def test_the_scenes_behind_it_are_inputs_of_the_run(three_pixel):
    result = saved(three_pixel, three_pixel.stimuli(["a.npy", "b.npy"], 300))
    with tracking(), pytest.raises(InputError, match=r"^Cannot write b\.npy: this run reads it"):
        check_output("b.npy")
        along_layers(result)


def test_scenes_that_were_an_array_cannot_be_found_again(three_pixel):
    patches = three_pixel.stimuli(scenes_from_array(np.load("a.npy")), 300)
    with pytest.raises(InputError, match="give those stimuli"):
        three_pixel.delta_t("dn", three_pixel.simulate(patches, compile=False))
