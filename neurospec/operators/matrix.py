"""Explicit matrices, over units or over channels."""

from neurospec.operators.algebra import Operator
from neurospec.operators.arrays import Array, Arrays
from neurospec.operators.spaces import ShapeError, Space, Units


class Matrix(Operator):
    def __init__(self, values: Array, source: Space, arrays: Arrays) -> None:
        rows, columns = values.shape
        if source.layout.size != columns:
            raise ShapeError(f"a {rows}×{columns} matrix needs {columns} units, and gets {source}")
        self.values = arrays.constant(values)
        self.source, self.target = source, Space(Units(rows), source.channels)

    def apply(self, values: Array) -> Array:
        return (values.reshape(-1, values.shape[-1]) @ self.values.T).reshape(*values.shape[:-1], -1)

    def adjoint(self, values: Array) -> Array:
        return (values.reshape(-1, values.shape[-1]) @ self.values).reshape(*values.shape[:-1], -1)

    def diagonal(self) -> Array:
        return self.values.diagonal()[None, None] if self.source.size == self.target.size else None


class ChannelMatrix(Operator):
    def __init__(self, values: Array, source: Space, channels: tuple[str | float, ...], arrays: Arrays) -> None:
        rows, columns = values.shape
        if len(source.channels) != columns:
            raise ShapeError(f"a {rows}×{columns} matrix over channels needs {columns} channels, and gets {source}")
        if len(channels) != rows:
            raise ShapeError(f"a matrix of {rows} rows makes {rows} channels, but {len(channels)} are named")
        self.values = arrays.constant(values)
        self.source, self.target = source, Space(source.layout, channels)

    def apply(self, values: Array) -> Array:
        return self.values @ values

    def adjoint(self, values: Array) -> Array:
        return self.values.T @ values
