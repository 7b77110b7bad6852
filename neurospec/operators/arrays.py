"""The few array primitives that operators and equations are written in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any  # NumPy's, or a backend's own


@dataclass(frozen=True)
class Arrays:
    """NumPy at one precision. A backend with other arrays overrides `xp` and `fft`."""

    dtype: type[np.floating] = np.float64

    @property
    def xp(self) -> Any:
        """A namespace like NumPy's."""
        return np

    @property
    def fft(self) -> Any:
        """A namespace with SciPy's rfft2, irfft2, dctn and idctn."""
        import scipy.fft

        return scipy.fft

    @property
    def truncation(self) -> float:
        """The relative error that an operator may trade for speed."""
        return 1e-5 if self.dtype is np.float32 else 1e-13

    def constant(self, values: Array) -> Array:
        if not is_concrete(values):
            return values.astype(self.dtype)
        values = np.asarray(values)
        # A Gaussian's far tail would make subnormal products, which are slow.
        return np.array(np.where(np.abs(values) < np.finfo(self.dtype).tiny, 0, values), self.dtype, order="C")


DOUBLE = Arrays(np.float64)


def is_concrete(values: Array) -> bool:
    """False for a parameter that a backend is differentiating by. Nothing may branch on its value."""
    return isinstance(values, np.ndarray | np.generic | float | int)


def namespace(*values: Array) -> Any:
    return next((value.__array_namespace__() for value in values if not is_concrete(value)), np)
