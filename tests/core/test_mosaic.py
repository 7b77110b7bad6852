from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from neurospec.operators.spaces import Image, Pyramid
from neurospec.plots.fields import band_boxes


@given(st.integers(1, 6), st.integers(1, 12))
def test_no_band_hides_another(scales, orientations):
    layout = Pyramid(Image(256, 256), scales, orientations)
    boxes = band_boxes(layout)
    assert (256 * boxes[:, 2]).tolist() == [grid.rows for grid in layout.band_grids]
    for one, other in combinations(boxes, 2):
        assert (np.maximum(one[:2], other[:2]) >= np.minimum(one[:2] + one[2], other[:2] + other[2])).any()


def test_four_orientations_run_down_and_then_left():
    finest, next_scale = band_boxes(Pyramid(Image(40, 40), 3, 4))[1:9, :2].reshape(2, 4, 2)
    assert finest.tolist() == [[-2, -1], [-1, -1], [-1, -2], [-1, -3]]
    assert next_scale.tolist() == (finest / 2 - 1).tolist()
