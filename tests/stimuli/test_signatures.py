"""The readers spell out their options, so an option could be left out of one of them."""

from dataclasses import fields

import numpy as np

from neurospec.stimuli import ReadOptions, read_scene, scenes_from_array

OPTIONS = {
    "transfer": "linear",
    "white": 0.8,
    "illuminant": "A",
    "wavelengths": "400:10:720",
    "variable": "cube",
    "layout": "cube",
    "byte_order": "big",
    "calibration": 2.5,
    "full_scale": 255,
}


def test_both_readers_pass_on_every_option(tmp_path):
    assert set(OPTIONS) == {field.name for field in fields(ReadOptions)}
    cube = np.full((4, 5, 33), 0.2)
    np.save(tmp_path / "cube.npy", cube)
    assert read_scene(tmp_path / "cube.npy", **OPTIONS).options == ReadOptions(**OPTIONS)
    assert scenes_from_array(cube, **OPTIONS)[0].options == ReadOptions(**OPTIONS)
