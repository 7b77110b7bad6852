"""What a model can be fitted to: efficiency, another node's responses, or opinion scores."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.analysis.comparison.mismatch import band_starts
from neurospec.analysis.fitting.data import (
    EXACTLY,
    PARTS,
    Change,
    Objective,
    Samples,
    Split,
    as_cases,
    entering,
    fixed_fields,
    moved_by,
    paired_changes,
)
from neurospec.analysis.fitting.entropy import pooled_entropy
from neurospec.analysis.quality import measure_pairs
from neurospec.analysis.quality_agreement import KINDS, LEAST_PAIRS, correlate
from neurospec.delta_t.nodes import FEWEST_SAMPLES
from neurospec.delta_t.stimuli import continuous
from neurospec.engine.loss import Loss
from neurospec.errors import InputError
from neurospec.information import Estimate
from neurospec.information.estimate import BIT
from neurospec.model import Model
from neurospec.operators.arrays import Array
from neurospec.stimuli import ReadOptions, ScoreList, read_scene, read_scores
from neurospec.symbolic.node import OUT
from neurospec.symbolic.signs import split_sign

COUPLED_SAMPLES = 48


@dataclass
class Efficiency(Objective):
    """The objective of removing as much redundancy as possible across one node: it maximises ΔT.

    The node's input must stay as it is, so only the node's own parameters may be free.

    Args:
        node: a node with one input. It must have no dynamics, or compute its output from a single state.
        stimuli: anything that `Model.simulate` takes. `fit` divides them into training and held-out scenes.

    Example:
        >>> from neurospec import load
        >>> print(Efficiency("dn", load("three_pixel").stimuli(count=2000)))
        reduce total correlation across dn
    """

    node: str
    stimuli: Any
    larger_is_better = True

    def __str__(self) -> str:
        return f"reduce total correlation across {self.node}"

    def prepare(self, model: Model, keys: Collection[str], held_out: float, seed: int) -> Loss:
        node, self.seed = model.graph.node(self.node), seed
        if len(node.inputs) != 1:
            raise InputError(f"ΔT is across a node with one input, and {self.node!r} has {len(node.inputs)}.")
        ((symbol, source),) = node.inputs.items()
        self.samples = Samples(model, continuous(model, self.stimuli, seed), [source, self.node], held_out, seed)
        self.split = self.samples.split
        self.split.require(FEWEST_SAMPLES, "ΔT")
        if earlier := moved_by(model, keys, [self.node], self.samples.arrays) - {self.node}:
            raise InputError(
                f"These parameters also change {', '.join(sorted(earlier))}, and so the input of {self.node!r}. "
                "A larger ΔT could then mean a more redundant input. Fit one node's parameters at a time."
            )
        fixed = fixed_fields(model, keys, [self.node], self.samples.of(PARTS[0]))
        starts, sign = band_starts(fixed.spaces[source]), split_sign(node.inlined(OUT), [symbol])
        # As in `delta_t`, a response sign(r)·x stands for the pair of sign and x, so a negative x gains nothing.
        is_signed = sign is not None and sign[0] == symbol
        sides = (fixed.arrays[source].reshape(fixed.count, -1) < 0) & is_signed

        def entropy(xp: Any, responses: Array) -> Array:
            return pooled_entropy(xp, responses.astype(float) * (1 - 2 * sides), starts, sides)

        def flat(xp: Any, fields: Mapping[str, Array]) -> Array:
            return fields[self.node].reshape(len(fields[self.node]), -1)

        return Loss(model.binder, as_cases(fixed), fixed.spaces, [self.node], flat, entropy, self.node, seed)

    def measure(self, model: Model) -> dict[str, Estimate]:
        options: dict[str, Any] = {"seed": self.seed, "dequantise": False, "coupled_samples": COUPLED_SAMPLES}
        return {
            part: model.delta_t(self.node, self.samples.of(part), groups=self.samples.groups(part), **options)
            for part in PARTS
        }

    def compare(self, before: Any, after: Any) -> dict[str, dict[str, Change]]:
        return {"ΔT, bits": paired_changes(self.samples, before, after, 1.0)}


@dataclass
class Match(Objective):
    """The objective of imitating another node: it minimises the mean over samples of ‖node − target‖² / ‖target‖².

    A parameter that both nodes use changes both. Samples to which the target does not respond are left out.

    Args:
        node: the node whose responses are judged.
        target: the node to imitate. It must be in the same model, and have the same shape.
        stimuli: anything that `Model.simulate` takes. `fit` divides them into training and held-out scenes.

    Example:
        >>> from neurospec import load
        >>> print(Match("wc", "dn", load("three_pixel").stimuli(count=400)))
        match wc to dn
    """

    node: str
    target: str
    stimuli: Any
    larger_is_better = False

    def __str__(self) -> str:
        return f"match {self.node} to {self.target}"

    def prepare(self, model: Model, keys: Collection[str], held_out: float, seed: int) -> Loss:
        keep = [self.node, self.target]
        first, second = (model.spaces([name])[name] for name in keep)
        if self.node == self.target or first.shape != second.shape:
            found = f"{self.node!r} is {first}, and {self.target!r} is {second}"
            raise InputError(f"A match needs two different fields of one shape, but {found}.")
        self.samples = Samples(model, self.stimuli, keep, held_out, seed, responsive=self.target)
        self.split = self.samples.split
        self.split.require(2, "A match")
        fixed = fixed_fields(model, keys, keep, self.samples.of(PARTS[0]))
        return Loss(
            model.binder,
            as_cases(fixed),
            fixed.spaces,
            keep,
            self._mismatch,
            lambda xp, each: xp.log(each.mean() + 1e-30),
        )

    def _mismatch(self, xp: Any, fields: Mapping[str, Array]) -> Array:
        response, target = (
            fields[name].reshape(len(fields[name]), -1).astype(float) for name in (self.node, self.target)
        )
        return ((response - target) ** 2).sum(axis=1) / (target**2).sum(axis=1)

    def measure(self, model: Model) -> dict[str, Estimate]:
        found = {}
        for part in PARTS:
            responses = model.simulate(self.samples.of(part), [self.node, self.target], **EXACTLY)
            each = self._mismatch(np, responses.arrays)
            found[part] = Estimate.of_mean(each, method="mean", groups=self.samples.groups(part))
        return found

    def compare(self, before: Any, after: Any) -> dict[str, dict[str, Change]]:
        return {"mismatch, %": paired_changes(self.samples, before, after, 100 * BIT)}


@dataclass
class Opinions(Objective):
    """The objective of predicting opinion scores: it maximises their Pearson correlation with perceptual distance.

    Args:
        node: the node at which the distance between the two images of each pair is taken.
        scores: a CSV file of reference, distorted image and score, the folder of TID2008 or TID2013, or a `ScoreList`.
        tiles: about how many image tiles the fit sees in all. It sees at least one of each training pair. The report
            uses every tile.
        options: how to read the images.

    Example:
        >>> print(Opinions("dn", "scores.csv", tiles=400))
        predict opinion scores from dn
    """

    node: str
    scores: ScoreList | str | os.PathLike[str]
    tiles: int = 1024
    options: ReadOptions | None = None
    larger_is_better = True

    def __str__(self) -> str:
        return f"predict opinion scores from {self.node}"

    def prepare(self, model: Model, keys: Collection[str], held_out: float, seed: int) -> Loss:
        self.pairs = pairs = self.scores if isinstance(self.scores, ScoreList) else read_scores(self.scores)
        references = np.array([str(path.resolve()) for path in pairs.reference])
        self.split, self.seed = Split.drawn(references, "pairs", "references", held_out, seed), seed
        self.split.require(LEAST_PAIRS, "A correlation")
        rows, rng, reading = self.split.rows(PARTS[0]), np.random.default_rng(seed), vars(self.options or ReadOptions())
        chosen, owners, weights = [], [], []
        for place, row in enumerate(rows):
            reference, distorted = (read_scene(paths[row], **reading) for paths in (pairs.reference, pairs.distorted))
            if reference.shape != distorted.shape:
                raise InputError(f"{pairs.distorted[row]} and {pairs.reference[row]} differ in size.")
            scenes = reference, distorted.under_white_of(reference)
            views = [entering(model, model.stimuli(scene, sampling="tiles"), [self.node]) for scene in scenes]
            count = len(next(iter(views[0].values())))
            places = rng.permutation(count)[: max(1, self.tiles // len(rows))]
            chosen.append({name: np.stack([view[name][places] for view in views], axis=1) for name in views[0]})
            owners += [place] * len(places)
            weights += [count / len(places)] * len(places)
        arrays = {name: np.concatenate([tile for part in chosen for tile in part[name]]) for name in chosen[0]}
        fixed, scores = fixed_fields(model, keys, [self.node], arrays), pairs.scores[rows] - pairs.scores[rows].mean()

        def squared_distance(xp: Any, fields: Mapping[str, Array]) -> Array:
            return ((fields[self.node][:, 0] - fields[self.node][:, 1]) ** 2).sum(axis=(1, 2))

        def disagreement(xp: Any, by_tile: Array) -> Array:
            distances = xp.sqrt(xp.bincount(np.array(owners), by_tile * np.array(weights), minlength=len(rows)))
            distances = distances - distances.mean()
            return 1 - abs(distances @ scores) / xp.sqrt((distances @ distances) * (scores @ scores))

        return Loss(model.binder, as_cases(fixed, 2), fixed.spaces, [self.node], squared_distance, disagreement)

    def measure(self, model: Model) -> np.ndarray:
        return measure_pairs(model, self.pairs, self.node, options=self.options, compile="long").measures[self.node]

    def compare(self, before: Any, after: Any) -> dict[str, dict[str, Change]]:
        changes: dict[str, dict[str, Change]] = {kind.title(): {} for kind in KINDS}
        direction = None
        for part in PARTS:
            rows = self.split.rows(part)
            measures, scores = {"before": before[rows], "after": after[rows]}, self.pairs.scores[rows]
            found = correlate(measures, scores, self.split.groups[rows], higher_is_better=direction, seed=self.seed)
            direction = found.higher_is_better  # as the training pairs have it
            for kind in KINDS:
                old, new = (found.correlation(name, kind).value for name in measures)
                _, low, high = found.difference("after", "before", kind)
                changes[kind.title()][part] = Change(new - old, low, high, before=old, after=new)
        return changes
