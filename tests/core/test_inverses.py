"""An inverse is the input, or a refusal."""

import numpy as np
import pytest

from neurospec import InputError, NumericalError, SingularError

POOL = np.array([[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0, 0.4, 0.6]])
MIXING = np.array([[1, -0.5, 0.2], [0.3, 1, -0.4], [-0.6, 0.1, 0.9]])
INPUTS = np.array([[0.3, -0.7, 1.1], [2, 0.01, -0.2], [1e-3, 2e-3, -4e-3]])


def respond(model, inputs):
    return model.simulate(np.array(inputs, float), "n", precision="double").arrays["n"]


@pytest.mark.parametrize(
    ("formula", "point"),
    [
        ("tanh(20*(u - 0.2*mean(u)))", [0.1, 1.5]),
        ("sigmoid(40*u)", [0.1, 0.9]),
        ("erf(u) + 1", [0.1, 5.8]),
        ("u/(1 + mean(u**2))", [200, 300]),
        ("u/(1 + mean(u**2))", [0.0031, 0.0046]),
        ("u/(1 + mean(u**2))", [1.0001, 1]),
        ("u*exp(-mean(abs(u))/1e4)", [1, 2]),
        ("u/(1 + 1e-9*u**2)", [1, 2]),
        ("u - 5*exp(-((u - 100.7)/0.05)**2)", [96, 98]),
        ("u - 1e-6/(u - 0.31)", [1, 2]),
        ("u - 0.01*(u > 3)", [1, 2.995]),
        ("sqrt(0.5 + relu(u)**2)", [-4.5, 3]),
        ("sqrt(0.5 + (relu(u)*sigmoid(u))**2)", [-4.5, 3]),
        ("A @ relu(u) + 0.1", [-1, 0.3]),
        ("u + sum(u**2)", [1, 2]),
        ("sign(u)*(abs(u) - 1e-12)", [1e-13, 1]),
        ("u + relu(-u) - relu(-u - 1)", [-0.5, 1]),
        ("u/(1 + A @ u**2)", [0.1, 0.2]),
    ],
)
def test_a_response_that_other_inputs_may_give_is_refused(one_node, formula, point):
    model = one_node(f"out = {formula}", (2,), A=[[0.7, 0.3], [0.4, 0.6]])
    with pytest.raises(SingularError):
        model.inverse("n", respond(model, [point]))


@pytest.mark.parametrize(
    "formula",
    [
        "u/(0.5 + G @ abs(u))",
        "3*u/sqrt(0.1 + G @ u**2)",
        "u/(1 + mean(u**2))**0.5",
        "signed_power(A @ u, 0.7)/(1 + G @ abs(A @ u)**0.7)",
        "-sign(u)*abs(u)**0.5",
        "u + u**3 + 0.5*sin(u)",
        "where(u > 0, u, expm1(u))",
        "u + 3 + log(u + 3)",
        "sqrt(u + 1) + erf(u/3)",
        "u + u**3 + 0.4*A @ tanh(u)",
        "u*(1 + mean(u**2))",
        "exp(u)/(1 + sum(exp(u)))",
    ],
)
def test_a_one_to_one_map_is_undone(one_node, formula):
    model = one_node(f"out = {formula}", G=POOL, A=MIXING)
    np.testing.assert_allclose(model.inverse("n", respond(model, INPUTS)), INPUTS, rtol=1e-7)


def test_a_response_that_no_input_gives_is_refused(one_node):
    with pytest.raises(SingularError, match="no input was found"):
        one_node("out = A @ u", (2,), A=[[1, 0], [0, 1], [1, 1]]).inverse("n", np.array([[1.0, 1, 0]]))


def test_an_input_that_a_steady_state_hardly_feels_is_refused(one_node):
    model = one_node("dx/dt = softplus(u) - x - 0.3*G @ tanh(x)", G=POOL)
    with pytest.raises(SingularError):
        model.inverse("n", respond(model, [[-177, 98, 150]]))


def test_a_guess_chooses_the_branch(one_node):
    model = one_node("out = u/(1 + mean(u**2))", (2,))
    response = respond(model, [[200, 300]])
    np.testing.assert_allclose(model.inverse("n", response, guess=[150, 320]), [[200, 300]], rtol=1e-8)
    np.testing.assert_allclose(model.inverse("n", response, guess=0), np.array([[200, 300]]) / 65000, rtol=1e-8)
    with pytest.raises(SingularError, match="no input was found"):
        model.inverse("n", np.array([[3.0, 3]]), guess=1)
    with pytest.raises(InputError):
        model.inverse("n", response, guess=[1, 2, 3])


def test_a_guess_serves_for_hidden_states_too(one_node):
    model = one_node("dx/dt = u**2 - x - G @ y\ndy/dt = tanh(x) - y\nout = x", G=POOL)
    found = model.inverse("n", respond(model, INPUTS[:2] + 0.05), guess=1.2 * INPUTS[:2] + 0.05)
    np.testing.assert_allclose(found, INPUTS[:2] + 0.05, rtol=1e-5)


def random_formula(rng, depth):
    if depth == 0:
        return "u"
    shapes = [
        *("tanh({a})", "exp({a}/{k})", "softplus({a})", "signed_power({a}, {k})", "(A @ {a})", "({k}*{a} - 1)"),
        *("({a} + {k}*{b})", "({a} - {k}*mean({b}))", "({a}/({k} + mean({b}**2)))", "({a}/({k} + G @ abs({b})))"),
        *("({a}*sigmoid({b}))", "({a} + {k}*A @ tanh({b}))", "({a} + sin({k}*{b}))", "max({a}, {b}/{k})"),
    ]
    a, b = random_formula(rng, depth - 1), random_formula(rng, rng.integers(depth))
    return rng.choice(shapes).format(a=a, b=b, k=rng.choice([0.3, 0.5, 2, 5]))


def test_the_inverse_of_a_random_equation_is_its_input_or_a_refusal(one_node):
    rng, answered = np.random.default_rng(0), 0
    for _ in range(40):
        formula, point = random_formula(rng, rng.integers(1, 4)), rng.normal(size=(1, 3)) * 10 ** rng.uniform(-1, 2)
        model = one_node(f"out = {formula}", G=POOL, A=MIXING)
        try:
            found = model.inverse("n", respond(model, point))
        except NumericalError:
            continue
        np.testing.assert_allclose(found, point, atol=0.02 * abs(point).max(), err_msg=formula)
        answered += 1
    assert answered >= 12
