import re
from dataclasses import replace

import pytest

import neurospec
from neurospec.experiments import Setting, Sizes
from neurospec.experiments.experiment import Outcome

TINY = Sizes("tiny", 70, 42, 20, 20_000, 300, 600, 12_000, 250, 5)


@pytest.fixture(scope="session")
def tiny():
    return TINY


@pytest.fixture(scope="session")
def setting():
    return Setting.open(sizes=TINY)


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are made, but not rendered, which is most of a tiny run's time."""
    monkeypatch.setattr(Outcome, "draw", lambda self, name, figure, caption: self.notes.append(name))


@pytest.fixture(scope="session")
def shrunk():
    """A setting on smaller patches, and fewer scales: 336 units at 8 pixels, where the paper has 10,025."""

    def shrink(setting, side, scales=1):
        # A list by scale keeps the high-pass, the finest scales and the low-pass.
        spec = re.sub(rf"(scale = \[(?:[^,\n]+, ){{{scales + 1}}}).*, ", r"\1", setting.model.to_toml())
        changes = {"inputs.luminance.shape": [side, side], "v1.operators.pyramid.scales": scales}
        return replace(setting, model=neurospec.loads(spec, changes))

    return shrink
