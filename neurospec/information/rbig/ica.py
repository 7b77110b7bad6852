"""The rotation that RBIG needs in order to see independent non-Gaussian sources."""

import numpy as np
from numpy.typing import NDArray

from neurospec.information.rbig.gaussianise import energy, transform, whitening

CLIP = 3
"""Contrasts go flat beyond this many deviations, so that no source is spent on a few outliers."""
DAMPING = 0.15


def find_sources(z: NDArray, rng: np.random.Generator, iterations: int) -> NDArray:
    """An unmixing matrix, by fixed-point ICA that weighs each source's skew and kurtosis by how much it has."""
    d = len(z)
    sphering = whitening(z)
    white, _ = transform(sphering, z)
    # Among many sources, a random direction is too nearly Gaussian to show whether to raise or lower its kurtosis.
    # Their mean kurtosis does not depend on the rotation, so it leads the first steps.
    lead = np.clip(mean_kurtosis(white), -1, 1) / 4
    rotation = _orthogonal(np.eye(d) + rng.standard_normal((d, d)) / np.sqrt(d))
    contrasts: list[float] = []
    for iteration in range(iterations):
        step, contrast = _ascent(white, rotation, lead * max(0, 1 - 1.5 * iteration / iterations))
        previous, rotation = rotation, _orthogonal(step)
        contrasts.append(contrast)
        stalled = iteration >= 10 and contrast < 1.02 * contrasts[-9]
        if stalled or np.abs(np.vecdot(previous, rotation)).mean() > 1 - 1e-5:
            break
    return rotation @ sphering


def mean_kurtosis(white: NDArray) -> float:
    """The mean excess kurtosis of independent sources, from any rotation of them."""
    return float(np.square(energy(white)).mean() / len(white) - (len(white) + 2))


def _ascent(white: NDArray, rotation: NDArray, lead: float) -> tuple[NDArray, float]:
    """The next rotation before it is made orthogonal, and how far from Gaussian the present sources are."""
    d, n = white.shape
    sources = rotation.astype(np.float32) @ white
    diagonal, contrast = np.empty(d), 0.0
    rows = max(1, 2**16 // n)  # A few at a time, to stay in the cache.
    for start in range(0, d, rows):
        part = sources[start : start + rows]
        clipped = part.clip(-CLIP, CLIP)
        squares, inside = clipped * clipped, clipped * (clipped == part)
        cubes = squares * clipped
        squares_slope, cubes_slope = 2 * inside.mean(axis=1), 3 * np.vecdot(inside, inside) / n
        # E[s g(s)] − E[g′(s)] is 0 for a Gaussian, whatever g is.
        skew = (np.vecdot(part, squares) / n - squares_slope) / 2
        kurtosis = (np.vecdot(part, cubes) / n - cubes_slope) / 4
        contrast += float(skew @ skew + 2 * kurtosis @ kurtosis)
        kurtosis += lead
        part[:] = kurtosis[:, None] * cubes + skew[:, None] * squares
        # Undamped, the sources that are not yet found jump about at random.
        damping = DAMPING * np.hypot(kurtosis, skew) + 1e-9
        diagonal[start : start + rows] = damping - kurtosis * cubes_slope - skew * squares_slope
    return sources @ white.T / n + diagonal[:, None] * rotation, contrast


def _orthogonal(matrix: NDArray) -> NDArray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right
