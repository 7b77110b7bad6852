import numpy as np

import neurospec


def test_without_noise_a_connectome_follows_the_plain_path(plain_network, tmp_path):
    weights = np.random.default_rng(0).random((5, 5)) * (1 - np.eye(5))
    np.save(tmp_path / "connectome.npy", weights)
    (tmp_path / "mine.toml").write_text("""
        extends = "wilson_cowan_network"
        [nodes.regions]
        units = 5
        parameters = { sigma = 0, delay = 2.5 }
        operators.C = { type = "matrix", file = "connectome.npy" }
    """)
    model, times = neurospec.load(tmp_path / "mine.toml"), np.arange(1, 11)
    expected = plain_network.excitation(weights, 10, 200, trials=1, delay=2.5, sigma=0)
    np.testing.assert_allclose(model.simulate(time=times)["regions"], expected, atol=1e-4)
    faint = model.with_parameters({"regions.sigma": 1e-12})  # which takes the steps of a noisy system
    np.testing.assert_allclose(faint.simulate(time=times, tolerance=1e-4)["regions"], expected, atol=1e-4)


def test_the_moments_over_trials_are_those_of_the_plain_simulation(plain_network):
    def moments(excitation):
        """For each trial and time: the mean over regions, their variance, and the covariance of neighbours."""
        deviation = excitation - excitation.mean(axis=(0, 2), keepdims=True)
        return np.stack([excitation, deviation**2, deviation * np.roll(deviation, 1, axis=2)]).mean(axis=3)

    times, trials = np.array([3, 7, 12, 24]), 400
    model = neurospec.load("wilson_cowan_network")
    result = model.simulate(None, "regions", time=times, trials=trials, tolerance=0.01, compile=False)
    found = moments(result.arrays["regions"][0].astype(float))
    expected = moments(plain_network.excitation(plain_network.ring(8), 24, 20, trials)[:, times - 1])
    error = np.sqrt((found.var(axis=1) + expected.var(axis=1)) / trials)
    assert (abs(found.mean(axis=1) - expected.mean(axis=1)) < 4 * error).all()
