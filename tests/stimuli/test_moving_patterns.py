"""Patterns that drift and flicker, and stacks and folders of frames."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from neurospec.errors import InputError
from neurospec.stimuli import ReadOptions, open_stimuli, synthetic

TIMES = np.arange(120)[:, None] / 120
X = (np.arange(16) - 7.5) / 64


def test_a_grating_drifts_to_the_right_at_its_rate():
    movie = synthetic("grating:frequency=8,drift=3,phase=30", (2, 16))
    assert_array_equal(movie.times, TIMES[:, 0])
    assert_allclose(movie.array()[0, :, 0], 0.5 + 0.25 * np.cos(2 * np.pi * (8 * X - 3 * TIMES) + np.pi / 6))


def test_flicker_is_two_gratings_that_drift_apart():
    flicker = synthetic("grating:flicker=5,contrast=0.6", (2, 16)).array()
    apart = synthetic("plaid:contrast=0.3,mask_orientation=0,drift=5,mask_drift=-5", (2, 16)).array()
    assert_allclose(flicker, apart)


def test_noise_is_drawn_afresh_at_its_refresh_rate():
    frames = synthetic("white_noise:refresh=10,frame_rate=30", 4, count=2).array()
    changes = np.flatnonzero(np.diff(frames[1, :, 0, 0])) + 1
    assert_array_equal(changes, np.arange(3, 30, 3))
    assert len(np.unique(frames[:, ::3, 0, 0])) == 20


def test_joined_movies_give_any_range_of_samples():
    movie = open_stimuli(["white_noise:refresh=60,duration=0.05", "pink_noise:flicker=9,duration=0.05"], 4, 6)
    movie = pickle.loads(pickle.dumps(movie))
    for samples in (slice(0, 2), slice(2, 5), slice(3, 9)):
        frames = np.stack([frame["luminance"] for frame in movie.frames(["luminance"], samples)], axis=1)
        assert_array_equal(frames, movie.array()[samples])


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (["grating:drift=60"], "Raise frame_rate"),
        (["grating:flicker=61"], "Raise frame_rate"),
        (["grating:drift=1,duration=0"], "must be positive"),
        (["grating:drift=1,frame_rate=0"], "positive number of frames"),
        (["grating:drift=1,duration=1e300"], "may have"),
        (["white_noise:drift=1"], "Unknown parameter"),
        (["grating:drift=1", "grating"], "other inputs are still"),
        (["grating:drift=1", "grating:drift=1,duration=2"], "one at a time"),
    ],
)
def test_what_cannot_be_shown_is_refused(inputs, words):
    with pytest.raises(InputError, match=words):
        open_stimuli(inputs)


def test_a_folder_is_played_in_the_order_of_its_numbers(tmp_path):
    for number in range(1, 12):
        Image.fromarray(np.full((4, 4), 20 * number, np.uint8)).save(tmp_path / f"frame{number}.png")
    movie = open_stimuli(tmp_path, 4, frame_rate=50, options=ReadOptions(transfer=2))
    assert_allclose(movie.array()[0, :, 0, 0], (20 * np.arange(1, 12) / 255) ** 2)
    assert_allclose(movie.times, np.arange(11) / 50)
    assert len(movie.files) == 11
    with pytest.raises(InputError, match="10 comes before 2"):
        open_stimuli(sorted(tmp_path.iterdir()), 4, frame_rate=50)
    with pytest.raises(InputError, match="one image"):
        open_stimuli(tmp_path / "frame1.png", 4, frame_rate=50)
    Image.fromarray(np.zeros((4, 5), np.uint8)).save(tmp_path / "frame12.png")
    with pytest.raises(InputError, match="differ in size"):
        open_stimuli(tmp_path, 4, frame_rate=50)


def test_linear_frames_share_one_white_and_patches_stay_in_place(tmp_path):
    picture, gains = np.random.default_rng(0).uniform(10, 90, (12, 12)), np.array([1, 100, 0.01, 0, 2])
    np.save(tmp_path / "stack.npy", gains[:, None, None] * picture)
    movie = open_stimuli(tmp_path / "stack.npy", 3, 4, frame_rate=10)
    for clip, _, top, left in zip(movie.array(), *movie.origin, strict=True):
        patch = picture[top : top + 3, left : left + 3] / np.percentile(picture, 95)
        assert_allclose(clip, gains[:, None, None] * patch)
