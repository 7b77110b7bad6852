"""Results as NetCDF files, written a block at a time.

Each kept field is a variable of the same name, so any NetCDF reader can use the file. The `contents` attribute
says which variable holds what, since one file can have several layouts whose axes would share a name.
"""

import io
import json
import math
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np

from neurospec.errors import InputError, option, suggestion
from neurospec.files import RESULT_SUFFIXES, check_output, note_inputs, reading, replacing, require_file
from neurospec.operators.spaces import Image, Layout, Pyramid, Scalar, Space, Units
from neurospec.provenance import FILES, require_not_recorded
from neurospec.simulation.result import Result, labels
from neurospec.simulation.time_units import seconds_in, unit_name

FORMAT_VERSION = 2  # which added the axis of trials. A file without one is written as format 1


def check_name(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in RESULT_SUFFIXES:
        raise InputError(f"Results are NetCDF, so name the file with .nc, not {path}.")


@contextmanager
def writing(path: str | os.PathLike[str], count: int) -> Iterator[Callable[[Result], None]]:
    """Yield a function that takes the blocks in order. The file appears only once all `count` samples are in."""
    check_name(path)
    # HDF5 crashes the process after any failed write. So it is kept from seeing a full disk, and it works in a
    # thread of its own, where Ctrl-C cannot strike in the middle of a write.
    with replacing(path) as scratch, _PatientFile(scratch, "w+") as stream, ThreadPoolExecutor(1) as thread:
        writer = _Writer(stream, count, scratch.parent)

        def call(method: Callable[..., None], *arguments: Any) -> None:
            thread.submit(method, *arguments).result()
            if stream.failure:
                raise stream.failure

        try:
            call(writer.open)
            yield partial(call, writer.write)
            assert writer.written == count and writer.last is not None
            call(writer.finish, writer.last.attrs)
        finally:
            thread.submit(writer.close)


def save_result(result: Result, path: str | os.PathLike[str]) -> None:
    """Write a result as NetCDF, with the spec and the settings that made it.

    Args:
        result: what `Model.simulate` returned.
        path: a name that ends in `.nc`. An existing file is replaced, unless the result was made from it.

    Example:
        >>> import neurospec
        >>> result = neurospec.load("three_pixel").simulate([[0.2, 0.3, 0.5]])
        >>> neurospec.save_result(result, "result.nc")  # doctest: +SKIP
    """
    check_output(path, result.files)
    require_not_recorded(path, result.attrs.get(FILES, {}))
    with writing(path, result.count) as write:
        write(result)


class _PatientFile(io.FileIO):
    """Keeps the first error in writing for its owner to raise, and writes nothing after it."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = whole = memoryview(data).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error.with_traceback(None)  # whose frame would keep HDF5's buffer
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


class _Writer:
    def __init__(self, stream: io.FileIO, count: int, folder: Path) -> None:
        self.stream, self.count, self.folder, self.written = stream, count, folder, 0
        self.last: Result | None = None
        self.contents: dict[str, Any] = {}
        self._named: dict[object, str] = {}
        self._taken: set[str] = set()

    def open(self) -> None:
        self.file = h5netcdf.File(self.stream, "w")

    def close(self) -> None:
        self.file.close()

    def finish(self, attributes: dict[str, Any]) -> None:
        for key, value in attributes.items():
            self.file.attrs[key] = value if isinstance(value, str) else json.dumps(value)
        self.contents["json"] = [key for key, value in attributes.items() if not isinstance(value, str)]
        self.file.attrs.update(
            neurospec_format=2 if "trials" in self.contents else 1, contents=json.dumps(self.contents)
        )
        self.close()

    def write(self, block: Result) -> None:
        if self.last is None:
            self._lay_out(block)
        rows = slice(self.written, self.written + block.count)
        for name, values in block.arrays.items():
            self.file.variables[name][block.place.of(block, name) if block.place else rows] = values
        columns = {self.contents["origin"][key]: values for key, values in block.origin.items()}
        for node, report in block.reports.items():
            columns |= {self.contents["reports"][node][key]: values for key, values in report.items()}
        for name, values in columns.items():
            self.file.variables[name][rows] = values
        self.written, self.last = self.written + block.finished, block

    def _lay_out(self, block: Result) -> None:
        needed = self.count * sum(math.prod(block.whole_shape(name)) * v.itemsize for name, v in block.arrays.items())
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise InputError(
                f"The file needs {needed / 1e9:.1f} GB, and the disk has {free / 1e9:.1f}. Keep fewer nodes."
            )
        self._taken = set(block.arrays)
        sample = self._dimension("sample", self.count)
        lead = (sample, self._dimension("trial", block.trials)) if block.trials else (sample,)

        def by_sample(name: str, values: np.ndarray) -> str:
            return self._variable(self._free(name), lead[: values.ndim], values.dtype)

        origin = {key: by_sample(key, values) for key, values in block.origin.items()}
        reports = {
            node: {key: by_sample(f"{node}_{key}".replace(", ", "_"), values) for key, values in report.items()}
            for node, report in block.reports.items()
        }
        time = None if block.times is None else self._dimension("time", len(block.all_times), block.all_times)
        if time and block.time_unit is not None:
            self.file.variables[time].attrs["units"] = unit_name(block.time_unit)
        for name, values in block.arrays.items():
            dimensions, coordinates = self._axes(block.spaces[name])
            self._variable(name, (*lead, *[time] * block.is_timed(name), *dimensions), values.dtype)
            if names := [*origin.values(), *coordinates]:
                self.file.variables[name].attrs["coordinates"] = " ".join(names)
        spaces = {name: _encoded(block.spaces[name]) for name in block.arrays}
        self.contents = {"fields": spaces, "origin": origin, "reports": reports, "time": time}
        self.contents |= {"trials": block.trials} if block.trials else {}
        self.contents |= {"first_sample": int(block.first_sample)} if block.first_sample else {}

    def _axes(self, space: Space) -> tuple[list[str], list[str]]:
        dimensions, coordinates = labels(space)
        names, extra = [], []
        for axis, size in zip(dimensions, space.user_shape, strict=True):
            key = axis, space.channels if axis == "channel" else space.layout
            if key not in self._named:
                self._named[key] = self._dimension(axis, size, coordinates.get(axis, (None, None))[1])
            names.append(self._named[key])
        for name, (axis, values) in coordinates.items():
            if name != axis:
                if (name, space.layout) not in self._named:
                    stored = self._free(f"band_{name}" if name in ("row", "column") else name)
                    self._named[name, space.layout] = self._variable(stored, (names[-1],), values.dtype, values)
                extra.append(self._named[name, space.layout])
        return names, extra

    def _free(self, name: str) -> str:
        name = next(n for n in (name, *(f"{name}_{k}" for k in range(2, len(self._taken) + 3))) if n not in self._taken)
        self._taken.add(name)
        return name

    def _dimension(self, name: str, size: int, values: np.ndarray | None = None) -> str:
        self.file.dimensions[name := self._free(name)] = size
        return name if values is None else self._variable(name, (name,), values.dtype, values)

    def _variable(self, name: str, dimensions: tuple[Any, ...], dtype: np.dtype, values: Any = None) -> str:
        if dtype.kind == "U":
            import h5py

            dtype, values = h5py.string_dtype(), values.astype(object)
        self.file.create_variable(name, dimensions, dtype, data=values)
        return name


def _encoded(space: Space) -> dict[str, Any]:
    layout, shape = space.layout, Space(space.layout).user_shape
    pyramid = (
        [layout.image.rows, layout.image.columns, layout.scales, layout.orientations]
        if isinstance(layout, Pyramid)
        else None
    )
    spacing = getattr(layout.image if isinstance(layout, Pyramid) else layout, "spacing", 1)
    resampled = {"spacing": spacing} if spacing != 1 else {}
    return {"shape": shape, "pyramid": pyramid, "channels": space.channels, **resampled}


def _decoded(entry: dict[str, Any]) -> Space:
    layout: Layout = (Scalar, Units, Image)[len(entry["shape"])](*entry["shape"])
    spacing = entry.get("spacing", 1)
    if entry["pyramid"]:
        rows, columns, scales, orientations = entry["pyramid"]
        layout = Pyramid(Image(rows, columns, spacing), scales, orientations)
    elif isinstance(layout, Image):
        layout = Image(layout.rows, layout.columns, spacing)
    return Space(layout, tuple(entry["channels"]))


@contextmanager
def opened_course(path: str | os.PathLike[str], name: str | None = None) -> Iterator[Any]:
    """Yield a NetCDF file's only variable in time, or the one named, as an xarray that is read when it is used."""
    import xarray

    from neurospec.stimuli.stills import time_dimension

    require_file(Path(path).expanduser())
    with reading(str(path)):
        file = xarray.open_dataset(path, engine="h5netcdf", cache=False, decode_timedelta=False)
    with file:
        timed = [str(key) for key, field in file.items() if time_dimension(field)]
        if not timed:
            raise InputError(f"{path} holds no time course.")
        if name not in timed and (name or len(timed) > 1):
            variable = option("variable=NAME", "--assume variable=NAME")
            raise InputError(f"{path} holds the time courses {', '.join(timed)}. Name one with {variable}.")
        yield file[name or timed[0]]


def open_result(path: str | os.PathLike[str], keep: list[str] | None = None) -> Result:
    """Read a result that `save_result` or `neurospec simulate --out` wrote.

    Args:
        path: the NetCDF file.
        keep: the nodes to read. By default, all that the file holds.

    Example:
        >>> open_result("result.nc", keep=["wc"])  # doctest: +SKIP
        <Result: wc (1, 3)>
    """
    files = note_inputs(path)
    try:
        file = h5netcdf.File(os.path.expanduser(path), "r")
    except OSError as error:
        raise InputError(f"Cannot read {path} as a NetCDF result: {error}") from None
    with file:
        if "neurospec_format" not in file.attrs or "contents" not in file.attrs:
            raise InputError(f"{path} is not a result that neurospec wrote.")
        if (version := file.attrs["neurospec_format"]) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format {version}, and this neurospec reads up to {FORMAT_VERSION}. Upgrade it."
            )
        contents = json.loads(file.attrs["contents"])
        for name in set(keep or ()) - set(contents["fields"]):
            raise InputError(f"{path} has no field {name!r}.{suggestion(name, contents['fields'])}")
        spaces = {name: _decoded(contents["fields"][name]) for name in keep or contents["fields"]}
        attrs = {key: value for key, value in file.attrs.items() if key not in ("contents", "neurospec_format")}
        attrs |= {key: json.loads(attrs[key]) for key in contents["json"]}

        def read(names: dict[str, str]) -> dict[str, np.ndarray]:
            return {key: file.variables[name][...] for key, name in names.items()}

        return Result(
            arrays=read({name: name for name in spaces}),
            spaces=spaces,
            reports={node: read(names) for node, names in contents["reports"].items()},
            describe=attrs.copy,
            times=contents["time"] and file.variables[contents["time"]][...],
            origin=read(contents["origin"]),
            files=files,
            trials=contents.get("trials"),
            first_sample=contents.get("first_sample", 0),
            time_unit=contents["time"] and seconds_in(file.variables[contents["time"]].attrs.get("units")),
        )
