"""The redundancy that a linear node puts into a window by itself: that of its response to Gaussian white noise."""

import math
from collections.abc import Sequence

import numpy as np

from neurospec.analysis.windows import Window
from neurospec.errors import InputError
from neurospec.information import Estimate
from neurospec.model import Model
from neurospec.operators.spaces import Space

__all__ = ["noise_floors"]

IMPULSES_AT_ONCE = 256
ROUNDING = 1e-12  # a singular value below this share of the largest is 0


def noise_floors(model: Model, node: str, windows: Sequence[Window]) -> dict[Window, Estimate | None]:
    """Compute exactly the redundancy that a linear node puts into each window by itself.

    This is the total correlation of the node's response when its own input is Gaussian white noise.

    Args:
        model: the model.
        node: a linear node with one input.
        windows: the windows to measure.

    Returns:
        For each window, the total correlation divided by its number of coefficients. It is None where the
        coefficients are linearly dependent, because the total correlation is then infinite.

    Raises:
        InputError: if the node is not linear, or has more than one input.

    Example:
        >>> from neurospec import load
        >>> floors = noise_floors(load("retina_v1_dn"), "v1", [Window("sparse", 28), Window("dense", 20)])
        >>> [floor and round(floor.bits, 2) for floor in floors.values()]
        [0.42, None]
    """
    (source, space), layout = _input_of(model, node), model.spaces([node])[node].layout
    middles = [places[len(places) // 2] for places in (window.units(layout) for window in windows)]

    def respond(inputs: np.ndarray) -> np.ndarray:
        given = {source: inputs.reshape(-1, *space.user_shape)}
        responses = model.simulate(given, node, precision="double", compile="long").arrays[node]
        return responses.reshape(len(inputs), -1)[:, np.concatenate(middles)]

    starts = range(0, space.size, IMPULSES_AT_ONCE)
    weights = np.vstack([respond(np.eye(min(IMPULSES_AT_ONCE, space.size - k), space.size, k)) for k in starts])
    probe = np.random.default_rng(0).standard_normal((1, space.size))
    if np.abs(respond(probe) - probe @ weights).max() > 1e-9 * np.abs(weights).max():
        raise InputError(f"{node!r} is not linear, so its response to white noise is not Gaussian.")
    parts = np.split(weights, np.cumsum([len(units) for units in middles])[:-1], axis=1)
    return dict(zip(windows, map(_of_gaussian, parts), strict=True))


def white_noise_into(model: Model, node: str, count: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Such noise as stimuli, for an estimator to measure."""
    source, space = _input_of(model, node)
    return {source: np.random.default_rng(seed).standard_normal((count, *space.user_shape), np.float32)}


def _input_of(model: Model, node: str) -> tuple[str, Space]:
    sources = set(model.graph.node(node).inputs.values())
    if len(sources) != 1:
        raise InputError(f"White noise goes into a node with one input, and {node!r} has {len(sources)}.")
    ((source, space),) = model.spaces(sources).items()
    return source, space


def _of_gaussian(weights: np.ndarray) -> Estimate | None:
    """−½ log det of the correlations, from singular values: forming the matrix would square away the small ones."""
    lengths = np.linalg.norm(weights, axis=0)
    gains = np.linalg.svdvals(weights / np.where(lengths > 0, lengths, math.inf))
    if len(gains) < len(lengths) or gains[-1] <= ROUNDING * gains[0]:
        return None
    return Estimate(float(-np.log(gains).mean()), 0.0, method="exact")
