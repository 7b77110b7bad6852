"""What counts as a set of still stimuli."""

import numpy as np
import pytest
import xarray
from numpy.testing import assert_array_equal

import neurospec
from neurospec.errors import InputError
from neurospec.stimuli import open_stimuli, scenes_from_array

FRAMES = np.random.default_rng(0).integers(1, 4, (60, 3)) / 4


@pytest.fixture(scope="module")
def model():
    return neurospec.load("three_pixel")


@pytest.mark.parametrize(
    "dims", [("time", "unit"), ("Time", "unit"), ("frame", "unit"), ("t", "unit"), ("sample", "time")]
)
def test_a_movie_is_not_taken_for_stills(model, dims):
    movie = xarray.DataArray(FRAMES, dims=dims)
    for use in (
        lambda: model.simulate(movie, "dn"),
        lambda: model.simulate({"luminance": movie}, "wc"),
        lambda: model.simulate(xarray.Dataset({"luminance": movie}), "dn"),
        lambda: model.log_det("dn", movie),
        lambda: model.delta_t("dn", movie),
        lambda: scenes_from_array(movie.expand_dims("row", 1), layout="stack"),
    ):
        with pytest.raises(InputError, match=rf"is a movie.*rename\(({'|'.join(dims)})='sample'\)"):
            use()


def test_frames_can_be_run_as_stills_on_purpose(model):
    stills = xarray.DataArray(FRAMES, dims=("time", "unit")).rename(time="sample")
    found, expected = (model.simulate(given, "dn", compile=False)["dn"] for given in (stills, FRAMES))
    assert_array_equal(found, expected)


def test_a_dask_array_is_an_array_though_it_has_blocks(model):
    lazy = pytest.importorskip("dask.array").from_array(FRAMES, chunks=(7, 3))
    found, expected = (model.simulate(given, "dn", compile=False)["dn"] for given in (lazy, FRAMES))
    assert_array_equal(found, expected)


def test_dequantising_a_set_leaves_the_set_itself_as_it_was():
    inputs = [*scenes_from_array(FRAMES), "white_noise"]
    plain = open_stimuli(inputs, (2, 2), 10)
    assert_array_equal(plain.dequantised().array(), open_stimuli(inputs, (2, 2), 10, dequantise=True).array())
    assert len(np.unique(plain.array()[:5])) <= 3


@pytest.mark.parametrize("dims", [("row", "column", "sample"), ("sample", "column", "row"), ("y", "x", "sample")])
def test_dimensions_out_of_order_are_not_read_by_their_places(dims):
    model = neurospec.loads('inputs.r.shape = [3, 3]\nnodes.n.equations = "out = 2*r"')
    with pytest.raises(InputError, match=r"transpose\('sample'"):
        model.simulate(xarray.DataArray(np.ones((3, 3, 3)), dims=dims))
