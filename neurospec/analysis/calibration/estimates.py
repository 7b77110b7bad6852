"""Means and least squares along a parameter's axis, gathered block by block. Each gives one row a parameter."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from neurospec.analysis.calibration.probes import Probe
from neurospec.errors import InputError
from neurospec.model import Model
from neurospec.operators.spaces import Space, coordinate

COLLINEAR = 1e-10
OnStep = Callable[[int], None] | None


def _groups(spaces: list[Space], axis: str | None, probe: Probe, model: Model) -> np.ndarray:
    """For each (channel, unit), the place along the axis."""
    space = reduce(Space.joined, spaces)
    places = np.zeros(1, int) if axis is None else coordinate(space.layout, axis)
    if axis == "channel" and space.channels:
        places = np.arange(len(space.channels))[:, None]
    if places is None:
        raise model.spec.error(f"The values are by {axis}, but this formula gives {space}.", probe.path)
    return np.broadcast_to(places, space.shape)


def _totals(sums: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.bincount(groups.ravel(), np.broadcast_to(sums, groups.shape).ravel())


def means(probe: Probe, model: Model, stimuli: Any, axis: str | None, on_step: OnStep) -> np.ndarray:
    total, count = np.zeros(()), 0
    for spaces, (values,) in probe.blocks(model, stimuli):
        groups = _groups(spaces, axis, probe, model)
        total, count = total + _totals(values.sum(axis=0), groups), count + len(values)
        if on_step:
            on_step(len(values))
    found = total / (count * np.bincount(groups.ravel()))
    return found[None] if axis else found


def least_squares(probe: Probe, model: Model, stimuli: Any, axis: str | None, on_step: OnStep) -> np.ndarray:
    """One small problem for each place along the axis, from products summed over the stimuli."""
    width, products = probe.width, np.zeros(())
    for spaces, values in probe.blocks(model, stimuli):
        for start in range(0, len(values), width):
            groups, terms = _groups(spaces[start : start + width], axis, probe, model), values[start : start + width]
            sums = [[_totals(np.einsum("s...,s...->...", a, b), groups) for a in terms] for b in terms]
            products = products + np.transpose(sums)
        if on_step:
            on_step(len(values[0]))
    normal, right = products[:, 1:, 1:], -products[:, 1:, :1]
    scale = np.sqrt(np.diagonal(normal, axis1=1, axis2=2))[..., None]
    normal = normal / np.maximum(scale * scale.mT, np.finfo(float).tiny)
    if len(unsettled := np.flatnonzero(np.linalg.eigvalsh(normal)[:, 0] < COLLINEAR)):
        place = f" at {axis} {unsettled[0]}" if axis else ""
        raise InputError(
            f"These stimuli do not settle the fit in {probe.node.name!r}{place}: its terms are 0 or proportional "
            "to each other. Use more varied stimuli, or fit fewer parameters."
        )
    solved = (np.linalg.solve(normal, right / scale) / scale)[..., 0].T
    return solved if axis else solved[:, 0]
