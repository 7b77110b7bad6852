import pytest


@pytest.fixture
def jax():
    """JAX in double precision, for this test alone."""
    module = pytest.importorskip("jax", reason="needs the jax extra")
    pytest.importorskip("neurospec_jax", reason="needs the jax extra")
    with module.enable_x64(True):
        yield module
