"""The bounds that the shortcuts rest on are true, and the test of stability tells the truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurospec.compiler.intervals import Interval, enclose
from neurospec.engine.backend import find_backend
from neurospec.solvers.balance import Balance
from neurospec.solvers.contraction import Contraction, find_contraction
from neurospec.solvers.lanczos import eigenvalue_bounds
from neurospec.solvers.slopes import slope_range
from neurospec.solvers.solution import Status
from neurospec.solvers.stability import Stability
from neurospec.symbolic import primitives as p
from neurospec.symbolic.node import OUT

U = p.symbol("u")
FORMULAS = [
    "u*(1 - u)/(2 + u) - abs(u)**0.7",
    "sin(3*u)*cos(u**2) + (u - 1)**5",
    "where(u > 0.3, exp(-u), tanh(u)*sign(u))",
    "max(erf(u), sigmoid(-u)) - min(softplus(u), arctan(u)) + exprel(u)",
    "log1p(u**2) + sqrt(abs(u)) + 2**u + (u - 0.5)**-3",
]


def bound(model, stimulus):
    return model.stream(stimulus, "n", precision="double").plan.stages[-1].bound


@pytest.mark.parametrize("formula", FORMULAS)
@given(centre=st.floats(-4, 4), width=st.floats(1e-6, 5))
def test_an_enclosure_holds_every_value_and_narrows(one_node, formula, centre, width):
    tape = bound(one_node(f"out = {formula}", ()), [0.0]).scope.tape([U], [OUT])
    points = np.linspace(centre - width, centre + width, 1001).reshape(-1, 1, 1)
    with np.errstate(all="ignore"):
        values = tape(points)[0]
        low, high = enclose(tape, Interval(points[:1], points[-1:]))[tape.outputs[0]]
        narrow = enclose(tape, Interval(np.full((1, 1, 1), 1.7), np.full((1, 1, 1), 1.7 + 1e-9)))[tape.outputs[0]]
    slack = 1e-12 * (1 + abs(values))
    assert not ((values < low - slack) | (values > high + slack)).any()
    assert 0 <= narrow.high - narrow.low < 1e-6


@pytest.mark.parametrize(
    ("formula", "least", "most"),
    [
        ("tanh(3*u)", 0, 3),
        ("u + exp(-((u - 12345.678)/1e-5)**2)", 1 - 1e5 * np.sqrt(2 / np.e), 1 + 1e5 * np.sqrt(2 / np.e)),
        ("relu(u - 7e8) - relu(u - 7e8 - 1)", 0, 1),
        ("where(u > 2, 2*u - 2, u)", 1, 2),
    ],
)
def test_slopes_are_bounded_wherever_their_extremes_lie(one_node, formula, least, most):
    scope = bound(one_node(f"out = {formula}", ()), [0.0]).scope
    low, high = (end.values.item() for end in slope_range(scope, scope.node.variables[OUT], U))
    assert low <= least <= most <= high and high - low <= 1.1 * (most - least)


@pytest.mark.parametrize("formula", ["u + 1e-3*(u > 1234.5)", "u + sign(u)", "u + (3 < u < 3.0000001)"])
def test_a_function_that_jumps_has_no_bounds(one_node, formula):
    scope = bound(one_node(f"out = {formula}", ()), [0.0]).scope
    assert slope_range(scope, scope.node.variables[OUT], U) is None


def test_eigenvalue_bounds_hold_one_outlier_among_thousands():
    values = np.r_[np.random.default_rng(0).random(5000), 1.2, -0.1]
    low, high = eigenvalue_bounds(lambda v: values * v, (1, len(values)), np.float64, steps=50)
    assert -0.11 < low <= -0.1 and 1.2 <= high < 1.21


@pytest.mark.parametrize("outcome", [Status.DONE, Status.DECLINED])
@pytest.mark.parametrize(("own", "across"), [(0, 1), (1, -3)], ids=["saddle", "focus"])
def test_one_unstable_pair_among_thousands_is_seen(one_node, own, across, outcome):
    size, gain = 3000, 0.7 if outcome == Status.DONE else 1.1
    gains = np.r_[gain, np.random.default_rng(0).uniform(0, 0.5, size - 1)]
    excitation = f"{2 * own * gain}*first*sum(first*x)"  # through an operator, so that each unit still decays by itself
    equations = f"dx/dt = u - x + {excitation} + {across}*k*y\ndy/dt = u - y + k*x\nout = x"
    dynamics = bound(one_node(equations, (size,), k=gains, first=np.eye(size)[0]), np.ones(size)).dynamics
    roots = np.linalg.eigvals([[2 * own * gain - 1, across * gain], [gain, -1]])
    assert (roots.real.max() < 0) == (outcome == Status.DONE)
    balance = Balance(dynamics, Contraction(p.Ones(U), False))  # as if the test of contraction had missed it
    with np.errstate(all="ignore"):
        solver, inputs = Stability(dynamics, balance), [np.ones((1, 1, size))]
        assert find_backend("numpy").iterate(solver, inputs, 1, np.ones((1, 2 * size))).status == outcome


@pytest.mark.parametrize(
    ("equations", "passes"),
    [
        ("dx/dt = -x + tanh(u - 50*mean(x))", True),
        ("dx/dt = -x + tanh(u + 0.5*mean(x))", True),
        ("dx/dt = -x + tanh(u + 1.1*mean(x))", False),
        ("dx/dt = u - x + 0.01*sigmoid(1e3*(mean(x) - 40))", False),  # however far off the steep part is
        ("dx/dt = u - x - 2*relu(y)\ndy/dt = u - y - 2*relu(x)\nout = x", False),
        ("dx/dt = u - x - 2*relu(y)\ndy/dt = u - y + 2*relu(x)\nout = x", True),
    ],
)
def test_only_networks_with_no_watershed_pass_the_test_of_contraction(one_node, equations, passes):
    dynamics, inputs = bound(one_node(equations, (100,)), np.ones(100)).dynamics, [np.ones((1, 1, 100))]
    terms = Balance(dynamics, find_contraction(dynamics, 1)).terms
    assert (terms(*terms.start(inputs, 1))[3].min() > 0) == passes
