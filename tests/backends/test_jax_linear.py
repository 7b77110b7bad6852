import numpy as np
import pytest

linear = pytest.importorskip("neurospec_jax.linear", reason="needs the jax extra")
elimination = pytest.importorskip("neurospec_jax.elimination")


@pytest.mark.parametrize("size", [6, 150])
def test_systems_are_solved_as_numpy_solves_them(jax, size):
    rng = np.random.default_rng(0)
    noise, right = rng.normal(size=(size, size)) / np.sqrt(size), rng.normal(size=size)
    solve = jax.jit(lambda matrix, right: linear.solve_linear(lambda x: matrix @ x, right))
    rotation = np.kron(np.eye(size // 2), [[0, 1.0], [-1, 0]])  # no multiple of a residual reduces it
    for matrix in (np.eye(size) + 0.7 * noise, 0.1 * np.eye(size) + noise @ noise.T, rotation):
        np.testing.assert_allclose(solve(matrix, right), np.linalg.solve(matrix, right), atol=1e-8)
        assert not solve(matrix, 0 * right).any()
    assert np.isnan(solve(np.eye(size) - 1 / size, right)).all()


def test_the_log_determinant_and_its_gradient(jax):
    matrix = np.random.default_rng(0).normal(size=(7, 7)) * (1 - np.eye(7))
    value, gradient = jax.value_and_grad(lambda a: elimination.inverse_and_log_det(a)[1])(matrix)
    assert value == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(gradient, np.linalg.inv(matrix).T, atol=1e-10)
