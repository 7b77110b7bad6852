"""Files that a release wrote open whole, and mean what they did. The files beside this one are never written again."""

import json
from pathlib import Path

import numpy as np
import pytest

import neurospec
from neurospec import learning
from neurospec.analysis.sweep import open_sweep, sweep

HERE = Path(__file__).parent


def test_a_result_opens_whole():
    stored = neurospec.open_result(HERE / "result_format_1.nc")
    again = neurospec.loads(stored.attrs["spec"]).simulate(stored["luminance"])
    np.testing.assert_allclose(stored["wc"], again["wc"], rtol=1e-4)
    assert stored.convergence["wc"].route.values.tolist() == ["relaxation"] * 4


@pytest.mark.parametrize(
    ("spec", "result"),
    [
        ("spec_format_1.toml", "variant_result_format_1.nc"),
        ("dictionary_format_1.toml", "dictionary_result_format_1.nc"),
    ],
)
def test_a_spec_gives_the_responses_that_it_gave(spec, result):
    stored = neurospec.open_result(HERE / result)
    for model in (neurospec.load(HERE / spec), neurospec.loads(stored.attrs["spec"])):
        again = model.simulate(stored, precision="double")
        assert set(again) == set(stored)
        for name, values in stored.arrays.items():
            np.testing.assert_allclose(again.arrays[name], values, rtol=1e-7, atol=1e-9)


def test_a_dictionary_keeps_its_provenance():
    provenance = learning.read_provenance(HERE / "dictionary_format_1.nc")
    assert (provenance["updates"], provenance["versions"]["neurospec"]) == (20, "0.2.0")
    assert learning.find_coder(neurospec.load(HERE / "dictionary_format_1.toml")).bases.shape == (16, 4, 4)


def test_a_sweep_opens_whole_and_can_be_made_again(tmp_path):
    stored = open_sweep(HERE / "sweep_format_1.nc")
    assert {"mismatch", "mismatch.null", "mismatch.standard_error", "steps", "status", "message"} <= set(stored)
    model = neurospec.loads(json.loads(stored.attrs["specs"])["three_pixel"])
    vary = {key: stored[key].values.tolist() for key in ("dn.gamma", "wc.g")}
    again = sweep(model, vary, "mismatch", model.stimuli("dead_leaves", count=20), checkpoints=tmp_path)
    np.testing.assert_allclose(again["mismatch"], stored["mismatch"], rtol=1e-3)
