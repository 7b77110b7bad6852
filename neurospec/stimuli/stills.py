"""Telling a movie from a set of still images."""

from typing import Any

from neurospec.errors import InputError

TIME_DIMENSIONS = ("time", "times", "t", "frame", "frames")


def require_stills(name: str, array: Any) -> None:
    """Refuse an xarray whose frames would otherwise be taken for independent samples."""
    for dimension in getattr(array, "dims", ()):
        if str(dimension).lower() in TIME_DIMENSIONS:
            raise InputError(
                f"{name!r} has a time dimension, so it is a movie, and a model cannot take a movie as its input. To "
                f"run each frame by itself as a separate still, pass movie.rename({dimension}='sample'), with that "
                "dimension first."
            )


def require_samples_first(name: str, array: Any) -> None:
    """Axes are read by their places, so an xarray's names must not say otherwise."""
    dimensions = getattr(array, "dims", ())
    usual = [axis for axis in ("sample", "channel", "row", "column") if axis in dimensions]
    if [axis for axis in dimensions if axis in usual] != usual or "sample" in tuple(dimensions)[1:]:
        order = ", ".join(map(repr, usual)) + ", ..." * (len(usual) < len(dimensions))
        raise InputError(f"{name!r} has its dimensions in the order {tuple(dimensions)}. Pass it .transpose({order}).")
