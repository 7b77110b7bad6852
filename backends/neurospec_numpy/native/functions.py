"""NumPy's functions for stand-ins, as far as equations, operators and solvers use them."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import accumulate
from operator import add
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from neurospec_numpy.native import fourier
from neurospec_numpy.native.elementary import COMPOSED
from neurospec_numpy.native.instructions import OPERATIONS
from neurospec_numpy.native.program import REDUCTIONS, Access, CannotCompileError, Product
from neurospec_numpy.native.tracing import FUNCTIONS, StandIn, Traced, apply, copied, record, traced, write

FEW_TERMS = 8  # a product by one row this short is cheaper as a sum, which fuses
FEW_RUNS = 4  # and so is an index of this many ranges, as slices


def _promotion_type(operand: Any) -> Any:
    """A Python number takes on the type of the array that it meets."""
    if hasattr(operand, "dtype") or isinstance(operand, bool):
        return getattr(operand, "dtype", np.dtype(bool))
    return int if isinstance(operand, int) else float


@cache
def _types(function: np.ufunc, kinds: Any) -> tuple[np.dtype, ...]:
    return function.resolve_dtypes((*kinds, None))


def _ufunc(function: np.ufunc, *operands: Any) -> Any:
    name = function.__name__
    if any(map(fourier.is_complex, operands)):
        return fourier.complex_ufunc(name, *operands)
    if function.signature:
        return _matmul(*operands) if name == "matmul" else (operands[0] * operands[1]).sum(axis=-1)
    if name not in OPERATIONS and name not in COMPOSED:
        raise CannotCompileError(f"A kernel has no {name}.")
    kinds: Any = tuple(map(_promotion_type, operands))
    *inner, result = _types(function, kinds)
    typed = [traced(operand, dtype) for operand, dtype in zip(operands, inner, strict=True)]
    if name in COMPOSED:
        return COMPOSED[name](*typed)
    if name not in OPERATIONS or inner[0].kind not in OPERATIONS[name]:
        raise CannotCompileError(f"A kernel has no {name} of {inner[0]}.")
    return apply(name, result, *typed)


def _where(condition: Any, yes: Any, no: Any) -> Traced:
    kinds = map(_promotion_type, (yes, no))
    dtype = np.result_type(*(kind if isinstance(kind, np.dtype) else kind(0) for kind in kinds))
    return apply("where", dtype, traced(condition, bool), traced(yes, dtype), traced(no, dtype))


def _reduce(name: str, values: Traced, axis: Any = None, keepdims: bool = False) -> Traced:
    axes = tuple(range(values.ndim)) if axis is None else normalize_axis_tuple(axis, values.ndim)
    dtype = bool if name in ("any", "all") else int if name == "sum" and values.dtype.kind == "b" else values.dtype
    values, kept = traced(values, dtype), [k for k in range(values.ndim) if k not in axes]
    shape = [1 if k in axes else length for k, length in enumerate(values.shape)]
    if math.prod(shape) < values.size:
        ordered, values = values.transpose(*kept, *axes), Traced.empty(shape, dtype)
        write(name, values.transpose(*kept, *axes), [ordered], ordered.shape)
    return values.reshape(shape if keepdims else [shape[k] for k in kept])


def _mean(values: Traced, axis: Any = None, keepdims: bool = False) -> Traced:
    total = values.sum(axis, keepdims)
    return total / (values.size // total.size)


def _reshape(values: Traced, *shape: Any) -> Traced:
    shape = shape or ((),)
    try:
        return _as_written(values.viewed(values.layout.reshape(*shape, copy=False)))
    except ValueError:  # no strides give this shape
        values = copied(values)
        return values.viewed(values.layout.reshape(*shape))


def _getitem(values: Traced, index: Any) -> Traced:
    index = index if isinstance(index, tuple) else (index,)
    places = [k for k, part in enumerate(index) if isinstance(part, np.ndarray | list | Traced)]
    ellipsis = () if any(part is Ellipsis for part in index) else (...,)
    if not places:
        return _as_written(values.viewed(values.layout[(*index, *ellipsis)]))
    (place, *others), rest = places, [part for k, part in enumerate(index) if k != places[0]]
    if others or not all(isinstance(part, slice) or part is Ellipsis for part in rest):
        raise CannotCompileError("A kernel takes one array in an index, beside slices.")
    is_from_end = any(part is Ellipsis for part in index[:place])
    axis = values.ndim - (len(index) - place) if is_from_end else place
    return _take(values[(*index[:place], slice(None), *index[place + 1 :])], index[place], axis)


def _take(values: Traced, indices: Any, axis: int) -> Traced:
    before = (slice(None),) * axis
    if not isinstance(indices, Traced):
        indices = np.arange(values.shape[axis])[indices]
        runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1) if indices.ndim == 1 else []
        if 0 < len(runs) <= FEW_RUNS:
            return _concatenate([values[(*before, slice(run[0], run[-1] + 1))] for run in runs], axis)
    spread = indices.reshape(*[1] * axis, -1, *[1] * (values.ndim - axis - 1))
    return _take_along_axis(values, spread, axis).reshape(
        *values.shape[:axis], *indices.shape, *values.shape[axis + 1 :]
    )


def _take_along_axis(values: Any, indices: Any, axis: int) -> Traced:
    """An index outside the axis is held to its ends, so that no fault can reach other memory."""
    values = traced(values)
    first = values.viewed(values.layout[(*[slice(None)] * (axis % values.ndim), slice(1))])
    indices = traced(np.minimum(np.maximum(indices, 0), values.shape[axis] - 1), np.int32)
    return apply("gather", values.dtype, first, indices, reach=values.layout.strides[axis])


def _concatenate(parts: Sequence[Any], axis: int = 0) -> Traced:
    dtype = np.result_type(*(part.dtype for part in parts))
    parts = [traced(part, dtype) for part in parts if part.size]
    if len(parts) == 1:
        return parts[0]
    shape, ends = list(parts[0].shape), [0, *accumulate(part.shape[axis] for part in parts)]
    shape[axis] = ends[-1]
    whole = Traced.empty(shape, dtype)
    for part, start, stop in zip(parts, ends, ends[1:], strict=False):
        place = whole.viewed(whole.layout[(*[slice(None)] * (axis % len(shape)), slice(start, stop))])
        is_whole = part.is_contiguous and part.size == part.buffer.size
        if place.is_contiguous and is_whole and part.buffer.is_product and not part.buffer.within:
            part.buffer.within = whole.buffer, place.offset
        else:
            write("cast", place, [part])
        if place.is_contiguous and part.is_contiguous:
            whole.buffer.parts[place.offset, place.size] = part
    return whole


def _as_written(view: Traced) -> Traced:
    """A piece of a concatenation is the array that went into it, so splitting what was joined costs nothing."""
    part = view.buffer.parts.get((view.offset, view.size)) if view.buffer.parts and view.is_contiguous else None
    if part is not None:
        return part.viewed(part.layout.reshape(view.shape))
    return view


def _stack(parts: Sequence[Any], axis: int = 0) -> Any:
    axis %= parts[0].ndim + 1
    return np.concatenate([part.reshape(*part.shape[:axis], 1, *part.shape[axis:]) for part in parts], axis)


def _pad(values: Traced, widths: Any, mode: str = "constant") -> Traced:
    for axis, (before, after) in enumerate(np.broadcast_to(widths, (values.ndim, 2)).tolist()):
        if mode == "constant":
            left, right = ((*values.shape[:axis], n, *values.shape[axis + 1 :]) for n in (before, after))
            values = _concatenate([np.zeros(left, values.dtype), values, np.zeros(right, values.dtype)], axis)
        else:
            values = _take(values, np.pad(np.arange(values.shape[axis]), (before, after), mode), axis)  # type: ignore[call-overload]
    return values


def _matmul(left: Any, right: Any) -> Traced:
    if left.ndim == 1 or right.ndim == 1:
        return (left[None] @ right)[..., 0, :] if left.ndim == 1 else (left @ right[:, None])[..., 0]
    if isinstance(right, np.ndarray) and right.ndim == 2:
        return _product(right.T, left, -1)
    if isinstance(left, np.ndarray) and left.ndim == 2:
        return _product(left, right, -2)
    return (left[..., :, None, :] * right.swapaxes(-1, -2)[..., None, :, :]).sum(axis=-1)


def _product(matrix: np.ndarray, values: Traced, axis: int) -> Traced:
    """`matrix` along one axis."""
    dtype, shape = np.result_type(matrix, values.dtype), list(values.shape)
    matrix, values, shape[axis] = matrix.astype(dtype), traced(values, dtype), len(matrix)

    def layer(array: Traced, k: int) -> Traced:
        return array[(..., slice(k, k + 1), *[slice(None)] * (-1 - axis))]

    if len(matrix) == 1 and matrix.size <= FEW_TERMS:
        return reduce(add, (weight * layer(values, k) for k, weight in enumerate(matrix[0])))
    result = Traced.empty(shape, dtype, is_product=True)
    values = values if values.buffer.is_scratch else copied(values)  # a constant has no lanes
    source, target = (Access(array.buffer, array.offset, (array.layout.strides[axis],)) for array in (values, result))
    record(Product(matrix, target, (source,), *(layer(array, 0).offsets().ravel() for array in (values, result))))
    return result


def _view(name: str) -> Callable[..., Traced]:
    return lambda values, *rest, **options: values.viewed(getattr(values.layout, name)(*rest, **options))


_LINEAR: dict[str, Callable[..., Any]] = {
    **{name: _view(name) for name in ("transpose", "swapaxes", "diagonal")},
    "broadcast_to": lambda values, shape: values.viewed(np.broadcast_to(values.layout, shape)),
    "reshape": _reshape,
    "getitem": _getitem,
    "concatenate": _concatenate,
    "pad": _pad,
    "where": _where,
    "sum": partial(_reduce, "sum"),
}
FUNCTIONS.update({name: partial(_reduce, name) for name in REDUCTIONS})
FUNCTIONS.update({name: fourier.part_by_part(function) for name, function in _LINEAR.items()})
FUNCTIONS.update(
    ufunc=_ufunc,
    mean=_mean,
    stack=_stack,
    take_along_axis=_take_along_axis,
    astype=lambda values, dtype, copy=True: traced(values, dtype),
    round=np.rint,
    conj=np.conjugate,
    angle=lambda values: np.arctan2(values.imag, values.real),
    shape=lambda values: values.shape,
    result_type=lambda *values: np.result_type(*(v.dtype if isinstance(v, StandIn) else v for v in values)),
)
