import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from neurospec import SpecError
from neurospec.operators.arrays import DOUBLE, Arrays
from neurospec.operators.band_interaction import BandInteraction
from neurospec.operators.pyramid import SteerablePyramid
from neurospec.operators.separable import GaussianPool
from neurospec.operators.spaces import Image, Pyramid, Space, coordinate

RNG = np.random.default_rng(0)
SIZES = st.builds(Image, st.integers(16, 50), st.integers(16, 50))


def assert_adjoint(operator):
    x, y = (RNG.standard_normal((2, *space.shape)) for space in (operator.source, operator.target))
    assert np.vdot(operator.apply(x), y) == pytest.approx(np.vdot(x, operator.adjoint(y)), rel=1e-9, abs=1e-9)


@given(SIZES, st.integers(1, 2), st.integers(1, 6))
def test_the_pyramid_equals_pyrtools(image, scales, orientations):
    with warnings.catch_warnings(action="ignore"):  # about odd sizes
        from pyrtools.pyramids import SteerablePyramidFreq

        picture = RNG.standard_normal((image.rows, image.columns))
        bands = SteerablePyramidFreq(picture, height=scales, order=orientations - 1).pyr_coeffs
    pyramid = SteerablePyramid(Pyramid(image, scales, orientations), (), DOUBLE)
    expected = np.concatenate([band.ravel() for band in bands.values()])
    np.testing.assert_allclose(pyramid.apply(picture.reshape(1, 1, -1)).ravel(), expected, atol=1e-9)
    assert_adjoint(pyramid)


@pytest.mark.parametrize("shape", [(20, 31), (300, 150)])
@pytest.mark.parametrize("sigma", [0.4, 4.2])
def test_a_gaussian_pool_equals_a_renormalised_blur(shape, sigma):
    picture = RNG.random(shape)
    blurred, weight = (ndimage.gaussian_filter(a, sigma, mode="constant", truncate=12) for a in (picture, picture**0))
    pool = GaussianPool(np.array(sigma), Space(Image(*shape)), Image(*shape), DOUBLE)
    np.testing.assert_allclose(pool.apply(picture.reshape(1, 1, -1)).reshape(shape), blurred / weight, rtol=1e-11)
    assert_adjoint(pool)


def interaction_row(layout, unit, sigma, octaves, degrees):
    """One row of G, written out weight by weight."""
    band, scale, angle = (coordinate(layout, axis).astype(float) for axis in ("band", "scale", "orientation"))
    grids = [layout.band_grids[int(index)] for index in band]
    y = coordinate(layout, "row") * layout.image.rows / np.array([grid.rows for grid in grids])
    x = coordinate(layout, "column") * layout.image.columns / np.array([grid.columns for grid in grids])
    near = np.exp(-((y - y[unit]) ** 2 + (x - x[unit]) ** 2) / (2 * sigma**2))
    near /= np.bincount(band.astype(int), near)[band.astype(int)]
    alike = np.exp(-(((angle - angle[unit] + 90) % 180 - 90) ** 2) / (2 * degrees**2))
    alike[np.isnan(alike)] = np.exp(-(np.array([0, 45, 90, 45]) ** 2) / (2 * degrees**2)).mean()
    row = near * alike * np.exp(-((scale - scale[unit]) ** 2) / (2 * octaves**2))
    return row / row.sum()


@pytest.mark.parametrize("image", [Image(40, 40), Image(33, 47), Image(200, 136)], ids=str)
@pytest.mark.parametrize("sigma", [1.3, 5.12])
@pytest.mark.parametrize(("dtype", "accuracy"), [(np.float64, 1e-10), (np.float32, 2e-5)])
def test_the_band_interaction_equals_its_definition(image, sigma, dtype, accuracy):
    layout = Pyramid(image, 3, 4)
    kernel = BandInteraction(Space(layout), layout, tuple(map(np.array, (sigma, 1.1, 30.0))), Arrays(dtype))
    values = RNG.random((1, 1, layout.size)).astype(dtype)
    pooled = kernel.apply(values)
    assert pooled.dtype == dtype
    for unit in (0, *(level.units.stop - 3 for level in layout.levels)):
        row = interaction_row(layout, unit, sigma, 1.1, 30)
        assert pooled[0, 0, unit] == pytest.approx(row @ values.ravel(), rel=accuracy)
        assert kernel.diagonal()[0, 0, unit] == pytest.approx(row[unit])
    if dtype is np.float64:
        assert_adjoint(kernel)


def test_widths_of_zero_leave_each_unit_alone():
    layout = Pyramid(Image(16, 16), 2, 4)
    values = RNG.random((1, 1, layout.size))
    kernel = BandInteraction(Space(layout), layout, (np.array(0.0),) * 3, DOUBLE)
    np.testing.assert_allclose(kernel.apply(values), values)


@pytest.mark.parametrize(("edges", "phase"), [("mirror", 0.5), ("periodic", 0.13)])
def test_a_filter_scales_a_grating_by_its_gain(one_node, edges, phase):
    operators = {"F": {"type": "filter", "formula": "exp(-f/width) + fy**2", "edges": edges}}
    model = one_node("out = F @ u", (12, 32), operators=operators, width=5)
    grating = np.cos(2 * np.pi * 8 * (np.arange(32) + phase) / 64) * np.ones((12, 1))
    np.testing.assert_allclose(
        model.simulate(grating, precision="double")["n"][0], np.exp(-8 / 5) * grating, atol=1e-12
    )


@pytest.mark.parametrize(
    ("operator", "shape", "says"),
    [
        ({"type": "steerable_pyramid", "scales": 4}, (40, 40), "at most 3 scales fit"),
        ({"type": "steerable_pyramid"}, (31, 40), "at most 2 scales fit a 31×40 image; 3 scales need at least 32×32"),
        ({"type": "gaussian", "sigma": -1}, (8, 8), "not negative"),
        ({"type": "gaussian", "sigma": 1}, (3,), "needs an image"),
        ({"type": "filter", "formula": "fx"}, (8, 8), "must be the same"),
        ({"type": "filter", "formula": "1/fx**2"}, (8, 8), "finite"),
        ({"type": "matrix", "values": [[1, 2]]}, (3,), "needs 2 units, and gets 3"),
    ],
)
def test_an_operator_that_does_not_fit_says_what_would(one_node, operator, shape, says):
    with pytest.raises(SpecError, match=says):
        one_node("out = A @ u", shape, operators={"A": operator}).spaces()
