"""`neurospec info marginals`."""

from typing import Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.commands import info as i
from neurospec.cli.output import progress, report, table

PATCHES = 2000


@command("marginals", i.info)
def marginals(
    source: i.Source,
    inputs: o.Inputs = None,
    node: Annotated[
        list[str] | None,
        typer.Option(help="The nodes to measure, or node.variable for a variable inside one. By default, every node."),
    ] = None,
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
    """Estimate the distribution and the entropy of single responses.

    A node's responses are pooled over position and orientation. A table's columns are taken one by one.
    """
    from neurospec.analysis.marginals import SAMPLES, marginal, pooled_marginals
    from neurospec.analysis.redundancy.samples import as_dict

    opened = i.open_source(source, variable, group_column, assignments)
    if isinstance(opened, i.Table):
        i.refuse("a table", inputs=inputs, node=node, samples=samples, patches=patches, channel=channel, assume=assume)
        found = [
            marginal(_typed(values), f"column {opened.name(column)}", "all", seed, opened.groups, opened.resampled)
            for column, values in zip(opened.columns, opened.values.T, strict=True)
        ]
    else:
        nodes = o.names(node)

        def usual(model: Any) -> int:
            is_small = all(space.size <= i.SMALL for space in model.spaces(nodes or None).values())
            return PATCHES * (25 if is_small else 1)

        stimuli = i.stimuli_for(opened, inputs, patches, usual, seed, assume)
        how: dict[str, Any] = {"seed": seed, "channel": channel, "dequantise": dequantise}
        with progress("Measuring", None if stimuli is None else len(stimuli)) as advance:
            found = pooled_marginals(opened, stimuli, nodes, samples=samples or SAMPLES, advance=advance, **how)
    rows = ([x.node, x.part, i.bits(x.entropy), x.mean, x.sd, x.kurtosis, f"{x.zeros:.1%}"] for x in found)
    notes = [f"{x.node}, {x.part}: {x.note}" for x in found if x.note]
    notes += opened.left_out() if isinstance(opened, i.Table) else []
    report(
        {"source": source, "unit": "bits", "seed": seed, "marginals": [as_dict(x) for x in found]},
        as_json,
        table(["variable", "part", "entropy (bits)", "mean", "sd", "kurtosis", "zeros"], rows),
        i.footer(found[0].resampled, seed, notes, plot, lambda: i.figures().plot_marginals(found)),
    )


def _typed(values: Any) -> Any:
    """A table is read as floats, but whole numbers that recur are counts or labels, whatever their step."""
    return values.astype(int) if ((values == values.round()) & (abs(values) < 2**53)).all() else values
