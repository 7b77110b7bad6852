"""Which responses depend on the units of the scenes' light, so that they cannot be pooled where those differ."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.simulation.result import Result
from neurospec.simulation.simulator import Simulator
from neurospec.stimuli import Stimuli, scenes_from_array
from neurospec.stimuli.recorded import recorded_unit_mismatch

TRIAL_SAMPLES = 8
EXPOSURES = (1, 2.0**-3, 2.0**3)  # powers of 2, which a ratio undoes exactly
UNCHANGED = 1e-4  # relative to the response, and above the tolerance of a steady state
VISIBLE = tuple(range(400, 721, 10))


def nodes_to_pool(
    model: Simulator, stimuli: Any, nodes: Sequence[str], time: Any = None, among: Sequence[str] = ()
) -> list[str]:
    """The nodes, unless one depends on the arbitrary units of the scenes.

    With none named, it gives those that do not, from `among` or else from all that run.
    """
    if not unit_mismatch_in(stimuli):
        return list(nodes or among)
    names = list(nodes or among or model.stream(stimuli, time=time).plan.keep)
    exposed = _changed_by_exposure(model, stimuli, names, time)
    if exposed and (nodes or exposed == names):
        raise level_error(exposed[-1], stimuli)
    return [name for name in names if name not in exposed]


def unit_mismatch_in(stimuli: Any) -> str:
    """Why the light behind stimuli or a result cannot be pooled before adaptation, or nothing if it can."""
    if isinstance(stimuli, Result):
        return recorded_unit_mismatch(stimuli.attrs.get("stimuli", {}))
    return stimuli.unit_mismatch if isinstance(stimuli, Stimuli) else ""


def level_error(name: str, stimuli: Any) -> InputError:
    again = " Then simulate this result again." if isinstance(stimuli, Result) else ""
    return InputError(f"{name!r} depends on the level of light, not only on ratios. {unit_mismatch_in(stimuli)}{again}")


def _changed_by_exposure(model: Simulator, stimuli: Stimuli | Result, nodes: list[str], time: Any) -> list[str]:
    trials = at_exposures(model, stimuli, nodes)
    responses = [model.simulate(trial, nodes, time=time, precision="double", compile="long") for trial in trials]
    return [name for name in nodes if differ([response.arrays[name] for response in responses])]


def differ(values: Sequence[np.ndarray]) -> bool:
    """Whether the values at several exposures are not the same."""
    return any(np.linalg.norm(other - values[0]) > UNCHANGED * np.linalg.norm(values[0]) for other in values[1:])


def at_exposures(model: Simulator, stimuli: Stimuli | Result, nodes: Sequence[str]) -> list[Result]:
    """A few samples as they are, then dimmer and brighter. None, if the nodes see only light relative to white."""
    document = model.spec.document
    if not document.takes_colour:
        return []
    feed = model.feed(_any_light(model) if isinstance(stimuli, Result) else stimuli, nodes)
    entries = (document.inputs.get(name) or document.nodes[name] for name in feed.spaces)
    unadapted = [name for name, entry in zip(feed.spaces, entries, strict=True) if entry.scene != "luminance"]
    if not unadapted:
        return []
    fields = next(feed.blocks(TRIAL_SAMPLES))

    def exposed(exposure: float) -> Result:
        arrays = {
            name: values.reshape(-1, *feed.spaces[name].user_shape) * (exposure if name in unadapted else 1)
            for name, values in fields.items()
        }
        return Result(arrays, feed.spaces, {}, dict)

    return [exposed(exposure) for exposure in EXPOSURES]


def _any_light(model: Simulator) -> Stimuli:
    """A result need not hold its inputs. A random cube has every quantity that an input can take."""
    inputs = model.spec.document.inputs.values()
    wavelengths = next((given.channels for given in inputs if given.scene == "spectrum" and given.channels), VISIBLE)
    side = TRIAL_SAMPLES + max(side for given in inputs for side in (1, *given.shape))
    radiance = np.random.default_rng(0).uniform(0.002, 0.02, (side, side, len(wavelengths)))
    return model.stimuli(scenes_from_array(radiance, wavelengths=wavelengths, layout="yxw"), TRIAL_SAMPLES)
