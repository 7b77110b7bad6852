"""An operator's widths and formulas as numbers, checked."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from neurospec.compiler.numbers import Constant
from neurospec.operators.arrays import Array, is_concrete, namespace
from neurospec.operators.spaces import Image, Pyramid, ShapeError, Space
from neurospec.pieces import LARGE, PIECE, stretches

Kind = TypeVar("Kind", Image, Pyramid)
Variables = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Options:
    value: Callable[[str, Variables], Constant]  # of an option, given its formula's own variables
    space: Callable[[str], Space]  # what the parameters in an option vary over
    samples_per_degree: float | None
    is_even_in: Callable[..., bool]  # whether the formula's form shows it the same with these variables negated

    def resolution(self, image: Image) -> float:
        """Samples a degree."""
        if self.samples_per_degree is None:
            raise ShapeError("widths and frequencies are in degrees, so the spec needs 'samples_per_degree'")
        return self.samples_per_degree / image.spacing

    def numbers(self, name: str, target: Space) -> Array:
        """An option as (channel, band) of the target, with 1 for an axis that it does not vary over."""
        constant, layout = self.value(name, {}), target.layout
        self._check_channels(name, target)
        values = constant.values[0]
        if values.shape[-1] == 1 or constant.bands == layout:
            return values
        if isinstance(layout, Pyramid) and self.space(name).layout == layout:  # as a formula of the scale does
            by_band = values[:, np.cumsum(layout.band_sizes) - 1]
            if not is_concrete(values) or (by_band.repeat(layout.band_sizes, axis=-1) == values).all():
                return by_band
        raise ShapeError(f"its {name} may vary by channel or by a pyramid's band, but not from unit to unit")

    def widths(self, name: str, target: Space) -> Array:
        widths = self.numbers(name, target)
        if is_concrete(widths) and not (widths >= 0).all():
            raise ShapeError(f"the width {name!r} must be a number, and not negative")
        return widths

    def width(self, name: str) -> Array:
        if self.space(name).size > 1:
            raise ShapeError(f"its {name} needs plain numbers, but varies over {self.space(name)}")
        return self.widths(name, Space()).reshape(())

    def formula(self, variables: Variables, target: Space | None = None) -> Array:
        """The formula on a grid, after an axis for the channels of `target`. That is 1 long if they are alike."""
        varies = self.space("formula")
        if varies.layout.size > 1 or (target is None and varies.size > 1):
            raise ShapeError(f"its formula needs plain numbers, but its parameters vary over {varies}")
        self._check_channels("formula", target or varies)
        shape = np.broadcast_shapes(*(np.shape(value) for value in variables.values()))
        spread = {name: np.broadcast_to(values, shape) for name, values in variables.items()}
        if len(shape) < 2 or math.prod(shape) < LARGE:
            return self._on_grid(spread, shape)
        strips = []  # so that each step of the formula stays in cache
        for rows in stretches(shape[0], 1 + PIECE // math.prod(shape[1:])):
            strip = {name: values[rows] for name, values in spread.items()}
            strips.append(self._on_grid(strip, (rows.stop - rows.start, *shape[1:])))
        return namespace(*strips).concatenate(strips, axis=1)

    def _on_grid(self, variables: Variables, shape: tuple[int, ...]) -> Array:
        values = self.value("formula", variables).values[0]
        if is_concrete(values) and not np.isfinite(values).all():
            raise ShapeError("the operator's formula must give one finite number at every point")
        return (values + np.zeros(math.prod(shape))).reshape(-1, *shape)

    def _check_channels(self, name: str, target: Space) -> None:
        channels = self.space(name).channels
        if channels and not target.channels:
            raise ShapeError(
                f"its {name} varies by channel, and it gets {target}. To make channels, give it 'channels'"
            )
        if channels and channels != target.channels:
            raise ShapeError(f"its {name} varies over the channels {channels}, and it acts on {target.channels}")


def layout_of(space: Space, kind: type[Kind], user: str) -> Kind:
    if not isinstance(space.layout, kind):
        raise ShapeError(f"{user} needs {'an image' if kind is Image else 'a pyramid'}, and gets {space}")
    return space.layout
