"""One file's data, and where in its text each key stands."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neurospec.errors import SpecError
from neurospec.files import InputFile, note_inputs

MAX_BYTES = 2**20
MAX_DEPTH = 12
MAX_VALUES = 10**6
SUFFIXES = (".toml", ".yaml", ".yml")

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Source:
    """A spec, a template or the overrides. `mount` is the key of the model at which its data go."""

    name: str
    text: str
    data: dict[str, Any]
    folder: Path
    mount: KeyPath = ()
    files: tuple[InputFile, ...] = field(default=(), compare=False)  # its own, and then its matrices'

    def __post_init__(self) -> None:
        given = [name for _, name in self.matrix_files()]
        if self.text:  # an override's names are the user's own, from the working folder
            given = [str(self.folder / Path(name).expanduser()) for name in given]
        object.__setattr__(self, "files", self.files + note_inputs(*given))

    def matrix_files(self) -> Iterator[tuple[KeyPath, str]]:
        """The key and the name of each matrix's file, as written. The data may not have been validated yet."""

        def keys(path: KeyPath) -> list[KeyPath]:
            table = self.get(path)
            return [(*path, name) for name in table] if isinstance(table, dict) else []

        for node in [self.mount] if self.mount else keys(("nodes",)):
            for operator in keys((*node, "operators")):
                key = (*operator, "file")
                if key in keys(operator) and isinstance(self.get(key), str):
                    yield key, self.get(key)

    def get(self, path: KeyPath) -> Any:
        """The value that this file gives for a key of the model, or None."""
        if path[: len(self.mount)] != self.mount:
            return None
        value: Any = self.data
        for key in path[len(self.mount) :]:
            if isinstance(value, dict):
                value = value.get(key)
        return value

    def error(self, message: str, path: KeyPath, within: str = "", column: int = 0, width: int = 0) -> SpecError:
        """An error at a key or, if `within` is part of its text, at a column of that."""
        start, length = self._find_key(path[len(self.mount) :])
        if not within:
            return self.error_at(message, start, length)
        first = within.rfind("\n", 0, column) + 1
        line = within[first:].partition("\n")[0]
        first += len(line) - len(line.lstrip())  # YAML indents what its parser has dedented
        found = self._uncommented().find(line.partition("#")[0].strip(), start + length)
        if found < 0:  # an escape or a folded line hides it, so show the text as it was parsed
            return SpecError(f"{self._place(start)}: {message}\n{_caret(within, column, width)}")
        return self.error_at(message, found + column - first, width)

    def error_at(self, message: str, offset: int, width: int = 1) -> SpecError:
        shown = f"\n{_caret(self.text, offset, width)}" if self.text.strip() else ""
        return SpecError(f"{self._place(offset)}: {message}{shown}")

    def _place(self, offset: int) -> str:
        line = self.text.count("\n", 0, offset) + 1
        return f"{self.name}:{line}" if self.text else self.name

    def _uncommented(self) -> str:
        return re.sub(r"#.*", lambda comment: " " * len(comment[0]), self.text)

    def _find_key(self, path: KeyPath) -> tuple[int, int]:
        # tomllib keeps no positions. In both formats a key follows its parents, which is enough to find it.
        text, start, length = self._uncommented(), 0, 0
        for depth, key in enumerate(path):
            name, ends = re.escape(str(key)), r"""["']?[ \t]*[=:.\]]"""
            patterns = [rf"(?<!\w){name}(?={ends})"]
            if depth:  # prefer `parent.key`, since a sibling's contents may mention the same word
                patterns.insert(0, rf"(?<={re.escape(str(path[depth - 1]))}\.){name}(?={ends})")
            if depth == 1 and path[0] in ("nodes", "inputs"):
                patterns.insert(1, rf"(?m)(?<=^  ){name}(?=:)")
            for pattern in patterns[1:] if depth > 1 else patterns:
                if match := re.compile(pattern).search(text, start + length):
                    start, length = match.start(), len(match[0])
                    break
        return start, length


def _caret(text: str, offset: int, width: int) -> str:
    first = max(text.rfind("\n", 0, offset) + 1, offset - 100)
    line = text[first:].partition("\n")[0][:200].replace("\t", " ")
    column = offset - first
    return f"    {line}\n    {' ' * column}{'^' * max(1, min(width, len(line) - column))}"


def read_source(path: Path, mount: KeyPath = ()) -> Source:
    if path.suffix.lower() not in SUFFIXES:
        raise SpecError(f"{path}: a spec's name ends in .toml or .yaml.")
    if path.stat().st_size > MAX_BYTES:
        raise SpecError(f"{path}: a spec may have {MAX_BYTES // 2**20} MiB. Put large matrices in files of their own.")
    try:
        text = path.read_text(encoding="utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    except UnicodeDecodeError:
        raise SpecError(f"{path}: the file is not UTF-8. Save it as UTF-8.") from None
    is_yaml = path.suffix.lower() != ".toml"
    return parse_source(text, str(path), path.resolve().parent, mount, is_yaml, note_inputs(path))


def parse_source(
    text: str, name: str, folder: Path, mount: KeyPath = (), is_yaml: bool = False, files: tuple[InputFile, ...] = ()
) -> Source:
    unparsed = Source(name, text, {}, folder)
    try:
        data = _parse_yaml(unparsed) if is_yaml else _parse_toml(unparsed)
    except RecursionError:
        raise SpecError(f"{name}: values nest more than {MAX_DEPTH} deep.") from None
    if not isinstance(data, dict):
        raise SpecError(f"{name}: a spec is a table of keys, such as 'nodes'.")
    _check_extent(data, name)
    return Source(name, text, data, folder, mount, files)


def _offset(text: str, line: int, column: int) -> int:
    return sum(len(earlier) + 1 for earlier in text.split("\n")[:line]) + column


def _parse_toml(source: Source) -> Any:
    try:
        return tomllib.loads(source.text)
    except ValueError as error:
        problem, _, place = str(error).partition(" (at ")
        numbers = [int(number) - 1 for number in re.findall(r"\d+", place)]
        offset = _offset(source.text, *numbers) if numbers else len(source.text.rstrip())
        if problem.startswith(("Cannot overwrite", "Cannot declare", "Duplicate")):
            problem = f"Duplicate key ({problem})"
        raise source.error_at(f"{problem}.", offset) from None


def _parse_yaml(source: Source) -> Any:
    from ruamel.yaml import YAML, YAMLError
    from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent

    try:
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(source.text):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise source.error_at(f"Values nest more than {MAX_DEPTH} deep.", event.start_mark.index)
            if getattr(event, "tag", None):
                raise source.error_at("YAML tags are not allowed: a spec is data.", event.start_mark.index, 2)
        return YAML(typ="safe", pure=True).load(source.text)
    except SpecError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        raise source.error_at(f"{problem}.", mark.index if mark else 0) from None


def _check_extent(data: dict[str, Any], name: str) -> None:
    """YAML's aliases let a short file stand for a huge or endless one."""
    level: list[Any] = [data]
    count = 0
    for _ in range(MAX_DEPTH):
        parents = [value.values() if isinstance(value, dict) else value for value in level]
        count += sum(len(parent) for parent in parents)
        if count > MAX_VALUES:
            raise SpecError(f"{name}: a spec may hold {MAX_VALUES:,} values.")
        level = [child for parent in parents for child in parent if isinstance(child, dict | list)]
    if level:
        raise SpecError(f"{name}: values nest more than {MAX_DEPTH} deep.")
