"""The kinds of RBIG layer. Each takes standardised (variable, sample) data and sees one kind of dependence."""

import numpy as np
from numpy.typing import NDArray

from neurospec.information.rbig.gaussianise import (
    Layer,
    correlation_parameters,
    energy,
    finish_layer,
    log_density,
    normal_scores,
    transform,
    whitening,
)


def decorrelate(z: NDArray) -> Layer:
    return finish_layer(z, *transform(whitening(z), z), correlation_parameters(*z.shape))


def equalise_radii(z: NDArray, white: NDArray, log_jacobian: NDArray | float, parameters: float) -> Layer:
    """Give the lengths of the whitened samples a Gaussian's distribution, which removes a scale shared by all."""
    from scipy.special import gammaincinv, gammaln, ndtr

    d, n = z.shape
    log_radius = 0.5 * np.log(np.maximum(energy(white), 1e-30), dtype=float)
    order = log_radius.argsort()
    grid = np.linspace(-6, 6, 241)
    target, density = np.empty(n), np.empty(n)
    target[order] = np.interp(normal_scores(n), grid, 0.5 * np.log(2 * gammaincinv(d / 2, ndtr(grid))))
    density[order] = log_density(log_radius[order])
    target_density = d * target - 0.5 * np.exp(2 * target) - (d / 2 - 1) * np.log(2) - gammaln(d / 2)
    stretch = target - log_radius
    # Whitening again corrects the shape, which the samples of largest scale had dominated.
    mapped = white * np.exp(stretch).astype(np.float32)
    mapped, log_det = transform(whitening(mapped), mapped)
    return finish_layer(z, mapped, log_jacobian + density - target_density + d * stretch + log_det, parameters)


def shared_scale(z: NDArray) -> Layer:
    return equalise_radii(z, *transform(whitening(z), z), correlation_parameters(*z.shape))


def local_scale(z: NDArray, rng: np.random.Generator) -> Layer:
    """Divisive normalisation: divide each whitened variable by the magnitude that those before it predict."""
    d, n = z.shape
    white, log_det = transform(whitening(z)[rng.permutation(d)], z)
    sizes = np.abs(white)
    means = sizes.mean(axis=1, keepdims=True)
    sizes -= means
    factor = np.linalg.cholesky((sizes @ sizes.T).astype(float) / n + 1e-5 * np.eye(d))
    weights = np.eye(d) - np.linalg.inv(factor / np.diag(factor))
    predicted = 1 + (weights / means).astype(np.float32) @ sizes
    divisors = (predicted + np.sqrt(predicted**2 + 0.1)) / 2  # Positive, where a linear prediction may not be.
    log_jacobian = log_det - np.log(divisors).sum(axis=0)
    return finish_layer(z, white / divisors, log_jacobian, 2 * correlation_parameters(d, n))


def unmix(z: NDArray, unmixing: NDArray) -> Layer:
    return finish_layer(z, *transform(unmixing, z), parameters=len(z) * (len(z) - 1), search=3)
