"""Telling a movie from a set of still images."""

from typing import Any

from neurospec.errors import InputError

TIME_DIMENSIONS = ("time", "times", "t", "frame", "frames")


def time_dimension(array: Any) -> str | None:
    """That of an xarray, if it has one."""
    return next((name for name in getattr(array, "dims", ()) if str(name).lower() in TIME_DIMENSIONS), None)


def require_stills(name: str, array: Any) -> None:
    """Refuse an xarray whose frames would otherwise be taken for independent samples."""
    if dimension := time_dimension(array):
        raise InputError(
            f"{name!r} has a time dimension, so it is a movie. Only a time course takes one, as in "
            "model.simulate(movie, time='frames'). To run each frame by itself as a separate still, pass "
            f"movie.rename({dimension}='sample'), with that dimension first."
        )


def require_samples_first(name: str, array: Any) -> None:
    """Axes are read by their places, so an xarray's names must not say otherwise. Time may be anywhere."""
    dimensions = tuple(axis for axis in getattr(array, "dims", ()) if axis != time_dimension(array))
    usual = [axis for axis in ("sample", "channel", "row", "column") if axis in dimensions]
    if [axis for axis in dimensions if axis in usual] != usual or "sample" in dimensions[1:]:
        order = ", ".join(map(repr, usual)) + ", ..." * (len(usual) < len(array.dims))
        raise InputError(f"{name!r} has its dimensions in the order {tuple(array.dims)}. Pass it .transpose({order}).")
