"""Pairs of variables or of groups whose mutual information is known. Each is a function of (samples, generator), and
gives x, y and the truth in nats.
"""

from functools import partial

import numpy as np
from scipy import integrate, special, stats

DRAWS_FOR_TRUTH = 6000


def _log_likelihoods(responses, rates, noise):
    """(response, stimulus), up to a term in the response. `noise` is a covariance, or None for Poisson counts."""
    if noise is None:
        return responses @ np.log(rates).T - rates.sum(axis=1)
    weighted = np.linalg.solve(noise, rates.T)
    return responses @ weighted - np.vecdot(rates, weighted.T) / 2


def _respond(rates, noise, rng):
    return rng.poisson(rates) if noise is None else rates + rng.multivariate_normal(0 * rates[0], noise, len(rates))


def population(n, rng, tuning, grid, noise=None, draw=None):
    """Stimuli spread evenly over `grid`, or from `draw` if that only stands for them. The truth is Monte Carlo."""
    rates, shown = tuning(grid), np.arange(DRAWS_FOR_TRUTH) * len(grid) // DRAWS_FOR_TRUTH
    scores = _log_likelihoods(_respond(rates[shown], noise, rng), rates, noise)
    truth = np.log(len(grid)) - special.entr(special.softmax(scores, axis=1)).sum(axis=1).mean()
    stimuli = draw(n) if draw else rng.choice(grid, n)
    return stimuli, _respond(tuning(stimuli), noise, rng), truth


def bumps(neurons, width=0.15, peak=5.0, base=0.2):
    return lambda s: base + peak * np.exp(-((s[:, None] - np.linspace(0, 1, neurons)) ** 2) / (2 * width**2))


def on_a_line(n, rng, neurons, deviation=None, correlation=0.0, **shape):
    apart = abs(np.subtract.outer(np.arange(neurons), np.arange(neurons)))
    noise = deviation and deviation**2 * correlation**apart
    return population(n, rng, bumps(neurons, **shape), (np.arange(600) + 0.5) / 600, noise, rng.random)


def directions(n, rng, neurons, shown=None, peak=8.0, as_vector=False):
    """Von Mises tuning with uneven gains and preferences, to any direction or to one of a few."""
    preferred, gains = rng.uniform(0, 2 * np.pi, neurons), peak * rng.lognormal(0, 0.5, neurons)
    grid = np.linspace(0, 2 * np.pi, shown or 900, endpoint=False)
    draw = None if shown else partial(rng.uniform, 0, 2 * np.pi)
    s, counts, truth = population(
        n, rng, lambda s: 0.05 + gains * np.exp(3 * (np.cos(s[:, None] - preferred) - 1)), grid, None, draw
    )
    return np.column_stack([np.cos(s), np.sin(s)]) if as_vector else s, counts, truth


def place_cells(n, rng, neurons, deviation=None):
    centres, side = rng.random((neurons, 2)), (np.arange(50) + 0.5) / 50

    def tuning(s):
        return 0.1 + 4 * np.exp(-np.square(s[:, None] - centres).sum(axis=2) / (2 * 0.12**2))

    grid = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    return population(n, rng, tuning, grid, deviation and deviation**2 * np.eye(neurons), lambda n: rng.random((n, 2)))


def pictures(n, rng, neurons, count):
    """Labels in no order, each with its own rates."""
    rates = rng.gamma(2, 0.5, (count, neurons))
    return population(n, rng, lambda labels: rates[labels], np.arange(count))


def two_populations(n, rng, neurons, deviation=None):
    """Both respond to one hidden stimulus."""
    tuning, noise = bumps(neurons), deviation and deviation**2 * np.eye(neurons)
    rates, s = tuning((np.arange(300) + 0.5) / 300), rng.random(n + DRAWS_FOR_TRUTH)
    x, y = (_respond(tuning(s), noise, rng) for _ in range(2))
    first, second = (special.softmax(_log_likelihoods(r[n:], rates, noise), axis=1) for r in (x, y))
    return x[:n], y[:n], np.log(len(rates) * np.vecdot(first, second)).mean()


def on_curves(n, rng, first, second=lambda t: t, correlation=0.75):
    """Two correlated Gaussians, each laid along a curve that does not cross itself."""
    s, t = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n).T
    return first(s), second(t), -np.log(1 - correlation**2) / 2


def spiral(t):
    turned = 1.5 * np.pi * (1 + 2 * special.ndtr(t))
    return np.column_stack([turned * np.cos(turned), turned * np.sin(turned)])


def wave(t):
    return np.column_stack([t + np.sin(3 * t), t - np.sin(3 * t)])


def elliptical(n, rng, columns, correlation, freedom=np.inf):
    """Each column of x is correlated with one of y, and with finite `freedom` all share a scale."""
    joint = stats.multivariate_t(shape=np.kron([[1, correlation], [correlation, 1]], np.eye(columns)), df=freedom)
    truth = 2 * stats.multivariate_t(shape=np.eye(columns), df=freedom).entropy() - joint.entropy()
    return *np.hsplit(joint.rvs(n, rng), 2), truth


GROUPS = {
    "8 neurons, Gaussian noise": partial(on_a_line, neurons=8, deviation=1),
    "32 neurons, Gaussian noise": partial(on_a_line, neurons=32, deviation=1),
    "100 neurons, Gaussian noise": partial(on_a_line, neurons=100, deviation=1),
    "32 neurons, correlated noise": partial(on_a_line, neurons=32, deviation=1.5, correlation=0.7),
    "8 neurons, Poisson": partial(on_a_line, neurons=8),
    "32 neurons, Poisson": partial(on_a_line, neurons=32),
    "100 neurons, Poisson": partial(on_a_line, neurons=100),
    "100 neurons, narrow and sparse": partial(on_a_line, neurons=100, width=0.03, peak=1, base=0.02),
    "60 neurons, barely tuned": partial(on_a_line, neurons=60, peak=0.5, base=2),
    "50 neurons, any direction": partial(directions, neurons=50),
    "50 neurons, direction as a vector": partial(directions, neurons=50, as_vector=True),
    "12 neurons, 8 directions": partial(directions, neurons=12, shown=8, peak=2),
    "20 neurons, 60 pictures": partial(pictures, neurons=20, count=60),
    "64 place cells, Poisson": partial(place_cells, neurons=64),
    "64 place cells, Gaussian noise": partial(place_cells, neurons=64, deviation=1),
    "Two populations of 16, Poisson": partial(two_populations, neurons=16),
    "Two populations of 50, Gaussian noise": partial(two_populations, neurons=50, deviation=2),
    "A spiral and a variable": partial(on_curves, first=spiral),
    "A spiral and a wave": partial(on_curves, first=spiral, second=wave, correlation=0.9),
    "Gaussian, 10 + 10 columns, ρ = 0.5": partial(elliptical, columns=10, correlation=0.5),
    "Gaussian, 10 + 10 columns, ρ = 0.95": partial(elliptical, columns=10, correlation=0.95),
    "Student, 3 + 3 columns, ν = 3": partial(elliptical, columns=3, correlation=0.5, freedom=3),
}


def added_noise(n, rng, noise):
    """x is uniform on [0, 1], and y is x plus a draw from a SciPy distribution."""
    x = rng.random(n)
    corners = noise.ppf([1e-9, 1e-6, 1e-4, 0.01, 0.1, 0.5, 0.9, 0.99, 1 - 1e-4, 1 - 1e-6, 1 - 1e-9])
    edges = np.unique([corners, corners + 1])
    grid = np.unique(np.linspace(edges[:-1], edges[1:], 3000))
    entropy = integrate.trapezoid(special.entr(noise.cdf(grid) - noise.cdf(grid - 1)), grid)
    return x, x + noise.rvs(n, rng), entropy - noise.entropy()


def triangle(n, rng):
    return *np.sort(rng.random((2, n)), axis=0), 1 - np.log(2)


def disc(n, rng):
    angle, radius = rng.uniform(0, 2 * np.pi, n), np.sqrt(rng.random(n))
    return radius * np.cos(angle), radius * np.sin(angle), np.log(np.pi) - 1


def wrapped(n, rng, width):
    x = rng.random(n)
    return x, (x + width * rng.random(n)) % 1, -np.log(width)


def chessboard(n, rng, side):
    row = rng.integers(side, size=n)
    return row + rng.random(n), 2 * rng.integers(side // 2, size=n) + row % 2 + rng.random(n), np.log(2)


def cauchy_sum(n, rng):
    x = rng.standard_cauchy(n)
    return x, x + rng.standard_cauchy(n), np.log(2)


PAIRS = {
    "Uniform noise, ±0.75": partial(added_noise, noise=stats.uniform(-0.75, 1.5)),
    "Uniform noise, ±0.1": partial(added_noise, noise=stats.uniform(-0.1, 0.2)),
    "Exponential noise": partial(added_noise, noise=stats.expon(scale=0.4)),
    "A triangle": triangle,
    "A disc": disc,
    "A wrapped band": partial(wrapped, width=0.3),
    "A chessboard of 6 × 6": partial(chessboard, side=6),
    "Cauchy noise": partial(added_noise, noise=stats.cauchy(scale=0.05)),
    "Cauchy plus Cauchy": cauchy_sum,
    "Student, ν = 1, ρ = 0": partial(elliptical, columns=1, correlation=0, freedom=1),
    "Student, ν = 1, ρ = 0.9": partial(elliptical, columns=1, correlation=0.9, freedom=1),
    "Student, ν = 2, ρ = 0.5": partial(elliptical, columns=1, correlation=0.5, freedom=2),
}
