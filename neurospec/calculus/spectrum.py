"""The rates at which small perturbations grow: a Jacobian's eigenvalues or, with delays, the characteristic roots."""

from collections.abc import Sequence

import numpy as np

from neurospec.errors import InputError
from neurospec.operators.algebra import Operator

DENSE_SIZE = 400  # up to here, every eigenvalue is found from the matrix
ROUNDING = 1e-11  # of a real part, as a share of the fastest rate
LARGEST_COLLOCATION = 2000  # states times the points of their history
SPARE_POINTS = 14  # beyond those that the fastest root needs
OLDEST_DECAY = 20  # a root whose mode falls by more than exp(-this) over a delay cannot be told from rounding

Delayed = Sequence[tuple[float, np.ndarray]]  # each delay, with the drift's Jacobian by the state that long ago


def in_order(roots: np.ndarray, noise: float | np.ndarray) -> np.ndarray:
    """The greatest real part first. One below `noise` is 0, since it must pass neither for decay nor for growth."""
    roots = np.where(np.abs(roots.real) < noise, 1j * roots.imag, roots)
    return np.sort(roots.astype(complex), axis=-1)[..., ::-1]


def padded(roots: Sequence[np.ndarray]) -> np.ndarray:
    """As rows of one table, with -inf where a row has fewer than another."""
    table = np.full((len(roots), max(map(len, roots), default=1)), -np.inf, complex)
    for row, own in zip(table, roots, strict=True):
        row[: len(own)] = own
    return table


def fastest_rate(restoring: Operator) -> float:
    """Roughly, and without the matrix."""
    vector = np.random.default_rng(0).standard_normal((1, *restoring.source.shape))
    return float(np.abs(restoring.apply(vector)).max())


def all_eigenvalues(matrix: np.ndarray) -> np.ndarray:
    """In order. Rounding is judged by what does not change with the states' units."""
    roots = np.linalg.eigvals(matrix)
    rates = np.abs(np.concatenate([roots, np.diagonal(matrix, axis1=-2, axis2=-1)], axis=-1))
    return in_order(roots, ROUNDING * rates.max(axis=-1, keepdims=True, initial=0))


def leading_eigenvalues(
    restoring: Operator, count: int, accuracy: float, free: np.ndarray | None = None, *, shift: float
) -> np.ndarray | None:
    """Those of -restoring with the greatest real parts, without the matrix. None if they do not converge.

    Args:
        accuracy: as a share of each eigenvalue's distance from -shift.
        free: marks the units that can move. By default, all.
        shift: is added to them during the search, which would otherwise overlook an eigenvalue of 0.
    """
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

    moving = np.ones(restoring.source.size, bool) if free is None else free

    def response(vector: np.ndarray) -> np.ndarray:
        whole = np.zeros(len(moving))
        whole[moving] = vector.ravel()
        return shift * vector.ravel() - restoring.apply(whole.reshape(1, *restoring.source.shape)).ravel()[moving]

    size = int(moving.sum())
    jacobian = LinearOperator((size, size), response, dtype=float)
    start = np.random.default_rng(0).standard_normal(size)
    basis = min(size, max(40, 3 * count))
    try:
        roots = eigs(
            jacobian, count, which="LR", v0=start, ncv=basis, tol=accuracy, maxiter=200, return_eigenvectors=False
        )
    except ArpackError:
        return None
    return roots - shift


def characteristic_roots(present: np.ndarray, delayed: Delayed, count: int) -> np.ndarray:
    """The roots λ of det(present + Σ exp(-λ·delay)·matrix - λ), in order.

    They include all that do not decay, and at least `count` where there are so many. Groups of units that do not
    feed back on each other are taken apart, since a delay between them changes no root.
    """
    from scipy.sparse.csgraph import connected_components

    present = present + sum(matrix for delay, matrix in delayed if delay == 0)
    delayed = [(delay, matrix) for delay, matrix in delayed if delay > 0]
    if not delayed:
        return all_eigenvalues(present)
    links = np.abs(present) + sum(np.abs(matrix) for _, matrix in delayed)
    groups, labels = connected_components(links > 0, connection="strong")
    found = []
    for group in range(groups):
        within = np.ix_(labels == group, labels == group)
        loops = [(delay, matrix[within]) for delay, matrix in delayed if matrix[within].any()]
        found.append(_by_collocation(present[within], loops, count) if loops else all_eigenvalues(present[within]))
    return in_order(np.concatenate(found), 0.0)


def _by_collocation(present: np.ndarray, delayed: Delayed, count: int) -> np.ndarray:
    """With its history as a polynomial, a delay equation is an ordinary one, whose slower eigenvalues are the roots."""
    size, longest = len(present), max(delay for delay, _ in delayed)
    # Gershgorin's argument bounds |λ| for a root that does not decay. A unit's own leak only helps.
    gains = np.abs(present) + sum(np.abs(matrix) for _, matrix in delayed)
    leaks = np.minimum(present.diagonal(), 0)
    reach = np.abs(np.linalg.eigvals(gains + np.diag(leaks))).max()
    points = int(0.75 * reach * longest) + SPARE_POINTS
    if size * points > LARGEST_COLLOCATION:
        raise InputError(
            f"Stability with a delay of {longest:g} needs {points:,} points of history for each of {size:,} states, "
            f"and the limit is {LARGEST_COLLOCATION:,} in all. Use fewer units, or simulate a time course."
        )
    while True:
        roots = np.linalg.eigvals(_history_matrix(present, delayed, longest, points))
        is_resolved = 0.75 * np.abs(roots) * longest <= points - SPARE_POINTS / 2
        roots = roots[is_resolved & (roots.real * longest > -OLDEST_DECAY)]
        if len(roots) >= count or 2 * points * size > LARGEST_COLLOCATION or points > 8 * SPARE_POINTS + 2 * count:
            break
        points *= 2
    if not len(roots):  # all decay faster than can be resolved
        roots = np.array([-OLDEST_DECAY / longest])
    return in_order(roots, ROUNDING * (reach - leaks.min()))


def _history_matrix(present: np.ndarray, delayed: Delayed, longest: float, points: int) -> np.ndarray:
    """The rates of change of the state at Chebyshev's points from now back to the longest delay."""
    times = longest * (np.cos(np.linspace(0, np.pi, points)) - 1) / 2
    weights = (-1.0) ** np.arange(points) * np.r_[0.5, np.ones(points - 2), 0.5]
    slopes = weights / weights[:, None] / (times[:, None] - times + np.eye(points))
    slopes -= np.diag(slopes.sum(axis=1))
    size = len(present)
    matrix = np.kron(slopes, np.eye(size))
    matrix[:size] = np.kron(np.eye(1, points), present)
    for delay, part in delayed:
        gaps = times + delay
        shares = (gaps == 0).astype(float) if (gaps == 0).any() else weights / gaps
        matrix[:size] += np.kron(shares / shares.sum(), part)
    return matrix
