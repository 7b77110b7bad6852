"""`jvp` and `vjp` against finite differences of the simulation, and against the dense Jacobian."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurospec
from neurospec import InputError, SingularError
from neurospec.errors import NoisyError

THREE = neurospec.load("three_pixel")
POOL = {"G": {"type": "gaussian", "sigma": 0.02}}
EDITS = {
    "normalisation": "out = u**2 / (0.1 + G @ u**2)",
    "global": "out = tanh(u - mean(u)) * sum(u)",
    "one state": "dx/dt = u - x - 2 * G @ tanh(x)\nout = x",
    "two states": "dE/dt = u - E - G @ softplus(I)\ndI/dt = (G @ E - I) / 2\nout = E * u",
    "shunting": "dx/dt = u - x - x * G @ relu(x)\nout = x",
    "pairwise": "out = u + G @ tanh(3 * (own(u) - u))",
    "kinks": "out = max(u, G @ u) - abs(u - 0.5)",
}


def differences(model, node, stimuli, tangents, step=1e-6):
    ahead, behind = (
        model.simulate(stimuli + way * step * tangents, node, precision="double").arrays[node] for way in (1, -1)
    )
    return (ahead - behind) / (2 * step)


def miss(found, right):
    return np.linalg.norm(found - right) / np.linalg.norm(right)


@pytest.mark.parametrize("shape", [(5, 7), (19, 17)], ids=["by matrix", "by iteration"])
@pytest.mark.parametrize("edit", EDITS)
def test_products_match_differences_and_each_other(one_node, edit, shape):
    model, rng = one_node(EDITS[edit], shape, operators=POOL if "G" in EDITS[edit] else {}), np.random.default_rng(0)
    stimuli, tangents, weights = rng.random((3, *shape)), *rng.standard_normal((2, 3, *shape))
    right = differences(model, "n", stimuli, tangents, 1e-5)
    for precision, dtype, tolerance in ((None, np.float32, 5e-4), ("double", np.float64, 2e-5)):
        forward = model.jvp("n", stimuli, tangents, precision=precision)
        backward = model.vjp("n", stimuli, weights, precision=precision)
        assert forward.dtype == backward.dtype == dtype
        assert miss(forward, right) < tolerance
        assert miss((backward * tangents).sum((1, 2)), (weights * right).sum((1, 2))) < 10 * tolerance


@pytest.mark.parametrize("node", ["dn", "wc", "wc.x", "dn.out"])
def test_cascade_matches_the_jacobian_operator(node):
    model, rng = neurospec.load("retina_v1_wc"), np.random.default_rng(0)
    image, weights = (
        0.1 + 0.8 * rng.random((33, 35)),
        rng.standard_normal(model.simulate(np.ones((33, 35)), node).arrays[node].shape),
    )
    right = model.jacobian_operator(node, image, wrt="luminance").rmatvec(weights.ravel())
    assert miss(model.vjp(node, image, weights).ravel(), right) < 1e-8
    assert miss(model.vjp(node, image, weights, precision="single").ravel(), right) < 1e-2


@pytest.mark.parametrize("root", ["abs(d)**0.5", "sqrt(abs(d))", "sign(d) * abs(d)**0.5", "abs(d)**gamma"])
def test_a_root_of_a_small_difference_has_the_right_slope_by_default(one_node, root):
    """Single precision would take the first difference for 6e-8, or for 0."""
    model = one_node(f"d = u - 0.7\nout = {root}", **({"gamma": 0.5} if "gamma" in root else {}))
    differences = np.array([1e-8, 1e-2, 1])
    for multiply in (model.vjp, model.jvp):
        np.testing.assert_allclose(multiply("n", 0.7 + differences, np.ones(3)), [0.5 / np.sqrt(differences)], 1e-6)


@given(st.integers(0, 2**32 - 1), st.sampled_from(["dn", "wc"]))
def test_one_stimulus_takes_many_vectors(seed, node):
    stimulus = np.random.default_rng(seed).uniform(0.05, 1, 3)
    (matrix,) = THREE.jacobian(node, stimulus, wrt="luminance")
    assert miss(THREE.vjp(node, stimulus, np.eye(3), precision="double"), matrix) < 1e-7
    assert miss(THREE.jvp(node, stimulus, np.eye(3), precision="double"), matrix.T) < 1e-7


def test_samples_keep_their_own_vectors_across_chunks():
    model, rng = neurospec.load("retina_v1_dn"), np.random.default_rng(0)
    stimuli, tangents = rng.random((2, 60, 40, 40))
    together = model.jvp("dn", stimuli, tangents, precision="double")
    assert miss(together[-1], model.jvp("dn", stimuli[-1], tangents[-1], precision="double")[0]) < 1e-8


@pytest.mark.parametrize("precision", ["single", "double"])
def test_flat_and_black_stay_finite(precision):
    model = neurospec.load("retina_v1_wc")
    stimuli = np.zeros((3, 40, 40))
    stimuli[1], stimuli[2, :, 20:] = 0.5, 1
    for node in ("dn", "wc"):
        assert np.isfinite(model.vjp(node, stimuli, np.ones(10025), precision=precision)).all()
        assert np.isfinite(model.jvp(node, stimuli, np.eye(40), precision=precision)).all()


def test_kinks_all_look_one_way(one_node):
    assert one_node("out = relu(u) - relu(-u)").vjp("n", [0, 1, -1], [1, 1, 1]).tolist() == [[1, 1, 1]]


def test_a_threshold_has_no_slope(one_node):
    assert not one_node("out = where(u > 0.5, 1, 0)").vjp("n", [0, 1, 2], [1, 1, 1]).any()


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize("size", [3, 300])
def test_a_line_of_steady_states_is_refused(one_node, size, precision):
    model = one_node("dx/dt = mean(x) - x + u - mean(u)\nout = x", (size,), initial={"x": "u"})
    with pytest.raises(SingularError):
        model.jvp("n", np.linspace(0, 1, size), np.ones(size), precision=precision)


@pytest.mark.parametrize(
    "equations", ["out = poisson(u)", "out = u + normal()", "dx/dt = u - x + white_noise()\nout = x"]
)
def test_noise_is_refused(one_node, equations):
    for make in (
        lambda model: model.vjp("n", np.ones(3), np.ones(3)),
        lambda model: neurospec.synthesis.metamer(model, "n", np.full(3, 0.5)),
    ):
        with pytest.raises(NoisyError):
            make(one_node(equations))


def test_a_delay_leaves_the_steady_states_slope(one_node):
    model = one_node("dx/dt = u - x - 0.5 * x(t - 0.5)\nout = x")
    np.testing.assert_allclose(model.vjp("n", [1, 2, 3], [3, 0, 6]), [[2, 0, 4]], rtol=1e-5)


def test_colour_is_differentiated_by_the_cones():
    model = neurospec.load("retina_v1_colour")
    stimuli, rng = model.stimuli(count=1, dequantise=True), np.random.default_rng(0)
    cones, white, tangent = stimuli.array("cones"), stimuli.array("white"), rng.standard_normal((1, 3, 40, 40))
    ahead, behind = (
        model.simulate({"cones": cones + step * tangent, "white": white}, "masked", precision="double").arrays["masked"]
        for step in (1e-8, -1e-8)
    )
    assert miss(model.jvp("masked", stimuli, tangent, precision="double"), (ahead - behind) / 2e-8) < 1e-4


def test_mistakes_are_named():
    for arguments, options, cause in (
        ((np.ones((2, 3)), np.ones((3, 3))), {}, r"shape \(2, 3\)"),
        ((np.ones(3), [1, np.nan, 1]), {}, "finite"),
        ((np.ones(3), np.ones(3)), {"wrt": "dn.gamma"}, "jacobian_operator"),
        ((np.ones(3), np.ones(3)), {"time": 1}, "steady state"),
    ):
        with pytest.raises(InputError, match=cause):
            THREE.vjp("dn", *arguments, **options)
