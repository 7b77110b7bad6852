"""An input that is one number can be varied like a parameter."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import neurospec
from neurospec.cli.main import app
from neurospec.errors import InputError

BISTABLE = "inputs.u.shape = []\nnodes.n.equations = 'dx/dt = u + x - x**3'"
FOLDS = np.array([-2, 2]) / 27**0.5


def test_the_folds_of_a_cubic_are_found_along_its_input():
    diagram = neurospec.continuation(neurospec.loads(BISTABLE), "u", (-1, 1), stimulus=[5])
    np.testing.assert_allclose(diagram.bifurcations.value, FOLDS, atol=1e-7)


def test_the_command_needs_no_value_for_the_input_that_it_varies(tmp_path):
    (tmp_path / "m.toml").write_text(BISTABLE)
    result = CliRunner().invoke(app, ["bifurcate", str(tmp_path / "m.toml"), "--vary", "u=-1:1", "--json"])
    np.testing.assert_allclose([row["value"] for row in json.loads(result.stdout)["bifurcations"]], FOLDS, atol=1e-7)


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        (BISTABLE.replace("[]", "[2]"), "not one number"),
        (BISTABLE + "\nnodes.m.equations = 'dy/dt = u + n - y'", "shared parameters"),
    ],
)
def test_an_input_of_several_numbers_or_nodes_is_refused(spec, advice):
    with pytest.raises(InputError, match=advice):
        neurospec.continuation(neurospec.loads(spec), "u", (-1, 1))
