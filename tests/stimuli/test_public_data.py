"""Real files, against the values that other readers give for them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neurospec.stimuli import find_scenes, pixel_triples, read_scene, read_scores, tiles

GULFPORT = ((72, 51, 88), -0.1822535, 0.854496, 0.288814)
STORED = {
    "corn-kernel-hyperspectral.hdr": ((580, 31, 43), 0, 2887, 601.5439),
    "venice_sunset_1k.hdr": ((3, 512, 1024), 0, 6496, 0.4647745),
    "m51.tif": ((1, 510, 320), 0, 10106, 331.3493),
    "shapes_lzw_predictor3.tif": ((3, 72, 128), 0, 1, 0.8371332),
    "an_hsi_image_sub_for_demo.mat": GULFPORT,
    "hsi_converted_v73.mat": GULFPORT,
}


@pytest.mark.parametrize("name", STORED)
def test_each_format(shared, name):
    scene = read_scene(shared / "data/formats" / name, wavelengths="367.7-1043.4" if "v73" in name else None)
    values = scene.stored.read(0)
    assert values.shape == STORED[name][0]
    assert_allclose([values.min(), values.max(), values.mean(dtype=float)], STORED[name][1:], rtol=1e-6)
    assert np.percentile(scene.luminance, 95) == pytest.approx(1)


def test_exr(shared):
    scenes = find_scenes(shared / "data/exr")
    assert [scene.luminance.shape for scene in scenes] == [(860, 1262), (732, 1214), (906, 928)]
    assert [scene.assumptions["primaries"] == "sRGB" for scene in scenes] == [True, True, False]


def test_van_hateren_is_exactly_the_oracles(shared, oracle):
    path = shared / "data/vanhateren/imk00152.iml"
    rng = np.random.default_rng(0)
    row, column = rng.integers(1024 - 40), rng.integers(1532 - 40)
    expected = oracle("retina_v1").van_hateren_patches([path], 1)[0]
    assert_array_equal(read_scene(path).luminance[row : row + 40, column : column + 40], expected)


def test_dequantising_removes_the_ties_of_real_scenes(shared):
    path = shared / "data/vanhateren/imk00152.iml"
    plain, smooth = (pixel_triples(path, 20_000, dequantise=flag).array()[:, 0] for flag in (False, True))
    assert (plain[:, 0] == plain[:, 2]).mean() > 0.05 and not (smooth[:, 0] == smooth[:, 2]).any()
    assert smooth.mean() == pytest.approx(plain.mean(), rel=2e-3)


def test_score_lists(shared):
    tid = read_scores(shared / "data/formats/mos_with_names.txt").scores
    assert_allclose([len(tid), tid.min(), tid.max(), tid.mean()], [3000, 0.24242, 7.21429, 4.474657], rtol=1e-6)
    live = read_scores(shared / "data/quality/scores.csv")
    assert (len(live), live.name, live.columns["type"].count("wn")) == (69, "dmos", 19)


def test_luminance_distance_on_the_central_tiles_ranks_as_in_the_trial(shared):
    from scipy.stats import spearmanr

    live = read_scores(shared / "data/quality/scores.csv")
    difference = tiles(live.reference).array() - tiles(live.distorted).array()
    distances = np.linalg.norm(difference.reshape(69, 36 * 1600), axis=1)
    assert spearmanr(distances, live.scores).statistic == pytest.approx(0.867, abs=0.002)
