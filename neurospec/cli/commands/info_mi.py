"""`neurospec info mi`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.commands import info as i
from neurospec.cli.output import progress, report, table
from neurospec.errors import InputError

STRONGEST = 8  # the neighbours that a summary lists
HEADINGS_SHOWN = 3
MUTUAL = "mutual information"


@command("mi", i.info)
def mutual_information(
    source: i.Source,
    inputs: o.Inputs = None,
    node: Annotated[
        list[str] | None,
        typer.Option(
            help="The nodes to measure, or node.variable for a variable inside one. By default, the last node."
        ),
    ] = None,
    scale: Annotated[int | None, typer.Option(help="The unit's scale in a pyramid. By default, the middle.")] = None,
    orientation: Annotated[float | None, typer.Option(help="The unit's orientation, in degrees.")] = None,
    unit: Annotated[
        int | None, typer.Option(min=0, help="The unit's index, counting from 0, if the node is a list of units.")
    ] = None,
    radius: Annotated[
        int | None, typer.Option(min=1, help="The distance to the furthest neighbours, in pixels. By default, 8.")
    ] = None,
    x: Annotated[
        str | None, typer.Option(help="For a table: the first group of columns, by number as in 0,2-4, or by heading.")
    ] = None,
    y: Annotated[
        str | None,
        typer.Option(help="For a table: the second group of columns. By default, each other column in turn."),
    ] = None,
    method: Annotated[str | None, typer.Option(help="The estimator: adaptive, decoding or histogram.")] = None,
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
    """Measure the mutual information between units, or between a table's columns."""
    opened = i.open_source(source, variable, group_column, assignments)
    where: dict[str, Any] = {"scale": scale, "orientation": orientation, "unit": unit, "radius": radius}
    if isinstance(opened, i.Table):
        i.refuse("a table", inputs=inputs, node=node, samples=samples, patches=patches, channel=channel, **where)
        i.refuse("a table", assume=assume)
        return _of_table(source, opened, x, y, method, seed, plot, as_json)

    import numpy as np

    from neurospec.analysis.neighbours import SAMPLES, neighbour_maps
    from neurospec.analysis.redundancy.samples import patches_needed

    i.refuse("a model's nodes", x=x, y=y)
    nodes, count = o.names(node) or [i.last_node(opened)], samples or SAMPLES
    _refuse_unused(opened, nodes, where)
    stimuli = i.stimuli_for(opened, inputs, patches, lambda m: patches_needed(m.spaces(nodes), count), seed, assume)
    where |= {"method": method, "channel": channel}
    how = {key: value for key, value in where.items() if value is not None}
    with progress("Measuring", i.THOUSANDTHS) as advance:
        maps = neighbour_maps(
            opened, stimuli, nodes, samples=count, seed=seed, dequantise=dequantise, advance=advance, **how
        )
    paragraphs = []
    for one in maps:
        strongest = np.argsort(-one.bits)[:STRONGEST]
        rows = [[one.neighbour_name(k), i.bits(one.estimates[k])] for k in strongest]
        heading = f"{one.node}, {one.reference_name}: {len(one.bits)} neighbours, {one.estimates[0].samples} samples"
        paragraphs.append(f"{heading}\n{table(['strongest neighbours', f'{MUTUAL} (bits)'], rows)}")
    notes = [f"* {estimate.caveat}" for one in maps for estimate in one.estimates if estimate.caveat][:1]

    def draw() -> Any:
        from neurospec.plots.information_maps import plot_neighbour_maps

        return plot_neighbour_maps(maps)

    data = {"source": source, "unit": "bits", "seed": seed, "maps": [one.as_dict() for one in maps]}
    return report(data, as_json, *paragraphs, i.footer(maps[0].resampled, seed, notes, plot, draw))


def _refuse_unused(source: Any, nodes: list[str], where: dict[str, Any]) -> None:
    """Left unsaid, the map would be of another unit than the one that was asked for."""
    from neurospec.operators.spaces import Image, Pyramid
    from neurospec.simulation.result import Result

    spaces = source.spaces if isinstance(source, Result) else source.spaces(nodes)
    takes = {Pyramid: ("scale", "orientation", "radius"), Image: ("radius",)}
    used = {key for node in nodes if node in spaces for key in takes.get(type(spaces[node].layout), ("unit",))}
    if used:
        choices = ", ".join(f"--{key}" for key in where if key in used)
        i.refuse(f"{', '.join(nodes)}. Use {choices}", **{key: where[key] for key in where if key not in used})


def _of_table(
    source: str, samples: i.Table, x: str | None, y: str | None, method: str | None, seed: int, plot: Path | None,
    as_json: bool,
) -> None:  # fmt: skip
    from neurospec import information

    left = samples.chosen(x) if x else samples.columns[:1]
    right = samples.chosen(y) if y else [column for column in samples.columns if column not in left]
    if not right or set(left) & set(right):
        raise InputError("Mutual information needs two sets of columns, with none in both.")
    how: dict[str, Any] = {"seed": seed, "groups": samples.groups} | ({"method": method} if method else {})
    first, others = samples.of(left), samples.of(right)
    with progress("Measuring", None):
        if y or len(left) > 1:
            sets, estimates = [right], [information.mutual_information(first, others, **how)]
        else:
            sets, estimates = [[k] for k in right], information.mutual_information_map(first, others, **how)
    title, *names = (_title(samples, chosen) for chosen in (left, *sets))
    named = dict(zip(names, estimates, strict=True))
    pairs = [{"x": left, "y": other} | estimate.as_dict() for other, estimate in zip(sets, estimates, strict=True)]
    notes = [f"* {estimate.caveat}" for estimate in estimates if estimate.caveat] + samples.left_out(left + right)

    def draw() -> Any:
        return i.figures().plot_estimates(named, MUTUAL, f"columns against column {title}")

    report(
        {"source": source, "unit": "bits", "seed": seed, "resampled": samples.resampled, "pairs": pairs},
        as_json,
        f"{source}: {len(first)} samples",
        table(["x", "y", f"{MUTUAL} (bits)"], ([title, name, i.bits(estimate)] for name, estimate in named.items())),
        i.footer(samples.resampled, seed, notes, plot, draw),
    )


def _title(samples: i.Table, columns: list[int]) -> str:
    return ",".join(map(samples.name if len(columns) <= HEADINGS_SHOWN else str, columns))
