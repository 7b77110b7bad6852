"""Every combination of some patterns, masks, pedestals and backgrounds, with what the observer makes of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from neurospec.errors import InputError
from neurospec.lab.observers import Observer
from neurospec.lab.psychophysics import d_primes, find_matches, find_thresholds, proportion_correct
from neurospec.lab.viewing import contrast_patterns, displays

PSYCHOMETRIC_RANGE = np.geomspace(1 / 4, 4, 9)  # in thresholds


class Condition(NamedTuple):
    pattern: str
    mask: str | None
    pedestal: float
    background: float


@dataclass(frozen=True, eq=False)
class Psychometric:
    """Each array is (condition, contrast)."""

    alternatives: int
    contrasts: np.ndarray
    d_prime: np.ndarray
    correct: np.ndarray


@dataclass(frozen=True, eq=False)
class ThresholdTable:
    measure: str  # "threshold" or "match"
    conditions: list[Condition]
    contrasts: np.ndarray
    simulations: np.ndarray
    psychometric: Psychometric | None


def combinations(
    observer: Observer,
    patterns: Sequence[str],
    masks: Sequence[str | None],
    pedestals: Sequence[float],
    backgrounds: Sequence[float],
) -> list[Condition]:
    """A file of several patterns stands for each of them, as FILE[0], FILE[1] and so on."""

    def parts(name: str, is_test: bool) -> list[str]:
        count = len(contrast_patterns(observer.model, name, is_test))
        return [f"{name}[{n}]" for n in range(count)] if count > 1 else [name]

    tests = [part for name in patterns for part in parts(name, True)]
    under = [part for name in masks for part in ([None] if name is None else parts(name, False))]
    return [Condition(*values) for values in product(tests, under, pedestals, backgrounds)]


def tabulate(
    observer: Observer,
    conditions: Sequence[Condition],
    d_prime: float = 1,
    match: tuple[str, float] | None = None,
    alternatives: int | None = None,
    advance: Callable[[int], None] = lambda done: None,
) -> ThresholdTable:
    """Thresholds or matches, and psychometric functions.

    Args:
        observer: from `observer_of`.
        conditions: from `combinations`.
        d_prime: what counts as seen.
        match: a reference pattern and its contrast, to match in place of finding thresholds. It is shown alone.
        alternatives: of a forced choice, for a psychometric function about each threshold.
        advance: is told how many more conditions are done.
    """
    patterns, masks, pedestals, backgrounds = map(list, zip(*conditions, strict=True))
    shown = displays(observer.model, patterns, backgrounds, masks, pedestals)
    if match:
        if alternatives or any(pedestals):
            raise InputError("A match has neither a pedestal nor a psychometric function.")
        reference = displays(observer.model, match[0], backgrounds)
        found = find_matches(observer, shown, reference, match[1], advance=advance)
    else:
        found = find_thresholds(observer, shown, d_prime, advance=advance)
    curves = None
    if alternatives:
        middles = np.where(found.thresholds > 0, np.minimum(found.thresholds, shown.limits), found.tried)
        contrasts = np.minimum(np.outer(middles, PSYCHOMETRIC_RANGE), shown.limits[:, None])
        values = d_primes(observer, shown, contrasts)
        curves = Psychometric(alternatives, contrasts, values, proportion_correct(values, alternatives))
    return ThresholdTable(
        "match" if match else "threshold", list(conditions), found.thresholds, found.simulations, curves
    )
