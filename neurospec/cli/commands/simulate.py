"""`neurospec simulate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import progress, report, table

COMPILE_ABOVE = 3e7  # values in the largest field, over all samples: a shorter run cannot repay the compiler's start


@command("simulate")
def simulate(
    spec: o.Spec,
    inputs: o.Inputs = None,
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
    time: Annotated[float | None, typer.Option(help="Give the time course up to this time.")] = None,
    moments: Annotated[int, typer.Option(min=2, max=10**6, help="How many times of the course to keep.")] = 201,
    trials: Annotated[int | None, typer.Option(min=1, help="Run each sample this often, with fresh noise.")] = None,
    method: Annotated[str | None, typer.Option(help="numpy: adaptive, euler. scipy: RK45, LSODA, Radau...")] = None,
    step: Annotated[float | None, typer.Option(help="Euler's time step.")] = None,
    tolerance: Annotated[float | None, typer.Option(help="The residual at which a state is steady.")] = None,
    threads: o.Threads = None,
    scheduler: o.Scheduler = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Run a model, and summarise each node."""
    import numpy as np

    from neurospec.simulation.summary import Summary

    model = o.load_model(spec, assignments)
    stimuli = o.open_inputs(model, inputs, patches, seed, assume, sampling=sampling, dequantise=dequantise)
    times = np.linspace(0, time, moments) if time is not None and 0 < time < np.inf else time
    settings: dict[str, Any] = {
        "method": method,
        "step": step,
        "tolerance": tolerance,
        "threads": threads,
        "scheduler": scheduler,
    }
    run = model.stream(
        stimuli, o.names(keep), backend=backend, precision=precision, time=times, seed=seed, trials=trials, **settings
    )
    run = run.with_settings(compile=len(run) * (trials or 1) * run.plan.largest_field > COMPILE_ABOVE)
    if plot:
        from neurospec.plots import scenes, style

    summary, shown = Summary(), []
    with ExitStack() as stack:
        if out:
            from neurospec.simulation.storage import writing

            write = stack.enter_context(writing(out, len(run)))
        advance = stack.enter_context(progress("Simulating", len(run)))
        for block in run:
            if plot and summary.count < scenes.samples_shown(stimuli):
                shown.append(block.first_trial())
            if out:
                write(block)
            summary.add(block)
            advance(block.count)
    if plot:
        style.save(scenes.plot_simulation(shown, stimuli), plot)

    fields, solves = summary.fields(), summary.convergence()
    rows = (
        [name, "×".join(map(str, f["shape"])), f["mean"], f["sd"], f["min"], f["max"]] for name, f in fields.items()
    )
    report(
        {"model": model.name, "samples": len(run), "seed": seed, "nodes": fields, "convergence": solves, "out": out},
        as_json,
        f"{model.name}: {len(run)} sample{'s' * (len(run) > 1)}, {backend} backend",
        table(["node", "shape", "mean", "sd", "min", "max"], rows),
        "\n".join(_convergence_line(node, solve, time) for node, solve in solves.items()),
        "\n".join(f"Wrote {path}" for path in (out, plot) if path),
    )


def _convergence_line(node: str, solve: dict, time: float | None) -> str:
    steps = f"{solve['mean_steps']:.1f} steps (at most {solve['max_steps']})"
    if time is not None:
        return f"{node}: integrated to t = {time:g} in {steps}"
    routes = ", ".join(f"{count} by {route}" for route, count in solve["routes"].items())
    return f"{node}: converged in {steps}, largest residual {solve['max_residual']:.1e}; {routes}"
