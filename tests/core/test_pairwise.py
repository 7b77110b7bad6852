"""Pairwise terms, against the sum over every pair written out in NumPy."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import neurospec
from neurospec.errors import NumericalError, SingularError, SpecError

EXACTLY = {"precision": "double", "compile": False}
SIGMA = 2.0  # pixels
POOL = f'operators.W = {{ type = "gaussian", sigma = {SIGMA} }}\n'
SMALL, LARGE = (5, 6), (20, 18)  # every pair is taken, and levels are


def node(equations, shape=LARGE, rest=POOL, inputs=""):
    head = f"samples_per_degree = 1\n[inputs.x]\nshape = {list(shape)}\n{inputs}\n"
    return neurospec.loads(f"{head}[nodes.n]\nequations = '''{equations}'''\n{rest}")


def gaussian(shape):
    rows, columns = (np.exp(-0.5 * (np.subtract.outer(range(n), range(n)) / SIGMA) ** 2) for n in shape)
    weights = np.kron(rows, columns)
    return weights / weights.sum(axis=1, keepdims=True)


def brute_force(function, images, weights=None):
    """`function` takes the sender's value and the receiver's."""
    weights = gaussian(images.shape[1:]) if weights is None else weights
    flat = images.reshape(len(images), -1).astype(float)
    return (weights * function(flat[:, None, :], flat[:, :, None])).sum(axis=2).reshape(images.shape)


def images(shape, count=2, seed=0):
    return np.random.default_rng(seed).random((count, *shape), np.float32)


def respond(model, stimuli, **options):
    return model.simulate(stimuli, "n", **{"compile": False, **options}).arrays["n"]


OPERANDS = {
    "tanh(5*(x - own(x)))": lambda u, v: np.tanh(5 * (u - v)),
    "tanh(300*(x - own(x)))": lambda u, v: np.tanh(300 * (u - v)),
    "(sigmoid((x - own(x))/100) - 0.5)": lambda u, v: np.tanh((u - v) / 200) / 2,
    "sign(x - own(x))": lambda u, v: np.sign(u - v),
    "signed_power(x - own(x), 0.6)": lambda u, v: np.sign(u - v) * abs(u - v) ** 0.6,
    "(x * exp(-((x - own(x))/0.1)**2))": lambda u, v: u * np.exp(-(((u - v) / 0.1) ** 2)),
    "(x / (0.1 + x + own(x)))": lambda u, v: u / (0.1 + u + v),
    "(x - own(x))**3": lambda u, v: (u - v) ** 3,
    "(own(x) * cos(7*(x - own(x)) - 1) + x - own(x**2))": lambda u, v: v * np.cos(7 * (u - v) - 1) + u - v**2,
    "tanh(x - 2*own(x) + own(x**2))": lambda u, v: np.tanh(u - 2 * v + v**2),
    "tanh(x*own(x) - own(x**2))": lambda u, v: np.tanh(u * v - v**2),
    "((x - own(x)) * (x**2 - own(x**2)))": lambda u, v: (u - v) * (u**2 - v**2),
}


@pytest.mark.parametrize("shape", [SMALL, LARGE])
@pytest.mark.parametrize("operand", OPERANDS)
def test_a_term_is_the_sum_over_every_pair(operand, shape):
    model, stimuli = node(f"out = W @ {operand}", shape), images(shape)
    expected = brute_force(OPERANDS[operand], stimuli)
    for precision, tolerance in (("single", 1e-4), ("double", 1e-10)):
        found = respond(model, stimuli, precision=precision)
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * abs(expected).max())


def awkward_images():
    rng, plain = np.random.default_rng(1), images(LARGE, 1)[0]
    outlier, patch = plain.copy(), np.zeros(LARGE)
    outlier[0, 0], patch[:5, :5] = 1e5, plain[:5, :5]
    wide, coarse = np.exp(3 * rng.normal(size=LARGE)), np.round(20 * plain) / 20
    return np.array([plain, outlier, patch, wide, coarse, plain + 1e3, 1e-6 * plain, 0 * plain + 3], np.float32)


@pytest.mark.parametrize(
    ("operand", "function"),
    [("tanh(5*(x - own(x)))", lambda u, v: np.tanh(5 * (u - v))), ("(x - own(x))**2", lambda u, v: (u - v) ** 2)],
)
def test_each_unit_is_right_whatever_the_range_and_the_batch(operand, function):
    """The measure is each unit's own terms, so an outlier excuses nothing. The weights are 0 beyond a few pixels."""
    stimuli, index = awkward_images(), np.arange(np.prod(LARGE))
    model = node(f"out = W @ {operand}", rest='operators.W = { type = "matrix", formula = "abs(i - j) < 4" }')
    weights = abs(index[:, None] - index) < 4
    found = respond(model, stimuli).reshape(stimuli.shape)
    sizes = brute_force(lambda u, v: abs(function(u, v)), stimuli, weights)
    typical = np.array([np.median(size[size > 0]) if size.any() else 0 for size in sizes])[:, None, None]
    assert (abs(found - brute_force(function, stimuli, weights)) <= 1e-4 * (sizes + typical)).all()
    alone = np.concatenate([respond(model, stimulus[None]) for stimulus in stimuli]).reshape(stimuli.shape)
    assert (abs(found - alone) <= 1e-6 * (sizes + typical)).all()


@pytest.mark.parametrize("peak", ["exp(-((x - own(x) - 0.5)/1e-7)**2)", "(abs(x - own(x) - 0.5) < 1e-7)"])
def test_a_peak_that_one_pair_meets_is_not_missed(peak):
    stimuli = images(LARGE, 1)
    stimuli[0, 3, 3:5] = 0.25, 0.75
    expected = gaussian(LARGE)[3 * LARGE[1] + 3, 3 * LARGE[1] + 4]
    assert respond(node(f"out = W @ {peak}"), stimuli, precision="double")[0, 3, 3] == pytest.approx(expected)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.floats(-2, 3), st.floats(0.1, 3), st.integers(0, 99))
def test_any_steepness_and_skew_is_summed_accurately(steepness, skew, seed):
    model = STEEP.with_parameters({"n.k": 10**steepness})
    stimuli = np.exp(skew * np.random.default_rng(seed).normal(size=(1, *LARGE))).astype(np.float32)
    expected = brute_force(lambda u, v: np.arctan(10**steepness * (u - v)), stimuli)
    np.testing.assert_allclose(respond(model, stimuli), expected, rtol=0, atol=1e-4 * abs(expected).max())


STEEP = node("out = W @ arctan(k*(x - own(x)))", rest=POOL + "parameters.k = 1")


def test_a_jump_on_a_large_image_is_refused_unless_its_values_are_few():
    model, stimuli = node("out = mean(sign(own(x) - x))", rest=""), images((70, 70), 1)
    with pytest.raises(NumericalError, match="too sharp"):
        respond(model, stimuli)
    coarse = np.round(255 * stimuli)
    below, above = ((compare(coarse.reshape(-1, 1), coarse.ravel())).mean(axis=1) for compare in (np.greater, np.less))
    np.testing.assert_allclose(respond(model, coarse).ravel(), below - above, atol=1e-6)


@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_operators_functions_and_channels_combine_with_own(shape):
    stimuli, weights = images(shape), gaussian(shape)
    rest = POOL + 'operators.H = "2*W.T @ diag(c) - diag(c)"\nparameters.c = { coordinate = "unit" }'
    model = node("s(u) = cos(u**2*own(u))\nout = H @ s(x)", shape, rest)
    places = np.diag(np.arange(np.prod(shape)))
    expected = brute_force(lambda u, v: np.cos(u**2 * v), stimuli, 2 * weights.T @ places - places)
    np.testing.assert_allclose(respond(model, stimuli, **EXACTLY), expected, rtol=1e-8, atol=1e-8)

    colours = np.stack([stimuli, 3 * stimuli[::-1]], axis=1)
    model = node("out = W @ tanh(x - own(W @ x))", shape, inputs='channels = ["a", "b"]')
    flat = colours.reshape(2, 2, -1).astype(float)
    expected = (weights * np.tanh(flat[..., None, :] - (flat @ weights.T)[..., None])).sum(axis=-1)
    np.testing.assert_allclose(respond(model, colours, **EXACTLY).reshape(flat.shape), expected, atol=1e-10)


def test_receivers_may_be_other_units_than_the_senders():
    rest = 'operators.A = { type = "matrix", values = [[1, 2, 0], [0, -1, 3]] }\nparameters.c = [0.2, 0.7]'
    model, stimuli = node("out = A @ tanh(x - own(c))", (3,), rest), images((3,))
    expected = (np.array([[1, 2, 0], [0, -1, 3]]) * np.tanh(stimuli[:, None] - np.array([[0.2], [0.7]]))).sum(axis=2)
    np.testing.assert_allclose(respond(model, stimuli), expected, rtol=1e-5)
    with pytest.raises(SpecError, match="each receiving unit"):
        respond(node("out = A @ tanh(x - own(x))", (3,), rest), stimuli)


@pytest.mark.parametrize(
    ("equations", "words"),
    [
        ("out = x - own(x)", "inside an operator's operand"),
        ("d = x - own(x)\nout = W @ d", "use a function"),
        ("out = W @ tanh(own(x - own(x)))", "another own"),
        ("out = W @ W @ tanh(x - own(x))", "one operator after another"),
        ("out = H @ tanh(x - own(x))", "one operator after another"),
        ('out = W @ tanh(x - own(stack(a=x))["a"])', "inside own"),
        ("out = sum(own(x))", "which units send"),
        ("out = W @ tanh(x*own(x) - own(W @ x))", "every pair of units"),
    ],
)
def test_own_is_refused_where_it_has_no_meaning_or_would_take_every_pair(equations, words):
    with pytest.raises(SpecError, match=words):
        respond(node(equations, rest=POOL + 'operators.H = "W @ W"'), images((50, 50), 1))


def test_a_spec_that_defines_own_keeps_its_meaning():
    stimuli = images(SMALL)
    expected = brute_force(lambda u, v: np.tanh(u - 3 * u) + 0 * v, stimuli)
    for equations in ("own(v) = 3*v\nout = W @ tanh(x - own(x))", "own = 3*x\nout = W @ tanh(x - own)"):
        np.testing.assert_allclose(respond(node(equations, SMALL), stimuli), expected, rtol=1e-5)


def differences(model, stimulus, directions):
    steps = 1e-5 * directions.reshape(-1, *stimulus.shape[1:])
    ahead, behind = (respond(model, stimulus + way * steps, **EXACTLY) for way in (1, -1))
    return (ahead - behind).reshape(len(steps), -1) / 2e-5


STATIC = [
    "out = x + W @ tanh(3*(x**2 - own(W @ x)))",
    "out = 3*x + mean(sin(x - own(x)) + own(x) * x)",
    "out = 3*x + mean(exp(-(x - own(x))**2))",
    "out = gradient(sum(x**2 + W @ exp(-(x - own(x**2))**2)), x)",
]


@pytest.mark.parametrize(
    ("equations", "shape"), [*product(STATIC, [SMALL, LARGE]), ("dy/dt = x - y + 0.3 * W @ tanh(y - own(y))", SMALL)]
)
def test_the_jacobian_matches_differences(equations, shape):
    model, stimulus = node(equations, shape, POOL * ("W" in equations)), images(shape, 1).astype(float)
    directions = np.random.default_rng(0).normal(size=(2, stimulus.size))
    expected, operator = differences(model, stimulus, directions), model.jacobian_operator("n", stimulus)
    np.testing.assert_allclose((operator @ directions.T).T, expected, atol=2e-5)
    assert (operator.T @ directions[1]) @ directions[0] == pytest.approx(expected[0] @ directions[1], abs=1e-3)


def test_kinks_agree_on_a_side_between_equal_units():
    model = node("f(d) = relu(d) - relu(-d) + abs(d) - abs(-d)\nout = W @ f(x - own(x))", SMALL)
    np.testing.assert_allclose(model.jacobian("n", np.ones((1, *SMALL)))[0], gaussian(SMALL) - np.eye(30), atol=1e-12)


def test_products_with_the_jacobian_come_in_batches():
    model, stimuli, cotangents = node("out = W @ tanh(3*(x - own(x)))"), images(LARGE), images(LARGE, seed=1)
    flat, rows = stimuli.reshape(2, -1).astype(float), cotangents.reshape(2, -1)
    slopes = 3 * gaussian(LARGE) / np.cosh(3 * (flat[:, None] - flat[:, :, None])) ** 2
    expected = np.einsum("si,sij->sj", rows, slopes) - rows * slopes.sum(axis=2)
    np.testing.assert_allclose(np.reshape(model.vjp("n", stimuli, cotangents), (2, -1)), expected, atol=1e-4)


def test_the_gradient_of_a_pairwise_cost_has_both_roles_of_each_unit():
    model, stimuli = node("out = gradient(sum(W @ cos(x - own(x))), x)", SMALL), images(SMALL)
    expected = brute_force(lambda u, v: np.sin(u - v), stimuli, gaussian(SMALL) + gaussian(SMALL).T)
    np.testing.assert_allclose(respond(model, stimuli, **EXACTLY), expected, atol=1e-12)


def test_the_log_determinant_is_that_of_the_matrix_written_out():
    model, stimulus = node("out = x + W @ tanh(2*(own(x) - x))"), images(LARGE, 1).astype(float)
    slopes = 2 * gaussian(LARGE) / np.cosh(2 * np.subtract.outer(stimulus.ravel(), stimulus.ravel())) ** 2
    expected = np.linalg.slogdet(np.diag(1 + slopes.sum(axis=1)) - slopes)[1]
    assert model.log_det("n", stimulus).item() == pytest.approx(expected, rel=1e-8)
    assert model.log_det("n", stimulus, method="matrix-free").item() == pytest.approx(expected, abs=1)


def test_delta_t_of_a_linear_term_is_that_of_its_matrix():
    stimuli = np.random.default_rng(0).normal(size=(1500, 3)) @ np.array([[1, 0.8, 0.6], [0, 0.6, 0.3], [0, 0, 0.5]])
    pairwise, plain = (node(f"out = x - {term}", (3,), "") for term in ("mean(x - own(x))", "(mean(x) - x)"))
    assert pairwise.delta_t("n", stimuli).nats == pytest.approx(plain.delta_t("n", stimuli).nats, abs=1e-6)


def test_an_inverse_is_not_claimed_without_grounds():
    model = node("out = x + mean(sin(4*(x - own(x))))", (3,), "")
    with pytest.raises(SingularError, match="nothing shows"):
        model.inverse("n", respond(model, images((3,)), **EXACTLY))


def test_the_jacobian_prints_with_both_roles():
    model = node("s(d) = tanh(d)\nout = W @ s(x - own(x))", (2, 2))
    text = str(model.symbolic_jacobian("n"))
    assert "(W ∘ [s′(x - own(x))])" in text and "diag((W @ (-s′(x - own(x)))))" in text
    assert "J[0,1] = W[0,1]*s′(-x[0] + x[1])" in str(model.symbolic_jacobian("n", entries=True))
    assert r"\circ" in str(model.symbolic_jacobian("n", latex=True))


def test_no_shortcut_takes_a_pairwise_term_for_a_pool():
    """As a pool, -W @ tanh(y) would be inhibition with one steady state. Between pairs it makes many."""
    shape = (9, 9)
    model, stimulus = node("dy/dt = x - y - 3 * W @ tanh(y - own(y))", shape), images(shape, 1)
    result = model.simulate(stimulus, "n", compile=False)

    def drift(_, y):
        return stimulus.ravel() - y - 3 * (weights * np.tanh(y - y[:, None])).sum(axis=1)

    weights = gaussian(shape)
    expected = solve_ivp(drift, (0, 2000), np.zeros(81), "LSODA", rtol=1e-8, atol=1e-10).y[:, -1]
    np.testing.assert_allclose(result.arrays["n"].ravel(), expected, atol=1e-4)
    assert set(result.convergence["n"].route.values) == {"integration"}


def test_local_histogram_equalisation_balances_the_sum_over_every_pair():
    model = neurospec.load("local_histogram_equalisation", set={"equalised.W.sigma": SIGMA / 64})
    result = model.simulate(0.1 + images(LARGE, 1), ["photoreceptor", "equalised"], compile=False)
    light, state = result.arrays["photoreceptor"], result.arrays["equalised"]
    contrast = brute_force(lambda u, v: np.polyval([-7.7456, 0, 15.836, 0, -11.013, 0, 3.7891, 0], v - u), state)
    np.testing.assert_allclose(1.7 * state, brute_force(lambda u, v: u, light) + 0.7 * light + contrast / 3, atol=1e-5)


def test_organics_reaches_its_closed_form():
    model = neurospec.load("organics", set={"circuit.W.sigma": SIGMA / 64})
    result = model.simulate(np.exp(3 * images(LARGE)), ["drive", "circuit"], compile=False)
    drive = result.arrays["drive"]
    expected = drive / np.sqrt(0.1**2 + brute_force(lambda u, v: u**2, drive))
    np.testing.assert_allclose(result.arrays["circuit"], expected, rtol=1e-4, atol=1e-5)
