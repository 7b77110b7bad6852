import numpy as np
import pytest
from skimage import data

import neurospec

GAIN_CONTROL = """
samples_per_degree = 1
inputs.luminance.shape = [16, 16]
nodes.blurred.equations = "out = G @ luminance"
nodes.blurred.operators.G = { type = "gaussian", sigma = 1.5 }
nodes.n.equations = "out = luminance / (0.2 + blurred)"
"""


@pytest.fixture(scope="session")
def gain_control():
    return neurospec.loads(GAIN_CONTROL)


@pytest.fixture(scope="session")
def face():
    """Part of a photograph, with values from 0 to 1."""
    return lambda rows, columns: data.camera()[100::4, 190::4][:rows, :columns] / np.float64(255)
