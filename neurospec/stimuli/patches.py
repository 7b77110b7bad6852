"""Patches of scenes: at random, as tiles, or whole."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from neurospec.errors import InputError
from neurospec.stimuli.indexing import within
from neurospec.stimuli.options import Region
from neurospec.stimuli.scene import QUANTITIES, Scene
from neurospec.stimuli.sets import Block, Origin, Shape, Stimuli, patch_count, patch_shape, whole_number
from neurospec.stimuli.sources import Sources, find_scenes

SMALL_CUBE_VALUES = 2**24
# Streams of random numbers that must not overlap.
SHARES, PLACES, NOISE = range(3)


class Visit(NamedTuple):
    """The top left corners of the patches that are cut from one scene.

    `lap` counts how often the scene's places have all been used. Each lap gets fresh dequantising noise.
    """

    scene: int
    lap: int
    rows: np.ndarray
    columns: np.ndarray


class Patches(Stimuli):
    """Patches cut from scenes, scene after scene, so that only one is in memory."""

    sampling: str

    def __init__(self, scenes: Sources, shape: Shape, seed: int, dequantise: bool) -> None:
        self.scenes, self.shape = find_scenes(scenes), patch_shape(shape)
        self.seed, self.dequantise = whole_number("seed", seed, 0), bool(dequantise)
        self._files = list({id(scene.stored): scene for scene in self.scenes}.values())  # one scene for each stack
        self.files = tuple(file for scene in self._files for file in scene.stored.files)
        for scene in self._files:
            if scene.shape[0] < self.shape[0] or scene.shape[1] < self.shape[1]:
                raise InputError(
                    f"{scene.stored.name} is {scene.shape[0]}×{scene.shape[1]}, too small for patches of "
                    f"{self.shape[0]}×{self.shape[1]}."
                )
        first = self.scenes[0].wavelengths
        if first is not None and all(np.array_equal(first, np.asarray(scene.wavelengths)) for scene in self._files):
            self.wavelengths = first
        possible = QUANTITIES[: 3 if self.wavelengths is None else 4]
        self.quantities = tuple(name for name in possible if all(name in scene.quantities for scene in self._files))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "origin"}

    @abstractmethod
    def visits(self) -> Iterator[Visit]:
        """Where to cut, in order."""

    @property
    def scene_names(self) -> list[str]:
        return [scene.name for scene in self.scenes]

    @cached_property
    def origin(self) -> Origin:
        places = [(np.full(len(visit.rows), visit.scene), visit.rows, visit.columns) for visit in self.visits()]
        return Origin(*np.concatenate(places, axis=1))

    @property
    def provenance(self) -> dict[str, Any]:
        return {
            "sampling": self.sampling,
            "count": len(self),
            "shape": list(self.shape),
            "seed": self.seed,
            "dequantise": self.dequantise,
            "files": [scene.stored.name for scene in self._files],
            "options": {scene.stored.name: scene.options.given for scene in self._files if scene.options.given},
            "assumptions": {scene.stored.name: scene.assumptions for scene in self._files},
        } | ({"dequantised_scenes": True} if any(scene.noise for scene in self.scenes) else {})

    @property
    def scene_units(self) -> list[str]:
        return [scene.units for scene in self.scenes]

    def dequantised(self) -> Self:
        changed = copy.copy(self)
        changed.dequantise = True
        return changed

    def pieces(self, quantities: tuple[str, ...], most: int) -> Iterator[Block]:
        return self._cut_along(self.visits(), quantities, most)

    def pieces_at(self, places: np.ndarray, quantities: tuple[str, ...], most: int) -> Iterator[Block]:
        visits, start = [], 0
        for visit in self.visits():
            if len(kept := within(places, start, start + len(visit.rows))):
                visits.append(visit._replace(rows=visit.rows[kept], columns=visit.columns[kept]))
            start += len(visit.rows)
        return self._cut_along(visits, quantities, most)

    def _cut_along(self, visits: Iterable[Visit], quantities: tuple[str, ...], most: int) -> Iterator[Block]:
        source, held = None, self.scenes[0].stored
        for visit in visits:
            listed = self.scenes[visit.scene]
            if listed.stored is not source:
                source, held = listed.stored, listed.stored.held()
            noise = (self.seed, NOISE, visit.scene, visit.lap) if self.dequantise else listed.noise
            scene = Scene(held, listed.image, listed.options, noise)  # a copy, whose pixels go when it does
            for start in range(0, len(visit.rows), most):
                rows, columns = visit.rows[start : start + most], visit.columns[start : start + most]
                yield {name: self.cut(scene, name, rows, columns) for name in quantities}

    def cut(self, scene: Scene, quantity: str, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The patches with these corners."""
        height, width = self.shape
        if quantity == "white":
            return np.tile(scene.white, (len(rows), 1))
        if quantity == "spectrum" and np.prod(scene.stored.shape) > SMALL_CUBE_VALUES:
            corners = zip(rows.tolist(), columns.tolist(), strict=True)
            return np.array([scene.spectrum_within(slice(y, y + height), slice(x, x + width)) for y, x in corners])
        image = getattr(scene, quantity)
        if scene.shape == self.shape:
            return np.repeat(image[None], len(rows), axis=0)
        windows = np.moveaxis(sliding_window_view(image, self.shape, axis=(-2, -1)), (-4, -3), (0, 1))
        return np.ascontiguousarray(windows[rows, columns])


class RandomPatches(Patches):
    """See `random_patches`."""

    sampling = "random"

    def __init__(self, scenes: Sources, count: int, shape: Shape, seed: int, dequantise: bool) -> None:
        self.count = patch_count(count)
        super().__init__(scenes, shape, seed, dequantise)

    def __len__(self) -> int:
        return self.count

    def visits(self) -> Iterator[Visit]:
        each, spare = divmod(self.count, len(self.scenes))
        shares = np.full(len(self.scenes), each)
        shares[np.random.default_rng((self.seed, SHARES)).choice(len(shares), spare, replace=False)] += 1
        for number in np.flatnonzero(shares).tolist():
            rows, columns = np.subtract(self.scenes[number].shape, self.shape) + 1
            rng = np.random.default_rng((self.seed, PLACES, number))
            for lap, taken in enumerate(range(0, shares[number], rows * columns)):
                places = rng.choice(rows * columns, min(shares[number] - taken, rows * columns), replace=False)
                yield Visit(number, lap, *np.divmod(places, columns))


class Tiles(Patches):
    """Stimuli that cover each scene with a grid of tiles. You get them from `tiles` or `whole_images`.

    Attributes:
        scenes: The scenes that the tiles are cut from.
        grids: For each scene, the number of rows and the number of columns of tiles.
    """

    sampling = "tiles"

    def __init__(self, scenes: Sources, shape: Shape, seed: int, dequantise: bool) -> None:
        super().__init__(scenes, shape, seed, dequantise)
        self.grids = [(s.shape[0] // self.shape[0], s.shape[1] // self.shape[1]) for s in self.scenes]
        self._starts = np.cumsum([0] + [rows * columns for rows, columns in self.grids])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def visits(self) -> Iterator[Visit]:
        height, width = self.shape
        for number, (rows, columns) in enumerate(self.grids):
            row, column = np.divmod(np.arange(rows * columns), columns)
            top, _, left, _ = self.region(number)
            yield Visit(number, 0, top + height * row, left + width * column)

    def region(self, scene: int = 0) -> Region:
        """Find the part of a scene that its tiles cover.

        Args:
            scene: The index of the scene.

        Returns:
            The rectangle of pixels.

        Example:
            >>> from neurospec.stimuli import find_scenes, tiles
            >>> tiles(find_scenes(), shape=100).region(0)
            Region(top=6, bottom=506, left=6, right=506)
        """
        height, width = self.scenes[scene].shape
        spare_rows, spare_columns = height % self.shape[0], width % self.shape[1]
        top, left = spare_rows // 2, spare_columns // 2
        return Region(top, top + height - spare_rows, left, left + width - spare_columns)

    def assemble(self, values: ArrayLike, scene: int = 0) -> np.ndarray:
        """Put a number or an image for each of a scene's tiles back in the tiles' places.

        Args:
            values: A number for each tile, with the shape (n,). Or an image of any size for each, with the shape (n,
                ..., rows, columns). n may count this scene's tiles, or those of all the scenes.
            scene: The index of the scene.

        Returns:
            For numbers, an array with the shape of the grid. For images, one large image, after any axes of channels.

        Example:
            >>> from neurospec.stimuli import scenes_from_array, tiles
            >>> grid = tiles(scenes_from_array([[1, 3, 5, 7], [2, 4, 6, 8]], white=1), shape=(1, 2))
            >>> grid.assemble(grid.array().mean(axis=(1, 2))).tolist()
            [[2.0, 6.0], [3.0, 7.0]]
        """
        values, scene = np.asarray(values), range(len(self.grids))[scene]
        rows, columns = self.grids[scene]
        if values.shape[:1] == (len(self),):
            values = values[self._starts[scene] : self._starts[scene + 1]]
        if values.shape[:1] != (rows * columns,) or values.ndim == 2:
            raise InputError(
                f"{rows}×{columns} tiles need a number or an image each, not an array of shape {values.shape}."
            )
        grid = values.reshape(rows, columns, *values.shape[1:])
        if values.ndim == 1:
            return grid
        *channels, height, width = values.shape[1:]
        return np.moveaxis(grid, (0, 1), (-4, -2)).reshape(*channels, rows * height, columns * width)


def random_patches(
    scenes: Sources, count: int, shape: Shape = (40, 40), seed: int = 0, dequantise: bool = False
) -> RandomPatches:
    """Cut patches from scenes at random places.

    The patches are divided evenly among the scenes. They come grouped by scene, so shuffle them before you train on
    them. No place is used twice until all of a scene's places have been used.

    Args:
        scenes: A scene, a file or a folder, or a list of them.
        count: The number of patches, over all the scenes.
        shape: The rows and columns of each patch, or one number for a square.
        seed: The seed of the places, and of any dequantising noise.
        dequantise: Whether to remove the ties between quantised pixels, by spreading each over its quantisation step.

    Returns:
        The patches, as `Stimuli`. Their pixels are read only when they are needed.

    Example:
        >>> from neurospec.stimuli import find_scenes, random_patches
        >>> random_patches(find_scenes()[2], count=10, shape=(40, 40), seed=1).array().shape
        (10, 40, 40)
    """
    return RandomPatches(scenes, count, shape, seed, dequantise)


def pixel_triples(scenes: Sources, count: int, seed: int = 0, dequantise: bool = False) -> RandomPatches:
    """Cut random runs of three neighbouring pixels from the rows of scenes, as the model `three_pixel` takes.

    Args:
        scenes: A scene, a file or a folder, or a list of them.
        count: The number of triples, over all the scenes.
        seed: The seed of the places, and of any dequantising noise.
        dequantise: Whether to remove the ties between quantised pixels, by spreading each over its quantisation step.

    Returns:
        The triples, as `Stimuli` of the shape (1, 3).

    Example:
        >>> from neurospec.stimuli import pixel_triples, scenes_from_array
        >>> ramp = scenes_from_array([[1, 2, 3, 4]], white=1)
        >>> sorted(pixel_triples(ramp, count=2).array().tolist())
        [[[1.0, 2.0, 3.0]], [[2.0, 3.0, 4.0]]]
    """
    return RandomPatches(scenes, count, (1, 3), seed, dequantise)


def tiles(scenes: Sources, shape: Shape = (40, 40), seed: int = 0, dequantise: bool = False) -> Tiles:
    """Cut each scene into a grid of tiles that do not overlap.

    The grid is the largest that fits, and it is centred in the scene. The tiles come row by row.

    Args:
        scenes: A scene, a file or a folder, or a list of them.
        shape: The rows and columns of each tile, or one number for a square.
        seed: The seed of any dequantising noise.
        dequantise: Whether to remove the ties between quantised pixels, by spreading each over its quantisation step.

    Returns:
        The tiles. Their method `assemble` puts a result for each tile back in its place.

    Example:
        >>> from neurospec.stimuli import scenes_from_array, tiles
        >>> tiles(scenes_from_array([[1, 2, 3, 4]], white=1), shape=(1, 2)).array().tolist()
        [[[1.0, 2.0]], [[3.0, 4.0]]]
    """
    return Tiles(scenes, shape, seed, dequantise)


def whole_images(scenes: Sources, seed: int = 0, dequantise: bool = False) -> Tiles:
    """Take each scene whole, as one sample.

    Args:
        scenes: A scene, a file or a folder, or a list of them.
        seed: The seed of any dequantising noise.
        dequantise: Whether to remove the ties between quantised pixels, by spreading each over its quantisation step.

    Returns:
        `Stimuli` with one sample for each scene.

    Raises:
        InputError: The scenes differ in size.

    Example:
        >>> from neurospec.stimuli import find_scenes, whole_images
        >>> images = whole_images(find_scenes()[:2])
        >>> len(images), images.shape
        (2, (512, 512))
    """
    first, *others = found = find_scenes(scenes)
    if odd := next((scene for scene in others if scene.shape != first.shape), None):
        raise InputError(
            f"Whole images must be of one size, but {first.name} is {first.shape[0]}×{first.shape[1]} and {odd.name} "
            f"is {odd.shape[0]}×{odd.shape[1]}. Take them one at a time, or as tiles."
        )
    whole = Tiles(found, first.shape, seed, dequantise)
    whole.sampling = "whole"
    return whole
