"""What an operator is, and how operators combine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from operator import add, mul

import numpy as np

from neurospec.operators.arrays import Array, namespace
from neurospec.operators.spaces import Space, Units
from neurospec.pieces import unitwise


class Operator(ABC):
    """A linear map on arrays (..., channel, unit).

    A Jacobian differs from sample to sample. Its arrays have a sample axis just before the channel's.
    """

    source: Space
    target: Space
    has_no_negative_weights = False  # where its structure shows this

    @abstractmethod
    def apply(self, values: Array) -> Array: ...

    @abstractmethod
    def adjoint(self, values: Array) -> Array: ...

    def diagonal(self) -> Array:
        """The entries on the diagonal, where the structure gives them cheaply, or else None."""
        return None

    def dense(self, dtype: type[np.floating] = np.float64) -> np.ndarray:
        """The matrices (sample, target, source), with one sample if the operator is the same for all."""
        by_rows = self.target.size < self.source.size
        space, act = (self.target, self.adjoint) if by_rows else (self.source, self.apply)
        matrices = np.empty(0)
        step = max(1, 2**20 // max(self.source.size, self.target.size))
        for start in range(0, space.size, step):
            count = min(step, space.size - start)
            images = act(np.eye(count, space.size, start, dtype).reshape(count, 1, *space.shape))
            images = images.reshape(*images.shape[:2], -1)
            if not start:
                matrices = np.empty((images.shape[1], space.size, images.shape[2]), dtype)
            matrices[:, start : start + count] = images.swapaxes(0, 1)
        return matrices if by_rows else matrices.swapaxes(1, 2)


class SelfAdjoint(Operator):
    def adjoint(self, values: Array) -> Array:
        return self.apply(values)


class Adjoint(Operator):
    def __init__(self, of: Operator) -> None:
        self.of, self.source, self.target = of, of.target, of.source
        self.has_no_negative_weights = of.has_no_negative_weights

    def apply(self, values: Array) -> Array:
        return self.of.adjoint(values)

    def adjoint(self, values: Array) -> Array:
        return self.of.apply(values)

    def diagonal(self) -> Array:
        return self.of.diagonal()


def spread(values: Array, space: Space) -> Array:
    """Broadcast to every channel and unit of a space."""
    if values.shape[-2:] == space.shape:
        return values
    return namespace(values).broadcast_to(values, (*values.shape[:-2], *space.shape))


class Diagonal(Operator):
    """Multiplies unit by unit. A smaller source is broadcast, so the adjoint sums."""

    def __init__(self, values: Array, source: Space, target: Space) -> None:
        self.values, self.source, self.target = values, source, target

    def apply(self, values: Array) -> Array:
        return spread(unitwise(mul, self.values, values), self.target)

    def adjoint(self, values: Array) -> Array:
        summed = tuple(axis for axis in (-2, -1) if self.source.shape[axis] < self.target.shape[axis])
        scaled = unitwise(mul, self.values, values)
        return scaled.sum(summed, keepdims=True) if summed else scaled

    def diagonal(self) -> Array:
        return spread(self.values, self.target) if self.source.shape == self.target.shape else None


class Total(Operator):
    """The sum or the mean over units, in each channel."""

    has_no_negative_weights = True

    def __init__(self, source: Space, average: bool) -> None:
        self.source, self.target = source, Space(channels=source.channels)
        self.weight = 1 / source.layout.size if average else 1.0

    def apply(self, values: Array) -> Array:
        return values.sum(-1, keepdims=True) * self.weight

    def adjoint(self, values: Array) -> Array:
        return spread(values * self.weight, self.source)


class Sum(Operator):
    def __init__(self, parts: Sequence[Operator]) -> None:
        self.parts = tuple(parts)
        self.source, self.target = parts[0].source, parts[0].target

    def apply(self, values: Array) -> Array:
        return reduce(partial(unitwise, add), (part.apply(values) for part in self.parts))

    def adjoint(self, values: Array) -> Array:
        return reduce(partial(unitwise, add), (part.adjoint(values) for part in self.parts))

    def diagonal(self) -> Array:
        terms = [part.diagonal() for part in self.parts]
        return None if any(term is None for term in terms) else reduce(add, terms)


class Product(Operator):
    """As written in mathematics: the last part acts first."""

    def __init__(self, parts: Sequence[Operator]) -> None:
        self.parts: tuple[Operator, ...] = tuple(
            factor for part in parts for factor in (part.parts if isinstance(part, Product) else [part])
        )
        self.source, self.target = parts[-1].source, parts[0].target

    def apply(self, values: Array) -> Array:
        return reduce(lambda current, part: part.apply(current), reversed(self.parts), values)

    def adjoint(self, values: Array) -> Array:
        return reduce(lambda current, part: part.adjoint(current), self.parts, values)

    def diagonal(self) -> Array:
        if sum(not isinstance(part, Diagonal) for part in self.parts) > 1:
            return None
        factors = [part.diagonal() for part in self.parts]
        return None if any(factor is None for factor in factors) else reduce(mul, factors)


class Stack:
    """Several fields laid end to end."""

    def __init__(self, spaces: Sequence[Space]) -> None:
        self.spaces = tuple(spaces)
        self.ends = [0, *accumulate(space.size for space in spaces)]
        self.size = self.ends[-1]
        self.space = spaces[0] if len(spaces) == 1 else Space(Units(self.size))
        self._places = [(*ends, space.shape) for ends, space in zip(pairwise(self.ends), spaces, strict=True)]

    def split(self, flat: Array) -> list[Array]:
        """From (..., size) to each field's (..., channel, unit)."""
        lead = flat.shape[:-1]
        return [flat[..., start:stop].reshape(lead + shape) for start, stop, shape in self._places]

    def join(self, fields: Sequence[Array], lead: tuple[int, ...]) -> Array:
        xp, flat = namespace(*fields), []
        for field, (start, stop, shape) in zip(fields, self._places, strict=True):
            full = field if field.shape == lead + shape else xp.broadcast_to(field, lead + shape)
            flat.append(full.reshape(*lead, stop - start))
        return flat[0] if len(flat) == 1 else xp.concatenate(flat, axis=-1)


class Blocks(Operator):
    """A matrix of operators between stacks. None is a block of zeros."""

    def __init__(self, entries: Sequence[Sequence[Operator | None]], rows: Stack, columns: Stack) -> None:
        self.entries, self.rows, self.columns = entries, rows, columns
        self.source, self.target = columns.space, rows.space

    def apply(self, values: Array) -> Array:
        return self._act(values, self.entries, "apply", self.columns, self.rows)

    def adjoint(self, values: Array) -> Array:
        return self._act(values, list(zip(*self.entries, strict=True)), "adjoint", self.rows, self.columns)

    def diagonal(self) -> Array:
        if self.rows.spaces != self.columns.spaces:
            return None
        own = [row[index] for index, row in enumerate(self.entries)]
        fields = [entry.diagonal() if entry else np.zeros((1, 1, 1)) for entry in own]
        if any(field is None for field in fields):
            return None
        lead = (max(map(len, fields)),)
        return self.rows.join(fields, lead).reshape(*lead, *self.target.shape)

    @staticmethod
    def _act(values: Array, entries: Sequence[Sequence[Operator | None]], how: str, given: Stack, made: Stack) -> Array:
        fields = given.split(values.reshape(*values.shape[:-2], -1))
        zero = 0 * values[..., :1, :1]
        sums = [
            sum((getattr(entry, how)(field) for entry, field in zip(row, fields, strict=True) if entry), zero)
            for row in entries
        ]
        lead = np.broadcast_shapes(*(field.shape[:-2] for field in sums))
        return made.join(sums, lead).reshape(*lead, *made.space.shape)
