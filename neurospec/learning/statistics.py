"""What a sparse code does: its receptive fields, the entropy of its coefficients, and the error that it leaves."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.engine.backend import Backend
from neurospec.errors import InputError
from neurospec.learning.coder import Coder
from neurospec.learning.gain import at_unit_length
from neurospec.solvers.settings import shows_settings

BIN_WIDTH = 0.25  # standard deviations
SPOT_CONTRAST = 20.0
BETA_FACTORS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
ACTIVE = 0.1  # of the patches' standard deviation: under a smooth prior, no coefficient is exactly 0


@shows_settings
def receptive_fields(
    coder: Coder,
    contrast: float = SPOT_CONTRAST,
    *,
    backend: str | Backend = "numpy",
    precision: str | None = None,
    **settings: Any,
) -> np.ndarray:
    """Map each unit's receptive field, with a spot at each pixel of the network's input.

    A field is the steady-state response to a light spot less that to a dark one, divided by the difference between the
    spots. The network is nonlinear, so the map depends on `contrast`.

    Args:
        coder: the sparse-coding node, from `find_coder`.
        contrast: the amplitude of the spots, in the units of the whitened patches. It must be large enough to overcome
            the prior.
        backend: the backend that runs the model, as in `Model.simulate`.
        precision: "single" or "double". By default, the backend's own.
        settings: the solver's `method`, `step`, `tolerance`, `threads` and `compile`, as in `Model.simulate`.

    Returns:
        The fields, in an array of shape (basis, row, column).

    Example:
        >>> from neurospec import load
        >>> from neurospec.learning import find_coder
        >>> coder = find_coder(load("sparse_coding"))
        >>> receptive_fields(coder, tolerance=1e-2, compile=False).shape
        (144, 12, 12)
    """
    if not 0 < contrast < np.inf:
        raise InputError(f"The contrast of the spots must be a positive number, not {contrast}.")
    shape = coder.space.user_shape
    spots = contrast * np.eye(coder.space.size).reshape(-1, *shape)
    light, dark = np.split(
        coder.encode(np.concatenate([spots, -spots]), backend=backend, precision=precision, **settings), 2
    )
    return ((light - dark) / (2 * contrast)).T.reshape(-1, *shape)


def principal_components(patches: np.ndarray) -> np.ndarray:
    """Find the principal components of a set of patches.

    Args:
        patches: an array with samples on the first axis.

    Returns:
        A matrix of shape (pixel, component), whose columns run from the most variance to the least.

    Example:
        >>> abs(principal_components(np.array([[3, 4], [-3, -4], [0, 0]])))[:, 0].round(3)
        array([0.6, 0.8])
    """
    return np.linalg.eigh(np.cov(patches.reshape(len(patches), -1), rowvar=False))[1][:, ::-1]


@dataclass(frozen=True)
class Histogram:
    """The distribution of a code's coefficients. Each unit is scaled to a mean square of 1, and all are then pooled.

    Attributes:
        centres: the centres of the bins. They are ¼ apart, and one is at 0.
        shares: the fraction of the coefficients in each bin.
        kurtosis: the excess kurtosis, which is 0 for a Gaussian.
    """

    centres: np.ndarray
    shares: np.ndarray
    kurtosis: float

    @property
    def bits(self) -> float:
        """The entropy of the binned values. A code with exact zeros has no differential entropy."""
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


@shows_settings
def coefficient_histograms(
    coder: Coder,
    patches: np.ndarray,
    *,
    backend: str | Backend = "numpy",
    precision: str | None = None,
    **settings: Any,
) -> dict[str, Histogram]:
    """Compare the distribution of the sparse code's coefficients with those of principal components.

    Args:
        coder: the sparse-coding node, from `find_coder`.
        patches: the node's input, as `Coder.patches` gives it.
        backend: the backend that runs the model, as in `Model.simulate`.
        precision: "single" or "double". By default, the backend's own.
        settings: the solver's `method`, `step`, `tolerance`, `threads` and `compile`, as in `Model.simulate`.

    Returns:
        A `Histogram` for each of "sparse code", "PCA", "PCA, same prior" and "Gaussian". The third is for the principal
        components used as the dictionary of the same network.

    Example:
        >>> from neurospec import load
        >>> from neurospec.learning import find_coder
        >>> coder = find_coder(load("sparse_coding"))
        >>> patches = coder.patches(coder.model.stimuli("pink_noise", count=20))
        >>> found = coefficient_histograms(coder, patches, compile=False)
        >>> found["sparse code"].bits < found["PCA"].bits, round(found["Gaussian"].bits, 2)
        (True, 4.05)
    """
    return histograms_beside_gaussian(
        codes_beside_pca(coder, patches, backend=backend, precision=precision, **settings)
    )


def histograms_beside_gaussian(codes: Mapping[str, np.ndarray]) -> dict[str, Histogram]:
    from scipy.special import ndtr

    centres = np.arange(-8, 8 + BIN_WIDTH, BIN_WIDTH)
    gaussian = Histogram(centres, ndtr(BIN_WIDTH / 2 - np.abs(centres)) - ndtr(-BIN_WIDTH / 2 - np.abs(centres)), 0.0)
    return {name: histogram(code) for name, code in codes.items()} | {"Gaussian": gaussian}


@dataclass(frozen=True)
class TradeOff:
    """Reconstruction error against sparseness. Each array has one entry for each weight of the prior.

    Errors are fractions of the patches' energy.

    Attributes:
        parameter: the key of the prior's weight, such as "code.beta".
        values: the weights that were tried.
        active: the mean number of active coefficients in a patch. A coefficient is active if its size, times the length
            of its basis, exceeds 0.1 of the patches' root mean square.
        error: the error of the code's reconstruction.
        refitted_error: the error after the active coefficients are refitted by least squares, which undoes the prior's
            shrinkage.
        pca_error: the error of PCA with the same total number of coefficients. They are the largest ones, over all the
            patches and components.
    """

    parameter: str
    values: np.ndarray
    active: np.ndarray
    error: np.ndarray
    refitted_error: np.ndarray
    pca_error: np.ndarray


@shows_settings
def trade_off(
    coder: Coder,
    patches: np.ndarray,
    parameter: str = "beta",
    factors: Iterable[float] = BETA_FACTORS,
    *,
    backend: str | Backend = "numpy",
    precision: str | None = None,
    **settings: Any,
) -> TradeOff:
    """Measure reconstruction error against sparseness, by scaling the weight of the prior. The dictionary is fixed.

    Args:
        coder: the sparse-coding node, from `find_coder`.
        patches: the node's input, as `Coder.patches` gives it.
        parameter: the name of the node's parameter that weights the prior.
        factors: the numbers by which that weight is multiplied.
        backend: the backend that runs the model, as in `Model.simulate`.
        precision: "single" or "double". By default, the backend's own.
        settings: the solver's `method`, `step`, `tolerance`, `threads` and `compile`, as in `Model.simulate`.

    Returns:
        The number of active coefficients and the errors at each weight, as a `TradeOff`.

    Example:
        >>> from neurospec import load
        >>> from neurospec.learning import find_coder
        >>> coder = find_coder(load("sparse_coding"))
        >>> patches = coder.patches(coder.model.stimuli("pink_noise", count=20))
        >>> curve = trade_off(coder, patches, factors=[1, 2], compile=False)
        >>> curve.values, curve.active.round(), curve.error.round(2)
        (array([0.6, 1.2]), array([49., 30.]), array([0.16, 0.34]))
    """
    key, flat = f"{coder.node.name}.{parameter}", patches.reshape(len(patches), -1).astype(float)
    if (usual := coder.model.parameters.get(key)) is None:
        raise InputError(f"Node {coder.node.name!r} has no number {parameter!r}. Name the prior's weight.")
    energy, lengths, rows = np.square(flat).sum(), np.linalg.norm(coder.dictionary, axis=0), []
    left_out = np.r_[0, np.sort(np.square(flat @ principal_components(flat)), axis=None).cumsum()][::-1]
    for factor in factors:
        code = coder.changed({key: usual * factor}).encode(patches, backend=backend, precision=precision, **settings)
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
