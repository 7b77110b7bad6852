"""One unit's contrast-response and cross-orientation masking curves, as an electrophysiologist measures them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.analysis.comparison.candidates import Candidate, Named, blaming, candidates
from neurospec.engine.backend import Backend
from neurospec.errors import InputError
from neurospec.operators.spaces import Image, Pyramid, Space, coordinate
from neurospec.solvers.settings import shows_settings

__all__ = ["Curves", "grating_curves"]

CONTRASTS = np.geomspace(1 / 256, 1, 9)
MASK_LEVELS = np.linspace(0, 1, 9)  # of the contrast that the test grating leaves
SAMPLES_PER_CYCLE = 8
CENTRE = 0.15  # the width of the window in which the unit is sought, as a share of the patch


@dataclass(frozen=True)
class Curves:
    """One unit's contrast-response curve and cross-orientation masking curve, in each of several models.

    Attributes:
        unit: the unit's number in the flattened node.
        frequency: the spatial frequency of the gratings, in cycles per degree.
        contrasts: nine contrasts of the vertical grating, from 1/256 to 1.
        contrast_response: the response at each of those contrasts, by the label of each model.
        test_contrast: the contrast of the vertical grating in the masking curve.
        mask_contrasts: nine contrasts of the horizontal mask, from 0 to 1 minus the test contrast.
        masking: the response at each contrast of the mask, by the label of each model.
    """

    unit: int  # its place in a flat sample
    frequency: float
    contrasts: np.ndarray
    contrast_response: Mapping[str, np.ndarray]
    test_contrast: float
    mask_contrasts: np.ndarray
    masking: Mapping[str, np.ndarray]

    def suppression(self, label: str) -> float:
        """Measure how much the strongest mask suppresses the response. Earlier nodes contribute to this too.

        Args:
            label: one of the keys of `masking`.

        Returns:
            The share of the unmasked response that the mask removes. It is NaN if the unmasked response is 0.
        """
        alone, masked = self.masking[label][[0, -1]]
        return float(1 - masked / alone) if alone else np.nan


def takes_gratings(candidate: Candidate) -> bool:
    document = candidate.model.spec.document
    shapes = [given.shape for given in document.inputs.values() if given.shape]
    return bool(shapes) and all(len(shape) == 2 for shape in shapes)


@shows_settings
def grating_curves(
    named: Named | Sequence[Named],
    frequency: float | None = None,
    test_contrast: float = 0.2,
    *,
    backend: str | Backend = "numpy",
    precision: str | None = None,
    seed: int = 0,
    scheduler: Any = None,
    **settings: Any,
) -> Curves:
    """Measure one unit's contrast-response and cross-orientation masking curves, in two or more models.

    The unit is the one near the centre that a vertical grating drives most in the first model. The mask is a
    horizontal grating of the same frequency. The sign of all responses is chosen to make the first model's positive.

    Args:
        named: the nodes to compare, which must all have the same shape. Each is a spec's name, "spec:node", a model,
            or a pair (model, node). A spec or a model stands for its last node or, if it is given alone, for all its
            nodes that feed no other.
        frequency: the spatial frequency, in cycles per degree. By default, one cycle in 8 pixels.
        test_contrast: the contrast of the vertical grating while it is masked, between 0 and 1.
        backend: as for `Model.simulate`.
        precision: "single" or "double". By default, the backend's own.
        seed: fixes any noise in the models.
        scheduler: a Dask scheduler to run the models on, as for `Model.simulate`.
        **settings: the solver's `method`, `step`, `tolerance`, `threads` and `compile`, as for `Model.simulate`.

    Returns:
        The two curves for each model.

    Example:
        Doubling the contrast from 0.5 to 1 doubles a linear response, but does not change a normalised one.

        >>> from neurospec import loads
        >>> model = loads('''
        ... inputs.light.shape = [16, 16]
        ... nodes.linear.equations = "out = light - mean(light)"
        ... nodes.divided.equations = "out = linear / sqrt(1e-4 + mean(linear**2))"
        ... ''')
        >>> curves = grating_curves([(model, "linear"), (model, "divided")])
        >>> [round(float(curve[-1] / curve[-2]), 1) for curve in curves.contrast_response.values()]
        [2.0, 1.0]
    """
    entries = candidates(named)
    if refused := [entry.label for entry in entries if not takes_gratings(entry)]:
        raise InputError(f"{refused[0]} does not take images, so it has no response to gratings.")
    if not 0 < test_contrast < 1:
        raise InputError(f"The test contrast must be between 0 and 1, not {test_contrast:g}.")
    if frequency is None:
        frequency = entries[0].model.spec.document.samples_per_degree_or_default / SAMPLES_PER_CYCLE
    if not frequency > 0:
        raise InputError(f"The frequency must be positive, not {frequency:g}.")
    masks = MASK_LEVELS * (1 - test_contrast)
    patterns = [f"grating:frequency={frequency},contrast={contrast}" for contrast in CONTRASTS]
    patterns += [f"plaid:frequency={frequency},contrast={test_contrast},mask_contrast={mask}" for mask in masks]
    stimuli, responses, space = entries[0].model.stimuli(patterns), {}, None
    for entry in entries:
        with blaming(entry):
            result = entry.model.simulate(
                stimuli, entry.node, backend=backend, precision=precision, seed=seed, scheduler=scheduler, **settings
            )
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
