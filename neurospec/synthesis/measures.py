"""How far an image is from a reference, with the gradient by its sRGB codes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from neurospec.analysis.quality.baselines import LUMA, SSIM_WINDOW, ssim
from neurospec.errors import InputError
from neurospec.synthesis.pictures import light_of, light_slope
from neurospec.synthesis.viewer import Viewer

SSIM_SIGMA, SSIM_CONSTANTS = 1.5, (0.01**2, 0.03**2)


class Measure(ABC):
    """Of images (channel, row, column). Its loss is 0 at the reference, and grows as a squared distance does."""

    def __init__(self, reference: np.ndarray) -> None:
        self.reference = reference

    @abstractmethod
    def loss(self, codes: np.ndarray) -> float:
        """In double precision."""

    @abstractmethod
    def with_gradient(self, codes: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, as quickly as it can be had, and its gradient."""

    def reported(self, loss: float) -> float:
        """The number that people quote."""
        return loss


class SquaredError(Measure):
    def loss(self, codes: np.ndarray) -> float:
        return float(np.square(codes - self.reference).mean())

    def with_gradient(self, codes: np.ndarray) -> tuple[float, np.ndarray]:
        return self.loss(codes), 2 * (codes - self.reference) / codes.size


class Dissimilarity(Measure):
    """1 − SSIM, as `neurospec quality` gives it."""

    def __init__(self, reference: np.ndarray) -> None:
        if min(reference.shape[1:]) < SSIM_WINDOW:
            raise InputError(f"SSIM needs an image of at least {SSIM_WINDOW}×{SSIM_WINDOW} pixels.")
        super().__init__(reference)
        self._luma = LUMA if len(reference) == 3 else np.ones(1)
        self._grey = np.tensordot(self._luma, reference, 1)
        self._mean = _local_mean(self._grey)
        self._variance = _local_mean(self._grey**2) - self._mean**2
        self._inner = np.pad(np.ones(np.subtract(self._grey.shape, SSIM_WINDOW - 1)), SSIM_WINDOW // 2)
        self._inner /= self._inner.sum()

    def loss(self, codes: np.ndarray) -> float:
        return 1 - ssim(self._grey, np.tensordot(self._luma, codes, 1))

    def with_gradient(self, codes: np.ndarray) -> tuple[float, np.ndarray]:
        grey = np.tensordot(self._luma, codes, 1)
        mean, (c1, c2) = _local_mean(grey), SSIM_CONSTANTS
        levels = self._mean**2 + mean**2 + c1
        variances = self._variance + _local_mean(grey**2) - mean**2 + c2
        luminance = (2 * self._mean * mean + c1) / levels
        structure = (2 * (_local_mean(self._grey * grey) - self._mean * mean) + c2) / variances
        # The slopes by the local means of the product, of the square and of the image.
        by_product = 2 * self._inner * luminance / variances
        by_square = -by_product * structure / 2
        by_mean = 2 * self._inner * structure * (self._mean - luminance * mean) / levels
        by_mean -= by_product * self._mean + 2 * by_square * mean
        gradient = _local_mean(by_mean) + self._grey * _local_mean(by_product) + 2 * grey * _local_mean(by_square)
        return 1 - float((self._inner * luminance * structure).sum()), -self._luma[:, None, None] * gradient

    def reported(self, loss: float) -> float:
        return 1 - loss


def _local_mean(image: np.ndarray) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(image, SSIM_SIGMA, mode="constant", radius=SSIM_WINDOW // 2)


class ModelDistance(Measure):
    """The squared distance between responses. Each node's is first divided by its entry in `scales`."""

    def __init__(self, viewer: Viewer, reference: np.ndarray) -> None:
        super().__init__(reference)
        self.viewer, self.scales = viewer, dict.fromkeys(viewer.nodes, 1.0)

    @cached_property
    def target(self) -> dict[str, np.ndarray]:
        return self._responses(self.reference)

    def distances(self, codes: np.ndarray) -> dict[str, float]:
        """At each node, unscaled."""
        return {node: _length(found - self.target[node]) for node, found in self._responses(codes).items()}

    def loss(self, codes: np.ndarray) -> float:
        return sum((distance / self.scales[node]) ** 2 for node, distance in self.distances(codes).items())

    def with_gradient(self, codes: np.ndarray) -> tuple[float, np.ndarray]:
        codes = codes.astype(self.viewer.dtype)
        light = light_of(codes)
        view = self.viewer.view(light[None], is_exact=False)
        misses = {node: (found - self._rounded[node]) / self.scales[node] for node, found in view.responses.items()}
        with np.errstate(all="ignore"):
            by_light = view.backward({node: miss * (2 / self.scales[node]) for node, miss in misses.items()})[0]
        return sum(_length(miss) ** 2 for miss in misses.values()), by_light * light_slope(codes, light)

    def reported(self, loss: float) -> float:
        return loss**0.5

    @cached_property
    def _rounded(self) -> Mapping[str, np.ndarray]:
        return {node: response.astype(self.viewer.dtype) for node, response in self.target.items()}

    def _responses(self, codes: np.ndarray) -> dict[str, np.ndarray]:
        fields = self.viewer.in_double.respond(light_of(codes)[None])
        return {node: fields[node] for node in self.viewer.nodes}


def _length(values: np.ndarray) -> float:
    return float(np.linalg.norm(values.astype(float, copy=False)))
