"""What a new user types after a spec that takes numbers."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import neurospec
from neurospec.cli.main import app

SPECS = {
    "one.toml": 'inputs.s.shape = []\nnodes.cell.equations = "dx/dt = s - 2*x"',
    "three.toml": 'inputs.s.shape = [3]\nnodes.cell.equations = "out = s / 2"',
    "two.toml": 'inputs = { a.shape = [], b.shape = [] }\nnodes.cell.equations = "out = a * b"',
    "fold.toml": 'inputs.s.shape = []\nnodes.cell = { equations = "dx/dt = s + p - x**2", parameters.p = 1 }',
}


@pytest.fixture(autouse=True)
def specs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in SPECS.items():
        Path(name).write_text(text)


def run(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


@pytest.mark.parametrize(
    ("typed", "halves"),
    [
        ("one.toml 3", [1.5]),
        ("one.toml 1,2.5 4e1", [0.5, 1.25, 20]),
        ("one.toml -- -2", [-1]),
        ("three.toml 2,4,6 1,0,-1", [[1, 2, 3], [0.5, 0, -0.5]]),
    ],
)
def test_typed_numbers_are_samples(typed, halves):
    assert run(f"simulate --out result.nc {typed}").exit_code == 0
    np.testing.assert_allclose(neurospec.open_result("result.nc")["cell"], halves, rtol=1e-4)


@pytest.mark.parametrize("span", ["-1:1", "-1..1", "-1.5..0.5"])
def test_a_range_is_written_with_a_colon_or_with_dots(span):
    (fold,) = json.loads(run(f"bifurcate fold.toml 0.25 --vary cell.p={span} --json").stdout)["bifurcations"]
    assert fold["value"] == pytest.approx(-0.25)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate one.toml", "Give its values after the spec"),
        ("simulate one.toml grating", "takes a number (s)"),
        ("simulate one.toml nan", "not finite"),
        ("simulate one.toml missing.csv", "There is no file missing.csv"),
        ("simulate two.toml 1 2", "several numbers (a, b)"),
        ("simulate three.toml 1,2", "A sample is 3 numbers"),
        ("fit one.toml --data a.csv --by cell --out new.toml", "--by makes several"),
        ("fit one.toml --data a.csv b.csv c.csv", "its own --data"),
        ("fit one.toml --efficiency --node cell --column rate", "--column goes only with"),
    ],
)
def test_a_mistake_is_answered_with_its_own_remedy(line, message):
    result = run(line)
    assert result.exit_code == 1 and message in result.output
