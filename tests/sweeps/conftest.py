import pytest

import neurospec

# x settles at r/(1 − w) for w < 1, and runs away above that.
LEAKY = """
inputs.r.shape = [2]
[nodes.drive]
equations = "out = gain * r"
parameters = { gain = 1 }
[nodes.loop]
equations = "dx/dt = drive - x + w*x"
parameters = { w = 0.5 }
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Where a sweep keeps its checkpoints by default."""
    monkeypatch.setattr("neurospec.analysis.sweep.running.usual_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def leaky():
    return neurospec.loads(LEAKY)


@pytest.fixture
def leaky_file(tmp_path):
    (tmp_path / "leaky.toml").write_text(LEAKY)
    return tmp_path / "leaky.toml"
