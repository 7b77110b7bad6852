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
    name: str
    patches: int  # through the cascade
    costly_patches: int  # for ΔT at full scale and for integration in time
    coupled: int  # of those, how many get the costly part of a determinant
    marginal: int  # responses in a histogram
    pairs: int  # samples of a mutual information
    windows: int  # samples of a total correlation
    triples: int  # three-pixel images
    cell: int  # the most of them in a cell of luminance and contrast
    updates: int  # of a sparse code's dictionary


REDUCED = Sizes("reduced", 1400, 210, 21, 500_000, 7000, 4200, 400_000, 2000, 600)
FULL = Sizes("full", 5700, 1600, 96, 10**7, 80_000, 25_000, 5 * 10**6, 25_000, 1500)


@dataclass(frozen=True)
class Setting:
    """Everything that affects a result. `node` is the interaction that stands where the paper has Wilson-Cowan."""

    model: Model
    node: str
    scenes: Sequence[Scene]
    scores: ScoreList | None
    sizes: Sizes
    seed: int

    @classmethod
    def open(
        cls,
        images: Any = (),
        scores: str | os.PathLike[str] | None = None,
        spec: str | os.PathLike[str] = PAPER_SPEC,
        sizes: Sizes = REDUCED,
        seed: int = 0,
        options: ReadOptions | None = None,
    ) -> "Setting":
        """`spec` is "spec" or "spec:node". By default the interaction is the spec's last node."""
        name, node = split_node(spec)
        model, scenes = load(name), find_scenes(images, options)
        node = model.graph.node(node or list(model.spec.document.nodes)[-1]).name
        _require_cascade(model, node)
        for scene in scenes:
            if scene.signed:
                raise InputError(f"{scene.name} holds signed values, and these experiments need light.")
        model.stimuli(scenes, 1)  # refuses a scene that is too small
        ratings = None if scores is None else read_scores(scores)
        return cls(model, node, scenes, ratings, sizes, whole_number("seed", seed, 0))

    @property
    def files(self) -> list[InputFile]:
        """Those of the scenes, the rated images and the model."""
        rated = note_inputs(*self.scores.reference, *self.scores.distorted) if self.scores else ()
        return [*(file for scene in self.scenes for file in scene.stored.files), *rated, *self.model.spec.files]

    @property
    def interaction(self) -> str:
        return f"{self.model.name}:{self.node}"

    @property
    def samples_per_degree(self) -> float:
        return self.model.spec.document.samples_per_degree or 64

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
        layout = self.model.spaces(["v1"])["v1"].layout
        assert isinstance(layout, Pyramid)
        return layout

    def patches(self, count: int, model: Model | None = None, **options: Any) -> Stimuli:
        """Dequantised, and at the same places for the same count."""
        return (model or self.model).stimuli(self.scenes, count, self.seed, dequantise=True, **options)

    def unadapted(self) -> "Setting":
        """With each scene's own light, and not relative to its white. The scenes must share one unit."""
        if self.unit_mismatch:
            raise InputError(self.unit_mismatch)
        return self._with_whites([1.0] * len(self.scenes))

    def unevenly_lit(self) -> "Setting":
        """As if the scenes' whites spanned a ratio of EXPOSURES, whatever their own."""
        return self._with_whites((self.whites * np.geomspace(1, EXPOSURES, len(self.scenes))).tolist())

    def _with_whites(self, whites: Sequence[float]) -> "Setting":
        pairs = zip(self.scenes, whites, strict=True)
        scenes = [Scene(s.stored, s.image, s.options.updated(white=Luminance(white))) for s, white in pairs]
        return replace(self, scenes=scenes)

    def more_sensitive(self) -> "Setting":
        """With SENSITIVITY times the contrast sensitivity, whose scale the paper leaves open, so that masking is
        stronger. The later layers' gains are measured again."""
        model = self.model.with_parameters({"masked.equations": f"y = {SENSITIVITY} * (csf @ contrast)"})
        return replace(self, model=calibrate(model, self.patches(self.sizes.costly_patches)).model)

    def coloured(self) -> "Setting":
        """With only the scenes that are not grey."""
        pairs = zip(self.scenes, self.fresh_scenes(), strict=True)
        return replace(self, scenes=[scene for scene, fresh in pairs if _has_colour(fresh)])

    def fresh_scenes(self) -> Iterator[Scene]:
        """Copies to read, whose pixels go when they do."""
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
