"""The range of an element-wise function's slope, found numerically over all values of its argument."""

from collections.abc import Callable

import numpy as np
from sympy import Expr, Symbol

from neurospec.compiler.numbers import Constant
from neurospec.compiler.scope import Scope
from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import slope

MAX_DISTINCT_UNITS = 4096
SUSPECTS = 8  # the cells of the grid that are looked into more closely
_POSITIVE = np.logspace(-9, 9, 901)
GRID = np.r_[-_POSITIVE[::-1], 0, _POSITIVE]


def slope_range(scope: Scope, function: Expr, x: Symbol) -> tuple[Constant, Constant] | None:
    """Each unit's least and greatest slope, or None if that depends on the stimulus or is not finite."""
    names = sorted(function.free_symbols - {x}, key=str)
    if not all(map(scope.node.is_constant, names)) or function.has(p.Apply, p.Ones):
        return None
    values = [scope.constant(name) for name in names]
    layouts = {value.bands for value in values if value.values.shape[-1] > 1}
    bands = layouts.pop() if len(layouts) == 1 else None
    columns = np.broadcast_arrays(np.zeros((1, 1, 1)), *(v.values if bands else v.by_unit() for v in values))
    distinct, index = np.unique(np.reshape(columns, (len(columns), -1)), axis=1, return_inverse=True)
    if distinct.shape[1] > MAX_DISTINCT_UNITS:
        return None
    known = {name: Constant(row[None, None]) for name, row in zip(names, distinct[1:], strict=True)}
    exprs = function, slope(function, x)

    def heights_and_slopes(grid: np.ndarray) -> list[np.ndarray]:
        return [scope.constant(expr, known | {x: Constant(grid)}).values + 0 * grid for expr in exprs]

    if (bounds := _extremes(heights_and_slopes, GRID[None, :, None] + distinct[0])) is None:
        return None
    least, most = (Constant(bound[index.ravel()].reshape(columns[0].shape), bands) for bound in bounds)
    return least, most


def _extremes(evaluate: Callable[[np.ndarray], list[np.ndarray]], grid: np.ndarray) -> np.ndarray | None:
    """`grid` is (stretch, point, unit). A jump or a narrow step is a secant that its ends' slopes do not explain."""
    bounds = np.array([[np.inf], [-np.inf]])
    for closer in (SUSPECTS, 1, 1, 0):
        heights, slopes = evaluate(grid)
        if not (np.isfinite(heights).all() and np.isfinite(slopes).all()):
            return None
        rises, widths = np.diff(heights, axis=1), np.diff(grid, axis=1)
        rounding = 1e-14 * np.maximum(np.abs(heights[:, 1:]), np.abs(heights[:, :-1]))
        lows, highs = (np.concatenate([(rises + slack) / widths, slopes], axis=1) for slack in (rounding, -rounding))
        bounds = np.array([np.minimum(bounds[0], lows.min(axis=(0, 1))), np.maximum(bounds[1], highs.max(axis=(0, 1)))])
        unexplained = (np.abs(rises - widths * (slopes[:, 1:] + slopes[:, :-1]) / 2) - rounding) / widths
        cells = np.argsort(-unexplained, axis=1)[:, :closer]
        starts, stops = (np.take_along_axis(grid, cells + k, axis=1).reshape(-1, grid.shape[2]) for k in (0, 1))
        grid = np.linspace(starts, stops, 65, axis=1)
    return bounds
