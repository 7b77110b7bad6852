"""What a sparse code does: its receptive fields, the entropy of its coefficients, and the error that it leaves."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.learning.coder import Coder
from neurospec.learning.gain import at_unit_length

BIN_WIDTH = 0.25  # standard deviations
SPOT_CONTRAST = 20.0
BETA_FACTORS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
ACTIVE = 0.1  # of the patches' standard deviation: under a smooth prior, no coefficient is exactly 0


def receptive_fields(coder: Coder, contrast: float = SPOT_CONTRAST, **options: Any) -> np.ndarray:
    """(basis, row, column): each unit's settled response to a spot at each pixel of the network's input.

    It is the response to a light spot less that to a dark one, divided by their difference. The network is
    nonlinear, so the map depends on `contrast`, which is in the input's units and must outweigh the prior.
    """
    if not 0 < contrast < np.inf:
        raise InputError(f"The contrast of the spots must be a positive number, not {contrast}.")
    shape = coder.space.user_shape
    spots = contrast * np.eye(coder.space.size).reshape(-1, *shape)
    light, dark = np.split(coder.encode(np.concatenate([spots, -spots]), **options), 2)
    return ((light - dark) / (2 * contrast)).T.reshape(-1, *shape)


def principal_components(patches: np.ndarray) -> np.ndarray:
    """(pixel, component), from the most variance to the least."""
    return np.linalg.eigh(np.cov(patches.reshape(len(patches), -1), rowvar=False))[1][:, ::-1]


@dataclass(frozen=True)
class Histogram:
    """Of coefficients, each scaled to unit variance and then pooled, in bins of `BIN_WIDTH` with one centred on 0."""

    centres: np.ndarray
    shares: np.ndarray
    kurtosis: float  # excess

    @property
    def bits(self) -> float:
        """The entropy of the binned values. With exact zeros there is no differential entropy."""
        shares = self.shares[self.shares > 0]
        return float(-shares @ np.log2(shares))


def histogram(coefficients: np.ndarray) -> Histogram:
    """A unit that never responds has no variance to scale, and is left out."""
    values = coefficients.reshape(len(coefficients), -1)
    sizes = np.sqrt(np.square(values, dtype=float).mean(axis=0))
    if not sizes.any():
        raise InputError("No coefficient ever differs from 0. Lower the sparseness, or use more patches.")
    scaled = values[:, sizes > 0] / sizes[sizes > 0]
    bins = np.rint(scaled.ravel() / BIN_WIDTH).astype(int)
    counts, squares = np.bincount(bins - bins.min()), np.square(scaled)
    centres = BIN_WIDTH * (bins.min() + np.arange(len(counts)))
    return Histogram(centres, counts / counts.sum(), float(np.square(squares).mean() - 3))


def codes_beside_pca(coder: Coder, patches: np.ndarray, **options: Any) -> dict[str, np.ndarray]:
    """The sparse code, and the same patches' principal components.

    The prior lowers the entropy of any code by dropping detail, so the components also go through the same network.
    """
    components = principal_components(flat := patches.reshape(len(patches), -1))
    rival = at_unit_length(coder).with_dictionary(components[:, : coder.dictionary.shape[1]])
    return {
        "sparse code": coder.encode(patches, **options),
        "PCA": (flat - flat.mean(axis=0)) @ components,
        "PCA, same prior": rival.encode(patches, **options),
    }


def coefficient_histograms(coder: Coder, patches: np.ndarray, **options: Any) -> dict[str, Histogram]:
    """Those of `codes_beside_pca`, and of a Gaussian."""
    return histograms_beside_gaussian(codes_beside_pca(coder, patches, **options))


def histograms_beside_gaussian(codes: Mapping[str, np.ndarray]) -> dict[str, Histogram]:
    from scipy.special import ndtr

    centres = np.arange(-8, 8 + BIN_WIDTH, BIN_WIDTH)
    gaussian = Histogram(centres, ndtr(BIN_WIDTH / 2 - np.abs(centres)) - ndtr(-BIN_WIDTH / 2 - np.abs(centres)), 0.0)
    return {name: histogram(code) for name, code in codes.items()} | {"Gaussian": gaussian}


@dataclass(frozen=True)
class TradeOff:
    """One value for each setting of the parameter. Errors are shares of the patches' energy."""

    parameter: str
    values: np.ndarray
    active: np.ndarray  # the mean number of coefficients a patch that add more than `ACTIVE`
    error: np.ndarray
    refitted_error: np.ndarray  # by least squares on the active bases, which undoes the prior's shrinkage
    pca_error: np.ndarray  # with as many coefficients in all: the largest, over all patches and components


def trade_off(
    coder: Coder, patches: np.ndarray, parameter: str = "beta", factors: Iterable[float] = BETA_FACTORS, **options: Any
) -> TradeOff:
    """Reconstruction error against sparseness, as the prior's weight is scaled and the dictionary stays."""
    key, flat = f"{coder.node.name}.{parameter}", patches.reshape(len(patches), -1).astype(float)
    if (usual := coder.model.parameters.get(key)) is None:
        raise InputError(f"Node {coder.node.name!r} has no number {parameter!r}. Name the prior's weight.")
    energy, lengths, rows = np.square(flat).sum(), np.linalg.norm(coder.dictionary, axis=0), []
    left_out = np.r_[0, np.sort(np.square(flat @ principal_components(flat)), axis=None).cumsum()][::-1]
    for factor in factors:
        code = coder.changed({key: usual * factor}).encode(patches, **options)
        is_active = np.abs(code) * lengths > ACTIVE * np.sqrt(energy / flat.size)
        active, error = int(is_active.sum()), np.square(flat - code @ coder.dictionary.T).sum()
        errors = np.array(
            [error, _least_squares_error(coder.dictionary, flat, is_active), left_out[min(active, flat.size)]]
        )
        rows.append((usual.mean() * factor, active / len(flat), *errors / energy))
    return TradeOff(key, *np.transpose(rows))


def _least_squares_error(dictionary: np.ndarray, patches: np.ndarray, is_active: np.ndarray) -> float:
    overlaps, drives = dictionary.T @ dictionary, patches @ dictionary
    overlaps += 1e-10 * np.diag(overlaps.diagonal())  # the active bases may be dependent
    explained = (
        d[on] @ np.linalg.solve(overlaps[np.ix_(on, on)], d[on]) for d, on in zip(drives, is_active, strict=True)
    )
    return max(np.square(patches).sum() - sum(explained), 0.0)
