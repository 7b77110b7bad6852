"""Operators that take a field apart, by channel or by band."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from neurospec.errors import suggestion
from neurospec.operators.algebra import Operator, spread
from neurospec.operators.arrays import Array, namespace
from neurospec.operators.spaces import Pyramid, ShapeError, Space, Units


def channel_names(channels: Sequence[str | float]) -> list[str]:
    return [name if isinstance(name, str) else f"{name:g}" for name in channels]


class Pick(Operator):
    """One channel. The adjoint puts a field in that channel, with 0 in the others."""

    has_no_negative_weights = True

    def __init__(self, source: Space, name: str) -> None:
        names = channel_names(source.channels)
        if name not in names:
            raise ShapeError(f"there is no channel {name!r} in {source}.{suggestion(name, names)}".rstrip("."))
        self.index = names.index(name)
        self.source, self.target = source, Space(source.layout)

    def apply(self, values: Array) -> Array:
        return values[..., self.index : self.index + 1, :]

    def adjoint(self, values: Array) -> Array:
        others = self.index, len(self.source.channels) - 1 - self.index
        return namespace(values).pad(values, [(0, 0)] * (values.ndim - 2) + [others, (0, 0)])


class ByChannel(Operator):
    """An operator for each channel of the target. It acts on that channel, or on a source that has none."""

    def __init__(self, parts: Sequence[Operator], source: Space, target: Space) -> None:
        self.parts, self.source, self.target = tuple(parts), source, target
        self.has_no_negative_weights = all(part.has_no_negative_weights for part in parts)

    def apply(self, values: Array) -> Array:
        fields = _channels(values) if self.source.channels else [values] * len(self.parts)
        results = [part.apply(field) for part, field in zip(self.parts, fields, strict=True)]
        return namespace(*results).concatenate(results, axis=-2)

    def adjoint(self, values: Array) -> Array:
        results = [part.adjoint(field) for part, field in zip(self.parts, _channels(values), strict=True)]
        return namespace(*results).concatenate(results, axis=-2) if self.source.channels else reduce(add, results)

    def diagonal(self) -> Array:
        return _joined([part.diagonal() for part in self.parts], -2) if self.source == self.target else None


def by_channel(parts: Sequence[Operator], source: Space, target: Space) -> Operator:
    """As `ByChannel`, where one part may stand for all."""
    return ByChannel(list(parts) * (target.shape[0] // len(parts)), source, target)


class ByBand(Operator):
    """An operator for each band of a pyramid, which it sees as an image."""

    def __init__(self, parts: Sequence[Operator], source: Space, target: Space) -> None:
        self.parts, self.source, self.target = tuple(parts), source, target
        self.has_no_negative_weights = all(part.has_no_negative_weights for part in parts)

    def apply(self, values: Array) -> Array:
        bands = _split(values, [part.source.layout.size for part in self.parts])
        return _joined([part.apply(band) for part, band in zip(self.parts, bands, strict=True)], -1)

    def adjoint(self, values: Array) -> Array:
        bands = _split(values, [part.target.layout.size for part in self.parts])
        return _joined([part.adjoint(band) for part, band in zip(self.parts, bands, strict=True)], -1)

    def diagonal(self) -> Array:
        return _joined([part.diagonal() for part in self.parts], -1) if self.source == self.target else None


class BandMeans(Operator):
    """One unit for each band of a pyramid: its mean."""

    has_no_negative_weights = True

    def __init__(self, source: Space, layout: Pyramid) -> None:
        self.sizes = layout.band_sizes.tolist()
        self.source, self.target = source, Space(Units(len(self.sizes)), source.channels)

    def apply(self, values: Array) -> Array:
        return _joined([band.sum(-1, keepdims=True) / band.shape[-1] for band in _split(values, self.sizes)], -1)

    def adjoint(self, values: Array) -> Array:
        shares = [(values[..., band : band + 1] / size, Units(size)) for band, size in enumerate(self.sizes)]
        return _joined([spread(share, Space(units, self.source.channels)) for share, units in shares], -1)


def _channels(values: Array) -> list[Array]:
    return [values[..., index : index + 1, :] for index in range(values.shape[-2])]


def _split(values: Array, sizes: Sequence[int]) -> list[Array]:
    return [values[..., stop - size : stop] for size, stop in zip(sizes, np.cumsum(sizes).tolist(), strict=True)]


def _joined(fields: Sequence[Array], axis: int) -> Array:
    return None if any(field is None for field in fields) else namespace(*fields).concatenate(fields, axis=axis)
