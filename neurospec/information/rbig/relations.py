"""Total correlation of columns that are almost linearly dependent, perhaps after a monotone map of each.

Ranking bends such a relation, and blurs it by 1/√n. So the values are mapped smoothly and whitened, which removes a
ΔT that is known from the Jacobian, and only what is left is measured from ranks.
"""

import numpy as np
from numpy.typing import NDArray

from neurospec.errors import InputError
from neurospec.information.marginal import columns, surprisal, untied
from neurospec.information.rbig.flow import better, from_ranks, from_white
from neurospec.information.rbig.gaussianise import energy, normal_scores
from neurospec.information.rbig.linearise import Ellipsoid, Linearisation
from neurospec.information.rbig.maps import Powers, Splines

NARROW = 0.17
"""The spread along a principal axis of the standardised variables, below which ranks may lose some of a relation."""
CHEAP = 32
"""Up to this many columns, a fit costs so little that it is tried on axes three times as wide."""
MOST_SPLINE_PARAMETERS = 700
AT_ROUNDING = (
    "perhaps infinite: the columns are linearly dependent down to the rounding of their values, "
    "so the result grows with their precision"
)
CURVED = "perhaps far more: the columns seem to follow a tight curved relation, which can be only partly resolved"


def by_best_route(
    table: NDArray, ranks: NDArray, rng: np.random.Generator, *, insist: bool = False, by_ranks: NDArray | None = None
) -> tuple[NDArray, str]:
    """log p(row) − Σ log p(value) for each row, and a caveat. The ranks' result stands unless another beats it."""
    d, n = ranks.shape

    def ranked() -> NDArray:
        return from_ranks(ranks, rng) if by_ranks is None else by_ranks

    rank_width = _narrowest(normal_scores(n)[ranks])
    if not (insist or rank_width < NARROW * (3 if d <= CHEAP else 1) or _narrowest(_tamed(table)) < NARROW):
        return ranked(), ""
    own = rng.spawn(1)[0]  # So that what is tried here leaves the ranks' result alone.
    x, marginals = _continuous(table, ranks)
    bound = marginals + _gaussian_log_density(x)
    fit, values, log_jacobian = _linearised(x, own, with_splines=rank_width < NARROW)
    left, gains, right = fit.ellipsoid.axes()
    if not (insist or 1 / gains[0] < max(0.7 * rank_width, 5 / np.sqrt(n))):
        return better(ranked(), bound), ""

    # Of all whitenings, this one turns the variables least, which keeps their other structure in view.
    white = (right.T @ left.T) @ (fit.ellipsoid.matrix @ (values - fit.ellipsoid.centre))
    nats = marginals + log_jacobian + fit.ellipsoid.log_det - fit.parameters.size / (2 * n) + _log_density(white, own)
    nats = np.logaddexp(nats, -np.log(n))  # One row's worth of independence limits what an outlier can cost.
    lost_to_ranks = np.log(np.maximum(gains * 0.2 / np.sqrt(n), 1)).sum()
    if not lost_to_ranks > 0.1 * nats.mean() > 0:
        nats = better(ranked(), nats)
    return better(nats, bound), _caveat(table, fit, left.T @ fit.ellipsoid.white, narrowest=1 / gains[0])


def _caveat(table: NDArray, fit: Linearisation, along_axes: NDArray, narrowest: float) -> str:
    is_single = np.array_equal(table[:100].clip(-1e38, 1e38).astype(np.float32), table[:100])
    if narrowest < 8 * np.finfo(np.float32 if is_single else float).eps:
        return AT_ROUNDING
    if isinstance(fit.family, Splines) and narrowest < 0.5 / np.sqrt(len(table)):
        return CURVED
    if len(along_axes) < 9 or narrowest > 0.015:
        return ""
    # Samples on a curved surface leave its tangent plane faster than they move along it.
    narrow, middle, wide = (np.log(energy(part)) for part in np.array_split(along_axes, 3))
    return CURVED if np.corrcoef(narrow - wide, middle)[0, 1] > 0.2 else ""


def _narrowest(x: NDArray) -> float:
    products = (x @ x.T).astype(float)
    sizes = np.sqrt(np.maximum(np.diag(products), 1e-300))
    return float(np.sqrt(max(np.linalg.eigvalsh(products / np.outer(sizes, sizes))[0], 0)))


def _tamed(table: NDArray) -> NDArray:
    """Some centred samples, scaled to about one length, which keeps their linear relations."""
    rows = table[:: max(1, len(table) // max(1000, 20 * table.shape[1]))].astype(float)
    low, middle, high = np.quantile(rows[:500], [0.1, 0.5, 0.9], axis=0)
    rows = ((rows - middle) / np.where(high > low, high - low, 1)).clip(-1e100, 1e100)
    weights = 1 / (1 + energy(rows.T))
    return (rows - weights @ rows / weights.sum()).T * np.sqrt(weights)


def _continuous(table: NDArray, ranks: NDArray) -> tuple[NDArray, NDArray]:
    """The columns at about unit scale with their ties spread out, and each row's summed marginal surprisal."""
    n = len(table)
    x, marginals = np.empty(ranks.shape), np.zeros(n)
    for column, place, values in zip(columns(table), ranks, x, strict=True):
        ordered = np.sort(column).astype(float)
        try:
            spread = untied(ordered, "")
        except InputError:  # A point mass has no density, but its ranks have.
            ordered = spread = normal_scores(n).astype(float)
        scale = 2.0 ** np.frexp(spread[-n // 10] - spread[n // 10])[1]
        # Spreading the odd tie, or a zero, would move its row off a tight relation for nothing.
        values[:] = (ordered if np.mean(ordered[1:] == ordered[:-1]) < 0.01 else spread)[place] / scale
        marginals += surprisal(spread / scale)[place]
    return x.clip(-1e40, 1e40, out=x), marginals


def _linearised(x: NDArray, rng: np.random.Generator, with_splines: bool) -> tuple[Linearisation, NDArray, NDArray]:
    """The best fit, the values that it maps the variables to, and the log Jacobian at each sample."""
    d, n = x.shape
    order = rng.permutation(n)
    rows = order[: max(2000, 10 * d)]
    fit = Linearisation(Powers(x[:, rows]), x[:, rows])
    values, log_jacobian = fit.apply(x)
    if with_splines and (count := min(20, MOST_SPLINE_PARAMETERS // d, n // (10 * d))) >= 6:
        rows = order[: max(2000, 5 * count * d)]
        to_beat = Ellipsoid.robust(values[:, rows]).cost - log_jacobian[rows].mean() - d * (0.01 + count / len(rows))
        # Where powers were not enough they may also have been wrong, so splines then try without them.
        for source, so_far in (values, log_jacobian), (x, np.zeros(n)):
            splines = Linearisation(Splines(source[:, rows], count), source[:, rows])
            if (cost := splines.cost - so_far[rows].mean()) > to_beat:
                break
            fit, to_beat, (values, log_slopes) = splines, cost, splines.apply(source)
            log_jacobian = so_far + log_slopes
    return fit, values, log_jacobian


def _log_density(white: NDArray, rng: np.random.Generator) -> NDArray:
    nats, ranks = np.zeros(white.shape[1]), np.empty(white.shape, np.intp)
    for values, place in zip(white, ranks, strict=True):
        values += 1e-9 * rng.random(len(values))  # Rounding can tie the values on a narrow axis.
        order = values.argsort()
        place[order] = np.arange(len(order))
        nats[order] -= surprisal(values[order])
    return nats + from_white(ranks, rng)


def _gaussian_log_density(x: NDArray) -> NDArray:
    """No density has more entropy than a Gaussian with its covariance, so this proves a least total correlation."""
    from scipy.special import digamma

    d, n = x.shape
    ellipsoid = Ellipsoid(x, np.ones(n))
    bias = (np.log(n / 2) - digamma((n - 1 - np.arange(d)) / 2)).sum() / 2
    return ellipsoid.log_det - bias - (energy(ellipsoid.white) + d * np.log(2 * np.pi)) / 2
