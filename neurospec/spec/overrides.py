"""`--set` and `load(set=...)`: short dotted keys, turned into one more layer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neurospec.errors import SpecError, option, suggestion
from neurospec.spec import schema
from neurospec.spec.source import Source, parse_source
from neurospec.spec.statements import names_in


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Split `key=value`. The value is read as in a spec; anything else is a formula.

    >>> [parse_assignment(text)[1] for text in ("a=.5", "a=[1, 2]", "a={scale=[1.0]}", "a=2*b")]
    [0.5, [1, 2], {'scale': [1.0]}, '2*b']
    """
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals and text):
        raise SpecError(f"--set takes key=value, as in dn.gamma=0.7, not {assignment!r}.")
    try:
        return key, parse_source(f"value = {text}", "--set", Path()).data["value"]
    except SpecError:
        try:
            return key, float(text)
        except ValueError:
            return key, text


def override_layer(overrides: Mapping[str, Any], merged: dict[str, Any]) -> Source:
    data: dict[str, Any] = {}
    for key, value in overrides.items():
        *parents, last = _full_path(key.split("."), merged)
        value = value.tolist() if hasattr(value, "tolist") else value
        value = list(value) if isinstance(value, tuple) else value
        table, base = data, merged
        for parent in parents:
            table, base = table.setdefault(parent, {}), base.get(parent, {}) if isinstance(base, dict) else {}
            if not isinstance(table, dict):
                raise SpecError(f"Cannot set both {key!r} and the whole of {parent!r}.")
        # A bare list for a parameter that is given by scale, say, is by scale again.
        old = base.get(last) if isinstance(base, dict) else None
        if isinstance(value, list) and isinstance(old, dict) and (axes := set(old) & set(schema.AXES)):
            value = old | {axes.pop(): value}
        table[last] = value
    return Source(option("set", "--set"), "", data, Path.cwd())


def _full_path(parts: list[str], merged: dict[str, Any]) -> list[str]:
    head, *rest = parts
    if head in merged["nodes"] and rest:
        return ["nodes", head, *_path_in_node(head, rest, merged["nodes"][head])]
    if head in merged["inputs"] and rest:
        return ["inputs", *parts]
    if head in merged["parameters"]:
        return ["parameters", *parts]
    if head in schema.Document.model_fields and head != "extends":
        return parts
    owners = [f"{name}.{head}" for name, node in merged["nodes"].items() if head in node.get("parameters", {})]
    known = (
        [*merged["nodes"], *merged["inputs"]] if rest else [*merged["parameters"], "samples_per_degree", "time_unit"]
    )
    hint = f" Did you mean {' or '.join(owners)}?" if owners else suggestion(head, known)
    raise SpecError(f"Cannot set {'.'.join(parts)!r}: keys look like node.parameter.{hint}")


def _path_in_node(name: str, parts: list[str], node: dict[str, Any]) -> list[str]:
    head = parts[0]
    parameters, operators = node.get("parameters", {}), node.get("operators", {})
    if head in operators:
        return ["operators", *parts]
    if head in parameters:
        return ["parameters", *parts]
    if head in schema.Node.model_fields:
        return parts
    if head in names_in(node.get("equations", "")):  # left open, shared or derived until now
        return ["parameters", *parts]
    hint = suggestion(head, [*parameters, *operators])
    if (other := node.get("equivalent_to", {}).get("node")) is not None:
        hint += f" Its other parameters come from {other!r}."
    raise SpecError(f"Cannot set {'.'.join([name, *parts])!r}: {name!r} has no parameter {head!r}.{hint}")
