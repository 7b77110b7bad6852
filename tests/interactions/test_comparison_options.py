"""The options that `compare` passes on to the models."""

import numpy as np
import pytest

import neurospec
from neurospec.analysis.comparison import compare
from neurospec.errors import InputError

STIMULI = [[0.2, 0.3], [0.9, 0.4]]


@pytest.fixture(scope="module")
def model():
    return neurospec.loads("""
    inputs.r.shape = [2]
    nodes.slow.equations = "dx/dt = r - x"
    nodes.fast.equations = "dx/dt = 2*(r - x)"
    nodes.weak.equations = "out = r + normal()"
    nodes.strong.equations = "out = 2*r + normal()"
    """)


@pytest.mark.parametrize(
    ("nodes", "options"),
    [(("weak", "strong"), {"trials": 3}), (("slow", "fast"), {"time": 1.0}), (("slow", "fast"), {"time": [1, 2]})],
)
def test_several_responses_to_a_sample_are_refused(model, nodes, options):
    with pytest.raises(InputError, match="one response to each sample"):
        compare([(model, node) for node in nodes], STIMULI, **options)


def test_nodes_can_be_compared_at_one_time(model):
    found = compare([(model, "slow"), (model, "fast")], STIMULI, time=[1], stability_samples=0, compile=False)
    _, row = found.rows.values()
    assert row.mismatch.mean == pytest.approx(np.exp(-2), rel=1e-3)  # (1 − e⁻²) / (1 − e⁻¹) = 1 + e⁻¹


def test_the_seed_sets_the_noise(model):
    nulls = [compare([(model, "weak"), (model, "strong")], STIMULI, seed=s, compile=False).null.mean for s in (0, 0, 1)]
    assert nulls[0] == nulls[1] != nulls[2]
