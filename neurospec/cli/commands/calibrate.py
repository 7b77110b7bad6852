"""`neurospec calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import listed, progress, report, table


@command("calibrate", checks_out=True)
def calibrate(
    spec: o.Spec,
    inputs: o.Inputs = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a copy, and leave the spec as it is.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let --out replace a file that exists.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(help="Calibrate only these nodes or parameters, as in dn or dn.ebar.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the values, and write nothing.")] = False,
    patches: o.Patches = None,
    seed: o.Seed = 0,
    assignments: o.Set = None,
    assume: o.Assume = None,
    as_json: o.Json = False,
) -> None:
    """Set a spec's image-dependent parameters from your images.

    These are the parameters that have a `measure` or `fit` key. The new values are written into the spec.
    """
    from neurospec.analysis import calibration
    from neurospec.spec.writing import checked_target, is_shipped, own_file

    model = o.load_model(spec, assignments)
    lacks_file = out is None and is_shipped(Path(own_file(model.spec).name))
    if writes := not (dry_run or lacks_file):
        checked_target(model.spec, out, overwrite)
    stimuli = o.open_inputs(model, inputs, patches, seed, assume)
    with progress("Calibrating", None) as advance:
        found = calibration.calibrate(model, stimuli, o.names(only), advance)
    written = found.write(out, overwrite) if writes else None
    before = model.parameters
    parameters = {
        key: {"axis": model.numbers[key].axis, "before": before[key], "after": values}
        for key, values in found.values.items()
    }
    rows = ([key, row["axis"] or "", listed(row["before"]), listed(row["after"])] for key, row in parameters.items())
    advice = " A shipped spec is never changed: name a file of your own with --out." * lacks_file
    report(
        {"model": model.name, "samples": found.count, "seed": seed, "parameters": parameters, "out": written},
        as_json,
        f"{model.name}: calibrated on {found.origin}",
        table(["parameter", "by", "before", "after"], rows),
        f"Wrote {written}" if written else f"Nothing was written.{advice}",
    )
