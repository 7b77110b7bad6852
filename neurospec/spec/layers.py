"""A variant is a base plus what changed: `extends`, `use` and overrides, merged into one table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neurospec.errors import SpecError, suggestion
from neurospec.spec.library import find, shipped_specs, shipped_templates
from neurospec.spec.schema import FORMAT_VERSION
from neurospec.spec.source import KeyPath, Source, read_source
from neurospec.spec.statements import Statement, TextError, names_in, split_statements

MAX_LAYERS = 32
EARLIER = ("earlier equations",)  # a key that no spec can write, held only while layers are merged

Table = dict[Any, Any]


def with_bases(source: Source, seen: tuple[Path, ...] = ()) -> list[Source]:
    """The files that `source` rests on, then itself. Later ones override earlier ones."""
    version = source.data.get("format", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        message = f"This file has format {version}, and this neurospec reads up to {FORMAT_VERSION}. Upgrade it."
        raise source.error(message, (*source.mount, "format"))
    if source.mount:
        references = [(*source.mount, "use")]
    else:
        references = [("extends",), *(("nodes", name, "use") for name in _table(source, ("nodes",)))]
    layers: list[Source] = []
    for key in references:
        _table(source, key[:-1])
        if (name := source.get(key)) is None:
            continue
        try:
            path = find(str(name), shipped_templates() if key[:-1] else shipped_specs(), source.folder)
        except SpecError as error:
            raise source.error(str(error), key) from None
        chain = (*seen, path.resolve())
        if chain[-1] in seen:
            cycle = " → ".join(step.name for step in chain[seen.index(chain[-1]) :])
            raise source.error(f"'{key[-1]}' goes round in a cycle: {cycle}.", key)
        if len(chain) > MAX_LAYERS:
            raise source.error(f"'{key[-1]}' may go {MAX_LAYERS} files deep.", key)
        layers += with_bases(read_source(path, mount=key[:-1]), chain)
    return [*layers, source]


def merge(layers: Sequence[Source]) -> Table:
    written = [name for layer in layers if not layer.mount for name in _table(layer, ("nodes",))]
    merged: Table = {"parameters": {}, "inputs": {}, "nodes": {name: {} for name in written}}
    read: set[str] = set()
    retired: set[str] = set()  # inherited inputs that no node reads any more
    for layer in layers:
        if layer.mount:
            name = str(layer.mount[1])
            if "use" not in layer.data:  # the first template of a chain starts the node afresh
                merged["nodes"][name] = {}
            _merge_node(merged["nodes"][name], layer, layer.mount)
            continue
        merged |= {key: value for key, value in layer.data.items() if key not in ("parameters", "inputs", "nodes")}
        merged["parameters"] |= _table(layer, ("parameters",))
        for name in _table(layer, ("inputs",)):
            merged["inputs"][name] = merged["inputs"].get(name, {}) | _table(layer, ("inputs", name))
        for name in _table(layer, ("nodes",)):
            _merge_node(merged["nodes"].setdefault(name, {}), layer, ("nodes", name))
        read_before, read = read, set().union(*map(_sources, merged["nodes"].values()))
        retired = (retired | read_before) - read - set(_table(layer, ("inputs",)))
    merged["inputs"] = {name: given for name, given in merged["inputs"].items() if name not in retired}
    merged.pop("extends", None)
    for node in merged["nodes"].values():
        earlier = node.pop(EARLIER, None)
        if earlier and node.get("equivalent_to"):
            node["equivalent_to"]["equations"] = earlier
    return merged


def _sources(node: Table) -> set[str]:
    """The names outside a node that it may read."""
    statements, wiring = split_statements(node.get("equations", "")), node.get("inputs", {})
    mentioned = names_in(str(list(node.get("initial", {}).values()))).union(*(s.mentions for s in statements))
    own = {*wiring, *node.get("parameters", {}), *(statement.name for statement in statements)}
    return mentioned - own | set(map(str, wiring.values()))


def _table(layer: Source, path: KeyPath) -> Table:
    value = layer.get(path)
    if value is not None and not isinstance(value, dict):
        hint = " Is this a template? A node takes it with 'use'." if "equations" in layer.data else ""
        raise layer.error(f"'{path[-1]}' must be a table of keys and values.{hint}", path)
    return value or {}


def _merge_node(node: Table, layer: Source, path: KeyPath) -> None:
    given = _table(layer, path)
    for key, value in given.items():
        if key in ("parameters", "initial", "equivalent_to"):
            node[key] = node.get(key, {}) | _table(layer, (*path, key))
        elif key == "operators":
            operators = node.setdefault(key, {})
            for name, change in _table(layer, (*path, key)).items():
                operators[name] = _merge_operator(operators.get(name), change, layer.folder)
        elif key == "inputs" and isinstance(value, list) and all(isinstance(name, str) for name in value):
            node[key] = {name: name for name in value} | node.get(key, {})
        elif key == "inputs":
            node[key] = node.get(key, {}) | _table(layer, (*path, key))
        elif key not in ("use", "format", "equations"):
            node[key] = value
    if "equations" in given:
        if not isinstance(given["equations"], str):
            raise layer.error("'equations' must be text, with one equation a line.", (*path, "equations"))
        inherited = node.get("equations")
        try:
            _merge_equations(node, given["equations"], kept_initial=_table(layer, (*path, "initial")))
        except TextError as fault:
            raise layer.error(fault.message, (*path, "equations"), fault.text, fault.column, fault.width) from None
        if inherited:
            node[EARLIER] = list(dict.fromkeys([inherited, *node.get(EARLIER, [])]))
    if isinstance(stated := _table(layer, (*path, "equivalent_to")).get("equations"), list):
        node[EARLIER] = [text for text in stated if isinstance(text, str)]


def _merge_operator(base: Any, change: Any, folder: Path) -> Any:
    if not isinstance(change, dict):
        return change
    change = change | {key: change[key].lower() for key in ("type", "edges") if isinstance(change.get(key), str)}
    if isinstance(change.get("file"), str):
        change = change | {"file": str(folder / Path(change["file"]).expanduser())}
    if "type" in change or not isinstance(base, dict):
        return change
    alternatives = {"values", "file", "formula"}
    return {
        key: value for key, value in base.items() if key not in alternatives or not alternatives & {*change}
    } | change


def _merge_equations(node: Table, block: str, kept_initial: Table) -> None:
    """An equation replaces the inherited one for the same name. What `out` then no longer needs goes."""
    changed = {statement.name: statement for statement in split_statements(block)}
    if not node.get("equations"):
        node["equations"] = block
        return
    inherited = {statement.name: statement for statement in split_statements(node["equations"])}
    statements = inherited | changed
    # A node's own tables may use its functions and variables too.
    roots = names_in(str([node.get("parameters"), node.get("operators")])) & {
        name for name, statement in statements.items() if statement.arguments
    }
    needed = _needed(statements, node.get("initial", {}), roots)
    for name, statement in changed.items():
        if name not in needed and name not in inherited:
            message = f"Nothing uses {name!r}, so this equation would change nothing.{suggestion(name, inherited)}"
            raise TextError(message, statement.text, 0, statement.right_start - 1)
    dropped = _needed(inherited, node.get("initial", {}), set()) - needed - set(changed)
    while stranded := {n for n, s in statements.items() if n not in dropped | needed and s.mentions & dropped}:
        dropped |= stranded
    kept = {name: statement for name, statement in statements.items() if name not in dropped}
    node["equations"] = "".join(f"{statement.text}\n" for statement in kept.values())
    node["initial"] = {
        name: value
        for name, value in node.get("initial", {}).items()
        if name in kept_initial or (name in kept and kept[name].is_state)
    }


def _needed(statements: dict[str, Statement], initial: Table, roots: set[str]) -> set[str]:
    outputs = {"out"} if "out" in statements else {name for name, s in statements.items() if s.is_state}
    needed: set[str] = set()
    fresh = outputs | roots
    while fresh:
        needed |= fresh
        mentioned = (statements[name].mentions | names_in(str(initial.get(name, ""))) for name in fresh)
        fresh = (set().union(*mentioned) & set(statements)) - needed
    return needed
