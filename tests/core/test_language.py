import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurospec
from neurospec import InputError, NumericalError, SpecError

U = np.array([[0.5, -2.0, 3.0]])
A = np.array([[1.0, 2, 0], [0, 1, 3], [4, 0, 1]])


def run(model, stimuli=U, keep="n", **options):
    return model.simulate(stimuli, keep, precision="double", **options).arrays[keep]


@pytest.mark.parametrize(
    ("equations", "expected"),
    [
        ("out = -u**2 + 1/2", 0.5 - U**2),
        ("out = max(u, 1) + min(u, 0) + relu(u)", np.maximum(U, 1) + U),
        ("out = where(0 < u <= 0.5, 1, -1) + (u == 3) + (u != 3)", [[2, 0, 0]]),
        ("out = signed_power(u, 0.5)", np.sign(U) * np.abs(U) ** 0.5),
        ("out = sqrt(u**2) + log10(100) + log2(8)", np.abs(U) + 5 + 0 * U),
        ("out = sigmoid(1000*u) + softplus(1000*u)/1000", (U > 0) + np.maximum(U, 0)),
        ("out = u - mean(u) + sum(u*u)", U - U.mean() + (U**2).sum()),
        ("out = A.T @ u + A @ A @ u", U @ A + U @ (A @ A).T),
        ("out = u * A @ u", U * (U @ A.T)),
        ("out = (2*A - A.T/2 + diag(u)) @ u", U @ (2 * A - A.T / 2).T + U * U),
        ("out = (diag(u) @ A).T @ u", (U * U) @ A),
        ("out = g(u, 2)\ng(a, b) = f(a) * b\nf(u) = u + 1  # hides the input", 2 * (U + 1)),
        ("pooled(v) = A @ v**2\nout = pooled(u)", U**2 @ A.T),
        ("out = (u +\n  1)\n  * 2  # goes on\n", 2 * (U + 1)),
        (
            "cost = sum((u - A @ u)**2)/2 + mean(u)**2\nout = gradient(cost, u)",
            (U - U @ A.T) @ (np.eye(3) - A) + 2 * U.mean() / 3,
        ),
        ("out = gradient(sum(A @ u), u)", A.sum(axis=0)[None]),
        ("γ = 2\nout = γ*u*pi", 2 * np.pi * U),
    ],
)
def test_equations_mean_what_they_say(one_node, equations, expected):
    np.testing.assert_allclose(run(one_node(equations, A=A)), expected, atol=1e-12)


@pytest.mark.parametrize("name", ["gamma", "beta", "lambda", "E", "I", "S", "N", "in", "None", "t", "pi", "mean", "O"])
def test_any_name_is_ordinary(one_node, name):
    np.testing.assert_allclose(run(one_node(f"out = {name}*u + {name}**2 + 0*mean(u)", **{name: 3})), 3 * U + 9)


@pytest.mark.parametrize(
    ("equation", "marked", "says"),
    [
        ("out = u^2", "^", "Write **"),
        ("out = 2u + 1", "2u", "2*u"),
        ("out = 2(u + 1)", "2(u + 1)", "missing"),
        ("out = 0,5*u", "0,5*u", "Decimals"),
        ("out = u − 1", "−", "Write -"),
        ("out = u*gama", "gama", "Did you mean 'gamma'?"),
        ("out = tanhh(u)", "tanhh", "Did you mean 'tanh'?"),
        ("out = max(u)", "max(u)", "takes 2"),
        ("out = A * u", "A * u", "applied with @"),
        ("out = u / A @ u", "u / A", "brackets"),
        ("out = gamma @ u", "gamma", "not an operator"),
        ("out = np.exp(u)", "np.exp", "Attribute"),
        ("out = u.real", "u.real", "Attribute"),
        ("out = __import__('os')", "__import__", "Unknown function"),
        ("out = u[0]", "u[0]", "not allowed"),
        ("out = 'u'", "'u'", "not allowed"),
        ("out = 9**9**9", "9**9**9", "too large"),
        ("out = u*2**(10**60)", "2**(10**60)", "too large"),
        ("out = exp(exp(exp(9)))", "exp(exp(9))", "too large"),
        ("out = 1e999*u", "1e999", "too large"),
        ("out = u/0", "u/0", "divides by zero"),
        ("out = u*(-8)**0.5", "(-8)**0.5", "not a real"),
        ("out + 1 = u", "out + 1 ", "Expected"),
    ],
)
def test_a_mistake_gets_file_line_and_caret(tmp_path, equation, marked, says):
    path = tmp_path / "mine.toml"
    path.write_text(
        f'inputs.u.shape = [1]\n[nodes.n]\nequations = """\n  é = 1\n  {equation}\n"""\n'
        'parameters.gamma = 1\noperators.A = {type = "matrix", values = [[1]]}\n',
        encoding="utf-8",
    )
    with pytest.raises(SpecError) as caught:
        neurospec.load(path)
    message, line, caret = str(caught.value).splitlines()
    assert message.startswith(f"{path}:5: ")
    assert says in message
    assert line[caret.index("^") : len(caret)] == marked


@pytest.mark.parametrize(
    ("equations", "says"),
    [
        ("a = b\nb = a\nout = a", "cycle"),
        ("f(x) = f(x)\nout = f(u)", "cycle"),
        ("out = u\nout = 2*u", "twice"),
        ("x = u", "needs an equation 'out"),
        ("out = " + "(" * 300 + "u" + ")" * 300, "Cannot read"),
        ("out = " + "-" * 300 + "u", "may nest"),
        ("out = u" + " + u" * 1000, "2000 characters"),
        (
            "f0(x) = x + sin(x)\n" + "".join(f"f{k + 1}(x) = f{k}(f{k}(x))\n" for k in range(30)) + "out = f30(u)",
            "expands",
        ),
    ],
)
def test_malformed_or_oversized_equations_are_refused(one_node, equations, says):
    with pytest.raises(SpecError, match=says):
        one_node(equations)


def test_a_long_chain_of_shared_variables_runs(one_node):
    lines = ["a0 = u", *(f"a{k + 1} = (a{k} + sin(a{k}))/2" for k in range(190)), "dx/dt = a190 - x", "out = x"]
    expected = U
    for _ in range(190):
        expected = (expected + np.sin(expected)) / 2
    np.testing.assert_allclose(run(one_node("\n".join(lines))), expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("equations", "says"),
    [
        ("d = u - 3\nout = 1/d + 1", "divides by zero"),
        ("root = u**0.3\nout = sign(root)", r"fractional power of a negative number(.|\n)*root = u\*\*0.3"),
        ("out = where(log(u) > 0, 1, 2)", "log of a negative"),
        ("out = exp(1000*u)", "overflows"),
        ("out = sqrt(u)**2", "fractional power of a negative"),
        ("dx/dt = u - x - x**0.5\nout = x", r"fractional power(.|\n)*dx/dt"),
    ],
)
def test_a_non_finite_value_names_its_node_and_equation(one_node, equations, says):
    with pytest.raises(NumericalError, match=f"Node 'n'.*{says}"):
        run(one_node(equations))


def test_a_guarded_branch_is_no_fault(one_node):
    np.testing.assert_allclose(run(one_node("out = where(u > 0, sqrt(u), 0)")), np.sqrt(np.maximum(U, 0)))


BRANCHES = """
inputs.a.shape = [3]
inputs.b.shape = []
parameters = { gain = 2, twice = "2*gain" }
nodes.joined.equations = "out = left*right + twice"
nodes.left = { equations = "out = gain*a + twice", parameters.gain = 10 }
nodes.right.equations = "out = gain*b"
nodes.broken.equations = "out = log(-abs(a))"
"""


def test_a_graph_branches_and_joins_and_runs_only_what_is_asked_for():
    model = neurospec.loads(BRANCHES)
    np.testing.assert_allclose(run(model, {"a": U, "b": [1.0, 2.0]}, "joined"), (10 * U + 4) * [[2], [4]] + 4)
    np.testing.assert_allclose(run(model, U, "left"), 10 * U + 4)
    with pytest.raises(InputError, match="needs the inputs a, b"):
        model.simulate(U)


def test_shapes_that_do_not_fit_are_named():
    model = neurospec.loads('inputs.a.shape = [3]\ninputs.b.shape = [4]\nnodes.n.equations = "out = a + b"')
    with pytest.raises(SpecError, match=r"spec:3: In node 'n', 3 units and 4 units do not fit.*a \+ b.*'a' gives 3"):
        model.spaces()


def test_a_cycle_among_nodes_is_named():
    with pytest.raises(SpecError, match="a → b → a"):
        neurospec.loads('nodes.a.equations = "out = b"\nnodes.b.equations = "out = a"')


def test_values_by_scale_follow_a_pyramid_made_in_the_same_node(one_node):
    pyramid = {"P": {"type": "steerable_pyramid", "scales": 1}}
    model = one_node("out = gain + 0.0001*(P @ u)", (8, 8), operators=pyramid, gain={"scale": [1, 2, 3]})
    out = model.simulate(np.zeros((1, 8, 8)))["n"]
    np.testing.assert_array_equal(out[0], out.scale + 1)
    with pytest.raises(SpecError, match="has 2 values by scale, and needs 3"):
        model.with_parameters({"n.gain": [1, 2]}).spaces()


@given(st.floats(0.2, 2), st.floats(0.1, 5))
def test_replaced_parameters_equal_a_fresh_load_and_leave_the_original(gamma, b):
    changes, pixels = {"dn.gamma": gamma, "dn.b": [b, b, b]}, np.array([[0.2, 0.5, 0.3]])
    before = run(THREE_PIXEL, pixels, "dn")
    replaced = THREE_PIXEL.with_parameters(changes)
    assert replaced.graph is THREE_PIXEL.graph
    expected = run(neurospec.load("three_pixel", set=changes), pixels, "dn")
    for model in (replaced, pickle.loads(pickle.dumps(replaced)), neurospec.loads(replaced.spec.to_toml())):
        np.testing.assert_array_equal(run(model, pixels, "dn"), expected)
    np.testing.assert_array_equal(run(THREE_PIXEL, pixels, "dn"), before)
    assert not math.isclose(expected[0, 0], before[0, 0])


THREE_PIXEL = neurospec.load("three_pixel")
