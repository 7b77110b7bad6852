"""The columns of a text table, apart from its titles, header and row numbers."""

import math
import re
from array import array
from collections import Counter
from dataclasses import dataclass, field
from itertools import dropwhile, islice, zip_longest

import numpy as np

from neurospec.errors import InputError
from neurospec.tables.delimited import SURVEYED_LINES, Sheet

Row = tuple[int, list[str]]
INDEX_NAME = re.compile(r"(?i)unnamed: 0|index|id|row|sample")
SUMMARY_NAME = re.compile(r"(?i)((grand |sub)?totals?|sum|mean|average):?")
MISSING = re.compile(r"(?i)|n/?a|null|none|[-–—.?]|#.*")
# Such as 12%, $5 or 3 mm: a column of these is to be refused, not dropped as words.
NUMBER_WITH_UNIT = re.compile(r"\W*\d[\d.,'\s]*[^\d\s]{0,6}\d{0,3}")


@dataclass(frozen=True, eq=False)
class Columns:
    """Each column has the number of its place in the file, from 0. Row numbers without a heading do not count."""

    values: np.ndarray  # (row, column), of the columns that hold numbers
    numbers: list[int]  # of those columns
    labels: dict[int, list[str]] = field(default_factory=dict)  # the columns of words
    headings: dict[int, str] = field(default_factory=dict)


def columns_in(sheet: Sheet) -> Columns:
    """Any cell among the numbers that is not one is an error: no sample is skipped in silence."""
    survey = list(islice(sheet.rows(), SURVEYED_LINES))
    columns = _numeric_columns(sheet, survey)
    if not columns and len(survey) > 1:
        return _words_in(sheet)
    start = next((n for n, (_, cells) in enumerate(survey) if _is_data(sheet, cells, columns)), None)
    if start is None:
        raise InputError(f"{sheet.path} holds no rows of plain numbers.")
    if _is_numbered_header([cells for _, cells in survey[start:]], columns):
        start += 1
    header = survey[start - 1][1] if start else []
    if len(header) == 1 and columns == [0, 1] and sheet.separator == ",":
        _refuse_split_decimals(sheet, survey[start:])

    worded = {n for _, cells in survey[start:] for n, cell in enumerate(cells) if cell} - set(columns)
    values, labels = array("d"), {n: list[str]() for n in sorted(worded)}
    for row in islice(sheet.rows(), start, None):
        if row[1] != header:  # files that were joined repeat it
            values.extend(_parsed(sheet, row, columns))
            for n, words in labels.items():
                words.append(row[1][n] if n < len(row[1]) else "")
    table = np.frombuffer(values).reshape(-1, len(columns))
    first_row, unnamed = survey[start][1], 0
    if columns[0] == 0 and _has_index(header, first_row, table):
        header = [""] * (len(header) == len(first_row) - 1) + header
        table, columns, unnamed = table[:, 1:], columns[1:], int(not header[0])
    is_header = len(header) > columns[-1]  # and not a title
    return Columns(
        table,
        [n - unnamed for n in columns],
        {n - unnamed: words for n, words in labels.items()},
        {n - unnamed: heading for n, heading in enumerate(header) if heading and is_header},
    )


def _words_in(sheet: Sheet) -> Columns:
    """A table of labels alone. Its first row is a header unless each of its words comes again below."""
    rows = [cells for _, cells in sheet.rows()]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = list(dropwhile(lambda cells: len(cells) < width, rows))  # titles
    labels = dict(enumerate(map(list, zip_longest(*rows, fillvalue=""))))
    if all(words[0] in words[1:] for words in labels.values()):
        return Columns(np.empty((len(rows), 0)), [], labels)
    headings = {column: words.pop(0) for column, words in labels.items()}
    return Columns(np.empty((len(rows) - 1, 0)), [], labels, headings)


def _numeric_columns(sheet: Sheet, survey: list[Row]) -> list[int]:
    rows = [
        [n for n, cell in enumerate(cells) if sheet.number(cell) is not None or NUMBER_WITH_UNIT.fullmatch(cell)]
        for _, cells in survey
    ]
    needed = sum(map(bool, rows)) / 2
    return sorted(column for column, count in Counter(n for row in rows for n in row).items() if count >= needed)


def _is_data(sheet: Sheet, cells: list[str], columns: list[int]) -> bool:
    """Titles and headers are mostly words. A row with a gap or a stray word among numbers is data, to be refused."""
    given = [cells[n] for n in columns if n < len(cells)]
    if (
        len(given) == 1 == len(columns)
        and given[0]
        and (MISSING.fullmatch(given[0]) or NUMBER_WITH_UNIT.fullmatch(given[0]))
    ):
        return True
    present = [sheet.number(cell) for cell in given if not MISSING.fullmatch(cell)]
    numbers = [number for number in present if number is not None]
    convincing = 2 * len(numbers) > len(present) or any(number % 1 for number in numbers)
    return bool(numbers) and (len(numbers) == len(present) or (len(given) == len(columns) and convincing))


def _is_numbered_header(rows: list[list[str]], columns: list[int]) -> bool:
    """Columns named 0, 1, 2 by pandas, or 400, 410, 420 by wavelength, above values of another kind."""
    unnamed_index = not rows[0][0]
    columns = columns[1:] if columns[0] == 0 and not rows[0][0].isdecimal() else columns
    whole = [[int(cells[n]) for n in columns if n < len(cells) and cells[n].isdecimal()] for cells in rows]
    if len(rows) < 2 or not columns or len(whole[0]) < len(columns):
        return False
    steps = set(np.diff(whole[0]).tolist())
    counted = whole[0] == list(range(len(columns))) and (len(columns) > 1 or unnamed_index)
    rising = len(columns) > 2 and len(steps) == 1 and min(steps) > 0
    return (counted or rising) and (unnamed_index or all(len(row) < len(columns) for row in whole[1:]))


def _has_index(header: list[str], first_row: list[str], table: np.ndarray) -> bool:
    """Whether the first column only numbers the rows. R leaves that column out of the header."""
    first = table[:, 0]
    if not header or table.shape[1] == 1 or (first != first.round()).any():
        return False
    named = len(header) == len(first_row) - 1 or bool(INDEX_NAME.fullmatch(header[0]))
    return not header[0] or (named and first[0] in (0, 1) and bool((np.diff(first) == 1).all()))


def _refuse_split_decimals(sheet: Sheet, rows: list[Row]) -> None:
    if all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(cells)) for _, cells in rows):
        line, cells = rows[0]
        raise InputError(
            f"{sheet.path}, line {line}: {','.join(cells)!r} may be two columns, or one with a decimal comma. "
            "Name both columns in the header, or save with a decimal point."
        )


def _parsed(sheet: Sheet, row: Row, columns: list[int]) -> list[float]:
    line, cells = row
    if len(cells) == len(columns) == columns[-1] + 1 and not sheet.decimal_comma:
        try:
            if math.isfinite(sum(numbers := list(map(float, cells)))):
                return numbers
        except ValueError:
            pass  # the careful way below names the cell
    if SUMMARY_NAME.fullmatch(cells[0]):
        raise InputError(f"{sheet.path}, line {line}: {cells[0]!r} is a summary and not a sample. Delete that row.")
    numbers, wanted = [], set(columns)
    for column, cell in enumerate(cells + [""] * (columns[-1] + 1 - len(cells))):
        number = sheet.number(cell)
        if column in wanted and number is not None and math.isfinite(number):
            numbers.append(number)
        elif column in wanted or number is not None:
            cause = f"{cell[:40]!r} is not a finite number" if cell else "the value is missing"
            if column not in wanted:
                cause = f"{cell} is in a column where most rows have no number"
            elif sheet.decimal_comma and "." in cell:
                cause += " in a file with decimal commas"
            raise InputError(f"{sheet.path}, line {line}, column {column + 1}: {cause}.")
    return numbers
