import numpy as np
import pytest

import neurospec


@pytest.fixture(scope="session")
def cascade():
    return neurospec.load("retina_v1_wc")


@pytest.fixture(scope="session")
def patches(cascade):
    return cascade.stimuli(count=12, seed=1, dequantise=True).array()


@pytest.fixture(scope="session")
def errors():
    """Each sample's relative error."""

    def measure(found, expected):
        found, expected = (np.reshape(np.asarray(values), (len(expected), -1)) for values in (found, expected))
        return np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)

    return measure
