"""ΔT over the plane of luminance and contrast, by theory and by RBIG."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurospec.analysis.redundancy.samples import Advance
from neurospec.calculus.chain import Chain
from neurospec.delta_t.nodes import COUPLED_SAMPLES, NodeDeltaT, estimate
from neurospec.delta_t.stimuli import continuous, corners_of, find_groups, first_visits, origin_of
from neurospec.delta_t.terms import collect
from neurospec.errors import InputError, suggestion
from neurospec.simulation.simulator import Simulator
from neurospec.stimuli import Stimuli, cells

__all__ = ["Plane", "delta_t_plane"]

TERMS = ("theory", "marginal", "jacobian", "rbig")
LARGEST_SHARE = 0.9  # a cell that one scene fills beyond this has too little left when that scene is left out


@dataclass(frozen=True, eq=False)
class Plane:
    """ΔT in each cell of a grid of luminance and contrast, as `delta_t_plane` returns it.

    Attributes:
        centres: the centres of the cells, which are the same on both axes.
        counts: how many patches fell in each cell, with shape (luminance, contrast).
        cells: the estimate for each cell that had enough patches, by its pair of indices (luminance, contrast).
        grouped_by: for each such cell, what its standard error left out in turn, such as "scenes".
    """

    centres: np.ndarray
    counts: np.ndarray
    cells: dict[tuple[int, int], NodeDeltaT]
    grouped_by: dict[tuple[int, int], str] = field(default_factory=dict)

    def bits(self, term: str = "theory") -> np.ndarray:
        """Lay out the estimates as a grid.

        Args:
            term: "theory" is ΔT from the Jacobian, and "marginal" and "jacobian" are its two terms. "rbig" is ΔT as a
                difference of total correlations.

        Returns:
            The values in bits, with shape (luminance, contrast). A cell that has no estimate holds NaN.
        """
        return self._grid(term, "bits")

    def standard_error(self, term: str = "theory") -> np.ndarray:
        """Lay out the standard errors as a grid.

        Args:
            term: "theory", "marginal", "jacobian" or "rbig", as for `bits`.

        Returns:
            The errors in bits, with shape (luminance, contrast). A cell that has no estimate holds NaN.
        """
        return self._grid(term, "standard_error")

    def _grid(self, term: str, quantity: str) -> np.ndarray:
        if term not in TERMS:
            raise InputError(f"There is no term {term!r}.{suggestion(term, TERMS)}")
        grid = np.full(self.counts.shape, np.nan)
        for cell, change in self.cells.items():
            grid[cell] = getattr(change if term == "theory" else getattr(change, term), quantity, np.nan)
        return grid

    def as_dict(self) -> dict[str, Any]:
        """Return the grid and a list of the cells' estimates as a dictionary."""
        listed = [
            {"luminance": self.centres[row], "contrast": self.centres[column]} | change.as_dict()
            for (row, column), change in self.cells.items()
        ]
        return {"centres": self.centres, "counts": self.counts, "cells": listed}


def delta_t_plane(
    model: Simulator,
    node: str,
    stimuli: Stimuli,
    wrt: str | None = None,
    *,
    rbig: bool = True,
    bins: int = 12,
    limit: float = 1.1,
    most: int = 25_000,
    least: int = 201,
    coupled_samples: int = COUPLED_SAMPLES,
    seed: int = 0,
    advance: Advance = None,
) -> Plane:
    """Measure ΔT separately for the patches of each luminance and contrast.

    A patch's luminance is its mean, and its contrast is √2·sd/mean. Each patch goes to the cell with the nearest
    centre. The pixels are always dequantised.

    Args:
        model: a model with one input.
        node: a one-to-one node.
        stimuli: patches of images, from `model.stimuli(...)`.
        wrt: the earlier node or input at which the chain starts. By default, the node's own input.
        rbig: whether to estimate ΔT without the Jacobian too, as a difference of total correlations.
        bins: the number of cells along each axis.
        limit: the centre of the last cell on each axis. The first is centred on 0.
        most: the largest number of patches to use in one cell.
        least: the number of patches that a cell needs to get an estimate.
        coupled_samples: in a node of over 64 units, at how many samples of the average cell the costly part of the
            determinant is computed.
        seed: fixes which patches a full cell keeps, and the resampling.
        advance: a function that is called with each share of the work as it is done, in thousandths.

    Returns:
        The grid of estimates.

    Example:
        >>> from neurospec import load
        >>> model = load("three_pixel")
        >>> plane = delta_t_plane(model, "dn", model.stimuli(count=1000), bins=3, rbig=False)
        >>> np.isfinite(plane.bits()).tolist()  # only the patches of low contrast are common enough
        [[True, False, False], [True, False, False], [False, False, False]]
    """
    if not isinstance(stimuli, Stimuli) or len(model.graph.inputs) != 1:
        raise InputError("The plane needs a model with one input, and images: pass model.stimuli(files, count).")
    found = cells(continuous(model, stimuli, seed), bins, limit, most, least, seed=seed)
    is_new = first_visits(corners_of(stimuli, len(stimuli)))
    kept = {
        cell: is_new[members] for cell, members in found.members.items() if is_new[members].sum() >= min(least, most)
    }
    if not kept:
        raise InputError(f"No cell has {least} distinct samples. Draw more patches, from more or larger scenes.")
    usual = model.spaces(model.graph.inputs)[model.graph.inputs[0]].user_shape
    patches = np.concatenate([found.samples[cell][rows] for cell, rows in kept.items()])
    chain = Chain(model, node, patches.reshape(len(patches), *usual) if len(usual) == 1 else patches, wrt)
    terms = collect(chain, coupled_samples * len(kept), seed)
    origin, changes, kinds, first = origin_of(stimuli), {}, {}, 0
    for cell, rows in kept.items():
        members = found.members[cell][rows]
        own = {key: values[members] for key, values in origin.items()}
        if np.bincount(own["scene"]).max() > LARGEST_SHARE * len(members):
            own["scene"] = np.zeros(len(members), int)
        groups, last = find_groups(len(members), own), first + len(members)
        changes[cell] = estimate(chain, terms[first:last], groups.labels, str(groups), seed, rbig)
        kinds[cell] = groups.kind
        if advance:
            advance(1000 * last // len(patches) - 1000 * first // len(patches))
        first = last
    return Plane(found.centres, found.counts, changes, kinds)
