"""Learn the scale of each variable on which the table is a linear mixture.

Ranking makes an estimate blind to monotone maps of the columns, as it should be, but it also bends a mixture of
heavy-tailed or bounded sources out of shape. So the first layer fits a monotone warp of each Gaussianised column
together with the unmixing matrix, by maximum likelihood.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from neurospec.information.rbig.gaussianise import energy, normal_scores
from neurospec.information.rbig.ica import find_sources

STEPS_PER_ROUND = 12


class Sources(Protocol):
    """A density fitted to sources."""

    def cost(self, sources: NDArray) -> tuple[float, NDArray]:
        """The mean of −log density, and the slope of −log density at each value."""


class Warp:
    """Maps of the normal scores whose slopes are piecewise linear, and positive at each knot."""

    def __init__(self, ranks: NDArray) -> None:
        self.ranks, n = ranks, ranks.shape[1]
        self.order = np.empty_like(ranks)
        np.put_along_axis(self.order, ranks, np.arange(n), axis=1)
        scores = normal_scores(n).astype(float)
        count = 2 * int(np.clip(n ** (1 / 3) / 2.5, 2, 10)) + 1
        self.knots = knots = 0.9 * scores[-1] * np.sinh(np.linspace(-1.2, 1.2, count)) / np.sinh(1.2)
        hats = np.stack([np.interp(scores, knots, peak) for peak in np.eye(count)])
        ramps = np.cumsum((hats + np.roll(hats, 1, axis=1)) / 2 * np.diff(scores, prepend=scores[0]), axis=1)
        ramps -= ramps[:, [n // 2]]
        self.hats, self.ramps = hats.astype(np.float32), ramps.astype(np.float32)
        self.ramp_covariance = np.cov(ramps)
        # Short runs of ranks stand in for all of them in the mean log slope.
        starts = np.unique(scores.searchsorted(np.linspace(scores[0], scores[-1], 300)))
        lengths = np.diff(starts, append=n)
        self.run_hats, self.run_weights = np.add.reduceat(hats, starts, axis=1) / lengths, lengths / n

    def values(self, slopes: NDArray) -> NDArray:
        return _permute(slopes.astype(np.float32) @ self.ramps, self.ranks)

    def slopes(self, slopes: NDArray) -> NDArray:
        return _permute(slopes.astype(np.float32) @ self.hats, self.ranks)

    def pull_back(self, gradient: NDArray) -> NDArray:
        return _permute(gradient, self.order) @ self.ramps.T

    def mean_log_slope(self, slopes: NDArray) -> tuple[float, NDArray]:
        """Summed over the variables, with its gradient."""
        by_run = slopes @ self.run_hats
        return (np.log(by_run) @ self.run_weights).sum(), (self.run_weights / by_run) @ self.run_hats.T


class MixtureFit:
    """sources = unmixing @ warp(scores) + offset, fitted in turns with the sources' density."""

    def __init__(self, ranks: NDArray, unmixing: NDArray, model: Callable[[NDArray], Sources]) -> None:
        self.warp, self.model, self.unmixing = Warp(ranks), model, unmixing
        self.slopes, self.offset = np.ones((len(ranks), len(self.warp.hats))), np.zeros(len(ranks))
        self.gains: list[float] = []

    def start_bounded(self, rng: np.random.Generator) -> None:
        """Start from short-tailed marginals. With few sources, the fit may not reach them otherwise."""
        self.slopes = self.slopes * np.exp(-(self.warp.knots**2) / 4)
        values = self.warp.values(self.slopes)
        means = values.mean(axis=1)
        self.unmixing = find_sources(values - means[:, None], rng, iterations=20)
        self.offset = -self.unmixing @ means

    def improve(self, rounds: int) -> None:
        least = len(self.slopes) * max(4e-4, 4 / self.warp.ranks.shape[1])
        for _ in range(rounds):
            if len(self.gains) > 1 and self.gains[-1] < max(least, 0.015 * sum(self.gains)):
                return
            self._round()

    def result(self, z: NDArray) -> tuple[NDArray, NDArray]:
        """The sources of `z`, which lies a jitter away from the scores, and the log Jacobian of the map to them."""
        slopes = self.warp.slopes(self.slopes)
        values = self.warp.values(self.slopes) + slopes * (z - normal_scores(z.shape[1])[self.warp.ranks])
        log_jacobian = np.log(slopes).sum(axis=0, dtype=float) + np.linalg.slogdet(self.unmixing)[1]
        return _affine(self.unmixing, values, self.offset), log_jacobian

    def _round(self) -> None:
        """Some steps of L-BFGS, in coordinates where the curvature is near 1."""
        from scipy.optimize import minimize

        warp, slopes, unmixing, offset = self.warp, self.slopes, self.unmixing, self.offset
        sources = _affine(unmixing, warp.values(slopes), offset)
        (d, knots), n = slopes.shape, sources.shape[1]
        density = self.model(sources)
        score = density.cost(sources)[1]
        sharpness = np.maximum(np.vecdot(score, score) / n, 1e-6).astype(float)
        spreads = np.sqrt(np.square(sources) @ energy(score) / (n * sharpness.sum()))
        shift_scale = 1 / np.sqrt(sharpness)
        mix_scale = np.outer(shift_scale, 1 / spreads) / 1.5
        shares = warp.run_hats @ warp.run_weights + 1e-3
        stiffness = (sharpness @ unmixing**2)[:, None, None] * warp.ramp_covariance
        warp_scale = np.linalg.inv(
            np.linalg.cholesky(stiffness * slopes[:, :, None] * slopes[:, None] + np.diag(shares))
        )
        # Strongly correlated columns can only be warped together, so that move has coordinates of its own.
        common_scale = 0.5 / np.sqrt(d * shares)
        a, b, c = np.cumsum([d * knots, knots, d * d])

        def unpack(step: NDArray) -> tuple[NDArray, NDArray, NDArray]:
            log_change = np.einsum("ikl,ik->il", warp_scale, step[:a].reshape(d, knots)) + common_scale * step[a:b]
            mixing = np.eye(d) + mix_scale * step[b:c].reshape(d, d)
            return slopes * np.exp(log_change.clip(-4, 4)), mixing, mixing @ offset + shift_scale * step[c:]

        costs = []

        def cost(step: NDArray) -> tuple[float, NDArray]:
            new_slopes, mixing, shift = unpack(step)
            values, matrix = warp.values(new_slopes), (mixing @ unmixing).astype(np.float32)
            value, score = density.cost(_affine(matrix, values, shift))
            log_slope, by_log_slope = warp.mean_log_slope(new_slopes)
            costs.append(value - log_slope - np.linalg.slogdet(mixing)[1])
            by_slope = (warp.pull_back(matrix.T @ score) / n - by_log_slope) * new_slopes
            by_shift = score.mean(axis=1)
            by_mix = (score @ values.T / n) @ unmixing.T + np.outer(by_shift, offset) - np.linalg.inv(mixing).T
            by_warp, by_common = np.einsum("ikl,il->ik", warp_scale, by_slope), common_scale * by_slope.sum(axis=0)
            return costs[-1], np.concatenate(
                [by_warp, by_common, mix_scale * by_mix, shift_scale * by_shift], axis=None
            )

        options = {"maxfun": STEPS_PER_ROUND, "maxls": 8, "ftol": 1e-6}
        best = minimize(cost, np.zeros(c + d), jac=True, method="L-BFGS-B", options=options)
        self.slopes, mixing, self.offset = unpack(best.x)
        self.unmixing = mixing @ unmixing
        self.gains.append(costs[0] - best.fun)


def _affine(matrix: NDArray, values: NDArray, offset: NDArray) -> NDArray:
    result = matrix.astype(np.float32) @ values
    result += offset.astype(np.float32)[:, None]
    return result


def _permute(rows: NDArray, places: NDArray) -> NDArray:
    """In place, and row by row, which is several times as fast as `take_along_axis`."""
    for row, place in zip(rows, places, strict=True):
        row[:] = row.take(place, mode="wrap")
    return rows
