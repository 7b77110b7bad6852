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

    def __str__(self) -> str:
        return f"{self.name} ({'×'.join(map(str, self.shape))})"

    def load(self) -> Any:
        """Something to slice. In version 7.3 that reads only the slice."""
        if self.hdf5:
            import h5py

            return _Transposed(h5py.File(self.path)[self.name])
        from scipy.io import loadmat

        values = loadmat(self.path, variable_names=[self.name])[self.name]
        if not isinstance(values, np.ndarray) or np.iscomplexobj(values):
            raise InputError(f"{self.name} in {self.path} is sparse or complex: save it as a full, real array.")
        return values

    def read(self) -> np.ndarray:
        """The whole array."""
        return self.load()[(slice(None),) * len(self.shape)]


class _Transposed:
    """HDF5 holds MATLAB's axes in reverse."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.shape = dataset, dataset.shape[::-1]

    def __getitem__(self, key: tuple[int | slice, ...]) -> np.ndarray:
        return self.dataset[key[::-1]].T


def variables(path: Path) -> dict[str, Variable]:
    """The numeric arrays of a file, from their headers."""
    from scipy.io.matlab import matfile_version, whosmat

    hdf5 = matfile_version(str(path))[0] == 2
    if hdf5:
        import h5py

        with h5py.File(path) as file:
            listed = [
                (name, item.shape[::-1], np.bytes_(item.attrs.get("MATLAB_class", b"")).decode())
                for name in file
                # A link or external storage would read some other file.
                if isinstance(file.get(name, getlink=True), h5py.HardLink)
                and isinstance(item := file[name], h5py.Dataset)
                and not (item.external or item.is_virtual or item.dtype.names or item.attrs.get("MATLAB_empty"))
            ]
    else:
        listed = whosmat(str(path))
    return {
        name: Variable(path, name, tuple(map(int, shape)), np.dtype(NUMERIC_CLASSES[kind]), hdf5)
        for name, shape, kind in listed
        if kind in NUMERIC_CLASSES
    }


def pick(path: Path, found: dict[str, Variable], name: str | None, candidates: list[Variable]) -> Variable:
    """The variable that was named, or else the only candidate."""
    listing = ", ".join(map(str, found.values())) or "no numeric array"
    if name is not None and name not in found:
        hint = suggestion(name, found)
        raise InputError(f"{path} has no array {name!r}. It holds {listing}.{hint if hint.endswith('?') else ''}")
    if name is None and len(candidates) != 1:
        raise InputError(f"{path} has no one obvious array: name it with the variable option. It holds {listing}.")
    return candidates[0] if name is None else found[name]
