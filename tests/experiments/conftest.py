import pytest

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
