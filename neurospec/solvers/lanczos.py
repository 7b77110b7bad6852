"""Bounds on the eigenvalues of a symmetric operator, matrix-free.

Lanczos's method finds eigenvalues from inside. What makes a bound of them is the next Lanczos polynomial: its value
at a point says how much an eigenvector there would have been magnified, had the random start held any of it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from neurospec.operators.algebra import Operator
from neurospec.pieces import unitwise

EXACT_SIZE = 256
MAX_STEPS = 60
MISS_ODDS = 1e4  # against overlooking an eigenvalue


@dataclass(frozen=True)
class Spectrum:
    values: np.ndarray  # increasing
    lengths: np.ndarray | None  # of each new Lanczos vector, or None if the values are exact
    size: int

    def is_below(self, bound: float) -> bool:
        """Whether it is sure that no eigenvalue reaches `bound`."""
        if self.lengths is None or not self.values[-1] < bound:
            return bool(self.values[-1] < bound)
        magnified = np.log((bound - self.values) / np.maximum(self.lengths, 1e-30)).sum()
        return len(self.values) > 2 and bool(magnified > np.log(MISS_ODDS * np.sqrt(self.size)))


def spectra(act: Callable[[np.ndarray], np.ndarray], shape: tuple[int, int], dtype: type) -> Iterator[Spectrum]:
    """Ever better estimates. They stop early if the operator, on arrays (..., 1, channel, unit), is not finite."""
    size = shape[0] * shape[1]
    if size <= EXACT_SIZE:
        matrix = act(np.eye(size, dtype=dtype).reshape(size, 1, *shape)).reshape(size, size)
        if np.isfinite(matrix).all():
            yield Spectrum(np.linalg.eigvalsh(matrix.astype(float)), None, size)
        return
    vector: np.ndarray = np.random.default_rng(0).standard_normal((1, *shape)).astype(dtype)
    vector /= np.linalg.norm(vector)
    previous, diagonal, lengths = np.zeros_like(vector), [], [0.0]
    for _ in range(MAX_STEPS):
        fresh = _less(act(vector), lengths[-1], previous)
        diagonal.append(float(np.vdot(fresh, vector)))
        fresh = _less(fresh, diagonal[-1], vector)
        lengths.append(float(np.linalg.norm(fresh)))
        if not np.isfinite(lengths[-1]):
            return
        yield Spectrum(np.linalg.eigvalsh(np.diag(diagonal) + np.diag(lengths[1:-1], -1)), np.array(lengths[1:]), size)
        fresh /= max(lengths[-1], 1e-30)
        previous, vector = vector, fresh


def _less(vector: np.ndarray, amount: float, other: np.ndarray) -> np.ndarray:
    return unitwise(lambda first, second: first - amount * second, vector, other)


def symmetric_part(operator: Operator, vector: np.ndarray) -> np.ndarray:
    return unitwise(lambda there, back: (there + back) / 2, operator.apply(vector), operator.adjoint(vector))


def skew_part(operator: Operator, vector: np.ndarray) -> np.ndarray:
    return unitwise(lambda there, back: (there - back) / 2, operator.apply(vector), operator.adjoint(vector))


def eigenvalue_bounds(
    act: Callable[[np.ndarray], np.ndarray], shape: tuple[int, int], dtype: type, steps: int
) -> tuple[float, float] | None:
    """A bound below every eigenvalue and one above, after this many steps. None if the operator is not finite."""
    for spectrum in list(islice(spectra(act, shape, dtype), steps))[-1:]:
        ends = []
        for side in (Spectrum(-spectrum.values[::-1], spectrum.lengths, spectrum.size), spectrum):
            gaps = (np.abs(side.values).max() + 1e-30) * np.geomspace(1e-4, 10, 60)
            ends.append(next((float(bound) for bound in side.values[-1] + gaps if side.is_below(bound)), None))
        if ends[0] is not None and ends[1] is not None:
            return -ends[0], ends[1]
    return None
