"""What every objective shares: a split into training and held-out data, and the fields that a fit leaves alone."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.delta_t.stimuli import find_groups, origin_of
from neurospec.engine.loss import Loss
from neurospec.engine.plan import locate
from neurospec.errors import InputError
from neurospec.model import Model
from neurospec.simulation.result import Result
from neurospec.simulation.units import nodes_to_pool
from neurospec.uncertainty import Measured

EXACTLY: dict[str, Any] = {"precision": "double", "compile": "long"}
PARTS = ("training", "held out")


@dataclass(frozen=True, kw_only=True)
class Change(Measured):
    """How a fit changed a measure. It unpacks as `value, low, high`.

    Attributes:
        value: the measure after the fit, less the measure before it.
        low: the lower end of the paired 95% interval of that change.
        high: the upper end.
        before: the measure before the fit.
        after: the measure after the fit.
    """

    before: float
    after: float


@dataclass(frozen=True, eq=False)
class Split:
    """Whole groups are held out, since the patches of one scene, or its distortions, are not independent."""

    is_held: np.ndarray
    groups: np.ndarray
    cases: str  # what is counted
    kind: str  # what the groups are

    @classmethod
    def drawn(cls, groups: np.ndarray, cases: str, kind: str, share: float, seed: int) -> "Split":
        labels = np.unique(groups)
        if not 0 < share < 1:
            raise InputError(f"The share that is held out must lie between 0 and 1, and is {share}.")
        if len(labels) < 2:
            raise InputError(f"A fit needs at least 2 {kind}, so that one can be held out.")
        count = int(np.clip(round(share * len(labels)), 1, len(labels) - 1))
        return cls(np.isin(groups, np.random.default_rng(seed).permutation(labels)[:count]), groups, cases, kind)

    def rows(self, part: str) -> np.ndarray:
        return np.flatnonzero(self.is_held == (part == PARTS[1]))

    def describe(self, part: str) -> str:
        rows = self.rows(part)
        groups = f" from {len(np.unique(self.groups[rows]))} of the {len(np.unique(self.groups))} {self.kind}"
        return f"{len(rows)} {self.cases}" + groups * (not self.kind.startswith("blocks"))

    def require(self, least: int, purpose: str) -> None:
        for part in PARTS:
            if len(self.rows(part)) < least:
                found = self.describe(part)
                raise InputError(f"{purpose} needs at least {least} {self.cases} in each part, and {part} has {found}.")


class Objective(ABC):
    """What a fit optimises. `fit` calls `prepare` first, then `measure` before and after the search, then `compare`."""

    split: Split
    larger_is_better: bool

    @abstractmethod
    def prepare(self, model: Model, keys: Collection[str], held_out: float, seed: int) -> Loss:
        """Split the data, and give the loss on the training part."""

    @abstractmethod
    def measure(self, model: Model) -> Any:
        """What `compare` needs to know of a model. It is found without the backend that is being fitted with."""

    @abstractmethod
    def compare(self, before: Any, after: Any) -> dict[str, dict[str, Change]]:
        """By measure and by part. The first measure is the one that was fitted."""


class Samples:
    """Stimuli held as arrays, so that any part of them can be simulated.

    Those to which the field `responsive` gives nothing but zeros are left out.
    """

    def __init__(
        self, model: Model, stimuli: Any, keep: Sequence[str], held_out: float, seed: int, responsive: str | None = None
    ) -> None:
        nodes_to_pool(model, stimuli, keep)
        self.arrays, self.origin = entering(model, stimuli, keep), origin_of(stimuli)
        if responsive:
            blocks = (block.arrays[responsive] for block in model.stream(self.arrays, responsive, **EXACTLY))
            if not (kept := np.concatenate([block.reshape(len(block), -1).any(axis=1) for block in blocks])).any():
                raise InputError(f"{responsive!r} is 0 for every sample, so nothing can be measured relative to it.")
            self.arrays, self.origin = ({k: v[kept] for k, v in table.items()} for table in (self.arrays, self.origin))
        groups = find_groups(len(next(iter(self.arrays.values()))), self.origin)
        self.split = Split.drawn(groups.labels, "samples", groups.kind, held_out, seed)

    def of(self, part: str) -> dict[str, np.ndarray]:
        return {name: values[self.split.rows(part)] for name, values in self.arrays.items()}

    def groups(self, part: str) -> np.ndarray:
        """For an interval within a part. If that is one scene, they are its regions."""
        rows = self.split.rows(part)
        return find_groups(len(rows), {axis: values[rows] for axis, values in self.origin.items()}).labels


def paired_changes(samples: Samples, before: Any, after: Any, scale: float) -> dict[str, Change]:
    """Both estimates leave out the same groups in turn, so the interval of their difference is paired."""
    changes = {}
    for part in PARTS:
        old, new = scale * before[part], scale * after[part]
        error, groups = (new - old).standard_error, len(np.unique(samples.groups(part)))
        changes[part] = Change.around(new.bits - old.bits, error, groups, before=old.bits, after=new.bits)
    return changes


def entering(model: Model, stimuli: Any, keep: Sequence[str]) -> Mapping[str, np.ndarray]:
    """The stimuli, by the input or node at which they enter."""
    if not (entries := list(model.feed(stimuli, keep).spaces)):
        raise InputError(f"{keep[0]!r} takes no stimuli, so there is nothing to fit it on.")
    return model.simulate(stimuli, entries, **EXACTLY).arrays


def moved_by(model: Model, keys: Collection[str], keep: Sequence[str], given: Collection[str]) -> set[str]:
    """The nodes that have to run again when these parameters change."""
    graph, moved, used = model.graph, set[str](), set[str]()
    for name in graph.upstream((locate(graph, name)[0] for name in keep), given):
        if name not in given and (graph.nodes[name].keys & set(keys) or moved & set(graph.nodes[name].inputs.values())):
            moved.add(name)
            used |= graph.nodes[name].keys
    for key in set(keys) - used:
        raise InputError(f"{key} has no effect on {' or '.join(keep)}, so it cannot be fitted.")
    return moved


def fixed_fields(model: Model, keys: Collection[str], keep: Sequence[str], arrays: Mapping[str, np.ndarray]) -> Result:
    """The last fields that the parameters leave alone. They are simulated once, and the fit starts from them."""
    running = moved_by(model, keys, keep, arrays) | {name.partition(".")[0] for name in keep if "." in name}
    needed = {source for name in running for source in model.graph.nodes[name].inputs.values()}
    fixed = (needed | {name.partition(".")[0] for name in keep}) - running
    return model.simulate(arrays, sorted(fixed), **EXACTLY)


def as_cases(result: Result, views: int = 1) -> dict[str, np.ndarray]:
    return {name: values.reshape(-1, views, *result.spaces[name].shape) for name, values in result.arrays.items()}
