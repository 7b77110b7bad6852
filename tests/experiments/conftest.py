import pytest

from neurospec.experiments import Setting, Sizes

TINY = Sizes("tiny", 70, 42, 20, 20_000, 300, 600, 12_000, 250, 5)


@pytest.fixture(scope="session")
def tiny():
    return TINY


@pytest.fixture(scope="session")
def setting():
    return Setting.open(sizes=TINY)
