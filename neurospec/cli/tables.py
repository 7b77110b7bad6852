"""A table of samples as the commands see it: columns by number or by heading, and labels among them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from neurospec.errors import InputError, suggestion

if TYPE_CHECKING:
    import numpy as np

    from neurospec.tables.numeric_text import Columns


@dataclass(frozen=True, eq=False)
class Table:
    path: str
    file: "Columns"
    columns: list[int]  # those that are measured unless others are named
    group_column: int | None = None

    @property
    def values(self) -> "np.ndarray":
        return self.file.values if self.columns == self.file.numbers else self.of(self.columns)

    @property
    def groups(self) -> "np.ndarray | None":
        return None if self.group_column is None else self._column(self.group_column)

    @property
    def resampled(self) -> str:
        return "rows, as independent" if self.groups is None else f"{len(set(self.groups.tolist()))} groups"

    def of(self, columns: Sequence[int]) -> "np.ndarray":
        """(row, column), with labels as numbers."""
        import numpy as np

        return np.column_stack([self._column(column) for column in columns])

    def name(self, column: int) -> str:
        return f"{column} ({self.file.headings[column]})" if column in self.file.headings else str(column)

    def left_out(self, used: Sequence[int] = ()) -> list[str]:
        """A note for each column of words that plays no part."""
        unused = [column for column in self.file.labels if column not in (*used, *self.columns, self.group_column)]
        return [f"Column {self.name(column)} of {self.path} holds words, and is left out." for column in unused]

    def chosen(self, text: str) -> list[int]:
        """The columns in text such as 0,2-4 or direction,3."""
        columns = [column for part in text.split(",") for column in self._named(part.strip())]
        return list(dict.fromkeys(columns))

    def _named(self, part: str) -> list[int]:
        known = sorted({*self.file.numbers, *self.file.labels} - {self.group_column})
        headed = [column for column in known if self.file.headings.get(column) == part]
        if found := re.fullmatch(r"(\d{1,9})\s*(?:-\s*(\d{1,9}))?", part):
            first, last = sorted(int(end or found[1]) for end in found.groups())
            for end in {first, last} - set(known):
                among = f"They go from {self.name(known[0])} to {self.name(known[-1])}."
                raise InputError(f"The table has no column {end} to measure. {among}")
            return [column for column in known if first <= column <= last]
        if len(headed) > 1:
            raise InputError(f"Columns {headed[0]} and {headed[1]} are both headed {part!r}. Give a number.")
        if not headed:
            hint = suggestion(part, [self.file.headings[column] for column in known if column in self.file.headings])
            raise InputError(f"Columns are numbers from 0, as in 0 or 0,2-4, or headings, not {part!r}.{hint}")
        return headed

    def _column(self, column: int) -> "np.ndarray":
        import numpy as np

        if column not in self.file.labels:
            return self.file.values[:, self.file.numbers.index(column)]
        words = self.file.labels[column]
        if "" in words:
            raise InputError(f"Column {self.name(column)} has no label in sample {words.index('') + 1}.")
        kinds, codes, counts = np.unique(words, return_inverse=True, return_counts=True)
        if len(kinds) > len(words) / 2:
            raise InputError(f"Column {self.name(column)} holds words that seldom recur, so they are not labels.")
        spellings = Counter(map(_loosely, kinds))
        for word in kinds[counts == 1].tolist():
            if spellings[_loosely(word)] > 1:
                raise InputError(f"Column {self.name(column)} has {word!r} once, and elsewhere spelt otherwise.")
        return codes.astype(float)


def _loosely(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().rstrip(".")


def open_table(path: str, variable: str | None, group_column: str | None) -> Table:
    from neurospec.tables.samples import read_columns

    file = read_columns(path, variable)
    whole = Table(path, file, file.numbers or list(file.labels))
    if group_column is None:
        return whole
    column, *others = whole.chosen(group_column)
    groups, rest = whole.of([column]), [other for other in whole.columns if other != column]
    if others or not rest or len(set(groups.ravel().tolist())) > len(groups) / 2:
        raise InputError(f"Column {group_column} does not sort the other columns into groups. Columns count from 0.")
    return replace(whole, columns=rest, group_column=column)
