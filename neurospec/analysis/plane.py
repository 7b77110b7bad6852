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

TERMS = ("theory", "marginal", "jacobian", "rbig")
LARGEST_SHARE = 0.9  # a cell that one scene fills beyond this has too little left when that scene is left out


@dataclass(frozen=True, eq=False)
class Plane:
    """Cells are indexed (luminance, contrast), and `centres` has their middles on both axes."""

    centres: np.ndarray
    counts: np.ndarray
    cells: dict[tuple[int, int], NodeDeltaT]
    grouped_by: dict[tuple[int, int], str] = field(default_factory=dict)  # the kind of each cell's groups

    def bits(self, term: str = "theory") -> np.ndarray:
        """One of "theory", its terms "marginal" and "jacobian", and "rbig". Cells without an estimate are NaN."""
        return self._grid(term, "bits")

    def standard_error(self, term: str = "theory") -> np.ndarray:
        return self._grid(term, "standard_error")

    def _grid(self, term: str, quantity: str) -> np.ndarray:
        if term not in TERMS:
            raise InputError(f"There is no term {term!r}.{suggestion(term, TERMS)}")
        grid = np.full(self.counts.shape, np.nan)
        for cell, change in self.cells.items():
            grid[cell] = getattr(change if term == "theory" else getattr(change, term), quantity, np.nan)
        return grid

    def as_dict(self) -> dict[str, Any]:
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
    """ΔT within each cell that has at least `least` samples, from up to `most` of them.

    `coupled_samples` is that of `Model.delta_t`, for the average cell.
    `advance` is called with each share of the work as it is done, in thousandths.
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
