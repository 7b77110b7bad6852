"""Linear solves and Newton's method, for a batch of samples. A sample that has no solution is NaN."""

from collections.abc import Callable

import numpy as np

from neurospec.errors import NumericalError, SingularError
from neurospec.operators.algebra import Adjoint, Diagonal, Operator, Product
from neurospec.operators.krylov import Inverse

STEPS, HALVINGS = 60, 30
DENSE_SIZE = 256  # a matrix that is used once is worth building only if it is small
ARRIVED = 1e-9  # the last step, as a share of the solution


def solve_linear(operator: Operator, values: np.ndarray, dense_size: int = DENSE_SIZE) -> np.ndarray:
    """In the least-squares sense, if the operator is overcomplete."""
    if operator.target.size < operator.source.size:
        raise SingularError(f"an operator takes {operator.source.size} values to {operator.target.size}")
    if operator.target.size > operator.source.size:
        operator, values, dense_size = Product([Adjoint(operator), operator]), operator.adjoint(values), DENSE_SIZE
    if isinstance(operator, Diagonal):
        return values / operator.diagonal()
    is_finite = np.isfinite(values).all(axis=(1, 2), keepdims=True)
    return np.where(is_finite, Inverse(operator, dense_size).apply(np.where(is_finite, values, 0)), np.nan)


def newton(
    miss: Callable[[np.ndarray], np.ndarray], jacobian: Callable[[np.ndarray], Operator], start: np.ndarray
) -> np.ndarray:
    """Where `miss` is 0, or is least if it has more values than there are unknowns."""
    guess, residual, has_arrived = start, miss(start), np.zeros((len(start), 1, 1), bool)
    for _ in range(STEPS):
        try:
            step = solve_linear(jacobian(guess), residual)
        except NumericalError:  # this start leads nowhere
            break
        has_arrived = length(step) <= ARRIVED * length(guess)
        is_moving = np.isfinite(length(step)) & ~has_arrived
        guess = np.where(has_arrived, guess - step, guess)
        if not is_moving.any():
            break
        guess, residual = _damped(miss, guess, np.where(is_moving, step, 0), length(residual))
    return np.where(has_arrived, guess, np.nan)


def _damped(
    miss: Callable[[np.ndarray], np.ndarray], guess: np.ndarray, step: np.ndarray, before: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Halve each sample's step until its residual falls."""
    for _ in range(HALVINGS):
        residual = miss(guess - step)
        is_better = (length(residual) <= before) | (length(step) == 0)
        if is_better.all():
            return guess - step, residual
        step = np.where(is_better, step, step / 2)
    return guess - step, miss(guess - step)


def length(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(values).sum(axis=(1, 2), keepdims=True))
