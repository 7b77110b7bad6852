import numpy as np
import pytest

import neurospec


@pytest.fixture(scope="session")
def three_pixel():
    return neurospec.load("three_pixel")


@pytest.fixture(scope="session")
def cascade():
    return neurospec.load("retina_v1_wc")


@pytest.fixture(scope="session")
def node():
    """A model of one node, `n`, with the input `r`."""

    def build(equations, shape=(3,), extra=""):
        head = f"format = 1\nsamples_per_degree = 64\n[inputs.r]\nshape = {list(shape)}\n"
        return neurospec.loads(f'{head}[nodes.n]\nequations = """\n{equations}\n"""\n{extra}')

    return build


@pytest.fixture
def rng():
    return np.random.default_rng(7)
