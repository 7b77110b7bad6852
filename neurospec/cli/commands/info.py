"""`neurospec info`: the group, and what its commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import PLAIN, app
from neurospec.cli.tables import Table, open_table
from neurospec.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from neurospec.information import Estimate
    from neurospec.model import Model
    from neurospec.simulation.result import Result

info = typer.Typer(help="Measure entropy, redundancy and transmitted information.", **PLAIN)
app.add_typer(info, name="info")

NETCDF = (".nc", ".nc4", ".netcdf", ".h5")
SPECS = ("", ".toml", ".yaml", ".yml")
PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".exr", ".hdr", ".iml", ".imc")
THOUSANDTHS = 1000
SMALL = 64  # with no more units than this, many more patches cost little, and so does RBIG

Source = Annotated[
    str, typer.Argument(help="A spec, a saved result, or a table with one sample in each row.", show_default=False)
]
Nodes = Annotated[
    list[str] | None,
    typer.Option("--node", help="The nodes to measure. Write node.variable for a variable inside one."),
]
Samples = Annotated[int | None, typer.Option(min=1, help="Roughly how many samples to use for each estimate.")]
Channel = Annotated[
    str | None, typer.Option(help="The channel to measure, such as a colour. By default, each node's first.")
]
Variable = Annotated[str | None, typer.Option(help="The variable that holds the table in a .mat or NetCDF file.")]
GroupColumn = Annotated[
    str | None,
    typer.Option(
        help="The column that says which scene or subject each row is from. Give its heading, or its number from 0."
    ),
]
Dequantise = Annotated[
    bool, typer.Option(help="First add noise of one quantisation step to each pixel, so that values are continuous.")
]


def open_source(
    source: str, variable: str | None, group_column: str | None, assignments: list[str] | None
) -> "Model | Result | Table":
    suffix = Path(source).suffix.lower()
    if suffix in SPECS:
        refuse("a spec", variable=variable, group_column=group_column)
        return o.load_model(source, assignments)
    if suffix in PICTURES:
        raise InputError(f"{source} is an image. Name a spec before it, as in: retina_v1_dn {source}")
    refuse("a result or a table", set=assignments)
    if suffix in NETCDF and variable is None and _is_result(source):
        from neurospec.simulation.storage import open_result

        refuse("a result, which knows its scenes", group_column=group_column)
        return open_result(source)
    return open_table(source, variable, group_column)


def _is_result(path: str) -> bool:
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return "contents" in file.attrs and "neurospec_format" in file.attrs


def refuse(what: str, **given: Any) -> None:
    """An option that would change nothing is a mistake."""
    for name, value in given.items():
        if value is not None and value is not False and value != []:
            option = "Naming inputs" if name == "inputs" else f"--{name.replace('_', '-')}"
            raise InputError(f"{option} does not go with {what}.")


def stimuli_for(
    source: "Model | Result",
    inputs: list[str] | None,
    patches: int | None,
    usual: Callable[["Model"], int],
    seed: int,
    assume: list[str] | None,
) -> Any:
    """A table of a model's inputs is taken whole; of images, the usual number of patches is drawn."""
    from neurospec.simulation.result import Result

    if isinstance(source, Result):
        refuse("a result", inputs=inputs, patches=patches, assume=assume)
        return None
    if not source.graph.inputs:
        raise InputError(f"{source.name} has no input, so its responses do not vary from sample to sample.")
    stimuli = o.open_inputs(source, inputs, patches, seed, assume)
    is_drawn = hasattr(stimuli, "provenance") and stimuli.provenance["sampling"] != "whole"
    return o.open_inputs(source, inputs, usual(source), seed, assume) if is_drawn and not patches else stimuli


def last_node(source: "Model | Result") -> str:
    from neurospec.simulation.result import Result

    return [name for name in source if "." not in name][-1] if isinstance(source, Result) else source.graph.names[-1]


def bits(estimate: "Estimate | None") -> str:
    """A cell of a table whose heading gives the unit. A star points to a caveat."""
    return "-" if estimate is None else estimate.shown + " *" * bool(estimate.caveat)


def footer(resampled: str, seed: int, notes: Iterable[str], plot: Path | None, draw: Callable[[], "Figure"]) -> str:
    """The last lines of a summary. This also writes the figure, if one is wanted."""
    lines = [f"± is one standard error, from resampling {resampled}; seed {seed}.", *dict.fromkeys(filter(None, notes))]
    if plot:
        from neurospec.plots.style import save

        save(draw(), plot)
        lines.append(f"Wrote {plot}")
    return "\n".join(lines)


def figures() -> Any:
    """The plotting functions, which load matplotlib."""
    from neurospec.plots import information

    return information
