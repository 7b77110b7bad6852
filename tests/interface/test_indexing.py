"""Stimuli are indexed as the array of their samples would be."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurospec
from neurospec.stimuli import open_stimuli, scenes_from_array

SCENES = scenes_from_array(np.random.default_rng(0).integers(1, 256, (3, 20, 24), dtype=np.uint8))
COUNT = 12
SETS = {
    "patches": open_stimuli(SCENES, (5, 6), COUNT, seed=1),
    "dequantised": open_stimuli(SCENES, (5, 6), COUNT, dequantise=True),
    "tiles": open_stimuli(SCENES, (10, 12), sampling="tiles"),
    "noise": open_stimuli("white_noise", (5, 6), COUNT),
    "joined": open_stimuli(["pink_noise", *SCENES], (5, 6), COUNT),
    "movie": open_stimuli("white_noise:refresh=60,duration=0.05", (5, 6), COUNT),
    "movies": open_stimuli(["white_noise:refresh=60,duration=0.05", "grating:drift=4,duration=0.05"], (5, 6), COUNT),
}
PLACES = st.integers(-COUNT, COUNT - 1)
INDICES = st.one_of(
    st.slices(COUNT).filter(lambda index: range(COUNT)[index]),
    st.lists(PLACES, min_size=1, max_size=20),
    st.lists(st.booleans(), min_size=COUNT, max_size=COUNT).filter(any).map(np.array),
)


@pytest.mark.parametrize("kind", SETS)
@given(index=INDICES, place=PLACES)
def test_an_index_takes_what_numpy_would(kind, index, place):
    stimuli = SETS[kind]
    every, some = stimuli.array(), stimuli[index]
    np.testing.assert_array_equal(stimuli[place], every[place])
    np.testing.assert_array_equal(some.array(), every[index])
    np.testing.assert_array_equal(some[::-1].array("cones"), stimuli.array("cones")[index][::-1])
    np.testing.assert_array_equal(some.origin, np.array(stimuli.origin)[:, index])


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (12, "no sample 12"),
        ([0, -13], "no sample -13"),
        (slice(5, 5), "selects none"),
        ([True, False], "mask has 2 entries"),
        (1.5, "indexed by sample"),
        (True, "indexed by sample"),
        ((0, 1), "use stimuli.array"),
        ("luminance", "indexed by sample"),
    ],
)
def test_a_bad_index_is_explained(index, message):
    with pytest.raises(neurospec.InputError, match=message):
        SETS["patches"][index]


def test_the_last_of_many_samples_is_made_alone():
    assert open_stimuli("pink_noise", count=10**7)[-1].shape == (40, 40)


def test_a_selection_is_measured_as_stimuli_are():
    model = neurospec.loads("inputs.u.shape = [1, 2]\nnodes.n.equations = 'out = u - 0.9*mean(u)'")
    both = model.stimuli(["white_noise", *SCENES], count=400)
    first, alone = both[:200], model.stimuli("white_noise", count=200)
    assert model.delta_t("n", first).bits == pytest.approx(model.delta_t("n", alone).bits)
