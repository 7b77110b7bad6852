"""Two or more nodes, of one spec or of several, side by side on the same stimuli."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.analysis.comparison.candidates import Candidate, Named, blaming, candidates
from neurospec.analysis.comparison.mismatch import Mismatch, band_starts, band_sums, mismatch
from neurospec.calculus.stability import Stability
from neurospec.delta_t.stimuli import find_groups
from neurospec.engine.backend import Backend
from neurospec.errors import InputError
from neurospec.operators.spaces import Image, Space
from neurospec.simulation.run import Run
from neurospec.simulation.units import nodes_to_pool
from neurospec.solvers.settings import shows_settings
from neurospec.symbolic import primitives as p

BLOCK_VALUES = 2**18
NEGLIGIBLE = 1e-8  # of the mean energy: below this, a reference response is rounding error


@dataclass(frozen=True)
class Row:
    """What `compare` measured for one node.

    Attributes:
        mismatch: the relative squared error from the reference. It has a `mean` and a `standard_error`, and the arrays
            `by_sample` and `by_band`.
        rescaled: the same, after each band is multiplied by the gain that fits best. The null model has such gains too.
        negative_share: the fraction of the node's states that are below 0, or None if it has no states.
        stability: the leading eigenvalue at each of the first samples. It is None for a node with noise or without
            states, and if `stability_samples` was 0.
    """

    mismatch: Mismatch
    rescaled: Mismatch
    negative_share: float | None
    stability: Stability | None


@dataclass(frozen=True)
class Comparison:
    """Several nodes, each measured against the first.

    Attributes:
        rows: a `Row` for each node, by labels such as "three_pixel:wc". The reference comes first.
        null: the mismatch of the null model, in which units do not interact. It is None if no input of the reference
            has the shape of its output.
        null_formula: the null model's equation, as text.
        space: the layout of the responses.
        count: the number of samples that were run.
        blank: how many of them were left out of every mismatch, since they are uniform or the reference does not
            respond to them.
    """

    rows: Mapping[str, Row]
    null: Mismatch | None
    null_formula: str
    space: Space
    count: int
    blank: int

    @property
    def reference(self) -> str:
        """The label of the node that the others were measured against."""
        return next(iter(self.rows))


@shows_settings
def compare(
    named: Named | Sequence[Named],
    stimuli: Any = None,
    *,
    equal_bands: bool = False,
    stability_samples: int = 2,
    on_step: Callable[[int], None] | None = None,
    backend: str | Backend = "numpy",
    precision: str | None = None,
    seed: int = 0,
    **settings: Any,
) -> Comparison:
    """Run two or more nodes on the same stimuli, and measure how far each is from the first.

    Args:
        named: a list of nodes, of which the first is the reference. Each is "spec:node" or a pair `(model, node)`. A
            spec's name, its path or a model stands for its last node or, if it is given alone, for all its output
            nodes.
        stimuli: anything that `Model.simulate` takes.
        equal_bands: whether to scale each band to the same mean amplitude first. Otherwise the coarse bands dominate.
        stability_samples: how many of the first samples to test for stability.
        on_step: a function that is called with the number of samples in each finished block, to show progress.
        backend: the backend that runs the model, as in `Model.simulate`.
        precision: "single" or "double". By default, the backend's own.
        seed: the seed of any noise in the models.
        settings: the solver's `method`, `step`, `tolerance`, `threads` and `compile`, as in `Model.simulate`.

    Returns:
        A `Comparison`, with a row for each node and the mismatch of the null model.

    Example:
        >>> found = compare("three_pixel", [[0.2, 0.3, 0.5], [0.9, 0.4, 0.1]], compile=False)
        >>> found.reference, round(found.rows["three_pixel:wc"].mismatch.mean, 2)
        ('three_pixel:dn', 0.4)
    """
    time = settings.get("time")
    if settings.get("trials") not in (None, 1) or (time is not None and np.shape(time) != (1,)):
        raise InputError("A comparison needs one response to each sample, so it cannot take several trials or times.")
    entries, options = candidates(named), dict(settings, backend=backend, precision=precision, seed=seed)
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
