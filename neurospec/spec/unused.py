"""A variant that sets a name which nothing uses has changed nothing, which is never what was meant."""

from collections.abc import Iterator
from typing import Any

from neurospec.errors import suggestion
from neurospec.spec import schema
from neurospec.spec.resolved import Spec
from neurospec.spec.statements import names_in, split_statements

NOT_FORMULAS = {"type", "file", "variable", "edges", "coordinate", "channels", "parity", "part", "name", "of"}


def refuse_idle_overrides(spec: Spec) -> None:
    document = spec.document
    used_shared = set(_mentions(document.parameters))
    for name, node in document.nodes.items():
        used = set(_mentions([node.initial, node.parameters, node.operators]))
        used = used.union(*(statement.mentions for statement in split_statements(node.equations)))
        for other, equivalence in ((n, m.equivalent_to) for n, m in document.nodes.items() if m.equivalent_to):
            used |= {equivalence.response} if other == name else set()
            used |= {equivalence.energy} if equivalence.node == name else set()
        used_shared |= used - set(node.parameters)
        # Whoever rewrites the equations may leave parameters behind; a later layer has no reason to add one.
        rewritten = spec.layers.index(spec.givers(("nodes", name, "equations"))[-1])
        for section in ("parameters", "operators"):
            for idle in sorted(set(getattr(node, section)) - used):
                path = ("nodes", name, section, idle)
                givers, hint = spec.givers(path), _close(idle, used)
                is_misspelt = hint and len(givers) == 1 and givers[0] is not spec.givers(("nodes", name))[0]
                position = spec.layers.index(givers[-1])
                if position < _last_dropped(spec, name, idle):
                    continue
                if position > rewritten or (position == rewritten and is_misspelt and not givers[-1].mount):
                    raise spec.error(f"Nothing in {name!r} uses {idle!r}.{hint}", path)
    for idle in sorted(set(document.parameters) - used_shared):
        giver = spec.givers(("parameters", idle))[-1]
        if "extends" in giver.data or not giver.text:
            owners = [name for name, node in document.nodes.items() if idle in node.parameters]
            hint = f" Set it under nodes.{owners[0]}.parameters." if owners else _close(idle, used_shared)
            raise spec.error(f"Nothing uses the shared parameter {idle!r}.{hint}", ("parameters", idle))


def _last_dropped(spec: Spec, node: str, name: str) -> int:
    """The last layer that replaced a formula which used `name`. That too may leave a parameter behind."""
    layers = [-1]
    for section in ("parameters", "operators", "initial"):
        for key in getattr(spec.document.nodes[node], section):
            *earlier, last = spec.givers(path := ("nodes", node, section, key))
            if any(name in _mentions(layer.get(path)) for layer in earlier):
                layers.append(spec.layers.index(last))
    return max(layers)


def _close(name: str, known: set[str]) -> str:
    hint = suggestion(name, known)
    return hint if hint.endswith("?") else ""


def _mentions(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from names_in(value)
    elif isinstance(value, schema.Section):
        yield from _mentions(value.model_dump(exclude=NOT_FORMULAS))
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _mentions(child)
