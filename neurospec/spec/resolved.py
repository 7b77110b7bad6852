"""A spec with its bases merged and validated, which can still point at the line behind each key."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from neurospec.errors import SpecError, suggestion
from neurospec.files import InputFile
from neurospec.spec import schema
from neurospec.spec.layers import merge, with_bases
from neurospec.spec.library import find, shipped_specs
from neurospec.spec.overrides import override_layer
from neurospec.spec.source import KeyPath, Source, parse_source, read_source
from neurospec.spec.statements import TextError


class Spec:
    def __init__(self, name: str, layers: Sequence[Source]) -> None:
        self.name, self.layers = name, tuple(layers)
        self._merged = merge(layers)
        try:
            self.document = schema.Document.model_validate(self._merged)
        except ValidationError as invalid:
            raise self._explain(invalid.errors()[0]) from None
        if not self.document.nodes:
            raise layers[-1].error("A spec needs at least one node, under 'nodes'.", ())

    @classmethod
    def read(cls, name: str | os.PathLike[str]) -> "Spec":
        path = find(os.fspath(name), shipped_specs())
        return cls(path.stem, with_bases(read_source(path), seen=(path.resolve(),)))

    @classmethod
    def from_text(cls, text: str, name: str = "spec") -> "Spec":
        """Read TOML. Files that it names are relative to the working folder."""
        return cls(name, with_bases(parse_source(text, name, Path.cwd())))

    @property
    def files(self) -> tuple[InputFile, ...]:
        """The files of the spec, its bases, its templates and its matrices."""
        return tuple(file for layer in self.layers for file in layer.files)

    def changed(self, overrides: Mapping[str, Any]) -> "Spec":
        if not overrides:
            return self
        return Spec(self.name, [*self.layers, *with_bases(override_layer(overrides, self._merged))])

    def to_toml(self) -> str:
        """The whole model as one spec that needs no other."""
        import tomlkit
        from tomlkit.items import Float, Trivia

        data: dict[str, Any] = {"format": schema.FORMAT_VERSION} | self.document.model_dump(exclude_defaults=True)
        for node in data["nodes"].values():
            node["equations"] = tomlkit.string(node.get("equations", "").strip() + "\n", multiline=True)
            earlier = node.get("equivalent_to", {}).get("equations", [])
            earlier[:] = [tomlkit.string(equations, multiline=True) for equations in earlier]
            for operator in node.get("operators", {}).values():
                if isinstance(operator, dict) and isinstance(values := operator.get("values"), list):
                    # As one item with its own text: an item for each number takes ten times as long.
                    operator["values"] = Float(0, Trivia(), repr(values))
        return tomlkit.dumps(data)

    def givers(self, path: KeyPath) -> list[Source]:
        """The layers that give a key, the overriding one last."""
        return [layer for layer in self.layers if layer.get(path) is not None]

    def error(self, message: str, path: KeyPath, within: str = "", column: int = 0, width: int = 0) -> SpecError:
        while path and not self.givers(path):
            path = path[:-1]
        givers = self.givers(path)
        line = within.partition("\n")[0]
        layer = next((g for g in reversed(givers) if isinstance(g.get(path), str) and line in g.get(path)), givers[-1])
        return layer.error(message, path, within, column, width)

    @contextmanager
    def locating(self, *path: str) -> Iterator[None]:
        """Give a fault in the text under this key its file and line."""
        try:
            yield
        except TextError as fault:
            raise self.error(fault.message, path, fault.text, fault.column, fault.width) from None

    def _explain(self, detail: Any) -> SpecError:
        # pydantic's path also holds the tags of unions: keep the steps that the data have.
        path: list[str | int] = []
        value: Any = self._merged
        for step in detail["loc"]:
            if isinstance(value, dict) and step in value:
                path.append(step)
                value = value[step]
        place, context = ".".join(map(str, path)) or "the spec", detail.get("ctx", {})
        match detail["type"]:
            case "unknown_key":
                return self.error(detail["msg"], (*path, context["key"]))
            case "missing":
                message = f"{place} needs the key {detail['loc'][-1]!r}."
            case "union_tag_not_found":
                message = f"{place} needs a 'type', such as 'gaussian' or 'matrix'."
            case "union_tag_invalid":
                known = context["expected_tags"].replace("'", "").split(", ")
                message = f"Unknown operator type {context['tag']!r}.{suggestion(context['tag'], known)}"
                path.append("type")
            case "string_pattern_mismatch":
                message = f"{detail['input']!r} is not a name: use letters, digits and _, and start with a letter."
            case _:
                shown = "" if isinstance(detail["input"], dict) else f" (found {detail['input']!r:.60})"
                message = f"{place}: {detail['msg']}{shown}."
        return self.error(message, tuple(path))
