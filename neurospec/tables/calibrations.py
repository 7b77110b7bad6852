"""What is known of each scene's light: a table that names the files, or van Hateren's list of camera settings."""

import math
import os
import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from neurospec.errors import InputError
from neurospec.files import reading, require_file
from neurospec.tables.delimited import Sheet

VAN_HATEREN_NAME = re.compile(r"(?i)imk(\d+)\.im([lc])")
FILE_COLUMN = re.compile(r"(file|image|scene|path|name)+s?")
VALUE_COLUMNS = ("factor", "offset", "illuminant", "white")


class Entry(NamedTuple):
    """Luminance in cd/m² is factor × (value − offset). The illuminant and the white are as in `ReadOptions`."""

    factor: float | None = None
    offset: float = 0.0
    illuminant: str | None = None
    white: str | None = None


@dataclass(frozen=True)
class CameraSettings:
    """Van Hateren's list, by image number. An offset was added to the .imc files that deconvolution left negative."""

    path: Path
    factors: dict[int, float]
    offsets: dict[int, float]

    def find(self, file: Path) -> Entry | None:
        """The file's entry, if the list has one."""
        name = VAN_HATEREN_NAME.fullmatch(file.name)
        if name is None or int(name[1]) not in self.factors:
            return None
        number, is_deconvolved = int(name[1]), name[2].lower() == "c"
        if is_deconvolved and not self.offsets:
            raise InputError(f"{self.path} lacks the offsets that {file.name} needs. Append the IMC offset list to it.")
        return Entry(self.factors[number], self.offsets.get(number, 0.0) if is_deconvolved else 0.0)


@dataclass(frozen=True)
class FileTable:
    """A user's table, by each name as it is written there, in lower case."""

    path: Path
    entries: dict[tuple[str, ...], Entry]

    def find(self, file: Path) -> Entry | None:
        """The entry that names the file from the table's folder, or else by the most of the end of its path."""
        folder, file = Path(os.path.abspath(self.path.parent)), Path(os.path.abspath(file))
        names = [Path(os.path.relpath(file, folder))] if file.anchor == folder.anchor else []
        endings = (Path(*file.parts[start:]) for start in range(len(file.parts)))
        names += [name for name in endings if not (folder / name).exists() or (folder / name).samefile(file)]
        keys = (_key(str(spelt)) for name in names for spelt in (name, name.with_suffix("")))
        return next((self.entries[key] for key in keys if key in self.entries), None)


def read_calibrations(path: Path) -> CameraSettings | FileTable:
    """Either kind of list, told apart by what it holds."""
    with reading(path):
        require_file(path)
        sheet = Sheet(path)
        rows = list(sheet.rows())
    end = next((n for n, (_, cells) in enumerate(rows) if _is_camera_setting(sheet, cells)), len(rows))
    headers = [n for n, (_, cells) in enumerate(rows[:end]) if _is_header(cells)]
    if headers:  # a title may have the same words, but seldom as they are
        start = max(headers, key=lambda n: sum(_word(cell) in VALUE_COLUMNS for cell in rows[n][1]))
        return _file_table(sheet, rows[start][1], rows[start + 1 :])
    if end == len(rows):
        raise InputError(
            f"{path} is neither van Hateren's camerasettings.txt nor a table with a header. The header needs a "
            f"column named file, and any of {', '.join(VALUE_COLUMNS)}."
        )
    return _camera_settings(sheet, [(line, cells) for line, cells in rows[end:] if cells[0].isdecimal()])


def _is_camera_setting(sheet: Sheet, cells: list[str]) -> bool:
    return len(cells) == 5 and cells[0].isdecimal() and all(sheet.number(cell) is not None for cell in cells)


def _is_header(cells: list[str]) -> bool:
    words = [_word(cell) for cell in cells]
    return any(map(FILE_COLUMN.fullmatch, words)) and any(map(_meant_column, words))


def _camera_settings(sheet: Sheet, rows: list[tuple[int, list[str]]]) -> CameraSettings:
    """Rows of number, ISO, aperture, shutter speed and factor; then rows of number and offset."""
    factors: dict[int, float] = {}
    offsets: dict[int, float] = {}
    for line, cells in rows:
        if len(cells) not in (2, 5) or int(cells[0]) in (factors if len(cells) == 5 else offsets):
            raise InputError(f"{sheet.path}, line {line}: a scene is listed twice, or has not 5 settings or 1 offset.")
        what, found = ("factor", factors) if len(cells) == 5 else ("offset", offsets)
        found[int(cells[0])] = _number(sheet, line, what, cells[-1])
    return CameraSettings(sheet.path, factors, offsets)


def _file_table(sheet: Sheet, header: list[str], rows: list[tuple[int, list[str]]]) -> FileTable:
    places = _places(sheet, header)
    entries: dict[tuple[str, ...], Entry] = {}
    for line, cells in rows:
        if cells == header:  # files that were joined repeat it
            continue
        if len(cells) > len(header):
            raise InputError(f"{sheet.path}, line {line}: more cells than the header has. Is a comma unquoted?")
        row = {name: cells[place] for name, place in places.items() if place < len(cells) and cells[place]}
        if "file" not in row:
            raise InputError(f"{sheet.path}, line {line}: the file's name is missing.")
        entry = Entry(
            _number(sheet, line, "factor", row["factor"]) if "factor" in row else None,
            _number(sheet, line, "offset", row.get("offset", "0")),
            _beside(sheet.path, row.get("illuminant")),
            _white(sheet, row.get("white")),
        )
        if entries.setdefault(_key(row["file"]), entry) != entry:
            raise InputError(f"{sheet.path}, line {line}: {row['file']} is listed again, with other values.")
    return FileTable(sheet.path, entries)


def _places(sheet: Sheet, header: list[str]) -> dict[str, int]:
    """Other columns are passed over, so one that is nearly named as ours must not be."""
    places: dict[str, int] = {}
    for place, cell in enumerate(header):
        word = _word(cell)
        name = "file" if FILE_COLUMN.fullmatch(word) else _meant_column(word)
        if name not in (None, "file", word):
            raise InputError(f"{sheet.path} has a column {cell!r}. Name it {name}, or something unlike that.")
        if name in places:
            raise InputError(f"{sheet.path} has two columns for the {name}: {header[places[name]]!r} and {cell!r}.")
        if name is not None:
            places[name] = place
    return places


def _meant_column(word: str) -> str | None:
    close = [name for name in VALUE_COLUMNS if name in word] or get_close_matches(word, VALUE_COLUMNS, 1, 0.75)
    return close[0] if close else None


def _word(cell: str) -> str:
    """A column's name, without its unit."""
    return re.sub(r"[(\[].*[)\]]|[^a-z]", "", cell.lower())


def _key(name: str) -> tuple[str, ...]:
    return Path(name.replace("\\", "/").casefold()).parts


def _number(sheet: Sheet, line: int, what: str, cell: str) -> float:
    number = sheet.number(cell)
    if number is None or not math.isfinite(number) or (what == "factor" and number <= 0):
        kind = "a number above zero" if what == "factor" else "a number"
        raise InputError(f"{sheet.path}, line {line}: the {what} {cell!r} is not {kind}.")
    return number


def _white(sheet: Sheet, cell: str | None) -> str | None:
    """A level may have a decimal comma."""
    level = sheet.number(cell) if cell and sheet.decimal_comma else None
    return _beside(sheet.path, cell) if level is None else repr(level)


def _beside(table: Path, name: str | None) -> str | None:
    """The name of a file is relative to the table."""
    path = table.parent / (name or "").replace("\\", "/")
    return str(path) if name and path.suffix and os.path.isfile(path) else name
