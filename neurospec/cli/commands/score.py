"""`neurospec score`: specs side by side, against the classic phenomena and public data."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import progress, report, table

if TYPE_CHECKING:
    from neurospec.lab.scoring.board import Scoreboard

STEPS = 1000


@command("score")
def score(
    specs: Annotated[
        list[str], typer.Argument(metavar="SPEC[:NODE]...", help="The specs to test: names of shipped specs, or files.")
    ],
    data: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="A folder of public data sets. Its subfolders are searched too."),
    ] = None,
    only: Annotated[list[str] | None, typer.Option(help="Run only these experiments, as in masking,modelfest.")] = None,
    backend: o.Backend = "numpy",
    precision: o.Precision = None,
    assignments: o.Set = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Test models for the classic phenomena of vision.

    With --data, they are also tested against public data on people, cells and scenes.
    """
    from neurospec.lab.scoring import board
    from neurospec.spec.overrides import parse_assignment

    how: dict[str, Any] = {"backend": backend, "precision": precision, "only": o.names(only)}
    how["set"] = dict(map(parse_assignment, assignments or ()))
    with progress("Scoring", STEPS) as advance:
        found = board.score(specs, data, advance=lambda share: advance(round(STEPS * share)), **how)
    if plot:
        from neurospec.plots import style
        from neurospec.plots.scoreboard import plot_scoreboard

        style.save(plot_scoreboard(found), plot)
    report(_plain(found), as_json, *_summary(found), f"Wrote {plot}" if plot else "")


def _plain(found: "Scoreboard") -> dict[str, Any]:
    def marks(label: str) -> dict[str, Any]:
        return {m.name: vars(found.marks[label][m.name]) | {"shown": found.shows(label, m)} for m in found.measures}

    return {
        "measures": {m.name: {"meaning": m.meaning, "unit": m.unit, "criterion": m.criterion} for m in found.measures},
        "models": {label: {"observer": found.observers.get(label), "marks": marks(label)} for label in found.marks},
        "data_not_found": found.lacking,
    }


def _summary(found: "Scoreboard") -> list[str]:
    verdicts = {True: " yes", False: " no ", None: "    "}
    rows, notes = [], dict[str, None]()
    for measure in found.measures:
        cells = []
        for label, marks in found.marks.items():
            mark = marks[measure.name]
            cells.append(f"{measure.written(mark.value):>6}{verdicts[found.shows(label, measure)]}")
            if mark.note:
                notes[f"{label}{'' if math.isnan(mark.value) else f', {measure.name}'}: {mark.note}"] = None
        rows.append([measure.name, measure.criterion or measure.unit, *cells])
    if any(measure.bounds for measure in found.measures):
        rows.append(
            ["Phenomena shown", "", *("{} of {}".format(*found.tally(label)).rjust(10) for label in found.marks)]
        )
    judged = "\n".join(f"{label}: {observer}." for label, observer in found.observers.items())
    lacking = ", ".join(f"{name} ({file})" for name, file in found.lacking.items())
    board = table(["", "", *found.marks], rows)
    return [board, judged, "\n".join(notes), f"Not in the folder of data: {lacking}." if lacking else ""]
