"""The file that `neurospec new` writes."""

import io
import os
import tomllib
from pathlib import Path

import tomlkit

from neurospec.errors import InputError, suggestion
from neurospec.files import replacing
from neurospec.spec.library import shipped_specs
from neurospec.spec.resolved import Spec
from neurospec.spec.schema import FORMAT_VERSION
from neurospec.spec.source import SUFFIXES

ADVICE = "An equation, parameter or operator given here replaces the base's one of the same name. The rest stay."


def write_starter(path: Path, base: str, node: str | None, whole: bool) -> Path:
    path = path if path.suffix.lower() in SUFFIXES else Path(f"{path}.toml")
    if path.exists():
        raise InputError(f"{path} exists already. Choose another name.")
    spec = Spec.read(base)
    nodes = spec.document.nodes
    node = node or list(nodes)[-1]
    if node not in nodes:
        raise InputError(f"{base} has no node {node!r}.{suggestion(node, nodes)}")
    text = spec.to_toml() if whole else _variant(spec, node, path)
    if path.suffix.lower() != ".toml":
        text = f"# {ADVICE}\n" * (not whole) + _as_yaml(text)
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return path


def _variant(spec: Spec, name: str, path: Path) -> str:
    file = Path(spec.layers[-1].name).resolve()
    is_shipped = file in (shipped.resolve() for shipped in shipped_specs().values())
    base = spec.name if is_shipped else Path(os.path.relpath(file, path.resolve().parent)).as_posix()
    node = spec.document.nodes[name]
    head = {"format": FORMAT_VERSION, "description": f"A variant of {spec.name}", "extends": base}
    body = tomlkit.dumps(
        {"nodes": {name: {"equations": tomlkit.string(node.equations.strip() + "\n", multiline=True)}}}
    )
    inherited = tomlkit.inline_table()
    inherited.update(node.model_dump(exclude_defaults=True).get("parameters", {}))
    current = "".join(f"# parameters.{key} = {value.as_string()}\n" for key, value in inherited.value.body if key)
    return f"{tomlkit.dumps(head)}\n# {ADVICE}\n{body}{current}"


def _as_yaml(toml: str) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.scalarstring import walk_tree

    data, stream = tomllib.loads(toml), io.StringIO()
    walk_tree(data)  # equations as literal blocks
    YAML().dump(data, stream)
    return stream.getvalue()
