"""A unit's local receptive field beside the stimulus at which it was taken."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from neurospec.errors import InputError
from neurospec.model import Model
from neurospec.operators.spaces import Image, Layout, Pyramid
from neurospec.plots.fields import draw_field
from neurospec.plots.style import styled

__all__ = ["plot_receptive_field"]


@styled
def plot_receptive_field(
    model: Model, node: str, stimuli: Any, unit: int | None = None, wrt: str | None = None
) -> Figure:
    """Draw a stimulus, and beside it one unit's receptive field at that stimulus, which is a row of the Jacobian.

    Args:
        model: the model.
        node: the node that holds the unit, or `node.variable`.
        stimuli: as for `simulate`. Only the first sample is used.
        unit: the unit's index in the flattened node. By default, one near the centre.
        wrt: the input or earlier node on which the field lies. By default, the model's input.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> model = neurospec.load("retina_v1_dn")
        >>> figure = plot_receptive_field(model, "dn", model.stimuli(count=1, dequantise=True))
    """
    chain = model.graph.upstream([node.partition(".")[0]])
    wrt = wrt or chain[0]
    if wrt not in chain[:-1]:
        raise InputError(f"A receptive field lies on an input or an earlier node, which {wrt!r} is not.")
    inputs = [name for name in chain if name in model.graph.inputs]
    block = next(iter(model.stream(stimuli, [*inputs, wrt, node], precision="double", compile="long")))
    unit = _central_unit(block.spaces[node].layout) if unit is None else unit
    weights = model.receptive_field(node, unit, {name: block.arrays[name][:1] for name in inputs}, wrt)
    space = block.spaces[wrt]
    is_wide = isinstance(space.layout, Pyramid)
    figure = Figure(figsize=(14 if is_wide else 7.5, 3.2 * space.shape[0]))
    rows = figure.subplots(space.shape[0], 2, squeeze=False)
    fields = (np.reshape(values, space.shape) for values in (block.arrays[wrt][0], weights))
    for (left, right), stimulus, row, channel in zip(rows, *fields, space.channels or [""], strict=True):
        draw_field(left, stimulus, space.layout)
        draw_field(right, row, space.layout, equalise=False)
        left.set_title(f"{wrt} {channel}")
        right.set_title(f"∂{node}[{unit}] / ∂{wrt} {channel}")
    return figure


def _central_unit(layout: Layout) -> int:
    grid, start = layout, 0
    if isinstance(layout, Pyramid):
        level = layout.levels[layout.scales // 2]
        grid, start = level.grid, level.units.stop - (layout.orientations or 1) * level.grid.size
    return start + (grid.rows // 2 * grid.columns + grid.columns // 2 if isinstance(grid, Image) else grid.size // 2)
