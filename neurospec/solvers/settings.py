"""A user's choices for the solvers."""

from dataclasses import dataclass

import numpy as np

from neurospec.errors import InputError


@dataclass(frozen=True)
class Settings:
    """None leaves each to the policy or the backend."""

    method: str | None = None
    step: float | None = None
    tolerance: float | None = None
    threads: int | None = None
    compile: bool | None = None  # whether a compiler is worth its start-up time, where the backend has the choice

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", self.method and self.method.lower())
        for name in ("step", "tolerance", "threads"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise InputError(f"The {name} must be a positive number, not {value}.")
        if (self.method == "euler") != (self.step is not None):
            raise InputError("The method 'euler' and a fixed step go together.")
