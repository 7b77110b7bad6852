"""Maps of information: over a unit's neighbours, and over the plane of luminance and contrast."""

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure, SubFigure

from neurospec.operators.spaces import Image, Pyramid
from neurospec.plots.bounds import with_key
from neurospec.plots.fields import draw_mosaic
from neurospec.plots.information import bounds_of, panels, with_errors
from neurospec.plots.style import COLOURS, DIVERGING, SEQUENTIAL, styled
from neurospec.uncertainty import Bound

if TYPE_CHECKING:
    from neurospec.analysis.neighbours import NeighbourMap
    from neurospec.analysis.plane import Plane

__all__ = ["plot_neighbour_maps", "plot_plane"]

MUTUAL = "mutual information (bits)"
PLANE_TITLES = {"jacobian": "E log|det J|", "marginal": "Σ Δh", "theory": "ΔT by theory", "rbig": "nominal ΔT by RBIG"}


@styled
def plot_neighbour_maps(maps: Sequence["NeighbourMap"]) -> Figure:
    """Draw the mutual information between one unit and each of its neighbours.

    All the maps share one scale of colour, which follows the square root of the information. A cross marks the unit
    itself. A node that is a plain list of units gets points with error bars instead of a map.

    Args:
        maps: a result of `neurospec.analysis.neighbours.neighbour_maps`.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec.analysis.neighbours import neighbour_maps
        >>> model = neurospec.load("three_pixel")
        >>> figure = plot_neighbour_maps(neighbour_maps(model, model.stimuli(count=1000), "dn"))
    """
    bits = np.concatenate([one.bits for one in maps])
    norm = PowerNorm(0.5, 0, max(bits[np.isfinite(bits)].max(initial=0), 1e-3))
    widths = [5.2 if isinstance(one.layout, Pyramid) else 3.2 for one in maps]
    across = min(len(maps), 2 if max(widths) > 4 else 4)
    down = -(-len(maps) // across)
    figure = Figure(figsize=(max(widths) * across, (2.8 if max(widths) > 4 else 2.7) * down))
    for part, one in zip(figure.subfigures(down, across, squeeze=False).ravel(), maps, strict=False):
        part.suptitle(f"{one.node}: {one.reference_name}" if isinstance(one.layout, Pyramid) else one.node)
        if isinstance(one.layout, Image | Pyramid):
            _draw_bands(part, one, norm)
        else:
            axes = part.subplots()
            with_errors(axes, one.offsets[:, 1], one.estimates, linestyle="none", size=3, capsize=0)
            axes.set(xlabel=f"unit, against unit {one.reference[2]}", ylabel=with_key(MUTUAL, bounds_of(one.estimates)))
            axes.locator_params("x", integer=True)
    return figure


def _draw_bands(part: SubFigure, one: "NeighbourMap", norm: Normalize) -> None:
    axes, layout, own = part.subplots(), one.layout, one.reference[0]
    count = len(layout.band_sizes) if isinstance(layout, Pyramid) else 1
    bands = [one.grid(band).clip(0, norm.vmax) for band in range(count)]
    if isinstance(layout, Pyramid):
        picture = draw_mosaic(axes, bands, layout, SEQUENTIAL, norm, (own, *(side // 2 for side in bands[own].shape)))  # type: ignore[arg-type]
    else:
        reach = len(bands[0]) / 2
        picture = axes.imshow(bands[0], SEQUENTIAL, norm, extent=(-reach, reach, reach, -reach))
        axes.plot(0, 0, "x", color=COLOURS[1], markersize=4)
        axes.set(xlabel="pixels across", ylabel="pixels down")
    bound = reduce(Bound.plus, bounds_of(one.estimates))
    part.colorbar(picture, ax=axes, label=f"{MUTUAL}\n{bound.words}".strip(), shrink=0.8)


@styled
def plot_plane(plane: "Plane") -> Figure:
    """Draw ΔT, the total correlation that a node removes, as maps over the luminance and contrast of the patches.

    The first two maps are its terms: the mean log-determinant, and the change in the marginal entropies. The others
    are ΔT by theory and by RBIG, which share a scale of colour. Cells with no value are grey.

    Args:
        plane: a result of `neurospec.analysis.plane.delta_t_plane`.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec.analysis.plane import delta_t_plane
        >>> model = neurospec.load("three_pixel")
        >>> patches = model.stimuli(count=5000, dequantise=True)
        >>> figure = plot_plane(delta_t_plane(model, "dn", patches, rbig=False))
    """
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
