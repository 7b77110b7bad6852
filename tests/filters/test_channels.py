"""Stacking fields into channels, and picking one."""

import numpy as np
import pytest

import neurospec
from neurospec import SpecError

U = np.array([[1.0, -2, 3]])


@pytest.mark.parametrize(
    ("equations", "expected"),
    [
        ("on = relu(u)\noff = relu(-u)\nout = stack(on, off)", {"on": [1, 0, 3], "off": [0, 2, 0]}),
        ("out = stack(u,\n  lambda = 2*u,\n  one = 1)", {"u": [1, -2, 3], "lambda": [2, -4, 6], "one": [1, 1, 1]}),
        ('dx/dt = stack(a=u - x["a"], b=x["a"] - 2*x["b"])', {"a": [1, -2, 3], "b": [0.5, -1, 1.5]}),
        ('v = stack(a=u, b=u)\nout = gradient(sum(v["b"]**2), v)', {"a": [0, 0, 0], "b": [2, -4, 6]}),
    ],
)
def test_fields_stack_into_named_channels(one_node, equations, expected):
    found = one_node(equations).simulate(U, "n")["n"][0]
    assert found.channel.values.tolist() == list(expected)
    np.testing.assert_allclose(found, list(expected.values()), rtol=1e-4)


def test_a_channel_that_is_not_picked_may_be_infinite(one_node):
    assert one_node('out = stack(a=u, b=1/(u - 1))["a"]').simulate(U).arrays["n"].tolist() == U.tolist()


def test_a_matrix_may_mix_channels_and_keep_their_names(one_node):
    mix = {"M": {"type": "matrix", "formula": "i < j", "channels": "same"}}
    found = one_node("out = M @ stack(a=u, b=2*u) + M.T @ stack(a=u, b=0)", operators=mix).simulate(U)["n"][0]
    np.testing.assert_allclose(found.sel(channel=["a", "b"]), [2 * U[0], U[0]])


def test_a_channels_name_wires_in_no_node():
    model = neurospec.loads("""
        inputs.u.shape = [3]
        nodes.both.equations = "out = stack(on=u, off=-u)"
        nodes.on.equations = 'out = both["off"]'
        nodes.off.equations = 'out = both["on"]'
    """)
    np.testing.assert_allclose(model.simulate(U, "on")["on"], -U)


def test_a_spec_may_still_define_the_new_names(one_node):
    model = one_node("stack(a, b) = a - b\nout = stack(u, x) + y + phase + pick", x=1, y=10, phase=100, pick=1000)
    np.testing.assert_allclose(model.simulate(U)["n"], U + 1109)
    np.testing.assert_allclose(one_node("out = stack * u", stack=2).simulate(U)["n"], 2 * U)


@pytest.mark.parametrize(
    ("equations", "says"),
    [
        ("out = stack(u, -u)", "needs a name"),
        ("out = stack(u, u=1)", "different names"),
        ('out = stack(on=u, off=u)["of"]', "no channel 'of'.*Did you mean 'off'"),
        ('out = u["on"]', "no channel 'on'"),
        ("v = stack(a=u, b=u)\nout = stack(v, u)", "in each of 2 channels"),
    ],
)
def test_a_mistake_with_channels_is_named(one_node, equations, says):
    with pytest.raises(SpecError, match=says):
        one_node(equations).spaces()
