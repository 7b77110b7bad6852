"""Recorded shapes of the receptive fields of simple cells in macaque V1 (Ringach 2002, J Neurophysiol 88:455)."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurospec.errors import InputError
from neurospec.files import InputFile, note_inputs
from neurospec.lab.scoring.public_data import files_under

FILE = "ringach_nx_ny_histogram.json"
LAYOUT = 'It is JSON with "edges", the edges of the bins on both axes, and "counts", with a row for each bin of nx.'


@dataclass(frozen=True, eq=False)
class SimpleCells:
    """A histogram of the shapes of receptive fields. `counts` is indexed (nx, ny), and `edges` serves both axes."""

    edges: np.ndarray
    counts: np.ndarray
    files: tuple[InputFile, ...] = ()

    @property
    def shapes(self) -> np.ndarray:
        """(cell, 2): nx and ny, at the geometric centre of each cell's bin."""
        centres = np.sqrt(self.edges[:-1] * self.edges[1:])
        return centres[np.indices(self.counts.shape).reshape(2, -1).T.repeat(self.counts.ravel(), axis=0)]

    def binned(self, shapes: np.ndarray) -> "SimpleCells":
        """Other shapes in the same bins. Those outside every bin are left out."""
        return SimpleCells(self.edges, np.histogram2d(shapes[:, 0], shapes[:, 1], [self.edges] * 2)[0].astype(int))


def read_cells(data: str | os.PathLike[str]) -> SimpleCells:
    """From the histogram's file, or from a folder that holds it at any depth."""
    given = Path(data).expanduser()
    paths = [given] if given.is_file() else files_under(given).get(FILE, [])
    if not paths:
        raise InputError(f"{given} holds no {FILE}, the histogram of the shapes of Ringach's simple cells. {LAYOUT}")
    if len(paths) > 1:
        raise InputError(f"{given} holds more than one {FILE}: {paths[0]} and {paths[1]}.")
    files, unreadable = note_inputs(paths[0]), f"{paths[0]} is not a histogram of the shapes of simple cells. {LAYOUT}"
    try:
        stored = json.loads(paths[0].read_text("utf-8-sig"))
        edges, counts = np.array(stored["edges"], float), np.array(stored["counts"], float)
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(unreadable) from None
    if edges.ndim != 1 or len(edges) < 3 or counts.shape != (len(edges) - 1,) * 2:
        raise InputError(unreadable)
    if not np.isfinite(edges).all() or (np.diff(edges, prepend=0) <= 0).any():
        raise InputError(f"In {paths[0]}, the edges must be positive and must increase.")
    if not np.isfinite(counts).all() or (counts < 0).any() or (counts != counts.round()).any() or counts.sum() < 2:
        raise InputError(f"In {paths[0]}, the counts must be whole numbers of cells, and add up to 2 or more.")
    return SimpleCells(edges, counts.astype(int), files)
