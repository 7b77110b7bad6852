"""Every edit of a spec's text: values put in with the comments kept, and copies that still find their files."""

import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from neurospec.errors import InputError, SpecError, option
from neurospec.files import check_output, replacing
from neurospec.spec.layers import with_bases
from neurospec.spec.library import find, shipped_specs, shipped_templates
from neurospec.spec.resolved import Spec
from neurospec.spec.source import SUFFIXES, KeyPath, Source, parse_source, read_source

NOTE = "# Calibrated on "


def own_file(spec: Spec) -> Source:
    """The file that the user named: the last layer that is not a template or an override."""
    return next(layer for layer in reversed(spec.layers) if layer.text and not layer.mount)


def is_shipped(path: Path) -> bool:
    return path.resolve() in (known.resolve() for known in (*shipped_specs().values(), *shipped_templates().values()))


def checked_target(spec: Spec, path: Path | None, overwrite: bool, may_update: bool = True) -> Path:
    """Refuse a file's name before the work that would go into it. By default it is the spec's own file."""
    source = Path(own_file(spec).name)
    if path is None and source.suffix.lower() not in SUFFIXES:
        raise InputError("This spec was not read from a file. Name one to write.")
    path = (path or source).expanduser()
    if is_shipped(path):
        raise InputError(f"{path.stem} is a shipped spec, and is never overwritten. Name a file of your own.")
    suffixes = (".yaml", ".yml") if _is_yaml(source) else (".toml",)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"The new spec is a copy that keeps its comments, so its name ends in {suffixes[0]}.")
    if not (may_update and _is_own_file(spec, path)):
        check_output(path, spec.files)
        if path.exists() and not overwrite:
            flag = option("overwrite=True", "--overwrite")
            raise InputError(f"{path} exists already. Work on that spec itself, or replace it with {flag}.")
    return path


def write_spec(
    spec: Spec, calibrated: Sequence[KeyPath], origin: str, path: Path | None, overwrite: bool, may_update: bool = True
) -> Path:
    """Overrides are written too, since the values were measured with them."""
    source, path = own_file(spec), checked_target(spec, path, overwrite, may_update)
    is_update, folder = _is_own_file(spec, path), path.resolve().parent
    if is_update and read_source(path).text != source.text:
        raise InputError(f"{path} has changed since it was read, so it was left as it is. Run this again.")
    whole: Any = spec.document.model_dump(exclude_none=True)
    later = [layer for layer in spec.layers[spec.layers.index(source) + 1 :] if not layer.mount]
    changes = {key: value for layer in later for key, value in _leaves(layer.data, ())}
    for key in (*calibrated, *(key for key in changes if key[-1] == "equations")):
        changes[key] = reduce(getitem, key, whole)
    for name, node in spec.document.nodes.items():  # the edit overwrites equations that values may be derived from
        if node.equivalent_to and ("nodes", name, "equations") in changes:
            changes["nodes", name, "equivalent_to", "equations"] = node.equivalent_to.equations
    changes = dict(_moved_references(source, folder)) | changes
    text = (_edited_yaml if _is_yaml(path) else _edited_toml)(source.text, changes)
    note = NOTE + re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", origin) + ".\n"
    text = re.sub(rf"(?m)\n*^{NOTE}.*\n?\Z", "", text).rstrip("\n") + f"\n\n{note}"
    if not _gives(text, path, spec):
        raise InputError(f"{path} was not written: these values cannot be put into it without changing others.")
    with replacing(path, is_update=is_update) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return path


def whole_text(spec: Spec, name_of: Callable[[Path], str]) -> str:
    """The resolved spec as TOML. Resolving made the path of each matrix's file absolute, so `name_of` names it."""
    changes: dict[KeyPath, Any] = {}
    for name, node in spec.document.nodes.items():
        for key, operator in node.operators.items():
            if file := getattr(operator, "file", None):
                changes["nodes", name, "operators", key, "file"] = name_of(Path(file))
    return _edited_toml(spec.to_toml(), changes)


def relative_name(file: Path, folder: Path) -> str:
    """How a spec in this folder names the file."""
    return Path(os.path.relpath(file, folder)).as_posix()


def _is_own_file(spec: Spec, path: Path) -> bool:
    return path.resolve() == Path(own_file(spec).name).resolve()


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _gives(text: str, path: Path, spec: Spec) -> bool:
    """Whether the text, once it is in this file, is the same model."""

    def comparable(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: comparable(child, name) for name, child in value.items()}
        if isinstance(value, str) and key in ("file", "equations"):
            return os.path.realpath(value) if key == "file" else value.split()
        return value

    try:
        source = parse_source(text, str(path), path.resolve().parent, is_yaml=_is_yaml(path))
        written = Spec(spec.name, with_bases(source))
    except SpecError:
        return False
    return bool(comparable(written.document.model_dump()) == comparable(spec.document.model_dump()))


def _leaves(data: dict[str, Any], path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """What an override replaces whole: a parameter, an operator with a type, or a plain value."""
    for key, value in data.items():
        is_parameter = path[-1:] in (("parameters",), ("initial",)) and len(path) in (1, 3)
        if isinstance(value, dict) and not is_parameter and "type" not in value and key != "values":
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), value


def _moved_references(source: Source, folder: Path) -> Iterator[tuple[KeyPath, str]]:
    """A copy in another folder must still find the files that the spec names."""
    if folder == source.folder.resolve():
        return
    for key, name in source.matrix_files():
        yield key, relative_name(source.folder / Path(name).expanduser(), folder)
    bases: dict[KeyPath, dict[str, Path]] = {("extends",): shipped_specs()}
    bases |= {("nodes", name, "use"): shipped_templates() for name in source.data.get("nodes", {})}
    for key, shipped in bases.items():
        if isinstance(source.get(key), str):
            file = find(source.get(key), shipped, source.folder)
            if not is_shipped(file):
                yield key, relative_name(file, folder)


def _put(document: Any, key: KeyPath, value: Any, made: Any) -> None:
    """Change as little as can be. `made` turns a plain value into the format's own, given its depth."""
    table = document
    for depth, step in enumerate(key):
        if depth == len(key) - 1 or not isinstance(table.get(step), dict):
            break
        table = table[step]
    old = table.get(step)
    if depth < len(key) - 1 or not _is_own(old, dict) or not isinstance(value, dict) or set(old) != set(value):
        table[step] = made(value, key[depth + 1 :], table)
        return
    for name, new in value.items():
        if _is_own(numbers := old[name], list) and isinstance(new, list):  # each number may have a comment
            while len(numbers) > len(new):
                del numbers[0]
            while len(numbers) < len(new):
                numbers.insert(0, 0)
            for index, number in enumerate(new):
                numbers[index] = number
        elif old[name] != new:
            old[name] = made(new, (), old)


def _is_own(value: Any, kind: type) -> bool:
    """YAML's aliases share what has an anchor, so that must be replaced and not edited."""
    return isinstance(value, kind) and not getattr(getattr(value, "anchor", None), "value", None)


def _edited_toml(text: str, changes: dict[KeyPath, Any]) -> str:
    import tomlkit
    from tomlkit.items import InlineTable

    def inline(value: Any) -> Any:
        if isinstance(value, dict):
            table = tomlkit.inline_table()
            table.update({name: inline(child) for name, child in value.items()})
            return table
        return tomlkit.string(value, multiline=True) if isinstance(value, str) and "\n" in value else value

    def made(value: Any, below: KeyPath, parent: Any) -> Any:
        if isinstance(parent, InlineTable) or not below:
            return inline(reduce(lambda inner, step: {step: inner}, reversed(below), value))
        table = tomlkit.table(is_super_table=len(below) > 1)
        table[str(below[0])] = made(value, below[1:], table)
        return table

    for key, value in changes.items():
        document = tomlkit.parse(text)  # afresh, since tomlkit's view of a table that is written in pieces goes stale
        _put(document, key, value, made)
        text = tomlkit.dumps(document)
    return text


def _edited_yaml(text: str, changes: dict[KeyPath, Any]) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.comments import CommentedMap, CommentedSeq
    from ruamel.yaml.scalarstring import LiteralScalarString

    def made(value: Any, below: KeyPath, parent: Any) -> Any:
        if below:
            return CommentedMap({below[0]: made(value, below[1:], None)})
        if not isinstance(value, dict | list):
            return LiteralScalarString(value) if isinstance(value, str) and "\n" in value else value
        flow = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
        flow.fa.set_flow_style()
        return flow

    yaml, stream = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 10**6
    document = yaml.load(text)
    for key, value in changes.items():
        _put(document, key, value, made)
    yaml.dump(document, stream)
    return stream.getvalue()
