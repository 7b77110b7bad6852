import json
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from neurospec import stimuli as s
from neurospec.errors import InputError


def numbered(*shapes):
    """Scenes whose every pixel tells its scene, row and column."""
    grids = (10_000 * n + np.add.outer(100 * np.arange(h), np.arange(w)) for n, (h, w) in enumerate(shapes))
    return [s.scenes_from_array(grid, f"scene {n}", white=1)[0] for n, grid in enumerate(grids)]


@given(st.integers(1, 300), st.integers(1, 5), st.integers(1, 6), st.integers(1, 70), st.integers(0, 9))
def test_patches_are_where_their_origin_says_in_blocks_of_any_size(count, height, width, size, seed):
    stimuli = s.random_patches(numbered((9, 12), (5, 6), (20, 7)), count, (height, width), seed)
    scene, row, column = stimuli.origin
    corners = 10_000 * scene + 100 * row + column
    expected = corners[:, None, None] + np.add.outer(100 * np.arange(height), np.arange(width))
    blocks = list(stimuli.blocks(("luminance", "cones", "white"), size))
    assert [len(block["white"]) for block in blocks[:-1]] == [size] * ((count - 1) // size)
    assert_array_equal(np.concatenate([block["luminance"] for block in blocks]), expected)
    adapted = np.concatenate([block["cones"] / block["white"][..., None, None] for block in blocks])
    assert_allclose(adapted, np.stack([expected] * 3, axis=1))
    assert_array_equal(pickle.loads(pickle.dumps(stimuli)).array(), expected)
    assert len(stimuli) == count and np.ptp(np.bincount(scene, minlength=3)) <= 1


def test_every_place_is_taken_before_any_is_repeated():
    first, second = (s.random_patches(numbered((6, 7)), 20, 3, seed).array()[:, 0, 0] for seed in (0, 1))
    assert sorted(first) == sorted(second) == [100 * row + column for row in range(4) for column in range(5)]
    assert (first != second).any()


def test_memory_grows_with_neither_the_count_nor_the_scenes():
    def peak(count, scenes):
        stimuli = s.random_patches(s.find_scenes()[1:2] * scenes, count)
        tracemalloc.start()
        assert sum(len(block["luminance"]) for block in stimuli.blocks()) == count
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    assert peak(57_000, 20) < 1.2 * peak(5_700, 2)


def test_pickles_carry_no_pixels():
    stimuli = s.open_stimuli([], count=7)
    assert stimuli.scenes[0].luminance.size and stimuli.array().size
    assert len(pickle.dumps(stimuli)) < 10_000
    assert json.loads(json.dumps(stimuli.provenance))["assumptions"][stimuli.scene_names[0]]["transfer"] == "srgb"


def test_tiles_are_central_and_go_back_together():
    scenes = numbered((9, 9), (14, 23))
    stimuli = s.tiles(scenes, (4, 5))
    assert stimuli.grids == [(2, 1), (3, 4)]
    assert_array_equal(stimuli.assemble(stimuli.array(), 1), scenes[1].luminance[1:13, 1:21])
    assert_array_equal(stimuli.assemble(stimuli.array("cones")), scenes[0].cones[:, :8, 2:7])
    assert_array_equal(stimuli.assemble(stimuli.origin.row[2:], 1), [[1] * 4, [5] * 4, [9] * 4])
    with pytest.raises(InputError, match="3×4 tiles"):
        stimuli.assemble(np.ones(5), 1)


def test_sizes_that_do_not_fit():
    with pytest.raises(InputError, match="scene 1 is 5×6, too small"):
        s.random_patches(numbered((9, 9), (5, 6)), 4, 6)
    with pytest.raises(InputError, match="scene 0 is 9×9 and scene 1 is 5×6"):
        s.whole_images(numbered((9, 9), (5, 6)))
    for count in (0, -1, 2.5):
        with pytest.raises(InputError, match="whole number"):
            s.random_patches(numbered((9, 9)), count, 3)


@pytest.mark.parametrize("dtype", ["u2", ">u2", "i4", "f4"])
def test_dequantising_fills_each_step_of_the_scenes_own_levels(dtype):
    levels = np.array([0, 20, 40, 70, 100, 30_000])
    index = np.random.default_rng(0).integers(len(levels), size=(90, 90))
    scenes = s.scenes_from_array(levels[index].astype(dtype), white=1)
    values = s.whole_images(scenes, seed=3, dequantise=True).array()[0]
    for level, (low, high) in enumerate([(0, 10), (10, 30), (30, 55), (55, 85), (85, 145)]):
        assert stats.kstest(values[index == level], stats.uniform(low, high - low).cdf).pvalue > 0.001
    assert_array_equal(values, s.whole_images(scenes, seed=3, dequantise=True).array()[0])
    assert (values != s.whole_images(scenes, seed=4, dequantise=True).array()[0]).all()


def test_dequantised_triples_have_no_ties_even_past_one_lap(codes):
    scenes = s.scenes_from_array(codes[..., 0] // 64, transfer="srgb")
    triples = s.pixel_triples(scenes, 2000, dequantise=True).array()
    assert triples.shape == (2000, 1, 3) and len(np.unique(triples[:, 0, 0])) == 2000


@pytest.mark.parametrize("overlap", [False, True])
def test_cells_match_a_direct_sort(overlap):
    triples = s.pixel_triples(s.find_scenes()[2], 20_000, dequantise=True)
    samples = triples.array()
    mean = samples.mean(axis=(1, 2))
    contrast = np.sqrt(2) * samples.std(axis=(1, 2), ddof=1) / mean
    found = s.cells(triples, most=300, overlap=overlap)
    for row, column in np.ndindex(12, 12):
        inside = np.maximum(abs(mean - row / 10), abs(contrast - column / 10)) < (0.1 if overlap else 0.05)
        assert found.counts[row, column] == inside.sum()
        assert ((row, column) in found.samples) == (inside.sum() > 200)
        if inside.sum() > 200:
            kept = {sample.tobytes() for sample in found.samples[row, column]}
            assert len(kept) == min(300, inside.sum()) and kept <= {sample.tobytes() for sample in samples[inside]}
            assert_array_equal(samples[found.members[row, column]], found.samples[row, column])


def test_a_full_cell_favours_no_scene(monkeypatch):
    monkeypatch.setattr(s.binning, "PIECE_VALUES", 3000)
    scenes = s.scenes_from_array(np.ones((2, 9, 300)) * [[[0.49]], [[0.51]]], white=1)
    kept = s.cells(s.pixel_triples(scenes, 20_000), most=1000).samples[5, 0]
    assert (kept[:, 0, 0] > 0.5).mean() == pytest.approx(0.5, abs=0.05)


def test_open_stimuli(tmp_path):
    stack = np.random.default_rng(0).random((5, 40, 40))
    np.save(path := str(tmp_path / "patches.npy"), stack)
    options = s.ReadOptions(white="1")
    assert_array_equal(s.open_stimuli([path], options=options).array(), stack)
    assert len(s.open_stimuli([path], (1, 3))) == 256
    assert len(s.open_stimuli([path], 20, sampling="tiles")) == 20
    assert s.open_stimuli([path], 20, sampling="whole").shape == (40, 40)
    mixed = s.open_stimuli(["Grating:contrast=1", path, "gabor"], options=options)
    assert_array_equal(mixed.array(), [s.grating(40, contrast=1), *stack, s.gabor(40)])
    assert mixed.origin.scene.tolist() == list(range(7)) and mixed.provenance["files"] == [path]
    noises = s.open_stimuli(["white-noise", "white noise"], count=5).array()
    assert len(np.unique(noises[:, 0, 0])) == 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gratting", "Did you mean 'grating'"),
        ("grating:freq=4", "Did you mean 'frequency'"),
        ("grating:frequency=40", "between 0 and 32"),
        ("grating:contrast=50", "between 0 and 1"),
        ("grating:contrast=0,5", "name=number"),
        ("grating:phase=nan", "finite number"),
        ("plaid:contrast=0.7", "sum of the two"),
        ("dead_leaves:smallest=0", "at least"),
    ],
)
def test_bad_patterns(text, cause):
    with pytest.raises(InputError, match=cause):
        s.open_stimuli([text])


def test_gratings_have_their_frequency_orientation_and_contrast():
    image = s.grating(64, 32, frequency=5, orientation=np.degrees(np.arctan2(3, 4)), contrast=0.4, mean=0.3)
    amplitude = abs(np.fft.rfft2(image)) / image.size
    assert_allclose([amplitude[0, 0], amplitude[-6, 8]], [0.3, 0.3 * 0.4 / 2])  # 2° wide; rows run downwards
    assert_allclose(s.plaid(40), s.grating(40, contrast=0.25) + s.grating(40, contrast=0.25).T - 0.5)
    window = s.gabor(41, 100, frequency=0, contrast=1, sigma=0.1, mean=1) - 1
    assert_allclose([window[20, 20], window[20, 30]], [1, np.exp(-0.5)])


@pytest.mark.parametrize(("name", "slope"), [("white_noise", 0), ("pink_noise", -1), ("pink_noise:exponent=2", -2)])
def test_noise_has_its_contrast_and_spectrum(name, slope):
    noise = s.synthetic(name, (32, 45), 400).array()
    assert_allclose([noise.mean(), noise.std()], [0.5, 0.1], rtol=0.03)
    amplitude = abs(np.fft.rfft2(noise)).mean(axis=0)[0, 1:]
    assert np.polyfit(np.log(np.arange(1, 23)), np.log(amplitude), 1)[0] == pytest.approx(slope, abs=0.03)


def test_dead_leaves_match_the_closed_form_everywhere():
    """Two points lie on one leaf with the chance that a disc which covers either covers both."""
    images = s.synthetic("dead_leaves:smallest=2,largest=20", 24, 300, samples_per_degree=1).array()
    radius = np.linspace(2, 20, 10_000)
    lens = 2 * radius**2 * np.arccos(1.5 / radius) - 1.5 * np.sqrt(4 * radius**2 - 9)
    expected = np.sum(lens / radius**3) / np.sum((2 * np.pi * radius**2 - lens) / radius**3)
    same = images[:, :, 3:] == images[:, :, :-3]
    assert_allclose([same.mean(), same[:, [0, -1]].mean()], expected, atol=0.02)
