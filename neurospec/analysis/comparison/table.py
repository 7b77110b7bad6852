"""Two or more nodes, of one spec or of several, side by side on the same stimuli."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.analysis.comparison.candidates import Candidate, Named, blaming, candidates
from neurospec.analysis.comparison.mismatch import Mismatch, band_starts, band_sums, mismatch
from neurospec.calculus.stability import Stability
from neurospec.delta_t.stimuli import find_groups
from neurospec.errors import InputError
from neurospec.operators.spaces import Image, Space
from neurospec.simulation.run import Run
from neurospec.simulation.units import nodes_to_pool
from neurospec.symbolic import primitives as p

BLOCK_VALUES = 2**18
NEGLIGIBLE = 1e-8  # of the mean energy: below this, a reference response is rounding error


@dataclass(frozen=True)
class Row:
    mismatch: Mismatch
    rescaled: Mismatch  # after the best gain for each band, which is the freedom that the null has
    negative_share: float | None  # of the states, if the node has any
    stability: Stability | None


@dataclass(frozen=True)
class Comparison:
    rows: Mapping[str, Row]  # by label, the reference first
    null: Mismatch | None  # None if no input of the reference has its output's shape
    null_formula: str
    space: Space
    count: int
    blank: int  # samples left out of every mismatch, since the reference does not respond to them

    @property
    def reference(self) -> str:
        return next(iter(self.rows))


def compare(
    named: Named | Sequence[Named],
    stimuli: Any = None,
    *,
    equal_bands: bool = False,
    stability_samples: int = 2,
    on_step: Callable[[int], None] | None = None,
    **options: Any,
) -> Comparison:
    """Measure each candidate against the first.

    Args:
        named: as `candidates` takes them.
        stimuli: as `simulate` takes them.
        equal_bands: scale each band to the same mean amplitude first. Otherwise the coarse ones dominate.
        stability_samples: at how many of the first samples to find the leading eigenvalue.
        options: those of `simulate`.

    >>> found = compare("three_pixel", [[0.2, 0.3, 0.5], [0.9, 0.4, 0.1]])
    >>> found.rows["three_pixel:wc"].mismatch.mean > found.null.mean
    True
    """
    entries = candidates(named)
    reference = entries[0]
    runs = [_run(entry, stimuli, options) for entry in entries]
    for entry in entries:
        with blaming(entry):
            entry.model.require_stills(stimuli)
            nodes_to_pool(entry.model, stimuli, [entry.node], options.get("time"))
    space = runs[0].plan.spaces[reference.node]
    for entry, run in zip(entries, runs, strict=True):
        if (other := run.plan.spaces[entry.node]).user_shape != space.user_shape:
            raise InputError(
                f"{reference.label} gives {space} and {entry.label} gives {other}: they cannot be compared."
            )
    source, energy, null_formula = _null_parts(reference, runs[0])
    pictures = [name for name, given in runs[0].feed.spaces.items() if isinstance(given.layout, Image)]
    runs[0] = _run(reference, stimuli, options, [name for name in (source, energy, *pictures) if name])
    starts, size = band_starts(space), max(1, BLOCK_VALUES // space.size)
    sums: list[list[np.ndarray]] = [[] for _ in range(len(entries) + 1)]
    negative, is_uniform = np.zeros((len(entries), 2), int), []
    for blocks in zip(*(_in_blocks(entry, run, size) for entry, run in zip(entries, runs, strict=True)), strict=True):
        own = blocks[0]
        responses = [block[entry.node] for entry, block in zip(entries, blocks, strict=True)]
        responses += [np.sign(own[source]) * np.abs(own[energy])] if source else []
        for collected, response in zip(sums, responses, strict=False):
            collected.append(band_sums(response, own[reference.node], starts))
        for counts, entry, block in zip(negative, entries, blocks, strict=True):
            for state in _states(entry):
                counts += np.count_nonzero(block[state] < 0), block[state].size
        flat = [np.ptp(own[name], axis=1) == 0 for name in pictures]
        is_uniform.append(np.all(flat, axis=0) if flat else np.zeros(len(responses[0]), bool))
        if on_step:
            on_step(len(responses[0]))

    energies = np.concatenate(sums[0])[:, 1].sum(axis=1)
    counted = (energies > NEGLIGIBLE * energies.mean()) & ~np.concatenate(is_uniform)
    if not counted.any():
        raise InputError(f"Mismatch is relative to {reference.label}, and these stimuli are all blank to it.")

    sizes, groups = np.diff(starts, append=space.size), find_groups(len(counted), runs[0].feed.origin).labels[counted]

    def measured(index: int, rescale: bool) -> Mismatch:
        return mismatch(np.concatenate(sums[index])[counted], sizes, groups, equal_bands, rescale)

    rows = {
        entry.label: Row(
            measured(index, rescale=False),
            measured(index, rescale=True),
            float(negative[index, 0] / negative[index, 1]) if negative[index, 1] else None,
            _stability(entry, run, stability_samples),
        )
        for index, (entry, run) in enumerate(zip(entries, runs, strict=True))
    }
    null = measured(-1, rescale=True) if source else None
    return Comparison(rows, null, null_formula, space, len(counted), int((~counted).sum()))


def _states(entry: Candidate) -> list[str]:
    return [f"{entry.node}.{state}" for state in entry.model.graph.node(entry.node).states]


def _run(entry: Candidate, stimuli: Any, options: Mapping[str, Any], also: Sequence[str] = ()) -> Run:
    with blaming(entry):
        return entry.model.stream(stimuli, [entry.node, *_states(entry), *also], **options)


def _null_parts(reference: Candidate, run: Run) -> tuple[str, str, str]:
    """The input whose sign the null takes, the field that is its energy, and both in words.

    The energy is the reference's first variable that is a function of each unit's own input, or else that input.
    """
    node, spaces = reference.model.graph.node(reference.node), run.plan.spaces
    for symbol, source in node.inputs.items():
        if spaces[source].shape != spaces[node.name].shape:
            continue
        for name in node.variables:
            written = node.inlined(name)
            varying = written.free_symbols & {*node.inputs, *node.states}
            if varying == {symbol} and not written.has(p.Apply):
                return source, f"{node.name}.{name}", f"gain * sign({symbol}) * {name}"
        return source, source, f"gain * {symbol}"
    return "", "", ""


def _in_blocks(entry: Candidate, run: Run, size: int) -> Iterator[dict[str, np.ndarray]]:
    """Flat samples, `size` at a time, whatever the size of the run's own blocks."""
    left: dict[str, np.ndarray] = {}
    with blaming(entry):
        for result in run:
            fresh = {name: values.reshape(result.count, -1) for name, values in result.arrays.items()}
            left = {name: np.concatenate([left[name], fresh[name]]) for name in fresh} if left else fresh
            while len(left[entry.node]) >= size:
                yield {name: values[:size] for name, values in left.items()}
                left = {name: values[size:] for name, values in left.items()}
    if len(left[entry.node]):
        yield left


def _stability(entry: Candidate, run: Run, count: int) -> Stability | None:
    if count < 1 or not _states(entry) or entry.model.graph.node(entry.node).draws:
        return None
    block = next(run.feed.blocks(count))
    first = {name: values.reshape(-1, *run.feed.spaces[name].user_shape) for name, values in block.items()}
    with blaming(entry):
        return entry.model.stability(entry.node, first, count=1)
