"""Total correlation along a model's layers and in time, in bits a coefficient."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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
from neurospec.engine.backend import Backend
from neurospec.errors import InputError, NumericalError
from neurospec.information import Estimate
from neurospec.information.rbig.total import require_method
from neurospec.operators.spaces import Image, Pyramid, Space, Units
from neurospec.solvers.settings import shows_settings

SAMPLES = 25_000
MOMENTS = 8
NEARLY_SINGULAR = "A dense window of a pyramid is nearly singular: after a nonlinear node, the truth may be far more."


@dataclass(frozen=True)
class Redundancy:
    """The total correlation in one window of one node, divided by the number of coefficients in the window.

    Attributes:
        node: the node's name. For a colour model, the channel follows it in brackets.
        window: the window. It is None for a plain list of units, which is taken whole.
        coefficients: the number of units in the window.
        per_coefficient: the estimate, which is a lower bound. It is None if the estimator refused the node.
        resampled: the groups that were left out in turn for the standard error, such as "8 scenes".
        white_noise: the same estimate with white noise as the stimulus, if it was measured.
        time: the time, in a time course. It is None for a steady state.
        note: why an estimate is missing, or a warning about one. It is often empty.
    """

    node: str
    window: Window | None
    coefficients: int
    per_coefficient: Estimate | None
    resampled: str
    white_noise: Estimate | None = None
    time: float | None = None
    note: str = ""

    @property
    def above_white_noise(self) -> Estimate | None:
        """`per_coefficient` minus `white_noise`, which is what the scenes add to the model's own redundancy."""
        if self.per_coefficient is None or self.white_noise is None:
            return None
        # Noise has no scenes to leave out, so its error enters as a fixed part, and pairing by scenes is kept.
        scenes, noise = self.per_coefficient, self.white_noise
        replicates = None if scenes.replicates is None else scenes.replicates - noise.nats
        return replace(scenes - replace(noise, pairing=None), replicates=replicates, pairing=scenes.pairing)


@shows_settings
def along_layers(
    source: Source,
    stimuli: Any = None,
    nodes: str | Sequence[str] | None = None,
    windows: Window | Sequence[Window] | None = None,
    *,
    samples: int = SAMPLES,
    white_noise: bool = True,
    method: str = "rbig",
    seed: int = 0,
    groups: ArrayLike | None = None,
    channel: str | None = None,
    dequantise: bool = True,
    advance: Advance = None,
    backend: str | Backend | None = None,
    precision: str | None = None,
    scheduler: Any = None,
    **settings: Any,
) -> list[Redundancy]:
    """Estimate how much total correlation is left at each node, from one run of the model.

    A window slides over each patch, and each of its positions gives one sample.

    Args:
        source: a model, or a result of one that holds the nodes.
        stimuli: for a model, `model.stimuli(...)` or an array with samples first. A result takes none.
        nodes: the nodes to measure. By default, every node that has more than one unit.
        windows: one window or several. By default, the one that `usual_window` gives.
        samples: about how many samples to take for each estimate, over all the patches.
        white_noise: whether to measure each window with white noise as the stimulus too.
        method: the estimator, as for `information.total_correlation`: "rbig", "linear" or "published".
        seed: fixes which samples are taken, any noise in the model, and the resampling.
        groups: the scene of each stimulus, for the standard errors. Patches of images know their own.
        channel: which channel of a colour model to measure. By default, each node's first.
        dequantise: whether to move each pixel to a random value within its quantisation step first.
        advance: a function that is called with each share of the work as it is done, in thousandths.
        backend: as for `Model.stream`. By default, NumPy.
        precision: "single" or "double". By default, the backend's own.
        scheduler: a Dask scheduler to run the model on, as for `Model.stream`.
        **settings: the solver's `step`, `tolerance`, `threads` and `compile`, as for `Model.stream`.

    Returns:
        A row for each window and node. A node that the estimator refuses has no value, and a note that says why.

    Example:
        >>> from neurospec import load
        >>> model = load("three_pixel")
        >>> for row in along_layers(model, model.stimuli(count=500), ["luminance", "dn"], white_noise=False):
        ...     print(f"{row.node}: {row.per_coefficient.bits:.0f} bits for each of {row.coefficients} units")
        luminance: 2 bits for each of 3 units
        dn: 0 bits for each of 3 units
    """
    settings |= {"backend": backend, "precision": precision, "scheduler": scheduler}
    settings |= {"seed": seed, "channel": channel, "dequantise": dequantise}
    responses = Responses(source, stimuli, nodes, groups=groups, **settings)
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
        noise = _measure(_to_white_noise(source, responses, names, settings), cases, samples, method, step)
    except (InputError, NumericalError) as error:
        return [replace(row, note=f"{row.note} No value for white noise: {error}".strip()) for row in rows]
    return [
        replace(row, white_noise=other.per_coefficient, note=f"{row.note} {_noise_note(other)}".strip())
        for row, other in zip(rows, noise, strict=True)
    ]


@shows_settings
def in_time(
    source: Source,
    stimuli: Any = None,
    nodes: str | Sequence[str] | None = None,
    time: float | Sequence[float] | None = None,
    window: Window | None = None,
    *,
    samples: int = SAMPLES,
    method: str = "rbig",
    seed: int = 0,
    groups: ArrayLike | None = None,
    channel: str | None = None,
    dequantise: bool = True,
    advance: Advance = None,
    backend: str | Backend | None = None,
    precision: str | None = None,
    scheduler: Any = None,
    **settings: Any,
) -> list[Redundancy]:
    """Estimate the total correlation of dynamical nodes at several times on the way to the steady state.

    Every time is measured at the same windows, so `since_start` can pair the estimates.

    Args:
        source: a model, or a result that holds a time course of the nodes.
        stimuli: for a model, `model.stimuli(...)` or an array with samples first. A result takes none.
        nodes: the nodes to measure. By default, every node that has a time course.
        time: for a model, a list of times, or a duration. A duration stands for 0 and eight more times, each twice
            the one before, ending at that duration.
        window: the window that slides over each patch. By default, the one that `usual_window` gives.
        samples: about how many samples to take for each estimate, over all the patches.
        method: the estimator, as for `information.total_correlation`: "rbig", "linear" or "published".
        seed: fixes which samples are taken, any noise in the model, and the resampling.
        groups: the scene of each stimulus, for the standard errors. Patches of images know their own.
        channel: which channel of a colour model to measure. By default, each node's first.
        dequantise: whether to move each pixel to a random value within its quantisation step first.
        advance: a function that is called with each share of the work as it is done, in thousandths.
        backend: as for `Model.stream`. By default, NumPy.
        precision: "single" or "double". By default, the backend's own.
        scheduler: a Dask scheduler to run the model on, as for `Model.stream`.
        **settings: the solver's `step`, `tolerance`, `threads` and `compile`, as for `Model.stream`.

    Returns:
        A row for each node and time.

    Example:
        Each unit starts with its own input, and then takes in its neighbour's.

        >>> from neurospec import loads
        >>> model = loads(r'''
        ... inputs.r.shape = [2]
        ... [nodes.n]
        ... equations = "dx/dt = r - x + 0.5 * (W @ x)\\nout = x"
        ... operators.W = { type = "matrix", values = [[0, 1], [1, 0]] }
        ... ''')
        >>> noise = np.random.default_rng(0).standard_normal((2000, 2))
        >>> for row in in_time(model, noise, "n", [0.1, 20]):
        ...     print(f"t = {row.time}: {row.coefficients * row.per_coefficient.bits:z.1f} bits in all")
        t = 0.1: 0.0 bits in all
        t = 20.0: 0.7 bits in all
    """
    if isinstance(time, int | float) and 0 < time < math.inf:
        time = [0, *(time * 0.5 ** np.arange(MOMENTS)[::-1])]
    settings |= {"time": time, "backend": backend, "precision": precision, "scheduler": scheduler}
    responses = Responses(
        source, stimuli, nodes, seed=seed, groups=groups, channel=channel, dequantise=dequantise, **settings
    )
    timed = [name for name in responses.spaces if name in responses.timed]
    if not timed:
        raise InputError("There is no time course: give a time, or a result that was simulated with one.")
    window = window or usual_window(responses.spaces)
    cases = [(name, _window_in(responses, name, window)) for name in timed]
    return _measure(responses, cases, samples, method, _Steps(advance, passes=1))


def since_start(rows: Sequence[Redundancy]) -> list[Estimate | None]:
    """Find how far each row of a time course has changed since its node's first time.

    The differences are paired, so they are far more precise than the values themselves. Each is a difference of two
    lower bounds, and so is only nominal.

    Args:
        rows: the result of `in_time`.

    Returns:
        The change for each row, for each coefficient. It is None where either estimate is missing.

    Example:
        >>> rows = [Redundancy("n", None, 2, Estimate(nats, 0), "rows", time=t) for t, nats in [(0, 1.0), (5, 0.25)]]
        >>> [change.nats for change in since_start(rows)]
        [0.0, -0.75]
    """
    starts = {row.node: row.per_coefficient for row in reversed(rows)}
    return [less(row.per_coefficient, starts[row.node]) for row in rows]


def less(first: Estimate | None, second: Estimate | None) -> Estimate | None:
    """Subtract one estimate from another, where either may be missing.

    Args:
        first: an estimate, or None.
        second: the estimate to subtract, or None.

    Returns:
        The difference, or None if either is None.

    Example:
        >>> less(Estimate(3.0, 0), Estimate(1.0, 0)).nats, less(Estimate(3.0, 0), None)
        (2.0, None)
    """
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
    """Choose the default window for a set of nodes.

    If any node is a pyramid, it is the smallest sparse window that fits the coarsest scale. Otherwise it is dense, and
    10 pixels a side if the images allow. The bits for each coefficient grow with the window. So if a node is a plain
    list of units, the dense window has about as many pixels as that list has units, up to 20 a side.

    Args:
        spaces: the shape of each node, from `model.spaces(nodes)`.

    Returns:
        The window.

    Example:
        >>> from neurospec import load
        >>> print(usual_window(load("retina_v1_dn").spaces(["luminance", "v1"])))
        sparse 12 px
    """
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
    shape = (responses.image.rows, responses.image.columns) if responses.image else None
    noise = model.stimuli("white_noise", responses.count, responses.seed, shape=shape)
    return Responses(model, noise, nodes, **options)


def _noise_note(row: Redundancy) -> str:
    return "" if row.per_coefficient else f"No value for white noise: {row.note}"
