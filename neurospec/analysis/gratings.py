"""One unit's contrast-response and cross-orientation masking curves, as an electrophysiologist measures them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.analysis.comparison.candidates import Candidate, Named, blaming, candidates
from neurospec.errors import InputError
from neurospec.operators.spaces import Image, Pyramid, Space, coordinate

CONTRASTS = np.geomspace(1 / 256, 1, 9)
MASK_LEVELS = np.linspace(0, 1, 9)  # of the contrast that the test grating leaves
SAMPLES_PER_CYCLE = 8
CENTRE = 0.15  # the width of the window in which the unit is sought, as a share of the patch


@dataclass(frozen=True)
class Curves:
    unit: int  # its place in a flat sample
    frequency: float  # cycles a degree
    contrasts: np.ndarray
    contrast_response: Mapping[str, np.ndarray]  # by label
    test_contrast: float
    mask_contrasts: np.ndarray
    masking: Mapping[str, np.ndarray]

    def suppression(self, label: str) -> float:
        """The share of the response that the strongest mask removes. Earlier nodes contribute to it."""
        alone, masked = self.masking[label][[0, -1]]
        return float(1 - masked / alone) if alone else np.nan


def takes_gratings(candidate: Candidate) -> bool:
    document = candidate.model.spec.document
    shapes = [given.shape for given in document.inputs.values() if given.shape]
    return bool(shapes) and all(len(shape) == 2 for shape in shapes)


def grating_curves(
    named: Named | Sequence[Named], frequency: float | None = None, test_contrast: float = 0.2, **options: Any
) -> Curves:
    """The curves of the unit near the centre that the first candidate drives most with a vertical grating.

    The mask is horizontal, of the same frequency. Responses are signed so that the first candidate's is positive.
    """
    entries = candidates(named)
    if refused := [entry.label for entry in entries if not takes_gratings(entry)]:
        raise InputError(f"{refused[0]} does not take images, so it has no response to gratings.")
    if not 0 < test_contrast < 1:
        raise InputError(f"The test contrast must be between 0 and 1, not {test_contrast:g}.")
    if frequency is None:
        frequency = (entries[0].model.spec.document.samples_per_degree or 64) / SAMPLES_PER_CYCLE
    if not frequency > 0:
        raise InputError(f"The frequency must be positive, not {frequency:g}.")
    masks = MASK_LEVELS * (1 - test_contrast)
    patterns = [f"grating:frequency={frequency},contrast={contrast}" for contrast in CONTRASTS]
    patterns += [f"plaid:frequency={frequency},contrast={test_contrast},mask_contrast={mask}" for mask in masks]
    stimuli, responses, space = entries[0].model.stimuli(patterns), {}, None
    for entry in entries:
        with blaming(entry):
            result = entry.model.simulate(stimuli, entry.node, **options)
        space = space or result.spaces[entry.node]
        if result.spaces[entry.node].user_shape != space.user_shape:
            raise InputError(f"{entry.label} does not give {space}, as {entries[0].label} does.")
        responses[entry.label] = result.arrays[entry.node].reshape(len(patterns), -1)
    assert space is not None
    to_test = responses[entries[0].label][len(CONTRASTS)]
    unit = int(np.argmax(np.abs(to_test) * central_weights(space)))
    curves = {label: np.sign(to_test[unit]) * values[:, unit].astype(float) for label, values in responses.items()}
    by_contrast = {label: curve[: len(CONTRASTS)] for label, curve in curves.items()}
    by_mask = {label: curve[len(CONTRASTS) :] for label, curve in curves.items()}
    return Curves(unit, frequency, CONTRASTS, by_contrast, test_contrast, masks, by_mask)


def central_weights(space: Space) -> np.ndarray:
    """Favours the centre, away from the edges' effects, and leaves out a pyramid's unoriented residuals."""
    layout, weights = space.layout, np.ones(space.layout.size)
    if isinstance(layout, Image | Pyramid):
        grids = layout.band_grids if isinstance(layout, Pyramid) else (layout,)
        for axis in ("row", "column"):
            sides = np.repeat([getattr(grid, f"{axis}s") for grid in grids], [grid.size for grid in grids])
            weights *= np.exp(-0.5 * ((np.asarray(coordinate(layout, axis)) / sides - 0.5) / CENTRE) ** 2)
    if isinstance(layout, Pyramid) and layout.orientations:
        weights *= np.repeat(np.isfinite(layout.band_orientations), layout.band_sizes)
    return np.tile(weights, space.shape[0])
