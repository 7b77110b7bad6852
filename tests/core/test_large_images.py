"""Large fields go in pieces, by other code than patches do. It is held to the same definitions."""

import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import neurospec
from neurospec import pieces
from neurospec.errors import NumericalError
from neurospec.operators.arrays import Arrays
from neurospec.operators.band_interaction import BandInteraction
from neurospec.operators.large_pool import LargePool
from neurospec.operators.pyramid import SteerablePyramid
from neurospec.operators.separable import GaussianPool
from neurospec.operators.spaces import Image, Pyramid, Space
from neurospec.solvers import contraction, uniqueness
from neurospec.solvers.definiteness import gain_bounds

RNG = np.random.default_rng(0)
SHAPE = (193, 230)  # whose pyramid is just large


class Whole(Arrays):
    """The operators of patches, at any size."""

    def is_for_pieces(self, units):
        return False


def interactions(layout, widths, dtype):
    """In strips at any size, and as a patch has it, in double precision."""
    plain = BandInteraction(Space(layout), layout, tuple(map(np.array, widths)), Whole(np.float64))
    return LargePool(layout.levels, plain.positions, [widths[0]] * 2, plain.weights, Arrays(dtype)), plain


def scene(shape=SHAPE):
    return np.exp(4 * ndimage.gaussian_filter(np.random.default_rng(1).standard_normal(shape), 2)) / 4


@pytest.fixture
def never_in_pieces(monkeypatch):
    return lambda: monkeypatch.setattr(Arrays, "is_for_pieces", Whole.is_for_pieces)


@given(
    st.tuples(st.integers(9, 300), st.integers(9, 300)),
    st.sampled_from([(3, 4), (2, 1), (5, 0), (6, 2)]),
    st.sampled_from([0, 0.3, 1.3, 3.5, 5.12, 12, 400]),
    st.sampled_from([(np.float32, 2e-5), (np.float64, 1e-10)]),
)
def test_the_interaction_in_strips_is_that_of_a_patch(shape, bands, sigma, precision):
    (dtype, accuracy), layout = precision, Pyramid(Image(*shape), *bands)
    strips, plain = interactions(layout, (sigma, 1.1, 30.0), dtype)
    values = RNG.standard_normal((2, 1, layout.size)).astype(dtype) + 1
    for found, expected in (strips.apply(values), plain.apply(values)), (strips.adjoint(values), plain.adjoint(values)):
        assert found.dtype == dtype
        np.testing.assert_allclose(found, expected, atol=accuracy * abs(expected).max())
    np.testing.assert_allclose(strips.diagonal(), plain.diagonal(), rtol=accuracy)


@pytest.mark.parametrize("sigmas", [(0.4, 0.4), (4.2, 1.5)])
def test_a_large_gaussian_pool_equals_a_renormalised_blur(sigmas):
    image = Image(131, 2011)
    picture, other = RNG.random((2, *image.shape))
    blurred, weight = (ndimage.gaussian_filter(a, sigmas, mode="constant", truncate=12) for a in (picture, picture**0))
    pool = GaussianPool(np.array(sigmas), Space(image), image, Arrays())
    assert pool.large
    np.testing.assert_allclose(pool.apply(picture.reshape(1, 1, -1)).reshape(image.shape), blurred / weight, rtol=1e-11)
    assert pool.adjoint(other.reshape(1, 1, -1)).ravel() @ picture.ravel() == pytest.approx(
        np.vdot(other, blurred / weight), rel=1e-11
    )


def test_a_large_pyramid_is_that_of_a_patch():
    layout, pictures = Pyramid(Image(*SHAPE), 3, 4), RNG.random((2, 1, SHAPE[0] * SHAPE[1]))
    found, expected = (SteerablePyramid(layout, (), arrays).apply(pictures) for arrays in (Arrays(), Whole()))
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "widths"),
    [((8, 13), (5.12, 1.1, 30.0)), ((8, 8), (2, 3, 70.0)), ((5, 17), (1.3, 1.1, 30.0)), ((9, 10), (30, 0.5, 45.0))],
)
def test_the_structural_bounds_hold_for_the_matrix(shape, widths):
    layout = Pyramid(Image(*shape), 3, 4)
    strips, plain = interactions(layout, widths, np.float64)
    gains, matrix, sizes = RNG.uniform(0.2, 3, len(layout.band_sizes)), plain.dense()[0], layout.band_sizes
    bounds = gain_bounds(strips, gains)
    # The diagonal holds a band's own weight over the Gaussian's sum, and the weights' ratios give the rest.
    own = np.repeat(plain.weights[0] / plain.weights[:, 0] * plain.weights.diagonal(), sizes) / matrix.diagonal()
    scales, root = np.sqrt(own) / np.repeat(sizes, sizes), np.sqrt(np.repeat(gains, sizes))
    scaled = (root * scales)[:, None] * matrix * (root / scales)
    symmetric = np.linalg.eigvalsh(scaled + scaled.T) / 2
    assert bounds.least <= symmetric[0] < 0 and symmetric[-1] <= bounds.most
    assert np.linalg.norm(scaled - scaled.T, 2) / 2 <= bounds.asymmetry
    assert abs(np.linalg.eigvals(scaled)).max() == pytest.approx(bounds.radius)


@pytest.mark.parametrize(
    ("changes", "measures"),
    [
        ({}, False),
        ({"wc.equations": "dx/dt = -alpha*x + relu(e - W @ f(x))"}, False),
        ({"wc.equations": "dx/dt = e - alpha*x - 9 * W @ f(x)"}, True),
        ({"wc.equations": "dx/dt = e - alpha*x + 0.2 * W @ f(x)"}, True),
    ],
)
def test_the_cascade_in_pieces_is_the_cascade_whole(changes, measures, monkeypatch, never_in_pieces):
    """Lanczos's method is left for what the structure cannot show."""
    measured, balanced = [], uniqueness.balanced
    for module in (uniqueness, contraction):
        monkeypatch.setattr(module, "balanced", lambda *given: measured.append(given) or balanced(*given))
    found = neurospec.load("retina_v1_wc", set=changes).simulate(scene(), "wc", compile=False)
    assert bool(measured) == measures
    never_in_pieces()
    expected = neurospec.load("retina_v1_wc", set=changes).simulate(scene(), "wc", compile=False)
    assert found.reports["wc"]["route"] == expected.reports["wc"]["route"]
    assert np.linalg.norm(found.arrays["wc"] - expected.arrays["wc"]) < 1e-4 * np.linalg.norm(expected.arrays["wc"])


@pytest.mark.parametrize(("weight", "is_unique"), [("-40", True), ("0.9", True), ("1.1", False), ("-40*side", False)])
def test_only_inhibition_may_be_strong(weight, is_unique):
    model = neurospec.loads(f"""
        samples_per_degree = 1
        inputs.u.shape = [512, 512]
        [nodes.n]
        equations = "dx/dt = u - x + {weight} * (W @ tanh(x))"
        parameters.side = {{ coordinate = "x" }}
        operators.W = {{ type = "gaussian", sigma = 1.5 }}
    """)
    (stage,) = model.stream(np.zeros((512, 512))).plan.stages
    assert (stage.bound.dynamics.proof is not None) == is_unique


def test_no_bit_depends_on_threads_or_compiling():
    model, images = neurospec.load("retina_v1_wc"), np.array([scene(), scene()[::-1] ** 2, scene() / 9])
    first = model.simulate(images, "wc", threads=1).arrays["wc"]
    np.testing.assert_array_equal(model.simulate(images, "wc", threads=5).arrays["wc"], first)
    np.testing.assert_array_equal(model.simulate(images[1], "wc", threads=3, compile=False).arrays["wc"][0], first[1])


@pytest.mark.parametrize("compile", [True, False])
def test_channels_samples_and_means_broadcast_over_pieces(compile):
    model = neurospec.loads("""
        inputs.u = { shape = [512, 513], channels = ["a", "b"] }
        [nodes.n]
        equations = '''
            e = exp(-u["a"] * k)
            out = max(u - mean(u), 0) * e / (1 + sigmoid(e))
        '''
        parameters.k = { channel = [1, 2] }
    """)
    u = RNG.random((3, 2, 512, 513))
    e = np.exp(-u[:, :1] * np.reshape([1, 2], (2, 1, 1)))
    expected = np.maximum(u - u.mean(axis=(2, 3), keepdims=True), 0) * e / (1 + 1 / (1 + np.exp(-e)))
    np.testing.assert_allclose(model.simulate(u, compile=compile, precision="double").arrays["n"], expected, atol=1e-14)


def test_a_fault_in_one_piece_is_explained(one_node):
    u = np.ones((600, 600))
    u[500, 7] = -1
    with pytest.raises(NumericalError, match="sqrt"):
        one_node("out = 1 + sqrt(u)", u.shape).simulate(u, threads=3)


@pytest.mark.parametrize(("formula", "is_even"), [("exp(-f) + (fx*fy)**2", True), ("1 + abs(fy) + fx/100", False)])
def test_a_large_filter_must_still_be_even(one_node, formula, is_even):
    model = one_node("out = F @ u", (512, 512), operators={"F": {"type": "filter", "formula": formula}})
    grating = np.cos(np.pi * (np.arange(512) + 0.5) / 32) * np.ones((512, 1))
    if is_even:
        np.testing.assert_allclose(
            model.simulate(grating, precision="double").arrays["n"][0], grating / np.e, atol=1e-8
        )
    else:
        with pytest.raises(neurospec.errors.NeurospecError, match="be the same at"):
            model.simulate(grating)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_team_keeps_to_its_threads(threads):
    busy, counts = set(), []

    def work(piece):
        busy.add(threading.get_ident())
        time.sleep(0.01)
        counts.append(len(busy))
        busy.remove(threading.get_ident())
        return piece**2

    with pieces.Team(threads) as team:
        assert team.run(lambda given: pieces.in_pieces(work, given), range(12)) == [k**2 for k in range(12)]
        with pytest.raises(ZeroDivisionError):
            team.run(lambda given: pieces.in_pieces(lambda k: 1 / (work(k) - 4), given), range(12))
    assert max(counts) == threads


def test_memory_is_recycled_only_when_no_view_of_it_is_left():
    def work(shape):
        view = pieces.recycled(shape, np.float32)[1, ::2]
        address = view.ctypes.data
        other = pieces.recycled(shape, np.float32)
        assert not np.shares_memory(view, other)
        del view
        assert pieces.recycled(shape, np.float32)[1].ctypes.data == address

    with pieces.Team(1) as team:
        team.run(work, (2, pieces.LARGE))
