"""The centre of an image, without the margin that a filter needed."""

from neurospec.operators.algebra import Operator
from neurospec.operators.arrays import Array, namespace
from neurospec.operators.spaces import Image, ShapeError, Space


class Crop(Operator):
    has_no_negative_weights = True

    def __init__(self, source: Space, whole: Image, centre: Image, from_corner: bool = False) -> None:
        spare = whole.rows - centre.rows, whole.columns - centre.columns
        if min(spare) < 0:
            raise ShapeError(f"{centre} cannot be cut from {whole}")
        self.source, self.target = source, Space(centre, source.channels)
        self.whole, self.centre = whole, centre
        self.margins = [(0, extra) if from_corner else (extra // 2, extra - extra // 2) for extra in spare]

    def apply(self, values: Array) -> Array:
        (top, _), (left, _) = self.margins
        images = values.reshape(-1, self.whole.rows, self.whole.columns)
        return images[:, top : top + self.centre.rows, left : left + self.centre.columns].reshape(
            *values.shape[:-1], -1
        )

    def adjoint(self, values: Array) -> Array:
        images = values.reshape(-1, self.centre.rows, self.centre.columns)
        return namespace(values).pad(images, [(0, 0), *self.margins]).reshape(*values.shape[:-1], -1)
