"""The value of any formula in a node's own names, derived parameters and operators among them."""

from typing import Any

import numpy as np

from neurospec.analysis.calibration.probes import measuring
from neurospec.model import Model


def evaluate(model: Model, node: str, formula: str, stimuli: Any) -> np.ndarray:
    """Samples first. The formula is one that `measure` takes, so it must depend on the stimuli.

    >>> from neurospec import load
    >>> evaluate(load("three_pixel"), "wc", "W.T @ r", {"frequency": [[1, 0, 0]]})
    array([[0.93, 0.06, 0.01]])
    """
    probe = measuring(model, ("nodes", model.graph.node(node).name), formula)
    blocks = probe.blocks(model, stimuli)
    return np.concatenate([values.reshape(len(values), *space.user_shape) for (space,), (values,) in blocks])
