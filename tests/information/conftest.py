import importlib.util
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def _benchmark(name):
    path = Path(__file__).parents[2] / "benchmarks" / f"{name}.py"
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def families():
    return _benchmark("information_families")


@pytest.fixture(scope="session")
def cases():
    return _benchmark("information_groups")


@pytest.fixture
def correlated(rng):
    """Gaussian columns with one correlation between all of them, and their total correlation in nats."""

    def draw(n, d, correlation):
        covariance = correlation + (1 - correlation) * np.eye(d)
        return rng.multivariate_normal(np.zeros(d), covariance, n), -np.linalg.slogdet(covariance)[1] / 2

    return draw
