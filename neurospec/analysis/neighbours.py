"""The mutual information of one unit with each of its neighbours in space, scale and orientation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurospec import information
from neurospec.analysis.marginals import scale_name
from neurospec.analysis.redundancy.samples import Advance, Cut, Responses, Source
from neurospec.analysis.windows import in_band, in_grid, square
from neurospec.engine.backend import Backend
from neurospec.errors import InputError
from neurospec.information import Estimate
from neurospec.information.estimate import generator
from neurospec.operators.spaces import Image, Layout, Pyramid
from neurospec.solvers.settings import shows_settings

__all__ = ["NeighbourMap", "neighbour_maps"]

SAMPLES = 20_000
RADIUS = 8
COLUMNS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class NeighbourMap:
    """The mutual information between one unit of a node and each of its neighbours.

    Attributes:
        node: the node's name. For a colour model, the channel follows it in brackets.
        layout: how the node's units are arranged: as an image, a pyramid or a plain list.
        reference: the band and the two offsets of the unit itself.
        bands: the band of each neighbour. Outside a pyramid it is 0.
        offsets: each neighbour's distance (down, across) from the unit, in pixels. In a plain list of units, it is
            (0, the neighbour's number).
        estimates: the mutual information with each neighbour.
        resampled: the groups that were left out in turn for the standard errors, such as "8 scenes".
    """

    node: str
    layout: Layout
    reference: tuple[int, int, int]
    bands: np.ndarray
    offsets: np.ndarray
    estimates: list[Estimate]
    resampled: str

    @property
    def bits(self) -> np.ndarray:
        """The mutual information with each neighbour, as an array in bits."""
        return np.array([estimate.bits for estimate in self.estimates])

    def grid(self, band: int | None = None) -> np.ndarray:
        """Lay out the values for one band as an image.

        Args:
            band: the band's number in the pyramid. By default, the unit's own band.

        Returns:
            The mutual information in bits, with shape (down, across). The unit itself is NaN.
        """
        own, *place = self.reference
        chosen = self.bands == (band := own if band is None else band)
        offsets = np.vstack([self.offsets[chosen], *[place] * (band == own)])
        rows, columns = (np.unique(axis, return_inverse=True)[1] for axis in offsets.T)
        grid = np.full((rows.max() + 1, columns.max() + 1), np.nan)
        grid[rows[: chosen.sum()], columns[: chosen.sum()]] = self.bits[chosen]
        return grid

    @property
    def reference_name(self) -> str:
        """A description of the unit itself, such as "scale 2, 45°" or "unit 0"."""
        band, _, unit = self.reference
        return self.band_name(band) or ("one pixel" if isinstance(self.layout, Image) else f"unit {unit}")

    def band_name(self, band: int) -> str:
        """Describe a band of the pyramid.

        Args:
            band: the band's number.

        Returns:
            Text such as "scale 2, 45°". It is empty if the node is not a pyramid.
        """
        if not isinstance(self.layout, Pyramid):
            return ""
        angle = self.layout.band_orientations[band]
        return scale_name(self.layout, self.layout.band_scales[band]) + ("" if np.isnan(angle) else f", {angle:g}°")

    def neighbour_name(self, index: int) -> str:
        """Describe a neighbour.

        Args:
            index: its place in `estimates`.

        Returns:
            Text such as "scale 2, 45° at (0, 2) px" or "unit 1".
        """
        down, across = self.offsets[index]
        if not isinstance(self.layout, Image | Pyramid):
            return f"unit {across}"
        return f"{self.band_name(self.bands[index])} at ({down}, {across}) px".strip()

    def as_dict(self) -> dict[str, Any]:
        """Return the unit's place and a list of its neighbours' estimates as a dictionary."""
        keys = "band", "down", "across"
        neighbours = [
            dict(zip(keys, (band, *offset), strict=True)) | {"name": self.neighbour_name(i)} | estimate.as_dict()
            for i, (band, offset, estimate) in enumerate(zip(self.bands, self.offsets, self.estimates, strict=True))
        ]
        reference = dict(zip(keys, self.reference, strict=True))
        return {"node": self.node, "reference": reference, "resampled": self.resampled, "neighbours": neighbours}


@shows_settings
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
    seed: int = 0,
    groups: ArrayLike | None = None,
    channel: str | None = None,
    dequantise: bool = True,
    advance: Advance = None,
    backend: str | Backend | None = None,
    precision: str | None = None,
    scheduler: Any = None,
    **settings: Any,
) -> list[NeighbourMap]:
    """Measure the mutual information between one unit and each of its neighbours in space, scale and orientation.

    In an image or a pyramid, the unit and its neighbourhood slide over the patches to give the samples.

    Args:
        source: a model, or a result of one that holds the nodes.
        stimuli: for a model, `model.stimuli(...)` or an array with samples first. A result takes none.
        nodes: the nodes to measure. By default, every node that has more than one unit.
        scale: in a pyramid, the scale of the unit, where 0 is the high-pass band. By default, the middle scale.
        orientation: in a pyramid, the orientation of the unit, in degrees.
        unit: in a plain list, the number of the unit, from 0. All the others are its neighbours.
        radius: in an image or a pyramid, how far the neighbours reach, in pixels.
        samples: about how many samples to take, over all the patches.
        method: the estimator, as for `information.mutual_information`: "adaptive" or "histogram".
        seed: fixes which samples are taken, any noise in the model, and the resampling.
        groups: the scene of each stimulus, for the standard errors. Patches of images know their own.
        channel: which channel of a colour model to measure. By default, each node's first.
        dequantise: whether to move each pixel to a random value within its quantisation step first.
        advance: a function that is called with each share of the work as it is done, in thousandths.
        backend: as for `Model.stream`. By default, NumPy.
        precision: "single" or "double". By default, the backend's own.
        scheduler: a Dask scheduler to run the model on, as for `Model.stream`.
        **settings: the solver's `step`, `tolerance`, `threads` and `compile`, as for `Model.stream`.

    Returns:
        A map for each node.

    Example:
        >>> from neurospec import loads
        >>> model = loads('inputs.r.shape = [3]\\nnodes.n.equations = "out = r"')
        >>> a, b, c = np.random.default_rng(0).standard_normal((3, 5000))
        >>> (around,) = neighbour_maps(model, np.column_stack([a, a + b, c]), "n", unit=0)
        >>> abs(around.grid()).round(1)
        array([[nan, 0.5, 0. ]])
    """
    settings |= {"backend": backend, "precision": precision, "scheduler": scheduler}
    responses = Responses(
        source, stimuli, nodes, seed=seed, groups=groups, channel=channel, dequantise=dequantise, **settings
    )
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
