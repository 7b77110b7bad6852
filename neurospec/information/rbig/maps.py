"""Families of smooth increasing maps, one map for each variable. Parameters are (variable, parameter).

`prepare` does the work that no parameter changes. `apply` gives the mapped values and their log slopes, and
`derivatives` gives those of both by the parameters, as (variable, parameter, sample).
"""

import numpy as np
from numpy.typing import NDArray

Prepared = tuple[NDArray, ...]


class Powers:
    """sign(x)·|x|^p. For a variable of one sign it is (|x|^p − 1)/p, which is the logarithm at p = 0."""

    def __init__(self, x: NDArray) -> None:
        low, self.middle, high = np.quantile(_log_size(x), [0.15, 0.5, 0.85], axis=1)[..., None]
        self.spread = np.maximum(high - low, 1e-12) / 2
        self.is_signed = ((x.min(axis=1) <= 0) & (x.max(axis=1) >= 0))[:, None]
        # The values as they are, and a start that is the same whatever power has been applied to them.
        self.starts = [self.spread, np.where(self.is_signed, 1, 1e-3)]

    def prepare(self, x: NDArray) -> Prepared:
        logs = _log_size(x)
        return np.where(x < 0, -1.0, 1.0), (logs - self.middle) / self.spread, -logs - np.log(self.spread)

    def apply(self, powers: NDArray, prepared: Prepared) -> tuple[NDArray, NDArray]:
        signs, logs, log_slopes = prepared
        exponents = np.minimum(powers * logs, 100)
        return signs * (np.expm1(exponents) + self.is_signed) / powers, exponents + log_slopes

    def derivatives(self, powers: NDArray, prepared: Prepared) -> tuple[NDArray, NDArray]:
        signs, logs, _ = prepared
        values = self.apply(powers, prepared)[0]
        return (values * (logs - 1 / powers) + ~self.is_signed * signs * logs / powers)[:, None], logs[:, None]

    def moved(self, powers: NDArray, step: NDArray) -> NDArray:
        moved = np.where(self.is_signed, np.maximum(powers + step, powers / 2), powers + step)
        return np.where(moved == 0, 1e-12, moved)


class Splines:
    """Maps whose slope is a positive sum of cubic B-splines, and constant in the outermost 0.1% of each tail."""

    def __init__(self, x: NDArray, count: int) -> None:
        from scipy.special import ndtr

        scores = np.pad(np.linspace(-3, 3, count - 2), 3, mode="edge")
        self.knots = np.quantile(x, ndtr(scores), axis=1).T
        self.knots += 1e-9 * scores * np.ptp(self.knots[:, 4:-4], axis=1, keepdims=True)  # Parts tied knots.
        # The values as they are, and roughly their normal scores.
        self.starts = [np.ones((len(x), count)), (scores[4:] - scores[:-4]) / (self.knots[:, 4:] - self.knots[:, :-4])]

    def prepare(self, x: NDArray) -> Prepared:
        from scipy.interpolate import BSpline

        count = self.knots.shape[1] - 4
        ramps, bumps = np.empty((2, len(x), count, x.shape[1]))
        for values, knots, ramp, bump in zip(x, self.knots, ramps, bumps, strict=True):
            basis, inside = BSpline(knots, np.eye(count), 3), values.clip(knots[0], knots[-1])
            integral = basis.antiderivative()
            bump[:] = basis(inside).T
            ramp[:] = (integral(inside) - integral(np.median(knots))).T + bump * (values - inside)
        return ramps, bumps

    def apply(self, slopes: NDArray, prepared: Prepared) -> tuple[NDArray, NDArray]:
        ramps, bumps = prepared
        return (slopes[:, None] @ ramps)[:, 0], np.log(slopes[:, None] @ bumps)[:, 0]

    def derivatives(self, slopes: NDArray, prepared: Prepared) -> tuple[NDArray, NDArray]:
        ramps, bumps = prepared
        return slopes[..., None] * ramps, slopes[..., None] * bumps / (slopes[:, None] @ bumps)

    def moved(self, slopes: NDArray, step: NDArray) -> NDArray:
        return slopes * np.maximum(1 + step, 0.2)


def _log_size(x: NDArray) -> NDArray:
    return np.log(np.maximum(np.abs(x), 1e-300))
