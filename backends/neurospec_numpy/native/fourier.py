"""Complex stand-ins, and Fourier and cosine transforms as products by their matrices.

Across lanes, a product runs near the processor's peak, which on a patch beats a fast transform.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import scipy

from neurospec_numpy.native.program import CannotCompileError
from neurospec_numpy.native.tracing import StandIn

LONGEST_SIDE = 128


class Complex(StandIn):
    def __init__(self, real: Any, imag: Any) -> None:
        self.shape = np.broadcast_shapes(np.shape(real), np.shape(imag))
        self.real, self.imag = (
            part if part.shape == self.shape else np.broadcast_to(part, self.shape) for part in (real, imag)
        )
        self.dtype = np.result_type(real.dtype, 1j)


def is_complex(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(is_complex, value))
    return isinstance(value, complex) or (hasattr(value, "dtype") and value.dtype.kind == "c")


def _parts(value: Any) -> tuple[Any, Any]:
    if is_complex(value):
        return value.real, value.imag
    return value, np.zeros(value.shape, value.dtype) if hasattr(value, "dtype") else 0.0


def part_by_part(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that is linear in its complex arguments."""

    def part(value: Any, which: int) -> Any:
        if not is_complex(value):
            return value
        return [_parts(item)[which] for item in value] if isinstance(value, list) else _parts(value)[which]

    def either(*arguments: Any, **options: Any) -> Any:
        if not any(map(is_complex, arguments)):
            return function(*arguments, **options)
        return Complex(*(function(*(part(value, which) for value in arguments), **options) for which in (0, 1)))

    return either


def complex_ufunc(name: str, first: Any, second: Any = None) -> Any:
    (a, b), (c, d) = _parts(first), _parts(second)
    match name:
        case "add" | "subtract":
            return Complex(getattr(np, name)(a, c), getattr(np, name)(b, d))
        case "multiply" | "divide" if not is_complex(second):
            return Complex(getattr(np, name)(a, c), getattr(np, name)(b, c))
        case "multiply":
            return Complex(a * c - b * d, a * d + b * c) if is_complex(first) else Complex(a * c, a * d)
        case "divide":
            size = abs(second)
            return first * Complex(c / size, -d / size) / size
        case "conjugate":
            return Complex(a, -b)
        case "absolute":  # in double precision, where the squares cannot overflow
            return np.sqrt(sum(part.astype(float) * part for part in (a, b))).astype(a.dtype)
    raise CannotCompileError(f"A kernel has no complex {name}.")


@cache
def _matrix(transform: str, length: int, dtype: np.dtype) -> np.ndarray:
    """Real parts come before imaginary ones. Along rows they alternate instead, on the side that faces the columns."""
    if length > LONGEST_SIDE:
        raise CannotCompileError("So long a transform is quicker outside a kernel.")
    if transform == "irfft":
        half = np.eye(length // 2 + 1)
        matrix = scipy.fft.irfft(np.hstack([half, 1j * half]), length, axis=0)
    else:
        matrix = getattr(scipy.fft, transform)(np.eye(length), axis=0)
    if transform == "rfft":
        matrix = np.vstack([matrix.real, matrix.imag])
    elif transform in ("fft", "ifft"):
        blocks = np.array([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])
        matrix = blocks.transpose((0, 2, 3, 1) if transform == "fft" else (2, 0, 1, 3)).reshape(2 * length, -1)
    return np.where(abs(matrix) < 1e-15 * abs(matrix).max(), 0, matrix).astype(dtype)


class Transforms:
    """SciPy's transforms, which also take stand-ins."""

    @staticmethod
    def rfft2(images: Any, **options: Any) -> Any:
        if not isinstance(images, StandIn):
            return scipy.fft.rfft2(images, **options)
        _require_plain(options)
        (*lead, rows, columns), dtype = images.shape, images.dtype
        across = (images @ _matrix("rfft", columns, dtype).T).reshape(*lead, 2 * rows, -1)
        spectrum = _matrix("fft", rows, dtype) @ across
        return Complex(spectrum[..., :rows, :], spectrum[..., rows:, :])

    @staticmethod
    def irfft2(spectrum: Any, s: Sequence[int], **options: Any) -> Any:
        if not isinstance(spectrum, Complex):
            return scipy.fft.irfft2(spectrum, s, **options)
        (rows, columns), dtype = s, spectrum.real.dtype
        _require_plain(options or spectrum.shape[-2:] != (rows, columns // 2 + 1))
        down = _matrix("ifft", rows, dtype) @ np.concatenate([spectrum.real, spectrum.imag], axis=-2)
        return down.reshape(*spectrum.shape[:-1], -1) @ _matrix("irfft", columns, dtype).T

    @staticmethod
    def dctn(images: Any, axes: Sequence[int], **options: Any) -> Any:
        return _cosine("dct", images, axes, options)

    @staticmethod
    def idctn(images: Any, axes: Sequence[int], **options: Any) -> Any:
        return _cosine("idct", images, axes, options)


def _cosine(transform: str, images: Any, axes: Sequence[int], options: dict[str, Any]) -> Any:
    if not isinstance(images, StandIn):
        return getattr(scipy.fft, f"{transform}n")(images, axes=axes, **options)
    _require_plain(options or [axis % images.ndim - images.ndim for axis in axes] != [-2, -1])
    down, across = (_matrix(transform, length, images.dtype) for length in images.shape[-2:])
    return down @ (images @ across.T)


def _require_plain(is_unusual: Any) -> None:
    if is_unusual:
        raise CannotCompileError("A kernel transforms the last two axes, at their own length.")
