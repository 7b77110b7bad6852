"""Probing a model's units with gratings, as an electrophysiologist probes cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.analysis.gratings import central_weights
from neurospec.errors import InputError
from neurospec.lab.observers import judged_node
from neurospec.lab.protocols import PROTOCOLS, Curve, Population, frequencies
from neurospec.lab.recording import Grating, Recorder, first_harmonic
from neurospec.model import Model
from neurospec.operators.spaces import Space
from neurospec.stimuli.options import choice
from neurospec.stimuli.patterns import require_within
from neurospec.stimuli.sets import whole_number
from neurospec.transmission.noise_law import without_noise

MOST_UNITS = 1000
SEARCH_STEP = 22.5  # degrees
SEARCH_PHASES = 4
ROUNDING = 1e-5  # a response below this share of the node's largest value is none


@dataclass(frozen=True, eq=False)
class Tuning:
    """What `probe` finds. Every array has the units first."""

    node: str
    units: np.ndarray  # each one's place in a flattened sample of the node
    harmonics: list[str]  # which response each one's curves show: "F1", or "F0" less the spontaneous rate
    spontaneous: np.ndarray
    gratings: dict[str, np.ndarray]  # the frequency and orientation that each was shown, where they were not varied
    curves: dict[str, Curve]  # by measure
    indices: dict[str, np.ndarray]
    responsive: int  # how many of the node's units any grating drives
    images: int  # how many were simulated


def probe(
    model: Model,
    node: str | None = None,
    measures: str | Sequence[str] = tuple(PROTOCOLS),
    *,
    units: int | Sequence[int] | None = None,
    sample: int | None = None,
    frequency: float | None = None,
    orientation: float | None = None,
    contrast: float = 0.5,
    background: float = 0.5,
    drift: float | None = None,
    phases: int = 16,
    seed: int = 0,
    advance: Callable[[int], None] = lambda done: None,
    **settings: Any,
) -> Tuning:
    """Find each unit's best grating, and measure its tuning curves and their indices.

    Args:
        model: any model that takes images.
        node: a node, or `node.variable`. By default, the last, or the one that the spec's observer judges.
        measures: any of "orientation", "frequency", "contrast", "modulation", "size", "cross_orientation", "surround".
        units: places in a flattened sample of the node. By default, the unit near the centre that is driven most.
        sample: instead of `units`, how many responsive units to draw at random from near the centre.
        frequency: of the grating, in cycles a degree, instead of each unit's best.
        orientation: of the grating, in degrees, instead of each unit's best.
        contrast: of the grating, where a measure does not set it.
        background: the mean luminance, relative to white.
        drift: in Hz, to follow the dynamics. By default the model is at its steady state at each phase.
        phases: how many are shown in a cycle. With a drift, at least 32 are.
        seed: for the sample.
        advance: is told how many more images have been simulated.
        settings: those of `Model.simulate`, such as the backend.

    >>> import neurospec
    >>> found = probe(neurospec.load("retina_v1_dn"), "v1", "orientation", frequency=8, orientation=90)
    >>> found.indices["orientation"].round().tolist(), found.harmonics
    ([90.0], ['F1'])
    """
    named = [measures] if isinstance(measures, str) else measures
    wanted = [choice("measure", name.replace("-", "_"), list(PROTOCOLS)) for name in named]
    require_within("contrast", contrast, 1e-6, 1)
    require_within("background", background, 1e-12, 1e12)
    if drift is not None:
        require_within("drift", drift, 1e-9, 1e9)
    if units is not None and sample is not None:
        raise InputError("Name the units or draw a sample of them, not both.")
    for name in settings.keys() & {"time", "trials"}:
        raise InputError(f"A probe sets its own times, and gives the average over all trials, so it takes no {name}.")
    node = node or judged_node(model)
    recorder = Recorder(without_noise(model, node), node, background, drift, settings, advance)
    phases, space = whole_number("number of phases", phases, SEARCH_PHASES), model.spaces([node])[node]
    chosen = None if units is None else _checked(units, space)
    gratings = [
        Grating(float(f), float(angle), contrast)
        for f in (frequencies(recorder)[::-2] if frequency is None else [frequency])
        for angle in (np.arange(0, recorder.turn, SEARCH_STEP) if orientation is None else [orientation])
    ]
    spontaneous, drive, best = _search(recorder, gratings)
    if not drive.any():
        raise InputError(f"No unit of {node!r} responds to a grating of contrast {contrast:g}.")
    chosen = chosen or _drawn(drive, central_weights(space), sample, seed)
    for unit in (unit for unit in chosen if not drive[unit]):
        raise InputError(f"Unit {unit} of {node!r} responds to no grating of contrast {contrast:g} that was tried.")
    population = Population(recorder, chosen, [gratings[best[unit]] for unit in chosen], spontaneous[chosen], phases)
    if frequency is None:
        population.refine(population.frequency()[0])
    if orientation is None:
        population.refine(population.orientation()[0])
    if frequency is None:
        population.refine(population.frequency()[0])
    findings = {name: PROTOCOLS[name](population) for name in wanted}
    return Tuning(
        node=node,
        units=np.array(chosen),
        harmonics=["F1" if is_modulated else "F0" for is_modulated in population.is_modulated],
        spontaneous=population.spontaneous,
        gratings={key: np.array([getattr(one, key) for one in population.best]) for key in Grating._fields[:2]},
        curves={name: curve for name, (curve, _) in findings.items()},
        indices={key: np.array(values) for _, indices in findings.values() for key, values in indices.items()},
        responsive=int(np.count_nonzero(drive)),
        images=recorder.shown,
    )


def _checked(units: int | Sequence[int], space: Space) -> list[int]:
    listed = [whole_number("unit", unit, 0) for unit in np.ravel(units).tolist()]
    if not 0 < len(listed) <= MOST_UNITS:
        raise InputError(f"A probe takes from 1 to {MOST_UNITS} units, not {len(listed)}.")
    if max(listed) >= space.size:
        raise InputError(f"There is no unit {max(listed)}. The node has {space.size}, counted from 0.")
    return listed


def _search(recorder: Recorder, gratings: list[Grating]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every unit of the node: its spontaneous response, its greatest F0 or F1, and the grating that gives that."""
    spontaneous = recorder.spontaneous()
    drive, best, largest = np.zeros_like(spontaneous), np.zeros(len(spontaneous), int), abs(spontaneous).max()
    for number, cycle in enumerate(recorder.cycles([(grating,) for grating in gratings], SEARCH_PHASES)):
        response = np.maximum(cycle.mean(axis=0) - spontaneous, abs(first_harmonic(cycle.T)))
        best[response > drive] = number
        drive, largest = np.maximum(drive, response), max(largest, abs(cycle).max())
    return spontaneous, np.where(drive > ROUNDING * largest, drive, 0), best


def _drawn(drive: np.ndarray, nearness: np.ndarray, sample: int | None, seed: int) -> list[int]:
    """Units near the centre, whose surrounds lie within the image."""
    weights = (drive > 0) * nearness**4
    weights = weights if weights.any() else 1.0 * (drive > 0)
    if sample is None:
        return [int(np.argmax(drive * weights))]
    most = min(MOST_UNITS, int(np.count_nonzero(weights)))
    if whole_number("sample", sample, 1) > most:
        raise InputError(f"A sample can have at most {most} of this node's units, not {sample}.")
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    return sorted(rng.choice(len(drive), sample, replace=False, p=weights / weights.sum()).tolist())
