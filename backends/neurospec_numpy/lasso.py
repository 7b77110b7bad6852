"""Descent on a convex quadratic cost, handed to a compiled loop that moves one unit at a time."""

import inspect
from collections.abc import Callable
from functools import cache

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.solvers.descent import DEPENDENCE, OWN_TERMS, Descent
from neurospec.solvers.solution import Route, Solution, Status
from neurospec_numpy import kernels

ITERATION_WORK = 50  # roughly, the element-wise operations that a unit takes


def suits(descent: Descent, count: int) -> bool:
    if descent.forces.quadratic is None:
        return False
    work = count * descent.dynamics.size * ITERATION_WORK
    return descent.must_check_uniqueness or kernels.are_worthwhile(work, compiler="numba")


def minimise(descent: Descent, inputs: Fields, count: int) -> Solution:
    quadratic, dtype = descent.forces.quadratic, descent.arrays.dtype
    assert quadratic is not None
    start, context = descent.split.start(inputs, count)
    smooth, *sides = descent.split(start, context)
    above, below = (np.array(side[:1] if side.strides[0] == 0 else side, dtype, order="C") for side in sides)
    solution = Solution.pending(np.array(start - descent.kink, dtype, order="C", copy=None), Route.PROXIMAL)
    is_sound = np.isfinite(smooth.sum(axis=1) + (above - below).sum(axis=1))  # the rest are for integration to explain
    if not descent.any_minimum:
        is_sound &= (below >= above).all(axis=1)  # otherwise the cost is concave at the kink
    is_done = _sweep(np.dtype(dtype))(
        quadratic.matrix, quadratic.curvatures, solution.state, np.array(smooth, dtype, order="C"), above, below,
        is_sound, descent.tolerance, OWN_TERMS, DEPENDENCE[dtype] if descent.must_check_uniqueness else 0.0,
        solution.residual, solution.steps,
    )  # fmt: skip
    solution.status[:] = np.where(is_done, Status.DONE, Status.DECLINED)
    solution.state += descent.kink
    return solution


@cache
def _sweep(dtype: np.dtype) -> Callable[..., np.ndarray]:
    import numba

    from neurospec_numpy import coordinates

    real, number = numba.from_dtype(dtype), numba.float64
    table, report = real[:, ::1], (number[::1], numba.int32[::1])
    signature = (table, real[::1], table, table, table, table, numba.bool_[::1], number, number, number, *report)
    return kernels.cached(inspect.getsource(coordinates), signature, fastmath=coordinates.FAST_MATH)
