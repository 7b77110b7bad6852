import json

import pytest
from typer.testing import CliRunner

import neurospec
from neurospec.cli.main import app


@pytest.fixture(scope="session")
def patches():
    return neurospec.load("retina_v1_dn").stimuli([], 7).array()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in an empty folder. With --json, give the data; with `fails`, the message."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, fails=False):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return json.loads(result.output) if "--json" in arguments and not fails else result.output

    return invoke
