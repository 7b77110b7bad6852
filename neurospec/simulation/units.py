"""Which responses depend on the units of the scenes' light, so that they cannot be pooled where those differ."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.simulation.result import Result
from neurospec.simulation.simulator import Simulator
from neurospec.stimuli import Stimuli

TRIAL_SAMPLES = 8
EXPOSURES = (2.0**-3, 2.0**3)  # powers of 2, which a ratio undoes exactly
UNCHANGED = 1e-4  # relative to the response, and above the tolerance of a steady state


def nodes_to_pool(model: Simulator, stimuli: Any, nodes: Sequence[str], time: Any = None) -> list[str]:
    """The nodes, unless one depends on the arbitrary units of the scenes. With none named, all that do not."""
    if not isinstance(stimuli, Stimuli) or not stimuli.unit_mismatch:
        return list(nodes)
    names = list(nodes or model.stream(stimuli, time=time).plan.keep)
    exposed = _changed_by_exposure(model, stimuli, names, time)
    if exposed and (nodes or exposed == names):
        raise InputError(f"{exposed[-1]!r} depends on the level of light, not only on ratios. {stimuli.unit_mismatch}")
    return [name for name in names if name not in exposed]


def _changed_by_exposure(model: Simulator, stimuli: Stimuli, nodes: list[str], time: Any) -> list[str]:
    feed, document = model.feed(stimuli, nodes), model.spec.document
    entries = (document.inputs.get(name) or document.nodes[name] for name in feed.spaces)
    unadapted = [name for name, entry in zip(feed.spaces, entries, strict=True) if entry.scene != "luminance"]
    if not unadapted:
        return []
    fields = next(feed.blocks(TRIAL_SAMPLES))

    def responses(exposure: float) -> Result:
        arrays = {
            name: values.reshape(-1, *feed.spaces[name].user_shape) * (exposure if name in unadapted else 1)
            for name, values in fields.items()
        }
        given = Result(arrays, feed.spaces, {}, dict)
        return model.simulate(given, nodes, time=time, precision="double", compile=False)

    usual, others = responses(1).arrays, [responses(exposure).arrays for exposure in EXPOSURES]
    changes = {name: max(np.linalg.norm(other[name] - usual[name]) for other in others) for name in nodes}
    return [name for name in nodes if changes[name] > UNCHANGED * np.linalg.norm(usual[name])]
