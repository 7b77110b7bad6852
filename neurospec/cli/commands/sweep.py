"""`neurospec sweep`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import progress, report, table
from neurospec.errors import InputError

if TYPE_CHECKING:
    import xarray

MOST_ROWS = 60
Vary = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY=VALUES",
        help="A parameter and its values: a list (dn.gamma=0.5,0.7), five evenly spaced (dn.gamma=0.4..0.8:5), "
        "or five on a log scale (dn.beta=1..16:5:log). Use pattern.contrast=0.1,0.5 to vary a named pattern. "
        "Repeat it for a grid.",
    ),
]
Measures = Annotated[
    list[str] | None,
    typer.Option(
        "--measure",
        metavar="NAME[:NODE]",
        help="What to measure: mean, sd, min, max, steps, mismatch, log_det, stability, delta_t, total_correlation "
        "or quality. By default, the mean and sd of the last node.",
    ),
]


@command("sweep")
def sweep(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="SPEC[:NODE]... [IMAGE]...",
            help="One or more specs, each of which is run at every point of the grid. Images, folders or patterns "
            "may follow. By default, bundled photographs are used.",
        ),
    ],
    vary: Vary = None,
    measures: Measures = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.nc", help="Write the result as NetCDF.")] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The list of rated image pairs that the measure quality needs.")
    ] = None,
    patches: o.Patches = None,
    sampling: Annotated[
        str, typer.Option(help="How to cut up the images: random (patches), tiles or whole.")
    ] = "random",
    seed: o.Seed = 0,
    backend: o.Backend = "numpy",
    precision: o.Precision = None,
    assignments: o.Set = None,
    assume: o.Assume = None,
    time: Annotated[float | None, typer.Option(help="Take statistics of the time course up to this time.")] = None,
    checkpoints: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Keep each finished point of the grid in this folder, for later sweeps to reuse."
        ),
    ] = None,
    scheduler: o.Scheduler = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Run models over a grid of parameter values, and tabulate the results.

    If it is interrupted, run the same command again to resume.
    """
    import math

    from neurospec.analysis import sweep as sweeps
    from neurospec.analysis.sweep.grid import parse_axis
    from neurospec.analysis.sweep.running import USUAL_MEASURES
    from neurospec.spec.overrides import parse_assignment

    if plot:
        from neurospec.plots import style
        from neurospec.plots.sweep import plot_sweep

    specs, inputs = o.specs_and_inputs(arguments)
    axes = list(map(parse_axis, vary or ()))
    if len(grid := dict(axes)) < len(axes):
        raise InputError(f"{Counter(key for key, _ in axes).most_common()[0][0]} is varied twice. Give it one list.")
    if not grid and len(specs) < 2:
        raise InputError("There is nothing to sweep. Give --vary, as in --vary dn.gamma=0.5,0.7, or several specs.")
    with progress("Sweeping", len(specs) * math.prod(map(len, grid.values()))) as advance:
        result = sweeps.sweep(
            specs,
            grid,
            o.names(measures) or USUAL_MEASURES,
            lambda model: o.open_inputs(model, inputs, patches, seed, assume, sampling=sampling),
            set=dict(map(parse_assignment, assignments or ())),
            scores=scores,
            read_options=o.read_options(assume),
            seed=seed,
            out=out,
            checkpoints=checkpoints,
            scheduler=scheduler,
            advance=advance,
            backend=backend,
            precision=precision,
            time=time,
        )
    if plot:
        style.save(plot_sweep(result), plot)
    _report(result, as_json, out, plot)


def _report(result: "xarray.Dataset", as_json: bool, out: Path | None, plot: Path | None) -> None:
    from neurospec.analysis.sweep.measures import BOUND_PARTS

    statuses, resumed = Counter(result.status.values.ravel().tolist()), result.attrs["resumed"]
    total, axes = result.status.size, list(map(str, result.status.dims))
    points = result.to_dataframe(axes).reset_index()[: None if as_json else MOST_ROWS].to_dict("records")
    in_cells = tuple(f".{part}" for part in ("standard_error", *BOUND_PARTS.values()))
    shown = [name for name in points[0] if name != "message" and not name.endswith(in_cells)]
    in_full = {name: values.attrs["measure"] for name, values in result.items() if "measure" in values.attrs}
    # One message for each kind of failure or note: the file has them all.
    remarks = {point["status"]: point for point in reversed(points) if point["message"]}.values()
    report(
        {"axes": {axis: result[axis].values for axis in axes}, "measures": in_full, "points": points}
        | {"resumed": resumed, "out": out},
        as_json,
        f"{total} point{'s' * (total > 1)}: {', '.join(f'{count} {status}' for status, count in statuses.items())}"
        + f" ({resumed} from an earlier run)" * bool(resumed)
        + f"\nMeasured {', '.join(in_full.values())}",
        table(shown, ([_cell(point, name) for name in shown] for point in points))
        + f"\n… and {total - MOST_ROWS} more, which --out or --json gives" * (total > MOST_ROWS),
        "\n".join(f"At {', '.join(f'{a}={point[a]}' for a in axes)}, {point['message']}" for point in remarks),
        "\n".join(f"Wrote {path}" for path in (out, plot) if path),
    )


def _cell(point: dict[str, Any], name: str) -> Any:
    from neurospec.analysis.sweep.measures import bound_at

    value, error = point[name], point.get(f"{name}.standard_error")
    if value != value:
        return "-"
    return value if error is None or error != error else bound_at(point, name).qualify(f"{value:.4g} ± {error:.2g}")
