"""Complex, mirrored and Laplacian pyramids, resampling, and pools within a band."""

import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import neurospec
from neurospec.analysis.windows import Window
from neurospec.operators.arrays import DOUBLE
from neurospec.operators.pyramid import steerable_pyramid
from neurospec.operators.spaces import Image, Pyramid
from neurospec.plots.fields import bands_of
from neurospec.simulation.storage import open_result, save_result

RNG = np.random.default_rng(0)
SIZES = st.builds(Image, st.integers(16, 41), st.integers(16, 41))
MODES = {"mirror": "reflect", "reflect": "mirror", "periodic": "wrap", "zero": "constant"}  # SciPy's names
LAPLACIAN = {"P": {"type": "laplacian_pyramid", "scales": 2}}


@given(SIZES, st.integers(1, 2), st.integers(2, 6), st.sampled_from(["periodic", "mirror", "zero"]))
def test_the_complex_pyramid_equals_pyrtools(image, scales, orientations, edges):
    picture, layout = RNG.standard_normal(image.shape), Pyramid(image, scales, orientations)
    margins = [(0, side * (edges != "periodic")) for side in image.shape]
    extended = np.pad(picture, margins, "symmetric" if edges == "mirror" else "constant")
    with warnings.catch_warnings(action="ignore"):  # about odd sizes
        from pyrtools.pyramids import SteerablePyramidFreq

        bands = SteerablePyramidFreq(extended, scales, orientations - 1, is_complex=True).pyr_coeffs.values()
    corners = [band[: grid.rows, : grid.columns].ravel() for band, grid in zip(bands, layout.band_grids, strict=True)]
    for part, take in (("real", np.real), ("imaginary", np.imag)):
        pyramid = steerable_pyramid(layout, (), part, edges, DOUBLE)
        x, y = picture.reshape(1, 1, -1), RNG.standard_normal((1, 1, layout.size))
        np.testing.assert_allclose(pyramid.apply(x).ravel(), take(np.concatenate(corners)), atol=1e-9)
        assert np.vdot(pyramid.apply(x), y) == pytest.approx(np.vdot(x, pyramid.adjoint(y)), abs=1e-8)


def test_mirrored_edges_do_not_see_a_ramp_as_a_step(applied):
    ramp = np.tile(np.linspace(0, 1, 32), (1, 32, 1))
    periodic, mirrored = (
        applied({"type": "steerable_pyramid"} | edges, ramp)[0, :1024] for edges in ({}, {"edges": "mirror"})
    )
    assert abs(periodic).max() > 0.1 > 0.005 > abs(mirrored).max()


@pytest.mark.parametrize("edges", MODES)
@pytest.mark.parametrize(("factor", "taps"), [(2, None), (3, [1, 2, 4])])
def test_resampling_equals_a_blur_at_the_finer_size(applied, edges, factor, taps):
    image, options = RNG.random((1, 11, 14)), {"factor": factor, "edges": edges} | ({"taps": taps} if taps else {})
    weights = np.outer(*[np.array(taps or [1, 4, 6, 4, 1]) / sum(taps or [16])] * 2)
    smaller = ndimage.correlate(image[0], weights, mode=MODES[edges])[::factor, ::factor]
    np.testing.assert_allclose(applied({"type": "downsample"} | options, image)[0], smaller, atol=1e-14)
    extended = ndimage.map_coordinates(
        image[0], np.mgrid[-1:12, -1:15], order=0, mode=MODES[edges].replace("wrap", "grid-wrap")
    )
    spaced = np.kron(extended, np.pad([[factor**2]], (0, factor - 1)))
    larger = ndimage.convolve(spaced, weights, mode="constant")[factor:-factor, factor:-factor]
    np.testing.assert_allclose(applied({"type": "upsample"} | options, image)[0], larger, atol=1e-14)


def test_a_degree_stays_a_degree_after_downsampling_and_saving(tmp_path):
    model = neurospec.loads("""
        samples_per_degree = 10
        inputs.u.shape = [20, 24]
        nodes.small = { equations = "out = A @ u", operators.A = { type = "downsample", taps = [1] } }
        [nodes.blurred]
        equations = "out = G @ small + x"
        parameters.x = { coordinate = "x" }
        operators.G = { type = "gaussian", sigma = 0.4, edges = "mirror" }
    """)
    image = RNG.random((20, 24))
    expected = ndimage.gaussian_filter(image[::2, ::2], 2, truncate=9) + (np.arange(0, 24, 2) - 11.5) / 10
    save_result(model.simulate(image, "small", precision="double"), tmp_path / "small.nc")
    for stimuli in (image, {"small": image[::2, ::2]}, open_result(tmp_path / "small.nc")):
        np.testing.assert_allclose(model.simulate(stimuli, "blurred", precision="double")["blurred"][0], expected)


@pytest.mark.parametrize("edges", MODES)
def test_a_laplacian_pyramid_has_an_inverse(one_node, edges):
    model = one_node("out = P @ u", (13, 18), operators={"P": LAPLACIAN["P"] | {"edges": edges}})
    images = RNG.random((2, 13, 18))
    np.testing.assert_allclose(model.inverse("n", model.simulate(images, precision="double")), images, atol=1e-6)


@pytest.mark.parametrize(("pyramid", "orientations"), [("laplacian_pyramid", 0), ("steerable_pyramid", 4)])
def test_a_gaussian_pools_within_each_band_in_degrees(applied, pyramid, orientations):
    image, layout = RNG.random((1, 16, 20)), Pyramid(Image(16, 20), 2, orientations)
    widths, analysis = [0.02, 0.03, 0.05, 0.07][: layout.low_pass + 1], {"type": pyramid, "scales": 2}
    pool = {"type": "gaussian", "sigma": "w", "edges": "mirror"}
    found = applied(pool, image, "out = A @ (P @ u)", {"P": analysis}, w={"scale": widths})
    bands = bands_of(applied(analysis, image)[0], layout)
    for pooled, band, scale in zip(bands_of(found[0], layout), bands, layout.band_scales, strict=True):
        np.testing.assert_allclose(
            pooled, ndimage.gaussian_filter(band, 4 * widths[scale] * len(band), truncate=12), atol=1e-12
        )


def test_band_means_and_interactions_of_a_laplacian_pyramid(applied):
    image, layout = RNG.random((1, 9, 12)), Pyramid(Image(9, 12), 2, 0)
    means = [band.mean() for band in bands_of(applied(LAPLACIAN["P"], image)[0], layout)]
    np.testing.assert_allclose(applied({"type": "band_means"}, image, "out = A @ (P @ u)", LAPLACIAN)[0], means)
    wide = {"type": "band_interaction", "space": 1e6, "scale": 1e6, "orientation": 1}
    np.testing.assert_allclose(applied(wide, image, "out = A @ (P @ u)", LAPLACIAN), np.mean(means))


def test_a_window_takes_the_two_coarsest_scales_of_a_laplacian_pyramid():
    layout = Pyramid(Image(40, 40), 3, 0)
    scales = np.repeat(layout.band_scales, layout.band_sizes)[Window("sparse", 12).units(layout)]
    assert (scales == [2] * 5 + [1] * 5).all()


def test_a_width_may_be_a_formula_of_the_scale_but_not_of_the_row(applied):
    image, pool = RNG.random((1, 9, 12)), {"type": "gaussian", "sigma": "0.02 * 2**k"}
    pooled = partial(applied, pool, image, "out = A @ (P @ u)", LAPLACIAN)
    np.testing.assert_array_equal(pooled(k={"coordinate": "scale"}), pooled(k={"scale": [0, 1, 2]}))
    with pytest.raises(neurospec.SpecError, match="not from unit to unit"):
        pooled(k={"coordinate": "row"})
