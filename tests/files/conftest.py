import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray
from PIL import Image
from typer.testing import CliRunner

from neurospec.cli.main import app

SPEC = """
inputs.luminance.shape = [2, 2]
[nodes.y]
equations = "out = g * (W @ luminance)"
parameters.g = 1
operators.W = { type = "matrix", file = "weights.nc" }
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The working folder, with model.toml, its matrix weights.nc, and two scenes. The home folder is above it."""
    home = tmp_path / "private_home"
    (home / "private_study" / "private_scenes").mkdir(parents=True)
    monkeypatch.chdir(home / "private_study")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("model.toml").write_text(SPEC)
    xarray.Dataset({"W": (("out", "in"), np.eye(4) + 0.1)}).to_netcdf("weights.nc", engine="h5netcdf")
    for seed, name in enumerate("ab"):
        pixels = np.random.default_rng(seed).integers(1, 256, (32, 32), np.uint8)
        Image.fromarray(pixels).save(f"private_scenes/{name}.png")
    return Path.cwd()


@pytest.fixture
def run(study):
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.fixture
def start(study):
    """Start the command in a process of its own, after some Python."""

    def started(line, first="", stdout=subprocess.PIPE, **environment):
        script = f"{first}\nfrom neurospec.cli.main import main\nmain()"
        command = [sys.executable, "-B", "-c", script, *line.split()]
        return subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment)

    return started


@pytest.fixture
def contents(study):
    """Everything in the working folder, hidden or not."""
    return lambda: {path: path.is_file() and path.read_bytes() for path in study.rglob("*")}
