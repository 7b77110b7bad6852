"""The signatures of the functions that run experiments, and how their options are named and checked."""

import inspect
import re

import pytest
from typer.testing import CliRunner

import neurospec
from neurospec import lab, synthesis
from neurospec.analysis import bifurcation
from neurospec.cli.main import app

PUBLIC = [getattr(package, name) for package in (lab, synthesis, bifurcation) for name in package.__all__]
FUNCTIONS = [one for one in PUBLIC if inspect.isfunction(one)]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_function_shows_and_describes_every_argument(function):
    arguments = inspect.getdoc(function).partition("Args:")[2].partition("Returns:")[0]
    described = re.findall(r"^    (\w+(?:, \w+)*):", arguments, re.MULTILINE)
    assert ", ".join(described).split(", ") == list(inspect.signature(function).parameters)


def test_a_note_names_the_argument_in_python_and_the_flag_in_a_command(tmp_path):
    spec = tmp_path / "switch.toml"
    spec.write_text('nodes.n = { equations = "dx/dt = drive + x - x**3", parameters.drive = 0 }')
    diagram = neurospec.continuation(neurospec.load(spec), "n.drive", (-1, 1), stop_after=1)
    assert "raise stop_after to go on" in str(diagram)
    printed = CliRunner().invoke(app, ["bifurcate", str(spec), "--vary", "n.drive=-1:1", "--stop-after", "1"]).output
    assert "raise --stop-after to go on" in printed


def test_forced_choices_take_no_offset():
    table = {"stimulus": ["gabor"] * 3, "contrast": [0.01, 0.02, 0.04], "correct": [6, 8, 9], "trials": [10] * 3}
    with pytest.raises(neurospec.InputError, match="an offset goes with least squares"):
        lab.fit_data(neurospec.load("v1_observer"), "observer.criterion", table, offsets=[0])
