"""An experiment, and what it leaves: findings, figures, tables and notes."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from matplotlib.figure import Figure

from neurospec.errors import NeurospecError
from neurospec.experiments.claims import UNTESTED, Claim, Finding, judge
from neurospec.experiments.setting import Setting
from neurospec.plots.style import styled
from neurospec.uncertainty import Measured

Cell = str | float | Measured
Found = TypeVar("Found")


@dataclass(frozen=True)
class Drawing:
    caption: str
    png: bytes
    pdf: bytes


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[Cell]]


@dataclass
class Outcome:
    """Plain data, so that it can be kept. Figures and tables go by the names of their files."""

    findings: dict[str, Finding] = field(default_factory=dict)
    figures: dict[str, Drawing] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    missing: str = ""  # the data that it lacked, and where to get them
    failure: str = ""  # the error that stopped it
    seconds: float = 0.0  # of CPU time

    def judge(self, claim: Claim, values: Measured | Mapping[str, Measured]) -> None:
        self.findings[claim.name] = judge(claim, {"": values} if isinstance(values, Measured) else values)

    def leave_untested(self, claim: Claim, why: str) -> None:
        """Its values stay, for what they are worth."""
        self.findings[claim.name] = replace(self.finding(claim), outcome=UNTESTED, why=why)

    def finding(self, claim: Claim) -> Finding:
        return self.findings.get(claim.name) or Finding(claim, {}, UNTESTED, self.failure or self.missing)

    @styled
    def draw(self, name: str, figure: Figure, caption: str) -> None:
        png, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png")
        figure.set_layout_engine("none")  # the layout is settled, and working it out is most of the time
        figure.savefig(pdf, format="pdf", dpi=300, metadata={"CreationDate": None})
        self.figures[name] = Drawing(caption, png.getvalue(), pdf.getvalue())

    def tabulate(self, name: str, caption: str, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        self.tables[name] = Table(caption, list(header), [list(row) for row in rows])

    def tabulate_variants(
        self, name: str, caption: str, header: Sequence[str], variants: Mapping[str, Callable[[], Sequence[Cell]]]
    ) -> None:
        self.tabulate(name, caption, header, ([label, *row] for label, row in self.attempt(variants).items()))

    def attempt(self, variants: Mapping[str, Callable[[], Found]]) -> dict[str, Found]:
        """Those that can be run. Any other, such as one that the user's spec has no names for, leaves a note."""
        found = {}
        for label, measure in variants.items():
            try:
                found[label] = measure()
            except NeurospecError as error:
                self.notes.append(f"There is no value for “{label}”. {error}")
        return found


@dataclass(frozen=True)
class Experiment:
    """Figures that rest on the same measurements are one experiment, which each of their `names` selects."""

    names: tuple[str, ...]
    title: str
    run: Callable[[Setting, Outcome], None]
    claims: tuple[Claim, ...] = ()
    effort: int = 1  # roughly its seconds at the reduced size, for scheduling and progress
    takes_scores: bool = False
    takes_cells: bool = False
