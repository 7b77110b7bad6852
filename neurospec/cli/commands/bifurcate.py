"""`neurospec bifurcate`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import progress, report, table
from neurospec.errors import InputError

if TYPE_CHECKING:
    import pandas

    from neurospec.analysis.bifurcation import Diagram, FixedPoints

MOST_ROWS, MOST_COLUMNS = 30, 10


@command("bifurcate")
def bifurcate(
    spec: o.Spec,
    inputs: o.Inputs = None,
    vary: Annotated[
        str | None,
        typer.Option(
            metavar="KEY=FROM:TO", help="The parameter to vary, and its range. Without it, the fixed points are listed."
        ),
    ] = None,
    node: Annotated[
        str | None, typer.Option(help="The node to analyse. By default, the last one that has dynamics.")
    ] = None,
    within: Annotated[
        list[str] | None,
        typer.Option(metavar="STATE=LOW:HIGH", help="Look for fixed points only where this state is in this range."),
    ] = None,
    step: Annotated[
        float | None, typer.Option(help="The longest step along a branch, as a share of the parameter's range.")
    ] = None,
    stop_after: Annotated[
        int | None, typer.Option(help="Stop following a branch after this many bifurcations.")
    ] = None,
    starts: Annotated[
        int | None, typer.Option(help="How many random states to start from in each round of the search.")
    ] = None,
    cycles: Annotated[
        bool | None,
        typer.Option(help="Find stable oscillations by simulation. By default, this is done only with --plot."),
    ] = None,
    show: Annotated[list[str] | None, typer.Option(help="The states to draw. By default, the first four.")] = None,
    seed: o.Seed = 0,
    assignments: o.Set = None,
    assume: o.Assume = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Find fixed points, and their bifurcations as a parameter varies."""
    from neurospec.analysis.bifurcation import continuation, fixed_points
    from neurospec.analysis.bifurcation.diagram import input_as_parameter

    if vary is None and (plot or cycles or show or step or stop_after):
        raise InputError("A diagram needs a parameter and its range, as in --vary populations.P=0.6:2.4.")
    model = o.load_model(spec, assignments)
    if vary is not None:
        key, span = _range(vary)
        if key in model.graph.inputs and key not in model.numbers and not inputs:  # it then needs no value
            model, key = input_as_parameter(model, key, span[0])
    stimulus = o.open_inputs(model, inputs, None, seed, assume) if inputs or not model.graph.inputs else None
    if model.graph.inputs and (stimulus is None or (hasattr(stimulus, "blocks") and len(stimulus) > 1)):
        stimulus = o.open_inputs(model, inputs, 1, seed, assume)
    search: dict[str, Any] = {"within": dict(map(_range, within or ())), "starts": starts, "seed": seed}
    about = {"model": model.name, "seed": seed}
    if vary is None:
        _report_points(about, fixed_points(model, node, stimulus, **search), as_json)
        return
    with progress("Following branches", None) as advance:
        options: dict[str, Any] = {"step": step, "stop_after": stop_after, "on_step": advance}
        diagram = continuation(model, key, span, node, stimulus, **search | options)
    cycles = bool(plot) if cycles is None else cycles
    with progress("Simulating cycles", None):
        data, paragraphs = _described(diagram, cycles)
    if plot:
        from neurospec.plots.bifurcation import plot_bifurcation
        from neurospec.plots.style import save

        save(plot_bifurcation(diagram, o.names(show), cycles), plot)
    report(about | data, as_json, *paragraphs, f"Wrote {plot}" if plot else "")


def _range(text: str) -> tuple[str, tuple[float, float]]:
    key, _, ends = text.partition("=")
    try:
        low, high = map(float, ends.split(":" if ":" in ends else ".."))  # `sweep` writes a range with dots
    except ValueError:
        raise InputError(f"A range is written as NAME=FROM:TO, as in populations.P=0.6:2.4, not {text!r}.") from None
    return key.strip(), (low, high)


def _report_points(about: dict[str, Any], points: "FixedPoints", as_json: bool) -> None:
    roots = {"real": points.eigenvalues.real, "imaginary": points.eigenvalues.imag}
    data = {"fixed_points": points.table.to_dict("records"), "eigenvalues": roots, "notes": points.notes}
    heading = f"The search found {_counted(len(points), 'fixed point', 'fixed points')} of {about['model']}."
    report(about | data, as_json, heading, _printed(points.table.drop(columns="stable")), "\n".join(points.notes))


def _described(diagram: "Diagram", with_cycles: bool) -> tuple[dict[str, Any], list[str]]:
    from neurospec.analysis.bifurcation.points import summarised

    branches = [
        {"values": branch.values, "stable": branch.is_stable, "states": summarised(branch.states), "ends": branch.ends}
        for branch in diagram.branches
    ]
    data: dict[str, Any] = {"parameter": diagram.parameter, "span": diagram.span, "notes": diagram.notes}
    data |= {"bifurcations": diagram.bifurcations.to_dict("records"), "branches": branches}
    paragraphs = [
        f"{diagram.parameter} from {diagram.span[0]:g} to {diagram.span[1]:g}: "
        f"{_counted(len(branches), 'branch', 'branches')} of fixed points, "
        f"with {_counted(len(diagram.bifurcations), 'bifurcation', 'bifurcations')}.",
        _printed(diagram.bifurcations),
    ]
    if with_cycles:
        found = diagram.cycles
        data["cycles"] = {name: getattr(found, name) for name in ("values", "periods", "low", "high", "unsettled")}
        paragraphs.append(str(found))
    return data, [*paragraphs, "\n".join(diagram.notes)]


def _counted(count: int, one: str, several: str) -> str:
    return f"{count or 'no'} {one if count == 1 else several}"


def _printed(frame: "pandas.DataFrame") -> str:
    if frame.empty:
        return ""
    shown = frame.iloc[:MOST_ROWS, :MOST_COLUMNS].dropna(axis="columns", how="all")
    rows = ([_cell(cell) for cell in row] for row in shown.itertuples(index=False))
    is_cut = len(frame) > MOST_ROWS or frame.shape[1] > MOST_COLUMNS
    return table(list(shown), rows) + "\n--json gives the whole table." * is_cut


def _cell(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    return f"{value:.6g}" if value == value else "-"
