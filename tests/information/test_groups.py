"""Information between groups comes from below, and comes close."""

import numpy as np
import pytest

from neurospec.errors import InputError
from neurospec.information import Bound, dequantise, mutual_information


def assert_close_below(estimate, truth, share=0.1):
    assert estimate.bound is Bound.LOWER
    # The truths of populations are Monte Carlo means, good to about 0.01 nats.
    assert (1 - share) * truth < estimate.nats < truth + 0.02 + 2 * estimate.standard_error * np.log(2)


@pytest.mark.parametrize(
    "name",
    [
        "32 neurons, Gaussian noise",
        "100 neurons, Poisson",
        "12 neurons, 8 directions",
        "A spiral and a wave",
        "Gaussian, 10 + 10 columns, ρ = 0.95",
    ],
)
def test_populations_and_curves(cases, name, rng):
    x, y, truth = cases.GROUPS[name](2000, rng)
    assert_close_below(mutual_information(x, y), truth)


@pytest.mark.parametrize("spread", [False, True])
def test_counts_as_they_are_or_dequantised_by_column_with_a_silent_neuron(cases, spread, rng):
    stimuli, counts, truth = cases.on_a_line(1500, rng, neurons=32)
    columns = [dequantise(column) if spread else column for column in counts.T]
    assert_close_below(mutual_information(np.column_stack([*columns, np.zeros(1500)]), stimuli), truth)


def test_a_population_says_nothing_of_another_stimulus(cases, rng):
    stimuli, counts, _ = cases.on_a_line(600, rng, neurons=60)
    estimate = mutual_information(rng.permutation(stimuli), counts)
    assert 0 <= estimate.bits + 1e-12 < 2 * estimate.standard_error + 1e-9


def test_a_difference_of_total_correlations_is_nominal(correlated):
    samples, _ = correlated(500, 4, 0.5)
    assert mutual_information(samples[:, :2], samples[:, 2:], method="rbig").bound is Bound.UNKNOWN
    assert mutual_information(samples[:, 0], samples[:, 1], method="rbig").bound is Bound.LOWER


def test_scenes_are_held_out_whole(rng):
    scenes = np.repeat(np.arange(40), 20)
    x, y = rng.standard_normal((2, 40, 3))[:, scenes] + 0.05 * rng.standard_normal((2, 800, 3))
    assert mutual_information(x, y).bits > 3  # As separate rows, each tells its scene, and so the other.
    estimate = mutual_information(x, y, groups=scenes)
    assert estimate.bits < 2 * estimate.standard_error + 1e-9


@pytest.mark.parametrize("sizes", [[100] * 8, [300, 200, 250], [400, 400], [310, 20, 150, 90, 230]])
def test_a_few_long_recordings_are_held_out_whole(rng, sizes):
    """Independent random walks, whose neighbouring time bins are alike."""
    scenes = np.repeat(np.arange(len(sizes)), sizes)
    x, y = np.concatenate([rng.standard_normal((2, size, 3)).cumsum(axis=1) for size in sizes], axis=1)
    estimate = mutual_information(x, y, groups=scenes)
    assert estimate.bits < 2 * estimate.standard_error + 1e-9


def test_a_few_scenes_cost_no_accuracy_where_rows_are_independent(rng):
    x, noise = rng.standard_normal((2, 1500, 2))
    estimate = mutual_information(x, x + noise, groups=np.arange(1500) % 3)
    assert estimate.bits == pytest.approx(1, abs=0.1)
    with pytest.raises(InputError, match="leaves 10 distinct rows"):
        mutual_information(x, x + noise, groups=np.arange(1500) < 10)
