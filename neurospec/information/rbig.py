"""Total correlation by iterative Gaussianisation: the sum of what each layer removes, until none removes more."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurospec.errors import InputError, suggestion
from neurospec.information import layers
from neurospec.information.curves import straighten
from neurospec.information.densities import Independent, SharedScale
from neurospec.information.estimate import Estimate, Jackknife, generator
from neurospec.information.gaussianise import Layer, correlation_parameters, finish_layer, normal_scores, whitening
from neurospec.information.neighbours import remaining_dependence
from neurospec.information.published import published_rbig
from neurospec.information.tables import as_table, rank_columns, require_full_rank, require_samples, without_repeats
from neurospec.information.unwarp import fit_mixture

MOST_COLUMNS = 2000
MOST_LAYERS = 60
NEGLIGIBLE = 0.002
"""A layer that adds less than this share to the total counts as none."""


def total_correlation(
    samples: ArrayLike, *, method: str = "rbig", seed: int = 0, groups: ArrayLike | None = None
) -> Estimate:
    """The redundancy among the columns of a (sample, column) table: Σ h(column) − h(all columns).

    `method="published"` is RBIG as its authors describe it, for comparison.

    >>> pairs = np.random.default_rng(0).multivariate_normal([0, 0], [[4, 3], [3, 3]], 10_000)
    >>> round(total_correlation(pairs).bits, 1)  # −½ log₂(1 − 3/4)
    1.0
    """
    require_method(method, ["rbig", "published"])
    table = as_table(samples, "samples")
    require_samples(table, fewest_samples(table.shape[1]), "samples")
    jackknife = Jackknife(len(table), seed, groups)
    return jackknife.mean(redundancy_by_row(table, "samples", seed, method), method)


def require_method(method: str, known: list[str]) -> None:
    if method not in known:
        raise InputError(f"There is no method {method!r}.{suggestion(str(method), known)}")


def fewest_samples(columns: int) -> int:
    return max(50, 10 * columns)


def redundancy_by_row(table: NDArray, name: str, seed: int, method: str = "rbig") -> NDArray:
    """log p(row) − Σ log p(value) for each row. Its mean is the total correlation."""
    if table.shape[1] > MOST_COLUMNS:
        raise InputError(f"{name} has {table.shape[1]} columns, and the limit is {MOST_COLUMNS}. Use smaller windows.")
    table, twin = without_repeats(table, name)
    require_samples(table, fewest_samples(table.shape[1]), name)
    rng = generator(seed)
    ranks = rank_columns(table, name, rng)
    if len(ranks) == 1:
        return np.zeros(len(twin))
    z = normal_scores(len(table))[ranks]
    require_full_rank(table, z, name)
    return (published_rbig(z, rng) if method == "published" else _gaussianise(z, ranks, rng))[twin]


def _gaussianise(z: NDArray, ranks: NDArray, rng: np.random.Generator) -> NDArray:
    first = _first_layer(z, ranks, rng)
    z, removed = first.output, first.removed
    kinds: list[Callable[[NDArray], Layer | None]] = [
        straighten,
        layers.shared_scale,
        layers.local_scale,
        lambda z: layers.unmix(z, layers.find_sources(z, rng, iterations=15)),
    ]
    idle = 0
    for turn in range(MOST_LAYERS):
        layer = kinds[turn % len(kinds)](z)
        idle += 1
        if layer is not None and layer.gain > layer.chance:
            z, removed = layer.output, removed + layer.removed
            if layer.gain > NEGLIGIBLE * removed.mean():
                idle = 0
        if TRACE:
            print(turn % 4, layer and (round(layer.gain, 4), round(layer.chance, 4)))
        if idle == len(kinds):
            break
    return removed + remaining_dependence(z)


TRACE = False


def _first_layer(z: NDArray, ranks: NDArray, rng: np.random.Generator) -> Layer:
    """The kind that removes most. It is chosen with care, as any layer blurs what the other kinds would see."""
    d, n = z.shape
    plain = layers.decorrelate(z)
    unmixing = layers.find_sources(z, rng, iterations=20 + d if d <= 150 else 40)
    radial, unmixed = layers.shared_scale(z), layers.unmix(z, unmixing)
    candidates = [radial, unmixed, straighten(z)]
    if TRACE:
        print("first", plain.gain, [c and (c.gain, c.chance) for c in candidates])

    def promising(layer: Layer) -> bool:
        return layer.gain - plain.gain > max(layer.chance / 2, 0.3 * (max(radial.gain, unmixed.gain) - plain.gain))

    if promising(radial):
        sources, log_jacobian, parameters = fit_mixture(ranks, whitening(z), SharedScale, rounds=5)
        candidates.append(layers.equalise_radii(z, sources, log_jacobian, parameters + correlation_parameters(d, n)))
    if promising(unmixed) and unmixed.gain - plain.gain > unmixed.chance:
        sources, log_jacobian, parameters = fit_mixture(ranks, unmixing, Independent, rounds=6)
        candidates.append(finish_layer(z, sources, log_jacobian, parameters + d * (d - 1)))
    if TRACE:
        print("refined", [c and (c.gain, c.chance) for c in candidates[3:]])
    better = [layer for layer in candidates if layer is not None and layer.gain - plain.gain > layer.chance]
    return max(better, key=lambda layer: layer.gain, default=plain)
