"""Linear systems that JAX can transpose and differentiate."""

import jax
import jax.numpy as jnp
import numpy as np

from neurospec.operators.arrays import Array
from neurospec.solvers.linear import Action, conjugate_residuals
from neurospec_jax.arrays import JaxArrays
from neurospec_jax.elimination import inverse_and_log_det

DENSE_SIZE = 64  # up to this many units, a system is written out as a matrix
MEMORY, MAX_ITERATIONS = 20, 2000
ACCURACY = {np.float32: 2e-6, np.float64: 1e-12}


def solve_linear(act: Action, right: Array) -> Array:
    """NaN if the system is singular. It can be transposed and differentiated."""
    solve = _by_matrix if len(right) <= DENSE_SIZE else _by_krylov
    return jax.lax.custom_linear_solve(act, right, solve, solve)


def _by_matrix(act: Action, right: Array) -> Array:
    matrix = jax.vmap(act, out_axes=1)(jnp.eye(len(right), dtype=right.dtype))
    inverse, _ = inverse_and_log_det(matrix)
    condition = (abs(inverse) * abs(matrix).T).sum(axis=1).max()  # this one does not depend on the states' units
    return jnp.where(condition * jnp.finfo(right.dtype).eps < 1e-2, inverse @ right, jnp.nan)


def _by_krylov(act: Action, right: Array) -> Array:
    arrays, accuracy = JaxArrays(right.dtype.type), ACCURACY[right.dtype.type]
    return conjugate_residuals(lambda rows: act(rows[0])[None], right[None], arrays, accuracy, MEMORY, MAX_ITERATIONS)[
        0
    ]
