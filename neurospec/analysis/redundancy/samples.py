"""Tables of samples, cut from a model's responses as they stream past, or from a saved result."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurospec.delta_t.stimuli import (
    continuous,
    corners_of,
    find_groups,
    first_visits,
    is_quantised,
    origin_of,
)
from neurospec.errors import InputError, suggestion
from neurospec.information import Estimate
from neurospec.information.estimate import generator
from neurospec.memory import require_memory
from neurospec.model import loads
from neurospec.operators.spaces import Image, Layout, Pyramid, Space, coordinate
from neurospec.simulation.result import Result
from neurospec.simulation.simulator import Simulator
from neurospec.simulation.units import nodes_to_pool, unit_mismatch_in

Source = Simulator | Result
Advance = Callable[[int], None] | None
COMPILE_ABOVE = 3e7  # values, over all samples: a shorter run cannot repay the compiler's start
TIME_COURSE_EFFORT = 30  # about how many steady states a time course costs
PLACE = ("band", "scale", "row", "column")
WINDOWS_A_PATCH = 4
AT_ONCE = 2**20  # values
POINT_MASS = 0.02  # the share of a unit's responses at one value, above which it is more than rounding


@dataclass(frozen=True, eq=False)
class Table:
    values: np.ndarray  # (sample, column), or (sample, time, column)
    groups: np.ndarray


@dataclass(frozen=True, eq=False)
class Cut:
    """Each row of `units` lists the units of a node that make one sample."""

    node: str
    units: np.ndarray


class Responses:
    """Some nodes' responses to stimuli, or those that a result holds. By default, every node's.

    A result from quantised pixels is simulated again with them dequantised. That needs its image files.
    """

    def __init__(
        self,
        source: Source,
        stimuli: Any = None,
        nodes: str | Sequence[str] | None = None,
        *,
        seed: int = 0,
        groups: ArrayLike | None = None,
        channel: str | None = None,
        dequantise: bool = True,
        **settings: Any,
    ) -> None:
        wanted = [nodes] if isinstance(nodes, str) else list(nodes or ())
        self.seed, self.channel = seed, channel
        settings = {name: value for name, value in settings.items() if value is not None}
        self.blocks: Iterable[Result]
        layouts: list[Layout]
        if isinstance(source, Result):
            source.require_no_trials()
            if stimuli is not None or settings:
                raise InputError("A result has its own stimuli, times and settings, so it takes no others.")
            for name in set(wanted) - set(source):
                raise InputError(f"The result holds no {name!r}.{suggestion(name, source)}")
            if dequantise and is_quantised(source):
                source, stimuli = model_of(source), source
                wanted = wanted or nodes_to_pool(source, stimuli, (), stimuli.times, among=list(stimuli))
                settings = {"time": stimuli.times} if any(map(stimuli.is_timed, wanted)) else {}
        if isinstance(source, Result):
            if unit_mismatch_in(source):
                wanted = nodes_to_pool(model_of(source), source, wanted, source.times, among=list(source))
            self.spaces = {name: source.spaces[name] for name in wanted or source}
            self.blocks, self.count, times, origin = [source], source.count, source.times, source.origin
            self.timed = set(filter(source.is_timed, self.spaces))
            shape = source.attrs.get("stimuli", {}).get("shape")
            layouts = [Image(*shape)] if shape else [space.layout for space in source.spaces.values()]
        else:
            given, origin = stimuli, origin_of(stimuli)
            if dequantise:
                stimuli = continuous(source, stimuli, seed, groups)
            source.require_stills(stimuli if isinstance(given, Result) else given)  # a result runs again
            wanted = nodes_to_pool(source, stimuli, wanted, settings.get("time"))
            if "trials" in settings:
                raise InputError("Trials of one sample are not independent samples. Take more samples instead.")
            run = source.stream(stimuli, wanted, seed=seed, **settings)
            if "compile" not in settings:
                effort = 1 if run.plan.times is None else TIME_COURSE_EFFORT
                run = run.with_settings(compile=len(run) * run.plan.largest_field * effort > COMPILE_ABOVE or "long")
            self.spaces = {name: run.plan.spaces[name] for name in run.plan.keep}
            self.blocks, self.count, times = run, len(run), run.plan.times
            self.timed = set(filter(run.plan.is_timed, self.spaces))
            layouts = [space.layout for space in run.feed.spaces.values()]
        images = (x.image if isinstance(x, Pyramid) else x for x in layouts if isinstance(x, Image | Pyramid))
        self.image = next(images, None)  # the size of the stimuli
        self.times: list[float] = [] if times is None else times.tolist()
        self.corners = corners_of(source if isinstance(source, Result) else given, self.count)
        self.groups = find_groups(self.count, origin, groups)

    def channel_of(self, node: str) -> int:
        """The first channel, unless one was named."""
        names = [str(name) for name in self.spaces[node].channels]
        if self.channel is None or (not names and any(space.channels for space in self.spaces.values())):
            return 0
        if self.channel not in names:
            raise InputError(f"{node!r} has no channel {self.channel!r}.{suggestion(self.channel, names)}")
        return names.index(self.channel)

    def label(self, node: str) -> str:
        channels = self.spaces[node].channels
        return f"{node}[{channels[self.channel_of(node)]}]" if channels else node

    def require_steady(self) -> None:
        for name in self.timed:
            raise InputError(f"{name!r} is a time course here. This measure needs steady states.")

    def gather(self, cuts: Sequence[Cut], samples: int, advance: Advance = None) -> list[Table]:
        """About `samples` rows of each cut, as many from each patch, and spread evenly over it.

        The choice rests on the seed and the sizes alone, so that two models are sampled at the same places.
        Where patches overlap, a place in a scene is used once.
        """
        if samples < 1:
            raise InputError(f"The number of samples must be positive, not {samples}.")
        phases = generator(self.seed).random((self.count, 1))
        each = [min(len(cut.units), -(-samples // self.count)) for cut in cuts]
        moments = [() if cut.node not in self.timed else (len(self.times),) for cut in cuts]
        shapes = [(self.count, k, *t, cut.units.shape[1]) for cut, k, t in zip(cuts, each, moments, strict=True)]
        require_memory({"the samples": 8 * sum(int(np.prod(s)) for s in shapes)}, "Take fewer, or smaller windows.")
        units = [cut.units + self.channel_of(cut.node) * self.spaces[cut.node].layout.size for cut in cuts]
        picks = [((phases + np.arange(k)) * len(u) / k).astype(np.int32) for u, k in zip(units, each, strict=True)]
        tables, first = [np.empty(0)] * len(cuts), 0
        for block in self.blocks:
            rows, patch = slice(first, first + block.count), np.arange(block.count)[:, None, None]
            for i, cut in enumerate(cuts):
                chosen = units[i][picks[i][rows]]
                field = block.arrays[cut.node].reshape(block.count, *moments[i], -1)
                tables[i] = tables[i] if first else np.empty(shapes[i], field.dtype)
                tables[i][rows] = field[patch, :, chosen].swapaxes(2, 3) if moments[i] else field[patch, chosen]
            first += block.count
            if advance:
                advance(block.count)
        gathered = []
        for cut in cuts:
            is_new = self._first_visits(self.spaces[cut.node].layout, cut.units[:, 0], picks.pop(0))
            gathered.append(Table(_kept(tables.pop(0), is_new), self.groups.labels.repeat(is_new.sum(axis=1))))
        return gathered

    def _first_visits(self, layout: Layout, units: np.ndarray, picks: np.ndarray) -> np.ndarray:
        """For the picks (patch, window) of units. In a pyramid, places nearer than the coarsest samples are one."""
        kind, down, across, step = units, np.zeros_like(units), np.zeros_like(units), 1
        if isinstance(layout, Image):
            kind, (down, across) = np.zeros_like(units), np.divmod(units, layout.columns)
        elif isinstance(layout, Pyramid):
            kind, scale, row, column = (np.take(coordinate(layout, axis), units).astype(int) for axis in PLACE)  # type: ignore[arg-type]
            zoom, step = 2 ** np.maximum(scale - bool(layout.orientations), 0), 2 ** (layout.scales - 1)
            down, across = zoom * row, zoom * column
        # Patches overlap only within a scene, so a few scenes at a time keep the memory small.
        is_new, order = np.empty(picks.shape, bool), np.argsort(self.corners[0], kind="stable")
        starts = np.searchsorted(self.corners[0, order], self.corners[0, order[:: 1 + AT_ONCE // picks.shape[1]]])
        for patches in np.split(order, np.unique(starts)[1:]):
            (scene, top, left), own = self.corners[:, patches, None], picks[patches]
            places = np.broadcast_arrays(scene, kind[own], (top + down[own]) // step, (left + across[own]) // step)
            is_new[patches] = first_visits(np.reshape(places, (4, -1))).reshape(own.shape)
        return is_new


def _kept(table: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """`table[is_kept]` in the table's own memory, since there may not be room for two."""
    rows, chosen = table.reshape(is_kept.size, *table.shape[2:]), np.flatnonzero(is_kept)
    for start in range(0, len(chosen), count := 1 + AT_ONCE // rows[0].size):
        rows[start : min(start + count, len(chosen))] = rows[chosen[start : start + count]]
    return rows[: len(chosen)]


def model_of(source: Source) -> Simulator:
    return loads(source.attrs["spec"]) if isinstance(source, Result) else source


def patches_needed(spaces: Mapping[str, Space], samples: int) -> int:
    """A few windows of one patch are nearly as good as separate patches, but a list of units is a single window."""
    slides = all(isinstance(space.layout, Image | Pyramid) for space in spaces.values())
    return -(-samples // WINDOWS_A_PATCH) if slides else samples


def without_point_masses(values: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """Rank the units that often rest at one value, as a sparse code's do, with ties in random order.

    Such ranks determine the responses and add only independent noise, so they share exactly the same information.
    Also gives the share of all responses that were at such a value.
    """
    count = len(values)
    some = np.sort(values[:: 1 + count // 2000], axis=0)
    lag = max(2, round(POINT_MASS * len(some)))
    units = np.flatnonzero((some[lag:] == some[:-lag]).any(axis=0))
    if not len(units) or (values == values[0]).all():  # a constant is left for the estimator to refuse
        return values, 0.0
    values, rng, resting = values.astype(float), generator(seed + 1), 0
    for unit in units:
        resting += np.unique(values[:, unit], return_counts=True)[1].max()
        values[np.lexsort((rng.random(count), values[:, unit])), unit] = np.arange(count) + rng.random(count)
    return values, resting / values.size


def as_dict(record: Any) -> dict[str, Any]:
    """A record's fields, as data fit for JSON."""
    return {name: value.as_dict() if hasattr(value, "as_dict") else value for name, value in vars(record).items()}


def attempt(measure: Callable[..., Estimate], *arguments: Any, **options: Any) -> tuple[Estimate | None, str]:
    """An estimate, or why there is none. One refusal should not cost the other rows of a long table."""
    try:
        return measure(*arguments, **options), ""
    except InputError as error:
        return None, str(error)
