"""`neurospec fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import data_fit as d
from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.commands.info import stimuli_for
from neurospec.cli.output import listed, progress, report, table
from neurospec.errors import InputError

if TYPE_CHECKING:
    from neurospec.analysis.fitting import Fit

NOISY_PATCHES = 2048
ENDINGS = {
    "converged": "the search reached a local optimum.",
    "unfinished": "the search ran out of --steps. This is not an optimum.",
    "stalled": "the search could gain no more above rounding. --precision double may take it further.",
    "blocked": "the search stopped at no optimum: beyond these values the model fails, or is nearly singular.",
}
VERDICTS = {
    "better": "On held-out data the fit is better than the start.",
    "worse": "On held-out data the fit is WORSE than the start.",
    "unclear": "The held-out data cannot tell the fit from the start.",
}


@command("fit")
def fit(
    spec: o.Spec,
    inputs: o.Inputs = None,
    node: Annotated[
        str | None, typer.Option(help="The node whose responses are fitted. With --data, it is by default the last.")
    ] = None,
    free: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY[=LOW:HIGH]", help="The parameters to fit, with optional bounds, as in dn.gamma,dn.beta=1:8."
        ),
    ] = None,
    efficiency: Annotated[
        bool,
        typer.Option(
            "--efficiency",
            help="Fit for efficient coding: minimise the total correlation of the node's responses or, if it has "
            "noise, maximise the information that it transmits.",
        ),
    ] = False,
    mean_response: Annotated[
        float | None,
        typer.Option(
            help="With --efficiency and a noisy node: the limit on its mean response. By default, its mean "
            "response before the fit."
        ),
    ] = None,
    match: Annotated[str | None, typer.Option(metavar="NODE", help="Fit to this node's responses.")] = None,
    scores: Annotated[
        Path | None, typer.Option(help="Fit to ratings of image quality: a CSV file, or a folder of the TID database.")
    ] = None,
    tables: d.Tables = None,
    column: Annotated[str | None, typer.Option(help="The column that holds the scores or the measurements.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the spec with the fitted values.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let --out replace a file that exists.")] = False,
    held_out: Annotated[
        float | None, typer.Option(help="The share of the scenes that is held out to test the fit. By default, 0.5.")
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(min=1, help="The most steps that the optimiser may take. By default, 50, or 200 with --data."),
    ] = None,
    by: d.By = None,
    where: d.Where = None,
    rename: d.Rename = None,
    ignore: d.Ignore = None,
    offset: d.Offset = None,
    likelihood: d.Likelihood = None,
    unit: o.Units = None,
    harmonic: d.Harmonic = None,
    folds: d.Folds = None,
    intervals: d.Intervals = None,
    starts: d.Starts = None,
    d_prime: d.DPrime = None,
    alternatives: d.Alternatives = None,
    lapse: d.Lapse = None,
    patches: o.Patches = None,
    seed: o.Seed = 0,
    backend: Annotated[str | None, typer.Option(help="The backend that computes gradients, such as jax.")] = None,
    precision: o.Precision = None,
    assignments: o.Set = None,
    assume: o.Assume = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Fit parameters to your data, or for efficient coding.

    Choose the goal with one of --data (measurements), --efficiency, --match (another node's responses) and --scores
    (ratings of image quality).
    """
    if efficiency + (match is not None) + (scores is not None) + bool(tables) != 1:
        raise InputError("Say what to fit to, with exactly one of --data, --efficiency, --match and --scores.")
    for_data = _given(by=by, where=d.pairs("where", where), rename=d.pairs("rename", rename), offset=offset or None)
    for_data |= _given(ignore=o.names(ignore) or None, likelihood=likelihood, harmonic=harmonic, folds=folds)
    for_data |= _given(intervals=intervals, starts=starts, d_prime=d_prime, alternatives=alternatives, lapse=lapse)
    how = _given(held_out=held_out, backend=backend, precision=precision)
    unused = how | _given(patches=patches, assume=assume or None) if tables else for_data | _given(plot=plot)
    for name in unused:
        raise InputError(f"--{name.replace('_', '-')} {'does not go' if tables else 'goes only'} with --data.")
    if by and out:
        raise InputError("--out writes one fit, and --by makes several. Leave out --out, or choose one with --where.")
    if tables and len(inputs or ()) > 1:
        raise InputError("With --data, name at most one pattern. Give each further table its own --data.")
    if not tables and not node:
        raise InputError("Name the node whose responses are fitted, with --node.")
    if scores and inputs:
        raise InputError("A score list names its own images, so give no others with --scores.")
    if column and not scores and not tables:
        raise InputError("--column goes only with --data or --scores.")
    from neurospec.analysis import fitting
    from neurospec.analysis.fitting.parameters import parse_free
    from neurospec.spec.writing import checked_target
    from neurospec.stimuli import read_scores
    from neurospec.transmission.noise_law import noisy_nodes

    model, bounds = o.load_model(spec, assignments), dict(map(parse_free, o.names(free)))
    if out:
        checked_target(model.spec, out, overwrite, may_update=False)
    units, is_noisy = (
        o.whole_numbers("unit", unit),
        bool(efficiency and node and noisy_nodes(model, model.graph.node(node).name)),
    )
    if not is_noisy and (mean_response is not None or len(units or ()) > bool(tables)):
        raise InputError("--mean-response and --unit go with the efficiency of a noisy node. --data takes one --unit.")
    if is_noisy and (backend or precision):
        raise InputError("Transmitted information is fitted without gradients, so it takes no backend or precision.")
    if tables:
        for_data |= _given(unit=units and units[0])
        for_data |= _given(node=node, pattern=inputs[0] if inputs else None, column=column, steps=steps, seed=seed)
        fits = d.fit_tables(model, bounds, tables, for_data)
        d.report_fits(model.name, fits, fits[""].write(out, overwrite) if out else None, plot, as_json)
        return
    assert node is not None
    objective: Any
    if scores:
        tiles = patches or fitting.Opinions.tiles
        objective = fitting.Opinions(node, read_scores(scores, column), tiles, o.read_options(assume))
    elif is_noisy:
        stimuli = stimuli_for(model, inputs, patches, lambda _: NOISY_PATCHES, seed, assume)
        objective = fitting.Transmission(node, stimuli, mean_response, units)
    else:
        stimuli = o.open_inputs(model, inputs, patches, seed, assume)
        objective = fitting.Efficiency(node, stimuli) if match is None else fitting.Match(node, match, stimuli)
    with progress("Fitting", None) as advance:
        found = fitting.fit(model, bounds, objective, advance=advance, seed=seed, **how, **_given(steps=steps))
    written = found.write(out, overwrite) if out else None
    data = {
        "model": model.name,
        "goal": found.goal,
        "seed": seed,
        "data": found.data,
        "parameters": {key: {"before": found.before[key], "after": after} for key, after in found.after.items()},
        "measures": {name: {k: v.as_dict() for k, v in parts.items()} for name, parts in found.measures.items()},
    } | {name: getattr(found, name) for name in ("verdict", "ending", "evaluations", "at_bounds")}
    closing = f"Wrote {written}" if written else "Nothing was written: name a file with --out."
    report(data | {"out": written}, as_json, f"{model.name}: fitted to {found.goal}", *_summary(found), closing)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _summary(found: "Fit") -> list[str]:
    values = (
        [key, listed(found.before[key]), listed(after), "at a bound" * (key in found.at_bounds)]
        for key, after in found.after.items()
    )
    measures = (
        [name, part, change.before, change.after, f"{change.low:+.3g} to {change.high:+.3g}"]
        for name, parts in found.measures.items()
        for part, change in parts.items()
    )
    return [
        table(["parameter", "before", "after", ""], values),
        table(["measure", "data", "before", "after", "change (95%)"], measures),
        "\n".join(f"{part.capitalize()}: {holds}." for part, holds in found.data.items()),
        f"After {found.evaluations} evaluations, {ENDINGS[found.ending]}\n{VERDICTS[found.verdict]}",
    ]
