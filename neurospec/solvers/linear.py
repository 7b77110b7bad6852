"""Linear systems without their matrix, for a batch, in any backend's arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neurospec.operators.arrays import Array, Arrays
from neurospec.solvers.solver import choose

Action = Callable[[Array], Array]


class _Search(NamedTuple):
    steps: Array
    solution: Array
    left: Array  # the residual
    move: Array  # the direction to try next
    moves: Array  # (memory, sample, size)
    images: Array  # of the moves, orthonormal


def conjugate_residuals(act: Action, right: Array, arrays: Arrays, accuracy: float, memory: int, most: int) -> Array:
    """Solve act(x) = right for each row of (sample, size). A row that does not converge in `most` steps is NaN.

    Generalised conjugate residuals give the iterates of GMRES, with no small system to solve.
    """
    xp, size = arrays.xp, abs(right).max(axis=1, keepdims=True)
    unit = right / xp.where(size > 0, size, 1)

    def length(rows: Array) -> Array:
        return xp.sqrt(xp.vecdot(rows, rows))

    def is_open(search: _Search) -> Array:
        return length(search.left) > goal

    def improved(search: _Search) -> _Search:
        image = act(search.move)
        overlaps = search.images.swapaxes(0, 1) @ image[:, :, None]
        move = search.move - (overlaps.swapaxes(1, 2) @ search.moves.swapaxes(0, 1))[:, 0]
        image = image - (overlaps.swapaxes(1, 2) @ search.images.swapaxes(0, 1))[:, 0]
        scale = length(image)[:, None]
        move, image = choose(is_open(search), [move / scale, image / scale], [0 * unit, 0 * unit])
        gain, slot = xp.vecdot(image, search.left), search.steps % memory
        solution, left = search.solution + gain[:, None] * move, search.left - gain[:, None] * image
        upcoming = choose(abs(gain) > 0.05 * length(left), left, image)  # a residual that stalls adds nothing
        moves, images = arrays.put(search.moves, slot, move), arrays.put(search.images, slot, image)
        return _Search(search.steps + 1, solution, left, upcoming, moves, images)

    goal = accuracy * length(unit)
    start = _Search(np.int32(0), 0 * unit, unit, unit, *np.zeros((2, memory, *unit.shape), unit.dtype))
    found = arrays.loop(lambda search: (search.steps < most) & is_open(search).any(), improved, start).solution
    is_solved = length(act(found) - unit) <= 500 * goal
    return xp.where(is_solved[:, None], size * found, np.nan)
