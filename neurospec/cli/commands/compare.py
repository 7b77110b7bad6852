"""`neurospec compare`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import progress, report, table

if TYPE_CHECKING:
    from neurospec.analysis.comparison import Row

DEFAULT_PATCHES = 32  # networks that must be integrated in time take tens of milliseconds a patch
COMPILE_ABOVE = 2000  # samples


@command("compare")
def compare(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="SPEC[:NODE]... [IMAGE]...",
            help="The specs or nodes to compare, with the reference first. A spec stands for its last node. "
            "A spec that is given alone stands for all the nodes that feed no other. "
            "Images, folders or patterns may follow. By default, bundled photographs are used.",
        ),
    ],
    patches: o.Patches = None,
    seed: o.Seed = 0,
    equal_bands: Annotated[
        bool,
        typer.Option("--equal-bands", help="Scale every band to the same mean amplitude, so that all count equally."),
    ] = False,
    stability: Annotated[int, typer.Option(min=0, help="How many samples to test for a stable steady state.")] = 2,
    gratings: Annotated[bool, typer.Option(help="Measure contrast-response and masking curves.")] = True,
    frequency: Annotated[
        float | None, typer.Option(help="The spatial frequency of the gratings, in cycles a degree.")
    ] = None,
    test_contrast: Annotated[float, typer.Option(help="The contrast of the test grating in the masking curve.")] = 0.2,
    backend: o.Backend = "numpy",
    precision: o.Precision = None,
    assignments: o.Set = None,
    assume: o.Assume = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Compare the responses of models to the same stimuli."""
    from neurospec.analysis import comparison
    from neurospec.analysis.comparison.candidates import candidates
    from neurospec.analysis.gratings import grating_curves, takes_gratings
    from neurospec.spec.overrides import parse_assignment

    if plot:
        from neurospec.plots import style
        from neurospec.plots.comparison import plot_comparison

    specs, inputs = o.specs_and_inputs(arguments)
    entries = candidates(specs, dict(map(parse_assignment, assignments or ())))
    stimuli = o.open_inputs(entries[0].model, inputs, patches, seed, assume)
    if patches is None and getattr(stimuli, "provenance", {}).get("sampling") == "random":
        stimuli = o.open_inputs(entries[0].model, inputs, DEFAULT_PATCHES, seed, assume)
    count = 1 if stimuli is None else len(stimuli)
    options: dict[str, Any] = {"backend": backend, "precision": precision, "compile": count > COMPILE_ABOVE or "long"}
    has_curves = gratings and all(map(takes_gratings, entries))
    curves = grating_curves(entries, frequency, test_contrast, **options) if has_curves else None
    with progress("Comparing", count) as advance:
        found = comparison.compare(
            entries, stimuli, equal_bands=equal_bands, stability_samples=stability, on_step=advance, **options
        )
    if plot:
        style.save(plot_comparison(found, curves), plot)

    nodes = {label: _figures(row) for label, row in found.rows.items()}
    for label, figures in nodes.items():
        figures["suppression"] = curves and curves.suppression(label)
    null = found.null and {"mismatch": found.null.mean, "standard_error": found.null.standard_error}
    lines = [_line(label, figures) for label, figures in nodes.items()]
    lines[0][1:4] = "reference", "", ""
    lines.append(_line("null", null or {}))
    header = ["node", "mismatch", "±", "rescaled", "negative", "stable", "time constant", "masked by"]
    report(
        {"reference": found.reference, "samples": found.count, "blank": found.blank, "seed": seed}
        | {"equal_bands": equal_bands, "null": null, "nodes": nodes, "gratings": curves and asdict(curves)},
        as_json,
        f"Against {found.reference}, on {found.count} sample{'s' * (found.count > 1)}"
        + f" ({found.blank} blank, and left out of the mismatch)" * bool(found.blank),
        table(header[: 7 + has_curves], (line[: 7 + has_curves] for line in lines)),
        (
            f"The null has no interaction: {found.null_formula}, with the best gain for each band. "
            "'rescaled' gives each node such gains too."
            if null
            else f"There is no null: no input of {found.reference} has the shape of its output."
        ),
        f"Wrote {plot}" if plot else "",
    )


def _figures(row: "Row") -> dict[str, Any]:
    stability = row.stability
    return {
        "mismatch": row.mismatch.mean,
        "standard_error": row.mismatch.standard_error,
        "rescaled_mismatch": row.rescaled.mean,
        "negative_share": row.negative_share,
        "stability_samples": stability and len(stability.is_stable),
        "stable_samples": stability and int(stability.is_stable.sum()),
        "time_constant": stability and float(stability.time_constant.max()),
    }


def _line(label: str, figures: dict[str, Any]) -> list[str]:
    def percent(key: str, digits: int = 3) -> str:
        share = figures.get(key)
        return "-" if share is None or share != share else f"{float(f'{100 * share:.{digits}g}'):g}%"

    is_measured = figures.get("stability_samples")
    return [
        label,
        percent("mismatch"),
        percent("standard_error", 2),
        percent("rescaled_mismatch"),
        percent("negative_share", 2),
        f"{figures['stable_samples']} of {figures['stability_samples']}" if is_measured else "-",
        f"{figures['time_constant']:.3g}" if is_measured else "-",
        percent("suppression"),
    ]
