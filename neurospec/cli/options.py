"""The arguments that several commands share, and what they open."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.errors import InputError

if TYPE_CHECKING:
    from neurospec.model import Model
    from neurospec.stimuli import ReadOptions

Spec = Annotated[str, typer.Argument(help="A shipped spec's name, or a TOML or YAML file.", show_default=False)]
Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        help="Images, folders or patterns such as grating:contrast=0.5. By default, bundled photographs. If "
        "the model takes numbers and not images, give a table, or samples such as 0.2,0.5."
    ),
]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change a value in the spec for this run, as in dn.gamma=0.7. Repeat it for several.",
    ),
]
Assume = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY=VALUE",
        help="Say how to read the images, as in transfer=linear. The keys are transfer, full_scale, white, "
        "calibration, illuminant, wavelengths, variable, layout and byte_order.",
    ),
]
Patches = Annotated[int | None, typer.Option(min=1, help="How many patches to sample from the images.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed for all random numbers.")]
Backend = Annotated[str, typer.Option(help="What does the computing: numpy, scipy, jax or another installed backend.")]
Precision = Annotated[
    str | None, typer.Option(help="The floating-point precision: single or double. By default, the backend chooses.")
]
Threads = Annotated[
    int | None, typer.Option(min=1, max=4096, help="How many threads to use. By default, one for each core.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        help="Run on a Dask cluster: local, local:N for N workers, or a scheduler's address or file. By "
        "default, the work runs in this process."
    ),
]
Units = Annotated[
    list[str] | None,
    typer.Option(
        "--unit", metavar="N,...", help="The units to use, by their index in the flattened node, counting from 0."
    ),
]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Save a figure as .png, .pdf or .svg.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a summary.")]


def load_model(spec: str, assignments: Iterable[str] | None = None) -> "Model":
    from neurospec.model import load
    from neurospec.spec.overrides import parse_assignment

    return load(spec, set=dict(map(parse_assignment, assignments or ())))


def read_options(assumptions: Iterable[str] | None) -> "ReadOptions":
    from neurospec.stimuli import ReadOptions

    pairs = [assumption.partition("=") for assumption in assumptions or ()]
    for key, equals, _ in pairs:
        if not equals:
            raise InputError(f"--assume takes key=value, as in white=D65, not {key!r}.")
    return ReadOptions().updated(**{key.strip().replace("-", "_"): value.strip() for key, _, value in pairs})


def open_inputs(
    model: "Model", inputs: list[str] | None, patches: int | None, seed: int, assume: list[str] | None,
    movies: bool = False, **sampling: Any,
) -> Any:  # fmt: skip
    """Stimuli for `model.simulate`: None if the model takes none, and an array for a table of its input's values."""
    from neurospec.stimuli.movies import Movie, stills_needed

    declared = list(model.spec.document.inputs.values())
    if not declared:
        if inputs or patches:
            raise InputError(f"{model.name} has no input, so it takes no images or patches.")
        return None
    if inputs and len(declared) == 1 and len(declared[0].shape) < 2:
        table = _typed_samples(inputs, declared[0])
        table = _table(inputs, declared[0]) if table is None else table
        if table is not None:
            if patches and patches > len(table):
                raise InputError(f"{' '.join(inputs)} has {len(table)} samples, fewer than the {patches} asked for.")
            return table[:patches]
    if not any(one.shape for one in declared):
        raise _numbers_needed(model)
    stimuli = model.stimuli(inputs or (), patches, seed, options=read_options(assume), **sampling)
    if isinstance(stimuli, Movie) and not movies:
        raise stills_needed(stimuli.scene_names[0])
    return stimuli


def _numbers_needed(model: "Model") -> InputError:
    first, *others = model.spec.document.inputs
    if others:
        return InputError(
            f"{model.name} takes several numbers ({', '.join([first, *others])}), and no image. "
            "Give them from Python, as a dict, or make them parameters and use --set."
        )
    return InputError(
        f"{model.name} takes a number ({first}), and no image. "
        "Give its values after the spec, as in 0.1,0.5, or name a table that has one column."
    )


def _typed_samples(inputs: list[str], declared: Any) -> Any:
    """Each argument is a sample, with commas between its units. For one unit, commas separate samples too."""
    import numpy as np

    from neurospec.simulation.feed import declared_space

    try:
        rows = [[float(number) for number in text.split(",")] for text in inputs]
    except ValueError:
        return None
    if any(os.path.exists(text) for text in inputs):
        return None  # a folder may be named by a number
    space = declared_space(declared)
    for text, row in zip(inputs, rows, strict=True):
        if space.size not in (1, len(row)):
            raise InputError(f"A sample is {space.size} numbers with commas between them, and {text} has {len(row)}.")
    return np.concatenate(rows).reshape(-1, *space.user_shape)


def _table(inputs: list[str], declared: Any) -> Any:
    """For an input that is a list of units, a file with one column a unit holds samples, used as they are."""
    import numpy as np

    from neurospec.simulation.feed import declared_space
    from neurospec.stimuli import read_table

    path, space = Path(inputs[0]), declared_space(declared)
    if len(inputs) > 1 or path.is_dir() or path.suffix.lower() not in (".npy", ".csv", ".tsv", ".txt"):
        return None
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    table = read_table(path)
    if table.size == space.size:
        table = table.reshape(1, -1)
    if table.shape[1] == space.size:
        return np.reshape(table, (-1, *space.user_shape))
    if path.suffix.lower() == ".npy":
        return None  # an image
    raise InputError(f"{path} has {table.shape[1]} columns, and the model's input is {space}.")


def specs_and_inputs(arguments: list[str]) -> tuple[list[str], list[str]]:
    """For a command that takes several specs, then stimuli. The first argument is always a spec."""
    specs = [argument for index, argument in enumerate(arguments) if not index or _names_a_spec(argument)]
    return specs, [argument for argument in arguments if argument not in specs]


def _names_a_spec(argument: str) -> bool:
    """Anything else is a file, a folder or a pattern of stimuli."""
    from neurospec.analysis.comparison.candidates import split_node
    from neurospec.errors import SpecError, suggestion
    from neurospec.spec.library import find, shipped_specs
    from neurospec.spec.source import SUFFIXES
    from neurospec.stimuli import PATTERNS

    name = split_node(argument)[0]
    try:
        return find(name, shipped_specs()).suffix.lower() in SUFFIXES
    except SpecError:
        if name.isidentifier() and name not in PATTERNS and not Path(name).exists():
            hint = suggestion(name, [*shipped_specs(), *PATTERNS])
            raise InputError(f"{name!r} is not a spec, a file, a folder or a pattern.{hint}") from None
        return Path(name).suffix.lower() in SUFFIXES


def names(given: Iterable[str] | None) -> list[str]:
    """An option may be repeated, or list its values with commas."""
    return [name.strip() for group in given or () for name in group.split(",") if name.strip()]


def whole_numbers(option: str, given: Iterable[str] | None) -> list[int] | None:
    """As `names`, or None if there are none."""
    for name in (name for name in names(given) if not name.isdecimal()):
        raise InputError(f"--{option} takes whole numbers from 0, as in 3,4, not {name!r}.")
    return [int(name) for name in names(given)] or None
