"""`neurospec info delta-t`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.commands import info as i
from neurospec.cli.output import progress, report, table
from neurospec.errors import InputError

if TYPE_CHECKING:
    from neurospec.analysis.plane import Plane
    from neurospec.information import Estimate

PATCHES_SMALL, PATCHES_LARGE, PATCHES_PLANE = 50_000, 1000, 500_000
TERMS = {"marginal": "Σ Δh", "jacobian": "E log|det J|", "rbig": "by RBIG", "pooling_bias": "pooling bias"}


@command("delta-t", i.info)
def delta_t(
    source: i.Source,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(help="After a spec, the images. After a table of inputs, the table of responses."),
    ] = None,
    node: Annotated[
        list[str] | None,
        typer.Option(help="The node to measure. By default, the last. Name two or more to compare them."),
    ] = None,
    wrt: Annotated[
        str | None, typer.Option(help="The earlier node or input to measure from. By default, the node's own input.")
    ] = None,
    plane: Annotated[
        bool, typer.Option("--plane", help="Measure ΔT separately in each bin of luminance and contrast.")
    ] = False,
    rbig: Annotated[
        bool | None,
        typer.Option(
            help="Also estimate ΔT without the Jacobian, as a difference of two total correlations. By default, "
            "this is done for up to 64 units."
        ),
    ] = None,
    pooling_bias: Annotated[
        bool,
        typer.Option(
            "--pooling-bias",
            help="Also report how much ΔT would change if all the units of a band shared one marginal distribution.",
        ),
    ] = False,
    log_dets: Annotated[
        str | None, typer.Option(metavar="FILE", help="For tables: a file with log|det J| of each sample, in nats.")
    ] = None,
    patches: o.Patches = None,
    dequantise: i.Dequantise = True,
    variable: i.Variable = None,
    group_column: i.GroupColumn = None,
    seed: o.Seed = 0,
    assignments: o.Set = None,
    assume: o.Assume = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Measure ΔT, the redundancy in bits that an invertible node removes."""
    opened = i.open_source(source, variable, group_column, assignments)
    if isinstance(opened, i.Table):
        i.refuse("tables", node=node, wrt=wrt, plane=plane, pooling_bias=pooling_bias, patches=patches, assume=assume)
        return _of_tables(source, opened, inputs, log_dets, rbig, group_column, seed, plot, as_json)

    from neurospec.analysis.redundancy.samples import as_dict, model_of
    from neurospec.analysis.redundancy_comparison import paired
    from neurospec.delta_t.nodes import delta_t as measure
    from neurospec.simulation.result import Result

    i.refuse("a model, whose Jacobian is derived", log_dets=log_dets)
    model, nodes = model_of(opened), o.names(node) or [i.last_node(opened)]
    is_small = all(space.size <= i.SMALL for space in model.spaces(nodes).values())
    usual = PATCHES_LARGE if not is_small else PATCHES_PLANE if plane else PATCHES_SMALL
    stimuli: Any = i.stimuli_for(opened, inputs, patches, lambda _: usual, seed, assume)
    count = opened.count if isinstance(opened, Result) else len(stimuli)
    stimuli = opened if stimuli is None else stimuli
    how: dict[str, Any] = {"seed": seed, "rbig": is_small if rbig is None else rbig}
    if plane:
        from neurospec.analysis.plane import delta_t_plane

        i.refuse("--plane", pooling_bias=pooling_bias, no_dequantise=not dequantise)
        if len(nodes) > 1:
            raise InputError("The plane is of one node.")
        with progress("Measuring", i.THOUSANDTHS) as advance:
            cells = delta_t_plane(model, nodes[0], stimuli, wrt, advance=advance, **how)
        return _report_plane(source, cells, seed, plot, as_json)

    how |= {"dequantise": dequantise, "pooling_bias": pooling_bias}
    with progress("Measuring", count * len(nodes)) as advance:
        changes = [measure(model, name, stimuli, wrt, advance=advance, **how) for name in nodes]
    terms = [term for term in TERMS if getattr(changes[0], term)]
    rows = [[x.wrt, x.node, x.units, i.bits(x), *(i.bits(getattr(x, term)) for term in terms)] for x in changes]
    compared = {f"{x.node} − {nodes[0]}": paired(x, changes[0]) for x in changes[1:]}
    shown = {f"{x.node}\n{name}": value for x in changes for name, value in _parts(x, terms).items()}
    data = {"source": source, "unit": "bits", "seed": seed, "nodes": [x.as_dict() for x in changes]}
    notes = [x.note for x in changes] + [f"* {x.rbig.caveat}" for x in changes if x.rbig and x.rbig.caveat]
    return report(
        data | {"comparisons": {name: as_dict(pair) for name, pair in compared.items()}},
        as_json,
        f"{source}: total correlation removed, in bits, over {count} samples",
        table(["from", "to", "units", "ΔT", *(TERMS[term] for term in terms)], rows),
        "\n".join(f"{name}: {pair}" for name, pair in compared.items()),
        i.footer(changes[0].resampled, seed, notes, plot, lambda: i.figures().plot_estimates(shown, "ΔT")),
    )


def _parts(change: "Estimate", terms: list[str]) -> dict[str, "Estimate"]:
    return {"ΔT": change} | {TERMS[term]: getattr(change, term) for term in terms}


def _report_plane(source: str, plane: "Plane", seed: int, plot: Path | None, as_json: bool) -> None:
    first = next(iter(plane.cells.values()))
    terms = [term for term in TERMS if getattr(first, term)]
    rows = [
        [*plane.centres[list(cell)].tolist(), change.samples, *map(i.bits, _parts(change, terms).values())]
        for cell, change in plane.cells.items()
    ]
    most_folded = max(plane.cells.values(), key=lambda change: change.folded)

    def draw() -> Any:
        from neurospec.plots.information_maps import plot_plane

        return plot_plane(plane)

    notes = [most_folded.note and f"In the worst cell, {most_folded.note}"]
    report(
        {"source": source, "unit": "bits", "seed": seed} | plane.as_dict(),
        as_json,
        f"{source}: total correlation removed from {first.wrt} to {first.node}, in bits",
        table(["luminance", "contrast", "samples", *_parts(first, terms)], rows),
        i.footer("each cell's scenes", seed, notes, plot, draw),
    )


def _of_tables(
    source: str, before: i.Table, inputs: list[str] | None, log_dets: str | None, rbig: bool | None,
    group_column: str | None, seed: int, plot: Path | None, as_json: bool,
) -> None:  # fmt: skip
    from neurospec import information

    if rbig is False and not log_dets:
        raise InputError("Without RBIG, ΔT of tables needs --log-dets.")
    if not inputs or len(inputs) > 1:
        raise InputError("ΔT of a table needs one more: the responses to its rows, in the same order.")
    after = i.open_table(inputs[0], None, None)
    if group_column is not None and len(after.columns) > len(before.columns):
        after = i.open_table(inputs[0], None, group_column)
    if before.values.shape != after.values.shape:
        raise InputError(f"The tables differ in shape: {before.values.shape} and {after.values.shape}.")
    how: dict[str, Any] = {"seed": seed, "groups": before.groups}
    shown: dict[str, Estimate] = {}
    with progress("Measuring", None):
        if log_dets:
            change = information.delta_t(before.values, after.values, i.open_table(log_dets, None, None).values, **how)
            shown = {"theory": change, "marginal": change.marginal, "jacobian": change.jacobian}
        if rbig or not log_dets:
            first, second = (information.total_correlation(samples.values, **how) for samples in (before, after))
            shown |= {"before": first, "after": second, "rbig": first - second}
    names = TERMS | {"theory": "ΔT by theory", "rbig": "ΔT by RBIG", "before": "T before", "after": "T after"}
    named = {names[key]: estimate for key, estimate in shown.items()}
    data = {"source": source, "unit": "bits", "seed": seed, "resampled": before.resampled}
    notes = [f"* {estimate.caveat}" for estimate in shown.values() if estimate.caveat]
    notes += before.left_out() + after.left_out()
    report(
        data | {key: estimate.as_dict() for key, estimate in shown.items()},
        as_json,
        table(["quantity", "bits"], ([name, i.bits(estimate)] for name, estimate in named.items())),
        i.footer(before.resampled, seed, notes, plot, lambda: i.figures().plot_estimates(named, "ΔT")),
    )
