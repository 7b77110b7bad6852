"""Builds each type of operator that a spec can name, for the field that it is applied to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from neurospec.operators.algebra import Diagonal, Operator, Product, Total
from neurospec.operators.arrays import Array, Arrays, is_concrete
from neurospec.operators.band_interaction import BandInteraction
from neurospec.operators.crop import Crop
from neurospec.operators.filters import FrequencyFilter, frequencies, require_even
from neurospec.operators.matrix import ChannelMatrix, Matrix
from neurospec.operators.pyramid import SteerablePyramid
from neurospec.operators.separable import GaussianPool
from neurospec.operators.spaces import Image, Pyramid, ShapeError, Space, Units
from neurospec.spec import schema

MAX_FORMULA_SIZE = 8192
Kind = TypeVar("Kind", Image, Pyramid)


@dataclass(frozen=True)
class Recipe:
    spec: schema.Primitive
    option: Callable[[str, Mapping[str, np.ndarray]], Array]  # an option's value, given its formula's own variables
    matrix: Array | None
    samples_per_degree: float | None

    def source_of(self, target: Space) -> Space:
        """For `A.T @ v`: the field that A would have to be applied to."""
        if self.matrix is not None and getattr(self.spec, "channels", None):
            return Space(target.layout, tuple(map(str, range(self.matrix.shape[1]))))
        if self.matrix is not None:
            return Space(Units(self.matrix.shape[1]), target.channels)
        if isinstance(self.spec, schema.SteerablePyramid):
            return Space(_layout(target, Pyramid, "the adjoint of a pyramid").image, target.channels)
        if isinstance(self.spec, schema.Crop):
            raise ShapeError("a crop has no .T here, since nothing says how large the image was")
        return target

    def build(self, source: Space, arrays: Arrays) -> Operator:
        match self.spec:
            case schema.Matrix(channels=channels):
                values = self._by_formula(source, bool(channels)) if self.matrix is None else self.matrix
                return (
                    ChannelMatrix(values, source, tuple(channels), arrays)
                    if channels
                    else Matrix(values, source, arrays)
                )
            case schema.Gaussian():
                image = _layout(source, Image, "a Gaussian pool")
                return GaussianPool(self._width("sigma") * self._resolution(), source, image, arrays)
            case schema.Filter(edges=edges):
                return self._filter(source, edges == "mirror", arrays)
            case schema.Crop(shape=shape):
                return Crop(source, _layout(source, Image, "a crop"), Image(*shape))
            case schema.SteerablePyramid(scales=scales, orientations=orientations):
                layout = Pyramid(_layout(source, Image, "a steerable pyramid"), scales, orientations)
                return SteerablePyramid(layout, source.channels, arrays)
            case schema.BandInteraction():
                widths = self._width("space") * self._resolution(), self._width("scale"), self._width("orientation")
                return BandInteraction(source, _layout(source, Pyramid, "a band interaction"), widths, arrays)
            case schema.SpectralIntegration():
                from neurospec.stimuli import cone_fundamentals

                if not source.channels or isinstance(source.channels[0], str):
                    raise ShapeError(f"spectral integration needs channels that are wavelengths, and gets {source}")
                return ChannelMatrix(cone_fundamentals(source.channels), source, ("L", "M", "S"), arrays)
        mean = Total(source, average=True)
        return Product([Diagonal(arrays.constant(np.ones((1, 1, 1))), mean.target, source), mean])

    def _resolution(self) -> float:
        if self.samples_per_degree is None:
            raise ShapeError("widths and frequencies are in degrees, so the spec needs 'samples_per_degree'")
        return self.samples_per_degree

    def _width(self, name: str) -> Array:
        width = self.option(name, {})
        if width.size != 1 or (is_concrete(width) and not width.item() >= 0):
            raise ShapeError(f"the width {name!r} must be one number, and not negative")
        return width.reshape(())

    def _formula(self, variables: Mapping[str, np.ndarray]) -> Array:
        shape = np.broadcast_shapes(*(np.shape(value) for value in variables.values()))
        values = self.option("formula", {name: np.broadcast_to(value, shape) for name, value in variables.items()})
        if values.size not in (1, np.prod(shape)) or (is_concrete(values) and not np.isfinite(values).all()):
            raise ShapeError("the operator's formula must give one finite number at every point")
        return values.reshape(shape if values.size > 1 else ()) + np.zeros(shape)

    def _by_formula(self, source: Space, over_channels: bool) -> Array:
        n = source.shape[not over_channels]
        if n > MAX_FORMULA_SIZE:
            raise ShapeError(f"a matrix from a formula may have {MAX_FORMULA_SIZE} rows, and {source} needs {n}")
        return self._formula({"i": np.arange(n)[:, None], "j": np.arange(n), "n": np.array(n)})

    def _filter(self, source: Space, mirrored: bool, arrays: Arrays) -> Operator:
        grid = frequencies(_layout(source, Image, "a filter"), self._resolution(), mirrored)
        gain = self._formula(grid)
        require_even(gain, self._formula(grid | {"fx": -grid["fx"], "fy": -grid["fy"]}), "(fx, fy) and (-fx, -fy)")
        if mirrored:
            require_even(gain, self._formula(grid | {"fx": -grid["fx"]}), "fx and -fx, unless edges = 'periodic'")
        return FrequencyFilter(gain, source, mirrored, arrays)


def _layout(space: Space, kind: type[Kind], user: str) -> Kind:
    if not isinstance(space.layout, kind):
        raise ShapeError(f"{user} needs {'an image' if kind is Image else 'a pyramid'}, and gets {space}")
    return space.layout
