"""What each column of a table of measurements means, going by its heading."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurospec.errors import InputError, option, suggestion
from neurospec.tables.records import Records, folded, read_records, split_unit

# Each role, with the other headings that mean it.
MEASURED = {
    "response": ("responses", "rate", "firing_rate", "spike_rate", "mean_rate", "spikes/s"),
    "count": ("counts", "spikes", "spike_count"),
    "threshold": ("thresholds",),
    "log_threshold": ("log10_threshold",),
    "sensitivity": (),
    "log_sensitivity": ("log10_sensitivity",),
    "correct": ("n_correct", "choice", "choices", "successes"),
    "proportion": ("proportion_correct", "p_correct"),
}
ROLES = MEASURED | {
    "sem": ("se", "stderr", "standard_error", "error"),
    "sd": ("std", "standard_deviation"),
    "trials": ("n", "n_trials", "repeats"),
    "stimulus": ("pattern", "image"),
    **dict.fromkeys(["duration", "unit", "time", "pedestal", "background", "mask"], ()),
}
ROLE_OF = {name: role for role, others in ROLES.items() for name in (role, *others)}
# Words in a heading that put its numbers on a scale other than that of a contrast, or of degrees.
SCALES = {
    "dB": r"dbs?|decibels?",
    "log10 units": r"log|log10|lg",
    "other logarithms": r"ln|loge|log2|natural",
    "radians": r"rads?|radians?",
    "minutes": r"(arc)?min(ute)?s?",
}


def stated_scale(heading: str) -> str | None:
    """The scale that a heading names, in brackets or not.

    >>> stated_scale("Sensitivity dB"), stated_scale("log threshold (ln)"), stated_scale("gradient")
    ('dB', 'other logarithms', None)
    """
    words = re.findall(r"[^\W_]+", heading.casefold())
    named = [scale for scale, pattern in SCALES.items() if any(re.fullmatch(pattern, word) for word in words)]
    return min(named, key=lambda scale: scale == "log10 units", default=None)  # a bare "log" may mean any of them


@dataclass(eq=False)
class Columns:
    """Hands out columns by their meanings, and keeps track, so that none that matters is passed over in silence."""

    records: Records
    names: dict[str, str]  # by heading: what it is called, without its unit and after any renaming
    notes: list[str]
    selecting: Collection[str] = ()  # the headings by which the rows were chosen
    used: dict[str, str] = field(default_factory=dict)  # by heading: its meaning

    def heading(self, meaning: str) -> str | None:
        """The column that has a role or, failing that, a name. An exact name wins over one in another case."""
        left = {heading: name for heading, name in self.names.items() if self.used.get(heading, meaning) == meaning}
        found = [heading for heading, name in left.items() if ROLE_OF.get(folded(name)) == meaning]
        found = found or [heading for heading, name in left.items() if name == meaning]
        found = found or [heading for heading, name in left.items() if folded(name) == folded(meaning)]
        if len(found) > 1:
            raise InputError(f"{self.records.name}: {found[0]!r} and {found[1]!r} both give the {meaning}. Ignore one.")
        return found[0] if found else None

    def _claim(self, meaning: str) -> str | None:
        heading = self.heading(meaning)
        self.used |= {heading: meaning} if heading else {}
        return heading

    def texts(self, meaning: str) -> Sequence[str] | None:
        heading = self._claim(meaning)
        return self.records.cells[heading] if heading else None

    def numbers(self, meaning: str, is_plain: bool = False) -> np.ndarray | None:
        """With `is_plain`, a heading that states another scale, such as dB or radians, is refused."""
        heading = self._claim(meaning)
        if not heading:
            return None
        unit = stated_scale(heading)
        if is_plain and unit:
            raise InputError(
                f"{self.records.name}: {heading!r} is in {unit}, and the {meaning} must be a plain contrast, or in "
                "degrees. Convert it."
            )
        return self.records.numbers(heading)

    def scale(self, meaning: str) -> str | None:
        """The scale that this column's heading names, if there is such a column."""
        return stated_scale(self.heading(meaning) or "")

    def all_numbers(self, meanings: Iterable[str], is_plain: bool = False) -> dict[str, np.ndarray]:
        """Those of the columns that exist. Exact names go first, since a model may have both `I` and `i`."""
        ordered = sorted(meanings, key=lambda meaning: meaning not in self.names.values())
        found = {meaning: self.numbers(meaning, is_plain) for meaning in ordered}
        return {meaning: values for meaning, values in found.items() if values is not None}

    def measured(self, column: str | None) -> str:
        """The role of the measurement. A column that is named and has no such role is a response."""
        roles = {heading: ROLE_OF.get(folded(name)) for heading, name in self.names.items()}
        found = [heading for heading, role in roles.items() if role in MEASURED]
        chosen = [find_heading(self.records, column, self.names)] if column else found
        if len(chosen) != 1:
            raise InputError(
                f"{self.records.name}: cannot tell which column is the measurement, among {', '.join(self.names)}. "
                f"Name it with {option('column=...', '--column')}, or head it response, count, threshold or correct."
            )
        role = roles[chosen[0]] if chosen[0] in found else "response"
        assert role is not None
        self.names = {heading: name for heading, name in self.names.items() if heading not in found}
        self.names[chosen[0]] = role
        return role

    def finish(self, known: Collection[str], harmless: Collection[str] = ()) -> None:
        """A column that varies and has no meaning may be a condition that was misspelt, or another cell's rows."""
        spare = {self.heading(meaning) for meaning in harmless}
        for heading in self.names.keys() - self.used.keys() - spare:
            if len(set(self.records.cells[heading])) > 1:
                hint = suggestion(self.names[heading], known) if known else ""
                raise InputError(
                    f"{self.records.name}: the column {heading!r} varies, and means nothing to this fit.{hint} Say "
                    f"what it is with {option('rename=...', '--rename')}, fit its groups apart with "
                    f"{option('fit_each', '--by')}, or pool over it with {option('ignore=...', '--ignore')}."
                )
        unused = [heading for heading in self.records.cells if heading not in {*self.used, *self.selecting}]
        self.notes += [f"Columns not used: {', '.join(unused)}."] * bool(unused)


def find_heading(records: Records, name: str, among: Collection[str] | None = None) -> str:
    """A heading as a user types it: in any case, with or without its unit."""
    headings = list(records.cells if among is None else among)
    found = [heading for heading in headings if heading == name]
    found = found or [one for one in headings if folded(name) in (folded(one), folded(split_unit(one)[0]))]
    if len(found) != 1:
        raise InputError(f"{records.name} has no one column {name!r}.{suggestion(name, headings)}")
    return found[0]


def open_table(source: Any, name: str, headings: Collection[str]) -> Records:
    """The header is the row with a measurement's heading, or with one of these."""
    wanted = {folded(heading) for heading in headings}

    def is_heading(cell: str) -> bool:
        bare = folded(split_unit(cell)[0])
        return ROLE_OF.get(bare) in MEASURED or bool({bare, folded(cell)} & wanted)

    return read_records(source, is_heading, name)


def matching(records: Records, heading: str, value: Any) -> list[int]:
    """The rows that hold this text or, if none does, the same number or the text in another case."""
    cells, text = records.cells[heading], str(value).strip()
    if text in cells:  # as labels, 1.1 and 1.10 differ, and so do a and A
        return [row for row, cell in enumerate(cells) if cell == text]
    return [
        row for row, cell in enumerate(cells) if cell.casefold() == text.casefold() or _same_number(records, cell, text)
    ]


def _same_number(records: Records, cell: str, text: str) -> bool:
    try:
        return records.number(cell) == float(text)
    except ValueError:
        return False


def columns_of(
    records: Records, where: Mapping[str, Any], rename: Mapping[str, str], ignore: Collection[str]
) -> Columns:
    """The rows that `where` selects, with the columns under their new names."""
    notes, count = list(records.notes), len(records)
    for name, value in where.items():
        heading = find_heading(records, name)
        rows = matching(records, heading, value)
        if not rows:
            hint = suggestion(str(value), records.cells[heading])
            raise InputError(f"{records.name} has no row where {heading} is {value}.{hint}")
        records = records.selected(rows)
    if len(records) < count:
        chosen = " and ".join(f"{name} is {value}" for name, value in where.items())
        notes.append(f"These are the {len(records)} of {count} rows where {chosen}.")
    names = {heading: split_unit(heading)[0] for heading in records.cells}
    names |= {find_heading(records, old): new for old, new in rename.items()}
    ignored = {find_heading(records, name) for name in ignore}
    names = {heading: name for heading, name in names.items() if heading not in ignored}
    return Columns(records, names, notes, [find_heading(records, name) for name in where])
