"""`neurospec jacobian`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import report, table
from neurospec.errors import InputError, SingularError

if TYPE_CHECKING:
    from neurospec.model import Model

PRINTED_SIZE = 12


@command("jacobian")
def jacobian(
    spec: Annotated[str, typer.Argument(help="A shipped spec's name, or a TOML or YAML file.")] = "retina_v1_wc",
    inputs: o.Inputs = None,
    node: Annotated[str | None, typer.Option(help="The node to differentiate. By default, the last.")] = None,
    wrt: Annotated[
        str | None,
        typer.Option(
            help="Differentiate with respect to this earlier node, input or parameter. By default, the node's own "
            "input."
        ),
    ] = None,
    symbolic: Annotated[bool, typer.Option("--symbolic", help="Print the formula instead of numbers.")] = False,
    latex: Annotated[bool, typer.Option("--latex", help="Print the formula as LaTeX.")] = False,
    entries: Annotated[
        bool, typer.Option("--entries", help="Also print the formula of each entry, for up to 16 units.")
    ] = False,
    patches: o.Patches = None,
    seed: o.Seed = 0,
    method: Annotated[
        str, typer.Option(help="How to compute the log-determinant: auto, exact or matrix-free.")
    ] = "auto",
    unit: Annotated[int | None, typer.Option(min=0, help="The unit whose receptive field --plot draws.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npy", help="Save the Jacobians, as an array of (sample, output unit, input unit)."),
    ] = None,
    plot: o.Plot = None,
    assignments: o.Set = None,
    assume: o.Assume = None,
    as_json: o.Json = False,
) -> None:
    """Print a Jacobian as a formula, or evaluate it at a stimulus."""
    model = o.load_model(spec, assignments)
    node = node or list(model.graph.nodes)[-1]
    if symbolic or latex or entries:
        if inputs or out or plot:
            raise InputError("A formula needs no stimulus, and has no --out or --plot.")
        formulas = model.symbolic_jacobian(node, wrt, latex=latex, entries=entries)
        report(asdict(formulas), as_json, str(formulas))
        return
    if out and out.suffix != ".npy":
        raise InputError(f"The matrices are saved as .npy, not as {out}.")
    # Dequantised, no coefficient is exactly 0, where a power below 1 has an infinite slope.
    stimuli = o.open_inputs(model, inputs, patches, seed, assume, dequantise=True)
    if patches is None and hasattr(stimuli, "blocks") and len(stimuli) > 1:
        stimuli = o.open_inputs(model, inputs, len(inputs or "1"), seed, assume, dequantise=True)
    if out:
        from neurospec.calculus.chain import Chain
        from neurospec.calculus.derivatives import require_room_for_matrices

        require_room_for_matrices(Chain(model, node, stimuli, wrt))
    data, paragraphs = _measure(model, node, stimuli, wrt, method, seed)
    if out:
        import numpy as np

        from neurospec.files import replacing

        with replacing(out) as scratch:
            np.save(scratch, model.jacobian(node, stimuli, wrt))
    if plot:
        from neurospec.plots.receptive_field import plot_receptive_field
        from neurospec.plots.style import save

        save(plot_receptive_field(model, node, stimuli, unit, wrt), plot)
    report(data, as_json, *paragraphs, "\n".join(f"Wrote {path}" for path in (out, plot) if path))


def _measure(
    model: "Model", node: str, stimuli: Any, wrt: str | None, method: str, seed: int
) -> tuple[dict, list[str]]:
    import numpy as np

    from neurospec.calculus.chain import Chain
    from neurospec.calculus.derivatives import log_det

    chain = Chain(model, node, stimuli, wrt)
    shape = (chain.image.size, chain.source.size)
    data: dict[str, Any] = {"model": model.name, "node": node, "wrt": chain.wrt, "shape": shape, "seed": seed}
    paragraphs = [f"∂{node}/∂{chain.wrt} is {shape[0]}×{shape[1]}, at {len(chain)} sample{'s' * (len(chain) > 1)}."]
    columns: dict[str, Any] = {}
    if max(shape) <= PRINTED_SIZE:
        data["jacobian"] = model.jacobian(node, stimuli, wrt)
        paragraphs.append(f"At sample 0:\n{np.array2string(data['jacobian'][0], precision=6)}")
    try:
        found = log_det(chain, method, seed=seed)
        data["log_det"] = {"nats": found.values, "standard_error": found.standard_error, "method": found.method}
        columns |= {
            f"log|det| (nats, {found.method})": [f"{value:.2f}" for value in found.values],
            "standard error": found.standard_error,
        }
    except SingularError as error:
        data["log_det"] = None
        paragraphs.append(str(error))
    if (owner := chain.links[-1].node).drifts:
        steady = model.stability(owner.name, stimuli)
        roots = steady.eigenvalues
        data["stability"] = {"real": roots.real, "imaginary": roots.imag, "time_constant": steady.time_constant}
        leading = [f"{root.real:.4g}" + f" ± {abs(root.imag):.4g}i" * bool(root.imag) for root in roots[:, 0]]
        columns |= {"leading eigenvalue": leading, "time constant": steady.time_constant}
    if columns:
        paragraphs.append(table(["sample", *columns], zip(range(len(chain)), *columns.values(), strict=True)))
    return data, paragraphs
