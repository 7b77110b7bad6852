"""The axes of a sweep: how they are written, how they are labelled, and the model at each point."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.analysis.comparison.candidates import Candidate, blaming
from neurospec.errors import InputError, option
from neurospec.spec.overrides import parse_assignment

SPEC = "spec"
PATTERN = "pattern"  # as in pattern.contrast, unless a spec has a node or an input of that name
MAX_POINTS = 10**6
MAX_DERIVED = 10**4
MAX_AXES = 16
NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?"
RANGE = re.compile(rf"(?i)({NUMBER})\s*\.\.\s*({NUMBER})\s*:\s*(\d{{1,9}})\s*(:\s*log)?")
FORMS = "a list, as in dn.gamma=0.5,0.7, or first..last:count, as in dn.gamma=0.4..0.8:5 or dn.beta=0.25..16:7:log"


def parse_axis(text: str) -> tuple[str, list[Any]]:
    """A key and its values, each of which is read as `--set` reads it.

    >>> [parse_axis(text)[1] for text in ("a=0..1:3", "a=1..100:3:log", "a=[1, 2], [3, 4]", "a=2, max(b, 1)")]
    [[0, 0.5, 1], [1, 10, 100], [[1, 2], [3, 4]], [2, 'max(b, 1)']]
    """
    key, _, written = (part.strip() for part in text.partition("="))
    if found := RANGE.fullmatch(written):
        first, last, count = float(found[1]), float(found[2]), int(found[3])
        if not 2 <= count <= MAX_POINTS or not math.isfinite(last - first):
            raise InputError(f"In {text!r}, a range needs finite ends, and from 2 to {MAX_POINTS:,} values.")
        if found[4] and np.sign(first) * np.sign(last) <= 0:
            raise InputError(f"In {text!r}, a logarithmic range cannot reach or cross zero.")
        spaced = np.geomspace(first, last, count) if found[4] else np.linspace(first, last, count)
        spaced[np.abs(spaced) < 1e-14 * abs(last - first) * (not found[4])] = 0
        rounded = (float(f"{value:.13g}") for value in spaced)  # 0.3, and not 0.30000000000000004
        return key, [int(value) if value.is_integer() and abs(value) < 2**53 else value for value in rounded]
    # To some, 0:0.1:1 has a step, and to others 0:1:11 has a count.
    is_numbers_misspelt = re.fullmatch(rf"(?i){NUMBER}(\s*(\.\.|[:;\s])\s*({NUMBER}|log|lin))+", written)
    pieces = [piece for piece in _split(written) if piece.strip()]
    if not key or not pieces or is_numbers_misspelt:
        raise InputError(f"An axis is {FORMS}. Cannot read {text!r}.")
    values = [parse_assignment(f"{key}={piece}")[1] for piece in pieces]
    if len(values) == 1 and isinstance(values[0], list):
        fixed = option("load(set=...)", "--set")
        raise InputError(f"{text!r} is one value, which is a list. Leave out the brackets, or give it with {fixed}.")
    return key, values


def _split(text: str) -> Iterator[str]:
    """At the commas outside brackets."""
    depth = start = 0
    for place, letter in enumerate(text):
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and not depth:
            yield text[start:place]
            start = place + 1
    yield text[start:]


@dataclass(frozen=True)
class Place:
    """One point: which of the grid's derived models it uses, and the numbers that are swapped into that."""

    index: tuple[int, ...]
    variant: int
    numbers: dict[str, Any]


class Grid:
    """Specs, and values that change a model's form, give variants, each derived once. Plain numbers do not."""

    def __init__(self, specs: Sequence[Candidate], axes: Mapping[str, Iterable[Any]]) -> None:
        if SPEC in axes:
            raise InputError("To sweep over specs, list them all where the one spec stands.")
        self.values = {key: _listed(key, values) for key, values in axes.items()}
        self.coordinates = {key: _labels(key, values) for key, values in self.values.items()}
        if len(specs) > 1:
            self.values = {SPEC: list(specs)} | self.values
            self.coordinates = {SPEC: np.array([spec.label for spec in specs])} | self.coordinates
        self.shape = tuple(map(len, self.values.values()))
        if len(self) > MAX_POINTS or len(self.shape) > MAX_AXES:
            size = f"{len(self):,} and {len(self.shape)}"
            raise InputError(f"A sweep may have {MAX_POINTS:,} points and {MAX_AXES} axes, and this has {size}.")
        self._swapped = [key for key in axes if all(_is_swappable(spec, key, self.values[key]) for spec in specs)]
        derived = [key for key in self.values if key not in self._swapped]
        if (count := math.prod(len(self.values[key]) for key in derived)) > MAX_DERIVED:
            raise InputError(f"Varying {', '.join(derived)} derives {count:,} models. The limit is {MAX_DERIVED:,}.")
        self._variants = list(self._positions(derived))
        self.variants: list[Candidate] = []
        self.patterns: list[dict[str, float]] = []  # for each variant, what changes in the stimuli
        self.pattern_keys = [key for key in axes if _is_patterns(key, self.values[key], specs)]
        for position in self._variants:
            changes = self._at(position)
            self.patterns.append({key.partition(".")[2]: changes.pop(key) for key in self.pattern_keys})
            self.variants.append(_variant(specs[0], changes))

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __iter__(self) -> Iterator[Place]:
        for variant, outer in enumerate(self._variants):
            for inner in self._positions(self._swapped):
                yield Place(tuple((outer | inner)[key] for key in self.values), variant, self._at(inner))

    def _positions(self, keys: list[str]) -> Iterator[dict[str, int]]:
        ranges = (range(len(self.values[key])) for key in keys)
        return (dict(zip(keys, position, strict=True)) for position in itertools.product(*ranges))

    def _at(self, position: Mapping[str, int]) -> dict[str, Any]:
        return {key: self.values[key][step] for key, step in position.items()}


def _listed(key: str, values: Any) -> list[Any]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping) and getattr(values, "ndim", 1) > 0
    listed = list(itertools.islice(values, MAX_POINTS + 1)) if is_list else []
    if not listed:
        raise InputError(f"The axis {key!r} needs a list of one or more values, not {values!r}.")
    return [value.values.tolist() if hasattr(value, "dims") else _plain(value) for value in listed]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _labels(key: str, values: list[Any]) -> np.ndarray:
    """Numbers stand for themselves, and anything else is labelled by its text."""
    if all(type(value) in (int, float) for value in values):
        labels = np.array(values, float)
    else:
        labels = np.array([v if isinstance(v, str) else json.dumps(v, default=lambda x: x.tolist()) for v in values])
    distinct, counts = np.unique(labels, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"The axis {key!r} has {distinct[counts.argmax()]} more than once. Decimals take a point.")
    return labels


def _is_patterns(key: str, values: list[Any], specs: Sequence[Candidate]) -> bool:
    if not key.startswith(f"{PATTERN}.") or any(PATTERN in spec.model.graph.names for spec in specs):
        return False
    if not all(type(value) in (int, float) for value in values):
        raise InputError(f"The values of {key} must be numbers.")
    return True


def _is_swappable(spec: Candidate, key: str, values: list[Any]) -> bool:
    given = spec.model.numbers.get(key)
    if given is None or given.values is None:
        return False
    try:
        numbers = np.array(values)
    except ValueError:  # they differ in shape
        return False
    return numbers.dtype.kind in "iuf" and numbers.shape[1:] == given.values.shape and bool(np.isfinite(numbers).all())


def _variant(first: Candidate, changes: dict[str, Any]) -> Candidate:
    spec = changes.pop(SPEC, first)
    label = ", ".join([spec.label, *(f"{key}={value}" for key, value in changes.items())])
    with blaming(Candidate(label, spec.model, spec.node)):
        return Candidate(label, spec.model.with_parameters(changes), spec.node)
