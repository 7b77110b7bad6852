"""A solver's own element-wise arithmetic as a tape, so that a backend fuses it as it does a user's equations."""

from collections.abc import Callable, Mapping
from typing import Any

from sympy import Expr, Symbol

from neurospec.compiler.lowering import Lowering
from neurospec.compiler.tape import Function, Tape
from neurospec.operators.arrays import Array, Arrays
from neurospec.operators.spaces import Space, Units
from neurospec.symbolic.node import Node
from neurospec.symbolic.primitives import symbol

Compile = Callable[[Tape], Function]


class Formula:
    """`function` takes symbols and gives an expression. The formula is then called with arrays in their place.

    Each array is (sample, size), or (sample,) for a value that a sample's units share.
    """

    def __init__(self, function: Callable[..., Expr], arrays: Arrays, compile: Compile) -> None:
        self.function, self.arrays, self.compile = function, arrays, compile
        self._compiled: dict[tuple[int, ...], Function] = {}

    def __call__(self, *values: Array) -> Array:
        fields = [value.astype(self.arrays.dtype, copy=False).reshape(len(value), 1, -1) for value in values]
        sizes = tuple(field.shape[-1] for field in fields)
        if sizes not in self._compiled:
            names = [symbol(f"v{k}") for k in range(len(sizes))]
            context: Any = _Plain(self.arrays, dict(zip(names, sizes, strict=True)))
            self._compiled[sizes] = self.compile(Lowering(context, names).tape([self.function(*names)]))
        return self._compiled[sizes](*fields)[0][:, 0]


class _Plain:
    """What lowering needs to know of symbols that belong to no node."""

    node = Node("", {}, {}, {}, {}, {}, {}, {}, {})

    def __init__(self, arrays: Arrays, sizes: Mapping[Symbol, int]) -> None:
        self.arrays, self.sizes = arrays, sizes

    def space(self, name: Symbol) -> Space:
        return Space(Units(self.sizes[name]))
