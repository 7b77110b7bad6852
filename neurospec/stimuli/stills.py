"""Telling a movie from a set of still images."""

from typing import Any

from neurospec.errors import InputError


def require_stills(name: str, array: Any) -> None:
    """Refuse an xarray with a `time` dimension, whose frames would otherwise be taken for independent samples."""
    if "time" in (str(dimension).lower() for dimension in getattr(array, "dims", ())):
        raise InputError(
            f"{name!r} has a time dimension, so it is a movie, and a model cannot take a movie as its input. To run "
            "each frame by itself as a separate still, pass movie.rename(time='sample'), with that dimension first."
        )
