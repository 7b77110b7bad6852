import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import neurospec
from neurospec import InputError
from neurospec.analysis.marginals import pooled_marginals
from neurospec.analysis.neighbours import neighbour_maps
from neurospec.analysis.redundancy import along_layers, in_time, since_start
from neurospec.analysis.redundancy_comparison import compare, paired, share_removed
from neurospec.analysis.windows import PAPER_WINDOWS, Window
from neurospec.information import Estimate
from neurospec.operators.spaces import Image, Pyramid, coordinate

PYRAMID = 'operators.P = { type = "steerable_pyramid", scales = 2, orientations = 2 }'


def gaussian_bits(covariance):
    return (np.log(np.diag(covariance)).sum() - np.linalg.slogdet(covariance)[1]) / (2 * np.log(2))


def streaks(rng, count, side, rho):
    """Rows are independent, and pixels k apart in a row correlate by rho**k."""
    along = rho ** abs(np.subtract.outer(np.arange(side), np.arange(side)))
    return rng.normal(size=(count, side, side)) @ np.linalg.cholesky(along).T


def test_the_papers_windows():
    assert [window.units(Image(40, 40)).shape[1] for window in PAPER_WINDOWS] == [100, 169, 400, 5, 5, 5]
    assert Window("sparse", 5).units(Image(5, 5)).tolist() == [[0, 4, 20, 24, 12]]


@given(
    st.sampled_from(["dense", "sparse"]),
    st.integers(3, 32),
    st.integers(32, 60),
    st.integers(32, 60),
    st.integers(1, 3),
)
def test_a_window_keeps_its_shape_as_it_slides(kind, size, rows, columns, scales):
    assume(kind == "dense" or size >= 3 * 2 ** (scales - 1))
    layout = Pyramid(Image(rows, columns), scales, 4)
    units = Window(kind, size).units(layout)
    band, scale = coordinate(layout, "band")[units], coordinate(layout, "scale")[units]
    assert (band == band[0]).all() and len(set(units[0])) == units.shape[1]
    for axis in ("row", "column"):
        pixels = coordinate(layout, axis)[units] * 2 ** (scale.astype(int) - 1)
        assert (pixels - pixels[:, :1] == pixels[0] - pixels[0, 0]).all()


def test_windows_of_a_gaussian_field(node, rng):
    model, windows = node("out = r**3", [12, 12]), [Window("dense", 3), Window("sparse", 3)]
    rows = along_layers(model, streaks(rng, 3000, 12, 0.8), windows=windows, samples=6000)
    dense, sparse = -3 * np.log2(1 - 0.8**2) / 9, -np.log2(1 - 0.8**4) / 5
    assert [row.node for row in rows] == ["r", "n"] * 2
    assert [row.per_coefficient.bits for row in rows] == pytest.approx([dense, dense, sparse, sparse], abs=0.015)
    assert [row.white_noise.bits for row in rows] == pytest.approx([0] * 4, abs=0.003)
    assert rows[0].above_white_noise.paired_with(rows[1].above_white_noise)


def test_white_noise_is_redundant_in_a_pyramid(node, rng):
    model, window = node("out = P @ r", [16, 16], PYRAMID), Window("sparse", 8)
    units = window.units(model.spaces()["n"].layout)[0]
    filters = model.jacobian("n", np.ones((16, 16)))[0, units]
    (row,) = along_layers(model, rng.normal(size=(5000, 16, 16)), "n", window, samples=5000)
    assert row.white_noise.bits == pytest.approx(gaussian_bits(filters @ filters.T) / len(units), rel=0.1)


def test_a_pyramid_is_measured_sparsely_unless_asked(node, rng):
    model, noise = node("out = P @ r", [16, 16], PYRAMID), rng.normal(size=(400, 16, 16))
    usual, dense = (along_layers(model, noise, "n", w, white_noise=False)[0] for w in (None, Window("dense", 4)))
    assert (usual.window, usual.note) == (Window("sparse", 6), "") and "nearly singular" in dense.note
    pixels = along_layers(model, noise, "r", usual.window, white_noise=False)[0]
    assert compare((model, "r"), (model, "n"), noise).first == pixels.per_coefficient


def test_a_sparse_code_keeps_its_dependence(node, rng):
    """Three units that are silent together share twice the entropy of that event."""
    code = (rng.random((10_000, 1)) < 0.3) * rng.laplace(size=(10_000, 3))
    (row,) = along_layers(node("out = r"), code, "n", white_noise=False, dequantise=False)
    truth = -2 * (0.3 * np.log2(0.3) + 0.7 * np.log2(0.7)) / 3
    assert 0.75 * truth < row.per_coefficient.bits < 1.03 * truth
    assert row.window is None and "70%" in row.note
    (apart,) = along_layers(node("out = max(r - 1, 0)"), rng.normal(size=(5000, 3)), "n", white_noise=False)
    assert apart.per_coefficient.bits == pytest.approx(0, abs=0.005)


def test_a_refused_node_leaves_the_others(node, rng):
    first, second = along_layers(node("out = r - mean(r)"), rng.normal(size=(500, 3)), white_noise=False)
    assert first.per_coefficient and not second.per_coefficient and "linearly dependent" in second.note


def test_total_correlation_in_time(node, rng):
    """x(t) = exp(−t)·r + (1 − exp(−t))·A r is Gaussian at every time."""
    mixing = np.array([[1, 0.8, 0], [0.5, 1, 0.3], [0, 0.9, 1]])
    extra = f"initial.x = 'r'\noperators.A = {{ type = 'matrix', values = {mixing.tolist()} }}"
    rows = in_time(node("dx/dt = A @ r - x\nout = x", [3], extra), rng.normal(size=(4000, 3)), "n", [0, 0.5, 1, 4])
    maps = [np.exp(-row.time) * np.eye(3) + (1 - np.exp(-row.time)) * mixing for row in rows]
    truth = [gaussian_bits(m @ m.T) / 3 for m in maps]
    assert [row.per_coefficient.bits for row in rows] == pytest.approx(truth, abs=0.03)
    assert [change.bits for change in since_start(rows)] == pytest.approx(truth, abs=0.03)


def test_a_result_of_quantised_pixels_equals_the_model(three_pixel):
    patches = three_pixel.stimuli(count=2000)
    saved, live = (
        along_layers(*source, nodes="dn")[0]
        for source in ([three_pixel.simulate(patches, "dn", compile=False)], [three_pixel, patches])
    )
    assert saved == live


def test_a_result_that_cannot_be_dequantised_is_refused(three_pixel, tmp_path, rng):
    np.save(tmp_path / "scene.npy", rng.integers(1, 50, (64, 64)).astype(np.uint16))
    result = three_pixel.simulate(three_pixel.stimuli([tmp_path / "scene.npy"], 500), "dn", compile=False)
    assert result.attrs["stimuli"]["files"]
    np.save(tmp_path / "scene.npy", rng.integers(1, 50, (64, 64)).astype(np.uint16))
    with pytest.raises(InputError, match="quantised pixels"):
        along_layers(result)


def test_channels(node, rng):
    spec = "format = 1\n[inputs.r]\nshape = [2]\nchannels = ['A', 'T']\n[nodes.n]\nequations = 'out = r'"
    values = rng.normal(size=(3000, 2, 2))
    values[:, 1, 1] += values[:, 1, 0]
    first, second = (
        along_layers(neurospec.loads(spec), values, "n", channel=channel, white_noise=False)[0]
        for channel in (None, "T")
    )
    assert (first.node, second.node) == ("n[A]", "n[T]")
    assert [first.per_coefficient.bits, second.per_coefficient.bits] == pytest.approx([0, 0.25], abs=0.03)


def test_pairing_cancels_the_scenes(three_pixel):
    other = three_pixel.with_parameters({"dn.gamma": 0.6})
    found = compare((three_pixel, "dn"), (other, "dn"), three_pixel.stimuli(count=5000))
    assert found.difference.standard_error < 0.3 * found.first.standard_error
    _, low, high = found.difference.measured
    assert high - low == pytest.approx(2 * 2.447 * found.difference.standard_error, rel=1e-3)
    assert found.interval == (-np.inf, np.inf) and np.isnan(found.p_value) and "not a measurement" in str(found)


def test_paired_is_students_test(rng):
    from scipy import stats

    first, second = rng.normal(5, 1, (2, 8))
    estimates = [Estimate.of_mean(values, method="mean", groups=range(8)) for values in (first, second)]
    assert paired(*estimates).p_value == pytest.approx(stats.ttest_rel(first, second).pvalue)
    assert share_removed(estimates[0], estimates[0] * 0.25) == pytest.approx((0.75, 0), abs=1e-6)
    with pytest.raises(InputError, match="not paired"):
        paired(estimates[0], Estimate.of_mean(second, method="mean"))


def test_a_map_of_neighbours_in_an_image(node, rng):
    (found,) = neighbour_maps(node("out = r", [10, 10]), streaks(rng, 4000, 10, 0.8), "n", radius=2, samples=24_000)
    truth = np.zeros((5, 5))
    truth[2] = -0.5 * np.log2(1 - 0.8 ** np.array([4, 2, np.nan, 2, 4]))
    np.testing.assert_allclose(found.grid(), truth, atol=0.04)


def test_a_map_of_neighbours_in_a_pyramid(node, rng):
    model = node("out = P @ r", [16, 16], PYRAMID)
    (found,) = neighbour_maps(
        model, rng.normal(size=(4000, 16, 16)), "n", scale=2, orientation=90, radius=4, samples=4000
    )
    layout, filters = found.layout, model.jacobian("n", np.ones((16, 16)))[0]
    zoom = 2 ** np.maximum(coordinate(layout, "scale") - 1, 0)
    places = np.column_stack(
        [coordinate(layout, "band"), *(zoom * coordinate(layout, x) - 8 for x in ("row", "column"))]
    )
    number = {tuple(place): unit for unit, place in enumerate(places)}
    others = [number[band, *offset] for band, offset in zip(found.bands, found.offsets, strict=True)]
    correlation = np.corrcoef(filters[[number[4, 0, 0], *others]])[0, 1:]
    np.testing.assert_allclose(found.bits, -0.5 * np.log2(1 - correlation**2), atol=0.07)
    assert found.reference_name == "scale 2, 90°" and found.bits.max() > 0.2


def test_marginals_pool_each_scale(node, rng):
    model = node("out = P @ r", [16, 16], PYRAMID)
    found = pooled_marginals(model, rng.normal(size=(600, 16, 16)), "n")
    filters, scales = model.jacobian("n", np.ones((16, 16)))[0], coordinate(model.spaces()["n"].layout, "scale")
    assert [marginal.part for marginal in found] == ["high-pass", "scale 1", "scale 2", "low-pass"]
    for scale, marginal in enumerate(found):
        variance = np.square(filters[scales == scale]).sum(axis=1).mean()
        assert marginal.entropy.bits == pytest.approx(0.5 * np.log2(2 * np.pi * np.e * variance), abs=0.06)
        assert marginal.kurtosis == pytest.approx(3, abs=0.25)
        assert marginal.density @ np.diff(marginal.edges) == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize(
    ("measure", "options", "message"),
    [
        (along_layers, {"windows": Window("dense", 30)}, "does not fit"),
        (along_layers, {"channel": "A"}, "no channel"),
        (along_layers, {"method": "rgib"}, "no method"),
        (along_layers, {"nodes": "n"}, "at least"),
        (in_time, {}, "no time course"),
        (neighbour_maps, {"radius": 9}, "from 1 to"),
        (neighbour_maps, {"nodes": "n", "orientation": 30, "radius": 2}, "orientations are 0, 90"),
    ],
)
def test_mistakes_are_named(node, rng, measure, options, message):
    with pytest.raises(InputError, match=message):
        measure(node("out = P @ r", [16, 16], PYRAMID), rng.normal(size=(5, 16, 16)), **options)


@pytest.mark.parametrize("side", [50, 64])
def test_a_small_scene_of_noise_has_no_redundancy(cascade, three_pixel, rng, side):
    """There are fewer places than samples, and repeats of a place differ only by their dequantisation."""
    scene = neurospec.stimuli.scenes_from_array(rng.integers(20, 255, (side, side)).astype(np.uint16))
    patches, triples = cascade.stimuli(scene, 2500), three_pixel.stimuli(scene, 10_000)
    rows = along_layers(cascade, patches, ["luminance", "brightness"], Window("dense", 4), white_noise=False)
    rows += along_layers(three_pixel, triples, "luminance", white_noise=False)
    assert [row.per_coefficient.bits for row in rows] == pytest.approx([0, 0, 0], abs=0.01)
    assert abs(neighbour_maps(cascade, patches, "luminance", radius=1)[0].bits).max() < 0.02
    assert three_pixel.delta_t("dn", triples).samples == side * (side - 2)


def test_a_result_as_stimuli_is_left_quantised_when_asked(node, rng):
    model, pixels = node("out = r"), np.round(8 * rng.normal(size=(2000, 3)))
    saved, plain = (
        pooled_marginals(model, stimuli, "n", dequantise=False)[0]
        for stimuli in (model.simulate(pixels, ["r", "n"], compile=False), pixels)
    )
    assert saved.zeros == plain.zeros == np.mean(pixels[:, 0] == 0) > 0
