"""Thresholds, psychometric functions and contrast matches, from a spec's observer."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import ndtr

from neurospec.engine.backend import Backend
from neurospec.errors import InputError
from neurospec.lab.observers import Observer, Responses, observer_of
from neurospec.lab.threshold_search import LEAST_CONTRAST, Search, search
from neurospec.lab.viewing import Displays, displays, per_condition
from neurospec.model import Model
from neurospec.solvers.settings import shows_settings

BATCH_PIXELS = 2**18
MOST_ALTERNATIVES = 100


@shows_settings
def thresholds(
    model: Model,
    patterns: Any,
    background: Any = 0.5,
    *,
    masks: Any = None,
    pedestals: Any = 0,
    d_prime: Any = 1,
    node: str | None = None,
    criterion: float | None = None,
    exponent: float | None = None,
    backend: str | Backend = "numpy",
    precision: str | None = "double",
    **settings: Any,
) -> np.ndarray:
    """Find the contrast at which a model just sees each pattern.

    One interval of a trial shows background · (1 + mask), and the other shows background · (1 + mask + c · pattern).
    The threshold is the lowest contrast c at which the model's observer tells them apart with the given d′. Each of
    `patterns`, `background`, `masks`, `pedestals` and `d_prime` gives one value for all the conditions, or one for
    each.

    Args:
        model: a model with a node named `observer` or with noise. Any other model needs a `criterion`.
        patterns: one pattern or a list of them. Each is an array of contrasts in which 0 is the background, a .npy
            file of such arrays, or a named pattern without its contrast, such as "gabor:frequency=4".
        background: the luminance of the background, relative to white.
        masks: patterns that are shown in both intervals, in the same forms as `patterns`. A mask has its own contrast,
            as in "grating:contrast=0.2".
        pedestals: the contrast at which the pattern itself is shown in both intervals.
        d_prime: the d′ that counts as threshold. A d′ of 1 is 76% correct between two alternatives.
        node: the node whose responses are compared. By default it is the one that the spec's observer judges, or else
            the last.
        criterion: if given, the node's change is combined by Minkowski pooling, and this much gives a d′ of 1.
        exponent: the exponent of that pooling. The default is 2, and `inf` takes the largest change.
        backend: the backend that runs the simulations, as in `Model.simulate`.
        precision: "single" or "double". The default is double, because the changes that are judged are small.
        method, step, tolerance, threads, compile: the solvers' settings, as in `Model.simulate`.

    Returns:
        One threshold for each condition. It is `inf` if the pattern is still unseen when the display reaches black, and
        0 if the pattern is seen however faint it is.

    Example:
        >>> import neurospec
        >>> model = neurospec.load("three_pixel")
        >>> pooling = {"node": "luminance", "criterion": 0.01, "exponent": 1}
        >>> neurospec.lab.thresholds(model, [[1, 0, -1], [1, 0, 0]], **pooling).round(4).tolist()
        [0.01, 0.02]
    """
    shown = displays(model, patterns, background, masks, pedestals)
    observer = observer_of(model, node, criterion, exponent, backend=backend, precision=precision, **settings)
    return find_thresholds(observer, shown, d_prime).thresholds


@shows_settings
def detectability(
    model: Model,
    patterns: Any,
    contrasts: Any,
    background: Any = 0.5,
    *,
    masks: Any = None,
    pedestals: Any = 0,
    node: str | None = None,
    criterion: float | None = None,
    exponent: float | None = None,
    backend: str | Backend = "numpy",
    precision: str | None = "double",
    **settings: Any,
) -> np.ndarray:
    """Compute a model's d′ for each pattern at each of some contrasts.

    The trials and the conditions are those of `thresholds`.

    Args:
        model: a model with a node named `observer` or with noise. Any other model needs a `criterion`.
        patterns: one pattern or a list of them. Each is an array of contrasts in which 0 is the background, a .npy
            file of such arrays, or a named pattern without its contrast, such as "gabor:frequency=4".
        contrasts: the contrasts at which every pattern is shown.
        background: the luminance of the background, relative to white.
        masks: patterns that are shown in both intervals, in the same forms as `patterns`. A mask has its own contrast,
            as in "grating:contrast=0.2".
        pedestals: the contrast at which the pattern itself is shown in both intervals.
        node: the node whose responses are compared. By default it is the one that the spec's observer judges, or else
            the last.
        criterion: if given, the node's change is combined by Minkowski pooling, and this much gives a d′ of 1.
        exponent: the exponent of that pooling. The default is 2, and `inf` takes the largest change.
        backend: the backend that runs the simulations, as in `Model.simulate`.
        precision: "single" or "double". The default is double, because the changes that are judged are small.
        method, step, tolerance, threads, compile: the solvers' settings, as in `Model.simulate`.

    Returns:
        The values of d′, with the shape (condition, contrast).

    Example:
        >>> import neurospec
        >>> model = neurospec.load("three_pixel")
        >>> pooling = {"node": "luminance", "criterion": 0.01, "exponent": 1}
        >>> neurospec.lab.detectability(model, [1, 0, -1], [0.01, 0.03], **pooling).round(4).tolist()
        [[1.0, 3.0]]
    """
    shown, levels = displays(model, patterns, background, masks, pedestals), per_condition("contrast", contrasts)
    observer = observer_of(model, node, criterion, exponent, backend=backend, precision=precision, **settings)
    return d_primes(observer, shown, np.broadcast_to(levels, (len(shown), len(levels))))


@shows_settings
def psychometric(
    model: Model,
    patterns: Any,
    contrasts: Any,
    background: Any = 0.5,
    *,
    alternatives: int = 2,
    masks: Any = None,
    pedestals: Any = 0,
    node: str | None = None,
    criterion: float | None = None,
    exponent: float | None = None,
    backend: str | Backend = "numpy",
    precision: str | None = "double",
    **settings: Any,
) -> np.ndarray:
    """Compute a model's proportion of correct forced choices, for each pattern at each of some contrasts.

    The trials and the conditions are those of `thresholds`.

    Args:
        model: a model with a node named `observer` or with noise. Any other model needs a `criterion`.
        patterns: one pattern or a list of them. Each is an array of contrasts in which 0 is the background, a .npy
            file of such arrays, or a named pattern without its contrast, such as "gabor:frequency=4".
        contrasts: the contrasts at which every pattern is shown.
        background: the luminance of the background, relative to white.
        alternatives: the number of alternatives in the forced choice, from 2 to 100.
        masks: patterns that are shown in both intervals, in the same forms as `patterns`. A mask has its own contrast,
            as in "grating:contrast=0.2".
        pedestals: the contrast at which the pattern itself is shown in both intervals.
        node: the node whose responses are compared. By default it is the one that the spec's observer judges, or else
            the last.
        criterion: if given, the node's change is combined by Minkowski pooling, and this much gives a d′ of 1.
        exponent: the exponent of that pooling. The default is 2, and `inf` takes the largest change.
        backend: the backend that runs the simulations, as in `Model.simulate`.
        precision: "single" or "double". The default is double, because the changes that are judged are small.
        method, step, tolerance, threads, compile: the solvers' settings, as in `Model.simulate`.

    Returns:
        The proportions correct, with the shape (condition, contrast).

    Example:
        >>> import neurospec
        >>> model = neurospec.load("three_pixel")
        >>> pooling = {"node": "luminance", "criterion": 0.01, "exponent": 1}
        >>> neurospec.lab.psychometric(model, [1, 0, -1], [0, 0.01, 0.03], **pooling).round(2).tolist()
        [[0.5, 0.76, 0.98]]
    """
    settings |= {"node": node, "criterion": criterion, "exponent": exponent, "backend": backend, "precision": precision}
    found = detectability(model, patterns, contrasts, background, masks=masks, pedestals=pedestals, **settings)
    return proportion_correct(found, alternatives)


@shows_settings
def contrast_matches(
    model: Model,
    patterns: Any,
    reference: Any,
    contrast: Any,
    background: Any = 0.5,
    *,
    node: str | None = None,
    criterion: float | None = None,
    exponent: float | None = None,
    backend: str | Backend = "numpy",
    precision: str | None = "double",
    **settings: Any,
) -> np.ndarray:
    """Find the contrast at which each pattern matches a reference pattern.

    Two patterns match when the model discriminates each of them from a blank field with the same d′.

    Args:
        model: a model with a node named `observer` or with noise. Any other model needs a `criterion`.
        patterns: one pattern or a list of them. Each is an array of contrasts in which 0 is the background, a .npy
            file of such arrays, or a named pattern without its contrast, such as "gabor:frequency=4".
        reference: the pattern to match, in any of the same forms.
        contrast: the contrast of the reference. Give one for all the patterns, or one for each.
        background: the luminance of the background, relative to white.
        node: the node whose responses are compared. By default it is the one that the spec's observer judges, or else
            the last.
        criterion: if given, the node's change is combined by Minkowski pooling, and this much gives a d′ of 1.
        exponent: the exponent of that pooling. The default is 2, and `inf` takes the largest change.
        backend: the backend that runs the simulations, as in `Model.simulate`.
        precision: "single" or "double". The default is double, because the changes that are judged are small.
        method, step, tolerance, threads, compile: the solvers' settings, as in `Model.simulate`.

    Returns:
        One contrast for each pattern. It is `inf` if no contrast that can be shown is high enough.

    Example:
        >>> import neurospec
        >>> model = neurospec.load("three_pixel")
        >>> pooling = {"node": "luminance", "criterion": 0.01, "exponent": 1}
        >>> neurospec.lab.contrast_matches(model, [1, 0, 0], [1, 0, -1], contrast=0.1, **pooling).round(4).tolist()
        [0.2]
    """
    observer = observer_of(model, node, criterion, exponent, backend=backend, precision=precision, **settings)
    shown = displays(model, patterns, background)
    return find_matches(observer, shown, displays(model, reference, background), contrast).thresholds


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
