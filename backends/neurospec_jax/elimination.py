"""Inverses and determinants of small matrices, in plain array operations.

JAX's own solvers, its GMRES included, call LAPACK. On a CPU each of its batched calls waits for work that it has
queued on the thread pool that it runs in. When as many run at once as there are cores, the program hangs
(seen with jaxlib 0.10 on two cores).
"""

import jax
import jax.numpy as jnp

from neurospec.operators.arrays import Array


def inverse_and_log_det(matrix: Array) -> tuple[Array, Array]:
    """By Gauss-Jordan elimination with partial pivoting. log|det| has its first derivative, and the inverse none."""
    size, fixed = len(matrix), jax.lax.stop_gradient(matrix)
    rows = jnp.arange(size)

    def eliminate(table: Array, k: Array) -> tuple[Array, Array]:
        best = jnp.where(rows >= k, abs(table[:, k]), -1).argmax()
        pivot = table[best, k]
        row, table = table[best] / pivot, table.at[best].set(table[k])
        return (table - table[:, k, None] * row).at[k].set(row), pivot

    table, pivots = jax.lax.scan(eliminate, jnp.hstack([fixed, jnp.eye(size, dtype=matrix.dtype)]), rows)
    inverse = table[:, size:]
    return inverse, jnp.log(abs(pivots)).sum() + (inverse.T * (matrix - fixed)).sum()
