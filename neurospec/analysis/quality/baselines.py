"""PSNR and SSIM, on whole images as a display encodes them, so that they match published values."""

import math

import numpy as np

from neurospec.stimuli import Scene

BASELINES = ("PSNR", "SSIM")
LUMA = np.array([0.299, 0.587, 0.114])  # Rec. 601, the grey that SSIM is usually given
SSIM_WINDOW = 11


def baselines(reference: Scene, distorted: Scene) -> dict[str, float]:
    first, second = reference.encoded, distorted.encoded
    return {"PSNR": psnr(first, second), "SSIM": ssim(_luma(first), _luma(second))}


def psnr(reference: np.ndarray, distorted: np.ndarray) -> float:
    """In decibels, with a peak of 1.

    >>> round(psnr(np.zeros(4), np.full(4, 0.1)), 6)
    20.0
    """
    error = float(np.mean(np.square(reference - distorted)))
    return -10 * math.log10(error) if error else math.inf


def ssim(reference: np.ndarray, distorted: np.ndarray) -> float:
    """Wang, Bovik, Sheikh & Simoncelli (2004), with a range of 1. NaN for an image smaller than its window."""
    from skimage.metrics import structural_similarity

    if min(reference.shape) < SSIM_WINDOW:
        return math.nan
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    return float(structural_similarity(reference, distorted, data_range=1, **window))


def _luma(encoded: np.ndarray) -> np.ndarray:
    return encoded[0] if len(encoded) == 1 else np.tensordot(LUMA, encoded, 1)
