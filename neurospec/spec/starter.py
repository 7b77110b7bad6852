"""The file that `neurospec new` writes."""

import io
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tomlkit

from neurospec.errors import InputError, suggestion
from neurospec.files import replacing
from neurospec.spec.resolved import Spec
from neurospec.spec.schema import FORMAT_VERSION
from neurospec.spec.source import SUFFIXES
from neurospec.spec.writing import is_shipped, relative_name, whole_text

ADVICE = "An equation, parameter or operator given here replaces the base's one of the same name. The rest stay."


def write_starter(path: Path, base: str, node: str | None, whole: bool) -> Path:
    path = path if path.suffix.lower() in SUFFIXES else Path(f"{path}.toml")
    path = path.expanduser()
    if path.exists():
        raise InputError(f"{path} exists already. Choose another name.")
    spec = Spec.read(base)
    nodes = spec.document.nodes
    node = node or list(nodes)[-1]
    if node not in nodes:
        raise InputError(f"{base} has no node {node!r}.{suggestion(node, nodes)}")
    name_of = partial(relative_name, folder=path.resolve().parent)
    text = whole_text(_remembering(spec), name_of) if whole else _variant(spec, node, name_of)
    if path.suffix.lower() != ".toml":
        text = f"# {ADVICE}\n" * (not whole) + _as_yaml(text)
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return path


def _remembering(spec: Spec) -> Spec:
    """A copy is edited in place, so a node that derives values must remember the equations that they come from."""
    remembered = {
        f"nodes.{name}.equivalent_to.equations": [node.equations, *node.equivalent_to.equations]
        for name, node in spec.document.nodes.items()
        if node.equivalent_to
    }
    return spec.changed(remembered)


def _variant(spec: Spec, name: str, name_of: Callable[[Path], str]) -> str:
    file = Path(spec.layers[-1].name).resolve()
    base = spec.name if is_shipped(file) else name_of(file)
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
