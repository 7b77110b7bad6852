"""Tables of samples."""

import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from neurospec.errors import InputError, suggestion
from neurospec.files import reading, require_file
from neurospec.tables import matlab
from neurospec.tables.delimited import Sheet
from neurospec.tables.numeric_text import Columns, columns_in

MAX_TABLE_VALUES = 2**30


def read_table(path: str | os.PathLike[str], variable: str | None = None) -> np.ndarray:
    r"""Read a table of numbers, with one sample in each row.

    Text may be separated by commas, semicolons, tabs, bars or spaces, and may have decimal points or decimal commas.
    Its titles, header, empty rows, comments, row numbers and columns of words are left out.

    Args:
        path: A .npy, .mat or NetCDF file, or UTF-8 text such as CSV. A table may have 2³⁰ values.
        variable: The name of the array, if a .mat or NetCDF file holds several.

    Returns:
        An array of floats with the axes (sample, dimension). Any further axes in the file are flattened into the
        second.

    Raises:
        InputError: A value is missing, not finite or ambiguous, or the text has a row of totals.

    Example:
        >>> import pathlib, tempfile
        >>> from neurospec.stimuli import read_table
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "rates.csv")
        ...     _ = path.write_text("cell,rate,latency\nfirst,12.5,40\nsecond,8.25,55\n")
        ...     read_table(path).tolist()
        [[12.5, 40.0], [8.25, 55.0]]
    """
    found = read_columns(path, variable)
    if not found.numbers:
        raise InputError(f"{path} holds no rows of plain numbers.")
    return found.values


def read_columns(path: str | os.PathLike[str], variable: str | None = None) -> Columns:
    """As `read_table`, with each column's place in the file, and the headings and the columns of words in text."""
    path = Path(path).expanduser()
    with reading(path):
        require_file(path)
        found = _contents(path, variable)
    if isinstance(found, Columns):
        return replace(found, values=_as_table(path, found.values)) if found.numbers else found
    table = _as_table(path, found)
    return Columns(table, list(range(table.shape[1])))


def _as_table(path: Path, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "buif":
        raise InputError(f"{path} holds values of type {values.dtype}, not real numbers.")
    if not values.ndim or not values.size:
        raise InputError(f"{path} holds no samples.")
    _require_fit(path, values.shape)
    table = np.array(values, float, order="C").reshape(len(values), -1)
    if not np.isfinite(table).all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        raise InputError(f"{path} has {table[row, column]} in sample {row + 1}, column {column + 1}.")
    return table


def _contents(path: Path, variable: str | None) -> np.ndarray | Columns:
    suffix = path.suffix.lower()
    if suffix == ".mat":
        found = matlab.variables(path)
        chosen = matlab.pick(path, found, variable, [v for v in found.values() if math.prod(v.shape) > 1])
        _require_fit(path, chosen.shape)
        values = chosen.read()
        return values.T if values.ndim == 2 and len(values) == 1 else values  # MATLAB has no plain vectors
    if suffix in (".nc", ".nc4", ".netcdf"):
        return _netcdf(path, variable)
    if variable is not None:
        raise InputError(f"{path} has no variable {variable!r}: only .mat and NetCDF files have named variables.")
    if suffix == ".npy":
        return np.load(path, mmap_mode="r", allow_pickle=False)
    if suffix in (".xlsx", ".xls", ".ods", ".npz"):
        raise InputError(f"Cannot read {path}: save the table as CSV, TSV, .npy, .mat or NetCDF.")
    return columns_in(Sheet(path))


def _require_fit(path: Path, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_TABLE_VALUES:
        raise InputError(f"{path} claims a shape of {shape}, too large: the limit is {MAX_TABLE_VALUES:,} values.")


def _netcdf(path: Path, variable: str | None) -> np.ndarray:
    import xarray

    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"CDF\x05":
        raise InputError(f"{path} is in NetCDF's CDF-5 format, which cannot be read. Convert it: nccopy -k netCDF-4.")
    engine = "scipy" if signature.startswith(b"CDF") else "h5netcdf"  # NetCDF-3 is not HDF5
    with xarray.open_dataset(path, engine=engine, decode_times=False, decode_timedelta=False) as dataset:
        names = [str(name) for name in dataset.data_vars]
        if variable is None and len(names) != 1:
            raise InputError(f"{path} holds several variables, so name one: {', '.join(names)}.")
        if variable is not None and variable not in dataset.variables:
            raise InputError(f"{path} has no variable {variable!r}.{suggestion(variable, names)}")
        values = dataset[variable or names[0]]
        _require_fit(path, values.shape)
        return values.transpose("sample", ..., missing_dims="ignore").to_numpy()
