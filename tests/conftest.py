import gc
import importlib.util
import json
import os
import sys
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import neurospec
from neurospec.engine.backend import ENTRY_POINTS, find_backend
from neurospec.errors import InputError

SHARED = Path(__file__).parents[2] / "shared"
WORKERS_ENVIRONMENT = {
    # Idle threads of the linear algebra would spin on the other workers' cores.
    "OMP_NUM_THREADS": 1,
    "OPENBLAS_NUM_THREADS": 1,
    # glibc would hand each freed array back to the system, which then clears the pages of the next.
    "MALLOC_MMAP_THRESHOLD_": 2**25,
    "MALLOC_TRIM_THRESHOLD_": 2**28,
    "MALLOC_TOP_PAD_": 2**24,
}

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    # Python's own thresholds make a search for garbage every 700 objects, and the suite makes hundreds of millions.
    gc.set_threshold(50_000, 10, 20)
    if getattr(config.option, "dist", "no") != "load":
        return
    # Each worker keeps to neighbouring tests, which share fixtures and kernels, and none is left idle at the end.
    config.option.dist = "worksteal"
    for variable, value in WORKERS_ENVIRONMENT.items():
        os.environ.setdefault(variable, str(value))


def pytest_collection_finish():
    gc.freeze()  # the libraries and the tests last to the end, so no search need go through them


@pytest.fixture(autouse=True)
def xla_effort(request):
    """XLA's optimiser takes far longer than a test's program runs, so it is on only for tests marked `optimised`."""
    if jax := sys.modules.get("jax"):
        jax.config.update("jax_disable_most_optimizations", not request.node.get_closest_marker("optimised"))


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


@pytest.fixture(scope="session")
def plain_network():
    """The noisy, delayed Wilson-Cowan network in plain NumPy."""
    return _module(Path(__file__).parent / "oracles" / "wilson_cowan_network.py")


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


@pytest.fixture(params=sorted(entry_points(group=ENTRY_POINTS).names))
def backend(request):
    """The name of each installed backend, a third party's too."""
    try:
        find_backend(request.param)
    except InputError as missing:
        pytest.skip(str(missing))
    return request.param
