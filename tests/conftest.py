import importlib.util
from pathlib import Path

import pytest
from hypothesis import settings

SHARED = Path(__file__).parents[2] / "shared"

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the public data and oracles in ../shared, which are not part of the project")
    return SHARED


def _module(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def oracle(shared):
    """Import a module of ../shared/reference by name."""
    return lambda name: _module(shared / "reference" / f"{name}.py")


@pytest.fixture(scope="session")
def plain_cascade():
    """The cascade written by hand, which shares no code with the product."""
    return _module(Path(__file__).parent / "oracles" / "retina_v1.py")
