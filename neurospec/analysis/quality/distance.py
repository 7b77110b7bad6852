"""Perceptual distance: the Euclidean distance between a node's responses to two images."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.analysis.quality.baselines import BASELINES, baselines
from neurospec.analysis.quality_agreement import Agreement, correlate
from neurospec.errors import InputError, NumericalError
from neurospec.files import note_inputs
from neurospec.model import Model
from neurospec.operators.spaces import Image, Layout, Pyramid, Scalar, Space
from neurospec.provenance import FILES, with_files
from neurospec.simulation.result import Result
from neurospec.simulation.units import nodes_to_pool
from neurospec.stimuli import ReadOptions, Region, Scene, ScoreList, Tiles, read_scene, read_scores
from neurospec.stimuli.options import choice
from neurospec.stimuli.scene import unit_mismatch

Picture = str | os.PathLike[str] | Scene


@dataclass(frozen=True, eq=False)
class Comparison:
    """`maps` give each pixel of `region` its share of the squared distance, so a map sums to its distance squared."""

    reference: Scene
    distorted: Scene
    region: Region
    distances: dict[str, float]
    maps: dict[str, np.ndarray]
    baselines: dict[str, float]
    provenance: Callable[[], dict[str, Any]]

    def as_result(self) -> Result:
        """The maps as one sample, for `save_result`."""
        spaces = {name: Space(Image(*energy.shape)) for name, energy in self.maps.items()}
        found = {"distances": self.distances, "baselines": self.baselines, "region": self.region._asdict()}
        distorted = {"distorted": {self.distorted.name: self.distorted.assumptions}}
        attributes = self.provenance() | found
        attributes |= with_files(distorted, self.distorted.stored.files, attributes[FILES])
        return Result({name: energy[None] for name, energy in self.maps.items()}, spaces, {}, attributes.copy)


@dataclass(frozen=True, eq=False)
class Ratings:
    """A score list, with each pair's distance at each node, its PSNR and its SSIM in `measures`."""

    pairs: ScoreList
    measures: dict[str, np.ndarray]
    provenance: Callable[[], dict[str, Any]]

    def as_result(self) -> Result:
        """A sample for each pair, for `save_result`."""
        names = {role: list(map(Path, getattr(self.pairs, role))) for role in ("reference", "distorted")}
        attributes = self.provenance()
        stimuli = names | {"sampling": attributes["stimuli"]["sampling"]}
        images = note_inputs(*self.pairs.reference, *self.pairs.distorted)
        attributes |= with_files({"stimuli": stimuli}, images, attributes[FILES])
        spaces = dict.fromkeys(self.measures, Space())
        return Result(self.measures, spaces, {}, attributes.copy, origin={"score": self.pairs.scores})

    def agreement(self, **options: Any) -> Agreement:
        """Correlations with the scores. The options are those of `correlate`."""
        references = [str(path.resolve()) for path in self.pairs.reference]
        return correlate(self.measures, self.pairs.scores, references, similarities=BASELINES, **options)


class Observer:
    """A model that has seen a reference, and can compare any number of images with it."""

    def __init__(
        self, model: Model, reference: Scene, nodes: str | Sequence[str] | None, sampling: str, **settings: Any
    ) -> None:
        self.model, self.reference, self.settings = model, reference, settings
        self.sampling = choice("sampling", sampling, ("tiles", "whole"))
        self.tiles = self._tiled(reference)
        self.nodes = [nodes] if isinstance(nodes, str) else list(dict.fromkeys(nodes or self._spatial_nodes()))
        for name in set(self.nodes) & set(BASELINES):
            raise InputError(f"The node {name!r} has the name of a baseline. Rename it.")
        run = model.stream(self.tiles, self.nodes, **settings)
        run.plan.require_noiseless("one response to measure a distance from")
        self.responses = run.result()

    def _tiled(self, scene: Scene) -> Tiles:
        tiles = self.model.stimuli(scene, sampling=self.sampling)
        assert isinstance(tiles, Tiles)
        return tiles

    def _spatial_nodes(self) -> list[str]:
        """Every node that runs, but for a white or a spectrum."""
        plan, inputs = self.model.stream(self.tiles, **self.settings).plan, self.model.spec.document.inputs
        spectra = {name for name, given in inputs.items() if given.scene == "spectrum"}
        scalars = {name for name in inputs if name in plan.keep and isinstance(plan.spaces[name].layout, Scalar)}
        return [name for name in plan.keep if name not in spectra | scalars]

    def compare(self, distorted: Scene, maps: bool = True) -> Comparison:
        _require_same_size(self.reference, distorted)
        distorted = distorted.under_white_of(self.reference)
        totals = dict.fromkeys(self.nodes, 0.0)
        parts: dict[str, list[np.ndarray]] = {name: [] for name in self.nodes if maps}
        start = 0
        for block in self.model.stream(self._tiled(distorted), self.nodes, **self.settings):
            for name, space in block.spaces.items():
                if space != self.responses.spaces[name]:
                    raise InputError(f"At {name!r}, {self.reference.name} and {distorted.name} differ in channels.")
                change = block.arrays[name] - self.responses.arrays[name][start : start + block.count]
                energy = np.square(change, dtype=float).reshape(block.count, *space.shape)
                totals[name] += float(energy.sum())
                if maps:
                    parts[name].append(_by_pixel(energy.sum(axis=1), space.layout, self.tiles.shape))
            start += block.count
        return Comparison(
            self.reference,
            distorted,
            self.tiles.region(),
            {name: total**0.5 for name, total in totals.items()},
            {name: self.tiles.assemble(np.concatenate(blocks)) for name, blocks in parts.items()},
            baselines(self.reference, distorted),
            self.responses.describe,
        )


def compare_images(
    model: Model,
    reference: Picture,
    distorted: Picture,
    nodes: str | Sequence[str] | None = None,
    *,
    sampling: str = "tiles",
    options: ReadOptions | None = None,
    **settings: Any,
) -> Comparison:
    """The distance between two images at each node, and where it lies.

    Args:
        nodes: by default, every one.
        sampling: "tiles", the central grid of the model's own patches; or "whole", each image as one sample.
        options: how to read files. The distorted image takes the reference's white.
        settings: those of `model.simulate`.
    """
    first, second = _scene(reference, options), _scene(distorted, options)
    _require_same_size(first, second)
    return Observer(model, first, nodes, sampling, **settings).compare(second)


def measure_pairs(
    model: Model,
    pairs: ScoreList | str | os.PathLike[str],
    nodes: str | Sequence[str] | None = None,
    *,
    sampling: str = "tiles",
    options: ReadOptions | None = None,
    advance: Callable[[int], None] = lambda done: None,
    **settings: Any,
) -> Ratings:
    """Compare every pair of a score list, as `compare_images` does. Each reference is simulated once."""
    pairs = pairs if isinstance(pairs, ScoreList) else read_scores(pairs)
    if not len(pairs):
        raise InputError("The score list has no pairs.")
    places: dict[Picture, list[int]] = {}
    for place, path in enumerate(pairs.reference):
        places.setdefault(path, []).append(place)
    references = [_scene(reference, options) for reference in places]
    for scene, its_places in zip(references, places.values(), strict=True):
        for place in its_places:  # headers only, so that a missing file is found before the work
            _require_same_size(scene, _scene(pairs.distorted[place], options))
    nodes = _nodes_across(model, references, nodes, sampling, settings)
    measures: dict[str, np.ndarray] = {}
    for reference, its_places in places.items():
        current = reference
        try:
            observer = Observer(model, _scene(reference, options), nodes, sampling, **settings)
            nodes = observer.nodes
            for place in its_places:
                current = pairs.distorted[place]
                found = observer.compare(_scene(current, options), maps=False)
                for name, value in (found.distances | found.baselines).items():
                    measures.setdefault(name, np.empty(len(pairs)))[place] = value
                advance(1)
        except NumericalError as error:
            raise type(error)(f"In {current}: {error}") from None
    return Ratings(pairs, measures, found.provenance)


def _nodes_across(
    model: Model, references: list[Scene], nodes: str | Sequence[str] | None, sampling: str, settings: dict[str, Any]
) -> str | Sequence[str] | None:
    """Distances from different references must not be in each one's own arbitrary units."""
    if not unit_mismatch([(scene.name, scene.units) for scene in references]):
        return nodes
    observer = Observer(model, references[0], nodes, sampling, **settings)
    shape = np.min([observer.tiles.shape, *(scene.shape for scene in references)], axis=0)
    patches = model.stimuli(references, len(references), shape=shape.tolist())
    return nodes_to_pool(model, patches, observer.nodes if nodes else (), among=observer.nodes)


def _scene(picture: Picture, options: ReadOptions | None) -> Scene:
    return picture if isinstance(picture, Scene) else read_scene(picture, **vars(options or ReadOptions()))


def _require_same_size(reference: Scene, distorted: Scene) -> None:
    if reference.shape != distorted.shape:
        sizes = (f"{scene.name} is {scene.shape[0]}×{scene.shape[1]}" for scene in (reference, distorted))
        raise InputError(f"Only images of one size can be compared, but {' and '.join(sizes)}.")


def _by_pixel(energy: np.ndarray, layout: Layout, shape: tuple[int, int]) -> np.ndarray:
    """Share each unit's energy, (tile, unit), among the pixels that it stands for. Plain units stand for all."""
    if isinstance(layout, Pyramid):
        by_level = (
            (energy[:, level.units].reshape(len(energy), level.count, -1).sum(axis=1), level.grid)
            for level in layout.levels
        )
        return np.sum([_by_pixel(summed, grid, shape) for summed, grid in by_level], axis=0)
    if not isinstance(layout, Image):
        return _by_pixel(energy.sum(axis=1), Image(1, 1), shape)
    rows, columns = _nearest_unit(shape[0], layout.rows), _nearest_unit(shape[1], layout.columns)
    shared = energy.reshape(-1, layout.rows, layout.columns) / np.outer(np.bincount(rows), np.bincount(columns))
    return shared[:, rows[:, None], columns]


def _nearest_unit(pixels: int, units: int) -> np.ndarray:
    """A pyramid's coarse units start at the first pixel, and wrap round."""
    return (2 * np.arange(pixels) * units + pixels) // (2 * pixels) % units
