"""`neurospec info tc`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.commands import info as i
from neurospec.cli.output import progress, report, table
from neurospec.errors import InputError

if TYPE_CHECKING:
    from neurospec.analysis.redundancy import Redundancy
    from neurospec.analysis.windows import Window

SAMPLES = 10_000


@command("tc", i.info)
def total_correlation(
    source: i.Source,
    inputs: o.Inputs = None,
    node: i.Nodes = None,
    window: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND:PIXELS",
            help="The group of units to measure together, as in dense:13 or sparse:20. Give paper for the six "
            "windows of Gomez-Villa, Bertalmío & Malo (2020).",
        ),
    ] = None,
    time: Annotated[
        float | None, typer.Option(help="Measure along the time course up to this time, and not at the steady state.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="NODE|SPEC:NODE", help="Also report how each node differs from this one, on the same samples."
        ),
    ] = None,
    white_noise: Annotated[bool, typer.Option(help="Also measure the response to white noise.")] = True,
    method: Annotated[
        str,
        typer.Option(
            help="The estimator: rbig; linear, which also always looks for linearly dependent units; or published, "
            "which is plain RBIG."
        ),
    ] = "rbig",
    samples: i.Samples = None,
    patches: o.Patches = None,
    channel: i.Channel = None,
    dequantise: i.Dequantise = True,
    variable: i.Variable = None,
    group_column: i.GroupColumn = None,
    seed: o.Seed = 0,
    assignments: o.Set = None,
    assume: o.Assume = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Measure the total correlation in a model's layers, or in a table."""
    opened = i.open_source(source, variable, group_column, assignments)
    if isinstance(opened, i.Table):
        i.refuse("a table", inputs=inputs, node=node, window=window, time=time, against=against, samples=samples)
        i.refuse("a table", patches=patches, channel=channel, assume=assume)
        return _of_table(source, opened, method, seed, plot, as_json)

    from neurospec.analysis.redundancy import along_layers, in_time, since_start
    from neurospec.analysis.redundancy.samples import as_dict, patches_needed
    from neurospec.simulation.result import Result

    nodes, windows, count = o.names(node), _windows(o.names(window)), samples or SAMPLES
    stimuli = i.stimuli_for(
        opened, inputs, patches, lambda m: patches_needed(m.spaces(nodes or None), count), seed, assume
    )
    how: dict[str, Any] = {"samples": count, "method": method, "seed": seed, "channel": channel}
    how["dequantise"] = dequantise
    is_timed = time is not None or (isinstance(opened, Result) and any(map(opened.is_timed, nodes or opened)))
    with progress("Measuring", i.THOUSANDTHS) as advance:
        if is_timed:
            i.refuse("a time course", against=against)
            if len(windows) > 1:
                raise InputError("A time course takes one window.")
            rows = in_time(opened, stimuli, nodes, time, next(iter(windows), None), advance=advance, **how)
        else:
            rows = along_layers(opened, stimuli, nodes, windows, white_noise=white_noise, advance=advance, **how)
    data = [as_dict(row) for row in rows]
    columns: dict[str, list[Any]] = {
        "window": [str(row.window or "all units") for row in rows],
        "node": [row.node for row in rows],
        "coefficients": [row.coefficients for row in rows],
        "samples": [row.per_coefficient.samples if row.per_coefficient else "-" for row in rows],
        **({"time": [row.time for row in rows]} if is_timed else {}),
        "total correlation": [i.bits(row.per_coefficient) for row in rows],
    }
    changes = []
    if is_timed:
        changes = since_start(rows)
        columns["since the start"] = list(map(i.bits, changes))
        data = [entry | {"since_start": x and x.as_dict()} for entry, x in zip(data, changes, strict=True)]
    elif white_noise:
        columns["white noise"] = [i.bits(row.white_noise) for row in rows]
    if against:
        compared = _compared(rows, against, opened, stimuli, how)
        changes = [pair and pair.difference for pair in compared]
        columns[f"minus {against}"] = list(map(i.bits, changes))
        data = [entry | {"comparison": pair and as_dict(pair)} for entry, pair in zip(data, compared, strict=True)]
    notes = [f"{row.node}: {row.note}" for row in rows if row.note]
    estimates = [(row.node, x) for row in rows for x in (row.per_coefficient, row.white_noise)]
    notes += [f"* {name}, for the whole window: {x.caveat}" for name, x in estimates if x and x.caveat]
    notes += [f"* {change.caveat}" for change in changes if change and change.caveat]

    def draw() -> Any:
        return i.figures().plot_time_course(rows) if is_timed else i.figures().plot_layers({Path(source).stem: rows})

    report(
        {"source": source, "unit": "bits a coefficient", "seed": seed, "against": against, "rows": data},
        as_json,
        f"{source}: total correlation in bits a coefficient",
        table(list(columns), zip(*columns.values(), strict=True)),
        i.footer(rows[0].resampled, seed, notes, plot, draw),
    )
    return None


def _windows(texts: list[str]) -> list["Window"]:
    from neurospec.analysis.windows import PAPER_WINDOWS, Window

    windows: list[Window] = []
    for text in texts:
        kind, _, size = (part.strip() for part in text.lower().partition(":"))
        if size and not size.isdecimal():
            raise InputError(f"A window is written as dense:13 or sparse:20, not {text!r}.")
        usual = [window for window in PAPER_WINDOWS if kind in (window.kind, "paper")]
        windows += [Window(kind, int(size))] if size else usual or [Window(kind)]
    return windows


def _compared(rows: list["Redundancy"], against: str, source: Any, stimuli: Any, how: dict[str, Any]) -> list[Any]:
    from neurospec.analysis.redundancy import along_layers
    from neurospec.analysis.redundancy_comparison import paired

    spec, _, node = against.rpartition(":")
    if spec and stimuli is None:
        raise InputError("Another spec can be compared only on images, which a result does not have.")
    windows = list(dict.fromkeys(row.window for row in rows if row.window))
    others = [] if spec else [row for row in rows if row.node.partition("[")[0] == node]
    others = others or along_layers(
        o.load_model(spec) if spec else source, stimuli, node, windows, white_noise=False, **how
    )
    by_window = {other.window: other for other in others}
    pairs = [(row, by_window.get(row.window, others[0])) for row in rows]
    return [
        paired(row.per_coefficient, other.per_coefficient)
        if row is not other and row.per_coefficient and other.per_coefficient
        else None
        for row, other in pairs
    ]


def _of_table(source: str, samples: i.Table, method: str, seed: int, plot: Path | None, as_json: bool) -> None:
    from neurospec import information

    with progress("Measuring", None):
        total = information.total_correlation(samples.values, method=method, seed=seed, groups=samples.groups)
    rows, columns = samples.values.shape
    data = {"source": source, "unit": "bits", "columns": columns, "resampled": samples.resampled, "seed": seed}
    shown = {"in all": total, "a column": total / columns}
    report(
        data | {"total_correlation": total.as_dict(), "per_coefficient": (total / columns).as_dict()},
        as_json,
        f"{source}: {rows} samples of {columns} columns",
        f"Total correlation: {total}, or {(total / columns).shown} bits a column",
        i.footer(
            samples.resampled,
            seed,
            samples.left_out(),
            plot,
            lambda: i.figures().plot_estimates(shown, "total correlation"),
        ),
    )
