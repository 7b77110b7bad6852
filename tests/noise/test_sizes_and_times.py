"""How many units a draw has, and how long it holds."""

import numpy as np
import pytest
import xarray

import neurospec
from neurospec.errors import InputError, SpecError

OPERATORS = {
    "G": {"type": "gaussian", "sigma": 0.01},
    "B": {"type": "gaussian", "sigma": 0.01, "channels": ["a", "b"]},
    "D": {"type": "downsample", "taps": [1]},
    "F": {"type": "matrix", "formula": "i == j"},
    "M": {"type": "matrix", "values": [[1, 0], [0, 1]], "channels": "same"},
}
STEADY_LIGHT = xarray.DataArray(np.full((4, 3), 10.0), {"time": np.arange(4.0)}, ("time", "unit"))


@pytest.mark.parametrize(
    ("equations", "independent"),
    [
        ("out = stack(a=u + normal(), b=u + normal())", 32),
        ("out = u + stack(a=normal(), b=normal())", 32),
        ("z = normal()\nout = stack(a=u + z, b=u - z)", 16),
        ("out = u + B @ normal()", 16),
        ("out = B @ tanh(u - own(normal()))", 32),
        ("out = D @ u + D @ normal()", 4),
        ("out = u + F @ normal()", 16),
        ("out = stack(a=u, b=u) + M @ (k*normal())", 32),
        ("out = stack(a=u, b=u) + G @ (k*normal())", 32),
        ("out = stack(a=u, b=u) + G @ (u*normal())", 32),
        ("v = stack(a=u, b=u)\nz = k*normal()\nout = v['a'] + z['a']", 16),
        ("dz/dt = -z + white_noise()\nout = u + z(t - 0.5)", 16),
        ("dx/dt = u - x + 0.1*(F @ x) + white_noise()", 16),
        ("dx/dt = stack(a=u, b=u) - x + 0.1*(M @ x) + white_noise()", 32),
    ],
)
def test_no_two_units_share_a_draw(one_node, equations, independent):
    operators = {name: given for name, given in OPERATORS.items() if f"{name} @" in equations}
    gains = {"k": {"channel": [1, 2]}} if "k*" in equations else {}
    options = {"time": [1], "method": "euler", "step": 0.25} if "/dt" in equations else {}
    model = one_node(equations, (4, 4), operators=operators, **gains)
    trials = model.simulate(np.ones((1, 4, 4)), "n", trials=80, compile=False, **options).arrays["n"].reshape(80, -1)
    assert np.linalg.matrix_rank(trials - trials.mean(axis=0), tol=1e-3) == independent


@pytest.mark.parametrize("state", ["", "dx/dt = out - x\n"])
def test_a_movie_renews_the_draws_beside_it_and_holds_the_rest(one_node, state):
    model = one_node(f"{state}gain = 1 + 0.1*normal()\ncount = poisson(u)\nout = gain*count")
    result = model.simulate(STEADY_LIGHT, ["n.gain", "n.count"], time="frames", trials=500, compile=False)
    gain, count = (values[0, :, :, 0] for values in result.arrays.values())
    assert gain.std() > 0.08 and not np.ptp(gain, axis=1).any()
    assert abs(np.corrcoef(count.T) - np.eye(4)).max() < 0.2


def test_a_state_is_driven_by_the_counts_that_are_shown(one_node, backend):
    model = one_node("count = poisson(u)\ndx/dt = count")
    result = model.simulate(STEADY_LIGHT, ["n", "n.count"], time="frames", trials=3, backend=backend)
    total, count = result.arrays.values()
    assert np.ptp(count, axis=2).any()
    np.testing.assert_allclose(np.diff(total, axis=2), count[:, :, :-1], rtol=1e-5)


def test_measurement_noise_cannot_drive_a_state(one_node):
    with pytest.raises(SpecError, match="cannot drive a state"):
        one_node("drive = sin(t) + normal()\ndx/dt = drive - x", None)
    model = neurospec.loads("""
        nodes.seen.equations = "dx/dt = 1 - x\\nout = x + normal()"
        nodes.smooth.equations = "dy/dt = seen - y"
    """)
    with pytest.raises(InputError, match=r"seen\.out.*cannot drive a state"):
        model.simulate(time=[1, 2])


def test_a_gain_holds_in_an_equation_that_is_rewritten(one_node):
    model = one_node("gain = 1 + 0.1*normal()\ndx/dt = 0*x\nout = gain * x/(1 - exp(-x))", None)
    response = model.simulate(time=[1, 2], trials=5, compile=False).arrays["n"][0]
    assert response.std() > 0 and not np.ptp(response, axis=1).any()
