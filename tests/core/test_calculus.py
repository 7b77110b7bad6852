import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurospec
from neurospec import InputError, NumericalError, SingularError

RNG = np.random.default_rng(0)
THREE_PIXEL = neurospec.load("three_pixel")
PIXELS = RNG.uniform(0.1, 1, (5, 3))
EXACT = {"precision": "double", "tolerance": 1e-13, "compile": False}


def differences(function, point, direction, step=1e-6):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


def matrix_by_differences(model, node, points):
    """Both ways along every unit from every point, as one batch."""
    step, units = 1e-5, points.shape[1]
    moved = points[:, None] + step * np.stack([np.eye(units), -np.eye(units)])[:, None]
    responses = model.simulate(moved.reshape(-1, units), node, **EXACT).arrays[node]
    ahead, behind = responses.reshape(2, len(points), units, -1)
    return ((ahead - behind) / (2 * step)).swapaxes(1, 2)


def expressions(*names):
    shapes = [
        "({} + {})",
        "({} * {})",
        "({} / (2 + ({})**2))",
        "max({}, 0.3 + {})",
        "where(u > 0, {}, {})",
        "f({}, {})",
    ]
    wrappers = ["tanh({})", "(A @ {})", "(A.T @ {})", "(H @ {})", "softplus({})", "signed_power({}, 3)", "(u*mean({}))"]
    return st.recursive(
        st.sampled_from(names),
        lambda inner: (
            st.builds(str.format, st.sampled_from(shapes), inner, inner)
            | st.builds(str.format, st.sampled_from(wrappers), inner)
        ),
        max_leaves=5,
    )


@given(expressions("u", "x", "y"), expressions("u", "x", "y"), expressions("u", "x", "y"))
def test_random_two_state_networks_agree_with_finite_differences(one_node, first, second, out):
    equations = f"""
    f(a, b) = sigmoid(a) * sin(g*b)
    dx/dt = u - x + 0.05*tanh({first})
    2 * dy/dt = x/2 - y + 0.05*tanh({second})
    out = y + {out}
    """
    rng = np.random.default_rng(1)
    model = one_node(equations, A=rng.uniform(-0.6, 0.6, (3, 3)), g=[1, 0.5, 2], operators={"H": "A @ diag(g) - A.T"})
    points = rng.uniform(0.2, 1, (2, 3)) * [1, -1, 1]
    jacobian = model.jacobian("n", points)
    np.testing.assert_allclose(jacobian, matrix_by_differences(model, "n", points), atol=1e-6 * np.abs(jacobian).max())
    np.testing.assert_allclose(model.jacobian_operator("n", points[0]).T @ np.eye(3), jacobian[0].T, atol=1e-9)


def test_a_global_state_joins_the_jacobian(one_node):
    model = one_node("dx/dt = u - x*(1 + pool)\ndpool/dt = sum(x**2) - pool\nout = x")
    assert model.spaces(["n.pool"])["n.pool"].size == 1
    np.testing.assert_allclose(model.jacobian("n", PIXELS), matrix_by_differences(model, "n", PIXELS), atol=1e-7)


@pytest.mark.parametrize("node", ["brightness", "frequency", "dn", "wc"])
def test_three_pixel_chains(node):
    expected = matrix_by_differences(THREE_PIXEL, node, PIXELS)
    np.testing.assert_allclose(THREE_PIXEL.jacobian(node, PIXELS, wrt="luminance"), expected, rtol=1e-5, atol=1e-8)
    np.testing.assert_allclose(
        THREE_PIXEL.log_det(node, PIXELS, wrt="luminance"), np.linalg.slogdet(expected)[1], atol=1e-5
    )
    result = THREE_PIXEL.simulate(PIXELS, [node, "wc.x"], precision="double")
    np.testing.assert_allclose(THREE_PIXEL.inverse(node, result, wrt="luminance"), PIXELS, rtol=1e-7)


def test_paths_that_join_add_up():
    text = 'inputs.u.shape = [3]\nnodes.a.equations = "out = u**2"\nnodes.n.equations = "out = a*sum(u)"'
    model = neurospec.loads(text)
    np.testing.assert_allclose(
        model.jacobian("n", PIXELS, wrt="u"), matrix_by_differences(model, "n", PIXELS), atol=1e-8
    )
    with pytest.raises(InputError, match="has 2 inputs"):
        model.jacobian("n", PIXELS)


@pytest.mark.parametrize("node", ["brightness", "contrast", "masked", "v1", "dn", "wc"])
def test_the_full_cascade_agrees_with_finite_differences(cascade, patches, node):
    patch = patches[0] + 0.01
    jacobian = cascade.jacobian_operator(node, patch, wrt="luminance")
    push, probe = patch * RNG.standard_normal(patch.shape), RNG.standard_normal(jacobian.shape[0])
    expected = differences(lambda x: cascade.simulate(x, node, **EXACT).arrays[node].ravel(), patch, push, 1e-8)
    assert np.linalg.norm(jacobian @ push.ravel() - expected) < 1e-5 * np.linalg.norm(expected)
    assert probe @ (jacobian @ push.ravel()) == pytest.approx((jacobian.T @ probe) @ push.ravel(), rel=1e-8)
    np.testing.assert_allclose(
        cascade.receptive_field(node, 7, patch).ravel(), jacobian.T @ np.eye(len(probe), 1, -7)[:, 0]
    )


@pytest.mark.parametrize("key", ["dn.gamma", "dn.beta", "dn.ebar", "wc.g", "wc.xhat", "contrast.b"])
def test_derivatives_by_parameters_pass_through_the_mapping(cascade, patches, key):
    value = cascade.parameters[key]
    direction = value * RNG.uniform(0.5, 1, value.shape)

    def respond(values):
        return cascade.with_parameters({key: values}).simulate(patches[1], "wc.x", **EXACT).arrays["wc.x"].ravel()

    expected = differences(respond, value, direction, 1e-7)
    found = cascade.jacobian("wc.x", patches[1], wrt=key)[0] @ direction.ravel()
    assert np.linalg.norm(found - expected) < 1e-5 * np.linalg.norm(expected)


def test_a_width_is_refused_and_not_given_a_zero_derivative(cascade, patches):
    with pytest.raises(InputError, match="shapes the operator"):
        cascade.jacobian("dn", patches[:1], wrt="dn.G.space")


@pytest.mark.parametrize(
    ("equations", "slopes"),
    [
        ("out = abs(u)", [-1, 1, 1]),
        ("out = sign(u)", [0, 0, 0]),
        ("out = sign(u)*abs(u)", [1, 1, 1]),
        ("e = abs(u)**1.5\nout = sign(u)*e", [1.5, 0, 3]),
        ("out = where(u > 0, sqrt(u), 0)", [0, 0, 0.25]),
        ("y = relu(u - 0.5 + 0.5*(u > 3))\nout = sqrt(y) + 0*u", [0, 0, 0.25]),
        ("y = sqrt(u)\nout = where(u > 1, y, 0)", [0, 0, 0.25]),
    ],
)
def test_kinks_have_one_sided_slopes(one_node, equations, slopes):
    np.testing.assert_allclose(one_node(equations).jacobian("n", [-1, 0, 4])[0], np.diag(slopes))


def test_an_infinite_slope_is_reported_as_that(one_node):
    with pytest.raises(NumericalError, match="is infinite at unit 1 of sample 0"):
        one_node("out = sign(u)*abs(u)**0.6").jacobian("n", [-1, 0, 4])


SMALL = {"luminance.shape": [16, 16], "v1.pyramid.scales": 2} | {
    key: [0.3, 0.3, 0.8, 2.0] for key in ("dn.rbar", "dn.ebar", "wc.xhat")
}


@pytest.mark.parametrize(("node", "beta"), [("dn", 4), ("wc", 4), ("dn", 0.25), ("wc", 0.25)])
def test_the_matrix_free_log_det_is_within_its_error_of_the_dense_one(patches, node, beta):
    model = neurospec.load("retina_v1_wc", set=SMALL | {"dn.beta": beta, "dn.G.space": 0.04})
    stimuli = np.stack([patches[0, :16, :16], 0.5 + 0.003 * patches[1, :16, :16]])
    exact = np.linalg.slogdet(model.jacobian(node, stimuli))[1]
    found = model.log_det_report(node, stimuli, method="matrix-free")
    assert found.method == "matrix-free"
    assert (np.abs(found.values - exact) < 4 * found.standard_error + 0.02).all()
    assert (found.standard_error < 0.02 * np.abs(found.interaction)).all()


def test_log_det_through_two_populations(one_node):
    pool = {"G": {"type": "gaussian", "sigma": 0.02}}
    model = one_node("dE/dt = u - E - G @ tanh(I)\ndI/dt = G @ E - I\nout = E", (12, 12), operators=pool)
    stimulus = RNG.random((1, 12, 12))
    exact = np.linalg.slogdet(model.jacobian("n", stimulus))[1]
    found = model.log_det_report("n", stimulus, method="matrix-free")
    np.testing.assert_allclose(model.log_det("n", stimulus), exact)
    assert abs(found.values - exact) < 4 * found.standard_error + 0.02


@pytest.mark.parametrize(
    ("node", "source"), [("brightness", "luminance"), ("v1", "masked"), ("dn", "v1"), ("wc", "v1"), ("wc", "contrast")]
)
def test_inverses_undo_the_cascade(cascade, patches, errors, node, source):
    result = cascade.simulate(patches[:2, :32, :33], [node, source, "wc.x"], precision="double")
    responses = result if node != "brightness" else result.arrays[node]
    assert errors(cascade.inverse(node, responses, wrt=source), result[source]).max() < 1e-6


def test_singular_nodes_and_chains_are_refused(cascade, patches):
    small = patches[:1, :32, :32]
    result = cascade.simulate(small, ["contrast", "masked", "wc"])
    for attempt in (
        lambda: cascade.log_det("contrast", small),
        lambda: cascade.log_det("masked", small, wrt="luminance"),
        lambda: cascade.log_det("contrast", small, method="matrix-free"),
        lambda: cascade.inverse("contrast", result),
        lambda: cascade.inverse("masked", result, wrt="luminance"),
    ):
        with pytest.raises(SingularError, match="singular"):
            attempt()
    with pytest.raises(SingularError, match="not square"):
        cascade.log_det("v1", small)
    with pytest.raises(SingularError, match=r"folds two inputs.*'wc\.x'"):
        cascade.inverse("wc", result)


@pytest.mark.parametrize(
    "equation",
    ["out = u**2", "out = abs(u)", "out = u**3 - u", "out = sum(u)", "out = relu(u - 5)", "out = sign(u)*(abs(u) - 1)"],
)
def test_an_inverse_never_picks_one_of_several_inputs(one_node, equation):
    model = one_node(equation)
    with pytest.raises(SingularError):
        model.inverse("n", model.simulate(PIXELS / 2, "n"))


@pytest.mark.parametrize(
    "equations", ["out = u + tanh(A @ u)/4", "out = log1p(2**sigmoid(u))", "dx/dt = exp(u) - x - A @ x**3/9\nout = 2*x"]
)
def test_other_equations_are_inverted_too(one_node, equations):
    model = one_node(equations, A=np.eye(3) + 0.2)
    np.testing.assert_allclose(model.inverse("n", model.simulate(PIXELS, "n", precision="double")), PIXELS, atol=1e-7)


def test_stability_gives_the_leading_eigenvalues(one_node):
    found = one_node("dx/dt = u - A @ x", A=[[0.5, 2, 0], [-2, 0.5, 0], [0, 0, 3]]).stability("n", PIXELS)
    np.testing.assert_allclose(found.eigenvalues, np.tile([-0.5 + 2j, -0.5 - 2j, -3], (5, 1)))
    np.testing.assert_allclose(found.time_constant, 2)
    assert not one_node("dx/dt = x - x**3", None).stability("n").is_stable.any()


def test_stability_without_the_matrix(one_node):
    model = one_node("dx/dt = u - x + 0.75 * G @ x", (24, 24), operators={"G": {"type": "gaussian", "sigma": 0.05}})
    assert model.stability("n", np.ones((24, 24))).time_constant == pytest.approx(4, rel=1e-3)


def test_formulas_read_as_in_the_paper(cascade):
    formulas = cascade.symbolic_jacobian("wc").nodes["wc"]
    assert "(diag(alpha) + W · diag(f′(x)))⁻¹" in formulas.jacobians[0]
    assert "+ d · log|gamma|" in formulas.log_det[0]
    assert str(cascade.symbolic_jacobian("wc", "masked")).startswith("dwc/dmasked = ∂wc/∂v1 · ∂v1/∂masked")


def test_printed_entries_evaluate_to_the_jacobian():
    r = THREE_PIXEL.simulate(PIXELS[:1], "frequency", precision="double").arrays["frequency"][0]
    values = {key.removeprefix("dn."): value for key, value in THREE_PIXEL.parameters.items() if key.startswith("dn.")}
    names = values | {"r": r, "e": abs(r) ** 0.7, "sign": np.sign, "J": np.zeros((3, 3))}
    names["H"] = values["left"][:, None] * values["G.values"] * values["right"]
    exec("\n".join(THREE_PIXEL.symbolic_jacobian("dn", entries=True).nodes["dn"].entries), names)
    np.testing.assert_allclose(names["J"], THREE_PIXEL.jacobian("dn", PIXELS[:1])[0])


@pytest.mark.parametrize("shape", [(3,), (20, 20)])
@pytest.mark.parametrize(("drift", "start"), [("mean(x) - x", "u"), ("u - mean(u) - x + mean(x)", "0*u")])
def test_a_steady_state_that_is_not_isolated_has_no_jacobian(one_node, shape, drift, start):
    model, stimulus = one_node(f"dx/dt = {drift}", shape, initial={"x": start}), RNG.random(shape)
    with pytest.raises(SingularError, match="not isolated"):
        model.jacobian("n", stimulus)
    assert not model.stability("n", stimulus).is_stable.any()


def test_a_sign_that_does_not_move_stays_zero(one_node):
    np.testing.assert_array_equal(
        one_node("out = sign(w)*u", w=[2, 0, -1]).jacobian("n", PIXELS)[0], np.diag([1, 0, -1])
    )


@pytest.mark.parametrize(
    ("equations", "response"),
    [
        ("out = A @ u", [0.4, 0.8, 0.28]),
        ("out = u*(u > 0.3)", [0, 0.5]),
        ("out = where(u > 0.5, u, 0.5)", [0.5, 0.7]),
        ("out = u*exp(-u)", [0.15, 0.15]),
        ("dx/dt = u - x + 2*tanh(x)", [0.1, 0.1]),
    ],
)
def test_a_response_without_one_cause_is_refused(one_node, equations, response):
    with pytest.raises(SingularError):
        one_node(equations, (2,), A=[[1, 0.3], [2, 0.6], [0.7, 0.21]]).inverse("n", np.array([response]))


def test_an_inverse_that_magnifies_rounding_asks_for_double_precision(one_node):
    model = one_node("out = G @ u", (16, 16), operators={"G": {"type": "gaussian", "sigma": 0.025}})
    image = RNG.random((1, 16, 16))
    with pytest.raises(SingularError, match="double precision"):
        model.inverse("n", model.simulate(image))
    np.testing.assert_allclose(model.inverse("n", model.simulate(image, precision="double")), image, atol=1e-2)
