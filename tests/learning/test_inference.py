import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from sklearn.linear_model import ElasticNet, lars_path

import neurospec
from neurospec.errors import InputError, SingularError, SpecError


def code(model, patches, **options):
    return model.simulate(patches, "code", **options).arrays["code"]


def routes(model, patches, **options):
    return set(model.simulate(patches, "code", **options).convergence["code"]["route"].values)


def lasso(dictionary, patches, beta):
    paths = (lars_path(dictionary, patch, alpha_min=beta / len(patch), method="lasso") for patch in patches)
    return np.array([path[2][:, -1] for path in paths]).round(13)


@pytest.mark.parametrize("bases", [8, 30])
@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"compile": True}, 2e-3),
        ({"compile": False}, 2e-3),
        ({"precision": "double"}, 1e-8),
        ({"method": "descent", "compile": False}, 2e-3),
    ],
)
def test_abs_gives_the_lasso_with_exact_zeros(coding, problem, bases, options, error):
    dictionary, patches = problem(16, bases)
    model, expected = coding(dictionary, beta=0.6, sigma=2), lasso(dictionary, patches, 0.3)
    found = code(model, patches, **options)
    np.testing.assert_allclose(found, expected, atol=error)
    assert np.array_equal(found == 0, expected == 0) and (found == 0).any()
    assert routes(model, patches, **options) == {"proximal"}


@given(st.integers(0, 10**6), st.floats(0.05, 3), st.sampled_from([1e-4, 1.0, 1e4]))
def test_the_code_meets_the_conditions_for_a_minimum_at_any_scale(coding, problem, seed, beta, scale):
    dictionary, patches = problem(6, 10, seed=seed)
    found = code(coding(dictionary, beta=beta * scale), patches * scale, precision="double") / scale
    force = (patches - found @ dictionary.T) @ dictionary
    assert np.abs(force).max() <= beta + 1e-8
    np.testing.assert_allclose(force[found != 0], beta * np.sign(found[found != 0]), atol=1e-8)


def test_integration_in_time_ends_where_the_shortcut_does(coding, problem):
    dictionary, patches = problem(8, 6)
    found, expected = code(coding(dictionary), patches, method="adaptive"), lasso(dictionary, patches, 0.3)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert np.array_equal(found == 0, expected == 0)


def test_a_patch_has_the_same_code_in_any_batch_and_a_blank_one_has_none(coding, problem):
    dictionary, patches = problem(16, 30, count=40)
    patches[0], model = 0, coding(dictionary)
    together = code(model, patches)
    np.testing.assert_allclose(code(model, patches[7:8]), together[7:8], atol=1e-3)
    assert not together[0].any()


def test_twin_bases_share_the_work_as_the_dynamics_do(coding):
    model = coding([[1, 1, 0], [0, 0, 1]], beta=1)
    np.testing.assert_allclose(code(model, [[5, 0.5]]), [[2, 2, 0]], atol=1e-5)
    np.testing.assert_allclose(
        code(model.with_parameters({"code.initial.a": [1, 0, 0]}), [[5, 0]]), [[2.5, 1.5, 0]], atol=1e-3
    )


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        ("abs(x - 1)", [-2, 0.7, 1, 2]),
        ("where(x > 0, x, -10*x)", [0, 0, 0.2, 2]),
        ("relu(x)", [-3, -0.3, 0.2, 2]),
        ("max(x, -x)", [-2, 0, 0.2, 2]),
        ("sqrt(x**2)", [-2, 0, 0.2, 2]),
        ("log(1 + abs(x))", [-1 - 3**0.5, 0, 0.1 + 0.21**0.5, 1 + 3**0.5]),
        ("where(abs(x) < 1, x**2/2, abs(x) - 0.5)", [-2, -0.15, 0.6, 2]),
    ],
)
def test_a_prior_with_any_kink_gives_its_closed_form(coding, prior, expected):
    found = code(coding(np.eye(4), prior, beta=1), [[-3, -0.3, 1.2, 3]])[0]
    np.testing.assert_allclose(found, expected, atol=2e-4)
    assert np.array_equal(found == 0, np.equal(expected, 0))


def test_the_elastic_net_matches_scikit_learn(coding, problem):
    dictionary, patches = problem(10, 20)
    model = coding(dictionary, "abs(x) + x**2/2")
    peer = ElasticNet(0.6 / 10, l1_ratio=0.5, fit_intercept=False, tol=1e-12).fit(dictionary, patches.T)
    np.testing.assert_allclose(code(model, patches), peer.coef_, atol=2e-4)
    assert routes(model, patches) == {"proximal"}


@pytest.mark.parametrize(
    ("prior", "slope"),
    [("log(1 + x**2)", lambda x: 2 * x / (1 + x**2)), ("-exp(-x**2)", lambda x: 2 * x * np.exp(-(x**2)))],
)
def test_a_prior_that_is_not_convex_gives_where_the_dynamics_go(coding, problem, prior, slope):
    dictionary, patches = problem(12, 70, count=3)
    model, patches = coding(dictionary, prior, beta=0.8, sigma=0.5), 3 * patches

    def drift(_, a, patch):
        return dictionary.T @ (patch - dictionary @ a) - 1.6 * slope(a / 0.5)

    ends = [
        solve_ivp(drift, (0, 3e3), np.zeros(70), "LSODA", args=[p], rtol=1e-9, atol=1e-11).y[:, -1] for p in patches
    ]
    np.testing.assert_allclose(code(model, patches, compile=False), ends, atol=2e-2)
    assert routes(model, patches, compile=False) == {"integration"}


def test_a_time_course_stops_at_the_kink_or_passes_through_it(coding):
    times = np.linspace(0, 3, 31)
    found = code(coding(np.eye(2), beta=1, **{"initial.a": 2}), [[0.5, -3]], time=times)[0]
    crossing = np.log(6 / 4)
    passing = np.where(times < crossing, 6 * np.exp(-times) - 4, 2 * np.exp(crossing - times) - 2)
    np.testing.assert_allclose(found, np.c_[np.maximum(2.5 * np.exp(-times) - 0.5, 0), passing], atol=5e-4)
    assert found[-1, 0] == 0


def test_a_soft_threshold_is_found_in_a_network_that_has_no_cost():
    model = neurospec.loads("""
    inputs.r.shape = [2]
    [nodes.code]
    equations = "dx/dt = (r - W @ x - 0.5*sign(x)) / 0.1"
    operators.W = { type = "matrix", values = [[1, 0.5], [-0.5, 1]] }
    """)
    np.testing.assert_allclose(code(model, [[1.5, -0.3], [2.5, 2]]), [[1, 0], [1, 2]], atol=1e-6)
    assert routes(model, [[1.5, -0.3]]) == {"integration"}  # W is not symmetric, so there is no cost to minimise
    with pytest.raises(InputError, match="needs dx/dt = -gradient"):
        code(model, [[1, 1]], method="descent")


def test_the_jacobian_is_that_on_the_active_set(coding, problem):
    dictionary, patches = problem(8, 12, count=3)
    model = coding(dictionary)
    for jacobian, coefficients in zip(
        np.asarray(model.jacobian("code", patches)), lasso(dictionary, patches, 0.3), strict=True
    ):
        expected = np.zeros((12, 8))
        expected[coefficients != 0] = np.linalg.pinv(dictionary[:, coefficients != 0])
        np.testing.assert_allclose(jacobian, expected, atol=1e-8)


@pytest.mark.parametrize(("bases", "largest_dense"), [(12, 3200), (450, 3200), (450, 400)])
def test_stability_is_that_of_the_active_units(coding, problem, monkeypatch, bases, largest_dense):
    monkeypatch.setattr("neurospec.calculus.stability.LARGEST_DENSE_SIZE", largest_dense)
    dictionary, patches = problem(10, bases, count=2)
    dictionary, patches = 9 * dictionary, np.r_[patches, np.zeros((1, 10))]  # so that every mode decays fast
    found = coding(dictionary, beta=2).stability("code", patches, count=2)
    for roots, coefficients in zip(found.eigenvalues[:2], lasso(dictionary, patches[:2], 2), strict=True):
        active = dictionary[:, coefficients != 0]
        np.testing.assert_allclose(roots, -np.linalg.eigvalsh(active.T @ active)[:2], rtol=1e-3)
    assert (found.eigenvalues[2] == -np.inf).all() and found.time_constant[2] == 0 and found.is_stable.all()


def test_a_code_with_zeros_has_no_log_determinant_and_no_inverse(coding):
    model = coding(np.eye(2), beta=1)
    with pytest.raises(SingularError):
        model.log_det("code", [[3, 0.5]])
    with pytest.raises(SingularError):
        model.inverse("code", np.array([[2.0, 0]]))
    np.testing.assert_allclose(model.inverse("code", np.array([[2.0, -1]])), [[3, -2]], atol=1e-8)


def test_the_derived_network_prints_as_the_papers(coding):
    from neurospec.symbolic.printing import plain

    (drift,) = coding(np.eye(2)).graph.nodes["code"].drifts.values()
    assert plain(drift).startswith("-beta*S′(a/sigma)/sigma - (Phi.T @ ")


def test_scipy_refuses_a_kink_but_takes_a_smooth_prior(coding, problem):
    dictionary, patches = problem(5, 5, count=2)
    with pytest.raises(InputError, match=r"jumps at a kink.*numpy backend"):
        code(coding(dictionary), patches, backend="scipy")
    smooth = coding(dictionary, "log(1 + x**2)")
    np.testing.assert_allclose(code(smooth, patches, backend="scipy"), code(smooth, patches), atol=1e-4)


def test_a_cusp_holds_every_unit_that_starts_at_it(coding):
    assert not code(coding(np.eye(2), "sqrt(abs(x))"), [[9, 4]]).any()
    held, free = code(coding(np.eye(2), "sqrt(abs(x))", beta=0.4, **{"initial.a": [0, 3]}), [[9, 4]])[0]
    assert held == 0 and free + 0.2 / np.sqrt(free) == pytest.approx(4, rel=1e-6) and free > 3


def test_whitening_with_a_margin_matches_whitening_the_whole_scene():
    from scipy import fft

    scene = neurospec.stimuli.find_scenes()[2]
    fy, fx = np.meshgrid(*[np.arange(n) / (2 * n) for n in scene.shape], indexing="ij")
    whole = fft.idctn(fft.dctn(scene.luminance) * np.hypot(fx, fy) * np.exp(-((np.hypot(fx, fy) / 0.4) ** 4)))
    model = neurospec.load("sparse_coding")
    patches = model.stimuli([scene], 300)
    found = model.simulate(patches, "whitened.y").arrays["whitened.y"]
    expected = np.array([whole[y + 8 : y + 20, x + 8 : x + 20] for _, y, x in zip(*patches.origin, strict=True)])
    assert np.square(found - expected).sum() < 0.01 * np.square(expected).sum()


def test_a_crop_has_the_right_adjoint_and_refuses_a_smaller_image():
    model = neurospec.loads("""
    inputs.x.shape = [5, 6]
    nodes.cut = { equations = "out = C @ x", operators.C = { type = "crop", shape = [2, 2] } }
    """)
    image = np.arange(30.0).reshape(1, 5, 6)
    assert model.simulate(image, "cut").arrays["cut"].ravel().tolist() == [8, 9, 14, 15]
    assert np.array_equal(model.jacobian("cut", image)[0], np.eye(30)[[8, 9, 14, 15]])
    with pytest.raises(SpecError, match="2×2 image cannot be cut from a 1×6"):
        model.simulate(image[:, :1])
