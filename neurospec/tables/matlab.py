"""The numeric arrays in MATLAB files of version 5 and 7.3."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neurospec.errors import InputError, suggestion

NUMERIC_CLASSES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


class Variable(NamedTuple):
    """A numeric array in a .mat file, with MATLAB's order of axes."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    hdf5: bool
    sparse: bool = False  # in version 7.3, where such a matrix is a group of arrays

    def __str__(self) -> str:
        return f"{self.name} ({'×'.join(map(str, self.shape))})"

    def load(self) -> Any:
        """Something to slice. In version 7.3 that reads only the slice."""
        if self.hdf5:
            import h5py

            item = h5py.File(self.path)[self.name]
            if not self.sparse:
                return _Transposed(item)
            values = _sparse_matrix(item, self.shape)
        else:
            from scipy.io import loadmat

            values = loadmat(self.path, variable_names=[self.name])[self.name]
        if values.dtype.kind not in "buif":
            raise InputError(f"{self.name} in {self.path} is complex: save it as a real array.")
        if isinstance(values, np.ndarray):
            return values
        values = values.tocsc()
        values.check_format()  # the compiled conversion trusts the indices
        return values.toarray()

    def read(self) -> np.ndarray:
        """The whole array."""
        return self.load()[(slice(None),) * len(self.shape)]


class _Transposed:
    """HDF5 holds MATLAB's axes in reverse."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.shape = dataset, dataset.shape[::-1]

    def __getitem__(self, key: tuple[int | slice, ...]) -> np.ndarray:
        return self.dataset[key[::-1]].T


def _sparse_matrix(group: Any, shape: tuple[int, ...]) -> Any:
    """Version 7.3 keeps compressed columns, and leaves out the values of a matrix of zeros."""
    from scipy.sparse import csc_array

    values: Any
    values, rows, starts = (group[name][:] if name in group else np.zeros(0) for name in ("data", "ir", "jc"))
    if values.dtype.names:
        values = values["real"] + 1j * values["imag"]
    return csc_array((values, rows.astype(np.int64), starts.astype(np.int64)), shape)


def variables(path: Path) -> dict[str, Variable]:
    """The numeric arrays of a file, from their headers."""
    from scipy.io.matlab import matfile_version, whosmat

    hdf5 = matfile_version(str(path))[0] == 2
    if hdf5:
        import h5py

        with h5py.File(path) as file:
            listed = [_described(name, file[name]) for name in file if _is_within(file, name)]
    else:
        listed = [
            (name, shape, "double" if kind == "sparse" else kind, False) for name, shape, kind in whosmat(str(path))
        ]
    return {
        name: Variable(path, name, tuple(map(int, shape)), np.dtype(NUMERIC_CLASSES[kind]), hdf5, sparse)
        for name, shape, kind, sparse in listed
        if kind in NUMERIC_CLASSES
    }


def _is_within(group: Any, name: str) -> bool:
    """Whether it is an array or a sparse matrix. A link or external storage would read some other file."""
    import h5py

    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        return False
    item = group[name]
    if isinstance(item, h5py.Group):
        return "MATLAB_sparse" in item.attrs and all(_is_within(item, part) for part in item)
    return isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual)


def _described(name: str, item: Any) -> tuple[str, tuple[int, ...], str, bool]:
    """The name, the shape, the class, and whether it is sparse."""
    kind = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
    if "MATLAB_sparse" in item.attrs:
        return name, (item.attrs["MATLAB_sparse"], len(item["jc"]) - 1), kind, True
    is_real = not (item.dtype.names or item.attrs.get("MATLAB_empty"))
    return name, item.shape[::-1], kind if is_real else "", False


def pick(path: Path, found: dict[str, Variable], name: str | None, candidates: list[Variable]) -> Variable:
    """The variable that was named, or else the only candidate."""
    listing = ", ".join(map(str, found.values())) or "no numeric array"
    if name is not None and name not in found:
        hint = suggestion(name, found)
        raise InputError(f"{path} has no array {name!r}. It holds {listing}.{hint if hint.endswith('?') else ''}")
    if name is None and len(candidates) != 1:
        raise InputError(f"{path} has no one obvious array: name it with the variable option. It holds {listing}.")
    return candidates[0] if name is None else found[name]
