"""Vision models as equations: simulate them, derive their Jacobians, and measure their redundancy in bits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neurospec import information, stimuli
    from neurospec.analysis.bifurcation import continuation, fixed_points
    from neurospec.errors import (
        ConvergenceError,
        DivergenceError,
        InputError,
        NeurospecError,
        NumericalError,
        OscillationError,
        SingularError,
        SpecError,
    )
    from neurospec.model import Model, load, loads
    from neurospec.simulation.result import Result
    from neurospec.simulation.storage import open_result, save_result
    from neurospec.stimuli import read_scene

__all__ = [
    "ConvergenceError",
    "DivergenceError",
    "InputError",
    "Model",
    "NeurospecError",
    "NumericalError",
    "OscillationError",
    "Result",
    "SingularError",
    "SpecError",
    "continuation",
    "fixed_points",
    "information",
    "load",
    "loads",
    "open_result",
    "read_scene",
    "save_result",
    "stimuli",
]

# Everything is imported on first use, so that the command line starts without NumPy or sympy.
_HOMES = {
    "analysis.bifurcation": ["continuation", "fixed_points"],
    "errors": [name for name in __all__ if name.endswith("Error")],
    "model": ["Model", "load", "loads"],
    "simulation.result": ["Result"],
    "simulation.storage": ["open_result", "save_result"],
    "stimuli": ["read_scene"],
}


def __getattr__(name: str) -> Any:
    if name in ("analysis", "information", "lab", "learning", "plots", "stimuli", "synthesis", "torch"):
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
