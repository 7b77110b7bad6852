"""Experiments on models: what a psychophysicist or an electrophysiologist would measure, and fits to their data."""

from importlib import import_module
from typing import Any

# Each module, with the public names that it holds. They are imported on first use.
_HOMES: dict[str, list[str]] = {
    "brightness": ["illusions"],
    "data_fitting": ["DataFit", "fit_data", "fit_each"],
    "estimation": ["Estimates", "fit_function"],
    "measurements": ["Measurements"],
    "observer_data": ["THRESHOLD_ACCURACY", "choice_data", "threshold_data"],
    "observers": ["observer_of"],
    "physiology": ["Tuning", "probe"],
    "psychophysics": ["contrast_matches", "detectability", "psychometric", "thresholds"],
    "scoring.board": ["score"],
    "viewing": ["displays"],
}

__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
