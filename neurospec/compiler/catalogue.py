"""Builds each type of operator that a spec can name, for the field that it is applied to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurospec.compiler.filter_banks import FilterBuilder
from neurospec.compiler.options import Options, layout_of
from neurospec.operators.algebra import Diagonal, Operator, Product, Total
from neurospec.operators.arrays import Array, Arrays
from neurospec.operators.band_interaction import BandInteraction
from neurospec.operators.crop import Crop
from neurospec.operators.matrix import ChannelMatrix, Matrix
from neurospec.operators.parts import BandMeans, Pick, channel_names
from neurospec.operators.pyramid import steerable_pyramid
from neurospec.operators.resampling import LaplacianPyramid, downsampling, spline_taps, upsampling
from neurospec.operators.spaces import Image, Pyramid, ShapeError, Space, Units
from neurospec.spec import schema

MAX_FORMULA_SIZE = 8192


@dataclass(frozen=True)
class Recipe:
    spec: schema.Primitive
    options: Options
    values: Array | None  # of a matrix or a kernel

    @property
    def matrix(self) -> Array | None:
        return self.values if isinstance(self.spec, schema.Matrix) else None

    def source_of(self, target: Space, seen: Sequence[Space]) -> Space:
        """For `A.T @ v`: the field that A would have to be applied to. `seen` are the node's other fields."""
        if getattr(self.spec, "channels", None) == "same":
            return target
        if self.matrix is not None and getattr(self.spec, "channels", None):
            return Space(target.layout, tuple(map(str, range(self.matrix.shape[1]))))
        if self.matrix is not None:
            return Space(Units(self.matrix.shape[1]), target.channels)
        match self.spec:
            case schema.SteerablePyramid() | schema.LaplacianPyramid():
                return Space(layout_of(target, Pyramid, "the adjoint of a pyramid").image, target.channels)
            case schema.Crop():
                raise ShapeError("a crop has no .T here, since nothing says how large the image was")
            case schema.Bank(made_channels=made) if made:
                return Space(target.layout)
            case schema.Resampling():
                return Space(
                    _before_resampling(self.spec, layout_of(target, Image, "resampling"), seen), target.channels
                )
            case schema.BandMeans():
                pyramids = {space.layout for space in seen if isinstance(space.layout, Pyramid)}
                if len(pyramids) != 1:
                    raise ShapeError("band means have a .T only in a node that has one pyramid")
                return Space(pyramids.pop(), target.channels)
            case schema.Channel(name=name, of=given):
                lists = {space.channels for space in seen if name in channel_names(space.channels)}
                if not given and len(lists) != 1:
                    raise ShapeError(f"nothing says which channels {name!r} is one of. List them under 'of'")
                return Space(target.layout, tuple(given) if given else lists.pop())
        return target

    def build(self, source: Space, arrays: Arrays) -> Operator:
        match spec := self.spec:
            case schema.Matrix(channels=channels):
                values = self._by_formula(source, bool(channels)) if self.matrix is None else self.matrix
                if not channels:
                    return Matrix(values, source, arrays)
                return ChannelMatrix(values, source, source.channels if channels == "same" else tuple(channels), arrays)
            case schema.Gaussian():
                return FilterBuilder(spec, self.options, source, arrays).gaussian(spec)
            case schema.Kernel():
                return FilterBuilder(spec, self.options, source, arrays).kernel(spec, self.values)
            case schema.Filter():
                return FilterBuilder(spec, self.options, source, arrays).filter(spec)
            case schema.Gabor():
                return FilterBuilder(spec, self.options, source, arrays).gabor(spec)
            case schema.Crop(shape=shape):
                image = layout_of(source, Image, "a crop")
                return Crop(source, image, image.resized(*shape))
            case schema.Resampling():
                return _resampling(spec, source, arrays)
            case schema.SteerablePyramid():
                layout = Pyramid(layout_of(source, Image, "a steerable pyramid"), spec.scales, spec.orientations)
                return steerable_pyramid(layout, source.channels, spec.part, spec.edges, arrays)
            case schema.LaplacianPyramid():
                layout = Pyramid(layout_of(source, Image, "a Laplacian pyramid"), spec.scales, orientations=0)
                return LaplacianPyramid(layout, source.channels, spec.edges, arrays)
            case schema.BandInteraction():
                layout = layout_of(source, Pyramid, "a band interaction")
                space, scale, orientation = map(self.options.width, ("space", "scale", "orientation"))
                widths = space * self.options.resolution(layout.image), scale, orientation
                return BandInteraction(source, layout, widths, arrays)
            case schema.BandMeans():
                return BandMeans(source, layout_of(source, Pyramid, "a mean by band"))
            case schema.Channel(name=name):
                return Pick(source, name)
            case schema.SpectralIntegration():
                from neurospec.stimuli import cone_fundamentals

                if not source.channels or isinstance(source.channels[0], str):
                    raise ShapeError(f"spectral integration needs channels that are wavelengths, and gets {source}")
                return ChannelMatrix(cone_fundamentals(source.channels), source, ("L", "M", "S"), arrays)
        mean = Total(source, average=True)
        return Product([Diagonal(arrays.constant(np.ones((1, 1, 1))), mean.target, source), mean])

    def _by_formula(self, source: Space, over_channels: bool) -> Array:
        n = source.shape[not over_channels]
        if n > MAX_FORMULA_SIZE:
            raise ShapeError(f"a matrix from a formula may have {MAX_FORMULA_SIZE} rows, and {source} needs {n}")
        return self.options.formula({"i": np.arange(n)[:, None], "j": np.arange(n), "n": np.array(n)})[0]


def _resampling(spec: schema.Resampling, source: Space, arrays: Arrays) -> Operator:
    image, factor = layout_of(source, Image, "resampling"), spec.factor
    taps = np.array(spec.taps) / sum(spec.taps) if spec.taps else spline_taps(factor)
    if spec.type == "downsample":
        return downsampling(source, image, factor, taps, spec.edges, arrays)
    larger = Image(image.rows * factor, image.columns * factor, image.spacing / factor)
    if max(larger.shape) > schema.MAX_SIDE:
        raise ShapeError(f"an image may have {schema.MAX_SIDE} pixels a side, and this would be {larger}")
    return upsampling(source, larger, factor, taps, spec.edges, arrays)


def _before_resampling(spec: schema.Resampling, image: Image, seen: Sequence[Space]) -> Image:
    """Several sizes downsample to the same one, so an image that the node already has comes first."""
    factor = spec.factor
    if spec.type == "upsample":
        return Image(max(image.rows // factor, 1), max(image.columns // factor, 1), image.spacing * factor)
    for other in (space.layout for space in seen if isinstance(space.layout, Image)):
        if Image(-(-other.rows // factor), -(-other.columns // factor), other.spacing * factor) == image:
            return other
    return Image(image.rows * factor, image.columns * factor, image.spacing / factor)
