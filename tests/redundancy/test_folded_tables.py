"""ΔT of tables is refused where they show that the map is not one-to-one, and only there."""

import numpy as np
import pytest

from neurospec import SingularError, information

FOLDS = {
    "abs": (np.abs, np.ones_like),
    "square": (lambda x: (x - 1) ** 2, lambda x: 2 * (x - 1)),
    "cos": (lambda x: np.cos(2 * x), lambda x: 2 * np.sin(2 * x)),
    "jump": (lambda x: x - np.sign(x) / 4, np.ones_like),
    "pole": (lambda x: x - 1 / x, lambda x: 1 + x**-2),
}


@pytest.mark.parametrize("width", [1, 3, 65, 2000])
@pytest.mark.parametrize("name", FOLDS)
def test_one_folded_column_is_refused_at_any_width(rng, name, width):
    function, slope = FOLDS[name]
    inputs = rng.normal(size=(300, width))
    outputs = np.column_stack([inputs[:, :-1], function(inputs[:, -1])])
    with pytest.raises(SingularError, match=f"column {width - 1} of the outputs"):
        information.delta_t(inputs, outputs, np.log(np.abs(slope(inputs[:, -1]))))


@pytest.mark.parametrize("width", [2, 6, 80])
@pytest.mark.parametrize("order", ["before", "after"])
def test_a_fold_is_refused_behind_a_rotation(rng, width, order):
    inputs, rotation = rng.normal(size=(2000, width)), np.linalg.qr(rng.normal(size=(width, width)))[0]
    outputs = np.abs(inputs @ rotation) if order == "before" else np.abs(inputs) @ rotation
    with pytest.raises(SingularError, match="cannot be told"):
        information.delta_t(inputs, outputs, np.zeros(2000))


def test_a_normalisation_that_turns_back_is_refused(rng):
    inputs = rng.normal(size=(4000, 2))
    energy = np.mean(inputs**2, axis=1)
    with pytest.raises(SingularError, match="cannot be told"):
        information.delta_t(inputs, inputs / (1 + energy[:, None]), np.log(abs(1 - energy) / (1 + energy) ** 3))


@pytest.mark.parametrize("width", [2, 10, 100])
def test_a_normalisation_of_heavy_tails_is_measured(rng, width):
    inputs = rng.normal(size=(2000, width)) * rng.lognormal(size=(2000, 1))
    divisor = 1 + np.abs(inputs).mean(axis=1)
    outputs = (inputs / divisor[:, None]).astype(np.float32)
    assert information.delta_t(inputs, outputs, -(width + 1) * np.log(divisor)).bits > 0


def test_maps_that_only_look_folded_are_measured(rng):
    x, noise = rng.normal(size=(2, 4000))
    curve = np.column_stack([x, np.sin(3 * x) + 0.05 * noise])
    assert information.delta_t(curve, np.column_stack([x, noise]), np.full(4000, np.log(20))).bits > 3
    plane = np.column_stack([x, noise])
    polar = np.column_stack([np.hypot(x, noise), np.arctan2(noise, x)])
    assert abs(information.delta_t(plane, polar, -np.log(polar[:, 0])).bits) < 0.1
    assert abs(information.delta_t(plane, 1 / plane, -np.log(plane**2).sum(axis=1)).bits) < 0.1
