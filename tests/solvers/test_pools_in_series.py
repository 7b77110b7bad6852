"""`A @ B @ x` is one linear map: it is followed with long steps where that is safe, and only there."""

import numpy as np
import pytest

import neurospec

SPEC = """
samples_per_degree = 16
inputs.drive = { shape = [8, 8], channels = ["a", "b", "c", "d"] }
[nodes.n]
equations = "dx/dt = %s"
operators.near = { type = "gaussian", sigma = 0.1 }
operators.across = { type = "matrix", formula = "%s", channels = "same" }
"""
SIMILAR, RIVALS = "exp(-(i - j)**2)", "3 * (abs(i - j) > 0)"
DRIVE = np.random.default_rng(0).uniform(0.9, 1.1, (2, 4, 8, 8))


@pytest.mark.parametrize(
    ("drift", "weights", "is_quick"),
    [
        ("drive - x - 5 * x * (near @ across @ x)", SIMILAR, True),
        ("relu(drive - 2 * (across @ near @ x)) - x", SIMILAR, True),
        ("drive / (1 + near @ near @ across @ tanh(x)) - x", SIMILAR, True),
        ("relu(drive - 2 * (across @ near @ x)) - x", RIVALS, False),
        ("tanh(drive - 1 + 2 * (near @ across @ x)) - x", SIMILAR, False),
    ],
)
def test_the_end_is_that_of_close_integration(drift, weights, is_quick):
    model = neurospec.loads(SPEC % (drift, weights))
    found = model.simulate(DRIVE, "n", compile=False)
    close = model.simulate(DRIVE, "n", backend="scipy")
    np.testing.assert_allclose(found.arrays["n"], close.arrays["n"], rtol=1e-3, atol=1e-4)
    assert (found.reports["n"]["residual"] > 1e-8).all() == is_quick  # close integration ends at 1e-9
