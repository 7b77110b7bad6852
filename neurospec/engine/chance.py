"""The draws of a run. Each is fixed by the seed, its sample, its trial and the equation that makes it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sympy import Symbol

from neurospec.compiler.scope import Scope
from neurospec.operators.arrays import Arrays
from neurospec.operators.random import Key, normals_and_signs
from neurospec.solvers.solver import take


@dataclass(frozen=True, eq=False)
class Trials:
    """Some rows of a run, which has `each` rows for every sample, and `total` in all."""

    seed: int
    each: int
    rows: range | np.ndarray
    total: int

    @cached_property
    def samples(self) -> np.ndarray:
        return np.asarray(self.rows) // self.each

    def one_each(self) -> "Trials":
        """A row for each of its samples."""
        return self if self.each == 1 else Trials(self.seed, 1, np.unique(self.samples), self.total // self.each)

    @property
    def key(self) -> Key:
        trials = np.asarray(self.rows) % self.each
        return Key.of(f"seed {self.seed}").at(self.samples.astype(np.uint32), trials.astype(np.uint32))

    def spread(self, by_sample: Mapping[str, Any]) -> dict[str, Any]:
        """Fields or solutions with a row for each trial."""
        return {name: take(values, self.samples - self.samples[0]) for name, values in by_sample.items()}


def draw(scope: Scope, names: Iterable[Symbol], key: Key, times: np.ndarray | None = None) -> list[np.ndarray]:
    """Standard normal fields for these draws. With `times`, each row has a fresh one for every time."""
    fields = []
    for name in names:
        own, space = key.named(scope.node.draws[name].stream), scope.space(name)
        if times is not None:
            bits = np.ascontiguousarray(times, "<f8").view("<u4").reshape(-1, 2)
            own = Key(*(word.ravel() for word in Key(own.high[:, None], own.low[:, None]).at(*bits.T)))
        normals, _ = normals_and_signs(Arrays(scope.arrays.dtype), own, 0 * own.low, space.size)
        fields.append(normals.reshape(-1, *space.shape))
    return fields
