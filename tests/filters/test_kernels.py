"""Kernels, filters and Gabor banks, against SciPy's correlation and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

from neurospec import SpecError
from neurospec.operators.arrays import DOUBLE, Arrays
from neurospec.operators.correlation import FourierCorrelation, correlation
from neurospec.operators.spaces import Image, Space

RNG = np.random.default_rng(0)
PADS = {"mirror": "symmetric", "reflect": "reflect", "periodic": "wrap", "zero": "constant"}
ODD = st.integers(0, 12).map(lambda reach: 2 * reach + 1)
X = np.arange(-24, 25) / 64


def slid(image, kernel, edges):
    padded = np.pad(image, [(side // 2, side // 2) for side in kernel.shape], PADS[edges])
    return signal.correlate2d(padded, kernel, "valid")


@pytest.mark.parametrize("edges", PADS)
@given(
    st.tuples(st.integers(1, 20), st.integers(1, 20)),
    ODD,
    ODD,
    st.sampled_from(["signed", "pool", "outer"]),
    st.booleans(),
)
def test_every_way_to_slide_a_kernel_equals_the_plain_sum(edges, shape, rows, columns, kind, is_bank):
    rng = np.random.default_rng([*shape, rows, columns])
    kernels = rng.standard_normal((2, rows, columns))
    kernels = {"signed": kernels, "pool": abs(kernels), "outer": kernels[..., :1] * kernels[:, :1]}[kind]
    target = Space(Image(*shape), ("a", "b"))
    source = Space(target.layout) if is_bank else target
    x, y = (rng.standard_normal((1, *space.shape)) for space in (source, target))
    expected = [slid(x[0, k % len(x[0])].reshape(shape), kernels[k], edges).ravel() for k in range(2)]
    for build in (correlation, FourierCorrelation):
        operator = build(kernels, source, target, edges, DOUBLE)
        np.testing.assert_allclose(operator.apply(x)[0], expected, atol=1e-10)
        assert np.vdot(operator.apply(x), y) == pytest.approx(np.vdot(x, operator.adjoint(y)), abs=1e-9)
        assert not operator.has_no_negative_weights or operator.dense().min() >= 0
        if operator.diagonal() is not None:
            np.testing.assert_allclose(operator.diagonal().ravel(), operator.dense()[0].diagonal(), atol=1e-12)


@pytest.mark.parametrize("edges", PADS)
@pytest.mark.parametrize("size", [3, 21])
def test_a_kernel_on_a_large_image(applied, edges, size):
    image, kernel = RNG.random((1, 150, 201)), RNG.standard_normal((size, size))
    found = applied({"type": "kernel", "values": kernel, "edges": edges}, image)
    np.testing.assert_allclose(found[0], slid(image[0], kernel, edges), atol=1e-10)


def test_a_pool_keeps_a_blank_region_at_zero():
    """By the Fourier transform it would be rounding noise, whose root is NaN."""
    space, image = Space(Image(64, 64)), np.zeros((64, 64), np.float32)
    image[:8, :8] = 1e4
    kernel = np.exp(-np.hypot(X[9:-9], X[9:-9, None]) / 0.1)
    pool = correlation(kernel[None], space, space, "mirror", Arrays(np.float32))
    pooled = pool.apply(image.reshape(1, 1, -1)).reshape(64, 64)
    assert pool.has_no_negative_weights and pooled.min() == 0 and not pooled[23:].any()


def test_a_formula_is_sampled_in_degrees_with_x_rightwards_and_y_downwards(applied):
    image = RNG.random((1, 20, 30))
    kernel = {"type": "kernel", "formula": "exp(-(x**2 + y**2)/w**2) * (2 + x - 3*y)", "radius": 0.375}
    weights = [np.exp(-(X**2 + X[:, None] ** 2) / w**2) * (2 + X - 3 * X[:, None]) for w in (0.05, 0.2)]
    found = applied(kernel | {"normalise": True, "channels": ["a", "b"]}, image, w={"channel": [0.05, 0.2]})
    np.testing.assert_allclose(found[0], [slid(image[0], w / w.sum(), "mirror") for w in weights], atol=1e-12)


@pytest.mark.parametrize(
    ("edges", "mode"), [("mirror", "reflect"), ("reflect", "mirror"), ("periodic", "wrap"), ("zero", "constant")]
)
def test_a_gaussian_has_a_width_for_each_channel(applied, edges, mode):
    image, pool = RNG.random((1, 12, 17)), {"type": "gaussian", "sigma": "w", "edges": edges, "channels": list("abc")}
    found = applied(pool, image, w={"channel": [0, 0.02, 0.3]})
    expected = [ndimage.gaussian_filter(image[0], 64 * w, mode=mode, truncate=10) for w in (0, 0.02, 0.3)]
    np.testing.assert_allclose(found[0], expected, atol=1e-12)


@pytest.mark.parametrize("edges", PADS)
def test_a_filter_may_be_odd_and_oblique(applied, edges):
    """The gain 2πi(fx + 2fy)·exp(-2π²σ²f²) is the slope of a blurred image along (1, 2)."""
    image, formula = RNG.random((1, 30, 41)), "2*pi*(fx + 2*fy) * exp(-2*(pi*0.04*f)**2)"
    found = applied({"type": "filter", "formula": formula, "parity": "odd", "edges": edges}, image)
    blur = np.exp(-(X**2 + X[:, None] ** 2) / (2 * 0.04**2))
    np.testing.assert_allclose(
        found[0], slid(image[0], blur / blur.sum() * (X + 2 * X[:, None]) / 0.04**2, edges), atol=1e-10
    )


def test_an_oblique_even_filter_has_mirrored_edges(applied):
    image, formula = RNG.random((1, 12, 15)), "exp(-((fx - fy)/20)**2)"
    doubled = np.pad(image, [(0, 0), (0, 12), (0, 15)], "symmetric")
    expected = applied({"type": "filter", "formula": formula, "edges": "periodic"}, doubled)[:, :12, :15]
    np.testing.assert_allclose(applied({"type": "filter", "formula": formula}, image), expected, atol=1e-12)


@pytest.mark.parametrize(("phase", "aspect", "edges"), [(0, 1, "mirror"), (90, 1.5, "zero"), (30, 0.8, "periodic")])
def test_a_gabor_bank_equals_its_kernels(applied, phase, aspect, edges):
    image, x = RNG.random((1, 64, 70)), np.arange(-50, 51) / 64
    bank = {"type": "gabor", "frequencies": [8, 24], "orientations": [0, 60], "phase": phase, "aspect": aspect}
    found = applied(bank | {"bandwidth": 1.2, "edges": edges}, image)[0]
    for channel, (frequency, angle) in enumerate((f, np.radians(a)) for f in (8, 24) for a in (0, 60)):
        u, v = x * np.cos(angle) + x[:, None] * np.sin(angle), x[:, None] * np.cos(angle) - x * np.sin(angle)
        sigma = np.sqrt(np.log(2) / 2) / (np.pi * frequency) * (2**1.2 + 1) / (2**1.2 - 1)
        envelope = np.exp(-(u**2 + (v / aspect) ** 2) / (2 * sigma**2))
        cosine, sine = np.cos(2 * np.pi * frequency * u), np.sin(2 * np.pi * frequency * u)
        even, odd = envelope * (cosine - np.average(cosine, weights=envelope)), envelope * sine
        turn = np.radians(phase)
        kernel = np.cos(turn) * even / np.vdot(even, cosine) + np.sin(turn) * odd / np.vdot(odd, sine)
        expected = signal.correlate(np.pad(image[0], 50, PADS[edges]), kernel, "valid")
        np.testing.assert_allclose(found[channel], expected, atol=1e-8)


def test_position_is_in_degrees_from_the_centre(one_node):
    model = one_node("out = u * (x + 10*y)", (2, 3), x={"coordinate": "x"}, y={"coordinate": "y"})
    np.testing.assert_allclose(64 * model.simulate(np.ones((2, 3)))["n"][0], [[-6, -5, -4], [4, 5, 6]])


@pytest.mark.parametrize(
    ("operator", "says"),
    [
        ({"type": "kernel", "values": [[1, 2]]}, "must be odd"),
        ({"type": "kernel", "values": [[1], [1, 2, 3], [1]]}, "differ in length"),
        ({"type": "kernel", "values": [[[1]], [[2]]]}, "has 2 kernels, and needs 1"),
        ({"type": "kernel", "values": [[1, 0, -1]], "normalise": True}, "sums to 0"),
        ({"type": "kernel", "formula": "x"}, "exactly one of: radius, size"),
        ({"type": "kernel", "formula": "1/x", "size": 3}, "finite"),
        ({"type": "kernel", "formula": "x", "radius": 1e9}, "may hold"),
        ({"type": "gaussian", "sigma": 1, "size": 5}, "give edges"),
        ({"type": "gaussian", "sigma": 1, "channels": ["a", "a"]}, "same name"),
        ({"type": "filter", "formula": "f", "parity": "odd"}, "change its sign"),
        ({"type": "gabor", "frequencies": [32]}, "below 32 cycles"),
        ({"type": "gabor", "frequencies": [4], "bandwidth": 0}, "above 0"),
        ({"type": "steerable_pyramid", "part": "real", "orientations": 1}, "at least 2 orientations"),
        ({"type": "laplacian_pyramid", "scales": 4}, "at least 16×16"),
        ({"type": "downsample", "taps": [1, 1]}, "odd number of taps"),
        ({"type": "band_means"}, "needs a pyramid"),
    ],
)
def test_a_filter_that_cannot_be_built_says_why(one_node, operator, says):
    with pytest.raises(SpecError, match=says):
        one_node("out = A @ u", (8, 8), operators={"A": operator}).spaces()


def test_a_state_takes_its_size_from_a_bank(one_node):
    bank, image = {"A": {"type": "gabor", "frequencies": [16], "orientations": 2}}, RNG.random((6, 7))
    matrix = one_node("out = A @ u", (6, 7), operators=bank).jacobian("n", image)[0]
    found = one_node("dx/dt = A @ (u - A.T @ x) - x", (6, 7), operators=bank).simulate(image, "n").arrays["n"]
    np.testing.assert_allclose(
        found.ravel(), np.linalg.solve(matrix @ matrix.T + np.eye(84), matrix @ image.ravel()), atol=1e-4
    )
