"""Maps of information: over a unit's neighbours, and over the plane of luminance and contrast."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure, SubFigure

from neurospec.operators.spaces import Image, Pyramid
from neurospec.plots.information import panels, with_errors
from neurospec.plots.style import COLOURS, DIVERGING, SEQUENTIAL, styled

if TYPE_CHECKING:
    from neurospec.analysis.neighbours import NeighbourMap
    from neurospec.analysis.plane import Plane

MUTUAL = "mutual information (bits)"
PLANE_TITLES = {"jacobian": "E log|det J|", "marginal": "Σ Δh", "theory": "ΔT by theory", "rbig": "ΔT by RBIG"}


@styled
def plot_neighbour_maps(maps: Sequence["NeighbourMap"]) -> Figure:
    """Every map on one scale of colour, which goes as the square root. A cross marks the unit itself."""
    bits = np.concatenate([one.bits for one in maps])
    norm = PowerNorm(0.5, 0, max(bits[np.isfinite(bits)].max(initial=0), 1e-3))
    widths = [5.2 if isinstance(one.layout, Pyramid) else 3.2 for one in maps]
    across = min(len(maps), 2 if max(widths) > 4 else 4)
    down = -(-len(maps) // across)
    figure = Figure(figsize=(max(widths) * across, (3.4 if max(widths) > 4 else 2.7) * down))
    for part, one in zip(figure.subfigures(down, across, squeeze=False).ravel(), maps, strict=False):
        part.suptitle(one.node)
        if isinstance(one.layout, Image | Pyramid):
            _draw_bands(part, one, norm)
        else:
            axes = part.subplots()
            with_errors(axes, one.offsets[:, 1], one.estimates, linestyle="none", markersize=3, capsize=0)
            axes.set(xlabel=f"unit, against unit {one.reference[2]}", ylabel=MUTUAL)
            axes.locator_params("x", integer=True)
    return figure


def _draw_bands(part: SubFigure, one: "NeighbourMap", norm: Normalize) -> None:
    """A row for each scale, with the high-pass residual before the first and the low-pass after the last."""
    layout, cells = one.layout, [(0, 0)]
    if isinstance(layout, Pyramid):
        oriented = [(scale, 1 + k) for scale in range(layout.scales) for k in range(layout.orientations)]
        cells += [*oriented, (layout.scales - 1, layout.orientations + 1)]
    grid = part.add_gridspec(*(np.max(cells, axis=0) + 1))
    for band, cell in enumerate(cells):
        axes, bits = part.add_subplot(grid[cell]), np.minimum(one.grid(band), norm.vmax or 0)
        reach = len(bits) / 2
        picture = axes.imshow(np.maximum(bits, 0), SEQUENTIAL, norm, extent=(-reach, reach, reach, -reach))
        if band == one.reference[0]:
            axes.plot(0, 0, "x", color=COLOURS[1], markersize=4)
        if isinstance(layout, Pyramid):
            axes.set_title(one.band_name(band).removeprefix("scale "), fontsize=7, pad=2)
            axes.set_axis_off()
        else:
            axes.set(xlabel="pixels across", ylabel="pixels down")
    part.colorbar(picture, ax=part.axes, label=MUTUAL, shrink=0.8)


@styled
def plot_plane(plane: "Plane") -> Figure:
    """The two terms, and ΔT by theory and by RBIG, which share a scale."""
    grids = {term: bits for term in PLANE_TITLES if np.isfinite(bits := plane.bits(term)).any()}
    figure, grid = panels(len(grids), (3.1, 2.5), across=4, sharey=True)
    half = (plane.centres[1] - plane.centres[0]) / 2
    low, high = plane.centres[0] - half, plane.centres[-1] + half
    peak = max(np.nanmax(np.abs(grids[term])) for term in ("theory", "rbig") if term in grids)
    for axes, (term, bits) in zip(grid, grids.items(), strict=True):
        colours, norm = (DIVERGING, Normalize(-peak, peak)) if term in ("theory", "rbig") else (SEQUENTIAL, None)
        picture = axes.imshow(bits.T, colours, norm, origin="lower", extent=(low, high, low, high))
        axes.set(title=PLANE_TITLES[term], xlabel="luminance", facecolor="0.8")
        figure.colorbar(picture, ax=axes, label="bits", shrink=0.8)
    grid[0].set_ylabel("contrast")
    return figure
