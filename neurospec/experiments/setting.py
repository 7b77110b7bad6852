"""What the experiments run on: the scenes, the ratings, the model and the sample sizes."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from neurospec.analysis.calibration import calibrate
from neurospec.analysis.comparison.candidates import split_node
from neurospec.delta_t.stimuli import find_groups, origin_of
from neurospec.errors import InputError
from neurospec.experiments.simple_cells import SimpleCells, read_cells
from neurospec.files import InputFile, note_inputs
from neurospec.model import Model, load
from neurospec.operators.spaces import Pyramid
from neurospec.stimuli import ReadOptions, Scene, ScoreList, Stimuli, find_scenes, read_scores
from neurospec.stimuli.options import Luminance
from neurospec.stimuli.scene import unit_mismatch, unread_copies
from neurospec.stimuli.sets import whole_number

LAYERS = ("luminance", "brightness", "masked", "v1", "dn")
PAPER_SPEC = "retina_v1_wc"
# Two things that the paper's data and code may differ in, for the variants. Neither was fitted to anything.
EXPOSURES, SENSITIVITY = 100, 10


@dataclass(frozen=True)
class Sizes:
    """The sample sizes of a replication. `REDUCED` is the default, and `FULL` has those of the paper.

    Attributes:
        name: What the report calls these sizes.
        patches: The patches that go through the cascade.
        costly_patches: The patches for ΔT at full scale, for measuring gains and for integration in time.
        coupled: How many of those get the full determinant of the Jacobian, with the coupling between units.
        marginal: The responses in a histogram.
        pairs: The samples for one mutual information.
        windows: The samples for one total correlation.
        triples: The three-pixel images.
        cell: The most three-pixel images that are used in one cell of luminance and contrast.
        updates: The updates of a sparse code's dictionary, each on 100 patches.
    """

    name: str
    patches: int
    costly_patches: int
    coupled: int
    marginal: int
    pairs: int
    windows: int
    triples: int
    cell: int
    updates: int


REDUCED = Sizes("reduced", 1400, 210, 21, 500_000, 7000, 4200, 400_000, 2000, 600)
FULL = Sizes("full", 5700, 1600, 96, 10**7, 80_000, 25_000, 5 * 10**6, 25_000, 1500)


@dataclass(frozen=True)
class Setting:
    """Everything that affects the results of a replication. Make one with `Setting.open`.

    Attributes:
        model: The cascade.
        node: The interaction that stands where the paper has Wilson-Cowan.
        scenes: The scenes from which patches are cut.
        scores: The opinion scores for Fig. 5, or None.
        sizes: The sample sizes.
        seed: The seed of every random choice.
        cells: The shapes of Ringach's simple cells, or None.
    """

    model: Model
    node: str
    scenes: Sequence[Scene]
    scores: ScoreList | None
    sizes: Sizes
    seed: int
    cells: SimpleCells | None = None

    @classmethod
    def open(
        cls,
        images: Any = (),
        scores: str | os.PathLike[str] | None = None,
        spec: str | os.PathLike[str] = PAPER_SPEC,
        sizes: Sizes = REDUCED,
        seed: int = 0,
        options: ReadOptions | None = None,
        data: str | os.PathLike[str] | None = None,
    ) -> "Setting":
        """Read the scenes, the model and the data, and check that the experiments can use them.

        Args:
            images: A folder or a file of scenes, or a list of them. By default, seven photographs.
            scores: A list of opinion scores, which Fig. 5 needs.
            spec: A spec that extends `retina_v1_dn`, as "spec" or "spec:node". The node is the interaction that
                stands in for Wilson-Cowan, and by default it is the spec's last.
            sizes: The sample sizes, such as `REDUCED` or `FULL`.
            seed: The seed of every random choice.
            options: How to read the scenes, as in `ReadOptions(calibration="camerasettings.txt")`.
            data: A folder of public data that holds `ringach_nx_ny_histogram.json` at any depth, or that file.

        Returns:
            The setting, to pass to `reproduce`.

        Example:
            >>> Setting.open(spec="shunting").interaction
            'shunting:interaction'
        """
        name, node = split_node(spec)
        model, scenes = load(name), find_scenes(images, options)
        node = model.graph.node(node or list(model.spec.document.nodes)[-1]).name
        _require_cascade(model, node)
        for scene in scenes:
            if scene.signed:
                raise InputError(f"{scene.name} holds signed values, and these experiments need light.")
        model.stimuli(scenes, 1)  # refuses a scene that is too small
        ratings = None if scores is None else read_scores(scores)
        cells = None if data is None else read_cells(data)
        return cls(model, node, scenes, ratings, sizes, whole_number("seed", seed, 0), cells)

    @property
    def files(self) -> list[InputFile]:
        """The files of the scenes, the rated images, the cells and the model."""
        rated = note_inputs(*self.scores.reference, *self.scores.distorted) if self.scores else ()
        scenes = (file for scene in self.scenes for file in scene.stored.files)
        return [*scenes, *rated, *(self.cells.files if self.cells else ()), *self.model.spec.files]

    @property
    def interaction(self) -> str:
        """The interaction's name, as "spec:node"."""
        return f"{self.model.name}:{self.node}"

    @property
    def samples_per_degree(self) -> float:
        """The model's sampling rate, or the paper's 64 if it gives none."""
        return self.model.spec.document.samples_per_degree_or_default

    @cached_property
    def whites(self) -> np.ndarray:
        """The luminance of each scene's white, in the scene's own units."""
        return np.array([scene.white_level for scene in self.fresh_scenes()])

    @property
    def unit_mismatch(self) -> str:
        """Why the scenes' light cannot be pooled before adaptation, or nothing if it can."""
        return unit_mismatch([(scene.name, scene.units) for scene in self.scenes])

    @property
    def pyramid(self) -> Pyramid:
        """The layout of the units of `v1`."""
        layout = self.model.spaces(["v1"])["v1"].layout
        assert isinstance(layout, Pyramid)
        return layout

    def patches(self, count: int, model: Model | None = None, **options: Any) -> Stimuli:
        """Cut dequantised patches from the scenes. The same count gives the same places."""
        return (model or self.model).stimuli(self.scenes, count, self.seed, dequantise=True, **options)

    def unadapted(self) -> "Setting":
        """Give a copy in which light is not divided by each scene's white. The scenes must share one unit."""
        if self.unit_mismatch:
            raise InputError(self.unit_mismatch)
        return self._with_whites([1.0] * len(self.scenes))

    def unevenly_lit(self) -> "Setting":
        """Give a copy in which the scenes' whites span 100:1, whatever their own range."""
        return self._with_whites((self.whites * np.geomspace(1, EXPOSURES, len(self.scenes))).tolist())

    def _with_whites(self, whites: Sequence[float]) -> "Setting":
        pairs = zip(self.scenes, whites, strict=True)
        scenes = [Scene(s.stored, s.image, s.options.updated(white=Luminance(white))) for s, white in pairs]
        return replace(self, scenes=scenes)

    def more_sensitive(self) -> "Setting":
        """Give a copy with ten times the contrast sensitivity, whose scale the paper leaves open.

        That makes masking stronger. The gains of the later layers are measured again.
        """
        model = self.model.with_parameters({"masked.equations": f"y = {SENSITIVITY} * (csf @ contrast)"})
        return replace(self, model=calibrate(model, self.patches(self.sizes.costly_patches)).model)

    def coloured(self) -> "Setting":
        """Give a copy with only the scenes that are not grey."""
        pairs = zip(self.scenes, self.fresh_scenes(), strict=True)
        return replace(self, scenes=[scene for scene, fresh in pairs if _has_colour(fresh)])

    def fresh_scenes(self) -> Iterator[Scene]:
        """Yield unread copies of the scenes, so that only one scene's pixels need be in memory at a time."""
        return unread_copies(self.scenes)


def groups_of(stimuli: Stimuli) -> np.ndarray:
    """Each patch's scene, or its region if there is only one."""
    return find_groups(len(stimuli), origin_of(stimuli)).labels


def _has_colour(scene: Scene) -> bool:
    return scene.wavelengths is not None or bool(np.ptp(scene.encoded, axis=0).any())


def _require_cascade(model: Model, node: str) -> None:
    advice = f'Start the spec with extends = "{PAPER_SPEC}", and add a node that takes v1 and has its shape.'
    if lacking := [name for name in LAYERS if name not in model.graph.names]:
        raise InputError(f"{model.name} has no {lacking[0]!r}, which the experiments measure. {advice}")
    if node in LAYERS or "v1" not in model.graph.upstream([node]):
        raise InputError(f"In {model.name}, {node!r} is not an interaction to set beside 'dn'. {advice}")
    if [name for name in model.graph.upstream([node]) if name in model.graph.inputs] != ["luminance"]:
        raise InputError(f"The experiments are on luminance alone, and {model.name} takes other inputs. {advice}")
    spaces = model.spaces(["v1", node])
    if spaces[node] != spaces["v1"] or not isinstance(spaces["v1"].layout, Pyramid):
        raise InputError(f"In {model.name}, {node!r} gives {spaces[node]}, and v1 gives {spaces['v1']}. {advice}")
