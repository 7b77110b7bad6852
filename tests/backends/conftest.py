from importlib.metadata import entry_points

import pytest

from neurospec.engine.backend import ENTRY_POINTS, find_backend
from neurospec.errors import InputError


@pytest.fixture(params=sorted(entry_points(group=ENTRY_POINTS).names))
def backend(request):
    """The name of each installed backend, a third party's too."""
    try:
        find_backend(request.param)
    except InputError as missing:
        pytest.skip(str(missing))
    return request.param


@pytest.fixture
def jax():
    """JAX in double precision, for this test alone."""
    module = pytest.importorskip("jax", reason="needs the jax extra")
    pytest.importorskip("neurospec_jax", reason="needs the jax extra")
    with module.enable_x64(True):
        yield module
