"""A large image can keep as many steps of its past as fit."""

import numpy as np
import pytest

from neurospec.errors import ConvergenceError
from neurospec.solvers import policy

EQUATIONS = "dx/dt = u - x\ndy/dt = x(t - 3)\nout = y"
EULER = {"method": "euler", "step": 0.01, "time": [3.5], "precision": "double"}


def test_all_the_room_goes_to_the_states_that_are_delayed(one_node, monkeypatch):
    monkeypatch.setattr(policy, "LONGEST_HISTORY", 3 * 512)  # the delay spans 300 steps of 3 units
    found = one_node(EQUATIONS).simulate([[1, 2, 3]], "n", **EULER).arrays["n"]
    np.testing.assert_allclose(found[0, 0], np.array([1, 2, 3]) * (0.5 - (1 - 0.99**50)), rtol=1e-9)


def test_a_past_that_does_not_fit_is_refused(one_node, monkeypatch):
    monkeypatch.setattr(policy, "LONGEST_HISTORY", 3 * 256)
    with pytest.raises(ConvergenceError, match="smaller image"):
        one_node(EQUATIONS).simulate([[1, 2, 3]], "n", **EULER)
