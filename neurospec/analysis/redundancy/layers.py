"""Total correlation along a model's layers and in time, in bits a coefficient."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurospec import information
from neurospec.analysis.redundancy.samples import (
    Advance,
    Cut,
    Responses,
    Source,
    attempt,
    model_of,
    without_point_masses,
)
from neurospec.analysis.windows import Window
from neurospec.errors import InputError, NumericalError
from neurospec.information import Estimate
from neurospec.information.rbig.total import require_method
from neurospec.operators.spaces import Image, Pyramid, Space, Units

SAMPLES = 25_000
MOMENTS = 8
NEARLY_SINGULAR = "A dense window of a pyramid is nearly singular: after a nonlinear node, the truth may be far more."


@dataclass(frozen=True)
class Redundancy:
    """The total correlation in one node's window, for each coefficient. Where there is none, `note` says why."""

    node: str
    window: Window | None  # None for a list of units, which is taken whole
    coefficients: int
    per_coefficient: Estimate | None
    resampled: str
    white_noise: Estimate | None = None
    time: float | None = None
    note: str = ""

    @property
    def above_white_noise(self) -> Estimate | None:
        """What the scenes add to the redundancy that the model itself puts into a window."""
        if self.per_coefficient is None or self.white_noise is None:
            return None
        # Noise has no scenes to leave out, so its error enters as a fixed part, and pairing by scenes is kept.
        scenes, noise = self.per_coefficient, self.white_noise
        replicates = None if scenes.replicates is None else scenes.replicates - noise.nats
        return replace(scenes - replace(noise, pairing=None), replicates=replicates, pairing=scenes.pairing)


def along_layers(
    source: Source,
    stimuli: Any = None,
    nodes: str | Sequence[str] | None = None,
    windows: Window | Sequence[Window] | None = None,
    *,
    samples: int = SAMPLES,
    white_noise: bool = True,
    method: str = "rbig",
    advance: Advance = None,
    **options: Any,
) -> list[Redundancy]:
    """A row for each window and node, from one run of the model.

    Args:
        source: a model, or a result that holds the nodes.
        samples: about how many windows to take, over all the patches.
        white_noise: also measure each window's response to white noise.
        method: that of `information.total_correlation`.
        advance: called with each share of the work as it is done, in thousandths.
        options: seed, groups, channel, dequantise, and the options of `model.stream`.
    """
    responses = Responses(source, stimuli, nodes, **options)
    responses.require_steady()
    names = [name for name, space in responses.spaces.items() if nodes or space.layout.size > 1]
    if not names:
        raise InputError("Total correlation needs a node with at least 2 units.")
    chosen = [windows] if isinstance(windows, Window) else list(windows or [usual_window(responses.spaces)])
    cases = list(dict.fromkeys((name, _window_in(responses, name, window)) for window in chosen for name in names))
    step = _Steps(advance, passes=1 + white_noise)
    rows = _measure(responses, cases, samples, method, step)
    if not white_noise:
        return rows
    try:
        noise = _measure(_to_white_noise(source, responses, names, options), cases, samples, method, step)
    except (InputError, NumericalError) as error:
        return [replace(row, note=f"{row.note} No value for white noise: {error}".strip()) for row in rows]
    return [
        replace(row, white_noise=other.per_coefficient, note=f"{row.note} {_noise_note(other)}".strip())
        for row, other in zip(rows, noise, strict=True)
    ]


def in_time(
    source: Source,
    stimuli: Any = None,
    nodes: str | Sequence[str] | None = None,
    time: float | Sequence[float] | None = None,
    window: Window | None = None,
    *,
    samples: int = SAMPLES,
    method: str = "rbig",
    advance: Advance = None,
    **options: Any,
) -> list[Redundancy]:
    """A row for each time, all at the same windows. A duration stands for 0 and eight times that double up to it."""
    if isinstance(time, int | float) and 0 < time < math.inf:
        time = [0, *(time * 0.5 ** np.arange(MOMENTS)[::-1])]
    if time is not None:
        options["time"] = time
    responses = Responses(source, stimuli, nodes, **options)
    timed = [name for name in responses.spaces if name in responses.timed]
    if not timed:
        raise InputError("There is no time course: give a time, or a result that was simulated with one.")
    window = window or usual_window(responses.spaces)
    cases = [(name, _window_in(responses, name, window)) for name in timed]
    return _measure(responses, cases, samples, method, _Steps(advance, passes=1))


def since_start(rows: Sequence[Redundancy]) -> list[Estimate | None]:
    """Each row's paired change from its node's first time, which is far more precise than either value."""
    starts = {row.node: row.per_coefficient for row in reversed(rows)}
    return [less(row.per_coefficient, starts[row.node]) for row in rows]


def less(first: Estimate | None, second: Estimate | None) -> Estimate | None:
    """The difference, or None if either side has no estimate."""
    return first and second and first - second


class _Steps:
    """Reports progress in thousandths. Each pass is half simulation and half estimation."""

    def __init__(self, advance: Advance, passes: int) -> None:
        self.advance, self.scale, self.done = advance, 500 / passes, 0.0

    def __call__(self, share: float) -> None:
        before, self.done = round(self.done), self.done + share * self.scale
        if self.advance:
            self.advance(round(self.done) - before)


def usual_window(spaces: Mapping[str, Space]) -> Window:
    """Sparse if there is a pyramid. Bits a coefficient grow with the window, so it matches a list of units in size."""
    layouts = [space.layout for space in spaces.values()]
    if scales := [x.scales for x in layouts if isinstance(x, Pyramid)]:
        return Window("sparse", 3 * 2 ** (max(scales) - 1))
    images = [x for x in layouts if isinstance(x, Image)]
    side = max((math.isqrt(x.size) for x in layouts if isinstance(x, Units)), default=Window().size)
    return Window("dense", max(2, min(side, 20, *(min(image.rows, image.columns) for image in images))))


def _window_in(responses: Responses, node: str, window: Window) -> Window | None:
    return window if isinstance(responses.spaces[node].layout, Image | Pyramid) else None


def _measure(
    responses: Responses, cases: list[tuple[str, Window | None]], samples: int, method: str, step: _Steps
) -> list[Redundancy]:
    require_method(method, ["rbig", "linear", "published"])
    cuts = [Cut(name, (window or Window()).units(responses.spaces[name].layout)) for name, window in cases]
    tables = responses.gather(cuts, samples, lambda done: step(done / responses.count))
    rows = []
    for (name, window), table in zip(cases, tables, strict=True):
        width, seed = table.values.shape[-1], responses.seed
        moments: Sequence[float | None] = responses.times if name in responses.timed else [None]
        for time, values in zip(moments, table.values.reshape(-1, len(moments), width).swapaxes(0, 1), strict=True):
            values, resting = without_point_masses(values, seed)
            total, note = attempt(information.total_correlation, values, method=method, seed=seed, groups=table.groups)
            if total and resting:
                note = f"{resting:.0%} of the responses are tied, and were ranked at random."
            elif total and window and window.kind == "dense" and isinstance(responses.spaces[name].layout, Pyramid):
                note = NEARLY_SINGULAR
            each = total and total / width
            rows.append(Redundancy(responses.label(name), window, width, each, str(responses.groups), None, time, note))
            step(1 / len(cases) / len(moments))
    if not any(row.per_coefficient for row in rows):
        raise InputError(f"{rows[0].node}: {rows[0].note}")
    return rows


def _to_white_noise(source: Source, responses: Responses, nodes: list[str], options: dict[str, Any]) -> Responses:
    model = model_of(source)
    shape = {"shape": (responses.image.rows, responses.image.columns)} if responses.image else {}
    noise = model.stimuli("white_noise", responses.count, responses.seed, **shape)
    return Responses(model, noise, nodes, **{key: value for key, value in options.items() if key != "groups"})


def _noise_note(row: Redundancy) -> str:
    return "" if row.per_coefficient else f"No value for white noise: {row.note}"
