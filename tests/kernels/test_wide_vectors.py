"""Many samples run in wider vectors where the processor has them, which changes no number."""

import numpy as np
import pytest

import neurospec
from neurospec_numpy.native import kernel

SPEC = """
samples_per_degree = 16
inputs.u.shape = [6, 7]
nodes.n.equations = "dx/dt = abs(u)**0.6 - x - tanh(G @ x(t - 0.3)) + 0.1*white_noise()"
nodes.n.operators.G = { type = "gaussian", sigma = 0.1 }
"""


@pytest.mark.parametrize("is_short_of_cache", [False, True])
def test_the_bits_do_not_depend_on_the_width(monkeypatch, is_short_of_cache):
    made, make = [], kernel.Kernel.__init__
    monkeypatch.setattr(kernel.Kernel, "__init__", lambda self, *given: (make(self, *given), made.append(self))[0])
    samples, results = np.random.default_rng(0).random((37, 6, 7)), []
    for has_them in (False, True):  # any processor can run both, as LLVM splits a vector that is too wide
        monkeypatch.setattr(kernel, "has_wide_registers", lambda has_them=has_them: has_them)
        results.append(neurospec.loads(SPEC).simulate(samples, "n", time=[1], threads=1).arrays["n"])
        if is_short_of_cache:
            monkeypatch.setattr(kernel, "MOST_WIDE_SCRATCH", made[0].scratch_size)
    assert [each.lanes for each in made] == [8, 8 if is_short_of_cache else 16]
    np.testing.assert_array_equal(*results)
