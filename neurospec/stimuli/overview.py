"""A whole scene, made small enough to take through a model for a figure."""

from collections.abc import Iterator

import numpy as np

from neurospec.stimuli.patches import Patches, Visit
from neurospec.stimuli.scene import Scene

MOST_PIXELS_A_SIDE = 200


class Overview(Patches):
    """One sample, each of whose pixels is the mean light of a square of the scene's."""

    sampling = "overview"

    def __init__(self, scene: Scene) -> None:
        self.factor = min(-(-max(scene.shape) // MOST_PIXELS_A_SIDE), *scene.shape)
        super().__init__([scene], [side // self.factor for side in scene.shape], seed=0, dequantise=False)

    def __len__(self) -> int:
        return 1

    def visits(self) -> Iterator[Visit]:
        yield Visit(0, 0, np.zeros(1, int), np.zeros(1, int))

    def cut(self, scene: Scene, quantity: str, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if quantity == "white":
            return super().cut(scene, quantity, rows, columns)
        (height, width), factor = self.shape, self.factor
        image = getattr(scene, quantity)[..., : height * factor, : width * factor]
        return image.reshape(1, *image.shape[:-2], height, factor, width, factor).mean(axis=(-3, -1))
