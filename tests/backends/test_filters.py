"""Every new kind of filter on every backend, and its derivatives against differences."""

import numpy as np
import pytest

from neurospec.delta_t.nodes import delta_t
from neurospec.errors import SingularError

RNG = np.random.default_rng(0)
EXACTLY = {"precision": "double", "compile": False}
BANK = {"channels": ["a", "b"]}
BLOB = "exp(-sqrt(1e-4 + x**2 + y**2)/w)"
WIDTHS = {"channel": [0.02, 0.05]}
# The equation, its operators, and the width w.
CASES = {
    "gaussian": ("A @ u", {"A": {"type": "gaussian", "sigma": "w", "edges": "reflect"} | BANK}, WIDTHS),
    "renormalised": ("A @ stack(a=u, b=-u)", {"A": {"type": "gaussian", "sigma": "w"}}, WIDTHS),
    "pool": ("A @ u", {"A": {"type": "kernel", "formula": BLOB, "size": 5, "normalise": True, "edges": "zero"}}, 0.03),
    "kernel": ("A @ u", {"A": {"type": "kernel", "formula": f"x*{BLOB}", "size": 21} | BANK}, WIDTHS),
    "odd": ("A @ u", {"A": {"type": "filter", "formula": "fx*exp(-w*f)", "parity": "odd"} | BANK}, WIDTHS),
    "gabor": ("A @ u", {"A": {"type": "gabor", "frequencies": [9], "bandwidth": "40*w", "phase": 30}}, 0.03),
    "resampled": (
        "U @ A @ D @ u",
        {
            "A": {"type": "gaussian", "sigma": "w", "edges": "zero"},
            "D": {"type": "downsample"},
            "U": {"type": "upsample"},
        },
        0.03,
    ),
    "laplacian": (
        "M @ (A @ P @ u)**2",
        {
            "A": {"type": "gaussian", "sigma": "w"},
            "P": {"type": "laplacian_pyramid", "scales": 1},
            "M": {"type": "band_means"},
        },
        {"scale": [0.02, 0.05]},
    ),
    "complex": (
        "w * (P @ u)",
        {"P": {"type": "steerable_pyramid", "scales": 1, "part": "imaginary", "edges": "mirror"}},
        0.5,
    ),
}
IMAGES = RNG.random((2, 9, 12))


@pytest.fixture(params=CASES)
def model(request, one_node):
    equation, operators, width = CASES[request.param]
    return one_node(f"out = tanh({equation})", IMAGES.shape[1:], operators=operators, w=width)


def responses(model, images=IMAGES):
    return model.simulate(images, "n", **EXACTLY).arrays["n"]


def test_every_backend_gives_the_same_responses(model, backend):
    expected, found = responses(model), model.simulate(IMAGES, "n", backend=backend, compile=False).arrays["n"]
    np.testing.assert_allclose(found, expected, atol=2e-5 * abs(expected).max())


def test_the_jacobian_equals_differences(model):
    step = 1e-6 * RNG.standard_normal(IMAGES.shape)
    change = (responses(model, IMAGES + step) - responses(model, IMAGES - step)) / 2
    found = model.jacobian("n", IMAGES) @ step.reshape(2, -1, 1)
    np.testing.assert_allclose(found.ravel(), change.ravel(), atol=1e-6 * abs(change).max())


def test_jax_differentiates_by_the_widths(model, jax):
    from neurospec_jax import PureFunction

    weights, width = RNG.standard_normal(responses(model).shape), model.parameters["n.w"]
    step = 1e-4 * width * RNG.uniform(0.5, 1, width.shape)
    above, below = (responses(model.with_parameters({"n.w": width + sign * step})) for sign in (1, -1))
    respond = PureFunction(model, "n")
    slope = jax.jit(jax.grad(lambda w: (weights * respond(IMAGES, {"n.w": w})).sum()))(width)
    assert np.vdot(slope, step) == pytest.approx(np.vdot(weights, above - below) / 2, rel=1e-4)


SIGNED = {"K": {"type": "kernel", "values": [[0, -0.2, 0.1], [0.3, 0, -0.1], [0, 0.2, 0]], "edges": "zero"}}


@pytest.mark.parametrize("equations", ["out = u + K @ tanh(u)", "dx/dt = u - x - K @ tanh(x)"])
def test_a_log_determinant_equals_that_of_differences(one_node, equations):
    model, steps = one_node(equations, (4, 5), operators=SIGNED), 1e-4 * np.eye(20).reshape(20, 4, 5)
    image = IMAGES[0, :4, :5]
    above, below = (model.simulate(image + s * steps, "n", tolerance=1e-12, **EXACTLY).arrays["n"] for s in (1, -1))
    expected = np.linalg.slogdet((above - below).reshape(20, 20) / 2e-4)[1]
    assert model.log_det("n", image) == pytest.approx([expected], abs=1e-5)


def test_a_bank_has_no_determinant(one_node):
    with pytest.raises(SingularError, match="not square"):
        one_node("out = A @ u", (9, 12), operators=CASES["gabor"][1], w=0.03).log_det("n", IMAGES)


def test_delta_t_of_a_kernel_on_white_noise(one_node):
    """Gaussian responses of covariance C gain the total correlation (Σ log Cᵢᵢ − log det C)/2."""
    model = one_node("out = u + 2 * (K @ u)", (3, 3), operators=SIGNED)
    matrix = responses(model, np.eye(9).reshape(9, 3, 3)).reshape(9, 9).T
    expected = np.linalg.slogdet(matrix)[1] - np.log((matrix**2).sum(axis=1)).sum() / 2
    found = delta_t(model, "n", RNG.standard_normal((4000, 3, 3)))
    assert found.bits == pytest.approx(expected / np.log(2), abs=0.15) and found.bits < -0.3


def test_a_signed_kernel_does_not_pass_for_a_contraction(one_node):
    """Each pixel inhibits its neighbours enough for a chequerboard to grow, and Euler's steps show which one wins."""
    kernel = {"K": {"type": "kernel", "values": [[0, 0.5, 0], [0.5, -0.2, 0.5], [0, 0.5, 0]], "edges": "periodic"}}
    drive, state = 0.1 * RNG.standard_normal((4, 4, 6)), np.zeros((4, 4, 6))
    for _ in range(6000):
        rate = np.tanh(state)
        near = sum(np.roll(rate, shift, axis) for shift in (1, -1) for axis in (1, 2))
        state += 0.01 * (drive - state - 0.5 * near + 0.2 * rate)
    found = one_node("dx/dt = u - x - K @ tanh(x)", (4, 6), operators=kernel).simulate(drive, "n", **EXACTLY)
    np.testing.assert_allclose(found["n"], state, atol=1e-4)
