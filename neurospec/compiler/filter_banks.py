"""Builds the filters that a spec can name. Each may differ by channel, and may make channels of one image."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neurospec.compiler.options import Options, layout_of
from neurospec.operators.algebra import Operator
from neurospec.operators.arrays import Array, Arrays, is_concrete, namespace
from neurospec.operators.correlation import correlation, separable
from neurospec.operators.filters import (
    FrequencyFilter,
    frequencies,
    is_same,
    kernels_of,
    transform_shape,
)
from neurospec.operators.gabor import gabor_kernels, stacked
from neurospec.operators.parts import ByBand, by_channel
from neurospec.operators.separable import GaussianPool, gaussian
from neurospec.operators.spaces import Image, Pyramid, ShapeError, Space
from neurospec.pieces import LARGE
from neurospec.spec import schema
from neurospec.spec.statements import names_in

# Pixels to each side over which a Gaussian is summed. Its width may be hidden from us, so this cannot follow it.
GAUSSIAN_REACH = 2**15
MAX_KERNEL_VALUES = 2**28


@dataclass(frozen=True)
class Band:
    """An image to filter: the whole field, or one band of a pyramid."""

    source: Space
    target: Space
    image: Image
    index: int
    scale: int
    stride: tuple[float, float]  # the whole image's pixels between two of its rows, and of its columns


@dataclass(frozen=True)
class FilterBuilder:
    spec: schema.Bank
    options: Options
    source: Space
    arrays: Arrays

    @property
    def target(self) -> Space:
        made = self.spec.made_channels
        if made and self.source.channels:
            advice = 'Pick one, as in v["L"]' + ", or leave out 'channels'" * (not isinstance(self.spec, schema.Gabor))
            raise ShapeError(f"a bank makes its channels from a field without any, and gets {self.source}. {advice}")
        return Space(self.source.layout, made or self.source.channels)

    def gaussian(self, spec: schema.Gaussian) -> Operator:
        image, target = self._image("a Gaussian pool"), self.target
        widths = self.options.widths("sigma", target) * self.options.resolution(image)

        def pool(band: Band) -> Operator:
            sigmas = [[width / stride for stride in band.stride] for width in widths[:, band.index % widths.shape[1]]]
            if spec.edges != "renormalise":
                terms = [
                    [(_gaussian_taps(down, spec.size), _gaussian_taps(across, spec.size))] for down, across in sigmas
                ]
                return separable(terms, band.source, band.target, spec.edges, self.arrays)
            if len(sigmas) == 1 and band.source == band.target:
                return GaussianPool(namespace(widths).stack(sigmas[0]), band.source, band.image, self.arrays)
            pools = [
                GaussianPool(namespace(widths).stack(own), Space(band.image), band.image, self.arrays) for own in sigmas
            ]
            return by_channel(pools, band.source, band.target)

        return self._in_each_band(pool)

    def kernel(self, spec: schema.Kernel, values: Array | None) -> Operator:
        image = self._image("a kernel")

        def sliding(band: Band) -> Operator:
            kernels = self._sampled(spec, image, band) if values is None else self._chosen(values, band)
            if spec.normalise:
                totals = kernels.sum(axis=(1, 2), keepdims=True)
                if is_concrete(totals) and (abs(totals) <= 1e-9 * abs(kernels).sum(axis=(1, 2), keepdims=True)).any():
                    raise ShapeError("the kernel sums to 0, so it cannot be normalised")
                kernels = kernels / totals
            return correlation(
                kernels, band.source, band.target, spec.edges, self.arrays, is_pool=spec.normalise or None
            )

        return self._in_each_band(sliding)

    def filter(self, spec: schema.Filter) -> Operator:
        image, target = layout_of(self.source, Image, "a filter"), self.target
        resolution, is_odd = self.options.resolution(image), spec.parity == "odd"

        def is_plainly_even(*names: str) -> bool:
            """On a small image, evaluating the formula again is quicker than looking at it."""
            return image.size >= LARGE and self.options.is_even_in(*names)

        def gains(grid: dict[str, np.ndarray]) -> Array:
            found = self.options.formula(grid, target)
            if not is_odd and is_plainly_even("fx", "fy"):
                return found
            opposite = self.options.formula(grid | {"fx": -grid["fx"], "fy": -grid["fy"]}, target)
            if is_concrete(found) and not is_same(found, -opposite if is_odd else opposite):
                how = "change its sign between" if is_odd else "be the same at"
                advice = "" if is_odd else ". For one that changes its sign, give parity = 'odd'"
                raise ShapeError(f"the filter's gain must {how} (fx, fy) and (-fx, -fy){advice}")
            return found

        if not is_odd and spec.edges in ("mirror", "periodic") and self.source == target:
            is_mirrored = spec.edges == "mirror"
            grid = frequencies(image.shape, resolution, cosine=is_mirrored)
            gain = gains(grid)
            # The cosine transform mirrors at no cost, but only for a gain that is the same at fx and -fx.
            is_even = "fx" not in names_in(spec.formula) or is_plainly_even("fx")
            if not is_mirrored or is_even or is_same(gain, self.options.formula(grid | {"fx": -grid["fx"]}, target)):
                return FrequencyFilter(gain, self.source, is_mirrored, self.arrays)
        gain = gains(frequencies(transform_shape(image, spec.edges), resolution))
        kernels = kernels_of(1j * gain if is_odd else gain)
        return correlation(kernels, self.source, target, spec.edges, self.arrays, is_pool=False)

    def gabor(self, spec: schema.Gabor) -> Operator:
        image, target = layout_of(self.source, Image, "a Gabor bank"), self.target
        resolution = self.options.resolution(image)
        if max(spec.frequencies) >= resolution / 2:
            raise ShapeError(
                f"its frequencies must be below {resolution / 2:g} cycles a degree, half the sampling rate"
            )
        options = [self.options.numbers(name, target) + np.zeros((target.shape[0], 1)) for name in spec.OPTIONS]
        if any(is_concrete(values) and not (values > 0).all() for values in options[:2]):
            raise ShapeError("its bandwidth and aspect must be above 0")
        period, angles = transform_shape(image, spec.edges), np.reshape(spec.angles, (-1, 1, 1))
        _require_room(target.shape[0], period)
        by_frequency = [values.reshape(-1, *angles.shape) for values in options]
        groups = [
            gabor_kernels(period, frequency / resolution, angles, *(values[index] for values in by_frequency))
            for index, frequency in enumerate(spec.frequencies)
        ]
        return correlation(stacked(groups), self.source, target, spec.edges, self.arrays, is_pool=False)

    def _image(self, user: str) -> Image:
        layout = self.source.layout
        return layout.image if isinstance(layout, Pyramid) else layout_of(self.source, Image, user)

    def _in_each_band(self, build: Callable[[Band], Operator]) -> Operator:
        source, target, layout = self.source, self.target, self.source.layout
        if isinstance(layout, Image):
            return build(Band(source, target, layout, 0, 0, (1, 1)))
        assert isinstance(layout, Pyramid)
        bands = []
        for index, grid in enumerate(layout.band_grids):
            spaces = Space(grid, source.channels), Space(grid, target.channels)
            bands.append(Band(*spaces, grid, index, layout.band_scales[index], layout.band_strides[index]))
        return ByBand(list(map(build, bands)), source, target)

    def _sampled(self, spec: schema.Kernel, image: Image, band: Band) -> Array:
        steps = [stride / self.options.resolution(image) for stride in band.stride]
        reaches = [spec.size // 2 if spec.size else int((spec.radius or 0) / step + 1e-9) for step in steps]
        _require_room(band.target.shape[0], (2 * reaches[0] + 1, 2 * reaches[1] + 1))
        y, x = (np.arange(-reach, reach + 1) * step for reach, step in zip(reaches, steps, strict=True))
        return self.options.formula({"x": x, "y": y[:, None]}, band.target)

    def _chosen(self, values: Array, band: Band) -> Array:
        """One kernel for all, or one for each channel, or in a pyramid for each scale."""
        if values.ndim == 2:
            return values[None]
        layout = self.source.layout
        if isinstance(layout, Pyramid) and not self.spec.made_channels:
            needed, axis, chosen = layout.low_pass + 1, "scale", values[band.scale : band.scale + 1]
        else:
            needed, axis, chosen = band.target.shape[0], "channel", values
        if len(values) != needed:
            raise ShapeError(f"it has {len(values)} kernels, and needs {needed}: one a {axis}")
        return chosen


def _gaussian_taps(sigma: Array, size: int | None) -> Array:
    if not size and is_concrete(sigma) and sigma > GAUSSIAN_REACH / 8:
        raise ShapeError(f"with these edges, its sigma may be {GAUSSIAN_REACH // 8} pixels")
    reach = size // 2 if size else int(9 * sigma) if is_concrete(sigma) else GAUSSIAN_REACH
    taps = gaussian(np.arange(-reach, reach + 1), sigma)
    return taps / taps.sum()


def _require_room(count: int, shape: tuple[int, int]) -> None:
    if count * shape[0] * shape[1] > MAX_KERNEL_VALUES:
        raise ShapeError(f"its kernels may hold {MAX_KERNEL_VALUES:,} values, and are {count} of {shape[0]}×{shape[1]}")
