"""`neurospec probe`: what an electrophysiologist would measure in a model's units."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import MOST_SHOWN, progress, report, table
from neurospec.errors import InputError

if TYPE_CHECKING:
    from neurospec.lab.physiology import Tuning
    from neurospec.model import Model

UNITS = {
    **dict.fromkeys(["orientation", "orientation_half_width", "direction", "x", "y", "summation_field"], "°"),
    "frequency": "cycles/°",
    "frequency_bandwidth": "octaves",
}


@command("probe")
def probe(
    spec: o.Spec,
    node: Annotated[
        str | None,
        typer.Option(help="The node to probe. By default, the one that the spec's observer reads, or else the last."),
    ] = None,
    measures: Annotated[
        list[str] | None,
        typer.Option(
            "--measure",
            metavar="NAME",
            help="What to measure: orientation, frequency, contrast, modulation, size, cross_orientation or "
            "surround. By default, all of them.",
        ),
    ] = None,
    unit: o.Units = None,
    sample: Annotated[
        int | None, typer.Option(min=1, help="Probe this many responsive units, chosen at random near the centre.")
    ] = None,
    frequency: Annotated[
        float | None,
        typer.Option(help="The grating's frequency, in cycles a degree. By default, each unit's preferred one."),
    ] = None,
    orientation: Annotated[
        float | None, typer.Option(help="The grating's orientation, in degrees. By default, each unit's preferred one.")
    ] = None,
    contrast: Annotated[
        float | None, typer.Option(help="The stimulus contrast. By default, 0.5 for gratings and 0.8 for illusions.")
    ] = None,
    background: Annotated[float, typer.Option(help="The mean luminance, relative to white.")] = 0.5,
    drift: Annotated[
        float | None,
        typer.Option(
            help="Let the grating drift at this rate, in Hz. By default, each phase is shown until the response is "
            "steady."
        ),
    ] = None,
    phases: Annotated[
        int | None, typer.Option(min=4, max=1024, help="How many phases of the grating to show. By default, 16.")
    ] = None,
    illusions: Annotated[
        bool,
        typer.Option("--illusions", help="Test the node on brightness illusions, instead of measuring its tuning."),
    ] = False,
    seed: o.Seed = 0,
    backend: o.Backend = "numpy",
    precision: o.Precision = None,
    assignments: o.Set = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Measure the tuning curves of a model's units.

    They cover orientation, frequency, contrast, size, suppression and F1/F0, for one unit or a sample of units.
    """
    from neurospec import lab

    model = o.load_model(spec, assignments)
    options: dict[str, Any] = {"background": background, "backend": backend, "precision": precision}
    options |= {} if contrast is None else {"contrast": contrast}
    chosen: dict[str, Any] = {
        "measures": o.names(measures) or None,
        "units": o.whole_numbers("unit", unit),
        "sample": sample,
    }
    chosen |= {"drift": drift, "phases": phases, "frequency": frequency, "orientation": orientation}
    chosen = {key: value for key, value in chosen.items() if value is not None}
    if illusions:
        if chosen or not node:
            raise InputError("--illusions needs the --node whose response is brightness, and takes no grating or unit.")
        _illusions(model, node, options, plot, as_json)
        return
    with progress("Probing", None) as advance:
        found = lab.probe(model, node, seed=seed, advance=advance, **chosen, **options)
    if plot:
        from neurospec.plots import style
        from neurospec.plots.tuning import plot_tuning

        style.save(plot_tuning(found), plot)
    curves = {name: vars(curve) for name, curve in found.curves.items()}
    data = {"model": model.name, "seed": seed} | vars(found) | {"curves": curves}
    heading = (
        f"{model.name}: {len(found.units):,} of the {found.responsive:,} units of {found.node} that gratings drive, "
        f"from {found.images:,} images."
    )
    report(data, as_json, heading, _summary(found), f"Wrote {plot}" if plot else "")


def _summary(found: "Tuning") -> str:
    import numpy as np

    def cell(value: float) -> Any:
        return "-" if np.isnan(value) else round(float(value), 4) + 0.0

    named = {f"{name} ({UNITS[name]})" if name in UNITS else name: values for name, values in found.indices.items()}
    if len(found.units) <= MOST_SHOWN:
        rows = [[name, *map(cell, values)] for name, values in named.items()]
        return table(["unit", *map(str, found.units)], [["response", *found.harmonics], *rows])
    rows = []
    for angle in ("orientation (°)", "direction (°)"):  # these go round a circle, so they have no quartiles
        named.pop(angle, None)
    for name, values in named.items():
        known = values[~np.isnan(values)]
        quartiles = np.percentile(known, [25, 50, 75], method="nearest") if len(known) else [np.nan] * 3
        rows.append([name, *map(cell, quartiles), len(known)])
    harmonics = f"The response is F1 for {found.harmonics.count('F1')} units, and F0 for {found.harmonics.count('F0')}."
    return f"{table(['index', '25%', 'median', '75%', 'units'], rows)}\n\n{harmonics} --json gives each unit."


def _illusions(model: "Model", node: str, options: dict[str, Any], plot: Path | None, as_json: bool) -> None:
    from neurospec import lab

    found = lab.illusions(model, node, **options)
    if plot:
        from neurospec.plots import style
        from neurospec.plots.tuning import plot_illusions

        style.save(plot_illusions(found, node), plot)
    numbers = {
        name: {key: getattr(seen, key) for key in ("lighter", "darker", "effect")} for name, seen in found.items()
    }
    rows = (
        [name, *values.values(), "as people" if values["effect"] > 0 else "reversed" if values["effect"] else "none"]
        for name, values in numbers.items()
    )
    report(
        {"model": model.name, "node": node, "illusions": numbers},
        as_json,
        f"{model.name}: the mean of {node} over the targets that people see as lighter and as darker.",
        table(["illusion", "lighter", "darker", "effect", ""], rows),
        f"Wrote {plot}" if plot else "",
    )
