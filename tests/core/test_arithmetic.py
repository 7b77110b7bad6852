"""What runs is the equation as it was written: NumPy's evaluation of the same text is the oracle."""

import importlib.util
import pickle

import numpy as np
import pytest
import scipy.special

import neurospec
from neurospec import NumericalError

pytestmark = pytest.mark.optimised

HAS_JAX = importlib.util.find_spec("jax") is not None
BACKENDS = ["numpy", "scipy", *(["jax"] if HAS_JAX else [])]
NUMPY = {
    **{name: getattr(np, name) for name in ("abs", "sign", "sqrt", "exp", "expm1", "log2", "log10", "sin", "tanh")},
    "relu": lambda x: np.maximum(x, 0),
    "max": np.maximum,
    "min": np.minimum,
    "where": np.where,
    "log": np.log,
    "sigmoid": scipy.special.expit,
    "erf": scipy.special.erf,
    "exprel": scipy.special.exprel,
    "mean": lambda x: x.mean(-1, keepdims=True),
}
NUMBERS = ["0.1", "0.3", "3", "7", "41", "49", "43.5", "1e8", "1e16", "1e-9", "1000", "(1/49)", "k"]
POINTS = np.array([[0, 0.1, 0.3, 3, 7, 41, 49, -43.5, -44.5, 1e8, 1e8 + 1, 1000, 1e-9, -0.1, 2.5, 1 / 49] * 4])


def run(model, stimuli, precision="double", **options):
    return model.simulate(np.asarray(stimuli, float), "n", precision=precision, **options).arrays["n"]


def random_formula(rng, depth):
    """Each part holds u, and has no brackets that its meaning does not need."""
    if depth == 0:
        return "u"

    def part():
        return random_formula(rng, rng.integers(depth))

    def number():
        return rng.choice(NUMBERS)

    match rng.integers(5):
        case 0:
            return f"{rng.choice(['abs', 'sign', 'relu', 'tanh', 'exp', 'sin', 'erf', '-'])}({part()})"
        case 1:
            return f"where({part()} {rng.choice(['<', '<=', '>=', '=='])} {number()}, {part()}, {number()})"
        case 2:
            return rng.choice(["max({}, {})", "min({1}, {0})", "({} - {})**2", "sqrt(abs({}/{}))"]).format(
                part(), number()
            )
    terms = [f"({part()})", *(f"({part()})" if rng.random() < 0.3 else number() for _ in range(rng.integers(1, 4)))]
    first, *rest = rng.permutation(terms)
    return first + "".join(f" {rng.choice(list('+-*/'))} {term}" for term in rest)


@pytest.mark.parametrize("seed", range(4))
def test_random_equations_give_the_bits_that_numpy_gives(one_node, seed):
    rng, compared = np.random.default_rng(seed), 0
    for _ in range(20):
        inner, body, outer = (random_formula(rng, depth) for depth in (2, 2, 3))
        model = one_node(
            f"y = {inner}\nf(u) = {body}\nout = f({outer.replace('u', 'y').replace('rely', 'relu')})", k=49
        )
        with np.errstate(all="ignore"):
            stages = [POINTS]
            for text in (inner, outer, body):
                stages.append(eval(text, NUMPY | {"u": stages[-1], "k": 49.0}))
        sound = np.isfinite(stages).all(axis=0)
        model = one_node(model.spec.document.nodes["n"].equations, (int(sound.sum()) or 1,), k=49)
        try:
            found = run(model, POINTS[sound]) if sound.any() else stages[-1][sound]
        except NumericalError:  # NumPy lets a comparison hide a NaN
            continue
        np.testing.assert_array_equal(found.ravel(), stages[-1][sound], err_msg=f"{inner}; {body}; {outer}")
        compared += 1
    assert compared >= 16


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("formula", "points"),
    [
        ("1/(1 + exp(-(u + 43.5)/0.5))", [-44.5, -43.5, 20]),
        ("exp(-1000*(u - 0.9))", [0.9, 0.901, 2]),
        ("exp(u + 800.5)*exp(-u - 790)", [-800, -795, -790]),
        ("(u/1000)**200", [1000, 999, 1001]),
        ("(u - 1e8)/3 + 0.1", [1e8, 1e8 + 1, 0]),
        ("(u + 1e16) - 1e16", [1, 3, 0.5]),
        ("1.0*(u/41 >= 1) + (u/49 >= 1) + (u*0.1*3 > 0.3)", [41, 49, 1]),
        ("1.0*(u*0.1 - 0.1*3 >= 0) + (u/7/7 >= 1) + (u/(49 + abs(mean(u) - mean(u))) >= 1)", [3, 49, 1]),
        ("u - u + mean(u)", [1, 2, 6]),
        ("log(sigmoid(u))", [-705, 0, 800]),
        ("expm1(u) + exprel(u) + erf(u)", [0, 1e-9, -3]),
    ],
)
def test_offsets_and_ties_survive_on_every_backend(one_node, formula, points, backend):
    expected = eval(formula, NUMPY | {"u": np.array([points], float)}) + np.zeros((1, 3))
    np.testing.assert_allclose(run(one_node(f"out = {formula}"), points, backend=backend), expected, rtol=1e-12)


@pytest.mark.parametrize("compiled", [False, True])
def test_ties_survive_in_single_precision_and_in_compiled_loops(one_node, compiled):
    model = one_node("out = (u/k >= 1) + (u/k <= 1)", (200,), k=np.arange(1, 201))
    np.testing.assert_array_equal(run(model, np.arange(1, 201), "single", compile=compiled), 2)


def test_formulas_of_operators_parameters_and_drifts_are_as_written_too(one_node):
    matrix = {"M": {"type": "matrix", "formula": "(i == j)*(i/49 >= 1)"}}
    assert run(one_node("out = M @ u", (50,), operators=matrix), np.ones(50))[0, 49] == 1
    assert run(one_node("out = u*on", k=49, on="k/49 >= 1"), [1, 1, 1]).all()
    assert run(one_node("out = log10(u) >= 3"), [1000, 1001, 1e4]).all()
    np.testing.assert_allclose(run(one_node("dx/dt = (u/49 >= 1) - x"), [48, 49, 50]), [[0, 1, 1]], atol=1e-6)
    nested = one_node("out = B @ ((u + 1e16) - 1e16 + 0.5*mean(u))", A=np.eye(3), operators={"B": "2*A"})
    np.testing.assert_array_equal(run(pickle.loads(pickle.dumps(nested)), [1, 1, 1]), 1)


def test_a_flat_sum_is_not_nesting(one_node):
    terms = " + ".join(f"u**{k % 7}/{k + 1}" for k in range(150))
    u = np.array([[0.5, -1, 2]])
    np.testing.assert_allclose(run(one_node(f"out = {terms}"), u), eval(terms), rtol=1e-13)
    np.testing.assert_allclose(one_node("out = u" + "+u" * 900).jacobian("n", u)[0], 901 * np.eye(3))


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize(
    ("formula", "pole", "value", "slope"),
    [
        ("u/(1 - exp(-0.154*u))", 0, 1 / 0.154, 0.5),
        ("0.1*(u + 40)/(1 - exp(-(u + 40)/10))", -40, 1, 0.05),
        ("(0.1 - 0.01*u)/(exp((10 - u)/10) - 1)", 10, 0.1, 0.005),
        ("(k*u - 108)/(1 - exp(-d*(k*u - 108)))", 0.5, 4, 108),
        ("(exp(u/d) - 1)/u", 0, 4, 8),
        ("2/expm1(-u)*u", 0, -2, -1),
    ],
)
def test_a_removable_pole_has_its_limit(one_node, formula, pole, value, slope, precision):
    model, beside = one_node(f"out = {formula}", k=216, d=0.25), np.array([-1e-7, 0, 1e-12])
    np.testing.assert_allclose(run(model, pole + beside, precision)[0], value + slope * beside, rtol=2e-6)
    np.testing.assert_allclose(model.jacobian("n", pole + beside)[0].diagonal(), slope, rtol=1e-5)
    far = np.array([[-2.0, 1, 2]]) + pole
    np.testing.assert_allclose(run(model, far), eval(formula, NUMPY | {"u": far, "k": 216, "d": 0.25}), rtol=1e-12)


@pytest.mark.parametrize(
    "equations",
    [
        "z = u/4\nout = 1 + u/(1 - exp(-z))",
        "g(v) = exp(-v/4)\nz = g(u)\nout = 1 + u/(1 - z)",
        "z = exp(-u/4)\nd = 1 - z\nout = u/d + 1",
        "out = u*(1 - exp(-u/4))**-1 + 1",
        "g(v) = exp(-v/4)\nout = u/(1 - g(u)) + 1",
        "g(v) = 1/(1 - exp(-v))\nout = u*g(u/4) + 1",
        "g(v, k) = 1 - exp(-v/k)\nh(v) = v/g(v, 4)\nout = h(u) + 1",
        "out = u**2/(1 - exp(-u/2))**2 + 1",
    ],
)
def test_a_removable_pole_is_seen_through_variables_and_functions(one_node, equations):
    np.testing.assert_allclose(run(one_node(equations), [-1e-7, 0, 1e-6], "single"), 5, rtol=1e-6)


def test_a_true_pole_is_still_refused(one_node):
    with pytest.raises(NumericalError, match="divides by zero"):
        run(one_node("out = (u + 1)/(1 - exp(-u))"), [0, 1, 2])


def jacobians(model, point):
    """By the derived formulas, and by JAX's own differentiation."""
    yield model.jacobian("n", point, wrt="u")[0]
    if HAS_JAX:
        import jax

        from neurospec_jax import PureFunction

        with jax.enable_x64(True):
            yield np.asarray(jax.jacrev(PureFunction(model, "n"))(np.asarray(point, float)))


@pytest.mark.parametrize("name", ["expm1", "exprel", "erf", "log2", "log10"])
def test_special_functions_have_their_slopes(one_node, name):
    point = np.array([-30, -0.1001, -0.0999, 0, 1e-9, 0.7, 4]) + 31 * name.startswith("log")
    expected = (NUMPY[name](point + 1e-5) - NUMPY[name](point - 1e-5)) / 2e-5
    for found in jacobians(one_node(f"out = {name}(u)", (7,)), point):
        np.testing.assert_allclose(found.diagonal(), expected, rtol=1e-8, atol=1e-10)


def test_a_logistic_curve_has_its_slope_far_out(one_node):
    point = np.array([-1000, -44.5, 1000])
    rate = scipy.special.expit((point + 43.5) / 0.5)
    for found in jacobians(one_node("out = 1/(1 + exp(-(u + 43.5)/0.5))"), point):
        np.testing.assert_allclose(found.diagonal(), 2 * rate * (1 - rate), atol=1e-15)


def test_a_spec_that_defines_a_built_in_name_keeps_its_own(one_node):
    model = one_node("erf(x) = 2*x\nexprel = 3\nout = erf(u) + exprel + expm1", expm1=4)
    np.testing.assert_array_equal(run(model, [1, 2, 3]), [[9, 11, 13]])


MIXING = np.array([[1.0, -2, 0], [0, -1, 0.5], [-1, 1, 0]])


@pytest.mark.parametrize(
    ("equations", "expected"),
    [
        ("out = relu(u) - relu(-u)", 1),
        ("out = max(0, u) + min(u, 0) + abs(u) - abs(-u)", 1),
        ("y = w*u\nout = (relu(y) - relu(-y) + relu(u) - relu(-y/w))/(w + 1)", 1),
        ("out = where(u > 0, u, 0) + min(u, 0)", 1),
        ("on = u > 0\nout = on*u + (u < 0)*u", 1),
        ("out = sign(-u)*abs(u)", -1),
        ("out = where(sign(u)*u > 0, u, u/2)", 1),
        ("out = relu(A @ u) - relu(A @ (-u))", MIXING),
        ("out = max(u, mean(u)) + min(u, mean(u)) - mean(u)", 1),
        ("out = where(u > 0, 1 + 3*u, 2*u)", 2),
    ],
)
def test_kinks_take_one_side_together(one_node, equations, expected):
    for found in jacobians(one_node(equations, A=MIXING, w=[2, -3, 0.5]), np.zeros(3)):
        np.testing.assert_allclose(found, expected * np.eye(3) if np.ndim(expected) == 0 else expected, atol=1e-9)


def test_kinks_take_one_side_across_nodes_and_by_parameters(one_node):
    model = neurospec.loads(
        'inputs.u.shape = [2]\nnodes.dark.equations = "out = 1 - u"\nnodes.off.equations = "out = relu(dark)"\n'
        'nodes.n.equations = "out = relu(u - 1) - off"'
    )
    np.testing.assert_array_equal(model.jacobian("n", [1, 1], wrt="u")[0], np.eye(2))
    split = one_node("out = (relu(w) - relu(-w))*u", w=[0, 0, 1])
    np.testing.assert_array_equal(split.jacobian("n", [1, 2, 3], wrt="n.w")[0], np.diag([1, 2, 3]))
    resting = one_node("dx/dt = relu(u) - relu(-u) - relu(x) + relu(-x) - x")
    np.testing.assert_allclose(resting.jacobian("n", np.zeros(3))[0], np.eye(3) / 2)
