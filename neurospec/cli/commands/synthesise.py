"""`neurospec synthesise`."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import PLAIN, app, command
from neurospec.cli.output import progress, report, table
from neurospec.errors import InputError, OverwriteError
from neurospec.files import check_output

if TYPE_CHECKING:
    from neurospec.model import Model
    from neurospec.synthesis import Synthesis

synthesise = typer.Typer(help="Make images that show what a model sees.", **PLAIN)
app.add_typer(synthesise, name="synthesise")

FIGURE, CHECKPOINTS = "figure.png", "synthesis-checkpoints"
Picture = Annotated[
    str | None, typer.Argument(help="An image, or a pattern. By default, the centre of a bundled photograph.")
]
Nodes = Annotated[
    list[str] | None,
    typer.Option(
        help="The nodes whose responses count, or node.variable for a variable inside one. By default, the last node, "
        "or the one that the spec's observer judges."
    ),
]
Size = Annotated[int | None, typer.Option(min=1, help="Use only a central square of the image, this many pixels wide.")]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        help="Save the images, a figure and a record of the run in this folder. An interrupted run resumes from it.",
    ),
]
DEFAULT_SIZE = 128


@command("eigendistortions", synthesise, checks_out=True)
def eigendistortions(
    spec: o.Spec,
    image: Picture = None,
    node: Nodes = None,
    most: Annotated[int, typer.Option(min=0, help="How many of the most visible distortions to find.")] = 1,
    least: Annotated[int, typer.Option(min=0, help="How many of the least visible distortions to find.")] = 1,
    amplitude: Annotated[
        float, typer.Option(help="The root mean square of each saved distortion, where white is 1.")
    ] = 0.01,
    tolerance: Annotated[
        float, typer.Option(help="Stop when an eigenvector's residual is below this share of its eigenvalue.")
    ] = 1e-4,
    steps: Annotated[int, typer.Option(min=1, help="Roughly the most steps to take for each distortion.")] = 1000,
    size: Size = None,
    seed: o.Seed = 0,
    assignments: o.Set = None,
    assume: o.Assume = None,
    out: Out = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Find the most and the least visible distortions of an image."""
    from neurospec.synthesis import distortions

    model, names = o.load_model(spec, assignments), distortions.distortion_names(most, least)
    make = partial(distortions.eigendistortions, model, _nodes(model, node), most=most, least=least)
    make = partial(make, amplitude=amplitude, tolerance=tolerance, steps=steps, seed=seed)
    found, written = _run(make, names, steps * (1 + bool(least)), image, size, assume, out, plot)
    columns = ("eigenvalue", "residual", "amplitude", "predicted_distance", "distance")
    rows = ([name, *map(row.get, columns)] for name, row in found.findings["distortions"].items())
    unconverged = [name for name, is_converged in zip(names, found.is_converged, strict=True) if not is_converged]
    notes = [
        "The amplitude and the distance are those of the image as saved.",
        f"Not converged: {', '.join(unconverged)}. More extreme ones exist: give more --steps." * bool(unconverged),
        *(
            f"The slope of {name} is {kind} at {count:,} units, as on a flat region. It counts as 0 there."
            for kind, counts in (("infinite", found.infinite_slopes), ("undefined", found.undefined_slopes))
            for name, count in counts.items()
        ),
    ]
    _report(found, as_json, table(["visible", *columns[:3], "predicted", "distance"], rows), notes, written)


@command("metamer", synthesise, checks_out=True)
def metamer(
    spec: o.Spec,
    image: Picture = None,
    node: Nodes = None,
    start: Annotated[
        str | None, typer.Option(metavar="IMAGE", help="Start from this image, instead of white noise.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(help="Stop when the relative error of every node's response is below this.")
    ] = 0.01,
    steps: Annotated[int, typer.Option(min=1, help="The most steps that the search may take.")] = 2000,
    size: Size = None,
    seed: o.Seed = 0,
    assignments: o.Set = None,
    assume: o.Assume = None,
    out: Out = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Find another image to which the model gives the same response."""
    from neurospec.synthesis import metamers

    model = o.load_model(spec, assignments)
    make = partial(metamers.metamer, model, _nodes(model, node), start=start)
    make = partial(make, tolerance=tolerance, steps=steps, seed=seed)
    found, written = _run(make, [metamers.METAMER], steps, image, size, assume, out, plot)
    rows = ([name, found.distances[name], error] for name, error in found.errors.items())
    remedy = "it found no way down. Try another --seed or --start" if found.has_stalled else "give more --steps"
    notes = [
        f"As saved, after {len(found.history)} steps. Its pixels differ from the reference's by "
        f"{found.findings['rms_pixel_difference']:.2g} (root mean square, in sRGB codes from 0 to 1).",
        f"Not converged to an error of {tolerance:g}: {remedy}." * (not found.converged),
    ]
    _report(found, as_json, table(["node", "distance", "error"], rows), notes, written)


@command("mad", synthesise, checks_out=True)
def mad(
    spec: o.Spec,
    image: Picture = None,
    node: Nodes = None,
    against: Annotated[
        str, typer.Option(help="The rival measure: MSE, SSIM, another node, a spec, or SPEC:NODE.")
    ] = "MSE",
    noise: Annotated[
        float,
        typer.Option(
            help="The standard deviation of the noise in the starting image, where pixel values run from 0 to 1."
        ),
    ] = 0.05,
    steps: Annotated[int, typer.Option(min=1, help="The most steps to take for each of the four images.")] = 1000,
    size: Size = None,
    seed: o.Seed = 0,
    assignments: o.Set = None,
    assume: o.Assume = None,
    out: Out = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Find the distortions on which a model and a rival disagree most.

    This is maximum differentiation (MAD) competition. --set changes the model, and not a rival spec.
    """
    from neurospec.synthesis import competition

    model = o.load_model(spec, assignments)
    first, *others = _nodes(model, node)
    if others:
        raise InputError("Name one node with --node, and its rival with --against.")
    make = partial(competition.mad, model, first, against=_rival(model, against), noise=noise, steps=steps, seed=seed)
    contests = competition.CONTESTS
    found, written = _run(make, [competition.START, *contests], len(contests) * steps, image, size, assume, out, plot)
    meanings = {name: f"{'worst' if worse else 'best'} by {found.labels[k]}" for name, (k, worse) in contests.items()}
    rows = ([name, meanings.get(name, "white noise"), *values] for name, values in found.measures.items())
    loose, moving = ([name for name in contests if not flags[name]] for flags in (found.is_held, found.is_settled))
    notes = [
        "Each is measured from the reference, as saved.",
        f"Not converged: {', '.join(moving)}. More extreme ones exist: give more --steps." * bool(moving),
        f"Not converged: in {', '.join(loose)}, the other measure could not be held at its level." * bool(loose),
    ]
    _report(found, as_json, table(["image", "is", *found.labels], rows), notes, written)


def _nodes(model: "Model", given: list[str] | None) -> list[str]:
    return o.names(given) or [model.graph.judged or list(model.graph.nodes)[-1]]


def _rival(model: "Model", against: str) -> Any:
    from neurospec.analysis.comparison.candidates import split_node
    from neurospec.errors import SpecError, suggestion
    from neurospec.spec.library import find, shipped_specs
    from neurospec.synthesis.competition import BASELINES

    is_file = Path(against).is_file()
    if against.upper() in BASELINES or (against.partition(".")[0] in model.graph.names and not is_file):
        return against
    spec, node = split_node(against)
    try:
        find(spec, shipped_specs())
    except SpecError:
        hint = suggestion(spec, [*BASELINES, *model.graph.names, *shipped_specs()])
        raise InputError(f"{spec!r} is not MSE, SSIM, a node or a spec.{hint}") from None
    rival = o.load_model(spec)
    return rival, node or _nodes(rival, None)[0]


def _run(
    make: Callable[..., Any],
    images: Iterable[str],
    total: int,
    image: str | None,
    size: int | None,
    assume: list[str] | None,
    out: Path | None,
    plot: Path | None,
) -> tuple[Any, list[Path]]:
    """The result, and the files that were written."""
    from neurospec.jobs.checkpoints import Checkpoints
    from neurospec.stimuli.sources import photographs
    from neurospec.synthesis.results import REFERENCE, output_paths

    if image is None:
        image, size = next(str(path) for path in photographs() if path.stem == "chelsea"), size or DEFAULT_SIZE
    figures = [*([out / FIGURE] if out else []), *([plot] if plot else [])]
    if out:
        saved = [check_output(path) for path in output_paths(out, [REFERENCE, *images])]
        if any(check_output(path) in saved for path in figures):
            raise OverwriteError(f"Cannot write {plot}: an image is saved there. Choose another name for the figure.")
    folder = out / CHECKPOINTS if out else None
    with progress("Synthesising", total) as advance:
        found = make(image, size=size, options=o.read_options(assume), checkpoints=folder, on_step=advance)
    written = found.save(out) if out else []
    if figures:
        from neurospec.plots import style, synthesis

        figure = synthesis.plot_synthesis(found)
        for path in figures:
            style.save(figure, path)
    Checkpoints(folder).clear()
    return found, written + figures


def _report(found: "Synthesis", as_json: bool, numbers: str, notes: list[str], written: list[Path]) -> None:
    channels, rows, columns = found.picture.light.shape
    heading = (
        f"{found.model.name}: {', '.join(found.nodes)}, on {rows}×{columns} {'RGB' if channels > 1 else 'grey'} pixels"
    )
    heading += f", resumed at step {found.resumed_at}" * bool(found.resumed_at)
    clipped = found.picture.clipped
    notes = [*notes, f"{100 * clipped:.2g}% of the image's pixels were clipped to a display's range." * bool(clipped)]
    report(
        found.summary | {"resumed_at": found.resumed_at, "written": written},
        as_json,
        heading,
        numbers,
        "\n".join(filter(None, notes)),
        "\n".join(f"Wrote {path}" for path in written) or "To keep the images, give --out FOLDER.",
    )
