import numpy as np
import pytest

from neurospec.operators.krylov import Arnoldi


@pytest.mark.parametrize("nulls", [0, 3])
@pytest.mark.parametrize("distinct", [4, 30])  # with few eigenvalues, the basis soon stops growing
def test_the_floor_never_hides_a_residual_that_is_small_enough(nulls, distinct):
    rng = np.random.default_rng(0)
    axes, values = rng.normal(size=(30, 30)), np.resize(rng.uniform(0.2, 3, distinct), 30)
    values[:nulls] = 0
    matrix = (axes * (values - 1)) @ np.linalg.inv(axes)
    starts = np.vstack([rng.normal(size=(3, 30)), np.zeros(30)])
    arnoldi = Arnoldi(lambda vectors: vectors @ matrix.T, starts, 28)
    for _ in range(28):
        arnoldi.extend()
        floor, (_, residual) = arnoldi.residual_floor(1.0), arnoldi.least_squares(1.0)
        assert (floor <= residual + 1e-15).all()
        if not nulls:
            np.testing.assert_allclose(2 * floor, residual, rtol=1e-6, atol=1e-10)
