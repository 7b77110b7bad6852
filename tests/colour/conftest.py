import numpy as np
import pytest
from skimage import data

import neurospec


@pytest.fixture(scope="session")
def colour_model():
    return neurospec.load("retina_v1_colour")


@pytest.fixture(scope="session")
def grey_model():
    return neurospec.load("retina_v1_wc")


@pytest.fixture(scope="session")
def picture():
    return np.ascontiguousarray(data.astronaut()[60:140:2, 180:260:2])


@pytest.fixture(scope="session")
def respond():
    def responses(model, scenes, **options):
        return model.simulate(model.stimuli(scenes, sampling="whole"), compile=False, **options).arrays

    return responses
