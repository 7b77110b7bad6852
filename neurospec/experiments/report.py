"""A replication as one self-contained page."""

import base64
from collections import Counter
from collections.abc import Iterable
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from neurospec.experiments.claims import CONTRADICTED, HOLDS, UNDECIDED, UNTESTED, Finding
from neurospec.experiments.experiment import Cell, Drawing, Experiment, Outcome, Table
from neurospec.experiments.running import Replication
from neurospec.simulation.simulator import versions
from neurospec.uncertainty import Measured

MOST_ROWS_OPEN, MOST_SCENES_NAMED = 14, 12
NAMES = {
    "masked": "contrast after masking",
    "v1": "the linear wavelets",
    "dn": "divisive normalisation",
    "wc": "Wilson-Cowan",
}


def tally(replication: Replication) -> str:
    counts = Counter(finding.outcome for _, finding in replication.findings)
    refuted, open_ = counts[CONTRADICTED], counts[UNDECIDED]
    failing = f"{refuted + open_} do not hold on these data ({refuted} contradicted, {open_} undecided)"
    return f"Claims: {counts[HOLDS]} hold, {failing}, {counts[UNTESTED]} not tested."


def as_html(replication: Replication) -> str:
    setting, resources = replication.setting, files("neurospec.experiments")
    names = [Path(scene.name).name for scene in setting.scenes]
    facts = {
        "Scenes": f"{len(names)}: {', '.join(names[:MOST_SCENES_NAMED])}" + ", …" * (len(names) > MOST_SCENES_NAMED),
        "Opinion scores": f"{len(setting.scores)} pairs" if setting.scores else "none",
        "Simple cells": f"{setting.cells.counts.sum()} of Ringach (2002)" if setting.cells else "none",
        "Interaction": f"{setting.interaction}, wherever a claim at full scale says Wilson-Cowan",
        "Layers": "; ".join(f"{name} is {meaning}" for name, meaning in NAMES.items()),
        "Sample sizes": f"{setting.sizes.name}, with seed {setting.seed}",
        "Software": ", ".join(f"{name} {number}" for name, number in versions().items()),
    }
    return Template((resources / "report.html").read_text("utf-8")).substitute(
        style=(resources / "report.css").read_text("utf-8"),
        tally=tally(replication),
        facts="".join(f"<dt>{name}</dt><dd>{escape(fact)}</dd>" for name, fact in facts.items()),
        claims="\n".join(_claim_row(*pair) for pair in replication.findings),
        sections="\n".join(_section(*pair) for pair in replication.outcomes.items()),
    )


def _claim_row(experiment: Experiment, finding: Finding) -> str:
    claim, look, link = finding.claim, finding.outcome.replace(" ", "-"), escape(experiment.title.partition(":")[0])
    values = "".join(f"<div>{escape(f'{k}: ' * bool(k))}{_cell(value)}</div>" for k, value in finding.values.items())
    return _row(
        [
            f'{escape(claim.statement)}<small><a href="#{experiment.names[0]}">{link}</a></small>',
            escape(claim.paper),
            values,
            escape(claim.criterion),
            f'<b class="{look}">{finding.verdict}</b><small>{escape(finding.reason)}</small>',
        ]
    )


def _section(experiment: Experiment, outcome: Outcome) -> str:
    alerts = [outcome.missing, outcome.failure and f"This experiment stopped early. {outcome.failure}"]
    parts = [f'<section id="{experiment.names[0]}"><h2>{escape(experiment.title)}</h2>']
    parts += [f'<p class="alert">{escape(alert)}</p>' for alert in alerts if alert]
    parts += [_figure(name, drawing) for name, drawing in outcome.figures.items()]
    parts += [_table(name, table) for name, table in outcome.tables.items()]
    parts += [f'<p class="note">{escape(note)}</p>' for note in outcome.notes]
    return "\n".join([*parts, "</section>"])


def _figure(name: str, drawing: Drawing) -> str:
    source, caption = base64.b64encode(drawing.png).decode(), escape(drawing.caption)
    link = f'<a href="figures/{name}.pdf">PDF</a>'
    image = f'<img alt="{caption}" src="data:image/png;base64,{source}">'
    return f"<figure>{image}<figcaption>{caption} {link}</figcaption></figure>"


def _table(name: str, table: Table) -> str:
    rows = [_row(map(escape, table.header), "th"), *(_row(map(_cell, row)) for row in table.rows)]
    caveats = dict.fromkeys(c.caveat for row in table.rows for c in row if isinstance(c, Measured) and c.caveat)
    return (
        f"<details{' open' * (len(table.rows) <= MOST_ROWS_OPEN)}>"
        f'<summary>{escape(table.caption)} <a href="tables/{name}.csv">CSV</a></summary>'
        f'<div class="scrolls"><table>{"".join(rows)}</table></div>'
        + "".join(f"<small>† {escape(caveat[0].upper() + caveat[1:])}.</small>" for caveat in caveats)
        + "</details>"
    )


def _row(cells: Iterable[str], tag: str = "td") -> str:
    return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"


def _cell(cell: Cell) -> str:
    if isinstance(cell, Measured):
        mark = f'<abbr title="{escape(cell.caveat)}">†</abbr>' * bool(cell.caveat)
        return f'<span class="number">{str(cell).replace("-", "−")}{mark}</span>'
    return f"{cell:.4g}" if isinstance(cell, float) else escape(str(cell))
