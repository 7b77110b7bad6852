import numpy as np
import pytest

from neurospec_numpy import running
from neurospec_numpy.native.kernel import Kernel


@pytest.fixture(scope="session")
def compiled():
    """A function's result by a kernel."""

    def run(function, *arguments, dtype=np.float32, threads=1):
        kernel = Kernel(function, list(arguments), dtype)
        results, pieces = kernel.prepared(list(arguments), max(map(len, arguments)), np.zeros(1, np.uint8), threads)
        for piece in pieces:
            piece()
        return results

    return run


@pytest.fixture
def kernels_run(monkeypatch):
    """The samples of each call of a kernel, so that a test can tell that nothing fell back to the interpreter."""
    counts, run = [], running.run

    def counted(function, owner, arguments, count, *rest):
        results = run(function, owner, arguments, count, *rest)
        counts.append(count)
        return results

    monkeypatch.setattr(running, "run", counted)
    return counts
