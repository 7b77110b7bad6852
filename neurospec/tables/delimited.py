"""Rows of cells from CSV and its relatives, as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from neurospec.errors import InputError

SEPARATORS = "\t;|, "  # in order of preference: a comma may also be a decimal mark, and a space part of a name
SURVEYED_LINES = 200
SURVEYED_CHARACTERS = 500
COMMENT = re.compile(r"% |#(?![A-Z/0]+[!?]|N/A|#+[,;\t])")  # but not a spreadsheet's #DIV/0!, #N/A or ####
COMMA_NUMBER = re.compile(r"[-+]?(\d{1,3}(\.\d{3})+|\d*),\d+([eE][-+]?\d+)?")
GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class Sheet:
    """A text table. Empty rows and comments are dropped, and each row keeps its line number."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            self.lines = [line.rstrip("\n") for line in file]
        if any("\0" in line for line in self.lines[:SURVEYED_LINES]):
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.")
        if self.lines and re.fullmatch(r'"?sep=."?', self.lines[0].strip(" ")):  # Excel's hint
            self.lines[0] = ""
        self.separator = max(SEPARATORS, key=self._splits)
        self.decimal_comma = self._uses_decimal_comma()

    def rows(self, separator: str | None = None) -> Iterator[tuple[int, list[str]]]:
        """Line numbers and stripped cells, without the empty cells that end a row."""
        # A trial of the wrong separator must not take a wide row for one cell that is too long.
        width, separator = (SURVEYED_CHARACTERS, separator) if separator else (None, self.separator)
        lines = ("" if COMMENT.match(line) else line[:width] for line in self.lines)
        if separator == " ":
            lines = (line.replace("\t", " ").strip() for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells

    def number(self, cell: str) -> float | None:
        """The number in a cell, if that is what it holds."""
        cell = cell.replace("−", "-").lstrip("'")
        if "," in cell and not (COMMA_NUMBER if self.decimal_comma else GROUPED_NUMBER).fullmatch(cell):
            return None
        if self.decimal_comma and "." in cell and "," not in cell:
            return None  # 1.234 among decimal commas may be a thousand
        if "," in cell:
            cell = cell.replace(".", "").replace(",", ".") if self.decimal_comma else cell.replace(",", "")
        try:
            return None if "_" in cell else float(cell)
        except ValueError:
            return None

    def _splits(self, separator: str) -> bool:
        """Whether most rows split."""
        split = [len(cells) > 1 for _, cells in islice(self.rows(separator), SURVEYED_LINES)]
        return any(split) and 2 * sum(split) >= len(split)

    def _uses_decimal_comma(self) -> bool:
        if self.separator == "," and not any('"' in line for line in self.lines):
            return False
        if self.separator != "," and not any("," in line for line in self.lines):
            return False
        doubtful, points = None, False
        for line, cells in self.rows():
            for cell in cells:
                if COMMA_NUMBER.fullmatch(cell) and not GROUPED_NUMBER.fullmatch(cell):
                    return True
                if COMMA_NUMBER.fullmatch(cell):
                    doubtful = doubtful or (line, cell)
                points = points or bool(re.fullmatch(r"[-+]?[\d,]*\.\d+", cell))
        if doubtful and not points:
            raise InputError(
                f"{self.path}, line {doubtful[0]}: the comma in {doubtful[1]!r} may mark decimals or thousands. "
                "Save the numbers with a decimal point and no thousands separator."
            )
        return False
