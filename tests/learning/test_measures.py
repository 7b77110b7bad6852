import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import neurospec
from neurospec import learning, stimuli
from neurospec.learning.statistics import BIN_WIDTH, histogram


@settings(max_examples=10)
@given(st.floats(5, 175), st.floats(0.18, 0.3), st.floats(0, 360))
def test_a_gabor_is_recovered_with_its_textbook_bandwidths(orientation, frequency, phase):
    pattern = stimuli.gabor((25, 25), 1, frequency=frequency, orientation=orientation, phase=phase, sigma=2.5) - 0.5
    fit = learning.fit_gabors(np.roll(pattern, (1, -2), (0, 1))[None])
    half = np.sqrt(2 * np.log(2)) / (2 * np.pi * 2.5)
    found = np.ravel([fit.row, fit.column, fit.orientation, fit.frequency, fit.width, fit.octaves, fit.degrees])
    octaves, degrees = np.log2((frequency + half) / (frequency - half)), 4 * np.degrees(np.arcsin(half / frequency / 2))
    np.testing.assert_allclose(found, [13, 10, orientation, frequency, 2.5, octaves, degrees], rtol=0.015)
    assert fit.r_squared[0] > 0.999 and fit.passes[0]


def test_pixels_principal_components_noise_and_blanks_fail_the_test():
    coder = learning.find_coder(neurospec.load("sparse_coding"))
    components = learning.principal_components(coder.patches(coder.model.stimuli(count=5000))).T
    noise = np.random.default_rng(0).standard_normal((20, 144))
    for bases, most in ((np.eye(144)[::5], 0), (components, 0.2), (noise, 0), (np.zeros((1, 144)), 0)):
        assert learning.fit_gabors(bases.reshape(-1, 12, 12)).passes.mean() <= most


def test_receptive_fields_of_a_linear_network_are_its_filters(coding, problem):
    dictionary, _ = problem(6, 9)
    fields = learning.receptive_fields(learning.find_coder(coding(dictionary, "x**2 / 2")), precision="double")
    np.testing.assert_allclose(
        fields, np.linalg.solve(dictionary.T @ dictionary + 0.3 * np.eye(9), dictionary.T), atol=1e-6
    )


@pytest.mark.parametrize("family", [stats.norm(), stats.laplace(scale=0.5**0.5)])
def test_binned_entropy_is_the_differential_entropy_less_the_log_of_the_bin(family):
    found = histogram(family.rvs((100_000, 3), random_state=0) * [1, 30, 0])
    assert found.bits == pytest.approx(family.entropy() / np.log(2) - np.log2(BIN_WIDTH), abs=0.02)
    assert found.kurtosis == pytest.approx(family.stats("k"), abs=0.2)


def test_the_trade_off_of_an_orthonormal_code_is_that_of_soft_thresholding(coding):
    patches = np.random.default_rng(0).laplace(size=(500, 4))
    curve = learning.trade_off(learning.find_coder(coding(np.eye(4), beta=1)), patches, factors=[0.5, 2])
    for beta, active, error in zip([0.5, 2], curve.active, curve.error, strict=True):
        assert error == pytest.approx(np.square(np.clip(patches, -beta, beta)).sum() / np.square(patches).sum(), 1e-4)
        assert active == (np.abs(patches) > beta + 0.1 * np.sqrt(np.square(patches).mean())).sum() / 500
    small = np.abs(patches) <= 2 + 0.1 * np.sqrt(np.square(patches).mean())
    assert curve.refitted_error[1] == pytest.approx(np.square(patches[small]).sum() / np.square(patches).sum())
    assert 0 < curve.pca_error[0] < curve.pca_error[1] < 1
