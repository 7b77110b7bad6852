"""A table whose columns are known by their headings, such as an experiment's conditions and measurements."""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.files import InputFile, note_inputs, reading, require_file
from neurospec.tables.delimited import COMMENT, Sheet
from neurospec.tables.numeric_text import SUMMARY_NAME

UNIT = re.compile(r"\s*[(\[](?!\d+\])([^()\[\]]*)[)\]]\s*$|\s*(%)$")  # but not an index, as in x[2]


def split_unit(heading: str) -> tuple[str, str]:
    """A heading's name, and the unit that follows it.

    >>> split_unit("Firing rate (spikes/s)"), split_unit("contrast %"), split_unit("x[2]")
    (('Firing rate', 'spikes/s'), ('contrast', '%'), ('x[2]', ''))
    """
    found = UNIT.search(heading)
    return (heading[: found.start()], (found[1] or found[2] or "").strip()) if found else (heading, "")


def is_percentage(heading: str) -> bool:
    return split_unit(heading)[1].lower() in ("%", "percent")


def folded(name: str) -> str:
    """A name in lower case, with _ for its spaces and hyphens."""
    return re.sub(r"[-\s]+", "_", name.strip().casefold())


@dataclass(frozen=True, eq=False)
class Records:
    name: str
    cells: Mapping[str, Sequence[str]]  # by heading
    rows: Sequence[str]  # what a message calls each one
    number: Callable[[str], float | None]
    file: InputFile | None = None
    notes: tuple[str, ...] = ()  # which lines of the file are not rows

    def __len__(self) -> int:
        return len(self.rows)

    def selected(self, rows: Sequence[int]) -> "Records":
        cells = {heading: [column[row] for row in rows] for heading, column in self.cells.items()}
        return replace(self, cells=cells, rows=[self.rows[row] for row in rows])

    def numbers(self, heading: str) -> np.ndarray:
        """A column in which every cell is a finite number. Percentages become shares, and true and false 1 and 0."""
        values, is_percent = np.empty(len(self)), is_percentage(heading)
        for row, cell in enumerate(self.cells[heading]):
            truth = {"true": 1.0, "false": 0.0}.get(cell.lower())
            value = self.number(cell.removesuffix("%").strip()) if truth is None else truth
            if value is None or not math.isfinite(value):
                cause = f"{cell[:40]!r} is not a finite number" if cell else "the value is missing"
                raise InputError(f"{self.name}, {self.rows[row]}, column {heading!r}: {cause}.")
            values[row] = value / 100 if is_percent or cell.endswith("%") else value
        return values


def read_records(source: Any, is_heading: Callable[[str], bool], name: str = "the table") -> Records:
    """From delimited text, or from a dict of columns or a pandas DataFrame, which goes by this name.

    The header is the widest row that has a heading which `is_heading` knows.
    """
    if not isinstance(source, str | os.PathLike):
        return _from_columns(source, name)
    path = Path(source).expanduser()
    with reading(path):
        require_file(path)
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".mat", ".npy", ".npz", ".nc"):
            raise InputError(f"Cannot read {path}: save the table as CSV or TSV, with a heading over each column.")
        return _from_sheet(Sheet(path), is_heading)


def _from_columns(columns: Any, name: str) -> Records:
    if not hasattr(columns, "items"):
        raise InputError(f"A table is a file, a dict of columns or a DataFrame, not a {type(columns).__name__}.")
    cells = {str(heading): [str(cell) for cell in np.ravel(column).tolist()] for heading, column in columns.items()}
    lengths = {len(column) for column in cells.values()}
    if len(lengths) != 1 or 0 in lengths:
        raise InputError(f"The columns of {name} must have one length, above 0, and they have {sorted(lengths)}.")

    def number(cell: str) -> float | None:
        try:
            return float(cell)
        except ValueError:
            return None

    return Records(name, cells, [f"row {row + 1}" for row in range(lengths.pop())], number)


def _from_sheet(sheet: Sheet, is_heading: Callable[[str], bool]) -> Records:
    rows = list(sheet.rows())
    headers = [row for row in rows if any(map(is_heading, row[1]))]
    if not headers and rows:  # NumPy writes the header as a comment, just above the numbers
        above = max(rows[0][0] - 2, 0)
        sheet.lines[above] = sheet.lines[above].lstrip("#% ")
        rows = list(sheet.rows())
        headers = [row for row in rows if any(map(is_heading, row[1]))]
    if not rows:
        raise InputError(f"{sheet.path} holds no rows.")
    start, header = max(headers or rows, key=lambda row: len(row[1]))
    body = [(line, cells) for line, cells in rows if line > start and cells != header]  # joined files repeat it
    if not body:
        raise InputError(f"{sheet.path} has no rows under its header, which is line {start}.")
    first_cells = [cells[0] for _, cells in body]
    is_numbered = len(body) > 1 and first_cells == [str(number + 1) for number in range(len(body))]
    has_row_names = is_numbered and all(len(cells) == len(header) + 1 for _, cells in body)  # as R writes them
    headings = [""] * has_row_names + header
    for line, cells in body:
        if len(cells) > len(headings):
            raise InputError(f"{sheet.path}, line {line}: more cells than the header has. Is a comma unquoted?")
        if SUMMARY_NAME.fullmatch(cells[0]):
            raise InputError(f"{sheet.path}, line {line}: {cells[0]!r} is a summary and not a row of data. Delete it.")
    columns = {}
    for place, heading in enumerate(headings):
        column = [cells[place] if place < len(cells) else "" for _, cells in body]
        if heading in columns:
            raise InputError(f"{sheet.path}, line {start}: two columns are headed {heading!r}.")
        if heading or (place and any(column)):  # a first column with no heading numbers the rows
            columns[heading or f"column {place + 1}"] = column
    skipped = {
        "Above the header": [line for line, _ in rows if line < start],
        "Comments": [n + 1 for n, text in enumerate(sheet.lines) if n >= start and COMMENT.match(text)],
    }
    notes = tuple(f"{why}, and not read: {_lines(lines)}." for why, lines in skipped.items() if lines)
    labels = [f"line {line}" for line, _ in body]
    return Records(str(sheet.path), columns, labels, sheet.number, note_inputs(sheet.path)[0], notes)


def _lines(numbers: list[int]) -> str:
    if len(numbers) > 5:
        return f"{len(numbers)} lines between {numbers[0]} and {numbers[-1]}"
    return f"line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
