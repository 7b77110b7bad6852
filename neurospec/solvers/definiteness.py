"""How far a large Gaussian pool is from positive semi-definite, found from its structure without applying it.

Let g be the Gaussian, w the weights between bands, and Z_b(x) the sum of g about x over the grid of level b, divided
by that grid's density. Under a diagonal scaling, the pool's entry from y, in band β of level b, to x, in band α of
level a, is a symmetric part Q times Z_a(x)/Z_b(x). Q is √(w_αβ·w_βα)·g(x - y) between two positive diagonals. It is
positive semi-definite if its first factor is, since g is. The ratio leaves 1 only near an edge, or on a grid that is
coarse against g. What it adds is bounded by its row sums, for each pair of levels, and those separate by axis.
"""

from typing import NamedTuple

import numpy as np

from neurospec.operators.algebra import Operator
from neurospec.operators.band_interaction import BandInteraction
from neurospec.operators.large_pool import LargePool
from neurospec.operators.long_axis import AxisPool
from neurospec.operators.separable import GaussianPool


class GainBounds(NamedTuple):
    """The first three hold under one positive diagonal scaling, and are infinite where nothing can be shown."""

    least: float  # of the symmetric part's eigenvalues
    most: float
    asymmetry: float  # the norm of the skew part
    radius: float  # of the spectrum


def large_pool(operator: Operator) -> LargePool | None:
    return operator.large if isinstance(operator, BandInteraction | GaussianPool) else None


def gain_bounds(pool: LargePool, gains: np.ndarray) -> GainBounds:
    """Of diag(c)·pool, for any c from 0 to each band's own `gains`."""
    alike = np.sqrt(pool.weights * pool.weights.T)
    shortfall = max(0.0, -np.linalg.eigvalsh(alike)[0]) * np.diag(gains)
    alike = alike * np.sqrt(np.outer(gains, gains))
    level = np.repeat(np.arange(len(pool.levels)), [level.count for level in pool.levels])
    pairs = np.ix_(level, level)
    with np.errstate(all="ignore"):
        down, across = map(_unevenness, pool.axis_pools)
        both_odd = down.odd * across.odd
        remainder = alike * (down.excess * across.even + down.plain * across.excess + both_odd)[pairs]
        symmetric = alike * (down.even * across.even + both_odd)[pairs]
        skew = alike * (down.even * across.odd + down.odd * across.even)[pairs]
        return GainBounds(-_radius(remainder + shortfall), _radius(symmetric), _radius(skew), _radius(alike))


def _radius(matrix: np.ndarray) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max()) if np.isfinite(matrix).all() else np.inf


class _Unevenness(NamedTuple):
    """Along one axis, for each pair of levels: the largest row sum of Q, with each entry times the factor named.

    The ratio at an entry and that at its mirror image have a mean m, and differ from it by ±d.
    """

    plain: np.ndarray  # 1
    even: np.ndarray  # m
    excess: np.ndarray  # |m - 1|
    odd: np.ndarray  # |d|


def _unevenness(pools: list[list[AxisPool]]) -> _Unevenness:
    sums = [[pool.totals / pool.shape[1] for pool in row] for row in pools]
    found = np.empty((4, len(pools), len(pools)))
    for a, b in np.ndindex(found.shape[1:]):
        ratio, mirrored = (sums[a][a] / sums[a][b])[:, None], pools[a][b].along_band(sums[b][b] / sums[b][a])
        weights, mean = pools[a][b].band / ratio, (ratio + mirrored) / 2
        found[:, a, b] = [
            (weights * factor).sum(axis=1).max() for factor in (1, mean, abs(mean - 1), abs(mean - ratio))
        ]
    return _Unevenness(*found)
