"""Iterative Gaussianisation: the sum of what each layer removes, until no kind of layer removes more.

Each function returns, for each sample, log p(sample) − Σ log p(value), whose mean is the total correlation.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from neurospec.information.neighbours import (
    WAVES,
    beyond_chance,
    dependent_blocks,
    pair_strengths,
    remaining_dependence,
)
from neurospec.information.pairs import pair_histogram
from neurospec.information.rbig import layers
from neurospec.information.rbig.clusters import find_clusters, redundancy_within
from neurospec.information.rbig.curves import straighten
from neurospec.information.rbig.cuts import unwrapped
from neurospec.information.rbig.densities import Independent, SharedScale
from neurospec.information.rbig.gaussianise import (
    Layer,
    correlation_parameters,
    finish_layer,
    scores_of,
    transform,
    whitening,
)
from neurospec.information.rbig.ica import find_sources, mean_kurtosis
from neurospec.information.rbig.summaries import limit_on_a_sum, parities
from neurospec.information.rbig.unwarp import MixtureFit

FEW = 8
"""Up to this many columns, the marginals of a mixture can be far from Gaussian, and fits are cheap."""
MOST_LAYERS = 60
NEGLIGIBLE = 0.002
"""A layer that adds less than this share to the total is no reason to go on."""


def fewest_samples(columns: int) -> int:
    return max(50, 10 * columns)


def from_ranks(ranks: NDArray, rng: np.random.Generator, may_split: bool = True, may_turn: bool = True) -> NDArray:
    """Every route can miss dependence, but none invents it, so the largest result is the nearest."""
    d, n = ranks.shape
    z = scores_of(ranks, rng)
    first = _first_layer(z, rng, ranks)
    routes = [_further_layers(first, rng)]
    strengths = pair_strengths(z)
    blocks = dependent_blocks(z, strengths) if d > 2 else []
    incomplete = routes[0].mean() - first.gain > max(0.03 * first.gain, 0.02)
    if blocks and len(blocks[0]) < d:
        routes.append(sum((from_ranks(ranks[block], rng, may_split, may_turn) for block in blocks), np.zeros(n)))
    elif may_split and incomplete and (log_shares := find_clusters(z, first.gain, fewest_samples(d))) is not None:
        routes.append(redundancy_within(ranks, log_shares, lambda own: from_ranks(own, rng, may_split=False), rng))
    if may_split and may_turn and (turned := unwrapped(ranks, strengths)) is not None:
        routes.append(from_ranks(turned, rng, may_turn=False))
    best = max(routes, key=np.mean)
    if may_split:
        for rival in limit_on_a_sum(z, best.mean(), rng.spawn(1)[0]), parities(ranks, best.mean()):
            best = best if rival is None else better(best, rival)
    return _or_along_tree(best, ranks, strengths, rng) if may_split and len(blocks) < 2 else best


def better(nats: NDArray, rival: NDArray) -> NDArray:
    """The rival, if it is larger by more than chance."""
    lead = rival - nats
    return rival if lead.mean() > 2 * lead.std() / np.sqrt(len(lead)) else nats


def _or_along_tree(nats: NDArray, ranks: NDArray, strengths: NDArray, rng: np.random.Generator) -> NDArray:
    """The information of the pairs along any tree is part of the total, and all of it for a Markov chain."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    d, n = ranks.shape
    pairs = minimum_spanning_tree(-np.triu(strengths * beyond_chance(strengths), 1)).nonzero()
    if (strengths[pairs] - WAVES**2).sum() / (2 * n) < max(0.25 * nats.mean(), 0.01 * d):
        return nats
    links = (pair_histogram(ranks[i], ranks[j], rng).nats for i, j in zip(*pairs, strict=True))
    return better(nats, sum(links, np.zeros(n)))


def from_white(ranks: NDArray, rng: np.random.Generator) -> NDArray:
    """For variables that were whitened on these samples. The first layer takes off that bias, as if it were its own."""
    return _further_layers(_first_layer(scores_of(ranks, rng), rng, ranks), rng)


def _first_layer(z: NDArray, rng: np.random.Generator, ranks: NDArray) -> Layer:
    """The kind that removes most. It is chosen with care, as any layer blurs what the other kinds would see."""
    d, n = z.shape
    best = plain = layers.decorrelate(z)

    def consider(layer: Layer | None) -> float:
        nonlocal best
        if layer is None or layer.gain - plain.gain < layer.chance:
            return 0.0
        best = max(best, layer, key=lambda candidate: candidate.gain)
        return layer.gain - plain.gain

    unmixing = find_sources(z, rng, iterations=30 + 2 * d if d <= 150 else 40)
    radial, unmixed = consider(layers.shared_scale(z)), consider(layers.unmix(z, unmixing))
    consider(layers.local_scale(z, rng))
    consider(straighten(z))

    def as_layer(fit: MixtureFit) -> Layer:
        sources, log_jacobian = fit.result(z)
        if fit.model is SharedScale:
            return layers.equalise_radii(z, sources, log_jacobian, correlation_parameters(d, n))
        return finish_layer(z, sources, log_jacobian, d * (d - 1))

    fits = []
    if radial > unmixed / 2:
        fits.append(MixtureFit(ranks, whitening(z), SharedScale))
    if unmixed > radial / 2:
        fits.append(MixtureFit(ranks, unmixing, Independent))
    if d <= FEW and mean_kurtosis(transform(whitening(z), z)[0]) < 0:
        bounded = MixtureFit(ranks, unmixing, Independent)
        bounded.start_bounded(rng)
        if consider(as_layer(bounded)) > max(radial, unmixed) / 2:
            fits.append(bounded)
    for fit in fits:
        fit.improve(rounds=1)
    if len(fits) > 1:
        fits = [max(fits, key=lambda fit: as_layer(fit).gain)]
    for fit in fits:
        fit.improve(rounds=8 if d <= FEW else 5)
        consider(as_layer(fit))
    return best


def _further_layers(first: Layer, rng: np.random.Generator) -> NDArray:
    z, removed = first.output, first.removed
    kinds: list[Callable[[NDArray], Layer | None]] = [
        straighten,
        layers.shared_scale,
        lambda z: layers.local_scale(z, rng),
        lambda z: layers.unmix(z, find_sources(z, rng, iterations=15)),
    ]
    idle = 0
    for turn in range(MOST_LAYERS):
        layer = kinds[turn % len(kinds)](z)
        idle += 1
        if layer is not None and layer.gain > layer.chance:
            z, removed = layer.output, removed + layer.removed
            if layer.gain > NEGLIGIBLE * removed.mean():
                idle = 0
        if idle == len(kinds):
            break
    return removed + remaining_dependence(z)
