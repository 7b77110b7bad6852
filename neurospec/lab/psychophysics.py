"""Thresholds, psychometric functions and contrast matches, from a spec's observer."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import ndtr

from neurospec.errors import InputError
from neurospec.lab.observers import Observer, Responses, observer_of
from neurospec.lab.threshold_search import LEAST_CONTRAST, Search, search
from neurospec.lab.viewing import Displays, displays, per_condition
from neurospec.model import Model

BATCH_PIXELS = 2**18
MOST_ALTERNATIVES = 100


def thresholds(
    model: Model,
    patterns: Any,
    background: Any = 0.5,
    *,
    masks: Any = None,
    pedestals: Any = 0,
    d_prime: Any = 1,
    **observer: Any,
) -> np.ndarray:
    """The contrasts c at which background · (1 + mask + c · pattern) is just told from background · (1 + mask).

    Each argument gives one value for all the conditions, or one for each. A threshold is inf if the pattern is still
    unseen when the display reaches black, and 0 if it is seen however faint it is.

    Args:
        model: a spec with a node named `observer`, or with noise, or any other if `criterion` is given.
        patterns: arrays of contrast, .npy files of them, or names such as "gabor:frequency=4".
        background: the light where there is no contrast, relative to white.
        masks: as the patterns, but at their own contrast, as in "grating:contrast=0.2".
        pedestals: the contrast at which the pattern itself is added to the mask.
        d_prime: what counts as seen. 1 is 76% correct between two alternatives.
        observer: `node`, `criterion` and `exponent`, to pool a node's change, and the settings of `Model.simulate`.

    >>> import neurospec
    >>> pixels = neurospec.load("three_pixel")
    >>> thresholds(pixels, [[1, 0, -1]], node="luminance", criterion=0.01, exponent=1).round(6).tolist()
    [0.01]
    """
    shown = displays(model, patterns, background, masks, pedestals)
    return find_thresholds(observer_of(model, **observer), shown, d_prime).thresholds


def detectability(
    model: Model,
    patterns: Any,
    contrasts: Any,
    background: Any = 0.5,
    *,
    masks: Any = None,
    pedestals: Any = 0,
    **observer: Any,
) -> np.ndarray:
    """d′ of each condition at each of the contrasts, as (condition, contrast). The rest is as in `thresholds`."""
    shown, levels = displays(model, patterns, background, masks, pedestals), per_condition("contrast", contrasts)
    return d_primes(observer_of(model, **observer), shown, np.broadcast_to(levels, (len(shown), len(levels))))


def psychometric(
    model: Model, patterns: Any, contrasts: Any, background: Any = 0.5, *, alternatives: int = 2, **options: Any
) -> np.ndarray:
    """The share of correct forced choices among the alternatives, with the arguments and shape of `detectability`."""
    return proportion_correct(detectability(model, patterns, contrasts, background, **options), alternatives)


def contrast_matches(
    model: Model, patterns: Any, reference: Any, contrast: Any, background: Any = 0.5, **observer: Any
) -> np.ndarray:
    """The contrasts at which the patterns are as far from a blank, in d′, as one reference pattern is.

    `contrast` is the reference's: one for all the patterns, or one for each. The rest is as in `thresholds`.
    """
    judge, shown = observer_of(model, **observer), displays(model, patterns, background)
    return find_matches(judge, shown, displays(model, reference, background), contrast).thresholds


def proportion_correct(d_prime: Any, alternatives: int = 2) -> np.ndarray:
    """The chance that the test's interval gives the most evidence.

    >>> proportion_correct([0, 1]).round(3).tolist()
    [0.5, 0.76]
    """
    if alternatives not in range(2, MOST_ALTERNATIVES + 1):
        raise InputError(f"A forced choice has from 2 to {MOST_ALTERNATIVES} alternatives, not {alternatives}.")
    if alternatives == 2:
        return ndtr(np.divide(d_prime, np.sqrt(2)))
    noise, weights = np.polynomial.hermite_e.hermegauss(96)
    return ndtr(np.add.outer(d_prime, noise)) ** (alternatives - 1) @ (weights / weights.sum())


def find_thresholds(
    observer: Observer,
    shown: Displays,
    d_prime: Any = 1,
    earlier: Search | None = None,
    advance: Callable[[int], None] = lambda done: None,
) -> Search:
    """Search in batches. `earlier` is the same search on a model that differs a little, to start from."""
    targets = per_condition("d′", d_prime)
    if len(targets) not in (1, len(shown)) or (targets <= 0).any():
        raise InputError(f"Give one d′ above 0, or one for each of the {len(shown)} conditions.")
    if (shown.limits <= LEAST_CONTRAST).any():
        raise InputError("A mask with its pedestal already reaches black where the pattern would darken it.")
    targets, parts = np.broadcast_to(targets, len(shown)), []
    for rows, comparisons in _batches(observer, shown):
        parts.append(_search_batch(observer, shown[rows], comparisons, targets[rows], earlier and earlier[rows]))
        advance(len(parts[-1].thresholds))
    return Search.joined(parts)


def _search_batch(
    observer: Observer, shown: Displays, comparisons: Responses, targets: np.ndarray, earlier: Search | None
) -> Search:
    def relative_d_prime(rows: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
        some = slice(None) if len(rows) == len(shown) else rows
        test, comparison = observer.respond(shown[some].at(contrasts)), comparisons[some]
        relative = observer.d_prime(test, comparison) / targets[some]
        if (is_near := np.abs(relative - 1) < 0.01).any():
            observer.require_accuracy(test, comparison, is_near)
        return relative

    return search(relative_d_prime, shown.limits, earlier)


def find_matches(observer: Observer, shown: Displays, reference: Displays, contrast: Any, **options: Any) -> Search:
    """The search for matches to one reference pattern. The options are those of `find_thresholds`."""
    levels = per_condition("reference's contrast", contrast)
    if len(reference) not in (1, len(shown)) or len(levels) not in (1, len(shown)):
        raise InputError(f"Give one reference and contrast, or one for each of the {len(shown)} patterns.")
    count = max(len(reference), len(levels))
    each = reference[np.arange(count) % len(reference)]
    targets = d_primes(observer, each, np.broadcast_to(levels, count)[:, None])[:, 0]
    if not (targets > 0).all():
        raise InputError("The reference changes no response, so nothing can be matched to it.")
    return find_thresholds(observer, shown, targets, **options)


def d_primes(observer: Observer, shown: Displays, contrasts: np.ndarray) -> np.ndarray:
    """d′ at contrasts that are given as (condition, contrast)."""
    if (contrasts < 0).any():
        raise InputError(
            f"A contrast cannot be negative, as {contrasts.min():g} is. For a decrement, negate the pattern."
        )
    for row in np.flatnonzero(contrasts.max(axis=1) > shown.limits * (1 + 1e-9)):
        asked, limit = contrasts[row].max(), shown.limits[row]
        raise InputError(f"A contrast of {asked:g} cannot be shown: the display reaches black at {limit:.4g}.")
    found = np.empty(contrasts.shape)
    for rows, comparisons in _batches(observer, shown):
        for column in range(contrasts.shape[1]):
            test = observer.respond(shown[rows].at(contrasts[rows, column]))
            found[rows, column] = values = observer.d_prime(test, comparisons)
            observer.require_accuracy(test, comparisons, (values > 0.5) & (values < 4))
    return found


def _batches(observer: Observer, shown: Displays) -> Iterator[tuple[slice, Responses]]:
    """Each batch, with the responses to its masks alone. A mask that its conditions share is simulated once."""
    size = max(1, BATCH_PIXELS // shown.patterns[0].size)
    for start in range(0, len(shown), size):
        batch = shown[start : start + size]
        distinct, place = batch.distinct_comparisons()
        yield slice(start, start + size), observer.respond(batch[distinct].at(0))[place]
