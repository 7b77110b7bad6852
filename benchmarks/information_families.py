"""Samples whose total correlation is known, in nats. Each family is a function of (samples, columns, generator)."""

import numpy as np
from scipy import special, stats
from scipy.spatial import distance

DRAWS_FOR_TRUTH = 200_000


def _mixture_of_sources(n, d, rng, draw, characteristic, entropy):
    """Rotated sources of unit variance. A marginal's density is the transform of a product of characteristics."""
    rotation = stats.ortho_group.rvs(d, random_state=rng)
    points, width = 2**16, 60
    frequency = 2 * np.pi * np.fft.rfftfreq(points, width / points)
    marginals = 0.0
    for weights in rotation:
        density = np.fft.irfft(np.prod([characteristic(w * frequency) for w in weights], axis=0)) * points / width
        marginals += special.entr(density.clip(0)).sum() * width / points
    return draw((n, d)) @ rotation.T, marginals - d * entropy


def rotated_laplace(n, d, rng):
    scale = 0.5**0.5
    return _mixture_of_sources(
        n, d, rng, lambda size: rng.laplace(0, scale, size), lambda t: 1 / (1 + t**2 / 2), 1 + np.log(2 * scale)
    )


def rotated_exponential(n, d, rng):
    return _mixture_of_sources(n, d, rng, lambda size: rng.exponential(size=size), lambda t: 1 / (1 - 1j * t), 1.0)


def gaussian_mixture(n, d, rng):
    """Four clusters, each with its own centre and covariance. The truth is a Monte Carlo mean of exact densities."""
    centres = 1.5 * rng.standard_normal((4, d))
    factors = rng.standard_normal((4, d, 2 * d)) / np.sqrt(2 * d)
    parts = [stats.multivariate_normal(centre, f @ f.T) for centre, f in zip(centres, factors, strict=True)]

    def draw(count):
        sizes = rng.multinomial(count, [0.25] * 4)
        return rng.permutation(np.vstack([part.rvs(size, rng) for part, size in zip(parts, sizes, strict=True)]))

    x = draw(DRAWS_FOR_TRUTH // 2)
    joint = special.logsumexp([part.logpdf(x) for part in parts], axis=0, b=0.25)
    marginal = sum(stats.norm.pdf(x, part.mean, np.sqrt(np.diag(part.cov))) for part in parts) / 4
    return draw(n), (joint - np.log(marginal).sum(axis=1)).mean()


def _curves(n, d, rng, curve, noise):
    """Pairs (x, curve(x) + noise), and one independent column if d is odd."""
    x = rng.standard_normal((n, d))
    x[:, 1::2] = curve(x[:, : d - 1 : 2]) + noise * x[:, 1::2]
    along = curve(stats.norm.ppf((np.arange(4000) + 0.5) / 4000))
    grid, step = np.linspace(along.min() - 6 * noise, along.max() + 6 * noise, 1000, retstep=True)
    density = stats.norm.pdf(grid[:, None], along, noise).mean(axis=1)
    return x, d // 2 * (special.entr(density).sum() * step - stats.norm.entropy(0, noise))


def parabolas(n, d, rng):
    return _curves(n, d, rng, np.square, 0.3)


def waves(n, d, rng):
    return _curves(n, d, rng, lambda x: np.sin(3 * x), 0.2)


def rings(n, d, rng):
    """Pairs on a circle with Gaussian noise, and one independent column if d is odd."""
    noise, pairs = 0.15, d // 2
    x, angles = noise * rng.standard_normal((n, d)), rng.uniform(0, 2 * np.pi, (n, pairs))
    x[:, : 2 * pairs] += np.hstack([np.cos(angles), np.sin(angles)])
    grid, step = np.linspace(-2, 2, 2000, retstep=True)
    marginal = stats.norm.pdf(grid[:, None], np.cos(np.linspace(0, 2 * np.pi, 500, endpoint=False)), noise).mean(axis=1)
    joint = np.exp(-((abs(grid) - 1) ** 2) / (2 * noise**2)) * special.i0e(grid / noise**2) / (2 * np.pi * noise**2)
    return x, pairs * step * (2 * special.entr(marginal).sum() - (np.pi * abs(grid) * special.entr(joint)).sum())


def helix(n, d, rng):
    """One noisy curve that winds through all the columns. The truth is a Monte Carlo mean of exact densities."""
    noise = 0.15
    curve = np.sin(np.outer(np.linspace(0, 1, 200), rng.uniform(3, 9, d)) + rng.uniform(0, 2 * np.pi, d))

    def draw(count):
        return rng.choice(curve, count) + noise * rng.standard_normal((count, d))

    x = draw(DRAWS_FOR_TRUTH // 4)
    joint = special.logsumexp(-distance.cdist(x, curve, "sqeuclidean") / (2 * noise**2), axis=1, b=1 / len(curve))
    grid, step = np.linspace(-2, 2, 400, retstep=True)
    marginals = special.entr(stats.norm.pdf(grid[:, None, None], curve, noise).mean(axis=1)).sum() * step
    return draw(n), marginals + joint.mean() - d * np.log(noise * np.sqrt(2 * np.pi))


def rotated_parabolas(n, d, rng):
    """Curves that no pair of columns shows. The marginal entropies come from a large sample."""
    rotation = stats.ortho_group.rvs(d, random_state=rng)
    x = parabolas(DRAWS_FOR_TRUTH + n, d, rng)[0] @ rotation
    joint = d * stats.norm.entropy() + d // 2 * np.log(0.3)
    return x[:n], _summed_entropies(x[n:]) - joint


def clayton_copula(n, d, rng):
    """Dependence in the lower tail only, with log-normal marginals."""
    theta = 2.0

    def draw(count):
        return (1 + rng.exponential(size=(count, d)) / rng.gamma(1 / theta, size=(count, 1))) ** (-1 / theta)

    u = draw(DRAWS_FOR_TRUTH)
    log_density = (
        np.log1p(theta * np.arange(d)).sum()
        - (1 + theta) * np.log(u).sum(axis=1)
        - (d + 1 / theta) * np.log((u**-theta).sum(axis=1) - d + 1)
    )
    return np.exp(special.ndtri(draw(n))), log_density.mean()


def _student_redundancy(d, freedom):
    return d * stats.t.entropy(freedom) - stats.multivariate_t(shape=np.eye(d), df=freedom).entropy()


def local_scales(n, d, rng):
    """Uncorrelated, with a scale shared inside each block of five, as among neighbouring wavelet coefficients."""
    block = np.arange(d) // 5
    scales = np.sqrt(rng.chisquare(3, (n, block[-1] + 1)) / 3)
    return rng.standard_normal((n, d)) / scales[:, block], sum(_student_redundancy(k, 3) for k in np.bincount(block))


def nearly_singular(n, d, rng):
    """Heavy tails and neighbours correlated by 0.999, as in a row of pixels."""
    correlation = 0.999 ** abs(np.subtract.outer(np.arange(d), np.arange(d)))
    samples = stats.multivariate_t(shape=correlation, df=3).rvs(n, rng)
    return samples, _student_redundancy(d, 3) - np.linalg.slogdet(correlation)[1] / 2


def oversampled(n, d, rng):
    """Heavy tails, with half of the directions at 1/30 of the others' amplitude, as in an overcomplete transform."""
    axes = stats.ortho_group.rvs(d, random_state=rng) * np.where(np.arange(d) < d // 2, 1 / 30, 1)
    shape = axes @ axes.T
    gaussian_part = (np.log(np.diag(shape)).sum() - np.linalg.slogdet(shape)[1]) / 2
    return stats.multivariate_t(shape=shape, df=3).rvs(n, rng), _student_redundancy(d, 3) + gaussian_part


def _summed_entropies(x):
    histograms = (np.histogram(column, 500) for column in x.T)
    return sum(stats.entropy(counts) + np.log(edges[1] - edges[0]) for counts, edges in histograms)


def mixed_laplace(n, d, rng):
    """Sources through a random matrix, which is far from a rotation."""
    mixing = rng.standard_normal((d, d))
    x = rng.laplace(size=(DRAWS_FOR_TRUTH + n, d)) @ mixing.T
    return x[:n], _summed_entropies(x[n:]) - d * stats.laplace.entropy() - np.linalg.slogdet(mixing)[1]


def branching_chain(n, d, rng):
    """Each column lies on one of two waves of the column before it."""
    x = rng.standard_normal((DRAWS_FOR_TRUTH + n, d))
    for k in range(1, d):
        x[:, k] = np.cos(2.5 * x[:, k - 1]) + rng.choice([-1, 1], len(x)) + 0.25 * x[:, k]
    return x[:n], _summed_entropies(x[n:]) - d * stats.norm.entropy() - (d - 1) * np.log(2 * 0.25)


def exclusive_or(n, d, rng):
    """Triples whose signs multiply to 1. Every pair is independent."""
    x = rng.standard_normal((n, d))
    x[:, 2::3] = abs(x[:, 2::3]) * np.sign(x[:, : d - 2 : 3] * x[:, 1 : d - 1 : 3])
    return x, d // 3 * np.log(2)


def ball(n, d, rng):
    x = rng.standard_normal((n, d + 2))
    log_volume = d / 2 * np.log(np.pi) - special.gammaln(d / 2 + 1)
    marginal = stats.beta.entropy((d + 1) / 2, (d + 1) / 2, scale=2)
    return x[:, :d] / np.linalg.norm(x, axis=1, keepdims=True), d * marginal - log_volume


def dirichlet(n, d, rng):
    """All but one of d + 1 shares. Their only dependence is that the sum stays below 1."""
    weights = np.ones(d + 1)
    return rng.dirichlet(weights, n)[:, :d], d * stats.beta.entropy(1, d) - stats.dirichlet.entropy(weights)


def flattened(n, d, rng, thinnest):
    """Heavy tails, on axes whose widths fall evenly in log from 1 to `thinnest`."""
    widths = np.geomspace(1, thinnest, d)
    axes = stats.ortho_group.rvs(d, random_state=rng) * widths
    sources = rng.standard_normal((n, d)) / np.sqrt(rng.chisquare(3, (n, 1)) / 3)
    return sources @ axes.T, _student_redundancy(d, 3) + np.log(np.linalg.norm(axes, axis=1) / widths).sum()


def signed_power(x, power):
    return np.sign(x) * abs(x) ** power


MONOTONE_MAPS = {
    "none": np.positive,
    "powers from 0.3 to 3": lambda x: signed_power(x, np.geomspace(0.3, 3, x.shape[1])),
    "exp(x/3)": lambda x: np.exp(x / 3),
    "asinh(5x)": lambda x: np.arcsinh(5 * x),
    "arctan(3x)": lambda x: np.arctan(3 * x),
    "Naka-Rushton, exponent 0.6": lambda x: signed_power(x, 0.6) / (1 + abs(x) ** 0.6),
}


def normalised(r):
    """Divisive normalisation by a pool of neighbouring columns, and the log-determinant of each row's Jacobian."""
    d = r.shape[1]
    weights = np.exp(-(np.subtract.outer(np.arange(d), np.arange(d)) ** 2) / 8)
    weights /= weights.sum(axis=1, keepdims=True)
    energy = abs(r) ** 0.6
    pool = 4 * energy.mean() + energy @ weights.T
    interaction = np.linalg.slogdet(np.eye(d) - (energy / pool)[:, :, None] * weights)[1]
    return np.sign(r) * energy / pool, interaction + np.log(0.6 * abs(r) ** -0.4 / pool).sum(axis=1)


FURTHER = {
    family.__name__: family
    for family in (
        rotated_laplace,
        rotated_exponential,
        gaussian_mixture,
        parabolas,
        waves,
        rings,
        helix,
        rotated_parabolas,
        clayton_copula,
        local_scales,
        nearly_singular,
        oversampled,
        mixed_laplace,
        branching_chain,
        exclusive_or,
        ball,
        dirichlet,
    )
}
