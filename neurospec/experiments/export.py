"""A replication's numbers, as JSON and as CSV."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from neurospec.experiments.experiment import Cell, Table
from neurospec.experiments.running import Replication
from neurospec.provenance import with_files
from neurospec.simulation.simulator import versions
from neurospec.uncertainty import Measured

FORMAT_VERSION = 1


def as_data(replication: Replication) -> dict[str, Any]:
    """Fit for JSON: a number that is not finite is None."""
    setting = replication.setting
    claims = [
        {"experiment": experiment.names[0], **asdict(finding.claim), "criterion": finding.claim.criterion}
        | {"values": {label: asdict(one) for label, one in finding.values.items()}}
        | {"verdict": finding.verdict, "outcome": finding.outcome, "reason": finding.reason}
        for experiment, finding in replication.findings
    ]
    experiments = {
        experiment.names[0]: {"title": experiment.title, "figures": list(outcome.figures)}
        | {"tables": {name: asdict(table) for name, table in outcome.tables.items()}}
        | {"notes": outcome.notes, "missing": outcome.missing, "failure": outcome.failure}
        | {"cpu_seconds": round(outcome.seconds, 1)}
        for experiment, outcome in replication.outcomes.items()
    }
    scenes = {scene.name: scene.assumptions for scene in setting.fresh_scenes()}
    made_with = with_files({"scenes": scenes}, setting.files) | {
        "rated_pairs": len(setting.scores or ()),
        "interaction": setting.interaction,
        "spec": setting.model.to_toml(),
        "sizes": asdict(setting.sizes),
        "seed": setting.seed,
        "versions": versions(),
    }
    return _finite({"format": FORMAT_VERSION, "claims": claims, "experiments": experiments, "setting": made_with})


def _finite(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(value) for value in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data


def claims_table(replication: Replication) -> Table:
    """A row for each value that a verdict rests on."""
    rows: list[list[Cell]] = []
    for experiment, finding in replication.findings:
        claim = finding.claim
        values: Iterable[tuple[str, Cell]] = finding.values.items() or [("", "")]
        about = [experiment.names[0], claim.name, claim.statement, claim.paper, claim.criterion]
        judged = [finding.verdict, finding.reason, finding.outcome, replication.setting.interaction]
        rows += [[*about, label, value, *judged] for label, value in values]
    header = ["experiment", "name", "claim", "paper", "criterion", "of", "value", "verdict", "reason", "outcome"]
    return Table("", [*header, "interaction"], rows)


def as_csv(table: Table) -> str:
    """A column of intervals becomes five: the value, its two ends, its caveat and its kind of bound."""
    is_wide = [any(isinstance(row[k], Measured) for row in table.rows) for k in range(len(table.header))]
    suffixes = ("", " low", " high", " caveat", " bound")
    header = [name + s for name, wide in zip(table.header, is_wide, strict=True) for s in suffixes[: 1 + 4 * wide]]
    rows = (
        [part for cell, wide in zip(row, is_wide, strict=True) for part in _parts(cell, wide)] for row in table.rows
    )
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(_inert, row) for row in (header, *rows))
    return text.getvalue()


def _parts(cell: Cell, is_wide: bool) -> Sequence[Any]:
    return list(asdict(cell).values()) if isinstance(cell, Measured) else [cell, *[""] * 4 * is_wide]


def _inert(cell: Any) -> Any:
    """A spreadsheet would take text that starts so for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else _finite(cell)
