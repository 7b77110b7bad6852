"""Fit the smooth map of each variable that makes the linear relations among them tightest.

The fit is by maximum likelihood under a multivariate Cauchy distribution, whose tails keep outliers from pulling.
"""

import numpy as np
from numpy.typing import NDArray

from neurospec.information.rbig.gaussianise import energy
from neurospec.information.rbig.maps import Powers, Splines

MOST_STEPS = 30
ROWS_AT_ONCE = 4000


class Ellipsoid:
    """The weighted centre and whitening of some values. It uses QR, as a covariance loses half of the digits."""

    def __init__(self, values: NDArray, weights: NDArray) -> None:
        from scipy.linalg import qr, solve_triangular

        self.weights = weights / weights.sum()
        self.centre = (values @ self.weights)[:, None]
        centred = values - self.centre
        triangle = qr((centred * np.sqrt(self.weights)).T, mode="raw", overwrite_a=True, check_finite=False)[1]
        self.deviations = np.linalg.norm(triangle, axis=0)
        pivots = np.maximum(np.abs(np.diag(triangle)), 1e-17 * self.deviations)
        np.fill_diagonal(triangle, np.copysign(pivots, np.diag(triangle)))
        self.matrix = solve_triangular(triangle, np.eye(len(values)), check_finite=False).T
        self.log_det = -np.log(pivots).sum()
        self.white = self.matrix @ centred
        self.next_weights = 1 / (1 + energy(self.white))
        self.cost = -self.log_det - (len(values) + 1) / 2 * np.log(self.next_weights).mean()

    @classmethod
    def robust(cls, values: NDArray) -> "Ellipsoid":
        low, middle, high = np.quantile(values[:, :500], [0.1, 0.5, 0.9], axis=1)[..., None]
        ellipsoid = cls(values, 1 / (1 + energy((values - middle) / (high - low))))
        for _ in range(2):
            ellipsoid = cls(values, ellipsoid.next_weights)
        return ellipsoid

    def axes(self) -> tuple[NDArray, NDArray, NDArray]:
        """The SVD of the matrix that whitens the standardised variables. Its gains fall from the narrowest axis."""
        return np.linalg.svd(self.matrix * self.deviations)


class Linearisation:
    """One family's best maps of `x`, which is (variable, sample) with the samples in random order."""

    def __init__(self, family: Powers | Splines, x: NDArray) -> None:
        self.family, prepared, self.cost = family, family.prepare(x), np.inf
        for start in family.starts:
            self._consider(start, prepared, None)
        for _ in range(MOST_STEPS):
            cost, weights = self.cost, self.ellipsoid.next_weights
            parameters, step = self.parameters, self._newton_step(*family.derivatives(self.parameters, prepared))
            any(self._consider(family.moved(parameters, share * step), prepared, weights) for share in (1, 0.3, 0.1))
            if cost - self.cost < max(0.002 * len(x), step.size / x.shape[1]):
                break

    def apply(self, x: NDArray) -> tuple[NDArray, NDArray]:
        """The mapped values, and the log Jacobian at each sample."""
        values, log_jacobian = np.empty_like(x), np.empty(x.shape[1])
        for start in range(0, x.shape[1], ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            values[:, part], log_slopes = self.family.apply(self.parameters, self.family.prepare(x[:, part]))
            log_jacobian[part] = log_slopes.sum(axis=0)
        return values, log_jacobian

    def _consider(self, parameters: NDArray, prepared: tuple[NDArray, ...], weights: NDArray | None) -> bool:
        values, log_slopes = self.family.apply(parameters, prepared)
        ellipsoid = Ellipsoid.robust(values) if weights is None else Ellipsoid(values, weights)
        cost = ellipsoid.cost - log_slopes.sum(axis=0).mean()
        if is_better := bool(cost < self.cost):
            self.cost, self.ellipsoid, self.parameters = cost, ellipsoid, parameters
        return is_better

    def _newton_step(self, by_value: NDArray, by_log_slope: NDArray) -> NDArray:
        """Gauss-Newton, allowing for the new whitening that follows the step."""
        (d, count, n), ellipsoid, each = by_value.shape, self.ellipsoid, np.arange(len(by_value))
        roots = np.sqrt(ellipsoid.weights)
        white, changes = ellipsoid.white * roots, by_value.reshape(-1, n)
        changes = (changes - (changes @ ellipsoid.weights)[:, None]) * roots
        overlap = changes @ white.T
        changes -= overlap @ white
        gradient = np.einsum("ikj,ji->ik", overlap.reshape(d, count, d), ellipsoid.matrix) - by_log_slope.mean(axis=2)
        left, gains, right = ellipsoid.axes()
        right, overlap = right / ellipsoid.deviations, overlap @ left

        def curvature_of(parts: NDArray, most_gain: float) -> NDArray:
            precision = (right.T * np.minimum(gains, most_gain) ** 2) @ right
            return (parts @ parts.T).reshape(d, count, d, count) * precision[:, None, :, None]

        # Whitening absorbs a change that follows a wide axis, but one that follows a narrow axis may be its cause.
        curvature, widths = curvature_of(changes, np.inf), np.floor(np.log(gains))
        for width in np.unique(widths):
            curvature += curvature_of(overlap[:, widths == width], gains[widths == width].mean())
        curvature[each, :, each] += by_log_slope @ by_log_slope.swapaxes(1, 2) / n + 1e-4 * np.eye(count)
        curvature = curvature.reshape(d * count, -1)
        curvature.flat[:: d * count + 1] *= 1 + 1e-13
        return -np.linalg.solve(curvature, gradient.ravel()).reshape(d, count)
