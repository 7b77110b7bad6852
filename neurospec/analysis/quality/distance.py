"""Perceptual distance: the Euclidean distance between a node's responses to two images."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.analysis.quality.baselines import BASELINES, baselines
from neurospec.analysis.quality_agreement import Agreement, correlate
from neurospec.engine.backend import Backend
from neurospec.errors import InputError, NumericalError
from neurospec.files import note_inputs
from neurospec.model import Model
from neurospec.operators.spaces import Image, Layout, Pyramid, Scalar, Space
from neurospec.provenance import FILES, with_files
from neurospec.simulation.result import Result
from neurospec.simulation.units import nodes_to_pool
from neurospec.solvers.settings import shows_settings
from neurospec.stimuli import ReadOptions, Region, Scene, ScoreList, Tiles, read_scene, read_scores
from neurospec.stimuli.options import choice
from neurospec.stimuli.scene import unit_mismatch

Picture = str | os.PathLike[str] | Scene


@dataclass(frozen=True, eq=False)
class ImageComparison:
    """The perceptual distance between two images at each node, and where in the image it lies.

    Attributes:
        reference: the reference image.
        distorted: the distorted image, with the reference's white.
        region: the rows and columns that the model saw.
        distances: the Euclidean distance between the two responses, by node.
        maps: each pixel's share of the squared distance, by node. A map covers `region`, and sums to the square of the
            distance.
        baselines: "PSNR", in decibels, and "SSIM". Both are for the whole image.
        provenance: a function that returns the spec, the settings and the versions that were used.
    """

    reference: Scene
    distorted: Scene
    region: Region
    distances: dict[str, float]
    maps: dict[str, np.ndarray]
    baselines: dict[str, float]
    provenance: Callable[[], dict[str, Any]]

    def as_result(self) -> Result:
        """Return the maps as a result with one sample, which `neurospec.save_result` can write."""
        spaces = {name: Space(Image(*energy.shape)) for name, energy in self.maps.items()}
        found = {"distances": self.distances, "baselines": self.baselines, "region": self.region._asdict()}
        distorted = {"distorted": {self.distorted.name: self.distorted.assumptions}}
        attributes = self.provenance() | found
        attributes |= with_files(distorted, self.distorted.stored.files, attributes[FILES])
        return Result({name: energy[None] for name, energy in self.maps.items()}, spaces, {}, attributes.copy)


@dataclass(frozen=True, eq=False)
class Ratings:
    """A list of rated pairs of images, with the distances that a model finds for them.

    Attributes:
        pairs: the paths of the images, and the observers' scores.
        measures: one value for each pair, by measure. The measures are the distance at each node, "PSNR" and "SSIM".
        provenance: a function that returns the spec, the settings and the versions that were used.
    """

    pairs: ScoreList
    measures: dict[str, np.ndarray]
    provenance: Callable[[], dict[str, Any]]

    def as_result(self) -> Result:
        """Return the measures as a result with a sample for each pair, which `neurospec.save_result` can write."""
        names = {role: list(map(Path, getattr(self.pairs, role))) for role in ("reference", "distorted")}
        attributes = self.provenance()
        stimuli = names | {"sampling": attributes["stimuli"]["sampling"]}
        images = note_inputs(*self.pairs.reference, *self.pairs.distorted)
        attributes |= with_files({"stimuli": stimuli}, images, attributes[FILES])
        spaces = dict.fromkeys(self.measures, Space())
        return Result(self.measures, spaces, {}, attributes.copy, origin={"score": self.pairs.scores})

    def agreement(
        self,
        *,
        higher_is_better: bool | None = None,
        resample: str = "references",
        resamples: int = 2000,
        seed: int = 0,
    ) -> Agreement:
        """Correlate each measure with the observers' scores.

        Args:
            higher_is_better: whether a high score means good quality. By default this is inferred from the measures.
            resample: "references" for intervals that generalise to other pictures, or "pairs" for these pictures only.
            resamples: the number of bootstrap resamples.
            seed: the seed of the bootstrap.

        Returns:
            An `Agreement`, which gives each correlation and each difference with its 95% interval.
        """
        references = [str(path.resolve()) for path in self.pairs.reference]
        return correlate(
            self.measures,
            self.pairs.scores,
            references,
            similarities=BASELINES,
            higher_is_better=higher_is_better,
            resample=resample,
            resamples=resamples,
            seed=seed,
        )


class Observer:
    """A model that has seen a reference image, and can compare any number of other images with it.

    Use it in place of `compare_images` to simulate the reference only once.

    Args:
        model: a model that takes images.
        reference: the reference image, as `neurospec.stimuli.read_scene` gives it.
        nodes: the nodes to measure, or None for every node.
        sampling: "tiles" cuts an image into a central grid of the model's own patches. "whole" takes it as one sample.
        backend: the backend that runs the model, as in `Model.simulate`.
        precision: "single" or "double". By default, the backend's own.
        method, step, tolerance, threads, compile: the solvers' settings, as in `Model.simulate`.

    Example:
        >>> from neurospec import loads
        >>> from neurospec.stimuli import scenes_from_array
        >>> model = loads('''
        ... inputs.light.shape = [2, 2]
        ... nodes.v1.equations = "out = 10 * light"
        ... ''')
        >>> (grey,) = scenes_from_array([[0.5, 0.5], [0.5, 0.5]], white=1)
        >>> (marked,) = scenes_from_array([[0.8, 0.5], [0.5, 0.1]], white=1)
        >>> observer = Observer(model, grey, "v1", "whole")
        >>> [round(observer.compare(image).distances["v1"], 3) for image in (grey, marked)]
        [0.0, 5.0]
    """

    @shows_settings
    def __init__(
        self,
        model: Model,
        reference: Scene,
        nodes: str | Sequence[str] | None,
        sampling: str,
        *,
        backend: str | Backend = "numpy",
        precision: str | None = None,
        **settings: Any,
    ) -> None:
        settings |= {"backend": backend, "precision": precision}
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

    def compare(self, distorted: Scene, maps: bool = True) -> ImageComparison:
        """Measure the distance of an image from the reference.

        Args:
            distorted: an image of the reference's size. It is given the reference's white.
            maps: whether to make the maps, as well as the distances.

        Returns:
            The distances and their maps, as an `ImageComparison`.
        """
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
        return ImageComparison(
            self.reference,
            distorted,
            self.tiles.region(),
            {name: total**0.5 for name, total in totals.items()},
            {name: self.tiles.assemble(np.concatenate(blocks)) for name, blocks in parts.items()},
            baselines(self.reference, distorted),
            self.responses.describe,
        )


@shows_settings
def compare_images(
    model: Model,
    reference: Picture,
    distorted: Picture,
    nodes: str | Sequence[str] | None = None,
    *,
    sampling: str = "tiles",
    options: ReadOptions | None = None,
    backend: str | Backend = "numpy",
    precision: str | None = None,
    **settings: Any,
) -> ImageComparison:
    """Measure the perceptual distance between two images at each node, and map where it lies.

    The distance is the Euclidean distance between the node's responses to the two images.

    Args:
        model: a model that takes images.
        reference: the reference image, as a path or a scene.
        distorted: an image of the same size. It is given the reference's white.
        nodes: the nodes to measure, or variables written as "node.variable". By default, every node.
        sampling: "tiles" cuts an image into a central grid of the model's own patches. "whole" takes it as one sample.
        options: how to read the files.
        backend: the backend that runs the model, as in `Model.simulate`.
        precision: "single" or "double". By default, the backend's own.
        method, step, tolerance, threads, compile: the solvers' settings, as in `Model.simulate`.

    Returns:
        The distances, their maps, PSNR and SSIM, as an `ImageComparison`.

    Example:
        >>> from neurospec import loads
        >>> from neurospec.stimuli import scenes_from_array
        >>> model = loads('''
        ... inputs.light.shape = [2, 2]
        ... nodes.v1.equations = "out = 10 * light"
        ... ''')
        >>> (grey,) = scenes_from_array([[0.5, 0.5], [0.5, 0.5]], white=1)
        >>> (marked,) = scenes_from_array([[0.8, 0.5], [0.5, 0.1]], white=1)
        >>> found = compare_images(model, grey, marked, "v1")
        >>> round(found.distances["v1"], 3), found.maps["v1"].round(3).tolist()
        (5.0, [[9.0, 0.0], [0.0, 16.0]])
    """
    first, second = _scene(reference, options), _scene(distorted, options)
    _require_same_size(first, second)
    return Observer(model, first, nodes, sampling, backend=backend, precision=precision, **settings).compare(second)


@shows_settings
def measure_pairs(
    model: Model,
    pairs: ScoreList | str | os.PathLike[str],
    nodes: str | Sequence[str] | None = None,
    *,
    sampling: str = "tiles",
    options: ReadOptions | None = None,
    advance: Callable[[int], None] = lambda done: None,
    backend: str | Backend = "numpy",
    precision: str | None = None,
    **settings: Any,
) -> Ratings:
    """Measure the perceptual distance of every pair in a list of rated images. Each reference is simulated once.

    Args:
        model: a model that takes images.
        pairs: a CSV file of reference, distorted image and score, the folder of TID2008 or TID2013, or a `ScoreList`.
        nodes: the nodes to measure, or variables written as "node.variable". By default, every node.
        sampling: "tiles" cuts an image into a central grid of the model's own patches. "whole" takes it as one sample.
        options: how to read the images.
        advance: a function that is called with 1 for each finished pair, to show progress.
        backend: the backend that runs the model, as in `Model.simulate`.
        precision: "single" or "double". By default, the backend's own.
        method, step, tolerance, threads, compile: the solvers' settings, as in `Model.simulate`.

    Returns:
        The scores and the distances, as `Ratings`. Its method `agreement` correlates them.

    Example:
        With the list `scores.csv` that the manual's page on image quality makes:

        >>> from neurospec import load
        >>> ratings = measure_pairs(load("retina_v1_dn"), "scores.csv", "v1")  # doctest: +SKIP
        >>> round(ratings.agreement().correlation("v1", "pearson").value, 2)  # doctest: +SKIP
        0.98
    """
    settings |= {"backend": backend, "precision": precision}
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
