"""Linear systems, in plain array operations.

JAX's own solvers, its GMRES included, call LAPACK. On a CPU each of its batched calls waits for work that it has
queued on the thread pool that it runs in. When as many run at once as there are cores, the program hangs
(seen with jaxlib 0.10 on two cores).
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from neurospec.operators.arrays import Array

DENSE_SIZE = 64  # up to this many units, a system is written out as a matrix
MEMORY, MAX_ITERATIONS = 20, 2000
ACCURACY = {np.float32: 2e-6, np.float64: 1e-12}
Action = Callable[[Array], Array]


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
    """Generalised conjugate residuals: the iterates of GMRES, with no small system to solve."""
    accuracy, size = ACCURACY[right.dtype.type], abs(right).max()
    unit = right / jnp.where(size > 0, size, 1)
    goal = accuracy * jnp.linalg.norm(unit)

    def improve(carried: tuple[Array, ...]) -> tuple[Array, ...]:
        count, left, found, move, moves, images = carried
        image = act(move)
        overlaps = images @ image
        move, image = move - overlaps @ moves, image - overlaps @ images
        move, image = move / (length := jnp.linalg.norm(image)), image / length
        gain, slot = jnp.vdot(image, left), count % MEMORY
        found, left = found + gain * move, left - gain * image
        upcoming = jnp.where(
            abs(gain) > 0.05 * jnp.linalg.norm(left), left, image
        )  # a residual that stalls adds nothing
        return count + 1, left, found, upcoming, moves.at[slot].set(move), images.at[slot].set(image)

    empty = jnp.zeros((MEMORY, len(unit)), unit.dtype)
    _, _, found, *_ = jax.lax.while_loop(
        lambda carried: (carried[0] < MAX_ITERATIONS) & (jnp.linalg.norm(carried[1]) > goal),
        improve,
        (0, unit, 0 * unit, unit, empty, empty),
    )
    return jnp.where(jnp.linalg.norm(act(found) - unit) <= 500 * goal, size * found, jnp.nan)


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
