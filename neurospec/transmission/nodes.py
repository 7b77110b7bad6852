"""A noisy node as a channel from the stimulus to its responses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurospec.delta_t.stimuli import find_groups, origin_of
from neurospec.errors import InputError
from neurospec.memory import require_memory
from neurospec.simulation.simulator import Simulator
from neurospec.simulation.units import nodes_to_pool
from neurospec.transmission.bounds import Transmitted, transmitted
from neurospec.transmission.channel import Channel
from neurospec.transmission.noise_law import NoiseLaw, noise_law

COPIES = 8  # of the means, while the bounds are worked out
FINEST_NOISE = 1e-6  # relative to the spread of the means. Below it, likelihoods would be lost in rounding


def last_noisy_node(model: Simulator) -> str:
    noisy = [name for name, node in model.graph.nodes.items() if node.draws]
    if not noisy:
        raise InputError(f"{model.name} has no noise. Add a node such as out = poisson(rate), or x + 0.1*normal().")
    return noisy[-1]


def chosen_units(units: Sequence[int] | None, size: int) -> np.ndarray:
    """Checked places in a flattened node; by default, all."""
    places = np.arange(size) if units is None else np.ravel(units)
    is_valid = places.dtype.kind in "iu" and len(places) and 0 <= places.min() <= places.max() < size
    if not is_valid or len(np.unique(places)) < len(places):
        raise InputError(f"The units must be different whole numbers from 0 to {size - 1}.")
    return places


def channel_of(law: NoiseLaw, stimuli: Any, units: Sequence[int] | None = None) -> Channel:
    """The chosen units' laws at each stimulus."""
    run = law.mean.stream(stimuli, law.node)
    size = run.plan.spaces[law.node].size
    places = chosen_units(units, size)
    if len(run) < 2:
        raise InputError("Information is about which of several stimuli was shown, so it needs at least 2.")
    require_memory({"the responses": 8 * len(run) * max(COPIES * len(places), 3 * size)}, "Use fewer stimuli.")
    means, variances = (moment[:, places] for moment in law.moments(stimuli, precision="double", compile="long"))
    if law.kind == "poisson":
        return Channel(means)
    is_silent = ~variances.any(axis=0) & (np.ptp(means, axis=0) == 0)
    variances[:, is_silent] = 1  # a constant tells nothing, with noise or without
    if (variances <= (FINEST_NOISE * np.ptp(means, axis=0)) ** 2).any():
        raise InputError(
            f"At some stimuli, a unit of {law.node!r} has no noise, or less than a millionth of its range. "
            "Add some that is always there, as in out = x + sqrt(0.01 + x)*normal()."
        )
    return Channel(means, variances)


def source_channel(model: Simulator, node: str, stimuli: Any, units: Sequence[int] | None) -> Channel:
    """As `channel_of`, for stimuli whose scenes must be on one scale."""
    law = noise_law(model, node)
    nodes_to_pool(law.mean, stimuli, [node])
    return channel_of(law, stimuli, units)


def transmitted_information(
    model: Simulator,
    node: str,
    stimuli: Any,
    units: Sequence[int] | None,
    exhaustive: bool,
    groups: ArrayLike | None,
    seed: int,
) -> Transmitted:
    """See `Model.transmitted_information`."""
    channel = source_channel(model, node, stimuli, units)
    return transmitted(channel, find_groups(len(channel), origin_of(stimuli), groups).labels, seed, exhaustive)
