"""`neurospec simulate`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import progress, report, table
from neurospec.errors import InputError, NeurospecError
from neurospec.files import RESULT_SUFFIXES

COMPILE_ABOVE = 3e7  # values in the largest field, over all samples: a shorter run cannot repay the compiler's start


@command("simulate", animates=True)
def simulate(
    spec: o.Spec,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            help="Images, folders, videos, a saved time course, or patterns such as grating:contrast=0.5,drift=4. "
            "By default, bundled photographs."
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.nc", help="Stream the result to NetCDF.")] = None,
    keep: Annotated[list[str] | None, typer.Option(help="Nodes or node.variable. By default, every node.")] = None,
    patches: o.Patches = None,
    sampling: Annotated[str, typer.Option(help="random patches, tiles, or whole images.")] = "random",
    dequantise: Annotated[bool, typer.Option("--dequantise", help="Spread pixels between their levels.")] = False,
    seed: o.Seed = 0,
    backend: o.Backend = "numpy",
    precision: o.Precision = None,
    assignments: o.Set = None,
    assume: o.Assume = None,
    time: Annotated[
        float | None, typer.Option(help="Give the time course up to this time, in the spec's unit.")
    ] = None,
    moments: Annotated[
        int | None, typer.Option(min=2, max=10**6, help="How many times to keep. By default 201, or each frame.")
    ] = None,
    frame_rate: Annotated[
        float | None, typer.Option(help="Play a folder or stack as a movie, at so many frames a second.")
    ] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="Run each sample this often, with fresh noise.")] = None,
    method: Annotated[str | None, typer.Option(help="numpy: adaptive, euler. scipy: RK45, LSODA, Radau...")] = None,
    step: Annotated[float | None, typer.Option(help="Euler's time step.")] = None,
    tolerance: Annotated[float | None, typer.Option(help="The residual at which a state is steady.")] = None,
    threads: o.Threads = None,
    scheduler: o.Scheduler = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw a figure: .png, .pdf or .svg. Or animate it: .gif.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Run a model, and summarise each node."""
    import numpy as np

    from neurospec.simulation.frames import is_movie
    from neurospec.simulation.movie_run import MovieRun

    model = o.load_model(spec, assignments)
    settings: dict[str, Any] = {"method": method, "step": step, "tolerance": tolerance, "threads": threads}
    settings |= {"scheduler": scheduler, "seed": seed, "trials": trials}
    stream = partial(model.stream, keep=o.names(keep), backend=backend, precision=precision, **settings)
    with _opened(model, inputs, patches, seed, assume, sampling, dequantise, frame_rate) as stimuli:
        run = stream(stimuli=stimuli, time="frames" if time is None and is_movie(stimuli) else time)
        if moments and run.plan.times is not None:
            run = stream(stimuli=stimuli, time=np.linspace(0, run.plan.times[-1], moments))
        frames = len(run.frames.times) if isinstance(run, MovieRun) else 1
        run = run.with_settings(
            compile=len(run) * (trials or 1) * run.plan.largest_field * frames > COMPILE_ABOVE or "long"
        )
        is_still = plot and run.plan.times is None and plot.suffix.lower() != ".gif"
        overview = _overview(model, stimuli, stream, is_bundled=not inputs) if is_still else None
        summary = _gone_through(run, stimuli, out, None if overview else plot)
    if plot and overview:
        _draw_overview(*overview, plot)

    times = run.plan.times
    end = "" if times is None else f"{times[-1]:g}"
    if times is not None and run.time_unit:
        end += f" ({times[-1] * run.time_unit:g} s)"
    fields, solves = summary.fields(), summary.convergence()
    rows = (
        [name, "×".join(map(str, f["shape"])), f["mean"], f["sd"], f["min"], f["max"]] for name, f in fields.items()
    )
    report(
        {"model": model.name, "samples": len(run), "seed": seed, "nodes": fields, "convergence": solves, "out": out}
        | ({} if times is None else {"end": times[-1], "seconds_per_time_unit": run.time_unit}),
        as_json,
        f"{model.name}: {len(run)} sample{'s' * (len(run) > 1)}, {backend} backend",
        table(["node", "shape", "mean", "sd", "min", "max"], rows),
        "\n".join(_convergence_line(node, solve, end) for node, solve in solves.items()),
        "\n".join(f"Wrote {path}" for path in (out, plot) if path),
    )


@contextmanager
def _opened(
    model: Any, inputs: list[str] | None, patches: int | None, seed: int, assume: list[str] | None, sampling: str,
    dequantise: bool, frame_rate: float | None,
) -> Iterator[Any]:  # fmt: skip
    """Yield the stimuli. A saved time course stays open, since it is read as the run goes."""
    from neurospec.stimuli import Movie

    if not any(Path(name).suffix.lower() in RESULT_SUFFIXES for name in inputs or ()):
        how = {"sampling": sampling, "dequantise": dequantise, "frame_rate": frame_rate}
        stimuli = o.open_inputs(model, inputs, patches, seed, assume, movies=True, **how)
        if frame_rate is not None and not isinstance(stimuli, Movie):
            raise InputError("--frame-rate goes with images, videos and patterns.")
        yield stimuli
        return
    from neurospec.simulation.storage import opened_course

    options = o.read_options(assume)
    is_sampled = patches or dequantise or frame_rate is not None or sampling != "random"
    if not inputs or len(inputs) > 1 or is_sampled or options.given.keys() - {"variable"}:
        raise InputError("A saved time course is taken alone and as it is, with no sampling and no frame rate.")
    with opened_course(inputs[0], options.variable) as course:
        yield course


def _overview(model: Any, stimuli: Any, stream: Any, is_bundled: bool) -> tuple[Any, Any] | None:
    """A whole scene and its result, to draw in place of a random patch, in which nothing could be recognised."""
    from neurospec.stimuli.overview import Overview
    from neurospec.stimuli.patches import RandomPatches

    if not isinstance(stimuli, RandomPatches) or stimuli.wavelengths is not None:
        return None
    if any(node.is_pairwise for node in model.graph.nodes.values()):  # whose cost can grow as the pixels squared
        return None
    photograph = "chelsea.png" if model.spec.document.takes_colour else "camera.png"
    overview = Overview(next(s for s in stimuli.scenes if not is_bundled or Path(s.name).name == photograph))
    try:
        return stream(stimuli=overview, trials=None, scheduler=None, compile="long").result(), overview
    except NeurospecError:  # the model has a matrix, say, that fits only its own size of patch
        return None


def _draw_overview(result: Any, overview: Any, path: Path) -> None:
    from neurospec.plots import scenes, style

    figure = scenes.plot_simulation(result, overview)
    name, (rows, columns) = Path(overview.scene_names[0]).name, overview.shape
    figure.suptitle(f"{name} at {rows}×{columns} pixels, through {result.attrs['model']}", parse_math=False)
    style.save(figure, path)


def _gone_through(run: Any, stimuli: Any, out: Path | None, plot: Path | None) -> Any:
    """Write and draw the run's blocks as they come, and give their summary."""
    from neurospec.simulation.summary import Summary

    if plot:
        from neurospec.plots import movies, scenes, style

        excerpt, is_animated = movies.Excerpt(), plot.suffix.lower() == style.ANIMATION
        if is_animated:
            movies.check_animation(plot, run.plan.times)
    summary, shown, times = Summary(), [], run.plan.times
    with ExitStack() as stack:
        if out:
            from neurospec.simulation.storage import writing

            write = stack.enter_context(writing(out, len(run)))
        advance = stack.enter_context(progress("Simulating", len(run) * (1 if times is None else len(times))))
        for block in run:
            if plot and times is not None:
                excerpt.add(block)
            elif plot and summary.count < scenes.samples_shown(stimuli):
                shown.append(block.first_trial())
            if out:
                write(block)
            summary.add(block)
            advance(block.count * (1 if times is None else len(block.times)))
    if plot and is_animated:
        movies.save_animation(excerpt.result(), plot)
    elif plot:
        style.save(scenes.plot_simulation(shown or excerpt.result(), stimuli), plot)
    return summary


def _convergence_line(node: str, solve: dict, end: str) -> str:
    steps = f"{solve['mean_steps']:.1f} steps (at most {solve['max_steps']})"
    if end:
        return f"{node}: integrated to t = {end} in {steps}"
    routes = ", ".join(f"{count} by {route}" for route, count in solve["routes"].items())
    return f"{node}: converged in {steps}, largest residual {solve['max_residual']:.1e}; {routes}"
