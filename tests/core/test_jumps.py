import pytest

import neurospec
from neurospec.compiler.jumps import jump_levels
from neurospec.compiler.scope import Scope
from neurospec.operators.arrays import DOUBLE
from neurospec.symbolic.node import OUT
from neurospec.symbolic.primitives import symbol


def scope_of(model, name):
    node = model.graph.node(name)
    spaces = model.spaces(node.inputs.values())
    return Scope(model.spec, node, {k: spaces[v] for k, v in node.inputs.items()}, model.numbers, DOUBLE)


def count_jumps(response):
    equations = f"y = x - 1\\nout = a*x + y + u + {response}"
    spec = f'inputs.x.shape = [3]\ninputs.u.shape = [3]\n[nodes.n]\nequations = "{equations}"\nparameters.a = 5'
    scope = scope_of(neurospec.loads(spec), "n")
    return len(list(jump_levels(scope, OUT, {symbol("x")})))


@pytest.mark.parametrize(
    "response",
    [
        *("sign(x)", "x * (x > 1)", "mean(x * (x >= a))", "where(x > 1, x, 0)", "1e-6 * (x**2 > 4)", "y / abs(y)"),
        *("x * (mean(x) > 1)", "max(a - 4, 0) * (x > 1)", "(a < 0) * (x > 1)", "sqrt(a - 4) * (x > 1)"),
        *("(u > 100) * (x > 1)", "where(a > 4, x * (x > 1), 0)", "sigmoid(100 * (a - 5)) * (x > 1)"),
    ],
)
def test_a_jump_is_found(response):
    assert count_jumps(response) == 1


@pytest.mark.parametrize(
    "response",
    [
        "sign(x) * abs(x)**0.1",
        "x * (x > 0)",
        "(x - a) * (x > a)",
        "where(x > 1, x**a, x)",
        "x * (a > 0)",
        "max(x, a)",
        "y * (x > 1)",
        "(u > 1) * (x - u) * (x > u)",
    ],
)
def test_a_kink_is_no_jump(response):
    assert count_jumps(response) == 0


def test_the_shipped_saturation_is_continuous():
    node = (scope := scope_of(neurospec.load("retina_v1_wc"), "wc")).node
    (drift,) = node.drifts.values()
    assert not list(jump_levels(scope, drift, {*node.inputs, *node.states}))
