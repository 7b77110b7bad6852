import numpy as np
import pytest

import neurospec

SPEC = """
inputs.image.shape = [{pixels}]
[nodes.code]
use = "sparse_inference"
equations = "S(x) = {prior}"
parameters = {{ beta = {beta}, sigma = {sigma} }}
operators.Phi = {{ type = "matrix", values = {values} }}
"""


@pytest.fixture(scope="session")
def coding():
    """A model that codes a list of units with this dictionary."""

    def make(dictionary, prior="abs(x)", beta=0.3, sigma=1, **changes):
        values = np.asarray(dictionary, float).tolist()
        text = SPEC.format(pixels=len(values), prior=prior, beta=beta, sigma=sigma, values=values)
        return neurospec.loads(text, {f"code.{key}": value for key, value in changes.items()})

    return make


@pytest.fixture(scope="session")
def problem():
    """A dictionary of unit bases, and patches."""

    def make(pixels, bases, count=6, seed=0):
        rng = np.random.default_rng(seed)
        dictionary = rng.standard_normal((pixels, bases))
        return dictionary / np.linalg.norm(dictionary, axis=0), rng.standard_normal((count, pixels))

    return make
