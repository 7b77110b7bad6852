"""A learned dictionary as a NetCDF file with its provenance, and a spec beside it that uses it."""

import io
import json
import os
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np

from neurospec.errors import InputError
from neurospec.files import check_output, replacing
from neurospec.learning.coder import Coder
from neurospec.spec.writing import is_shipped, whole_text

FORMAT_VERSION = 1
VARIABLE = "dictionary"
HEADER = "# Written by `neurospec learn`, which may replace it. To change it, extend it from a spec of your own.\n"


def checked_paths(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    """The dictionary's file and its spec's. A name is refused before the work that would go into it."""
    file = Path(path).expanduser()
    if file.suffix.lower() != ".nc":
        raise InputError(f"A dictionary is NetCDF, so name its file with .nc, not {path}.")
    spec = file.with_suffix(".toml")
    for output in (file, spec):
        check_output(output)
    if is_shipped(spec) or (spec.exists() and not spec.read_bytes().startswith(HEADER.rstrip().encode())):
        raise InputError(
            f"The dictionary's spec would replace {spec}, which `learn` did not write. Choose another name."
        )
    if file.exists():
        try:
            read_provenance(file)
        except InputError:
            raise InputError(
                f"{file} exists and is not a dictionary, so it is left alone. Choose another name."
            ) from None
    return file, spec


def save_dictionary(coder: Coder, costs: np.ndarray, provenance: dict[str, Any], path: str | os.PathLike[str]) -> Path:
    """Write both files, and return the spec's path."""
    file, spec = checked_paths(path)
    for output in (file, spec):
        check_output(output, coder.model.spec.files)
    content = io.BytesIO()  # HDF5 crashes the process after a failed write, so it never writes to the disk itself
    with h5netcdf.File(content, "w") as stored:
        stored.dimensions.update(zip(("pixel", "basis", "update"), (*coder.dictionary.shape, len(costs)), strict=True))
        stored.create_variable(VARIABLE, ("pixel", "basis"), np.float32, data=coder.dictionary)
        stored.create_variable("cost", ("update",), np.float32, data=costs)
        stored.attrs.update(neurospec_dictionary=FORMAT_VERSION, provenance=json.dumps(provenance))
    with replacing(spec) as text:
        text.write_text(HEADER + spec_using(coder, file.name), encoding="utf-8")
        with replacing(file) as scratch:
            scratch.write_bytes(content.getvalue())
    return spec


def spec_using(coder: Coder, file: str) -> str:
    """The whole resolved spec, with its dictionary in `file` beside it, and any other matrix written in."""
    model = coder.model
    matrices = {key: given.values for key, given in model.numbers.items() if given.axis == "matrix"}
    matrices.pop(f"{coder.operator}.values", None)
    spec = model.spec.changed(matrices | {coder.operator: {"type": "matrix", "file": ".", "variable": VARIABLE}})
    return whole_text(spec, lambda _: file)


def read_provenance(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read the record of how a dictionary was learned.

    Args:
        path: a NetCDF file that `neurospec learn` or `Learned.save` wrote.

    Returns:
        A dict of the spec, the scenes, the seed, the learning options and the software versions.

    Example:
        >>> from neurospec import load
        >>> (file,) = (file for file in load("sparse_coding").spec.files if file.name.endswith(".nc"))
        >>> read_provenance(file.name)["gain"]
        'unit'
    """
    try:
        with h5netcdf.File(os.path.expanduser(path), "r") as stored:
            version, provenance = stored.attrs["neurospec_dictionary"], stored.attrs["provenance"]
    except (OSError, KeyError):
        raise InputError(f"{path} is not a dictionary that neurospec wrote.") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this neurospec reads up to {FORMAT_VERSION}. Upgrade it.")
    return json.loads(provenance)
