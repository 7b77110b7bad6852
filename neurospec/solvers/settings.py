"""A user's choices for the solvers."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from neurospec.errors import InputError

# Whether a compiler is worth its start-up time, where the backend has the choice. "long" is for work that is done
# only once: it compiles whole solves as usual, but no loop that only a repeat would repay.
Compile = bool | Literal["long"] | None
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Settings:
    """None leaves each to the policy or the backend."""

    method: str | None = None
    step: float | None = None
    tolerance: float | None = None
    threads: int | None = None
    compile: Compile = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", self.method and self.method.lower())
        for name in ("step", "tolerance", "threads"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise InputError(f"The {name} must be a positive number, not {value}.")
        if self.compile not in (None, True, False, "long"):
            raise InputError(f"The option compile is True, False or 'long', not {self.compile!r}.")
        if self.compile not in (None, "long"):  # 0 and NumPy's False equal False, and must act as it does
            object.__setattr__(self, "compile", bool(self.compile))
        if (self.method == "euler") != (self.step is not None):
            raise InputError("The method 'euler' and a fixed step go together.")


def shows_settings(function: Function) -> Function:
    """Spell out the settings in the signature of a function that takes them as `**settings`.

    `help`, a notebook's completion and the API reference then show them, and they are still listed only once.
    """
    signature = inspect.signature(function)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind is not parameter.VAR_KEYWORD]
    settings = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, parameter in inspect.signature(Settings).parameters.items()
        if name not in signature.parameters
    ]
    function.__signature__ = signature.replace(parameters=[*own, *settings])  # type: ignore[attr-defined]
    names = ", ".join(parameter.name for parameter in settings)
    function.__doc__ = function.__doc__ and re.sub(r"(?<=    )\**settings:", f"{names}:", function.__doc__)
    return function
