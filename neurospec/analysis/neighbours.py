"""The mutual information of one unit with each of its neighbours in space, scale and orientation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec import information
from neurospec.analysis.marginals import scale_name
from neurospec.analysis.redundancy.samples import Advance, Cut, Responses, Source
from neurospec.analysis.windows import in_band, in_grid, square
from neurospec.errors import InputError
from neurospec.information import Estimate
from neurospec.information.estimate import generator
from neurospec.operators.spaces import Image, Layout, Pyramid

SAMPLES = 20_000
RADIUS = 8
COLUMNS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class NeighbourMap:
    """One entry for each neighbour. `offsets` are (down, across) in pixels; in a list of units, (0, its number)."""

    node: str
    layout: Layout
    reference: tuple[int, int, int]  # the unit's own band and offsets
    bands: np.ndarray
    offsets: np.ndarray
    estimates: list[Estimate]
    resampled: str

    @property
    def bits(self) -> np.ndarray:
        return np.array([estimate.bits for estimate in self.estimates])

    def grid(self, band: int | None = None) -> np.ndarray:
        """The bits in one band, by default the unit's own, as an image. The unit itself is NaN."""
        own, *place = self.reference
        chosen = self.bands == (band := own if band is None else band)
        offsets = np.vstack([self.offsets[chosen], *[place] * (band == own)])
        rows, columns = (np.unique(axis, return_inverse=True)[1] for axis in offsets.T)
        grid = np.full((rows.max() + 1, columns.max() + 1), np.nan)
        grid[rows[: chosen.sum()], columns[: chosen.sum()]] = self.bits[chosen]
        return grid

    @property
    def reference_name(self) -> str:
        band, _, unit = self.reference
        return self.band_name(band) or ("one pixel" if isinstance(self.layout, Image) else f"unit {unit}")

    def band_name(self, band: int) -> str:
        if not isinstance(self.layout, Pyramid):
            return ""
        angle = self.layout.band_orientations[band]
        return scale_name(self.layout, self.layout.band_scales[band]) + ("" if np.isnan(angle) else f", {angle:g}°")

    def neighbour_name(self, index: int) -> str:
        down, across = self.offsets[index]
        if not isinstance(self.layout, Image | Pyramid):
            return f"unit {across}"
        return f"{self.band_name(self.bands[index])} at ({down}, {across}) px".strip()

    def as_dict(self) -> dict[str, Any]:
        keys = "band", "down", "across"
        neighbours = [
            dict(zip(keys, (band, *offset), strict=True)) | {"name": self.neighbour_name(i)} | estimate.as_dict()
            for i, (band, offset, estimate) in enumerate(zip(self.bands, self.offsets, self.estimates, strict=True))
        ]
        reference = dict(zip(keys, self.reference, strict=True))
        return {"node": self.node, "reference": reference, "resampled": self.resampled, "neighbours": neighbours}


def neighbour_maps(
    source: Source,
    stimuli: Any = None,
    nodes: str | list[str] | None = None,
    *,
    scale: int | None = None,
    orientation: float = 0,
    unit: int = 0,
    radius: int = RADIUS,
    samples: int = SAMPLES,
    method: str = "adaptive",
    advance: Advance = None,
    **options: Any,
) -> list[NeighbourMap]:
    """A map for each node, over windows that slide through the patches.

    Args:
        scale, orientation: the unit's band in a pyramid. By default, the middle scale, at 0 degrees.
        unit: the unit in a list, which is set against all the others.
        radius: how far the neighbours reach in an image or a pyramid, in pixels.
        advance: called with each share of the work as it is done, in thousandths.
        options: seed, groups, channel, dequantise, and the options of `model.stream`.
    """
    responses = Responses(source, stimuli, nodes, **options)
    responses.require_steady()
    layouts = {name: space.layout for name, space in responses.spaces.items() if nodes or space.layout.size > 1}
    hoods = [_neighbourhood(layout, radius) for layout in layouts.values()]
    references = [_reference(layout, scale, orientation, unit) for layout in layouts.values()]
    tables = responses.gather([Cut(name, hood[0]) for name, hood in zip(layouts, hoods, strict=True)], samples)
    maps, total = [], sum(len(labels) for _, labels in hoods)
    for (name, layout), (_, labels), reference, table in zip(layouts.items(), hoods, references, tables, strict=True):
        is_own = (labels == reference).all(axis=1)
        others, estimates = np.flatnonzero(~is_own), []
        for start in range(0, len(others), COLUMNS_AT_ONCE):
            columns = np.r_[is_own.argmax(), others[start : start + COLUMNS_AT_ONCE]]
            values = _without_silence(table.values[:, columns], responses.seed)
            estimates += information.mutual_information_map(
                values[:, 0], values[:, 1:], method=method, seed=responses.seed, groups=table.groups
            )
            if advance:
                advance(1000 * len(columns) // total)
        label, bands, offsets = responses.label(name), labels[others, 0], labels[others, 1:]
        maps.append(NeighbourMap(label, layout, reference, bands, offsets, estimates, str(responses.groups)))
    return maps


def _without_silence(values: np.ndarray, seed: int) -> np.ndarray:
    """A unit that never varies shares nothing, and so does noise. If none varies, the estimator refuses them."""
    is_silent = np.ptp(values, axis=0) == 0
    if not is_silent.all():
        values[:, is_silent] = generator(seed + 1).random((len(values), is_silent.sum()))
    return values


def _reference(layout: Layout, scale: int | None, orientation: float, unit: int) -> tuple[int, int, int]:
    if isinstance(layout, Image):
        return 0, 0, 0
    if not isinstance(layout, Pyramid):
        if layout.size < 2 or not 0 <= unit < layout.size:
            raise InputError(f"Unit {unit} has no neighbours among {layout}, which count from 0.")
        return 0, 0, unit
    scale, angles = (layout.scales + 1) // 2 if scale is None else scale, layout.band_orientations
    bands = np.flatnonzero((layout.band_scales == scale) & (np.isnan(angles) | (abs(angles - orientation) < 0.5)))
    if not len(bands):
        listed = ", ".join(f"{angle:.3g}" for angle in angles[1 : 1 + layout.orientations])
        oriented = f", and the orientations are {listed}" if listed else ""
        raise InputError(f"The scales go from 0 (high-pass) to {layout.low_pass}{oriented}.")
    return int(bands[0]), 0, 0


def _neighbourhood(layout: Layout, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """The units (place, column), and each column's band and offsets."""
    if not isinstance(layout, Image | Pyramid):
        return np.arange(layout.size)[None], np.arange(layout.size)[:, None] * np.array([0, 0, 1])
    # In a pyramid the centres lie on the coarsest grid, where every band has a sample.
    image, stride = (layout.image, 2**layout.scales) if isinstance(layout, Pyramid) else (layout, 1)
    centres = square(*(np.arange(radius + -radius % stride, n - radius, stride) for n in (image.rows, image.columns)))
    if radius < 1 or not len(centres):
        most = max(min(x, min(image.rows, image.columns) - 1 - x) for x in range(0, image.rows, stride))
        raise InputError(f"In {image}, the radius is from 1 to {most} pixels, not {radius}.")
    if isinstance(layout, Image):
        offsets = square(np.arange(-radius, radius + 1))
        return in_grid(layout, centres, offsets), np.insert(offsets, 0, 0, axis=1)
    units, labels = [], []
    for octave, level in enumerate(layout.levels):
        offsets = square(np.arange(-(radius >> octave), (radius >> octave) + 1))
        for band in range(level.count):
            units.append(in_band(level, band, centres >> octave, offsets))
            labels.append(np.insert(offsets << octave, 0, level.bands.start + band, axis=1))
    return np.hstack(units), np.vstack(labels)
