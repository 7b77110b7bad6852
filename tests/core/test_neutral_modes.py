"""A large network whose leading eigenvalue is 0, or nearly so."""

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("equations", "expected"),
    [
        ("dx/dt = u - x - y\ndy/dt = u - x - y\nout = x", 0),
        ("dx/dt = u - mean(u) - x + mean(x)", 0),
        ("dx/dt = u - mean(u) - x + 0.9999999*mean(x)", -1e-7),
        ("dx/dt = u - mean(u) - x + 1.0000001*mean(x)", 1e-7),
    ],
)
def test_it_is_not_overlooked(one_node, equations, expected):
    found = one_node(equations, shape=(600,)).stability("n", np.ones((1, 600)), count=1)
    assert found.eigenvalues[0, 0].real == pytest.approx(expected, rel=1e-3, abs=0)
