import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurospec
from neurospec.analysis.noise_floor import noise_floors, white_noise_into
from neurospec.analysis.redundancy import along_layers
from neurospec.analysis.windows import Window
from neurospec.errors import InputError

MIXING = """
inputs.x.shape = [{columns}]
[nodes.y]
equations = "out = {equation}"
operators.A = {{ type = "matrix", values = {values} }}
"""


def mixing(matrix, equation="A @ x"):
    return neurospec.loads(MIXING.format(columns=len(matrix[0]), equation=equation, values=np.array(matrix).tolist()))


def floor_of(model):
    return noise_floors(model, "y", [Window()])[Window()]


@settings(max_examples=10, deadline=None)
@given(st.floats(-0.99, 0.99), st.floats(0.01, 100))
def test_a_correlated_pair_has_its_closed_form(rho, gain):
    found = floor_of(mixing([[1, 0], [gain * rho, gain * np.sqrt(1 - rho**2)]]))
    assert found.bits == pytest.approx(-np.log2(1 - rho**2) / 4, abs=1e-9)


@pytest.mark.parametrize("matrix", [[[1, 0], [0, 1], [1, 1]], [[1, 2], [2, 4]], [[1, 2], [0, 0]]])
def test_dependent_units_have_no_finite_floor(matrix):
    assert floor_of(mixing(matrix)) is None


@pytest.mark.parametrize("equation", ["tanh(A @ x)", "abs(A @ x)", "A @ x + 1"])
def test_a_node_that_is_not_linear_is_refused(equation):
    with pytest.raises(InputError, match="not linear"):
        floor_of(mixing([[1, 0], [1, 1]], equation))


def test_the_estimator_finds_the_pyramids_exact_floor():
    model, windows = neurospec.load("retina_v1_dn"), [Window("dense", 10), Window("sparse", 12)]
    noise = white_noise_into(model, "v1", 600)
    rows = along_layers(model, noise, "v1", windows, samples=2400, white_noise=False)
    exact = [floor.bits for floor in noise_floors(model, "v1", windows).values()]
    assert [row.per_coefficient.bits for row in rows] == pytest.approx(exact, abs=0.02)
