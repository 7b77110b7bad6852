"""A sweep's outcomes as one labelled dataset, and that as a NetCDF file."""

import io
import json
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray

from neurospec.analysis.sweep.measures import KINDS, BuiltIn, Measure
from neurospec.analysis.sweep.points import DONE, Outcome
from neurospec.errors import InputError
from neurospec.files import replacing
from neurospec.provenance import FILES, require_not_recorded
from neurospec.simulation.storage import check_name

FORMAT_VERSION = 1
FORMAT = "neurospec_sweep_format"
STATUS, MESSAGE = "status", "message"


class Collector:
    """Takes outcomes in any order, and gives the same dataset."""

    def __init__(self, coordinates: Mapping[str, np.ndarray], measures: Mapping[str, Measure]) -> None:
        self.coordinates, self.measures = coordinates, measures
        self.shape = tuple(map(len, coordinates.values()))
        self.columns: dict[str, dict[str, np.ndarray]] = {label: {} for label in measures}
        self.statuses = {label: np.full(self.shape, DONE, object) for label in measures}
        self.messages = {label: np.full(self.shape, "", object) for label in measures}
        for label in measures:
            self._check(label, [*coordinates, STATUS, MESSAGE])

    @staticmethod
    def _check(name: str, taken: list[str]) -> None:
        if name in taken or not re.fullmatch(r"\w([^/\x00-\x1f]*[^/\s])?", str(name)) or not isinstance(name, str):
            problem = "it is taken" if name in taken else "NetCDF needs a letter first, and no slash"
            raise InputError(f"A measure cannot be called {name!r}: {problem}. Label it in a dict.")

    def add(self, index: tuple[int, ...], label: str, outcome: Outcome) -> None:
        notes = [value for value in outcome.values.values() if isinstance(value, str)]
        self.statuses[label][index] = outcome.status
        self.messages[label][index] = " ".join([outcome.message, *notes]).strip()
        for part, value in outcome.values.items():
            if isinstance(value, str):
                continue
            if part not in self.columns[label]:
                others = [other for other in self.measures if part]
                self._check(_joined(label, part), [*self.coordinates, *others])
                self.columns[label][part] = np.full((*self.shape, *np.shape(value)), np.nan)
            if (shape := self.columns[label][part].shape[len(index) :]) != np.shape(value):
                raise InputError(
                    f"{_joined(label, part)} has shape {shape} at one point and {np.shape(value)} at another."
                )
            self.columns[label][part][index] = value

    def dataset(self, attributes: Mapping[str, Any], in_full: Mapping[str, str]) -> xarray.Dataset:
        """`in_full` spells each built-in measure with its nodes."""
        axes, variables = tuple(self.coordinates), {}
        status, message = np.full(self.shape, DONE, object), np.full(self.shape, "", object)
        for label, measure in self.measures.items():
            columns = self.columns[label] or {"": np.full(self.shape, np.nan)}
            for part in sorted(columns):
                name, values, described = _joined(label, part), columns[part], {}
                if isinstance(measure, BuiltIn) and not part:
                    kind = KINDS[measure.name]
                    described = {"long_name": kind.description, "units": kind.units, "measure": in_full[label]}
                elif (whole := name.rpartition(".")[0]) in variables and part:
                    described = {"part_of": whole}
                own_axes = [f"{name}.axis{k}" for k in range(values.ndim - len(axes))]
                variables[name] = (*axes, *own_axes), values, {key: text for key, text in described.items() if text}
            status = np.where(status == DONE, self.statuses[label], status)
            for index in map(tuple, np.argwhere(self.messages[label] != "")):
                if (said := self.messages[label][index]) not in message[index]:
                    message[index] = f"{message[index]}\n{label}: {said}".strip()
        variables |= {STATUS: (axes, status.astype(str), {}), MESSAGE: (axes, message, {})}
        return xarray.Dataset(variables, dict(self.coordinates), {**attributes, FORMAT: FORMAT_VERSION})


def _joined(label: str, part: str) -> str:
    return f"{label}.{part}" if part else label


def headlines(result: xarray.Dataset) -> list[str]:
    """The variables that are one number a point, less those that only qualify another, as an error does."""
    names = [str(name) for name, values in result.data_vars.items() if values.dims == result[STATUS].dims]
    return [name for name in names if name not in (STATUS, MESSAGE) and not result[name].attrs.get("part_of")]


def save_sweep(result: xarray.Dataset, path: str | os.PathLike[str]) -> None:
    """Write the result of a sweep as a NetCDF file.

    Args:
        result: the dataset that `sweep` returned.
        path: the file to write, whose name ends in `.nc`. It may not be one of the files that the sweep read.

    Example:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> from neurospec.analysis.sweep import sweep
        >>> found = sweep("three_pixel", {"dn.gamma": [0.5, 0.7]}, "mean:dn", [[0.2, 0.3, 0.5]])
        >>> with TemporaryDirectory() as folder:
        ...     save_sweep(found, Path(folder, "gamma.nc"))
        ...     again = open_sweep(Path(folder, "gamma.nc"))
        >>> again["mean:dn"].equals(found["mean:dn"])
        True
    """
    check_name(path)
    require_not_recorded(path, json.loads(result.attrs.get(FILES, "{}")))
    write_dataset(result, path)


def write_dataset(result: xarray.Dataset, path: str | os.PathLike[str]) -> None:
    content = io.BytesIO()  # HDF5 crashes the process after a failed write, so it never writes to the disk itself
    result.to_netcdf(content, engine="h5netcdf")
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())


def open_sweep(path: str | os.PathLike[str]) -> xarray.Dataset:
    """Read the result of a sweep from its NetCDF file.

    Args:
        path: a file that `sweep`, `save_sweep` or `neurospec sweep --out` wrote.

    Returns:
        The dataset, loaded into memory.

    Example:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> from neurospec.analysis.sweep import sweep
        >>> found = sweep("three_pixel", {"dn.gamma": [0.5, 0.7]}, "mean:dn", [[0.2, 0.3, 0.5]])
        >>> with TemporaryDirectory() as folder:
        ...     save_sweep(found, Path(folder, "gamma.nc"))
        ...     again = open_sweep(Path(folder, "gamma.nc"))
        >>> again["dn.gamma"].values
        array([0.5, 0.7])
    """
    try:
        result = xarray.load_dataset(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a NetCDF sweep: {error}") from None
    if FORMAT not in result.attrs:
        raise InputError(f"{path} is not a sweep that neurospec wrote.")
    if (version := result.attrs[FORMAT]) > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this neurospec reads up to {FORMAT_VERSION}. Upgrade it.")
    return result
