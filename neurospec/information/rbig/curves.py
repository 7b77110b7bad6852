"""The RBIG layer that straightens curves: it takes from a variable the mean and spread that another predicts."""

import numpy as np
from numpy.typing import NDArray

from neurospec.information.rbig.gaussianise import Layer, finish_layer

SCREENING_WAVES = 5


def straighten(z: NDArray) -> Layer | None:
    """None where no variable bends with another."""
    n = z.shape[1]
    if not (parents := _choose_parents(z)):
        return None
    knots = int(np.clip(1.5 * n ** (1 / 3), 5, 50))
    mapped, log_jacobian = z.copy(), np.zeros(n)
    for child, parent in parents.items():
        mean, log_spread = _regress(z[child], z[parent], knots)
        mapped[child] = (z[child] - mean) * np.exp(-log_spread)
        log_jacobian -= log_spread
    return finish_layer(z, mapped, log_jacobian, parameters=2 * knots * len(parents))


def _choose_parents(z: NDArray) -> dict[int, int]:
    """The best predictor of each variable, strongest first. With no cycles, the Jacobian is triangular."""
    d, n = z.shape
    angle = np.float32(np.pi / 2) * (1 + np.tanh(np.float32(0.8) * z))  # Near π times the cumulative probability.
    size = np.abs(z)
    size = (size - size.mean(axis=1, keepdims=True)) / size.std(axis=1, keepdims=True)
    bend, spread = np.zeros((d, d)), np.zeros((d, d))
    for frequency in range(1, SCREENING_WAVES + 1):
        wave = np.cos(frequency * angle)
        wave -= wave.mean(axis=1, keepdims=True)
        spread += np.square(size @ wave.T / n) / wave.var(axis=1)
        if frequency > 1:
            wave -= (np.vecdot(wave, z) / n)[:, None] * z
            bend += np.square(z @ wave.T / n) / wave.var(axis=1)
    # Where y is a function of x, y also predicts the spread of x, but only the mean undoes the curve.
    strength = bend + spread / 4
    np.fill_diagonal(strength, 0)
    # A pair must stand out from the rest too: dependence that is everywhere is for the other layers.
    least = max(25 + 4 * np.log(d), 5 * n * float(np.median(strength)) if d > 5 else 0) / n
    children, candidates = np.nonzero(strength > least)
    parents: dict[int, int] = {}
    for pair in np.argsort(-strength[children, candidates]):
        child, parent = int(children[pair]), int(candidates[pair])
        root = parent
        while root in parents:
            root = parents[root]
        if child not in parents and root != child:
            parents[child] = parent
    return parents


def _regress(child: NDArray, parent: NDArray, knots: int) -> tuple[NDArray, NDArray]:
    """The mean and the log spread of `child`, piecewise linear in `parent`."""
    n = len(child)
    ordered = np.sort(parent)
    # Knots lie between even steps in value and even steps in probability.
    places = 0.5 + 0.5 * np.sin(np.linspace(-np.pi / 2, np.pi / 2, knots))
    position = np.interp(parent, ordered[(places * (n - 1)).astype(int)], np.arange(knots))
    left = np.minimum(position.astype(np.intp), knots - 2)
    share = position - left
    differences = np.diff(np.eye(knots), axis=0)

    def smooth(values: NDArray, weights: NDArray | float) -> NDArray:
        low, high = weights * (1 - share), weights * share
        coupling = np.bincount(left, low * share, knots - 1)
        diagonal = np.bincount(left, low * (1 - share), knots) + np.bincount(left + 1, high * share, knots)
        normal = np.diag(diagonal) + np.diag(coupling, 1) + np.diag(coupling, -1) + 0.1 * differences.T @ differences
        fit = np.linalg.solve(
            normal, np.bincount(left, low * values, knots) + np.bincount(left + 1, high * values, knots)
        )
        return fit[left] + np.diff(fit)[left] * share

    mean = smooth(child, 1.0)
    log_spread = smooth(np.log(np.abs(child - mean) + 0.2 * np.abs(child - mean).mean()), 1.0)
    for _ in range(2):
        mean = smooth(child, np.exp(-2 * log_spread))
        # A scoring step for a Laplace distribution, which outliers sway less than a Gaussian's.
        log_spread = smooth(log_spread + np.minimum(np.abs(child - mean) * np.exp(-log_spread), 6) - 1, 1.0)
    return mean, log_spread
