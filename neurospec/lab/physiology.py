"""Probing a model's units with gratings, as an electrophysiologist probes cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.analysis.gratings import central_weights
from neurospec.engine.backend import Backend
from neurospec.errors import InputError
from neurospec.lab.observers import judged_node
from neurospec.lab.protocols import PROTOCOLS, Curve, Population, frequencies
from neurospec.lab.recording import Grating, Recorder, first_harmonic
from neurospec.model import Model
from neurospec.operators.spaces import Space
from neurospec.solvers.settings import shows_settings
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
    """The tuning curves and indices that `probe` measures. Every array has the units first.

    Attributes:
        node: the node that was probed.
        units: the index of each unit in the flattened node.
        harmonics: for each unit, the response that its curves show. It is "F1" for the amplitude of the modulation, or
            "F0" for the mean response minus the spontaneous one.
        spontaneous: each unit's response to the blank background.
        gratings: the "frequency" and the "orientation" that each unit was shown, while other things were varied.
        curves: the tuning curve of each measure, by the measure's name.
        indices: each index by name, such as "c50". An index that a unit's curve does not define is NaN.
        responsive: the number of the node's units that respond to any grating of the first search.
        images: the number of images that were simulated.
    """

    node: str
    units: np.ndarray
    harmonics: list[str]
    spontaneous: np.ndarray
    gratings: dict[str, np.ndarray]
    curves: dict[str, Curve]
    indices: dict[str, np.ndarray]
    responsive: int
    images: int


@shows_settings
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
    backend: str | Backend = "numpy",
    precision: str | None = None,
    **settings: Any,
) -> Tuning:
    """Measure the tuning of a model's units with gratings, as an electrophysiologist measures cells.

    The probe finds the best grating for each unit, and then varies one property of that grating at a time.

    Args:
        model: any model that takes images.
        node: a node, or `node.variable`. By default it is the one that the spec's observer judges, or else the last.
        measures: any of "orientation", "frequency", "contrast", "modulation", "size", "cross_orientation" and
            "surround". By default, all are run.
        units: the indices of the units in the flattened node. By default, the probe takes the unit near the centre
            that is driven most.
        sample: in place of `units`, the number of responsive units to draw at random from near the centre.
        frequency: the grating's frequency in cycles a degree, to use in place of each unit's best.
        orientation: the grating's orientation in degrees, to use in place of each unit's best.
        contrast: the grating's contrast, for the measures that do not set their own.
        background: the mean luminance, relative to white.
        drift: a temporal frequency in Hz, at which the grating drifts. By default, the model is taken to its steady
            state at each phase.
        phases: the number of phases in one cycle. A drifting grating has at least 32.
        seed: the seed for the sample.
        advance: a function that is called with the number of images just simulated, to show progress.
        backend: the backend that runs the simulations, as in `Model.simulate`.
        precision: "single" or "double". By default, the backend chooses.
        method, step, tolerance, threads, compile: the solvers' settings, as in `Model.simulate`.

    Returns:
        The curves and the indices of each unit.

    Example:
        >>> import neurospec
        >>> model = neurospec.load("retina_v1_dn")
        >>> found = neurospec.lab.probe(model, "v1", "orientation", frequency=8, orientation=90)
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
    node, settings = node or judged_node(model), settings | {"backend": backend, "precision": precision}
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
