"""A pairwise operand that is a polynomial in the receiver's value needs only one level more than its degree."""

from collections.abc import Callable

import numpy as np
import sympy
from sympy import Expr, Symbol

from neurospec.compiler.levels import TOLERANCE
from neurospec.symbolic.arithmetic import simplified

HIGHEST_DEGREE = 12
ROUNDINGS = 8  # that interpolation and the operand's own arithmetic may add up to


def degree_in(expr: Expr, name: Symbol) -> int | None:
    """A bound on the degree, or None if `expr` is no polynomial of low degree."""

    def bound(part: Expr) -> float:
        if not part.has(name) or part == name:
            return int(part == name)
        if part.is_Pow and part.exp.is_Integer and part.exp > 0:
            return int(part.exp) * bound(part.base)
        if isinstance(part, sympy.Add | sympy.Mul):
            return (max if part.is_Add else sum)(map(bound, part.args))
        return np.inf

    degree = bound(simplified(expr))
    return int(degree) if 0 < degree <= HIGHEST_DEGREE else None


def interpolated(
    terms_at: Callable[[np.ndarray], np.ndarray], weights: Callable[[np.ndarray], np.ndarray], receiver: np.ndarray,
    degree: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """The sums, and whether each sample's are accurate. An outlier's huge terms would drown the rest in rounding.

    Args:
        terms_at: from levels (sample, level) to each sender's operand (sample, level, channel, unit).
        weights: applies the operator.
        receiver: (sample, channel, unit).
    """
    values = receiver.reshape(len(receiver), -1)
    low, *quartiles, high = np.sort(values)[:, np.linspace(0, values.shape[1] - 1, 5).astype(int)].T[:, :, None]
    levels = low + (high - low) * ((1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2).astype(values.dtype)
    terms = terms_at(np.hstack([levels, *quartiles]))
    sizes = abs(terms).reshape(*terms.shape[:2], -1)
    largest, typical = sizes[:, : degree + 1].max(axis=(1, 2)), np.median(sizes[:, degree + 1 :].max(axis=1), axis=1)

    # Lagrange's formula in barycentric form. A receiver that lies on a level takes that level alone.
    apart = (levels[:, :, None] - levels[:, None]) / (high - low)[:, None] + np.eye(degree + 1, dtype=values.dtype)
    offsets = (values[:, None] - levels[:, :, None]) / (high - low)[:, None]
    shares = 1 / (apart.prod(axis=2, keepdims=True) * np.where(offsets == 0, np.finfo(values.dtype).eps ** 2, offsets))
    shares /= shares.sum(axis=1, keepdims=True)
    sums = (shares.reshape(*levels.shape, *receiver.shape[1:]) * weights(terms[:, : degree + 1])).sum(axis=1)
    rounding = ROUNDINGS * np.finfo(values.dtype).eps * largest
    return sums, (rounding <= TOLERANCE[values.dtype.type] * typical) & np.isfinite(sums).all(axis=(1, 2))
