"""Format 2 added the axis of trials. The file beside this one is never written again."""

from pathlib import Path

import numpy as np

import neurospec


def test_trials_open_whole_and_their_seed_gives_the_same_draws():
    stored = neurospec.open_result(Path(__file__).parent / "trials_format_2.nc")
    assert stored["spikes"].dims == ("sample", "trial", "time")
    options = {"time": stored.times, "trials": stored.trials, "seed": stored.attrs["seed"], "precision": "double"}
    again = neurospec.loads(stored.attrs["spec"]).simulate(method="euler", step=0.125, **options)
    np.testing.assert_allclose(again["cell"], stored["cell"], rtol=1e-7)
    np.testing.assert_array_equal(again["spikes"], stored["spikes"])
