"""Learn the scale of each variable on which the table is a linear mixture.

Ranking makes an estimate blind to monotone maps of the columns, as it should be, but it also bends a mixture of
heavy-tailed or bounded sources out of shape. So the first layer fits a monotone warp of each Gaussianised column
together with the unmixing matrix, by maximum likelihood.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from neurospec.information.gaussianise import energy, normal_scores

STEPS_PER_ROUND = 12


class Sources(Protocol):
    """A density fitted to standardised sources."""

    def cost(self, sources: NDArray) -> tuple[float, NDArray]:
        """The mean of −log density, and the slope of −log density at each value."""


class Warp:
    """Maps of the normal scores whose slopes are piecewise linear, and positive at each knot."""

    def __init__(self, ranks: NDArray) -> None:
        d, n = ranks.shape
        scores = normal_scores(n).astype(float)
        count = 2 * int(np.clip(n ** (1 / 3) / 3.5, 2, 7)) + 1
        knots = 0.9 * scores[-1] * np.sinh(np.linspace(-1.2, 1.2, count)) / np.sinh(1.2)
        hats = np.stack([np.interp(scores, knots, peak) for peak in np.eye(count)])
        ramps = np.cumsum((hats + np.roll(hats, 1, axis=1)) / 2 * np.diff(scores, prepend=scores[0]), axis=1)
        self.hats = hats.astype(np.float32)
        self.ramps = (ramps - ramps[:, [n // 2]]).astype(np.float32)
        self.places = ranks + n * np.arange(d)[:, None]
        self.order = np.empty_like(self.places)
        self.order.ravel()[self.places.ravel()] = np.arange(d * n)

    def values(self, slopes: NDArray) -> NDArray:
        return (slopes.astype(np.float32) @ self.ramps).take(self.places, mode="wrap")

    def slopes_by_rank(self, slopes: NDArray) -> NDArray:
        return slopes.astype(np.float32) @ self.hats

    def pull_back(self, gradient: NDArray) -> NDArray:
        return gradient.take(self.order, mode="wrap") @ self.ramps.T


def fit_mixture(
    ranks: NDArray, unmixing: NDArray, fit_sources: Callable[[NDArray], Sources], rounds: int
) -> tuple[NDArray, NDArray, int]:
    """The sources, the log Jacobian from the normal scores to them, and the number of parameters in the warps."""
    warp = Warp(ranks)
    slopes = np.ones((len(ranks), len(warp.hats)))
    sources = unmixing.astype(np.float32) @ warp.values(slopes)
    offset, total = np.zeros(len(ranks)), 0.0
    for _ in range(rounds):
        slopes, unmixing, offset, gain = _improve(warp, slopes, unmixing, offset, fit_sources(sources), sources)
        sources = unmixing.astype(np.float32) @ warp.values(slopes) + offset.astype(np.float32)[:, None]
        total += gain
        if gain < max(2e-4 * len(ranks), 0.01 * total):
            break
    log_slopes = np.log(warp.slopes_by_rank(slopes)).take(warp.places).sum(axis=0, dtype=float)
    return sources, log_slopes + np.linalg.slogdet(unmixing)[1], slopes.size


def _improve(
    warp: Warp, slopes: NDArray, unmixing: NDArray, offset: NDArray, density: Sources, sources: NDArray
) -> tuple[NDArray, NDArray, NDArray, float]:
    """Some steps of L-BFGS, in coordinates where the curvature is near 1."""
    from scipy.optimize import minimize

    (d, knots), n = slopes.shape, sources.shape[1]
    score = density.cost(sources)[1]
    sharpness = np.maximum(np.vecdot(score, score) / n, 1e-6).astype(float)
    row_scale = 1 / np.sqrt(sharpness)
    weights = energy(score) / sharpness.sum()
    spreads = np.sqrt(np.square(sources) @ weights / n)
    matrix_scale = np.outer(row_scale, 1 / spreads) / 1.5

    ramps, hats = warp.ramps[:, :: n // 2000 + 1].astype(float), warp.hats[:, :: n // 2000 + 1].astype(float)
    ramps -= ramps.mean(axis=1, keepdims=True)
    stiffness = (sharpness @ unmixing**2)[:, None, None] * (ramps @ ramps.T / ramps.shape[1])
    own = np.diag(hats.mean(axis=1) + 1e-3)
    curvature = stiffness * slopes[:, :, None] * slopes[:, None, :] + own
    warp_scale = np.linalg.inv(np.linalg.cholesky(curvature))
    # Strongly correlated columns can only be warped together, so that move has coordinates of its own.
    common_scale = 0.5 / np.sqrt(d * np.diag(own))
    splits = np.cumsum([d * knots, knots, d * d])

    def unpack(step: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        each, common, mix, shift = np.split(step, splits)
        log_change = np.einsum("ikl,ik->il", warp_scale, each.reshape(d, knots)) + common_scale * common
        mixing = np.eye(d) + matrix_scale * mix.reshape(d, d)
        return slopes * np.exp(log_change.clip(-8, 8)), mixing @ unmixing, mixing @ offset + row_scale * shift, mixing

    costs = []

    def cost(step: NDArray) -> tuple[float, NDArray]:
        new_slopes, matrix, shift, mixing = unpack(step)
        values, single = warp.values(new_slopes), matrix.astype(np.float32)
        mixed = single @ values
        mixed += shift.astype(np.float32)[:, None]
        value, score = density.cost(mixed)
        by_rank = warp.slopes_by_rank(new_slopes)
        value -= np.log(by_rank).sum(axis=1).sum(dtype=float) / n + np.linalg.slogdet(mixing)[1]
        by_slope = (warp.pull_back(single.T @ score) - np.reciprocal(by_rank) @ warp.hats.T) * new_slopes / n
        by_shift = score.mean(axis=1)
        by_mix = (score @ values.T / n) @ unmixing.T + np.outer(by_shift, offset) - np.linalg.inv(mixing).T
        costs.append(value)
        return value, np.concatenate(
            [
                np.einsum("ikl,il->ik", warp_scale, by_slope).ravel(),
                common_scale * by_slope.sum(axis=0),
                (matrix_scale * by_mix).ravel(),
                row_scale * by_shift,
            ]
        )

    options = {"maxfun": STEPS_PER_ROUND, "maxls": 8, "ftol": 1e-6}
    best = minimize(cost, np.zeros(splits[-1] + d), jac=True, method="L-BFGS-B", options=options)
    return *unpack(best.x)[:3], costs[0] - best.fun
