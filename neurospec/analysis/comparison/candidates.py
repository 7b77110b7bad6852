"""What is compared: a node of a model, and its label."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from neurospec.errors import InputError, NeurospecError
from neurospec.model import Model
from neurospec.spec.resolved import Spec
from neurospec.symbolic.graph import OBSERVER


@dataclass(frozen=True)
class Candidate:
    label: str
    model: Model
    node: str


Named = str | os.PathLike[str] | Model | tuple[Model, str] | Candidate


def candidates(
    named: Named | Sequence[Named], set: Mapping[str, Any] | None = None, fewest: int = 2
) -> list[Candidate]:
    """From "spec", "spec:node", a model or (model, node). A spec stands for its last node or, alone, for its ends.

    `set` overrides values in the specs that are given by name.

    >>> [candidate.label for candidate in candidates("three_pixel")]
    ['three_pixel:dn', 'three_pixel:wc']
    """
    is_one = not isinstance(named, Sequence) or isinstance(named, str) or _is_pair(named)
    items: Sequence[Any] = [named] if is_one else named  # type: ignore[assignment]
    files = dict.fromkeys(split_node(item)[0] for item in items if isinstance(item, str | os.PathLike))
    models = _overridden({name: Spec.read(name) for name in files}, set or {})
    found: list[Candidate] = []
    for item in items:
        if isinstance(item, Candidate):
            found.append(item)
            continue
        given, node = item if _is_pair(item) else (item, "") if isinstance(item, Model) else split_node(item)
        model = models[given] if isinstance(given, str) else given
        ends = ends_of(model)
        for name in [node] if node else ends if len(items) < fewest else ends[-1:]:
            is_plain = not node and len(items) >= fewest
            found.append(
                Candidate(model.name if is_plain else f"{model.name}:{name}", model, model.graph.node(name).name)
            )
    if len(found) < fewest:
        raise InputError("A comparison needs two or more nodes. Name more specs, or nodes as in spec:node.")
    labels = numbered(candidate.label for candidate in found)
    return [Candidate(label, one.model, one.node) for label, one in zip(labels, found, strict=True)]


def ends_of(model: Model) -> list[str]:
    """The nodes that feed no other, in the spec's order. In place of an observer, the node that it judges is last."""
    ends = [name for name in model.spec.document.nodes if not model.graph.wiring.out_degree(name)]
    judged = model.graph.judged
    return [*(name for name in ends if name != OBSERVER), judged] if judged else ends


def numbered(labels: Iterable[str]) -> list[str]:
    """The labels, with a number after each repeat.

    >>> numbered(["dn", "wc", "dn"])
    ['dn', 'wc', 'dn (2)']
    """
    seen: Counter[str] = Counter()
    distinct = []
    for label in labels:
        seen[label] += 1
        distinct.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return distinct


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], Model) and isinstance(item[1], str)


def split_node(name: str | os.PathLike[str]) -> tuple[str, str]:
    """The spec and the node, if any, of "spec:node"."""
    spec, colon, node = os.fspath(name).rpartition(":")
    return (spec, node) if colon and node.isidentifier() else (os.fspath(name), "")


def _overridden(specs: Mapping[str, Spec], overrides: Mapping[str, Any]) -> dict[str, Model]:
    """An override goes to each spec that has its node or parameter. If none has, it goes to all, which refuse it."""
    changes: dict[str, dict[str, Any]] = {name: {} for name in specs}
    for key, value in overrides.items():
        head, documents = key.partition(".")[0], {name: spec.document for name, spec in specs.items()}
        owners = [name for name, known in documents.items() if head in (*known.nodes, *known.inputs, *known.parameters)]
        for name in owners or specs:
            changes[name][key] = value
    return {name: Model(spec.changed(changes[name])) for name, spec in specs.items()}


@contextmanager
def blaming(candidate: Candidate) -> Iterator[None]:
    """Several specs may have nodes of the same name, so an error says which it was."""
    try:
        yield
    except NeurospecError as error:
        raise type(error)(f"In {candidate.label}: {error}") from None
