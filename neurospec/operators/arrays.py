"""The few array primitives that operators, equations and solvers are written in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from neurospec.pieces import LARGE, in_pieces, stretches

Array = Any  # NumPy's, or a backend's own
Carried = TypeVar("Carried")
_CONCRETE = np.ndarray, np.generic, float, int


@dataclass(frozen=True)
class Arrays:
    """NumPy at one precision. A backend with other arrays overrides `xp`, `fft` and the control flow."""

    dtype: type[np.floating] = np.float64
    stacks_blocks = False  # whether a banded matrix is one batched product, and not one product for each block

    @property
    def xp(self) -> Any:
        """A namespace like NumPy's."""
        return np

    @property
    def fft(self) -> Any:
        """A namespace with SciPy's rfft2, irfft2, dctn and idctn."""
        import scipy.fft

        return scipy.fft

    @property
    def truncation(self) -> float:
        """The relative error that an operator may trade for speed."""
        return 1e-5 if self.dtype is np.float32 else 1e-13

    @property
    def tiny(self) -> float:
        """What keeps a divisor from 0. Its product with a tolerance does not underflow."""
        return float(np.finfo(self.dtype).tiny / np.finfo(self.dtype).eps)

    def is_for_pieces(self, units: int) -> bool:
        """Whether fields with this many units are NumPy's own, and so large that operators should cut them up."""
        return self.xp is np and units >= LARGE

    def constant(self, values: Array) -> Array:
        if not is_concrete(values):
            return values.astype(self.dtype)
        values = np.asarray(values)
        # A Gaussian's far tail would make subnormal products, which are slow.
        return np.array(np.where(np.abs(values) < np.finfo(self.dtype).tiny, 0, values), self.dtype, order="C")

    def dot(self, first: Array, second: Array) -> Array:
        """Over the last axis."""
        if not self.is_for_pieces(first.shape[-1]):
            return self.xp.vecdot(first, second)
        parts = in_pieces(lambda units: np.vecdot(first[..., units], second[..., units]), stretches(first.shape[-1]))
        return np.sum(parts, axis=0)

    def largest(self, values: Array) -> Array:
        """Over the last axis."""
        if not self.is_for_pieces(values.shape[-1]):
            return values.max(axis=-1)
        return np.max(in_pieces(lambda units: values[..., units].max(axis=-1), stretches(values.shape[-1])), axis=0)

    def loop(self, goes_on: Callable[[Carried], Array], step: Callable[[Carried], Carried], start: Carried) -> Carried:
        """A while loop that a backend can trace. What it carries keeps its shapes."""
        while goes_on(start):
            start = step(start)
        return start

    def when(self, condition: Array, work: Callable[[], Carried], otherwise: Carried) -> Carried:
        """An if statement that a backend can trace."""
        return work() if condition else otherwise

    def row(self, table: Array, row: Array) -> Array:
        """`table[row]`, where the table may be known and the row traced."""
        return table[row]

    def put(self, table: Array, row: Array, values: Array) -> Array:
        """`table` with one row replaced. The table that was given may not be used again."""
        table[row] = values
        return table

    def summed(self, term: Callable[[Array], Array], count: Array, most: int, zero: Array) -> Array:
        """term(0) + ... + term(count - 1), as a loop that a backend can differentiate. Up to `most`, the rest are 0."""
        return sum(map(term, range(count)), zero)

    def with_slope_of(self, value: Array, twin: Callable[[], Array]) -> Array:
        """`value`. A backend that differentiates takes its slope from the equal value that `twin` gives."""
        return value

    def with_slopes(self, function: Callable[..., Array], slope: Callable[..., Array]) -> Callable[..., Array]:
        """An element-wise function. A backend takes slope(k, *arguments) for its slope by argument k."""
        return function

    def inverse(self, matrices: Array) -> Array:
        """The inverse of each of (sample, n, n), or NaN."""
        try:
            return np.linalg.inv(matrices)
        except np.linalg.LinAlgError:
            return np.array([self.inverse(matrix) for matrix in matrices]) if matrices.ndim > 2 else np.nan * matrices

    def detached(self, values: Carried) -> Carried:
        """The same values, through which no gradient passes."""
        return values


DOUBLE = Arrays(np.float64)


def is_concrete(values: Array) -> bool:
    """False for a parameter that a backend is differentiating by. Nothing may branch on its value."""
    return isinstance(values, _CONCRETE)


def namespace(*values: Array) -> Any:
    for value in values:
        if not isinstance(value, _CONCRETE):
            return value.__array_namespace__()
    return np
