"""`neurospec reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import progress, report, table
from neurospec.errors import InputError, NeurospecError
from neurospec.files import make_folder


@command("reproduce", checks_out=True)
def reproduce(
    experiments: Annotated[list[str] | None, typer.Argument(help="Such as fig4 or table1. By default, all.")] = None,
    images: Annotated[
        list[str] | None, typer.Option(help="A folder or a file of scenes; may be repeated. By default, photographs.")
    ] = None,
    scores: Annotated[Path | None, typer.Option(help="A list of opinion scores, for Fig. 5.")] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Holds the shapes of Ringach's simple cells, at any depth.")
    ] = None,
    spec: Annotated[str, typer.Option(metavar="SPEC[:NODE]", help="Your own interaction.")] = "retina_v1_wc",
    full: Annotated[bool, typer.Option("--full", help="Use the paper's sample sizes.")] = False,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="For the report and finished work.")] = Path(
        "replication"
    ),
    seed: o.Seed = 0,
    assume: o.Assume = None,
    workers: Annotated[int, typer.Option(min=1, help="Processes. With --full, each takes up to 2 GB.")] = 2,
    listing: Annotated[bool, typer.Option("--list", help="Name the experiments, and run none.")] = False,
    as_json: o.Json = False,
) -> None:
    """Run both papers' experiments, and judge each of their claims."""
    from neurospec import experiments as e
    from neurospec.experiments.export import as_data
    from neurospec.experiments.report import tally
    from neurospec.experiments.report_files import require_free

    names = o.names(experiments)
    for name in names:
        if images and Path(name).is_file():
            raise InputError(
                f"{name} is a file, not an experiment. Give --images a folder, or repeat it for each file."
            )
    chosen = e.select(names)
    if listing:
        rows = [[", ".join(one.names), one.title, len(one.claims)] for one in chosen]
        titles = {name: one.title for one in chosen for name in one.names}
        report(titles, as_json, table(["name", "experiment", "claims"], rows))
        return
    setting = e.Setting.open(images, scores, spec, e.FULL if full else e.REDUCED, seed, o.read_options(assume), data)
    require_free(out, [f"figures/{name}.pdf" for one in chosen for name in one.names if name.startswith("fig")])
    kept = make_folder(out / "checkpoints")
    with progress("Reproducing", sum(one.effort for one in chosen)) as advance:
        found = e.reproduce(names, setting, checkpoints=kept, workers=workers, on_done=lambda one: advance(one.effort))
    page = e.write_report(found, out)
    verdicts = [[one.names[0], finding.outcome, finding.claim.statement] for one, finding in found.findings]
    report(
        as_data(found) | {"report": page},
        as_json,
        table(["experiment", "verdict", "claim"], verdicts) if verdicts else "",
        "\n".join(f"{one.names[0]}: {outcome.missing}" for one, outcome in found.outcomes.items() if outcome.missing),
        f"{tally(found)} {found.reused} of {len(chosen)} experiments were kept from an earlier run.\nWrote {page}",
    )
    if failures := [
        f"{one.names[0]} stopped early. {out.failure}" for one, out in found.outcomes.items() if out.failure
    ]:
        raise NeurospecError("\n".join(failures))
