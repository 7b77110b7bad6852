"""How far one response is from another: the mean over samples of ‖x − reference‖² / ‖reference‖²."""

from dataclasses import dataclass

import numpy as np

from neurospec.delta_t.stimuli import mean_error
from neurospec.operators.spaces import Pyramid, Space

FEW_UNITS = 16


@dataclass(frozen=True)
class Mismatch:
    """The squared error of a response relative to a reference, as a fraction of the reference's energy.

    Attributes:
        by_sample: the mismatch of each sample.
        by_band: each band's squared error divided by the reference's energy in that band, over all the samples.
        groups: the scene of each sample, for the standard error.
    """

    by_sample: np.ndarray
    by_band: np.ndarray
    groups: np.ndarray

    @property
    def mean(self) -> float:
        """The mean mismatch over the samples."""
        return float(self.by_sample.mean())

    @property
    def standard_error(self) -> float:
        """The standard error of the mean, from leaving out each scene in turn."""
        return mean_error(self.by_sample, self.groups)


def band_starts(space: Space) -> np.ndarray:
    """Where each band of each channel starts in a flat sample. A short list of units has a band for each."""
    layout = space.layout
    if isinstance(layout, Pyramid):
        sizes = layout.band_sizes
    else:
        sizes = np.ones(layout.size, int) if layout.size <= FEW_UNITS else np.array([layout.size])
    return np.r_[0, np.cumsum(np.tile(sizes, space.shape[0]))[:-1]]


def band_sums(response: np.ndarray, reference: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(sample, 4, band): sums of the squared error, the reference's square, their product and its modulus.

    They are of the error and not of the response, so that a near match is not lost to cancellation.
    """
    reference = reference.astype(float)
    error = response - reference
    terms = (error * error, reference * reference, error * reference, np.abs(reference))
    return np.stack([np.add.reduceat(term, starts, axis=1) for term in terms], axis=1)


def mismatch(sums: np.ndarray, sizes: np.ndarray, groups: np.ndarray, equal_bands: bool, rescale: bool) -> Mismatch:
    """With `rescale`, each band of the response first gets the gain that makes the mean mismatch least."""
    error, reference, product, modulus = sums.swapaxes(0, 1)
    weights = _ratio(sizes, modulus.mean(axis=0)) ** 2 if equal_bands else np.ones(len(sizes))
    share = 1 / (reference @ weights)
    if rescale:  # (1 + c)·response − reference = error + c·response
        overlap, energy = error + product, error + 2 * product + reference
        change = -_ratio(share @ overlap, share @ energy)
        error = np.maximum(error + 2 * change * overlap + change**2 * energy, 0)
    return Mismatch(share * (error @ weights), _ratio(error.sum(axis=0), reference.sum(axis=0)), groups)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(len(below)), where=below > 0)
