"""The array primitives of the numpy backend: NumPy's own, except that they also take stand-ins."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.operators.arrays import Array, Arrays
from neurospec.solvers.solver import map_arrays
from neurospec_numpy.native import functions  # noqa: F401, it gives stand-ins NumPy's functions
from neurospec_numpy.native.fourier import Complex, Transforms, is_complex
from neurospec_numpy.native.program import CannotCompileError, Control, Map, walk
from neurospec_numpy.native.tracing import StandIn, Traced, copied, current_block, record, recording, traced, write

LARGEST_INVERSE = 64


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_arrays(found.append, tree)
    return found


def rebuilt(tree: Any, values: Iterator[Any]) -> Any:
    return map_arrays(lambda _: next(values), tree)


def is_traced(tree: Any) -> bool:
    return current_block.get() is not None and any(isinstance(leaf, StandIn) for leaf in leaves(tree))


def _real_leaves(tree: Any) -> list[Any]:
    return [part for leaf in leaves(tree) for part in ((leaf.real, leaf.imag) if is_complex(leaf) else [leaf])]


def _from_real_leaves(tree: Any, parts: list[Any]) -> Any:
    values = iter(parts)

    def joined(leaf: Any) -> Any:
        return Complex(next(values), next(values)) if is_complex(leaf) else next(values)

    return map_arrays(joined, tree)


def _variable_like(value: Any) -> Traced:
    return Traced.empty(np.shape(value), value.dtype if hasattr(value, "dtype") else type(value), is_variable=True)


def _fitted(value: Any, variable: Traced) -> Traced:
    """In NumPy a variable would grow to hold a larger or finer value. In a kernel it would cut that value down."""
    is_finer = np.result_type(value, variable.dtype) != variable.dtype
    if is_finer or np.broadcast_shapes(np.shape(value), variable.shape) != variable.shape:
        raise CannotCompileError("A loop or a branch must keep the shapes and types of its variables.")
    return traced(value, variable.dtype)


def _assign(variables: list[Traced], values: list[Any]) -> None:
    """All at once, so a value that is itself a variable is set aside first."""
    pairs = [(v, _fitted(new, v)) for v, new in zip(variables, values, strict=True) if new is not v]
    pairs = [(variable, copied(new) if new.buffer.is_variable else new) for variable, new in pairs]
    for variable, new in sorted(pairs, key=lambda pair: -pair[0].size):
        write("cast", variable, [new])


def _queues(variables: list[Traced], values: list[Any]) -> list[list[int]]:
    """Runs of variables in which each takes the value of the one before, as a solver's latest vectors do."""
    numbers, follower = {id(variable): k for k, variable in enumerate(variables)}, dict[int, int]()
    for k, (variable, value) in enumerate(zip(variables, values, strict=True)):
        if numbers.get(id(value), k) != k and (value.shape, value.dtype) == (variable.shape, variable.dtype):
            follower.setdefault(numbers[id(value)], k)
    queues = [[k] for k in follower if k not in follower.values()]
    for queue in queues:
        while queue[-1] in follower:
            queue.append(follower[queue[-1]])
    return queues


def _needing_no_copy(loop: Control, variables: list[Traced], first: list[Any], last: list[Any]) -> Iterator[int]:
    """The variables that can stay in the memory of their first values: those left alone, and the tables of `put`."""
    maps = [statement for statement in walk(loop.body) if isinstance(statement, Map)]
    tables = {step.result.buffer for step in maps if step.operation == "scatter"}
    replaced = {step.result.buffer for step in maps if step.operation != "scatter"}.union(*loop.queues)
    for k, (variable, old, new) in enumerate(zip(variables, first, last, strict=True)):
        if new is not variable or variable.buffer in replaced or not isinstance(old, Traced):
            continue
        may_be_shared = old.buffer.parts or old.buffer.is_product  # as a concatenation and its pieces are
        if old.is_contiguous and old.buffer.is_scratch and not (may_be_shared and variable.buffer in tables):
            yield k


@dataclass(frozen=True)
class TraceableArrays(Arrays):
    """A condition holds if it does in any lane, just as `.any()` over a batch would."""

    @property
    def fft(self) -> Any:
        return super().fft if current_block.get() is None else Transforms

    def loop(self, goes_on: Callable[[Any], Array], step: Callable[[Any], Any], start: Any) -> Any:
        while not is_traced(start) and not is_traced(condition := goes_on(start)):
            if not condition:
                return start
            start = step(start)
        first, loop = _real_leaves(start), Control(is_loop=True)
        variables = list(map(_variable_like, first))
        carried = _from_real_leaves(start, variables)
        with recording(loop.other):
            loop.operands = (traced(goes_on(carried), bool).access(()),)
        with recording(loop.body):
            last = _real_leaves(step(carried))
            targets = list(variables)
            for queue in _queues(variables, last):
                loop.queues.append([variables[k].buffer for k in queue])
                targets[queue[0]] = variables[queue[-1]]
                for k in queue[1:]:
                    targets[k] = last[k]
            _assign(targets, last)
        for k in _needing_no_copy(loop, variables, first, last):
            variables[k].buffer.within, variables[k] = (first[k].buffer, first[k].offset), first[k]
        _assign(variables, first)
        record(loop)
        return _from_real_leaves(start, variables)

    def when(self, condition: Array, work: Callable[[], Any], otherwise: Any) -> Any:
        if not is_traced(condition):
            return super().when(condition, work, otherwise)
        branch, old = Control(False, (traced(condition, bool).access(()),)), _real_leaves(otherwise)
        with recording(branch.body):
            new = _real_leaves(work())
            results = [a if a is b else _variable_like(a) for a, b in zip(old, new, strict=True)]
            _assign(results, new)
        with recording(branch.other):
            _assign(results, old)
        record(branch)
        return _from_real_leaves(otherwise, results)

    def overwritten(self, condition: Array, carried: Any, work: Callable[[], Any]) -> Any:
        """As `when`, for values that a kernel's loop carries and that nothing else needs: it changes them in place."""
        branch = Control(False, (traced(condition, bool).access(()),))
        with recording(branch.body):
            _assign(_real_leaves(carried), _real_leaves(work()))
        record(branch)
        return carried

    def put(self, table: Array, row: Array, values: Array) -> Array:
        if not is_traced([table, row, values]):
            return super().put(table, row, values)
        if not (isinstance(table, Traced) and table.buffer.is_variable):
            raise CannotCompileError("A kernel changes only a table that a loop carries.")
        # With the numbers of the samples in the index, the rows are on the next axis.
        rows, row, values = (table[0], row[1][0], values[0]) if isinstance(row, tuple) else (table, row, values)
        row = traced(np.minimum(np.maximum(row, 0), len(rows) - 1), np.int32)
        write("scatter", rows[0], [traced(values, table.dtype), row], reach=rows.layout.strides[0])
        return table

    def summed(self, term: Callable[[Array], Array], count: Array, most: int, zero: Array) -> Array:
        if not is_traced(count):
            return super().summed(term, count, most, zero)
        return self.loop(lambda now: now[0] < count, lambda now: [now[0] + 1, now[1] + term(now[0])], [0, zero])[1]

    def inverse(self, matrices: Array) -> Array:
        """In a kernel, by Gauss-Jordan elimination with partial pivoting."""
        if not is_traced(matrices):
            return super().inverse(matrices)
        if (size := matrices.shape[-1]) > LARGEST_INVERSE:
            raise CannotCompileError("LAPACK inverts so large a matrix faster.")
        rows = np.arange(size, dtype=np.int32)[:, None]

        def eliminated(carried: list[Array]) -> list[Array]:
            k, table = carried
            column = table[:, k][:, None]
            sizes = np.where(rows >= k, abs(column), -1)
            best = np.where(sizes == sizes.max(), rows, size - 1).min()
            row = table[best] / column[best]
            table, column = (np.where(rows == best, values[k], values) for values in (table, column))
            return [k + 1, np.where(rows == k, row, table - column * row)]

        start = [np.int32(0), np.concatenate([matrices[0], np.eye(size, dtype=matrices.dtype)], axis=1)]
        return self.loop(lambda carried: carried[0] < size, eliminated, start)[1][None, :, size:]
