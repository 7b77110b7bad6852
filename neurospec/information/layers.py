"""The kinds of RBIG layer. Each takes standardised (variable, sample) data and sees one kind of dependence."""

import numpy as np
from numpy.typing import NDArray

from neurospec.information.gaussianise import (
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


def local_scale(z: NDArray) -> Layer:
    """Decorrelate the magnitudes and keep the signs, which removes scales shared by some variables only."""
    from scipy.special import ndtr, ndtri

    # Both maps carry a Gaussian to a Gaussian, so their Jacobians are ratios of Gaussian densities.
    magnitudes = -ndtri(np.clip(2 * ndtr(-np.abs(z)), 1e-30, 1 - 1e-6))
    white, log_det = transform(whitening(magnitudes), magnitudes)
    mapped = np.copysign(ndtri(np.maximum(ndtr(-white), 1e-30) / 2), z)
    log_jacobian = log_det + 0.5 * (energy(magnitudes) - energy(z) + energy(mapped) - energy(white))
    return finish_layer(z, mapped, log_jacobian, correlation_parameters(*z.shape))


def unmix(z: NDArray, unmixing: NDArray) -> Layer:
    return finish_layer(z, *transform(unmixing, z), parameters=len(z) * (len(z) - 1), search=3)


def find_sources(z: NDArray, rng: np.random.Generator, iterations: int) -> NDArray:
    """An unmixing matrix, by fixed-point ICA that weighs each source's skew and kurtosis by how much it has."""
    d, n = z.shape
    sphering = whitening(z)
    white, _ = transform(sphering, z)
    rotation = _orthogonal(np.eye(d) + rng.standard_normal((d, d)) / np.sqrt(d))
    for _ in range(iterations):
        sources = rotation.astype(np.float32) @ white
        clipped = sources.clip(-3, 3)  # So that no source is spent on a few outliers.
        squares = clipped * clipped
        inside = squares * (squares < 9)
        cubes_slope, squares_slope = 3 * inside.mean(axis=1), 2 * (clipped * (squares < 9)).mean(axis=1)
        skew = (np.vecdot(sources, squares) / n - squares_slope) / 2
        cubes = np.multiply(squares, clipped, out=inside)
        kurtosis = (np.vecdot(sources, cubes) / n - cubes_slope) / 4
        cubes *= kurtosis[:, None]
        squares *= skew[:, None]
        cubes += squares
        step = cubes @ white.T / n - (kurtosis * cubes_slope + skew * squares_slope)[:, None] * rotation
        previous, rotation = rotation, _orthogonal(step / (np.linalg.norm(step, axis=1, keepdims=True) + 1e-30))
        if np.abs(np.vecdot(previous, rotation)).mean() > 1 - 1e-4:
            break
    return rotation @ sphering


def _orthogonal(matrix: NDArray) -> NDArray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right
