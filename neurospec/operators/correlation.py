"""Kernels that slide over an image, by products along its axes or by the Fourier transform: whichever is less work."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from operator import add

import numpy as np

from neurospec.operators.algebra import Operator
from neurospec.operators.arrays import Array, Arrays, is_concrete, namespace
from neurospec.operators.edges import Edges, Extension, Margin, axis_matrix, period, wrapped
from neurospec.operators.parts import by_channel
from neurospec.operators.separable import BLOCK, LONG_AXIS, AxisMap
from neurospec.operators.spaces import Image, Space

Term = tuple[Array, Array]  # what acts down the rows, and what acts across the columns
# Work for each pixel, counted in the multiplications of a matrix product.
TERM_OVERHEAD, TRANSFORM_WORK = 40, 120
FEW_ROWS = 9


class SeparableSum(Operator):
    """Σ A · image · Bᵀ over pairs of matrices, in every channel."""

    def __init__(self, terms: Sequence[tuple[AxisMap, AxisMap]], source: Space, target: Space) -> None:
        self.terms, self.source, self.target = tuple(terms), source, target
        blocks = (block for term in terms for factor in term for block in factor.blocks)
        self.has_no_negative_weights = all(is_concrete(block) and (block >= 0).all() for block in blocks)

    def apply(self, values: Array) -> Array:
        return reduce(add, (_both_axes(rows, columns, values) for rows, columns in self.terms))

    def adjoint(self, values: Array) -> Array:
        return reduce(add, (_both_axes(rows.T, columns.T, values) for rows, columns in self.terms))

    def diagonal(self) -> Array:
        if self.source != self.target:
            return None
        own_weights = (rows.diagonal()[:, None] * columns.diagonal() for rows, columns in self.terms)
        return reduce(add, own_weights).reshape(1, 1, -1)


def _both_axes(rows: AxisMap, columns: AxisMap, values: Array) -> Array:
    across = columns.along_columns(values.reshape(-1, columns.shape[1]))
    return rows.along_rows(across.reshape(-1, rows.shape[1], columns.shape[0])).reshape(*values.shape[:-1], -1)


def separable(terms: Sequence[Sequence[Term]], source: Space, target: Space, edges: Edges, arrays: Arrays) -> Operator:
    """Kernels that are sums of outer products of centred taps: one sum for all channels, or one for each."""
    image = source.layout
    assert isinstance(image, Image)

    def summed(own: Sequence[Term], space: Space) -> Operator:
        maps = [
            [AxisMap.banded(axis_matrix(t, n, edges), arrays) for t, n in zip(term, image.shape, strict=True)]
            for term in own
        ]
        return SeparableSum([(rows, columns) for rows, columns in maps], space, space)

    if len(terms) == 1 and source == target:
        return summed(terms[0], source)
    return by_channel([summed(own, Space(image)) for own in terms], source, target)


class FourierCorrelation(Operator):
    """Kernels (channel, row, column) of any rank. A source without channels is transformed once for them all."""

    def __init__(self, kernels: Array, source: Space, target: Space, edges: Edges, arrays: Arrays) -> None:
        image = source.layout
        assert isinstance(image, Image)
        self.source, self.target, self.image, self.arrays = source, target, image, arrays
        self.margins = _margins(image, kernels.shape[1:], edges)
        self.extension = Extension(source, image, self.margins, edges, arrays)
        self.shape = rows, columns = self.extension.extended.shape
        around = wrapped(wrapped(kernels, columns).swapaxes(1, 2), rows).swapaxes(1, 2)
        gains = namespace(kernels).fft.rfft2(around).conj().astype(np.result_type(arrays.dtype, 1j))
        # One channel at a time, so that a large bank's spectra need not be held together.
        self.gains = [gains[index % len(gains)] for index in range(target.shape[0])]

    def apply(self, values: Array) -> Array:
        fft, (top, _), (left, _) = self.arrays.fft, *self.margins
        spectra = fft.rfft2(self.extension.apply(values).reshape(-1, self.source.shape[0], *self.shape))
        filtered = []
        for index, gain in enumerate(self.gains):
            images = fft.irfft2(spectra[:, index % spectra.shape[1]] * gain, s=self.shape)
            filtered.append(images[:, None, top : top + self.image.rows, left : left + self.image.columns])
        return self.arrays.xp.concatenate(filtered, axis=1).reshape(*values.shape[:-2], *self.target.shape)

    def adjoint(self, values: Array) -> Array:
        fft, xp = self.arrays.fft, self.arrays.xp
        images = values.reshape(-1, len(self.gains), *self.image.shape)
        spectra = (
            fft.rfft2(xp.pad(images[:, index : index + 1], [(0, 0), (0, 0), *self.margins])) * gain.conj()
            for index, gain in enumerate(self.gains)
        )
        together = xp.concatenate(list(spectra), axis=1) if self.source.channels else reduce(add, spectra)
        extended = fft.irfft2(together, s=self.shape)
        return self.extension.adjoint(extended.reshape(*values.shape[:-2], *self.extension.target.shape))


def _margins(image: Image, kernel_shape: Sequence[int], edges: Edges) -> list[Margin]:
    """Room for a kernel, up to a length that transforms quickly, or else one period of the extended image."""
    from scipy.fft import next_fast_len

    margins = []
    for length, taps in zip(image.shape, kernel_shape, strict=True):
        repeat, reach = period(length, edges), taps // 2
        before = 0 if repeat is None else reach  # one blank margin serves both sides
        padded = next_fast_len(before + length + reach, real=True)
        margins.append((0, repeat - length) if repeat and repeat <= padded else (before, padded - length - before))
    return margins


def correlation(
    kernels: Array, source: Space, target: Space, edges: Edges, arrays: Arrays, is_pool: bool | None = None
) -> Operator:
    """Weigh each pixel's neighbourhood by a kernel.

    A kernel with no negative weight is applied as a sum of such terms. Any other way could round a pooled energy to
    below 0, and its root to NaN.

    Args:
        kernels: (channel, row, column), with odd sides. One kernel serves every channel.
        is_pool: whether their signs must be kept in that way. By default their values decide, if a backend shows them.
    """
    if not is_concrete(kernels):
        if not is_pool and kernels.shape[1] > FEW_ROWS:
            return FourierCorrelation(kernels, source, target, edges, arrays)
        places = np.eye(kernels.shape[1])
        return separable([list(zip(places, kernel, strict=True)) for kernel in kernels], source, target, edges, arrays)
    accuracy = 0.1 * arrays.truncation
    kernels = _trimmed(kernels, accuracy)
    most = _affordable_terms(kernels.shape[1:], source, target, edges)
    are_pools = [is_pool is not False and bool((kernel >= 0).all()) for kernel in kernels]
    terms = []
    for kernel, keeps_sign in zip(kernels, are_pools, strict=True):
        found = _low_rank(kernel, 1 if keeps_sign else most, accuracy)
        if found is None and not any(are_pools):
            return FourierCorrelation(kernels, source, target, edges, arrays)
        terms.append(found or _distinct_rows(kernel))
    return separable(terms, source, target, edges, arrays)


def _trimmed(kernels: np.ndarray, accuracy: float) -> np.ndarray:
    """Without the outer rows and columns whose weight is negligible in every kernel."""
    for axis in (1, 2):
        weights = np.abs(kernels).sum(axis=3 - axis)
        outer = np.cumsum(weights + weights[:, ::-1], axis=1)[:, : weights.shape[1] // 2]
        spare = (outer <= 0.1 * accuracy * weights.sum(axis=1, keepdims=True)).all(axis=0).sum()
        kernels = kernels.take(np.arange(spare, weights.shape[1] - spare), axis)
    return kernels


def _affordable_terms(kernel_shape: Sequence[int], source: Space, target: Space, edges: Edges) -> int:
    image = source.layout
    assert isinstance(image, Image)
    margins = _margins(image, kernel_shape, edges)
    area = prod(length + sum(margin) for length, margin in zip(image.shape, margins, strict=True)) / image.size
    sides = zip(image.shape, kernel_shape, strict=True)
    term = TERM_OVERHEAD + sum(min(length, BLOCK + taps) if length > LONG_AXIS else length for length, taps in sides)
    return int(TRANSFORM_WORK * area * (1 + source.shape[0] / target.shape[0]) / term)


def _low_rank(kernel: np.ndarray, most: int, accuracy: float) -> list[Term] | None:
    """At most `most` terms, by elimination with full pivoting. The first has the signs of the kernel's own entries."""
    rest, terms = kernel, []
    for _ in range(most):
        row, column = np.unravel_index(np.abs(rest).argmax(), rest.shape)
        terms.append((rest[:, column] / (rest[row, column] or 1), rest[row]))
        rest = rest - np.outer(*terms[-1])
        if np.abs(rest).sum() <= accuracy * np.abs(kernel).sum():
            return terms
    return None


def _distinct_rows(kernel: np.ndarray) -> list[Term]:
    rows, which = np.unique(kernel, axis=0, return_inverse=True)
    return [((which.ravel() == index).astype(float), row) for index, row in enumerate(rows) if row.any()]
