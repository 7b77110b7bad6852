"""A saved result runs again in one call, and gives the same numbers."""

import shutil

import numpy as np
import pytest
from PIL import Image

import neurospec
from neurospec.stimuli import ReadOptions, find_scenes

SPEC = """
time_unit = "s"
inputs.u.shape = [4, 4]
nodes.a.equations = "out = u**gamma + noise*normal()"
nodes.a.parameters = { gamma = 0.5, noise = 0 }
nodes.b.equations = "dout/dt = 20*(a - out)"
"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scenes").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(1, 256, (3, 12, 16), dtype=np.uint8)):
        Image.fromarray(pixels).save(f"scenes/{number}.png")
    return neurospec.loads(SPEC, set={"a.gamma": 0.7})


def assert_runs_again(result):
    neurospec.save_result(result, "saved.nc")
    again = neurospec.rerun("saved.nc")
    assert list(again) == list(result)
    for name in result:
        assert again[name].identical(result[name])


@pytest.mark.parametrize(
    ("inputs", "sampling", "options"),
    [
        ("scenes", {"count": 5, "seed": 3, "dequantise": True}, {"precision": "double"}),
        ("scenes", {"sampling": "tiles", "options": ReadOptions(transfer=2.0)}, {"time": [0, 0.01, 0.3]}),
        (["pink_noise", "scenes/1.png", "grating:contrast=0.3"], {"count": 7}, {"time": 0.1}),
        ("scenes", {"count": 3, "frame_rate": 30}, {"time": "frames"}),
        ("grating:drift=4", {}, {"time": [0, 1.5]}),
        (["grating:drift=4,duration=0.1", "grating:flicker=2,duration=0.1"], {}, {"time": "frames"}),
        ("scenes", {"count": 4}, {"method": "euler", "step": 0.01, "time": 0.1}),
    ],
)
def test_the_stimuli_are_made_again(model, inputs, sampling, options):
    stimuli = model.stimuli(inputs, **sampling)
    assert_runs_again(model.simulate(stimuli, "b", **options))
    assert_runs_again(model.simulate(stimuli[::-2], "b", **options))


def test_noise_is_drawn_again_from_its_seed(model):
    noisy, stimuli = model.with_parameters({"a.noise": 0.1}), model.stimuli("scenes", count=3)
    for keep in ("b", None):
        assert_runs_again(noisy.simulate(stimuli, keep, seed=5, trials=4))
    assert not np.allclose(neurospec.rerun("saved.nc", seed=6)["b"], neurospec.rerun("saved.nc")["b"])


def test_arrays_must_be_held_or_given(model):
    pixels = np.random.default_rng(0).random((2, 4, 4))
    assert_runs_again(model.simulate(pixels))
    assert_runs_again(model.simulate({"a": pixels}))
    result = model.simulate(pixels, ["a", "b"])
    with pytest.raises(neurospec.InputError, match=r"arrays of u, which it does not hold.*rerun\(result, stimuli\)"):
        neurospec.rerun(result)
    np.testing.assert_allclose(neurospec.rerun(result, 2 * pixels)["b"], (2 * pixels) ** 0.7, rtol=1e-4)


def test_a_run_from_another_model_s_result_does_not_start_from_the_scenes(model):
    earlier = model.with_parameters({"a.gamma": 2.0}).simulate(model.stimuli("scenes", count=3), "a")
    assert_runs_again(model.simulate(earlier))
    with pytest.raises(neurospec.InputError, match="arrays of a"):
        neurospec.rerun(model.simulate(earlier, "b"))


def test_other_scenes_are_never_taken_for_the_recorded_ones(model):
    spread = [scene.dequantised() for scene in find_scenes("scenes")]
    with pytest.raises(neurospec.InputError, match="other samples"):
        neurospec.rerun(model.simulate(model.stimuli(spread, count=3), "b"))
    shutil.copy("scenes/0.png", "replaced.png")
    neurospec.save_result(model.simulate(model.stimuli("replaced.png", count=3), "b"), "saved.nc")
    shutil.copy("scenes/1.png", "replaced.png")
    with pytest.raises(neurospec.InputError, match=r"replaced\.png was not found, or has changed"):
        neurospec.rerun("saved.nc")


def test_a_model_with_no_input_runs_again(model):
    assert_runs_again(neurospec.load("wilson_cowan_oscillator").simulate(time=2))


def test_an_option_can_be_cleared_and_a_method_takes_its_step_with_it(one_node):
    result = one_node("dx/dt = u - x").simulate([[1, 2, 3]], time=[1], method="euler", step=0.5)
    exact = neurospec.rerun(result, method="adaptive").arrays["n"]
    np.testing.assert_allclose(exact[0, 0], (1 - np.exp(-1)) * np.array([1, 2, 3]), rtol=1e-6)
    np.testing.assert_allclose(neurospec.rerun(result, time=None, method=None).arrays["n"], [[1, 2, 3]], rtol=1e-4)


def test_a_later_block_is_not_run_again_with_other_noise(one_node, tmp_path):
    samples = np.ones((2, 3))
    noisy, exact = (one_node(text).stream(samples) for text in ("out = u + normal()", "out = 2*u"))
    block = {"u": samples[1:, None]}
    np.testing.assert_array_equal(neurospec.rerun(exact.respond(1, block)).arrays["n"], [[2, 2, 2]])
    neurospec.save_result(noisy.respond(1, block), tmp_path / "block.nc")
    for later in (noisy.respond(1, block), tmp_path / "block.nc"):
        with pytest.raises(neurospec.InputError, match="later block"):
            neurospec.rerun(later)
