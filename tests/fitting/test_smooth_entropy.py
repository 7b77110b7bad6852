import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from neurospec.analysis.fitting.entropy import pooled_entropy

FAMILIES = [stats.norm(), stats.norm(50, 2), stats.laplace(), stats.t(3), stats.dweibull(1.7), stats.lognorm(1)]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.dist.name)
def test_it_is_near_the_closed_form(family):
    values = family.rvs((20_000, 3), random_state=0)
    assert pooled_entropy(np, values, np.array([0, 1])) / 3 == pytest.approx(family.entropy(), abs=0.02)


@given(st.floats(-20, 20))
def test_a_gain_on_one_pool_adds_its_logarithm(log_gain):
    values, starts = np.random.default_rng(0).laplace(size=(300, 5)), np.array([0, 2])
    scaled = values * np.exp([0, 0, log_gain, log_gain, log_gain])
    assert pooled_entropy(np, scaled, starts) - pooled_entropy(np, values, starts) == pytest.approx(
        3 * log_gain, abs=1e-6
    )


def test_a_fair_side_adds_one_bit():
    rng, starts = np.random.default_rng(0), np.array([0])
    values, sides = rng.normal(size=(50_000, 1)), rng.random((50_000, 1)) < 0.5
    added = pooled_entropy(np, values, starts, sides) - pooled_entropy(np, values, starts)
    assert added == pytest.approx(np.log(2), abs=0.005)
