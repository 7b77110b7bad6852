"""A scene before and after adaptation, and a model's responses to its tiles, put back together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from neurospec.operators.spaces import Image, Pyramid, Scalar, Space
from neurospec.plots.fields import draw_field
from neurospec.plots.layers import plot_result
from neurospec.plots.movies import MOST_CHANNELS, Excerpt
from neurospec.plots.style import styled
from neurospec.simulation.feed import CONES
from neurospec.simulation.result import Result
from neurospec.spec.resolved import Spec
from neurospec.stimuli import Scene, Tiles
from neurospec.stimuli.colorimetry import cones_to_rgb
from neurospec.stimuli.levels import srgb_encoded
from neurospec.stimuli.light import daylight_cones
from neurospec.stimuli.patches import Patches

__all__ = ["plot_adaptation", "plot_simulation"]

MOST_PIXELS_A_SIDE = 1500


def draw_cones(axes: Axes, cones: np.ndarray) -> None:
    """As an sRGB display would show them, with its white at a luminance of 1. What it cannot show is clipped."""
    step = -(-max(cones.shape) // MOST_PIXELS_A_SIDE)
    rgb = srgb_encoded(np.tensordot(cones_to_rgb(), cones[:, ::step, ::step], 1).clip(0, 1))
    axes.imshow(np.moveaxis(rgb, 0, -1).clip(0, 1), interpolation="auto")
    axes.set_axis_off()


@styled
def plot_adaptation(scene: Scene) -> Figure:
    """Draw a colour scene before and after Von Kries adaptation, which maps the scene's white to the display's.

    Colours that an sRGB display cannot show are clipped.

    Args:
        scene: a scene with colour, as from `neurospec.read_scene`.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> figure = plot_adaptation(neurospec.read_scene("coffee.png", white="estimated"))  # doctest: +SKIP
    """
    figure = Figure(figsize=(10, 0.5 + 5 * min(scene.shape[0] / scene.shape[1], 1.2)))
    _draw_adaptation(figure, scene)
    return figure


def _draw_adaptation(figure: FigureBase, scene: Scene) -> None:
    before, after = figure.subplots(1, 2)
    draw_cones(before, scene.cones / scene.white_level)
    draw_cones(after, scene.cones * (daylight_cones() / scene.white)[:, None, None])
    before.set_title("before adaptation")
    after.set_title("after Von Kries adaptation")


def samples_shown(stimuli: Any) -> int:
    """How many of the first samples `plot_simulation` needs."""
    return int(np.prod(stimuli.grids[0])) if isinstance(stimuli, Tiles) else 1


def plot_simulation(result: Result | Sequence[Result], stimuli: Any) -> Figure:
    """Draw a stimulus going through every layer that a result holds, as `neurospec simulate --plot` does.

    It draws the first sample. If the stimuli are tiles, it draws all the tiles of the first scene, put back together.
    If the result has channels of colour, the scene is also shown, before and after adaptation.

    Args:
        result: a result of `simulate`, or the first blocks that `stream` gives.
        stimuli: the stimuli that were simulated.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> model = neurospec.load("retina_v1_colour")  # doctest: +SKIP
        >>> patches = model.stimuli(count=1)  # doctest: +SKIP
        >>> figure = plot_simulation(model.simulate(patches), patches)  # doctest: +SKIP
    """
    blocks = [result] if isinstance(result, Result) else list(result)
    if blocks[0].times is not None:
        return plot_result(Excerpt(blocks).result())
    shown = assembled(blocks, stimuli) if samples_shown(stimuli) > 1 else blocks[0]
    has_colour = any(map(_is_colour, shown.spaces.values())) and _takes_colour(shown)
    if not has_colour or not isinstance(stimuli, Patches) or "cones" not in stimuli.quantities:
        return plot_result(shown)
    drawn = {name: space for name, space in shown.spaces.items() if _is_colour(space) or not space.channels}
    return _plot_colour(shown, drawn, stimuli.scenes[stimuli.origin.scene[0]])


def assembled(blocks: Sequence[Result], tiles: Tiles) -> Result:
    """The first scene's tiles as one sample, for drawing.

    A spectrum becomes its mean, and a field of plain units becomes each tile's root mean square.
    """
    arrays, spaces = {}, {}
    for name, space in blocks[0].spaces.items():
        parts = [block.arrays[name].reshape(block.count, *space.shape) for block in blocks]
        if len(space.channels) > MOST_CHANNELS:
            name, space = f"{name} (mean of channels)", Space(space.layout)
            parts = [part.mean(axis=1, keepdims=True) for part in parts]
        values, layout = np.concatenate(parts)[: samples_shown(tiles)], space.layout
        if isinstance(layout, Scalar) and space.channels == CONES:
            continue  # the white, which is the same for every tile
        if not isinstance(layout, Image | Pyramid | Scalar):
            name, values = f"{name} (rms of units)", np.sqrt(np.mean(values**2, axis=-1, keepdims=True))
        tile = layout.image if isinstance(layout, Pyramid) else layout if isinstance(layout, Image) else Image(1, 1)
        image = Image(tile.rows * tiles.grids[0][0], tile.columns * tiles.grids[0][1])
        if isinstance(layout, Pyramid):
            whole = replace(layout, image=image)
            bands = np.split(values, np.cumsum(layout.band_sizes)[:-1], axis=-1)
            mosaics = [_mosaic(tiles, *band) for band in zip(bands, layout.band_grids, whole.band_grids, strict=True)]
            arrays[name], spaces[name] = np.concatenate(mosaics, axis=-1), Space(whole, space.channels)
        else:
            arrays[name], spaces[name] = _mosaic(tiles, values, tile, image), Space(image, space.channels)
    shaped = {name: values.reshape(1, *spaces[name].user_shape) for name, values in arrays.items()}
    return Result(shaped, spaces, {}, blocks[0].describe)


def _mosaic(tiles: Tiles, values: np.ndarray, tile: Image, whole: Image) -> np.ndarray:
    """(channel, unit). Halving odd tiles rounds up, so their bands have a few rows and columns too many."""
    joined = tiles.assemble(values.reshape(*values.shape[:2], tile.rows, tile.columns))
    rows = np.arange(whole.rows) * joined.shape[1] // whole.rows
    columns = np.arange(whole.columns) * joined.shape[2] // whole.columns
    return joined[:, rows[:, None], columns].reshape(len(joined), -1)


def _is_colour(space: Space) -> bool:
    return 1 < len(space.channels) <= MOST_CHANNELS and isinstance(space.layout, Image | Pyramid)


def _takes_colour(result: Result) -> bool:
    """A model of luminance may have channels too, such as On and Off."""
    return Spec.from_text(result.attrs["spec"], result.attrs["model"]).document.takes_colour


@styled
def _plot_colour(result: Result, spaces: dict[str, Space], scene: Scene) -> Figure:
    """A row for each node, and a column for each channel."""
    heights = [3.5, *(1.7 if isinstance(space.layout, Pyramid) else 2.2 for space in spaces.values())]
    figure = Figure(figsize=(12, sum(heights)))
    top, *strips = figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0]
    _draw_adaptation(top, scene)
    for strip, (name, space) in zip(strips, spaces.items(), strict=True):
        titles = [f"{name}: {channel}" for channel in space.channels] or [name]
        fields = result.arrays[name][0].reshape(space.shape)
        for axes, title, values in zip(strip.subplots(1, len(titles), squeeze=False)[0], titles, fields, strict=True):
            draw_field(axes, values, space.layout)
            axes.set_title(title)
    return figure
