import json

import numpy as np
import pytest

import neurospec


def toml(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json.dumps(key, ensure_ascii=False)} = {toml(item)}" for key, item in value.items())
            + "}"
        )
    return json.dumps(value.tolist() if hasattr(value, "tolist") else value, ensure_ascii=False)


@pytest.fixture(scope="session")
def one_node():
    """A model with the input `u` and the node `n`. Keyword arrays with two axes are matrices; the rest, parameters."""

    def build(equations, shape=(3,), initial=None, operators=None, **values):
        matrices = {name: {"type": "matrix", "values": v} for name, v in values.items() if np.ndim(v) == 2}
        node = {
            "equations": equations,
            "parameters": {name: value for name, value in values.items() if name not in matrices},
            "operators": matrices | (operators or {}),
            "initial": initial or {},
        }
        inputs = "" if shape is None else f"inputs.u.shape = {list(shape)}"
        return neurospec.loads(f"samples_per_degree = 64\n{inputs}\nnodes.n = {toml(node)}")

    return build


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
